"""The labels of cards and of the boxes on wires, with estimates of their sizes in points."""

import math
from typing import NamedTuple

import numpy as np

from ..core import Value
from ..notation import latex, printing
from ..notation.numbers import grid
from ..notation.printing import Formula, join, partial
from . import look
from .exits import MOST_NAMED
from .look import ALARM, FAINT, GRADIENT, GRADIENT_FILL, INK, LARGE, SMALL, VALUE, cell, span, table
from .picture import Card, Picture, Wire

PAD = 5
NARROWEST = 90
BAR = 150


class Label(NamedTuple):
    html: str
    width: float
    height: float


def line(text: str, colour: str = INK, size: int = LARGE, bold: bool = False) -> Label:
    html = cell(span(f" {text} ", colour, size, bold), cellpadding=2)
    return Label(html, look.width(f" {text} ", size) * (1.12 if bold else 1) + 4, 1.2 * size + 4)


def stack(parts: list[Label], fill: str | None = None, name: str | None = None) -> Label:
    """One section of a card. With a `name`, the page can find it in the SVG."""
    anchor = {"id": name, "href": "#"} if name else {}
    html = cell(table(part.html for part in parts), fill, cellpadding=PAD, width=NARROWEST, **anchor)
    return Label(html, max(part.width for part in parts) + 2 * PAD, sum(part.height for part in parts) + 2 * PAD)


def card_label(card: Card, picture: Picture, scale: tuple[float, float] | None, anchors: bool) -> Label:
    def name(part: str) -> str | None:
        return f"{part}{card.number}" if anchors else None

    fill = {"input": look.PAPER, "parameter": look.PARAMETER}.get(card.role, look.RESULT)
    sections = [stack(_heading(card), fill)]
    if card.value is not None:
        sections.append(stack([_numbers(card.value, card.name, VALUE)], look.PAPER, name("value")))
    if card.marks:
        sections.append(stack([_mark(mark) for mark in card.marks], look.PAPER, name("marks")))
    if card.gradient is not None:
        sections.append(stack(_gradient(card, picture, scale), GRADIENT_FILL, name("gradient")))
    if card.backward_marks:
        sections.append(stack([_mark(mark) for mark in card.backward_marks], look.PAPER, name("faults")))
    width = max(NARROWEST, *(section.width for section in sections))
    html = table(
        (section.html for section in sections),
        border=3 if card.role == "fold" else 1,
        color=ALARM if card.marks and not anchors else look.LINE,
        bgcolor=look.PAPER,
    )
    return Label(f"<{html}>", width + 6, sum(section.height for section in sections) + 6)


def _mark(text: str) -> Label:
    return line(f"▲ {text}", ALARM, SMALL, bold=True)


def _heading(card: Card) -> list[Label]:
    text = card.name if card.formula is None else f"{card.name} = {card.formula.text}"
    lines = [line(card.title, bold=True)] if card.title else []
    lines += [line(card.contents, FAINT, SMALL)] if card.contents else []
    lines += [line(f"computed from the logits {card.logits}", FAINT, SMALL)] if card.logits else []
    if card.title:
        lines.append(line(text if card.formula else f"ends with {text}", size=SMALL + 1))
        if card.forward_lines:
            return lines + [line(formula.text, size=SMALL + 1) for formula in card.forward_lines]
        others = ", ".join(name for name, _ in card.exits[:MOST_NAMED])
        others += f" and {more:,} more" if (more := len(card.exits[MOST_NAMED:])) else ""
        return lines + [line(f"also gives {others}", size=SMALL + 1)] * bool(others)
    return [line(text, bold=card.role == "parameter"), *lines]


def _numbers(array: Value, name: str, colour: str, with_shape: bool = True) -> Label:
    if not np.ndim(array):
        return line(look.number(array), colour)
    if not look.is_small(array):
        parts = [line(look.shape(np.shape(array)), FAINT, SMALL + 1)] * with_shape
        parts.append(line(f"‖{name}‖ = {look.number(look.norm(array))}", colour))
        rows = table(part.html for part in parts)
        return Label(cell(rows), max(part.width for part in parts), sum(part.height for part in parts))
    texts = grid(array)
    cells = ["".join(cell(span(f" {text} ", colour), align="right") for text in row) for row in texts]
    width = sum(max(look.width(f" {text} ") for text in column) + 4 for column in zip(*texts))
    width, height = math.ceil(width), len(texts) * round(1.2 * LARGE + 4)
    return Label(cell(table(cells, cellpadding=2, width=width, height=height, fixedsize="true")), width, height)


