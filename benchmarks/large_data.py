"""The peak of the heap while `fit` runs one epoch on 2 GB, and the time of a step beside that in memory.

    python benchmarks/large_data.py            # the usual cases
    python benchmarks/large_data.py all        # or some of the names in CASES

It needs Dask, and 8 GB free in the folder for temporary files. Each case runs in a new process, so that its peak
includes compiling.
"""

import multiprocessing
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

import nn

BYTES = 2 * 10**9


class Case(NamedTuple):
    width: int
    batch_size: int
    chunk_mb: int = 0  # of a Dask array. Without it, the data is a memory map.
    order: str = "C"
    is_usual: bool = True


CASES = {
    "map": Case(250, 32),
    "map-wide": Case(50_000, 32),
    "map-fortran": Case(250, 32, order="F", is_usual=False),
    "map-narrow": Case(4, 1024, is_usual=False),
    "dask": Case(250, 32, chunk_mb=10),
    "dask-wide": Case(50_000, 32, chunk_mb=10, is_usual=False),
    "dask-narrow": Case(4, 1024, chunk_mb=10, is_usual=False),
    "dask-50": Case(250, 32, chunk_mb=50, is_usual=False),
    "dask-128": Case(250, 32, chunk_mb=128, is_usual=False),
}


class Stored:
    """Rows that are read into the heap, as from HDF5. Given a memory map itself, Dask would copy it whole."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> Any:
        return np.array(self.array[index])


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    numbers, labels = rng.random(BYTES // 400, np.float32), rng.integers(2, size=BYTES // 1600, dtype=np.uint8)
    for name, block in (("x", numbers), ("d", labels)):
        with open(folder / name, "wb") as file:
            for _ in range(100):
                block.tofile(file)


def opened(folder: Path, case: Case) -> tuple[Any, Any]:
    count = BYTES // (4 * case.width)
    x = np.memmap(folder / "x", np.float32, "r", shape=(count, case.width), order=case.order)
    d = np.memmap(folder / "d", np.uint8, "r", shape=count)
    if not case.chunk_mb:
        return x, d
    rows = case.chunk_mb * 10**6 // (4 * case.width)
    # With a step of arithmetic, Dask has to make each chunk whole.
    return da.from_array(Stored(x), (rows, -1), name=False) - 0.5, da.from_array(Stored(d), rows, name=False)


def fit(x: Any, d: Any, case: Case, **options: Any) -> None:
    model = nn.MLP([case.width, 8, 2], dtype=np.float32, seed=0)
    nn.fit(model, x, d, loss=nn.softmax_cross_entropy, batch_size=case.batch_size, seed=0, progress=False, **options)


def peak(folder: Path, case: Case) -> int:
    x, d = opened(folder, case)
    tracemalloc.start()
    fit(x, d, case, validation=(x[: len(x) // 10], d[: len(x) // 10]))
    return tracemalloc.get_traced_memory()[1]


def step_seconds(x: Any, d: Any, case: Case) -> float:
    """In the second epoch: the first also checks the data and compiles."""
    ends: list[float] = []
    fit(x, d, case, epochs=2, on_epoch=lambda history: ends.append(time.perf_counter()))
    return (ends[1] - ends[0]) * case.batch_size / len(x)


def main(names: list[str]) -> None:
    names = list(CASES) if names == ["all"] else names or [name for name in CASES if CASES[name].is_usual]
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        write(folder)
        for name in names:
            start, case = time.perf_counter(), CASES[name]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                size = pool.submit(peak, folder, case).result()
            print(f"{name:12} peak {size / 1e6:4.0f} MB   ({time.perf_counter() - start:.0f} s)", flush=True)
        case = CASES["map"]
        x, d = opened(folder, case)
        for name, pair in {"memory": (np.array(x), np.array(d)), "map": (x, d)}.items():
            print(f"{name:12} step {step_seconds(*pair, case) * 1e6:4.1f} µs", flush=True)
        print(f"{'dask':12} step {step_seconds(*opened(folder, CASES['dask']), case) * 1e6:4.1f} µs")


if __name__ == "__main__":
    main(sys.argv[1:])
