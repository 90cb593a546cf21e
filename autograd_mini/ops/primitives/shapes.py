"""Ops that rearrange elements. Each rule puts the gradient back the way the input was."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

import numpy as np

from ...core import Options, Shape, Value
from ..definition import Primitive, primitive
from ..registry import differentiable, implements
from ..values import FLOATS, Data, Variable, Window, example_of, holds_tensors, in_one_dtype, numeric

reshape_op = primitive(
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: g.reshape(x.shape),
    name="reshape",
    routing=True,
    moving=True,
    additive=True,
    style="silent",
)
transpose_op = primitive(
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(_undoing(axes)),
    name="transpose",
    routing=True,
    moving=True,
    style="spelt out",
)
_broadcast_to = primitive(
    lambda x, shape: np.broadcast_to(x, shape),
    lambda g, out, x, shape: g,
    name="broadcast_to",
    routing=True,
    moving=True,
    style="silent",
)
_astype = primitive(
    lambda x, dtype: x.astype(dtype),
    lambda g, out, x, dtype: g,
    name="astype",
    elementwise=True,
    moving=True,
    additive=True,
    style="silent",
)
_copy = primitive(
    lambda x, order="K": x.astype(x.dtype, order=order),
    lambda g, out, x, order="K": g,
    name="copy",
    notation="copy({0})",
    elementwise=True,
    moving=True,
    additive=True,
    style="silent",
)


def _undoing(axes: Shape | None) -> Shape | None:
    return axes and tuple(sorted(range(len(axes)), key=lambda i: axes[i] % len(axes)))


def _lengths(shape: Any) -> Any:
    """A shape or some axes, in a form that later changes to the user's list cannot reach."""
    return tuple(map(int, np.ravel(shape))) if isinstance(shape, list | np.ndarray) else shape


def _view(op: Primitive, x: Value, options: Options, put: Callable[..., Value] | None) -> Value:
    """The result of an op that in NumPy shares the memory of `x`."""
    if not isinstance(x, Variable):
        return op(x, **options)
    return x.viewed_by(x.apply(op, (x,), options), Window(op, put, options))


def _reshaped_back(whole: Value, part: Value, shape: object) -> Value:
    return reshape_op(part, shape=whole.shape)


def _transposed_back(whole: Value, part: Value, axes: Shape | None) -> Value:
    return transpose_op(part, axes=_undoing(axes))


def _cut_apart(g: Value, out: Value, *xs: Value, axis: int) -> list[Value]:
    ends = itertools.accumulate(x.shape[axis] for x in xs)
    before = (slice(None),) * (axis % g.ndim)
    return [g[(*before, slice(end - x.shape[axis], end))] for x, end in zip(xs, ends)]


def _unstack(g: Value, out: Value, *xs: Value, axis: int) -> list[Value]:
    return [g[(slice(None),) * (axis % g.ndim) + (i,)] for i in range(len(xs))]


_concatenate = primitive(
    lambda *xs, axis: np.concatenate(xs, axis), _cut_apart, name="concatenate", routing=True, variadic=True, moving=True
)
_stack = primitive(
    lambda *xs, axis: np.stack(xs, axis),
    _unstack,
    name="stack",
    routing=True,
    variadic=True,
    moving=True,
    additive=True,
)


def _copied_or_not(result: Value, x: Value, must_copy: bool) -> Value:
    if must_copy:
        return _copy(result)
    if result.size > 1 and not np.may_share_memory(example_of(result), example_of(x)):
        raise ValueError("This reshape needs a copy, and copy=False forbids one. Leave that out.")
    return result


@implements(np.reshape)
@differentiable
def reshape(x: Value, shape: int | Sequence[int], order: Literal["C", "F"] = "C", *, copy: bool | None = None) -> Value:
    """The same elements in another shape, read and written row by row, or with order "F" column by column."""
    if copy is not None:
        return _copied_or_not(reshape(x, shape, order), x, copy)
    if order == "F":
        return transpose(reshape(transpose(x), np.ravel(shape).tolist()[::-1]))
    if order != "C":
        raise ValueError(f"order must be 'C' or 'F', not {order!r}.")
    options = {"shape": _lengths(shape)}
    if not isinstance(x, Variable):
        return reshape_op(x, **options)
    result = x.apply(reshape_op, (x,), options)
    before = example_of(x)
    if not before.flags.c_contiguous and not np.may_share_memory(example_of(result), before):
        return result  # NumPy copies where the elements do not lie evenly in memory.
    return x.viewed_by(result, Window(reshape_op, _reshaped_back, options))


@implements(np.transpose)
@differentiable
def transpose(x: Value, axes: int | Sequence[int] | None = None) -> Value:
    """Reverse the axes, or put them in the order given."""
    order = None if axes is None else tuple(axes) if np.iterable(axes) else (axes,)
    return _view(transpose_op, x, {"axes": order}, _transposed_back)


@implements(np.broadcast_to)
@differentiable
def broadcast_to(x: Value, shape: int | Sequence[int]) -> Value:
    """Repeat `x` to fill a shape, by NumPy's rules of broadcasting."""
    return _view(_broadcast_to, x, {"shape": _lengths(shape)}, None)


@implements(np.astype)
@differentiable
def astype(x: Value, dtype: Any, *, copy: bool = True) -> Value:
    """Convert between float32 and float64. The gradient comes back in the dtype of `x`."""
    if isinstance(x, Variable) and np.dtype(dtype) not in FLOATS:
        raise TypeError(f"A tensor holds float32 or float64. For {np.dtype(dtype)}, use t.data.astype(...).")
    return x if not copy and getattr(x, "dtype", None) == np.dtype(dtype) else _astype(x, dtype=np.dtype(dtype))


@implements(np.concatenate)
@differentiable
def concatenate(xs: Sequence[Value], axis: int | None = 0) -> Value:
    """Join along an existing axis, or flattened if `axis` is None."""
    if axis is None:
        xs, axis = [reshape(x, -1) for x in xs], 0
    return _concatenate(*xs, axis=axis)


@implements(np.stack)
@differentiable
def stack(xs: Sequence[Value], axis: int = 0) -> Value:
    """Join along a new axis."""
    return _stack(*in_one_dtype(list(xs)), axis=axis)  # type: ignore[no-any-return]


@differentiable
def asarray(data: Data) -> Value:
    """Data as ops see it: a tensor stays one, a list with tensors is stacked, and the rest is an array.

    >>> asarray([[1, 2], [3, 4]]).shape
    (2, 2)
    """
    if isinstance(data, Variable):
        return data if data.unlabelled is None else data.unlabelled
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    return stack(list(cast(Sequence[Value], data))) if holds_tensors(data) else numeric(data)


@implements(np.copy)
@differentiable
def copy(x: Value, order: Literal["C", "F", "A", "K"] = "K") -> Value:
    """A new tensor with the same value, still on the tape."""
    return _copy(asarray(x)) if order == "K" else _copy(asarray(x), order=order)


def in_memory_order(x: Value, like: Value | None = None) -> Value:
    """`x` with its axes in the same order in memory as those of `like`, or else row by row.

    A composed function lays its result out as NumPy's does, since that decides whether a `reshape` of it is a view.
    """
    if not isinstance(x, Variable) or x.ndim < 2:
        return x
    strides = range(x.ndim, 0, -1) if like is None else example_of(like).strides
    axes = tuple(sorted(range(x.ndim), key=lambda i: -abs(strides[i])))
    if example_of(x).transpose(axes).flags.c_contiguous:
        return x
    return copy(x, "C") if axes == tuple(range(x.ndim)) else transpose(copy(transpose(x, axes), "C"), _undoing(axes))
