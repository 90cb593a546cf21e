"""Where an op is running: under `no_grad`, in a scope, inside `ag.grad` or in a trace of `jit`.

Each is local to its thread and its asyncio task.
"""

import functools
import inspect
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, cast

from ..core import Node, Op, Options, Value, clock, history, path, recording, run_forward, runner
from ..safety.dropping import drop_unread

# For each `no_grad` block, innermost first: the setting to go back to, and when it began. They are kept here, so that
# threads and nested blocks can share one `no_grad()`.
_outer_settings = ContextVar[tuple[tuple[bool, int], ...]]("outer_settings", default=())


class Tracing:
    """A runner that writes a program. It gives its own tensors in place of those from outside, which stay unchanged."""

    def __call__(self, op: Op, args: tuple[Value, ...], options: Options) -> Value:
        raise NotImplementedError

    def stand_in[T](self, t: T) -> T:
        """The tensor that takes the place of `t`."""
        raise NotImplementedError

    def lift(self, x: object) -> Any:
        """A tracer for an array or a number."""
        raise NotImplementedError

    def lift_args(self, args: list[Value], options: Options) -> list[Value]:
        """An op's args as its rules must get them: if one is a tracer, then all but Python's numbers are."""
        raise NotImplementedError

    def unwatched(self, ops: Iterable[Op]) -> AbstractContextManager[object]:
        """A block that runs only the engine and the rules of these ops. Watching it would only take time."""
        raise NotImplementedError

    def check_gradients(self, grads: dict[Node, Value]) -> None:
        """Make the program fail if a leaf's gradient has NaN."""
        raise NotImplementedError

    def refuse(self, message: str) -> NoReturn:
        raise NotImplementedError


def tracing() -> Tracing | None:
    """The trace that is under way, if there is one."""
    run = runner.get()
    return run if run is not run_forward and isinstance(run, Tracing) else None


class Transform:
    """One call of a function whose ops someone needs to see, as `ag.grad` and the checks do."""

    KEPT_WHOLE = 2**18  # Bytes of results that keep every value even so. A small graph is not worth the trouble.

    def __init__(self, drops_values: bool) -> None:
        self.start = next(clock)
        self.room = self.KEPT_WHOLE if drops_values else float("inf")
        # Whether the results will be on a tape outside, to be drawn or checked. Then nothing may be lost for good.
        self.joins_the_tape = False
        # How numbers that were computed since the start have left the tape: from a recorded tensor, or from another.
        self.exits: dict[bool, str] = {}

    def made(self, node: Node) -> None:
        had_room = self.room >= 0
        self.room -= node.value.nbytes
        if self.room >= 0:
            return
        for made in history(node, self.start) if had_room else (node,):
            for parent in made.parents:
                if parent.order <= self.start and parent.requires_grad:
                    self.joins_the_tape = True
        drop_unread(node, keep_constants=self.joins_the_tape)


transform = ContextVar[Transform | None]("transform", default=None)


class transforming:
    """Record every op of a `with` block: also under `no_grad`, and also those of compiled functions."""

    def __init__(self, drops_values: bool = False) -> None:
        self.call = Transform(drops_values)

    def __enter__(self) -> Transform:
        self.tokens = recording.set(True), transform.set(self.call)
        return self.call

    def __exit__(self, *error: object) -> None:
        recording.reset(self.tokens[0])
        transform.reset(self.tokens[1])


class setting:
    """Give a context variable a value for the length of a `with` block."""

    __slots__ = ("token", "value", "variable")

    def __init__[T](self, variable: ContextVar[T], value: T) -> None:
        self.variable: ContextVar[Any] = variable
        self.value = value

    def __enter__(self) -> None:
        self.token = self.variable.set(self.value)

    def __exit__(self, *error: object) -> None:
        self.variable.reset(self.token)


def is_from_this_block(node: Node) -> bool:
    """Whether a node was made inside the `no_grad` block that is running."""
    blocks = _outer_settings.get()
    return bool(blocks) and node.order > blocks[0][1]


class no_grad:
    """Record nothing, inside a `with` block or a decorated function.

    >>> import autograd_mini as ag
    >>> with ag.no_grad():
    ...     y = ag.Tensor(3.0) * 2
    >>> y.requires_grad
    False
    """

    def __enter__(self) -> None:
        _outer_settings.set(((recording.get(), next(clock)), *_outer_settings.get()))
        recording.set(False)

    def __exit__(self, *error: object) -> None:
        if outer := _outer_settings.get():
            _outer_settings.set(outer[1:])
            recording.set(outer[0][0])

    if not TYPE_CHECKING:

        def __new__(cls, function=None):  # So that `@no_grad` works without its brackets.
            return super().__new__(cls) if function is None else cls()(function)

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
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
        self.token = path.set(path.get() + (self.name,))  # noqa: RUF005

    def __exit__(self, *error: object) -> None:
        path.reset(self.token)
