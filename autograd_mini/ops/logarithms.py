"""Exponentials and logarithms. The log of a sigmoid or a softmax goes back to the logits: see saturation.py."""

from __future__ import annotations

import math

import numpy as np

from ..dispatch import differentiable, implements
from ..tape import Op, primitive
from ..values import Value, possibly
from . import saturation
from .arithmetic import ufunc
from .selection import where

LOG_2, LOG_10 = math.log(2), math.log(10)

exp = ufunc(np.exp, "eˣ", lambda g, out, x: g * out)
exp2 = ufunc(np.exp2, "2ˣ", lambda g, out, x: g * (out * LOG_2), notation="2^{0}")
expm1 = ufunc(np.expm1, "eˣ − 1, accurate near 0", lambda g, out, x: g * np.exp(x))

_log = primitive(np.log, lambda g, out, x: g / x, elementwise=True)
_log2 = primitive(np.log2, lambda g, out, x: g / x / LOG_2, elementwise=True)
_log10 = primitive(np.log10, lambda g, out, x: g / x / LOG_10, elementwise=True)
_log1p = primitive(np.log1p, lambda g, out, x: g / (1 + x), elementwise=True, notation="log(1 + {0})")


def _with_logits(op: Op, notation: str) -> Op:
    """The same logarithm, but taken from `exact` where x has `lost` its precision."""
    (rule,) = op.rules
    assert rule is not None
    return primitive(
        lambda x, exact, lost: where(lost, exact, op.forward(where(lost, 1.0, x))),
        lambda g, out, x, exact, lost: where(lost, 0.0, rule(g, out, where(lost, 1.0, x))),
        lambda g, out, x, exact, lost: where(lost, g, 0.0),
        None,
        name=op.name,
        elementwise=True,
        formula=(lambda g, out, x, exact, lost: rule(g, out, x), lambda g, out, x, exact, lost: g, None),
        notation=notation,
    )


_log_with_logits = _with_logits(_log, "log {0}")
_log2_with_logits = _with_logits(_log2, "log2 {0}")
_log10_with_logits = _with_logits(_log10, "log10 {0}")
_log1p_with_logits = _with_logits(_log1p, "log(1 + {0})")


@implements(np.log)
@differentiable
def log(x: Value) -> Value:
    """The natural logarithm. That of a sigmoid or a softmax is accurate, however large the logits.

    >>> import autograd_mini as ag
    >>> print(ag.log(1 - ag.sigmoid(ag.Tensor(40.0))).item())
    -40.0
    """
    logits = saturation.logits_of(x)
    if logits is not None and possibly(lost := logits.lost(x)):
        return _log_with_logits(x, logits.log(False), lost)
    return _log(x)


@implements(np.log2)
@differentiable
def log2(x: Value) -> Value:
    """The logarithm to base 2. Like `log`, it is accurate on a sigmoid or a softmax."""
    logits = saturation.logits_of(x)
    if logits is not None and possibly(lost := logits.lost(x)):
        return _log2_with_logits(x, logits.log(False) / LOG_2, lost)
    return _log2(x)


@implements(np.log10)
@differentiable
def log10(x: Value) -> Value:
    """The logarithm to base 10. Like `log`, it is accurate on a sigmoid or a softmax."""
    logits = saturation.logits_of(x)
    if logits is not None and possibly(lost := logits.lost(x)):
        return _log10_with_logits(x, logits.log(False) / LOG_10, lost)
    return _log10(x)


@implements(np.log1p)
@differentiable
def log1p(x: Value) -> Value:
    """log(1 + x), accurate near 0, and as `log1p(-y)` on a sigmoid or a softmax.

    >>> import autograd_mini as ag
    >>> print(ag.log1p(-ag.sigmoid(ag.Tensor(40.0))).item())
    -40.0
    """
    logits = saturation.logits_of(x, negated=True)
    if logits is not None and possibly(lost := x < saturation.NEAR[logits.size] - 1):
        return _log1p_with_logits(x, logits.log(True), lost)
    return _log1p(x)
