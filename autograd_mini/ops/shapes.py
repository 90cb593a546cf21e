"""Ops that rearrange elements. Each rule puts the gradient back the way the input was."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..dispatch import differentiable, implements
from ..tape import primitive
from ..tensor import Tensor, holds_tensors
from ..values import FLOATS, Value, numeric
from .saturation import moving

_reshape = moving(
    primitive(
        lambda x, shape: x.reshape(shape),
        lambda g, out, x, shape: g.reshape(x.shape),
        name="reshape",
        routing=True,
    )
)
_transpose = moving(
    primitive(
        lambda x, axes: x.transpose(axes),
        lambda g, out, x, axes: g.transpose(axes and tuple(np.argsort(np.mod(axes, x.ndim)).tolist())),
        name="transpose",
        routing=True,
    )
)
_broadcast_to = moving(
    primitive(
        lambda x, shape: np.broadcast_to(x, shape),
        lambda g, out, x, shape: g,
        name="broadcast_to",
        routing=True,
    )
)
_astype = moving(
    primitive(lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, name="astype", elementwise=True)
)


def lengths(shape: Any) -> Any:
    """A shape or some axes, in a form that later changes to the user's list cannot reach."""
    return tuple(map(int, np.ravel(shape))) if isinstance(shape, list | np.ndarray) else shape


def _cut_apart(g: Value, out: Value, *xs: Value, axis: int) -> list[Value]:
    ends = itertools.accumulate(x.shape[axis] for x in xs)
    before = (slice(None),) * (axis % g.ndim)
    return [g[(*before, slice(end - x.shape[axis], end))] for x, end in zip(xs, ends)]


def _unstack(g: Value, out: Value, *xs: Value, axis: int) -> list[Value]:
    return [g[(slice(None),) * (axis % g.ndim) + (i,)] for i in range(len(xs))]


_concatenate = moving(
    primitive(
        lambda *xs, axis: np.concatenate(xs, axis),
        _cut_apart,
        name="concatenate",
        routing=True,
        variadic=True,
    )
)
_stack = moving(primitive(lambda *xs, axis: np.stack(xs, axis), _unstack, name="stack", routing=True, variadic=True))


@implements(np.reshape)
@differentiable
def reshape(x: Value, shape: int | Sequence[int], order: Literal["C", "F"] = "C") -> Value:
    """The same elements in another shape, read and written row by row, or with order "F" column by column."""
    if order == "F":
        return transpose(reshape(transpose(x), np.ravel(shape).tolist()[::-1]))
    if order != "C":
        raise ValueError(f"A tensor has no layout in memory, so order must be 'C' or 'F', not {order!r}.")
    return _reshape(x, shape=lengths(shape))


@implements(np.transpose)
@differentiable
def transpose(x: Value, axes: int | Sequence[int] | None = None) -> Value:
    """Reverse the axes, or put them in the order given."""
    return _transpose(x, axes=None if axes is None else tuple(axes) if np.iterable(axes) else (axes,))


@implements(np.broadcast_to)
@differentiable
def broadcast_to(x: Value, shape: int | Sequence[int]) -> Value:
    """Repeat `x` to fill a shape, by NumPy's rules of broadcasting."""
    return _broadcast_to(x, shape=lengths(shape))


@implements(np.astype)
@differentiable
def astype(x: Value, dtype: Any) -> Value:
    """Convert between float32 and float64. The gradient comes back in the dtype of `x`."""
    if isinstance(x, Tensor) and np.dtype(dtype) not in FLOATS:
        raise TypeError(f"A tensor holds float32 or float64. For {np.dtype(dtype)}, use t.data.astype(...).")
    return _astype(x, dtype=np.dtype(dtype))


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
    xs = list(xs)
    if float in map(type, xs) or int in map(type, xs):  # A bare number must not turn float32 into float64.
        dtype = np.result_type(0.0, *{x.dtype for x in xs if hasattr(x, "dtype")})
        xs = [dtype.type(x) if type(x) in (float, int) else x for x in xs] if any(map(holds_tensors, xs)) else xs
    return _stack(*xs, axis=axis)


@differentiable
def asarray(data: Any) -> Value:
    """Data as ops see it: a tensor stays one, a list with tensors is stacked, and the rest is an array.

    >>> asarray([[1, 2], [3, 4]]).shape
    (2, 2)
    """
    if isinstance(data, Tensor) or (type(data) is np.ndarray and data.dtype.kind in "biuf"):
        return data
    return stack(list(data)) if holds_tensors(data) else numeric(data)


@implements(np.copy)
@differentiable
def copy(x: Value) -> Value:
    """A new tensor with the same value, still on the tape."""
    x = asarray(x)
    return _astype(x, dtype=x.dtype)


@implements(np.ravel)
@differentiable
def ravel(x: Value, order: Literal["C", "F"] = "C") -> Value:
    """All the elements along one axis."""
    return reshape(x, -1, order)


@implements(np.squeeze)
@differentiable
def squeeze(x: Value, axis: int | tuple[int, ...] | None = None) -> Value:
    """Drop the axes of length 1, or those of them that are named."""
    x = asarray(x)
    return reshape(x, _hollow(x).squeeze(axis).shape)


@implements(np.expand_dims)
@differentiable
def expand_dims(x: Value, axis: int | Sequence[int]) -> Value:
    """Insert axes of length 1."""
    x = asarray(x)
    return reshape(x, np.expand_dims(_hollow(x), axis).shape)


def _hollow(x: Value) -> Any:
    """An array with the shape of `x` and no memory, for NumPy to work out a shape on."""
    return np.broadcast_to(0, x.shape)


@implements(np.swapaxes)
@differentiable
def swapaxes(x: Value, axis1: int, axis2: int) -> Value:
    """Exchange two axes."""
    x = asarray(x)
    axes, i, j = list(range(x.ndim)), normalize_axis_index(axis1, x.ndim), normalize_axis_index(axis2, x.ndim)
    axes[i], axes[j] = j, i
    return transpose(x, axes)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
@differentiable
def matrix_transpose(x: Value) -> Value:
    """Exchange the last two axes."""
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
@differentiable
def moveaxis(x: Value, source: int | Sequence[int], destination: int | Sequence[int]) -> Value:
    """Move axes to new places. The others keep their order."""
    x = asarray(x)
    sources, places = normalize_axis_tuple(source, x.ndim), normalize_axis_tuple(destination, x.ndim)
    moved, rest = dict(zip(places, sources, strict=True)), (i for i in range(x.ndim) if i not in sources)
    axes = [moved[i] if i in moved else next(rest) for i in range(x.ndim)]
    return x if axes == sorted(axes) else transpose(x, axes)


@implements(np.atleast_1d)
@differentiable
def atleast_1d(x: Value) -> Value:
    """A scalar as shape (1,), and anything else as it is."""
    x = asarray(x)
    return x if x.ndim else reshape(x, 1)


@implements(np.atleast_2d)
@differentiable
def atleast_2d(x: Value) -> Value:
    """A scalar or a vector as one row, and anything else as it is."""
    x = asarray(x)
    return x if x.ndim > 1 else reshape(x, (1, x.size))
