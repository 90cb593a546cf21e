"""The ufuncs of `scipy.special`. SciPy gives the values, and is imported when the first one is needed."""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Rule, Value
from ..definition import Primitive, primitive
from ..registry import SPECIAL
from ..values import possibly
from .activations import log_sigmoid, sigmoid
from .logarithms import exp2, expm1, log1p
from .selection import where

ROOT_2, ROOT_2PI, ERF_SLOPE = math.sqrt(2), math.sqrt(2 * math.pi), 2 / math.sqrt(math.pi)

SPECIAL.update(expit=sigmoid, log_expit=log_sigmoid, exp2=exp2, expm1=expm1, log1p=log1p)


@functools.cache
def _scipy(name: str) -> Callable[..., Value]:
    try:
        function: Callable[..., Value] = getattr(importlib.import_module("scipy.special"), name)
    except ImportError as error:
        raise ImportError(f"{name} takes its values from SciPy. Install that with `pip install scipy`.") from error
    return function


def _special(name: str, doc: str, *rules: Rule | None, **traits: Any) -> Primitive:
    """The elementwise op that stands for the ufunc of this name."""

    def forward(*xs: Value) -> Value:
        out = _scipy(name)(*xs)
        # Some of SciPy's ufuncs let a Python number promote float32, which none of NumPy's does.
        return out if len(xs) == 1 or out.dtype == (dtype := np.result_type(*xs, 0.0)) else out.astype(dtype)

    op = primitive(forward, *rules, name=name, elementwise=True, doc=f"{doc}.", **traits)
    op.most_inputs = len(rules)  # The ufunc would take one argument more as the place to write its result.
    SPECIAL[name] = op
    return op


def _no_rule(name: str, parameter: str) -> Rule:
    def refuse(g: Value, out: Value, *inputs: Value) -> Value:
        raise TypeError(
            f"{name} has no derivative rule for {parameter}. Pass that as a plain number or array, or as t.detach()."
        )

    return refuse


# ---- The gamma function and its kin


def _trigamma(x: Value) -> Value:
    """ψ′(x) for x > 0: ten steps of ψ′(x) = 1/x² + ψ′(x + 1), and then the asymptotic series."""
    total, step = np.zeros_like(x), np.empty_like(x)
    for k in range(10):
        np.reciprocal(np.add(x, k, out=step), out=step)
        total += np.square(step, out=step)
    r = 1 / (x + 10)
    series, r2 = np.zeros_like(x), r * r
    for bernoulli in (-3617 / 510, 7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6):
        series += bernoulli
        series *= r2
    return total + r * (1 + r / 2 + series)  # type: ignore[no-any-return]


def _polygamma_forward(n: Any, x: Value) -> Value:
    if not (isinstance(n, int | float) and n > 0 and n % 1 == 0):
        return _scipy("polygamma")(n, x).astype(np.result_type(n, x, 0.0))[()]  # type: ignore[no-any-return]
    # SciPy's zeta is several times as slow on a large array.
    if n == 1 and np.size(x) > 500 and (x := np.asarray(x)).dtype.kind == "f" and x.min() > 1e-15:
        return _trigamma(x)
    return (-1.0) ** (n + 1) * math.gamma(n + 1) * _scipy("zeta")(n + 1.0, x)


polygamma: Primitive = primitive(
    _polygamma_forward,
    _no_rule("polygamma", "its order n"),
    lambda g, out, n, x: g * polygamma(n + 1, x),
    name="polygamma",
    elementwise=True,
    doc="polygamma(n, x) is the n-th derivative of ψ(x).",
)
POLES = "Γ and ψ have poles at 0, −1, −2, …"
psi = _special("psi", "ψ(x) = Γ′(x) / Γ(x)", lambda g, out, x: g * polygamma(1, x), notation="ψ({0})", hint=POLES)
gamma = _special("gamma", "Γ(x) = (x − 1)!", lambda g, out, x: g * (out * psi(x)), notation="Γ({0})", hint=POLES)
gammaln = _special("gammaln", "log |Γ(x)|", lambda g, out, x: g * psi(x), hint=POLES)
loggamma = _special("loggamma", "log Γ(x), for x > 0", lambda g, out, x: g * psi(x) + 0 * out, hint=POLES)
gammasgn = _special("gammasgn", "The sign of Γ(x)", None)


