"""How close is close enough: for float64, for float32, and for work done on paper."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core import Node, Value
from .anatomy import op_of, recorded
from .replay import WHOLE, Hook, Mistake, Replay, Spot, one, share

Arrays = dict[Node, Value]
Limits = Mapping[Node, Value | float]
Blur = Callable[[Value], Value]

SMALL_GRAPH = 5000  # In the units of `Replay.work`.
MOST_CARRIED = 0.05  # Of the whole gradient. More is put down to rounding only if rounding is seen to give it.


class Tolerance(NamedTuple):
    allowed: Limits  # The largest difference that is let pass: a number, or one for each element.
    note: str  # What to tell someone who is right only this closely.
    on_paper: bool = False


def largest(x: Value) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def ladder(replay: Replay, theirs: Arrays, single: bool) -> dict[str, Tolerance]:
    """The tolerances that may apply to these numbers, tightest first. `single` says that float32 was used.

    "exact" and "close" are for a computer's numbers. On paper they may be "rounded" at the end, "traced" to
    rounded steps, off by as much as may be "carried" on some other route, or "short" of digits.
    """
    graph, rng = replay.graph, np.random.default_rng(0)
    whole = max(map(largest, theirs.values()))
    # What rounding the values in their 7th digit does here. It is large beside a gradient that nearly cancels.
    noise = _noise(replay, lambda x: x * (1 + 1e-7 * rng.uniform(-1, 1, np.shape(x))), 2)
    tight, loose = {}, {}
    for t, g in theirs.items():
        own = largest(g)
        tight[t] = 1e-10 * own + 1e-14 * whole + 1e-7 * noise[t] + 1e-300
        # A small array is judged by the whole gradient, but not so loosely that a vanishing one always passes.
        is_zero = largest(np.asarray(graph.right.get(t, 0.0))) <= 1e-13 * whole
        loose[t] = 2e-5 * own + min(1e-6 * whole, np.inf if is_zero else 1e-2 * own) + 8 * noise[t] + 1e-300
    if single:
        steps = {"close": Tolerance(loose, "")}
    else:
        note = "The match is close but not exact, as it would be with float32, rounding or a small ε in a formula."
        steps = {"exact": Tolerance(tight, ""), "close": Tolerance(loose, note)}

    numbers = np.concatenate([np.ravel(g) for g in theirs.values()])
    numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
    decimals = _decimals(numbers, single)
    figures = _decimals(numbers / _magnitude(numbers), single)
    # A mistake that gives 0.5000 is a better reading of 0.5 than that it is short for 0.46.
    steps |= _on_paper(replay, theirs, loose, 4 if decimals in (0, 1) else decimals, figures)
    if decimals:
        widest = list(steps.values())[-1].allowed
        own_places = {t: max(_decimals(g[g != 0], single) or decimals, min(decimals, 2)) for t, g in theirs.items()}
        short = {t: np.maximum(widest[t], loose[t] + 0.501 * 10.0**-places) for t, places in own_places.items()}
        steps["short"] = Tolerance(short, "Your numbers are right up to their rounding.", True)
    return steps


def _on_paper(
    replay: Replay, theirs: Arrays, loose: Limits, decimals: int | None, figures: int | None
) -> dict[str, Tolerance]:
    """For numbers with so many decimals, or so many figures after the first."""
    whole, right, rng = max(map(largest, theirs.values())), replay.graph.right, np.random.default_rng(0)
    unit = 0.0 if decimals is None or 10.0**-decimals > whole / 2 else 10.0**-decimals
    fraction = 0.0 if figures is None or figures < 2 else 10.0**-figures
    if not unit and not fraction:
        return {}
    numbers = np.concatenate([g[np.isfinite(g) & (g != 0)] for g in theirs.values()])
    final = {t: loose[t] + 0.501 * np.maximum(unit, fraction * _magnitude(g)) for t, g in theirs.items()}
    by_figures = not unit or (figures is not None and np.mean(fraction * _magnitude(numbers) > 2 * unit) > 0.2)
    precision = f"{(figures or 0) + 1} significant figures" if by_figures else f"{decimals} decimals"

    def last_place(x: Value) -> Value | float:
        return fraction * _magnitude(x) if by_figures else unit

    def blur(x: Value) -> Value:
        is_inexact = by_figures or np.abs(x - np.round(x, decimals or 0)) > 1e-12
        return x + is_inexact * last_place(x) * rng.uniform(-0.5, 0.5, np.shape(x))

    def rounded(places: int | None, chance: float, x: Value) -> Value:
        step = last_place(x) if places is None else 10.0**-places
        near = np.round(x / step + rng.uniform(-1e-6, 1e-6)) * step  # A tie goes either way.
        # Nobody drops a whole value as 0 while keeping more digits of the others.
        return np.where((rng.random() < chance) & ((near != 0) | (places is None)), near, x)[()]

    traced, is_small = dict(final), replay.plan(-1).cost < SMALL_GRAPH
    if is_small and all(g.shape == t.value.shape for t, g in theirs.items()):
        for places in (None, *range(2, min(decimals or 0, 5))):
            always, mostly, never = (partial(rounded, places, chance) for chance in (1, 0.7, 0))
            routes: list[tuple[Blur, Blur]] = [(always, always), (always, never), (never, always)] * 2
            routes += [(mostly, mostly)] * 6
            if places is None:  # One op may be several steps on paper, which can leave it a unit off.
                routes += [(lambda x: rounded(None, 1, blur(x)), back) for back in (always, never)] * 8
            for forward, backward in routes:
                run = _blurred(replay, forward, backward, slopes=True)
                # Steps with fewer digits than the answer would excuse too much, unless they give that very answer.
                if places is None or all(np.all(np.abs(run[t] - g) <= final[t]) for t, g in theirs.items()):
                    for t, g in theirs.items():
                        traced[t] = np.fmax(traced[t], final[t] + (run[t] - right[t]) * np.sign(g - right[t]))
    noise = _noise(replay, blur, 12 if is_small else 2)
    carried = {t: np.maximum(traced[t], final[t] + min(1.5 * noise[t], MOST_CARRIED * whole)) for t in theirs}
    note = "Your numbers are right up to rounding carried from step to step."
    return {
        "rounded": Tolerance(final, f"Your numbers have {precision}, and are right up to that rounding.", True),
        "traced": Tolerance(traced, note, True),
        "carried": Tolerance(carried, note, True),
    }


def _magnitude(x: Value) -> Value:
    """The power of ten of each leading digit."""
    return 10.0 ** np.floor(np.log10(np.abs(np.nan_to_num(x, posinf=0, neginf=0)) + 1e-300))  # type: ignore[no-any-return]


def _decimals(numbers: Value, single: bool) -> int | None:
    """To how many decimals the numbers have been rounded, if they have been."""
    for places in range(11 if numbers.size else 0):
        for part in (numbers[:64], numbers):
            if np.any(np.abs(part - part.round(places)) > (1.2e-7 if single else 1e-14) * np.abs(part)):
                break
        else:
            return places
    return None


def _noise(replay: Replay, blur: Blur, runs: int) -> dict[Node, float]:
    """How far each gradient moves when every value on the way, forward and backward, is blurred."""
    exact = replay.run([], [], -1)
    noise = dict.fromkeys(exact, 0.0)
    for _ in range(runs):
        for t, g in _blurred(replay, blur, blur).items():
            noise[t] = max(noise[t], largest(np.asarray(g - exact[t])))
    return noise


def _blurred(replay: Replay, forward: Blur, backward: Blur, slopes: bool = False) -> Arrays:
    """The gradients from one such pass. With `slopes`, each f′ is a value on the way too."""
    graph = replay.graph
    values: Arrays = {}
    records, saturated = dict(graph.records), replay.plan(-1).one_pass.chain or {}
    for node, record in graph.records.items():
        op, inputs = record.op, recorded(record)
        assert op is not None
        args = [values.get(x, a) if any(x is y for y in inputs) else a for x, a in zip(record.parents, record.args)]
        out: Value = np.asarray(op.forward(*args, **record.options))
        # A value that is exactly 0 or 1, as a saturated probability is, must not be pushed beyond.
        out = out if op.routing else np.where(np.isin(record.value, (0, 1)), record.value, forward(out))
        values[node] = out.astype(node.value.dtype)[()]
        if not (op.selecting or op.kink or node in saturated):  # Stay on this side of a kink, and of 0 or 1.
            records[node] = Node(values[node], op, record.parents, tuple(args), record.options)
            records[node].order = node.order

    def by_slope(node: Node, _: Value, seen: Arrays, __: float) -> Value:
        return seen[node] * backward(share(records[node], 0, np.ones_like(node.value)[()], {}))

    hooks: dict[Spot, Hook] = {(WHOLE, node): lambda g, *_: backward(g) for node in graph.nodes}
    for node in graph.activations if slopes else ():
        if op_of(records[node]).elementwise:
            hooks[node, records[node].parents[0]] = partial(by_slope, node)
    return replay.run([Mistake("", (), hooks, one("", ""))], [0.0], -1, records)
