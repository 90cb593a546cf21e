"""Indexing, and its derivative: adding into the places that were read."""

from __future__ import annotations

import math
from typing import Any, Literal, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..dispatch import differentiable, implements
from ..tape import primitive
from ..tensor import Tensor, holds_tensors
from ..values import Abstract, Shape, Value, possibly
from .saturation import moving
from .selection import where
from .shapes import asarray, astype, broadcast_to, reshape

Index = tuple[Any, ...]


class Scattered:
    """A gradient that is zero except in some places.

    Writing each one out in full would make `sum(x[i] for i in range(n))` take n² steps to differentiate.
    """

    __slots__ = ("base", "dtype", "indices", "parts", "shape")

    def __init__(self, part: Value, index: Index, shape: Shape) -> None:
        self.parts, self.indices, self.shape, self.dtype = [part], [index], shape, part.dtype
        self.base: Value = None

    @staticmethod
    def add(so_far: Value, share: Value) -> Value:
        """The sum of two gradients, of which either, both or neither is scattered."""
        return share + so_far if type(share) is Scattered else so_far + share

    def __add__(self, other: Value) -> Scattered:
        """Takes the place of both terms, which must not be used again."""
        if type(other) is Scattered:
            if len(other.parts) > len(self.parts):
                return other + self
            self.parts += other.parts
            self.indices += other.indices
            other = other.base
        if other is not None:
            self.base = other if self.base is None else self.base + other
        return self

    def dense(self) -> Value:
        scattered = scatter_add(*self.parts, indices=tuple(self.indices), shape=self.shape)
        return scattered if self.base is None else self.base + scattered


def is_basic(index: Index) -> bool:
    """Whether an index has no arrays in it, and so reads no element twice."""
    return not any(isinstance(item, np.ndarray | Abstract) for item in index)


def _scatter_add(*parts: Value, indices: tuple[Index, ...], shape: Shape) -> Value:
    out = np.zeros(shape, parts[0].dtype)
    for part, index in zip(parts, indices):
        if is_basic(index):
            out[index] += part
        elif part.size > 256 and (rows := _whole_rows(index, shape)) is not None:
            # As in an embedding. np.add.at is many times faster with one flat index than with rows.
            width = out.size // shape[0]
            places = rows.reshape(-1, 1) * width + np.arange(width)
            np.add.at(out.reshape(-1), places.ravel(), np.broadcast_to(part, rows.shape + shape[1:]).ravel())
        else:
            np.add.at(out, index, part)
    return out[()]


def _whole_rows(index: Index, shape: Shape) -> Any:
    """The row numbers, if the index is an array of them and takes all of each row."""
    rows, *rest = index
    if type(rows) is not np.ndarray or rows.dtype.kind not in "iu" or len(shape) < 2:
        return None
    whole = all(item is ... or (type(item) is slice and item == slice(None)) for item in rest)
    return rows.astype(np.intp) if whole else None


scatter_add = primitive(
    _scatter_add,
    lambda g, out, *parts, indices, shape: [g[index] for index in indices],
    name="scatter_add",
    routing=True,
    variadic=True,
)
take_elements = moving(
    primitive(
        lambda x, index: x[index],
        lambda g, out, x, index: Scattered(g, index, x.shape),
        name="index",
        selecting=True,
    )
)


def frozen(index: Any) -> Index:
    """An index as a tuple of its own, which later changes to the user's arrays and lists cannot reach."""
    items = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(item, Tensor):
            raise TypeError("A tensor holds floats, so it cannot be an index. Use an array of integers.")
        if isinstance(item, Abstract):
            item = item.copy()
        elif isinstance(item, list) and holds_tensors(item):
            item = np.stack(item)
        elif hasattr(item, "__len__") and not isinstance(item, str):
            item = np.array(item) if np.size(item) or hasattr(item, "dtype") else np.array(item, np.intp)
        items.append(item)
    return tuple(items)


def getitem(x: Value, index: Any) -> Any:
    """`x[index]`, for any index that NumPy takes. Under `jit` it also lets a traced index read a constant."""
    return take_elements(x, index=(index,) if type(index) is int else frozen(index))


def along(axis: int, ndim: int, item: Any) -> Index:
    """The index that applies `item` to one axis."""
    return (slice(None),) * normalize_axis_index(axis, ndim) + (item,)


@implements(np.take)
@differentiable
def take(x: Value, indices: Any, axis: int | None = None, *, mode: Literal["raise", "wrap", "clip"] = "raise") -> Value:
    """The slices at `indices` along an axis, or the elements at flat positions if `axis` is None.

    >>> take([[1, 2], [3, 4]], [1, 1], axis=0)
    array([[3, 4],
           [3, 4]])
    """
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    (indices,) = frozen((indices,))
    if getattr(indices, "dtype", None) == np.bool_:
        indices = indices.astype(np.intp)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode != "raise":
        indices = indices % x.shape[axis] if mode == "wrap" else np.minimum(np.maximum(indices, 0), x.shape[axis] - 1)
    return getitem(x, along(axis, x.ndim, indices))


