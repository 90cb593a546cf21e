"""Turn kernels into machine code, with llvmlite."""

import functools
import warnings
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary, finalize

from .. import locks
from .kernels.ir import Function, Kernel, Split, Target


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
        self.mcjit.finalize_object()

    def address(self, name: str) -> int:
        return int(self.mcjit.get_function_address(name))


def _close(*parts: Any) -> None:
    with locks.llvm:
        for part in parts:
            part.close()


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
            Engine("define ptr @same(ptr %x) { ret ptr %x }", optimise=False)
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


def module_text(kernels: Iterable[Kernel], target: Target) -> str:
    """LLVM IR in which the kernels are called kernel0, kernel1 and so on."""
    declarations, functions = set[str](), []
    for i, kernel in enumerate(kernels):
        f = Function(target)
        kernel.emit(f)
        declarations |= f.declarations
        functions.append(f.text(f"kernel{i}"))
    return "\n".join([*sorted(declarations), *functions])


def compile_kernels(kernels: list[Kernel], target: Target) -> list[Code]:
    keys = [(type(kernel), kernel, target) for kernel in kernels]
    with locks.llvm:
        codes = {key: _compiled.get(key) for key in dict.fromkeys(keys)}
        if new := [key for key, code in codes.items() if code is None]:
            engine = Engine(module_text([key[1] for key in new], target))
            for i, key in enumerate(new):
                codes[key] = _compiled[key] = Code(engine, f"kernel{i}", key[1].split(target))
    return [code for key in keys if (code := codes[key]) is not None]
