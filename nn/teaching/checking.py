"""Check backpropagation through an MLP: the textbook's δ-recursion, or your own, against the tape."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.check.report import CANNOT_TELL, Reveal, Row, checked_reveal, listed, place
from autograd_mini.notation.lettering import letters
from autograd_mini.tensor.context import transforming

from .. import losses
from ..mlp import MLP
from ..module import uncompiled
from .answers import CONTRACT, Answer, Backprop, Crash, Point, answer_at, arrangements, same
from .delta import checked_batch, delta_recursion
from .repairing import with_repair

Loss = Callable[..., Any]
Call = Callable[[Point], Answer]
Check = Callable[[Point, Answer], ag.Report]

TITLE = "Your backprop against the tape"
NOT_IN_THE_FORMULAS = {"wrong_order", "ignored_argument", "bias_left_out"}  # No edit of a backward pass mends these.
MOST_SAMPLES_FOR_A_REPAIR = 32
AS_IF = "They were checked as if you had."


def check_backprop(
    model: MLP,
    x: Any,
    d: Any,
    loss: Loss,
    backprop: Backprop | None = None,
    *,
    l2: float = 0,
    per_sample: bool = False,
    reveal: Reveal = "fix",
    seconds: float = 5,
) -> ag.Report:
    """Compare the tape with `delta_recursion` or with your own `backprop`, and say which mistake it makes.

    `backprop(weights, biases, x, d)` returns `(weight_grads, bias_grads)` for the loss plus ½ `l2` Σ w². It gets
    copies laid out as the model's, with one-hot `d`. With `per_sample`, it gets one 1-D sample at a time, and
    its answers are averaged. It is also tried at a second point, chosen so that no mistake can hide. If it
    raises, the report says so. If it is wrong, an edit that repairs it is sought for `seconds` at most.
    `reveal="where"` leaves out the fix, and `"verdict"` its place too.

    >>> def backprop(weights, biases, x, d):
    ...     delta = x @ weights[0].T + biases[0] - d
    ...     return [delta.T @ x], [delta.sum(axis=0)]
    >>> x, d = [[1, 2], [3, 5], [0, 1]], [1, 0, 2]
    >>> check_backprop(MLP([2, 1], seed=0), x, d, losses.squared_error, backprop).findings[0].kind
    'missing_batch_mean'
    """
    checked_reveal(reveal)
    model = uncompiled(model)
    x, d = checked_batch(model, x, d, loss, l2)
    weights = [layer.weight.detach().data for layer in model.layers]
    biases = [np.zeros_like(w[:, 0]) if y.bias is None else y.bias.detach().data for w, y in zip(weights, model.layers)]
    here = Point(weights, biases, x, d)
    if backprop is None:
        result = delta_recursion(model, x, d, loss, l2)
        deltas = [delta.T / len(x) for delta in result.delta]
        report = _compare(model, here, loss, l2, result.weight_grads, result.bias_grads, deltas)
        report = replace(report, title="The δ-recursion against the tape", notes=[])
    elif not callable(backprop):
        raise TypeError(f"backprop must be a function. {CONTRACT} To check arrays, use ag.cross_check.")
    else:
        try:
            report = _at_two_points(model, here, loss, l2, partial(answer_at, backprop, per_sample), per_sample)
        except Crash as crash:
            report = _crashed(model, crash, backprop)
        kinds = {finding.name for finding in report.findings}
        if seconds and any(row.verdict == "wrong" for row in report.rows) and not kinds & NOT_IN_THE_FORMULAS:
            is_small = len(x) <= MOST_SAMPLES_FOR_A_REPAIR or "batch_size" in kinds
            point = _revealing(model, here, len(x) if is_small else _other_batch_size(model, here, loss, per_sample))
            has_bias, loss_at = model.layers[0].bias is not None, partial(_loss_at, model, loss, l2)
            report = with_repair(report, backprop, per_sample, point, has_bias, loss_at, seconds)
    return report.revealing(reveal)


def _at_two_points(model: MLP, here: Point, loss: Loss, l2: float, call: Call, per_sample: bool) -> ag.Report:
    check: Check = partial(_checked, model, loss, l2)
    first, n = check(here, call(here)), len(here.x)
    there = _revealing(model, here, _other_batch_size(model, here, loss, per_sample))
    second: ag.Report | Crash
    try:
        there, second = _at_other_size(call, check, there, is_single=n == 1 and not per_sample)
        if second.ok:
            return _clearer(first, second, len(there.x))
    except Crash as crash:
        crash.add_note(f"That was at {_described(len(there.x))}. It does run on your own {_samples(n)}.")
        second = crash

    # Was it the new values or the new size? An argument that is ignored shows only at the size of what replaces it.
    alike = _revealing(model, here, n)
    try:
        answer = call(alike)
        third, ignored = check(alike, answer), _ignored(call, alike, model.layers[0].bias is not None)
    except Crash:
        third, ignored = None, []
    is_right_at_its_size = n > 1 and first.ok and third is not None and third.ok
    if is_right_at_its_size and isinstance(second, ag.Report) and _minds_the_size(call, check, alike):
        text = f"It is right for batches of {n} samples, and wrong for {len(there.x)}."
        text += f" If {n} is written in, or read from outside, take the size from x."
        return _noted(replace(second, findings=[ag.Finding("batch_size", "the batch size", text)]), _table_of(there))
    if third is not None and not third.ok and ignored:
        if {name for name, _ in ignored} == {"biases"} and (found := _without_biases(check, alike, answer, ignored)):
            return _clearer(first, replace(third, findings=found), n)
        values = (
            getattr(here, name)[i] if name in ("weights", "biases") else getattr(here, name) for name, i in ignored
        )
        if any(map(np.any, values)) or isinstance(second, Crash):
            return _with_ignored(first, third, alike, listed(list(dict.fromkeys(name for name, _ in ignored))))
    if isinstance(second, ag.Report):
        return _clearer(first, second, len(there.x))
    if first.ok:
        raise second
    return _noted(first, f"Your function could not be tried at {_described(len(there.x))}. {second}")


def _minds_the_size(call: Call, check: Check, point: Point) -> bool:
    """Whether it goes wrong when each sample is given twice, which changes nothing but their number."""
    twice = point._replace(x=np.tile(point.x, (2, 1)), d=np.tile(point.d, (2, 1)))
    with suppress(Exception):  # The loss, too, may be for one size only.
        return any(row.verdict == "wrong" for row in check(twice, call(twice)).rows)
    return False


def _at_other_size(call: Call, check: Check, there: Point, is_single: bool) -> tuple[Point, ag.Report]:
    """The point that was used, and the report. Code that was shown one sample may have been written for one."""
    if is_single:
        answer = call(there.first_row())
        try:
            is_for_one = same(answer, call(there))
        except Crash:
            is_for_one = True
        there = there.first_row() if is_for_one else there
    return there, check(there, call(there))


def _checked(model: MLP, loss: Loss, l2: float, point: Point, answer: Answer) -> ag.Report:
    """The report on the first arrangement of the answer that makes sense of it, or else on the likeliest."""
    reports = []
    for (weight_grads, bias_grads), muddles in arrangements(answer, point, model.layers[0].bias is not None):
        report = _compare(model, point, loss, l2, weight_grads, bias_grads)
        rows = [*report.rows, *[Row("their order", np.inf, "wrong")] * bool(muddles)]
        findings = [ag.Finding("wrong_order", "the returned lists", f"{text} {AS_IF}") for text in muddles]
        reports.append(ag.Report(TITLE, rows, findings + report.findings, report.notes))
        if _is_explained(report):
            return reports[-1]
    return reports[0]


def _crashed(model: MLP, crash: Crash, backprop: Backprop) -> ag.Report:
    parts = ("weights W", "bias b")[: 1 + (model.layers[0].bias is not None)]
    rows = [Row(f"layer {n} {part}{n}", np.inf, "wrong") for n in range(1, len(model.layers) + 1) for part in parts]
    line, text = crash.line(backprop), " ".join([str(crash), *getattr(crash, "__notes__", ())])
    finding = ag.Finding("crash", place(*line) if line else "your function", text)
    return ag.Report(TITLE, rows, [finding], [CONTRACT], suspects=[line] if line else [])


def _without_biases(check: Check, point: Point, answer: Answer, ignored: list[tuple[str, int]]) -> list[ag.Finding]:
    """The findings, if the answer makes sense for a network in which the ignored biases are 0."""
    layers = [i for _, i in ignored]
    without = check(point._replace(biases=[0 * b if i in layers else b for i, b in enumerate(point.biases)]), answer)
    text = "The bias was left out of the forward pass: your answer does not depend on the biases it is given."
    where = listed([f"layer {i + 1}" for i in layers])
    return [ag.Finding("bias_left_out", where, text), *without.findings] if _is_explained(without) else []


def _with_ignored(first: ag.Report, second: ag.Report, there: Point, names: str) -> ag.Report:
    """Elsewhere, a function that ignores an argument is wrong in a way that says nothing of its formulas."""
    text = f"Your function ignores the {names} that it is given"
    if not (first.ok or _is_unsure(first)):
        return _noted(first, f"{text}, so it was judged on your data alone.")
    text += ", so it cannot be right for other data. If it reads variables from outside, use its arguments instead."
    return replace(second, findings=[ag.Finding("ignored_argument", names, text)], notes=[_table_of(there)])


def _samples(n: int) -> str:
    return f"{n} sample{'s' * (n > 1)}"


def _described(samples: int) -> str:
    return f"a second point, with {_samples(samples)} and new weights and biases"


def _table_of(point: Point) -> str:
    return f"The table is from {_described(len(point.x))}."


def _is_unsure(report: ag.Report) -> bool:
    return not report.ok and all(row.verdict in ("right", "zero", CANNOT_TELL) for row in report.rows)


def _noted(report: ag.Report, note: str) -> ag.Report:
    return replace(report, notes=[*report.notes, note])


def _is_explained(report: ag.Report) -> bool:
    return all(finding.name != "unknown" for finding in report.findings)


def _ignored(call: Call, point: Point, has_bias: bool) -> list[tuple[str, int]]:
    """The arguments that make no difference to the answer, with the layer if they have one."""
    changed = {("x", 0): point._replace(x=1 - point.x), ("d", 0): point._replace(d=0.9 - point.d * 0.7)}
    for name in ("weights", "biases")[: 1 + has_bias]:
        arrays = getattr(point, name)
        for i in range(len(arrays)):
            others: Any = [1 - a if k == i else a for k, a in enumerate(arrays)]
            changed[name, i] = point._replace(**{name: others})
    answer, found = call(point), []
    for key, other in changed.items():
        with suppress(Exception), np.errstate(all="ignore"):  # To refuse an argument is to read it.
            found += [key] * same(answer, call(other))
    return found


def _recorded(model: MLP, loss: Loss, l2: float, point: Point) -> tuple[ag.Tensor, list[tuple[ag.Tensor, ...]]]:
    """The loss at `point`, in float64 and with the textbook's names, and each layer's U, W and b."""
    z, layers = ag.Tensor(point.x, "X", requires_grad=False, dtype=np.float64), list[tuple[ag.Tensor, ...]]()
    for i, layer in enumerate(model.layers):
        n, f = i + 1, model.output if layer is model.layers[-1] else model.activation
        w = ag.Tensor(point.weights[i], f"W{n}", dtype=np.float64)
        b = ag.Tensor(point.biases[i], f"b{n}", dtype=np.float64)
        with ag.scope(f"layer {n}"):
            z = u = (ag.linear(z, w) if layer.bias is None else ag.linear(z, w, b)).named(
                f"{letters().before.capitalize()}{n}"
            )
            if f != "identity":
                z = (getattr(ag, f) if isinstance(f, str) else f)(u).named(f"{letters().after.capitalize()}{n}")
        w.path = b.path = u.path = (f"layer {n}",)
        layers.append((u, w, b))
    total = loss(z, point.d.astype(np.float64))
    if l2:
        total = total + losses.l2_penalty([w for _, w, _ in layers], l2)
    return total.named(letters().loss), layers


def _loss_at(model: MLP, loss: Loss, l2: float, point: Point) -> float:
    with ag.no_grad():
        return float(_recorded(model, loss, l2, point)[0].item())


def _compare(
    model: MLP, point: Point, loss: Loss, l2: float, weight_grads: Any, bias_grads: Any, deltas: Any = None
) -> ag.Report:
    theirs, titles = {}, []
    with transforming():  # The ops are recorded even under no_grad.
        total, layers = _recorded(model, loss, l2, point)
        for i, (u, w, b) in enumerate(layers):
            n = i + 1
            parts = [(u, deltas[i], f"Δ{n}")] if deltas else []
            parts += [(w, weight_grads[i], f"weights W{n}")]
            parts += [] if model.layers[i].bias is None else [(b, bias_grads[i], f"bias b{n}")]
            for tensor, grad, title in parts:
                theirs[tensor] = grad
                titles.append(f"layer {n} {title}")
        report = ag.cross_check(total, theirs)
    return replace(report, rows=[row._replace(name=title) for row, title in zip(report.rows, titles)])


def _other_batch_size(model: MLP, here: Point, loss: Loss, per_sample: bool) -> int:
    """A number of samples that cannot pass for the user's, or for a size of the network."""
    n, ends = len(here.x), (model.sizes[0], model.sizes[-1])
    other = next(prime for prime in (7, 11, 13, 17, 19, 23, 29, 31) if prime not in ends and n % prime)
    y, d, rows = model(here.x).detach(), here.d, np.arange(2 * n) % n
    try:
        is_mean = np.isclose(float(loss(y[rows], d[rows]).item()), float(loss(y, d).item()), rtol=1e-4, atol=0)
    except Exception:  # The loss has something of this batch in it, such as a weight for each sample.
        return n
    # Any other loss may have the size written in, and then a backprop that is right would seem wrong.
    return other if is_mean or n <= 2 or n in ends or per_sample else n


