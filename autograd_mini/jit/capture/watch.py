"""The objects that a function can reach. Each is an input, or guarded, or refused.

Guards follow paths, not identities, so a second model of the same structure runs the first one's program. This file
deals with numbers, arrays and containers, and `objects.py` with other objects. `scopes.py` deals with attributes
and variables, which are followed only as code that names them runs.
"""

import copy
import enum
import functools
import pickle
import random
import re
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...ops.values import numeric
from ...safety.constants import same_bits
from ...tensor import Tensor
from ..errors import NeedsNumbers
from ..program import Node
from . import draws, state
from .guards import Guards
from .lowering import LARGEST_INTEGER
from .proxies import Large, Proxy
from .reading import Owner, owner_of, package_of
from .state import MISSING, Place
from .trace import Trace
from .tracer import Data, Tracer

# How to put a stand-in where an object was found, or None if that cannot be done.
type Put = Callable[[Any], None] | None

LONG = 256  # Items from which a container is guarded only as far as it is read.


class Role(enum.Enum):
    ARGUMENT = "given to the function, so its floats are inputs too"
    OWN = "the user's state, whose arrays are inputs"
    HELD = "inside a library's object, so all of it is guarded by value"
    INTERNAL = "a library's own variable. It is like HELD, but is let be if we cannot see into it"


class Policy(NamedTuple):
    """What may be replaced while tracing. If the function cannot work with that, the next attempt replaces less."""

    numbers: bool = True  # integer arguments and long containers
    data: bool = True  # arrays that are not arguments, lists and DataFrames
    fixed: frozenset[str] = frozenset()  # the sources of numbers that must be constants
    failed: tuple[object, ...] = ()  # lazy imports that raise, and so are left as they are


class Found(NamedTuple):
    """An input, held by the variable `name` of the generated code."""

    name: str
    source: str
    value: Any
    tracer: Tracer
    first: Node  # before any write


@dataclass(slots=True)
class Seen:
    name: str
    x: Any
    stand_in: Any = None


