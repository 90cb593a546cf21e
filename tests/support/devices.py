"""The devices that tests train on. Each is a function that moves a NumPy array there."""

import ctypes
import hashlib
import shutil
import subprocess

import numpy as np
import pytest

from autograd_mini.jit.device import libraries
from autograd_mini.jit.device.kernels import THREADS
from nn.training import places

DEVICES = ["strict", "torch-cpu", "simulated-cuda", "torch-cuda", "cupy"]

# With this, a C++ compiler takes our CUDA kernels. So they are tested with no GPU. Headers would be slow.
CUDA_ON_A_CPU = """
#define __global__
#define ONE(type, f, builtin) static type f(type x) { return builtin(x); }
#define BOTH(name) ONE(float, name, __builtin_##name##f) ONE(double, name, __builtin_##name)
BOTH(fabs) BOTH(sqrt) BOTH(exp) BOTH(expm1) BOTH(log) BOTH(log1p) BOTH(tanh) BOTH(sin) BOTH(cos)
#define pow __builtin_pow
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
static struct { unsigned x; } blockIdx, threadIdx;
static double __longlong_as_double(long long bits) { return *(double*)&bits; }
"""


def strict(name="device1"):
    xp = pytest.importorskip("array_api_strict")
    return lambda x: xp.asarray(np.asarray(x), device=xp.Device(name))


def mover(name, monkeypatch, folder):
    pytest.importorskip("array_api_compat")
    if name == "strict":
        return strict()
    if name == "cupy":
        cupy = pytest.importorskip("cupy")
        if not cupy.cuda.is_available():
            pytest.skip("There is no GPU.")
        return cupy.asarray
    torch = pytest.importorskip("torch")
    if name == "torch-cuda":
        if not torch.cuda.is_available():
            pytest.skip("There is no GPU.")
        return lambda x: torch.tensor(np.asarray(x), device="cuda")
    monkeypatch.setattr(places, "is_on_device", torch.is_tensor)
    if name == "simulated-cuda":
        if not shutil.which("g++"):
            pytest.skip("There is no C++ compiler.")
        monkeypatch.setattr(libraries, "Torch", _simulated(folder))
    return lambda x: torch.tensor(np.asarray(x))


def _simulated(folder):
    class Simulated(libraries.Torch):
        def __init__(self, x):
            super().__init__(x)
            self.has_kernels = True

        def compile(self, source):
            library = folder / f"{hashlib.sha1(source.encode()).hexdigest()}.so"
            if not library.exists():
                count = source.partition("\n")[0].count("*")
                arrays = ", ".join(f"Pointer{{arrays[{k}]}}" for k in range(count))
                grid = f"""
                struct Pointer {{ void* p; template <class T> operator T*() {{ return (T*)p; }} }};
                extern "C" void launch(unsigned blocks, void** arrays) {{
                    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
                        for (threadIdx.x = 0; threadIdx.x < {THREADS}; threadIdx.x++) kernel({arrays});
                }}"""
                command = ["g++", "-shared", "-fPIC", "-w", "-nostdlib", "-x", "c++", "-", "-o", library, "-lm"]
                subprocess.run(command, input=CUDA_ON_A_CPU + source + grid, text=True, check=True)
            launch = ctypes.CDLL(str(library)).launch
            return lambda blocks, arrays: launch(
                blocks, (ctypes.c_void_p * len(arrays))(*(x.data_ptr() for x in arrays))
            )

    return Simulated
