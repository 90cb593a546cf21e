"""See into an object that is not plain data, or else refuse it.

An object of a Python class has nothing but its attributes. One with a part in C may tell `pickle` what it holds. Any
other gets a stand-in that raises when it is used.
"""

import contextvars
import enum
import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core import Op
from ...ops.trees import tree_map
from ...tensor import Tensor
from ..errors import JitError, here
from . import draws, state
from .proxies import Cached, Proxy
from .reading import PURE, REFLECTION, Owner, owner_of, package_of
from .state import Place
from .tracer import Tracer
from .watch import Put, Role, Watch

BUILT_IN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)


class Objects(Watch):
    def other(self, name: str, x: Any, label: str, put: Put, role: Role) -> Any:
        """An object that Python itself makes, and that only leads to others. Or else `_object`."""
        kind, inner = type(x), Role.OWN if role is Role.ARGUMENT else role
        if kind in (*weakref.ProxyTypes, contextvars.ContextVar) or issubclass(kind, weakref.ref):
            source, get = f"{self.constant(state.pointee)}({name})", functools.partial(state.pointee, x)
            self.slot((id(x), None), source, label, get, None, inner)
        elif callable(x) and (generator := draws.generator_of(x)) is not None:
            self.guard(f"{name}.__name__ != {x.__name__!r}", label)
            source = f"{name}.__self__" if hasattr(x, "__self__") else self.constant(generator)
            self.visit(source, generator, label, put and (lambda new: put(_method(new, x.__name__))), inner)
            del self.seen[id(x)]  # Each place that holds it needs the stand-in.
        elif kind is types.MethodType:
            self.visit(f"{name}.__func__", x.__func__, label, None, inner)
            self.visit(f"{name}.__self__", x.__self__, "self", None, inner)
        elif kind in BUILT_IN_METHODS and not issubclass(type(x.__self__), types.ModuleType | type | types.NoneType):
            self.guard(f"{name}.__name__ != {x.__name__!r}", label)
            self.visit(f"{name}.__self__", x.__self__, label, None, inner)
        elif issubclass(kind, functools.partial):
            for part in ("func", "args", "keywords"):
                self.visit(f"{name}.{part}", getattr(x, part), f"{label}.{part}", None, inner)
        elif kind is state.CACHED:
            return self._cache(name, x, label, inner)
        elif issubclass(kind, Op):
            self.same(name, x, label)
            for f in x.written:
                self.visit(self.constant(f), f, x.name)
        else:
            return self._object(name, x, label, put, inner)
        return None

    def _cache(self, name: str, x: Any, label: str, role: Role) -> Cached | None:
        """The guards make the calls that the trace made, and look at the results."""
        self.same(name, x, label)
        if role is not Role.OWN:
            return None

        def on_call(*args: object, **kwargs: object) -> object:
            given, named = tree_map(_as_key, (args, kwargs))
            misses = x.cache_info().misses
            self.caches.append(lambda: x.cache_info().misses > misses)
            result = [x(*given, **named)]
            self.caches.pop()
            code = [
                self.seen[id(y)].name if id(y) in self.seen else self.constant(y) for y in (*given, *named.values())
            ]
            code[len(given) :] = [f"**{{{key!r}: {value}}}" for key, value in zip(named, code[len(given) :])]
            self.visit(f"{name}({', '.join(code)})", result[0], f"{label}(…)", functools.partial(result.__setitem__, 0))
            return result[0]

        return Cached(x, functools.partial(_refuse, label, type(x)), on_call)

    def _object(self, name: str, x: Any, label: str, put: Put, role: Role) -> Any:
        kind, owner = type(x), self.owner(type(x))
        is_library = owner in (Owner.STANDARD, Owner.LIBRARY)
        if isinstance(x, enum.Enum):
            self.same(name, x, label)
        if owner is Owner.ENGINE and hasattr(x, "__wrapped__"):  # It is compiled.
            return self.visit(f"{name}.__wrapped__", x.__wrapped__, label)
        if state.is_transparent(kind) and not (is_library and state.declares_its_state(kind)):
            return self.instance(name, x, label, role)
        home = package_of(getattr(x, "__module__", None) or kind.__module__)
        if callable(x) and hasattr(x, "__name__") and is_library:  # A function that is written in C.
            self.same(name, x, label)
            is_known = home in PURE and not str(getattr(x, "__module__", "")).startswith("numpy.random")
            if role is not Role.INTERNAL:
                self.meet_unknown_code(not is_known)
                is_foreign = owner is Owner.LIBRARY or home not in {*sys.stdlib_module_names, "numpy"} - {"_pickle"}
                self.reflects |= x.__name__ in REFLECTION or (is_foreign and not isinstance(x, np.ufunc))
            return None
        if not isinstance(x, Iterator) and self._fingerprinted(name, x, label, role):
            self.meet_unknown_code(home not in PURE)
            self.reflects |= callable(x) and is_library and not state.is_transparent(kind)  # such as an attrgetter
            return None
        if role is Role.INTERNAL:
            del self.seen[id(x)]
            return None
        return Proxy(x, functools.partial(_refuse, label, kind))

    def _fingerprinted(self, name: str, x: Any, label: str, role: Role) -> bool:
        """Guard an object by all that `pickle` would save of it, if it can be pickled."""
        is_apart = functools.partial(_is_apart, self.package)
        try:
            first = state.Fingerprint(x, is_apart).kept()
        except Exception:  # Each library has its own way to say no.
            return False
        self.guard(f"not {self.constant(first)}.matches({name})", label)
        saved = x.copy() if isinstance(x, np.ndarray | bytearray) else None
        self.places.append(
            Place(
                label,
                lambda: not first.matches(x),
                lambda: None if saved is None else state.refill(x, saved),
                is_cache=role is Role.INTERNAL,
            )
        )
        self.namespace(type(x), role)
        for part in first.parts:
            if not isinstance(part, type) or self.owner(part) is Owner.USER:
                self.visit(self.constant(part), part, label, None, Role.HELD if role is Role.OWN else role)
        return True


def _refuse(label: str, kind: type) -> None:
    raise JitError(
        f"{label} is a {kind.__name__}, which jit cannot see into, so it would not notice a change. Take the numbers "
        f"out first, and pass those in.{here()}"
    )


def _as_key(x: Any) -> object:
    return x.number("An argument of a cached function") if isinstance(x, Tracer) else x


def _method(generator: object, name: str) -> Callable[..., Any]:
    """It looks the method up when it is called, which may be in another thread."""
    return lambda *args, **kwargs: getattr(generator, name)(*args, **kwargs)


def _is_apart(package: str, x: object) -> bool:
    """Whether a part of a pickled object is one that the walk can follow by itself."""
    kind = type(x)
    if issubclass(kind, (Tensor, Op, types.FunctionType, types.ModuleType, type, *state.STATELESS, *draws.COMPILED)):
        return True
    home = sys.modules.get(kind.__module__)
    is_ours = home is None or owner_of(vars(home), package) in (Owner.USER, Owner.TRUSTED, Owner.ENGINE)
    return is_ours and state.is_transparent(kind)
