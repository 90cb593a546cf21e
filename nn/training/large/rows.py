"""An array that is read a few rows at a time, and how many rows we may hold."""

import math
import mmap
import numbers
from typing import Any

import numpy as np

import autograd_mini as ag

from ...losses.targets import as_target, plain

PIECE_BYTES = 2**25  # What we hold of the data at once. Every other size follows from it.
BYTES_TO_ORDER_A_ROW = 24  # Its number, a shuffled copy of that, and the loss of its batch.


def share(parts: int) -> int:
    """The bytes in one of so many parts of a piece."""
    return PIECE_BYTES // parts


def is_outside_memory(data: Any) -> bool:
    """Whether this is a memory map, or an array that makes its rows when it is sliced."""
    if isinstance(data, np.ndarray):
        return _is_mapped(data)
    if isinstance(data, ag.Tensor) or not hasattr(type(data), "__getitem__") or not hasattr(data, "shape"):
        return False
    if is_computed(data):
        return True
    if any(hasattr(data, sign) for sign in ("iloc", "columns", "nnz", "__dlpack__")):  # tables, sparse and dense arrays
        return False
    return isinstance(data.dtype, np.dtype) if hasattr(data, "dtype") else not hasattr(data, "__array__")


def is_computed(data: Any) -> bool:
    """Whether each read runs a graph of tasks."""
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def _is_mapped(owner: Any) -> bool:
    """The class does not tell: a view of a memory map may be a plain array, and a copy of one an `np.memmap`."""
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner is not None


class Rows:
    """`rows[start:stop]` is a contiguous NumPy array. `what` is the data's name in errors: "training inputs"."""

    def __init__(self, array: Any, what: str) -> None:
        self.array, self.what = array, what
        if not is_outside_memory(array):
            self.array = self._numbers(array)
        # This decides the order of the rows. A copy on disk keeps it, so the numbers never depend on the free space.
        self.is_numpy = isinstance(self.array, np.ndarray)
        if not all(isinstance(length, numbers.Integral) for length in self.array.shape):
            is_frame = hasattr(array, "to_dask_array")
            fix = "Pass .to_dask_array(lengths=True)" if is_frame else "Call .compute_chunk_sizes() first"
            raise ValueError(
                f"The size of the {what} is not known until they are computed, so fit cannot read them by rows. "
                f"{fix}, or .compute() if they fit in memory."
            )
        self.shape: tuple[int, ...] = tuple(map(int, self.array.shape))
        dtype = getattr(self.array, "dtype", None)
        if dtype is None or dtype.kind not in "biuf":  # Objects may be numbers, and anything else is refused here.
            dtype = self._numbers(self.array[0:1] if self.shape else self.array).dtype
        self.dtype: np.dtype[Any] = dtype.newbyteorder("=")
        self.row_size = math.prod(self.shape[1:])
        self.row_bytes = max(1, self.row_size * self.dtype.itemsize)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        return np.ascontiguousarray(self.read(slice(*rows.indices(len(self))[:2])), self.dtype)

    @property
    def nbytes(self) -> int:
        return len(self) * self.row_bytes

    def _numbers(self, part: Any) -> Any:
        return plain(as_target(part) if self.what.endswith("targets") else ag.asarray(part))

    def read(self, *index: slice) -> Any:
        """A part in any layout. Each slice has a start and a stop within the array, which all libraries take."""
        part = self._numbers(self.array[index if len(index) > 1 else index[0]])
        shape = tuple(cut.stop - cut.start for cut in index) + self.shape[len(index) :]
        if part.shape != shape or not np.can_cast(part.dtype, self.dtype):
            raise ValueError(
                f"Rows {index[0].start} to {index[0].stop - 1} of the {self.what} came as {part.dtype} of shape "
                f"{part.shape}, but the array promises {self.dtype} of shape {shape}. Correct the dtype, the shape "
                "or the chunks that it was made with."
            )
        return part

    def gather(self, rows: Any, out: Any) -> None:
        """Copy these rows of a NumPy array into `out`."""
        array = np.asarray(self.array)
        if array.flags.c_contiguous and array.flags.aligned and array.dtype == self.dtype:
            np.take(array, rows, axis=0, out=out, mode="clip")  # With "raise", it would fill a second buffer first.
            return
        size = max(1, share(32) // self.row_bytes)  # `take` would copy the whole of such an array.
        for start in range(0, len(rows), size):
            out[start : start + size] = array[rows[start : start + size]]

    def chunk_lengths(self, axis: int) -> tuple[int, ...]:
        """The lengths along an axis of the parts that the array can only make whole. One length stands for all."""
        # Zarr's `chunks` raises where they differ in length.
        chunks = getattr(self.array, "read_chunk_sizes", None) or getattr(self.array, "chunks", None)
        if not isinstance(chunks, tuple | list) or len(chunks) != len(self.shape):
            return (1,) if axis == 0 else (self.shape[axis],)
        lengths = chunks[axis] if isinstance(chunks[axis], tuple | list) else [chunks[axis]]
        return tuple(min(int(length), self.shape[axis]) for length in lengths)


def rows_in_a_piece(x: Rows, d: Rows) -> int:
    return max(1, PIECE_BYTES // (x.row_bytes + d.row_bytes + BYTES_TO_ORDER_A_ROW))
