"""Cut a long tape into few enough blocks to read.

A block is a stretch of the tape, so the blocks are in order too, and no folded picture has a loop. We fold
modules first, then unnamed steps into the formulas of named ones, then the middle of whatever repeats, and
only then whatever is left in the middle.
"""

import itertools
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import Node, Value

LONGEST_PERIOD = 100
LONGEST_FORMULA = 10  # ops


@dataclass(slots=True)
class Source:
    """A leaf or a constant array, and the first and last places on the tape where it is used."""

    x: Node
    value: Value
    first: int
    last: int


@dataclass(slots=True)
class Block:
    """The records from `start` up to `stop`. It is folded if it has a title."""

    start: int
    stop: int
    title: str = ""
    path: tuple[str, ...] = ()
    kind: str = "ops"  # Or "module", or "formula" for the steps of one named result, or "layer" for one with formulas.


@dataclass
class Plan:
    blocks: list[Block]
    shown: list[Source]  # Each gets a card.
    pooled: list[Source]  # These share one.
    inside: dict[int, list[Source]]  # By the start of the block that hides them.


def sources_of(nodes: list[Node], variables: dict[int, str]) -> list[Source]:
    """What the records start from. A constant number is not among them: it is written into the formula."""
    sources: dict[int, Source] = {}
    for place, node in enumerate(nodes):
        for x, value in zip(node.parents, node.args):
            if x.op is None and not is_number(x, value, variables):
                if (source := sources.get(id(x))) is None:
                    sources[id(x)] = Source(x, value, place, place)
                else:
                    source.last = place
    return list(sources.values())


def is_number(x: Node, value: Value, variables: dict[int, str]) -> bool:
    """Whether an input is a scalar constant that nobody has named."""
    if getattr(value, "ndim", 0):
        return False
    return not (x.requires_grad or x.name or id(x) in variables)


