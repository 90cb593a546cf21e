"""Gradients derived by hand against the tape, with a diagnosis if they differ."""

from collections.abc import Mapping
from functools import reduce
from operator import or_

import numpy as np

from ..core import Node, Value
from ..ops.values import Data, numeric, value_of
from ..safety.passes import BackwardPass
from ..tensor import Tensor
from ..tensor.backward import seed_for
from ..tensor.context import transforming
from ..tensor.variables import callers_variables
from .anatomy import Anatomy
from .findings import explained, unexplained
from .points import blind_spots, conventions, is_saturated, saturation
from .products import squeezed
from .replay import Replay
from .report import CANNOT_TELL, Finding, Report, Reveal, Row, checked_reveal, listed
from .search import ENOUGH_DIGITS, Reading, Search, catalogue
from .tolerance import Arrays, largest, tolerance_for

TITLE = "Your gradients against the tape"
CALL = "cross_check(loss, {w: dw, b: db})"
FINE = 5e-4  # Of an array. Four significant digits come this close, and are enough.


def cross_check(loss: Tensor, gradients: Mapping[Tensor, Data], *, reveal: Reveal = "fix") -> Report:
    """Check gradients that you derived, for leaves or intermediate results, and say which mistake was made.

    The backward pass is replayed with one known mistake put in at one place, then with pairs, and a mistake
    is named only if that gives your numbers. Rounded numbers are right if they are right up to rounding,
    unless wrong work could give the same digits: then the verdict is "cannot tell". Axes of length 1 do not
    matter. No `.grad` is touched. `reveal="where"` leaves out the fix, and `"verdict"` its place too.

    >>> w = Tensor([0.5, -1.0], "w")
    >>> y = w.tanh().named("y")
    >>> cross_check(y.sum(), {w: 1 - y.data**2}).ok
    True
    >>> cross_check(y.sum(), {w: 1 - w.data**2}).findings[0].kind
    'derivative_of_wrong_value'
    """
    checked_reveal(reveal)
    right = _true_gradients(loss)
    names = callers_variables()
    theirs, single = _checked(gradients, right, names)
    with transforming(), np.errstate(all="ignore"):
        graph = Anatomy(loss.node, right, list(theirs), names)
        report = _judged(Replay(graph), theirs, single or any(t.value.dtype == np.float32 for t in right))
        report.notes += graph.names.legend(str(report.revealing(reveal)))
    return report.revealing(reveal)


def _judged(replay: Replay, theirs: Arrays, single: bool) -> Report:
    """Wrong if rounding cannot explain the numbers, "cannot tell" if a mistake can too, and otherwise right."""
    graph, (own, carried, digits) = replay.graph, tolerance_for(replay, theirs, single)
    strict, lenient = (Search(replay, theirs, limits, on_paper=bool(digits)) for limits in (own, carried))
    for choice, note in conventions(graph) if strict.wrong else ():
        if lenient.error(choice, np.zeros(1)) <= 1 and (lenient.wrong or strict.error(choice, np.zeros(1)) <= 1):
            return _accepted(graph, theirs, replay.run(choice, [0.0], -1), note)
    if lenient.wrong:
        return _diagnosed(strict, lenient)
    if readings := _behind_rounding(strict):
        wrong = _arrays(graph, strict.wrong)
        findings, inherited = explained(graph, readings, wrong)
        return Report(TITLE, _rows(graph, theirs, graph.right, wrong, inherited), findings, _doubts(strict, readings))
    if not digits:
        note = "The match is close but not exact, as it would be with float32, rounding or a small ε in a formula."
        return _accepted(graph, theirs, graph.right, note * bool(strict.wrong))
    if unsure := _unsure(strict, lenient):
        names, rows = listed([graph.label(t) for t in unsure]), _rows(graph, theirs, graph.right, [], set())
        rows = [row._replace(verdict=CANNOT_TELL) if t in unsure else row for t, row in zip(theirs, rows)]
        text = f"At {digits}, right work and wrong work can give the same numbers. Give more digits: keep four "
        return Report(TITLE, rows, [Finding("cannot_tell", names, text + "significant ones in every step.")])
    how = "rounding carried from step to step" if strict.wrong else "that rounding"
    return _accepted(graph, theirs, graph.right, f"Your numbers have {digits}, and are right up to {how}.")


