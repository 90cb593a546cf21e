"""Put a model back as it was: after a trial run, and after training has diverged."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import autograd_mini as ag

from ..module import Module
from ..optimizers import Optimizer
from ..ownership import running_state

ADVICE = (
    "Training diverged, and the model has finite weights from an earlier step. Lower the learning rate, or scale the "
    "inputs."
)


@contextmanager
def state_kept(model: Module) -> Iterator[None]:
    """For a run of the model that the hand-written loop would not make."""
    saved = _state_of(model)
    try:
        yield
    finally:
        _restore(saved)


@contextmanager
def kept_finite(model: Module, optimizer: Optimizer) -> Iterator[None]:
    """A step refuses NaN, but it can still overflow, and so can a running mean. Then go back to what we had before."""
    state = _state_of(model)
    saved = state | {t: t.data.copy() for group in optimizer.groups for t in group}
    try:
        yield
    except FloatingPointError as error:
        raise FloatingPointError(f"{ADVICE} {error}") from None
    finally:
        overflowed = not all(_is_finite(p.data) for p in optimizer.params)
        # A mask may hold −inf from the start.
        overflowed |= any(not _is_finite(_value(t)) and _is_finite(before) for t, before in state.items())
        if overflowed:
            _restore(saved)
    if overflowed:
        raise FloatingPointError(ADVICE)


def _state_of(model: Module) -> dict[ag.Tensor, Any]:
    return {t: _value(t) for t in running_state(model)}


def _value(t: ag.Tensor) -> Any:
    return t.current().snapshot  # It never changes, so it needs no copy.


def _is_finite(value: Any) -> bool:
    return bool(np.isfinite(value).all())


def _restore(saved: dict[ag.Tensor, Any]) -> None:
    for t, value in saved.items():
        if _value(t) is not value:
            t.data = value
