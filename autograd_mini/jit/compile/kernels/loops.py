"""Fused elementwise operations, perhaps ending in a reduction or a check."""

from __future__ import annotations

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from ....core import Shape
from .elementary import operate
from .ir import DType, Function, Pointer, Vector, rounded_up

LONG_SUM = 2**14  # A float32 sum of more terms than this is kept in float64.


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

    def __str__(self) -> str:
        ops = [i.op for i in self.body if i.op != "const"] + ([f"reduce {self.reduction[0]}"] if self.reduction else [])
        return f"loop {list(self.shape)}: {', '.join(ops) or 'copy'}"

    def emit(self, f: Function) -> None:
        operands = [*self.loads, *(operand for _, operand in self.stores)]
        if self.reduction:
            operands.append(self.reduction[2])
        walk = _Walk(f, operands, f.pointers(*(operand.dtype for operand in operands)))
        dtypes = [x.dtype for x in operands] + [x.dtype for x in self.body]
        lanes = max(map(f.target.lanes, [dtype for dtype in dtypes if dtype.kind == "f"] or dtypes))
        if self.reduction:
            self._reduce(walk, lanes)
            return
        with walk.loops(self.shape, range(len(self.shape) - 1)) as row:
            for start, count in f.chunks(self.shape[-1], lanes):
                self._values(row.along(-1, start), count)

    def _values(self, here: _Walk, count: int) -> list[Vector]:
        values = [p.load(count, x.strides[-1]) for p, x in zip(here.pointers, self.loads)]
        for op, args, dtype, value in self.body:
            if op == "const":
                values.append(here.f.constant((float if dtype.kind == "f" else int)(value), dtype, rounded_up(count)))
            else:
                values.append(operate(op, [values[i] for i in args], dtype))
        for p, (i, x) in zip(here.pointers[len(self.loads) :], self.stores):  # last, since they may work in place
            p.store(values[i], count, x.strides[-1])
        return values

    def _reduce(self, walk: _Walk, lanes: int) -> None:
        assert self.reduction is not None
        f, shape, (kind, source, out) = walk.f, self.shape, self.reduction
        op, last = "bitwise_or" if kind == "check" else kind, len(shape) - 1
        kept = [axis for axis in range(last) if out.strides[axis]]
        reduced = [axis for axis in range(last) if not out.strides[axis]]
        terms = math.prod(n for n, stride in zip(shape, out.strides) if not stride)
        long = op == "add" and out.dtype == np.float32 and terms > (LONG_SUM // 8 if out.strides[-1] else LONG_SUM)
        dtype = np.dtype(np.float64) if long else out.dtype
        identity = _identity(op, dtype)
        if len(self.body) <= 4 and kind != "check" and shape[-1] >= 4 * lanes:
            lanes *= 4  # Several running totals at once, since each addition waits for the one before.

        def accumulate(total: list[Vector], here: _Walk, count: int) -> None:
            x = self._values(here, count)[source].cast(dtype).resized(count, total[0].lanes, identity)
            total[0] = operate(op, [total[0], x], dtype)

        with walk.loops(shape, kept) as row:
            if out.strides[-1]:  # Each lane has a total of its own.
                for start, count in f.chunks(shape[-1], lanes):
                    total, columns = [f.constant(identity, dtype, rounded_up(count))], row.along(-1, start)
                    with columns.loops(shape, reduced, total) as here:
                        accumulate(total, here, count)
                    columns.pointers[-1].store(total[0].cast(out.dtype), count, out.strides[-1])
                return
            total = [f.constant(identity, dtype, min(lanes, rounded_up(shape[-1])))]
            with row.loops(shape, reduced, total) as here:
                for start, count in f.chunks(shape[-1], lanes, total):
                    accumulate(total, here.along(-1, start), count)
            if kind == "check":
                bits = f.do(f"bitcast {total[0]} to i{total[0].lanes}")
                f.fail_if(f.do(f"icmp ne i{total[0].lanes} {bits}, 0"))
            else:
                row.pointers[-1].store(across_lanes(op, total[0]).cast(out.dtype), 1)


class _Walk(NamedTuple):
    """A pointer into each operand, all at the same index."""

    f: Function
    operands: list[Operand]
    pointers: list[Pointer]

    def along(self, axis: int, index: int | str) -> _Walk:
        return self._replace(pointers=[p.at(index, x.strides[axis]) for p, x in zip(self.pointers, self.operands)])

    @contextlib.contextmanager
    def loops(self, shape: Shape, axes: Any, carried: list[Vector] | None = None) -> Any:
        with contextlib.ExitStack() as stack:
            here = self
            for axis in axes:
                here = here.along(axis, stack.enter_context(self.f.loop(shape[axis], carried)))
            yield here


def across_lanes(op: str, x: Vector) -> Vector:
    while x.lanes > 1:
        half = x.lanes // 2
        x = operate(op, [x.shuffle(range(half)), x.shuffle(range(half, x.lanes))], x.dtype)
    return x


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
