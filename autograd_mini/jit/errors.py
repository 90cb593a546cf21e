"""What a trace raises."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from typing import Any

from ..context import mode


class JitError(RuntimeError):
    """A function cannot be compiled so that it does what the plain function would."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (trace := mode.get()[1]) is not None:  # The function may catch this, and go a way that it never would.
            trace.refusal = type(self), args


class NeedsNumbers(JitError):
    """Python, or a function that we cannot trace, asked for the numbers in a traced value."""


class Replay(BaseException):
    """The input is bad. The plain function knows how to say so. No `except Exception` may swallow this."""


class TraceFailed(Replay):
    """The function raised while it was traced. The plain one will too, and first do what came before the error."""


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these globals belong to the engine, or to a package that says it can be trusted like it."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return package == "autograd_mini" or hasattr(sys.modules.get(package), "__jit_stable__")


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python itself or to an installed package."""
    return "site-packages" in file or "dist-packages" in file or file.startswith(os.path.dirname(os.__file__))


def is_users(namespace: dict[str, Any], own_package: str) -> bool:
    """Whether these globals are the user's, who may rebind them, and not those of a library."""
    package = str(namespace.get("__name__")).partition(".")[0]
    if package in ("__main__", "None"):
        return True
    if is_ours(namespace) or package in sys.stdlib_module_names:
        return False
    if package == own_package or not is_installed(str(namespace.get("__file__"))):
        return True
    engine = sys.modules["autograd_mini"]
    return any(x is engine or x is engine.Tensor for x in namespace.values())


def quoted(file: str, line: int) -> str:
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def where_raised(error: BaseException) -> str:
    """The innermost line of the user's own code that this error came through."""
    places = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if not is_ours(frame.f_globals)]
    own = [(frame.f_code.co_filename, line) for frame, line in places if not is_installed(frame.f_code.co_filename)]
    return quoted(*own[-1]) if own else ""


def here() -> str:
    """The innermost line of the user's own code that is running."""
    frame: Any = sys._getframe()
    outside = []
    while frame is not None:
        if not is_ours(frame.f_globals):
            outside.append((frame.f_code.co_filename, frame.f_lineno))
        elif frame.f_code.co_name == "traced_call":
            break
        frame = frame.f_back
    own = [place for place in outside if not is_installed(place[0])] or outside
    return quoted(*own[0]) if own else ""
