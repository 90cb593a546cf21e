"""Matrix products, C = A B, with a tile of C held in registers.

A panel is the few columns of B that one tile needs, and each tile down C reads it again. So a long sum goes in blocks
that stay in the cache, and panels may first be packed: copied to scratch memory, row after row.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from ....core import Shape
from .ir import ALWAYS, SCRATCH, DType, Function, Pointer, Split, Target, Vector, rounded_up
from .loops import Loop, Operand, Walk, across_lanes
from .packing import Block, Pack, vectors_of
from .tiles import IN_FLIGHT, busier_half, dots_tile, outer_tile

DEPTH = 256  # terms in a block
PACKED = SCRATCH // 64  # vectors of B that are packed at a time
PREFETCHED = 2**12  # A result of this many elements is seldom in the nearest cache.


class Product(NamedTuple):
    """Pointers: A (m × k), B (k × n), those of `then`, and C. Strides are for the batch axes, rows and columns."""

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
    overlapping: Shape = ()  # Axes along which it adds to one place twice, and which threads must not split.
    packs: bool = False  # Then B may also be stored by columns. Not with `dots` or `also`.
    is_packed: bool = False  # B is the result of `Pack`. Its strides lead to the start of each panel.
    by_columns: bool = False  # Threads had better share out the columns than the rows.
    then: Loop | None = None  # This has C's shape, and runs on each tile as soon as it is done. Not with `dots`.

    def __str__(self) -> str:
        text = f"matmul {[*self.batch, self.m, self.terms]} @ {[*self.batch, self.terms, self.n]}"
        return text + (f": {self.then.summary}" if self.then else "")

    @property
    def terms(self) -> int:
        return self.k * math.prod(axis[0] for axis in self.also)

    @property
    def shape(self) -> Shape:
        return (*self.batch, self.m, self.n)

    @property
    def operands(self) -> list[Operand]:
        """With their strides along the axes of C."""
        a, b, c = (Operand(self.dtype, s) for s in ((*self.a[:-1], 0), (*self.b[:-2], 0, self.b[-1]), self.c))
        return [a, b, *(self.then.operands if self.then else ()), c]

    def split(self, target: Target) -> Split:
        sizes, lanes = [1] * len(self.batch) + [*self.tile(target)], target.lanes(self.dtype)
        shape, count = self.shape, len(self.batch)
        axes = [*range(count), *((count + 1, count) if self.by_columns else (count, count + 1))]
        axes = [axis for axis in axes if axis not in self.overlapping]
        # The first axis that divides evenly enough, or else the most even.
        axis = min(axes, key=lambda axis: max(0.56, busier_half(shape[axis], sizes[axis])))
        vectors = self.n * math.ceil(self.terms / lanes) if self.dots else self.terms * math.ceil(self.n / lanes)
        cycles = math.prod(self.batch) * self.m * vectors // 2 + (self.then.cycles(target) if self.then else 0)
        return Split.of(axis, math.ceil(shape[axis] / sizes[axis]), cycles)

    def tile(self, target: Target) -> tuple[int, int]:
        if self.dots:
            return dots_tile(self.m, self.n, self.terms >= 256 and bool(self.batch), target)
        lanes, stack = target.lanes(self.dtype), math.prod(self.batch)
        splits_rows = None if stack > 1 else not self.by_columns
        rows, vectors = outer_tile(self.m, math.ceil(self.n / lanes), stack * self.terms, target, splits_rows)
        return rows, vectors * lanes

    def emit(self, f: Function) -> None:
        operands = self.operands
        walk = Walk(f, operands, f.pointers(*(operand.dtype for operand in operands)))
        split = self.split(f.target)
        with walk.loops(self.batch, range(len(self.batch)), split=split) as one, self._blocks(f) as block:
            a, b, *rest = one.pointers
            one = one._replace(pointers=[a.at(block.start, self.a[-1]), b.at(block.start, self.b[-2]), *rest])
            for corner, rows, columns in self._tiles(one, block, split):
                if self.dots:
                    self._dot_products(corner, rows, columns)
                else:
                    self._outer_products(corner, block, rows, columns)

    @contextlib.contextmanager
    def _blocks(self, f: Function) -> Iterator[Block]:
        count = 1 if self.dots or self.also else max(1, math.ceil(self.k / DEPTH - 0.25))
        if count == 1:
            yield Block(0, 1, 0, self.k, self.k)
            return
        with f.loop(count) as i:
            start, end = (f.index(f.index(j, "*", self.k), "/", count) for j in (i, f.index(i, "+", 1)))
            yield Block(i, count, start, f.index(end, "-", start), math.ceil(self.k / count))

    def _tiles(self, one: Walk, block: Block, split: Split) -> Iterator[tuple[Walk, int, int]]:
        """Each tile's corner, rows and columns. With packing, the corner's B is its packed panel."""
        f, (height, width) = one.f, self.tile(one.f.target)
        down, across = (split.span(len(self.batch) + axis) for axis in (0, 1))
        if not self.packs:
            for column, columns in f.chunks(self.n, width, span=across):
                for row, rows in f.chunks(self.m, height, span=down):
                    yield one.along(-1, column).along(-2, row), rows, columns
            return
        panels = math.ceil(self.n / width)
        room = max(1, PACKED * f.target.lanes(self.dtype) // (width * block.longest))
        most = math.ceil(panels / math.ceil(panels / room))
        with f.spans(across or (0, panels), most) if panels > most else contextlib.nullcontext(across) as span:
            scratch = Pointer(f, "%scratch", self.dtype)
            before = scratch.at(span[0], -width * block.longest) if span else scratch
            pack = Pack(self.k, self.n, width, self.dtype, self.b[-2:], math.prod(self.batch))
            pack.some(one.pointers[1], before, block, span)
            for row, rows in f.chunks(self.m, height, span=down):
                for column, columns in f.chunks(self.n, width, span=span):
                    a, _, *rest = one.along(-2, row).along(-1, column).pointers
                    yield one._replace(pointers=[a, before.at(column, block.longest), *rest]), rows, columns

    def _terms(
        self, a: Pointer, b: Pointer, between: int, length: int | str, size: int, sums: list[Vector]
    ) -> Iterator[tuple[Pointer, Pointer, int]]:
        """Loop over all that is summed, `size` terms at a time. Gives where they start in A and B, and how many."""
        f = a.f
        with contextlib.ExitStack() as stack:
            for turns, in_a, in_b in self.also:
                i = stack.enter_context(f.loop(turns, sums))
                a, b = a.at(i, in_a), b.at(i, in_b)
            if isinstance(length, str):
                i = stack.enter_context(f.loop(length, sums))
                yield a.at(i, self.a[-1]), b.at(i, between), 1
                return
            for start, count in f.chunks(length, size, sums):
                yield a.at(start, self.a[-1]), b.at(start, between), count

    def _outer_products(self, corner: Walk, block: Block, rows: int, columns: int) -> None:
        f, (a, b, *others, c) = corner.f, corner.pointers
        lanes, spans = vectors_of(columns, self.dtype, f.target)
        between, size = self.tile(f.target)[1] if self.packs else self.b[-2], rows * len(spans)
        is_whole = self.packs or self.is_packed  # The last vector of a packed row is filled up.
        copies = 1 if block.count > 1 else max(1, min(IN_FLIGHT // size, self.k // 8, 4))
        sums = [f.constant(0, self.dtype, lanes)] * (size * copies)
        if math.prod(self.batch) * self.m * self.n >= PREFETCHED:
            self._prefetch(corner, rows, columns)
        for left, right, count in self._terms(a, b, between, block.length, copies, sums):
            for step in range(count):
                row = [right.at(step * between + j).load(lanes if is_whole else n, lanes=lanes) for j, n in spans]
                for i in range(rows):
                    factor = left.at(i * self.a[-2] + step * self.a[-1]).load(lanes, stride=0)
                    for j, x in enumerate(row, step * size + i * len(spans)):
                        sums[j] = factor.fma(x, sums[j])
        totals = [sum(sums[place + size :: size], sums[place]) for place in range(size)]
        for adding in (True,) if self.adding else (False, True) if block.count > 1 else (False,):
            has_choice = block.count > 1 and not self.adding
            with f.when(block.number, "ne" if adding else "eq", 0) if has_choice else ALWAYS:
                for total, (i, (j, used)) in zip(totals, ((i, span) for i in range(rows) for span in spans)):
                    place = c.at(i * self.c[-2] + j)
                    place.store(total + place.load(used, lanes=lanes) if adding else total, used)
        if self.then:
            with f.when(block.number, "eq", block.count - 1) if block.count > 1 else ALWAYS:
                self.then.on_tile(Walk(f, self.then.operands, others), rows, columns)

    def _prefetch(self, corner: Walk, rows: int, columns: int) -> None:
        """What the end of a tile reads and writes can arrive while its sums are made."""
        with corner.f.loop(rows) as i:
            for p, x in list(zip(corner.along(-2, i).pointers, corner.operands))[2:]:
                if x.strides[-1] == 1 and x.strides[-2]:
                    for j in range(0, columns, 64 // x.dtype.itemsize):
                        p.at(j).prefetch()

    def _dot_products(self, corner: Walk, rows: int, columns: int) -> None:
        f, (a, b, c) = corner.f, corner.pointers
        lanes = min(f.target.lanes(self.dtype), rounded_up(self.k))
        sums = [f.constant(0, self.dtype, lanes)] * (rows * columns)
        for left, right, count in self._terms(a, b, self.b[-2], self.k, lanes, sums):
            ys = [right.at(j, self.b[-1]).load(count, lanes=lanes) for j in range(columns)]
            for i in range(rows):
                x = left.at(i, self.a[-2]).load(count, lanes=lanes)
                for j, y in enumerate(ys, i * columns):
                    sums[j] = x.fma(y, sums[j])
        for i in range(rows):
            c.at(i, self.c[-2]).store(across_lanes("add", sums[i * columns : (i + 1) * columns]), columns, self.c[-1])
