"""Where values live, and the steps that read and write them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core import Shape
from .kernels.ir import DType, Kernel

TEMPORARY = "temporary"  # in the arena, for as long as some step needs it
FIXED = "fixed"  # in the arena for good: constants, and small arguments and results
BOUND = "bound"  # outside the arena: a tensor's own memory, or a large argument or result


class Buffer:
    __slots__ = ("content", "kind", "nbytes")

    def __init__(self, kind: str, nbytes: int, content: Any = None) -> None:
        self.kind, self.nbytes, self.content = kind, nbytes, content


class Ref(NamedTuple):
    """An array in a buffer. The offset counts bytes, and the strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    @staticmethod
    def new(shape: Shape, dtype: DType, kind: str = TEMPORARY, content: Any = None, by_columns: bool = False) -> Ref:
        strides = row_major(shape[::-1])[::-1] if by_columns else row_major(shape)
        return Ref(Buffer(kind, math.prod(shape) * dtype.itemsize, content), 0, shape, strides, dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, row_major(self.shape)))

    @property
    def mT(self) -> Ref:
        shape, strides = ((*x[:-2], x[-1], x[-2]) for x in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def permuted(self, order: Sequence[int]) -> Ref:
        return self._replace(shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def broadcast(self, shape: Shape) -> Ref:
        strides = (0,) * (len(shape) - len(self.shape)) + tuple(s * (n > 1) for n, s in zip(self.shape, self.strides))
        return Ref(self.buffer, self.offset, shape, strides, self.dtype)

    def reshaped(self, shape: Shape) -> Ref | None:
        """The same elements in another shape, unless that needs a copy."""
        if self.is_contiguous or not self.size:
            return self._replace(shape=shape, strides=row_major(shape))
        if [n for n in shape if n > 1] != [n for n in self.shape if n > 1]:
            return None
        strides = iter(s for n, s in zip(self.shape, self.strides) if n > 1)
        return self._replace(shape=shape, strides=tuple(next(strides) if n > 1 else 0 for n in shape))

    def viewed(self, function: Callable[[Any], Any]) -> Ref:
        """Let NumPy work out a view, on an array with our strides whose elements are never read."""
        array = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), self.shape, self.strides, writeable=False)
        view = function(array)
        shift = (view.ctypes.data - array.ctypes.data) * self.dtype.itemsize if view.size else 0
        return Ref(self.buffer, self.offset + shift, view.shape, view.strides, self.dtype)

    def array(self, memory: Any, start: int = 0) -> Any:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        strides = tuple(s * self.dtype.itemsize for s in self.strides)
        return np.ndarray(self.shape, self.dtype, memory, start + self.offset, strides)


class Step(NamedTuple):
    """A kernel, or a Python function of arrays, and its operands: first those that it reads, then those it writes."""

    action: Kernel | Callable[..., Any]
    refs: tuple[Ref, ...]
    reads: int
    name: str = ""  # of a step that runs through NumPy, and empty for a kernel
    may_fail: bool = False


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for i in range(len(shape) - 1, 0, -1):
        strides[i - 1] = strides[i] * shape[i]
    return tuple(strides)
