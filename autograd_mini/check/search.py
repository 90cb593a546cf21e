"""Find the mistakes that, put into the backward pass, give the user's numbers."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core import Node, Value
from . import derivatives, factors, products
from .anatomy import Anatomy
from .products import squeezed
from .replay import WHOLE, Mistake, Replay
from .tolerance import Arrays, Limits, largest

SAMPLE = 256  # While fitting, a large array is compared at this many places. A fit is then confirmed at all.
SINGLES_BUDGET, PAIRS_BUDGET = 3e6, 6e5  # In the units of `Replay.work`.
ENOUGH_DIGITS = 5  # Fewer are easily matched by chance, and by some pair of mistakes nearly always.
COARSE = 0.03  # Of the whole gradient. So much rounding could hide a mistake of any kind.
RIVAL_ROUNDING = 1.5  # In tolerances. Those were found from right work, and wrong work rounds in its own way.
MOST_STARTS = 6  # How many readings of the layers above are each followed further down.


class Reading(NamedTuple):
    """Mistakes that together give the user's numbers."""

    mistakes: tuple[Mistake, ...]
    thetas: tuple[float, ...]
    error: float  # In units of the tolerance.
    free: int  # How many of the θ are arbitrary numbers.


def catalogue(graph: Anatomy, theirs: Arrays) -> list[Mistake]:
    """Every mistake that this graph allows, at each place and at all places at once.

    Those that replace a share come before those that scale one, which is the order they act in as a pair.
    """
    singles = [
        *derivatives.at_the_output(graph),
        *derivatives.in_activations(graph),
        *products.in_layers(graph, {t: g.shape for t, g in theirs.items()}),
        *products.in_fan_out(graph),
        *factors.in_factors(graph),
        *factors.in_the_penalty(graph),
        *factors.in_the_update(graph),
    ]
    variants = defaultdict(list)
    for mistake in singles:
        passed_on = [t for stage, t in mistake.hooks if isinstance(stage, Node) or stage == WHOLE]
        mistake.reach = graph.bits(passed_on) or sum(1 << graph.given[t] for t in mistake.sites if t in theirs)
        if mistake.variant and mistake.reach:
            variants[mistake.variant].append(mistake)
    repeated = []
    for same in variants.values():
        # The output layer is often written apart from the loop over the others.
        hidden = [m for m in same if graph.depth.get(m.sites[0])]
        repeated += [_together(part) for part in dict.fromkeys(map(tuple, (same, hidden))) if len(part) > 1]
    return sorted((m for m in singles + repeated if m.reach), key=lambda m: m.neutral is not None)


def _together(same: tuple[Mistake, ...]) -> Mistake:
    merged = replace(max(same, key=lambda m: m.sites[0].order), sites=(), hooks={}, witnesses=0, linear=False)
    for mistake in same:
        merged.sites += mistake.sites
        merged.hooks |= mistake.hooks
        merged.witnesses += mistake.witnesses
        merged.reach |= mistake.reach
    return merged


