"""A program made ready for a device: a list of calls, none of which waits for a result."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..program import VIEWS, Node
from . import kernels
from .arrays import Array, Device
from .fusion import fuse
from .operations import operation, refusal
from .resident import Resident


class Call(NamedTuple):
    function: Callable[..., Sequence[Array]]
    reads: list[Node]
    writes: list[Node]
    node: Node  # to name, if the library refuses


class Executable:
    """A call gives the value of `result`, and overwrites each input in `updates` with the value of its new node.

    It does so even if a check fails. Then `resident.failed` is set, and the caller must undo it.
    """

    def __init__(
        self, resident: Resident, nodes: list[Node], inputs: dict[Node, Array], updates: dict[Node, Node], result: Node
    ) -> None:
        self.resident, self.device, self.result = resident, resident.device, result
        self.fixed, self.updates = dict(inputs), dict(updates)
        self.on_host = self._on_host(nodes)
        self.in_place: dict[Node, Array] = {}  # the new nodes that a kernel writes straight over the old
        work = [node for node in nodes if node.op not in ("input", "const")]
        groups, fused = fuse(work) if self.device.has_kernels else ([[node] for node in work], set())
        # The number of the last group to read each node. The outputs are read after them all.
        self.last_read = {x: k for k, group in enumerate(groups) for node in group for x in node.args}
        self.last_read |= dict.fromkeys([result, *updates.values()], len(groups))
        self.last_viewed: dict[Node, int] = {}  # the same, for reading through a view
        for x, k in self.last_read.items():
            if x.op in VIEWS:
                self.last_viewed[_base(x)] = max(k, self.last_viewed.get(_base(x), 0))
        self.calls = [self._kernel(g, k) if g[0] in fused else self._alone(g[0]) for k, g in enumerate(groups)]
        for x in {result, *updates.values(), *(x for call in self.calls for x in call.reads)}:
            if x.op == "const":
                self.fixed[x] = self.device.put(x.params)
        self.dead = [[x for x in call.reads if self.last_read[x] == k] for k, call in enumerate(self.calls)]

    def _on_host(self, nodes: list[Node]) -> set[Node]:
        """The single numbers that follow from those which `Resident` leaves to NumPy."""
        found = {node for node, array in self.fixed.items() if isinstance(array, np.ndarray)}
        for node in nodes if found else ():
            sources = [x for x in node.args if x.op != "const"]
            if sources and found.issuperset(sources) and node.size == 1 and node.op != "check":
                found.add(node)
        return found

    def _alone(self, node: Node) -> Call:
        device, reads = self.device, list(node.args)
        function: Callable[..., Array] = functools.partial(_check, device, self.resident.failed)
        if node.op != "check":
            function = operation(Device(np.empty(0)) if node in self.on_host else device, node)

        def run(*args: Array) -> tuple[Array]:
            if node in self.on_host:
                args = tuple(x.params if x.op == "const" else value for x, value in zip(reads, args))
            elif self.on_host:
                args = tuple(device.put(value) if x in self.on_host else value for x, value in zip(reads, args))
            return (function(*args),)

        return Call(run, reads, [node], node)

    def _kernel(self, nodes: list[Node], number: int) -> Call:
        device, failed = self.device, self.resident.failed
        operands = dict.fromkeys(x for node in nodes for x in node.args)
        reads = [x for x in operands if x not in nodes and not kernels.is_literal(x)]
        writes = [node for node in nodes if self.last_read.get(node, 0) > number]
        in_place = self.in_place
        for old, new in list(self.updates.items()):
            is_free = self.last_read.get(old, 0) <= number and self.last_viewed.get(old, -1) < number
            if is_free and new in writes and new not in in_place:
                in_place[new] = self.fixed[old]
                del self.updates[old]
        launch = device.compile(kernels.source(device, nodes, reads, writes))
        blocks = -(-kernels.extent(nodes[0]) // kernels.THREADS)
        outputs = [(in_place.get(x), x.shape, device.dtype(x.dtype)) for x in writes]
        empty = functools.partial(device.xp.empty, device=device.place)

        def run(*args: Array) -> list[Array]:
            results = [empty(shape, dtype=dtype) if array is None else array for array, shape, dtype in outputs]
            launch(blocks, [failed, *map(device.contiguous, args), *results])
            return results

        return Call(run, reads, writes, nodes[0])

    def __call__(self, arguments: dict[Node, Array]) -> Array:
        values = self.fixed | arguments
        for call, dead in zip(self.calls, self.dead):
            try:
                values.update(zip(call.writes, call.function(*[values[x] for x in call.reads])))
            except (TypeError, ValueError, NotImplementedError, AttributeError) as error:
                raise refusal(self.device, call.node, f" on {call.node.args[0].dtype}: {error}".rstrip(".")) from error
            for x in dead:
                values.pop(x, None)
        result = self._output(self.result, values, to_host=False)
        new = [self._output(node, values, old in self.on_host) for old, node in self.updates.items()]
        for old, value in zip(self.updates, new):
            self.fixed[old][...] = value
        return result

    def _output(self, node: Node, values: dict[Node, Array], to_host: bool) -> Array:
        """A node's value on the host or the device, where no update can overwrite it."""
        value = values[node]
        if node in self.on_host:
            return np.array(value) if to_host else self.device.put(value)
        if to_host:
            return self.device.get(value)
        return self.device.copy(value) if _base(node) in self.fixed or node in self.in_place else value


def _base(node: Node) -> Node:
    while node.op in VIEWS:
        node = node.args[0]
    return node


def _check(device: Device, failed: Array, condition: Array) -> None:
    failed |= device.xp.any(condition)
