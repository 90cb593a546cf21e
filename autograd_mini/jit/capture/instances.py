"""Watch an object's attributes: each when code that names it starts, or all when a library is handed the object."""

import functools
import keyword
import types
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...tensor import Tensor
from ..errors import Replay
from . import state
from .objects import Objects
from .reading import Owner
from .state import MISSING, Place
from .trace import Trace
from .watch import Policy, Role

Action = Callable[[], object]


class Instances(Objects):
    def __init__(self, trace: Trace, package: str, policy: Policy) -> None:
        super().__init__(trace, package, policy)
        self.whole: dict[int, Action] = {}  # for each object, how to watch all of its attributes
        # What has happened: a name in our code or the user's, ("library", name), or the id of some code that ran.
        self.events: set[object] = set()
        self.waiting: dict[object, list[Action]] = defaultdict(list)
        self.lazy: tuple[dict[str, Any], str] | None = None  # an import to resolve before the next attempt

    def when(self, event: object, action: Action) -> None:
        action() if event in self.events else self.waiting[event].append(action)

    def happened(self, *events: object) -> None:
        for event in events:
            self.events.add(event)
            for action in self.waiting.pop(event, ()):
                action()

    def attribute(self, x: object, key: str, source: str, label: str, role: Role) -> None:
        get, put = functools.partial(state.attribute, x, key), functools.partial(state.set_attribute, x, key)
        self.slot((id(x), key), source, label, get, put, role)

    def entry(self, namespace: dict[str, Any], name: str, key: str, label: str, role: Role, source: str = "") -> None:
        get, put = functools.partial(state.item, namespace, key), functools.partial(state.set_item, namespace, key)
        if type(x := get()) is types.LazyImportType and role is not Role.INTERNAL and x not in self.policy.failed:
            self.lazy = namespace, key
            raise Replay  # The import must not see our stand-ins, and the function must not use it unwatched.
        self.slot((id(namespace), key), source or f"{name}[{key!r}]", label, get, put, role)

    def instance(self, name: str, x: object, label: str, role: Role) -> None:
        self.namespace(type(x), role)
        self.attributes(name, x, label, Role.OWN if role is Role.ARGUMENT else role)

    def attributes(self, name: str, x: object, label: str, role: Role) -> None:
        kind, ignored = type(x), state.labels(type(x))
        own: Any = state.attribute(x, "__dict__") if kind.__dictoffset__ else getattr(x, "__dict__", MISSING)
        if own is not MISSING:
            self._no_new_attributes(name, x, own, ignored, label)
        keys = [key for key in ([] if own is MISSING else own) if key not in ignored]
        keys += [key for key in state.slots(kind) if not hasattr(Tensor, key) or not isinstance(x, Tensor)]

        def watch(key: str, role: Role) -> None:
            if own is MISSING or key in state.slots(kind):
                if state.attribute(x, key) is MISSING:
                    self.guard(f"hasattr({name}, {key!r})", f"{label}.{key}")
                return self.attribute(x, key, f"{name}.{key}", f"{label}.{key}", role)
            is_direct = is_name(key) and not hasattr(type(getattr(kind, key, None)), "__set__")
            is_direct &= not isinstance(kind.__getattribute__, types.FunctionType)
            return self.entry(own, f"{name}.__dict__", key, f"{label}.{key}", role, f"{name}.{key}" * is_direct)

        def whole(role: Role) -> None:
            for key in keys:
                watch(key, role)

        if role is not Role.OWN:
            return whole(role)
        is_library = self.owner(kind) in (Owner.STANDARD, Owner.LIBRARY) and kind is not types.FunctionType
        is_collection = isinstance(x, Mapping | Sequence | types.SimpleNamespace)
        self.whole[id(x)] = functools.partial(whole, Role.HELD if is_library and not is_collection else role)
        self.when("reflection", functools.partial(whole, role))
        for key in keys:
            self.when(key, functools.partial(watch, key, role))
        if own is not MISSING and self.owner(kind) is Owner.TRUSTED:
            for key in state.defaults(kind) - own.keys() - ignored:
                self.when(key, functools.partial(self.same, f"{name}.{key}", getattr(kind, key), f"{label}.{key}"))
        if own is not MISSING and any(self.owner(base) is Owner.TRUSTED for base in kind.__mro__):
            for key in filter(own.__contains__, keys):
                self.when("walk", functools.partial(self._for_parameters, name, own, key, watch))
        return None

    def _for_parameters(self, name: str, own: dict[str, Any], key: str, watch: Callable[[str, Role], None]) -> None:
        """A module finds its parameters with vars(), and names none of them."""
        if holds_tensor(own[key]):
            watch(key, Role.OWN)
        else:
            test = f"{self.constant(holds_tensor)}({name}.__dict__[{key!r}])"
            self.guard(lambda: test * ((id(own), key) not in self.watched), f"whether {key} holds a parameter")

    def _no_new_attributes(self, name: str, x: object, own: dict[str, Any], ignored: set[str], label: str) -> None:
        known = {*own, *ignored}

        def failure() -> str:
            if not own:
                return f"{name}.__dict__"
            if self.owner(type(x)) is Owner.TRUSTED and id(x) in self.whole and not self.reflects:
                return f"len({name}.__dict__) != {len(own)}"  # It is quicker, and defaults are guarded one by one.
            return f"[*{name}.__dict__] != {self.constant(list(own))}"

        def is_default(key: str) -> bool:
            default = getattr(type(x), key, MISSING)
            return state.is_atom(default) and state.same_atom(own[key], default)

        self.guard(failure, f"the attributes of {label}")
        self.swaps.append(lambda: [own.pop(key) for key in own.keys() - known if is_default(key)])
        is_library = self.owner(type(x)) is Owner.LIBRARY

        def added(of_caches: bool) -> list[str]:
            new = {key for key in own.keys() - known if not is_default(key)}  # as after model.train()
            caches = {k for k in new if is_library or isinstance(getattr(type(x), k, None), functools.cached_property)}
            return list(caches if of_caches else new - caches)

        for is_cache in (False, True):
            self.places.append(
                additions(f"an attribute of {label}", functools.partial(added, is_cache), own.pop, is_cache)
            )


def is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)


def additions(
    label: str, added: Callable[[], list[str]], remove: Callable[[str], object], is_cache: bool = False
) -> Place:
    return Place(label, lambda: bool(added()), lambda: [*map(remove, added())], is_cache)


def holds_tensor(x: Any, seen: set[int] | None = None) -> bool:
    kind = type(x)
    if kind in state.ATOMS or issubclass(kind, Tensor):
        return kind not in state.ATOMS
    seen = set() if seen is None else seen
    if issubclass(kind, type | types.ModuleType | types.FunctionType) or id(x) in seen:
        return False
    seen.add(id(x))
    members = x if issubclass(kind, state.DICTS) else getattr(x, "__dict__", {})
    inside = x if kind in (list, tuple) else members.values()
    return any(holds_tensor(part, seen) for part in inside)
