"""The trigonometric and hyperbolic functions, and their inverses. Angles are in radians."""

import math

import numpy as np

from ...core import Value
from ..registry import differentiable, implements
from .arithmetic import multiply, ufunc
from .selection import at_tip, where

sin = ufunc(np.sin, "sin x", lambda g, out, x: g * np.cos(x))
cos = ufunc(np.cos, "cos x", lambda g, out, x: g * -np.sin(x))
tan = ufunc(np.tan, "tan x", lambda g, out, x: g * (1 + out**2))
sinh = ufunc(np.sinh, "sinh x = (eˣ − e⁻ˣ) / 2", lambda g, out, x: g * np.cosh(x))
cosh = ufunc(np.cosh, "cosh x = (eˣ + e⁻ˣ) / 2", lambda g, out, x: g * np.sinh(x))

# (1 − x)(1 + x) keeps the digits that 1 − x² loses near ±1, and hypot(x, 1) is a √(x² + 1) that cannot overflow.
arcsin = ufunc(
    np.arcsin,
    "The angle whose sine is x",
    lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)),
    formula=lambda g, out, x: g / np.sqrt(1 - x**2),
    hint="arcsin needs an input from −1 to 1, and its slope at either end is infinite.",
)
arccos = ufunc(
    np.arccos,
    "The angle whose cosine is x",
    lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)),
    formula=lambda g, out, x: -g / np.sqrt(1 - x**2),
    hint="arccos needs an input from −1 to 1, and its slope at either end is infinite.",
)
arctan = ufunc(np.arctan, "The angle whose tangent is x", lambda g, out, x: g / (1 + x**2))
arcsinh = ufunc(
    np.arcsinh,
    "The inverse of sinh",
    lambda g, out, x: g / np.hypot(x, 1.0),
    formula=lambda g, out, x: g / np.sqrt(x**2 + 1),
)
arccosh = ufunc(
    np.arccosh,
    "The inverse of cosh, for x ≥ 1",
    lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)),
    formula=lambda g, out, x: g / np.sqrt(x**2 - 1),
    hint="arccosh needs an input of 1 or more, and its slope at 1 is infinite.",
)
arctanh = ufunc(
    np.arctanh,
    "The inverse of tanh, for |x| < 1",
    lambda g, out, x: g / ((1 - x) * (1 + x)),
    formula=lambda g, out, x: g / (1 - x**2),
    hint="arctanh needs an input between −1 and 1.",
)


def _over_squared_length(top: Value, y: Value, x: Value) -> Value:
    length = np.hypot(y, x)
    return top / length / length  # type: ignore[no-any-return]


arctan2 = ufunc(
    np.arctan2,
    "The angle of the point (x, y), given y first",
    lambda g, out, y, x: g * _over_squared_length(x, y, x),
    lambda g, out, y, x: g * -_over_squared_length(y, y, x),
    formula=(lambda g, out, y, x: g * (x / (x**2 + y**2)), lambda g, out, y, x: g * (-y / (x**2 + y**2))),
)
hypot = ufunc(
    np.hypot,
    "√(a² + b²) without overflow. Like `norm`, it has gradient 0 at 0",
    lambda g, out, a, b: at_tip(g * (a / where(out == 0, 1.0, out)), a, lambda: out == 0),
    lambda g, out, a, b: at_tip(g * (b / where(out == 0, 1.0, out)), b, lambda: out == 0),
    formula=(lambda g, out, a, b: g * (a / out), lambda g, out, a, b: g * (b / out)),
)


@implements(np.deg2rad, np.radians)
@differentiable
def deg2rad(x: Value) -> Value:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


@implements(np.rad2deg, np.degrees)
@differentiable
def rad2deg(x: Value) -> Value:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)
