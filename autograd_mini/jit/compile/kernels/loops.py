"""Fused elementwise operations and checks, perhaps ending in a reduction."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ....core import Shape
from .elementary import SERIES, cycles, operate
from .ir import SHARE, DType, Function, Pointer, Split, Target, Vector, rounded_up

LONG_SUM = 2**14  # A float32 sum of more terms than this is kept in float64.
EVEN = 16  # An axis of this length can be shared out evenly enough.


class Operand(NamedTuple):
    dtype: DType
    strides: Shape


class Instruction(NamedTuple):
    op: str
    args: tuple[int, ...]  # numbers of values: first come the loads, then the instructions
    dtype: DType
    value: str = ""  # of a constant


class Loop(NamedTuple):
    """Pointers: the loads, then the stores, then the result of the reduction. The last axis goes in vectors."""

    shape: Shape
    loads: tuple[Operand, ...]
    body: tuple[Instruction, ...]
    stores: tuple[tuple[int, Operand], ...]
    reduction: tuple[str, int, Operand] | None = None  # Its strides are 0 on the axes that it reduces.
    along: int | None = None  # the axis that threads should split, to read what they wrote themselves

    def __str__(self) -> str:
        return f"loop {list(self.shape)}: {self.summary or 'copy'}"

    @property
    def summary(self) -> str:
        ops = [i.op for i in self.body if i.op != "const"]
        return ", ".join(ops + ([f"reduce {self.reduction[0]}"] if self.reduction else []))

    @property
    def operands(self) -> list[Operand]:
        return [*self.loads, *(operand for _, operand in self.stores), *(self.reduction or ())[2:]]

    def lanes(self, target: Target) -> int:
        dtypes = [x.dtype for x in self.operands] + [x.dtype for x in self.body]
        return max(map(target.lanes, [dtype for dtype in dtypes if dtype.kind == "f"] or dtypes))

    def cycles(self, target: Target) -> int:
        vectors = math.prod(self.shape[:-1]) * math.ceil(self.shape[-1] / self.lanes(target))
        return int(vectors * (2 * len(self.operands) + sum(cycles(i.op) for i in self.body)))

    def split(self, target: Target) -> Split:
        kept = [axis for axis in range(len(self.shape)) if not self.reduction or self.reduction[2].strides[axis]]
        parts = [*self.shape[:-1], math.ceil(self.shape[-1] / self.width(target))]
        if self.reduction and kept and not self.reduction[2].strides[-1]:
            parts[kept[-1]] = math.ceil(parts[kept[-1]] / self._rows(target))
        axis = max(
            kept, key=lambda axis: (axis == self.along and parts[axis] > 1, min(parts[axis], EVEN)), default=None
        )
        return Split.of(axis, 1 if axis is None else parts[axis], self.cycles(target))

    def at_once(self, target: Target) -> int:
        """How many vectors to work on together, since the terms of a series wait for each other."""
        count = sum(i.op in SERIES for i in self.body)
        return 1 if self.cycles(target) < SHARE or not count else 4 if count < 4 else 2

    def width(self, target: Target) -> int:
        """The elements of a row that one turn of the innermost loop takes."""
        lanes = self.lanes(target)
        if self.reduction and len(self.body) <= 4 and self.shape[-1] >= 4 * lanes:
            return 4 * lanes  # Several running totals at once, since each addition waits for the one before.
        return lanes * (1 if self.reduction else self.at_once(target))

    def emit(self, f: Function) -> None:
        walk = Walk(f, self.operands, f.pointers(*(operand.dtype for operand in self.operands)))
        split, width, last = self.split(f.target), self.width(f.target), len(self.shape) - 1
        if self.reduction:
            self._reduce(walk, width, split)
            return
        with walk.loops(self.shape, range(last), split=split) as row:
            for start, count in f.chunks(self.shape[-1], width, span=split.span(last)):
                self._stretch([row.along(-1, start)], count)

    def on_tile(self, corner: Walk, rows: int, columns: int) -> None:
        f, lanes, most = corner.f, self.lanes(corner.f.target), self.at_once(corner.f.target)
        # Pieces that divide the tile need only one copy of the body.
        pieces = [(r, v) for r in range(1, most + 1) for v in range(1, most // r + 1)]
        pieces = [(r, v) for r, v in pieces if rows % r == 0 and math.ceil(columns / lanes) % v == 0]
        height, vectors = max(pieces, key=math.prod)
        for i, _ in f.chunks(rows, height):
            for j, count in f.chunks(columns, vectors * lanes):
                self._stretch([corner.along(-2, i).along(-1, j).along(-2, row) for row in range(height)], count)

    def _stretch(self, rows: list[Walk], count: int) -> None:
        """Do the body for a few vectors of each row."""
        lanes = self.lanes(rows[0].f.target)
        self._together([(row.along(-1, j), min(lanes, count - j)) for row in rows for j in range(0, count, lanes)])

    def _together(self, places: list[tuple[Walk, int]]) -> list[list[Vector]]:
        f = places[0][0].f
        values = f.side_by_side(functools.partial(self._values, *place) for place in places)
        checks = [k for k, instruction in enumerate(self.body, len(self.loads)) if instruction.op == "check"]
        if checks:
            lanes = max(each[checks[0]].lanes for each in values)
            f.fail_if_any([each[k].resized(count, lanes) for each, (_, count) in zip(values, places) for k in checks])
        return values

    def _values(self, here: Walk, count: int) -> list[Vector]:
        f, values = here.f, [p.load(count, x.strides[-1]) for p, x in zip(here.pointers, self.loads)]
        for op, args, dtype, value in self.body:
            if op == "const":
                values.append(f.constant((float if dtype.kind == "f" else int)(value), dtype, rounded_up(count)))
            else:
                values.append(values[args[0]] if op == "check" else operate(op, [values[i] for i in args], dtype))
        for p, (i, x) in zip(here.pointers[len(self.loads) :], self.stores):  # last, since they may work in place
            p.store(values[i], count, x.strides[-1])
        return values

    def _reduce(self, walk: Walk, lanes: int, split: Split) -> None:
        assert self.reduction is not None
        f, shape, (op, source, out), last = walk.f, self.shape, self.reduction, len(self.shape) - 1
        kept = [axis for axis in range(last) if out.strides[axis]]
        reduced = [axis for axis in range(last) if not out.strides[axis]]
        terms = math.prod(n for n, stride in zip(shape, out.strides) if not stride)
        long = op == "add" and out.dtype == np.float32 and terms > (LONG_SUM // 8 if out.strides[-1] else LONG_SUM)
        dtype = np.dtype(np.float64) if long else out.dtype
        identity = _identity(op, dtype)

        def accumulate(totals: list[Vector], places: list[Walk], count: int) -> None:
            for i, values in enumerate(self._together([(here, count) for here in places])):
                x = values[source].cast(dtype).resized(count, totals[i].lanes, identity)
                totals[i] = operate(op, [totals[i], x], dtype)

        if out.strides[-1]:  # Each lane has a total of its own.
            with walk.loops(shape, kept, split=split) as row:
                for start, count in f.chunks(shape[-1], lanes, span=split.span(last)):
                    total, columns = [f.constant(identity, dtype, rounded_up(count))], row.along(-1, start)
                    with columns.loops(shape, reduced, total) as here:
                        accumulate(total, [here], count)
                    columns.pointers[-1].store(total[0].cast(out.dtype), count, out.strides[-1])
            return
        *outer, inner = kept or [last]  # Rows along the inner axis share the shuffles that add up their lanes.
        with walk.loops(shape, outer, split=split) as rows:
            for first, n in f.chunks(shape[inner] if kept else 1, self._rows(f.target), span=split.span(inner)):
                totals = [f.constant(identity, dtype, min(lanes, rounded_up(shape[-1])))] * n
                with rows.along(inner, first).loops(shape, reduced, totals) as here:
                    for start, count in f.chunks(shape[-1], lanes, totals):
                        accumulate(totals, [here.along(-1, start).along(inner, i) for i in range(n)], count)
                result = across_lanes(op, totals).cast(out.dtype)
                rows.along(inner, first).pointers[-1].store(result, n, out.strides[inner])

    def _rows(self, target: Target) -> int:
        """How many rows to reduce together."""
        is_short = self.shape[-1] <= 8 * self.lanes(target) and self.width(target) == self.lanes(target)
        return 4 if is_short and self.cycles(target) >= SHARE else 1


class Walk(NamedTuple):
    """A pointer into each operand, all at the same index."""

    f: Function
    operands: list[Operand]
    pointers: list[Pointer]

    def along(self, axis: int, index: int | str) -> Walk:
        return self._replace(pointers=[p.at(index, x.strides[axis]) for p, x in zip(self.pointers, self.operands)])

    @contextlib.contextmanager
    def loops(
        self, shape: Shape, axes: Iterable[int], carried: list[Vector] | None = None, split: Split | None = None
    ) -> Iterator[Walk]:
        """Of the axis that is split, only this thread's share."""
        with contextlib.ExitStack() as stack:
            here = self
            for axis in axes:
                first, last = (split and split.span(axis)) or (0, shape[axis])
                here = here.along(axis, stack.enter_context(self.f.loop(last, carried, first)))
            yield here


