"""How close is close enough: for float64, for float32, and for work done on paper."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..tape import record_of
from ..tensor import Tensor
from ..values import Value
from .anatomy import recorded
from .replay import WHOLE, Mistake, Replay, one

Arrays = dict[Tensor, Value]
Blur = Callable[[Value], Value]


class Tolerance(NamedTuple):
    allowed: Arrays  # The largest difference that is let pass: a number, or one for each element.
    note: str  # What to tell someone who is right only this closely.
    on_paper: bool = False


def largest(x: Value) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=0))


def ladder(replay: Replay, theirs: Arrays, single: bool) -> list[Tolerance]:
    """The tolerances that may apply to these numbers, tightest first. `single` says that float32 was used."""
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
        steps = [Tolerance(loose, "")]
    else:
        note = "The match is close but not exact, as it would be with float32, rounding or a small ε in a formula."
        steps = [Tolerance(tight, ""), Tolerance(loose, note)]

    numbers = np.concatenate([np.ravel(g) for g in theirs.values()])
    numbers = numbers[np.isfinite(numbers) & (numbers != 0)]
    decimals = _decimals(numbers, single)
    figures = _decimals(numbers / _magnitude(numbers), single)
    if decimals is not None and decimals < 2:  # 0.5 is more likely short for 0.5000 than for 0.46.
        decimals = 4
    unit = 0.0 if decimals is None or 10.0**-decimals > whole / 2 else 10.0**-decimals
    fraction = 0.0 if figures is None or figures < 2 else 10.0**-figures
    if not unit and not fraction:
        return steps
    final = {t: loose[t] + 0.501 * np.maximum(unit, fraction * _magnitude(g)) for t, g in theirs.items()}
    by_figures = not unit or (figures is not None and np.mean(fraction * _magnitude(numbers) > 2 * unit) > 0.2)
    precision = f"{(figures or 0) + 1} significant figures" if by_figures else f"{decimals} decimals"
    steps.append(Tolerance(final, f"Your numbers have {precision}, and are right up to that rounding.", True))

    def on_paper(x: Value) -> Value:
        step = fraction * _magnitude(x) if by_figures else unit * (np.abs(x - np.round(x, decimals or 0)) > 1e-12)
        return x + step * rng.uniform(-0.5, 0.5, np.shape(x))

    carried = _noise(replay, on_paper, 12 if replay.plan(-1)[3] < 5000 else 2)
    note = f"Your numbers have {precision}, and are right up to rounding carried from step to step."
    return [*steps, Tolerance({t: final[t] + 1.5 * carried[t] for t in theirs}, note, True)]


def _magnitude(x: Value) -> Value:
    """The power of ten of each leading digit."""
    return 10.0 ** np.floor(np.log10(np.abs(np.nan_to_num(x, posinf=0, neginf=0)) + 1e-300))


def _decimals(numbers: Value, single: bool) -> int | None:
    """To how many decimals the numbers have been rounded, if they have been."""
    for places in range(11 if numbers.size else 0):
        for part in (numbers[:64], numbers):
            if np.any(np.abs(part - part.round(places)) > (1.2e-7 if single else 1e-14) * np.abs(part)):
                break
        else:
            return places
    return None


def _noise(replay: Replay, blur: Blur, runs: int) -> dict[Tensor, float]:
    """How far each gradient moves when every value on the way, forward and backward, is blurred."""
    graph, exact = replay.graph, replay.run([], [], -1)
    blurring = Mistake("", (), {(WHOLE, node): lambda g, *_: blur(g) for node in graph.nodes}, one("", ""))
    noise = dict.fromkeys(exact, 0.0)
    for _ in range(runs):
        values: Arrays = {}
        records = dict(graph.records)
        for node, record in graph.records.items():
            op, inputs = record._op, recorded(record)
            assert op is not None
            args = [
                values.get(x, a) if any(x is y for y in inputs) else a for x, a in zip(record._inputs, record._args)
            ]
            out: Value = np.asarray(op.forward(*args, **(record._options or {})))
            # A value that is exactly 0 or 1, as a saturated probability is, must not be pushed beyond.
            out = out if op.routing else np.where(np.isin(record._value, (0, 1)), record._value, blur(out))
            values[node] = out.astype(node.dtype)[()]
            if not op.selecting and op.name not in ("relu", "leaky_relu", "abs"):  # Stay on this side of a kink.
                records[node] = record_of(op, record._inputs, tuple(args), record._options, values[node], ())
        for t, g in replay.run([blurring], [0.0], -1, records).items():
            noise[t] = max(noise[t], largest(np.asarray(g - exact[t])))
    return noise
