"""Find what a function can see, and write the code that checks it on each call.

We follow its arguments, closure and named globals, then the functions, containers and named attributes
that those lead to. Arrays and tensors become inputs. Everything else gets a guard. Guards follow paths, not
identities, so a second model of the same structure runs the first one's program.
"""

from __future__ import annotations

import copy
import dis
import enum
import functools
import itertools
import re
import sys
import types
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...core import Op
from ...ops.user_code import is_ours
from ...ops.values import numeric
from ...tensor import Tensor
from ..errors import is_users
from . import state
from .state import ATOMS, GENERATORS, MISSING, Place, generator_place

Put = Callable[[Any], None]
DYNAMIC = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"}
NEVER_IMPLIED = {"__init__", "__new__", "__repr__", "__str__", "__getstate__", "__setstate__", "__post_init__"}


class Found(NamedTuple):
    """An input, held by the variable `name` of the generated code."""

    name: str
    source: str
    value: Any
    put: Put
    is_data: bool = False  # a list or a DataFrame, to be turned into an array


class Watch:
    def __init__(self, function: Any, args: list[Any], kwargs: dict[str, Any], data_is_input: bool) -> None:
        """Unless `data_is_input`, only arguments that are arrays or floats are inputs, and other data is guarded."""
        self.data_is_input, self.found_data = data_is_input, False
        self.lines: list[str | Callable[[], str]] = []
        self.causes: list[tuple[str, bool]] = []  # of each guard: what it watches, and whether that is a shape
        self.constants: dict[str, Any] = {}
        self.arrays: list[Found] = []
        self.tensors: dict[Tensor, str] = {}
        self.places: list[Place] = []
        self.swapped: list[Place] = []  # those that hold a tracer for the length of the trace
        self.codes: list[types.CodeType] = []
        self.names: set[str] = set()
        self.read_already: set[Any] = set()  # code, classes and modules
        self.dynamic = False  # whether the user's code looks attributes up by computed names
        self.words: set[str] = set()  # in strings, which such names may come from
        self.by_identity = False  # whether it may matter that two objects are distinct
        self.ids: set[int] = set()  # integer keys, which may come from id()
        self.seen: dict[int, tuple[str, Any]] = {}
        self.holders: list[Callable[[], bool]] = []
        self.package = str(getattr(function, "__module__", "")).partition(".")[0]

        self.guard(f"len(args) != {len(args)}", "the number of arguments", shape=True)
        for i, arg in enumerate(args):
            self.visit(f"args[{i}]", arg, f"argument {i + 1}", functools.partial(args.__setitem__, i), is_arg=True)
        self.guard(f"len(kwargs) != {len(kwargs)}" if kwargs else "kwargs", "the number of arguments", shape=True)
        if len(kwargs) > 1:
            self.guard(f"[*kwargs] != {self.constant(list(kwargs))}", "the order of the arguments", shape=True)
        for key, arg in kwargs.items():
            self.visit(f"kwargs[{key!r}]", arg, key, functools.partial(kwargs.__setitem__, key), is_arg=True)
        self.visit(self.constant(function), function, "the function", state.nowhere)
        while any([holder() for holder in list(self.holders)]):  # noqa: C419  (New code brings new names.)
            pass
        for part in sorted({"name", "path", "op"} & {part for code in self.codes for part in code.co_names}):
            for t, name in self.tensors.items():
                self.guard(f"{name}.{part} != {getattr(t, part)!r}", f"the {part} of a tensor")
        for name, x in self.seen.values():
            if id(x) in self.ids:
                self.guard(f"id({name}) != {id(x)}", "an object whose id is a key")
        if self.by_identity:
            ids = [f"id({name})" for name, x in self.seen.values() if not isinstance(x, tuple) and not callable(x)]
            self.guard(f"len({{{', '.join(ids)}}}) != {len(ids)}", "which objects are the same", shape=True)

    def constant(self, value: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def guard(self, failure: str | Callable[[], str], label: str, shape: bool = False) -> None:
        ending = f": return misses[{len(self.causes)}]"
        self.causes.append((label, shape))
        self.lines.append(f"if {failure}{ending}" if isinstance(failure, str) else lambda: f"if {failure()}{ending}")

    def variable(self, source: str) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {source}")
        return name

    def visit(self, source: str, x: Any, label: str, put: Put, is_arg: bool = False) -> None:
        if callable(x) and isinstance(getattr(x, "__self__", None), state.CHANGEABLE):  # such as rng.random
            self.guard(f"{source}.__name__ != {x.__name__!r}", label)
            return self.visit(f"{source}.__self__", x.__self__, label, state.nowhere)
        if x is None or x is ... or isinstance(x, bool | enum.Enum | np.ufunc | types.BuiltinFunctionType):
            return self.guard(f"{source} is not {self.constant(x)}", label)
        if is_arg and (
            type(x) is float or isinstance(x, np.floating) or self.takes_as_input(isinstance(x, np.integer | np.bool_))
        ):
            name = self.variable(source)
            self.guard(f"type({name}) is not {self.constant(type(x))}", label, shape=True)
            return self.arrays.append(Found(name, source, x, put))
        if isinstance(x, ATOMS):
            same = self.constant(x)
            self.words.update([x] if isinstance(x, str) else [])
            differs = f"type({source}) is not {self.constant(type(x))} or {source} != {same}"
            return self.guard(f"{source} is not {same} and ({differs})", label)
        if id(x) in self.seen and not isinstance(x, tuple):
            self.guard(f"{source} is not {self.seen[id(x)][0]}", label, shape=True)
            self.arrays += [found._replace(put=put) for found in self.arrays if found.value is x][:1]
            return None
        name = self.variable(source)
        self.seen[id(x)] = name, x
        if isinstance(x, Tensor):
            if x.unlabelled is None:
                self.tensors[x] = name
            else:  # What it may do depends on its labels.
                self.guard(f"{name} is not {self.constant(x)}", label)
        elif type(x) in (np.ndarray, np.memmap) and x.dtype.kind in "biuf" and (is_arg or self.takes_as_input(True)):
            kind, dtype = self.constant(type(x)), self.constant(x.dtype)
            self.guard(
                f"type({name}) is not {kind} or {name}.shape != {x.shape} "
                f"or ({name}.dtype is not {dtype} and {name}.dtype != {dtype})",
                label,
                True,
            )
            self.arrays.append(Found(name, source, x, put))
        elif is_arg and self.takes_as_input(state.is_data(x)):
            array, data = numeric(x), self.variable(f"{self.constant(state.as_data)}({name}, {self.constant(type(x))})")
            self.guard(f"{data}.shape != {array.shape} or {data}.dtype != {self.constant(array.dtype)}", label, True)
            self.arrays.append(Found(data, source, x, put, is_data=True))
        elif isinstance(x, types.FunctionType):
            self.function(name, x, label)
        elif isinstance(x, types.ModuleType | type):
            self.guard(f"{name} is not {self.constant(x)}", label)
            self.namespace(name, x, label)
        else:
            self.guard(f"type({name}) is not {self.constant(type(x))}", label)
            self.contents(name, x, label, put, is_arg)
            if isinstance(x, tuple | list | dict | deque | set) and self.is_users(type(x)):
                self.instance(name, x, label)
        return None

    def takes_as_input(self, possible: bool) -> bool:
        self.found_data |= possible
        return possible and self.data_is_input

    def slot(self, source: str, label: str, get: Callable[[], Any], put: Put, is_arg: bool = False) -> None:
        """Watch one variable, attribute or item."""
        x = get()

        def changed() -> bool:
            now = get()
            if now is x or now is expected[0]:
                return False
            return not (isinstance(x, ATOMS) and type(now) is type(x) and now == x)

        def swap(new: Any) -> None:
            put(new)
            expected[0] = new
            self.swapped.append(place)

        expected, place = [x], Place(label, changed, lambda: put(x))
        self.places.append(place)
        if x is not MISSING:
            self.visit(source, x, label, swap, is_arg)

    def by_value(self, name: str, x: Any, label: str, restore: Callable[[Any], Any]) -> None:
        """Watch data that holds no inputs by comparing it with a copy."""
        before = copy.deepcopy(x)
        self.guard(f"not {self.constant(state.equal)}({name}, {self.constant(before)})", label)
        self.places.append(Place(label, lambda: not state.equal(x, before), lambda: restore(before)))

    def contents(self, name: str, x: Any, label: str, put: Put, is_arg: bool) -> None:
        if isinstance(x, GENERATORS):
            self.places.append(generator_place(x, label))
        elif isinstance(x, Iterator) and not hasattr(x, "__dict__"):  # To name one is to use it up.
            self.places.append(Place(label, lambda: not self.dynamic or "next" in self.names, lambda: None))
        elif isinstance(x, set) and not all(map(state.is_key, x)):
            self.keys(name, x, label, is_arg)
        elif isinstance(x, np.ndarray) or hasattr(type(x), "to_numpy"):
            self.by_value(name, x, label, lambda before: x.__setitem__(..., before) if isinstance(x, np.ndarray) else 0)
        elif isinstance(x, set | bytearray) or (type(x) in (list, tuple, deque) and not is_arg and state.is_plain(x)):
            self.by_value(name, x, label, functools.partial(state.refill, x))
            self.ids.update(x if isinstance(x, set) else ())
        elif isinstance(x, tuple):
            self.guard(f"len({name}) != {len(x)}", label, shape=is_arg)
            items = list(x)

            def put_item(i: int, new: Any) -> None:
                items[i] = new
                put(tuple.__new__(type(x), items))

            for i, item in enumerate(x):
                self.visit(f"{name}[{i}]", item, f"{label}[{i}]", functools.partial(put_item, i), is_arg)
        elif isinstance(x, list | deque | dict | types.MappingProxyType):
            self.items(name, x, label, is_arg)
        elif isinstance(x, types.MethodType):
            self.visit(f"{name}.__func__", x.__func__, label, state.nowhere)
            self.visit(f"{name}.__self__", x.__self__, "self", state.nowhere)
        elif isinstance(x, functools.partial):
            for part in ("func", "args", "keywords"):
                self.visit(f"{name}.{part}", getattr(x, part), f"{label}.{part}", state.nowhere)
        elif isinstance(x, Op):
            self.guard(f"{name} is not {self.constant(x)}", label)
            for f in x.written:
                if isinstance(f, types.FunctionType) and not is_ours(f.__globals__):
                    self.visit(self.constant(f), f, x.name, state.nowhere)
        elif not self.is_users(type(x)) and hasattr(x, "__wrapped__"):  # compiled or cached
            self.visit(f"{name}.__wrapped__", x.__wrapped__, label, state.nowhere)
        elif hasattr(x, "__dict__") or hasattr(x, "__slots__"):
            self.instance(name, x, label)
        else:
            self.guard(f"{name} is not {self.constant(x)}", label)

    def keys(self, name: str, x: Any, label: str, is_arg: bool) -> list[str]:
        """Watch the keys of a dict or the members of a set, and return code for each."""
        keys, before = list(x), x.copy()
        self.ids.update(key for key in keys if type(key) is int)
        self.places.append(Place(label, lambda: [*map(id, x)] != [*map(id, keys)], lambda: state.refill(x, before)))
        if all(map(state.is_key, keys)):
            self.guard(f"list({name}) != {self.constant(keys)}", label, shape=is_arg)
            return [self.constant(key) for key in keys]
        self.by_identity, listed = True, self.variable(f"tuple({name})")
        self.contents(listed, tuple(keys), f"the keys of {label}", state.nowhere, is_arg=False)
        return [f"{listed}[{i}]" for i in range(len(keys))]

    def items(self, name: str, x: Any, label: str, is_arg: bool) -> None:
        keys: Any
        if isinstance(x, Mapping):
            keys = zip(list(x), self.keys(name, x, label, is_arg))
        else:
            keys, before = [(i, i) for i in range(len(x))], x.copy()
            self.guard(f"len({name}) != {len(x)}", label, shape=is_arg)
            self.places.append(Place(label, lambda: len(x) != len(before), lambda: state.refill(x, before)))
        for key, code in keys:
            source = f"{name}[{code}]"
            put = functools.partial(x.__setitem__, key) if hasattr(x, "__setitem__") else state.nowhere
            self.slot(source, f"{label}[{key!r}]", functools.partial(state.item, x, key), put, is_arg)

    def is_users(self, x: Any) -> bool:
        """Whether this module, or the module of this class or function, is the user's."""
        home = x if isinstance(x, types.ModuleType) else sys.modules.get(x.__module__)
        return home is None or is_users(vars(home), self.package)

    def function(self, name: str, f: types.FunctionType, label: str) -> None:
        users = is_users(f.__globals__, self.package)
        self.guard(f"{name}.__code__ is not {self.constant(f.__code__)}", label)
        if hasattr(f, "dispatch") and hasattr(f, "registry"):  # of singledispatch, whose closure is only a cache
            return self.attribute(name, f, label, "registry")
        for i, (variable, cell) in enumerate(zip(f.__code__.co_freevars, f.__closure__ or ())):
            get, put = (
                functools.partial(state.attribute, cell, "cell_contents"),
                functools.partial(state.assign, cell, "cell_contents"),
            )
            self.slot(f"{name}.__closure__[{i}].cell_contents", variable, get, put)
        if not users:
            return self.read_library(f)
        self.guard(f"{name}.__globals__ is not {self.constant(f.__globals__)}", label)
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(f, part):
                self.attribute(name, f, label, part)
        self.namespace(name, f, label)

        def watch_global(variable: str) -> None:
            if id(f.__globals__) not in self.seen:
                self.seen[id(f.__globals__)] = self.constant(f.__globals__), f.__globals__
            get, put = (
                functools.partial(state.item, f.__globals__, variable),
                functools.partial(state.assign, f.__globals__, variable),
            )
            self.slot(f"{self.seen[id(f.__globals__)][0]}[{variable!r}]", variable, get, put)

        named = self.read(f.__code__, users)
        for variable in named:
            watch_global(variable)
        if "globals" in named or "eval" in named:
            self.when_named(f.__globals__, watch_global, self.words.__contains__)
        return None

    def read(self, code: types.CodeType, users: bool) -> list[str]:
        """Note the names that this code mentions, and return those of its globals."""
        self.names.update(code.co_names)
        found = list(code.co_names)
        if users:
            self.codes.append(code)
            self.dynamic |= not DYNAMIC.isdisjoint(code.co_names)
            instructions = list(dis.get_instructions(code))
            for previous, i in itertools.pairwise(instructions):
                self.dynamic |= i.opname == "MATCH_CLASS"
                self.by_identity |= i.opname == "IS_OP" and previous.opname != "LOAD_CONST"
            self.words.update(word for x in code.co_consts if type(x) is str for word in re.findall(r"\w+", x))
            found = [i.argval for i in instructions if i.opname.endswith("_GLOBAL")]
            for module in (i.argval for i in instructions if i.opname == "IMPORT_NAME" and i.argval in sys.modules):
                self.visit(self.constant(sys.modules[module]), sys.modules[module], module, state.nowhere)
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                found += self.read(inner, users)
        return list(dict.fromkeys(found))

    def read_library(self, f: Any) -> None:
        """A library built on the engine needs no guards, but the names in it say which attributes matter."""
        if not isinstance(f, types.FunctionType) or f.__code__ in self.read_already or not is_ours(f.__globals__):
            return
        self.read_already.add(f.__code__)
        if not f.__globals__["__name__"].startswith("autograd_mini"):
            for variable in self.read(f.__code__, users=False):
                self.read_library(f.__globals__.get(variable))

    def attribute(self, name: str, x: Any, label: str, key: str) -> None:
        source = f"{name}.{key}" if key.isidentifier() else f"vars({name})[{key!r}]"
        self.slot(
            source,
            f"{label}.{key}",
            functools.partial(state.attribute, x, key),
            functools.partial(state.assign, x, key),
        )

    def when_named(self, keys: Any, action: Callable[[str], None], also: Callable[[str], bool]) -> None:
        """Run `action` on each key as soon as some code turns out to mention it."""
        waiting = list(keys)

        def holder() -> bool:
            ready = [key for key in waiting if key in self.names or also(key)]
            waiting[:] = [key for key in waiting if key not in ready]
            for key in ready:
                action(key)
            return bool(ready)

        self.holders.append(holder)

    def namespace(self, name: str, x: Any, label: str) -> None:
        """The attributes of a module, a class or a function."""
        for owner in x.__mro__ if isinstance(x, type) else [x]:
            home = owner if isinstance(owner, types.ModuleType) else sys.modules.get(owner.__module__)
            users = self.is_users(owner)
            if (users or is_ours(vars(home))) and owner not in self.read_already:
                self.read_already.add(owner)
                if users and not isinstance(owner, types.FunctionType):
                    self.no_additions(owner)
                action = functools.partial(self.member, owner, name if owner is x else "", label, users)
                self.when_named(vars(owner), action, functools.partial(self.is_implied, owner))

    def no_additions(self, owner: Any) -> None:
        """A class may gain a method that hides its base's, and a module a setting that `getattr` looked for."""
        members, name = vars(owner), self.constant(vars(owner))
        if isinstance(owner, type):
            self.guard(lambda: f"len({name}) != {len(members)}", f"the class {owner.__name__}")
        else:
            self.guard(
                lambda: f"not {name}.keys().isdisjoint({[*self.words - members.keys()]})" if self.dynamic else "False",
                f"the module {owner.__name__}",
            )

    def is_implied(self, owner: Any, key: str) -> bool:
        if not key.startswith("__"):
            return self.dynamic and (isinstance(owner, type) or key in self.words)
        return isinstance(owner, type) and isinstance(vars(owner)[key], types.FunctionType) and key not in NEVER_IMPLIED

    def member(self, owner: Any, name: str, label: str, users: bool, key: str) -> None:
        x = vars(owner)[key]
        inner = state.functions_in(x) if isinstance(owner, type) else None
        if not users:
            for f in inner or [x]:
                self.read_library(f)
        elif inner is not None:
            self.guard(f"{self.constant(vars(owner))}[{key!r}] is not {self.constant(x)}", f"{owner.__name__}.{key}")
            for f in inner:
                self.visit(self.constant(f), f, key, state.nowhere)
        elif not (key.startswith("__") and not callable(x)) and not isinstance(x, types.MemberDescriptorType):
            self.attribute(name or self.constant(owner), owner, getattr(owner, "__name__", label), key)

    def instance(self, name: str, x: Any, label: str) -> None:
        kind, ignored = type(x), state.labels(type(x))
        self.namespace(self.constant(kind), kind, kind.__name__)
        own = getattr(x, "__dict__", {})
        shared = state.class_data(kind)
        keys = [key for key in dict.fromkeys([*own, *shared]) if key not in ignored]
        if hasattr(x, "__dict__"):
            self.guard(lambda: f"len({name}.__dict__) != {len(own)}", f"the attributes of {label}")
            inherited = [key for key in keys if key not in own]
            # A tracer that is put in place of a class's array must not leave that array on the instance.
            self.swapped.append(Place(label, bool, lambda: [own.pop(key, None) for key in inherited]))
            self.places += state.additions(x, {*keys, *ignored}, label)

        def matters(key: str) -> bool:  # A module finds its parameters with vars(), and names none of them.
            if isinstance(x, ChainMap | UserDict | UserList) and key in ("maps", "data"):
                return True
            return self.dynamic or ("vars" in self.names and state.holds_tensor(own.get(key), set()))

        self.when_named(keys, functools.partial(self.attribute, name, x, label), matters)
