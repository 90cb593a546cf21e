"""Elements that `where` or indexing did not select contribute 0, even if they are NaN.

    where(x > 0, sqrt(x), 0)   at x = −4

The rule of `where` sends 0 to sqrt(x), and the rule of `sqrt` multiplies that by NaN. We cannot call every
0 × NaN zero, since sqrt(x)² at 0 would then silently give 0. So beside each gradient we pass back a count of
how often each element was used, and elementwise ops give 0 where that count is 0.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..core import CONSTANT, Node, Op, Pull, Rule, Shares, Value, pull_back, unbroadcast
from ..ops.primitives.selection import where
from ..ops.values import Abstract
from ..shortcuts.gathering import Totals, send
from .variants import variant, with_rules


def ignoring_unused(pull: Pull, nodes: Sequence[Node], output: Node, used: Value | None) -> Pull:
    """`pull` for one sweep. `used` marks the elements of `output` that are used, if not all are."""
    by_order = {node.order: node for node in nodes if node.op and (node.op.elementwise or node.op.routing)}
    counts: Totals[Node] = Totals()
    wholly_used: set[Node] = set()
    if used is not None:
        counts[output] = used

    def careful(node: Node, g: Value) -> Shares:
        op, original = node.op, by_order.get(node.order)
        assert op is not None
        count = None if original is None else counts.pop(original)
        mask = None if count is None or original in wholly_used else _mask(count)
        # A count matters only to an op that can apply it or pass it on.
        if heirs := [parent for parent in node.parents if parent.order in by_order]:
            if original is None or (mask is None and not op.selecting):
                wholly_used.update(heirs)
            else:
                _pass_on(node, op, mask, {*heirs}, counts)
        if mask is None or not op.elementwise or op.gating:
            return pull(node, g)
        return pull(with_rules(node, _masking(mask)), g)

    return careful


def _pass_on(node: Node, op: Op, mask: Value | None, heirs: set[Node], counts: Totals[Node]) -> None:
    ones = np.ones(node.value.shape, node.value.dtype)[()] if mask is None else mask.astype(node.value.dtype)
    if op.routing:
        send(variant(node, parents=tuple(x if x in heirs else CONSTANT for x in node.parents)), ones, counts, pull_back)
    else:
        for parent, x in zip(node.parents, node.args):
            if parent in heirs:
                counts.add(parent, unbroadcast(ones, x))


def _masking(mask: Value) -> Callable[[Rule], Rule]:
    return lambda rule: lambda *given, **options: where(mask, rule(*given, **options), 0.0)


def _mask(count: Value) -> Value | None:
    """Which elements were used, or None if all were."""
    used: Value = count != 0
    return used if isinstance(used, Abstract) or not used.all() else None
