"""The search: cheap edits at likely sites first, and a second edit on top of one that mends a part."""

import ast
import heapq
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from ..forms.form import Form
from ..judge.exam import FAILURES, Exam, wrong_in
from ..run.bench import Bench, Program
from ..run.source import Piece, Splice
from ..run.state import Path, Snapshot, is_numbers, leaves
from . import statements, swaps
from .costs import ADDING_TO_A_CACHE, REARRANGING, RULES, SCALINGS, STATEMENT_RULES, Rule
from .proof import proved
from .scope import Scope
from .statements import Change
from .survey import Forward, Survey, code_for, evaluating, fed_by, hooked

Line = tuple[str, int]

MOST_EDITS = 6
MOST_BRANCHES = 2  # Ways of mending the same gradients that are followed further.
MOST_CONFIRMED = 12  # At one cost.


class Applied(NamedTuple):
    line: Line
    kind: str
    reason: str


@dataclass(eq=False)
class Version:
    """A program, and the edits that made it. `wrong` is None while it does not run."""

    program: Program
    wrong: frozenset[Path] | None
    applied: tuple[Applied, ...] = ()
    scopes: dict[int, Scope] = field(default_factory=dict)
    failed: set[Hashable] = field(default_factory=set)  # Sites, with values there that have been seen not to help.


class OutOfTime(Exception):
    """The search has used its budget."""