def across_lanes(op: str, vectors: list[Vector]) -> Vector:
    """Each vector's lanes reduced to one, side by side. Pairs share their shuffles."""
    vectors = vectors + vectors[:1] * (rounded_up(len(vectors)) - len(vectors))
    width = vectors[0].lanes  # of the stretch of lanes that holds one result's terms
    while width > 1 or len(vectors) > 1:
        vectors = [_folded(op, vectors[i : i + 2], width) for i in range(0, len(vectors), 2)]
        width = max(1, width // 2)
    return vectors[0]


def _folded(op: str, pair: list[Vector], width: int) -> Vector:
    """One or two vectors side by side, with the two halves of each stretch of lanes combined."""
    lanes = range(len(pair) * pair[0].lanes)
    first, second = ([i for i in lanes if 2 * (i % width) // width == half] for half in (0, 1))
    folded = pair[0].shuffle(first, pair[-1])
    return operate(op, [folded, pair[0].shuffle(second, pair[-1])], folded.dtype) if second else folded


def _identity(op: str, dtype: DType) -> Any:
    if op not in ("maximum", "minimum"):
        return int(op in ("multiply", "bitwise_and"))
    low, high = (
        (0, 1)
        if dtype.kind == "b"
        else (-math.inf, math.inf)
        if dtype.kind == "f"
        else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return low if op == "maximum" else high
