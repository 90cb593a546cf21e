"""What is compiled into the user's functions while they are checked, under the name `__check__`.

An expression at a site becomes `__check__.value() if 7 in __check__.active else expression`, so that thousands of
edits can be tried with one compilation. Loops watch the clock, float32 becomes float64, and writes go nowhere.
"""

import ast
import math
import sys
import time
from collections.abc import Callable, Container
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .quiet import Blocked, opened
from .sites import Site
from .state import is_users_class, is_users_file

NAME = "__check__"
LARGEST_EPSILON = 1e-3
SMALLEST_BOUND = 10
BOUNDING = ("clip", "min", "max", "minimum", "maximum", "fmin", "fmax")
SHOWING = ("matplotlib", "pylab", "seaborn", "IPython", "time")  # Their statements draw or wait, and are skipped.

Limit = tuple[int, float]  # A line, and the size of a bound on it.


class TooSlow(BaseException):
    """Not an Exception, so that the checked code does not catch it."""


class Allowances(NamedTuple):
    """Things that right code has on purpose, and that make its result differ from the gradient of its loss."""

    without_epsilon: bool = False  # An ε that guards a log or a division is 0, and a bound on an exp is infinite.
    lifted: frozenset[Limit] | None = None  # These bounds are taken as infinite. With None, none is looked at.


class Probe:
    index = np.s_
    open = staticmethod(opened)

    def __init__(self) -> None:
        self.active: Container[int] = ()
        self.hook: Callable[[FrameType], Any] = lambda frame: None
        self.deadline = np.inf
        self.lifted: Container[Limit] = ()
        self.limits: dict[Limit, str] = {}  # Those that were met, each with its file.

    def value(self) -> Any:
        return self.hook(sys._getframe(1))

    def tick(self) -> None:
        if time.perf_counter() > self.deadline:
            raise TooSlow

    def loop(self, line: int, has_ended: bool) -> None:
        """A loop of a script begins a turn, or has ended."""

    def effect(self, function: Any, /, *args: Any, **options: Any) -> None:
        """A call whose result is not used. If it is a library's and would reach outside, it is skipped."""
        code = getattr(getattr(function, "__func__", function), "__code__", None)
        if is_users_file(code.co_filename) if code else is_users_class(type(function)):
            function(*args, **options)
        elif not (getattr(function, "__module__", None) or "").startswith(SHOWING):
            with suppress(Blocked):
                function(*args, **options)

    def epsilon(self, x: Any) -> Any:
        if isinstance(x, float | np.floating) and 0 < (gap := float(min(x, 1 - x))) <= LARGEST_EPSILON:
            # A number that was computed can be small too, but it is neither round nor a power of 2.
            is_chosen = (
                math.isclose(gap, float(f"{gap:.2g}"), rel_tol=1e-9, abs_tol=2e-16 * x) or math.frexp(gap)[0] == 0.5
            )
            return x if not is_chosen else 1e-100 if x < 0.5 else 1.0
        return x

    def bound(self, x: Any) -> Any:
        """One that only keeps an `exp` from overflowing."""
        return x * 1e100 if isinstance(x, float | int) and abs(x) >= SMALLEST_BOUND else x

    def limit(self, line: int, x: Any) -> Any:
        if not isinstance(x, float | int | np.number) or not x:
            return x
        self.limits.setdefault((line, abs(float(x))), sys._getframe(1).f_code.co_filename)
        return x * 10**12 if (line, abs(x)) in self.lifted else x


def call(method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name(NAME, ast.Load()), method, ast.Load()), list(args), [])


class Instrument(ast.NodeTransformer):
    """Rewrites a tree in place. `numbers` gives each site the number by which the probe knows it."""

    def __init__(self, allowances: Allowances, numbers: dict[Site, int]) -> None:
        self._allowances = allowances
        self._sites = {site.node: (site, number) for site, number in numbers.items()}
        self._above: list[ast.AST] = []

    def visit(self, node: ast.AST) -> Any:
        self._above.append(node)
        new = super().visit(node)
        self._above.pop()
        if isinstance(node, ast.Constant | ast.Name | ast.Attribute) and not isinstance(
            getattr(node, "ctx", None), ast.Store
        ):
            if self._allowances.without_epsilon and self._may_be_epsilon(node):
                new = call("epsilon", new)
            if self._allowances.without_epsilon and self._may_be_limit(node) and self._is_near_exp():
                new = call("bound", new)
            if self._allowances.lifted is not None and self._may_be_limit(node):
                new = call("limit", ast.Constant(node.lineno), new)
        if isinstance(node, ast.expr) and node in self._sites:
            site, number = self._sites[node]
            probe = ast.Name(NAME, ast.Load())
            if site.role == "index":
                new = ast.Subscript(ast.Attribute(probe, "index", ast.Load()), new, ast.Load())
            is_active = ast.Compare(ast.Constant(number), [ast.In()], [ast.Attribute(probe, "active", ast.Load())])
            new = ast.IfExp(is_active, call("value"), new)
        return ast.copy_location(new, node) if isinstance(new, ast.expr) else new

    def _may_be_epsilon(self, node: ast.expr) -> bool:
        """Added to something or bounding it, near a log or under a division. That of a square root is meant."""
        parent, statement = self._above[-1] if self._above else None, self._within_statement()
        is_added = isinstance(getattr(parent, "op", None), ast.Add | ast.Sub) and not isinstance(parent, ast.UnaryOp)
        if any(callee(x) == "sqrt" or isinstance(getattr(x, "op", None), ast.Pow) for x in statement):
            return False
        return is_added or (callee(parent) in BOUNDING and node is not getattr(parent, "func", None))

    def _may_be_limit(self, node: ast.expr) -> bool:
        parent = self._above[-1] if self._above else None
        is_part = isinstance(parent, ast.Attribute) or node is getattr(parent, "func", None)
        return not is_part and any(callee(x) in BOUNDING for x in self._within_statement())

    def _is_near_exp(self) -> bool:
        is_small = (
            len(getattr(self._above[0], "body", [None])) < 5 if isinstance(self._above[0], ast.FunctionDef) else False
        )
        return any(callee(x) == "exp" for x in ast.walk(self._above[0] if is_small else self._within_statement()[0]))

    def _within_statement(self) -> list[ast.AST]:
        start = max((k for k, node in enumerate(self._above) if isinstance(node, ast.stmt)), default=0)
        return self._above[start:]

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(call("tick")), node))
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        return self.visit_For(node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.Call) and callee(node.value) not in ("append", "exec"):
            node.value.args.insert(0, node.value.func)
            node.value.func = call("effect").func
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id == "open":
            node.func = call("open").func
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "float32" and isinstance(node.value, ast.Name) and node.value.id in ("np", "numpy"):
            node.attr = "float64"
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.Constant("float64") if node.value == "float32" else node


def callee(node: ast.AST | None) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", getattr(function, "id", ""))