class Search:
    """Compares replays with the user's arrays, to one tolerance. Sets of arrays are masks, as in `Anatomy.reach`."""

    def __init__(self, replay: Replay, theirs: Arrays, limits: Limits, on_paper: bool) -> None:
        self.replay, self.graph, self.theirs, self.on_paper = replay, replay.graph, theirs, on_paper
        self.allowed = {t: np.broadcast_to(limits[t], g.shape).ravel() for t, g in theirs.items()}
        self.wrong = self.outliers = self.clear = 0
        self.gave_up = False
        self.samples: dict[Node, Value | slice] = {}
        self.fitted: dict[tuple[Mistake, int], bool] = {}
        for k, (t, g) in enumerate(theirs.items()):
            right = self.graph.right.get(t, np.zeros(t.value.shape))
            gap = (
                np.abs(g - right).ravel() / self.allowed[t] if g.shape == t.value.shape else np.full(g.size + 1, np.inf)
            )
            self.wrong |= (not np.all(gap <= 1)) << k
            self.outliers += int(np.count_nonzero(gap > 1))
            self.clear += int(np.count_nonzero(gap > 4))
            self.samples[t] = slice(None)
            if g.size > SAMPLE:
                self.samples[t] = np.argpartition(-np.abs(g).ravel(), SAMPLE)[:SAMPLE]
        levels: dict[int, int] = defaultdict(int)
        for k, t in enumerate(theirs):
            levels[self.graph.depth.get(t, 0)] |= 1 << k
        self.levels = [levels[depth] for depth in sorted(levels)]
        self.everything = (1 << len(theirs)) - 1

    def set_aside(self, mask: int) -> None:
        """Look for readings of the other arrays only."""
        self.wrong &= ~mask
        self.everything &= ~mask

    def is_coarse(self, slack: float) -> bool:
        """Whether so much rounding is a fair part of the gradient."""
        return self.on_paper and slack > COARSE * max(map(largest, self.theirs.values()))

    def digits(self) -> int:
        """How many significant digits the wrong arrays have, or a part of them if that is plenty."""
        arrays = [g for k, g in enumerate(self.theirs.values()) if self.wrong >> k & 1]
        numbers = {abs(x) for g in arrays for x in g[g != 0][:16]}
        return sum(len(f"{x:.6e}".partition("e")[0].replace(".", "").rstrip("0")) for x in numbers)

    def readings(self, mistakes: list[Mistake], pairs: bool) -> list[Reading]:
        """The simplest readings that fit: single mistakes, and failing that, pairs."""
        limit = self.replay.work + SINGLES_BUDGET
        found = self._among([(m,) for m in mistakes if not self.wrong & ~m.reach], limit)
        if pairs and not found and self.digits() >= ENOUGH_DIGITS:
            limit = self.replay.work + min(max(PAIRS_BUDGET, 500 * self.replay.plan(-1).cost), SINGLES_BUDGET)
            found = self._among(self._pairs([m for m in mistakes if m.in_pairs and m.reach & self.wrong]), limit)
        return self._best(found)

    def _best(self, found: list[Reading]) -> list[Reading]:
        best = min((reading.error for reading in found), default=0)
        # Rounded numbers may come out close to one reading by luck.
        found = [r for r in found if r.error <= max(30 * best, 0.05) or (self.on_paper and best > 1e-6)]
        if self.is_coarse(max(map(largest, self.allowed.values()))):  # Some number would fit any mistake.
            found = [reading for reading in found if not reading.free]
        fewest = min((reading.free for reading in found), default=0)
        return [reading for reading in found if reading.free == fewest]

    def rivals(self, mistakes: list[Mistake]) -> list[Arrays]:
        """What the mistakes give that would fit the numbers too. Of all factors, only a sign and a 2 are tried."""
        limit, found = self.replay.work + SINGLES_BUDGET, []
        for mistake in mistakes:
            for theta in [0.0] if mistake.neutral is None else [-1.0, 2.0] * mistake.vague:
                if self.replay.work < limit and self.error((mistake,), np.array([theta])) <= RIVAL_ROUNDING:
                    found.append(self.replay.run((mistake,), [theta], -1))
        return found

    def layer_by_layer(self, mistakes: list[Mistake]) -> tuple[list[Reading], int]:
        """Readings with at most one new mistake a layer, from the top down, and the arrays that they account for.

        A layer that nothing explains is passed over, so that it does not hide a known mistake in another.
        """
        limit, part, covered = self.replay.work + PAIRS_BUDGET, copy.copy(self), 0
        readings: list[Reading] = []
        for level in (level & self.everything for level in self.levels):
            part.everything, part.wrong = covered | level, self.wrong & level
            starts = [reading.mistakes for reading in readings[:MOST_STARTS]]
            if not level or not (starts or part.wrong):
                covered |= level
                continue
            found = part._among(starts, limit)
            if not found and part.digits() >= ENOUGH_DIGITS:
                new = [m for m in mistakes if m.reach & level and not m.reach & covered and not m.everywhere]
                longer = (sorted((*start, m), key=mistakes.index) for start in starts or [()] for m in new)
                found = part._among(map(tuple, longer), limit)
            # An arbitrary factor on one layer is no cause: it may well have come from another.
            found = self._best([r for r in found if not r.free or not any(m.vague for m in r.mistakes)])
            if found:
                readings = sorted(found, key=lambda r: sum(m.reach.bit_count() for m in r.mistakes))
                covered |= level
        return readings, covered

    def _pairs(self, mistakes: list[Mistake]) -> Iterator[tuple[Mistake, ...]]:
        """Pairs in which each explains, alone, the arrays that the other cannot reach. The cheapest go first."""
        by_reach = defaultdict(list)
        for mistake in mistakes:
            by_reach[mistake.reach].append(mistake)
        order = {mistake: i for i, mistake in enumerate(mistakes)}
        masks = [(a, b) for a, b in itertools.combinations_with_replacement(by_reach, 2) if not self.wrong & ~(a | b)]
        for a, b in sorted(masks, key=lambda pair: pair[0] == pair[1]):
            firsts = [m for m in by_reach[a] if self._explains(m, a & ~b)]
            seconds = [m for m in by_reach[b] if firsts and self._explains(m, b & ~a)]
            found = itertools.combinations(firsts, 2) if a == b else itertools.product(firsts, seconds)
            for pair in sorted(found, key=lambda pair: not any(m.everywhere for m in pair)):
                if (
                    pair[1].neutral is not None
                    or pair[0].neutral is not None
                    or pair[0].hooks.keys() != pair[1].hooks.keys()
                ):
                    yield tuple(sorted(pair, key=order.__getitem__))

    def _explains(self, mistake: Mistake, mask: int) -> bool:
        mask &= self.everything
        if mask and (mistake, mask) not in self.fitted:
            self.fitted[mistake, mask] = self._fit((mistake,), mask) is not None
        return not mask or self.fitted[mistake, mask]

    def _among(self, candidates: Iterable[tuple[Mistake, ...]], limit: float) -> list[Reading]:
        found = []
        for mistakes in candidates:
            if self.replay.work > limit:
                self.gave_up = True
                break
            thetas = self._fit(mistakes, self.everything)
            if thetas is not None and (reading := self._confirmed(mistakes, thetas)) is not None:
                found.append(reading)
        return found

    def _residual(self, mistakes: tuple[Mistake, ...], thetas: Value, mask: int, sample: bool = True) -> Value | None:
        """The differences from the user's arrays, in units of the tolerance. None if the shapes differ."""
        try:
            results = self.replay.run(mistakes, thetas, mask)
        except ValueError:  # With this mistake, the user's code would have stopped at a shape error.
            return None
        parts = []
        for t, g in results.items():
            theirs, at = self.theirs[t], self.samples[t] if sample else slice(None)
            if g.shape != theirs.shape and squeezed(g.shape) != squeezed(theirs.shape):
                return None
            parts.append((g.ravel()[at] - theirs.ravel()[at]) / self.allowed[t][at])
        residual = np.concatenate(parts)
        return residual if np.isfinite(residual).all() else None

    def _fit(self, mistakes: tuple[Mistake, ...], mask: int) -> Value | None:
        """The θ with which these mistakes give the arrays in `mask`, or None.

        Most candidates fail at the first wrong layer, which is the cheapest to replay, so it is tried alone first.
        """
        thetas = np.array([m.neutral or 0.0 for m in mistakes])
        top = next((level & mask for level in self.levels if level & mask & self.wrong), mask)
        for part in dict.fromkeys((top, mask)):
            if (solved := self._solve(mistakes, thetas, part)) is None:
                return None
            thetas = solved
        return thetas

    def _solve(self, mistakes: tuple[Mistake, ...], thetas: Value, mask: int) -> Value | None:
        """Gauss–Newton steps, of which one is enough if the gradients are linear in θ."""
        free = [i for i, m in enumerate(mistakes) if m.neutral is not None and m.reach & mask]
        residual = self._residual(mistakes, thetas, mask)
        linear = len(free) == 1 and mistakes[free[0]].linear
        for _ in range(12 if free else 0):
            if residual is None or np.abs(residual).max(initial=0) < 1e-4:
                break
            slopes = []
            for i in free:
                nudged, h = thetas.copy(), 1.0 if linear else 1e-2 * (abs(thetas[i]) + 0.1)
                nudged[i] += h
                if (moved := self._residual(mistakes, nudged, mask)) is None:
                    return None
                slopes.append((moved - residual) / h)
            jacobian, before = np.array(slopes).T, np.linalg.norm(residual)
            step = np.linalg.lstsq(jacobian, -residual, rcond=1e-9)[0]
            hoped = residual + jacobian @ step
            if np.linalg.norm(hoped) > 0.9 * before:
                break
            thetas = thetas.copy()
            thetas[free] += step
            if linear:
                residual = hoped
                break
            residual = self._residual(mistakes, thetas, mask)
        return thetas if residual is not None and np.abs(residual).max(initial=0) <= 1 else None

    def error(self, mistakes: tuple[Mistake, ...], thetas: Value) -> float:
        residual = self._residual(mistakes, thetas, self.everything, sample=False)
        return np.inf if residual is None else float(np.abs(residual).max(initial=0))

    def _confirmed(self, mistakes: tuple[Mistake, ...], thetas: Value) -> Reading | None:
        """Round each θ to a number that means something. Any other θ must explain more numbers than itself."""
        free, needed = 0, 3 if self.on_paper else 2
        for i, mistake in enumerate(mistakes):
            if mistake.neutral is None:
                continue
            theta = thetas[i]
            likely = sorted(mistake.likely, key=lambda value: abs(value - theta))[:1]
            rounded = [] if self.on_paper and mistake.witnesses < needed else [float(f"{theta:.1g}")]
            for value in likely + rounded:
                trial = thetas.copy()
                trial[i] = value
                if value != mistake.neutral and self.error(mistakes, trial) <= 1:
                    thetas = trial
                    free += value not in likely
                    break
            else:
                free += 1
                if min(mistake.witnesses, self.clear) < needed * len(mistakes):
                    return None
            # A gradient that is simply missing is not "0 times" the right one.
            without = np.where(np.arange(len(thetas)) == i, 0, thetas)
            if mistake.vague and abs(thetas[i]) < 0.1 and (abs(thetas[i]) < 1e-9 or self.error(mistakes, without) <= 1):
                return None
        error = self.error(mistakes, thetas)
        return Reading(mistakes, tuple(map(float, thetas)), error, free) if error <= 1 else None
