"""Follow a function's variables and attributes, as the code that names them starts to run.

A piece of code can read only the globals and the attributes that it names, unless it reflects. So when it starts, and
before its first instruction, we watch those of its globals, and those attributes of every object that we have met.
An object that is handed to a library is watched whole.
"""

import builtins
import functools
import importlib.util
import sys
import types
from collections import defaultdict
from contextvars import Context
from typing import Any

import numpy as np

from ...tensor import Tensor
from ..errors import JitError, Replay, quoted
from . import state
from .instances import Action, Instances, additions, is_name
from .reading import PURE, Owner, mentions, owner_of, package_of
from .state import MISSING
from .trace import Trace
from .watch import Policy, Role

OURS = (Owner.ENGINE, Owner.TRUSTED)


class Scopes(Instances):
    def __init__(self, trace: Trace, package: str, policy: Policy) -> None:
        super().__init__(trace, package, policy)
        self.codes: list[types.CodeType] = []  # of the user, in the order in which they first ran
        self.ran: dict[tuple[int, int], Owner] = {}  # by the ids of the code and of its globals
        self.explained: set[int] = set()  # the code whose closure we know
        self.cells: dict[int, str] = {}  # Two functions may share a variable.
        self.spaces: dict[int, Role] = {}  # the classes and modules that have been met
        self.is_all_ours = True  # whether no code, class or function of anyone else has been met
        self.by_words: list[tuple[str, Action]] = []  # variables that only a name built from strings can reach

    def start(self, function: object, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.guard(f"len(args) != {len(args)}", "the number of arguments")
        self.guard(f"[*kwargs] != {self.constant(list(kwargs))}" if kwargs else "kwargs", "the named arguments")
        for i, x in enumerate(args):
            self.visit(f"args[{i}]", x, f"argument {i + 1}", functools.partial(args.__setitem__, i), Role.ARGUMENT)
        for key, x in kwargs.items():
            self.visit(f"kwargs[{key!r}]", x, key, functools.partial(kwargs.__setitem__, key), Role.ARGUMENT)
        self.visit(self.constant(function), function, "the function")
        self._settle()

    # ---- Code that runs

    def enter(self, frame: types.FrameType) -> bool:
        """Some code is about to run. Return whether it need not be reported again."""
        code, namespace = frame.f_code, frame.f_globals
        for has_missed in self.caches:
            if has_missed():
                raise Replay  # before a tracer can get into the cache. The plain function fills it.
        owner = self.ran.get((id(code), id(namespace)))
        if owner is None:
            owner = self.ran[id(code), id(namespace)] = owner_of(namespace, self.package)
            if owner is Owner.ENGINE:
                return True
            self.constant(code)
            self._read(code, namespace, owner)
            self.happened(id(code))
            self._settle()
        if owner in (Owner.STANDARD, Owner.LIBRARY) and self.whole and namespace.get("__name__") != "abc":
            for x in list(frame.f_locals.values()):
                self._handed(x)
        return owner is Owner.TRUSTED

    def _handed(self, x: Any, depth: int = 2) -> None:
        if id(x) in self.whole:
            self.whole.pop(id(x))()
            self._settle()
        elif type(x) in (list, tuple, *state.DICTS) and depth and len(x) < 1000:
            for item in list(x.values() if type(x) in state.DICTS else x):
                self._handed(item, depth - 1)

    def _read(self, code: types.CodeType, namespace: dict[str, Any], owner: Owner) -> None:
        if owner is Owner.STANDARD:
            return
        found = mentions(code)
        if owner is Owner.TRUSTED:
            return self.happened(*sorted(found.names), *["walk"] * ("vars" in found.names))
        self.is_all_ours = False
        role = Role.OWN if owner is Owner.USER else Role.INTERNAL
        for variable in found.globals:
            self._global(namespace, variable, role)
        if owner is Owner.LIBRARY:
            self.meet_unknown_code()
            return self.happened(*(("library", name) for name in sorted(found.names)))
        self.codes.append(code)
        self.explained.update(id(inner) for inner in code.co_consts if type(inner) is types.CodeType)
        self.words |= found.words
        self.reflects |= found.reflects
        self.compares |= found.compares
        if absent := [variable for variable in found.globals if variable not in namespace]:
            self.guard(" or ".join(f"{key!r} in {self.constant(namespace)}" for key in absent), "a new global")
        if not {"globals", "f_globals", "__globals__"}.isdisjoint(found.names):
            self.guard(f"len({self.constant(namespace)}) != {len(namespace)}", "a new global")
            self.by_words += [(key, functools.partial(self._global, namespace, key, role)) for key in namespace]
        for module in found.imports:
            parts = importlib.util.resolve_name(module, namespace.get("__package__") or "?" * 9).split(".")
            for count in range(len(parts)):
                self._module(".".join(parts[: count + 1]))
        return self.happened(*sorted(found.names))

    def _module(self, name: str) -> None:
        if name in sys.modules:
            source, get = f"{self.constant(sys.modules)}[{name!r}]", functools.partial(sys.modules.get, name)
            self.slot((id(sys.modules), name), source, name, get, None, Role.OWN)

    def _global(self, namespace: dict[str, Any], key: str, role: Role) -> None:
        x = namespace.get(key, MISSING)
        if role is Role.INTERNAL and not self._is_a_setting(x):
            return
        if x is MISSING and key in vars(builtins) and getattr(vars(builtins)[key], "__module__", "") != "builtins":
            self._global(vars(builtins), key, role)
        self.entry(namespace, self.constant(namespace), key, key, role)

    def _is_a_setting(self, x: object) -> bool:
        """Whether a library's variable is one that its user might change."""
        if issubclass(type(x), types.ModuleType | type):
            return self.owner(x) is Owner.LIBRARY
        return x is not MISSING and not callable(x) and not hasattr(type(x), "__get__")

    def _settle(self) -> None:
        """Follow the names that may be built from the strings that we have met, until that brings no more."""
        while self.reflects:
            before = len(self.watched), len(self.words)
            self.happened("reflection")
            if not {"modules", "import_module", "__import__"}.isdisjoint(self.events):
                for word in sorted(self.words):
                    self._module(word)
            words = [word for word in self.words if word.strip("_")]
            ready, self.by_words = self.by_words, []
            for key, action in ready:
                is_named = not key.startswith("__") and any(word in key for word in words)
                action() if is_named else self.by_words.append((key, action))
            if before == (len(self.watched), len(self.words)):
                break

    def finish(self) -> None:
        """The trace is over. Add the guards that depend on all the code that ran."""
        for code in self.codes:
            if set(code.co_freevars) - {"__class__"} and id(code) not in self.explained:
                raise JitError(
                    f"{code.co_name} reads {', '.join(code.co_freevars)} from the function around it, and is reached "
                    "in a way that jit cannot follow. Call it directly, or pass those values in."
                    + quoted(code.co_filename, code.co_firstlineno)
                )
        if "raise" in self.words and not {"errstate", "seterr"}.isdisjoint(self.events):
            raise JitError("Compiled code cannot raise NumPy's floating-point errors. Test with np.isfinite instead.")
        for part in sorted({"name", "path", "op"} & {name for code in self.codes for name in code.co_names}):
            for t, name in self.tensors.items():
                self.guard(f"{name}.{part} != {Context().run(getattr, t, part)!r}", f"the {part} of a tensor")
        alike = defaultdict(list)
        for seen in self.seen.values():
            if id(seen.x) in self.ids:
                self.guard(f"id({seen.name}) != {id(seen.x)}", "an object whose id is a key")
            if self.compares and not issubclass(type(seen.x), tuple | type | types.ModuleType | Tensor):
                alike[type(seen.x)].append(f"id({seen.name})")
        for ids in alike.values():
            if len(ids) > 1:
                self.guard(f"len({{{', '.join(ids)}}}) != {len(ids)}", "which objects are the same")

    def can_tell_stand_ins(self) -> bool:
        """Whether the user's code could tell a stand-in from the integer or the container that it stands for."""
        asks = self.reflects and not self.words.isdisjoint(dir(np.ndarray))
        return asks or any(mentions(code).inspects for code in self.codes)

    # ---- Functions, classes and modules

    def function(self, name: str, f: types.FunctionType, label: str) -> None:
        owner = self.owner(f)
        self.explained.add(id(f.__code__))
        self.is_all_ours &= owner in OURS
        self.meet_unknown_code(owner is Owner.STANDARD and package_of(f.__module__) not in PURE)
        if owner is not Owner.USER and not f.__closure__:
            return self.same(name, f, label)
        self.guard(f"{name}.__code__ is not {self.constant(f.__code__)}", label)
        role = Role.OWN if owner in (Owner.USER, *OURS) else Role.INTERNAL
        for i, (variable, cell) in enumerate(zip(f.__code__.co_freevars, f.__closure__ or ())):
            source = f"{self.constant(cell) if name.startswith('c') else f'{name}.__closure__[{i}]'}.cell_contents"
            first = self.cells.setdefault(id(cell), source)
            if first != source and state.attribute(cell, "cell_contents") is not MISSING:
                self.guard(f"{source} is not {first}", variable)
            self.attribute(cell, "cell_contents", source, variable, role)
        if owner is not Owner.USER:
            return None
        if not name.startswith("c"):
            self.same(f"{name}.__globals__", f.__globals__, label)
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(f, part):  # If it has started already, it has the real ones.
                self.attribute(f, part, f"{name}.{part}", label, Role.HELD if id(f.__code__) in self.events else role)
        return self.attributes(name, f, label, role)

    def namespace(self, x: types.ModuleType | type, role: Role) -> None:
        role = Role.INTERNAL if role is Role.INTERNAL else Role.OWN
        if self.spaces.get(id(x)) in (role, Role.OWN):
            return
        self.spaces[id(x)] = role
        if isinstance(x, types.ModuleType):
            return self._members_of_module(x, role)
        self.constant(x)
        self.is_all_ours &= self.owner(x) not in (Owner.USER, Owner.LIBRARY)
        self.meet_unknown_code(role is Role.OWN and self.owner(x) is Owner.LIBRARY)
        for base in x.__mro__:
            if base.__flags__ & 1 << 9 and (owner := self.owner(base)) is not Owner.ENGINE:  # It is written in Python.
                self._members_of_class(x, base, owner, role)
        return self.namespace(type(x), role) if self.owner(type(x)) is Owner.USER else None

    def _members_of_module(self, module: types.ModuleType, role: Role) -> None:
        members, owner, name = vars(module), self.owner(module), self.constant(module)
        if owner not in (Owner.USER, *OURS) and role is Role.OWN:
            self.meet_unknown_code(package_of(module.__name__) not in PURE)
        if owner is Owner.USER:
            self._no_additions(module, f"the module {module.__name__}")

        def member(key: str, is_named_by_user: bool) -> None:
            x = members.get(key, MISSING)
            if x is not sys.modules and (is_named_by_user or self._is_a_setting(x)):
                is_code = callable(x) or isinstance(x, types.ModuleType)
                is_own = owner is Owner.USER or (is_named_by_user and is_code)
                inner = Role.OWN if is_own else Role.HELD if is_named_by_user else Role.INTERNAL
                self.entry(members, name, key, f"{module.__name__}.{key}", inner, f"{name}.{key}")

        for key in filter(is_name, list(members)):
            if owner is Owner.LIBRARY:
                self.when(("library", key), functools.partial(member, key, False))
            if role is Role.OWN:
                action = functools.partial(self._if_users_name, key, functools.partial(member, key, True))
                self.when(key, action)
                self.by_words += [(key, functools.partial(member, key, True))] * (owner is Owner.USER)

    def _if_users_name(self, key: str, action: Action) -> None:
        """Our own code does not look into the user's modules, so wait until the user's code has this name."""
        if any(key in mentions(code).names for code in self.codes):
            action()
        else:
            self.waiting[key].append(functools.partial(self._if_users_name, key, action))

    def _members_of_class(self, kind: type, base: type, owner: Owner, role: Role) -> None:
        if owner is Owner.USER:
            self._no_additions(base, f"the class {base.__name__}")
        ignored = state.labels(base)
        for key, x in list(vars(base).items()):
            if key in ignored or isinstance(x, types.MemberDescriptorType | types.GetSetDescriptorType):
                continue
            action = functools.partial(self._member_of_class, kind, base, key, owner)
            functions = state.functions_in(x)
            for f in functions:
                if isinstance(f, types.FunctionType):
                    self.when(id(f.__code__), action)
            is_special = key.startswith("__")
            if owner is Owner.USER:
                is_implied = is_special and (callable(x) or hasattr(type(x), "__get__")) and not functions
                action() if is_implied else self.when(key, action)
                self.when("reflection", action) if not is_special else None
            elif not hasattr(type(x), "__get__") and not is_special and owner is not Owner.STANDARD:
                self.when(key, action) if role is Role.OWN else None
                self.when(("library", key), action)

    def _member_of_class(self, kind: type, base: type, key: str, owner: Owner) -> None:
        members, label = vars(base), f"{base.__name__}.{key}"
        if (x := members.get(key, MISSING)) is MISSING or (id(kind), id(base), key) in self.events:
            return
        self.events.add((id(kind), id(base), key))
        source = f"{self.constant(members)}[{key!r}]"
        is_found_first = next(other for other in kind.__mro__ if key in vars(other)) is base
        if is_found_first and is_name(key) and (type(x) is types.FunctionType or not hasattr(type(x), "__get__")):
            source = f"{self.constant(kind)}.{key}"  # This also notices if a class in between gains one.
        if functions := state.functions_in(x):
            self.same(source, x, label)
            for f in functions:
                self.visit(self.constant(f), f, key)
        else:
            get, put = functools.partial(state.item, members, key), functools.partial(state.set_attribute, base, key)
            self.slot((id(base), key), source, label, get, put, Role.INTERNAL if owner is Owner.LIBRARY else Role.OWN)

    def _no_additions(self, x: Any, label: str) -> None:
        """A class may gain a method that hides its base's, and a module a setting that `getattr` looked for."""
        if (id(x), None) in self.watched:
            return
        self.watched.add((id(x), None))
        members, known = vars(x), {*vars(x), "__slotnames__", "__warningregistry__", "__annotations__"}

        def added() -> list[str]:
            return [key for key in members if key not in known and not isinstance(members[key], types.ModuleType)]

        is_class = isinstance(x, type)
        self.guard(lambda: f"len({self.constant(members)}) != {len(members)}" * (is_class or self.reflects), label)
        self.places.append(additions(label, added, functools.partial(delattr, x)))
