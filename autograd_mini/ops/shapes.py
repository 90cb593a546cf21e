"""Ops that rearrange elements. Each rule puts the gradient back the way the input was."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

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
def reshape(x: Value, shape: int | Sequence[int]) -> Value:
    """The same elements, in row order, in another shape."""
    return _reshape(x, shape=shape)


@implements(np.transpose)
@differentiable
def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    """Reverse the axes, or put them in the order given."""
    return _transpose(x, axes=None if axes is None else tuple(axes))


@implements(np.broadcast_to)
@differentiable
def broadcast_to(x: Value, shape: int | Sequence[int]) -> Value:
    """Repeat `x` to fill a shape, by NumPy's rules of broadcasting."""
    return _broadcast_to(x, shape=shape)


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
