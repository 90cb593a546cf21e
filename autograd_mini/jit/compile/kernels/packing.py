"""Copy the right factor of a product into panels. Each is a few vectors wide, and has its rows one after another."""

import math
from typing import NamedTuple

from ....core import Shape
from .ir import DType, Function, Pointer, Span, Split, Target, rounded_up
from .moves import square, squares, turn


class Block(NamedTuple):
    """One of `count` stretches of the sum."""

    number: int | str
    count: int  # type: ignore[assignment]
    start: int | str
    length: int | str
    longest: int


class Pack(NamedTuple):
    """Pointers: B (k × n), which is stored by rows or by columns, and its panels."""

    k: int
    n: int
    width: int
    dtype: DType
    b: Shape
    stack: int = 1  # how many such matrices a product packs

    def __str__(self) -> str:
        return f"pack {[self.k, self.n]}"

    def split(self, target: Target) -> Split:
        return Split.of(0, math.ceil(self.n / self.width), 6 * self.k * self.n // target.lanes(self.dtype))

    def emit(self, f: Function) -> None:
        b, packed = f.pointers(self.dtype, self.dtype)
        self.some(b, packed, Block(0, 1, 0, self.k, self.k), self.split(f.target).span(0))

    def some(self, b: Pointer, packed: Pointer, block: Block, span: Span | None) -> None:
        """One block of rows, of these panels. `packed` is where the first panel of all would go."""
        (self._by_rows if self.b[-1] == 1 else self._by_columns)(b, packed, block, span)

    def _by_rows(self, b: Pointer, packed: Pointer, block: Block, span: Span | None) -> None:
        f, width = b.f, self.width
        for column, columns in f.chunks(self.n, width, span=span):
            (lanes, spans), panel = vectors_of(columns, self.dtype, f.target), packed.at(column, block.longest)
            with f.loop(block.length) as i:
                for j, used in spans:
                    panel.at(i, width).at(j).store(b.at(column).at(i, self.b[-2]).at(j).load(used, lanes=lanes), lanes)

    def _by_columns(self, b: Pointer, packed: Pointer, block: Block, span: Span | None) -> None:
        """The last column of B also fills the lanes that are past the end, so that one piece of code does it all."""
        f, width, lanes = b.f, self.width, b.f.target.lanes(self.dtype)
        side = min(square((self.stack, self.k, self.n), self.dtype, f.target), rounded_up(self.n))
        first, last = span or (0, math.ceil(self.n / width))
        with f.loop(last, start=first) as number:
            column, rows = f.index(number, "*", width), min(side, self.k)
            with f.loop(min(width, math.ceil(self.n / lanes) * lanes, rounded_up(self.n)) // side) as j:
                start, panel = f.index(column, "+", f.index(j, "*", side)), packed.at(column, block.longest).at(j, side)
                places = [f.index(start, "+", i) for i in range(side)]
                sources = [b.at(f.least(i, self.n - 1) if self.n % width else i, self.b[-1]) for i in places]
                with squares(f, block.length, rows) as i:
                    turn([x.at(i) for x in sources], panel.at(i, width), width, rows)


def vectors_of(columns: int, dtype: DType, target: Target) -> tuple[int, list[tuple[int, int]]]:
    """The lanes of a vector, and for each vector in a row of a panel, where it starts and how many it uses."""
    lanes = min(target.lanes(dtype), rounded_up(columns))
    return lanes, [(start, min(lanes, columns - start)) for start in range(0, columns, lanes)]
