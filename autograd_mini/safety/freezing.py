"""A frozen tensor points at a constant node, and gets its leaf back when it is unfrozen."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from ..core import Node

_leaf_of: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()


def switched(node: Node) -> Node:
    """The node for a tensor whose `requires_grad` is being changed."""
    if node.requires_grad:
        node.requires_grad = False  # What was recorded before gives it no gradient while it is frozen.
        new = Node(node.value, requires_grad=False)
        _leaf_of[new] = node
    else:
        new = _leaf_of.setdefault(node, Node(node.value))
        new.value, new.requires_grad = node.value, True
    new.name, new.path = node.name, node.path
    return new


def check_not_half_frozen(leaves: Sequence[Node], results: Sequence[Node]) -> None:
    """Raise if some ops saw a tensor as a leaf, and others saw it frozen."""
    if not _leaf_of:
        return
    constants = {parent for node in results for parent in node.parents if not parent.requires_grad}
    if not {_leaf_of.get(constant) for constant in constants}.isdisjoint(leaves):
        raise RuntimeError(
            "A tensor's requires_grad was changed between two of its uses in this graph, so its gradient "
            "would be incomplete. Use t.detach() where it is to be a constant."
        )
