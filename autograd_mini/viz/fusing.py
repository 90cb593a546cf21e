"""Show the log of a saturated probability as one step from its logits, such as log(1 − σ(z)).

Step by step it would read "1 − 1 = 0, and log 0 = −40". If anything else uses the probability, it needs a card with
its whole gradient, and the steps are shown all the same.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import Node, Op, Pull, Value
from ..notation import formulas
from ..notation.symbols import Symbol, call, named, symbol
from ..ops.probabilities import Probability, probability_of
from ..ops.values import is_bare
from ..safety import saturation
from ..safety.passes import BackwardPass

LONGEST = 12  # How many ops of a probability are written out.
type Spell = Callable[[Node], Symbol]  # The formula of a node inside the step, in terms of the step's inputs.
type Chain = dict[Node, Probability]


class Fused(Op):
    """Several nodes shown as one step. Its `forward` takes only symbols, and its rule only numbers."""


def fused_steps(nodes: Sequence[Node], shown: Sequence[Node | None]) -> dict[Node, Node]:
    """The nodes to replace, each with one from the logits. Those in `shown` must keep their cards."""
    saturated = saturation.probabilities_behind(filter(saturation.is_saturated_log, nodes))
    if not saturated:
        return {}
    chains = {node: _chain_behind(node) for node in nodes if node.op and node.op.logarithm}
    chains = {log: chain for log, chain in chains.items() if not saturated.keys().isdisjoint(chain)}
    hidden = {node for chain in chains.values() for node in chain}
    outside = (node for node in nodes if node not in chains and (node not in hidden or (node.op and node.op.squash)))
    if not hidden.isdisjoint([*shown, *(parent for node in outside for parent in node.parents)]):
        return {}
    steps = {log: _fused_log(log, chain) for log, chain in chains.items()}
    for node in nodes:
        if (
            node.op
            and node.op.shown_as
            and not node.parents[-1].requires_grad
            and {*node.parents[:-1]} <= chains.keys()
        ):
            steps[node] = _fused_loss(node, {k: p for log in node.parents[:-1] for k, p in chains[log].items()})
    return steps


def _chain_behind(log: Node) -> Chain:
    probability = (
        log.options["exact"].probability if saturation.is_saturated_log(log) else probability_of(log.parents[0])
    )
    return {} if probability is None else saturation.chain_from([(log.parents[0], probability)])


def _fused_log(log: Node, chain: Chain) -> Node:
    assert log.op is not None
    y, kind = log.parents[0], log.op.logarithm

    def rule(g: Any, spell: Spell) -> Any:
        g = g if kind.divisor == 1 else g / np.log(symbol(round(np.exp(kind.divisor))))
        moved, squash, flips = _moved_back(g, y, chain, spell)
        u, complement = spell(squash.parents[0]), (flips + (chain[y].ends[1] + kind.shift == 0)) % 2 == 1
        return chain[squash].op.squash.formula(moved, g, spell(squash), u, complement, **squash.options)

    return _fused(log, [], chain, lambda spell: formulas.forward(log, [spell(y)]), rule)


def _fused_loss(loss: Node, chain: Chain) -> Node:
    assert loss.op is not None
    *logs, d = loss.parents
    y, shown = logs[0].parents[0], loss.op.shown_as

    def rule(g: Symbol, spell: Spell) -> Symbol:
        return _moved_back(shown.rules[0](g, None, spell(y), spell(d), **loss.options), y, chain, spell)[0]

    return _fused(loss, logs, chain, lambda spell: call(shown, loss.value, [spell(y), spell(d)], loss.options), rule)


def _fused(
    end: Node, logs: list[Node], chain: Chain, write: Callable[[Spell], Symbol], rule: Callable[[Any, Spell], Symbol]
) -> Node:
    """A node for all that lies between the logits and `end`. Its rule replays that."""
    hidden = sorted([*chain, *logs, end], key=lambda node: node.order)
    inside = set(hidden)
    given = {
        parent: x
        for node in hidden
        for parent, x in zip(node.parents, node.args)
        if parent not in inside and (not is_bare(parent) or np.ndim(x) or (logs and node is end))
    }

    def speller(symbols: tuple[Symbol, ...]) -> Spell:
        known = dict(zip(given, symbols))

        def spell(node: Node) -> Symbol:
            if node in known:
                return known[node]
            if len(chain) > LONGEST:
                return named("…", node.value)
            parts = [
                spell(x) if x in inside or x in known else symbol(value) for x, value in zip(node.parents, node.args)
            ]
            return formulas.forward(node, parts)

        return spell

    def stopping(pull: Pull) -> Pull:
        return lambda node, g: pull(node, g) if node in inside else []

    def shares(g: Value, out: Value, *values: Value) -> Any:
        if isinstance(g, Symbol):
            raise TypeError("Only the formula of this step can be printed.")
        logits = sorted((x for x in given if x.requires_grad), key=lambda node: node.order)
        grads = BackwardPass(end, logits + hidden).run(g, set(logits), watch=stopping)
        return [grads.get(x, np.zeros_like(value)[()]) for x, value in given.items()]

    assert end.op is not None
    op = Fused(
        end.op.name,
        lambda *symbols: write(speller(symbols)),  # type: ignore[arg-type]
        (shares,),
        True,
        style="spelt out",
        loss=end.op.loss,
    )
    op.formulas = (lambda g, out, *symbols: [rule(g, speller(symbols))] * len(given),)
    op.elementwise = all(node.op and node.op.elementwise for node in hidden)
    return Node(end.value, op, tuple(given), tuple(given.values()), path=end.path)


def _moved_back(g: Symbol, y: Node, chain: Chain, spell: Spell) -> tuple[Symbol, Node, int]:
    """Undo the indexing and reshaping since the sigmoid or softmax. Also that node, and how often y was flipped."""
    flips = 0
    while not (probability := chain[y]).op.squash:
        (i,) = probability.sources  # With several there is no short formula, and none is shown.
        x, move = y.parents[i], probability.op.rules[0]
        if move is not None and not probability.op.elementwise:
            g = formulas.unbroadcast_symbol(move(g, spell(y), spell(x), **y.options), x.value)
        y, flips = x, flips + probability.flipped
    return g, y, flips
