"""The ways out of a fold. A loop that adds to a loss at each turn has two: the state, and the loss so far."""

from collections.abc import Sequence

from ..core import Node

MOST_NAMED = 3
type Exits = frozenset[Node] | None  # None stands for more than can be named.


def exits_reached(records: Sequence[Node], exits: Sequence[Node]) -> dict[Node, Exits]:
    """For everything that the `records` of a fold use, the `exits` that it leads to inside the fold."""
    reached: dict[Node, Exits] = {x: frozenset([x]) for x in exits}
    for node in reversed(records):
        onward = reached[node]
        for x in node.parents:
            known = reached.get(x, onward)
            both = None if known is None or onward is None else known | onward
            reached[x] = both if both is not None and len(both) <= MOST_NAMED else None
    return reached