@implements(np.take_along_axis)
@differentiable
def take_along_axis(x: Value, indices: Any, axis: int | None = -1) -> Value:
    """From each line along an axis, the elements that the matching line of `indices` names."""
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    (indices,) = frozen((indices,))
    if np.ndim(indices) != x.ndim:
        raise ValueError(f"The indices need {x.ndim} axes, as the array has, not {np.ndim(indices)}. Use [..., None].")
    index = list(np.indices(x.shape, sparse=True))
    index[normalize_axis_index(axis, x.ndim)] = indices
    return getitem(x, tuple(index))


@implements(np.flip)
@differentiable
def flip(x: Value, axis: int | tuple[int, ...] | None = None) -> Value:
    """Reverse the order of the elements along some axes, or along all."""
    x = asarray(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return getitem(x, tuple(slice(None, None, -1 if i in axes else None) for i in range(x.ndim)))


implements(np.flipud)(lambda x: flip(x, 0))
implements(np.fliplr)(lambda x: flip(x, 1))


@implements(np.sort)
@differentiable
def sort(x: Value, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    """The elements in rising order along an axis. Equal ones keep their order, whatever the `kind`."""
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    return take_along_axis(x, np.argsort(x, axis=axis, kind="stable"), axis)


# ---- t.at[index].set(v) and .add(v)


def _is_written(x: Value, v: Value, index: Index) -> Value:
    return scatter_add(np.ones(v.shape, np.float32), indices=(index,), shape=x.shape) != 0


_set = primitive(
    lambda x, v, index: where(_is_written(x, v, index), scatter_add(v, indices=(index,), shape=x.shape), x),
    lambda g, out, x, v, index: where(_is_written(x, v, index), 0.0, g),
    lambda g, out, x, v, index: getitem(g, index),
    name="set",
    selecting=True,
    formula=(lambda g, out, x, v, index: g, lambda g, out, x, v, index: g[index]),
)


class At:
    """`t.at[index]`: places in a tensor, for `set` and `add` to make a changed copy of it.

    >>> Tensor([1.0, 2.0, 3.0]).at[[0, 0]].add(10).data
    array([21.,  2.,  3.])
    """

    def __init__(self, x: Tensor, index: Index = ()) -> None:
        self.x, self.index = x, index

    def __getitem__(self, index: Any) -> At:
        return At(self.x, frozen(index))

    def set(self, v: Any) -> Tensor:
        """A copy with `v` in these places. Where an index repeats, the last value stays, as in NumPy."""
        x, index, v = self.x, self.index, self._cast(v)
        if (mask := self._mask(v)) is not None:
            return cast(Tensor, where(mask, v, x))
        v = self._spread(v)
        if not is_basic(index) and v.size > 1:
            places = getitem(np.arange(x.size).reshape(x.shape), index).reshape(-1)
            order = np.argsort(places, kind="stable")
            ranked = getitem(places, order)
            if possibly(repeats := ranked[:-1] == ranked[1:]):
                overwritten = getitem(np.concatenate([repeats, np.array([False])]), np.argsort(order))
                v = where(overwritten.reshape(v.shape), 0.0, v)
        return cast(Tensor, _set(x, v, index=index))

    def add(self, v: Any) -> Tensor:
        """A copy with `v` added in these places, once for each time that an index names them."""
        x, v = self.x, self._cast(v)
        if (mask := self._mask(v)) is not None:
            return cast(Tensor, x + where(mask, v, 0.0))
        return x + scatter_add(self._spread(v), indices=(self.index,), shape=x.shape)

    def _cast(self, v: Any) -> Value:
        v = asarray(v)
        return v if v.dtype == self.x.dtype else astype(v, self.x.dtype)

    def _mask(self, v: Value) -> Value:
        """The index, if it is a mask and `v` one number. `where` then does the job, and `jit` can compile it."""
        mask = self.index[0] if len(self.index) == 1 and not v.ndim else None
        if getattr(mask, "dtype", None) != np.bool_ or mask.shape != self.x.shape[: mask.ndim]:  # type: ignore[union-attr]
            return None
        return mask.reshape(mask.shape + (1,) * (self.x.ndim - mask.ndim))  # type: ignore[union-attr]

    def _spread(self, v: Value) -> Value:
        shape = getitem(np.broadcast_to(np.float32(0), self.x.shape), self.index).shape
        if v.ndim > len(shape) and math.prod(v.shape[: v.ndim - len(shape)]) == 1:
            v = reshape(v, v.shape[v.ndim - len(shape) :])
        if v.ndim > len(shape) or any(n not in (1, m) for n, m in zip(v.shape[::-1], shape[::-1])):
            raise ValueError(f"Values of shape {v.shape} do not fit the places indexed, which have shape {shape}.")
        return v if v.shape == shape else broadcast_to(v, shape)
