"""See each function as it starts, while a trace is under way."""

import importlib._bootstrap
import random
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ..errors import JitError, here

IMPORT = importlib._bootstrap._find_and_load.__code__  # type: ignore[attr-defined]
FRESH = "Random numbers from a new generator would be the same on every call. Make the generator once, outside."
REFUSED = {
    id(threading.Thread.start.__code__): "A compiled function cannot start a thread. Do that work outside.",
    id(random.SystemRandom.getrandbits.__code__): FRESH,  # Where NumPy gets a seed, if it is given none.
    id(random.SystemRandom.random.__code__): FRESH,
}


class Observer:
    """Calls `enter(frame)` before a frame's first instruction. If that returns true, its code is not reported again."""

    def __init__(self, enter: Callable[[FrameType], bool]) -> None:
        self.enter = enter
        self.quiet: dict[int, CodeType] = {}
        self.has_imported = False  # The code of an import is not reported, since it runs only once.

    def run[R](self, function: Callable[[], R]) -> R:
        return sys.call_tracing(self._run, (function,))  # type: ignore[no-any-return]  # Also at a debugger's prompt.

    def _run[R](self, function: Callable[[], R]) -> R:
        quiet, before, modules = self.quiet, sys.getprofile(), len(sys.modules)

        def hook(frame: FrameType, event: str, arg: object) -> None:
            if event == "call" and id(frame.f_code) not in quiet:
                self._called(frame, hook)

        try:
            try:
                sys.setprofile(hook)
                result = function()
                if sys.getprofile() is not hook:
                    raise JitError("A compiled function cannot start a profiler. Start it outside.")
                return result
            finally:
                sys.setprofile(None)
        finally:  # Even if Ctrl-C comes in the line above.
            sys.setprofile(before if callable(before) else None)
            if before is not None and not callable(before):
                before.enable()  # cProfile's
            self.has_imported &= len(sys.modules) != modules

    def _called(self, frame: FrameType, hook: Any) -> None:
        code = frame.f_code
        if code is IMPORT:
            self.has_imported = True
            sys.setprofile(lambda other, event, _: sys.setprofile(hook) if other is frame and event == "return" else 0)
        elif id(code) in REFUSED:
            raise JitError(REFUSED[id(code)] + here())
        elif self.enter(frame):
            self.quiet[id(code)] = code
