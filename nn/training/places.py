"""Where the data lives. That decides how `fit` checks it, and which trainer runs the epochs."""

from typing import Any, Protocol

from autograd_mini.jit.device.arrays import is_on_device

from ..module import Module
from . import datasets
from .large.rows import Rows, is_outside_memory
from .steps import Loss
from .trainers import HostTrainer, Pair, Trainer
lazy from .device import OnDevice
lazy from .large import checks
lazy from .large.trainer import PieceTrainer

TRIED_AT_ONCE = 2**18  # Outputs. A loss makes several arrays of that size.


class Place(Protocol):
    def checked(self, x: Any, d: Any, purpose: str) -> Pair:
        """Inputs and targets as this place's arrays, with a finite row for each sample."""

    def try_targets(self, model: Module, loss: Loss, x: Any, d: Any, batch_size: int) -> None:
        """Let the loss see every target. It names any row that it will not take."""

    def trainer(self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any]) -> Trainer: ...


def place_of(x: Any, batch_size: int | None, shuffle: bool) -> Place:
    """The training inputs decide."""
    if not is_on_device(x):
        return OnHost(batch_size, shuffle)
    return OnDevice(x)


class OnHost:
    """In memory, or in files. How a file is best read depends on the batches that will be wanted."""

    def __init__(self, batch_size: int | None, shuffle: bool) -> None:
        self.batch_size, self.shuffle = batch_size, shuffle

    def checked(self, x: Any, d: Any, purpose: str) -> Pair:
        for name, array in (("inputs", x), ("targets", d)):
            if is_on_device(array):
                raise ValueError(
                    f"The {purpose} {name} are on {array.device}, but fit trains where x is, and x is on the CPU. "
                    "Move x to that device, or copy all the data to the CPU."
                )
        if is_outside_memory(x) or is_outside_memory(d):
            return checks.checked(x, d, purpose, self.batch_size, self.shuffle)
        return datasets.checked(x, d, purpose)

    def try_targets(self, model: Module, loss: Loss, x: Any, d: Any, batch_size: int) -> None:
        if (y := datasets.one_prediction(model, loss, x[:batch_size], x.shape)) is not None:
            rows = datasets.rows_to_try(y, TRIED_AT_ONCE)
            for start in range(0, len(d), rows):
                datasets.try_rows(d[start : start + rows], y=y, loss=loss, start=start)

    def trainer(self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any]) -> Trainer:
        is_in_pieces = any(isinstance(rows, Rows) for rows in (*data, *(held_out or ())))
        return (PieceTrainer if is_in_pieces else HostTrainer)(data, held_out, batch_size, shared)
