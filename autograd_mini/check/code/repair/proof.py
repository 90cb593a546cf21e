"""Try repairs at other sizes and settings, and choose among those that hold."""

from typing import NamedTuple

from ..judge.exam import Exam
from ..run.bench import Program

MOST_ASKED_FOR_SIZES = 4


class Proof(NamedTuple):
    program: Program
    fixed_sizes: list[int] | None  # The lengths of axes that could not be changed. None if no axis could.


def proved(exam: Exam, written: Program, repairs: list[Program]) -> Proof | None:
    """The best of the repairs that is right at other sizes too. They are given the simplest first."""
    # Code that fails at other sizes does not show that they are possible, so several versions are asked.
    for program in [*[written] * (exam.program is written), *repairs[:MOST_ASKED_FOR_SIZES]]:
        resizings = exam.resizings(program)
    resizings = [resizing for resizing in resizings if not exam.form.has_sizes_written_in(resizing.old)]
    for resizing in resizings:
        repairs = [repair for repair in repairs if any(not exam.wrong_at(repair, way) for way in resizing.ways)]

    # A layer's strides and windows are the caller's to choose. Other settings may depend on each other, so they
    # only decide between repairs.
    for point in exam.with_other_settings(int) if exam.form.has_own_scale else ():
        repairs = [repair for repair in repairs if not exam.wrong_at(repair, point)]
    if not repairs:
        return None
    settings = [*exam.with_other_settings(int), *exam.with_other_settings(float)] if repairs[1:] else []
    best = min(repairs, key=lambda repair: sum(bool(exam.wrong_at(repair, point)) for point in settings))

    grown = {axis for resizing in resizings for axis in resizing.axes}
    return Proof(best, [n for n, axes in exam.resizer.groups.items() if not grown.issuperset(axes)] if grown else None)
