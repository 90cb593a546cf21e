"""The places in a function where an edit may be tried: expressions that touch nothing but numbers."""

import ast
import builtins
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from .reach import global_names, instructions
from .state import State, is_users_class, is_users_file, walk

NUMERIC_PACKAGES = ("numpy", "math", "scipy", "copy", "operator", "itertools", "functools", "random", "statistics")
NUMERIC_BUILTINS = """abs all any bool dict divmod enumerate filter float int isinstance len list map max min pow range
reversed round set slice sorted str sum tuple zip type ValueError print"""
FILE_WORDS = ("save", "load", "file", "dump", "memmap", "txt", "regex", "source", "ctypes")
NUMERIC_METHODS = {
    name for kind in (np.ndarray, np.random.Generator, np.random.RandomState, list, dict, str) for name in dir(kind)
}
NOT_BY_ITSELF = (ast.Lambda, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


@dataclass(frozen=True, eq=False)
class Site:
    """A whole expression of a statement, or one item of a tuple, list or dict that is."""

    node: ast.expr
    statement: ast.stmt | ast.expr  # The body of a lambda has no statement.
    role: str  # "value", "target" (what is assigned into), "index" (of that), "iterable" or "test".


def sites(root: ast.AST) -> list[Site]:
    return [site for node in ast.walk(root) for site in _of(node) if not isinstance(site.node, ast.Starred)]


def _of(node: ast.AST) -> Iterator[Site]:
    if isinstance(node, ast.Lambda):
        yield from (Site(item, node.body, "value") for item in _items(node.body))
    elif isinstance(node, ast.For):
        yield Site(node.iter, node, "iterable")
    elif isinstance(node, ast.If | ast.While):
        yield Site(node.test, node, "test")
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        arguments = [*node.value.args, *(keyword.value for keyword in node.value.keywords)]
        yield from (Site(item, node, "value") for argument in arguments for item in _items(argument))
    elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return) and node.value:
        yield from (Site(item, node, "value") for item in _items(node.value))
        for target in getattr(node, "targets", [getattr(node, "target", None)]):
            if isinstance(target, ast.Subscript):
                yield from (Site(target.slice, node, "index"), Site(target.value, node, "target"))


def _items(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.Tuple | ast.List | ast.Dict):
        return [item for part in (node.values if isinstance(node, ast.Dict) else node.elts) for item in _items(part)]
    return [node]


class Callees:
    """Tells the calls that touch only numbers from those that might touch a file, a window or the network."""

    def __init__(self, functions: list[FunctionType], state: State) -> None:
        self._methods = {f.__name__: f for f in functions}
        self._known: dict[FunctionType, bool] = {}
        # Functions that an object keeps, as in `self.activation = np.tanh`.
        self._kept = {path[-1] for path, value in walk(state) if path and callable(value) and self.is_numeric(value)}

    def allow(self, site: Site, function: FunctionType) -> bool:
        """Whether the site can be evaluated by itself, in any edited form, without harm."""
        whole = site.statement if isinstance(site.statement, ast.Expr) else site.node
        return self.allow_all(whole, function)

    def allow_all(self, root: ast.AST, function: FunctionType) -> bool:
        for node in ast.walk(root):
            is_special = isinstance(node, ast.Attribute) and node.attr.endswith("__")
            if isinstance(node, NOT_BY_ITSELF) or is_special:
                return False
            if isinstance(node, ast.Call) and not self._allows_call(node.func, function):
                return False
        return True

    def _allows_call(self, callee: ast.expr, function: FunctionType) -> bool:
        if (found := resolved(callee, function)) is not None:
            return found is not print and self.is_numeric(found)
        if not isinstance(callee, ast.Attribute):
            return True  # A function in a local variable. It came from one of the places that are looked at here.
        if callee.attr in self._methods:
            return self.is_numeric(self._methods[callee.attr])
        return callee.attr in self._kept or (callee.attr in NUMERIC_METHODS and not _names_a_file(callee.attr))

    def is_numeric(self, callee: Any) -> bool:
        if isinstance(callee, ModuleType):
            return callee.__name__.partition(".")[0] in NUMERIC_PACKAGES or is_users_file(
                getattr(callee, "__file__", "<frozen")
            )
        if isinstance(callee, FunctionType) and is_users_file(callee.__code__.co_filename):
            if callee not in self._known:
                self._known[callee] = True  # For a function that calls itself.
                self._known[callee] = self._uses_only_numbers(callee)
            return self._known[callee]
        if (
            not callable(callee)
            or isinstance(callee, np.ufunc)
            or is_users_class(callee if isinstance(callee, type) else type(callee))
        ):
            return True
        name, owner = getattr(callee, "__name__", ""), getattr(callee, "__self__", None)
        module = getattr(callee, "__module__", None) or type(owner).__module__
        if getattr(builtins, name, None) is callee:
            return name in NUMERIC_BUILTINS.split() or (isinstance(callee, type) and issubclass(callee, Exception))
        return module.lstrip("_").partition(".")[0] in NUMERIC_PACKAGES and not _names_a_file(name)

    def _uses_only_numbers(self, function: FunctionType) -> bool:
        code, scope = function.__code__, vars(builtins) | function.__globals__
        attributes = [i.argval for i in instructions(code) if i.opname == "LOAD_ATTR"]
        if any(name in ("write", "writelines", "tofile") or name.startswith(("save", "dump")) for name in attributes):
            return False
        return all(
            self.is_numeric(scope.get(name)) for name in global_names(code) if name not in ("super", "__check__")
        )


def resolved(node: ast.expr, function: FunctionType) -> Any:
    """What a name or `module.name` means in a function, if it is not one of its local variables. Otherwise None."""
    if isinstance(node, ast.Name) and node.id not in (*function.__code__.co_varnames, *function.__code__.co_cellvars):
        found = function.__globals__.get(node.id, getattr(builtins, node.id, None))
        return found if callable(found) or isinstance(found, ModuleType) else None
    owner = resolved(node.value, function) if isinstance(node, ast.Attribute) else None
    is_namespace = isinstance(owner, ModuleType | np.ufunc | type)
    return getattr(owner, node.attr, None) if is_namespace and isinstance(node, ast.Attribute) else None


def _names_a_file(name: str) -> bool:
    return any(word in name.lower() for word in FILE_WORDS)
