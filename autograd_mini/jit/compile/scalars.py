"""Plan a long scalar program, which LLVM would take minutes over, for a native interpreter.

Each value gets a register in one big array. Operations are sorted by their depth in the graph, so that
those of one kind run together, in a tight loop over a table of operands.
"""

import itertools
from collections import Counter, defaultdict
from typing import Any, Protocol

import numpy as np

from ..program import Node
from .buffers import FIXED, Buffer, Ref
from .fusion import Group
from .kernels.interpreted import NUMBER, REGISTER, Run
from .kernels.ir import INDEX, Kernel


class Planner(Protocol):
    """What `Registers` asks of the planner that it works for."""

    refs: dict[Node, Ref]
    stored: set[Node]

    def ref(self, node: Node) -> Ref: ...
    def copy(self, source: Ref, destination: Ref, /) -> None: ...
    def kernel(self, kernel: Kernel, reads: list[Ref], writes: list[Ref], /) -> None: ...


class Registers:
    def __init__(self, planner: Planner, groups: list[Group]) -> None:
        self.planner, self.numbers = planner, dict[Node, int]()
        most = sum(4 * len(group.nodes) for group in groups if group.kind == "scalars")
        self.memory = np.zeros(most, REGISTER)
        self.buffer = Buffer(FIXED, 0, self.memory[:0])

    def place(self, node: Node) -> Ref:
        return Ref(self.buffer, self.numbers[node] * REGISTER.itemsize, (), (), node.dtype)

    def load(self, node: Node) -> None:
        number = self.numbers[node] = len(self.numbers)
        if node.op == "const":
            self.memory[number : number + 1].view(node.dtype)[0] = node.params
        else:
            self.planner.copy(self.planner.ref(node), self.place(node))

    def plan(self, group: Group) -> None:
        numbers, planner = self.numbers, self.planner
        runs: dict[tuple[int, Any], list[tuple[Node, tuple[Node, ...]]]] = defaultdict(list)
        depths: dict[Node, int] = {}
        for node, op, args in _with_multiply_add(group.nodes, planner.stored):
            depth = 0
            for x in args:
                if x in depths:
                    depth = max(depth, depths[x])
                elif x not in numbers:
                    self.load(x)
            depths[node] = depth + 1
            runs[depth, (op, args[0].dtype, node.dtype)].append((node, args))

        in_order = sorted(runs, key=lambda key: key[0])
        for _, keys in itertools.groupby(in_order, key=lambda key: key[1]):
            alike = list(keys)  # One loop can go on through several depths, since it runs in order.
            run = [operation for key in alike for operation in runs[key]]
            numbers.update((node, i) for i, (node, _) in enumerate(run, len(numbers)))
            table = np.array([numbers[x] for _, args in run for x in args], NUMBER)
            first, args = run[0]
            kernel = Run(alike[0][1][0], tuple(x.dtype for x in args), first.dtype)
            count = Ref.new((), INDEX, FIXED, np.array(len(run), INDEX))
            start = Ref(self.buffer, 0, (), (), REGISTER)
            planner.kernel(kernel, [start, self.place(first), count, Ref.new(table.shape, NUMBER, FIXED, table)], [])
        planner.refs.update((node, self.place(node)) for node in group.nodes if node in planner.stored)
        self.buffer.content = self.memory[: len(numbers)]
        self.buffer.nbytes = self.buffer.content.nbytes


def _with_multiply_add(nodes: list[Node], stored: set[Node]) -> list[tuple[Node, str, tuple[Node, ...]]]:
    """Each operation with its operands, where a product that only one sum reads has moved into that sum."""
    readers = Counter(x for node in nodes for x in node.args)
    movable = {node for node in nodes if node.op == "multiply" and readers[node] == 1 and node not in stored}
    operations, moved = [], set()
    for node in nodes:
        op, args = node.op, node.args
        if op == "add" and (args[0] in movable or args[1] in movable):
            product, term = args[::-1] if args[1] in movable else args
            moved.add(product)
            op, args = "multiply_add", (*product.args, term)
        operations.append((node, op, args))
    return [operation for operation in operations if operation[0] not in moved]
