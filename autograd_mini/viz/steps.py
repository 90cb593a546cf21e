"""The two passes as equations, in symbols and then in numbers."""

import re
from dataclasses import dataclass, field

import numpy as np

from ..core import Value
from ..notation import latex
from ..notation.numbers import grid
from ..notation.printing import PRODUCT, Formula, join, name, partial, plain
from . import look
from .cards import share_formula
from .exits import MOST_NAMED
from .picture import Card, Picture, Wire


@dataclass(frozen=True)
class Step:
    """One use of the chain rule: the result `via` passes `share` back to `tensor`, which then has `total`.

    `rule` is the formula of the local derivative between scalars, whose number is `local`, and otherwise
    that of the share. It is None where the op's rule cannot be printed.
    """

    tensor: str
    via: str
    rule: str | None
    local: float | None
    share: Value
    total: Value
    complete: bool  # Whether this was the last share that `tensor` was waiting for.
    text: str
    latex: str = field(repr=False)
    wire: int = field(repr=False)

    def __str__(self) -> str:
        return self.text


def words(text: str) -> Formula:
    return Formula(text, latex.prose(text))


def numbers(array: Value, brief: bool = False) -> Formula:
    """If `brief`, an array is given by its shape and norm, however small it is."""
    text = look.inline(array)
    if not np.ndim(array):
        return plain(text)
    if brief or not look.is_small(array):
        size, norm = plain(look.shape(np.shape(array))), plain(look.number(look.norm(array)))
        text = f"({size.text}, norm {norm.text})" if brief else text
        return Formula(text, rf"({size.latex},\ \text{{norm }} {norm.latex})")
    rows = [" & ".join(plain(text).latex for text in row) for row in grid(array)]
    return Formula(text, r"\begin{bmatrix}" + r" \\ ".join(rows) + r"\end{bmatrix}")


def equation(*sides: Formula | None) -> Formula:
    """a = b = c, without a side that only repeats the one before."""
    kept: list[Formula] = []
    for side in sides:
        if side is not None and (len(kept) < 2 or side.text != kept[-1].text):
            kept.append(side)
    rest = " = ".join(side.latex for side in kept[1:])
    return Formula(" = ".join(side.text for side in kept), f"{kept[0].latex} &= {rest}")


def gradient_of(card: Card, picture: Picture) -> Formula:
    return partial(str(picture.objective), card.name) if picture.is_scalar else name(card.gradient_name)


def forward_step(card: Card) -> Formula:
    how = card.formula or (words(f"({card.title})") if card.title else None)
    line = equation(name(card.name), how, card.worked, numbers(card.value))
    for other, value in card.exits[:MOST_NAMED]:  # Later lines use them.
        line = join(line, words(";  also "), name(other), " = ", numbers(value))
    if more := len(card.exits[MOST_NAMED:]):
        line = join(line, words(f";  and {more:,} more"))
    if card.role != "parameter" or not card.path or re.fullmatch(r"layer \d+", " / ".join(card.path)):
        return line
    return join(line, words(f"  (in {look.visible(' / '.join(card.path))})"))  # A picture has a box to say so.


def aside(line: Formula) -> Formula:
    """One of a layer's own equations, set in from the steps."""
    return line._replace(text=f"    {line.text}")


def backward_steps(picture: Picture, wanted: set[int]) -> list[Step]:
    """A step for each wire that takes a gradient to one of the `wanted` cards."""
    steps, totals = [], dict[int, Value]()
    for wire in picture.wires:
        if wire.share is None or wire.source not in wanted:
            continue
        source, so_far = picture.cards[wire.source], totals.get(wire.source)
        complete = wire is shares_of(source)[-1]
        total = totals[wire.source] = wire.share if so_far is None else so_far + wire.share
        left = gradient_of(source, picture)
        sides = _sides(wire, picture)
        if so_far is not None:
            before = [words("so far"), *[numbers(so_far)] * (len(sides) - 1)]
            sides = [join(old, " + ", _signless(side)) for old, side in zip(before, sides)]
        line = equation(left if complete else join(left, words(" so far")), *sides, numbers(total))
        rule, via = wire.formula and wire.formula.text, picture.cards[wire.target].name
        share, total = np.array(wire.share)[()], np.array(total)[()]  # Copies: these may be the tape's own.
        steps.append(
            Step(source.name, via, rule, wire.local, share, total, complete, line.text, line.latex, wire.number)
        )
    return steps


def shares_of(card: Card) -> list[Wire]:
    return [wire for wire in card.uses if wire.share is not None]


def _sides(wire: Wire, picture: Picture) -> list[Formula]:
    """One share, from symbols to numbers."""
    source, target = picture.cards[wire.source], picture.cards[wire.target]
    if not wire.by_result and wire.formula is None:
        return [_through(wire, target), numbers(wire.share)]
    if not picture.is_scalar:
        return [share_formula(wire, picture), numbers(wire.share)]
    sides = [join(gradient_of(target, picture), " × ", partial(target.name, source.name, wire.side))]
    if wire.local is None:
        return [*sides, numbers(wire.share)]
    g = plain(look.factor(target.gradient))
    if wire.formula is not None and wire.formula.text != look.number(wire.local):
        sides.append(join(g, " × ", wire.formula.within(PRODUCT)))
    return [*sides, join(g, " × ", look.factor(wire.local))]


def _through(wire: Wire, fold: Card) -> Formula:
    """A share that comes back through other results of a fold than its last. No one product gives it."""
    start = "(share through " if wire.count == 1 else f"(shares of {wire.count:,} uses, through "
    if not wire.through:
        return join(words(f"{start}the fold that ends with "), name(fold.name), words(")"))
    links = [start, *[", "] * (len(wire.through) - 2), " and "]
    return join(*(piece for link, x in zip(links, wire.through) for piece in (words(link), name(x))), words(")"))


def _signless(formula: Formula) -> Formula:
    return join("(", formula, ")") if formula.text.startswith("−") else formula
