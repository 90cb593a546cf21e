"""Keep `history.append(loss)` from filling memory.

A graph survives its backward pass, so that it can be drawn or differentiated again. But once the
differentiated graphs that are still held pass `BUDGET`, the oldest keep only their values.
"""

from __future__ import annotations

import gc
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from weakref import WeakValueDictionary, ref

import numpy as np

from .tape import RELEASED
from .tensor import Tensor
from .values import Value

BUDGET = 256 * 2**20
RECORD_BYTES = 500  # A tensor, its two tuples and its scalars, roughly.

Graph = list[ref[Tensor]]
R = TypeVar("R")

# Once glibc has freed a block of this size, it reuses smaller ones. Until then it hands each large array's pages back
# to the system, and faulting them in again makes a step several times slower. These pages are never touched.
np.empty(31 * 2**20, np.uint8)


def without_collecting(function: Callable[..., R], *args: Any) -> R:
    """Call a function that makes many objects and no garbage. Looking for cycles would triple its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return function(*args)
    finally:
        if collecting:
            gc.enable()


class Ledger:
    """The graphs that have been differentiated, oldest first. It keeps none of them alive."""

    def __init__(self) -> None:
        self.previous: Graph = []
        self.latest: Graph = []
        self.older: list[Graph] = []
        self.bytes = 0  # An upper bound, since graphs may have died after they were weighed.
        self.review_at = 16
        self.retained: WeakValueDictionary[int, Tensor] = WeakValueDictionary()  # A WeakSet would call ==.
        self.lock = threading.Lock()

    def add(self, nodes: list[Tensor], retain: bool) -> None:
        with self.lock:
            if retain:
                self.retained.update((id(node), node) for node in nodes)
            latest = list(map(ref, nodes)) if len(nodes) < 500 else without_collecting(list, map(ref, nodes))
            # In most loops, even `loss = step()`, the last graph but one has died by now, and is never weighed.
            survivors, self.previous, self.latest = _alive(self.previous), self.latest, latest
            if survivors and (survivors := survivors.difference(nodes)):
                self.older.append(list(map(ref, survivors)))
                self.bytes += _weigh(survivors, _in_use(nodes))
                if self.bytes > BUDGET or len(self.older) > self.review_at:
                    self.review(nodes)

    def review(self, latest: list[Tensor]) -> None:
        """Forget dead graphs, and release the oldest if the rest are over the budget."""
        kept, counted = {*latest, *_alive(self.previous), *self.retained.values()}, _in_use(latest)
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


def _alive(graph: Graph) -> set[Tensor]:
    nodes: set[Any] = set(map(operator.call, graph))
    nodes.discard(None)
    return nodes


def _release(node: Tensor) -> None:
    node._op, node._inputs, node._args = RELEASED, (), ()
    node._options = node._grad = node._own_grad = node._logits = None
    value = node._value
    if isinstance(value, np.ndarray) and value.nbytes < _owner(value).nbytes:
        node._value = value.copy()  # A slice would keep the whole array alive.


def _in_use(latest: list[Tensor]) -> set[int]:
    """The arrays of the latest graph, parameters among them: these would be in memory anyway."""
    return {id(array) for node in latest for array in _arrays(node)}


def _weigh(nodes: set[Tensor], counted: set[int]) -> int:
    """The bytes that these records keep alive, leaving out arrays that are already counted."""
    total = RECORD_BYTES * len(nodes)
    for node in nodes:
        for array in _arrays(node):
            if id(array) not in counted:
                counted.add(id(array))
                total += array.nbytes
    return total


def _arrays(node: Tensor) -> Iterator[Value]:
    """The arrays that a record refers to: values, gradients, indices, and the leaves among its inputs."""
    held = [*node._args, *(node._options or {}).values()]
    for x in (node, *node._inputs):
        if x is node or (isinstance(x, Tensor) and x._op is None):
            held += x._value, x._data, x._grad
        elif not isinstance(x, Tensor):
            held.append(x)
    for item in held:
        if isinstance(item, np.ndarray):
            yield _owner(item)
        elif type(item) in (tuple, list):
            held += item


def _owner(array: Value) -> Value:
    return array.base if isinstance(array.base, np.ndarray) else array


differentiated = Ledger().add
