"""Right code whose result is not the gradient of its loss: with an ε, with clipping, or with other random draws."""

import random

import numpy as np

from ...report import listed, place
from ..forms.form import Answer, CannotTell
from ..forms.stepping import Stepping
from ..run.bench import GENERATORS, Program
from ..run.state import State, differs, walk
from .exam import FAILURES, Exam, Marks, wrong_in

MOST_LIMITS = 30
OWN_DRAWS = (
    "The code draws random numbers that the loss does not, as when only training uses dropout. "
    "Give a loss that draws the same ones, or switch the randomness off."
)
AVERAGED = (
    "The input's gradient is right, and those of the weights are right apart from a division by {}. Some courses take "
    "the mean over the samples there. Whether that is right depends on the loss, so check the whole network."
)
EPSILON = (
    "A small ε in the code makes the loss and its gradients differ a little. They were compared with ε taken as 0."
)


def _same(a: Answer, b: Answer) -> bool:
    return not any(g is not None and differs(g, b.gradients[path]) for path, g in a.gradients.items())


def without_epsilon(exam: Exam) -> Exam | None:
    """The exam with every ε beside a log or a division taken as 0, if there is one and the code can do without it."""
    program = exam.program.allowing(exam.program.allowances._replace(without_epsilon=True))
    try:
        if all(
            _same(exam.answer(program, p), exam.answer(exam.program, p)) and exam.loss(program, p) == exam.truth(p).here
            for p in exam.points
        ):
            return None
        other = Exam(exam.bench, exam.form, program, exam.roles)
        errors = [
            sum(min(m.error, 1) for m in e.verdicts(e.program).values() if m.verdict == "wrong") for e in (exam, other)
        ]
    except (*FAILURES, CannotTell):
        return None
    return other if errors[1] <= errors[0] * 1.1 else None


def without_limits(exam: Exam) -> tuple[Program, str] | None:
    """The program with those bounds lifted that act on its gradients and not on its loss, and where they are."""
    probe, allowances = exam.bench.probe, exam.program.allowances
    probe.limits.clear()
    watched = exam.program.allowing(allowances._replace(lifted=frozenset()))
    exam.answer(watched, exam.near)
    limits, acting = dict(probe.limits), []
    usual = [exam.answer(exam.program, point) for point in exam.points]
    for limit in list(limits)[:MOST_LIMITS]:
        program = watched.allowing(allowances._replace(lifted=frozenset([limit])))
        try:
            with exam.bench.patience(0.2 + 50 * exam.seconds):
                answers = [exam.answer(program, point) for point in exam.points]
                keeps = all(exam.keeps_loss(program, point) for point in exam.points)
        except FAILURES:
            continue
        acting += [limit] if keeps and not all(map(_same, answers, usual)) else []
    if not acting:
        return None
    program = exam.program.allowing(allowances._replace(lifted=frozenset(acting)))
    before, after = (exam.verdicts(p) for p in (exam.program, program))
    is_better = wrong_in(after) <= wrong_in(before) and all(after[p].error <= max(1e3, before[p].error) for p in after)
    return (
        (program, listed(list(dict.fromkeys(place(limits[limit], limit[0]) for limit in acting)), 4))
        if is_better
        else None
    )


def is_clipped(answer: Answer, marks: Marks) -> bool:
    """Whether the wrong gradients have a round length or largest entry. At a random point, that is no chance."""
    wrong = [g for path, g in answer.gradients.items() if marks[path].verdict == "wrong"]
    gradients = [g for g in wrong if g is not None and np.any(g)]
    if not gradients or len(gradients) < len(wrong):
        return False
    factors = [marks[path].factor for path in wrong_in(marks)]
    if all(factor is not None and 0 < factor < 1 for factor in factors):
        lengths = [float(np.linalg.norm(g)) for g in gradients]
        if _is_round(float(np.linalg.norm(lengths)), 1e-5) or all(_is_round(n, 1e-5) for n in lengths):
            return True
    peaks = [float(np.abs(g).max()) for g in gradients]
    is_scaled = any(factor is not None for factor in factors) and all(g.size > 1 for g in gradients)
    return _is_round(peaks[0], 1e-9) and np.allclose(peaks, peaks[0], rtol=1e-9) and not is_scaled


def _is_round(x: float, tolerance: float) -> bool:
    return abs(x - float(f"{x:.2g}")) <= tolerance * x


def averaged_over(exam: Exam, marks: Marks) -> int:
    """The number of samples, if a layer divides the gradients of all its weights by it, and not that of its input."""
    (first, x), *weights = exam.parameters(exam.near).items()
    factors = [marks[path].factor or np.nan for path, _ in weights]
    is_possible = len(weights) > 1 and marks[first].verdict == "right"
    return next((n for n in x.shape if is_possible and np.allclose(factors, 1 / n, rtol=1e-3)), 0)


def draws_its_own(exam: Exam) -> bool:
    """Whether the gradients depend on random numbers, and the loss does not draw the same ones."""
    bench, form, program = exam.bench, exam.form, exam.program

    def after_other_draws(state: State) -> Answer:
        for generator in [random, np.random, *(x for _, x in walk(state) if isinstance(x, GENERATORS))]:
            generator.random()
        return form.answer(state)

    if form.loss_is_part_of_attempt or bench.draws(program, exam.near, form.answer) == bench.draws(
        program, exam.near, form.loss
    ):
        return False
    usual, other = exam.answer(program, exam.near), bench.run(program, exam.near, after_other_draws)[0]
    pairs = zip(usual.gradients.values(), other.gradients.values())
    return any(
        a is not None and b is not None and not np.allclose(a, b, rtol=1e-6, atol=usual.blur * 9 + 1e-14)
        for a, b in pairs
    )


def is_adaptive(exam: Exam) -> bool:
    """The first step of Adagrad, RMSprop or Adam moves nearly every weight equally far."""
    form, program = exam.form, exam.program
    gradients = exam.answer(program, exam.near).gradients.values()
    sizes = np.abs(np.concatenate([np.ravel(g) for g in gradients if g is not None] or [np.empty(0)]))
    sizes = sizes[sizes > 0]
    is_even = len(sizes) > 3 and np.mean(np.abs(sizes / np.median(sizes) - 1) < 1e-3) > 0.8
    return isinstance(form, Stepping) and bool(is_even)
