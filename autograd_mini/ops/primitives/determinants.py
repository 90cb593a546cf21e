"""The determinant, with derivatives of any order that stay accurate at a singular matrix.

The textbook's ∂det/∂a = det(a) a⁻ᵀ multiplies a tiny number by a huge one there, and its own derivative is then
the difference of two huge ones. The singular values give both without any division.
"""

import numpy as np

from ...core import Value
from ..definition import Primitive, primitive
from ..registry import implements
from .linalg import inv, swapped


def _cofactors_forward(a: Value, *directions: Value) -> Value:
    """The matrix of cofactors ∂det/∂a, differentiated once along each of the directions."""
    a, n = np.asarray(a), a.shape[-1]
    if len(directions) > 1:  # A cofactor is linear in each row of `a` but its own.
        *rest, last = directions
        rows = np.eye(n, dtype=bool)[:, :, None]
        parts = (_cofactors_forward(np.where(row, last, a), *(np.where(row, 0, d) for d in rest)) for row in rows)
        return sum((np.where(row, 0, part) for row, part in zip(rows, parts)), np.zeros_like(a))
    if not directions and np.all((determinant := np.linalg.det(a)) != 0):
        return determinant[..., None, None] * swapped(np.linalg.inv(a))  # type: ignore[no-any-return]
    is_finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, s, vt = np.linalg.svd(np.where(is_finite, a, 0))
    eye = np.eye(n, dtype=bool)
    if directions:
        m = swapped(u) @ directions[0] @ swapped(vt)
        without_two = np.where(eye, 0, _without_one(np.where(eye, 1, s[..., None, :])))
        inner = eye * (without_two @ np.diagonal(m, 0, -2, -1)[..., None]) - swapped(m) * without_two
    else:
        inner = eye * _without_one(s)[..., None]
    sign = np.sign(np.linalg.det(u) * np.linalg.det(vt))[..., None, None]
    return np.where(is_finite, sign * (u @ inner @ vt), np.nan)  # type: ignore[no-any-return]


def _without_one(s: Value) -> Value:
    """For each element, the product of the others along the last axis."""
    ones = np.ones_like(s[..., :1])
    before = np.cumprod(np.concatenate([ones, s[..., :-1]], -1), -1)
    after = np.cumprod(np.concatenate([ones, s[..., :0:-1]], -1), -1)
    return before * after[..., ::-1]  # type: ignore[no-any-return]


def _cofactors_rule(g: Value, out: Value, a: Value, *directions: Value) -> list[Value]:
    # A derivative of det is the same in any order, so g is one more direction, or takes the place of one.
    others = [(*directions[:i], *directions[i + 1 :]) for i in range(len(directions))]
    return [_cofactors(a, *rest, g) for rest in (directions, *others)]


_cofactors: Primitive = primitive(_cofactors_forward, _cofactors_rule, name="cofactors", variadic=True)
det = primitive(
    lambda a: np.linalg.det(a),
    lambda g, out, a: g[..., None, None] * _cofactors(a),
    name="det",
    formula=lambda g, out, a: g * (out * inv(a).T),
    doc="The determinant of a matrix, or of each in a stack.",
)
implements(np.linalg.det)(det)
