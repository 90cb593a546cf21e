"""Put into words the mistakes that fit, and what the numbers show where none does."""

from dataclasses import replace

import numpy as np

from ..core import Node, Value
from .anatomy import Anatomy, multiple
from .replay import WHOLE, Mistake
from .report import Finding, listed
from .search import Reading
from .tolerance import Arrays, largest

MOST_READINGS = 3
LAST_RESORTS = ("wrong_derivative", "wrong_output_delta")  # A reading of a more specific kind is told first.


def _heirs(graph: Anatomy, reach: int, wrong: list[Node]) -> list[Node]:
    """Of the wrong arrays within reach of a mistake, those that it touches only through others."""
    inside = [t for t in wrong if reach >> graph.given[t] & 1]
    top = min((graph.depth.get(t, 0) for t in inside), default=0)
    return [t for t in inside if graph.depth.get(t, 0) > top]


def explained(graph: Anatomy, readings: list[Reading], wrong: list[Node]) -> tuple[list[Finding], set[Node]]:
    findings: list[Finding] = []
    told: list[tuple[set[str], set[str], bool]] = []
    inherited = None
    readings = sorted(readings, key=_vagueness)
    for reading in readings:
        if _vagueness(reading)[2] > max(_vagueness(readings[0])[2], 2):  # It needs mistakes that undo each other.
            continue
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


def _vagueness(reading: Reading) -> tuple[int, int, int, int]:
    told = [f for m, theta in zip(reading.mistakes, reading.thetas) for f in m.describe(theta) if not f.alternative]
    last, vague = sum(f.name in LAST_RESORTS for f in told), sum(m.vague for m in reading.mistakes)
    return last, vague, len(told), sum(len(m.sites) for m in reading.mistakes if not m.vague)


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


def unexplained(graph: Anatomy, theirs: Arrays, wrong: list[Node]) -> tuple[list[Finding], set[Node]]:
    """Point at the first array that the backward pass gets wrong."""
    findings, inherited = [], set()
    rest = sorted(wrong, key=lambda t: (graph.depth.get(t, 0), t.op is None, -t.order * (t.op is not None)))
    while rest:
        t = rest.pop(0)
        # A leaf passes nothing on, but what made its gradient wrong was probably passed on.
        starts = (
            [t] if t.op is not None else [y.u for y in graph.layers if t is y.weight or t is y.bias] or graph.users[t]
        )
        heirs = [x for x in rest if graph.bits(starts) >> graph.given[x] & 1 and _may_inherit(graph, theirs, t, x)]
        rest = [x for x in rest if x not in set(heirs)]
        inherited |= set(heirs)
        text = f"Start at the gradient of {graph.label(t)}. {_symptom(theirs[t], np.asarray(graph.right[t]))}"
        if _clip(theirs[t], np.asarray(graph.right[t])) is None:
            text += " No known mistake explains these numbers."
        findings.append(Finding("unknown", graph.where(t), text, inherited=tuple(map(graph.label, heirs))))
    return findings, inherited


def _may_inherit(graph: Anatomy, theirs: Arrays, t: Node, heir: Node) -> bool:
    """Whether the numbers allow that `heir` is wrong only because of what made `t` wrong."""
    if _clip(theirs[t], np.asarray(graph.right[t])) is not None:
        return False
    for layer in graph.layers:  # A layer's δ gives both of its gradients, so if one is right, δ was.
        other = layer.bias if t is layer.weight else layer.weight if t is layer.bias else None
        if other in theirs and abs((multiple(theirs[other], graph.right[other]) or 0) - 1) < 1e-5:
            return False
    mine, its = (multiple(theirs[x], graph.right[x]) for x in (t, heir))
    return mine is None or t.value.size == 1 or (its is not None and abs(mine - its) <= 1e-3 * abs(mine))


def _clip(g: Value, right: Value) -> float | None:
    """The c for which g is the right gradient clipped to ±c, if that could not be chance."""
    c = largest(g)
    if g.shape != right.shape or g.size < 2 or not 0 < c < 0.999 * largest(right):
        return None
    is_telling = np.any(np.abs(g) < c) or multiple(g, right) is None
    return c if is_telling and np.allclose(g, np.clip(right, -c, c), rtol=1e-4, atol=1e-6 * c) else None


def _symptom(g: Value, right: Value) -> str:
    if g.shape != right.shape:
        return f"It has shape {g.shape}, and should have shape {right.shape}."
    if not np.isfinite(g).all():
        return "It has NaN or infinity: look for a log of 0, a division by 0 or an exp that overflows."
    gap = np.abs(g - right)
    at = np.unravel_index(gap.argmax(), g.shape)
    place = f"At {[int(i) for i in at]} you" if g.size > 1 else "You"
    text = f"{place} have {g[at]:.6g}, and the tape has {right[at]:.6g}."
    if (c := _clip(g, right)) is not None:
        return f"{text} Yours is the tape's gradient clipped to ±{c:.6g}. If you meant that, check it before clipping."
    if (c := multiple(g, right)) is not None:
        return f"{text} That is {c:.4g} times as much."
    off = int(np.count_nonzero(gap > 1e-4 * largest(right)))
    return (
        f"{text} Only {off} of its {g.size} entries {'is' if off == 1 else 'are'} off."
        if 0 < 2 * off < g.size
        else text
    )
