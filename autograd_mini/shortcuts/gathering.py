"""The shares of many small reads from one array, added up at once.

The rule of `x[i]` gives an array as large as x, with one element that is not 0. So the backward pass of
`sum(x[i] for i in range(n))` would take n² steps.
"""

from dataclasses import dataclass, field
from typing import Any

from ..core import Node, Pull, Shape, Shares, Value
from ..ops.primitives.indexing import Index, scatter_add, take_elements
from ..ops.values import Abstract, value_of


@dataclass(slots=True)
class Reads:
    shape: Shape
    room: int  # How many more elements may wait. Past that they would take more memory than their sum does.
    parts: list[Value] = field(default_factory=list)
    indices: list[Index] = field(default_factory=list)


class Totals[K]:
    """Sums of shares. Those that come from indexing wait, and are in the sum when it is popped."""

    def __init__(self, sums: dict[K, Value] | None = None) -> None:
        self.sums = {} if sums is None else sums
        self.waiting: dict[K, Reads] = {}

    def __contains__(self, key: K) -> bool:
        return key in self.sums

    def __getitem__(self, key: K) -> Value:
        return self.sums[key]

    def __setitem__(self, key: K, total: Value) -> None:
        self.sums[key] = total

    def add(self, key: K, share: Value) -> None:
        self.sums[key] = self.sums[key] + share if key in self.sums else share

    def add_read(self, key: K, node: Node, g: Value) -> None:
        """Add the share that the indexing `node` sends back."""
        reads = self.waiting.get(key)
        if reads is None:
            reads = self.waiting[key] = Reads(node.args[0].shape, max(2 * node.args[0].size, 4096))
        reads.parts.append(g)
        reads.indices.append(node.options["index"])
        reads.room -= g.size
        if reads.room < 0 and not isinstance(value_of(g), Abstract):
            self.settle(key)

    def settle(self, key: K) -> None:
        reads = self.waiting.pop(key)
        self.add(key, scatter_add(*reads.parts, indices=tuple(reads.indices), shape=reads.shape))

    def pop(self, key: K, default: Any = None, /) -> Any:
        if key in self.waiting:
            self.settle(key)
        return self.sums.pop(key, default)


def gathering(totals: Totals[Node], pull: Pull) -> Pull:
    """`pull`, but the share of an indexing op goes straight into `totals`."""

    def gather(node: Node, g: Value) -> Shares:
        if node.op is not take_elements:
            return pull(node, g)
        if node.parents[0].requires_grad:
            totals.add_read(node.parents[0], node, g)
        return []

    return gather


def send(node: Node, g: Value, totals: Totals[Node], pull: Pull) -> None:
    """Pull `g` back through `node`, and add the shares to `totals`."""
    for parent, share in gathering(totals, pull)(node, g):
        totals.add(parent, share)
