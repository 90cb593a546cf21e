"""Arithmetic and powers. A rule is g times the textbook derivative."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Rule, Value
from ..definition import Primitive, primitive
from ..registry import implements
from ..values import is_recorded
from .selection import at_tip, where


def ufunc(
    function: np.ufunc, doc: str, *rules: Rule, forward: Callable[..., Value] | None = None, **traits: Any
) -> Primitive:
    """The elementwise op that stands for a NumPy ufunc. An operator as `forward` is faster on scalars."""
    traits.setdefault("name", function.__name__)
    return implements(function)(primitive(forward or function, *rules, elementwise=True, doc=f"{doc}.", **traits))


def _operator(function: np.ufunc, forward: Callable[..., Value], doc: str, *rules: Rule, **traits: Any) -> Primitive:
    return ufunc(function, doc, *rules, forward=forward, style="operator", **traits)


add = _operator(np.add, operator.add, "a + b", lambda g, out, a, b: g, lambda g, out, a, b: g, additive=True)
subtract = _operator(np.subtract, operator.sub, "a − b", lambda g, out, a, b: g, lambda g, out, a, b: -g, additive=True)
multiply = _operator(
    np.multiply, operator.mul, "a × b", lambda g, out, a, b: g * b, lambda g, out, a, b: g * a, scaling=(0, 1)
)
divide = _operator(
    np.divide,
    operator.truediv,
    "a / b",
    lambda g, out, a, b: g / b,
    lambda g, out, a, b: -g * out / b,  # −a / b², without the square that would overflow
    scaling=(0,),
    hint="Is the denominator 0?",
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
negative = ufunc(np.negative, "−x", lambda g, out, x: -g, forward=operator.neg, additive=True, style="spelt out")
positive = ufunc(
    np.positive,
    "x itself, as a new tensor",
    lambda g, out, x: g,
    forward=operator.pos,
    additive=True,
    style="spelt out",
)


def _power(x: Value, y: Value | float) -> Value:
    if type(x) is np.ndarray and x.size >= 256 and x.dtype.kind == "f" and type(y) in (int, float) and y in (3, 4):
        square: Value = x * x  # On negative numbers, NumPy's power takes fifty times as long.
        square *= x if y == 3 else square
        return square
    return x**y


def _power_base(g: Value, out: Value, x: Value, y: Value) -> Value:
    if isinstance(y, int | float):
        return g * (y * x) if y == 2 else g * (y * _power(x, y - 1 if y else 0))
    # x⁰ is flat, also at 0, where the formula would give 0 × ∞.
    return g * (y * where((x == 0) & (y == 0), 1.0, x) ** (y - 1.0))  # type: ignore[no-any-return]


def _power_exponent(g: Value, out: Value, x: Value, y: Value) -> Value:
    # 0ʸ is flat for y > 0
    return g * (out * np.log(where(x == 0, 1.0, x)))  # type: ignore[no-any-return]


power = _operator(
    np.power,
    _power,
    "xʸ. A fractional power of a negative number is NaN",
    _power_base,
    _power_exponent,
    hint="A fractional power needs a base of 0 or more, and its slope at 0 may be infinite.",
    formula=(lambda g, out, x, y: g * (y * x ** (y - 1)), lambda g, out, x, y: g * (out * np.log(x))),
)
square = ufunc(np.square, "x²", lambda g, out, x: g * (2 * x), notation="{0}²")
sqrt = ufunc(
    np.sqrt,
    "√x",
    lambda g, out, x: g / (2 * out),
    style="spelt out",
    hint="sqrt needs an input of 0 or more, and its slope at 0 is infinite. For a length, use ag.norm.",
)
cbrt = ufunc(np.cbrt, "∛x, also for x < 0", lambda g, out, x: g / (3 * out**2))
reciprocal = ufunc(
    np.reciprocal,
    "1 / x",
    lambda g, out, x: -g * out * out,
    forward=lambda x: 1.0 / x,
    notation="1/{0}",
    hint="Is the input 0?",
    formula=lambda g, out, x: g * (-1 / x**2),
)


def _abs_rule(g: Value, out: Value, x: Value) -> Value:
    # Where g is not 0, the kink is in the error too, and its second derivative is 0 by the same convention.
    return at_tip(g * np.sign(x), x, lambda: is_recorded(g) and (x == 0) & (g == 0))


abs = ufunc(np.abs, "|x|, with slope 0 at 0", _abs_rule, name="abs", style="spelt out", kink=lambda x: x == 0)
implements(np.fabs)(abs)
implements(np.conjugate)(positive)
implements(np.real)(lambda x: x)
