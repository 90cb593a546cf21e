"""A bench runs a version of the user's code on a copy of the user's values."""

import ast
import builtins
import pickle
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np

from ....core import Value
from ...report import Edit
from .probe import NAME, Allowances, Instrument, Probe
from .quiet import guarded, silent
from .reach import Reach
from .sites import Callees, Site, sites
from .source import Lines, Piece, Splice, Unit, compiled, lines_of, unit_of
from .state import Path, Snapshot, State, fill, walk

SITES_OF_A_UNIT = 100_000
LONGEST_RUN = 30.0  # Seconds, for code as it was written.
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_one_check_at_a_time = threading.RLock()


class Program:
    """The user's code after some edits. It does not change."""

    def __init__(self, units: Sequence[Unit], files: Mapping[str, Lines], allowances: Allowances) -> None:
        self.units, self.files, self.allowances = units, files, allowances
        self._built: dict[Unit, tuple[Piece, CodeType]] = {}

    def allowing(self, allowances: Allowances) -> Program:
        new, old = Program(self.units, self.files, allowances), self.allowances
        if (
            allowances.lifted is not None
            and old.lifted is not None
            and allowances.without_epsilon == old.without_epsilon
        ):
            new._built = self._built  # Which bounds are lifted is looked up as the code runs.
        return new

    def edited(self, piece: Piece, splices: Sequence[Splice]) -> Program:
        return self.with_lines(piece.unit.file, piece.spliced(splices))

    def with_lines(self, file: str, lines: Lines) -> Program:
        new = Program(self.units, {**self.files, file: lines}, self.allowances)
        for unit, built in self._built.items():
            own = slice(unit.first - 1, unit.last)
            if new.files[unit.file][own] == self.files[unit.file][own]:
                new._built[unit] = Piece(unit, new.files[unit.file]), built[1]
        return new

    def edits_since(self, old: Program) -> list[Edit]:
        return [
            Edit(file, k + 1, before or "", after or "")
            for file, lines in self.files.items()
            for k, (before, after) in enumerate(zip(old.files[file], lines))
            if before != after
        ]

    def built(self, unit: Unit) -> tuple[Piece, CodeType]:
        if unit not in self._built:
            piece = Piece(unit, self.files[unit.file])
            tree = ast.parse(piece.text)  # One of its own, since it is rewritten.
            numbers = {site: self._first_number(unit) + k for k, site in enumerate(sites(unit.body(tree)))}
            function = Instrument(self.allowances, numbers).visit(unit.as_function(tree, piece))
            self._built[unit] = piece, compiled(function, unit.code)
        return self._built[unit]

    def _first_number(self, unit: Unit) -> int:
        return self.units.index(unit) * SITES_OF_A_UNIT

    @cached_property
    def sites(self) -> dict[int, tuple[Piece, Site]]:
        pieces = (self.built(unit)[0] for unit in self.units)
        return {
            self._first_number(piece.unit) + k: (piece, site)
            for piece in pieces
            for k, site in enumerate(sites(piece.body))
        }


class Bench:
    """`given` holds the functions to call and their arguments. `start` adds the outside variables that they use."""

    def __init__(self, given: State, units: Sequence[Unit] = ()) -> None:
        reach = Reach(given)
        self.functions, self.variables = reach.functions, reach.variables
        self.start = Snapshot(Snapshot(given | {name: x.get() for name, x in self.variables.items()}).fresh())
        self._random = _global_random()
        self._units = units
        self.probe, self._longest = Probe(), LONGEST_RUN
        self._installed: Program | None = None

    @cached_property
    def original(self) -> Program:
        files = {file: lines_of(file) for file in {f.__code__.co_filename for f in self.functions}}
        known = {unit.function: unit for unit in self._units}
        units = (known.get(f) or unit_of(f, files[f.__code__.co_filename]) for f in self.functions)
        return Program([unit for unit in units if unit], files, Allowances())

    @cached_property
    def callees(self) -> Callees:
        return Callees(self.functions, self.start.state)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Inside, the user's variables and functions are ours. Afterwards they are as they were."""
        with isolated(self.probe):
            values = [(variable, variable.get()) for variable in self.variables.values()]
            codes = [(function, function.__code__) for function in self.functions]
            try:
                yield
            finally:
                for variable, value in values:
                    variable.set(value)
                for function, code in codes:
                    function.__code__ = code
                self._installed = None

    def run[T](
        self, program: Program, point: Snapshot, action: Callable[[State], T], numbers: Mapping[Path, Value] = {}
    ) -> tuple[T, State]:
        """What the action returns on a copy of the point with these numbers in it, and the copy afterwards."""
        if program is not self._installed:
            self._installed = None
            for unit in program.units:
                unit.function.__code__ = program.built(unit)[1]
            self._installed, self.probe.lifted = program, program.allowances.lifted or ()
        state = point.fresh()
        for path, new in numbers.items():
            fill(state, path, new)
        self.expose(state)
        _set_global_random(self._random)
        self.probe.deadline = time.perf_counter() + self._longest
        with guarded():
            result = action(state)
        return result, self.current(state)

    @contextmanager
    def patience(self, seconds: float) -> Iterator[None]:
        """Inside, a run is given up after so long. An edit can make a loop endless."""
        outer, self._longest = self._longest, seconds
        try:
            yield
        finally:
            self._longest = outer

    def expose(self, state: State) -> None:
        """Point the outside variables at this state's values."""
        for name, variable in self.variables.items():
            variable.set(state[name])

    def current(self, state: State) -> State:
        """The state, with whatever the code has assigned to outside variables."""
        return state | {name: variable.get() for name, variable in self.variables.items()}

    def draws(self, program: Program, point: Snapshot, action: Callable[[State], Any]) -> bytes:
        """Where an action leaves every random generator."""
        after = self.run(program, point, action)[1]
        own = {path: value for path, value in walk(after) if isinstance(value, GENERATORS)}
        return pickle.dumps((_global_random(), [pickle.dumps(generator) for generator in own.values()]))


@contextmanager
def isolated(probe: Probe) -> Iterator[None]:
    """Inside, nothing is printed and code can reach the probe. Afterwards the random state is as it was."""
    with _one_check_at_a_time, silent():
        outer, drawn = vars(builtins).get(NAME), _global_random()
        setattr(builtins, NAME, probe)
        try:
            yield
        finally:
            _set_global_random(drawn)
            setattr(builtins, NAME, outer)
            if outer is None:
                delattr(builtins, NAME)


def _global_random() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state(legacy=False)


def _set_global_random(drawn: tuple[Any, Any]) -> None:
    random.setstate(drawn[0])
    np.random.set_state(drawn[1])
