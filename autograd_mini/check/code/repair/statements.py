"""Edits of whole statements: how one assigns, where it stands, and whether it is there at all."""

import ast
import re
from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ..run.source import Piece, Splice, definitions
from .scope import Scope, is_real, is_term, rank_of, shape_of, sort_of
from .swaps import SIGN, SYMBOLS, less, other_constant, other_index, other_operator, scaling

ADDED_UP = "overwritten_fan_out", "A value that is used more than once gets the sum of its gradients."
UPDATED = (
    "updated_weights",
    "δ must go back through the weights as they were in the forward pass, so the update comes later.",
)


class Change(NamedTuple):
    splices: list[Splice]
    kind: str = "unknown"
    reason: str = ""


Changes = Iterator[Change]


def _target(statement: ast.AST) -> ast.expr | None:
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return targets[0] if isinstance(statement, ast.Assign | ast.AugAssign) and len(targets) == 1 else None


def other_assignment(s: Scope) -> Changes:
    statement, piece = s.site.statement, s.piece
    if (target := _target(statement)) is None or s.site.node is not getattr(statement, "value", None):
        return
    own = SYMBOLS.get(type(statement.op), "") if isinstance(statement, ast.AugAssign) else ""
    start = piece.span(target)[1]
    end = piece.text.index("=", start) + 1
    if s.value(piece.of(target)) is not None:
        for symbol in (x for x in ("+", "", "-", "*", "/") if x != own):
            kind = SIGN if {own, symbol} == {"+", "-"} else ADDED_UP if (own, symbol) == ("", "+") else ()
            yield Change([Splice(start, end, f" {symbol}=")], *kind)
    if own and isinstance(s.value(piece.of(target)), np.ndarray):  # In place, it also changes the array's other names.
        yield Change(
            [Splice(*piece.span(statement), f"{piece.of(target)} = {piece.of(target)} {own} {s.of(s.site.node)}")]
        )
    if isinstance(target, ast.Subscript) and s.np and ":" not in piece.of(target.slice):
        text = f"{s.np}.add.at({piece.of(target.value)}, {s.of(target.slice)}, {piece.of(s.site.node)})"
        yield Change(
            [Splice(*piece.span(statement), text)], "overwritten_fan_out", "An index that comes twice must add twice."
        )


def other_target(s: Scope) -> Changes:
    statement, piece = s.site.statement, s.piece
    target = statement.target if isinstance(statement, ast.For) else _target(statement)
    if isinstance(target, ast.Tuple):
        for a, b in combinations(target.elts, 2):
            yield Change([Splice(*piece.span(a), piece.of(b)), Splice(*piece.span(b), piece.of(a))])
    elif isinstance(target, ast.Name | ast.Attribute) and is_real(value := s.value(s.site.node)):
        yield from (Change([Splice(*piece.span(target), text)]) for text in s.alike(value))


def unchained(s: Scope) -> Changes:
    """`a = b = np.zeros(…)` makes one array with two names. Each gets its own, perhaps of another variable's shape."""
    statement, piece = s.site.statement, s.piece
    if not isinstance(statement, ast.Assign) or len(statement.targets) != 2 or not _stands_alone(piece, statement):
        return
    value, (first, second) = statement.value, map(piece.of, statement.targets)
    others = (s.changed(value, {x: text}) for x in s.nodes if is_term(x) for text in s.alike(s.value(x)))
    margin = piece.rows[statement.lineno - 1][: statement.col_offset]
    for other in others:
        for a, b in ((piece.of(value), other), (other, piece.of(value))):
            yield Change([Splice(*piece.span(statement), f"{first} = {a}\n{margin}{second} = {b}")])


def another_update(s: Scope) -> Changes:
    """A copy of an update, for a parameter that has none."""
    statement, piece = s.site.statement, s.piece
    if (
        (target := _target(statement)) is None
        or not isinstance(statement, ast.stmt)
        or not _stands_alone(piece, statement)
    ):
        return
    own = [term for term in s.names_in(s.site.node) if piece.of(term) == piece.of(target)]
    if not own and not isinstance(statement, ast.AugAssign):
        return
    alike = [
        node for node in s.nodes if node not in own and sort_of(s.value(node)) == sort_of(s.value(piece.of(target)))
    ]
    start, end = piece.row_span(statement)
    for parameter in s.never_updated:
        sums = (
            f"{x}.sum(axis={k}{keep})"
            for x in s.where(is_real)
            for k in range(rank_of(s.value(x)))
            for keep in ("", ", keepdims=True")
        )
        gradients = [
            *s.alike(s.value(parameter)),
            *(x for x in sums if shape_of(s.value(x)) == shape_of(s.value(parameter))),
        ]
        for old, gradient in product((node for node in alike if not {*ast.walk(node)} & {*own}), gradients):
            text = s.changed(statement, {target: parameter, **dict.fromkeys(own, parameter), old: gradient})  # type: ignore[arg-type]
            line = piece.text[start : piece.span(statement)[0]] + text
            yield Change([Splice(end, end, f"\n{line}")], "zero_gradient", f"{parameter} was never updated.")


