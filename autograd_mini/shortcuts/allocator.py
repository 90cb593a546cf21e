"""Two settings of Python's memory, each of which would otherwise cost more than the arithmetic does."""

import gc
from collections.abc import Callable

import numpy as np


def make_malloc_reuse_large_blocks() -> None:
    """Once glibc has freed a block of this size, it reuses smaller ones.

    Until then it hands each large array's pages back to the system, and faulting them in again makes a training
    step up to twice as slow. The pages of this block are never touched.
    """
    np.empty(31 * 2**20, np.uint8)


def without_collecting[**P, R](function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function that makes many objects and no garbage. Looking for cycles would triple its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return function(*args, **kwargs)
    finally:
        if collecting:
            gc.enable()