def _rgamma_rule(g: Value, out: Value, x: Value) -> Value:
    """At a pole of Γ, −ψ / Γ is ∞ / ∞. So left of ½ this differentiates Γ(1 − x) sin(πx) / π."""
    is_left = x < 0.5
    mirrored = where(is_left, 1 - x, 1.0)
    left = gamma(mirrored) * np.cos(math.pi * x) - out * psi(mirrored)
    return g * where(is_left, left, -out * psi(where(is_left, 1.0, x)))  # type: ignore[no-any-return]


rgamma = _special("rgamma", "1 / Γ(x)", _rgamma_rule, formula=lambda g, out, x: -g * (out * psi(x)))
beta = _special(
    "beta",
    "B(a, b) = Γ(a) Γ(b) / Γ(a + b)",
    lambda g, out, a, b: g * (out * (psi(a) - psi(a + b))),
    lambda g, out, a, b: g * (out * (psi(b) - psi(a + b))),
    hint=POLES,
)
betaln = _special(
    "betaln",
    "log |B(a, b)|",
    lambda g, out, a, b: g * (psi(a) - psi(a + b)),
    lambda g, out, a, b: g * (psi(b) - psi(a + b)),
    hint=POLES,
)


# ---- Entropies. Each counts 0 log 0 as 0.


def _ratio(x: Value, y: Value) -> Value:
    """x / y, and 0 for 0 / 0."""
    return x / where((x == 0) & (y == 0), 1.0, y)


xlogy = _special(
    "xlogy",
    "x log y, and 0 where x is 0",
    lambda g, out, x, y: g * np.log(y),
    lambda g, out, x, y: g * _ratio(x, y),
    formula=(None, lambda g, out, x, y: g * (x / y)),
)
xlog1py = _special(
    "xlog1py",
    "x log(1 + y), and 0 where x is 0",
    lambda g, out, x, y: g * np.log1p(y),
    lambda g, out, x, y: g * _ratio(x, 1 + y),
    formula=(None, lambda g, out, x, y: g * (x / (1 + y))),
)
entr = _special("entr", "−x log x", lambda g, out, x: -g * (np.log(x) + 1), hint="The slope of entr at 0 is infinite.")
rel_entr = _special(
    "rel_entr",
    "x log(x / y)",
    lambda g, out, x, y: g * (np.log(x / y) + 1),
    lambda g, out, x, y: -g * _ratio(x, y),
    formula=(None, lambda g, out, x, y: -g * (x / y)),
)
kl_div = _special(
    "kl_div",
    "x log(x / y) − x + y",
    lambda g, out, x, y: g * np.log(x / y),
    lambda g, out, x, y: g * (1 - _ratio(x, y)),
    formula=(None, lambda g, out, x, y: g * (1 - x / y)),
)
logit = _special(
    "logit", "log(p / (1 − p))", lambda g, out, p: g / (p * (1 - p)), hint="logit needs an input between 0 and 1."
)

# ---- The error function, and the normal distribution

erf = _special("erf", "2/√π times the integral of exp(−t²) from 0 to x", lambda g, out, x: g * _erf_slope(x))
erfc = _special("erfc", "1 − erf x, accurate for large x", lambda g, out, x: -g * _erf_slope(x))
erfinv = _special("erfinv", "The inverse of erf", lambda g, out, y: g * (np.exp(out**2) / ERF_SLOPE))
erfcinv = _special("erfcinv", "The inverse of erfc", lambda g, out, y: -g * (np.exp(out**2) / ERF_SLOPE))
FAR = 8.0  # From here, the continued fraction below has all the digits of a float64.


def _erf_slope(x: Value) -> Value:
    return ERF_SLOPE * np.exp(-(x**2))  # type: ignore[no-any-return]


