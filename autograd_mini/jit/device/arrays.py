"""A device, as the Array API shows it."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

type Array = Any  # of any library
type Launch = Callable[[int, list[Array]], None]  # It takes a number of blocks, and the kernel's arguments.

HOST_MEMORY = (1, 3, 11)  # DLPack's numbers for ordinary memory, and for memory that CUDA or ROCm has pinned


def library_of(x: object) -> str:
    """The package of an array's class or, if that is a subclass, of the class that it comes from."""
    kinds = [kind for kind in type(x).__mro__ if "__dlpack_device__" in vars(kind)]
    return kinds[-1].__module__.partition(".")[0] if kinds else ""


def is_on_device(x: Any) -> bool:
    """Whether this is an array that does not lie in the CPU's memory. It imports nothing."""
    library = library_of(x)
    if not library or not hasattr(x, "device"):
        return False
    if library == "torch":
        return bool(x.device.type != "cpu")
    if library == "array_api_strict":  # Its devices are make-believe, and DLPack sees through them.
        return bool(x.device != x.__array_namespace__().__array_namespace_info__().default_device())
    return x.__dlpack_device__()[0] not in HOST_MEMORY


class Device:
    """The device of the array `x`. `xp` is its library's namespace."""

    has_kernels = False  # whether `compile` works

    def __init__(self, x: Array) -> None:
        try:
            compat = importlib.import_module("array_api_compat")
        except ImportError as error:
            raise ImportError(
                f"The data is on {x.device}. To train there, run `pip install array-api-compat`."
            ) from error
        self.xp, self.place, self.library = compat.array_namespace(x), compat.device(x), library_of(x)
        with self.active():
            self.has_float64, self.has_int64 = self._has("float64"), self._has("int64")

    def __str__(self) -> str:
        return f"{self.place} ({self.library})"

    def _has(self, dtype: str) -> bool:
        try:
            return bool(
                self.xp.zeros(1, dtype=getattr(self.xp, dtype), device=self.place).dtype == getattr(self.xp, dtype)
            )
        except TypeError, ValueError, RuntimeError:
            return False

    def holds(self, x: Array) -> bool:
        return library_of(x) == self.library and bool(x.device == self.place)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """All work on the device runs inside this. A program has checks of its own, so nothing need warn of NaN."""
        with np.errstate(all="ignore"):
            yield

    def stored(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The dtype that holds values of this one. PyTorch has no arithmetic for uint32, and MPS has no float64."""
        if dtype == np.uint32:
            return np.dtype(np.int64)
        return np.dtype(np.float32) if dtype == np.float64 and not self.has_float64 else dtype

    def dtype(self, dtype: np.dtype[Any]) -> Any:
        return getattr(self.xp, self.stored(dtype).name)

    def put(self, value: Any) -> Array:
        """A copy on the device."""
        value = np.asarray(value)
        value = np.require(value, self.stored(value.dtype.newbyteorder("=")), ["C", "W"])
        return self.xp.asarray(value, device=self.place, copy=True)

    def get(self, x: Array) -> Any:
        """A copy on the host. This waits for the device."""
        return np.from_dlpack(x, device="cpu", copy=True)

    def adopt(self, x: Array) -> Array:
        """A user's array, as plain data."""
        return x

    def copy(self, x: Array) -> Array:
        return self.xp.asarray(x, copy=True)

    def take(self, x: Array, rows: Array) -> Array:
        """These rows. None is negative or out of range."""
        return self.xp.take(x, rows, axis=0)

    def scatter(self, x: Array, rows: Array, count: int) -> Array:
        """`count` rows, in which those of `x` are added up. The standard has no such function, but it has products."""
        places = self.xp.arange(count, dtype=rows.dtype, device=self.place)
        return self.xp.astype(places[:, None] == rows[None, :], x.dtype) @ x

    def compile(self, source: str) -> Launch:
        """Compile the function `kernel` in some CUDA C."""
        raise NotImplementedError

    def contiguous(self, x: Array) -> Array:
        """The array as a kernel needs it."""
        raise NotImplementedError

    def recorded(self, function: Callable[[Array], Array], example: Array) -> Callable[[Array], Array]:
        """The same function or, if the device can record its work and replay it, a quicker one."""
        return function
