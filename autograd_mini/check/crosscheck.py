"""Gradients derived by hand against the tape, with a diagnosis if they differ."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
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
from .anatomy import Anatomy, multiple
from .points import blind_spots, conventions, saturation
from .products import squeezed
from .replay import WHOLE, Mistake, Replay
from .report import Finding, Report, Row, listed
from .search import ENOUGH_DIGITS, Reading, Search, catalogue
from .tolerance import Arrays, ladder, largest

MOST_READINGS = 3
TITLE = "Your gradients against the tape"
CALL = "cross_check(loss, {w: dw, b: db})"
LAST_RESORTS = ("wrong_derivative", "wrong_output_delta")  # A reading of a more specific kind is told first.


def cross_check(loss: Tensor, gradients: Mapping[Tensor, Data]) -> Report:
    """Check gradients that you derived, for leaves or intermediate results, and say which mistake was made.

    The backward pass is replayed with one known mistake put in at one place, then with pairs, and a mistake
    is named only if that gives your numbers. Rounded numbers are right if they are right up to their
    rounding. Axes of length 1 do not matter. No `.grad` is touched.

    >>> w = Tensor([0.5, -1.0], "w")
    >>> y = w.tanh().named("y")
    >>> cross_check(y.sum(), {w: 1 - y.data**2}).ok
    True
    >>> cross_check(y.sum(), {w: 1 - w.data**2}).findings[0].kind
    'derivative_of_wrong_value'
    """
    right = _true_gradients(loss)
    names = callers_variables()
    theirs, single = _checked(gradients, right, names)
    with transforming(), np.errstate(all="ignore"):
        graph = Anatomy(loss.node, right, list(theirs), names)
        replay = Replay(graph)
        single = single or any(t.value.dtype == np.float32 for t in right)
        searches = {name: Search(replay, theirs, step) for name, step in ladder(replay, theirs, single).items()}
        passed = next((name for name, search in searches.items() if not search.wrong), None)
        if passed not in ("exact", "close", "rounded") and (report := _by_convention(graph, searches)) is not None:
            return report
        if passed is None:
            return _diagnosed(graph, searches)
        search, readings = _behind_rounding(searches, passed)
        if readings:
            wrong = _arrays(graph, search.wrong)
            findings, inherited = _named(graph, readings, wrong)
            return Report(TITLE, _rows(graph, theirs, right, wrong, inherited), findings, _doubts(search, readings))
        return _accepted(searches[passed], right)


def _arrays(graph: Anatomy, mask: int) -> list[Node]:
    return [t for t, k in graph.given.items() if mask >> k & 1]


def _rows(graph: Anatomy, theirs: Arrays, right: Arrays, wrong: list[Node], inherited: set[Node]) -> list[Row]:
    verdicts = dict.fromkeys(wrong, "wrong") | dict.fromkeys(inherited, "inherited")
    return [Row(graph.formula(t), e, verdicts.get(t) or _passed(theirs[t])) for t, e in _errors(theirs, right).items()]


def _accepted(search: Search, right: Arrays, note: str = "") -> Report:
    notes = [note, search.tolerance.note, blind_spots(search.graph)]
    if search.is_coarse():
        notes.append("So few digits could hide a small mistake. Give more to be sure.")
    return Report(TITLE, _rows(search.graph, search.theirs, right, [], set()), [], list(filter(None, notes)))


def _by_convention(graph: Anatomy, searches: dict[str, Search]) -> Report | None:
    """The report, if the numbers are right with another slope at a kink."""
    for choice, note in conventions(graph):
        for search in searches.values():
            if search.error(choice, np.zeros(1)) <= 1 and search.wrong:
                return _accepted(search, search.replay.run(choice, [0.0], -1), note)
    return None


def _behind_rounding(searches: dict[str, Search], passed: str) -> tuple[Search, list[Reading]]:
    """The mistakes that fit better than the rounding that would let the numbers pass."""
    search = searches[passed]
    graph, theirs = search.graph, search.theirs
    if passed == "close" and "exact" in searches and "rounded" not in searches:
        # A small learning rate leaves a difference of this size. Less is one float32 constant.
        if max(_errors(theirs, graph.right).values()) > 3e-7:
            return searches["exact"], searches["exact"].readings(catalogue(graph, theirs), pairs=False)
    elif passed in ("traced", "carried", "short"):
        search = searches.get("rounded", searches["close"])
        if search.outliers >= 6 or passed != "traced":
            # With a number to fit, something would always explain so few, and a factor near 1 is just rounding.
            many = search.outliers >= 6 and passed != "short"
            mistakes = [m for m in catalogue(graph, theirs) if many or m.neutral is None or m.everywhere]
            found = search.readings(mistakes, pairs=False)
            return search, [r for r in found if not r.free or (many and not r.mistakes[0].vague)]
    return search, []


def _diagnosed(graph: Anatomy, searches: dict[str, Search]) -> Report:
    """The report on numbers that no rounding excuses."""
    search, widest = searches.get("carried", searches["close"]), list(searches.values())[-1]
    theirs, wrong = search.theirs, _arrays(graph, widest.wrong)
    blank = [t for t in wrong if not theirs[t].any() and theirs[t].shape == t.value.shape]
    search.set_aside(sum(1 << graph.given[t] for t in blank))
    readings = search.readings(catalogue(graph, theirs), pairs=True) if len(blank) < len(wrong) else []

    from_the_top = min(graph.depth.get(t, 0) for t in wrong) == min(graph.depth.get(t, 0) for t in theirs)
    if from_the_top and (found := saturation(graph, theirs, max(_errors(theirs, graph.right).values()))):
        readings = [reading for reading in readings if found[1] > 1e-4 or _shows_through_saturation(reading)]
        if not readings and all(g.shape == t.value.shape for t, g in theirs.items()):
            return Report(TITLE, _rows(graph, theirs, graph.right, wrong, set()), [found[0]])

    # What a named mistake has moved is wrong, even by so little that rounding could have done it.
    reach = reduce(or_, (m.reach for reading in readings[:1] for m in reading.mistakes), 0)
    moved = searches.get("rounded", search).wrong & reach & search.everything
    rest = _arrays(graph, search.wrong | moved if readings else search.wrong & widest.wrong)
    findings, inherited = _named(graph, readings, rest) if readings else _unknown(graph, theirs, rest)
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


def _heirs(graph: Anatomy, reach: int, wrong: list[Node]) -> list[Node]:
    """Of the wrong arrays within reach of a mistake, those that it touches only through others."""
    inside = [t for t in wrong if reach >> graph.given[t] & 1]
    top = min((graph.depth.get(t, 0) for t in inside), default=0)
    return [t for t in inside if graph.depth.get(t, 0) > top]


def _named(graph: Anatomy, readings: list[Reading], wrong: list[Node]) -> tuple[list[Finding], set[Node]]:
    findings: list[Finding] = []
    told: list[tuple[set[str], set[str], bool]] = []
    inherited = None
    for reading in sorted(readings, key=_vagueness):
        parts, heirs, own = [], set[Node](), set[Node]()
        for mistake, theta in zip(reading.mistakes, reading.thetas):
            reached = {t for t in wrong if mistake.reach >> graph.given[t] & 1}
            mine = _heirs_of(graph, mistake, wrong)
            heirs, own = heirs | set(mine), own | (reached - set(mine))
            parts += [(finding, mistake, mine) for finding in mistake.describe(theta)]
        kinds = {finding.name for finding, _, _ in parts}
        places = {graph.where(t) for mistake in reading.mistakes for t in mistake.sites}
        vague = any(mistake.vague for mistake in reading.mistakes)
        if any(kinds == k and (vague or v or p <= places) for k, p, v in told):
            continue
        said = {(finding.name, finding.where) for finding in findings}
        parts = [part for part in parts if (part[0].name, _place(graph, part[1])) not in said]
        for i, (finding, mistake, mine) in enumerate(parts):
            names = tuple(graph.label(t) for t in mine if t not in own)
            alternative = finding.alternative or (bool(told) and not i)
            findings.append(replace(finding, where=_place(graph, mistake), inherited=names, alternative=alternative))
        inherited = heirs - own if inherited is None else inherited
        told.append((kinds, places, vague))
        if len(told) == MOST_READINGS:
            break
    return findings, inherited or set()


def _vagueness(reading: Reading) -> tuple[int, int, int]:
    last = sum(f.name in LAST_RESORTS for m, theta in zip(reading.mistakes, reading.thetas) for f in m.describe(theta))
    return last, sum(m.vague for m in reading.mistakes), sum(len(m.sites) for m in reading.mistakes if not m.vague)


def _heirs_of(graph: Anatomy, mistake: Mistake, wrong: list[Node]) -> list[Node]:
    """The arrays that are wrong though the formulas for them are right."""
    heirs, own = set(), set()
    for stage, t in mistake.hooks:
        if isinstance(stage, Node) or stage == WHOLE:
            reached = [x for x in wrong if graph.reach[t] >> graph.given[x] & 1]
            handed_down = isinstance(stage, Node) and graph.depth[t] > graph.depth[stage]
            below = (
                reached
                if handed_down or (t in set(wrong) and t.op is not None)
                else _heirs(graph, graph.reach[t], wrong)
            )
            heirs |= set(below) - {t}
            own |= set(reached) - (set(below) - {t})
    return [t for t in wrong if t in heirs - own]


def _place(graph: Anatomy, mistake: Mistake) -> str:
    if mistake.everywhere and len(graph.given) > 1:
        return "everywhere"
    return listed(list(dict.fromkeys(graph.where(t) for t in sorted(mistake.sites, key=lambda t: t.order))), 12)


def _unknown(graph: Anatomy, theirs: Arrays, wrong: list[Node]) -> tuple[list[Finding], set[Node]]:
    """Point at the first array that the backward pass gets wrong."""
    findings, inherited = [], set()
    rest = sorted(wrong, key=lambda t: (graph.depth.get(t, 0), t.op is None, -t.order * (t.op is not None)))
    while rest:
        t = rest.pop(0)
        # A leaf passes nothing on, but what made its gradient wrong was probably passed on.
        starts = (
            [t] if t.op is not None else [y.u for y in graph.layers if t is y.weight or t is y.bias] or graph.users[t]
        )
        heirs = [x for x in rest if graph.bits(starts) >> graph.given[x] & 1]
        rest = [x for x in rest if x not in set(heirs)]
        inherited |= set(heirs)
        text = f"Start at the gradient of {graph.label(t)}. {_symptom(theirs[t], np.asarray(graph.right[t]))}"
        text += " No known mistake explains these numbers."
        findings.append(Finding("unknown", graph.where(t), text, inherited=tuple(map(graph.label, heirs))))
    return findings, inherited


def _symptom(g: Value, right: Value) -> str:
    if g.shape != right.shape:
        return f"It has shape {g.shape}, and should have shape {right.shape}."
    if not np.isfinite(g).all():
        return "It has NaN or infinity: look for a log of 0, a division by 0 or an exp that overflows."
    gap = np.abs(g - right)
    at = np.unravel_index(gap.argmax(), g.shape)
    place = f"At {[int(i) for i in at]} you" if g.size > 1 else "You"
    text = f"{place} have {g[at]:.6g}, and the tape has {right[at]:.6g}."
    if (c := multiple(g, right)) is not None:
        return f"{text} That is {c:.4g} times as much."
    off = int(np.count_nonzero(gap > 1e-4 * largest(right)))
    return (
        f"{text} Only {off} of its {g.size} entries {'is' if off == 1 else 'are'} off."
        if 0 < 2 * off < g.size
        else text
    )
