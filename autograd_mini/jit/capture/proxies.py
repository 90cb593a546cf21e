"""What a trace puts in place of an object, to learn how the function uses it."""

import operator
import threading
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.trees import Deferred
from . import state

INTEGERS = (int, np.integer)
FORWARDED = """iter next reversed len bool contains getitem setitem delitem call enter exit eq ne lt le gt ge hash float
    index str add radd iadd sub rsub isub mul rmul imul and rand or ror ior matmul rmatmul"""


class Proxy(Deferred):
    """Calls `on_use` before the first use in this thread, and then acts as the real object."""

    __slots__ = ("_on_use", "_real", "_thread")

    def __init__(self, real: object, on_use: Callable[[], None]) -> None:
        object.__setattr__(self, "_real", real)
        object.__setattr__(self, "_on_use", [on_use])
        object.__setattr__(self, "_thread", threading.get_ident())

    def opened(self) -> Any:
        if self._on_use and threading.get_ident() == self._thread:
            self._on_use[0]()
            self._on_use.clear()
        return self._real

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.opened(), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.opened(), name, value)

    def __repr__(self) -> str:
        return repr(self.opened())


def _forwarding(name: str) -> Callable[..., Any]:
    def method(self: Proxy, *args: Any, **kwargs: Any) -> Any:
        real = self.opened()
        args = tuple(x.opened() if issubclass(type(x), Proxy) else x for x in args)
        if name == "bool":
            return bool(real)
        if hasattr(real, f"__{name}__"):
            return getattr(real, f"__{name}__")(*args, **kwargs)
        return getattr(operator, f"__{name[1:]}__")(*args, real)  # A list has no __radd__.

    return method


for _name in FORWARDED.split():
    setattr(Proxy, f"__{_name}__", _forwarding(_name))


class Large(Proxy):
    """A long list, dict or set. If the function reads only its length or a few items, only those are guarded."""

    __slots__ = ("_on_item", "_on_length")

    def __init__(
        self, real: object, on_use: Callable[[], None], on_length: Callable[[], None], on_item: Callable[[Any], None]
    ) -> None:
        super().__init__(real, on_use)
        object.__setattr__(self, "_on_length", on_length)
        object.__setattr__(self, "_on_item", on_item)

    def _looking_for(self, key: object) -> Any:
        if threading.get_ident() != self._thread or not self._on_use:
            return self._real
        is_list = type(self._real) is list
        if not (type(key) is int and -len(self) <= key < len(self) if is_list else state.is_fixed(key)):
            return self.opened()
        self._on_item(key % len(self) if is_list else key)  # type: ignore[operator]
        return self._real

    def __len__(self) -> int:
        if threading.get_ident() == self._thread:
            self._on_length()
        return len(self._real)

    def __bool__(self) -> bool:
        return len(self) > 0

    def __getitem__(self, key: Any) -> Any:
        key = operator.index(key) if type(key) is not bool and isinstance(key, INTEGERS) else key
        return self._looking_for(key)[key]

    def __contains__(self, key: object) -> bool:
        return key in (self.opened() if type(self._real) is list else self._looking_for(key))

    def get(self, key: object, default: object = None) -> Any:
        return self._looking_for(key).get(key, default)


class Cached(Proxy):
    """A function with a `functools` cache. `on_call` is given the arguments, and gives the result."""

    __slots__ = ("_on_call",)

    def __init__(self, real: object, on_use: Callable[[], None], on_call: Callable[..., object]) -> None:
        super().__init__(real, on_use)
        object.__setattr__(self, "_on_call", on_call)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return (self._on_call if threading.get_ident() == self._thread else self._real)(*args, **kwargs)

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)
