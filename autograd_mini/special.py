"""`scipy.special` for tensors.

SciPy's own ufuncs, such as `scipy.special.gammaln`, take tensors and end up here. Its `logsumexp`, `softmax`,
`log_softmax`, `polygamma` and `multigammaln` are not ufuncs, so for those you need this module.

>>> import autograd_mini as ag
>>> print(f"{ag.grad(ag.special.gammaln)(1.0):.6f}")
-0.577216
"""

import math

import numpy as np

from . import ops
from .core import Value
from .ops.primitives.special import (
    beta,
    betainc,
    betaln,
    entr,
    erf,
    erfc,
    erfcinv,
    erfcx,
    erfinv,
    gamma,
    gammainc,
    gammaincc,
    gammaln,
    gammasgn,
    i0,
    i0e,
    i1,
    i1e,
    iv,
    ive,
    j0,
    j1,
    jv,
    k0,
    k1,
    kl_div,
    kv,
    kve,
    log_ndtr,
    loggamma,
    logit,
    ndtr,
    ndtri,
    polygamma,
    psi,
    rel_entr,
    rgamma,
    stdtr,
    xlog1py,
    xlogy,
    y0,
    y1,
    yn,
    yv,
)
from .ops.registry import differentiable
from .ops.values import Axis, Data, violated

__all__ = [
    "beta", "betainc", "betaln", "digamma", "entr", "erf", "erfc", "erfcinv", "erfcx", "erfinv", "expit", "gamma",
    "gammainc", "gammaincc", "gammaln", "gammasgn", "i0", "i0e", "i1", "i1e", "iv", "ive", "j0", "j1", "jn", "jv",
    "k0", "k1", "kl_div", "kv", "kve", "log_expit", "log_ndtr", "log_softmax", "loggamma", "logit", "logsumexp",
    "multigammaln", "ndtr", "ndtri", "polygamma", "psi", "rel_entr", "rgamma", "softmax", "stdtr", "xlog1py",
    "xlogy", "y0", "y1", "yn", "yv",
]  # fmt: skip

digamma, jn, expit, log_expit = psi, jv, ops.sigmoid, ops.log_sigmoid


@differentiable
def logsumexp(
    a: Value, axis: Axis = None, b: Data | None = None, keepdims: bool = False, return_sign: bool = False
) -> Value:
    """log Σ b exp(a), computed so that nothing overflows.

    >>> print(f"{logsumexp([1000.0, 1000.0], b=[3.0, -2.0]):.1f}")
    1000.0
    """
    if return_sign:
        raise TypeError("logsumexp takes no return_sign= here. Sum the positive and the negative terms apart.")
    if b is None:
        return ops.logsumexp(a, axis=axis, keepdims=keepdims)
    a, weights = ops.asarray(a), b if isinstance(b, int | float) else ops.asarray(b)
    numbers = a.detach() if hasattr(a, "detach") else a  # Any shift gives the same result, so it needs no gradient.
    top = ops.max(ops.where(weights == 0, -np.inf, numbers), axis=axis, keepdims=True)
    top = ops.where(np.isfinite(top), top, 0.0)
    shifted = a - top
    is_void = (weights == 0) & ~(shifted < math.log(np.finfo(shifted.dtype).max) - 1)  # It would be 0 × ∞.
    total = ops.sum(weights * ops.exp(ops.where(is_void, 0.0, shifted)), axis=axis, keepdims=keepdims)
    return ops.log(total) + top.reshape(total.shape)


@differentiable
def softmax(x: Value, axis: Axis = None) -> Value:
    """exp(x) / Σ exp(x). As in SciPy, and unlike `ag.softmax`, the sum is over all axes unless you name one.

    >>> softmax([[0.0, 0.0], [0.0, 0.0]])[0]
    array([0.25, 0.25])
    """
    return ops.softmax(x, axis)


@differentiable
def log_softmax(x: Value, axis: Axis = None) -> Value:
    """x − log Σ exp(x). As in SciPy, the sum is over all axes unless you name one.

    >>> log_softmax([0.0, -1000.0])
    array([    0., -1000.])
    """
    return ops.log_softmax(x, axis)


@differentiable
def multigammaln(a: Value, d: int) -> Value:
    """log Γ_d(a) = d (d − 1) / 4 · log π + Σⱼ log Γ(a − j/2), for j = 0 … d − 1 and a > (d − 1) / 2.

    >>> print(f"{multigammaln(3.0, 2):.4f}")
    1.5502
    """
    if d != int(d) or d < 1:
        raise ValueError(f"multigammaln needs a whole number d of 1 or more, but got {d}.")
    a, d = ops.asarray(a), int(d)
    if violated(a <= (d - 1) / 2):
        raise ValueError(f"multigammaln needs a > (d − 1) / 2 = {(d - 1) / 2}.")
    halves = (np.arange(d) / 2).astype(np.result_type(a.dtype, 0.0))
    return ops.sum(gammaln(a[..., None] - halves), axis=-1) + d * (d - 1) / 4 * math.log(math.pi)  # type: ignore[no-any-return]
