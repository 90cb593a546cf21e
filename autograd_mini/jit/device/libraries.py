"""What PyTorch and CuPy offer beyond the Array API. Neither is imported here: the data shows that it is loaded."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...shortcuts.allocator import without_collecting
from .arrays import Array, Device, Launch, library_of
from .kernels import THREADS


def device_of(x: Array) -> Device:
    kinds: dict[str, type[Device]] = {"torch": Torch, "cupy": CuPy}
    return kinds.get(library_of(x), Device)(x)


class CuPy(Device):
    """CuPy cannot record a matrix product, so its steps are not replayed."""

    def __init__(self, x: Array) -> None:
        self.cupy = sys.modules["cupy"]
        self.has_kernels = not self.cupy.cuda.runtime.is_hip
        super().__init__(x)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with self.cupy.cuda.Device(self.place.id):
            yield

    def get(self, x: Array) -> Any:
        return x.get()

    def scatter(self, x: Array, rows: Array, count: int) -> Array:
        total = self.cupy.zeros((count, x.shape[1]), x.dtype)
        self.cupy.add.at(total, rows, x)
        return total

    def contiguous(self, x: Array) -> Array:
        return x if x.flags.c_contiguous else x.copy("C")

    def compile(self, source: str) -> Launch:
        kernel = self.cupy.RawKernel(source, "kernel")
        return lambda blocks, arrays: kernel((blocks,), (THREADS,), tuple(arrays))


class Torch(Device):
    def __init__(self, x: Array) -> None:
        self.torch = sys.modules["torch"]
        self.is_cuda = x.device.type == "cuda" and self.torch.version.hip is None
        self.has_kernels = self.is_cuda and _cuda_bindings() is not None
        super().__init__(x)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with self.torch.cuda.device(self.place) if self.is_cuda else contextlib.nullcontext(), super().active():
            yield

    def get(self, x: Array) -> Any:
        return x.to("cpu", copy=True).numpy()

    def adopt(self, x: Array) -> Array:
        return x.detach()

    def take(self, x: Array, rows: Array) -> Array:
        return x.index_select(0, rows)  # The standard's would launch three more kernels, for negative numbers.

    def scatter(self, x: Array, rows: Array, count: int) -> Array:
        return x.new_zeros((count, x.shape[1])).index_add_(0, rows, x)

    def contiguous(self, x: Array) -> Array:
        return x.contiguous()

    def compile(self, source: str) -> Launch:
        major, minor = self.torch.cuda.get_device_capability(self.place)
        kernel, (_, driver) = _loaded(source, f"sm_{major}{minor}", self.place.index), _cuda_bindings()

        def launch(blocks: int, arrays: list[Array]) -> None:
            values = np.array([x.data_ptr() for x in arrays], np.uint64)
            pointers = values.ctypes.data + 8 * np.arange(len(arrays), dtype=np.uint64)
            stream = self.torch.cuda.current_stream().cuda_stream
            _result(driver.cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, pointers.ctypes.data, 0))

        return launch

    def recorded(self, function: Callable[[Array], Array], example: Array) -> Callable[[Array], Array]:
        """A CUDA graph launches all the kernels of a step at the cost of one."""
        if not self.is_cuda:
            return function
        argument, graph = example.clone(), self.torch.cuda.CUDAGraph()

        def record() -> Array:
            with self.torch.cuda.graph(graph, capture_error_mode="thread_local"):
                return function(argument)

        result = without_collecting(record)  # To free an old graph now would spoil the new one.

        def replay(x: Array) -> Array:
            argument.copy_(x)
            graph.replay()
            return result.clone()

        return replay


@functools.cache
def _cuda_bindings() -> Any:
    """NVIDIA's compiler and driver. PyTorch installs them on Linux."""
    try:
        nvrtc, driver = (importlib.import_module(f"cuda.bindings.{name}") for name in ("nvrtc", "driver"))
        nvrtc.nvrtcVersion()  # The library itself is looked for only now.
    except ImportError, RuntimeError:
        return None
    return nvrtc, driver


@functools.cache
def _loaded(source: str, architecture: str, card: int) -> Any:
    """A kernel, in the memory of the current card."""
    nvrtc, driver = _cuda_bindings()
    program = _result(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        _result(nvrtc.nvrtcCompileProgram(program, 1, [f"--gpu-architecture={architecture}".encode()]))
        code = bytearray(_result(nvrtc.nvrtcGetCUBINSize(program)))
        _result(nvrtc.nvrtcGetCUBIN(program, code))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return _result(driver.cuModuleGetFunction(_result(driver.cuModuleLoadData(bytes(code))), b"kernel"))


def _result(answer: tuple[Any, ...]) -> Any:
    """NVIDIA's functions give a status, and then their result."""
    if answer[0]:
        raise RuntimeError(f"CUDA reports {answer[0]!r}.")
    return answer[-1]
