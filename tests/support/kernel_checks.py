"""Run a compiled program's kernels part by part, between guard bytes, and compare its results with NumPy's."""

import ctypes
import itertools
from weakref import WeakValueDictionary

import numpy as np

import autograd_mini as ag
from autograd_mini.jit.compile import fusion, native, products, steps
from autograd_mini.jit.compile.buffers import aligned
from autograd_mini.jit.compile.kernels import loops
from autograd_mini.jit.compile.kernels import products as product_kernels
from autograd_mini.jit.compile.kernels.ir import SCRATCH, Split, Target
from autograd_mini.jit.run import version

TARGETS = {
    "avx512": Target(64, 32, masks=True),
    "avx2": Target(32, 16, masks=False),
    "neon": Target(16, 32, masks=False),
    "sse": Target(16, 16, masks=False),
    "numpy": None,
}
GUARD = 0xA5
KERNEL = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_size_t] * 4)


def split_everything(monkeypatch):
    """Let small arrays take the paths of large ones, and keep them all in the arena."""
    monkeypatch.setattr(Split, "of", lambda axis, parts, cycles: Split(axis, parts, 2**30) if parts > 1 else Split())
    monkeypatch.setattr(native, "_compiled", WeakValueDictionary())
    for module, name, value in [
        (version, "LARGE", np.inf),
        (fusion, "LEAST_FUSED_PRODUCT", 0),
        (steps, "LARGE", 64),
        (steps, "LEAST_STRETCH", 4),
        (products, "LARGE", 0),
        (products, "NEAREST", 0),
        (products, "PACKED_ROWS", 8),
        (product_kernels, "DEPTH", 32),
        (product_kernels, "PACKED", 256),
        (product_kernels, "PREFETCHED", 0),
        (loops, "SHARE", 0),
    ]:
        monkeypatch.setattr(module, name, value)


def gaps(executable):
    """Which bytes of the arena belong to no buffer."""
    unused = np.ones(len(executable.arena), bool)
    for buffer, place in executable.places.items():
        unused[place : place + buffer.nbytes] = False
    return unused


def run_in_parts(executable):
    """Each share starts from the memory as it was before its step, so shares that needed each other would show."""
    arena, scratch = executable.arena, aligned(SCRATCH + 128)
    scratch[:] = GUARD
    for address, pointers, parts, _ in executable.table.tolist():
        kernel, before, joined = KERNEL(address), arena.copy(), arena.copy()
        edges = sorted({0, 1, parts // 2, parts - 1, parts})
        for first, last in [*itertools.pairwise(edges), (0, parts)] if parts > 1 else [(0, 1)]:
            arena[:] = before
            if kernel(pointers, first, last, scratch.ctypes.data + 64):
                return 1
            if parts == 1 or last - first < parts:
                joined[arena != before] = arena[arena != before]
        assert np.array_equal(joined, arena)
    assert (scratch[:64] == GUARD).all() and (scratch[-64:] == GUARD).all()
    return 0


def assert_agrees(plain, inputs):
    """`plain` gives a list of arrays. Returns the compiled function."""
    compiled = ag.jit(plain)
    compiled(*(np.zeros_like(x) for x in inputs))
    executable = compiled.versions[0].executable
    unused = gaps(executable)
    executable.arena[unused] = GUARD
    run = (lambda: run_in_parts(executable)) if executable.is_native else executable.run
    results = compiled.versions[0].call(tuple(inputs), {}, run)  # With no falling back on the plain function.
    tolerance = 2e-4 if inputs[0].dtype == np.float32 else 1e-10
    for got, expected in zip(results, plain(*inputs), strict=True):
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max(initial=1))
    assert (executable.arena[unused] == GUARD).all()
    return compiled
