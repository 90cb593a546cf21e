"""Where values live, and the steps that read and write them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core import Shape
from .kernels.ir import DType, Kernel

TEMPORARY = "temporary"  # in the arena, for as long as some step needs it
FIXED = "fixed"  # in the arena for good: constants, and small arguments and results
BOUND = "bound"  # outside the arena: a tensor's own memory, or a large argument or result
LINE = 64  # bytes in a cache line


class Buffer:
    __slots__ = ("content", "kind", "nbytes", "stretch")

    def __init__(self, kind: str, nbytes: int, content: Any = None) -> None:
        self.kind, self.nbytes, self.content = kind, nbytes, content
        self.stretch = 0  # If threads wrote it: each wrote its share of every stretch of this many elements.


class Ref(NamedTuple):
    """An array in a buffer. The offset counts bytes, and the strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape
    dtype: DType

    @staticmethod
    def new(shape: Shape, dtype: DType, kind: str = TEMPORARY, content: Any = None) -> Ref:
        return Ref(Buffer(kind, math.prod(shape) * dtype.itemsize, content), 0, shape, row_major(shape), dtype)

    @staticmethod
    def in_order(shape: Shape, dtype: DType, order: Shape) -> Ref:
        """A new array whose axes lie in this order, from slowest to fastest."""
        return Ref.new(tuple(shape[i] for i in order), dtype).permuted([order.index(i) for i in range(len(shape))])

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

    @property
    def squeezed(self) -> Ref:
        """Without its axes of length 1."""
        return self.permuted([axis for axis, n in enumerate(self.shape) if n != 1])

    def moved(self, elements: int) -> Ref:
        return self._replace(offset=self.offset + elements * self.dtype.itemsize)

    def permuted(self, order: Sequence[int]) -> Ref:
        return self._replace(shape=tuple(self.shape[i] for i in order), strides=tuple(self.strides[i] for i in order))

    def broadcast(self, shape: Shape) -> Ref:
        strides = (0,) * (len(shape) - len(self.shape)) + tuple(s * (n > 1) for n, s in zip(self.shape, self.strides))
        return Ref(self.buffer, self.offset, shape, strides, self.dtype)

    def reshaped(self, shape: Shape) -> Ref | None:
        """The same elements in another shape, unless that needs a copy."""
        if self.is_contiguous or not self.size:
            return self._replace(shape=shape, strides=row_major(shape))
        lengths, (steps,) = collapsed(self.shape, [self.strides])
        runs, strides = list(zip(lengths, steps)), list[int]()
        length, stride = runs.pop()
        for n in reversed(shape):  # Each new axis must lie within one evenly spaced run.
            if length == 1 and runs:
                length, stride = runs.pop()
            if length % n:
                return None
            strides.append(stride * (n > 1))
            length, stride = length // n, stride * n
        return self._replace(shape=shape, strides=tuple(strides[::-1]))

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


def aligned(nbytes: int) -> Any:
    """Bytes of zero that start on a cache line."""
    memory = np.zeros(nbytes + LINE, np.uint8)
    return memory[-memory.ctypes.data % LINE :][:nbytes]


def row_major(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for i in range(len(shape) - 1, 0, -1):
        strides[i - 1] = strides[i] * shape[i]
    return tuple(strides)


def collapsed(shape: Shape, strides: list[Shape]) -> tuple[Shape, list[Shape]]:
    """The same walk over the operands, with as few axes as possible."""
    lengths: list[int] = []
    columns: list[Shape] = []
    for n, column in zip(shape, zip(*strides)):
        if n == 1:
            continue
        if lengths and all(outer == inner * n for outer, inner in zip(columns[-1], column)):
            lengths[-1], columns[-1] = lengths[-1] * n, column
        else:
            lengths.append(n)
            columns.append(column)
    return (tuple(lengths), list(zip(*columns))) if lengths else ((1,), [(0,)] * len(strides))
