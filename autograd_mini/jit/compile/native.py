"""Turn kernels into machine code, with llvmlite."""

from __future__ import annotations

import ctypes
import functools
import warnings
from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary, finalize

from .. import locks
from .kernels.ir import Function, Kernel, Target

# A program is a table of (kernel, pointers) pairs, so its length costs nothing to compile. A job is
# (pairs, their end, repeats, copies before, copies after, their end). A copy is (to, from, bytes, and how far
# each of the two moves on), which is how `scan` feeds the loop. It returns the repeats that it did not finish,
# plus 2³² times the number of the kernel that failed.
DRIVER = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define internal void @copy(ptr %first, ptr %end, i64 %turn) nounwind {
entry:
  br label %test
test:
  %at = phi ptr [%first, %entry], [%next, %body]
  %done = icmp eq ptr %at, %end
  br i1 %done, label %exit, label %body
body:
  %copy = load {ptr, ptr, i64, i64, i64}, ptr %at
  %to = extractvalue {ptr, ptr, i64, i64, i64} %copy, 0
  %from = extractvalue {ptr, ptr, i64, i64, i64} %copy, 1
  %bytes = extractvalue {ptr, ptr, i64, i64, i64} %copy, 2
  %to.step = extractvalue {ptr, ptr, i64, i64, i64} %copy, 3
  %from.step = extractvalue {ptr, ptr, i64, i64, i64} %copy, 4
  %to.offset = mul i64 %to.step, %turn
  %from.offset = mul i64 %from.step, %turn
  %to.now = getelementptr i8, ptr %to, i64 %to.offset
  %from.now = getelementptr i8, ptr %from, i64 %from.offset
  call void @llvm.memcpy.p0.p0.i64(ptr %to.now, ptr %from.now, i64 %bytes, i1 0)
  %next = getelementptr i64, ptr %at, i64 5
  br label %test
exit:
  ret void
}
define i64 @run(ptr %job) nounwind {
entry:
  %parts = load {ptr, ptr, i64, ptr, ptr, ptr}, ptr %job
  %first = extractvalue {ptr, ptr, i64, ptr, ptr, ptr} %parts, 0
  %end = extractvalue {ptr, ptr, i64, ptr, ptr, ptr} %parts, 1
  %repeats = extractvalue {ptr, ptr, i64, ptr, ptr, ptr} %parts, 2
  %before = extractvalue {ptr, ptr, i64, ptr, ptr, ptr} %parts, 3
  %after = extractvalue {ptr, ptr, i64, ptr, ptr, ptr} %parts, 4
  %after.end = extractvalue {ptr, ptr, i64, ptr, ptr, ptr} %parts, 5
  br label %repeat
repeat:
  %turn = phi i64 [0, %entry], [%turn.next, %finish]
  %left = sub i64 %repeats, %turn
  call void @copy(ptr %before, ptr %after, i64 %turn)
  br label %test
test:
  %at = phi ptr [%first, %repeat], [%next, %step]
  %done = icmp eq ptr %at, %end
  br i1 %done, label %finish, label %step
step:
  %pair = load {ptr, ptr}, ptr %at
  %kernel = extractvalue {ptr, ptr} %pair, 0
  %pointers = extractvalue {ptr, ptr} %pair, 1
  %status = call i32 %kernel(ptr %pointers)
  %next = getelementptr ptr, ptr %at, i64 2
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %test, label %fail
finish:
  call void @copy(ptr %after, ptr %after.end, i64 %turn)
  %turn.next = add i64 %turn, 1
  %more = icmp ult i64 %turn.next, %repeats
  br i1 %more, label %repeat, label %exit
exit:
  ret i64 0
fail:
  %at.address = ptrtoint ptr %at to i64
  %first.address = ptrtoint ptr %first to i64
  %bytes = sub i64 %at.address, %first.address
  %kernel.number = shl i64 %bytes, 28
  %failure = add i64 %kernel.number, %left
  ret i64 %failure
}
"""


class Engine:
    """Some IR as machine code, which is freed with this object."""

    def __init__(self, text: str) -> None:
        binding, triple = llvm(), llvm().get_process_triple()
        machine = binding.Target.from_triple(triple).create_target_machine(
            cpu=binding.get_host_cpu_name(), features=_host()[1], opt=2, jit=True
        )
        context = _new_context()  # The global one would keep every constant for ever.
        module = binding.parse_assembly(text, context)
        module.triple = triple
        module.verify()
        self.mcjit = binding.create_mcjit_compiler(module, machine)
        # The engine must go before its context, and the garbage collector knows no order.
        finalize(self, _close, self.mcjit, context).atexit = False
        self.mcjit.finalize_object()


def _close(*parts: Any) -> None:
    with locks.llvm:
        for part in parts:
            part.close()


class Code:
    """A compiled function. It holds its engine, since calling into a freed one would crash."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine, self.address = engine, engine.mcjit.get_function_address(name)


# Programs that are alive share the kernels that they have in common.
_compiled: WeakValueDictionary[tuple[type, Kernel, Target], Code] = WeakValueDictionary()


@functools.cache
def llvm() -> Any:
    from llvmlite import binding

    if _is_llvm_15(binding):
        binding.initialize()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def _is_llvm_15(binding: Any) -> bool:
    """Whether this is llvmlite 0.44, which numba 0.61 needs."""
    return bool(binding.llvm_version_info[0] == 15)


def _new_context() -> Any:
    binding = llvm()
    if _is_llvm_15(binding):  # Our IR has opaque pointers. The public switch for them would be numba's too.
        return binding.ContextRef(binding.ffi.lib.LLVMPY_ContextCreate(True))
    return binding.create_context()


@functools.cache
def host() -> Target | None:
    """This processor, or None if there is no llvmlite that can compile for it."""
    try:
        driver()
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
                codes[key] = _compiled[key] = Code(engine, f"kernel{i}")
    return [code for key in keys if (code := codes[key]) is not None]


@functools.cache
def driver() -> Any:
    """`run(job)`. Other threads go on while it runs."""
    with locks.llvm:
        code = Code(Engine(DRIVER), "run")
    run: Any = ctypes.CFUNCTYPE(ctypes.c_int64)(code.address)
    run.argtypes, run.code = None, code
    return run
