"""The compiler's locks, and what becomes of them in a `fork`, after which the child has only one thread."""

import os
import threading
from typing import Protocol
from weakref import WeakSet

# One trace at a time, since each puts tracers in place of the arrays that its function can see.
tracing = threading.RLock()
llvm = threading.RLock()


class Program(Protocol):
    def renew_lock(self) -> None: ...


programs: WeakSet[Program] = WeakSet()  # Each lets one call run at a time.


def _before_fork() -> None:
    """Wait, or the child would have tracers in its variables. This is the order in which a trace takes them."""
    tracing.acquire()
    llvm.acquire()


def _after_fork() -> None:
    llvm.release()
    tracing.release()


def _in_child() -> None:
    _after_fork()
    for program in programs:
        program.renew_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
