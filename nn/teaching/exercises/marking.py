"""Mark answers one by one. An answer that follows rightly from an earlier slip keeps its marks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.check.report import FOLLOWED, Row, listed
from autograd_mini.notation.lettering import letters

from ..delta import Array
from .working import Formula, Network, Step, Values

TITLE = "Your answers"


def last_place(x: Array, digits: int) -> Array:
    """What the last of so many significant digits is worth."""
    return 10.0 ** (np.floor(np.log10(np.abs(x) + 1e-300)) + 1 - digits)  # type: ignore[no-any-return]


def leeway(step: Step, formula: Formula, values: Values, digits: int, least: float = 0) -> Array:
    """A unit in the last place, and what the rounding of the earlier answers can add. No unit is below `least`."""
    here = np.asarray(formula(values))
    allowed = np.maximum(last_place(here, digits), least)
    for key in step.reads:
        units = np.maximum(last_place(values[key], digits), least)
        for nudge in np.diag(units / 2):
            allowed = allowed + np.abs(formula({**values, key: values[key] + nudge}) - here)
    return allowed * 1.001  # type: ignore[no-any-return]


def is_telling(network: Network, values: Values, digits: int, least: float) -> bool:
    """Whether no two units are alike, no δ has nearly cancelled, and each known mistake would lose marks."""
    for k in range(1, network.depth + 1):
        delta = np.abs(values[f"delta{k}"])
        if len({*values[f"u{k}"].round(6)}) < len(delta) or delta.min() < max(delta.max() / 20, 1e-9):
            return False
    for step in reversed(list(network.steps())):
        allowed = leeway(step, step.ways[0], values, digits, least)
        for slip in step.slips:
            wrong = np.asarray(slip.formula(values))
            if (
                slip.must_show
                and wrong.shape == allowed.shape
                and np.all(np.abs(wrong - values[step.key]) <= 2 * allowed)
            ):
                return False
    return True


class Marker:
    def __init__(self, network: Network, right: Values, digits: int, answers: Mapping[str, Any]) -> None:
        self._steps, self._right, self._digits = list(network.steps()), right, digits
        self._given = _read(answers, self._steps)
        # Someone who rounds everything to so many decimals is marked by those, if every mistake still shows in them.
        numbers = np.concatenate([np.ravel(x) for x in self._given.values() if x is not None] or [np.zeros(1)])
        has_decimals = np.all(np.abs(numbers - numbers.round(digits)) < 1e-12)
        self._least = 10.0**-digits if has_decimals and is_telling(network, right, digits, 10.0**-digits) else 0.0

    def report(self) -> ag.Report:
        report, theirs = ag.Report(TITLE, [], noun="answer"), dict(self._right)
        for step in self._steps:
            given, right = self._given.get(step.key), self._right[step.key]
            fits = given is not None and np.squeeze(given).shape == np.squeeze(right).shape
            given = given.reshape(right.shape) if given is not None and fits else given
            is_after_a_slip = any(row.verdict != "right" for row in report.rows)
            # Zeros follow from zeros with no work, so they count only where a known mistake has made them.
            is_after_a_known_slip = bool(report.findings) and report.findings[-1].name != "unknown"
            if given is not None and fits and self._agrees(step, step.ways[0], self._right, given):
                verdict = "right"
            elif (
                given is not None
                and fits
                and (given.any() or is_after_a_known_slip)
                and any(self._agrees(step, way, theirs, given) for way in step.ways)
            ):
                verdict = FOLLOWED if is_after_a_slip else "right"
            else:
                verdict = "wrong"
                report.findings.append(self._finding(step, theirs, given))
            error = float(np.abs(given - right).max() / np.abs(right).max()) if given is not None and fits else np.inf
            report.rows.append(Row(step.key, error, verdict))
            is_usable = given is not None and fits and np.isfinite(given).all()
            theirs[step.key] = given if given is not None and is_usable else np.array(step.ways[0](theirs))
        if followed := [row.name for row in report.rows if row.verdict == FOLLOWED]:
            report.notes.append(
                f"{listed(followed, 12)}: worked out rightly from an earlier slip, so no marks are lost."
            )
        return report

    def _agrees(self, step: Step, formula: Formula, values: Values, given: Array) -> bool:
        expected = np.asarray(formula(values))
        allowed = leeway(step, formula, values, self._digits, self._least)
        return expected.shape == given.shape and bool(np.all(np.abs(given - expected) <= allowed))

    def _finding(self, step: Step, theirs: Values, given: Array | None) -> ag.Finding:
        right = self._right[step.key]
        if given is None:
            return ag.Finding(
                "unknown",
                step.key,
                "There is no answer." if step.key not in self._given else "This is not a number or a list of numbers.",
            )
        matches = [
            slip
            for slip in step.slips
            if any(self._agrees(step, slip.formula, v, given) for v in (self._right, theirs)[: 1 + given.any()])
        ]
        if matches:
            texts = " Or: ".join(dict.fromkeys(slip.text for slip in matches))
            return ag.Finding(matches[0].kind, step.key, f"{texts} The formula is {step.name} = {step.rule}.")
        if given.shape != right.shape:
            return ag.Finding("unknown", step.key, f"It has shape {given.shape}, and should have shape {right.shape}.")
        is_close = np.allclose(given, right, rtol=0.05, atol=0)
        hint = f" It is close: keep {self._digits} significant digits." * is_close
        return ag.Finding("unknown", step.key, f"Work this out again from {step.name} = {step.rule}.{hint}")


def _read(answers: Mapping[str, Any], steps: list[Step]) -> dict[str, Array | None]:
    """Under our keys. An answer that is not numbers is None, and one that is blank is left out."""
    if not isinstance(answers, Mapping):
        raise TypeError('Give the answers as a dict, such as {"u1": [0.3, -0.1], "E": 0.25}.')
    ours, book = {step.key: step.key for step in steps}, letters()
    theirs = {sheet_key(key): key for key in ours}
    # With the letters z and a, "z1" is our u1. So the sheet's keys are meant only if one of them is not ours.
    keys = theirs if any(key in theirs and key not in ours for key in answers) else ours
    if unknown := [repr(key) for key in answers if key not in keys]:
        raise ValueError(f"The exercise has no {listed(unknown)}. Its answers are {', '.join(theirs)}.")
    if keys is ours and book.before == "z" and not any(key[0] == "u" for key in answers):
        keys = theirs if all(key in theirs for key in answers) else ours
    found: dict[str, Array | None] = {}
    for key, value in answers.items():
        if value is not None and value is not ...:
            try:
                found[keys[key]] = np.array(value.data if isinstance(value, ag.Tensor) else value, dtype=float)
            except TypeError, ValueError:
                found[keys[key]] = None
    return found


def sheet_key(key: str) -> str:
    """An answer's key in the lecturer's letters."""
    book = letters()
    return {"u": book.before, "z": book.after, "E": book.loss}.get(key[0], key[0]) + key[1:]
