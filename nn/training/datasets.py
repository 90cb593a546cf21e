"""Look at a whole data set before training starts, so that bad data is refused while nothing has changed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.core import history

from ..layers.embedding import Embedding
from ..losses.targets import as_target, plain
from ..module import Module


def checked(x: Any, d: Any, purpose: str) -> tuple[Any, Any]:
    """Inputs and targets as contiguous arrays, with a finite row for each sample."""
    given = {"inputs": x, "targets": d}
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
            raise ValueError(
                f"The {purpose} {name} have {found} in {_cell(given[name], place)}. Drop or fill that row."
            )
    if _are_reordered(given["inputs"], given["targets"], 0):
        raise ValueError(
            f"The {purpose} inputs and targets have the same index in different orders. To pair them by label, pass "
            "d.loc[x.index]. To pair them by position, pass d.to_numpy()."
        )
    return np.ascontiguousarray(x), np.ascontiguousarray(d)


def _cell(data: Any, place: Any) -> str:
    """A place by its position and, where pandas has others, by its labels."""
    parts = []
    for axis, (word, i) in enumerate(zip(("row", "column"), place.tolist() if len(place) <= 2 else place[:1])):
        label = data.axes[axis][i : i + 1].tolist()[0] if hasattr(data, "iloc") else i
        parts.append(f"{word} {i}" + (f" ({label!r})" if label != i else ""))
    return ", ".join(parts)


def _are_reordered(a: Any, b: Any, axis: int) -> bool:
    """Whether two pandas objects have the same labels along an axis, but in different orders."""
    if not all(hasattr(data, "iloc") and data.ndim > axis for data in (a, b)):
        return False
    mine, theirs = a.axes[axis], b.axes[axis]
    return not mine.equals(theirs) and set(mine) == set(theirs)


def check_columns(training: Sequence[Any], validation: Sequence[Any]) -> None:
    for name, symbol, ours, theirs in zip(("inputs", "targets"), "xd", training, validation):
        first, second = (list(getattr(frame, "columns", ())) for frame in (ours, theirs))
        if first != second and set(first) == set(second):
            raise ValueError(
                f"The validation {name} have their columns in another order. Select them with frame[{symbol}.columns]."
            )


def refuse_broadcast(y: Any, d: Any, error: ag.Tensor) -> None:
    """In a user's loss, (N, 1) against (N,) compares every prediction with every target, and learns their mean."""
    n = len(d)
    if n == 1 or not isinstance(y, ag.Tensor) or (n, 1) not in (y.shape, d.shape):
        return
    # The column must have been one from the start. One that the loss made itself, with [:, None], is meant.
    mistakes = [{(True, (n, 1)), (False, (n,))}] * (y.shape == (n, 1)) + [{(True, (n,)), (False, (n, 1))}] * (
        d.shape == (n, 1)
    )
    from_model = {y.current().node}
    for node in history(error.current().node, since=y.current().node.order + 1):
        shapes = {(parent in from_model, np.shape(x)) for parent, x in zip(node.parents, node.args)}
        from_model.update([node] * any(is_ours for is_ours, _ in shapes))
        if node.value.shape == (n, n) and shapes in mistakes:
            raise ValueError(
                f"The loss broadcasts a column of shape ({n}, 1) against a vector of shape ({n},), so it "
                "compares each prediction with all targets. Give both one shape, as with y.ravel() and "
                "d.ravel(). If all pairs are meant, make a row with [None, :]."
            )


def is_built_in(loss: Callable[..., Any]) -> bool:
    return getattr(loss, "__module__", "").partition(".")[0] == "nn"


def _takes_one_feature(module: Module) -> bool:
    is_table = isinstance(module, Embedding)  # Its input is one integer a sample, whatever its weight's shape.
    return not is_table and getattr(getattr(module, "weight", None), "shape", ())[1:] == (1,)


def try_targets(model: Module, loss: Callable[[Any, Any], Any], x: Any, d: Any, batch_size: int) -> None:
    """Let the loss see every target, beside copies of one prediction. It names any row that it will not take."""
    if x.ndim == 1 and any(map(_takes_one_feature, model.modules()[:2])):
        raise ValueError(f"The inputs have shape {x.shape}. For one feature a sample, pass np.reshape(x, (-1, 1)).")
    if not is_built_in(getattr(loss, "func", loss)):
        return  # The user's own loss may count its calls, and we cannot know what it wants.
    with ag.no_grad(), np.errstate(all="ignore"):
        y = model(x[:batch_size])
        if not isinstance(y, ag.Tensor) or y.shape[:1] != x[:batch_size].shape[:1]:
            return
        rows = max(2, 2**22 // y[0].size)
        for start in range(0, len(d), rows):
            targets = d[start : start + rows]
            try:
                loss(ag.broadcast_to(y[0], (len(targets), *y.shape[1:])), targets)
            except ValueError as error:
                raise (ValueError(f"Counting from row {start}: {error}") if start else error) from None
