"""Trace a call, and say what it takes, what it gives and what it changes."""

from __future__ import annotations

import contextlib
import dis
import random
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from ...core import Runner, runner
from ...ops.trees import leaves
from ...ops.values import numeric
from ...tensor import Tensor
from ...tensor.context import setting
from ..errors import JitError, NeedsNumbers, Replay, TraceFailed, quoted, where_raised
from ..program import Node
from .state import ATOMS, generator_place
from .trace import Trace
from .tracer import Data, Tracer
from .watch import Found, Watch

FRESH_RANDOMNESS = {"default_rng", "RandomState", "Random", "SystemRandom", "urandom"}


class Recording(NamedTuple):
    watch: Watch
    trace: Trace
    arrays: list[tuple[Found, Node, Node]]  # each array or number that is an input: its node before and after
    result: Any


def record(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recording:
    try:
        return _record(function, args, kwargs)
    except JitError:
        raise
    except Exception as error:
        line = where_raised(error)
        if re.search(r"\b(Tracer|View)\b", str(error)):
            raise JitError(f"This cannot be done with a traced value: {error}.{line}") from error
        raise TraceFailed(f"{type(error).__name__}: {error}{line}") from None


def _record(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Recording:
    """First try all data as inputs. If the function needs its numbers, guard them instead."""
    given, named = list(args), dict(kwargs)
    watch = Watch(function, given, named, data_is_input=True)
    try:
        recording = _attempt(watch, function, given, named)
    except Exception as error:
        if not watch.found_data or (type(error) is JitError and not any(x.is_data for x in watch.arrays)):
            raise
        given, named = list(args), dict(kwargs)
        recording = _attempt(Watch(function, given, named, data_is_input=False), function, given, named)
    if any(FRESH_RANDOMNESS.intersection(code.co_names) for code in watch.codes):
        given, named = list(args), dict(kwargs)
        again = _attempt(Watch(function, given, named, recording.watch.data_is_input), function, given, named)
        if _constants(again) != _constants(recording):
            line = _line_naming(watch, FRESH_RANDOMNESS)
            raise JitError(f"Random numbers would be the same on every call. Pass them as an argument.{line}")
    return recording


def _constants(recording: Recording) -> list[bytes]:
    return [node.params.tobytes() for node in recording.trace.program.nodes if node.op == "const"]


def _attempt(watch: Watch, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Recording:
    trace = Trace()
    tracers = {
        found.name: trace.input(numeric(found.value) if found.is_data else found.value) for found in watch.arrays
    }
    before = {name: tracer.node for name, tracer in tracers.items()}
    trace.in_sight = {before[x.name] for x in watch.arrays if not re.fullmatch(r"(kw)?args\[[^]]*]", x.source)}
    watch.places += [generator_place(np.random.mtrand._rand, "np.random"), generator_place(random, "random")]
    with _swapped(watch, tracers):
        result = traced_call(trace, function, args, kwargs)
    distinct = {found.name: found for found in watch.arrays}
    return Recording(
        watch, trace, [(found, before[name], tracers[name].node) for name, found in distinct.items()], result
    )


@contextlib.contextmanager
def _swapped(watch: Watch, tracers: dict[str, Tracer]) -> Iterator[None]:
    """Put tracers where the arrays are, then put everything back, and raise if the function changed anything."""
    try:
        for found in watch.arrays:
            found.put(Data(tracers[found.name], type(found.value)) if found.is_data else tracers[found.name])
        yield
    finally:
        changed = [place for place in watch.places if place.changed()]
        for place in changed + watch.swapped[::-1]:
            place.restore()
    if changed and all(place.is_cache for place in changed):
        raise Replay  # The plain function fills the cache, and the next call compiles.
    if changed:
        label = changed[0].label
        line = _line_naming(watch, set(re.findall(r"[A-Za-z_]\w*", label)[-1:]))
        fix = "Draw the numbers outside and pass them in." if "random" in label else "Return the value instead."
        raise JitError(
            f"The function changes {label}, which compiled code would do only once. {fix} State that must change "
            f"on each call can live in a tensor's .data.{line}"
        )


def traced_call(trace: Trace, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    with setting(runner, cast(Runner, trace)):
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
        if trace.refusal is not None:
            raise trace.refusal[0](*trace.refusal[1])
        for x in leaves(result):
            if isinstance(x, Tensor):
                x.current()
            elif isinstance(x, Tracer):
                x.copy()  # A view catches up with its base, which it can do only during the trace.
            elif isinstance(x, Data):
                raise NeedsNumbers("A list or a DataFrame that is passed in cannot be returned.")
            elif not isinstance(x, (np.ndarray, *ATOMS)):
                raise JitError(
                    f"A compiled function cannot return a {type(x).__name__}. Return tensors, arrays and numbers, "
                    "in tuples, lists and dicts."
                )
        for stand_in in trace.stand_ins.values():
            stand_in.finish()
        return result


def _line_naming(watch: Watch, names: set[str]) -> str:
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
