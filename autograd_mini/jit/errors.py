"""What a trace raises."""

from __future__ import annotations

import linecache
import os
import sys
from typing import Any


class JitError(RuntimeError):
    """A function cannot be compiled so that it does what the plain function would."""


class NeedsNumbers(JitError):
    """Python, or a function that we cannot trace, asked for the numbers in a traced value."""


class Replay(BaseException):
    """The input is bad. The plain function knows how to say so. No `except Exception` may swallow this."""


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these globals belong to the engine, or to a package that says it can be trusted like it."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return package == "autograd_mini" or hasattr(sys.modules.get(package), "__jit_stable__")


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python itself or to an installed package."""
    return "site-packages" in file or "dist-packages" in file or file.startswith(os.path.dirname(os.__file__))


def quoted(file: str, line: int) -> str:
    return f'\n  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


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