def _excess(x: Value) -> Value:
    """K in erfcx(x) = 1 / (√π (x + K)), for x > FAR. It is tiny there, so a subtraction would lose its digits."""
    x = where(x > FAR, x, FAR)
    fraction = 6 / x
    for k in range(11, 0, -1):
        fraction = k / 2 / (x + fraction)
    return fraction


def _erfcx_rule(g: Value, out: Value, x: Value) -> Value:
    slope = 2 * x * out - ERF_SLOPE
    return g * (where(x > FAR, -2 * out * _excess(x), slope) if possibly(x > FAR) else slope)  # type: ignore[no-any-return]


def _log_ndtr_slope_rule(g: Value, out: Value, x: Value) -> Value:
    z, gap = x / -ROOT_2, x + out
    return -g * out * (where(z > FAR, ROOT_2 * _excess(z), gap) if possibly(z > FAR) else gap)  # type: ignore[no-any-return]


erfcx = _special("erfcx", "exp(x²) erfc x", _erfcx_rule, formula=lambda g, out, x: g * (2 * x * out - ERF_SLOPE))
ndtr = _special(
    "ndtr",
    "Φ(x), the normal distribution function",
    lambda g, out, x: g * (np.exp(-0.5 * x**2) / ROOT_2PI),
    notation="Φ({0})",
)
_log_ndtr_slope = primitive(
    lambda x: 2 / ROOT_2PI / _scipy("erfcx")(x / -ROOT_2),
    _log_ndtr_slope_rule,
    name="log_ndtr_slope",
    elementwise=True,
    notation="(φ/Φ)({0})",
    formula=lambda g, out, x: -g * out * (x + out),
)
log_ndtr = _special("log_ndtr", "log Φ(x), accurate in both tails", lambda g, out, x: g * _log_ndtr_slope(x))
ndtri = _special("ndtri", "The inverse of Φ", lambda g, out, p: g * (ROOT_2PI * np.exp(0.5 * out**2)))

# ---- Other distribution functions. The slope of each is its density.


def log_gamma_density(a: Value, x: Value) -> Value:
    return xlogy(a - 1.0, x) - x - gammaln(a)  # type: ignore[no-any-return]


def log_beta_density(a: Value, b: Value, x: Value) -> Value:
    return xlogy(a - 1.0, x) + xlog1py(b - 1.0, -x) - betaln(a, b)  # type: ignore[no-any-return]


def log_t_density(df: Value, x: Value) -> Value:
    return (df + 1.0) / -2 * np.log1p(x**2 / df) - (betaln(df / 2, 0.5) + np.log(df) / 2)  # type: ignore[no-any-return]


gammainc = _special(
    "gammainc",
    "gammainc(a, x) is the distribution function of the gamma distribution",
    _no_rule("gammainc, the cdf of gamma and chi2,", "its shape a"),
    lambda g, out, a, x: g * np.exp(log_gamma_density(a, x)),
)
gammaincc = _special(
    "gammaincc",
    "1 − gammainc(a, x), accurate for large x",
    _no_rule("gammaincc, the sf of gamma and chi2,", "its shape a"),
    lambda g, out, a, x: -g * np.exp(log_gamma_density(a, x)),
)
betainc = _special(
    "betainc",
    "betainc(a, b, x) is the distribution function of the beta distribution",
    *[_no_rule("betainc, the cdf of beta,", "its shapes a and b")] * 2,
    lambda g, out, a, b, x: g * np.exp(log_beta_density(a, b, x)),
)
stdtr = _special(
    "stdtr",
    "stdtr(df, x) is the distribution function of Student's t",
    _no_rule("stdtr, the cdf of t,", "df"),
    lambda g, out, df, x: g * np.exp(log_t_density(df, x)),
)


# ---- Bessel functions. The slope of each comes from the orders on either side.


def _bessel(name: str, doc: str, slope: Callable[[Value, Value, Value], Value]) -> Primitive:
    return _special(name, doc, _no_rule(name, "its order v"), lambda g, out, v, x: g * slope(out, v, x))


