"""The backward pass between elements as a textbook writes it: one whole sum on each line."""

import heapq
import math

import numpy as np

from ..notation.printing import PRODUCT, Formula, join, name, partial, plain
from . import look
from .paths import MOST_COUNTED, MOST_SHOWN, Route
from .picture import Card, Picture, Wire
from .steps import equation, gradient_of, numbers, words

MOST_TERMS = 6


def backward_sums(picture: Picture) -> list[Formula]:
    """A line for each card but the last, from the result back to the weight."""
    return [_sum_of_shares(card, picture) for card in reversed(picture.cards[:-1])]


def _sum_of_shares(card: Card, picture: Picture) -> Formula:
    uses = sorted(card.uses, key=lambda wire: wire.target)
    shown = uses if len(uses) <= MOST_TERMS else uses[: MOST_TERMS // 2]
    terms = [_term(wire, picture) for wire in shown]
    if rest := uses[len(shown) :]:
        others = words(f"the other {len(rest):,} shares")
        terms.append((others, others, plain(look.factor(sum(wire.share for wire in rest)))))
    chain, rule, worked = (join(*[piece for term in side for piece in (" + ", term)][1:]) for side in zip(*terms))
    gradient, total = gradient_of(card, picture), numbers(card.gradient)
    if len(uses) == 1 and chain.text == gradient.text:  # The result's own derivative, which is no chain.
        sides = [rule if uses[0].formula else None, total]
    else:
        sides = [chain, rule if any(wire.formula for wire in shown) else None, worked, total]
    return equation(*[name(card.gradient_name)] * _is_delta(card), gradient, *sides)


def _term(wire: Wire, picture: Picture) -> tuple[Formula, Formula, Formula]:
    """One share: by the chain rule, by the op's rule, and in numbers."""
    source, target = picture.cards[wire.source], picture.cards[wire.target]
    local = partial(target.name, source.name, wire.side)
    if target is picture.cards[-1]:  # ∂E/∂E = 1 would only lengthen the line.
        rule = wire.formula or local
        return local, rule.within(PRODUCT) if len(source.uses) > 1 else rule, plain(look.factor(wire.local))
    gradient = gradient_of(target, picture)
    short = name(target.gradient_name) if _is_delta(target) else gradient
    return (
        join(gradient, " × ", local),
        join(short, " × ", (wire.formula or local).within(PRODUCT)),
        plain(f"{look.factor(target.gradient)} × {look.factor(wire.local)}"),
    )


def _is_delta(card: Card) -> bool:
    return card.gradient_name != f"∇{card.name}"


def routes(picture: Picture) -> tuple[int, list[Route]]:
    """How many paths lead from the last card to the first, and the largest few."""
    last = picture.cards[-1]
    counts, best = {last.number: 1}, {last.number: [Route((last.name,), (), np.ones(())[()], ("",))]}  # type: ignore[arg-type]
    for card in reversed(picture.cards[:-1]):
        counts[card.number] = min(sum(counts[wire.target] for wire in card.uses), MOST_COUNTED)
        longer = [_extended(route, card, wire) for wire in card.uses for route in best[wire.target]]
        best[card.number] = heapq.nlargest(MOST_SHOWN, longer, key=lambda route: abs(float(route.share)))
    return counts[0], best[0]


def _extended(route: Route, card: Card, wire: Wire) -> Route:
    assert wire.local is not None
    factors, side = (*route.factors, wire.local), "" if wire.side == "direct" else wire.side
    return Route((*route.names, card.name), factors, np.array(math.prod(factors))[()], (*route.sides, side))
