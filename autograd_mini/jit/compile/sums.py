"""Turn a long sum of like products into one product.

A weight that serves at every step of a sequence has the gradient Σₜ δₜᵀ hₜ. With all δₜ in one matrix and all hₜ in
another, that is one product with a long inner sum, and the gradient is written once. Its bias goes the same way.
"""

from collections import Counter
from typing import Any

from ..program import Named, Node, Program
from .buffers import Ref

FEWEST_TERMS = 4
TRANSPOSE = Named("mT", lambda x: x.T)
MOST_ROWS = 256  # With more rows in each, the products are long enough as they are.


class Sums:
    def __init__(self, nodes: list[Node], outputs: list[Node]) -> None:
        self.nodes = set(nodes)
        readers = Counter([x for node in nodes if node.shape for x in node.args] + outputs)
        self.terms: dict[
            Node, list[tuple[Node, ...]]
        ] = {}  # of each sum: the factors, which have a row for each sample
        for node in nodes:
            if factors := self._factors(node):
                self.terms[node] = [factors]
            elif node.op == "add" and all(
                x in self.terms and readers[x] == 1 and x.shape == node.shape for x in node.args
            ):
                first, second = (self.terms[x] for x in node.args)
                if first is not second and [x.shape for x in first[0]] == [x.shape for x in second[0]]:
                    self.terms[node] = self.terms.pop(node.args[0])
                    first += self.terms.pop(node.args[1])
        self.terms = {node: terms for node, terms in self.terms.items() if len(terms) >= FEWEST_TERMS}
        self.stacks = {frozenset(node.args): node for node in nodes if self.terms and _axis_of_stack(node) is not None}

    def _factors(self, node: Node) -> tuple[Node, ...]:
        """δ and h of δᵀ h, or δ of its sum over the rows."""
        x = node.args[0] if node.args else node
        if x not in self.nodes or len(x.shape) != 2 or not x.size:
            return ()
        if node.op == "reshape" and x.op == "reduce" and x.params == ("add", (0,)):
            return x.args if x.args[0].shape[0] <= MOST_ROWS else ()
        if node.op != "matmul" or len(node.shape) != 2 or x.shape[1] > MOST_ROWS:
            return ()
        if x.op == "const":  # such as a first state of zeros, whose transpose the trace has worked out
            return Node("const", (), x.shape[::-1], x.dtype, x.params.T.copy()), node.args[1]
        if x.op == "view" and len(x.args[0].shape) == 2:
            rows = Ref.new(x.args[0].shape, x.dtype)
            return (x.args[0], node.args[1]) if rows.viewed(x.params.function) == rows.mT else ()
        return ()

    def merged(self, total: Node, same: dict[Node, Node], program: Program) -> Node:
        columns = list(zip(*self.terms[total]))
        count, params = len(columns[0]), (tuple((False, (i,)) for i in range(len(columns[0]))), False)
        axis, stack = 0, self.stacks.get(frozenset(columns[0]))
        if stack is not None and len(stack.args) == len({*columns[0]}) == count:  # The program stacks the δs anyway.
            by_first = {term[0]: term for term in self.terms[total]}
            axis, params, columns = (
                _axis_of_stack(stack) or 0,
                stack.params,
                list(zip(*(by_first[x] for x in stack.args))),
            )

        def matrix(parts: tuple[Node, ...]) -> Node:
            (rows, width), args = parts[0].shape, tuple(same.get(x, x) for x in parts)
            shape = (rows, count, width) if axis else (count, rows, width)
            return program.reshape(program.add("assemble", args, shape, total.dtype, params), (count * rows, width))

        left, *right = map(matrix, columns)
        if not right:
            sums = program.add("reduce", (left,), (1, left.shape[1]), total.dtype, ("add", (0,)))
            return program.reshape(sums, total.shape)
        turned = program.add("view", (left,), left.shape[::-1], total.dtype, TRANSPOSE)
        return program.add("matmul", (turned, *right), total.shape, total.dtype)


def _axis_of_stack(node: Node) -> int | None:
    """If the node only stacks matrices along its first or second axis, which."""
    if node.op != "assemble" or len(node.shape) != 3:
        return None
    for axis in (0, 1):
        indices: list[Any] = [index for _, index in node.params[0]]
        wanted = {repr((*[slice(None)] * axis, i)) for i in range(node.shape[axis])}
        part = node.shape[:axis] + node.shape[axis + 1 :]
        if len(indices) == len(wanted) and {*map(repr, indices)} == wanted and all(x.shape == part for x in node.args):
            return axis
    return None
