"""Reading, comparing and restoring the Python state that a compiled function can see."""

import contextvars
import functools
import io
import math
import pickle
import struct
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...ops.values import numeric
from ...safety.constants import same_bits

MISSING: Any = object()
ATOMS = frozenset({int, float, complex, str, bytes, bool, range, type(None), type(...)})
DICTS = (dict, frozendict)
# Files are not watched, and a lock holds no numbers.
STATELESS = (io.IOBase, type(threading.Lock()), type(threading.RLock()))
CACHED = type(functools.cache(len))


class Place(NamedTuple):
    """Something that a trace must leave as it was."""

    label: str
    changed: Callable[[], bool]
    restore: Callable[[], object]
    is_cache: bool = False  # It may change on the first call only, so that call can run plainly.


# ---- Plain data


def is_atom(x: object) -> bool:
    return type(x) in ATOMS or issubclass(type(x), np.number | np.bool_ | np.str_ | np.datetime64 | np.dtype)


def same_atom(a: object, b: object) -> bool:
    """Equality that tells 1 from 1.0, and 0.0 from −0.0."""
    return type(a) is type(b) and (repr(a) == repr(b) if isinstance(b, float | complex) else bool(a == b))


def is_plain(x: Any, kinds: tuple[type, ...] = (list, tuple, *DICTS, set, frozenset), depth: int = 20) -> bool:
    """Whether `x` is an atom, or only atoms in containers of these kinds."""
    if type(x) not in kinds or not depth:
        return is_atom(x)
    parts = [*x, *x.values()] if type(x) in DICTS else x
    return ATOMS.issuperset(map(type, parts)) or all(is_plain(part, kinds, depth - 1) for part in parts)


def is_fixed(x: object) -> bool:
    """Whether `x` is plain data that can never change."""
    return is_plain(x, (tuple, frozenset))


def is_data(x: object) -> bool:
    """Whether this is a DataFrame, a Series or a list that an op would take as an array."""
    if not (hasattr(type(x), "to_numpy") or (type(x) is list and x and is_plain(x, (list, tuple)))):
        return False
    try:
        numeric(x)
    except TypeError, ValueError:
        return False
    return True


def as_data(x: object, kind: type) -> Any:
    if type(x) is not kind:
        raise TypeError
    return numeric(x)


def refill(x: Any, before: Any) -> None:
    """Give a container or an array its earlier contents."""
    if isinstance(x, np.ndarray):
        x[...] = before
    elif hasattr(x, "clear"):
        x.clear()
        x.update(before) if hasattr(x, "update") else x.extend(before)


def contents(x: Any) -> list[tuple[Any, Any]]:
    """Each container in some plain data that can change, with a shallow copy."""
    parts = x.values() if type(x) in DICTS else x
    inner = (
        [] if ATOMS.issuperset(map(type, parts)) else [p for part in parts if not is_atom(part) for p in contents(part)]
    )
    return [*inner, (x, x.copy())] if hasattr(x, "clear") else inner


def refill_all(pairs: list[tuple[Any, Any]]) -> None:
    for x, before in pairs:
        refill(x, before)


def item(x: Any, key: Any) -> Any:
    return x[key] if (key in x if isinstance(x, Mapping) else key < len(x)) else MISSING


def set_item(x: Any, key: object, new: object) -> None:
    x.pop(key, None) if new is MISSING else x.__setitem__(key, new)


def attribute(x: object, key: str) -> Any:
    try:
        return object.__getattribute__(x, key)
    except AttributeError, ValueError:  # An empty cell raises the second.
        return MISSING


def set_attribute(x: object, key: str, new: object) -> None:
    home: Any = type if isinstance(x, type) else object  # which also works on a frozen dataclass
    if new is not MISSING:
        home.__setattr__(x, key, new)
    elif attribute(x, key) is not MISSING:
        home.__delattr__(x, key)


# ---- Objects


def slots(kind: type) -> list[str]:
    members = [pair for owner in kind.__mro__ if "__slots__" in vars(owner) for pair in vars(owner).items()]
    return [key for key, x in members if isinstance(x, types.MemberDescriptorType)]


def is_transparent(kind: type) -> bool:
    """Whether an instance has no room for anything but its attributes. One with a part written in C has."""
    fields = len(slots(kind)) + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    has_room = kind.__itemsize__ or kind.__basicsize__ > object.__basicsize__ + struct.calcsize("P") * fields
    return not has_room or issubclass(kind, threading.local)


def declares_its_state(kind: type) -> bool:
    """Whether a class tells `pickle` what its state is. That leaves its caches out."""
    hooks = {"__reduce__", "__reduce_ex__", "__getstate__"}
    is_namespace = issubclass(kind, types.SimpleNamespace | Mapping | threading.local)
    return not is_namespace and any(not hooks.isdisjoint(vars(owner)) for owner in kind.__mro__[:-1])


def labels(kind: type) -> set[str]:
    """The attributes that the packages of this class's bases call mere labels, in their `__jit_stable__`."""
    packages = {sys.modules.get(str(base.__module__).partition(".")[0]) for base in kind.__mro__}
    return {name for package in packages for name in getattr(package, "__dict__", {}).get("__jit_stable__", ())}


def defaults(kind: type) -> set[str]:
    """The names of a class's plain values, which an instance may override."""
    return {key for owner in kind.__mro__ for key, x in vars(owner).items() if is_atom(x) and not key.startswith("__")}


def functions_in(member: object) -> list[Any]:
    """What a method, a property or the like runs."""
    if isinstance(member, types.FunctionType):
        return [member]
    parts = (attribute(member, part) for part in ("fget", "fset", "__func__", "func"))
    return [part for part in parts if part not in (None, MISSING)] if hasattr(type(member), "__get__") else []


def pointee(x: Any) -> Any:
    """What a weak reference or a context variable leads to now."""
    if type(x) is contextvars.ContextVar:
        try:
            return x.get()
        except LookupError:
            return ...
    try:
        return x.__repr__.__self__ if type(x) in weakref.ProxyTypes else x()
    except ReferenceError:
        return None


def pickled(x: object) -> bytes | None:
    """Plain data as bytes, which tell 1 from 1.0. None if it is no longer plain enough for that."""
    try:
        return pickle.dumps(x)
    except Exception:
        return None


class Fingerprint(pickle.Pickler):
    """An object's whole state, as `pickle` sees it. Parts that are watched in another way count by identity."""

    def __init__(self, x: object, is_apart: Callable[[object], bool]) -> None:
        self.buffers: list[Any] = []  # The large arrays, which are not copied into the bytes.
        super().__init__(file := io.BytesIO(), 5, buffer_callback=self.buffers.append)
        self.root, self.is_apart, self.parts = x, is_apart, list[object]()
        self.fast = True  # Or it would depend on which equal strings are one object.
        self.dump(x)
        self.bytes = file.getvalue()
        self.buffers[:] = [np.frombuffer(raw, f"u{math.gcd(len(raw), 8)}") for raw in (b.raw() for b in self.buffers)]

    def kept(self) -> Fingerprint:
        """With its own copy of the arrays."""
        self.buffers[:], self.root = [x.copy() for x in self.buffers], None
        return self

    def matches(self, x: object) -> bool:
        try:
            other = Fingerprint(x, self.is_apart)
        except Exception:
            return False
        return other.bytes == self.bytes and all(map(same_bits, other.buffers, self.buffers))

    def reducer_override(self, x: object) -> Any:
        if x is id or x is self.root or not self.is_apart(x):
            return NotImplemented
        self.parts.append(x)
        return id, (id(x),)
