"""The frames of the page, and their words."""

from typing import Any

import numpy as np

from ...core import Value
from ...notation.numbers import grid
from .. import look
from ..picture import Card, Picture
from ..steps import Step, forward_step, gradient_of, shares_of
from .questions import MOST_IN_A_LINE, question, symbols

type Frame = dict[str, Any]


def frames(picture: Picture, steps: list[Step], summary: str) -> list[Frame]:
    """Each has a `phase`, a `title`, a `caption` and a `note`, and says which `card` and `wire` are at work."""
    forward, backward = _forward(picture), _backward(picture, steps)
    first = forward[0]["card"] if forward else 0
    first = next((wire.source for wire in picture.wires if wire.target == first), first)
    start = _frame("start", "Start", "Only the inputs are known.", "Press → or Play.", first)
    return [start, *forward, *backward, _done(picture, steps, summary)]


def _frame(phase: str, title: str, caption: str, note: str, card: int) -> Frame:
    return {"phase": phase, "title": title, "caption": caption, "note": note, "card": card}


def _is_result(card: Card) -> bool:
    return card.role in ("result", "fold")


def _crowds_a_line(array: Value) -> bool:
    """Whether its numbers are better read on the card, where they stand in rows and columns."""
    return look.is_small(array) and np.size(array) > MOST_IN_A_LINE


def _forward(picture: Picture) -> list[Frame]:
    results, shown = list(filter(_is_result, picture.cards)), []
    for i, card in enumerate(results, 1):
        caption = forward_step(card).text
        if _crowds_a_line(card.value):
            caption = f"{card.name} = {card.formula.text if card.formula else f'({card.title or card.contents})'}"
        note = "; ".join(card.marks) or "Each result is kept, because the backward pass will need it."
        shown.append(_frame("forward", f"Forward {i} of {len(results)}", caption, note, card.number))
    return shown


def _backward(picture: Picture, steps: list[Step]) -> list[Frame]:
    last = picture.cards[-1]
    seed = "the numbers on its card" if _crowds_a_line(last.gradient) else look.inline(last.gradient)
    note = "The backward pass starts at the end, and visits the results in the reverse of their order."
    shown = [_frame("seed", "Backward", f"{gradient_of(last, picture).text} = {seed}", note, last.number)]
    totals: dict[int, Value] = {}
    for i, step in enumerate(steps, 1):
        source = picture.cards[picture.wires[step.wire].source]
        before = totals.get(source.number)
        totals[source.number] = step.total
        # A sum is written with three arrays: so far, the share, and the total.
        crowded = _crowds_a_line(step.total) or (before is not None and np.size(step.total) > 2)
        caption = symbols(step, before, picture) if crowded and look.is_small(step.total) else step.text
        frame = _frame("backward", f"Step {i} of {len(steps)}", caption, _why(step, source, picture), source.number)
        frame |= {"wire": step.wire, "question": question(step, before, picture)}
        if not step.complete:
            frame["soFar"] = _so_far(step.total, source)
        shown.append(frame)
    return shown


def _grid(array: Value) -> list[list[str]]:
    """Rows of cells, as on a card."""
    return grid(array) if np.ndim(array) and look.is_small(array) else [[look.inline(array)]]


def _so_far(total: Value, card: Card) -> list[list[str]]:
    if not np.ndim(total):
        return [[f"∇ {look.number(total)} + ?"]]
    if look.is_small(total):
        return [["so far:"], *grid(np.reshape(total, (len(grid(card.gradient)), -1)))]
    return [[f"so far: norm {look.number(look.norm(total))}"]]


def _done(picture: Picture, steps: list[Step], summary: str) -> Frame:
    """The last frame lists the gradients that the pass was for, with the parameters' first."""
    taken = [picture.wires[step.wire] for step in steps]
    everything = len(steps) == sum(wire.share is not None for wire in picture.wires)
    if everything:
        ends = [end for end in picture.cards if not _is_result(end) and end.gradient is not None]
    else:
        ends = [picture.cards[n] for n in sorted({wire.source for wire in taken} - {wire.target for wire in taken})]
    ends.sort(key=lambda end: end.role != "parameter")
    results = [{"name": gradient_of(end, picture).text, "rows": _grid(end.gradient)} for end in ends]
    note = "Only the paths that lead there were followed."
    if everything:
        hidden = [pair for fold in picture.cards for pair in fold.hidden_gradients]
        results += [{"name": f"‖{name}‖", "rows": _grid(np.asarray(norm))} for name, norm in hidden]
        note = f"One pass has found every gradient. {picture.folded}".strip()
    caption = "" if results else summary or "Every step has been taken."
    card = ends[0].number if ends else picture.cards[-1].number
    return _frame("done", "Done", caption, note, card) | {"everything": everything, "results": results}


def _why(step: Step, source: Card, picture: Picture) -> str:
    """Why this step is taken now, and what is still to come."""
    uses, wire = shares_of(source), picture.wires[step.wire]
    if wire.blocked:
        return f"{step.via} does not respond to {step.tensor} here, so no gradient gets through this way."
    if len(uses) == 1:
        return f"{step.via} has its whole gradient, so it can pass a share back to {step.tensor}."
    if step.complete:
        then = " Only now may it pass its gradient on." * _is_result(source)
        return f"So far + this path: the last share of {step.tensor} has arrived.{then}"
    waiting = list(dict.fromkeys(picture.cards[use.target].name for use in uses[uses.index(wire) + 1 :]))
    awaited = ", ".join(waiting[:3]) + " and others" * (len(waiting) > 3)
    if _is_result(source):
        return (
            f"{step.tensor} must wait for its share from {awaited}. If it passed its gradient on now, that path "
            "would be lost: this is why the order matters."
        )
    return (
        f"{step.tensor} is used {source.times_used:,} times, so its shares add up. Still to come: that from {awaited}."
    )