class Search:
    """`exam` is None if the program does not run. The first edit that makes it run then supplies the truth."""

    def __init__(self, bench: Bench, form: Form, program: Program, exam: Exam | None, point: Snapshot) -> None:
        self.bench, self.form, self.program, self.exam, self.point = bench, form, program, exam, point
        self.only_constants = False
        self.tried = 0
        self.fixed_sizes: list[int] | None = None  # As in `Proof`.
        self.penalties: dict[Line, float] = {}  # For the sites of the program as it was written. Less is likelier.
        self.nearest: dict[Line, float] = {}  # The least error that an edit on each line has left.
        self._jobs: list[tuple[float, int, partial[None]]] = []
        self._order, self._cost = count(), 0.0
        self._found: list[Version] = []
        self._branches: dict[object, int] = {}
        self._forward: dict[tuple[Version, int], bool] = {}

    def run(self, seconds: float, show: Callable[[int], None]) -> Version | None:
        """The simplest version that is right at every point and size. It raises OutOfTime, or finds there is none."""
        self._deadline, self._show = time.perf_counter() + seconds, show
        wrong = wrong_in(self.exam.marks(self.program, self.point)) if self.exam else None
        self._open(Version(self.program, wrong))
        while self._jobs:
            self._cost, _, job = heapq.heappop(self._jobs)
            try:
                with self.bench.patience(self._patience()):
                    job()
            except OutOfTime:
                if not self._found:
                    raise
            if self._found and (
                not self._jobs or self._jobs[0][0] > self._cost or time.perf_counter() > self._deadline
            ):
                if best := self._confirmed():
                    return best
                self._found.clear()
        return None

    def _patience(self) -> float:
        return 0.1 + 30 * self.exam.seconds if self.exam else 1.0

    def _tick(self) -> None:
        self._show(self.tried)
        if time.perf_counter() > self._deadline:
            raise OutOfTime

    def _later(self, cost: float, job: Callable[..., None], *args: Any) -> None:
        heapq.heappush(self._jobs, (round(cost, 6), next(self._order), partial(job, *args)))

    def _open(self, version: Version) -> None:
        """Find where a version may be edited, and queue the edits."""
        program, base = version.program, self._cost / 4 + 0.3 * len(version.applied)
        survey = Survey(self.bench, program, lambda: self.bench.run(program, self.point, self.form.attempt))
        run_forward = partial(self.bench.run, program, self.point, self.form.loss)
        in_forward = Survey(self.bench, program, run_forward).numbers if self.form.has_own_scale else []
        marks = self.exam.marks(program, self.point).values() if self.exam and version.wrong else []
        scalings = SCALINGS if any(mark.factor for mark in marks) else {}
        moved: set[tuple[ast.AST, bool]] = set()
        for number, penalty, feeds in self._likely_sites(version, survey):
            piece, site = program.sites[number]
            if not version.applied:
                line = piece.unit.file, piece.line(site.node)
                self.penalties[line] = min(penalty, self.penalties.get(line, penalty))
            for rule, cost in (RULES | scalings).items():
                if not self.only_constants or rule in (swaps.size_for_constant, swaps.other_constant):
                    cost += ADDING_TO_A_CACHE * (number in in_forward and cost > 1)
                    self._later(base + penalty + cost, self._rewrite, version, survey, number, rule)
            if self.only_constants:
                continue
            for change, cost in STATEMENT_RULES.items():
                is_anywhere = change is statements.another_update
                self._later(base + penalty * (not is_anywhere) + cost, self._restate, version, survey, number, change)
            # An update that comes too early spoils the gradients before it, and its own is right.
            wrong = version.wrong or frozenset()
            is_update = bool(feeds and feeds - wrong and feeds & wrong) and _is_update(site.statement)
            statement: ast.AST = site.statement
            while statement in piece.parents and (statement, is_update) not in moved:
                moved.add((statement, is_update))
                if isinstance(statement, ast.stmt):
                    for how in ("removed", "reindented", "postponed" if is_update else "reordered"):
                        self._later(base + penalty + REARRANGING[how], self._rearrange, version, piece, statement, how)
                statement = piece.parents[statement]

    def _likely_sites(self, version: Version, survey: Survey) -> Iterator[tuple[int, float, frozenset[Path] | None]]:
        if version.wrong is None or self.exam is None:  # Backwards from the crash.
            latest = sorted(survey.numbers, key=survey.tally.latest.__getitem__, reverse=True)
            lines = list(dict.fromkeys(version.program.sites[number][1].statement for number in latest))
            for number in latest:
                yield number, min(0.5 * lines.index(version.program.sites[number][1].statement) ** 0.5, 2), None
            return
        for number in survey.numbers:
            self._tick()
            try:
                with self.bench.patience(self._patience()):
                    feeds = fed_by(self.exam, version.program, self.point, number, survey.as_written(number))
            except (Forward, *FAILURES):
                continue
            if feeds is None or not feeds:
                yield number, 0.9 if feeds is None else 0.7, feeds
            elif feeds <= version.wrong:
                yield number, 0.5 * (feeds != version.wrong), feeds
            else:  # A slip in one turn of a loop, or one that a later line hides, spoils only a part of what it feeds.
                yield number, 0.6 if feeds > version.wrong else 1.2 if feeds & version.wrong else 3, feeds

    def _scope(self, version: Version, survey: Survey, number: int) -> Scope:
        if number not in version.scopes:
            parameters = self.exam.parameters(self.point) if self.exam else {}
            lengths = {n for x in leaves(self.point.state).values() for n in np.shape(x)}
            batch = lengths - {n for x in parameters.values() for n in x.shape}
            scope = Scope(*version.program.sites[number], survey.samples(number), self.bench.callees, batch)
            gradients = self.exam.answer(version.program, self.point).gradients if self.exam and version.wrong else {}
            idle = [parameters[path] for path, g in gradients.items() if g is not None and not np.any(g)]
            scope.never_updated = (
                scope.where(lambda x: any(isinstance(x, float | np.ndarray) and np.array_equal(x, p) for p in idle))
                if idle
                else []
            )
            version.scopes[number] = scope
        return version.scopes[number]

    def _rewrite(self, version: Version, survey: Survey, number: int, rule: Rule) -> None:
        scope = self._scope(version, survey, number)
        piece, site = scope.piece, scope.site
        is_sampled_fully = len(scope.samples) == survey.tally.counts[number]
        unchanged = None
        with suppress(*FAILURES):
            as_written = code_for(piece.of(site.node), piece, site, version.program.allowances)
            unchanged = None if is_sampled_fully else _fingerprint(as_written, scope, False)
        for node in scope.nodes:
            if self.only_constants and not isinstance(node, ast.Constant):
                continue
            for text, kind, reason in _surviving(rule(scope, node)):
                self._tick()
                splice = scope.splice(node, text)
                try:
                    code = code_for(scope.site_with(splice), piece, site, version.program.allowances)
                    values = _fingerprint(code, scope, is_sampled_fully)
                except FAILURES:
                    continue
                # An edit that changes nothing in the samples may still do so in the turns between them.
                if values not in (None, unchanged) and (number, values) in version.failed:
                    continue
                with hooked(self.bench, {number}, evaluating(code)):
                    wrong, error = self._outcome(version.program)
                applied = Applied((piece.unit.file, piece.line(node)), kind, reason)
                if self._helps(version, wrong, error, applied.line):
                    if version.wrong is not None or not self._is_forward(version, number, piece, splice, code):
                        self._follow(version, version.program.edited(piece, [splice]), applied)
                else:
                    version.failed.add((number, values))

    def _is_forward(self, version: Version, number: int, piece: Piece, splice: Splice, code: CodeType) -> bool:
        """Of a site of a program that runs only with this edit there."""
        if (version, number) not in self._forward:
            exam = self.exam or self._first_exam(version.program.edited(piece, [splice]))
            try:
                if exam is None:
                    return True
                fed_by(exam, version.program, exam.near, number, evaluating(code))
            except (Forward, *FAILURES):
                self._forward[version, number] = True
            else:
                self._forward[version, number], self.exam, self.point = False, exam, exam.points[-1]
        return self._forward[version, number]

    def _first_exam(self, program: Program) -> Exam | None:
        try:
            exam = Exam(self.bench, self.form, program)
            for point in exam.points:
                exam.truth(point)
        except FAILURES:
            return None
        return exam

    def _restate(
        self, version: Version, survey: Survey, number: int, rule: Callable[[Scope], Iterator[Change]]
    ) -> None:
        scope = self._scope(version, survey, number)
        self._try_changes(version, scope.piece, scope.site.statement, rule(scope))

    def _rearrange(self, version: Version, piece: Piece, statement: ast.stmt, how: str) -> None:
        if self.bench.callees.allow_all(statement, piece.unit.function):
            self._try_changes(version, piece, statement, statements.rearranged(piece, statement, how))

    def _try_changes(
        self, version: Version, piece: Piece, statement: ast.stmt | ast.expr, changes: Iterator[Change]
    ) -> None:
        for splices, kind, reason in _surviving(changes) if self.exam else ():
            self._tick()
            program = version.program.edited(piece, splices)
            applied = Applied((piece.unit.file, piece.line(statement)), kind, reason)
            if self._helps(version, *self._outcome(program), applied.line):
                self._follow(version, program, applied)

    def _outcome(self, program: Program) -> tuple[frozenset[Path] | None, float]:
        """Which gradients are wrong, and by how much in all. With no exam yet, it is enough that the program runs."""
        self.tried += 1
        try:
            if self.exam is None:
                self.bench.run(program, self.point, self.form.attempt)
                return frozenset(), np.inf
            answer = self.exam.answer(program, self.point)
        except FAILURES:
            return None, np.inf
        if not self.exam.keeps_own_loss(answer, self.point):
            return None, np.inf
        marks = self.exam.marked(answer, self.point)
        return wrong_in(marks), sum(min(mark.error, 2) for mark in marks.values() if mark.verdict == "wrong")

    def _helps(self, version: Version, wrong: frozenset[Path] | None, error: float, line: Line) -> bool:
        if not version.applied:
            self.nearest[line] = min(error, self.nearest.get(line, np.inf))
        return wrong is not None and (version.wrong is None or wrong < version.wrong)

    def _follow(self, version: Version, program: Program, applied: Applied) -> None:
        """Try the edit as it would be written, at the user's point too, and keep it if it still helps."""
        assert self.exam is not None
        wrong = frozenset().union(
            *(self.exam.wrong_at(program, point) for point in dict.fromkeys([self.point, *self.exam.points]))
        )
        new = Version(program, wrong, (*version.applied, applied))
        if not wrong:
            self._found += [new] * (len(self._found) < MOST_CONFIRMED)
        elif len(new.applied) < MOST_EDITS and (version.wrong is None or not version.wrong <= wrong):
            self._branches[wrong] = self._branches.get(wrong, 0) + 1
            if self._branches[wrong] <= MOST_BRANCHES:
                self._later(self._cost + 0.15 + 0.5 * (self._branches[wrong] > 1), self._open, new)

    def _confirmed(self) -> Version | None:
        """The best of the versions found that is also right at other sizes."""
        assert self.exam is not None

        def growth(version: Version) -> tuple[int, int]:
            edits = version.program.edits_since(self.program)
            return len(version.applied), sum(len(edit.new) - len(edit.old) for edit in edits)

        found = {version.program: version for version in sorted(self._found, key=growth)}
        with self.bench.patience(10 * self._patience()):
            proof = proved(self.exam, self.program, list(found))
        self.fixed_sizes = proof.fixed_sizes if proof else None
        return found[proof.program] if proof else None

    def suspects(self) -> list[Line]:
        """The lines that feed wrong gradients only, or failing those any that feed them. Near misses come first."""
        lines = [line for line, penalty in self.penalties.items() if penalty <= 0.5] or list(self.penalties)
        return sorted(
            lines, key=lambda line: (self.penalties[line], round(self.nearest.get(line, np.inf), 2), -line[1])
        )


