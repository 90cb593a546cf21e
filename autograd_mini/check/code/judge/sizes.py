"""The same problem at other sizes. Most false repairs lean on two sizes that happen to be equal.

Nothing says which axes belong together, so they are grown on trial: a set belongs together if the loss still runs.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import chain, combinations, islice
from typing import NamedTuple

import numpy as np

from ....core import Value
from ..run.state import Path, Snapshot, get, leaves, like, put

MOST_TRIALS = 200  # For one size.
MOST_AXES = 200
FEW_SAMPLES = 11
LARGEST_DOUBLED = 64


class Axis(NamedTuple):
    """An axis of an array or, with `number` None, an integer that may be a size."""

    path: Path
    number: int | None


Growth = dict[Axis, int]  # The new lengths.


class Resizing(NamedTuple):
    """Any of `ways` may be the one that the code means: an integer may be the size, or equal it by chance."""

    ways: list[Snapshot]
    axes: frozenset[Axis]
    old: int
    new: int


class Resizer:
    def __init__(self, point: Snapshot, parameters: Collection[Path]) -> None:
        self._point, self._values = point, leaves(point.state)
        self._own = {id(self._values[path]) for path in parameters if np.ndim(self._values[path])}
        self.groups: dict[int, list[Axis]] = defaultdict(list)
        self._integers: dict[int, list[Axis]] = defaultdict(list)
        for path, value in {id(x) if np.ndim(x) else p: (p, x) for p, x in reversed(self._values.items())}.values():
            for number, n in enumerate(np.shape(value)):
                self.groups[n].insert(0, Axis(path, number))
            if isinstance(value, int | np.integer):
                self._integers[int(value)].append(Axis(path, None))
            elif isinstance(value, list) and len(value) < 10 and all(isinstance(n, int) for n in value):
                for k, n in enumerate(value):
                    self._integers[n].append(Axis((*path, k), None))
        is_tangled = self._own & {*point.views} or sum(map(len, self.groups.values())) > MOST_AXES
        # An axis of length 1 is often part of the layout, as in a column vector.
        self.groups = {n: axes for n, axes in self.groups.items() if n > 1 and not is_tangled}

    def has_parameter(self, axes: Collection[Axis]) -> bool:
        return any(id(self._values.get(axis.path)) in self._own for axis in axes)

    def resizings(self, runs: Callable[[Snapshot], bool], only_data: bool = False) -> Iterator[Resizing]:
        for n, axes in self.groups.items():
            if only_data and all(self.has_parameter([axis]) for axis in axes):
                continue
            trials = ((new, growth) for new in self._new_sizes(n) for growth in self._with_related(n, new))
            whole = next((found for new, growth in trials if (found := self._tried(growth, n, new, runs))), None)
            parts = list(self._parts(n, whole.new if whole else self._new_sizes(n)[0], runs))
            yield from parts
            if whole and sum(len(part.axes) for part in parts) < len(whole.axes):
                yield whole

    def smaller(self, runs: Callable[[Snapshot], bool]) -> Iterator[Snapshot]:
        """The point with a few samples in the place of many."""
        few = next(n for n in range(FEW_SAMPLES, 1000) if n not in self.groups)
        many = {n: axes for n, axes in self.groups.items() if n > 3 * few and not self.has_parameter(axes)}
        if many and (
            found := self._tried({axis: few for axes in many.values() for axis in axes}, max(many), few, runs)
        ):
            yield from found.ways

    def _new_sizes(self, n: int) -> list[int]:
        free = next(m for m in range(n + 1, n + 100) if m not in self.groups)
        return [free, 2 * n][: 1 + (n <= LARGEST_DOUBLED and 2 * n != free)]

    def _with_related(self, n: int, new: int) -> Iterator[Growth]:
        """The size alone, then with those that may be made from it: an LSTM's 4·H, or H + D."""
        alone = {n: new}
        multiples = [{m: m // n * new} for m in self.groups if m > n and m % n == 0]
        sums = [{m: m + new - n} for m in self.groups if m - n in self.groups]
        choices = chain.from_iterable(combinations(multiples + sums, count) for count in range(3))
        for choice in islice(choices, 12):
            sizes = {old: size for part in (alone, *choice) for old, size in part.items()}
            yield {axis: size for old, size in sizes.items() for axis in self.groups[old]}

    def _parts(self, n: int, new: int, runs: Callable[[Snapshot], bool]) -> Iterator[Resizing]:
        """The axes of one length, in the smallest sets that can grow apart from the others."""
        # The samples' axis comes first: few arrays have it, and it is the one that most false repairs lean on.
        left = sorted(self.groups[n], key=lambda axis: (self.has_parameter([axis]), axis.number))
        budget = MOST_TRIALS
        while left and budget > 0:
            first = left.pop(0)
            sets = chain.from_iterable(combinations(left, k) for k in range(len(left) + 1))
            for chosen in islice(sets, max(budget // 2, 1)):
                budget -= 1
                if part := self._tried(dict.fromkeys([first, *chosen], new), n, new, runs):
                    yield part
                    left = [axis for axis in left if axis not in chosen]
                    break

    def _tried(self, growth: Growth, n: int, new: int, runs: Callable[[Snapshot], bool]) -> Resizing | None:
        sizes = {np.shape(self._values[axis.path])[axis.number or 0]: size for axis, size in growth.items()}
        integers = {axis: size for old, size in sizes.items() for axis in self._integers[old]}
        choices = [{}, integers, *({axis: size} for axis, size in integers.items() if 1 < len(integers) < 5)]
        ways = [way for choice in choices[: 1 + bool(integers) * 5] if runs(way := self._grown(growth | choice))]
        return Resizing(ways, frozenset(growth), n, new) if ways else None

    def _grown(self, growth: Growth) -> Snapshot:
        rng, arrays = np.random.default_rng(0), dict[Path, Value]()
        for (path, number), size in growth.items():
            if number is not None:
                is_parameter = id(self._values[path]) in self._own
                arrays[path] = _with_length(
                    arrays.get(path, np.asarray(self._values[path])), number, size, is_parameter, rng
                )
        instead = {id(self._values[path]): like(self._values[path], array) for path, array in arrays.items()}
        state = Snapshot(self._point.state).fresh(instead) if self._point.shared else self._point.fresh(instead)
        for (path, number), size in growth.items():
            if number is None and isinstance(get(state, path), int | np.integer):
                put(state, path, size)
        return Snapshot(state, self._point.shared)


def _with_length(array: Value, axis: int, size: int, is_parameter: bool, rng: np.random.Generator) -> Value:
    """Data is repeated, so that labels stay labels. A one-hot row gets zeros, and so stays one."""
    if size < array.shape[axis]:
        return np.take(array, np.arange(size), axis)
    added = np.take(array, np.arange(size - array.shape[axis]), axis, mode="wrap")
    if is_parameter:
        added = added * rng.uniform(0.5, 1.5, added.shape)
    elif np.allclose(array.sum(axis), 1) and np.all(array >= 0):
        added = np.zeros_like(added)
    return np.concatenate([array, added], axis)