def _yn_slope(out: Value, n: Value, x: Value) -> Value:
    n = n if isinstance(n, int) else np.trunc(n)  # as yn itself does
    return (yv(n - 1.0, x) - yv(n + 1.0, x)) / 2  # type: ignore[no-any-return]


jv: Primitive = _bessel("jv", "Jᵥ(x), of the first kind", lambda out, v, x: (jv(v - 1.0, x) - jv(v + 1.0, x)) / 2)
yv: Primitive = _bessel("yv", "Yᵥ(x), of the second kind", lambda out, v, x: (yv(v - 1.0, x) - yv(v + 1.0, x)) / 2)
yn = _bessel("yn", "Yₙ(x), for a whole number n", _yn_slope)
iv: Primitive = _bessel("iv", "Iᵥ(x), the modified Jᵥ", lambda out, v, x: (iv(v - 1.0, x) + iv(v + 1.0, x)) / 2)
kv: Primitive = _bessel("kv", "Kᵥ(x), the modified Yᵥ", lambda out, v, x: (kv(v - 1.0, x) + kv(v + 1.0, x)) / -2)
ive: Primitive = _bessel(
    "ive", "exp(−|x|) Iᵥ(x)", lambda out, v, x: (ive(v - 1.0, x) + ive(v + 1.0, x)) / 2 - np.sign(x) * out
)
kve: Primitive = _bessel("kve", "eˣ Kᵥ(x)", lambda out, v, x: out - (kve(v - 1.0, x) + kve(v + 1.0, x)) / 2)
j0: Primitive = _special("j0", "J₀(x)", lambda g, out, x: -g * j1(x))
j1: Primitive = _special("j1", "J₁(x)", lambda g, out, x: g * _j1_slope(x))
y0: Primitive = _special("y0", "Y₀(x)", lambda g, out, x: -g * y1(x))
y1: Primitive = _special("y1", "Y₁(x)", lambda g, out, x: g * (y0(x) - out / x))
i0: Primitive = _special("i0", "I₀(x)", lambda g, out, x: g * i1(x))
i1: Primitive = _special("i1", "I₁(x)", lambda g, out, x: g * _i1_slope(x))
k0: Primitive = _special("k0", "K₀(x)", lambda g, out, x: -g * k1(x))
k1: Primitive = _special("k1", "K₁(x)", lambda g, out, x: -g * (k0(x) + out / x))
i0e = _special("i0e", "exp(−|x|) I₀(x)", lambda g, out, x: g * (i1e(x) - np.sign(x) * out), kink=lambda x: x == 0)
i1e: Primitive = _special("i1e", "exp(−|x|) I₁(x)", lambda g, out, x: g * (_i1e_slope(x) - np.sign(x) * out))


def _order_one_slope(zero: str, one: str, notation: str, rule: Rule) -> Primitive:
    """f₁′ = f₀ − f₁ / x, which is several times as quick as (f₀ ± f₂) / 2. It has a rule of its own for x = 0."""

    def forward(x: Value) -> Value:
        is_tiny = np.abs(x) < 1e-18
        ratio = _scipy(one)(x) / np.where(is_tiny, 1.0, x)
        return _scipy(zero)(x) - np.where(is_tiny, 0.5, ratio)  # type: ignore[no-any-return]

    return primitive(forward, rule, name=f"{one}_slope", elementwise=True, notation=notation)


_j1_slope: Primitive = _order_one_slope("j0", "j1", "j1′({0})", lambda g, out, x: g * ((jv(3.0, x) - 3 * j1(x)) / 4))
_i1_slope: Primitive = _order_one_slope("i0", "i1", "i1′({0})", lambda g, out, x: g * ((iv(3.0, x) + 3 * i1(x)) / 4))
_i1e_slope: Primitive = _order_one_slope(
    "i0e", "i1e", "exp(−|{0}|) i1′({0})", lambda g, out, x: g * ((ive(3.0, x) + 3 * i1e(x)) / 4 - np.sign(x) * out)
)