def _is_update(statement: ast.AST) -> bool:
    value = getattr(statement, "value", None)
    return isinstance(statement, ast.AugAssign) or isinstance(getattr(value, "op", None), ast.Add | ast.Sub)


def _surviving(proposals: Iterator[Any]) -> Iterator[Any]:
    """A rule works on the user's values, which may be anything. Where it trips over one, it has no more to offer."""
    with suppress(TypeError, ValueError, IndexError, AttributeError, SyntaxError, ArithmeticError):
        yield from proposals


def _fingerprint(code: CodeType, scope: Scope, is_sampled_fully: bool) -> Hashable:
    """What an expression gives in the samples, so that equal edits are run once. None if that cannot be known."""
    try:
        values = [eval(code, sample) for sample in scope.samples]
    except ValueError as error:
        if "read-only" in str(error):
            return None
        raise
    if scope.site.role == "target" or not all(
        is_numbers(x) or isinstance(x, slice | range | bool | np.bool_) for x in values
    ):
        return None
    arrays = [np.asarray(x if is_numbers(x) else hash(repr(x))) for x in values]
    if not is_sampled_fully and not all(x.dtype.kind == "f" and x.any() for x in arrays):
        return None  # Indices, masks and zeros agree in a few samples by chance.
    # A variable is not the same as a copy of it, since a later line may change either in place.
    owners = [id(x) if isinstance(x, np.ndarray) and not x.flags.writeable and x.base is None else 0 for x in values]
    return tuple((owner, x.shape, hash((x.astype(np.float32) + 0).tobytes())) for owner, x in zip(owners, arrays))
