"""The rows of one epoch, brought into memory a piece at a time."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .copies import temporary_array
from .rows import Rows, rows_in_a_piece, share

REGIONS = 128  # A shuffled piece of a chunked array has a run of rows from each of so many regions.
BATCHES_IN_A_STEP = 3  # A compiled step holds about so many copies of its batch. With wide rows, that counts.


def rows_to_load(x: Rows, d: Rows, batch_size: int) -> int:
    return max(1, rows_in_a_piece(x, d) // batch_size - BATCHES_IN_A_STEP) * batch_size


def rows_in_a_run(piece: int) -> int:
    return max(1, piece // REGIONS)


class Pieces:
    """Each piece is put into the same two `buffers`, so one compiled step serves them all."""

    def __init__(self, x: Rows, d: Rows, batch_size: int) -> None:
        self.sources, self.samples, self.batch_size = (x, d), len(x), batch_size
        self.size = rows_to_load(x, d, batch_size)
        spare = 0 if x.is_numpy else batch_size - 1  # for the rows that wait for the next piece
        inputs, targets = (np.zeros((self.size + spare, *rows.shape[1:]), rows.dtype) for rows in self.sources)
        self.buffers = inputs, targets
        self.row_numbers: Any = None

    def epoch(self, rng: np.random.Generator | None) -> Iterator[Any]:
        """Fill the buffers, and yield the order in which to take their rows. Only the last may end in a short batch."""
        if rng is None:
            return self._in_order()
        return self._permuted(rng) if self.sources[0].is_numpy else self._mixed(rng)

    def _spans(self) -> Iterator[tuple[int, int]]:
        return ((start, min(start + self.size, self.samples)) for start in range(0, self.samples, self.size))

    def _load(self, start: int, stop: int, place: int) -> None:
        for rows, buffer in zip(self.sources, self.buffers):
            size = max(1, share(2) // rows.row_bytes)  # A library makes a copy or two of what it is asked for.
            for first in range(start, stop, size):
                last = min(first + size, stop)
                buffer[place + first - start : place + last - start] = rows.read(slice(first, last))

    def _in_order(self) -> Iterator[Any]:
        for start, stop in self._spans():
            self._load(start, stop, 0)
            yield np.arange(stop - start)

    def _permuted(self, rng: np.random.Generator) -> Iterator[Any]:
        """The order of `rng.permutation(N)`. A shuffle makes the same swaps in any dtype, and in a file too."""
        if self.row_numbers is None:
            shape, dtype = (self.samples,), np.min_scalar_type(self.samples)
            is_small = self.samples * dtype.itemsize <= share(2)
            self.row_numbers = np.empty(shape, dtype) if is_small else temporary_array(shape, dtype, "the row numbers")
        for start, stop in self._spans():
            self.row_numbers[start:stop] = np.arange(start, stop)
        rng.shuffle(self.row_numbers)
        for start, stop in self._spans():
            for rows, buffer in zip(self.sources, self.buffers):
                rows.gather(self.row_numbers[start:stop], buffer[: stop - start])
            yield np.arange(stop - start)

    def _mixed(self, rng: np.random.Generator) -> Iterator[Any]:
        """Each piece takes one run of neighbouring rows from every region, and is then shuffled.

        So if the data is sorted by label, each piece still has the labels in about their true proportions. Runs that
        were drawn freely would not promise that.
        """
        regions = min(REGIONS, self.size)
        pieces = math.ceil(self.samples / (regions * rows_in_a_run(self.size)))
        runs, offsets, filled = regions * pieces, rng.integers(pieces, size=regions).tolist(), 0
        for count, turn in enumerate(rng.permutation(pieces).tolist(), 1):
            for region, offset in enumerate(offsets):
                run = region * pieces + (turn + offset) % pieces
                start, stop = run * self.samples // runs, (run + 1) * self.samples // runs
                self._load(start, stop, filled)
                filled += stop - start
            order = rng.permutation(filled)
            used = filled if count == pieces else filled - filled % self.batch_size
            if used:
                yield order[:used]
            filled -= used
            for buffer in self.buffers:
                buffer[:filled] = buffer[order[used:]]
