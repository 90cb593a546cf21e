"""Products of matrices, and what `np.linalg` does with them."""

import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core import Value
from ..definition import BUILT_IN, Primitive, primitive
from ..registry import binary, implements
from ..values import value_of
from .selection import where
from .shapes import asarray
from .sparse import is_sparse, sparse_product


def swapped(x: Value) -> Value:
    return x.T if x.ndim == 2 else x.transpose(*range(x.ndim - 2), -1, -2)


def _matmul_left(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return g[..., None] * b if g.ndim else g * b
    return (b @ g[..., None])[..., 0] if a.ndim == 1 else g @ swapped(b)  # type: ignore[no-any-return]


def _matmul_right(g: Value, out: Value, a: Value, b: Value) -> Value:
    if a.ndim == 1:
        return a[:, None] * g[..., None, :] if g.ndim else g * a
    if b.ndim == 1:
        return as_rows(g[..., None])[:, 0] @ as_rows(a)  # type: ignore[no-any-return]
    return as_rows(a).T @ as_rows(g) if b.ndim == 2 else swapped(a) @ g  # type: ignore[no-any-return]


def as_rows(x: Value) -> Value:
    """All axes but the last as one."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


class Matmul(Primitive):
    """A sparse matrix cannot be an input on the tape, so a product with one is another op."""

    if not TYPE_CHECKING:

        def __call__(self, /, *inputs, **options):
            if len(inputs) == 2 and (is_sparse(inputs[0]) or is_sparse(inputs[1])):
                return sparse_product(*inputs, **options)
            return Primitive.__call__(self, *inputs, **options)


matmul = Matmul("matmul", operator.matmul, (_matmul_left, _matmul_right), product="a b", style="spelt out")
matmul.__doc__ = "a @ b: the product of matrices, of stacks of them, or of a matrix and a vector. One may be sparse."
BUILT_IN.append(matmul)
implements(np.matmul, np.linalg.matmul)(matmul)


def _rows_times(x: Value, matrix: Value) -> Value:
    """x @ matrix. NumPy would make one small product for each matrix of a stack, which takes three times as long."""
    if type(x) is np.ndarray and x.ndim > 2 and matrix.ndim == 2 and type(matrix) is np.ndarray:
        return as_rows(x).dot(matrix).reshape(*x.shape[:-1], matrix.shape[1])  # type: ignore[no-any-return]
    return x @ matrix  # type: ignore[no-any-return]


def _linear_forward(x: Value, w: Value, b: Value | None = None) -> Value:
    """x Wᵀ + b as one op. Rows of x are samples, W is (outputs, inputs), and b may be left out."""
    u = x.dot(w.T) if x.ndim == 2 else _rows_times(x, w.T)
    return u if b is None else u + b


linear = primitive(
    _linear_forward,
    lambda g, out, x, w, b=None: g.dot(w) if g.ndim == 2 else _rows_times(g, w),
    lambda g, out, x, w, b=None: g.T.dot(x) if g.ndim == 2 else as_rows(g).T @ as_rows(x),
    lambda g, out, x, w, b: g,
    name="linear",
    product="x Wᵀ",
    style="spelt out",
    formula=(
        lambda g, out, x, w, b=None: g @ w,
        lambda g, out, x, w, b=None: g.T @ x,
        lambda g, out, x, w, b: g,
    ),
)


def _lower_half(x: Value) -> Value:
    """The lower triangle, with half of the diagonal."""
    n = x.shape[-1]
    return x * (np.tri(n) - np.eye(n) / 2).astype(x.dtype)  # type: ignore[no-any-return]


def _cholesky_rule(g: Value, out: Value, a: Value) -> Value:
    upper = swapped(out)
    lower = where(np.tri(a.shape[-1], dtype=bool), g, 0.0)
    s = _solve(upper, swapped(_solve(upper, _lower_half(upper @ lower))))
    return _lower_half(s + swapped(s))


_solve: Primitive = primitive(
    lambda a, b: np.linalg.solve(a, b),
    lambda g, out, a, b: -_solve(swapped(a), g) @ swapped(out),
    lambda g, out, a, b: _solve(swapped(a), g),
    name="solve",
    notation="{0}⁻¹ {1}",
)
inv = primitive(
    lambda a: np.linalg.inv(a),
    lambda g, out, a: -swapped(out) @ g @ swapped(out),
    name="inv",
    notation="{0}⁻¹",
    doc="The inverse of a matrix, or of each in a stack.",
)
_log_abs_det = primitive(
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: g[..., None, None] * swapped(inv(a)),
    name="slogdet",
    notation="log|det {0}|",
    formula=lambda g, out, a: g * inv(a).T,
)
cholesky = primitive(
    lambda a: np.linalg.cholesky(a),
    _cholesky_rule,
    name="cholesky",
    doc="The lower triangular L with L Lᵀ = a. Only the lower triangle of a is read, and only it gets a gradient.",
)
for _op in (inv, cholesky):
    implements(getattr(np.linalg, _op.name))(_op)


@implements(np.linalg.solve)
@binary
def solve(a: Value, b: Value) -> Value:
    """The x for which a @ x = b, where b is a vector, a matrix or a stack of matrices.

    >>> solve([[2.0, 0.0], [0.0, 4.0]], [2.0, 2.0])
    array([1. , 0.5])
    """
    b = asarray(b)
    return _solve(a, b[:, None])[..., 0] if b.ndim == 1 else _solve(a, b)


class SignAndLog(NamedTuple):
    sign: Any
    logabsdet: Any


@implements(np.linalg.slogdet)
def slogdet(a: Value) -> SignAndLog:
    """The sign of the determinant, as plain NumPy, and the log of its absolute value."""
    a = asarray(a)
    return SignAndLog(np.linalg.slogdet(value_of(a))[0], _log_abs_det(a))
