"""The variance and the standard deviation."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core import Value
from ..definition import primitive
from ..registry import differentiable, implements
from ..values import Axis, real
from .norms import length
from .reductions import as_type, axes_of, count, kept
from .selection import at_tip, where
from .shapes import asarray


def centred(x: Value, axis: Axis) -> Value:
    """x minus its mean. Going by way of the first element makes it exactly 0 where all are equal."""
    x, axes = real(x), axes_of(x, axis)
    x = x - x[tuple(slice(1 if i in axes else None) for i in range(x.ndim))]
    return x - x.mean(axis=axis, keepdims=True)  # type: ignore[no-any-return]


def _var_forward(x: Value, axis: Axis, keepdims: bool, n: float) -> Value:
    gaps = centred(x, axis)
    return (gaps * gaps).sum(axis=axis, keepdims=keepdims) / n  # type: ignore[no-any-return]


def _std_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool, n: float) -> Value:
    gaps = centred(x, axis)
    share = kept(g, x, axis) / n * (gaps / kept(where(out == 0, 1.0, out), x, axis))
    return at_tip(share, gaps, lambda: kept(out == 0, x, axis))


_var = primitive(
    _var_forward,
    lambda g, out, x, axis, keepdims, n: kept(g, x, axis) * 2 / n * centred(x, axis),
    name="var",
    formula=lambda g, out, x, axis, keepdims, n: g * (2 * (x - x.mean(axis=axis, keepdims=True)) / n),
)
_std = primitive(
    lambda x, axis, keepdims, n: length(centred(x, axis), axis, keepdims) / math.sqrt(n),
    _std_rule,
    name="std",
    formula=lambda g, out, x, axis, keepdims, n: g * ((x - x.mean(axis=axis, keepdims=True)) / (n * out)),
)


def degrees_of_freedom(x: Value, axis: Axis, ddof: float) -> float:
    return max(float(count(x, axis) - ddof), 0.0)


@implements(np.var)
@differentiable
def var(x: Value, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    """Σ (x − mean)² / (n − ddof), over all elements or along some axes.

    >>> print(var([1.0, 3.0]), var([1.0, 3.0], ddof=1))
    1.0 2.0
    """
    x = asarray(as_type(x, dtype))
    return _var(x, axis=axis, keepdims=keepdims, n=degrees_of_freedom(x, axis, ddof))


@implements(np.std)
@differentiable
def std(x: Value, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Value:
    """The square root of `var`. Where all elements are equal, it is 0 and so is its gradient."""
    x = asarray(as_type(x, dtype))
    return _std(x, axis=axis, keepdims=keepdims, n=degrees_of_freedom(x, axis, ddof))
