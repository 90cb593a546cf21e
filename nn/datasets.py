"""Look at a whole data set before training starts, so that bad data is refused while nothing has changed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_mini as ag

from .module import Module
from .targets import as_target, plain


def checked(x: Any, d: Any, purpose: str) -> tuple[Any, Any]:
    """Inputs and targets as contiguous arrays, with a finite row for each sample."""
    x, d = plain(ag.asarray(x)), plain(as_target(d))
    if not x.ndim or not d.ndim or len(x) != len(d) or not len(x):
        raise ValueError(
            f"The {purpose} inputs have shape {x.shape} and the targets {d.shape}. Each needs one row a sample, "
            "and at least one."
        )
    for name, array in (("inputs", x), ("targets", d)):
        if not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0]
            found = "NaN" if np.isnan(array[tuple(place)]) else "infinity"
            column = f", column {place[1]}" if array.ndim == 2 else ""
            raise ValueError(f"The {purpose} {name} have {found} in row {place[0]}{column}. Drop or fill that row.")
    return np.ascontiguousarray(x), np.ascontiguousarray(d)


def try_targets(model: Module, loss: Callable[[Any, Any], Any], x: Any, d: Any) -> None:
    """Let the loss see every target, beside copies of one prediction. It names any row that it will not take."""
    if x.ndim == 1 and any(getattr(part, "weight", np.empty(())).shape[1:] == (1,) for part in model.modules()[:2]):
        raise ValueError(f"The inputs have shape {x.shape}. For one feature a sample, pass x.reshape(-1, 1).")
    if getattr(loss, "func", loss).__module__.partition(".")[0] != "nn":
        return  # The user's own loss may count its calls, and we cannot know what it wants.
    with ag.no_grad(), np.errstate(all="ignore"):
        y = model(x[:2])
        if not isinstance(y, ag.Tensor) or y.shape[:1] != x[:2].shape[:1]:
            return
        rows = max(2, 2**22 // y[0].size)
        for start in range(0, len(d), rows):
            targets = d[start : start + rows]
            try:
                loss(ag.broadcast_to(y[0], (len(targets), *y.shape[1:])), targets)
            except ValueError as error:
                raise (ValueError(f"Counting from row {start}: {error}") if start else error) from None
