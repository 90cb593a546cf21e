"""Trace a call, and say what it takes, what it gives and what it changes."""

import contextvars
import dis
import functools
import re
import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ...core import Runner, runner
from ...ops.trees import Tree, leaves, tree_map
from ...ops.user_code import resolve_import
from ...tensor import Tensor
from ..errors import JitError, NeedsNumbers, Replay, TraceFailed, quoted, where_raised
from ..program import Named
from . import state
from .observer import Observer
from .reading import package_of
from .results import Result, results_of
from .scopes import Scopes
from .state import Place
from .trace import Trace
from .tracer import Data, Tracer
from .watch import Policy


class Recording(NamedTuple):
    watch: Scopes
    trace: Trace
    tree: Tree  # what the function returned
    results: list[Result]  # for each of its leaves
    seconds: float


def record(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recording:
    """Make as much as possible an input. Whatever the function turns out to need the value of is guarded instead."""
    policy, errors = Policy(), list[Exception]()
    while True:
        watch = Scopes(Trace(), package_of(getattr(function, "__module__", "")), policy)
        try:
            recording = _attempt(watch, function, args, kwargs)
        except (Exception, Replay) as error:
            if watch.lazy and not watch.spoilt:
                policy = _after_importing(policy, *watch.lazy)
                continue
            if isinstance(error, Replay):
                raise
            # With fewer inputs, something else may fail first. Then the error to tell is still the earlier one.
            errors += [] if watch.trace.must_fix or "numbers" in watch.used else [error]
            if watch.spoilt:  # Another attempt would change it again.
                raise _change(watch, watch.spoilt[0]) from None
            if (less := _less(watch)) is None:
                raise _explained(errors[0]) from None
            policy = less
            continue
        if recording is None:
            continue
        if "numbers" in watch.used and watch.can_tell_stand_ins():
            policy = policy._replace(numbers=False)
            continue
        if watch.has_unknown_code:
            _trace_again(recording, function, args, kwargs)
        return recording


def _after_importing(policy: Policy, namespace: dict[str, Any], key: str) -> Policy:
    return policy if resolve_import(namespace, key) else policy._replace(failed=(*policy.failed, namespace[key]))


def _less(watch: Scopes) -> Policy | None:
    """What to try next, if the stand-ins may be why an attempt failed."""
    policy = watch.policy
    if watch.trace.must_fix:
        return policy._replace(fixed=policy.fixed | watch.trace.must_fix)
    if "numbers" in watch.used:
        return policy._replace(numbers=False)
    return policy._replace(numbers=False, data=False) if "data" in watch.used else None


def _explained(error: Exception) -> BaseException:
    if isinstance(error, JitError):
        return error
    if re.search(r"\b(Tracer|Array|Scalar|View|Proxy)\b", str(error)):
        return JitError(f"This cannot be done with a traced value: {error}.{where_raised(error)}")
    return TraceFailed(f"{type(error).__name__}: {error}{where_raised(error)}")


def _trace_again(first: Recording, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """A library may have state that we cannot reach. If that changes from call to call, a second trace shows it."""
    try:
        again = _attempt(Scopes(Trace(), first.watch.package, first.watch.policy), function, args, kwargs)
    except Exception as error:
        raise _explained(error) from None
    if again is None or _outline(again) != _outline(first):
        raise JitError(
            "The function does something else each time that it runs: a library draws random numbers, reads a clock or "
            "keeps a count. Do that outside and pass the numbers in, or draw from one of NumPy's generators."
            + _line_naming(first.watch, set())
        )


def _outline(recording: Recording) -> list[object]:
    """All that the compiled function would do, in a form that can be compared."""
    nodes = recording.trace.program.nodes
    numbers = {node: i for i, node in enumerate(nodes)}

    def plain(x: Any) -> object:
        if isinstance(x, Tracer):
            return numbers.get(x.node)
        return x.tobytes() if isinstance(x, np.ndarray) else repr(x) if state.is_plain(x) else type(x)

    steps = [(x.op, x.shape, x.dtype, [numbers[y] for y in x.args], x.params) for x in nodes]
    steps = [(*rest, getattr(x.function, "template", x.key) if type(x) is Named else x) for *rest, x in steps]  # type: ignore[misc]
    return list(map(plain, leaves([steps, [result.value for result in recording.results]])))


def _attempt(
    watch: Scopes, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Recording | None:
    """One trace. It gives None if the function imported something, since we saw nothing of that module."""
    observer, changed, start = Observer(watch.enter), list[Place](), time.perf_counter()

    def run() -> Any:
        try:
            try:
                given, named = list(args), dict(kwargs)
                watch.start(function, given, named)
                runner.set(cast(Runner, watch.trace))
                return observer.run(functools.partial(traced_call, watch.trace, function, given, named))
            finally:
                _put_back(watch, changed)
        finally:  # Again, in case Ctrl-C came in the middle of that.
            _put_back(watch, changed)

    tree, results = contextvars.copy_context().run(run)
    _refuse_changes(watch, changed)
    if observer.has_imported:
        return None
    watch.finish()
    return Recording(watch, watch.trace, tree, results, time.perf_counter() - start)


def _put_back(watch: Scopes, changed: list[Place]) -> None:
    """Undo what the function changed, and take the stand-ins out. It can be stopped, and run again."""
    runner.set(contextvars.Context().run(runner.get))
    while watch.places:
        if (place := watch.places[-1]).changed():
            changed.append(place)
            place.restore()
            watch.spoilt += [place] * place.changed()
        watch.places.pop()
    while watch.swaps:
        watch.swaps[-1]()
        watch.swaps.pop()


def _refuse_changes(watch: Scopes, changed: list[Place]) -> None:
    if lasting := watch.spoilt or [place for place in changed if not place.is_cache]:
        raise _change(watch, lasting[-1])
    if changed:
        raise Replay  # The plain function fills the cache, and the next call compiles.


def _change(watch: Scopes, place: Place) -> JitError:
    line = _line_naming(watch, set(re.findall(r"[A-Za-z_]\w*", place.label)[-1:]))
    if "random generator" in place.label:
        fix = "Draw from one of NumPy's generators in your own code, or pass the numbers in."
    else:
        fix = "Return the value instead. State that must change on each call can live in a tensor's .data."
    return JitError(f"The function changes {place.label}, which compiled code would do only once. {fix}{line}")


def traced_call(
    trace: Trace, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]
) -> tuple[Tree, list[Result]]:
    with np.errstate(all="ignore"):
        tree = tree_map(_returned, function(*args, **kwargs))
        if trace.refusal is not None:
            raise trace.refusal[0](*trace.refusal[1])
        if trace.has_raised:  # Other numbers would not have raised, and no check says so.
            raise Replay
        results = results_of(trace, leaves(tree))
    for stand_in in trace.stand_ins.values():
        stand_in.finish()
    return tree, results


def _returned(x: object) -> object:
    if isinstance(x, Data):
        raise NeedsNumbers("A list or a DataFrame that is passed in cannot be returned.")
    if type(x) is str and "<traced " in x:
        raise NeedsNumbers("A traced value cannot be turned into text. Return the number, and format it outside.")
    is_slice = type(x) is slice and state.is_fixed((x.start, x.stop, x.step))
    if not (isinstance(x, Tensor | Tracer) or type(x) in (np.ndarray, sentinel) or state.is_fixed(x) or is_slice):
        raise JitError(
            f"A compiled function cannot return a {type(x).__name__}. Return tensors, arrays and numbers, "
            "in tuples, lists and dicts."
        )
    return x


def _line_naming(watch: Scopes, names: set[str]) -> str:
    """The line of the user's code that assigns one of these names or, failing that, the first to mention one."""
    mentions = [
        (not i.opname.startswith("STORE"), code.co_filename, i.positions.lineno)
        for code in watch.codes
        for i in dis.get_instructions(code)
        if isinstance(i.argval, str) and i.argval in names and i.positions and i.positions.lineno
    ]
    if mentions:
        return quoted(*min(mentions, key=lambda mention: mention[0])[1:])
    return quoted(watch.codes[0].co_filename, watch.codes[0].co_firstlineno) if watch.codes else ""
