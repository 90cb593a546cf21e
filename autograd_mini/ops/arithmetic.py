"""Arithmetic and powers. A rule is g times the textbook derivative."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dispatch import implements
from ..tape import Op, Rule, primitive
from ..values import Value
from . import saturation
from .selection import where


def ufunc(function: np.ufunc, doc: str, *rules: Rule, forward: Callable[..., Value] | None = None, **traits: Any) -> Op:
    """The elementwise op that stands for a NumPy ufunc. An operator as `forward` is faster on scalars."""
    traits.setdefault("name", function.__name__)
    return implements(function)(primitive(forward or function, *rules, elementwise=True, doc=f"{doc}.", **traits))


add = ufunc(np.add, "a + b", lambda g, out, a, b: g, lambda g, out, a, b: g, forward=operator.add)
subtract = ufunc(np.subtract, "a − b", lambda g, out, a, b: g, lambda g, out, a, b: -g, forward=operator.sub)
multiply = ufunc(np.multiply, "a × b", lambda g, out, a, b: g * b, lambda g, out, a, b: g * a, forward=operator.mul)
divide = ufunc(
    np.divide,
    "a / b",
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,  # −a / b², without the square that would overflow
    forward=operator.truediv,
    formula=(lambda g, out, a, b: g / b, lambda g, out, a, b: g * (-a / b**2)),
)
remainder = mod = ufunc(
    np.remainder,
    "a % b = a − ⌊a / b⌋ b, which has the sign of b",
    lambda g, out, a, b: g,
    lambda g, out, a, b: g * -np.floor_divide(a, b),
    notation="{0} mod {1}",
    formula=(lambda g, out, a, b: g, lambda g, out, a, b: g * -np.floor(a / b)),
)
negative = ufunc(np.negative, "−x", lambda g, out, x: -g, forward=operator.neg)
positive = ufunc(np.positive, "x itself, as a new tensor", lambda g, out, x: g, forward=lambda x: x)
subtract.remember = saturation.remember_complement
negative.remember = saturation.remember_negative


def _power_base(g: Value, out: Value, x: Value, y: Value) -> Value:
    if isinstance(y, int | float):
        return g * (y * x) if y == 2 else g * (y * x ** (y - 1 if y else 0))
    # x⁰ is flat, also at 0, where the formula would give 0 × ∞.
    return g * (y * where((x == 0) & (y == 0), 1.0, x) ** (y - 1.0))


def _power_exponent(g: Value, out: Value, x: Value, y: Value) -> Value:
    return g * (out * np.log(where(x == 0, 1.0, x)))  # 0ʸ is flat for y > 0


power = ufunc(
    np.power,
    "xʸ. A fractional power of a negative number is NaN",
    _power_base,
    _power_exponent,
    forward=operator.pow,
    formula=(lambda g, out, x, y: g * (y * x ** (y - 1)), lambda g, out, x, y: g * (out * np.log(x))),
)
square = ufunc(np.square, "x²", lambda g, out, x: g * (2 * x), notation="{0}²")
sqrt = ufunc(np.sqrt, "√x", lambda g, out, x: g / (2 * out))
cbrt = ufunc(np.cbrt, "∛x, also for x < 0", lambda g, out, x: g / (3 * out**2))
reciprocal = ufunc(
    np.reciprocal,
    "1 / x",
    lambda g, out, x: -g * out * out,
    forward=lambda x: 1.0 / x,
    notation="1/{0}",
    formula=lambda g, out, x: g * (-1 / x**2),
)
abs = ufunc(np.abs, "|x|, with slope 0 at 0", lambda g, out, x: g * np.sign(x), name="abs")
implements(np.fabs)(abs)
implements(np.real, np.conjugate)(positive)
