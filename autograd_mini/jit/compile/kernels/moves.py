"""Kernels that move elements: a transposing copy, and reading or adding up rows by their numbers."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from ....core import Shape
from .ir import INDEX, DType, Function, Pointer, Span, Split, Target, rounded_up
from .loops import Operand, Walk

LARGE_TRANSPOSE = 2**12  # elements from which squares as wide as a vector repay the time to compile them


class Transpose(NamedTuple):
    """Pointers: the source, which runs along the last axis but one, and its copy, which runs along the last."""

    shape: Shape
    dtype: DType
    source: Shape  # strides
    result: Shape

    def __str__(self) -> str:
        return f"transpose {list(self.shape)}"

    def split(self, target: Target) -> Split:
        size = math.prod(self.shape)
        parts = self.shape[0] if self.shape[2:] else math.ceil(self.shape[0] / square(self.shape, self.dtype, target))
        return Split.of(0, parts, 6 * size // target.lanes(self.dtype))

    def emit(self, f: Function) -> None:
        operands = [Operand(self.dtype, self.source), Operand(self.dtype, self.result)]
        split, batch = self.split(f.target), len(self.shape) - 2
        side = square(self.shape, self.dtype, f.target)
        with Walk(f, operands, f.pointers(self.dtype, self.dtype)).loops(self.shape, range(batch), None, split) as one:
            rows, columns = (min(side, n) for n in self.shape[-2:])
            with squares(f, self.shape[-2], rows, split.span(batch)) as i, squares(f, self.shape[-1], columns) as j:
                source, result = one.along(-2, i).along(-1, j).pointers
                turn([source.at(column, self.source[-1]) for column in range(columns)], result, self.result[-2], rows)


def square(shape: Shape, dtype: DType, target: Target) -> int:
    """The side of the squares in which to transpose."""
    return min(target.lanes(dtype), 16 if math.prod(shape) >= LARGE_TRANSPOSE else 8)


@contextlib.contextmanager
def squares(f: Function, length: int | str, side: int, span: Span | None = None) -> Iterator[int | str]:
    """Loop over the starts of squares along an axis. The last overlaps the one before, and writes the same again."""
    first, last = span or (0, f.pieces(length, side))
    with f.loop(last, start=first) as i:
        start, is_exact = f.index(i, "*", side), isinstance(length, int) and length % side == 0
        yield start if is_exact else f.least(start, f.index(length, "-", side))


def turn(columns: list[Pointer], result: Pointer, between_rows: int, rows: int) -> None:
    """Copy a few short columns, each of them contiguous, to rows."""
    side = rounded_up(max(rows, len(columns)))
    block = [column.load(rows, lanes=side) for column in columns]
    block += [block[0].like(0)] * (side - len(columns))
    step = side // 2
    while step:  # Swap the off-diagonal quarters of ever smaller squares.
        for i in (i for i in range(side) if not i & step):
            x, y = block[i], block[i + step]
            block[i] = x.shuffle([side + j - step if j & step else j for j in range(side)], y)
            block[i + step] = x.shuffle([side + j if j & step else j + step for j in range(side)], y)
        step //= 2
    for i in range(rows):
        result.at(i, between_rows).store(block[i], len(columns))


class Rows(NamedTuple):
    """Pointers: the source, the row numbers and the result, all contiguous. Fails on a number out of range.

    It takes `count` rows from a table of `length` rows or, if `adding`, adds them into such a table.
    """

    count: int  # type: ignore[assignment]
    length: int
    width: int
    dtype: DType
    adding: bool

    def __str__(self) -> str:
        return f"{'scatter' if self.adding else 'take'} {self.count} of {[self.length, self.width]}"

    def split(self, target: Target) -> Split:
        cycles = self.count * (4 + 4 * self.width // target.lanes(self.dtype))
        return Split() if self.adding else Split.of(0, self.count, cycles)  # Two rows may be added to one place.

    def emit(self, f: Function) -> None:
        source, numbers, result = f.pointers(self.dtype, INDEX, self.dtype)
        for i, _ in f.chunks(self.count, 1, span=self.split(f.target).span(0)):
            row = self._checked(numbers.at(i))
            source, result = (
                (source.at(i, self.width), result.at(row, self.width))
                if self.adding
                else (source.at(row, self.width), result.at(i, self.width))
            )
            for start, count in f.chunks(self.width, f.target.lanes(self.dtype)):
                x, place = source.at(start).load(count), result.at(start)
                place.store(x + place.load(count) if self.adding else x, count)

    def _checked(self, place: Pointer) -> str:
        number = place.load(1)
        row = number.unless(number.compare("lt", 0), number + self.length).lane(0)
        place.f.fail_if(place.f.do(f"icmp uge i64 {row}, {self.length}"))
        return row
