"""Group elementwise nodes, so that each group is one kernel and one pass over memory."""

from collections import defaultdict

from ..program import Node
from .kernels import extent, formula

MOST_FUSED = 120  # A node may bring four arrays, and a kernel takes 512.


def fuse(nodes: list[Node]) -> tuple[list[list[Node]], set[Node]]:
    """The nodes in groups, in the order in which they run, and those that kernels do. Any other is alone in its group.

    Each node runs as late as it can. Its depth is the number of steps that must still follow it, and a kernel takes
    the nodes of one depth and one size. So an optimizer's whole rule comes last, together with the gradient's checks.
    """
    fused: set[Node] = set()
    for node in nodes:
        # A reshape is free for the library. It joins a kernel only so as not to split one.
        if formula(node) is not None and (node.op != "reshape" or node.args[0] in fused):
            fused.add(node)
    depth: dict[Node, int] = defaultdict(int)
    for node in reversed(nodes):
        for x in node.args:
            is_together = node in fused and x in fused and extent(x) == extent(node)
            depth[x] = max(depth[x], depth[node] + (not is_together))
    alike: dict[tuple[int, object], list[Node]] = defaultdict(list)
    for node in nodes:
        alike[depth[node], extent(node) if node in fused else node].append(node)
    groups = sorted(alike.values(), key=lambda group: -depth[group[0]])
    return [group[i : i + MOST_FUSED] for group in groups for i in range(0, len(group), MOST_FUSED)], fused
