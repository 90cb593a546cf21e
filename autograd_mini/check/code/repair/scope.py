"""What an edit at one site can be made from: the values in sight there, each with its text."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..judge.exam import FAILURES
from ..run.reach import instructions
from ..run.sites import Callees, Site, resolved
from ..run.source import AS_PARENTHESES, MAY_CLOSE, MAY_OPEN, Piece, Splice
from ..run.state import Attribute, children, is_numbers, is_users_file
from .survey import Variables

MOST_TERMS = 400


class Rewrite(NamedTuple):
    """New text for a node. If that is one of the known kinds of mistake, `kind` names it and `reason` says why."""

    text: str
    kind: str = "unknown"
    reason: str = ""


def wrapped(text: str) -> str:
    return f"{MAY_OPEN}{text}{MAY_CLOSE}"


def plain(text: str) -> str:
    """For a sentence."""
    return ast.unparse(ast.parse(f"({text.translate(AS_PARENTHESES)}\n)"))


def sort_of(value: Any) -> object:
    """Values of one sort can take each other's place."""
    if isinstance(value, np.ndarray) and value.ndim:
        return value.shape
    if isinstance(value, float | np.floating | np.ndarray | bool | np.bool_):
        return "number"
    if isinstance(value, int | np.integer):
        return "integer"
    if isinstance(value, list | tuple):
        return "numbers" if is_numbers(value) and not isinstance(value[0], list) else "list"
    return (
        None
        if value is None or inspect.isroutine(value) or isinstance(value, type | ModuleType | np.ufunc)
        else type(value)
    )


def shape_of(value: Any) -> tuple[int, ...]:
    """Of an array. Unlike `np.shape`, it does not try to make one of a list."""
    return value.shape if isinstance(value, np.ndarray) else ()


def rank_of(value: Any) -> int:
    return len(shape_of(value))


def is_real(value: Any) -> bool:
    """Whether it is something that a gradient could flow through."""
    return isinstance(value, float | np.floating) or (isinstance(value, np.ndarray) and value.dtype.kind in "fb")


