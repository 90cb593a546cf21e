"""Add a repair to the report on a `backprop`, by handing it to the checker of code as it is written."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import autograd_mini as ag

from .answers import Answer, Backprop, Point, answer_at
from .delta import Array


def with_repair(
    report: ag.Report,
    backprop: Backprop,
    per_sample: bool,
    point: Point,
    has_bias: bool,
    loss_at: Callable[[Point], float],
    seconds: float,
) -> ag.Report:
    def at(params: list[list[Array]], x: Array, d: Array) -> Point:
        return Point(params[0], params[1] if has_bias else point.biases, x, d)

    def gradients(params: list[list[Array]], x: Array, d: Array, backprop: Backprop) -> tuple[float, Answer]:
        return 0.0, answer_at(backprop, per_sample, at(params, x, d))[: len(params)]

    def loss(params: list[list[Array]], x: Array, d: Array, _: Any) -> float:
        return loss_at(at(params, x, d))

    params = [point.weights, point.biases][: 1 + has_bias]
    found = ag.check_function(gradients, params, point.x, point.d, backprop, loss=loss, seconds=seconds)
    if not found.edits and report.suspects:
        return report
    notes = [note for note in found.notes if "repair" in note]
    suspects = list(dict.fromkeys([*found.suspects[: len(found.edits)], *report.suspects, *found.suspects]))
    has_line = all(finding.where != "everywhere" for finding in found.findings)
    if found.edits and all(finding.name == "unknown" for finding in report.findings):
        report = replace(report, findings=found.findings)
    return replace(
        report, edits=found.edits, suspects=suspects * has_line, notes=[*report.notes, *notes * bool(found.edits)]
    )
