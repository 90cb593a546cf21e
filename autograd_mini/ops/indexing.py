"""Indexing, and its derivative: adding into the places that were read."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..tape import primitive
from ..tensor import Tensor, holds_tensors
from ..values import Abstract, Shape, Value
from .saturation import moving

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
        else:
            np.add.at(out, index, part)
    return out[()]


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
