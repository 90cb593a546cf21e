"""What is special about the point at which a gradient was taken: kinks, saturation, and what it cannot show."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from .. import ops
from ..core import Node, Value
from ..notation.lettering import lettered
from .anatomy import Anatomy, op_of, recorded
from .derivatives import matched_outputs
from .replay import WHOLE, Hook, Mistake, Replay, Spot, one, share
from .report import Finding, listed
from .tolerance import Arrays, largest

SIDES = ((1,), (-1,), (1, -1))  # The slope on one side, on the other, and their mean.
LARGEST_EPSILON = 1e-6  # That people add to a probability.


def conventions(graph: Anatomy) -> Iterator[tuple[tuple[Mistake, ...], str]]:
    """The other slopes that may be chosen where an input sits exactly on a kink, each with a note."""
    bent = defaultdict(list)
    for node, record in graph.records.items():
        if np.any(_on_kink(record)):
            bent[op_of(record)].append(node)
    kinds = list(bent)[:3]
    for choice in itertools.product(((), *SIDES), repeat=len(kinds)):
        hooks: dict[Spot, Hook] = {
            (node, x): partial(_from_sides, graph.records[node], node, x, sides)
            for op, sides in zip(kinds, choice)
            for node in bent[op] * bool(sides)
            for x in recorded(graph.records[node])
        }
        if hooks:
            slopes = [
                f"the slope of {op.name} at a tie" if op.selecting else f"{op.name}′(0)"
                for op, sides in zip(kinds, choice)
                if sides
            ]
            note = f"An input sits exactly on a kink, and {listed(slopes)} is a convention. Yours is not the tape's, "
            yield (Mistake("", (), hooks, one("", "")),), note + "and is just as valid."


def _on_kink(record: Node) -> Value:
    """For each element of the first input: 0 if it is on no kink, or else the direction that counts as side 1."""
    kink = op_of(record).kink
    return np.zeros(()) if kink is None else kink(*record.args, **record.options)


def _from_sides(
    record: Node, node: Node, x: Node, sides: tuple[int, ...], right: Value, seen: Arrays, _: float
) -> Value:
    first, kink, shares = np.asarray(record.args[0], node.value.dtype), _on_kink(record), []
    for side in sides:
        if not op_of(record).elementwise:  # The first or the last of the tied elements takes all.
            axis = record.options["axis"]
            rank = np.where(kink, side * np.arange(first.size).reshape(first.shape), -np.inf)
            wins = rank == rank.max(axis=axis, keepdims=True)
            shares.append(np.where(kink, right * wins * kink.sum(axis=axis, keepdims=True), right))
        else:
            moved = np.where(kink, first + side * np.abs(np.spacing(first)) * kink, first)[()]
            inputs = [i for i, y in enumerate(record.parents) if y is x]
            shares.append(np.sum([share(record, i, seen[node], {0: moved}) for i in inputs], axis=0))
    return np.mean(shares, axis=0)


def is_saturated(graph: Anatomy, theirs: Arrays, error: float) -> float | None:
    """The least probability that the loss's derivative divides by, if an ε beside it could give such an error."""
    for _, link, y, d, _ in matched_outputs(graph):
        least = float(np.min([*y[d > 0], *(1 - y[d < 1] if link == "sigmoid" else ())], initial=1))
        if np.isin(y, (0, 1)).any() and not all(np.isfinite(g).all() for g in theirs.values()):
            least = 0.0
        if link != "identity" and least < 1e-2 and least * min(error, 1) < LARGEST_EPSILON:
            return least
    return None


def saturation(replay: Replay, theirs: Arrays) -> Finding | None:
    """A finding, if right algebra gives the user's numbers once it has an ε, a clip or 0 / 0 in it."""
    graph = replay.graph
    if any(g.shape != t.value.shape for t, g in theirs.items()):
        return None

    def gap(grads: Arrays) -> float:
        return max(largest(np.asarray(g - grads[t])) for t, g in theirs.items())

    for top, link, y, d, c in matched_outputs(graph):
        hooks: list[Hook] = [partial(_instead, c * delta) for delta in _spoilt(link, y, d)]
        runs = (replay.run([Mistake("", (), {(WHOLE, top): hook}, one("", ""))], [0.0], -1) for hook in hooks)
        if all(np.isfinite(g).all() for g in theirs.values()):
            fits = any(gap(run) <= 0.1 * gap(graph.right) for run in runs)
        else:
            fits = link != "identity" and bool(np.isin(y, (0, 1)).any())
        if fits:
            text = (
                f"The {link} is saturated: {graph.label(top)} reaches {largest(np.asarray(graph.value(top))):.3g} "
                "in size, so an output is almost 0 or 1. A formula that divides by it, adds an ε or clips goes wrong "
                f"there even if its algebra is right. Use {lettered('δ = y − d')}, or scale the inputs."
            )
            return Finding("saturated", graph.where(top), text)
    return None


def _instead(delta: Value, right: Value, *_: object) -> Value:
    return delta.astype(right.dtype)


def _spoilt(link: str, y: Value, d: Value) -> Iterator[Value]:
    """δ by the long way, through ∂E/∂y, with each ε that people add to a probability or clip it at."""
    epsilons = [*10.0 ** -np.arange(6, 17), np.finfo(np.float32).eps, np.finfo(float).eps, 1e-20, 1e-30, 1e-300]
    for epsilon, guard in itertools.product(epsilons, (np.add, np.maximum)):
        slope = -d / guard(y, epsilon)
        if link == "sigmoid":
            yield (slope + (1 - d) / guard(1 - y, epsilon)) * y * (1 - y)
        for axis in range(y.ndim) if link == "softmax" else ():
            if np.allclose(y.sum(axis=axis), 1, atol=1e-4):
                yield y * (slope - (slope * y).sum(axis=axis, keepdims=True))


def blind_spots(graph: Anatomy) -> str:
    spots = list(_hidden_here(graph))
    return f"These numbers cannot show {'; nor '.join(spots)}." if spots else ""


def _hidden_here(graph: Anatomy) -> Iterator[str]:
    """The mistakes that would leave no trace at this point."""
    if graph.layers and graph.samples == 1:
        yield "a mistake in the mean over a batch, since there is one sample"
    if graph.layers and graph.samples == 2:
        yield "a missing 1/N that a stray ½ makes up for, since there are two samples"
    if any(
        layer.bias in graph.given and not np.any(graph.value(layer.bias))
        for layer in graph.layers
        if layer.bias is not None
    ):
        yield "a bias that is left out or penalised, since a bias is all zeros"
    inputs = [(graph.records[z].op, graph.records[z].args[0]) for z in graph.activations]
    if any(op in (ops.tanh, ops.sigmoid) and largest(np.asarray(u)) < 0.02 for op, u in inputs):
        yield "much about an activation's derivative, since its inputs are all close to 0"
    if any(op is ops.relu and np.all(u > 0) for op, u in inputs):
        yield "a missing ReLU mask, since every unit is active"
    if zeros := [graph.label(t) for t in graph.given if not np.any(graph.right[t])]:
        yield f"much about {listed(zeros)}, where the gradient is all zeros"
