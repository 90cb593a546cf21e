"""Distributions with the names and arguments of `scipy.stats`, differentiable in x and in their parameters.

Where SciPy gives NaN for a parameter outside its range, such as a negative scale, these raise an error.

>>> import autograd_mini as ag
>>> print(ag.grad(lambda loc: ag.stats.norm.logpdf(3.0, loc, scale=2.0))(1.0))
0.5
"""

import math
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import ops, special
from .ops.primitives.special import log_beta_density, log_gamma_density, log_t_density
from .ops.values import Data, is_recorded, possibly, value_of, violated

__all__ = ["beta", "chi2", "dirichlet", "gamma", "multivariate_normal", "norm", "poisson", "t"]

LOG_2PI = math.log(2 * math.pi)


def _alike(*given: Data) -> list[Any]:
    """Arrays or tensors of one dtype. A bare number takes the others', so that its log does not promote float32."""
    xs: list[Any] = [x if type(x) in (int, float) else ops.asarray(x) for x in given]
    dtype = np.result_type(0.0, *map(value_of, xs))
    return [dtype.type(x) if type(x) in (int, float) else x if x.dtype == dtype else x.astype(dtype) for x in xs]


def _require_positive(**parameters: Any) -> None:
    for name, x in parameters.items():
        if violated(value_of(x) <= 0):
            raise ValueError(f"A distribution needs {name} > 0. To learn it, learn its log and pass exp of that.")


def _standard(x: Data, loc: Data, scale: Data, **shapes: Data) -> list[Any]:
    """z = (x − loc) / scale, the scale, and the shape parameters."""
    z, shift, width, *rest = _alike(x, loc, scale, *shapes.values())
    _require_positive(scale=width, **dict(zip(shapes, rest)))
    z = z if type(loc) is int and loc == 0 else z - shift
    return [z if type(scale) is int and scale == 1 else z / width, width, *rest]


def _within(outside: Any, value: float, f: Callable[[Any], Any], z: Any) -> Any:
    """f(z), and `value` where z is outside the support. There, f is not asked."""
    return ops.where(outside, value, f(ops.where(outside, 0.5, z))) if possibly(outside) else f(z)


class Distribution:
    def __call__(self, *args: Any, **kwargs: Any) -> SimpleNamespace:
        """The same with its parameters filled in: `norm(1, 2).logpdf(x)` is `norm.logpdf(x, 1, 2)`."""
        # `jit` sees the parameters inside a partial. It would not watch attributes that only our own code reads.
        methods = {name: getattr(self, name) for name in dir(self) if not name.startswith("_")}
        return SimpleNamespace(**{name: partial(_filled, f, args, kwargs) for name, f in methods.items()})


def _filled(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], *x: Data) -> Any:
    return method(*x, *args, **kwargs)


class Continuous(Distribution):
    logpdf: Callable[..., Any]

    def pdf(self, x: Data, *args: Any, **kwargs: Any) -> Any:
        """The density. It takes the arguments of `logpdf`."""
        return ops.exp(self.logpdf(x, *args, **kwargs))


