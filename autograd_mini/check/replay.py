"""Run the backward pass again, with mistakes put in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import unused
from ..backward import Shares, fitted, pull_back, seed_for, sweep
from ..tensor import Tensor
from ..values import Value
from .anatomy import Anatomy, dense
from .report import Finding

# Where a hook acts. An edge (node, x) is the share that a node sends to its input x. The others go with a tensor:
WHOLE = "whole"  # its whole gradient, before that is passed on;
DATA = "data"  # the answer for it, before the penalty is added,
TOTAL = "total"  # and after;
LAYOUT = "layout"  # and last of all, its shape.

# hook(the right value, the gradients so far, the mistake's number θ) -> the wrong value
Hook = Callable[[Value, dict[Tensor, Value], float], Value]
Spot = tuple[Tensor | str, Tensor]


@dataclass(eq=False)
class Mistake:
    """One way to go wrong, at one or more places."""

    variant: str  # Mistakes of one variant are also tried at all their places at once.
    sites: tuple[Tensor, ...]  # What a finding points at.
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


def share(record: Tensor, i: int, g: Value, args: dict[int, Value], out: Value = None, fit: bool = True) -> Value:
    """What an op's own rule sends to its input i, when it is shown other values than those it had."""
    assert record._op is not None
    rule: Any = record._op.rules[i]
    values = [args.get(k, arg) for k, arg in enumerate(record._args)]
    result = rule(g, record._value if out is None else out, *values, **(record._options or {}))
    return fitted(result, record._args[i], record._op.name) if fit else result


class Replay:
    """Backward passes over one graph. Each does only the work that the wanted gradients need."""

    def __init__(self, graph: Anatomy) -> None:
        self.graph, self.seed = graph, seed_for(graph.loss, None)
        self.penalty = {w: strength * graph.value(w) for w, strength in graph.strength.items()}
        self.plans: dict[int, tuple[list[Tensor], set[Tensor], list[Tensor], float]] = {}
        self.work = 0.0  # Roughly in microseconds, but counted and not timed, so that results can be repeated.
        self.careful = False
        self.careful = not all(np.isfinite(g).all() for g in self.run([], [], -1).values())

    def plan(self, mask: int) -> tuple[list[Tensor], set[Tensor], list[Tensor], float]:
        """For the given gradients in `mask`: the nodes to visit, the tensors on the way, the answers, the cost."""
        if mask not in self.plans:
            graph = self.graph
            wanted = {t for t, reach in graph.reach.items() if reach & mask}
            nodes = [node for node in graph.nodes if node in wanted]
            cost = sum(10 + 0.003 * t.size for t in wanted)
            cost += sum(1e-4 * n.size * n._args[0].shape[-1] for n in nodes if n.op in ("linear", "matmul"))
            self.plans[mask] = nodes, wanted, [t for k, t in enumerate(graph.given) if mask >> k & 1], cost
        return self.plans[mask]

    def run(
        self,
        mistakes: Sequence[Mistake],
        thetas: Sequence[float],
        mask: int,
        records: dict[Tensor, Tensor] | None = None,
    ) -> dict[Tensor, Value]:
        """The gradients in `mask`, as someone who made these mistakes would get them."""
        nodes, wanted, answers, cost = self.plan(mask)
        self.work += cost
        records = records or self.graph.records
        hooks: dict[Spot, list[tuple[Hook, float]]] = defaultdict(list)
        for mistake, theta in zip(mistakes, thetas):
            for spot, hook in mistake.hooks.items():
                hooks[spot].append((hook, theta))
        hooked = {node for node, _ in hooks}
        seen: dict[Tensor, Value] = {}
        careful = unused.careful(wanted, False) if self.careful else None

        def through(spot: Spot, g: Value) -> Value:
            for hook, theta in hooks.get(spot, ()):
                g = hook(g, seen, theta)
            return g

        def pull(node: Tensor, g: Value) -> Shares:
            g = seen[node] = through((WHOLE, node), g)
            shares = careful(records[node], g) if careful else pull_back(records[node], g, wanted)
            if node not in hooked:
                return shares
            merged: dict[Tensor, Value] = {}
            for x, part in shares:
                merged[x] = merged[x] + dense(part) if x in merged else dense(part)
            return [(x, through((node, x), part)) for x, part in merged.items()]

        grads, results = sweep(nodes, self.graph.loss, self.seed, pull), {}
        for t in answers:
            g = seen[t] if t in seen else through((WHOLE, t), grads[t]) if t in grads else self._untouched(t)
            g = through((DATA, t), g)
            if t in self.penalty and np.shape(g) == t.shape:
                g = g + self.penalty[t]
            results[t] = through((LAYOUT, t), through((TOTAL, t), g))
        return results

    def _untouched(self, t: Tensor) -> Value:
        """A term of the penalty is not replayed, and keeps its true gradient."""
        return self.graph.right[t] if t.op is not None and t in self.graph.right else np.zeros(t.shape)