class Watch(Guards):
    def __init__(self, trace: Trace, package: str, policy: Policy) -> None:
        super().__init__()
        self.trace, self.package, self.policy = trace, package, policy
        self.used: set[str] = set()  # the fields of the policy that made a difference
        self.inputs: list[Found] = []
        self.tensors: dict[Tensor, str] = {}
        self.places: list[Place] = []
        self.swaps: list[Callable[[], object]] = []  # Each takes a stand-in out again.
        self.seen: dict[int, Seen] = {}
        self.watched: set[tuple[int, object]] = set()  # the slots, by their owner's id and their key
        self.generators: dict[int, draws.Draws] = {}
        self.spoilt: list[Place] = []  # those that the function changed, and that we could not put back
        self.caches: list[Callable[[], bool]] = []  # Each says whether a cached function has been called anew.
        self.constant_arrays: list[str] = []  # the variables of those that are guarded by value
        self.words: set[str] = set()  # in strings, from which a name may be built
        self.ids: set[int] = set()  # integer keys, which may come from id()
        self.reflects = False  # whether attributes may be read that no code names
        self.compares = False  # whether it may matter that two objects are distinct
        self.has_unknown_code = False  # whether a library may have read state that we cannot reach

    # ---- What `objects.py` and `scopes.py` do

    def other(self, name: str, x: object, label: str, put: Put, role: Role) -> Any:
        raise NotImplementedError

    def function(self, name: str, f: types.FunctionType, label: str) -> None:
        raise NotImplementedError

    def namespace(self, x: types.ModuleType | type, role: Role) -> None:
        raise NotImplementedError

    def instance(self, name: str, x: object, label: str, role: Role) -> None:
        raise NotImplementedError

    def owner(self, x: Any) -> Owner:
        """Whose a module, a class or a function is."""
        if isinstance(x, types.FunctionType):
            return owner_of(x.__globals__, self.package)
        home = x if isinstance(x, types.ModuleType) else sys.modules.get(x.__module__)
        if isinstance(x, type) and not x.__flags__ & 1 << 9:  # It is written in C, whatever it says.
            return Owner.STANDARD if home is None else owner_of(vars(home), "")
        if isinstance(x, type) and package_of(x.__module__) in ("types", "abc") and x.__name__ not in vars(home):
            return Owner.USER  # It was made by make_dataclass, or the like.
        return Owner.USER if home is None else owner_of(vars(home), self.package)

    def meet_unknown_code(self, is_unknown: bool = True) -> None:
        """It may draw from the generators that anyone can import."""
        if is_unknown and not self.has_unknown_code:
            self.has_unknown_code = True
            self._draws(draws.GLOBAL, "np.random")
            self._draws(random.random.__self__, "random")  # type: ignore[attr-defined]

    # ---- One object

    def slot(
        self, key: tuple[int, object], source: str, label: str, get: Callable[[], Any], put: Put, role: Role
    ) -> None:
        """Watch one variable, attribute or item."""
        if key in self.watched:
            return
        self.watched.add(key)
        x = expected = get()

        def changed() -> bool:
            now = get()
            return not (now is x or now is expected or (state.is_atom(x) and state.same_atom(now, x)))

        def swap(new: Any) -> None:
            nonlocal expected
            self.swaps.append(lambda: put(x))  # type: ignore[misc]
            put(expected := new)  # type: ignore[misc]

        self.places.append(Place(label, changed, lambda: put and put(x), role in (Role.HELD, Role.INTERNAL)))
        if x is not MISSING:
            self.visit(source, x, label, swap if put and role in (Role.ARGUMENT, Role.OWN) else None, role)

    def visit(self, source: str, x: Any, label: str, put: Put = None, role: Role = Role.OWN) -> None:
        kind = type(x)
        if state.is_atom(x):
            self._atom(source, x, label, put if role is Role.ARGUMENT else None)
        elif (seen := self.seen.get(id(x))) is not None and not issubclass(kind, tuple | frozendict):
            if source != seen.name:
                self.guard(f"{source} is not {seen.name}", label)
            self._again(seen, put)
        else:
            seen = self.seen[id(x)] = Seen(self.variable(source), x)
            seen.stand_in = self._first(seen.name, source, x, label, put, role)
            self._again(seen, put)

    def _again(self, seen: Seen, put: Put) -> None:
        if seen.stand_in is not None and put is not None:
            put(seen.stand_in)
        elif issubclass(type(seen.stand_in), Proxy):
            seen.stand_in.opened()
        elif issubclass(type(seen.stand_in), Tracer | Data):
            raise NeedsNumbers("An array can be reached where no tracer can be put, so it will be guarded instead.")

    def _atom(self, source: str, x: Any, label: str, put: Put) -> None:
        if put and self._is_input(source, x):
            name = self.variable(source)
            limit = f" or abs({name}) >= {LARGEST_INTEGER}" * (type(x) is int)
            self.guard(f"type({name}) is not {self.constant(type(x))}{limit}", label)
            put(self._input(name, source, x))
        elif x is None or type(x) is bool:
            self.guard(f"{source} is not {x}", label)
        else:
            if type(x) is str:
                self.words.add(x)
                self.reflects |= bool(re.search(r"{\w*\.", x))  # for str.format
            same = self.constant(x)
            self.guard(f"{source} is not {same} and not {self.constant(state.same_atom)}({source}, {same})", label)

    def _is_input(self, source: str, x: object) -> bool:
        if source in self.policy.fixed:
            return False
        if type(x) is float or isinstance(x, np.floating):
            return True
        if type(x) is int:  # One in a tuple is likely to be part of a shape.
            return source.startswith(("args", "kwargs")) and abs(x) < LARGEST_INTEGER and self._allows("numbers")
        return isinstance(x, np.integer | np.bool_) and self._allows("data")

    def _allows(self, what: str) -> bool:
        self.used.update([what] * getattr(self.policy, what))
        return what in self.used

    def _input(self, name: str, source: str, value: Any) -> Tracer:
        tracer = self.trace.input(value)
        self.inputs.append(Found(name, source, value, tracer, tracer.node))
        if state.is_atom(value):
            self.trace.arguments[tracer.node] = source
        elif not source.startswith(("args", "kwargs")):
            self.trace.in_sight.add(tracer.node)
        return tracer

    def _first(self, name: str, source: str, x: Any, label: str, put: Put, role: Role) -> Any:
        """Guard an object that has not been met before. Return its stand-in, if it has one."""
        kind, is_argument = type(x), role is Role.ARGUMENT
        if issubclass(kind, Tensor):
            return self._tensor(name, x, label)
        if issubclass(kind, state.STATELESS) or kind is types.LazyImportType:
            return self.guard(f"type({name}) is not {self.constant(kind)}", label)
        if issubclass(kind, types.ModuleType | type):
            self.same(name, x, label)
            return self.namespace(x, role)
        if kind is types.FunctionType:
            return self.function(name, x, label)
        if kind in (np.ndarray, np.memmap) and x.dtype.kind in "biuf":
            return self._array(name, source, x, label, bool(put and (is_argument or self._allows("data"))))
        if put and is_argument and state.is_data(x) and self._allows("data"):
            array, data = numeric(x), self.variable(f"{self.constant(state.as_data)}({name}, {self.constant(kind)})")
            self.guard(f"{data}.shape != {array.shape} or {data}.dtype != {self.constant(array.dtype)}", label)
            return Data(self._input(data, source, array), kind)
        if state.is_fixed(x) and not is_argument:
            self.words.update(item for item in x if type(item) is str)
            return self._by_value(name, x, label, role)
        if kind is sentinel or (kind is np.ufunc and getattr(np, x.__name__, None) is x):
            return self.same(name, x, label)
        self.guard(f"type({name}) is not {self.constant(kind)}", label)
        if kind in (*draws.COMPILED, random.Random):
            return self._generator(name, x, label, put)
        if issubclass(kind, tuple | list | deque | dict | frozendict | set | frozenset | types.MappingProxyType):
            stand_in = self._container(name, x, label, put, role)
            if self.owner(kind) is not Owner.STANDARD:
                self.instance(name, x, label, role)
            return stand_in
        return self.other(name, x, label, put, role)

    def _tensor(self, name: str, t: Tensor, label: str) -> None:
        if t.unlabelled is not None:  # What it may do depends on its labels.
            return self.same(name, t, label)
        self.tensors[t] = name
        if type(t) is not Tensor:
            self.guard(f"type({name}) is not {self.constant(type(t))}", label)
            self.instance(name, t, label, Role.OWN)
        return None

    def _array(self, name: str, source: str, x: Any, label: str, is_input: bool) -> Tracer | None:
        kind, dtype = self.constant(type(x)), self.constant(x.dtype)
        other_dtype = f"{name}.dtype is not {dtype} and {name}.dtype != {dtype}"
        self.guard(f"type({name}) is not {kind} or {name}.shape != {x.shape} or {other_dtype}", label)
        if is_input:
            return self._input(name, source, x)
        before = np.array(x)
        self.constant_arrays.append(name)
        self.guard(f"not {self.constant(same_bits)}({name}, {self.constant(before)})", label)
        self.places.append(Place(label, lambda: not same_bits(x, before), lambda: state.refill(x, before)))
        return None

    def _draws(self, generator: object, label: str) -> draws.Draws:
        if id(generator) not in self.generators:
            self.generators[id(generator)] = draws.Draws(self.trace, generator, label, self.swaps)
            self.places.append(self.generators[id(generator)].place)
        return self.generators[id(generator)]

    def _generator(self, name: str, x: object, label: str, put: Put) -> Any:
        self._draws(x, label).name = name
        return self.generators[id(x)].stand_in if type(x) in draws.COMPILED else None

    # ---- Containers

    def _container(self, name: str, x: Any, label: str, put: Put, role: Role) -> Large | None:
        if not (put and type(x) in (list, dict, set) and len(x) > LONG and self._allows("numbers")):
            self._items(name, x, label, put, role)
            return None
        length, swaps = len(x), len(self.swaps)
        self.places.append(Place(label, lambda: len(x) != length, lambda: None))

        @functools.cache
        def on_length() -> None:
            self.guard(f"len({name}) != {length}", label)

        @functools.cache
        def on_item(key: object) -> None:
            if type(x) is not list:
                self.guard(f"({self.constant(key)} in {name}) != {key in x}", f"the keys of {label}")
            if type(x) is not set:
                self._item(x, key, f"{name}[{self.constant(key)}]", label, role)

        def on_use() -> None:
            may_hold_proxies = on_item.cache_info().currsize and len(self.swaps) > swaps
            self._items(name, x, label, put, role, one_by_one=bool(may_hold_proxies) and not state.is_plain(x))

        return Large(x, on_use, on_length, on_item)

    def _items(self, name: str, x: Any, label: str, put: Put, role: Role, one_by_one: bool = False) -> None:
        if not one_by_one and x and state.is_plain(x) and (role is not Role.ARGUMENT or type(x) in (set, frozenset)):
            parts = [*x, *x.values()] if type(x) in state.DICTS else x
            self.ids.update(key for key in x if type(key) is int and type(x) is not list)
            self.words.update(part for part in parts if type(part) is str and len(x) <= LONG)
            if not any(type(part) in (list, dict, set) and len(part) > LONG for part in parts):
                return self._by_value(name, x, label, role)
        if isinstance(x, tuple):
            return self._tuple(name, x, label, put, role)
        keys, before = list(x), copy.copy(x) if hasattr(x, "clear") else x
        is_cache = role in (Role.HELD, Role.INTERNAL)
        if isinstance(x, list | deque):
            self.places.append(Place(label, lambda: len(x) != len(keys), lambda: state.refill(x, before), is_cache))
            for i, source in enumerate(self.unpacked(name, len(x))):
                self._item(x, i, source, label, role)
            return None
        self.ids.update(key for key in keys if type(key) is int)
        self.places.append(
            Place(label, lambda: [*map(id, x)] != [*map(id, keys)], lambda: state.refill(x, before), is_cache)
        )
        self.compares |= not all(map(state.is_fixed, keys))
        for key, source in zip(keys, self.unpacked(name, len(keys))):
            self.visit(source, key, f"the keys of {label}", None, Role.OWN if role is Role.ARGUMENT else role)
        if isinstance(x, frozendict):
            self._frozen_values(name, x, label, put if type(x) is frozendict else None, role)
        elif keys and not isinstance(x, set | frozenset):
            for key, source in zip(keys, self.unpacked(f"{name}.values()", len(keys))):
                self._item(x, key, source, label, role)
        if isinstance(x, defaultdict):
            self.visit(f"{name}.default_factory", x.default_factory, label, None, role)
        return None

    def _item(self, x: Any, key: object, source: str, label: str, role: Role) -> None:
        base: Any = next((kind for kind in (dict, list, deque) if isinstance(x, kind)), None)

        def get() -> Any:  # Round any methods of a subclass, which are watched if they run.
            return state.item(x, key) if base is not dict else dict.get(x, key, MISSING)

        def put(new: object) -> None:
            if base is dict or key < len(x):  # type: ignore[operator]
                x.pop(key, None) if new is MISSING else base.__setitem__(x, key, new)

        self.slot((id(x), key), source, _item_label(label, key), get, base and put, role)

    def _tuple(self, name: str, x: tuple[Any, ...], label: str, put: Put, role: Role) -> None:
        items = list(x)

        def put_item(i: int, new: object) -> None:
            items[i] = new
            put(tuple.__new__(type(x), items))  # type: ignore[misc]

        for i, source in enumerate(self.unpacked(name, len(x))):
            self.visit(source, x[i], f"{label}[{i}]", put and functools.partial(put_item, i), role)

    def _frozen_values(self, name: str, x: frozendict[Any, Any], label: str, put: Put, role: Role) -> None:
        items = dict(x)

        def put_item(key: object, new: object) -> None:
            items[key] = new
            put(frozendict(items))  # type: ignore[misc]

        for key, source in zip(x, self.unpacked(f"{name}.values()", len(x))):
            self.visit(source, x[key], _item_label(label, key), put and functools.partial(put_item, key), role)

    def _by_value(self, name: str, x: Any, label: str, role: Role) -> None:
        before, dumps = pickle.dumps(x), self.constant(state.pickled)
        is_other = f"{name} is not {self.constant(x)} and " if state.is_fixed(x) else ""
        self.guard(f"{is_other}{dumps}({name}) != {self.constant(before)}", label)
        is_cache = role in (Role.HELD, Role.INTERNAL)
        restore = functools.partial(state.refill_all, state.contents(x))
        self.places.append(Place(label, lambda: state.pickled(x) != before, restore, is_cache))


def _item_label(label: str, key: object) -> str:
    return f"{label}[{repr(key) if state.is_fixed(key) else '…'}]"
