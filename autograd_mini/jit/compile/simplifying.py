"""Rewrite a program so that more of it can be fused. Every value stays what it was, up to the order of a sum."""

import math
from collections.abc import Container, Iterable

from ..program import NOT_ELEMENTWISE, VIEWS, Node, Program, needed
from .buffers import Ref
from .sums import Sums


class Simplifier:
    """Makes new nodes, since the trace may go on from the old ones."""

    def __init__(self) -> None:
        self.program = Program()
        self.seen_through: dict[Node, tuple[Node, Ref]] = {}  # each view's base, and where it would lie in that
        self.maxima: dict[tuple[Node, ...], Node] = {}

    def rewrite(self, node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "reshape":
            return self.program.reshape(args[0], node.shape)
        if node.op == "view":
            return self.view(node, args[0])
        if node.op == "check" and args[0].op == "reshape":
            args = args[0].args
        if node.op == "less_equal" and args in self.maxima:  # So that a ReLU need not keep its input.
            args = self.maxima[args], args[1]
        result = self.as_matrix(node, args) or self.with_args(node, args)
        if node.op == "maximum" and args[1].op == "const":
            self.maxima[args] = result
        return result

    def with_args(self, node: Node, args: tuple[Node, ...]) -> Node:
        if args != node.args or node.op == "assemble":
            return self.program.add(node.op, args, node.shape, node.dtype, node.params)
        self.program.nodes.append(node)
        return node

    def view(self, node: Node, x: Node) -> Node:
        """Views that undo each other, such as `x[...]` or two transposes, are no view."""
        base, place = self.seen_through.get(x) or (x, Ref.new(x.shape, x.dtype))
        place = place.viewed(node.params.function)
        if place.size == base.size and place.is_contiguous and not place.offset:
            return self.program.reshape(base, node.shape)
        result = self.with_args(node, (x,))
        self.seen_through[result] = base, place
        return result

    def as_matrix(self, node: Node, args: tuple[Node, ...]) -> Node | None:
        """Work on a stack of rows as on the matrix that a product made of it, so that no reshape stands between."""
        is_reduction = node.op == "reduce"
        shape = args[0].shape if is_reduction else node.shape
        if len(shape) < 3 or (node.op in NOT_ELEMENTWISE and not is_reduction):
            return None
        stack, rows, program = shape[:-1], math.prod(shape[:-1]), self.program
        matrices = [x for x in args if x.op == "reshape" and x.args[0].shape == (rows, *x.shape[-1:])]
        if not matrices and not (is_reduction and args[0].op == "assemble"):
            return None
        if not all(x.shape[:-1] == stack or math.prod(x.shape[:-1]) == 1 for x in args):
            return None
        if is_reduction and node.shape[:-1] != stack and math.prod(node.shape[:-1]) != 1:
            return None
        flat = tuple(program.reshape(x, (rows, x.shape[-1]) if x.shape[:-1] == stack else x.shape[-1:]) for x in args)
        result = math.prod(node.shape[:-1]), node.shape[-1]
        params = (node.params[0], tuple(i for i in (0, 1) if result[i] < flat[0].shape[i])) if is_reduction else None
        return program.reshape(program.add(node.op, flat, result, node.dtype, params), node.shape)


def simplify(
    nodes: list[Node], inputs: Iterable[Node], outputs: list[Node], branches: Container[Node]
) -> tuple[list[Node], dict[Node, Node]]:
    """The new nodes in order, and what has become of each old one."""
    simplifier, sums = Simplifier(), Sums(nodes, outputs)
    same = {x: Node("input", (), x.shape, x.dtype, None) if x.args else x for x in inputs}  # Their past is not here.
    for node in nodes:
        args = tuple([same.get(x, x) for x in node.args])
        if node in branches:  # It stays apart from an equal check.
            same[node] = Node(node.op, args, node.shape, node.dtype, node.params)
            simplifier.program.nodes.append(same[node])
        elif node in sums.terms:
            same[node] = sums.merged(node, same, simplifier.program)
        elif not args or (not node.shape and node.op not in NOT_ELEMENTWISE):
            same[node] = simplifier.with_args(node, args)
        else:
            same[node] = simplifier.rewrite(node, args)
    kept = needed(simplifier.program.nodes, [same.setdefault(x, x) for x in outputs])
    return checks_first(kept, {same[x] for x in nodes if x in branches}), same


def checks_first(nodes: list[Node], branches: Container[Node]) -> list[Node]:
    """Move each check up to the value that it reads, but never past a branch, since the first failure says why.

    The value is then still in the cache. And the updates come after the last check, and so can work in place.
    """
    movable, wanted_later = set[Node](), set[Node]()
    for_a_check: set[Node] = set()
    for node in reversed(nodes):
        is_light = node.op not in NOT_ELEMENTWISE or node.op in VIEWS
        serves = is_light and node in for_a_check and (node not in wanted_later or _is_one_number(node))
        if serves or node.op in ("input", "const") or (node.op == "check" and node not in branches):
            movable.add(node)
            for_a_check.update(node.args)
        else:
            wanted_later.update(node.args)
    after: dict[Node, int] = {}  # the place of the last node that stays where it is, and must come before
    barrier = -1
    for i, node in enumerate(nodes):
        after[node] = max([barrier] + [after.get(x, -1) for x in node.args]) if node in movable else i
        barrier = i if node in branches else barrier
    return sorted(nodes, key=lambda node: (after[node], node in movable, node.op == "check"))


def _is_one_number(node: Node) -> bool:
    """And made from single numbers. An elementwise op of no shape always is."""
    return (not node.shape and node.op not in VIEWS) or all(x.size == 1 for x in (node, *node.args))
