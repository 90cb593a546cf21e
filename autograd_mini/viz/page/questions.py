"""What the quiz asks at a step of the backward pass."""

from typing import Any

import numpy as np

from ...core import Value
from ...notation.printing import partial
from .. import look
from ..cards import share_formula
from ..picture import Card, Picture
from ..steps import Step, gradient_of
from .mistakes import likely_mistakes

MOST_IN_A_LINE = 6  # More numbers than this are hard to read in a sentence, and dull to type.
GIVEN_DIGITS = 5  # More than a card has, or 1 − z² could not be worked out from z = 0.995.


def question(step: Step, before: Value | None, picture: Picture) -> dict[str, Any] | None:
    """The question, or None if the page does not show enough to answer one. `before` is the gradient so far."""
    wire = picture.wires[step.wire]
    target, total = picture.cards[wire.target], np.asarray(step.total, np.float64)
    inputs = list(dict.fromkeys(picture.cards[use.source] for use in picture.wires if use.target == wire.target))
    name = _name(step, picture)
    has_rule = step.rule is not None and all(c.value is not None and look.is_small(c.value) for c in (*inputs, target))
    has_rule = has_rule and target.role != "fold"  # A layer's rule needs numbers from inside it.
    if not (has_rule or step.local is not None) or not np.isfinite(total).all():
        return _about_shape(name, step) if total.ndim else None
    # Of a large matrix one row is asked for: the largest, so that it is not a row of zeros.
    row = int(np.abs(total).max(axis=1).argmax()) if total.size > MOST_IN_A_LINE else None

    def asked(array: Value) -> list[float]:
        return [float(x) for x in np.ravel(array if row is None else array[row])]

    # Where shares cancel, the rounding of what is given counts for more than the small number that is left.
    slack = 0 * total if before is None else 10.0 ** (1 - GIVEN_DIGITS) * np.abs(before)
    ask = f"{name} = ?" if row is None else f"row {row + 1} of {name} = ?"
    count, in_rows = len(asked(total)), row is None and np.squeeze(total).ndim > 1
    return {
        "ask": ask,
        "given": _given(step, before, target, inputs, picture),
        "format": "a number" if count == 1 else f"{count} numbers" + ", row by row" * in_rows,
        "answer": asked(total),
        "slack": asked(slack + 1e-12 * np.abs(total).max()),
        "hint": _hint(step, before, picture),
        "mistakes": [
            {"answer": asked(wrong), "reason": reason} for wrong, reason in likely_mistakes(step, before, picture)
        ],
    }


def symbols(step: Step, before: Value | None, picture: Picture) -> str:
    """A step between tensors, without its numbers."""
    share = share_formula(picture.wires[step.wire], picture).text if step.rule else f"the share from {step.via}"
    if before is not None:
        share = f"so far + ({share})" if share.startswith("−") else f"so far + {share}"
    return f"{_name(step, picture)} = {share}"


def _name(step: Step, picture: Picture) -> str:
    source = picture.cards[picture.wires[step.wire].source]
    return gradient_of(source, picture).text + " so far" * (not step.complete)


def _about_shape(name: str, step: Step) -> dict[str, Any]:
    lengths = list(np.shape(step.total))
    return {
        "ask": f"what is the shape of {name}?",
        "given": "The cards do not show enough to work out its numbers.",
        "format": "a length" if len(lengths) == 1 else f"{len(lengths)} lengths",
        "answer": lengths,
        "isShape": True,
        "hint": f"A gradient has one number for each number of {step.tensor}.",
        "mistakes": [{"answer": lengths[::-1], "reason": f"That is the shape of the transpose of {step.tensor}."}],
    }


def _given(step: Step, before: Value | None, target: Card, inputs: list[Card], picture: Picture) -> str:
    """All that the answer needs, because the cards that have it may be out of view."""
    side = picture.wires[step.wire].side
    known = [(gradient_of(target, picture).text, target.gradient)]
    if step.rule is None:
        known.append((partial(step.via, step.tensor, side).text, step.local))
    else:
        # Between scalars, choosing the right value is part of the question. Arrays that are not needed only crowd.
        known += [(c.name, c.value) for c in (*inputs, target) if step.local is not None or c.name in step.rule]
    if before is not None:
        known.append(("so far", before))
    with look.precision(GIVEN_DIGITS):
        facts = [f"{name}\xa0=\xa0{look.inline(x)}" for name, x in known if _fits_a_line(x)]
    formula = f"{step.via} = {target.formula.text}" if target.formula else step.via
    return f"Through {formula}" + f" ({side})" * bool(side) + f", with {',  '.join(facts)}" * bool(facts)


def _fits_a_line(array: Value | None) -> bool:
    return array is not None and np.size(array) <= MOST_IN_A_LINE


def _hint(step: Step, before: Value | None, picture: Picture) -> str:
    if step.local is None:
        return f"The rule is {symbols(step, before, picture)}."
    incoming = gradient_of(picture.cards[picture.wires[step.wire].target], picture).text
    rule = "" if step.rule is None else f", which is {step.rule}"
    return f"Multiply {incoming} by the local derivative{rule}." + " Add what was there so far." * (before is not None)
