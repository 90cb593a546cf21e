"""Reading, comparing and restoring the Python state that a compiled function can see."""

from __future__ import annotations

import enum
import functools
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...ops.values import numeric
from ...tensor import Tensor
from ..errors import NeedsNumbers

MISSING = object()
ATOMS = (int, float, complex, str, bytes, range, slice, frozenset, np.generic, np.dtype)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
CHANGEABLE = (*GENERATORS, list, dict, set, deque, np.ndarray)


class Place(NamedTuple):
    """Something that a trace must not change."""

    label: str
    changed: Callable[[], bool]
    restore: Callable[[], Any]
    is_cache: bool = False  # It changes on the first call only.


def generator_place(generator: Any, label: str) -> Place:
    if isinstance(generator, np.random.Generator):
        get = functools.partial(getattr, generator.bit_generator, "state")
        put = functools.partial(setattr, generator.bit_generator, "state")
    elif isinstance(generator, random.SystemRandom):
        return Place(f"the random generator {label}", lambda: True, lambda: None)
    else:
        is_numpy = hasattr(generator, "get_state")
        get, put = (generator.get_state, generator.set_state) if is_numpy else (generator.getstate, generator.setstate)
    before = get()
    return Place(f"the random generator {label}", lambda: not equal(get(), before), lambda: put(before))


def additions(x: Any, known: set[str], label: str) -> list[Place]:
    """The attributes that an object may gain: those of a `cached_property`, and the rest."""
    own = vars(x)

    def place(is_cache: bool) -> Place:
        def added() -> list[str]:
            new = own.keys() - known
            return [key for key in new if isinstance(getattr(type(x), key, 0), functools.cached_property) == is_cache]

        return Place(f"an attribute of {label}", lambda: bool(added()), lambda: [*map(own.pop, added())], is_cache)

    return [place(False), place(True)]


def labels(kind: type) -> set[str]:
    """The attributes that the packages of this class's bases call mere labels, in their `__jit_stable__`."""
    packages = {sys.modules.get(base.__module__.partition(".")[0]) for base in kind.__mro__}
    return {name for package in packages for name in getattr(package, "__jit_stable__", ())}


def class_data(kind: type) -> list[str]:
    """The slots of a class, and its attributes that an instance may override."""
    return [
        key
        for owner in kind.__mro__
        for key, x in vars(owner).items()
        if not key.startswith("__") and (isinstance(x, types.MemberDescriptorType) or not hasattr(type(x), "__get__"))
    ]


def is_key(x: Any) -> bool:
    """Whether a dict or a set finds this by its value, and not by its identity."""
    return x is None or isinstance(x, (*ATOMS, enum.Enum, type)) or (isinstance(x, tuple) and all(map(is_key, x)))


def functions_in(member: Any) -> list[Any] | None:
    """What a property, a static method or the like runs. None if this member of a class is nothing of the kind."""
    if isinstance(member, types.FunctionType) or not hasattr(type(member), "__get__"):
        return None
    parts = [getattr(member, part, None) for part in ("fget", "fset", "__func__", "func")]
    return [part for part in parts if part is not None] or None


def nowhere(new: Any) -> None:
    raise NeedsNumbers("There is no putting a tracer here, so this array will be guarded instead.")


def item(x: Any, key: Any) -> Any:
    return x[key] if (key in x if isinstance(x, Mapping) else key < len(x)) else MISSING


def attribute(x: Any, key: str) -> Any:
    try:
        return getattr(x, key)
    except (AttributeError, ValueError):  # An empty cell raises the second.
        return MISSING


def assign(x: Any, key: str, new: Any) -> None:
    if isinstance(x, dict):
        x.pop(key, None) if new is MISSING else x.__setitem__(key, new)
    elif new is MISSING:
        delattr(x, key)
    elif isinstance(x, type):
        setattr(x, key, new)
    else:
        object.__setattr__(x, key, new)  # also on a frozen dataclass


def refill(x: Any, before: Any) -> None:
    if not isinstance(x, tuple):
        x.clear()
        x.update(before) if hasattr(x, "update") else x.extend(before)


def equal(a: Any, b: Any) -> bool:
    if hasattr(b, "equals"):
        return bool(b.equals(a))
    if isinstance(b, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=b.dtype.kind == "f")
    try:
        return bool(a == b)
    except ValueError:  # It holds arrays, as the state of a generator does.
        return len(a) == len(b) and all(map(equal, *((a.values(), b.values()) if isinstance(b, dict) else (a, b))))


def is_plain(x: Any) -> bool:
    return all(isinstance(part, ATOMS) or (type(part) in (list, tuple) and is_plain(part)) for part in x)


def is_data(x: Any) -> bool:
    """Whether this is a DataFrame, a Series or a list that an op would take as an array."""
    if not (hasattr(type(x), "to_numpy") or (type(x) is list and x and is_plain(x))):
        return False
    try:
        numeric(x)
    except (TypeError, ValueError):
        return False
    return True


def as_data(x: Any, kind: type) -> Any:
    if type(x) is not kind:
        raise TypeError
    return numeric(x)


def holds_tensor(x: Any, seen: set[int]) -> bool:
    if isinstance(x, Tensor):
        return True
    if isinstance(x, (*ATOMS, type, types.ModuleType, types.FunctionType)) or id(x) in seen:
        return False
    seen.add(id(x))
    inside = x if isinstance(x, list | tuple) else (x if isinstance(x, dict) else getattr(x, "__dict__", {})).values()
    return any(holds_tensor(part, seen) for part in inside)
