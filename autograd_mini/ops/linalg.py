"""Products of matrices."""

from __future__ import annotations

import math
import operator

import numpy as np

from ..dispatch import differentiable, implements
from ..tape import primitive
from ..values import Value
from .arithmetic import multiply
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


matmul = primitive(operator.matmul, _matmul_left, _matmul_right, name="matmul")
implements(np.matmul)(matmul)


def _linear_forward(x: Value, w: Value, b: Value = None) -> Value:
    """x Wᵀ + b as one op. Rows of x are samples, W is (outputs, inputs), and b may be left out."""
    u = np.dot(x, w.T) if x.ndim == 2 else x @ w.T
    return u if b is None else u + b


linear = primitive(
    _linear_forward,
    lambda g, out, x, w, b=None: np.dot(g, w) if g.ndim == 2 else g @ w,
    lambda g, out, x, w, b=None: np.dot(_rows(g).T, _rows(x)),
    lambda g, out, x, w, b: g,
    name="linear",
    formula=(
        lambda g, out, x, w, b=None: g @ w,
        lambda g, out, x, w, b=None: g.T @ x,
        lambda g, out, x, w, b: g,
    ),
)


@implements(np.dot)
@differentiable
def dot(a: Value, b: Value) -> Value:
    """NumPy's `dot`: a sum over the last axis of `a` and the second to last of `b`."""
    a, b = asarray(a), asarray(b)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    columns = _rows(_swapped(b)).T
    return matmul(a, columns).reshape(*a.shape[:-1], *b.shape[:-2], b.shape[-1])