class Scope:
    def __init__(
        self, piece: Piece, site: Site, samples: list[Variables], callees: Callees, batch: Iterable[int]
    ) -> None:
        """`batch` holds the lengths of the axes that only the data has."""
        self.piece, self.site, self.batch, self._callees = piece, site, set(batch), callees
        self.function = piece.unit.function
        self._everywhere = [node for node in ast.walk(piece.body) if isinstance(node, ast.expr)]
        self.parents = {child: node for node in ast.walk(site.node) for child in ast.iter_child_nodes(node)}
        self._own = {name: None for sample in samples for name in sample if name.isidentifier() and name[:2] != "__"}
        self.samples = [self.function.__globals__ | sample for sample in samples]
        self._inner = [self._inside_comprehensions(sample) for sample in self.samples]
        self._values: dict[str, Any] = {}
        self.never_updated: list[str] = []
        self.np = next((name for name, value in self.function.__globals__.items() if value is np), None)

    def _inside_comprehensions(self, sample: Variables) -> Variables:
        """With their variables as in their first turn."""
        inner = dict(sample)
        for node in ast.walk(self.site.node):
            if isinstance(node, ast.comprehension):
                self._own |= {x.id: None for x in ast.walk(node.target) if isinstance(x, ast.Name)}
                with suppress(*FAILURES):
                    exec(f"{ast.unparse(node.target)} = next(iter({ast.unparse(node.iter)}))", inner)
        return inner

    @cached_property
    def nodes(self) -> list[ast.expr]:
        """The parts of the site that are values, the outermost first."""
        called = {node.func for node in ast.walk(self.site.node) if isinstance(node, ast.Call)}
        return [
            node
            for node in ast.walk(self.site.node)
            if isinstance(node, ast.expr)
            and node not in called
            and not isinstance(getattr(node, "ctx", None), ast.Store)
            if not isinstance(node, ast.Starred | ast.FormattedValue | ast.Interpolation)
            and not isinstance(self.parents.get(node), ast.JoinedStr | ast.TemplateStr)
            if not isinstance(resolved(node, self.function), ModuleType)
        ]

    def of(self, node: ast.expr) -> str:
        """A node's text, ready to be an operand."""
        return self.piece.of(node) if _has_slice(node) or isinstance(node, ast.Name) else wrapped(self.piece.of(node))

    def value(self, what: ast.expr | str) -> Any:
        """Its value in the first sample in which it has one, or None."""
        text = what if isinstance(what, str) else self.of(what)
        if text not in self._values:
            self._values[text] = None
            with suppress(SyntaxError):
                code = compile(self.piece.as_compiled(text), "<edit>", "eval")
                for sample in self._inner:
                    with suppress(*FAILURES):
                        self._values[text] = eval(code, sample)
                        break
        return self._values[text]

    def changed(self, node: ast.expr, parts: Mapping[Any, str]) -> str:
        """A node's text, with other text for some of its parts."""
        start, text = self.piece.span(node)[0], self.piece.of(node)
        for (low, high), new in sorted(((self.piece.span(part), new) for part, new in parts.items()), reverse=True):
            text = text[: low - start] + new + text[high - start :]
        return text

    def splice(self, node: ast.expr, text: str) -> Splice:
        start, end = self.piece.span(node)
        if isinstance(self.parents.get(node), ast.BinOp) and self.piece.text[start - 1] + self.piece.text[end] == "()":
            start, end = start - 1, end + 1
        return Splice(start, end, text if _has_slice(node) else wrapped(text))

    def site_with(self, splice: Splice) -> str:
        start, end = self.piece.span(self.site.node)
        return self.piece.text[start : splice.start] + splice.text + self.piece.text[splice.end : end]

    @cached_property
    def terms(self) -> dict[str, Any]:
        """Variables, what objects and containers hold, and what the function indexes. The unused ones come first."""
        indices = dict.fromkeys(
            self.piece.of(node.slice)
            for node in self._everywhere
            if isinstance(node, ast.Subscript) and self._is_safe(node)
        )
        texts = [*self._own]
        texts += [
            self.piece.of(x)
            for x in self._everywhere
            if isinstance(x, ast.Attribute | ast.Subscript) and self._is_safe(x)
        ]
        for _ in range(2):
            for text in list(dict.fromkeys(texts)):
                inside = children(self.value(text)) if not isinstance(self.value(text), list | tuple) else ()
                texts += [
                    f"{text}.{key}" if isinstance(key, Attribute) else f'{text}["{key}"]'
                    for key, _ in inside
                    if isinstance(key, str) and key.isidentifier()
                ]
        holders = [
            text
            for text in dict.fromkeys(texts)
            if isinstance(self.value(text), list | dict | frozendict | np.ndarray) and not text.endswith((".T", "]"))
        ]
        texts += [
            f"{text}[{index}]"
            for text in holders
            for index in indices
            if re.search(r"[^\W\d]|^-\d$", index)
            and (index[0] != "-" or not index[1:].isdigit() or isinstance(self.value(text), list))
        ]
        texts = [
            text
            for text in dict.fromkeys(texts)
            if not text.endswith((".T", ".shape")) and sort_of(self.value(text)) is not None
        ]
        read = {self.piece.of(node) for node in self._everywhere if isinstance(getattr(node, "ctx", None), ast.Load)}
        written = {
            self.piece.of(node) for node in self._everywhere if isinstance(getattr(node, "ctx", None), ast.Store)
        }
        texts.sort(key=lambda text: (text not in written - read, text not in read and text not in self._own))
        return {text: self.value(text) for text in texts[:MOST_TERMS]}

    def _is_safe(self, node: ast.expr) -> bool:
        return "\n" not in self.piece.of(node) and self._callees.allow_all(node, self.function)

    @cached_property
    def phrases(self) -> dict[str, Any]:
        """The calls and operations that are written anywhere in the function."""
        found = (
            node
            for node in self._everywhere
            if isinstance(node, ast.Call | ast.BinOp | ast.Compare) and self._is_safe(node)
        )
        return {
            text: value
            for node in found
            if len(text := self.of(node)) < 50 and "rand" not in text and is_real(value := self.value(text))
        }

    def where(self, test: Callable[[Any], Any]) -> list[str]:
        return [text for text, value in self.terms.items() if test(value)]

    def alike(self, value: Any) -> list[str]:
        return self.where(lambda other: sort_of(other) == sort_of(value))

    def fitting(self, value: Any) -> list[str]:
        """The terms that can be multiplied into a value without changing its shape."""
        shape = shape_of(value)
        others = self.where(
            lambda x: is_real(x) and shape_of(x) != shape and rank_of(x) and _broadcasts(shape_of(x), shape)
        )
        return [*self.alike(value), *others]

    @cached_property
    def numbers(self) -> list[str]:
        return self.where(lambda value: sort_of(value) == "number")

    @cached_property
    def slopes(self) -> list[str]:
        """What a leaky ReLU's slope may be: a small number in a variable, or written in the file."""
        written = re.findall(r"(?<![\w.])0?\.[0-3]\d{0,2}\b", "\n".join(filter(None, self.piece.lines)))
        return [*(text for text in self.numbers if 0 < self.value(text) <= 0.3), *dict.fromkeys(written)][:4]

    @cached_property
    def sizes(self) -> list[str]:
        """Integers, and the lengths of arrays. Those of arguments come first, since a reader knows them best."""
        arrays = [
            text
            for text in self.where(
                lambda x: isinstance(x, list) or rank_of(x) if isinstance(x, list | np.ndarray) else 0
            )
            if "[" not in text
        ]
        arrays.sort(
            key=lambda text: text not in self.function.__code__.co_varnames[: self.function.__code__.co_argcount]
        )
        lengths: dict[str, Any] = {}
        for text in arrays:
            value = self.value(text)
            lengths |= (
                {f"len({text})": len(value)}
                if isinstance(value, list)
                else {f"{text}.shape[{k}]": n for k, n in enumerate(value.shape)}
            )
            lengths |= {f"{text}.size": value.size} if rank_of(value) > 1 and isinstance(value, np.ndarray) else {}
        few = [
            text
            for text, n in lengths.items()
            if n > 1 and sum(m == n for m in list(lengths.values())[: list(lengths).index(text)]) < 4
        ]
        return [
            *(
                text
                for text in self.where(lambda value: sort_of(value) == "integer")
                if "[" not in text or "shape" in text or '"' in text
            ),
            *few,
        ]

    @cached_property
    def helpers(self) -> dict[str, int]:
        """The user's functions that work on numbers alone and change nothing, with the number of their arguments."""
        found = {name: f for name, f in self.function.__globals__.items() if isinstance(f, FunctionType)}
        found |= {name: f for name in self._own if isinstance(f := self.value(name), FunctionType)}
        for owner in (
            name for name in self._own if children(self.value(name)) and hasattr(self.value(name), "__dict__")
        ):
            names = [*vars(type(self.value(owner))), *vars(self.value(owner))]
            found |= {
                f"{owner}.{name}": inspect.getattr_static(self.value(owner), name) for name in names if name[:2] != "__"
            }
        counts = {}
        for text, f in found.items():
            f = getattr(f, "__func__", f)
            if (
                isinstance(f, FunctionType)
                and f is not self.function
                and _is_small_formula(f)
                and self._callees.is_numeric(f)
            ):
                with suppress(TypeError, ValueError):
                    counts[text] = sum(
                        p.default is p.empty for p in inspect.signature(self.value(text)).parameters.values()
                    )
        return counts

    def names_in(self, node: ast.expr) -> Iterator[ast.expr]:
        """The variables inside a node, each with its attributes and indices: `self.z[i]`."""
        if is_term(node):
            yield node
        else:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr) and resolved(child, self.function) is None:
                    yield from self.names_in(
                        child.value
                        if isinstance(child, ast.Attribute) and child is getattr(node, "func", None)
                        else child
                    )


def is_term(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Attribute | ast.Subscript) and getattr(node, "attr", "") != "T" and is_term(node.value)
    )


def _is_small_formula(function: FunctionType) -> bool:
    steps = instructions(function.__code__)
    return (
        is_users_file(function.__code__.co_filename)
        and len(steps) < 150
        and not any(i.opname in ("STORE_GLOBAL", "STORE_ATTR") for i in steps)
    )


def _has_slice(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Slice) for part in [node, *getattr(node, "elts", ())])


def _broadcasts(shape: tuple[int, ...], into: tuple[int, ...]) -> bool:
    return len(shape) <= len(into) and all(n in (1, m) for n, m in zip(shape[::-1], into[::-1]))
