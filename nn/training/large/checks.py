"""Decide how a data set outside memory will be read, and look at all of it before training starts."""

import os
from typing import Any

from .. import datasets
from ..trainers import EVALUATION_BATCH, Pair, warn
from .copies import NoRoom, on_disk
from .orders import rows_in_a_run, rows_to_load
from .rows import Rows, is_computed, rows_in_a_piece, share

MOST_WASTE = 4  # A chunk may be so many times as long as what we want of it.


def checked(x: Any, d: Any, purpose: str, batch_size: int | None, shuffle: bool) -> Pair:
    """Two arrays if the data can or must be held whole, and else two `Rows`."""
    given = x, d
    x, d = Rows(x, f"{purpose} inputs"), Rows(d, f"{purpose} targets")
    datasets.check_shapes(x.shape, d.shape, purpose)
    piece = rows_in_a_piece(x, d)
    held = piece // 8 if purpose == "validation" else piece  # A validation set is held beside a piece.
    if batch_size is None or len(x) <= max(held, batch_size):
        refuse_beyond_memory(x, d, "The batch_size makes them one batch. Pass a smaller one, such as 32.")
        pair = x[:], d[:]
    elif purpose == "validation":
        pair = _quick(x, rows_to_evaluate(x, d)), _quick(d, rows_to_evaluate(x, d))
    elif shuffle and x.is_numpy:
        pair = x, (d if d.is_numpy else on_disk(d))
    else:
        size = rows_to_load(x, d, batch_size)
        wanted = rows_in_a_run(size) if shuffle else size
        pair = _quick(x, wanted), _quick(d, wanted)
    for rows, source, original in zip(pair, (x, d), given):
        size = max(1, share(4) // source.row_bytes)
        for start in range(0, len(rows), size):
            datasets.check_finite(rows[start : start + size], source.what, original, start)
    return pair


def _quick(rows: Rows, wanted: int) -> Rows:
    """The same rows, in a form that is quick to read so many at a time."""
    if not is_computed(rows.array) and max(rows.chunk_lengths(0)) <= MOST_WASTE * wanted:
        return rows
    try:
        return on_disk(rows)
    except NoRoom as error:
        warn(f"{error} Without that file, each epoch reads each chunk many times, which is slow.")
        return rows


def rows_to_evaluate(x: Rows, d: Rows) -> int:
    """A model turns each element into a float of up to 8 bytes, and tracing it holds several copies."""
    return max(1, min(EVALUATION_BATCH, share(8) // (8 * max(1, x.row_size + d.row_size))))


def refuse_beyond_memory(x: Rows, d: Rows, cause_and_fix: str) -> None:
    """The system would rather kill the process than raise a MemoryError."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return
    memory, size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), x.nbytes + d.nbytes
    if 0 < memory < size:
        raise ValueError(
            f"The {x.what} and targets take {size / 1e9:,.1f} GB, and this machine has {memory / 1e9:,.1f} GB of "
            f"memory. {cause_and_fix}"
        )
