"""From checked code to a report: run it, judge it, look for a repair, and say what was found."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
lazy from tqdm import tqdm

from ..report import CANNOT_TELL, Finding, Report, Row, listed, place
from .findings import cannot_tell, crashed, factor_finding, is_the_users, symptoms
from .forms.form import CannotTell, Form, Misfit
from .forms.stepping import ADAPTIVE
from .judge import excuses
from .judge.exam import FAILURES, Exam, Marks, wrong_in
from .repair.search import OutOfTime, Search
from .run.bench import Bench, Program
from .run.probe import TooSlow
from .run.quiet import Blocked
from .run.state import name_of

SECONDS = 15.0  # For the search.
SECONDS_WITHOUT_A_REPAIR = 0.5  # Where the search only puts the suspects in order.
SECONDS_WITH_AN_EXCUSE = 3.0  # Where there is probably nothing to repair.
CLIPPED = "{} acts here, so the results are not meant to be the gradients of the loss."


class Examiner:
    def __init__(self, bench: Bench, form: Form, seconds: float) -> None:
        self.bench, self.form, self.seconds = bench, form, seconds
        self._terminal = sys.stderr  # The checked code's own output is thrown away.

    def report(self) -> Report:
        bench, form = self.bench, self.form
        with bench.opened():
            try:
                bench.run(bench.original, bench.start, form.attempt)
            except FAILURES as error:
                report = crashed(form.title, error)
                if isinstance(error, Blocked | Misfit | CannotTell | TooSlow):
                    return report
                return self._repaired(report, Search(bench, form, bench.original, None, bench.start), self.seconds)
            try:
                return self._judged(self._best_reading())
            except FAILURES as error:
                if not is_the_users(error):
                    raise
                return crashed(form.title, error)

    def _best_reading(self) -> Exam:
        exam = Exam(self.bench, self.form, self.bench.original)
        if wrong := wrong_in(exam.verdicts(exam.program)):
            for note in self.form.readings():
                try:
                    other = Exam(
                        self.bench, self.form, exam.program, replace(exam.roles, notes=[*exam.roles.notes, note])
                    )
                    if len(wrong_in(other.verdicts(other.program))) < len(wrong):
                        return other
                except FAILURES:
                    continue
        return exam

    def _judged(self, exam: Exam) -> Report:
        notes, program, limits = list(exam.roles.notes), exam.program, ""
        marks = exam.verdicts(program)
        if wrong_in(marks) and (tolerant := excuses.without_epsilon(exam)):
            exam, program, marks = tolerant, tolerant.program, tolerant.verdicts(tolerant.program)
            notes.append(excuses.EPSILON)
        if wrong_in(marks) and (lifted := excuses.without_limits(exam)):
            acting = wrong_in(exam.marks(program, exam.near))
            program, limits = lifted
            marks = exam.verdicts(program)
            if acting and not wrong_in(marks):
                reason = (
                    CLIPPED.format(f"Clipping, or another limit, at {limits}") + " Without it, every gradient is right."
                )
                return self._undecided(exam, marks, acting, reason, notes)
            notes.append(f"The clipping or limit at {limits} was lifted for the check.")
        clipped = [
            point
            for point in exam.points
            if excuses.is_clipped(exam.answer(program, point), exam.marks(program, point))
        ]
        if exam.near in clipped:
            reason = CLIPPED.format("It seems that clipping") + " Switch it off for the check."
            return self._undecided(exam, marks, wrong_in(marks), reason, notes)
        if clipped:
            exam.points = [point for point in exam.points if point not in clipped]
            marks = exam.verdicts(program)
        report = self._table(exam, marks, notes)
        return (
            self._explained(report, exam, program) if wrong_in(marks) else self._at_other_sizes(report, exam, program)
        )

    def _table(self, exam: Exam, marks: Marks, notes: list[str]) -> Report:
        names = exam.roles.names
        report = Report(
            self.form.title, [Row(names[path], m.error, m.verdict) for path, m in marks.items()], notes=notes
        )
        if unclear := [names[path] for path, mark in marks.items() if mark.verdict == CANNOT_TELL]:
            text = "The loss is rounded, flat or jumpy here, so finite differences cannot judge this. "
            text += "Return the loss unrounded, and scale the inputs."
            report.findings.append(Finding("cannot_tell", listed(unclear), text))
        for text in dict.fromkeys(exam.roles.doubtful.values()):
            doubtful = [name_of(path) for path, why in exam.roles.doubtful.items() if why == text]
            report.findings.append(Finding("cannot_tell", listed(doubtful), text))
            report.rows += [Row(name, np.inf, CANNOT_TELL) for name in doubtful]
        if all(mark.verdict == "zero" for mark in marks.values()):
            return cannot_tell(
                self.form.title, "The loss does not change with any parameter here.", list(names.values())
            )
        return report

    def _undecided(self, exam: Exam, marks: Marks, paths: frozenset[object], reason: str, notes: list[str]) -> Report:
        rows = [
            Row(exam.roles.names[p], *((np.inf, CANNOT_TELL) if p in paths else (m.error, m.verdict)))
            for p, m in marks.items()
        ]
        return Report(self.form.title, rows, [Finding("cannot_tell", "your code", reason)], notes)

    def _explained(self, report: Report, exam: Exam, program: Program) -> Report:
        """The report on wrong gradients."""
        point = exam.for_searching(program)
        search, marks = Search(self.bench, self.form, program, exam, point), exam.verdicts(program)
        if not wrong_in(exam.marks(program, exam.near)):
            report.notes.append("Your own values hide this. It shows with larger weights and non-zero biases.")
        if (factor := exam.common_factor(program)) and not self.form.has_own_scale:
            if exam.roles.factor_excuse and factor > 0:
                reason = f"The update is {factor:.4g} times the rate times the gradient. {exam.roles.factor_excuse}"
                return self._undecided(exam, marks, wrong_in(marks), reason, report.notes)
            searched = self._repaired(
                replace(report, findings=[], notes=[]), search, min(self.seconds, SECONDS_WITHOUT_A_REPAIR)
            )
            return replace(
                report, findings=[factor_finding(factor, exam), *report.findings], suspects=searched.suspects
            )
        if excuses.is_adaptive(exam):
            reason = ADAPTIVE.format(memory="the size of the gradient")
            return self._undecided(exam, marks, wrong_in(marks), reason, report.notes)
        if self.form.has_own_scale and (samples := excuses.averaged_over(exam, marks)):
            return self._undecided(exam, marks, wrong_in(marks), excuses.AVERAGED.format(samples), report.notes)
        if exam.has_weight_decay(program):
            report.notes.append("The difference is what weight decay would add. If so, put its penalty in the loss.")
        excuse, notes = excuses.OWN_DRAWS if excuses.draws_its_own(exam) else exam.roles.excuse, report.notes
        report = self._repaired(report, search, min(self.seconds, SECONDS_WITH_AN_EXCUSE) if excuse else self.seconds)
        if excuse and not report.edits:
            return self._undecided(exam, marks, wrong_in(marks), excuse, notes)
        return report if report.edits else replace(report, findings=[*symptoms(exam, program, point), *report.findings])

    def _at_other_sizes(self, report: Report, exam: Exam, program: Program) -> Report:
        """Right gradients may be right only because a size is written in."""
        if not report.ok or self.form.has_sizes_written_in(None):
            return report
        is_any_size = self.form.has_own_scale
        for resizing in exam.resizings(program, only_data=not is_any_size):
            wrong = min((exam.wrong_at(program, way) for way in resizing.ways), key=len)
            if wrong and (is_any_size or not exam.resizer.has_parameter(resizing.axes)):
                change = f"with {resizing.new} in the place of the size {resizing.old}"
                search = Search(self.bench, self.form, program, exam, resizing.ways[-1])
                search.only_constants = not is_any_size  # A function may read a size that was worked out outside.
                table = self._table(
                    exam,
                    exam.marks(program, resizing.ways[-1]),
                    [*report.notes, f"Your own sizes hide this. It shows {change}."],
                )
                if (repaired := self._repaired(table, search, min(self.seconds, SECONDS_WITH_AN_EXCUSE))).edits:
                    return repaired
                report.notes.append(
                    f"The gradients were not right {change}. That is fine if the code is meant for these sizes only."
                )
        return report

    def _repaired(self, report: Report, search: Search, seconds: float) -> Report:
        version, notes = None, list(report.notes)
        try:
            with self._progress(seconds) as show:
                version = search.run(seconds, show) if seconds else None
        except OutOfTime:
            notes.append(
                f"No repair was found in {seconds:g} seconds. Smaller sizes, or more seconds=, let it try more."
            )
        except KeyboardInterrupt:
            notes.append("The search for a repair was stopped.")
        known = {unit.function for unit in search.program.units}
        unread = [f.__name__ for f in self.bench.functions if f not in known and f.__name__ != "<lambda>"]
        if version is None:
            if unread:
                notes.append(
                    f"The source of {listed(unread)} is not at hand, or has changed since it was loaded, "
                    "so no edit was tried there."
                )
            return replace(report, notes=notes, suspects=list(dict.fromkeys([*report.suspects, *search.suspects()])))
        if search.fixed_sizes:
            sizes = listed([str(n) for n in sorted(search.fixed_sizes)])
            notes.append(
                f"The repair was proved at other sizes too, but not every axis of length {sizes} could be changed."
            )
        elif search.fixed_sizes is None:
            notes.append("The repair was proved at these sizes only, since the data could not be resized.")
        findings = [
            Finding(a.kind, place(*a.line), a.reason or "This line has a part in the mistake.") for a in version.applied
        ]
        suspects = list(dict.fromkeys([*(a.line for a in version.applied), *report.suspects, *search.suspects()]))
        edits = version.program.edits_since(search.program)
        return replace(report, findings=[*report.findings, *findings], notes=notes, edits=edits, suspects=suspects)

    @contextmanager
    def _progress(self, seconds: float) -> Iterator[Callable[[int], None]]:
        """One line, which appears after a second and goes away at the end."""

        line = f"Looking for a repair: {{n}} edits tried, {{elapsed_s:.0f}} of {seconds:g} s. Ctrl-C stops the search."
        with tqdm(file=self._terminal, bar_format=line, delay=1, leave=False, miniters=0, mininterval=1) as bar:
            yield lambda tried: bar.update(tried - bar.n) and None
