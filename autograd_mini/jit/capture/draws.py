"""NumPy's random generators in a program. Each draw is a step, which calls the real generator."""

import functools
import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import runner
from ...ops.trees import tree_map
from ...ops.values import Variable
from ...tensor.leaving import leave_tape
from . import lowering
from .state import Place
from .trace import Trace
from .tracer import Tracer

COMPILED = (np.random.Generator, np.random.RandomState)
GLOBAL = np.random.mtrand._rand


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "getstate") else generator.set_state)(state)


def generator_of(function: object) -> Any:
    """The generator that a function such as `rng.normal` or `np.random.seed` belongs to, or None."""
    if type(owner := getattr(function, "__self__", None)) in (*COMPILED, random.Random):
        return owner
    name = getattr(function, "__name__", "")
    return GLOBAL if hasattr(GLOBAL, name) and vars(np.random.mtrand).get(name) is function else None


class Draws:
    """What one trace draws from one generator. Any other change of its state is refused."""

    def __init__(self, trace: Trace, generator: Any, label: str, swaps: list[Callable[[], object]]) -> None:
        self.swaps = swaps  # what is undone after the trace
        self.trace, self.generator, self.is_tampered = trace, generator, False
        self.expected = first = state_of(generator)
        self.name = ""  # of the generator in the guards
        self.number: int | None = None  # among the generators that the program draws from
        self.place = Place(f"the random generator {label}", self._is_tampered, lambda: set_state(generator, first))

    def _is_tampered(self) -> bool:
        if "stand_in" in vars(self) and vars(self.stand_in)["source"].state != np.random.PCG64(0).state:
            return True  # Compiled code has drawn from the stand-in itself.
        return self.is_tampered or pickle.dumps(state_of(self.generator)) != pickle.dumps(self.expected)

    @functools.cached_property
    def stand_in(self) -> Any:
        """It is a generator itself, since NumPy's compiled code asks."""
        stand_in = STAND_INS[type(self.generator)](source := np.random.PCG64(0))
        vars(stand_in).update(member=self.member, source=source)
        return stand_in

    def member(self, name: str) -> Any:
        found = getattr(self.generator, name)
        if runner.get() is not self.trace:
            return found
        if not callable(found) or name.startswith("_") or name in ("spawn", "get_state"):
            self.trace.refuse(f"A generator's .{name} cannot be compiled. Draw from the generator itself.")
        return functools.partial(self._draw, name)

    def _draw(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "shuffle" and args and type(args[0]) is not list and isinstance(args[0], Tracer):
            args[0][...] = self._draw("permutation", *args, **kwargs)
            return None
        if name == "shuffle" or kwargs.get("out") is not None:
            self.trace.refuse(f"Here {name} would write into plain data. Use a result, such as that of permutation.")
        live = self.trace.generators
        if self.number is None:
            self.number = len(live)
            live.append(self.generator)
            self.swaps.append(self.place.restore)
        number, self.is_tampered = self.number, self._is_tampered()
        args, kwargs = tree_map(_as_argument, (args, kwargs))

        def draw(*args: Any, **kwargs: Any) -> Any:
            result = getattr(live[number], name)(*args, **kwargs)
            return False if result is None else result  # as from `seed`

        try:
            result = lowering.call(self.trace, draw, args, kwargs, name, op="draw")
        finally:
            self.expected = state_of(self.generator)
        return None if name in ("seed", "set_state") else result


def _as_argument(x: Any) -> Any:
    return lowering.settled(leave_tape(x, "np.asarray(t)") if isinstance(x, Variable) else x)  # type: ignore[arg-type]


def _stand_in_class(kind: type) -> Callable[..., Any]:
    def getattribute(self: object, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        if "member" not in own or name in ("__class__", "__dict__"):
            return object.__getattribute__(self, name)
        return own["member"](name)

    return type(kind.__name__, (kind,), {"__getattribute__": getattribute})


STAND_INS: dict[type, Callable[..., Any]] = {kind: _stand_in_class(kind) for kind in COMPILED}
