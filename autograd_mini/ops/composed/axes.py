"""Adding, dropping and moving axes. As in NumPy, each result is a view."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...core import Value
from ..primitives.shapes import asarray, copy, reshape, transpose
from ..registry import differentiable, implements
from ..values import example_of


@implements(np.ravel)
@differentiable
def ravel(x: Value, order: Literal["C", "F"] = "C") -> Value:
    """All the elements along one axis."""
    x = asarray(x)
    layout = example_of(x).flags
    # Unlike reshape, ravel gives a view only of elements that lie side by side.
    return reshape(x if layout["F" if order == "F" else "C"] else copy(x, order), -1, order)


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
    return reshape(x, np.expand_dims(_hollow(x), axis).shape)  # type: ignore[arg-type]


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


@differentiable
def atleast_1d(x: Value) -> Value:
    """A scalar as shape (1,), and anything else as it is."""
    x = asarray(x)
    return x if x.ndim else reshape(x, 1)


@differentiable
def atleast_2d(x: Value) -> Value:
    """A scalar or a vector as one row, and anything else as it is."""
    x = asarray(x)
    return x if x.ndim > 1 else reshape(x, (1, x.size))


def _atleast_3d(x: Value) -> Value:
    x = atleast_2d(x)
    return x if x.ndim > 2 else x[..., None]


def _for_each(function: Callable[[Value], Value]) -> Callable[..., Any]:
    return lambda *xs: function(xs[0]) if len(xs) == 1 else tuple(map(function, xs))


implements(np.atleast_1d)(_for_each(atleast_1d))
implements(np.atleast_2d)(_for_each(atleast_2d))
implements(np.atleast_3d)(_for_each(_atleast_3d))


@implements(np.rollaxis)
def _rollaxis(x: Value, axis: int, start: int = 0) -> Value:
    axis = normalize_axis_index(axis, x.ndim)
    before = start if start == x.ndim else normalize_axis_index(start, x.ndim)
    return moveaxis(x, axis, before - (axis < before))
