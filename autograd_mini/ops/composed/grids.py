"""Evenly spaced points, and slopes and running totals of values on a grid."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Value
from ..primitives.reductions import cumprod, cumsum
from ..primitives.shapes import asarray, astype, concatenate, reshape
from ..refusal import Refusal
from ..registry import implements
from ..values import Axis, is_recorded, real, value_of, violated
from .assembly import pad, read_only
from .axes import moveaxis
from .picking import take
from .statistics import diff


@implements(np.meshgrid)
def _meshgrid(*xs: Value, indexing: Any = "xy", sparse: bool = False, copy: bool = True) -> tuple[Value, ...]:
    grids = np.meshgrid(*(np.arange(np.size(x)) for x in xs), indexing=indexing, sparse=sparse)
    return tuple(take(x, grid) if copy else read_only(take(x, grid), x) for x, grid in zip(xs, grids))


def _end(x: Any) -> Any:
    return x if isinstance(x, float | int) else asarray(x)


@implements(np.linspace)
def _linspace(
    start: Value, stop: Value, num: int = 50, endpoint: bool = True, retstep: bool = False, *, axis: int = 0
) -> Any:
    span = _end(stop) - _end(start)
    steps, step = np.linspace(0, 1, num, endpoint, retstep=True)
    points = moveaxis(_end(start) + steps.astype(span.dtype).reshape((-1,) + (1,) * span.ndim) * span, 0, axis)
    return (points, span * float(step)) if retstep else points


@implements(np.geomspace)
def _geomspace(start: Value, stop: Value, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Value:
    if violated(_end(start) == 0) or violated(_end(stop) == 0):
        raise ValueError("A geometric sequence cannot start or stop at 0.")
    return moveaxis(_end(start) * np.exp(_linspace(0, np.log(_end(stop) / _end(start)), num, endpoint)), 0, axis)  # type: ignore[arg-type, no-any-return]


@implements(np.logspace)
def _logspace(
    start: Value, stop: Value, num: int = 50, endpoint: bool = True, base: Any = 10.0, *, axis: int = 0
) -> Value:
    level = 0 * _end(base)  # A base may have axes of its own, and the points go in front of those.
    return moveaxis(_end(base) ** _linspace(_end(start) + level, stop, num, endpoint), 0, axis)  # type: ignore[no-any-return]


@implements(np.ediff1d)
def _ediff1d(x: Value, to_end: Any = None, to_begin: Any = None) -> Value:
    steps = diff(reshape(x, -1))
    return concatenate([astype(part, steps.dtype) for part in (to_begin, steps, to_end) if part is not None], None)


@implements(np.unwrap)
def _unwrap(x: Value, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi) -> Value:
    if is_recorded(period):
        raise Refusal("np.unwrap", "a recorded period", "Write period * np.unwrap(x / period, period=1).")
    angles = value_of(x)
    return x + (np.unwrap(angles, value_of(discont), axis, period=value_of(period)) - angles)  # type: ignore[no-any-return]


def _running(accumulate: Callable[..., Value], start: float) -> Callable[..., Value]:
    def running(x: Value, *, axis: int | None = None, include_initial: bool = False) -> Value:
        if axis is None and x.ndim > 1:
            raise ValueError(f"Shape {x.shape} has several axes. Say which one, with axis=.")
        totals = accumulate(x, axis)
        if not include_initial:
            return totals
        return pad(totals, {axis or 0: (1, 0)}, constant_values=start)

    return running


implements(np.cumulative_sum)(_running(cumsum, 0))
implements(np.cumulative_prod)(_running(cumprod, 1))


@implements(np.gradient)
def _gradient(f: Value, *spacings: Any, axis: Axis = None, edge_order: int = 1) -> Value | tuple[Value, ...]:
    f = real(asarray(f))
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if len(spacings) < 2 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient takes one step, or a step or coordinates for each of {len(axes)} axes.")
    if edge_order not in (1, 2) or any(f.shape[i] <= edge_order for i in axes):
        raise ValueError(f"edge_order must be 1 or 2, and less than the length of each axis. The shape is {f.shape}.")
    slopes = [moveaxis(_slopes(moveaxis(f, i, -1), h, edge_order), -1, i) for i, h in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(f: Value, spacing: Any, edge_order: int) -> Value:
    """Along the last axis: at each point, the slope of the parabola through it and its neighbours."""
    spacing, n = real(asarray(spacing)), f.shape[-1]
    if spacing.shape not in ((), (n,)):
        raise ValueError(f"An axis of length {n} takes one step or {n} coordinates, not shape {spacing.shape}.")
    h = astype(diff(spacing) if spacing.ndim else spacing * np.ones(n - 1), f.dtype, copy=False)
    chords, widths = diff(f) / h, h[:-1] + h[1:]
    first, last = chords[..., :1], chords[..., -1:]
    if spacing.ndim:
        inner = (h[1:] * chords[..., :-1] + h[:-1] * chords[..., 1:]) / widths
    else:  # The point itself drops out, even if it is NaN.
        inner = (f[..., 2:] - f[..., :-2]) / widths
    if edge_order == 2:
        first = first - h[0] * (chords[..., 1:2] - first) / widths[0]
        last = last + h[-1] * (last - chords[..., -2:-1]) / widths[-1]
    return concatenate([first, inner, last], -1)  # type: ignore[no-any-return]
