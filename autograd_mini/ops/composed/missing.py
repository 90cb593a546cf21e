"""Reductions that skip NaN. A skipped element gets gradient 0."""

from typing import Any

import numpy as np

from ...core import Value
from ..primitives import reductions, selection, spreads
from ..primitives.reductions import filled, mask_for
from ..primitives.shapes import asarray
from ..registry import differentiable, implements
from ..values import Axis, Data


def _present(x: Value, where: Data = True) -> Value:
    return ~np.isnan(x) if where is True else ~np.isnan(x) & mask_for(x, where)


@implements(np.nansum)
@differentiable
def nansum(
    x: Value,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Data | None = None,
    where: Data = True,
) -> Value:
    """The sum of the elements that are not NaN."""
    x = asarray(x)
    return reductions.sum(x, axis, dtype, keepdims=keepdims, initial=initial, where=_present(x, where))


@implements(np.nanmean)
@differentiable
def nanmean(x: Value, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False, where: Data = True) -> Value:
    """The mean of the elements that are not NaN."""
    x = asarray(x)
    return reductions.mean(x, axis, dtype, keepdims=keepdims, where=_present(x, where))


@implements(np.nanprod)
def _nanprod(x: Value, axis: Axis = None, *, keepdims: bool = False, initial: Any = None, where: Data = True) -> Value:
    return reductions.prod(x, axis, keepdims=keepdims, initial=initial, where=_present(x, where))


def _extreme(best: Any, worst: float) -> Any:
    def reduce(
        x: Value, axis: Axis = None, *, keepdims: bool = False, initial: Any = None, where: Data = True
    ) -> Value:
        present = _present(x)
        result: Value = best(filled(x, present, worst), axis, keepdims=keepdims, initial=initial, where=where)
        if initial is not None:
            return result
        any_present = present.any(axis=axis, keepdims=keepdims)  # type: ignore[call-overload]
        return selection.where(any_present, result, np.nan)

    return reduce


def _spread(spread: Any) -> Any:
    def reduce(
        x: Value,
        axis: Axis = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Data = True,
        correction: Any = None,
    ) -> Value:
        present = _present(x, where)
        result: Value = spread(x, axis, ddof=ddof, keepdims=keepdims, where=present, correction=correction)
        count = present.sum(axis=axis, keepdims=keepdims)  # type: ignore[call-overload]
        return selection.where(count > (correction or ddof), result, np.nan)

    return reduce


implements(np.nanmax)(_extreme(reductions.max, -np.inf))
implements(np.nanmin)(_extreme(reductions.min, np.inf))
implements(np.nanvar)(_spread(spreads.var))
implements(np.nanstd)(_spread(spreads.std))
implements(np.nancumsum)(lambda x, axis=None: reductions.cumsum(filled(x, _present(x), 0), axis))
implements(np.nancumprod)(lambda x, axis=None: reductions.cumprod(filled(x, _present(x), 1), axis))
