"""A gradient is a sum over paths. Count the paths to one tensor, and find the share that the largest carry."""

import itertools
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from ..core import Node, Shares, Value, sweep
from . import look
from .reading import Reader, differentiable_inputs, side_of

MOST_SHOWN = 6
MOST_COUNTED = 10**18


@dataclass(frozen=True)
class Route:
    """One path from the result to a tensor, and its share of that tensor's gradient."""

    names: tuple[str, ...]  # "…" stands for what a fold hides.
    factors: tuple[float, ...]  # The local derivatives along it, if they are all scalars and all shown.
    share: Value
    sides: tuple[str, ...]  # For each name, which operand it is, if the result before it uses it twice.


@dataclass(slots=True)
class Trail:
    """A path so far, linked backwards, so that extending it copies nothing."""

    g: Value
    at: Node
    through: int  # Which of the previous tensor's shares it follows.
    previous: Trail | None


def routes(reader: Reader, wrt: Node) -> tuple[int, list[Route]]:
    """How many paths there are, and the largest few.

    Each tensor passes on only its largest trails, so the work is linear although the paths may be past
    counting. Between scalars that finds exactly the largest, since what follows multiplies all alike.
    """
    leads_there = {wrt}
    for node in reader.nodes:
        if not leads_there.isdisjoint(node.parents):
            leads_there.add(node)
    counts, trails = {reader.output: 1}, {reader.output: [Trail(reader.seed, reader.output, 0, None)]}
    has_nan = wrt in reader.grads and bool(np.isnan(reader.grads[wrt]).any())
    has_nan = has_nan or not all(np.isfinite(reader.grads.get(node, 0)).all() for node in reader.probabilities)
    closed = {
        x: reader.nodes[start:stop] for (start, stop), layer in reader.layers.items() for x in layer.results.values()
    }

    def shares_of(node: Node, g: Value) -> Shares:
        """A layer that is one card is one step of a path, however many ways lead through it."""
        if node not in closed:
            return reader.local_shares(node, g, leads_there)
        grads = {node: g}
        for _ in sweep(closed[node], grads, lambda x, g: reader.local_shares(x, g, leads_there)):
            pass
        return list(grads.items())  # All that is left is what the layer was given.

    for node in reversed(reader.nodes):
        if node is wrt or node not in trails:
            continue
        count = counts.pop(node)
        for rank, trail in enumerate(trails.pop(node)):
            for through, (x, g) in enumerate(shares_of(node, trail.g)):
                if not has_nan and np.isnan(g).any():  # Then it is in elements that were never used.
                    g = np.where(np.isnan(g), 0, g)[()]
                if rank == 0:
                    counts[x] = min(counts.get(x, 0) + count, MOST_COUNTED)
                arrived = trails.setdefault(x, [])
                arrived.append(Trail(g, x, through, trail))
                if len(arrived) > MOST_SHOWN:
                    arrived.sort(key=_size, reverse=True)
                    arrived.pop()
    largest = sorted(trails.get(wrt, []), key=_size, reverse=True)
    return counts.get(wrt, 0), [_route(trail, reader, leads_there, closed) for trail in largest]


def _size(trail: Trail) -> float:
    return look.norm(trail.g) if trail.g.ndim else abs(float(trail.g))


def _route(last: Trail, reader: Reader, leads_there: set[Node], closed: Container[Node]) -> Route:
    trails = [last]
    while (previous := trails[-1].previous) is not None:
        trails.append(previous)
    trails.reverse()
    names: list[str] = []
    sides = []
    for trail in trails:
        card = reader.card_of[id(trail.at)]
        name = reader.cards[card].name if reader.subjects[card] is trail.at else "…"
        if trail.at in closed and card in reader.blackboards:
            name = reader.names.of(trail.at)
        if name != "…" or names[-1] != "…":
            names.append(name)
            is_after_layer = trail.previous is not None and trail.previous.at in closed
            sides.append("" if name == "…" or is_after_layer else _side(trail, leads_there))
    factors = []
    if "…" not in names and not any(trail.at.value.ndim for trail in trails):
        for before, trail in itertools.pairwise(trails):
            shares = reader.local_shares(before.at, before.at.value.dtype.type(1), leads_there)
            factors.append(float(shares[trail.through][1]))
    return Route(tuple(names), tuple(factors), reader.laid(last.at, np.array(last.g)[()]), tuple(sides))


def _side(trail: Trail, leads_there: set[Node]) -> str:
    if trail.previous is None:
        return ""
    node = trail.previous.at
    return side_of(node, [i for i in differentiable_inputs(node) if node.parents[i] in leads_there][trail.through])