def _arrays(graph: Anatomy, mask: int) -> list[Node]:
    return [t for t, k in graph.given.items() if mask >> k & 1]


def _rows(graph: Anatomy, theirs: Arrays, right: Arrays, wrong: list[Node], inherited: set[Node]) -> list[Row]:
    verdicts = dict.fromkeys(wrong, "wrong") | dict.fromkeys(inherited, "inherited")
    return [Row(graph.formula(t), e, verdicts.get(t) or _passed(theirs[t])) for t, e in _errors(theirs, right).items()]


def _accepted(graph: Anatomy, theirs: Arrays, right: Arrays, note: str) -> Report:
    return Report(TITLE, _rows(graph, theirs, right, [], set()), [], list(filter(None, [note, blind_spots(graph)])))


def _behind_rounding(strict: Search) -> list[Reading]:
    """The mistakes that give the numbers to their last digit, where right work does not and chance would not."""
    graph, theirs = strict.graph, strict.theirs
    if not strict.wrong or max(_errors(theirs, graph.right).values()) < 3e-7:  # That is one float32 constant.
        return []
    found = strict.readings(catalogue(graph, theirs), pairs=False)
    if not strict.on_paper:
        return found
    # With a number to fit, something would always explain a few, and a factor near 1 is just rounding.
    found = [r for r in found if not r.free or (strict.outliers >= 6 and not r.mistakes[0].vague)]
    return [r for r in found if r.error < 1e-6 or strict.outliers >= 6]


def _unsure(strict: Search, lenient: Search) -> list[Node]:
    """The arrays that have too few digits to be called right."""
    graph, theirs = strict.graph, strict.theirs
    slack = {t: max(largest(strict.allowed[t]), largest(np.asarray(g - graph.right[t]))) for t, g in theirs.items()}
    vague = [t for t in theirs if slack[t] > FINE * largest(np.asarray(graph.right[t])) > 0]
    if not vague or strict.is_coarse(max(slack[t] for t in vague)):
        return vague
    rivals = lenient.rivals(catalogue(graph, theirs))
    return [t for t in vague if any(not np.allclose(np.ravel(g[t]), np.ravel(graph.right[t]), 1e-4, 0) for g in rivals)]


def _diagnosed(strict: Search, search: Search) -> Report:
    """The report on numbers that no rounding excuses."""
    graph, theirs, wrong = search.graph, search.theirs, _arrays(search.graph, search.wrong)
    blank = [t for t in wrong if not theirs[t].any() and theirs[t].shape == t.value.shape]
    search.set_aside(sum(1 << graph.given[t] for t in blank))
    mistakes = catalogue(graph, theirs) if len(blank) < len(wrong) else []
    readings, covered = search.readings(mistakes, pairs=True), search.everything

    least = is_saturated(graph, theirs, max(_errors(theirs, graph.right).values()))
    if least is not None:
        readings = [reading for reading in readings if least > 1e-4 or _shows_through_saturation(reading)]
        if not readings and (finding := saturation(search.replay, theirs)):
            return Report(TITLE, _rows(graph, theirs, graph.right, wrong, set()), [finding])
    elif not readings:
        readings, covered = search.layer_by_layer(mistakes)

    # What a named mistake has moved is wrong, even by so little that rounding could have done it.
    reach = reduce(or_, (m.reach for reading in readings[:1] for m in reading.mistakes), 0)
    known = _arrays(graph, (search.wrong | (strict.wrong if search.on_paper else 0) & reach) & covered * bool(readings))
    rest = [t for t in _arrays(graph, search.wrong) if t not in known]
    findings, inherited = explained(graph, readings, known)
    others, heirs = unexplained(graph, theirs, rest)
    findings, inherited, rest = findings + others, inherited | heirs, known + rest
    if blank:
        verb = "gradient of {} is" if len(blank) == 1 else "gradients of {} are"
        text = f"The {verb.format(listed([graph.label(t) for t in blank]))} all zeros, and should not be."
        text += " Perhaps a loop stops early, or a result is never assigned."
        findings.insert(0, Finding("zero_gradient", listed(list(dict.fromkeys(map(graph.where, blank)))), text))
    rows = _rows(graph, theirs, graph.right, blank + rest, inherited)
    return Report(TITLE, rows, findings, _doubts(search, readings))


