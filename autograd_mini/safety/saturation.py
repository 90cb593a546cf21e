"""The backward pass through a log that took its value from the logits: see ops/probabilities.py.

    E = −log(1 − y),  y = sigmoid(u),  at u = 40

∂E/∂y is 2×10¹⁷, and the sigmoid's rule would multiply that by y(1 − y), which has been rounded to 0. So on the way
from the log back to the sigmoid we also carry the gradient in three parts: that of log p, that of log(1 − p),
and the rest. The logits get their gradient from those parts, and every other node gets the usual one.
"""

from collections.abc import Iterable

import numpy as np

from ..core import Node, Pull, Rule, Shares, Value
from ..ops.primitives.indexing import take_elements
from ..ops.probabilities import Probability, Squash
from ..shortcuts.gathering import Totals, send
from .variants import with_rules


def is_saturated_log(node: Node) -> bool:
    return bool(node.op and node.op.logarithm and node.op.logarithm.saturated)


def probabilities_behind(logs: Iterable[Node]) -> dict[Node, Probability]:
    """The nodes from which these saturated logs were taken, back to the sigmoids and softmaxes."""
    return chain_from([(log.parents[0], log.options["exact"].probability) for log in logs])


def chain_from(waiting: list[tuple[Node, Probability]]) -> dict[Node, Probability]:
    found: dict[Node, Probability] = {}
    while waiting:
        node, probability = waiting.pop()
        if node.requires_grad and node.op is not None and node not in found:
            found[node] = probability
            waiting += [(node.parents[i], source) for i, source in probability.sources.items() if node.parents]
    return found


def through_the_logits(pull: Pull, plain: Pull, chain: dict[Node, Probability]) -> Pull:
    """`pull` for one sweep. `plain` is the same without any safety rule, and `chain` is `probabilities_behind`."""
    rest, of_logs = Totals[Node](), {False: Totals[Node](), True: Totals[Node]()}

    def exact(node: Node, g: Value) -> Shares:
        if is_saturated_log(node):
            assert node.op is not None
            divisor = node.op.logarithm.divisor
            of_logs[node.options["exact"].complement].add(node.parents[0], g if divisor == 1 else g / divisor)
        elif node in chain:
            return step_back(node, g, chain[node])
        elif node.op is take_elements and node.parents[0] in chain:
            send(node, g, rest, plain)
        else:
            return noted(pull(node, g))
        return pull(node, g)

    def noted(shares: Shares) -> Shares:
        for parent, share in shares:
            if parent in chain:
                rest.add(parent, share)
        return shares

    def step_back(node: Node, g: Value, probability: Probability) -> Shares:
        other = rest.pop(node)
        parts = {complement: part for complement, totals in of_logs.items() if (part := totals.pop(node)) is not None}
        if squash := probability.op.squash:
            if not parts:
                return noted(pull(node, g))
            given = _zeros_like(g) if other is None else other
            return noted(pull(with_rules(node, lambda rule: _adding(rule, squash, parts)), given))
        if other is not None:
            send(node, other, rest, plain)
        for complement, part in parts.items():
            if probability.op.moving:
                send(node, part, of_logs[complement], plain)
            else:
                (i,) = probability.sources
                of_logs[complement != probability.flipped].add(node.parents[i], part)
        return pull(node, g)

    return exact


def accurate(node: Node) -> Node:
    """A node of the chain by itself. The rule of a sigmoid then keeps the digits that y(1 − y) has lost."""
    if node.op is None or not (squash := node.op.squash):
        return node
    return with_rules(node, lambda _: lambda g, out, u, **options: squash.rule(g * out, u, False, **options))


def _zeros_like(g: Value) -> Value:
    return np.zeros(g.shape, g.dtype)[()]  # type: ignore[no-any-return]


def _adding(rule: Rule, squash: Squash, parts: dict[bool, Value]) -> Rule:
    """A sigmoid's or a softmax's rule, with the shares that come from the gradients of its logs."""

    def whole(g: Value, out: Value, u: Value, **options: object) -> Value:
        share = rule(g, out, u, **options)
        for complement, part in parts.items():
            share = share + squash.rule(part, u, complement, **options)
        return share

    return whole
