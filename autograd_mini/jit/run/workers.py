"""The threads that take shares of large kernels. They sleep when idle, and stand back on a crowded machine."""

import atexit
import contextlib
import ctypes
import os
import queue
import sys
import threading
import time
from typing import Any

import numpy as np

from ..compile import driver
from ..compile.buffers import aligned
from ..compile.kernels.ir import SCRATCH
from ..cores import MOST, thread_count

# A worker that loses its core for this many seconds within a window is in another thread's way, and rests.
# Windows counts a thread's time in steps of 16 ms.
LOST = 0.04 if sys.platform == "win32" else 0.005
WINDOW, LONGEST_REST = 6 * LOST, 2.0
STINT = 2**26  # cycles of work between two looks at the clock

team = aligned(8 * driver.LINE_WORDS * MOST).view(np.uint64)  # See driver.py.
_workers: list[Worker] | None = None  # None until a program needs them
_hiring = threading.RLock()


class Worker(threading.Thread):
    def __init__(self, number: int) -> None:
        super().__init__(name=f"autograd-mini worker {number}", daemon=True)
        self.bit, self.seat, self.is_asleep = 1 << number, team[(number + 1) * driver.LINE_WORDS :], False
        self.bell: queue.SimpleQueue[None] = queue.SimpleQueue()  # Unlike an Event, Ctrl-C cannot leave it locked.

    def run(self) -> None:
        serve, scratch = driver.driver().serve, aligned(SCRATCH)
        arguments = team.ctypes.data, self.bit, scratch.ctypes.data
        elapsed, on_core, rest = 0.0, 0.0, WINDOW
        while not team[driver.STOP]:
            start, start_on_core = time.perf_counter(), time.thread_time()
            is_needed = serve(*arguments, STINT if rest == WINDOW else STINT // 16)  # After a rest, look sooner.
            # The native code has read the clock, since waiting for the GIL is no sign of a crowd.
            elapsed += int(self.seat[driver.LEFT_AT]) / 1e9 - start
            on_core += time.thread_time() - start_on_core
            if elapsed - on_core > LOST:
                with contextlib.suppress(queue.Empty):
                    self.bell.get(timeout=rest)  # Only `dismiss` rings for a worker that is not asleep.
                elapsed, on_core, rest = 0.0, 0.0, min(4 * rest, LONGEST_REST)
            elif elapsed > WINDOW:
                elapsed, on_core, rest = 0.0, 0.0, max(rest / 2, WINDOW)
            # The next job may have begun while this thread waited for the GIL.
            if not (is_needed or team[driver.IN_USE] or team[driver.STOP]):
                self.is_asleep = True
                self.bell.get()
                self.is_asleep = False


def wake() -> None:
    for worker in _hire() if _workers is None else _workers:
        if worker.is_asleep and worker.bell.empty():
            worker.bell.put(None)


def _hire() -> list[Worker]:
    global _workers
    with _hiring:
        if _workers is None:
            _workers = []
            team[driver.STOP] = 0
            for word, function in (
                (driver.GIVE_WAY, _give_way()),
                (driver.CLOCK, ctypes.pythonapi.PyTime_PerfCounterRaw),
            ):
                team[word] = ctypes.cast(function, ctypes.c_void_p).value
            with contextlib.suppress(RuntimeError):  # If the system has no more threads, we do with those that we have.
                for number in range(thread_count() - 1):
                    _workers.append(Worker(number))
                    _workers[-1].start()
        return _workers


def _give_way() -> Any:
    """The system's function that lets another thread have this core."""
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


def dismiss() -> None:
    """End the threads. The next program that needs them starts new ones."""
    global _workers
    with _hiring:
        team[driver.STOP] = 1
        for worker in _workers or ():
            worker.bell.put(None)
        for worker in filter(Worker.is_alive, _workers or ()):
            worker.join()
        _workers = None


def _before_fork() -> None:
    """Python warns of a `fork` beside other threads, and the child would not have them."""
    _hiring.acquire()
    dismiss()


def _in_child() -> None:
    team[:] = 0  # Another thread's job may have been using it.
    _hiring.release()


atexit.register(dismiss)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_hiring.release, after_in_child=_in_child)
