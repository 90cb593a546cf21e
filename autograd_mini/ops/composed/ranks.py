"""Quantiles and partitions. NumPy says which ranks are wanted, and we read them from the sorted elements."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Value
from ..primitives.reductions import axes_of, count
from ..primitives.selection import where
from ..primitives.shapes import asarray, astype, reshape
from ..refusal import Refusal
from ..registry import implements
from ..values import Axis, example_of, is_recorded, possibly, value_of
from .axes import moveaxis
from .picking import sort, take_along_axis


def _between(ranked: Value, rank: Value) -> Value:
    """Each column of `ranked` at its own ranks, which may lie between two rows."""
    below, above = (take_along_axis(ranked, whole(rank).astype(np.intp), 0) for whole in (np.floor, np.ceil))
    part = (rank - np.floor(rank)).astype(ranked.dtype)
    return (1 - part) * below + part * where(part == 0, 0.0, above)  # type: ignore[no-any-return]


def _quantiles(numpys: Callable[..., Any], skips_nan: bool) -> Callable[..., Value]:
    def quantiles(x: Value, q: Any, axis: Axis = None, *, method: str = "linear", keepdims: bool = False) -> Value:
        if is_recorded(q):
            raise Refusal(f"np.{numpys.__name__}", "a recorded q", "Pass q.data, or use np.interp on np.sort(x).")
        x, q = asarray(x), value_of(q)
        axes, n = axes_of(x, axis), count(x, axis)
        if not n:
            raise ValueError(f"np.{numpys.__name__} needs at least one element, but got shape {x.shape}.")
        ranked = sort(reshape(moveaxis(x, axes, range(len(axes))), (n, x.size // n)), 0)  # NaN comes last.
        ranked = astype(ranked, numpys(np.zeros(1, x.dtype), example_of(q), method=method).dtype, copy=False)
        ranks = np.arange(n, dtype=np.float64)[:, None]
        if skips_nan:  # A column of nothing but NaN keeps its first.
            ranks = np.where(np.isnan(ranked) & (ranks > 0), np.nan, ranks)
        result = _between(ranked, numpys(ranks, q, axis=0, method=method).reshape(np.size(q), ranks.shape[1]))
        if not skips_nan and possibly(has_nan := np.isnan(ranked[-1])):
            result = where(has_nan, ranked[-1], result)
        shape = [1 if i in axes else m for i, m in enumerate(x.shape) if keepdims or i not in axes]
        return reshape(result, (*np.shape(q), *shape))[()]

    return implements(numpys)(quantiles)


_quantiles(np.quantile, skips_nan=False)
_quantiles(np.percentile, skips_nan=False)
_quantiles(np.nanpercentile, skips_nan=True)
_nanquantile = _quantiles(np.nanquantile, skips_nan=True)
implements(np.nanmedian)(lambda x, axis=None, *, keepdims=False: _nanquantile(x, 0.5, axis, keepdims=keepdims))


@implements(np.partition)
def _partition(x: Value, kth: Any, axis: int | None = -1, *, descending: bool = False) -> Value:
    x, axis = (reshape(x, -1), 0) if axis is None else (x, axis)
    # np.argpartition may choose another order than np.partition does.
    options: dict[str, Any] = {"descending": True} if descending else {}  # NumPy 2.5 has no such keyword.
    order = np.argsort(np.partition(value_of(x), kth, axis, **options), axis=axis, kind="stable")
    return take_along_axis(sort(x, axis), np.argsort(order, axis=axis), axis)


def _top_k(x: Value, k: int, *, axis: int | None = -1, mode: Any = "largest", sorted: bool = True) -> tuple[Value, Any]:
    x, axis = (reshape(x, -1), 0) if axis is None else (x, axis)
    _, indices = np.top_k(value_of(x), k, axis=axis, mode=mode, sorted=sorted)
    return take_along_axis(x, indices, axis), indices


if hasattr(np, "top_k"):  # NumPy 2.6 added it.
    implements(np.top_k)(_top_k)
