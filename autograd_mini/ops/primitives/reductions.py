"""Ops that reduce along axes."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Value
from ..definition import Primitive, primitive
from ..refusal import Refusal
from ..registry import differentiable, implements
from ..values import FLOATS, Axis, Data, Variable, real
from .indexing import along
from .selection import maximum, minimum, where
from .shapes import asarray, astype, concatenate, reshape


def axes_of(x: Value, axis: Axis) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def count(x: Value, axis: Axis) -> int:
    """How many elements go into each element of the result."""
    return math.prod(x.shape[i] for i in axes_of(x, axis))


def as_type(x: Value, dtype: Any) -> Value:
    if dtype is None:
        return x
    if isinstance(x, Variable) and np.dtype(dtype) not in FLOATS:
        raise Refusal(
            "A reduction", f"dtype={np.dtype(dtype)}", "Tensors hold float32 or float64. For others, pass t.data."
        )
    return astype(x, dtype)


def kept(reduced: Value, x: Value, axis: Axis) -> Value:
    """A reduction of `x`, shaped so that it broadcasts against `x`."""
    if axis is None or reduced.ndim == x.ndim:
        return reduced
    axes = axes_of(x, axis)
    return reduced.reshape(tuple(1 if i in axes else n for i, n in enumerate(x.shape)))


def _spread(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return np.broadcast_to(kept(g, x, axis), x.shape)


def _spread_evenly(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return _spread(g / count(x, axis), out, x, axis, keepdims)


def _to_the_winners(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    wins = (x == kept(out, x, axis)) | (x != x)
    return where(wins, kept(g, x, axis) / wins.astype(x.dtype).sum(axis=axis, keepdims=True), 0.0)  # type: ignore[no-any-return]


def _tied(best: Value, axis: Axis) -> Value:
    return best & (best.sum(axis=axis, keepdims=True) > 1)


def _others(x: Value) -> Value:
    """For each element, the product of the others along the last axis. Dividing by it would fail at 0."""
    n = x.shape[-1]
    if n < 2:
        return np.ones(x.shape, x.dtype)
    if n % 2:
        x = np.concatenate([x, np.ones((*x.shape[:-1], 1), x.dtype)], -1)
    left, right = x[..., 0::2], x[..., 1::2]
    other_pairs = _others(left * right)
    return np.stack([other_pairs * right, other_pairs * left], -1).reshape(x.shape)[..., :n]


def _prod_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    axes = axes_of(x, axis)
    order = [*(i for i in range(x.ndim) if i not in axes), *axes]
    moved = np.transpose(x, order)
    lines = moved.reshape((*moved.shape[: x.ndim - len(axes)], count(x, axis)))
    return kept(g, x, axis) * np.transpose(_others(lines).reshape(moved.shape), np.argsort(order).tolist())


def _reversed(x: Value, axis: int) -> Value:
    return x[along(axis, x.ndim, slice(None, None, -1))]


def _shifted(x: Value, by: int, axis: int, fill: float) -> Value:
    """x[i + by] at each i, and `fill` beyond the ends."""
    ends = np.full(x[along(axis, x.ndim, slice(abs(by)))].shape, fill, x.dtype)
    rest = x[along(axis, x.ndim, slice(by, None) if by > 0 else slice(by))]
    return concatenate([rest, ends] if by > 0 else [ends, rest], axis)


def _cumprod_rule(g: Value, out: Value, x: Value, axis: int) -> Value:
    # sᵢ = gᵢ + xᵢ₊₁ sᵢ₊₁, solved by doubling the reach. Nothing is divided by x, which may be 0.
    factors, reach = _shifted(x, 1, axis, 0), 1
    while reach < x.shape[axis]:
        g = g + factors * _shifted(g, reach, axis, 0)
        factors, reach = factors * _shifted(factors, reach, axis, 0), 2 * reach
    return _shifted(out, -1, axis, 1) * g


_sum = primitive(
    lambda x, **options: x.sum(**options), _spread, name="sum", routing=True, additive=True, style="spelt out"
)
mean_op = primitive(lambda x, **options: x.mean(**options), _spread_evenly, name="mean", routing=True, additive=True)
_max = primitive(
    lambda x, **options: x.max(**options),
    _to_the_winners,
    name="max",
    selecting=True,
    kink=lambda x, axis, keepdims: _tied(x == x.max(axis=axis, keepdims=True), axis),
    formula=lambda g, out, x, **options: g * (x == out),
)
_min = primitive(
    lambda x, **options: x.min(**options),
    _to_the_winners,
    name="min",
    selecting=True,
    kink=lambda x, axis, keepdims: _tied(x == x.min(axis=axis, keepdims=True), axis),
    formula=_max.formulas,
)
_prod = primitive(
    lambda x, **options: x.prod(**options), _prod_rule, name="prod", formula=lambda g, out, x, **options: g * (out / x)
)
_cumsum: Primitive = primitive(
    lambda x, axis: np.cumsum(x, axis),
    lambda g, out, x, axis: _reversed(_cumsum(_reversed(g, axis), axis=axis), axis),
    name="cumsum",
    routing=True,
)
_cumprod = primitive(
    lambda x, axis: np.cumprod(x, axis),
    _cumprod_rule,
    name="cumprod",
    formula=lambda g, out, x, axis: _cumsum((g * out)[::-1], axis=axis)[::-1] / x,
)


def mask_for(x: Value, mask: Data) -> Value:
    """The `where=` of a reduction, in the shape of `x`."""
    chosen = asarray(mask)
    if chosen.dtype != np.bool_ and hasattr(mask, "dtype"):
        raise TypeError(f"where= takes booleans, not {chosen.dtype}. Write a comparison, such as where=m != 0.")
    return np.broadcast_to(chosen.astype(bool), x.shape)


def filled(x: Value, mask: Data, filler: Data) -> Value:
    """`x` with `filler` in place of the elements that a reduction's `where=` leaves out."""
    if mask is True:
        return x
    x = asarray(x)
    return where(mask_for(x, mask), x, filler)


