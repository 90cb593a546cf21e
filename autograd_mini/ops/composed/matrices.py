"""Products and powers of matrices, all by `matmul`."""

import itertools
import math
import operator
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...core import Value
from ..primitives.arithmetic import multiply
from ..primitives.linalg import as_rows, inv, matmul, swapped
from ..primitives.selection import where
from ..primitives.shapes import asarray
from ..registry import binary, differentiable, implements


@implements(np.dot)
@binary
def dot(a: Value, b: Value) -> Value:
    """NumPy's `dot`: a sum over the last axis of `a` and the second to last of `b`."""
    a, b = asarray(a), asarray(b)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    if b.ndim <= 2:
        return matmul(a, b)
    if a.ndim >= 2:
        message = "NumPy has deprecated dot for a.ndim >= 2 and b.ndim > 2. Write np.tensordot(a, b, axes=[-1, -2])."
        warnings.warn(message, DeprecationWarning, skip_file_prefixes=(str(Path(__file__).parents[2]),))
    columns = as_rows(swapped(b)).T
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
    return half @ half @ a if n % 2 else half @ half  # type: ignore[no-any-return]