def _revealing(model: MLP, like: Point, n: int) -> Point:
    """A point with `n` samples, non-zero biases, and inputs to each activation of size about 1."""
    # Not a seed that people use, or this could be their own data again.
    rng, sizes, dtype = np.random.default_rng([20, 7, 1986]), model.sizes, like.x.dtype
    x = z = rng.normal(size=(n, sizes[0]))
    weights, biases = [], []
    for layer in model.layers:
        w = rng.normal(size=layer.weight.shape)
        w /= np.maximum((z @ w.T).std(), np.abs(z @ w.T).max() / 3)
        # Centred on the batch, so that each ReLU is on for some samples and off for others.
        b = rng.uniform(-0.2, 0.2, len(w)) - (z @ w.T).mean(axis=0) if layer.bias is not None else np.zeros(len(w))
        z, f = z @ w.T + b, model.activation
        if f != "identity" and layer is not model.layers[-1]:
            z = (getattr(ag, f) if isinstance(f, str) else f)(ag.Tensor(z)).detach().data
        weights.append(w.astype(dtype))
        biases.append(b.astype(dtype))
    # The user's own targets, which the loss is known to accept, dealt out to other outputs.
    d = rng.permuted(like.d[rng.permutation(np.arange(n) % len(like.d))], axis=1)
    return Point(weights, biases, x.astype(dtype), d)


