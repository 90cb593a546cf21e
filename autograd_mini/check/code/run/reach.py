"""Find the user's functions that a call can reach, and the outside variables that they use."""

import dis
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ....ops.user_code import resolve_import
from .state import State, children, is_users_class, is_users_file, walk

UNSET: Any = type("Unset", (), {})  # The value of a variable that does not exist yet. A class is never copied.


class Variable(NamedTuple):
    """A global, a variable of an enclosing function, or an attribute of a class or of a function."""

    holder: dict[str, Any] | CellType | type | FunctionType
    name: str

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.name, UNSET)
        try:
            return self.holder.cell_contents if isinstance(self.holder, CellType) else getattr(self.holder, self.name)
        except ValueError:
            return UNSET

    def set(self, value: Any) -> None:
        if not isinstance(self.holder, dict | CellType):
            setattr(self.holder, self.name, value)
        elif isinstance(self.holder, dict):
            self.holder[self.name] = value
            if value is UNSET:
                del self.holder[self.name]
        elif value is UNSET:
            with suppress(ValueError):
                del self.holder.cell_contents
        else:
            self.holder.cell_contents = value


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(1024)
def instructions(code: CodeType) -> list[dis.Instruction]:
    return [instruction for part in nested(code) for instruction in dis.get_instructions(part)]


def global_names(code: CodeType) -> list[str]:
    return list(dict.fromkeys(i.argval for i in instructions(code) if i.opname.endswith(("_GLOBAL", "LOAD_NAME"))))


class Reach:
    """`functions` are the user's own. `variables` have names that the given state does not use."""

    def __init__(self, given: State) -> None:
        self.functions: list[FunctionType] = []
        self.variables: dict[str, Variable] = {}
        self._taken, self._seen, self._waiting = set(given), set[object](), list(given.values())
        while self._waiting:
            for _, value in walk(self._waiting.pop(0)):
                self._visit(value)

    def _is_new(self, key: object) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _visit(self, value: Any) -> None:
        kind = value if isinstance(value, type) else type(value)
        for base in kind.__mro__ if is_users_class(kind) and self._is_new(kind) else ():
            for name, member in vars(base).items() if is_users_class(base) else ():
                if callable(member) or hasattr(member, "__get__"):
                    self._waiting.append(member)
                elif (
                    not name.endswith("_")
                    and not name.startswith("_abc")
                    and not hasattr(base, "__members__")
                    and not hasattr(base, "_fields")
                ):
                    self._add(Variable(base, name))
        if isinstance(value, FunctionType) and self._is_new(value):
            self._enter(value)
        elif isinstance(value, property):
            self._waiting.append(value.fget)
        elif callable(value) or isinstance(value, classmethod):  # A decorator, or `np.vectorize`.
            inside = getattr(value, "__dict__", {})
            self._waiting += [
                f for name in ("__wrapped__", "pyfunc") if isinstance(f := inside.get(name), FunctionType)
            ]
            self._waiting += [value.__func__] if isinstance(value, staticmethod | classmethod) else []

    def _enter(self, function: FunctionType) -> None:
        code = function.__code__
        self._waiting += [vars(function).get("__wrapped__"), function.__defaults__]
        if not is_users_file(code.co_filename):
            return
        self.functions.append(function)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        can_change = any(not isinstance(x, Hashable) or children(x) for x in defaults)
        for name in [*vars(function), *("__defaults__", "__kwdefaults__") * can_change]:
            self._add(Variable(function, name))
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            self._add(Variable(cell, name))
        stored = {i.argval for i in instructions(code) if i.opname == "STORE_GLOBAL"}
        for name in global_names(code):
            resolve_import(function.__globals__, name)
            if name in function.__globals__ or name in stored:
                self._add(Variable(function.__globals__, name))
        used = [name for part in nested(code) for name in part.co_names]
        modules = [function.__globals__.get(name) for name in used]
        for module in modules:  # It grows, for `package.module.function`.
            if isinstance(module, ModuleType) and is_users_file(getattr(module, "__file__", None) or "<frozen"):
                for name in filter(vars(module).__contains__, used):
                    resolve_import(vars(module), name)
                    self._add(Variable(vars(module), name))
                    modules += [vars(module)[name]] if _is_more(vars(module)[name], modules) else []

    def _add(self, variable: Variable) -> None:
        if not self._is_new((id(variable.holder), variable.name)):
            return
        value, name = variable.get(), variable.name
        self._waiting.append(value)
        if value is UNSET or not isinstance(value, FunctionType | type | ModuleType):
            while name in self._taken:
                name += "′"
            self._taken.add(name)
            self.variables[name] = variable


def _is_more(value: object, modules: list[Any]) -> bool:
    return isinstance(value, ModuleType) and not any(value is module for module in modules)
