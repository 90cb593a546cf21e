"""Keep `history.append(loss)` from filling memory.

A graph survives its backward pass, so that it can be drawn or differentiated again. But once the
differentiated graphs that are still held pass `BUDGET`, the oldest keep only their values.
"""

import operator
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn
from weakref import WeakSet, ref

import numpy as np

from ..core import Node, Op, Value
from ..ops.probabilities import forget
from ..shortcuts.allocator import without_collecting

BUDGET = 256 * 2**20
RECORD_BYTES = 500  # A node, its two tuples and its scalars, roughly.

type Graph = list[ref[Node]]


def refuse_released(*args: object) -> NoReturn:
    raise RuntimeError(
        "This result no longer has its graph: it is a copy, or it was differentiated long ago and "
        "its memory has been released. To keep a graph, call backward(retain_graph=True)."
    )


# Takes the place of the op in a node that keeps only its value.
RELEASED = Op("released", refuse_released, (refuse_released,), variadic=True)


class Ledger:
    """The graphs that have been differentiated, oldest first. It keeps none of them alive."""

    def __init__(self) -> None:
        self.previous: Graph = []
        self.latest: Graph = []
        self.older: list[Graph] = []
        self.bytes = 0  # An upper bound, since graphs may have died after they were weighed.
        self.review_at = 16
        self.retained = WeakSet[Node]()
        self.lock = threading.Lock()

    def add(self, nodes: Sequence[Node], retain: bool) -> None:
        """Take note of the results of a graph."""
        with self.lock:
            if retain:
                self.retained.update(nodes)
            latest = [*map(ref, nodes)] if len(nodes) < 500 else without_collecting(list, map(ref, nodes))
            # In most loops, even `loss = step()`, the last graph but one has died by now, and is never weighed.
            old, self.previous, self.latest = self.previous, self.latest, latest
            if any(map(operator.call, old)) and (survivors := _alive(old).difference(nodes)):
                self.older.append(list(map(ref, survivors)))
                self.bytes += _weigh(survivors, _in_use(nodes))
                if self.bytes > BUDGET or len(self.older) > self.review_at:
                    self.review(nodes)

    def review(self, latest: Sequence[Node]) -> None:
        """Forget dead graphs, and release the oldest if the rest are over the budget."""
        kept, counted = {*latest, *_alive(self.previous), *self.retained}, _in_use(latest)
        graphs = []  # Newest first, each with the nodes that no newer graph shares.
        for graph in reversed(self.older):
            if own := _alive(graph) - kept:
                kept.update(own)
                graphs.append((own, _weigh(own, counted)))
        self.bytes = sum(size for _, size in graphs)
        if self.bytes > BUDGET:
            while self.bytes > BUDGET * 3 // 4:  # Leave room, so that reviews are rare.
                own, size = graphs.pop()
                self.bytes -= size
                for node in own:
                    _release(node)
        self.older = [list(map(ref, own)) for own, _ in reversed(graphs)]
        self.review_at = 2 * len(self.older) + 16


def _alive(graph: Graph) -> set[Node]:
    nodes: set[Any] = set(map(operator.call, graph))
    nodes.discard(None)
    return nodes


def _release(node: Node) -> None:
    forget(node)
    node.op, node.parents, node.args, node.options, node.grad = RELEASED, (), (), {}, None
    if isinstance(node.value, np.ndarray) and node.value.nbytes < _owner(node.value).nbytes:
        node.value = node.value.copy()  # A slice would keep the whole array alive.


def _in_use(latest: Sequence[Node]) -> set[int]:
    """The arrays of the latest graph, parameters among them: these would be in memory anyway."""
    return {id(array) for node in latest for array in _arrays(node)}


def _weigh(nodes: set[Node], counted: set[int]) -> int:
    """The bytes that these records keep alive, leaving out arrays that are already counted."""
    total = RECORD_BYTES * len(nodes)
    for node in nodes:
        for array in _arrays(node):
            if id(array) not in counted:
                counted.add(id(array))
                total += array.nbytes
    return total


def _arrays(node: Node) -> Iterator[Value]:
    """The arrays that a record refers to: values, gradients, indices, and the leaves among its inputs."""
    held: list[object] = [node.value, node.grad, *node.args, *node.options.values()]
    for parent in node.parents:
        if parent.op is None:
            held += parent.value, parent.grad, parent.args
    for item in held:
        if isinstance(item, np.ndarray):
            yield _owner(item)
        elif isinstance(item, tuple | list):
            held += item


def _owner(array: Value) -> Value:
    return array.base if isinstance(array.base, np.ndarray) else array


differentiated = Ledger().add