def _clearer(first: ag.Report, second: ag.Report, samples: int) -> ag.Report:
    """The report from the user's own point, unless the revealing point shows more."""
    point = _described(samples)
    if _is_unsure(second):
        return _noted(first, f"At {point}, it gave too few digits to tell.")
    if _is_unsure(first):
        return _noted(second, f"On your own data there are too few digits to tell. The table is from {point}.")
    if first.ok and second.ok:
        rounding = [note for note in first.notes if not note.startswith("These numbers cannot show")]
        return replace(first, notes=[*rounding, f"It is also right at {point}."])
    if second.ok:  # So no mistake in the formulas is to blame, however well one fits.
        text = "Look at what is special in your data, such as very large values, or its number of samples."
        causes = [f for f in first.findings if f.name == "saturated"] or [ag.Finding("unknown", "your data", text)]
        return replace(first, findings=causes, notes=[f"Your function is right at {point}."])
    mine, other = ({(f.name, f.where) for f in report.findings} for report in (first, second))
    if first.ok:
        reason = "Your own data hides this"
        if not _is_explained(second):
            reason = (
                "Either your own data hides this, or the function reads an outside variable in place of an argument"
            )
    elif mine == other or not (_is_explained(first) or _is_explained(second)):
        return first
    elif _is_explained(second):
        reason = "Your own data does not show this so clearly"
    elif any(note.startswith("Not every pair") for note in second.notes):
        return first
    else:
        kinds = listed(list(dict.fromkeys(f.name for f in first.findings)))
        reason = f"On your own data this looks like {kinds}, but that does not explain it here"
    return _noted(second, f"{reason}. The table is from {point}.")
