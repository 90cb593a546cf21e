"""The step-through page: one finished picture, and a list of frames that say how much of it to show."""

from __future__ import annotations

import html
import json
import re
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from . import dot, look
from .drawing import Drawing
from .picture import Card, Picture
from .steps import Step, equation, forward_step, gradient_of, numbers, shares_of


def document(picture: Picture, steps: list[Step], summary: str, transcript: str) -> str:
    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text(encoding="utf-8")

    svg = Drawing(dot.source(picture, stepping=True)).svg()
    # A link is the only way to make Graphviz give a cell an id. The ids stay, and the links go.
    svg = re.sub(r"<a [^>]*>|</a>", "", svg)
    wires = [{"source": wire.source, "target": wire.target, "carries": wire.carries} for wire in picture.wires]
    data = {"frames": frames(picture, steps, summary), "cards": len(picture.cards), "wires": wires}
    return Template(read("page.html")).substitute(
        title=html.escape(f"The gradient of {picture.objective}, step by step"),
        style=read("page.css"),
        svg=svg,
        transcript=html.escape(transcript),
        data=json.dumps(data, ensure_ascii=False).replace("<", "\\u003c"),
        script=read("page.js"),
    )


def frames(picture: Picture, steps: list[Step], summary: str) -> list[dict[str, Any]]:
    """Each has a `phase`, a `title`, a `caption` and a `note`, and says which `card` and `wire` are at work."""
    results, last = [card for card in picture.cards if card.role in ("result", "fold")], picture.cards[-1]
    leaves = len(picture.cards) - len(results)
    shown = [_frame("start", "Start", "Only the inputs are known.", "Press → or Play.", card=leaves - 1)]
    for i, card in enumerate(results, 1):
        note = "; ".join(card.marks) or "Each result is kept, because the backward pass will need it."
        shown.append(
            _frame("forward", f"Forward {i} of {len(results)}", forward_step(card).text, note, card=card.number)
        )
    start = equation(gradient_of(last, picture), numbers(last.gradient)).text
    note = "The backward pass starts at the end, and visits the results in the reverse of their order."
    shown.append(_frame("seed", "Backward", start, note, card=last.number))
    for i, step in enumerate(steps, 1):
        source = picture.cards[picture.wires[step.wire].source]
        frame = _frame("backward", f"Step {i} of {len(steps)}", step.text, _note(step, source, picture))
        frame |= {"card": source.number, "wire": step.wire}
        if not step.complete:
            total = f"norm {look.number(look.norm(step.total))}" if np.ndim(step.total) else look.number(step.total)
            frame["soFar"] = f"so far: {total}" if np.ndim(step.total) else f"∇ {total} + ?"
        shown.append(frame)
    everything = len(steps) == sum(wire.share is not None for wire in picture.wires)
    note = "One pass has found every gradient." if everything else "Only the paths that lead there were followed."
    return [*shown, _frame("done", "Done", summary or "Every step has been taken.", note, everything=everything)]


def _frame(phase: str, title: str, caption: str, note: str, **rest: Any) -> dict[str, Any]:
    return {"phase": phase, "title": title, "caption": caption, "note": note, **rest}


def _note(step: Step, source: Card, picture: Picture) -> str:
    """Why this step is taken now, and what is still to come."""
    uses, wire = shares_of(source), picture.wires[step.wire]
    if wire.blocked:
        return f"{step.via} does not respond to {step.tensor} here, so no gradient gets through this way."
    if len(uses) == 1:
        return f"{step.via} has its whole gradient, so it can pass a share back to {step.tensor}."
    if step.complete:
        then = " Only now may it pass its gradient on." * (source.role in ("result", "fold"))
        return f"So far + this path: the last of the {len(uses)} shares of {step.tensor} has arrived.{then}"
    waiting = list(dict.fromkeys(picture.cards[use.target].name for use in uses[uses.index(wire) + 1 :]))
    awaited = ", ".join(waiting[:3]) + ", …" * (len(waiting) > 3)
    if source.role in ("result", "fold"):
        return (
            f"{step.tensor} must wait for its share from {awaited}. If it passed its gradient on now, that path "
            "would be lost: this is why the order matters."
        )
    return f"{step.tensor} is used {len(uses)} times, so its shares add up. Still to come: that from {awaited}."
