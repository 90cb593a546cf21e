"""Sums and maxima that keep their axis. NumPy starts its loop anew for each row, which is slow for many short ones."""

import numpy as np

from ...core import Value
from ..values import FLOATS, Axis


def _has_short_rows(x: Value, axis: Axis, longest: int) -> bool:
    """Whether `axis` runs along many short rows of a plain array. Compiled code has its own way with those."""
    if type(x) is not np.ndarray or x.size < 1024 or axis not in (-1, (-1,), x.ndim - 1):
        return False
    return x.shape[-1] <= longest and x.flags.c_contiguous and x.dtype in FLOATS


def sums(x: Value, axis: Axis) -> Value:
    if not _has_short_rows(x, axis, 128):  # Up to this length, NumPy does not add in pairs either.
        return np.add.reduce(x, axis, keepdims=True) if type(x) is np.ndarray else x.sum(axis=axis, keepdims=True)
    length = x.shape[-1]
    totals: Value = x.reshape(-1, length).dot(np.ones(length, x.dtype))
    return totals.reshape(*x.shape[:-1], 1)


def maxima(x: Value, axis: Axis) -> Value:
    if not _has_short_rows(x, axis, 64):
        return np.maximum.reduce(x, axis=axis, keepdims=True)
    tops: Value = np.maximum.reduce(x.reshape(-1, x.shape[-1]).T.copy())
    return tops.reshape(*x.shape[:-1], 1)
