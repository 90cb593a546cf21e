"""Group the nodes of a program, so that a run of elementwise operations makes one pass over memory."""

import functools
from collections.abc import Container
from typing import Any

import numpy as np

from ..program import FREE, NOT_ELEMENTWISE, Node
from .kernels.elementary import LIBM, OPERATIONS

MOST_FUSED = 40  # A longer loop body runs out of registers, and repeats less often in a long program.
MOST_SCALARS = 300  # With more scalar operations than this, interpreting them beats compiling them.
LEAST_FUSED_PRODUCT = 2**17  # Multiply-adds. A smaller result is still in the nearest cache for a loop of its own.
MOST_FOR_LIBM = 1024  # On more elements than this, NumPy's own vector code wins.


@functools.cache
def has_native_type(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or (dtype.kind == "f" and dtype.itemsize in (4, 8))


def is_fusible(node: Node) -> bool:
    """Whether native code can do this node inside a loop."""
    if not has_native_type(node.dtype) or not node.args or not has_native_type(node.args[0].dtype):
        return False
    op = node.params[0] if node.op == "reduce" else node.op
    if op in OPERATIONS:
        return node.args[0].dtype.kind in OPERATIONS[op][0] and (op not in LIBM or node.size <= MOST_FOR_LIBM)
    return op in ("cast", "check")


class Group:
    """Nodes that run as one step. Only the last may be a reduction, and only the first a product."""

    __slots__ = ("has_branch", "is_reduction", "kind", "nodes", "number", "product", "shape")

    def __init__(self, kind: str, shape: tuple[int, ...] | None, number: int) -> None:
        self.kind, self.shape, self.number = kind, shape, number  # kind: "loop", "scalars" or "alone"
        self.nodes: list[Node] = []
        self.product: Node | None = None
        self.is_reduction = self.has_branch = False

    def has_room(self, node: Node, products: list[Node], is_branch: bool) -> bool:
        """For a node that is the first to read these products. A failed branch must be told from all other checks."""
        if len(self.nodes) >= MOST_FUSED or (node.op == "check" and (is_branch or self.has_branch)):
            return False
        return not products or not (self.is_reduction or self.product)


def fuse(
    nodes: list[Node], outputs: list[Node], branches: Container[Node], native: bool
) -> tuple[list[Group], set[Node]]:
    """The groups in the order they run, and the nodes whose values are needed outside their own group.

    We go backwards, and put each elementwise node with its first reader. So `1 − y` is computed where the
    backward pass needs it, and is never stored. A large product goes with its first reader too.
    """
    interpret = sum(not node.shape and node.op not in NOT_ELEMENTWISE for node in nodes) > MOST_SCALARS
    first_read = _first_read(nodes)
    groups: list[Group] = []
    reader: dict[Node, Group] = {}  # the first group to read each node
    indirect: dict[Node, Group] = {}  # the first to read it through a view or in a product, and so only whole
    claims: dict[Node, Group] = {}  # the group that each product is to run in
    stored = set(outputs)

    def read_whole(node: Node, *readers: Group | None) -> None:
        for x in node.args:
            stored.add(x)
            if known := [g for g in (*readers, indirect.get(x)) if g is not None]:
                indirect[x] = max(known, key=lambda g: g.number)

    for node in reversed(nodes):
        if node.op in FREE:
            read_whole(node, reader.get(node), indirect.get(node))
            continue
        if (claimer := claims.get(node)) is not None:
            if claimer is reader[node] and (node not in indirect or indirect[node].number < claimer.number):
                read_whole(node, claimer)
                continue
            claimer.product = None  # Another group runs earlier, and needs it.
        group, products = None, first_read.get(node, [])
        if not native or not is_fusible(node):
            kind, shape = "alone", None
        elif node.op == "reduce":
            kind, shape = "loop", node.args[0].shape
        elif interpret and not node.shape and node.op != "check":
            kind, shape = "scalars", None
            group = groups[-1] if groups and groups[-1].kind == "scalars" else None
        else:
            kind, shape, barrier = "loop", (node.args[0] if node.op == "check" else node).shape, indirect.get(node)
            for candidate in (reader.get(node), groups[-1] if groups else None):
                fits = candidate and candidate.shape == shape and candidate.has_room(node, products, node in branches)
                if candidate and fits and (barrier is None or barrier.number < candidate.number):
                    group = candidate
                    break
        if group is None or (kind == "scalars" and indirect.get(node) is group):
            group = Group(kind, shape, len(groups))
            group.is_reduction, group.has_branch = node.op == "reduce", node in branches
            groups.append(group)
        group.nodes.append(node)
        if products and kind == "loop" and node.op not in NOT_ELEMENTWISE:
            group.product, claims[products[0]] = products[0], group
        if reader.get(node, group) is not group:
            stored.add(node)
        for x in node.args:
            earlier = reader.setdefault(x, group)
            if earlier is not group:
                stored.add(x)
                reader[x] = max(earlier, group, key=lambda g: g.number)
    for group in groups:
        group.nodes.reverse()
    return groups[::-1], stored


def _first_read(nodes: list[Node]) -> dict[Node, list[Node]]:
    """For each node, the large products of its own shape that it is the first to read, if no view reads them."""
    first: dict[Node, Node] = {}
    for node in nodes:
        for x in node.args:
            if x.op in ("matmul", "convolve") and (x not in first or node.op in FREE):
                first[x] = node
    products: dict[Node, list[Node]] = {}
    for x, node in first.items():
        if x.shape == node.shape and (x.op == "convolve" or x.size * x.args[0].shape[-1] >= LEAST_FUSED_PRODUCT):
            products.setdefault(node, []).append(x)
    return products
