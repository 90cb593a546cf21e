"""Write a picture in Graphviz's language."""

from __future__ import annotations

import itertools
import math
from typing import Any

from . import look, rows
from .cards import Label, box_label, card_label, gradient_scale
from .picture import Card, Picture, Wire


def source(picture: Picture, stepping: bool = False) -> str:
    """DOT for a picture. For `stepping`, wires have both arrowheads, and the parts of a card have ids."""
    scale = gradient_scale(picture)
    cards = [card_label(card, picture, scale, stepping) for card in picture.cards]
    boxes = [box_label(wire, picture) for wire in picture.wires]
    places = rows.arrange(picture, cards, boxes)
    if places is None:
        ranksep = "0.3" if any(boxes) else "0.55"
        graph = look.blank("tape", rankdir="LR", nodesep="0.25", ranksep=ranksep, newrank="true")
    else:
        graph = look.blank("tape", layout="neato", inputscale="72", outputorder="nodesfirst")
    _add_cards(graph, picture.cards, (), cards, places)
    sizes = [look.norm(wire.share) for wire in picture.wires if wire.share is not None]
    largest = max((size for size in sizes if size < math.inf), default=0.0)
    for wire in reversed(picture.wires):
        _add_wire(graph, wire, picture, boxes[wire.number], places, largest, stepping)
    graph.attr(label=_legend(picture, scale is not None))  # Last, or every group would inherit it.
    return str(graph.source)


def _at(point: rows.Point) -> str:
    return f"{point[0]:.0f},{-point[1]:.0f}!"


def _add_cards(
    graph: Any, cards: list[Card], path: tuple[str, ...], labels: list[Label], places: rows.Places | None
) -> None:
    """The cards whose paths start with `path`, in nested groups."""
    groups: dict[str, list[Card]] = {}
    for card in cards:
        if card.path[len(path) :]:
            groups.setdefault(card.path[len(path)], []).append(card)
        else:
            place = None if places is None else _at(places.cards[card.number])
            graph.node(f"card{card.number}", labels[card.number].html, id=f"card{card.number}", pos=place)
    for title, members in groups.items():
        name, label = f"{len(path)}_{members[0].number}", f"<{look.span(title, look.FAINT, look.SMALL + 2)}>"
        style = {"style": "rounded,filled", "color": "#C5CCD6", "fillcolor": look.GROUP, "labelloc": "t"}
        if places is None:
            with graph.subgraph(name=f"cluster_{name}") as group:
                group.attr(label=label, margin="12", **style)
                _add_cards(group, members, (*path, title), labels, places)
            continue
        # With fixed places a group is a frame behind its cards: one for each time that its module was called.
        for i, frame in enumerate(_frames(members, labels, places)):
            graph.node(f"group_{name}_{i}", label, shape="box", fixedsize="true", **frame, **style)
        _add_cards(graph, members, (*path, title), labels, places)


def _frames(members: list[Card], labels: list[Label], places: rows.Places) -> list[dict[str, str]]:
    results = [card for card in members if card.role in ("result", "fold")]
    frames = []
    for _, run in itertools.groupby(enumerate(results), lambda pair: pair[1].number - pair[0]):
        inside = {card.number for _, card in run}
        inside |= {card.number for card in members if card not in results and card.uses[0].target in inside}
        xs = [places.cards[n][0] + side * (labels[n].width / 2 + rows.MARGIN) for n in inside for side in (-1, 1)]
        ys = [places.cards[n][1] + side * (labels[n].height / 2 + rows.MARGIN) for n in inside for side in (-1, 1)]
        left, right, top, bottom = min(xs), max(xs), min(ys) - 22, max(ys)
        size = {"width": f"{(right - left) / 72:.2f}", "height": f"{(bottom - top) / 72:.2f}"}
        frames.append({"pos": _at(((left + right) / 2, (top + bottom) / 2)), **size})
    return frames


def _add_wire(
    graph: Any,
    wire: Wire,
    picture: Picture,
    box: Label | None,
    places: rows.Places | None,
    largest: float,
    stepping: bool,
) -> None:
    backward = picture.is_scalar and wire.carries
    style = {"class": f"wire wire{wire.number}", "style": "dashed" if wire.blocked and backward else None}
    if backward:
        size = look.norm(wire.share) / largest if wire.share is not None and largest else 0.2
        style |= {"color": look.BACKWARD, "penwidth": f"{1.3 + 2.9 * (size if size <= 1 else 1):.1f}"}
    stops = [f"card{wire.source}"]
    if box is not None:
        stops.append(f"box{wire.number}")
        graph.node(
            stops[-1],
            box.html,
            id=stops[-1],
            shape="box",
            style="rounded,filled",
            fillcolor=look.PAPER,
            color=look.BACKWARD,
            margin="0.1,0.05",
            width="0.5",
            pos=None if places is None else _at(places.boxes[wire.number]),
        )
    for i, bend in enumerate([] if places is None else places.bends.get(wire.number, [])):
        stops.append(f"bend{wire.number}_{i}")
        graph.node(stops[-1], "", shape="point", width="0.01", style="invis", pos=_at(bend))
    stops.append(f"card{wire.target}")
    for tail, head in itertools.pairwise(stops):
        at_tail = tail == stops[0] and (backward or (stepping and wire.carries))
        at_head = head == stops[-1] and (stepping or not backward)
        direction = "both" if at_tail and at_head else "back" if at_tail else "forward" if at_head else "none"
        port = "s" if places is not None and tail == stops[0] and wire.source in places.above else None
        graph.edge(tail, head, dir=direction, arrowsize="0.85", tailport=port, **style)


def _legend(picture: Picture, bars: bool) -> str:
    roles = {card.role for card in picture.cards}
    keys = [("input", look.INK, look.PAPER)] * ("input" in roles)
    keys += [("parameter", look.INK, look.PARAMETER)] * ("parameter" in roles)
    keys.append(("value", look.VALUE, look.PAPER))
    notes, hints = [], []
    if picture.objective is not None:
        keys.append((f"∇ = ∂{picture.objective}/∂(this)", look.GRADIENT, look.GRADIENT_FILL))
        if picture.is_scalar and picture.wires:
            notes.append("rounded box = local derivative;  thicker = larger gradient")
        elif picture.wires:
            notes.append("Forward: follow the grey arrows.  Backward: read the orange from right to left.")
        rules = "".join(wire.formula.text for wire in picture.wires if wire.formula)
        hints += ["δ = ∇u"] * any(card.gradient_name != f"∇{card.name}" for card in picture.cards if card.gradient_name)
        signs = {"⊙": "⊙ element by element", "Σ₀": "Σ₀ sums over rows", "Σ₁": "Σ₁ sums along axis 1"}
        hints += [hint for sign, hint in signs.items() if sign in rules]
        hints += ["[…] is 1 if true, else 0"] * any(f" {sign} " in rules for sign in "<>≤≥=≠")
        hints += ["bar = size of the gradient, on a log scale"] * bars
    if any(card.value is not None and not look.is_small(card.value) for card in picture.cards):
        hints.append("‖ ‖ = norm")
    return look.legend(keys, [note for note in (*notes, ";   ".join(hints), picture.folded) if note])