def _start(initial: Data, like: Value) -> Value:
    start = astype(initial, like.dtype)
    if start.ndim:
        raise ValueError(f"initial= takes one number, not shape {start.shape}.")
    return start


@implements(np.sum)
@differentiable
def sum(
    x: Value,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Data | None = None,
    where: Data = True,
) -> Value:
    """Σ x, over all elements or along some axes. It starts at `initial`, and takes the elements that `where` marks."""
    total = _sum(as_type(x if where is True else filled(x, where, 0), dtype), axis=axis, keepdims=keepdims)
    return total if initial is None else total + _start(initial, total)


@implements(np.mean)
@differentiable
def mean(x: Value, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Data = True) -> Value:
    """Σ x / n, over all elements or along some axes, or over those of them that `where` marks."""
    if where is True:
        return mean_op(as_type(x, dtype), axis=axis, keepdims=keepdims)
    x = real(asarray(as_type(x, dtype)))
    n = mask_for(x, where).sum(axis=axis, keepdims=keepdims).astype(x.dtype)  # type: ignore[call-overload]
    return sum(x, axis, keepdims=keepdims, where=where) / n  # type: ignore[no-any-return]


def _checked(axis: Any, other: str) -> Any:
    if isinstance(axis, Variable | float):
        raise TypeError(f"The second argument of {other[:3]} is an axis. To compare two values, use {other}(a, b).")
    return axis


def _best(op: Primitive, better: Primitive, x: Value, axis: Axis, keepdims: bool, initial: Any, mask: Data) -> Value:
    """`max` or `min`, with `initial` as one more candidate."""
    if initial is None:
        raise ValueError(f"{op.name} with where= needs initial= too, as its result where nothing is chosen.")
    x = asarray(x)
    start = _start(initial, x)
    if not count(x, axis):
        return _sum(x, axis=axis, keepdims=keepdims) + start
    return better(op(filled(x, mask, start), axis=axis, keepdims=keepdims), start)


@implements(np.max, np.amax)
@differentiable
def max(
    x: Value, axis: Axis = None, *, keepdims: bool = False, initial: Data | None = None, where: Data = True
) -> Value:
    """The largest element. Ties share the gradient equally."""
    if initial is None and where is True:
        return _max(x, axis=_checked(axis, "maximum"), keepdims=keepdims)
    return _best(_max, maximum, x, axis, keepdims, initial, where)


@implements(np.min, np.amin)
@differentiable
def min(
    x: Value, axis: Axis = None, *, keepdims: bool = False, initial: Data | None = None, where: Data = True
) -> Value:
    """The smallest element. Ties share the gradient equally."""
    if initial is None and where is True:
        return _min(x, axis=_checked(axis, "minimum"), keepdims=keepdims)
    return _best(_min, minimum, x, axis, keepdims, initial, where)


@implements(np.prod)
@differentiable
def prod(
    x: Value,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Data | None = None,
    where: Data = True,
) -> Value:
    """Π x, over all elements or along some axes. The gradient is right where elements are 0."""
    total = _prod(as_type(filled(x, where, 1), dtype), axis=axis, keepdims=keepdims)
    return total if initial is None else total * _start(initial, total)


@implements(np.cumsum)
@differentiable
def cumsum(x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    """The running sum along an axis, or over all elements in row order.

    >>> cumsum([1.0, 2.0, 3.0])
    array([1., 3., 6.])
    """
    return _cumsum(as_type(reshape(x, -1) if axis is None else x, dtype), axis=axis or 0)


@implements(np.cumprod)
@differentiable
def cumprod(x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    """The running product along an axis, or over all elements in row order."""
    return _cumprod(as_type(reshape(x, -1) if axis is None else x, dtype), axis=axis or 0)


def _as_ufunc_method(function: Any) -> Any:
    """np.add.reduce and its kin work along axis 0 unless told otherwise."""
    return functools.partial(function, axis=0)


for _ufunc, _reduction in ((np.add, sum), (np.multiply, prod), (np.maximum, max), (np.minimum, min)):
    implements((_ufunc, "reduce"))(_as_ufunc_method(_reduction))
implements((np.add, "accumulate"))(_as_ufunc_method(cumsum))
implements((np.multiply, "accumulate"))(_as_ufunc_method(cumprod))
