"""How far right numbers may be from the tape's: by their own last digit, and by what rounding carries along."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core import Node, Value
from .anatomy import op_of
from .replay import WHOLE, Hook, Mistake, Replay, Spot, one, share

Arrays = dict[Node, Value]
Limits = Mapping[Node, Value | float]
Blur = Callable[[Value], Value]

SMALL_GRAPH = 5000  # In the units of `Replay.work`.
FEW = 16  # As many numbers as someone works out by hand.
MOST_CARRIED = 0.05  # Of the whole gradient. Nobody works on with steps that lose more.


class Tolerance(NamedTuple):
    own: Limits  # The difference that the last digit of each number allows.
    carried: Limits  # The most that rounding on the way can add up to. Anything further off is wrong.
    digits: str = ""  # Such as "4 decimals", for numbers from paper.


def largest(x: Value) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def tolerance_for(replay: Replay, theirs: Arrays, single: bool) -> Tolerance:
    """`single` says that float32 was used."""
    right, rng, whole = replay.run([], [], -1), np.random.default_rng(0), max(map(largest, theirs.values()))

    def jittered(x: Value) -> Value:
        return x * (1 + 1e-7 * rng.uniform(-1, 1, np.shape(x)))

    # What rounding the values in their 7th digit does here. It is large beside a gradient that nearly cancels.
    runs, tight, loose = [_blurred(replay, jittered, jittered) for _ in range(2)], {}, {}
    for t, g in theirs.items():
        own, noise = largest(g), max(largest(np.asarray(run[t] - right[t])) for run in runs)
        tight[t] = 1e-10 * own + 1e-14 * whole + 1e-7 * noise + 1e-300
        # A small array is judged by the whole gradient, but not so loosely that a vanishing one always passes.
        is_zero = largest(np.asarray(right[t])) <= 1e-13 * whole
        loose[t] = 2e-5 * own + min(1e-6 * whole, np.inf if is_zero else 1e-2 * own) + 8 * noise + 1e-300
    return _on_paper(replay, theirs, right, loose, single) or Tolerance(loose if single else tight, loose)


def _on_paper(replay: Replay, theirs: Arrays, right: Arrays, loose: Limits, single: bool) -> Tolerance | None:
    """The tolerance, if the numbers were rounded to some decimals or to some significant figures."""
    numbers = np.concatenate([g[np.isfinite(g) & (g != 0)] for g in theirs.values()])
    decimals, figures = _decimals(numbers, single), _decimals(numbers / _magnitude(numbers), single)
    if sum(g.size for g in theirs.values()) <= FEW and not any(map(np.any, theirs.values())):
        decimals = 2  # They may be 0.00.
    if decimals is None and figures is None:
        return None
    if all(g.shape == t.value.shape and np.all(np.abs(g - right[t]) <= loose[t]) for t, g in theirs.items()):
        return Tolerance(loose, loose)  # There are plenty of digits, or a short number such as 0.25 is exact.
    # A mistake that gives 0.5000 is a better reading of 0.5 than that it is short for 0.46.
    places, rng = 4 if decimals in (0, 1) else decimals, np.random.default_rng(0)
    unit, fraction = 0.0 if places is None else 10.0**-places, 10.0**-figures if figures and figures > 1 else 0.0
    by_figures = not unit or np.sum(fraction * _magnitude(numbers) > 2 * unit) > 0.2 * numbers.size
    own = {t: loose[t] + 0.501 * np.maximum(unit, fraction * _magnitude(g)) for t, g in theirs.items()}

    def rounded(fewer: int, chance: float, spread: float, x: Value) -> Value:
        step = 10.0**-fewer if fewer else (fraction or 0.1) * _magnitude(x) if by_figures else unit
        is_inexact = np.abs(x / step - np.round(x / step)) > 1e-6
        near = np.round(x / step + is_inexact * rng.uniform(-spread, spread, np.shape(x))) * step
        return near if rng.random() < chance else x

    # Work it as people do, rounding all steps or some. One op may be several steps, which can leave it a unit off.
    routes = [(1, 0, 1), (1, 0, 0), (0, 0, 1), *[(0.7, 0, 0.7)] * 5, *[(1, 0.7, 0.7)] * 16]
    is_small, runs = replay.plan(-1).cost < SMALL_GRAPH, []
    for fewer in (0, *range(2, min(decimals or 0, 5))) if is_small else (0,):
        for forward, spread, backward in routes[: 2 if not is_small else 8 if fewer else None]:
            run = _blurred(replay, partial(rounded, fewer, forward, spread), partial(rounded, fewer, backward, 1e-6))
            # Steps with fewer digits than the answer would excuse too much, unless they give that very answer.
            fits = (g.shape == t.value.shape and np.all(np.abs(run[t] - g) <= own[t]) for t, g in theirs.items())
            runs += [run] * (not fewer or all(fits))
    carried, most = {}, max(MOST_CARRIED * largest(numbers), 2 * unit)
    for t, g in theirs.items():
        moved = min(1.2 * max(largest(np.asarray(run[t] - right[t])) for run in runs), most)
        short = 0.501 * 10.0 ** -max(_decimals(g[g != 0], single) or decimals, min(decimals, 2)) if decimals else 0
        carried[t] = np.maximum(own[t] + moved, loose[t] + short)  # One array may have fewer decimals than the rest.
    count, word = ((figures or 0) + 1, "significant figure") if by_figures else (decimals, "decimal")
    return Tolerance(own, carried, f"{count} {word}{'s' * (count != 1)}")


def _magnitude(x: Value) -> Value:
    """The power of ten of each leading digit."""
    return 10.0 ** np.floor(np.log10(np.abs(np.nan_to_num(x, posinf=0, neginf=0)) + 1e-300))  # type: ignore[no-any-return]


def _decimals(numbers: Value, single: bool) -> int | None:
    """To how many decimals the numbers have been rounded, if they have been."""
    for places in range(11 if numbers.size else 0):
        parts, slack = (numbers[:64], numbers), 1.2e-7 if single else 1e-14
        if not any(np.any(np.abs(part - part.round(places)) > slack * np.abs(part)) for part in parts):
            return places
    return None


def _blurred(replay: Replay, forward: Blur, backward: Blur) -> Arrays:
    """The gradients when every value on the way is blurred, each f′ included."""
    graph, saturated = replay.graph, replay.plan(-1).one_pass.chain or {}
    # Stay on this side of a kink, and of 0 or 1.
    records = graph.records | {
        node: record
        for node, record in graph.rerun({}, forward).items()
        if not (op_of(record).selecting or op_of(record).kink or node in saturated)
    }

    def by_slope(node: Node, _: Value, seen: Arrays, __: float) -> Value:
        return seen[node] * backward(share(records[node], 0, np.ones_like(node.value)[()], {}))

    hooks: dict[Spot, Hook] = {(WHOLE, node): lambda g, *_: backward(g) for node in graph.nodes}
    for node in graph.activations:
        if op_of(records[node]).elementwise and node not in saturated and not saturated.keys() & {*node.parents}:
            hooks[node, records[node].parents[0]] = partial(by_slope, node)
    return replay.run([Mistake("", (), hooks, one("", ""))], [0.0], -1, records)
