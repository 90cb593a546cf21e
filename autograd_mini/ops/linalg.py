"""What `np.linalg` has, under the same names, and SciPy's triangular solves."""

from .composed.decompositions import cholesky, eigh, eigvalsh, qr, svd, svdvals
from .composed.matrices import dot, matrix_power, multi_dot
from .composed.systems import cho_solve, cond, lstsq, pinv, solve_triangular
from .primitives.determinants import det
from .primitives.linalg import inv, linear, matmul, slogdet, solve
from .primitives.norms import norm

__all__ = [
    "cho_solve", "cholesky", "cond", "det", "dot", "eigh", "eigvalsh", "inv", "linear", "lstsq", "matmul",
    "matrix_power", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "solve_triangular", "svd", "svdvals",
]  # fmt: skip
