"""What an op needs to know about where it is running. Local to each thread and asyncio task."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

OFF, ON, IN_TRANSFORM = 0, 1, 2

# (recording, trace, path): one of the three levels above, the `jit` trace under way or None, and the names
# of the enclosing scopes. One variable holds all three because every op reads them.
mode: ContextVar[tuple[int, Any, tuple[str, ...]]] = ContextVar("mode", default=(ON, None, ()))
# The levels to go back to. They are kept here, so that threads and nested blocks can share one `no_grad()`.
_outer_levels: ContextVar[tuple[int, ...]] = ContextVar("outer_levels", default=())


class recording:
    """Set the recording level for the length of a `with` block."""

    def __init__(self, level: int) -> None:
        self.level = level

    def __enter__(self) -> None:
        level, trace, path = mode.get()
        _outer_levels.set((level, *_outer_levels.get()))
        mode.set((self.level, trace, path))

    def __exit__(self, *error: object) -> None:
        if levels := _outer_levels.get():
            _outer_levels.set(levels[1:])
            mode.set((levels[0], *mode.get()[1:]))


class no_grad(recording):
    """Record nothing, inside a `with` block or a decorated function.

    >>> import autograd_mini as ag
    >>> with ag.no_grad():
    ...     y = ag.Tensor(3.0) * 2
    >>> y.requires_grad
    False
    """

    def __init__(self) -> None:
        super().__init__(OFF)

    if not TYPE_CHECKING:

        def __new__(cls, function=None):  # So that `@no_grad` works without its brackets.
            return super().__new__(cls) if function is None else cls()(function)

    def __call__(self, function: F) -> F:
        def call(*args: Any, **kwargs: Any) -> Any:
            with no_grad():
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with no_grad():
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The caller's code runs between the items, and must still be recorded.
            resume, sent = no_grad()(function(*args, **kwargs).send), None
            try:
                while True:
                    sent = yield resume(sent)
            except StopIteration as stop:
                return stop.value

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = wait
        elif inspect.isgeneratorfunction(function):
            wrapper = generate
        return cast(F, functools.wraps(function)(wrapper))


class scope:
    """Group the ops of a `with` block under a name, which pictures show as a box.

    >>> import autograd_mini as ag
    >>> with ag.scope("encoder"), ag.scope("layer 1"):
    ...     y = ag.Tensor(3.0) * 2
    >>> y.path
    ('encoder', 'layer 1')
    """

    __slots__ = ("name", "token")

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        level, trace, path = mode.get()
        self.token = mode.set((level, trace, (*path, self.name)))

    def __exit__(self, *error: object) -> None:
        mode.reset(self.token)
