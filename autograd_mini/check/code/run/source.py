"""The text of the user's functions: finding it, changing it, and compiling one function by itself."""

import __future__

import ast
import dis
import linecache
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate
from types import CodeType, FunctionType
from typing import NamedTuple

from .reach import instructions, nested

# A file, with one entry for each of its original lines, so that an edit never renumbers them.
# An entry is None if its line was removed, and holds line breaks if lines were added.
Lines = tuple[str | None, ...]
Definition = ast.FunctionDef | ast.Lambda

MAY_OPEN, MAY_CLOSE = "\x01", "\x02"  # Parentheses that are dropped where they are not needed.
AS_PARENTHESES = str.maketrans(MAY_OPEN + MAY_CLOSE, "()")
MEANINGFUL = {*dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hasconst, *dis.hascompare}
MEANINGFUL |= {dis.opmap["BINARY_OP"], dis.opmap["UNARY_NEGATIVE"]}


class Splice(NamedTuple):
    """New text for the characters of a piece from `start` up to `end`."""

    start: int
    end: int
    text: str


@dataclass(frozen=True, eq=False)
class Unit:
    """A function, and where it is written: the lines of its statement, and which definition in them it is."""

    function: FunctionType
    code: CodeType  # As it was before the check.
    first: int
    last: int
    index: int

    @property
    def file(self) -> str:
        return self.code.co_filename

    def definition(self, tree: ast.Module) -> Definition:
        return definitions(tree)[self.index]

    def as_function(self, tree: ast.Module, piece: Piece) -> Definition:
        """What is compiled. A part of a script overrides it."""
        return self.definition(tree)

    def body(self, tree: ast.Module) -> ast.AST:
        """The node inside which edits may be made."""
        return self.definition(tree)


class Piece:
    """A unit's text as it stands after some edits. Blank lines before it keep the line numbers."""

    def __init__(self, unit: Unit, lines: Lines) -> None:
        self.unit, self.lines = unit, lines
        own = [(k, row) for k in range(unit.first - 1, unit.last) for row in _rows(lines[k])]
        self.rows = [""] * (unit.first - 1) + [row for _, row in own]
        self._entries = [*range(unit.first - 1), *(k for k, _ in own)]
        if own[0][1][:1].isspace():
            self.rows[unit.first - 2] = "if 1:"
        self.text = "\n".join(self.rows) + "\n"
        self._starts = [0, *accumulate(len(row) + 1 for row in self.rows)]

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def body(self) -> ast.AST:
        return self.unit.body(self.tree)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in ast.walk(self.body) for child in ast.iter_child_nodes(node)}

    def as_compiled(self, text: str) -> str:
        """An expression as it must be written outside its class: `self.__x` is `self._Net__x`."""
        text, owner = text.translate(AS_PARENTHESES), _class_of(self.unit.code)
        return re.sub(r"\b__\w+(?<!__)\b", rf"_{owner.lstrip('_')}\g<0>", text) if owner and "__" in text else text

    def line(self, node: ast.stmt | ast.expr) -> int:
        """The line of the file on which the node stood before any edit."""
        return self._entries[node.lineno - 1] + 1

    def span(self, node: ast.stmt | ast.expr | ast.keyword) -> tuple[int, int]:
        return self._offset(node.lineno, node.col_offset), self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def row_span(self, node: ast.stmt) -> tuple[int, int]:
        """From the start of a statement's first line to the end of its last, without the line break."""
        return self._starts[node.lineno - 1], self._starts[node.end_lineno or 0] - 1

    def _offset(self, row: int, column: int) -> int:
        text = self.rows[row - 1]
        return self._starts[row - 1] + (column if text.isascii() else len(text.encode()[:column].decode()))

    def of(self, node: ast.stmt | ast.expr | ast.keyword) -> str:
        return self.text[slice(*self.span(node))]

    def spliced(self, splices: Sequence[Splice]) -> Lines:
        """The file with these changes made. A line that becomes blank is removed."""
        rows: list[str | None] = list(self.rows)
        for start, end, text in sorted(splices, reverse=True):
            first, last = self.text.count("\n", 0, start), self.text.count("\n", 0, end)
            before, after = self.text[self._starts[first] : start], (rows[last] or "")[end - self._starts[last] :]
            new = before + self._without_needless_parentheses(Splice(start, end, text)) + after
            parts: list[str | None] = [*new.split("\n", last - first)] if new.strip() else []
            rows[first : last + 1] = parts + [None] * (last + 1 - first - len(parts))
        lines = list(self.lines)
        for k in range(self.unit.first - 1, self.unit.last):
            kept = [row for row, entry in zip(rows, self._entries) if entry == k and row is not None]
            lines[k] = "\n".join(kept) if kept else None
        return tuple(lines)

    def _without_needless_parentheses(self, splice: Splice) -> str:
        def meaning(text: str) -> str | None:
            try:
                return ast.dump(
                    ast.parse(self.text[: splice.start] + text.translate(AS_PARENTHESES) + self.text[splice.end :])
                )
            except SyntaxError:
                return None

        text = splice.text
        meant = meaning(text) if MAY_OPEN in text else None
        while pair := re.search(f"{MAY_OPEN}([^{MAY_OPEN}{MAY_CLOSE}]*){MAY_CLOSE}", text):
            bare, wrapped = (text[: pair.start()] + inner + text[pair.end() :] for inner in (pair[1], f"({pair[1]})"))
            text = bare if meaning(bare) == meant else wrapped
        return text


