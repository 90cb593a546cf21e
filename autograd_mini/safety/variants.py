"""A safety rule changes what a node does in one pass by showing `pull` a variant of it."""

from collections.abc import Callable

from ..core import Node, Op, Rule, Value


def variant(node: Node, op: Op | None = None, parents: tuple[Node, ...] | None = None) -> Node:
    """A copy of the node, with another op or other parents. Its `order` is still that of the original."""
    new = Node(node.value, op or node.op, parents or node.parents, node.args, node.options, node.path)
    new.order = node.order
    return new


def with_rules(node: Node, change: Callable[[Rule], Callable[..., Value]]) -> Node:
    """A copy of the node, in which each rule has been through `change`."""
    op = object.__new__(Op)
    vars(op).update(vars(node.op))
    op.rules = tuple(rule and change(rule) for rule in op.rules)
    return variant(node, op)
