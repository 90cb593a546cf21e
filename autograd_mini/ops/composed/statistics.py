"""Averages, differences and interpolation."""

from typing import Any

import numpy as np

from ...core import Value
from ..primitives import reductions
from ..primitives.indexing import along, frozen, getitem, scatter_add
from ..primitives.reductions import axes_of, count
from ..primitives.selection import maximum, where
from ..primitives.shapes import asarray, astype, broadcast_to, concatenate, reshape
from ..primitives.spreads import centred, degrees_of_freedom
from ..registry import differentiable, implements
from ..values import Axis, possibly, real, value_of, violated
from .axes import atleast_2d, moveaxis
from .picking import sort


@differentiable
def average(x: Value, axis: Axis = None, weights: Value | None = None, *, keepdims: bool = False) -> Value:
    """Σ w x / Σ w. The weights have the shape of `x`, or one for each element along `axis`."""
    if weights is None:
        return reductions.mean(x, axis, keepdims=keepdims)
    x, w = asarray(x), asarray(weights)
    if w.shape != x.shape:
        if not isinstance(axis, int) or w.shape != (x.shape[axis],):
            raise ValueError(f"Weights of shape {w.shape} do not fit shape {x.shape} along axis={axis}.")
        w = reshape(w, [-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])
    total = reductions.sum(w, axis, keepdims=keepdims)
    if violated(total == 0):
        raise ZeroDivisionError("The weights sum to 0, so they give no average.")
    return reductions.sum(x * w, axis, keepdims=keepdims) / total


@implements(np.average)
def _numpy_average(
    x: Value, axis: Axis = None, weights: Value | None = None, returned: bool = False, *, keepdims: bool = False
) -> Value | tuple[Value, Value]:
    result = average(x, axis, weights, keepdims=keepdims)
    if not returned:
        return result
    w = np.ones(np.shape(x), result.dtype) if weights is None else astype(weights, result.dtype)
    total = reductions.sum(w, axis, keepdims=keepdims) if w.shape == np.shape(x) else reductions.sum(w)
    return result, total + np.zeros(result.shape, result.dtype)


