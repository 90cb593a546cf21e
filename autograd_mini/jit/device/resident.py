"""Tensors that stay on a device for many steps, and come back only when someone on the host may look."""

from typing import Any

import numpy as np

from ...tensor import Tensor
from .arrays import Array, Device


class Resident:
    """The device's copy of each tensor. An array is changed in place and never replaced, as a CUDA graph needs."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.arrays: dict[Tensor, Array] = {}
        self.agreed: dict[Tensor, Any] = {}  # each tensor's value when the two sides last had the same
        self.changed: set[Tensor] = set()  # on the device, since then
        self.is_handed_back = False
        self.failed = device.put(np.zeros(1, bool))  # A check that fails sets this.

    def stays_on_host(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
        """A count, such as dropout's, needs all its digits. So a device with no float64 leaves it to NumPy."""
        return not shape and dtype == np.float64 and not self.device.has_float64

    def put(self, value: Any) -> Array:
        value = np.asarray(value)
        return value.copy() if self.stays_on_host(value.shape, value.dtype) else self.device.put(value)

    def array(self, t: Tensor) -> Array:
        if t not in self.arrays:
            self.agreed[t] = t.current().snapshot
            self.arrays[t] = self.put(self.agreed[t])
        return self.arrays[t]

    def hand_back(self) -> None:
        """Give the tensors their new values."""
        with self.device.active():
            values = {t: self._get(self.arrays[t]) for t in self.changed}
        for t, value in values.items():  # Apart from the slow part, so that Ctrl-C does not leave half of them.
            t.data = value
            self.agreed[t] = t.current().snapshot
        self.changed, self.is_handed_back = set(), True

    def _get(self, x: Array) -> Any:
        return x.copy() if isinstance(x, np.ndarray) else self.device.get(x)

    def catch_up(self) -> None:
        """Take what the host has changed since `hand_back`. A snapshot never changes, so its identity tells."""
        for t, array in self.arrays.items() if self.is_handed_back else ():
            if (value := t.current().snapshot) is not self.agreed[t]:
                array[...], self.agreed[t] = self.put(value), value
        self.is_handed_back = False

    def checkpoint(self, tensors: list[Tensor]) -> list[tuple[Array, Array]]:
        """Copies of tensors that are about to be changed, for `restore`."""
        self.changed.update(tensors)
        self.failed[...] = False
        arrays = [self.arrays[t] for t in tensors]
        return [(x, x.copy() if isinstance(x, np.ndarray) else self.device.copy(x)) for x in arrays]

    def restore(self, checkpoint: list[tuple[Array, Array]]) -> None:
        for array, before in checkpoint:
            array[...] = before

    def has_failed(self) -> bool:
        return bool(self.device.get(self.failed)[0])
