"""Gradients derived by hand against the tape, with a diagnosis if they differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import faults
from ..backward import gradients_of, seed_for
from ..context import IN_TRANSFORM, recording
from ..tape import history
from ..tensor import Tensor, value_of
from ..values import Value, numeric
from ..variables import callers_variables
from .anatomy import Anatomy, multiple
from .products import squeezed
from .replay import WHOLE, Mistake, Replay
from .report import Finding, Report, Row, listed
from .search import Reading, Search, catalogue
from .tolerance import Arrays, ladder, largest

MOST_READINGS = 3


def cross_check(loss: Tensor, gradients: Mapping[Tensor, Any]) -> Report:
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
    with recording(IN_TRANSFORM), np.errstate(all="ignore"):
        graph = Anatomy(loss, right, list(theirs), names)
        replay = Replay(graph)
        single = single or any(t.dtype == np.float32 for t in right)
        searches = [Search(replay, theirs, tolerance) for tolerance in ladder(replay, theirs, single)]
        passed = next((i for i, search in enumerate(searches) if not search.wrong), None)
        search, readings = searches[-1 if passed is None else passed], []
        if passed is None:
            readings = search.readings(catalogue(graph, theirs), pairs=True)
        elif passed and _may_hide_a_mistake(searches[passed - 1], search):
            readings = searches[passed - 1].readings(catalogue(graph, theirs), pairs=False)
            search = searches[passed - 1] if readings else search

        wrong = [t for k, t in enumerate(theirs) if search.wrong >> k & 1]
        findings, inherited = _named(graph, readings, wrong) if readings else _unknown(graph, theirs, wrong)
        rows = [
            Row(
                graph.label(t),
                error,
                "inherited" if t in inherited else "wrong" if t in set(wrong) else _passed(theirs[t]),
            )
            for t, error in _errors(theirs, right).items()
        ]
        notes = [] if wrong else list(filter(None, [search.tolerance.note, _blind_spots(graph)]))
    if search.gave_up and not readings:
        notes.append("Not every pair of mistakes was tried. A smaller graph, or a smaller batch, would allow that.")
    return Report("Your gradients against the tape", rows, findings, notes)


def _true_gradients(loss: Tensor) -> Arrays:
    if not isinstance(loss, Tensor) or not loss.requires_grad:
        raise TypeError("The loss must be on the tape: compute it from ag.Tensor inputs, and not under no_grad.")
    if loss.size != 1:
        raise ValueError(f"The loss must be a scalar, but has shape {loss.shape}. Reduce it with .sum() or .mean().")
    nodes, seed = history(loss), seed_for(loss, None)
    faults.check_result(nodes, loss)
    right, has_nan = gradients_of(nodes, loss, seed)
    if has_nan:
        raise faults.blame_gradient(nodes, loss, seed)
    return right


def _checked(gradients: Mapping[Tensor, Any], right: Arrays, names: dict[int, str]) -> tuple[Arrays, bool]:
    """The user's arrays in float64, and whether any was less precise."""
    if not isinstance(gradients, Mapping) or not gradients:
        raise ValueError("Give your gradients as a dict from tensors to arrays, such as {w: dw, b: db}.")
    theirs, single = {}, False
    for k, (t, g) in enumerate(gradients.items()):
        if not isinstance(t, Tensor):
            raise TypeError(f"The keys must be the tensors themselves, as in {{w: dw}}, not {t!r}.")
        name = t.name or names.get(id(t)) or f"tensor {k + 1}"
        if t not in right:
            raise ValueError(
                f"The loss does not depend on {name}, or it has requires_grad=False. Pass the very tensor that "
                "the loss was computed from, not a slice or a copy made afterwards."
            )
        if g is None:
            raise TypeError(f"The gradient given for {name} is None. Give an array, or leave the entry out.")
        array = numeric(value_of(g))
        single = single or (array.dtype.kind == "f" and array.dtype.itemsize < 8)
        array = array.astype(np.float64)
        theirs[t] = array.reshape(t.shape) if squeezed(array.shape) == squeezed(t.shape) else array
    return theirs, single


def _may_hide_a_mistake(tighter: Search, passed: Search) -> bool:
    """Whether a difference that could be rounding is worth a look. A small learning rate leaves one."""
    if passed.tolerance.on_paper:
        return tighter.tolerance.on_paper and tighter.outliers >= 6
    return max(_errors(passed.theirs, passed.graph.right).values()) > 3e-7  # Less is one float32 constant.


def _errors(theirs: Arrays, right: Arrays) -> dict[Tensor, float]:
    whole = max(largest(np.asarray(right[t])) for t in theirs)
    errors = dict.fromkeys(theirs, np.inf)
    for t, g in theirs.items():
        if g.shape == t.shape and np.isfinite(g).all():
            own = largest(np.asarray(right[t]))
            errors[t] = float(np.abs(g - right[t]).max(initial=0)) / (own if own > 1e-12 * whole else whole or 1.0)
    return errors


