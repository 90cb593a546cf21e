"""Linear systems that are triangular or have no exact solution, and how well a system is conditioned."""

from typing import Any

import numpy as np

from ...core import Value
from ..primitives.factors import pseudo_inverse, substitute
from ..primitives.linalg import inv, matmul, swapped
from ..primitives.norms import norm
from ..primitives.selection import where
from ..primitives.shapes import asarray
from ..primitives.spectra import singular_parts, singular_values
from ..registry import binary, differentiable, implements
from ..values import Data, real, value_of, violated
from .decompositions import matrices

NOT_GIVEN: Any = object()


def _right_side(a: Value, b: Data, caller: str) -> tuple[Value, bool]:
    """b as columns, and whether it was a vector."""
    x: Value = real(asarray(b))
    if not x.ndim or x.shape[-min(x.ndim, 2)] != a.shape[-2]:
        rows = a.shape[-2]
        raise ValueError(
            f"{caller} was given a of shape {a.shape}, so b must be ({rows},) or (..., {rows}, k), not {x.shape}."
        )
    return (x[:, None], True) if x.ndim == 1 else (x, False)


@binary
def solve_triangular(
    a: Value,
    b: Value,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    """The x for which a x = b, or aᵀ x = b with `trans="T"`, where a is triangular. The arguments are SciPy's.

    Only that triangle of a is read, and only it gets a gradient. b is never overwritten.

    >>> solve_triangular([[2.0, 0.0], [1.0, 4.0]], [2.0, 9.0], lower=True)
    array([1., 2.])
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"solve_triangular takes trans=0, 1, 2, 'N', 'T' or 'C', not {trans!r}.")
    a = matrices(a, "solve_triangular", square=True)
    b, is_vector = _right_side(a, b, "solve_triangular")
    if check_finite and (violated(~np.isfinite(value_of(a))) or violated(~np.isfinite(value_of(b)))):
        raise ValueError("solve_triangular was given NaN or infinity. To let them through, pass check_finite=False.")
    if unit_diagonal:
        a = where(np.eye(a.shape[-1], dtype=bool), 1.0, a)
    if trans not in (0, "N"):
        a, lower = swapped(a), not lower
    x = substitute(a, b, lower=bool(lower))
    return x[..., 0] if is_vector else x


def cho_solve(c_and_lower: tuple[Data, bool], b: Data, overwrite_b: bool = False, check_finite: bool = True) -> Any:
    """The x for which a x = b, given `(L, True)` with a = L Lᵀ, or `(U, False)` with a = Uᵀ U. As in SciPy.

    >>> cho_solve(([[2.0, 0.0], [1.0, 3.0]], True), [6.0, 12.0])
    array([1., 1.])
    """
    c, lower = matrices(c_and_lower[0], "cho_solve", square=True), c_and_lower[1]
    columns, is_vector = _right_side(c, b, "cho_solve")
    halfway = solve_triangular(c, columns, "N" if lower else "T", lower, check_finite=check_finite)
    x = solve_triangular(c, halfway, "T" if lower else "N", lower, check_finite=False)
    return x[..., 0] if is_vector else x


@implements(np.linalg.pinv)
@differentiable
def pinv(a: Value, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NOT_GIVEN) -> Value:
    """The pseudo-inverse V diag(1/s) Uᵀ, without the singular values up to `rcond` times the largest.

    If the rank is not full, the derivative is that for changes of a which keep the rank. If `rcond` cuts off
    values that are more than rounding errors, the gradient is refused.

    >>> pinv([[2.0, 0.0], [0.0, 0.0]])
    array([[0.5, 0. ],
           [0. , 0. ]])
    """
    a = matrices(a, "pinv", square=hermitian)
    if rtol is not NOT_GIVEN:
        if rcond is not None:
            raise ValueError("pinv takes rtol= or rcond=, not both.")
        rcond = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if hermitian:
        a = where(np.tri(a.shape[-1], dtype=bool), a, swapped(a))
    s, u, vt = singular_parts(a, full=False, vectors=True)
    return pseudo_inverse(a, u, s, vt, 1e-15 if rcond is None else rcond)[0]


@implements(np.linalg.lstsq)
def lstsq(a: Data, b: Data, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    """x = a⁺ b, the shortest x that minimises ‖b − a x‖. Then the squared residuals, the rank and the singular values.

    As in NumPy, the residuals are empty unless a has independent columns and more rows than columns. The rank is
    plain NumPy. See `pinv` for the derivative when it is not full.

    >>> x, residuals, rank, s = lstsq([[1.0], [1.0]], [1.0, 3.0])
    >>> print(x.round(6), residuals.round(6), rank)
    [2.] [2.] 1
    """
    matrix = matrices(a, "lstsq")
    columns, is_vector = _right_side(matrix, b, "lstsq")
    (m, n), eps = matrix.shape[-2:], float(np.finfo(np.float64).eps)  # NumPy solves in float64, whatever it is given.
    s, u, vt = singular_parts(matrix, full=False, vectors=True)
    cutoff = eps * max(m, n) if rcond is None else rcond if 0 < rcond < 1 else eps / 2
    inverse, kept = pseudo_inverse(matrix, u, s, vt, cutoff)
    x = matmul(inverse, columns)
    residuals = ((columns - matrix @ x) ** 2).sum(-2) if m > n and kept.all() else np.zeros(0, x.dtype)
    return x[..., 0] if is_vector else x, residuals, kept.sum(-1).astype(np.int32), s


@implements(np.linalg.cond)
@differentiable
def cond(x: Value, p: float | str | None = None) -> Value:
    """The condition number ‖x‖ ‖x⁻¹‖ in the norm `p`. By default, the largest singular value over the smallest.

    >>> print(cond([[4.0, 0.0], [0.0, 0.5]]))
    8.0
    """
    by_values = p in (None, 2, -2)
    x = matrices(x, "cond", square=not by_values)
    if not x.shape[-1] * x.shape[-2]:
        raise np.linalg.LinAlgError(f"cond is not defined for an empty matrix, of shape {x.shape}.")
    if by_values:
        s = singular_values(x)
        top, bottom = (s[..., -1], s[..., 0]) if p == -2 else (s[..., 0], s[..., -1])
        return where(bottom == 0, np.inf, top / where(bottom == 0, 1.0, bottom))
    is_singular = np.linalg.slogdet(value_of(x))[0] == 0
    x = where(is_singular[..., None, None], np.eye(x.shape[-1], dtype=x.dtype), x)
    return where(is_singular, np.inf, norm(x, p, (-2, -1)) * norm(inv(x), p, (-2, -1)))
