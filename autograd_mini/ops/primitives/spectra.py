"""Eigenvalues and singular values, with their vectors.

Where two values are equal, any rotation of their vectors is as good, so those vectors have no derivative. The values
have a kink there, as `max` has at a tie, and they share the gradient equally in the same way.
"""

from collections.abc import Sequence

import numpy as np

from ...core import Shape, Value
from ..several import matters, no_derivative, several
from ..values import is_recorded, possibly, value_of
from .linalg import swapped
from .selection import where


def _resolution(values: Value) -> Value:
    """The smallest gap that counts. Rounding splits equal values, and a rule would divide noise by that split."""
    return float(np.finfo(values.dtype).eps) ** 0.75 * np.abs(values).max(-1, keepdims=True)  # type: ignore[no-any-return]


def repeated(values: Value, or_zero: bool = False) -> Value:
    """Which of these sorted values cannot be told from a neighbour or, with `or_zero`, from 0."""
    values = value_of(values)
    if not values.shape[-1]:
        return np.zeros(values.shape, bool)
    least = _resolution(values)
    close = np.abs(values[..., 1:] - values[..., :-1]) <= least
    end = np.zeros(least.shape, bool)
    found: Value = np.concatenate([end, close], -1) | np.concatenate([close, end], -1)
    return found | (values <= least) if or_zero else found


def _shared_at_ties(g: Value, values: Value) -> Value:
    values = value_of(values)
    if not possibly(values[..., 1:] == values[..., :-1]):
        return g
    ties = (values[..., None] == values[..., None, :]).astype(g.dtype)
    return (ties * g[..., None, :]).sum(-1) / ties.sum(-1)  # type: ignore[no-any-return]


def _over(x: Value, divisor: Value) -> Value:
    """x / divisor. Where that is 0, x is 0 too or is already NaN: see `no_derivative`."""
    return x / where(divisor == 0, 1.0, divisor)


def _eigh_rule(gs: Sequence[Value], outs: Sequence[Value], a: Value, UPLO: str, vectors: bool) -> Value:
    """V (diag(∂E/∂λ) + F ∘ (Vᵀ ∂E/∂V)) Vᵀ with Fᵢⱼ = 1 / (λⱼ − λᵢ), folded onto the triangle that was read."""
    w, v = outs if vectors else _eigh(a, UPLO=UPLO, vectors=True)
    if is_recorded(v):
        v = no_derivative(v, repeated(w)[..., None, :])
    left = v * _shared_at_ties(gs[0], w)[..., None, :]
    if vectors and matters(gs[1]):
        turn = swapped(v) @ gs[1]
        left = left + v @ _over(turn - swapped(turn), 2 * (w[..., None, :] - w[..., None]))
    read = np.tri(a.shape[-1], dtype=a.dtype) + np.tri(a.shape[-1], k=-1, dtype=a.dtype)
    return (left @ swapped(v)) * (read if UPLO == "L" else read.T)  # type: ignore[no-any-return]


_eigh = several(
    lambda a, UPLO, vectors: np.linalg.eigh(a, UPLO) if vectors else [np.linalg.eigvalsh(a, UPLO)],
    _eigh_rule,
    lambda m, n, UPLO, vectors: {"λ": (n,), "V": (n, n)} if vectors else {"λ": (n,)},
    name="eigh",
)


def eigenvalues(a: Value, UPLO: str) -> Value:
    """The vectors are found too if the backward pass will need them."""
    return _eigh(a, UPLO=UPLO, vectors=is_recorded(a))[0]


def eigenpairs(a: Value, UPLO: str) -> tuple[Value, Value]:
    w, v = _eigh(a, UPLO=UPLO, vectors=True)
    return w, no_derivative(v, repeated(w)[..., None, :]) if is_recorded(v) else v


