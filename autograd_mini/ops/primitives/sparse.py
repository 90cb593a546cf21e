"""The product of one of SciPy's sparse matrices and a dense array. The sparse one is a constant, and stays sparse."""

import functools
import math
import sys
import weakref
from typing import Any

import numpy as np

from ...core import Value
from ..definition import Primitive, primitive
from .shapes import asarray


def is_sparse(x: object) -> bool:
    """Whether `x` is a sparse matrix or array of SciPy's. If SciPy has not been imported, it is not."""
    return type(x) is not np.ndarray and "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


class Kept:
    """A sparse matrix that nothing will change before the backward pass. It prints as its name in a formula."""

    def __init__(self, matrix: Any, name: str = "S") -> None:
        self.matrix, self.name = matrix, name

    @functools.cached_property
    def T(self) -> Kept:
        return Kept(self.matrix.T, "Sᵀ" if self.name == "S" else "S")

    def __repr__(self) -> str:
        return self.name


# The latest copy of each living matrix, by its id. A loop such as h = S h would otherwise keep one copy a turn.
_copies: dict[int, Kept] = {}


def _arrays(matrix: Any) -> list[Value]:
    places = (matrix.row, matrix.col) if matrix.format == "coo" else (matrix.indices, matrix.indptr)
    return [np.asarray(part) for part in (matrix.data, *places)]


def _same(a: Value, b: Value) -> bool:
    return a.dtype == b.dtype and a.shape == b.shape and not np.count_nonzero(a != b)


def _kept(matrix: Any) -> Kept:
    if matrix.format not in ("csr", "csc", "coo"):
        return Kept(matrix.tocsr(copy=True))
    arrays, copy = _arrays(matrix), _copies.get(id(matrix))
    if copy is None:
        weakref.finalize(matrix, _copies.pop, id(matrix), None)
    if copy is None or copy.matrix.shape != matrix.shape or not all(map(_same, arrays, _arrays(copy.matrix))):
        copy = _copies[id(matrix)] = Kept(matrix.copy())
    return copy


def _along(axis: int, x: Value, matrix: Kept) -> Value:
    """The matrix times each vector that lies along this axis of x."""
    x = np.asarray(x)
    if x.ndim == 1 or (x.ndim == 2 and axis == -2):
        return np.asarray(matrix.matrix @ x)
    x = x.swapaxes(0, axis)
    columns = np.asarray(matrix.matrix @ x.reshape(len(x), math.prod(x.shape[1:])))
    return np.ascontiguousarray(columns.reshape(len(columns), *x.shape[1:]).swapaxes(0, axis))


_sparse_times: Primitive = primitive(
    lambda x, matrix: _along(-2, x, matrix),
    lambda g, out, x, matrix: _sparse_times(g, matrix=matrix.T),
    name="sparse_matmul",
    notation="{matrix} {0}",
)
_times_sparse: Primitive = primitive(
    lambda x, matrix: _along(-1, x, matrix.T),
    lambda g, out, x, matrix: _times_sparse(g, matrix=matrix.T),
    name="matmul_sparse",
    notation="{0} {matrix}",
)


def sparse_product(a: Any, b: Any) -> Any:
    """a @ b, where a or b is sparse. The other may be a vector, a matrix or a stack of matrices."""
    is_left = is_sparse(a)
    if is_left and is_sparse(b):
        return a @ b
    matrix, x = (a, asarray(b)) if is_left else (b, asarray(a))
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf":
        raise TypeError(
            f"matmul needs a sparse matrix to have two axes and real numbers, but got shape {matrix.shape} "
            f"and {matrix.dtype}."
        )
    left, right = (matrix.shape, x.shape) if is_left else (x.shape, matrix.shape)
    if not x.ndim or left[-1] != right[-min(2, len(right))]:
        raise ValueError(
            f"matmul cannot combine shapes {left} and {right}. The first needs as many columns as the second has rows."
        )
    return (_sparse_times if is_left else _times_sparse)(x, matrix=_kept(matrix))
