"""Run the backward pass again, with mistakes put in."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core import Node, Pull, Shares, Value, unbroadcast
from ..ops.primitives.indexing import take_elements
from ..safety.passes import BackwardPass
from ..shortcuts.pulling import quick_pull
from ..tensor.backward import seed_for
from .anatomy import Anatomy, op_of
from .report import Finding

# Where a hook acts. An edge (node, x) is the share that a node sends to its input x. The others go with a tensor:
WHOLE = "whole"  # its whole gradient, before that is passed on;
DATA = "data"  # the answer for it, before the penalty is added,
TOTAL = "total"  # and after;
LAYOUT = "layout"  # and last of all, its shape.

# hook(the right value, the gradients so far, the mistake's number θ) -> the wrong value
Hook = Callable[[Value, dict[Node, Value], float], Value]
Spot = tuple[Node | str, Node]


@dataclass(eq=False)
class Mistake:
    """One way to go wrong, at one or more places."""

    variant: str  # Mistakes of one variant are also tried at all their places at once.
    sites: tuple[Node, ...]  # What a finding points at.
    hooks: dict[Spot, Hook]
    describe: Callable[[float], list[Finding]]
    neutral: float | None = None  # If it has a number θ to be fitted, the θ that is no mistake.
    likely: Sequence[float] = ()  # Values of θ that mean something, such as 2 or N.
    witnesses: int = 0  # How many independent numbers a fitted θ has to explain.
    linear: bool = True  # Whether the gradients are linear in θ.
    vague: bool = False  # A bare factor, which gives way to a reading that names a cause.
    in_pairs: bool = True
    everywhere: bool = False
    reach: int = 0  # The given gradients that it can change.


def one(kind: str, summary: str, used: str = "", right: str = "") -> Callable[[float], list[Finding]]:
    """The description of a mistake that has no number. Its place is filled in later."""
    return lambda _: [Finding(kind, "", summary, used, right)]


def share(record: Node, i: int, g: Value, args: dict[int, Value], out: Value | None = None, fit: bool = True) -> Value:
    """What an op's own rule sends to its input i, when it is shown other values than those it had."""
    assert record.op is not None
    rule: Any = record.op.rules[i]
    values = [args.get(k, arg) for k, arg in enumerate(record.args)]
    result = rule(g, record.value if out is None else out, *values, **record.options)
    return unbroadcast(result, record.args[i]) if fit else result


class Plan(NamedTuple):
    one_pass: BackwardPass
    answers: list[Node]
    cost: float


class Replay:
    """Backward passes over one graph. Each does only the work that the wanted gradients need."""

    def __init__(self, graph: Anatomy) -> None:
        self.graph, self.seed = graph, seed_for(graph.loss.value, None)
        self.penalty = {w: strength * graph.value(w) for w, strength in graph.strength.items()}
        self.plans: dict[int, Plan] = {}
        self.work = 0.0  # Roughly in microseconds, but counted and not timed, so that results can be repeated.
        self.careful = False
        self.careful = not all(np.isfinite(g).all() for g in self.run([], [], -1).values())

    def plan(self, mask: int) -> Plan:
        """How to get the given gradients in `mask`."""
        if mask not in self.plans:
            graph = self.graph
            wanted = {t for t, reach in graph.reach.items() if reach & mask}
            nodes = [node for node in graph.nodes if node in wanted]
            cost = sum(10 + 0.003 * t.value.size for t in wanted)
            cost += sum(1e-4 * n.value.size * n.args[0].shape[-1] for n in nodes if op_of(n).product)
            answers = [t for k, t in enumerate(graph.given) if mask >> k & 1]
            one_pass = BackwardPass(graph.loss, sorted(wanted, key=lambda node: node.order))
            self.plans[mask] = Plan(one_pass, answers, cost)
        return self.plans[mask]

    def run(
        self,
        mistakes: Sequence[Mistake],
        thetas: Iterable[float],
        mask: int,
        records: dict[Node, Node] | None = None,
    ) -> dict[Node, Value]:
        """The gradients in `mask`, as someone who made these mistakes would get them.

        `records` takes the place of the graph's own, to show what rounding does.
        """
        one_pass, answers, cost = self.plan(mask)
        self.work += cost
        is_rounding, records = records is not None, records or self.graph.records
        hooks: dict[Spot, list[tuple[Hook, float]]] = defaultdict(list)
        for mistake, theta in zip(mistakes, thetas):
            for spot, hook in mistake.hooks.items():
                hooks[spot].append((hook, theta))
        hooked = {node for node, _ in hooks}
        seen: dict[Node, Value] = {}

        def through(spot: Spot, g: Value) -> Value:
            for hook, theta in hooks.get(spot, ()):
                g = hook(g, seen, theta)
            return g

        def with_mistakes(pull: Pull) -> Pull:
            def mistaken(node: Node, g: Value) -> Shares:
                if node not in records:
                    return []
                g = seen[node] = through((WHOLE, node), g)
                # An activation that was written out has a record of its own, which the pass knows nothing of.
                record = records[node]
                is_apart = record.op is not node.op or (node in hooked and node.op is take_elements)
                shares = (quick_pull if is_apart else pull)(record, g)
                if node not in hooked:
                    return shares
                merged: dict[Node, Value] = {}
                for x, part in shares:
                    merged[x] = merged[x] + part if x in merged else part
                return [(x, through((node, x), part)) for x, part in merged.items()]

            return mistaken

        # A mistake between a saturated log and its logits would be passed by, so then the pass takes the long way.
        chain = None if is_rounding else one_pass.chain
        if chain and any(t in chain and stage not in (DATA, TOTAL, LAYOUT) for stage, t in hooks):
            one_pass = copy.copy(one_pass)
            one_pass.chain = None
        grads, results = one_pass.sweep(self.seed, None, self.careful, None, with_mistakes), {}
        for t in answers:
            g = seen[t] if t in seen else through((WHOLE, t), grads[t]) if t in grads else self._untouched(t)
            g = through((DATA, t), g)
            if t in self.penalty and np.shape(g) == t.value.shape:
                g = g + self.penalty[t]
            results[t] = through((LAYOUT, t), through((TOTAL, t), g))
        return results

    def _untouched(self, t: Node) -> Value:
        """A term of the penalty is not replayed, and keeps its true gradient."""
        return self.graph.right[t] if t.op is not None and t in self.graph.right else np.zeros(t.value.shape)
