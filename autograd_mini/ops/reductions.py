"""Ops that reduce along axes."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..dispatch import differentiable, implements
from ..tape import primitive
from ..values import Value
from .selection import where

Axis: TypeAlias = int | tuple[int, ...] | None


def axes_of(x: Value, axis: Axis) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def kept(reduced: Value, x: Value, axis: Axis) -> Value:
    """A reduction of `x`, shaped so that it broadcasts against `x`."""
    if axis is None or reduced.ndim == x.ndim:
        return reduced
    axes = axes_of(x, axis)
    return reduced.reshape(tuple(1 if i in axes else n for i, n in enumerate(x.shape)))


def _spread(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return np.broadcast_to(kept(g, x, axis), x.shape)


def _spread_evenly(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    return _spread(g / math.prod(x.shape[i] for i in axes_of(x, axis)), out, x, axis, keepdims)


def _to_the_winners(g: Value, out: Value, x: Value, axis: Axis, keepdims: bool) -> Value:
    wins = (x == kept(out, x, axis)) | (x != x)
    return where(wins, kept(g, x, axis) / wins.astype(x.dtype).sum(axis=axis, keepdims=True), 0.0)


_sum = primitive(lambda x, **options: x.sum(**options), _spread, name="sum", routing=True)
_mean = primitive(lambda x, **options: x.mean(**options), _spread_evenly, name="mean", routing=True)
_max = primitive(
    lambda x, **options: x.max(**options),
    _to_the_winners,
    name="max",
    selecting=True,
    formula=lambda g, out, x, **options: g * (x == out),
)


@implements(np.sum)
@differentiable
def sum(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """Σ x, over all elements or along some axes."""
    return _sum(x, axis=axis, keepdims=keepdims)


@implements(np.mean)
@differentiable
def mean(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """Σ x / n, over all elements or along some axes."""
    return _mean(x, axis=axis, keepdims=keepdims)


@implements(np.max, np.amax)
@differentiable
def max(x: Value, axis: Axis = None, *, keepdims: bool = False) -> Value:
    """The largest element. Ties share the gradient equally."""
    return _max(x, axis=axis, keepdims=keepdims)
