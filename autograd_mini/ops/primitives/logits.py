"""Sums of exponentials, computed so that none overflows: the softmax and its kin."""

import numpy as np

from ...core import Value
from ..definition import primitive
from ..probabilities import Squash
from ..registry import differentiable, implements
from ..values import Axis, real
from .activations import sigmoid
from .arithmetic import ufunc
from .reductions import kept
from .selection import where
from .short_rows import maxima, sums


def _shifted(x: Value, axis: Axis) -> Value:
    if type(x) is np.ndarray and x.ndim == 2 and x.shape[1] <= 16 < len(x):
        x = np.asfortranarray(x)  # NumPy is slow along short rows.
    x = x if x.dtype.kind == "f" else real(x)
    return x - maxima(x, axis)  # The softmax is the same, and no exp overflows.


def _softmax_forward(x: Value, axis: Axis) -> Value:
    e = np.exp(_shifted(x, axis))
    return e / sums(e, axis)


def _log_softmax_forward(x: Value, axis: Axis) -> Value:
    x = _shifted(x, axis)
    return x - np.log(sums(np.exp(x), axis))


def _logsumexp_forward(x: Value, axis: Axis, keepdims: bool) -> Value:
    x = real(x)
    top = x.max(axis=axis, keepdims=keepdims)  # type: ignore[call-overload]
    shift = where(np.isfinite(top), top, 0.0)
    total = np.exp(x - kept(shift, x, axis)).sum(axis=axis, keepdims=keepdims)
    # Where every x is −∞, so is `top`.
    return top + np.log(where(total == 0, 1.0, total))  # type: ignore[no-any-return]


def _logsumexp_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return kept(g, x, axis) * softmax_op(where(kept(out == -np.inf, x, axis), 0.0, x), axis=axis)


def _log_of_softmax(u: Value, complement: bool, axis: Axis) -> Value:
    logs = log_softmax_op(u, axis=axis)
    if not complement:
        return logs
    top = logs > -0.5  # At most one class of a row, and for it 1 − y is the sum of the others.
    others = where(top, -np.inf, logs)
    return where(top, _logsumexp(others, axis=axis, keepdims=True), np.log1p(-np.exp(others)))


def _log_of_softmax_rule(g: Value, u: Value, complement: bool, axis: Axis) -> Value:
    logs = log_softmax_op(u, axis=axis)
    if not complement:
        return _log_softmax_rule(g, logs, u, axis)
    top = logs > -0.5
    others = where(top, -np.inf, logs)
    of_top, y = where(top, g, 0.0).sum(axis=axis, keepdims=True), np.exp(others)
    to_logs = _logsumexp_rule(of_top, _logsumexp(others, axis=axis, keepdims=True), others, axis, True) - g * y / (
        1 - y
    )
    return _log_softmax_rule(where(top, 0.0, to_logs), logs, u, axis)


def _log_softmax_rule(g: Value, out: Value, x: Value, axis: Axis) -> Value:
    return g - np.exp(out) * sums(g, axis)  # type: ignore[no-any-return]


def _share(a: Value, b: Value) -> Value:
    """eᵃ / (eᵃ + eᵇ), and ½ if both are the same infinity."""
    return sigmoid(where((a == b) & np.isinf(a), 0.0, a - b))


softmax_op = primitive(
    _softmax_forward,
    lambda g, out, x, axis: out * (g - sums(g * out, axis)),
    name="softmax",
    activation=True,
    squash=Squash(
        _log_of_softmax,
        _log_of_softmax_rule,
        lambda g, whole, p, u, complement, axis: (
            g - p * (whole if (u.ndim, whole.ndim) == (1, 0) else g.sum(axis, keepdims=True))
        ),
    ),
    hint="Is every logit of a row −inf, or one of them +inf?",
)
log_softmax_op = primitive(_log_softmax_forward, _log_softmax_rule, name="log_softmax")
_logsumexp = primitive(
    _logsumexp_forward,
    _logsumexp_rule,
    name="logsumexp",
    formula=lambda g, out, x, axis, keepdims: g * softmax_op(x, axis=axis),
)
logaddexp = ufunc(
    np.logaddexp,
    "log(eᵃ + eᵇ), accurate for any a and b",
    lambda g, out, a, b: g * _share(a, b),
    lambda g, out, a, b: g * _share(b, a),
    formula=(lambda g, out, a, b: g * sigmoid(a - b), lambda g, out, a, b: g * sigmoid(b - a)),
)


@differentiable
def softmax(x: Value, axis: Axis = -1) -> Value:
    """eˣ / Σ eˣ along an axis.

    >>> softmax([0.0, 0.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    return softmax_op(x, axis=axis)


@differentiable
def log_softmax(x: Value, axis: Axis = -1) -> Value:
    """x − log Σ eˣ along an axis.

    >>> log_softmax([800.0, 0.0])
    array([   0., -800.])
    """
    return log_softmax_op(x, axis=axis)


@differentiable
def logsumexp(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """log Σ eˣ, over all elements or along some axes. Its gradient is the softmax.

    >>> print(logsumexp([800.0, -np.inf]))
    800.0
    """
    return _logsumexp(x, axis=axis, keepdims=keepdims)


implements((np.logaddexp, "reduce"))(lambda x, axis=0, keepdims=False: logsumexp(x, axis, keepdims=keepdims))
