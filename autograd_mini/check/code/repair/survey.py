"""Experiments at the sites of a program: which ones run, what they see, and which gradients each of them feeds."""

import ast
import copy
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ..judge.exam import FAILURES, Exam
from ..run.bench import Bench, Program
from ..run.probe import NAME, Allowances, Instrument
from ..run.sites import Site
from ..run.source import Piece
from ..run.state import Attribute, Path, Snapshot, children, differs

Hook = Callable[[FrameType], Any]
Variables = dict[str, Any]

LONGEST_COPIED = 2000  # Items of a list in a sample.


def code_for(text: str, piece: Piece, site: Site, allowances: Allowances) -> CodeType:
    """An expression to evaluate in the place of a site."""
    text = piece.as_compiled(text)
    text = f"{NAME}.index[{text}\n]" if site.role == "index" else f"({text}\n)"
    if allowances == Allowances() and "float32" not in text:
        return compile(text, "<edit>", "eval")
    tree = ast.increment_lineno(ast.parse(text, mode="eval"), site.node.lineno - 1)
    return compile(ast.fix_missing_locations(Instrument(allowances, {}).visit(tree)), "<edit>", "eval")


def evaluating(code: CodeType) -> Hook:
    if any(isinstance(constant, CodeType) for constant in code.co_consts):  # A comprehension sees only globals.
        return lambda frame: eval(code, frame.f_globals | dict(frame.f_locals))
    return lambda frame: eval(code, frame.f_globals, frame.f_locals)


@contextmanager
def hooked(bench: Bench, active: Container[int], hook: Hook) -> Iterator[None]:
    bench.probe.active, bench.probe.hook = active, hook
    try:
        yield
    finally:
        bench.probe.active = ()


class Tally:
    """Stands for the set of active sites, to see them run. Only the chosen runs of one site are active."""

    def __init__(self, site: int | None = None, runs: Container[int] = ()) -> None:
        self.counts = Counter[int]()
        self.latest: dict[int, int] = {}
        self._site, self._runs, self._clock = site, runs, 0

    def __contains__(self, site: Any) -> bool:
        self._clock += 1
        self.counts[site] += 1
        self.latest[site] = self._clock
        return site == self._site and self.counts[site] in self._runs


class Survey:
    """`run` runs the program once, and may fail."""

    def __init__(self, bench: Bench, program: Program, run: Callable[[], object]) -> None:
        self.bench, self.program, self._run, self.tally = bench, program, run, Tally()
        with hooked(bench, self.tally, lambda frame: None), suppress(*FAILURES):
            run()
        found = ((number, *program.sites[number]) for number in self.tally.counts)
        self.numbers = [number for number, piece, site in found if bench.callees.allow(site, piece.unit.function)]

    def as_written(self, number: int) -> Hook:
        piece, site = self.program.sites[number]
        return evaluating(code_for(piece.of(site.node), piece, site, self.program.allowances))

    def samples(self, number: int) -> list[Variables]:
        """The variables at the first run of a site, at the last, and at a few between. Arrays are read-only."""
        count, as_written, found = self.tally.counts[number], self.as_written(number), []
        runs = {1, count, *np.random.default_rng(0).permutation(count)[:3].tolist()}

        def hook(frame: FrameType) -> Any:
            outside = {v.name: v.get() for v in self.bench.variables.values() if v.holder is frame.f_globals}
            found.append(_frozen(outside | dict(frame.f_locals), {}))
            return as_written(frame)

        with hooked(self.bench, Tally(number, runs), hook), suppress(*FAILURES):
            self._run()
        return found


class Forward(Exception):
    """The site is part of the forward pass."""


def fed_by(exam: Exam, program: Program, point: Snapshot, number: int, value: Hook) -> frozenset[Path] | None:
    """The gradients that change when the value at a site is spoiled, or None if that only breaks the code."""
    role = program.sites[number][1].role
    with hooked(exam.bench, {number}, value):
        usual = exam.answer(program, point).gradients
    for step in (1, -1):
        rng = np.random.default_rng(0)
        with hooked(exam.bench, {number}, lambda frame: _spoiled(value(frame), role, step, rng)), suppress(*FAILURES):  # noqa: B023
            if not exam.form.loss_is_part_of_answer and not exam.keeps_loss(program, point):
                break
            answer = exam.answer(program, point)
            if not exam.keeps_own_loss(answer, point):
                break
            return frozenset(path for path, g in answer.gradients.items() if g is not None and differs(g, usual[path]))
    else:
        return None
    raise Forward


def _spoiled(value: Any, role: str, step: int, rng: np.random.Generator) -> Any:
    if role == "test" or isinstance(value, bool | np.bool_):
        return not value
    if role == "iterable":
        return list(value)[1:]
    if role == "target":  # What is written into a copy is lost.
        return copy.copy(value)
    if isinstance(value, int | np.integer):
        return value + step
    if isinstance(value, float | np.floating):
        return value * 0.9 + 0.1 * rng.random()
    if isinstance(value, np.ndarray) and value.dtype.kind in "fbiu":
        if value.dtype.kind == "f":
            return value * 0.9 + 0.1 * rng.random(value.shape)
        return ~value if value.dtype.kind == "b" else np.roll(value, 1) * (step > 0)
    if type(value) in (list, tuple):
        return type(value)(_spoiled(item, role, step, rng) for item in value)
    if type(value) in (dict, frozendict):
        return type(value)({key: _spoiled(item, role, step, rng) for key, item in value.items()})
    if isinstance(value, slice) or step > 0:
        raise TypeError("It cannot be spoiled.")
    return value


def _frozen(value: Any, memo: dict[int, Any]) -> Any:
    """A copy that keeps the present values, however the code goes on to change its arrays."""
    if id(value) in memo:
        return memo[id(value)][1]
    new = value
    memo[id(value)] = value, value
    if isinstance(value, np.ndarray) and value.flags.writeable:
        new = value.copy()
        new.flags.writeable = False
    elif type(value) in (list, tuple) and len(value) <= LONGEST_COPIED:
        new = type(value)(_frozen(item, memo) for item in value)
    elif isinstance(value, dict | frozendict) and len(value) <= LONGEST_COPIED:
        new = {key: _frozen(item, memo) for key, item in value.items()}
    elif hasattr(value, "__dict__") and not callable(value) | isinstance(value, list | dict) and children(value):
        new = copy.copy(value)
        memo[id(value)] = value, new
        vars(new).update({key: _frozen(item, memo) for key, item in children(value) if isinstance(key, Attribute)})
    memo[id(value)] = value, new
    return new