def _rows(entry: str | None) -> list[str]:
    return [] if entry is None else entry.split("\n")


def definitions(tree: ast.AST) -> list[Definition]:
    found = (node for node in ast.walk(tree) if isinstance(node, Definition))
    return sorted(found, key=lambda node: (node.lineno, node.col_offset))


def _class_of(code: CodeType) -> str:
    owner = ["", *code.co_qualname.split(".")][-2]
    return owner if owner.isidentifier() else ""


def compiled(definition: Definition, like: CodeType) -> CodeType:
    """Code for a function that can take the place of `like`: in the same class, with the same free variables."""
    body: list[ast.stmt] = [ast.Return(definition.body)] if isinstance(definition, ast.Lambda) else definition.body
    owner = _class_of(like)
    outer = ", ".join(name for name in like.co_freevars if name != "__class__" or not owner)
    # With "_" in front, the class mangles private names as the real one does, and does not hide it.
    frame = f"def _outer({outer}):\n {f'class _{owner}' if owner else 'if 1'}:\n  def _unit(): "
    module = ast.parse(frame + (f"nonlocal {', '.join(like.co_freevars)}" if like.co_freevars else "pass"))
    unit = definitions(module)[-1]
    assert isinstance(unit, ast.FunctionDef)
    unit.args, unit.body = definition.args, [*unit.body, *body]
    flags = like.co_flags & __future__.annotations.compiler_flag
    whole = compile(ast.fix_missing_locations(module), like.co_filename, "exec", flags, dont_inherit=True)
    code = next(code for code in nested(whole) if code.co_name == "_unit")
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def lines_of(file: str) -> Lines:
    linecache.checkcache(file)
    return tuple(line.rstrip("\r\n") for line in linecache.getlines(file))


@lru_cache(32)
def _written(lines: Lines) -> list[tuple[ast.stmt, Definition]]:
    """Each definition of a file, with the innermost statement that holds it."""

    def inside(node: ast.AST, statement: ast.stmt | None) -> Iterator[tuple[ast.stmt, Definition]]:
        statement = node if isinstance(node, ast.stmt) else statement
        if statement and isinstance(node, Definition):
            yield statement, node
        for child in ast.iter_child_nodes(node):
            yield from inside(child, statement)

    try:
        return list(inside(ast.parse("\n".join(line or "" for line in lines)), None))
    except SyntaxError:
        return []


def unit_of(function: FunctionType, lines: Lines) -> Unit | None:
    """Where a function is written. None if that cannot be found, or if the file has changed since it was run."""
    code = function.__code__
    for statement, definition in _written(lines):
        first = min(node.lineno for node in [definition, *getattr(definition, "decorator_list", ())])
        if first == code.co_firstlineno and getattr(definition, "name", "<lambda>") == code.co_name:
            index = definitions(statement).index(definition)
            unit = Unit(function, code, min(first, statement.lineno), statement.end_lineno or 0, index)
            try:
                again = compiled(unit.definition(Piece(unit, lines).tree), code)
            except SyntaxError:
                continue
            # pytest rewrites assertions, and the check of a script adds its own probe.
            was_rewritten = any(str(i.argval).startswith(("@pytest", "__check__")) for i in instructions(code))
            if was_rewritten or list(_gist(again)) == list(_gist(code)):
                return unit
    return None


def _gist(code: CodeType) -> Iterable[str]:
    """The names, constants and operators of code, in order. Unlike its bytes, they are the same anywhere."""
    meaningful = (i for i in instructions(code) if i.opcode in MEANINGFUL and i.opname != "MAKE_CELL")
    values = (value for i in meaningful for value in (i.argval if isinstance(i.argval, tuple) else [i.argval]))
    return [repr(value) for value in values if not isinstance(value, CodeType)]
