"""Small matrix products, C = A B, with a tile of C held in registers."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from ....core import Shape
from .ir import DType, Function, Pointer, Target, Vector, rounded_up
from .loops import across_lanes

IN_FLIGHT = 8  # Multiply-adds that must be independent of each other to keep a core busy.


class Product(NamedTuple):
    """Pointers: A (m × k), B (k × n), C. Strides are for the batch axes, then the rows and the columns."""

    batch: Shape
    m: int
    n: int
    k: int
    dtype: DType
    a: Shape
    b: Shape
    c: Shape
    dots: bool  # Vectors run along k, in rows of A and columns of B. Otherwise along the rows of B and C.
    also: tuple[Shape, ...] = ()  # More axes to sum over, outside k: each one's length, and its strides in A and B.
    adding: bool = False  # C += A B. Not with `dots`.

    def __str__(self) -> str:
        k = self.k * math.prod(axis[0] for axis in self.also)
        return f"matmul {[*self.batch, self.m, k]} @ {[*self.batch, k, self.n]}"

    def emit(self, f: Function) -> None:
        a, b, c = f.pointers(self.dtype, self.dtype, self.dtype)
        with contextlib.ExitStack() as stack:
            for axis, length in enumerate(self.batch):
                i = stack.enter_context(f.loop(length))
                a, b, c = a.at(i, self.a[axis]), b.at(i, self.b[axis]), c.at(i, self.c[axis])
            height, width = self.tile(f.target)
            for column, columns in f.chunks(self.n, width):
                for row, rows in f.chunks(self.m, height):
                    corner = c.at(row, self.c[-2]).at(column, self.c[-1])
                    tile = self._dot_products if self.dots else self._outer_products
                    tile(f, a.at(row, self.a[-2]), b.at(column, self.b[-1]), corner, rows, columns)

    def tile(self, target: Target) -> tuple[int, int]:
        """Rows and columns, as many as fit in the registers, and if possible with no remainder to compile."""
        lanes = target.lanes(self.dtype)
        if self.dots and self.also:  # The sums are too long for the nearest cache, so each load must serve more.
            rows = _divisor(self.m, target.registers // 8)
            return rows, _divisor(self.n, 5)
        if self.dots:
            rows = _divisor(self.m, 2)
            return rows, _divisor(self.n, 8 // rows)
        if self.m == 1:  # Each vector of B is used once, so it needs no register.
            return 1, _divisor(math.ceil(self.n / lanes), 8) * lanes
        vectors = _divisor(math.ceil(self.n / lanes), target.registers // 8)
        return _divisor(self.m, min(10, (target.registers - vectors - 2) // vectors)), vectors * lanes

    def _terms(
        self, f: Function, a: Pointer, b: Pointer, size: int, sums: list[Vector]
    ) -> Iterator[tuple[Pointer, Pointer, int]]:
        """Loop over all that is summed, `size` terms at a time. Gives where they start in A and B, and how many."""
        with contextlib.ExitStack() as stack:
            for length, in_a, in_b in self.also:
                i = stack.enter_context(f.loop(length, sums))
                a, b = a.at(i, in_a), b.at(i, in_b)
            for start, count in f.chunks(self.k, size, sums):
                yield a.at(start, self.a[-1]), b.at(start, self.b[-2]), count

    def _outer_products(self, f: Function, a: Pointer, b: Pointer, c: Pointer, rows: int, columns: int) -> None:
        lanes = min(f.target.lanes(self.dtype), rounded_up(columns))
        spans = [(start, min(lanes, columns - start)) for start in range(0, columns, lanes)]
        size = rows * len(spans)
        copies = max(1, min(IN_FLIGHT // size, self.k // 8, 4))
        sums = [f.constant(0, self.dtype, lanes)] * (size * copies)
        if self.adding:
            sums[:size] = [c.at(i * self.c[-2] + j).load(used, lanes=lanes) for i in range(rows) for j, used in spans]
        for left, right, count in self._terms(f, a, b, copies, sums):
            for step in range(count):
                row = [right.at(step * self.b[-2] + j).load(used, lanes=lanes) for j, used in spans]
                for i in range(rows):
                    factor = left.at(i * self.a[-2] + step * self.a[-1]).load(lanes, stride=0)
                    for j, x in enumerate(row, step * size + i * len(spans)):
                        sums[j] = factor.fma(x, sums[j])
        for place, (i, (j, used)) in enumerate((i, span) for i in range(rows) for span in spans):
            c.at(i * self.c[-2] + j).store(sum(sums[place + size :: size], sums[place]), used)

    def _dot_products(self, f: Function, a: Pointer, b: Pointer, c: Pointer, rows: int, columns: int) -> None:
        lanes = min(f.target.lanes(self.dtype), rounded_up(self.k))
        sums = [f.constant(0, self.dtype, lanes)] * (rows * columns)
        for left, right, count in self._terms(f, a, b, lanes, sums):
            xs = [left.at(i, self.a[-2]).load(count, lanes=lanes) for i in range(rows)]
            for j in range(columns):
                y = right.at(j, self.b[-1]).load(count, lanes=lanes)
                for i, x in enumerate(xs):
                    sums[i * columns + j] = x.fma(y, sums[i * columns + j])
        for i in range(rows):
            c.at(i, self.c[-2]).store(_totals(sums[i * columns : (i + 1) * columns]), columns, self.c[-1])


def _totals(vectors: list[Vector]) -> Vector:
    """The sum of each vector's lanes, side by side. Pairs share their shuffles."""
    if len(vectors) == 1:
        return across_lanes("add", vectors[0])
    vectors = vectors + [vectors[0].like(0)] * (rounded_up(len(vectors)) - len(vectors))
    width = vectors[0].lanes  # of the stretch of lanes that holds one sum's terms
    while width > 1 or len(vectors) > 1:
        vectors = [_folded(vectors[i : i + 2], width) for i in range(0, len(vectors), 2)]
        width = max(1, width // 2)
    return vectors[0]


def _folded(pair: list[Vector], width: int) -> Vector:
    """One or two vectors side by side, with the two halves of each stretch of lanes added."""
    lanes = range(len(pair) * pair[0].lanes)
    first, second = ([i for i in lanes if 2 * (i % width) // width == half] for half in (0, 1))
    folded = pair[0].shuffle(first, pair[-1])
    return folded + pair[0].shuffle(second, pair[-1]) if second else folded


def _divisor(length: int, most: int) -> int:
    """A tile size up to `most`: one that divides the length if that wastes little, or else an even share."""
    exact = max(size for size in range(1, most + 1) if length % size == 0)
    return exact if 3 * exact >= 2 * min(most, length) else math.ceil(length / math.ceil(length / most))
