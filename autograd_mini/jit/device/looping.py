"""Call a function on batch after batch of a device's rows, without waiting for the device after each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import locks
from ..errors import JitError, Replay, TooLong
from .arrays import Array
from .resident import Resident
from .version import Version

MOST_UNCHECKED = 256  # Steps between two looks at the checks. Ctrl-C goes back by no more than this.
MOST_VERSIONS = 4
EXAMPLES = 32  # Tracing needs numbers on the host. It gets this many rows, repeated to fill a batch.


class RowLoop:
    """`loop(batches)` gives `[function(*(x[rows] for x in data), **shared) for rows in batches]`.

    A step whose check fails changes nothing. As on the CPU, the plain function then takes it, and raises the error
    if there is one. That is the job of `on_host(rows, *arrays)`, which gets the batch as NumPy arrays.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        data: Sequence[Array],
        shared: dict[str, Any],
        resident: Resident,
        on_host: Callable[..., float],
    ) -> None:
        self.function, self.data, self.shared, self.on_host = function, data, shared, on_host
        self.resident, self.device = resident, resident.device
        self.versions: list[Version] = []

    def prepare(self, rows: Any) -> Version | None:
        """The version for a batch like this. It changes nothing, and raises if the device cannot run the function."""
        with self.device.active():
            self.resident.catch_up()
            for version in self.versions:
                if version.fits(len(rows), self.shared):
                    return version
            examples = tuple(np.resize(x, (len(rows), *x.shape[1:])) for x in self._fetch(rows[:EXAMPLES]))
            try:
                with locks.tracing:
                    version = Version(self.function, self.data, examples, self.shared, self.resident)
            except TooLong as error:
                raise JitError(f"The step cannot run on {self.device}, because {error}") from None
            except Replay:
                return None
            version.rehearse(numbers := self.device.put(rows))
            version.step = self.device.recorded(version.step, numbers)
            self.versions = [version, *self.versions[: MOST_VERSIONS - 1]]
            return version

    def __call__(self, batches: Any) -> Any:
        results: list[float] = []
        count = MOST_UNCHECKED
        while len(results) < len(batches):
            part = batches[len(results) :][:count]
            version = self.prepare(part[0])
            if version is not None and (values := self._all_or_none(version, part)) is not None:
                results += values
                count = min(2 * count, MOST_UNCHECKED)
            elif version is not None and len(part) > 1:  # We do not know which step failed, so we close in on it.
                count = len(part) // 2
            else:
                self.resident.hand_back()
                results.append(self.on_host(part[0], *self._fetch(part[0])))
        return np.array(results)

    def _all_or_none(self, version: Version, batches: Any) -> list[float] | None:
        """Take these steps. If a check fails or Ctrl-C comes, undo them all."""
        device, resident, values = self.device, self.resident, None
        with device.active():
            rows, checkpoint = device.put(batches), resident.checkpoint(version.written)
            try:
                results = device.xp.stack([version.step(rows[i, :]) for i in range(len(batches))])
                values = None if resident.has_failed() else device.get(results).tolist()
            finally:
                if values is None:
                    resident.restore(checkpoint)
        return values

    def _fetch(self, rows: Any) -> list[Any]:
        with self.device.active():
            return [self.device.get(self.device.take(x, self.device.put(rows))) for x in self.data]
