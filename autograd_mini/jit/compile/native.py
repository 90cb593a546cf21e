"""Turn kernels into machine code, with llvmlite."""

import contextlib
import functools
import threading
import warnings
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary, finalize

from .. import locks
from ..cores import thread_count
from .kernels.ir import Function, Kernel, Split, Target

LINES_A_THREAD = 300  # of IR, which take LLVM about 15 ms
OVERHEAD = 20  # An empty function takes as long to compile as this many lines.


class Engine:
    """Some IR as machine code, which is freed with this object."""

    def __init__(self, text: str, optimise: bool = True) -> None:
        binding, triple = llvm(), llvm().get_process_triple()
        machine = binding.Target.from_triple(triple).create_target_machine(
            cpu=binding.get_host_cpu_name(), features=_host()[1], opt=2 * optimise, jit=True
        )
        context = binding.create_context()  # The global one would keep every constant for ever.
        module = binding.parse_assembly(text, context)
        module.triple = triple
        module.verify()
        self.mcjit = binding.create_mcjit_compiler(module, machine)
        # The engine must go before its context, and the garbage collector knows no order.
        finalize(self, _close, self.mcjit, context).atexit = False

    def generate(self) -> None:
        """Make the machine code now. Several threads may, since engines share no context."""
        llvm().ffi.lib.LLVMPY_FinalizeObject._cfn(self.mcjit)  # `finalize_object` would take llvmlite's one lock.

    def address(self, name: str) -> int:
        """This makes the machine code, if that is not done yet."""
        return int(self.mcjit.get_function_address(name))


_unused: list[Any] = []


def _close(*parts: Any) -> None:
    """The collector may call this in a thread that the holder of the lock waits for. The next call then closes all."""
    _unused.extend(parts)
    if locks.llvm.acquire(blocking=False):
        try:
            while _unused:
                _unused.pop(0).close()
        finally:
            locks.llvm.release()


class Code:
    """A compiled kernel. It holds its engine, since calling into a freed one would crash."""

    def __init__(self, engine: Engine, name: str, split: Split) -> None:
        self.engine, self.address, self.split = engine, engine.address(name), split


# Programs that are alive share the kernels that they have in common.
_compiled: WeakValueDictionary[tuple[type, Kernel, Target], Code] = WeakValueDictionary()


@functools.cache
def llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def host() -> Target | None:
    """This processor, or None if there is no llvmlite that can compile for it."""
    try:
        with locks.llvm:
            Engine("define ptr @same(ptr %x) { ret ptr %x }", optimise=False).generate()
    except Exception as error:
        if not isinstance(error, ModuleNotFoundError):
            warnings.warn(
                f"jit is running through NumPy, which is slower, because llvmlite failed with {type(error).__name__}: "
                f"{str(error).strip().splitlines()[0]}. For native code: pip install --upgrade llvmlite",
                stacklevel=2,
            )
        return None
    return _host()[0]


@functools.cache
def _host() -> tuple[Target, str]:
    features = llvm().get_host_cpu_features()
    if all(features.get(f"avx512{part}") for part in ("f", "vl", "bw", "dq")):
        return Target(64, 32, masks=True), features.flatten()
    is_arm = llvm().get_process_triple().startswith(("aarch64", "arm64"))
    return Target(32 if features.get("avx") else 16, 32 if is_arm else 16, masks=False), features.flatten()


def _function(kernel: Kernel, target: Target) -> Function:
    f = Function(target)
    kernel.emit(f)
    return f


def _module(functions: dict[int, Function]) -> str:
    declarations = sorted({line for f in functions.values() for line in f.declarations})
    return "\n".join([*declarations, *(f.text(f"kernel{i}") for i, f in functions.items())])


def module_text(kernels: Iterable[Kernel], target: Target) -> str:
    """LLVM IR in which the kernels are called kernel0, kernel1 and so on."""
    return _module({i: _function(kernel, target) for i, kernel in enumerate(kernels)})


def compile_kernels(kernels: list[Kernel], target: Target) -> list[Code]:
    keys = [(type(kernel), kernel, target) for kernel in kernels]
    with locks.llvm:
        codes = {key: _compiled.get(key) for key in dict.fromkeys(keys)}
        new = [key for key, code in codes.items() if code is None]
        for i, engine in _engines([_function(kernel, target) for _, kernel, _ in new]).items():
            codes[new[i]] = _compiled[new[i]] = Code(engine, f"kernel{i}", new[i][1].split(target))
    return [code for key in keys if (code := codes[key]) is not None]


def _engines(functions: list[Function]) -> dict[int, Engine]:
    """The engine of each function, by its number. The functions are dealt out to threads, the longest first."""
    longest_first = sorted(enumerate(functions), key=lambda pair: -len(pair[1].lines))
    count = min(len(functions), thread_count(), 1 + sum(len(f.lines) for f in functions) // LINES_A_THREAD)
    modules: list[dict[int, Function]] = [{} for _ in range(count)]
    for i, f in longest_first:
        min(modules, key=lambda module: sum(len(g.lines) + OVERHEAD for g in module.values()))[i] = f
    engines = [Engine(_module(module)) for module in modules]
    threads = []
    with contextlib.suppress(RuntimeError):  # With no thread to be had, `Engine.address` does the work.
        for engine in engines[1:]:
            (thread := threading.Thread(target=engine.generate)).start()
            threads.append(thread)
    for engine in engines[:1]:
        engine.generate()
    for thread in threads:
        thread.join()
    return {i: engine for module, engine in zip(modules, engines) for i in module}
