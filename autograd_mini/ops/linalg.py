"""What `np.linalg` has, under the same names."""

from .composed.matrices import dot, matrix_power, multi_dot
from .primitives.determinants import det
from .primitives.linalg import cholesky, inv, linear, matmul, slogdet, solve
from .primitives.norms import norm

__all__ = ["cholesky", "det", "dot", "inv", "linear", "matmul", "matrix_power", "multi_dot", "norm", "slogdet", "solve"]
