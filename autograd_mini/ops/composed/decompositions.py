"""The decompositions, with NumPy's arguments and results. Each takes a matrix or a stack of them."""

from typing import Any, NamedTuple

import numpy as np

from ...core import Value
from ..primitives import linalg
from ..primitives.factors import qr_factors
from ..primitives.linalg import swapped
from ..primitives.selection import where
from ..primitives.shapes import asarray
from ..primitives.spectra import eigenpairs, eigenvalues, repeated, singular_triples, singular_values
from ..registry import differentiable, implements
from ..several import no_derivative
from ..values import Data, real, value_of
from .picking import take_along_axis


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


def matrices(a: Data, caller: str, square: bool = False) -> Value:
    """`a` as floats, if it is a matrix or a stack of them."""
    x: Value = real(asarray(a))
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise np.linalg.LinAlgError(
            f"{caller} needs a {'square ' if square else ''}matrix or a stack of them, not shape {x.shape}."
        )
    return x


def _triangle(UPLO: str) -> str:
    if UPLO not in ("L", "U", "l", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}.")
    return UPLO.upper()


@implements(np.linalg.eigh)
def eigh(a: Data, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues λ and the eigenvectors V of a symmetric matrix: a = V diag(λ) Vᵀ.

    Only the triangle `UPLO` is read, and only it gets a gradient. A gradient through the vectors of a repeated
    eigenvalue is refused.

    >>> eigh([[2.0, 1.0], [1.0, 2.0]]).eigenvalues
    array([1., 3.])
    """
    return EighResult(*eigenpairs(matrices(a, "eigh", square=True), _triangle(UPLO)))


@implements(np.linalg.eigvalsh)
@differentiable
def eigvalsh(a: Value, UPLO: str = "L") -> Value:
    """The rising eigenvalues of a symmetric matrix. dλᵢ = vᵢᵀ da vᵢ, and equal ones share their gradient equally.

    >>> eigvalsh([[2.0, 1.0], [1.0, 2.0]])
    array([1., 3.])
    """
    return eigenvalues(matrices(a, "eigvalsh", square=True), _triangle(UPLO))


@implements(np.linalg.svd)
def svd(a: Data, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """U, the falling singular values S, and Vh, with a = U diag(S) Vh. Without `compute_uv`, only S.

    A gradient through the vectors of a repeated or zero singular value is refused. So is one through the spare
    vectors that `full_matrices` adds, if there are two or more.

    >>> svd([[3.0, 0.0], [0.0, -4.0], [0.0, 0.0]], full_matrices=False).S
    array([4., 3.])
    """
    x = matrices(a, "svd", square=hermitian)
    if not hermitian:
        return SVDResult(*singular_triples(x, bool(full_matrices))) if compute_uv else singular_values(x)
    if not compute_uv:
        return np.sort(np.abs(eigenvalues(x, "L")), axis=-1)[..., ::-1]
    w, v = eigenpairs(x, "L")
    order = np.argsort(np.abs(value_of(w)), axis=-1)[..., ::-1]
    w, u = take_along_axis(w, order, -1), take_along_axis(v, order[..., None, :], -1)
    s = np.abs(w)
    u = no_derivative(u, repeated(s, or_zero=True)[..., None, :])
    return SVDResult(u, s, swapped(where(w[..., None, :] < 0, -u, u)))


@implements(np.linalg.svdvals)
@differentiable
def svdvals(x: Value) -> Value:
    """The falling singular values. dsᵢ = uᵢᵀ dx vᵢ, and equal ones share their gradient equally.

    >>> svdvals([[3.0, 0.0], [0.0, -4.0]])
    array([4., 3.])
    """
    return singular_values(matrices(x, "svdvals"))


@implements(np.linalg.qr)
def qr(a: Data, mode: str = "reduced") -> Any:
    """Q with orthonormal columns and an upper triangular R, with a = Q R. `mode` is "reduced", "complete" or "r".

    The gradient is refused unless the first min(m, n) columns of a are independent.

    >>> abs(qr([[3.0], [4.0]]).R)
    array([[5.]])
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr has no rule for mode={mode!r}. Use 'reduced', 'complete' or 'r'.")
    q, r = qr_factors(matrices(a, "qr"), "reduced" if mode == "r" else mode)
    return r if mode == "r" else QRResult(q, r)


@implements(np.linalg.cholesky)
@differentiable
def cholesky(a: Value, *, upper: bool = False) -> Value:
    """The lower triangular L with L Lᵀ = a or, with `upper`, the upper triangular U with Uᵀ U = a.

    Only that triangle of a is read, and only it gets a gradient.

    >>> cholesky([[4.0, 2.0], [2.0, 10.0]], upper=True)
    array([[2., 1.],
           [0., 3.]])
    """
    a = matrices(a, "cholesky", square=True)
    return swapped(linalg.cholesky(swapped(a))) if upper else linalg.cholesky(a)