def _passed(g: Value) -> str:
    return "right" if np.any(g) else "zero"


def _heirs(graph: Anatomy, reach: int, wrong: list[Tensor]) -> list[Tensor]:
    """Of the wrong arrays within reach of a mistake, those that it touches only through others."""
    inside = [t for t in wrong if reach >> graph.given[t] & 1]
    top = min((graph.depth.get(t, 0) for t in inside), default=0)
    return [t for t in inside if graph.depth.get(t, 0) > top]


def _named(graph: Anatomy, readings: list[Reading], wrong: list[Tensor]) -> tuple[list[Finding], set[Tensor]]:
    findings: list[Finding] = []
    told: list[tuple[set[str], set[str], bool]] = []
    inherited = None
    for reading in sorted(readings, key=_vagueness):
        parts, heirs, own = [], set[Tensor](), set[Tensor]()
        for mistake, theta in zip(reading.mistakes, reading.thetas):
            reached = {t for t in wrong if mistake.reach >> graph.given[t] & 1}
            mine = _heirs_of(graph, mistake, wrong)
            heirs, own = heirs | set(mine), own | (reached - set(mine))
            parts += [(finding, mistake, mine) for finding in mistake.describe(theta)]
        kinds = {finding.kind for finding, _, _ in parts}
        places = {graph.where(t) for mistake in reading.mistakes for t in mistake.sites}
        vague = any(mistake.vague for mistake in reading.mistakes)
        if any(kinds == k and (vague or v or p <= places) for k, p, v in told) or (told and "unknown" in kinds):
            continue
        said = {(finding.kind, finding.where) for finding in findings}
        parts = [part for part in parts if (part[0].kind, _place(graph, part[1])) not in said]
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
    unnamed = sum(f.kind == "unknown" for m, theta in zip(reading.mistakes, reading.thetas) for f in m.describe(theta))
    return unnamed, sum(m.vague for m in reading.mistakes), sum(len(m.sites) for m in reading.mistakes if not m.vague)


def _heirs_of(graph: Anatomy, mistake: Mistake, wrong: list[Tensor]) -> list[Tensor]:
    """The arrays that are wrong though the formulas for them are right."""
    heirs, own = set(), set()
    for stage, t in mistake.hooks:
        if isinstance(stage, Tensor) or stage == WHOLE:
            reached = [x for x in wrong if graph.reach[t] >> graph.given[x] & 1]
            handed_down = isinstance(stage, Tensor) and graph.depth[t] > graph.depth[stage]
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
    return listed(list(dict.fromkeys(graph.where(t) for t in sorted(mistake.sites, key=lambda t: t._order))), 12)


def _unknown(graph: Anatomy, theirs: Arrays, wrong: list[Tensor]) -> tuple[list[Finding], set[Tensor]]:
    """Point at the first array that the backward pass gets wrong."""
    findings, inherited = [], set()
    rest = sorted(wrong, key=lambda t: (graph.depth.get(t, 0), t.op is None, -t._order * (t.op is not None)))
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
        text += " No known mistake, and no pair of them, gives these numbers."
        findings.append(Finding("unknown", graph.where(t), text, inherited=tuple(map(graph.label, heirs))))
    return findings, inherited


def _symptom(g: Value, right: Value) -> str:
    if g.shape != right.shape:
        return f"It has shape {g.shape}, and should have shape {right.shape}."
    if not np.isfinite(g).all():
        return "It has NaN or infinity: look for a log of 0, a division by 0 or an exp that overflows."
    if not g.any():
        return "It is all zeros: perhaps a loop stops early, or it is never assigned."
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


def _blind_spots(graph: Anatomy) -> str:
    spots = list(_hidden_here(graph))
    return f"These numbers cannot show {'; nor '.join(spots)}." if spots else ""


def _hidden_here(graph: Anatomy) -> Iterator[str]:
    """The mistakes that would leave no trace at this point."""
    if graph.layers and graph.samples == 1:
        yield "a mistake in the mean over a batch, since there is one sample"
    if graph.layers and graph.samples == 2:
        yield "a missing 1/N that a stray ½ makes up for, since there are two samples"
    if any(
        layer.bias in graph.given and not np.any(graph.value(layer.bias))
        for layer in graph.layers
        if layer.bias is not None
    ):
        yield "a bias that is left out or penalised, since a bias is all zeros"
    inputs = [(graph.records[z].op, graph.records[z]._args[0]) for z in graph.activations]
    if any(op in ("tanh", "sigmoid") and largest(np.asarray(u)) < 0.02 for op, u in inputs):
        yield "much about an activation's derivative, since its inputs are all close to 0"
    if any(op == "relu" and np.all(u > 0) for op, u in inputs):
        yield "a missing ReLU mask, since every unit is active"
    if zeros := [graph.label(t) for t in graph.given if not np.any(graph.right[t])]:
        yield f"much about {listed(zeros)}, where the gradient is all zeros"
