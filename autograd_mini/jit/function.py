"""A compiled function: its versions, and the choice among them."""

from __future__ import annotations

import functools
import itertools
import threading
import types
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

import numpy as np

from ..core import recording
from ..ops.trees import tree_map
from ..ops.values import value_of
from ..shortcuts.allocator import without_collecting
from ..tensor import Tensor
from ..tensor.context import tracing, transform
from .errors import FAILED, JitError, Miss, Replay, TraceFailed

if TYPE_CHECKING:
    from .run.version import Version

P = ParamSpec("P")
R = TypeVar("R")

MOST_VERSIONS, MOST_BYTES = 64, 256 * 2**20  # Past either, the least recently used go, down to the last four.
MOST_RETRACES = 25  # in a row, for reasons other than shapes

# One trace at a time, since each puts tracers in place of the arrays that its function can see.
_tracing = threading.RLock()


NEVER_CALLED = Miss("the first call", True)


class Compiled(Generic[P, R]):
    """A function that is traced on its first call, and again when shapes or watched values change.

    `ag.jit` makes one. Its results are fresh values, off the tape.

    >>> w = Tensor(1.0)
    >>> @Compiled
    ... def step(x, d):
    ...     w.grad = None
    ...     ((w * x - d) ** 2).backward()
    ...     w.data -= 0.25 * w.grad
    >>> step(1.0, 3.0)
    >>> print(w.data)
    2.0
    """

    def __init__(self, function: Callable[P, R]) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}: write ag.jit(f), not ag.jit(f(x)).")
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.versions: list[Version] = []
        self.latest: Callable[..., Any] = lambda args, kwargs: NEVER_CALLED
        self.traces = self.retraces = 0

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result = self.latest(args, kwargs)
        if type(result) is Miss:
            return self._look_further(result, args, kwargs)  # type: ignore[no-any-return]
        self.retraces = 0
        return result  # type: ignore[no-any-return]

    def _look_further(self, miss: Miss, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_watched():
            return self.function(*args, **kwargs)
        result: Any = miss if miss is FAILED else self._try_versions(args, kwargs)
        surprise = None
        if result is None:
            try:
                with _tracing:
                    result = self._try_versions(args, kwargs) or self._compile(miss, args, kwargs)
            except Replay as replay:
                result, surprise = FAILED, str(replay) if isinstance(replay, TraceFailed) else None
        if result is not FAILED:
            return result[0]
        # The program changed nothing. The plain function will raise an error that names the cause.
        result = tree_map(_fresh, self.function(*args, **kwargs))
        if surprise:
            warnings.warn(f"This call ran without compiling, because tracing it raised {surprise}", stacklevel=3)
        return result

    def _try_versions(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A tuple that holds the result; or FAILED; or None if no version fits."""
        for version in self.versions:
            result = version.call(args, kwargs)
            if result is FAILED:
                return result
            if type(result) is not Miss:
                self._put_first(version)
                self.retraces = 0
                return (result,)
        return None

    def _put_first(self, version: Version) -> None:
        self.versions = [version, *(other for other in self.versions if other is not version)]
        self.latest = version.call

    def _compile(self, miss: Miss, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from .capture.recording import record
        from .run.version import Version

        if self.retraces >= MOST_RETRACES and not miss.is_shape:
            self.retraces = 0
            raise JitError(
                f"This function was traced again on each of its last {MOST_RETRACES} calls, because {miss.cause} keeps "
                "changing. Pass a changing number as a float or NumPy argument, or keep it in an array or a tensor. "
                "Pass a DataFrame's columns as arrays."
            )
        version = without_collecting(lambda: Version(record(self.function, args, kwargs)))
        self.traces += 1
        self.retraces += not miss.is_shape
        totals = itertools.accumulate(other.nbytes for other in self.versions[: MOST_VERSIONS - 1])
        self.versions = self.versions[: max(3, sum(total + version.nbytes <= MOST_BYTES for total in totals))]
        self._put_first(version)
        result = version.call(args, kwargs)
        if type(result) is Miss and result is not FAILED:
            raise JitError(f"The function changes {result.cause}, which compiled code would do only once.")
        return result if result is FAILED else (result,)

    def describe(self, detail: str | None = None) -> str:
        """What the latest call ran natively, and what through NumPy.

        `detail` shows one stage of the compiler: "program", "steps", "llvm" or "guards".
        """
        if detail not in (None, "program", "steps", "llvm", "guards"):
            raise ValueError(f"detail must be 'program', 'steps', 'llvm' or 'guards', not {detail!r}.")
        return self.versions[0].describe(detail) if self.versions else "Not compiled yet: call it first."

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return Compiled, (self.function,)


def _fresh(x: Any) -> Any:
    if isinstance(x, Tensor):
        return Tensor.holding(value_of(x)).named(x.name)
    return x.copy() if isinstance(x, np.ndarray) else x


def is_watched() -> bool:
    """Whether a trace or a transform is under way, which needs to see the ops of the plain function."""
    return tracing() is not None or (transform.get() is not None and recording.get())
