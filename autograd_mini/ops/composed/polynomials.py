"""Polynomials. As in NumPy's `polyval`, the coefficient of the highest power comes first."""

import numpy as np

from ...core import Value
from ..primitives.shapes import asarray, stack
from ..registry import differentiable, implements
from ..values import real
from .assembly import pad
from .axes import atleast_1d
from .systems import lstsq


@implements(np.polyval)
@differentiable
def polyval(p: Value, x: Value) -> Value:
    """p[0] xⁿ + p[1] xⁿ⁻¹ + … + p[n]."""
    x = asarray(x)
    total = np.zeros(x.shape, x.dtype)
    for coefficient in asarray(p):
        total = total * x + coefficient
    return total


@implements(np.polyadd)
def _polyadd(p: Value, q: Value) -> Value:
    p, q = atleast_1d(p), atleast_1d(q)
    n = max(len(p), len(q))
    return pad(p, (n - len(p), 0)) + pad(q, (n - len(q), 0))


implements(np.polysub)(lambda p, q: _polyadd(p, -asarray(q)))


@implements(np.polyder)
def _polyder(p: Value, m: int = 1) -> Value:
    if m < 0:
        raise ValueError(f"m must be 0 or more, not {m}.")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1, dtype=p.dtype)
    return p


@implements(np.vander)
def _vander(x: Value, N: int | None = None, increasing: bool = False) -> Value:
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, not shape {x.shape}.")
    n = len(x) if N is None else N
    powers = [x**k for k in range(n)]
    return stack(powers if increasing else powers[::-1], 1) if n else x[:, None][:, :0]


@implements(np.polyfit)
def _polyfit(x: Value, y: Value, deg: int, *, w: Value | None = None) -> Value:
    x, y = real(asarray(x)), real(asarray(y))
    powers = _vander(x, deg + 1)
    if w is not None:
        w = asarray(w)
        powers, y = powers * w[:, None], (y.T * w).T
    # Powers differ hugely in size. So each column is scaled to length 1, as in NumPy.
    scale = np.sqrt((powers * powers).sum(axis=0))
    return (lstsq(powers / scale, y)[0].T / scale).T  # type: ignore[no-any-return]