def then_scaled(s: Scope) -> Changes:
    """A line that divides a whole array, after one that changes a part of it: `delta[rows, labels] -= 1`."""
    statement, piece = s.site.statement, s.piece
    if s.site.role == "target" and isinstance(statement, ast.stmt) and _stands_alone(piece, statement):
        start, end = piece.row_span(statement)
        line = f"\n{piece.text[start : piece.span(statement)[0]]}{piece.of(s.site.node)}"
        for size in s.sizes:
            yield Change([Splice(end, end, f"{line} /= {size}")], *scaling(s, size, False))


def in_both_twins(s: Scope) -> Changes:
    """The same edit in two statements that differ only in their names, as those for rows and for columns do."""
    statement, piece = s.site.statement, s.piece
    block = getattr(piece.parents.get(statement), "body", None)
    later = block[block.index(statement) + 1 :] if isinstance(block, list) and statement in block else []
    for twin in (other for other in later if _outline(other) == _outline(statement)):
        matching = dict(zip(ast.walk(statement), ast.walk(twin)))
        names = {a.id: b.id for a, b in matching.items() if isinstance(a, ast.Name) and isinstance(b, ast.Name)}
        for node, rule in product(s.nodes, (less, other_operator, other_constant, other_index)):
            for text, kind, reason in rule(s, node):
                other = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)  # noqa: B023
                yield Change([s.splice(node, text), s.splice(matching[node], other)], kind, reason)  # type: ignore[arg-type]


def _outline(statement: ast.AST) -> list[type]:
    return [type(node) for node in ast.walk(statement)]


def _stands_alone(piece: Piece, statement: ast.stmt) -> bool:
    (start, end), (low, high) = piece.row_span(statement), piece.span(statement)
    return (
        not piece.text[start:low].strip()
        and piece.text[high:end].strip()[:1] in ("", "#")
        and not definitions(statement)
    )


def _written(statement: ast.stmt) -> set[str]:
    """The last names of what a statement assigns to: "W" for `self.W[i] -= …`."""
    found = set()
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            found.add(getattr(node, "attr", getattr(node, "id", "")))
    return found


def _mentioned(statement: ast.stmt) -> set[str]:
    return {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(statement)} - {""}


def rearranged(piece: Piece, statement: ast.stmt, how: str) -> Changes:
    """`how` is "removed", "reindented" (into or out of a loop), "reordered" or, for an update, "postponed"."""
    owner, block = next(
        (node, block)
        for node in ast.walk(piece.tree)
        for block in (getattr(node, name, None) for name in ("body", "orelse"))
        if isinstance(block, list) and statement in block
    )
    if not _stands_alone(piece, statement) or len(block) == 1 or isinstance(statement, ast.Return):
        return
    start, end = piece.row_span(statement)
    removal, k, written = Splice(start, end, ""), block.index(statement), _written(statement)

    def beside(other: ast.stmt, is_after: bool, *kind: str) -> Change:
        rows = piece.text[start:end].split("\n")
        margin = piece.rows[other.lineno - 1][: other.col_offset]
        text = "\n".join(margin + row[statement.col_offset :] for row in rows)
        at = piece.row_span(other)[is_after]
        return Change([removal, Splice(at, at, f"\n{text}" if is_after else f"{text}\n")], *kind)

    def is_related(other: ast.stmt) -> bool:
        return (
            not written
            or isinstance(other, ast.Expr)
            or bool(written & _mentioned(other) or _written(other) & _mentioned(statement))
        )

    if how == "removed":
        yield Change([removal])
    elif how != "reindented":
        later = (other for other in block[k + 1 :] if is_related(other) and not isinstance(other, ast.Return))
        yield from (beside(other, True, *UPDATED * (how == "postponed")) for other in later)
        yield from (beside(other, False) for other in reversed(block[:k]) if is_related(other))
    if how != "reindented":
        return
    if isinstance(owner, ast.For | ast.While | ast.If) and owner in piece.parents:
        yield beside(owner, False)
        if k < len(block) - 1:
            yield beside(owner, True)
        else:
            yield Change(
                [
                    Splice(
                        start,
                        end,
                        "\n".join(
                            row[statement.col_offset - owner.col_offset :] for row in piece.text[start:end].split("\n")
                        ),
                    )
                ]
            )
    if k and isinstance(loop := block[k - 1], ast.For | ast.While):
        yield beside(loop.body[-1], True)
    for loop in (other for other in block[k + 1 :] if isinstance(other, ast.For | ast.While) and is_related(other)):
        yield beside(loop.body[0], False)
