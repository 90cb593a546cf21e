"""Taking, reversing and sorting elements, all by indexing."""

from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...core import Value
from ..primitives.indexing import along, frozen, getitem, take_elements
from ..primitives.shapes import asarray, in_memory_order, reshape
from ..registry import differentiable, implements
from .axes import swapaxes


@implements(np.take)
@differentiable
def take(x: Value, indices: Any, axis: int | None = None, *, mode: Literal["raise", "wrap", "clip"] = "raise") -> Value:
    """The slices at `indices` along an axis, or the elements at flat positions if `axis` is None.

    >>> take([[1, 2], [3, 4]], [1, 1], axis=0)
    array([[3, 4],
           [3, 4]])
    """
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    x, (indices,) = x if x.ndim else reshape(x, 1), frozen((indices,))
    if getattr(indices, "dtype", None) == np.bool_:
        indices = indices.astype(np.intp)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode != "raise":
        indices = indices % x.shape[axis] if mode == "wrap" else np.minimum(np.maximum(indices, 0), x.shape[axis] - 1)
    return in_memory_order(take_elements(x, index=along(axis, x.ndim, indices)))


@implements(np.take_along_axis)
@differentiable
def take_along_axis(x: Value, indices: Any, axis: int | None = -1) -> Value:
    """From each line along an axis, the elements that the matching line of `indices` names."""
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    (indices,) = frozen((indices,))
    if np.ndim(indices) != x.ndim:
        raise ValueError(f"The indices need {x.ndim} axes, as the array has, not {np.ndim(indices)}. Use [..., None].")
    index: list[Value] = list(np.indices(x.shape, sparse=True))
    index[normalize_axis_index(axis, x.ndim)] = indices
    return getitem(x, tuple(index))  # type: ignore[no-any-return]


@implements(np.flip)
@differentiable
def flip(x: Value, axis: int | tuple[int, ...] | None = None) -> Value:
    """Reverse the order of the elements along some axes, or along all."""
    x = asarray(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return getitem(x, tuple(slice(None, None, -1 if i in axes else None) for i in range(x.ndim)))  # type: ignore[no-any-return]


implements(np.flipud)(lambda x: flip(x, 0))
implements(np.fliplr)(lambda x: flip(x, 1))


@implements(np.rot90)
def _rot90(x: Value, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Value:
    rows, columns = normalize_axis_tuple(axes, x.ndim)
    turned = flip(x, ((), (columns,), (rows, columns), (rows,))[k % 4])
    return swapaxes(turned, rows, columns) if k % 2 else turned


@implements(np.compress)
def _compress(condition: Any, x: Value, axis: int | None = None) -> Value:
    if np.ndim(condition) != 1:
        raise ValueError(f"compress takes a vector as its condition, not shape {np.shape(condition)}.")
    return take(x, np.flatnonzero(condition), axis)


implements(np.extract)(lambda condition, x: take(x, np.flatnonzero(condition)))


@implements(np.sort)
@differentiable
def sort(
    x: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None, descending: bool = False
) -> Value:
    """The elements in order along an axis, with NaN last. Equal ones keep their order, whatever the `kind`."""
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    order = np.argsort(x, axis=axis, stable=True, descending=descending)
    return in_memory_order(take_along_axis(x, order, axis), like=x)
