"""Lengths of vectors and matrices. None overflows on the way to a result that fits."""

from typing import Any

import numpy as np

from ...core import Value
from ..definition import primitive
from ..registry import differentiable, implements
from ..values import Axis, real
from . import arithmetic, reductions
from .reductions import axes_of, kept
from .selection import at_tip, where
from .shapes import asarray, reshape
from .spectra import singular_values


def length(x: Value, axis: Axis, keepdims: bool, p: float = 2) -> Value:
    """(Σ |x|ᵖ)^(1/p), with the elements first divided by the largest if their powers might not fit."""
    size = np.abs(real(x))
    if not size.size:
        return size.sum(axis=axis, keepdims=keepdims)  # type: ignore[call-overload, no-any-return]
    top = size.max(axis=axis, keepdims=keepdims)  # type: ignore[call-overload]
    harmless = ((top > 1e-9) & (top < 1e9)) if p == 2 else False
    scale = where(harmless | (top == 0) | ~np.isfinite(top), 1.0, top)
    total = ((size / kept(scale, x, axis)) ** p).sum(axis=axis, keepdims=keepdims)
    return scale * (np.sqrt(total) if p == 2 else total ** (1 / p))  # type: ignore[no-any-return]


def _norm_rule(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool, p: float) -> Value:
    direction = x / kept(where(out == 0, 1.0, out), x, axis)
    share = kept(g, x, axis) * (direction if p == 2 else np.sign(x) * np.abs(direction) ** (p - 1))
    return at_tip(share, x, lambda: kept(out == 0, x, axis))


_norm = primitive(
    length,
    _norm_rule,
    name="norm",
    notation="‖{0}‖",
    formula=lambda g, out, x, p, **options: g * (x / out if p == 2 else np.sign(x) * (np.abs(x) / out) ** (p - 1)),
)


@implements(np.linalg.norm)
@differentiable
def norm(x: Value, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False) -> Value:
    """√Σx², or another of NumPy's norms: any `ord` for vectors, and "fro", "nuc", ±1, ±2 or ±inf for matrices.

    The gradient at 0 is 0.

    >>> print(norm([3e200, 4e200]) / 1e200)
    5.0
    """
    x = asarray(x)
    axes = axes_of(x, axis)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return _norm(x, axis=axis, keepdims=keepdims, p=2)
    if len(axes) == 1 and not isinstance(ord, str):
        return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in (1, -1, 2, -2, "nuc", np.inf, -np.inf):
        raise ValueError(
            f"norm has no rule for ord={ord!r} over {len(axes)} axes. It takes a number for one axis, and 'fro', "
            "'nuc', ±1, ±2 or ±inf for two. For the length of all the elements as one vector, leave ord out."
        )
    if ord in (2, -2, "nuc"):
        last = (*(i for i in range(x.ndim) if i not in axes), *axes)
        s = singular_values(real(x) if last == tuple(range(x.ndim)) else real(x).transpose(last))
        size: Value = reductions.sum(s, -1) if ord == "nuc" or not s.shape[-1] else s[..., 0 if ord == 2 else -1][()]
        return reshape(size, [1 if i in axes else n for i, n in enumerate(x.shape)]) if keepdims else size
    summed, compared = axes if ord in (1, -1) else axes[::-1]
    sums = reductions.sum(arithmetic.abs(real(x)), summed, keepdims=True)
    result = (reductions.max if ord in (1, np.inf) else reductions.min)(sums, compared, keepdims=True)
    return result if keepdims else reshape(result, [n for i, n in enumerate(x.shape) if i not in axes])[()]


@implements(np.linalg.vector_norm)
def _vector_norm(x: Value, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Value:
    if ord == 0:
        return (x != 0).astype(real(x).dtype).sum(axis=axis, keepdims=keepdims)  # type: ignore[call-overload, no-any-return]
    if ord in (1, np.inf, -np.inf):
        reduce: Any = {1: reductions.sum, np.inf: reductions.max, -np.inf: reductions.min}[ord]
        return reduce(arithmetic.abs(real(x)), axis, keepdims=keepdims)  # type: ignore[no-any-return]
    return _norm(x, axis=axis, keepdims=keepdims, p=2 if ord == 2 else float(ord))


@implements(np.linalg.matrix_norm)
def _matrix_norm(x: Value, *, keepdims: bool = False, ord: float | str = "fro") -> Value:
    return norm(x, ord, (-2, -1), keepdims)