def without_spare(basis: Value, k: int, at: Value) -> Value:
    """`no_derivative` for the first k columns where `at` is true, and for the spare ones that complete the basis.

    A single spare column is fixed by the others, up to its sign. Two or more can turn freely.
    """
    if spare := basis.shape[-1] - k:
        is_free = at.any(-1, keepdims=True) if spare == 1 else np.ones((*at.shape[:-1], spare), bool)
        at = np.concatenate([at, is_free], -1)
    return no_derivative(basis, at[..., None, :])


def through_spare(g: Value, basis: Value, k: int) -> Value:
    """The gradient of the first k columns, with what reaches them from spare ones, which stay orthogonal to them."""
    if basis.shape[-1] == k:
        return g
    if basis.shape[-1] == k + 1:
        return g[..., :k] - basis[..., k:] @ (swapped(g[..., k:]) @ basis[..., :k])  # type: ignore[no-any-return]
    # Several spare columns have gradient 0, or the NaN of a refusal, which must be passed on.
    return g[..., :k] + g[..., k:].sum((-2, -1), keepdims=True)


def _svd_rule(gs: Sequence[Value], outs: Sequence[Value], a: Value, full: bool, vectors: bool) -> Value:
    """U (diag(∂E/∂s) + the turns of U and V within their spans) Vᵀ, plus their moves out of those spans."""
    s, whole_u, whole_vt = outs if vectors else singular_parts(a, full=False, vectors=True)
    (m, n), k = a.shape[-2:], s.shape[-1]
    u, vt = whole_u[..., :k], whole_vt[..., :k, :]
    if is_recorded(s):
        at = repeated(s, or_zero=True)
        u, vt = no_derivative(u, at[..., None, :]), no_derivative(vt, at[..., None])
    row, column = s[..., None, :], s[..., None]
    left = u * (_shared_at_ties(gs[0], s) * (s != 0))[..., None, :]  # At 0 there is a kink, as in |x|.
    if not vectors or not (matters(gs[1]) or matters(gs[2])):
        return left @ vt  # type: ignore[no-any-return]
    gu, gv = through_spare(gs[1], whole_u, k), through_spare(swapped(gs[2]), swapped(whole_vt), k)
    p, q = swapped(u) @ gu, vt @ gv
    together, apart = p + q, p - q
    turns = _over(together - swapped(together), row - column) + _over(apart - swapped(apart), row + column)
    left = left + u @ (turns / 2)
    if m > k:
        left = left + _over(gu - u @ p, row)
    return left @ vt + u @ _over(swapped(gv) - swapped(q) @ vt, column) if n > k else left @ vt  # type: ignore[no-any-return]


def _svd_forward(a: Value, full: bool, vectors: bool) -> list[Value]:
    if not vectors:
        return [np.linalg.svd(a, compute_uv=False)]
    u, s, vt = np.linalg.svd(a, full_matrices=full)
    return [s, u, vt]


def _svd_shapes(m: int, n: int, full: bool, vectors: bool) -> dict[str, Shape]:
    k = min(m, n)
    return {"s": (k,), "U": (m, m if full else k), "Vᵀ": (n if full else k, n)} if vectors else {"s": (k,)}


# It gives s, U and Vᵀ, and does not guard the vectors as `singular_triples` does.
singular_parts = several(_svd_forward, _svd_rule, _svd_shapes, name="svd")


def singular_values(a: Value) -> Value:
    """The vectors are found too if the backward pass will need them."""
    return singular_parts(a, full=False, vectors=is_recorded(a))[0]


def singular_triples(a: Value, full: bool) -> tuple[Value, Value, Value]:
    s, u, vt = singular_parts(a, full=full, vectors=True)
    if is_recorded(s):
        at, k = repeated(s, or_zero=True), s.shape[-1]
        u = without_spare(u, k, at)
        if vt.shape[-2] > k or possibly(at):
            vt = swapped(without_spare(swapped(vt), k, at)).copy()
    return u, s, vt
