"""Triangular systems, the QR decomposition and the pseudo-inverse."""

from collections.abc import Sequence

import numpy as np

from ...core import Shape, Value
from ..definition import Primitive, primitive
from ..several import no_derivative, several
from ..values import is_recorded, possibly, value_of
from .linalg import swapped
from .selection import where
from .spectra import through_spare, without_spare

# NumPy has only the general solver. On blocks of this many rows its wasted work is small, and matmul does the rest.
BLOCK = 32
UPPER = ~np.tri(BLOCK, k=-1, dtype=bool)


def _triangle(x: Value, lower: bool) -> Value:
    n = x.shape[-1]
    return where(np.tri(n, dtype=bool) if lower else ~np.tri(n, k=-1, dtype=bool), x, 0.0)


def _substitute(a: Value, b: Value, lower: bool) -> Value:
    if a.shape[-1] <= BLOCK:  # An upper triangle needs no exchange of rows, so solving it is back substitution.
        if lower:
            return _substitute(a[..., ::-1, ::-1], b[..., ::-1, :], False)[..., ::-1, :]
        return np.linalg.solve(np.where(UPPER[: a.shape[-1], : a.shape[-1]], a, 0), b)
    top, bottom = slice(a.shape[-1] // 2), slice(a.shape[-1] // 2, None)
    first, second = (top, bottom) if lower else (bottom, top)
    known = _substitute(a[..., first, first], b[..., first, :], lower)
    rest = _substitute(a[..., second, second], b[..., second, :] - a[..., second, first] @ known, lower)
    return np.concatenate([known, rest] if lower else [rest, known], -2)


def _substitute_rule(g: Value, out: Value, a: Value, b: Value, lower: bool) -> list[Value]:
    share = substitute(swapped(a), g, lower=not lower)
    return [_triangle(-share @ swapped(out), lower), share]


substitute: Primitive = primitive(
    _substitute, _substitute_rule, name="solve_triangular", notation="{0}⁻¹ {1}", variadic=True
)


def _is_dependent(r: Value, k: int) -> Value:
    """For each matrix, whether one of its first k columns lies in the span of those before it, up to rounding."""
    size = np.abs(value_of(r)[..., :k, :k])
    least = 8 * float(np.finfo(r.dtype).eps) * size.sum(-2)
    return (np.diagonal(size, 0, -2, -1) <= least).any(-1)[..., None, None]  # type: ignore[no-any-return]


def _qr_rule(gs: Sequence[Value], outs: Sequence[Value], a: Value, mode: str) -> Value:
    """(∂E/∂Q + Q M) R⁻ᵀ, where M is the lower triangle of R (∂E/∂R)ᵀ − (∂E/∂Q)ᵀ Q, mirrored."""
    k = min(a.shape[-2:])
    q, r = outs[0][..., :k], outs[1][..., :k, :k]
    gq, gr, g_beyond = through_spare(gs[0], outs[0], k), gs[1][..., :k, :k], gs[1][..., :k, k:]
    if is_wide := a.shape[-1] > k:  # The columns beyond the square do not shape Q. Their part of R is Qᵀ a.
        gq = gq + a[..., k:] @ swapped(g_beyond)
    m = r @ swapped(gr) - swapped(gq) @ q
    m = where(np.tri(k, dtype=bool), m, swapped(m))
    if possibly(is_zero := np.eye(k, dtype=bool) & (r == 0)):  # The gradient is already NaN, and will say why.
        r = where(is_zero, 1.0, r)
    share = swapped(substitute(r, swapped(gq + q @ m), lower=False))
    return np.concatenate([share, q @ g_beyond], -1) if is_wide else share


def _qr_shapes(m: int, n: int, mode: str) -> dict[str, Shape]:
    k = m if mode == "complete" else min(m, n)
    return {"Q": (m, k), "R": (k, n)}


_qr = several(lambda a, mode: np.linalg.qr(a, mode), _qr_rule, _qr_shapes, name="qr")


def qr_factors(a: Value, mode: str) -> tuple[Value, Value]:
    q, r = _qr(a, mode=mode)
    if not is_recorded(r):
        return q, r
    k = min(a.shape[-2:])
    at = _is_dependent(r, k)
    return without_spare(q, k, at[..., 0] & np.ones(k, bool)), no_derivative(r, at)


def _pinv_rule(g: Value, out: Value, a: Value, u: Value, s: Value, vt: Value, kept: Value) -> Value:
    """−Pᵀ g Pᵀ + (I − a P) gᵀ P Pᵀ + Pᵀ P gᵀ (I − P a) for P = a⁺, in an order that keeps the products small."""
    if a.shape[-2] < a.shape[-1]:
        return swapped(_pinv_rule(swapped(g), swapped(out), swapped(a), u, s, vt, kept))
    inner = g @ swapped(out)
    share = -swapped(out) @ inner
    is_deficient = (value_of(kept) == 0).any(-1)[..., None, None]
    if a.shape[-2] > a.shape[-1] or possibly(is_deficient):
        x = swapped(g) @ (out @ swapped(out))
        share = share + where(is_deficient | (a.shape[-2] > a.shape[-1]), x - a @ (out @ x), 0.0)
    if possibly(is_deficient):
        y = swapped(out) @ swapped(inner)
        share = share + where(is_deficient, y - y @ (out @ a), 0.0)
    return share  # type: ignore[no-any-return]


# The value comes from the singular vectors, but the gradient goes straight to a: it exists even where they repeat.
_pinv = primitive(
    lambda a, u, s, vt, kept: swapped(vt) @ (swapped(u) * (kept / where(kept, s, 1.0))[..., None]),
    _pinv_rule,
    *[None] * 4,
    name="pinv",
    notation="{0}⁺",
)


def pseudo_inverse(a: Value, u: Value, s: Value, vt: Value, rcond: Value | float) -> tuple[Value, Value]:
    """a⁺ from the decomposition of a, and which singular values were large enough to keep."""
    values = value_of(s)
    kept = values > np.asarray(rcond)[..., None] * values[..., :1]
    if is_recorded(a) and values.shape[-1] and possibly(~kept):  # The rule takes what was cut off to be 0.
        largest_cut, least_kept = np.where(kept, 0, values).max(-1), np.where(kept, values, np.inf).min(-1)
        a = no_derivative(a, (largest_cut > float(np.finfo(s.dtype).eps) ** 0.5 * least_kept)[..., None, None])
    return _pinv(a, u, s, vt, kept), kept
