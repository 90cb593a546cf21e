"""Products of matrices, and what `np.linalg` does with them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dispatch import binary, differentiable, implements
from ..tape import Op, primitive
from ..tensor import value_of
from ..values import Value, violated
from .arithmetic import multiply
from .norms import norm as norm
from .selection import where
from .shapes import asarray


def _swapped(x: Value) -> Value:
    return x.T if x.ndim == 2 else x.transpose(*range(x.ndim - 2), -1, -2)


def _matmul_left(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return g[..., None] * b if g.ndim else g * b
    return (b @ g[..., None])[..., 0] if a.ndim == 1 else g @ _swapped(b)


def _matmul_right(g: Value, out: Value, a: Value, b: Value) -> Value:
    if a.ndim == 1:
        return a[:, None] * g[..., None, :] if g.ndim else g * a
    if b.ndim == 1:
        return _rows(g[..., None])[:, 0] @ _rows(a)
    return _rows(a).T @ _rows(g) if b.ndim == 2 else _swapped(a) @ g


def _rows(x: Value) -> Value:
    """All axes but the last as one."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


matmul = primitive(
    operator.matmul,
    _matmul_left,
    _matmul_right,
    name="matmul",
    doc="a @ b: the product of matrices, of stacks of them, or of a matrix and a vector.",
)
implements(np.matmul, np.linalg.matmul)(matmul)


def _linear_forward(x: Value, w: Value, b: Value = None) -> Value:
    """x Wᵀ + b as one op. Rows of x are samples, W is (outputs, inputs), and b may be left out."""
    u = x.dot(w.T) if x.ndim == 2 else x @ w.T
    return u if b is None else u + b


linear = primitive(
    _linear_forward,
    lambda g, out, x, w, b=None: g.dot(w) if g.ndim == 2 else g @ w,
    lambda g, out, x, w, b=None: g.T.dot(x) if g.ndim == 2 else _rows(g).T @ _rows(x),
    lambda g, out, x, w, b: g,
    name="linear",
    formula=(
        lambda g, out, x, w, b=None: g @ w,
        lambda g, out, x, w, b=None: g.T @ x,
        lambda g, out, x, w, b: g,
    ),
)


@implements(np.dot)
@binary
def dot(a: Value, b: Value) -> Value:
    """NumPy's `dot`: a sum over the last axis of `a` and the second to last of `b`."""
    a, b = asarray(a), asarray(b)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    columns = _rows(_swapped(b)).T
    return matmul(a, columns).reshape(*a.shape[:-1], *b.shape[:-2], b.shape[-1])


@implements(np.linalg.multi_dot)
@differentiable
def multi_dot(arrays: Sequence[Value]) -> Value:
    """The product of several matrices, each step the one with the smallest result."""
    chain = [asarray(x) for x in arrays]
    while len(chain) > 1:
        sizes = [math.prod(a.shape[:-1] + b.shape[1:]) for a, b in itertools.pairwise(chain)]
        i = sizes.index(min(sizes))
        chain[i : i + 2] = [matmul(chain[i], chain[i + 1])]
    return chain[0]


def _lower_half(x: Value) -> Value:
    """The lower triangle, with half of the diagonal."""
    n = x.shape[-1]
    return x * (np.tri(n) - np.eye(n) / 2).astype(x.dtype)


def _cholesky_rule(g: Value, out: Value, a: Value) -> Value:
    upper = _swapped(out)
    lower = where(np.tri(a.shape[-1], dtype=bool), g, 0.0)
    s = _solve(upper, _swapped(_solve(upper, _lower_half(upper @ lower))))
    return _lower_half(s + _swapped(s))


def _cofactors(a: Value, out: Value) -> Value:
    """∂det/∂a. The quick formula needs an inverse, so a singular matrix takes the determinants of its minors."""
    if not violated(out == 0):
        return out[..., None, None] * _swapped(inv(a))
    n = a.shape[-1]
    rest = np.array([np.delete(np.arange(n), i) for i in range(n)])
    signs = ((-1.0) ** np.add.outer(np.arange(n), np.arange(n))).astype(a.dtype)
    return signs * np.stack([det(a[..., rows[None, :, None], rest[:, None, :]]) for rows in rest], -2)


_solve: Op = primitive(
    lambda a, b: np.linalg.solve(a, b),
    lambda g, out, a, b: -_solve(_swapped(a), g) @ _swapped(out),
    lambda g, out, a, b: _solve(_swapped(a), g),
    name="solve",
    notation="{0}⁻¹ {1}",
)
inv = primitive(
    lambda a: np.linalg.inv(a),
    lambda g, out, a: -_swapped(out) @ g @ _swapped(out),
    name="inv",
    notation="{0}⁻¹",
    doc="The inverse of a matrix, or of each in a stack.",
)
det = primitive(
    lambda a: np.linalg.det(a),
    lambda g, out, a: g[..., None, None] * _cofactors(a, out),
    name="det",
    formula=lambda g, out, a: g * (out * inv(a).T),
    doc="The determinant of a matrix, or of each in a stack.",
)
_log_abs_det = primitive(
    lambda a: np.linalg.slogdet(a)[1],
    lambda g, out, a: g[..., None, None] * _swapped(inv(a)),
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
for _op in (inv, det, cholesky):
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


@implements(np.linalg.matrix_power)
@differentiable
def matrix_power(a: Value, n: int) -> Value:
    """A square matrix multiplied by itself n times, or its inverse if n is negative."""
    a, n = asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"matrix_power needs square matrices, not shape {a.shape}.")
    if n <= 0:
        return matrix_power(inv(a), -n) if n else where(True, np.eye(a.shape[-1], dtype=a.dtype), a)
    if n == 1:
        return a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half