@implements(np.median)
@differentiable
def median(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """The middle element, or the mean of the middle two."""
    x = asarray(x)
    axes, n = axes_of(x, axis), count(x, axis)
    moved = moveaxis(x, axes, range(len(axes)))
    ranked = sort(reshape(moved, (n, *moved.shape[len(axes) :])), 0)
    middle = reductions.mean(ranked[(n - 1) // 2 : n // 2 + 1], 0)
    if n and possibly(has_nan := np.isnan(ranked[-1])):
        middle = where(has_nan, ranked[-1], middle)
    return reshape(middle, [1 if i in axes else m for i, m in enumerate(x.shape)]) if keepdims else middle


@implements(np.ptp)
@differentiable
def ptp(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """The largest element minus the smallest."""
    return reductions.max(x, axis, keepdims=keepdims) - reductions.min(x, axis, keepdims=keepdims)


def _minmax(x: Value, axis: Axis = None, *, keepdims: bool = False) -> tuple[Value, Value]:
    return reductions.min(x, axis, keepdims=keepdims), reductions.max(x, axis, keepdims=keepdims)


if hasattr(np, "minmax"):  # NumPy 2.6 added it.
    implements(np.minmax)(_minmax)


@implements(np.cov)
@differentiable
def cov(
    x: Value,
    y: Value | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Value | None = None,
    aweights: Value | None = None,
) -> Value:
    """The covariance matrix of the variables in x and y. As in NumPy, each row is one, unless `rowvar` is false.

    `fweights` says how often each observation was made, and `aweights` how much it counts.
    """
    parts = [_variables(part, rowvar) for part in (x, y) if part is not None]
    x, ddof = parts[0] if y is None else concatenate(parts), (not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        x = centred(x, -1)
        matrix = x @ x.T / degrees_of_freedom(x, -1, ddof)
    else:
        often, weight = _weights(fweights, x, "fweights"), _weights(aweights, x, "aweights")
        if violated(often != np.rint(often)):
            raise TypeError("fweights are counts, so they must be whole numbers. For others, use aweights.")
        w = often * weight
        x = x - average(x, 1, w, keepdims=True)
        matrix = (x * w) @ x.T / maximum(w.sum() - ddof * (w * weight).sum() / w.sum(), 0.0)
    return matrix[0, 0] if len(matrix) == 1 else matrix  # type: ignore[no-any-return]


def _variables(x: Value, rowvar: bool) -> Value:
    x = asarray(x)
    if x.ndim > 2:
        raise ValueError(f"cov takes a vector or a matrix, not shape {x.shape}.")
    return atleast_2d(x if rowvar else x.T)


def _weights(given: Value | None, x: Value, name: str) -> Value:
    w = np.ones(x.shape[1], real(x).dtype) if given is None else real(asarray(given))
    if w.shape != x.shape[1:] or violated(w < 0):
        raise ValueError(f"{name} must hold one number, 0 or more, for each of the {x.shape[1]} observations.")
    return w


@implements(np.corrcoef)
def _corrcoef(x: Value, y: Value | None = None, rowvar: bool = True) -> Value:
    matrix = cov(x, y, rowvar)
    if not matrix.ndim:
        return matrix / matrix
    spread = np.sqrt(np.diagonal(matrix))
    r: Value = matrix / spread[:, None] / spread
    # Rounding may pass ±1. Clipping r itself would cut its derivatives there.
    return r - (value_of(r) - np.clip(value_of(r), -1, 1))  # type: ignore[no-any-return]


@implements(np.bincount)
def _bincount(bins: Any, weights: Value | None = None, minlength: int = 0) -> Value:
    shape = np.bincount(value_of(bins), minlength=minlength).shape
    if weights is None or np.shape(weights) != np.shape(bins):
        raise ValueError(f"bincount needs one weight for each of the {len(bins)} elements.")
    return scatter_add(astype(weights, np.float64), indices=(frozen(bins),), shape=shape)


@implements(np.diff)
@differentiable
def diff(x: Value, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    """x[i + 1] − x[i] along an axis, taken n times.

    >>> diff([1.0, 4.0, 9.0])
    array([3., 5.])
    """
    x = asarray(x)
    if n < 0:
        raise ValueError(f"n must be 0 or more, not {n}.")
    if n and (prepend is not None or append is not None):
        edge = [1 if i == axis % x.ndim else m for i, m in enumerate(x.shape)]
        ends = [
            np.result_type(x.dtype, end).type(end) if type(end) in (int, float) else end for end in (prepend, append)
        ]
        parts = [asarray(part) for part in (ends[0], x, ends[1]) if part is not None]
        x = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        x = x[along(axis, x.ndim, slice(1, None))] - x[along(axis, x.ndim, slice(-1))]
    return x


@implements(np.trapezoid)
@differentiable
def trapezoid(y: Value, x: Value | None = None, dx: Value | float = 1.0, axis: int = -1) -> Value:
    """The integral of y along an axis by the trapezoid rule, at the points x or at steps of dx."""
    y = moveaxis(real(asarray(y)), axis, -1)
    if x is not None:
        x = real(asarray(x))
        dx = diff(x if x.ndim == 1 else moveaxis(x, axis, -1))
    return reductions.sum(dx * (y[..., 1:] + y[..., :-1]) / 2, -1)


@implements(np.interp)
@differentiable
def interp(x: Value, xp: Value, fp: Value, left: Any = None, right: Any = None, period: Any = None) -> Value:
    """The value at x of the straight lines through the points (xp, fp). xp must rise.

    Beyond the points it is level, or `left` and `right`. With a `period`, the points repeat.
    """
    x, xp, fp = (real(asarray(part)) for part in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError(f"xp and fp must be vectors of the same length, 1 or more, not {xp.shape} and {fp.shape}.")
    if period is not None:
        if violated(period == 0):
            raise ValueError("The period must not be 0.")
        period = abs(period)
        order = np.argsort(xp % period)
        x, xp, fp = x % period, getitem(xp % period, order), getitem(fp, order)
        return interp(x, concatenate([xp[-1:] - period, xp, xp[:1] + period]), concatenate([fp[-1:], fp, fp[:1]]))  # type: ignore[no-any-return]
    last, left, right = len(xp) - 1, fp[0] if left is None else left, fp[-1] if right is None else right
    i = np.minimum(np.maximum(np.searchsorted(xp, x, side="right"), 1), last)
    x0, x1, f0, f1 = getitem(xp, i - 1), getitem(xp, i), getitem(fp, i - 1), getitem(fp, i)
    is_jump = x1 == x0  # Only at an end, where the later point counts.
    inside = where(is_jump, f1, f0 + (f1 - f0) * ((x - x0) / where(is_jump, 1.0, x1 - x0)))
    if possibly(is_endless := np.isinf(f0) | np.isinf(f1)):  # The formula would take ∞ from ∞, or multiply it by 0.
        at_point = where(x == x1, f1, where(x == x0, f0, f0 + f1))
        inside = where(is_endless, at_point, inside)
    return where(x < xp[0], left, where(x > xp[-1], right, where(np.isnan(x) & (last > 0), x, inside)))  # type: ignore[no-any-return]
