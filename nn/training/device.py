"""Data on a GPU or another device: it is checked there, and the training runs there."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.jit.device.arrays import Array, is_on_device
from autograd_mini.jit.device.libraries import device_of
from autograd_mini.jit.device.looping import EXAMPLES, RowLoop
from autograd_mini.jit.device.resident import Resident

from ..losses.targets import as_target, plain
from ..module import Module
from . import datasets, rollback
from .steps import Loss, in_modes, learn, measure
from .trainers import Pair, Trainer, warn

CHECKED_AT_ONCE = 2**26  # Elements. The test for NaN needs a byte for each.
DTYPES = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 float32 float64"


class OnDevice:
    def __init__(self, x: Array) -> None:
        self.device = device_of(x)
        if not self.device.has_int64:
            raise ValueError(f"The device {self.device} has no int64, which fit needs. Copy the data to the CPU.")

    def checked(self, x: Any, d: Any, purpose: str) -> Pair:
        with self.device.active():
            x, d = self._here(x, f"{purpose} inputs"), self._here(d, f"{purpose} targets")
            datasets.check_shapes(tuple(x.shape), tuple(d.shape), purpose)
            self._check_finite(x, f"{purpose} inputs")
            self._check_finite(d, f"{purpose} targets")
        return x, d

    def _here(self, array: Any, what: str) -> Array:
        """What is on the CPU, such as a list of labels, follows x to its device."""
        device = self.device
        if not device.holds(array):
            if is_on_device(array):
                raise ValueError(
                    f"fit trains where x is, on {device}, but the {what} are on {device_of(array)}. Move them there."
                )
            values = plain(as_target(array) if what.endswith("targets") else ag.asarray(array))
            datasets.check_finite(values, what, array)
            return device.put(values)
        if not any(array.dtype == getattr(device.xp, name) for name in DTYPES.split() if hasattr(device.xp, name)):
            raise TypeError(f"The {what} have the dtype {array.dtype}, which fit cannot use. Convert them to float32.")
        return device.adopt(array)

    def _check_finite(self, array: Array, what: str) -> None:
        xp, count = self.device.xp, array.shape[0]
        size = max(1, CHECKED_AT_ONCE // max(1, math.prod(array.shape[1:])))
        for start in range(0, count, size) if xp.isdtype(array.dtype, "real floating") else ():
            part = array[start : min(start + size, count), ...]
            if not xp.all(is_finite := xp.isfinite(part)):
                is_good = self.device.get(xp.all(xp.reshape(is_finite, (part.shape[0], -1)), axis=1))
                row = int(is_good.argmin())
                datasets.check_finite(self.device.get(part[row : row + 1, ...]), what, start=start + row)

    def try_targets(self, model: Module, loss: Loss, x: Array, d: Array, batch_size: int) -> None:
        count = x.shape[0]
        with self.device.active():
            examples = self.device.get(x[: min(batch_size, EXAMPLES, count), ...])
            resident = Resident(self.device)
        batch = np.resize(examples, (min(batch_size, count), *examples.shape[1:]))
        if (y := datasets.one_prediction(model, loss, batch, tuple(x.shape))) is None:
            return

        def name_the_row(rows: Any, targets: Any) -> float:
            return datasets.try_rows(targets, y=y, loss=loss, start=int(rows[0]))

        loop, size = (
            RowLoop(datasets.try_rows, [d], {"y": y, "loss": loss}, resident, name_the_row),
            datasets.rows_to_try(y),
        )
        for start in range(0, count, size):
            loop(np.arange(start, min(start + size, count))[None])

    def trainer(self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any]) -> Trainer:
        with self.device.active():
            return DeviceTrainer(data, held_out, batch_size, shared, Resident(self.device))


class DeviceTrainer(Trainer):
    """The weights and the optimizer's state stay on the device until `hand_back`."""

    def __init__(
        self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any], resident: Resident
    ) -> None:
        super().__init__(data, held_out, batch_size, shared | {"samples": float(data[0].shape[0])})
        self.resident, self.has_warned = resident, False
        self.loop = RowLoop(learn, data, self.shared, resident, self._learn_on_host)
        judge = {"model": self.model, "loss": self.loss}
        self.errors = RowLoop(measure, held_out or (), judge, resident, self._measure_on_host)

    @contextmanager
    def running(self) -> Iterator[None]:
        # Every program is tried now, so that an op which the device lacks is refused while nothing has changed.
        for count in filter(None, [self.batch_size, self.samples % self.batch_size]):
            self.loop.prepare(np.arange(count))
        with in_modes(self.model, False):
            parts = list(self.held_out_parts())
            for rows in parts[:1] + parts[-1:]:
                self.errors.prepare(np.array(rows))
        try:
            yield
        finally:
            self.hand_back()
            # The loops and this trainer point at each other, and the device's memory should not wait for the collector.
            del self.loop, self.errors

    def hand_back(self) -> None:
        self.resident.hand_back()
        self.optimizer.zero_grad()  # The gradients are not brought back, and older ones would mislead.

    def steps(self, batches: Any) -> Any:
        return self.loop(batches)

    def held_out_loss(self, rows: range) -> float:
        return float(self.errors(np.arange(rows.start, rows.stop)[None])[0])

    def _learn_on_host(self, rows: Any, x: Any, d: Any) -> float:
        with rollback.kept_finite(self.model, self.optimizer):
            loss: float = learn(x, d, **self.shared)
        self._warn()
        return loss

    def _measure_on_host(self, rows: Any, x: Any, d: Any) -> float:
        loss: float = measure(x, d, self.model, self.loss)
        self._warn()
        return loss

    def _warn(self) -> None:
        """The plain function has raised no error, so the training goes on."""
        if not self.has_warned:
            self.has_warned = True
            warn(
                f"A batch was copied from {self.resident.device} and run on the CPU, which is slow. It met a case that "
                "the traced step does not cover, such as an infinite loss. Scale the inputs, or lower the learning "
                "rate."
            )