def plan(
    nodes: list[Node],
    sources: list[Source],
    variables: dict[int, str],
    limit: int,
    keep: Node | None,
    layers: Sequence[Block] = (),
) -> Plan:
    """At most `limit` cards, with `keep` on one of them. `layers` with a title are folded in any case."""
    if len(nodes) + len(sources) <= limit and not layers:
        return Plan([Block(i, i + 1, path=node.path) for i, node in enumerate(nodes)], sources, [], {})
    folder = Folder(nodes, sources, limit - 2 * (keep is not None and keep.op is not None), keep)
    folder.fold_layers(layers)
    if len(folder.starts) + len(sources) <= limit:
        return Plan([folder.block(start) for start in folder.starts], sources, [], {})
    for depth in range(max(map(len, folder.paths)), 0, -1):
        if not folder.fits():
            folder.fold_modules(depth)
    if not folder.fits():
        folder.fold_formulas(variables)
    for ends in (max(limit // 10, 1), 1, 1, 0):
        if not folder.fits():
            folder.fold_repeats(ends)
    if not folder.fits():
        folder.fold_middle()
    return folder.finish()


class Folder:
    """The blocks so far: where each starts, and the folded ones among them."""

    def __init__(self, nodes: list[Node], sources: list[Source], limit: int, keep: Node | None) -> None:
        self.nodes, self.sources, self.limit, self.keep = nodes, sources, limit, keep
        self.starts = list(range(len(nodes)))
        self.folds: dict[int, Block] = {}
        self.paths = [node.path for node in nodes]

    def block(self, start: int) -> Block:
        return self.folds.get(start) or Block(start, start + 1, path=self.nodes[start].path)

    def fits(self) -> bool:
        return len(self.starts) <= self.limit and len(self.starts) + len(self.sort_sources()[0]) <= self.limit

    def sort_sources(self) -> tuple[list[Source], dict[int, list[Source]]]:
        """Those that need a card, and those that a fold hides: its own parameters, and inputs by the dozen."""
        shown, private = [], defaultdict(list)
        for source in self.sources:
            fold = self.folds.get(self.starts[bisect_right(self.starts, source.first) - 1])
            if fold and fold.kind in ("ops", "module") and source.last < fold.stop and source.x is not self.keep:
                private[fold.start].append(source)
            else:
                shown.append(source)
        for start, hidden in private.items():
            inputs = [source for source in hidden if not _in_model(source)]
            if len(inputs) <= 2:
                shown += inputs
                private[start] = list(filter(_in_model, hidden))
        return sorted(shown, key=lambda source: source.first), private

    def merge(self, folds: list[Block]) -> None:
        covered = np.zeros(len(self.nodes), bool)
        for fold in folds:
            covered[fold.start + 1 : fold.stop] = True
        starts = np.array(self.starts)
        self.starts = starts[~covered[starts]].tolist()
        self.folds = {start: fold for start, fold in self.folds.items() if not covered[start]}
        self.folds.update({fold.start: fold for fold in folds})

    def fold_layers(self, layers: Sequence[Block]) -> None:
        """No module is folded inside a closed layer, and none around an open one, which would close it again."""
        for layer in layers:
            path = (*layer.path, layer.title) if layer.title else ()
            self.paths[layer.start : layer.stop] = [path] * (layer.stop - layer.start)
        self.merge([layer for layer in layers if layer.title])

    def fold_modules(self, depth: int) -> None:
        folds, start = [], 0
        for path, run in itertools.groupby(path[:depth] for path in self.paths):
            stop = start + sum(1 for _ in run)
            if len(path) == depth:
                folds.append(Block(start, stop, path[-1] or "scope", path[:-1], "module"))
            start = stop
        self.merge(folds)

    def fold_formulas(self, variables: dict[int, str]) -> None:
        """Make one card of `h = tanh(w * x + b)`, if doing so everywhere is enough."""
        if len(self.starts) > LONGEST_FORMULA * self.limit:
            return
        users = defaultdict(list)
        for place, node in enumerate(self.nodes):
            for x in node.parents:
                users[id(x)].append(place)

        def is_named(node: Node) -> bool:
            return bool(node.name) or id(node) in variables or node is self.keep or len(users[id(node)]) != 1

        folds, alone = [], set(self.starts) - set(self.folds)
        for last in sorted(place for place in alone if is_named(self.nodes[place])):
            start, path = last, self.nodes[last].path
            while start - 1 in alone and last - start + 1 < LONGEST_FORMULA:
                step = self.nodes[start - 1]
                if is_named(step) or users[id(step)][0] > last or step.path != path:
                    break
                start -= 1
            if start < last:
                folds.append(Block(start, last + 1, f"{last + 1 - start} ops", path, "formula"))
        before = self.starts, self.folds
        self.merge(folds)
        if not self.fits():
            self.starts, self.folds = before

    def fold_repeats(self, ends: int) -> None:
        """Fold each stretch in which the same ops come round and round, but for `ends` rounds at either end."""
        codes: dict[Any, int] = {}
        kinds = np.array([codes.setdefault(self._kind(start), len(codes)) for start in self.starts])
        found = []
        for period in range(1, min(LONGEST_PERIOD, len(kinds) // 2) + 1):
            edges = np.flatnonzero(np.diff(kinds[period:] == kinds[:-period], prepend=False, append=False))
            firsts, lengths = edges[::2], edges[1::2] - edges[::2] + period
            for i in np.argsort(-lengths, kind="stable")[: self.limit]:
                if lengths[i] // period >= 2 * ends + 2:
                    found.append((int(lengths[i]), period, int(firsts[i])))
        folds: list[Block] = []
        claimed, bounds = np.zeros(len(kinds), bool), [*self.starts, len(self.nodes)]
        for length, period, first in sorted(found, key=lambda repeat: (-repeat[0], repeat[1])):
            if claimed[first + period : first + length - period].any():
                continue
            claimed[first : first + length] = True
            spare = min(ends, max(self.limit // (10 * period), 1))
            rounds, first = length // period - 2 * spare, first + spare * period
            start, stop = bounds[first], bounds[first + rounds * period]
            if not any(start < fold.stop and fold.start < stop for fold in folds):
                folds.append(self._repeat(self.starts[first : first + period], start, stop, rounds))
        self.merge(folds)

    def _kind(self, start: int) -> Any:
        fold = self.folds.get(start)
        return self.nodes[start].op if fold is None else (fold.stop - start, self.nodes[fold.stop - 1].op)

    def _repeat(self, body: list[int], start: int, stop: int, rounds: int) -> Block:
        first, last = self.block(start), self.block(self.starts[bisect_right(self.starts, stop - 1) - 1])
        if len(body) == 1 and first.kind in ("module", "layer"):
            what = first.title if first.title == last.title else f"{first.title} … {last.title}"
        elif len(body) <= 3 and not any(place in self.folds for place in body):
            what = ", ".join(op.name for place in body if (op := self.nodes[place].op))
        else:
            what = f"{(stop - start) // rounds:,} ops"
        return Block(start, stop, f"{what}  × {rounds:,}", common(first.path, last.path))

    def fold_middle(self) -> None:
        ends = max(self.limit // 5, 1)
        if len(self.starts) > 2 * ends + 1:
            self.merge([self._stretch(self.starts[ends], self.starts[-ends])])

    def _stretch(self, start: int, stop: int) -> Block:
        if stop == start + 1:
            return Block(start, stop, path=self.nodes[start].path)
        return Block(start, stop, f"{stop - start:,} ops", common(self.nodes[start].path, self.nodes[stop - 1].path))

    def finish(self) -> Plan:
        if self.keep is not None and self.keep.op is not None:
            place = next(i for i, node in enumerate(self.nodes) if node is self.keep)
            fold = self.block(self.starts[bisect_right(self.starts, place) - 1])
            if place + 1 < fold.stop:  # A fold shows its last result, so cut it there.
                halves = [self._stretch(fold.start, place + 1), self._stretch(place + 1, fold.stop)]
                del self.folds[fold.start]
                self.folds.update({half.start: half for half in halves if half.title})
                self.starts = sorted([*self.starts, place + 1])
        shown, inside = self.sort_sources()
        pooled: list[Source] = []
        if len(shown) > (room := max(self.limit - len(self.starts), 2)):
            shown.sort(key=lambda source: source.x is not self.keep)
            few = max(min(room - 1, self.limit // 5), 1)
            shown, pooled = shown[:few], shown[few:]
        return Plan([self.block(start) for start in self.starts], shown, pooled, inside)


def census(nodes: list[Node]) -> str:
    """The commonest ops of a fold."""
    counts = Counter(node.op for node in nodes).most_common(4)
    return ", ".join([f"{n:,} {op.name}" for op, n in counts[:3] if op is not None] + ["…"] * (len(counts) > 3))


def _in_model(source: Source) -> bool:
    return source.x.requires_grad and bool(source.x.path)


def common(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(x for x, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b)))
