"""Write a picture in Graphviz's language."""

import itertools
import math
import re
from typing import Any

from . import look, rows
from .cards import Label, box_label, card_label, gradient_scale
from .folding import common
from .picture import Picture, Wire

MOST_CROSSINGS = 12_000
HASTY_FROM = 1200  # Past this, a few seconds count for more than the neatest wires.
HASTY = {"nslimit": "0.2", "nslimit1": "1", "mclimit": "0.1", "splines": "polyline"}


def source(picture: Picture, stepping: bool = False) -> str:
    """DOT for a picture. For `stepping`, wires have both arrowheads, and the parts of a card have ids."""
    scale = gradient_scale(picture)
    cards = [card_label(card, picture, scale, stepping) for card in picture.cards]
    boxes = [box_label(wire, picture) for wire in picture.wires]
    places = rows.arrange(picture, cards, boxes)
    if places is None:
        graph = look.blank("tape", rankdir="LR", nodesep="0.25", ranksep="0.3" if any(boxes) else "0.5")
        graph.graph_attr.update(_effort(picture, boxes), newrank="true")
        nodes = [(card.path, f"card{card.number}") for card in picture.cards]
        for wire in picture.wires:  # A box outside its cards' group would pull their wire out of it and back.
            if boxes[wire.number]:
                nodes.append(
                    (common(picture.cards[wire.source].path, picture.cards[wire.target].path), f"box{wire.number}")
                )
        for n, label in enumerate(cards):
            graph.node(f"card{n}", label.html, id=f"card{n}")
        _add_groups(graph, nodes, 0)
    else:
        graph = look.blank("tape", layout="neato", inputscale="72", outputorder="nodesfirst")
        for i, (title, centre, (width, height)) in enumerate(places.frames):
            size = {"width": f"{width / 72:.2f}", "height": f"{height / 72:.2f}", "fixedsize": "true"}
            graph.node(f"group{i}", shape="box", pos=_at(centre), **size, **_group(title))
        for n, label in enumerate(cards):
            graph.node(f"card{n}", label.html, id=f"card{n}", pos=_at(places.cards[n]))
    sizes = [look.norm(wire.share) for wire in picture.wires if wire.share is not None]
    largest = max((size for size in sizes if size < math.inf), default=0.0)
    for wire in reversed(picture.wires):
        _add_wire(graph, wire, picture, boxes[wire.number], places, largest, stepping)
    graph.attr(label=_legend(picture, scale is not None))  # Last, or every group would inherit it.
    return str(graph.source)


def _at(point: rows.Point) -> str:
    return f"{point[0]:.0f},{-point[1]:.0f}!"


def _effort(picture: Picture, boxes: list[Label | None]) -> dict[str, str]:
    """Graphviz puts a hidden node wherever a wire crosses a column, and its time grows with those, not with cards."""
    columns = [0] * len(picture.cards)  # Counted from the right.
    for wire in picture.wires:
        columns[wire.source] = max(columns[wire.source], columns[wire.target] + 1 + bool(boxes[wire.number]))
    crossings = sum(columns[wire.source] - columns[wire.target] for wire in picture.wires)
    if crossings > MOST_CROSSINGS:
        raise ValueError(
            f"The wires of this picture are too long to lay out: they cross {crossings:,} columns in all, and the "
            f"limit is {MOST_CROSSINGS:,}. Lower max_cards, to fold more of it."
        )
    return HASTY if crossings > HASTY_FROM else {}


def _group(title: str) -> dict[str, str]:
    label = f"<{look.span(title, look.FAINT, rows.TITLE_SIZE)}>"
    return {"label": label, "labelloc": "t", "style": "rounded,filled", "color": "#C5CCD6", "fillcolor": look.GROUP}


def _add_groups(graph: Any, nodes: list[tuple[tuple[str, ...], str]], depth: int) -> None:
    """Nodes whose paths agree as far as `depth`, in nested groups."""
    groups: dict[str, list[tuple[tuple[str, ...], str]]] = {}
    for path, name in nodes:
        if path[depth:]:
            groups.setdefault(path[depth], []).append((path, name))
        elif depth:
            graph.node(name)
    for title, members in groups.items():
        with graph.subgraph(name=f"cluster_{depth}_{members[0][1]}") as group:
            group.attr(margin="12", **_group(title))
            _add_groups(group, members, depth + 1)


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
    source, target = picture.cards[wire.source], picture.cards[wire.target]
    if places is None and not picture.is_scalar and target.path and source.role != "parameter":
        # Keep the data's way straight, and leave a module a column of its own for its parameters.
        fed = any(w.target == wire.target and picture.cards[w.source].role == "parameter" for w in picture.wires)
        style |= {"weight": "8", "minlen": "2" if fed and source.path != target.path else None}
    if places is None and target.path and source.path == target.path and source.role != "parameter":
        style["weight"] = "24"  # Keep a group compact, however far its inputs come.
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
        rules += "".join(line.text for card in picture.cards for line in card.backward_lines)
        hints += [f"δ = ∇{picture.letters.before}"] * any(card.gradient_name.startswith("δ") for card in picture.cards)
        signs = {"⊙": "⊙ element by element", "Σ₀": "Σ₀ sums over rows", "Σ₁": "Σ₁ sums along axis 1"}
        signs |= {"⋆": "⋆ slides the kernel as it is", "∗": "∗ slides it flipped"}
        signs["spread("] = "spread = copy to the full shape"
        hints += [hint for sign, hint in signs.items() if sign in rules]
        hints += ["[…] is 1 if true, else 0"] * bool(re.search(r"\[[^][]* [<>≤≥=≠] ", rules))
        hints += ["bar = size of the gradient, on a log scale"] * bars
    if any(card.value is not None and not look.is_small(card.value) for card in picture.cards):
        hints.append("‖ ‖ = norm")
    if any(card.forward_lines for card in picture.cards):
        notes.append("Pass open_layers=True to see the steps inside a layer.")
    return look.legend(keys, [note for note in (*notes, ";   ".join(hints), picture.folded) if note])
