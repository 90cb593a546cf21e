"""The variance and the standard deviation."""

import math
from typing import Any

import numpy as np

from ...core import Value
from ..definition import Primitive, primitive
from ..registry import differentiable, implements
from ..values import Axis, Data, real, value_of
from .norms import length
from .reductions import as_type, axes_of, count, filled, kept, mask_for, mean
from .selection import at_tip, where
from .shapes import asarray


def centred(x: Value, axis: Axis) -> Value:
    """x minus its mean. Going by way of the first element makes it exactly 0 where all are equal."""
    x, axes = real(x), axes_of(x, axis)
    x = x - x[tuple(slice(1 if i in axes else None) for i in range(x.ndim))]
    return x - x.mean(axis=axis, keepdims=True)


def _var_forward(x: Value, axis: Axis, keepdims: bool, n: float) -> Value:
    gaps = centred(x, axis)
    return (gaps * gaps).sum(axis=axis, keepdims=keepdims) / n  # type: ignore[call-overload, no-any-return]


def _std_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool, n: float) -> Value:
    gaps = centred(x, axis)
    share = kept(g, x, axis) / n * (gaps / kept(where(out == 0, 1.0, out), x, axis))
    # One element alone never spreads, so it has no tip.
    return at_tip(share, gaps, lambda: count(x, axis) > 1 and kept(out == 0, x, axis))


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


def _either(ddof: float, correction: float | None) -> float:
    if ddof and correction is not None:
        raise ValueError("ddof and correction are two names for one number. Give only one.")
    return ddof if correction is None else correction


def _of_chosen(op: Primitive, x: Value, axis: Axis, keepdims: bool, ddof: float, mask: Data) -> Value:
    """`var` or `std` of some elements. The others are set to the mean of those, where they add nothing."""
    x = real(x)
    chosen = mask_for(x, mask)
    if x.size:  # As in `centred`, equal elements must give exactly 0.
        x = x - np.where(chosen, value_of(x), -np.inf).max(axis=axis, keepdims=True)
    n = np.maximum(chosen.sum(axis=axis, keepdims=keepdims) - ddof, 0).astype(x.dtype)  # type: ignore[call-overload]
    total = op(filled(x, chosen, mean(x, axis, keepdims=True, where=chosen)), axis=axis, keepdims=keepdims, n=1.0)
    return total / (n if op is _var else np.sqrt(n))  # type: ignore[no-any-return]


@implements(np.var)
@differentiable
def var(
    x: Value,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Data = True,
    correction: float | None = None,
) -> Value:
    """Σ (x − mean)² / (n − ddof), over all elements or along some axes.

    >>> print(var([1.0, 3.0]), var([1.0, 3.0], ddof=1))
    1.0 2.0
    """
    x, ddof = asarray(as_type(x, dtype)), _either(ddof, correction)
    if where is not True:
        return _of_chosen(_var, x, axis, keepdims, ddof, where)
    return _var(x, axis=axis, keepdims=keepdims, n=degrees_of_freedom(x, axis, ddof))


@implements(np.std)
@differentiable
def std(
    x: Value,
    axis: Axis = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Data = True,
    correction: float | None = None,
) -> Value:
    """The square root of `var`. Where all elements are equal, it is 0 and so is its gradient."""
    x, ddof = asarray(as_type(x, dtype)), _either(ddof, correction)
    if where is not True:
        return _of_chosen(_std, x, axis, keepdims, ddof, where)
    return _std(x, axis=axis, keepdims=keepdims, n=degrees_of_freedom(x, axis, ddof))