def _shows_through_saturation(reading: Reading) -> bool:
    """Saturation wipes out some samples' δ, which looks like many a mistake in δ, or like an odd factor."""
    if reading.free and any(m.vague for m in reading.mistakes):
        return False
    return all(m.neutral is not None or all(t.op is None for t in m.sites) for m in reading.mistakes)


def _doubts(search: Search, readings: list[Reading]) -> list[str]:
    if search.gave_up and not readings:
        return ["Not every pair of mistakes was tried. A smaller graph, or a smaller batch, would allow that."]
    if readings and search.digits() < ENOUGH_DIGITS and min(reading.error for reading in readings) > 1e-6:
        return ["So few digits can fit a mistake by chance. Give more to be sure."]
    return []


def _true_gradients(loss: Tensor) -> Arrays:
    if isinstance(loss, Mapping):
        raise TypeError(f"The loss comes first, and your gradients second: {CALL}.")
    if callable(loss):
        raise TypeError(f"loss must be a computed tensor, not a function. Call it first: loss = f(w, b), then {CALL}.")
    if not isinstance(loss, Tensor) or not loss.requires_grad:
        raise TypeError("The loss must be on the tape: compute it from ag.Tensor inputs, and not under no_grad.")
    if loss.size != 1:
        raise ValueError(f"The loss must be a scalar, but has shape {loss.shape}. Reduce it with .sum() or .mean().")
    loss = loss.current()
    return BackwardPass(loss.node).checked(seed_for(loss.snapshot, None), loss.snapshot)


def _checked(gradients: Mapping[Tensor, Data], right: Arrays, names: dict[int, str]) -> tuple[Arrays, bool]:
    """The user's arrays in float64, and whether any was less precise."""
    if not isinstance(gradients, Mapping) or not gradients:
        raise ValueError("Give your gradients as a dict from tensors to arrays, such as {w: dw, b: db}.")
    theirs, single = {}, False
    for k, (t, g) in enumerate(gradients.items()):
        if not isinstance(t, Tensor):
            raise TypeError(f"The keys must be the tensors themselves, as in {{w: dw}}, not {t!r}.")
        name = t.name or names.get(id(t.node)) or f"tensor {k + 1}"
        if (node := t.current().node) not in right:
            raise ValueError(
                f"The loss does not depend on {name}, or it has requires_grad=False. Pass the very tensor that "
                "the loss was computed from, not a slice or a copy made afterwards."
            )
        if g is None:
            raise TypeError(f"The gradient given for {name} is None. Give an array, or leave the entry out.")
        array = numeric(value_of(g))
        single = single or (array.dtype.kind == "f" and array.dtype.itemsize < 8)
        array = array.astype(np.float64)
        theirs[node] = array.reshape(t.shape) if squeezed(array.shape) == squeezed(t.shape) else array
    return theirs, single


def _errors(theirs: Arrays, right: Arrays) -> dict[Node, float]:
    whole = max(largest(np.asarray(right[t])) for t in theirs)
    errors = dict.fromkeys(theirs, np.inf)
    for t, g in theirs.items():
        if g.shape == t.value.shape and np.isfinite(g).all():
            own = largest(np.asarray(right[t]))
            errors[t] = float(np.abs(g - right[t]).max(initial=0)) / (own if own > 1e-12 * whole else whole or 1.0)
    return errors


def _passed(g: Value) -> str:
    return "right" if np.any(g) else "zero"
