"""Group the nodes of a program, so that a run of elementwise operations makes one pass over memory."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..program import FREE, NOT_ELEMENTWISE, Node
from .kernels.elementary import LIBM, OPERATIONS

MOST_FUSED = 40  # A longer loop body runs out of registers, and repeats less often in a long program.
MOST_SCALARS = 300  # With more scalar operations than this, interpreting them beats compiling them.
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
    """Nodes that run as one step. Only the last may be a reduction or a check."""

    __slots__ = ("kind", "nodes", "number", "shape")

    def __init__(self, kind: str, shape: tuple[int, ...] | None, number: int) -> None:
        self.kind, self.shape, self.number = kind, shape, number  # kind: "loop", "scalars" or "alone"
        self.nodes: list[Node] = []


def fuse(nodes: list[Node], outputs: list[Node], native: bool) -> tuple[list[Group], set[Node]]:
    """The groups in the order they run, and the nodes whose values are needed outside their own group.

    We go backwards, and put each elementwise node with its first reader. So `1 − y` is computed where the
    backward pass needs it, and is never stored.
    """
    interpret = sum(not node.shape and node.op not in NOT_ELEMENTWISE for node in nodes) > MOST_SCALARS
    groups: list[Group] = []
    reader: dict[Node, Group] = {}  # the first group to read each node
    indirect: dict[Node, Group] = {}  # the first to read it through a view
    stored = set(outputs)
    for node in reversed(nodes):
        if node.op in FREE:
            for x in node.args:
                stored.add(x)
                readers = [g for g in (reader.get(node), indirect.get(node), indirect.get(x)) if g is not None]
                if readers:
                    indirect[x] = max(readers, key=lambda g: g.number)
            continue
        group = None
        if not native or not is_fusible(node):
            kind, shape = "alone", None
        elif node.op in NOT_ELEMENTWISE:
            kind, shape = "loop", node.args[0].shape
        elif interpret and not node.shape:
            kind, shape = "scalars", None
            group = groups[-1] if groups and groups[-1].kind == "scalars" else None
        else:
            kind, shape, barrier = "loop", node.shape, indirect.get(node)
            for candidate in (reader.get(node), groups[-1] if groups else None):
                fits = candidate and candidate.shape == shape and len(candidate.nodes) < MOST_FUSED
                if candidate and fits and (barrier is None or barrier.number < candidate.number):
                    group = candidate
                    break
        if group is None or (kind == "scalars" and indirect.get(node) is group):
            group = Group(kind, shape, len(groups))
            groups.append(group)
        group.nodes.append(node)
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
