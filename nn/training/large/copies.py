"""Temporary files: for row numbers, and for an array that would be slow to read again and again."""

import copy
import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..trainers import warn
from .rows import Rows, share

MOST_READS_OF_A_CHUNK = 16


class NoRoom(OSError):
    """The folder for temporary files is too full."""


def temporary_array(shape: tuple[int, ...], dtype: np.dtype[Any], what: str) -> Any:
    """An array in a file that has no name. The system frees it with the array, even if the process is killed."""
    size, folder = max(1, math.prod(shape) * dtype.itemsize), tempfile.gettempdir()
    if 2 * size > (free := shutil.disk_usage(folder).free):
        raise NoRoom(
            f"fit needs a temporary file of {size / 1e6:,.0f} MB for {what}, which is over half of the "
            f"{free / 1e6:,.0f} MB that are free in {folder}. Set the variable TMPDIR to a folder with more room."
        )
    with tempfile.TemporaryFile() as file:
        if hasattr(os, "posix_fallocate"):  # If the disk filled up later, a write to the map would kill the process.
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, dtype, "r+", shape=shape))


def on_disk(rows: Rows) -> Rows:
    """The same rows, read from a memory map."""
    copied = copy.copy(rows)
    copied.array = temporary_array(rows.shape, rows.dtype, f"a copy of the {rows.what}")
    chunk = rows.dtype.itemsize * math.prod(max(rows.chunk_lengths(axis)) for axis in range(len(rows.shape)))
    if chunk > MOST_READS_OF_A_CHUNK * share(2) and max(rows.chunk_lengths(0)) > 1:
        warn(
            f"The {rows.what} have chunks of {chunk / 1e6:,.0f} MB, and reading one may take that much memory. "
            "To use less, make the array with chunks of about 10 MB."
        )
    for index in _tiles(rows, share(2)):
        copied.array[index] = rows.read(*index)
    return copied


def _tiles(rows: Rows, most_bytes: int) -> Iterator[tuple[slice, ...]]:
    """Parts that cover the array. They follow the edges of its chunks, so that few chunks are made twice."""
    for band in _spans(rows.chunk_lengths(0), len(rows), max(1, most_bytes // rows.row_bytes)):
        if len(band) * rows.row_bytes <= most_bytes or len(band) == 1:
            yield (slice(band.start, band.stop),)
            continue
        width = rows.shape[1] if len(rows.shape) > 1 else 1
        column_bytes = len(band) * rows.row_bytes // width
        lengths = rows.chunk_lengths(1) if len(rows.shape) > 1 else (1,)
        for columns in _spans(lengths, width, max(1, most_bytes // column_bytes)):
            # Some arrays can read a part of a chunk. For the others, the time must not grow as its square.
            reads = min(math.ceil(len(columns) * column_bytes / most_bytes), MOST_READS_OF_A_CHUNK)
            size = math.ceil(len(band) / reads)
            across = [slice(columns.start, columns.stop)] * (len(columns) < width)
            yield from ((slice(start, min(start + size, band.stop)), *across) for start in band[::size])


def _spans(lengths: tuple[int, ...], total: int, most: int) -> Iterator[range]:
    """Neighbouring chunks, joined while they are no longer than `most`."""
    if len(lengths) == 1:
        size = max(1, most // lengths[0]) * lengths[0]
        yield from (range(start, min(start + size, total)) for start in range(0, total, size))
        return
    start = 0
    for edge, following in itertools.pairwise(itertools.accumulate(lengths)):
        if following - start > most and start < edge < total:
            yield range(start, edge)
            start = edge
    yield range(start, total)
