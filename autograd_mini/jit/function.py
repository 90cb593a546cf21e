"""A compiled function: its versions, and the choice among them."""

import functools
import inspect
import itertools
import time
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import recording
from ..ops.trees import tree_map
from ..ops.values import value_of
from ..shortcuts.allocator import without_collecting
from ..tensor import Tensor
from ..tensor.context import tracing, transform
from ..transforms import name_in_its_module
from . import locks
from .budget import Budget
from .errors import FAILED, JitError, Miss, Replay, TooLong, TraceFailed
lazy from .capture.recording import record
lazy from .run.version import Version

MOST_VERSIONS, MOST_BYTES = 64, 256 * 2**20  # Past either, the least recently used go, down to the last four.

NOT_TRIED = Miss("the arguments")


def _not_tried(args: object, kwargs: object) -> Miss:
    return NOT_TRIED


class Compiled[**P, R]:
    """A function that is traced on its first call, and again when shapes or watched values change.

    `ag.jit` makes one. Its results are on the tape if the plain function's are, unless it calls `backward` itself.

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
        self.latest: Callable[..., Any] = _not_tried
        self.budget = Budget()
        self.traces = self.hits = 0
        self.resting = 0  # Calls that will run plainly, without looking for a version.
        self.has_warned = False

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result = self.latest(args, kwargs)
        if type(result) is Miss:
            return self._look_further(result, args, kwargs)  # type: ignore[no-any-return]
        self.hits += 1
        return result  # type: ignore[no-any-return]

    def _look_further(self, miss: Miss, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if is_watched():
            return self.function(*args, **kwargs)
        if self.resting > 0:
            self.resting -= 1
            return _fresh(self.function(*args, **kwargs))
        result = self._search(miss, args, kwargs)
        if type(result) is Miss and result is not FAILED:
            if not self.budget.allows_a_trace(self.hits):
                return self._give_up(result if miss is NOT_TRIED else miss, args, kwargs)
            try:
                with locks.tracing:
                    result = self._search(NOT_TRIED, args, kwargs) if self.versions else result
                    result = self._compile(args, kwargs) if type(result) is Miss and result is not FAILED else result
            except Replay as replay:
                # The plain function raises the error that the trace met. If it does not, we are at fault.
                result = _fresh(self.function(*args, **kwargs))
                if isinstance(replay, TraceFailed):
                    self._warn(f"This call ran without compiling, because tracing it raised {replay}")
                elif isinstance(replay, TooLong):
                    self._warn(f"This function is running without compiling, because {replay}")
                return result
        if type(result) is Miss:  # The program changed nothing. The plain function will raise an error if there is one.
            return _fresh(self.function(*args, **kwargs))
        self.hits += 1
        return result

    def _search(self, miss: Miss, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The result of a version that fits; or FAILED; or else the last miss. `miss` is that of the latest version."""
        waiting = [v for v in self.versions if v.call is not self.latest or miss is NOT_TRIED]
        while miss is not FAILED:
            if miss.path:  # Only a version that goes the same way up to that branch, and then another, can fit.
                shared, k = miss.path[:-1], len(miss.path)
                waiting = [v for v in waiting if v.path[: k - 1] == shared and v.path[:k] != miss.path]
                waiting.sort(key=lambda version: -len(version.path))  # The longest will show where a loop ends.
            if not waiting:
                break
            version = waiting.pop(0)
            result = version.call(args, kwargs)
            if type(result) is not Miss:
                self._put_first(version)
                return result
            miss = result
        return miss

    def _put_first(self, version: Version) -> None:
        self.versions = [version, *(other for other in self.versions if other is not version)]
        self.latest = version.call

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        start = time.perf_counter()
        try:
            recording = without_collecting(record, self.function, args, kwargs)
        except Replay as replay:
            self.budget.traced(time.perf_counter() - start, is_hopeless=isinstance(replay, TooLong))
            raise
        version = without_collecting(Version, recording, getattr(self, "__name__", type(self.function).__name__))
        self.budget.traced(time.perf_counter() - start)
        self.budget.plain = self.budget.plain if self.budget.plain_calls else recording.seconds / 20
        self.traces += 1
        totals = itertools.accumulate(other.nbytes for other in self.versions[: MOST_VERSIONS - 1])
        self.versions = self.versions[: max(3, sum(total + version.nbytes <= MOST_BYTES for total in totals))]
        self._put_first(version)
        result = version.call(args, kwargs)
        if type(result) is Miss and result is not FAILED and not result.path:  # Rounding may tip a branch.
            raise JitError(f"The function changes {result.cause}, which compiled code would do only once.")
        return result

    def _give_up(self, miss: Miss, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Tracing has cost more than it saves, so this call runs plainly, and perhaps the next few."""
        start = time.perf_counter()
        result = self.function(*args, **kwargs)
        self.budget.ran_plainly(time.perf_counter() - start)
        self.resting = self.budget.rest(self.hits)
        self.latest = _not_tried if self.resting else self.latest
        fix = "Use ag.where." if miss.path else "Keep a changing number in a tensor, or pass it as a float argument."
        self._warn(f"This function is running without compiling, because {miss.cause} keeps changing. {fix}", 4)
        return _fresh(result)

    def _warn(self, message: str, depth: int = 3) -> None:
        if not self.has_warned:
            self.has_warned = True
            warnings.warn(message, stacklevel=depth + 1)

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
        return name_in_its_module(self, self.function) or (type(self), (self.function,))


class CompiledObject[**P, R](Compiled[P, R]):
    """A compiled model, or another object that can be called. Its attributes and its items are the object's own."""

    def __getattr__(self, name: str) -> Any:
        if name == "function" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.function, name)

    def __setattr__(self, name: str, value: object) -> None:
        own = self.__dict__
        if name in own or "has_warned" not in own:  # That is the last one that `__init__` sets.
            own[name] = value
        else:
            setattr(self.function, name, value)

    def __getitem__(self, key: object) -> Any:
        return self.function[key]  # type: ignore[index]


def compiled[**P, R](function: Callable[P, R]) -> Compiled[P, R]:
    return (
        Compiled(function)
        if inspect.isroutine(function) or isinstance(function, functools.partial)
        else CompiledObject(function)
    )


def _fresh(result: Any) -> Any:
    """The plain function's result, as a compiled one would give it."""
    if type(result) is np.ndarray:
        return result.copy()
    if isinstance(result, Tensor):
        node = result.current().node
        if node.op is not None and node.grad is not None:  # The function has differentiated it.
            return Tensor.holding(value_of(result)).named(result.name)
        return result.copy().named(result.name) if node.op is None and not node.parents else result  # type: ignore[arg-type]
    return tree_map(_fresh, result) if isinstance(result, tuple | list | dict | frozendict) else result


def is_watched() -> bool:
    """Whether a trace or a transform is under way, which needs to see the ops of the plain function."""
    return tracing() is not None or (transform.get() is not None and recording.get())
