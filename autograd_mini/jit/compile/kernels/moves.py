"""Kernels that move elements: a transposing copy, and reading or adding up rows by their numbers."""

from __future__ import annotations

from typing import NamedTuple

from .ir import INDEX, DType, Function, Pointer, rounded_up


class Transpose(NamedTuple):
    """Pointers: a matrix with contiguous rows, and its transpose. The strides are those between rows."""

    rows: int
    columns: int
    dtype: DType
    source_stride: int
    result_stride: int

    def __str__(self) -> str:
        return f"transpose {[self.rows, self.columns]}"

    def emit(self, f: Function) -> None:
        source, result = f.pointers(self.dtype, self.dtype)
        side = min(f.target.lanes(self.dtype), 8, rounded_up(max(self.rows, self.columns)))
        for row, rows in f.chunks(self.rows, side):
            for column, columns in f.chunks(self.columns, side):
                corner = source.at(row, self.source_stride).at(column)
                block = [corner.at(i, self.source_stride).load(columns, lanes=side) for i in range(rows)]
                block += [block[0].like(0)] * (side - rows)
                step = side // 2
                while step:  # Swap the off-diagonal quarters of ever smaller squares.
                    for i in (i for i in range(side) if not i & step):
                        x, y = block[i], block[i + step]
                        block[i] = x.shuffle([side + j - step if j & step else j for j in range(side)], y)
                        block[i + step] = x.shuffle([side + j if j & step else j + step for j in range(side)], y)
                    step //= 2
                corner = result.at(column, self.result_stride).at(row)
                for j in range(columns):
                    corner.at(j, self.result_stride).store(block[j], rows)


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

    def emit(self, f: Function) -> None:
        source, numbers, result = f.pointers(self.dtype, INDEX, self.dtype)
        with f.loop(self.count) as i:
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
