"""What is said where there is no repair: of a crash, of a common factor, and of what the numbers show."""

import traceback
from collections.abc import Iterator

import numpy as np

from ...notation.lettering import lettered
from ..report import CANNOT_TELL, Finding, Report, Row, listed, place
from .forms.form import CannotTell, Misfit
from .forms.stepping import Stepping
from .judge.exam import Exam
from .run.bench import LONGEST_RUN, Program
from .run.probe import TooSlow
from .run.quiet import Blocked
from .run.state import Snapshot, is_users_file, leaves


def cannot_tell(title: str, reason: str, names: list[str] | None = None) -> Report:
    rows = [Row(name, np.inf, CANNOT_TELL) for name in names or ["gradients"]]
    return Report(title, rows, [Finding("cannot_tell", "your code", reason)])


def is_the_users(error: BaseException) -> bool:
    """A fault of the checker's own must never be reported as one of the checked code."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, CannotTell | Misfit | Blocked | SyntaxError) or any(map(is_users_file, files))


def crashed(title: str, error: BaseException) -> Report:
    """The report on code that raised. The innermost line of the user's own is the one that is named."""
    if isinstance(error, Blocked | CannotTell):
        return cannot_tell(
            title, f"The code cannot be checked as it is: {error}." if isinstance(error, Blocked) else str(error)
        )
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    lines = [line for line in reversed(frames) if is_users_file(line[0]) and line[0] not in ("<edit>", "<lr>")]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        lines = [(error.filename, error.lineno)]
    text = str(error) if isinstance(error, Misfit) else f"{type(error).__name__}: {getattr(error, 'msg', error)}"
    text = (
        f"It did not finish in {LONGEST_RUN:g} seconds. Look for an endless loop, or use less data."
        if isinstance(error, TooSlow)
        else text
    )
    finding = Finding("crash", place(*lines[0]) if lines else "your code", text)
    return Report(title, [Row("gradients", np.inf, "wrong")], [finding], suspects=lines[:1])


def factor_finding(factor: float, exam: Exam) -> Finding:
    """It has no line: the loss, the gradients or the rate may be the one to change."""
    own = {n for x in exam.parameters(exam.near).values() for n in x.shape}
    lengths = {len(x) for x in exam.near.state.values() if isinstance(x, list)}
    sizes = ({n for x in leaves(exam.near.state).values() for n in np.shape(x)} | lengths) - own - {0, 1}
    text = f"Every gradient is {factor:.4g} times the true one. "
    if np.isclose(factor, -1, rtol=1e-3):
        return Finding(
            "sign", "everywhere", text + lettered("Look for d − y in the place of y − d, or for an update that adds.")
        )
    for size in sizes - {2}:
        if np.isclose(factor, size, rtol=1e-3):
            return Finding(
                "missing_batch_mean", "everywhere", f"{text}The loss is divided by {size}, and the gradients are not."
            )
        if np.isclose(factor * size, 1, rtol=1e-3):
            return Finding(
                "extra_batch_mean",
                "everywhere",
                f"{text}The gradients are divided by {size} once more than the loss is.",
            )
    return Finding(
        "constant_factor",
        "everywhere",
        text + "The formulas are right apart from that. "
        "Compare the ½, the 2, the sign and the mean in the loss with those in the gradients.",
    )


def symptoms(exam: Exam, program: Program, point: Snapshot) -> Iterator[Finding]:
    """What the numbers show, where no edit was found."""
    gradients, parameters, told = (
        exam.answer(program, point).gradients,
        exam.parameters(point),
        dict[tuple[str, str], list[str]](),
    )
    for path, mark in exam.marks(program, point).items():
        gradient, shape = gradients[path], parameters[path].shape
        if mark.verdict != "wrong":
            continue
        if gradient is None:
            symptom = "unknown", "No gradient was returned for this parameter."
        elif gradient.shape != shape:
            symptom = "unknown", f"It has shape {gradient.shape}, and should have shape {shape}."
        elif not np.isfinite(gradient).all():
            symptom = "unknown", "It has NaN or infinity."
        elif not np.any(gradient):
            text = "The loss depends on this parameter, but its gradient or its update is all zeros."
            hint = " If it is meant to stay fixed, name the others with params=[...]."
            symptom = "zero_gradient", text + hint * isinstance(exam.form, Stepping)
        elif mark.factor and gradient.size > 1:
            symptom = "unknown", f"It is {mark.factor:.4g} times the true gradient here."
        else:
            symptom = "unknown", "No small edit was found that makes this right."
        told.setdefault(symptom, []).append(exam.roles.names[path])
    return (Finding(name, listed(names), text) for (name, text), names in told.items())
