"""Elementwise functions that need no rule of their own."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import Value
from ..primitives import arithmetic
from ..primitives.logarithms import LOG_2
from ..primitives.logits import logaddexp
from ..primitives.selection import maximum, minimum, where
from ..primitives.shapes import asarray, astype
from ..primitives.trigonometry import sin
from ..registry import implements
from ..values import example_of, value_of, violated

# sin y / y as a polynomial in y², highest power first. For |y| < 1 the rest is below 10⁻¹⁹.
SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1)]


def _operand(x: Any) -> Any:
    """A Python number stays one, so that it does not promote float32."""
    return x if type(x) in (int, float) else asarray(x)


def _common_dtype(operands: Sequence[Any]) -> np.dtype[Any]:
    return np.result_type(*map(example_of, operands))


def _skipping_nan(better: Callable[..., Value]) -> Callable[..., Value]:
    return lambda a, b: better(where(np.isnan(_operand(a)), b, a), where(np.isnan(_operand(b)), a, b))


implements(np.fmax)(_skipping_nan(maximum))
implements(np.fmin)(_skipping_nan(minimum))
implements(np.logaddexp2)(lambda a, b: logaddexp(_operand(a) * LOG_2, _operand(b) * LOG_2) / LOG_2)
implements(np.float_power)(lambda a, b: astype(a, np.float64) ** astype(b, np.float64))
implements(np.divmod)(lambda a, b: (np.floor_divide(a, b), arithmetic.remainder(a, b)))
implements(np.real_if_close)(lambda x, tol=100: x)


@implements(np.copysign)
def _copysign(a: Value, b: Value) -> Value:
    a, b = _operand(a), _operand(b)
    return abs(a) * np.copysign(np.ones((), _common_dtype([a, b])), value_of(b))  # type: ignore[no-any-return]


@implements(np.fmod)
def _fmod(a: Value, b: Value) -> Value:
    # `remainder` has the sign of its divisor, so the divisor is given the sign of a.
    return arithmetic.remainder(a, _copysign(b, a))


@implements(np.sinc)
def _sinc(x: Value) -> Value:
    # Near 0, the derivatives of sin y / y are differences of huge numbers, and at 0 they are 0 / 0.
    y = math.pi * x
    is_near = abs(value_of(y)) < 1
    near, far = where(is_near, y, 0.0), where(is_near, 1.0, y)
    square, series = near * near, SINC_SERIES[0]
    for coefficient in SINC_SERIES[1:]:
        series = series * square + coefficient
    return where(is_near, series, sin(far) / far)  # type: ignore[no-any-return]


@implements(np.select)
def _select(conditions: Sequence[Value], choices: Sequence[Value], default: Any = 0) -> Value:
    if len(conditions) != len(choices) or not len(choices):
        raise ValueError(f"select needs one choice for each condition, not {len(choices)} for {len(conditions)}.")
    parts = [_operand(part) for part in (*choices, default)]
    result = astype(parts[-1], _common_dtype(parts))
    for condition, part in zip(map(asarray, conditions[::-1]), parts[-2::-1]):
        if condition.dtype != np.bool_:
            raise TypeError(f"The conditions of select must be booleans, not {condition.dtype}.")
        result = where(condition, part, result)
    return result  # type: ignore[no-any-return]


@implements(np.choose)
def _choose(index: Any, choices: Sequence[Value], *, mode: str = "raise") -> Value:
    index, n = asarray(index), len(choices)
    if index.dtype.kind == "f" or mode not in ("raise", "wrap", "clip"):
        raise TypeError("choose takes integers, and the mode 'raise', 'wrap' or 'clip'.")
    if mode == "raise" and violated((index < 0) | (index >= n)):
        raise ValueError(f"With {n} choices, each index must be from 0 to {n - 1}.")
    index = index % n if mode == "wrap" else np.clip(index, 0, n - 1)
    return _select([index == i for i in range(n)], list(choices))