def _gradient(card: Card, picture: Picture, scale: tuple[float, float] | None) -> list[Label]:
    rule = [] if picture.is_scalar else _rule(card, picture)
    lines = [line(text, GRADIENT, SMALL + 1) for text in rule]
    if np.ndim(card.gradient):
        if not lines and look.is_small(card.gradient):
            lines.append(line(card.gradient_name, GRADIENT, SMALL + 1))
        lines.append(_numbers(card.gradient, card.gradient_name, GRADIENT, with_shape=False))
    elif picture.is_scalar:
        lines.append(line(f"∇ {look.number(card.gradient)}", GRADIENT))
    else:
        text = f"{card.gradient_name} = {look.number(card.gradient)}"
        lines = [*(lines if rule != [text] else []), line(text, GRADIENT)]
    lines += [line("back through this layer:", FAINT, SMALL)] * bool(card.backward_lines)
    lines += [line(formula.text, GRADIENT, SMALL + 1) for formula in card.backward_lines]
    lines += [line(f"‖{name}‖ = {look.number(norm)}", GRADIENT, SMALL) for name, norm in card.hidden_gradients]
    if scale is not None:
        lines.append(_bar(look.norm(card.gradient), *scale))
    return lines


def _rule(card: Card, picture: Picture) -> list[str]:
    """The backward rule: one line for each use of the card."""
    uses = [wire for wire in card.uses if wire.share is not None]
    if not uses or any(picture.cards[wire.target].role == "fold" and not wire.formula for wire in uses):
        return []
    if len(uses) > 3:
        return [f"{card.gradient_name} = sum of {sum(wire.count for wire in uses):,} shares"]
    terms = [share_formula(wire, picture).text for wire in uses]
    # On a layer's card, the letters of another layer's rule must not be taken for its own.
    others = [target.title for wire in uses if (target := picture.cards[wire.target]).forward_lines]
    whose = [f"from the next {' and '.join(others)}:"] * bool(card.forward_lines and others)
    return [*whose, f"{card.gradient_name} = {terms[0]}", *(f"+ ({t})" if t[0] == "−" else f"+ {t}" for t in terms[1:])]


def share_formula(wire: Wire, picture: Picture) -> Formula:
    source, target = picture.cards[wire.source], picture.cards[wire.target]
    if wire.formula and wire.spread:
        return join(wire.formula, Formula(" in each element", latex.text(" in each element")))
    return wire.formula or join(printing.name(target.gradient_name), "·", partial(target.name, source.name, wire.side))


def _bar(norm: float, low: float, high: float) -> Label:
    """The norm's power of ten, as a length."""
    length = round(4 + (BAR - 6) * (math.log10(norm) - low) / (high - low)) if 0 < norm < math.inf else 1
    parts = [(length, look.BACKWARD), (BAR - length, look.PAPER)]
    bar = "".join(cell("", fill, width=n, height=14, fixedsize="true") for n, fill in parts)
    return Label(cell(table([bar], width=BAR, height=14, fixedsize="true"), cellpadding=4), BAR + 8, 22)


def gradient_scale(picture: Picture) -> tuple[float, float] | None:
    """The powers of ten between which the gradients lie, if they are so far apart that bars help."""
    norms = [look.norm(card.gradient) for card in picture.cards if card.gradient is not None]
    powers = [math.log10(norm) for norm in norms if 0 < norm < math.inf]
    return (min(powers), max(powers)) if len(powers) >= 6 and max(powers) - min(powers) >= 3.5 else None


def box_label(wire: Wire, picture: Picture) -> Label | None:
    """The local derivative, symbol above number."""
    if wire.local is None:
        return None
    source, target = picture.cards[wire.source], picture.cards[wire.target]
    symbol = (wire.formula or partial(target.name, source.name, wire.side)).text
    texts = [(symbol, FAINT, SMALL)] * (symbol != look.number(wire.local))
    texts.append((f"× {look.factor(wire.local)}", INK, LARGE - 1))
    html = table(cell(span(*text), cellpadding=1) for text in texts)
    width = max(look.width(text, size) for text, _, size in texts)
    return Label(f"<{html}>", width + 18, 23 * len(texts) + 10)
