"""Keep code that runs thousands of times from printing, and from changing anything outside the process.

This protects people from their own code. It is no defence against code that means harm.
"""

import builtins
import io
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from typing import Any, NoReturn

import numpy as np

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Python's audit events, by their first word. Of `os` and `socket`, only those that change nothing may happen.
OUTSIDE = frozenset({"os", "shutil", "subprocess", "socket", "sqlite3", "tempfile", "webbrowser"})
HARMLESS = frozenset(
    {"os.listdir", "os.scandir", "os.walk", "os.fwalk", "os.getxattr", "os.listxattr", "os.putenv", "os.unsetenv"}
    | {"os.add_dll_directory", "os.chdir", "socket.gethostname", "socket.__new__"}
)

_guarded: set[int] = set()  # The threads that are running checked code.


class Blocked(PermissionError):
    """The checked code tried something that cannot be done again and again without harm."""


class Sink(io.TextIOBase):
    """A file that forgets what is written to it."""

    def write(self, text: Any) -> int:
        return len(text)

    def close(self) -> None:
        """It stays open, since every run writes to it."""


class OneUse:
    """In the place of a generator, which cannot be copied, and which a run would use up."""

    def __iter__(self) -> OneUse:
        return self

    def __next__(self) -> NoReturn:
        raise Blocked("it takes values from a generator, which cannot be copied. Pass one batch instead")


def opened(file: Any, mode: str = "r", *args: Any, **options: Any) -> Any:
    """`open`, except that what is written goes nowhere."""
    if set(mode) & set("wax"):
        file, mode = os.devnull, mode.replace("x", "w")
    return builtins.open(file, mode, *args, **options)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if not _guarded or event == "builtins.id" or threading.get_ident() not in _guarded:
        return
    if event == "open":
        if args[2] & WRITING and args[0] != os.devnull and not isinstance(args[0], int):
            raise Blocked(f"it writes to {args[0]}, and a check changes no file. Take that line out")
    elif event == "builtins.input" or (event.partition(".")[0] in OUTSIDE and event not in HARMLESS):
        raise Blocked(f"it reaches outside Python ({event}), which a check does not allow. Take that line out")


@cache
def _listen() -> None:
    sys.addaudithook(_audit)  # A hook cannot be removed, so there is one for the life of the process.


@contextmanager
def guarded() -> Iterator[None]:
    """Raise `Blocked` where this thread would write a file, start a program or use the network."""
    _listen()
    thread = threading.get_ident()
    is_outermost = thread not in _guarded
    _guarded.add(thread)
    try:
        yield
    finally:
        if is_outermost:
            _guarded.discard(thread)


@contextmanager
def silent() -> Iterator[None]:
    level = logging.root.manager.disable
    with redirect_stdout(Sink()), redirect_stderr(Sink()), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        logging.disable()
        try:
            yield
        finally:
            logging.disable(level)
