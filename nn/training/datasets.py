"""Look at a whole data set before training starts, so that bad data is refused while nothing has changed."""

import bisect
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.core import history

from ..layers.embedding import Embedding
from ..losses.targets import as_target, plain
from ..module import Module

ROW_NUMBER = re.compile(r"(?<=\b[Rr]ow )\d+")  # in the errors of our own losses


def checked(x: Any, d: Any, purpose: str) -> tuple[Any, Any]:
    """Inputs and targets as contiguous arrays, with a finite row for each sample."""
    given = {"inputs": x, "targets": d}
    x, d = plain(ag.asarray(x)), plain(as_target(d))
    check_shapes(x.shape, d.shape, purpose)
    for name, array in (("inputs", x), ("targets", d)):
        check_finite(array, f"{purpose} {name}", given[name])
    if _are_reordered(given["inputs"], given["targets"], 0):
        raise ValueError(
            f"The {purpose} inputs and targets have the same index in different orders. To pair them by label, pass "
            "d.loc[x.index]. To pair them by position, pass d.to_numpy()."
        )
    return np.ascontiguousarray(x), np.ascontiguousarray(d)


def check_shapes(x: tuple[int, ...], d: tuple[int, ...], purpose: str) -> None:
    if not x or not d or x[0] != d[0] or not x[0]:
        raise ValueError(
            f"The {purpose} inputs have shape {x} and the targets {d}. Each needs one row a sample, and at least one."
        )


def check_finite(rows: Any, what: str, given: Any = None, start: int = 0) -> None:
    """`rows` are those of the user's `given`, from row `start` on."""
    if not (is_finite := np.isfinite(rows)).all():
        place = np.array(np.unravel_index(is_finite.argmin(), rows.shape))
        found = "NaN" if np.isnan(rows[tuple(place)]) else "infinity"
        place[0] += start
        raise ValueError(f"The {what} have {found} in {_cell(given, place)}. Drop or fill that row.")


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


def one_prediction(model: Module, loss: Callable[[Any, Any], Any], batch: Any, shape: tuple[int, ...]) -> Any:
    """One sample's output, to try the targets with, or None if they cannot be. `shape` is that of all inputs."""
    if len(shape) == 1 and any(map(_takes_one_feature, model.modules()[:2])):
        raise ValueError(f"The inputs have shape {shape}. For one feature a sample, pass np.reshape(x, (-1, 1)).")
    if not is_built_in(getattr(loss, "func", loss)):
        return None  # The user's own loss may count its calls, and we cannot know what it wants.
    with ag.no_grad(), np.errstate(all="ignore"):
        y = model(batch)
        return y[0] if isinstance(y, ag.Tensor) and y.shape[:1] == batch.shape[:1] else None


def rows_to_try(y: ag.Tensor, outputs: int = 2**22) -> int:
    return max(2, outputs // y.size)


def try_rows(d: Any, *, y: ag.Tensor, loss: Callable[[Any, Any], Any], start: int = 0) -> float:
    """Let the loss see these targets, beside copies of one prediction. It names any row that it will not take."""

    def complaint(count: int) -> str:
        try:
            with ag.no_grad(), np.errstate(all="ignore"):
                loss(ag.broadcast_to(y, (count, *y.shape)), d if count == len(d) else d[:count])
        except ValueError as error:
            if count == len(d) and not ROW_NUMBER.search(str(error)):
                raise
            return str(error) if ROW_NUMBER.search(str(error)) else ""
        return ""

    if complaint(len(d)):
        # The loss counts from the first row that it is given, and counts each step of a sequence as a row.
        row = bisect.bisect_left(range(1, len(d) + 1), True, key=lambda count: bool(complaint(count)))
        raise ValueError(ROW_NUMBER.sub(str(start + row), complaint(row + 1), count=1))
    return 0.0