class Normal(Continuous):
    """log p(x) = −z²/2 − log scale − ½ log 2π, where z = (x − loc) / scale.

    >>> print(f"{norm.cdf(1.96):.3f} {norm(0, 2).logpdf(1.0):.3f}")
    0.975 -1.737
    """

    def logpdf(self, x: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, width = _standard(x, loc, scale)
        return -0.5 * ops.square(z) - (ops.log(width) + LOG_2PI / 2)

    def cdf(self, x: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return special.ndtr(_standard(x, loc, scale)[0])

    def logcdf(self, x: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return special.log_ndtr(_standard(x, loc, scale)[0])

    def sf(self, x: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return special.ndtr(-_standard(x, loc, scale)[0])

    def logsf(self, x: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return special.log_ndtr(-_standard(x, loc, scale)[0])

    def ppf(self, q: Data, loc: Data = 0, scale: Data = 1) -> Any:
        p, shift, width = _alike(q, loc, scale)
        _require_positive(scale=width)
        return shift + width * special.ndtri(p)

    def entropy(self, loc: Data = 0, scale: Data = 1) -> Any:
        z, width = _standard(0, loc, scale)
        return ops.broadcast_to(ops.log(width), z.shape) + (LOG_2PI + 1) / 2


class StudentT(Continuous):
    """p(x) ∝ (1 + z²/df)^(−(df + 1)/2), where z = (x − loc) / scale. `cdf` and its kin have no gradient in df.

    >>> print(f"{t.cdf(1.0, df=1):.2f}")
    0.75
    """

    def logpdf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, width, nu = _standard_t(x, df, loc, scale)
        return log_t_density(nu, z) - ops.log(width)

    def cdf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, nu = _standard_t(x, df, loc, scale)
        return special.stdtr(nu, z)

    def logcdf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, nu = _standard_t(x, df, loc, scale)
        return _log_t_cdf(nu, z)

    def sf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, nu = _standard_t(x, df, loc, scale)
        return special.stdtr(nu, -z)

    def logsf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, nu = _standard_t(x, df, loc, scale)
        return _log_t_cdf(nu, -z)

    def entropy(self, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, width, nu = _standard_t(0, df, loc, scale)
        half = nu / 2
        standard = (half + 0.5) * (special.psi(half + 0.5) - special.psi(half)) + special.betaln(half, 0.5)
        return standard + ops.log(nu) / 2 + ops.broadcast_to(ops.log(width), z.shape)


def _standard_t(x: Data, df: Data, loc: Data, scale: Data) -> list[Any]:
    z, width, nu = _standard(x, loc, scale, df=df)
    if violated(value_of(nu) == np.inf):
        raise ValueError("t needs a finite df. For df = ∞, use ag.stats.norm.")
    return [z, width, nu]


def _log_t_cdf(df: Any, z: Any) -> Any:
    is_upper = z > 0
    tail = special.stdtr(df, ops.where(is_upper, -z, z))  # The smaller side has all its digits.
    return ops.where(is_upper, ops.log1p(-tail), ops.log(ops.where(is_upper, 1.0, tail)))


class Gamma(Continuous):
    """p(x) = zᵃ⁻¹ e⁻ᶻ / (Γ(a) scale), where z = (x − loc) / scale ≥ 0. `cdf` and `sf` have no gradient in a.

    >>> print(gamma.logpdf([-1.0, 2.0], a=1))
    [-inf  -2.]
    """

    def logpdf(self, x: Data, a: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, width, shape = _standard(x, loc, scale, a=a)
        return _within(z < 0, -np.inf, lambda z: log_gamma_density(shape, z) - ops.log(width), z)

    def cdf(self, x: Data, a: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, shape = _standard(x, loc, scale, a=a)
        return special.gammainc(shape, ops.where(z < 0, 0.0, z))

    def sf(self, x: Data, a: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, shape = _standard(x, loc, scale, a=a)
        return special.gammaincc(shape, ops.where(z < 0, 0.0, z))


class ChiSquared(Continuous):
    """The gamma distribution with a = df / 2 and twice the scale.

    >>> print(f"{chi2.sf(3.841, df=1):.3f}")
    0.050
    """

    def logpdf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return gamma.logpdf(*_as_gamma(x, df, loc, scale))

    def cdf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return gamma.cdf(*_as_gamma(x, df, loc, scale))

    def sf(self, x: Data, df: Data, loc: Data = 0, scale: Data = 1) -> Any:
        return gamma.sf(*_as_gamma(x, df, loc, scale))


def _as_gamma(x: Data, df: Data, loc: Data, scale: Data) -> list[Any]:
    point, nu, shift, width = _alike(x, df, loc, scale)
    _require_positive(df=nu)
    return [point, nu / 2, shift, 2 * width]


class Beta(Continuous):
    """p(x) = zᵃ⁻¹ (1 − z)ᵇ⁻¹ / (B(a, b) scale), where z = (x − loc) / scale. `cdf` has no gradient in a or b.

    >>> print(f"{beta.pdf(0.5, 2, 2):.1f}")
    1.5
    """

    def logpdf(self, x: Data, a: Data, b: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, width, p, q = _standard(x, loc, scale, a=a, b=b)
        return _within((z < 0) | (z > 1), -np.inf, lambda z: log_beta_density(p, q, z) - ops.log(width), z)

    def cdf(self, x: Data, a: Data, b: Data, loc: Data = 0, scale: Data = 1) -> Any:
        z, _, p, q = _standard(x, loc, scale, a=a, b=b)
        return special.betainc(p, q, ops.where(z < 0, 0.0, ops.where(z > 1, 1.0, z)))


class Poisson(Distribution):
    """P(k) = μᵏ exp(−μ) / k!, for k = 0, 1, 2, … The gradient goes to `mu` only.

    >>> print(poisson.logpmf([0, 0.5], mu=2.0))
    [ -2. -inf]
    """

    def logpmf(self, k: Data, mu: Data, loc: Data = 0) -> Any:
        n, rate = _count_and_rate(k, mu, loc)
        outside = (n < 0) | (np.floor(n) < n)
        return _within(outside, -np.inf, lambda n: special.xlogy(n, rate) - rate - special.gammaln(n + 1), n)

    def pmf(self, k: Data, mu: Data, loc: Data = 0) -> Any:
        return ops.exp(self.logpmf(k, mu, loc))

    def cdf(self, k: Data, mu: Data, loc: Data = 0) -> Any:
        n, rate = _count_and_rate(k, mu, loc)
        return _within(n < 0, 0.0, lambda n: special.gammaincc(np.floor(n) + 1, rate), n)


def _count_and_rate(k: Data, mu: Data, loc: Data) -> list[Any]:
    n, rate, shift = _alike(k, mu, loc)
    if is_recorded(n) or is_recorded(shift):
        raise TypeError("poisson has no derivative in k or loc, which are whole numbers. Pass them as plain arrays.")
    if violated(value_of(rate) < 0):
        raise ValueError("poisson needs mu ≥ 0. To learn it, learn its log and pass exp of that.")
    return [value_of(n) - value_of(shift), rate]


class Dirichlet(Continuous):
    """p(x) = Γ(Σ α) Π xᵢ^(αᵢ − 1) / Γ(αᵢ). As in SciPy, each column of x is a point, and may lack its last entry.

    >>> print(f"{dirichlet.pdf([0.2, 0.3, 0.5], [1, 1, 1]):.1f}")
    2.0
    """

    def logpdf(self, x: Data, alpha: Data) -> Any:
        p, a = _alike(x, alpha)
        if a.ndim != 1 or p.ndim not in (1, 2) or len(a) - len(p) not in (0, 1):
            raise ValueError(f"dirichlet needs alpha (k,) and x (k,) or (k, n), but got {a.shape} and {p.shape}.")
        _require_positive(alpha=a)
        p = p if len(p) == len(a) else ops.concatenate([p, 1 - p.sum(0, keepdims=True)])
        slack = 1e-9 if p.dtype == np.float64 else 1e-5
        if violated(value_of(p) < 0) or violated(abs(value_of(p).sum(0) - 1) > slack):
            raise ValueError("dirichlet needs the entries of each point to be 0 or more, and to sum to 1.")
        return _squeezed(special.xlogy(a - 1, p.T).sum(-1) + special.gammaln(a.sum()) - special.gammaln(a).sum())


class MultivariateNormal(Continuous):
    """log p(x) = −½ (x − μ)ᵀ Σ⁻¹ (x − μ) − ½ log det 2πΣ. The last axis of x holds the coordinates.

    `cov` is a number, a diagonal or a matrix. As in SciPy only its lower triangle is read, so only that gets
    a gradient.

    >>> print(f"{multivariate_normal.logpdf([1.0, 0.0], [0.0, 0.0], [[2.0, 1.0], [1.0, 2.0]]):.4f}")
    -2.7205
    """

    def logpdf(self, x: Data, mean: Data | None = None, cov: Data = 1, allow_singular: bool = False) -> Any:
        if allow_singular:
            raise TypeError("multivariate_normal takes no allow_singular=True. Add a small number to cov's diagonal.")
        points, centre, spread = _alike(x, 0 if mean is None else mean, cov)
        d, root, log_det = _factored(None if mean is None else centre, spread)
        points = points.reshape(-1, 1) if d == 1 and points.ndim < 2 else points
        if points.shape[-1:] != (d,):
            raise ValueError(f"multivariate_normal has {d} dimensions, so x needs shape (…, {d}), not {points.shape}.")
        away = points if mean is None else points - centre
        z = away @ ops.inv(root).T if root.ndim == 2 else away / root
        return _squeezed(-0.5 * (ops.square(z).sum(-1) + (log_det + d * LOG_2PI)))

    def entropy(self, mean: Data | None = None, cov: Data = 1) -> Any:
        centre, spread = _alike(0 if mean is None else mean, cov)
        d, _, log_det = _factored(None if mean is None else centre, spread)
        return (log_det + d * (LOG_2PI + 1)) / 2


def _factored(mean: Any, cov: Any) -> tuple[int, Any, Any]:
    """The number of dimensions, the L for which L Lᵀ = cov (a vector, if it is diagonal), and log det cov."""
    d = mean.size if mean is not None else len(cov) if cov.ndim == 2 else 1
    if np.ndim(mean) > 1 or cov.shape not in ((), (d,), (d, d)):
        raise ValueError(
            "multivariate_normal needs a mean of shape (d,) and a cov of shape (), (d,) or (d, d), "
            f"but got {np.shape(mean)} and {cov.shape}."
        )
    if cov.ndim < 2:
        _require_positive(cov=cov)
        return d, ops.sqrt(cov), ops.log(cov).sum() if cov.ndim else d * ops.log(cov)
    try:
        root = ops.cholesky(cov)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "multivariate_normal needs a positive definite cov. Build it as L @ L.T, or add to its diagonal."
        ) from None
    return d, root, 2 * ops.log(ops.diagonal(root)).sum()


def _squeezed(x: Any) -> Any:
    return x.squeeze()[()] if 1 in x.shape else x


norm, t, gamma, chi2, beta = Normal(), StudentT(), Gamma(), ChiSquared(), Beta()
poisson, dirichlet, multivariate_normal = Poisson(), Dirichlet(), MultivariateNormal()
