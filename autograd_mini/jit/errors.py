"""What a trace raises, and why a compiled version may not run."""

import linecache
import sys
import traceback
from typing import Any

from ..ops.user_code import is_ours
from ..tensor.context import tracing
from ..tensor.leaving import is_installed

# The outcome of each branch on a traced value, in order: a boolean, or the integer that the value was.
type Path = tuple[object, ...]


class JitError(RuntimeError):
    """A function cannot be compiled so that it does what the plain function would."""

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        trace: Any = tracing()
        if trace is not None:  # The function may catch this, and go a way that it never would.
            trace.refusal = type(self), args


class NeedsNumbers(JitError):
    """Python, or a function that we cannot trace, asked for the numbers in a traced value."""


class Replay(BaseException):
    """The input is bad. The plain function knows how to say so. No `except Exception` may swallow this."""


class TooLong(Replay):
    """The function can be traced, but that would cost more than it saves. The message says why."""


class TraceFailed(Replay):
    """The function raised while it was traced. The plain one will too, and first do what came before the error."""


class Miss:
    """Why a compiled version did not run. If it is a branch, `path` is the way that the version took, up to there."""

    def __init__(self, cause: str, path: Path = ()) -> None:
        self.cause, self.path = cause, path


FAILED = Miss("a check")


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
