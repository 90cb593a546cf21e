"""Arithmetic, powers and logarithms. A rule is g times the textbook derivative."""

from __future__ import annotations

import operator

import numpy as np

from ..dispatch import differentiable, implements
from ..tape import primitive
from ..values import Value, possibly
from . import saturation
from .selection import where

add = primitive(operator.add, lambda g, out, a, b: g, lambda g, out, a, b: g, name="add", elementwise=True)
subtract = primitive(operator.sub, lambda g, out, a, b: g, lambda g, out, a, b: -g, name="subtract", elementwise=True)
multiply = primitive(
    operator.mul, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a, name="multiply", elementwise=True
)
divide = primitive(
    operator.truediv,
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,  # −a / b², without the square that would overflow
    name="divide",
    elementwise=True,
    formula=(lambda g, out, a, b: g / b, lambda g, out, a, b: g * (-a / b**2)),
)
negative = primitive(operator.neg, lambda g, out, x: -g, name="negative", elementwise=True)
positive = primitive(lambda x: x, lambda g, out, x: g, name="positive", elementwise=True)
subtract.remember = saturation.remember_complement


def _power_base(g: Value, out: Value, x: Value, y: Value) -> Value:
    if isinstance(y, int | float):
        return g * (y * x) if y == 2 else g * (y * x ** (y - 1 if y else 0))
    # x⁰ is flat, also at 0, where the formula would give 0 × ∞.
    return g * (y * where((x == 0) & (y == 0), 1.0, x) ** (y - 1.0))


def _power_exponent(g: Value, out: Value, x: Value, y: Value) -> Value:
    return g * (out * log(where(x == 0, 1.0, x)))  # 0ʸ is flat for y > 0


power = primitive(
    operator.pow,
    _power_base,
    _power_exponent,
    name="power",
    elementwise=True,
    formula=(lambda g, out, x, y: g * (y * x ** (y - 1)), lambda g, out, x, y: g * (out * np.log(x))),
)
exp = primitive(np.exp, lambda g, out, x: g * out, elementwise=True)
sqrt = primitive(np.sqrt, lambda g, out, x: g / (2 * out), elementwise=True)
abs = primitive(np.abs, lambda g, out, x: g * np.sign(x), name="abs", elementwise=True)

_log = primitive(np.log, lambda g, out, x: g / x, elementwise=True)
_log_with_logits = primitive(
    lambda x, exact, lost: where(lost, exact, np.log(where(lost, 1.0, x))),
    lambda g, out, x, exact, lost: where(lost, 0.0, g / where(lost, 1.0, x)),
    lambda g, out, x, exact, lost: where(lost, g, 0.0),
    None,
    name="log",
    elementwise=True,
    formula=(lambda g, out, x, exact, lost: g / x, lambda g, out, x, exact, lost: g, None),
    notation="log {0}",
)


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


for _op in (add, subtract, multiply, divide, negative, positive, power, exp, sqrt, abs):
    implements(getattr(np, _op.name))(_op)
