"""Check backpropagation through an MLP: the textbook's δ-recursion, or your own, against the tape."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import autograd_mini as ag
from autograd_mini.check.report import listed
from autograd_mini.tensor.context import transforming

from .. import losses
from ..mlp import MLP
from ..module import uncompiled
from .delta import Array, checked_batch, delta_recursion

Loss = Callable[..., Any]
Backprop = Callable[..., Any]
Answer = list[list[Any]]

CONTRACT = (
    "backprop(weights, biases, x, d) is given lists of arrays, with each weight (outputs, inputs) and each bias "
    "(outputs,), and x and d with one row a sample, or 1-D with per_sample=True. It returns "
    "(weight_grads, bias_grads): two lists with one array a layer, first layer first."
)
AS_IF = "They were checked as if you had."


class Point(NamedTuple):
    """Where a gradient is taken. In a model without biases, they are zeros."""

    weights: list[Array]
    biases: list[Array]
    x: Array
    d: Array


def check_backprop(
    model: MLP, x: Any, d: Any, loss: Loss, backprop: Backprop | None = None, *, l2: float = 0, per_sample: bool = False
) -> ag.Report:
    """Compare the tape with `delta_recursion` or with your own `backprop`, and say which mistake it makes.

    `backprop(weights, biases, x, d)` returns `(weight_grads, bias_grads)` for the loss plus ½ `l2` Σ w². It gets
    copies laid out as the model's, with one-hot `d`. With `per_sample`, it gets one 1-D sample at a time, and
    its answers are averaged. It is also tried at a second point, chosen so that no mistake can hide.

    >>> def backprop(weights, biases, x, d):
    ...     delta = x @ weights[0].T + biases[0] - d
    ...     return [delta.T @ x], [delta.sum(axis=0)]
    >>> x, d = [[1, 2], [3, 5], [0, 1]], [1, 0, 2]
    >>> check_backprop(MLP([2, 1], seed=0), x, d, losses.squared_error, backprop).findings[0].kind
    'missing_batch_mean'
    """
    model = uncompiled(model)
    x, d = checked_batch(model, x, d, loss, l2)
    weights = [layer.weight.detach().data for layer in model.layers]
    biases = [np.zeros_like(w[:, 0]) if y.bias is None else y.bias.detach().data for w, y in zip(weights, model.layers)]
    here = Point(weights, biases, x, d)
    if backprop is None:
        result = delta_recursion(model, x, d, loss, l2)
        deltas = [delta.T / len(x) for delta in result.delta]
        report = _compare(model, here, loss, l2, result.weight_grads, result.bias_grads, deltas)
        return replace(report, title="The δ-recursion against the tape", notes=[])
    if not callable(backprop):
        raise TypeError(f"backprop must be a function. {CONTRACT} To check arrays, use ag.cross_check.")

    has_bias = model.layers[0].bias is not None

    def check(point: Point, answer: Answer) -> ag.Report:
        """The report on the first arrangement of the answer that makes sense of it, or else on the likeliest."""
        reports = []
        for (weight_grads, bias_grads), muddles in _arrangements(answer, point, has_bias):
            report = _compare(model, point, loss, l2, weight_grads, bias_grads)
            rows = [*report.rows, *[("their order", np.inf, "wrong")] * bool(muddles)]
            findings = [ag.Finding("wrong_order", "the returned lists", f"{text} {AS_IF}") for text in muddles]
            reports.append(ag.Report("Your backprop against the tape", rows, findings + report.findings, report.notes))  # type: ignore[arg-type]
            if _is_explained(report):
                return reports[-1]
        return reports[0]

    try:
        answer = _call(backprop, here, per_sample)
    except Exception as error:
        error.add_note(f"This came from the function given to check_backprop. {CONTRACT}")
        raise
    report = check(here, answer)

    there = _revealing(model, here, per_sample)
    try:
        second_answer = _call(backprop, there, per_sample)
        if len(x) == 1 and not per_sample and _same(second_answer, _call(backprop, _first_row(there), False)):
            there = _first_row(there)  # It was written for one sample, which is all that was asked of it.
        second = check(there, second_answer)
    except Exception as error:
        return _noted(report, f"Your function could not be tried at a second point: {error}")

    ignored = [] if second.ok else _ignored(lambda point: _call(backprop, point, per_sample), there, has_bias)
    if ignored and all(name == "biases" for name, _ in ignored):
        layers = [i for _, i in ignored]
        zeroed = [0 * b if i in layers else b for i, b in enumerate(there.biases)]
        if _is_explained(without := check(there._replace(biases=zeroed), second_answer)):
            text = "The bias was left out of the forward pass: your answer does not depend on the biases it is given."
            where = listed([f"layer {i + 1}" for i in layers])
            second = replace(second, findings=[ag.Finding("bias_left_out", where, text), *without.findings])
            return _clearer(report, second, len(there.x))
    if any(
        np.any(getattr(here, name)[i] if name in ("weights", "biases") else getattr(here, name)) for name, i in ignored
    ):
        names = listed(list(dict.fromkeys(name for name, _ in ignored)))
        return _noted(
            report,
            f"Your function could not be tried at a second point, since it ignores the {names} that it is given. "
            "If it reads variables from outside, use its arguments instead.",
        )
    return _clearer(report, second, len(there.x))


def _noted(report: ag.Report, note: str) -> ag.Report:
    return replace(report, notes=[*report.notes, note])


def _is_explained(report: ag.Report) -> bool:
    return all(finding.name != "unknown" for finding in report.findings)


def _ignored(call: Callable[[Point], Answer], point: Point, has_bias: bool) -> list[tuple[str, int]]:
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
            found += [key] * _same(answer, call(other))
    return found


def _compare(
    model: MLP, point: Point, loss: Loss, l2: float, weight_grads: Any, bias_grads: Any, deltas: Any = None
) -> ag.Report:
    """Record the network at `point`, in float64 and with the textbook's names, and cross-check it."""
    theirs, titles, weights = {}, [], []

    with transforming():  # The ops are recorded even under no_grad.
        z = ag.Tensor(point.x, "X", requires_grad=False, dtype=np.float64)
        for i, layer in enumerate(model.layers):
            n, f = i + 1, model.output if layer is model.layers[-1] else model.activation
            w = ag.Tensor(point.weights[i], f"W{n}", dtype=np.float64)
            b = ag.Tensor(point.biases[i], f"b{n}", dtype=np.float64)
            with ag.scope(f"layer {n}"):
                z = u = (ag.linear(z, w) if layer.bias is None else ag.linear(z, w, b)).named(f"U{n}")
                if f != "identity":
                    z = (getattr(ag, f) if isinstance(f, str) else f)(u).named(f"Z{n}")
            w.path = b.path = u.path = (f"layer {n}",)
            weights.append(w)
            parts = [(u, deltas[i], f"Δ{n}")] if deltas else []
            parts += [(w, weight_grads[i], f"weights W{n}")]
            parts += [] if layer.bias is None else [(b, bias_grads[i], f"bias b{n}")]
            for tensor, grad, title in parts:
                theirs[tensor] = grad
                titles.append(f"layer {n} {title}")
        total = loss(z, point.d.astype(np.float64))
        if l2:
            total = total + losses.l2_penalty(weights, l2)
        report = ag.cross_check(total.named("E"), theirs)
    return replace(report, rows=[row._replace(name=title) for row, title in zip(report.rows, titles)])


def _call(backprop: Backprop, point: Point, per_sample: bool) -> Answer:
    def once(x: Array, d: Array) -> Answer:
        answer = backprop([w.copy() for w in point.weights], [b.copy() for b in point.biases], x.copy(), d.copy())
        _check_outline(answer, point.weights)
        # Copied at once, since the function may reuse its arrays in the next call.
        return [[None if g is None else _array(g) for g in _listed(part, len(point.weights))] for part in answer]

    if not per_sample:
        return once(point.x, point.d)
    total = once(point.x[0], point.d[0])
    for x, d in zip(point.x[1:], point.d[1:]):
        total = [[None if g is None else g + h for g, h in zip(*parts)] for parts in zip(total, once(x, d))]
    return [[None if g is None else g / len(point.x) for g in part] for part in total]


def _check_outline(answer: Any, weights: list[Array]) -> None:
    """Refuse all but a pair, or one pair a layer."""
    found = type(answer).__name__
    if isinstance(answer, tuple | list):
        found = f"{len(answer)} values"
        if [getattr(part, "size", None) for part in answer] == [w.size for w in weights]:
            found = "the weight gradients alone. Add the list of bias gradients, or None if there are no biases"
        elif len(answer) == 2 or [isinstance(p, tuple | list) and len(p) for p in answer] == [2] * len(weights):
            return
    raise TypeError(f"backprop must return a pair, (weight_grads, bias_grads), but returned {found}.")


def _array(g: Any) -> Array:
    return np.array(ag.asarray(g.detach().data if isinstance(g, ag.Tensor) else g))


def _listed(part: Any, layers: int) -> list[Any]:
    if part is None or (layers == 1 and not isinstance(part, list | tuple)):
        return [part] * layers
    if isinstance(part, dict) or not hasattr(part, "__iter__"):
        raise TypeError(f"backprop must return lists with one array a layer, not {type(part).__name__}.")
    grads = list(part)
    return grads[1:] if len(grads) == layers + 1 and grads[0] is None else grads  # Books count layers from 1.


def _same(a: Answer, b: Answer) -> bool:
    return all(np.array_equal(g, h) for parts in zip(a, b) for g, h in zip(*parts))


def _first_row(point: Point) -> Point:
    return point._replace(x=point.x[:1], d=point.d[:1])


def _arrangements(answer: Answer, point: Point, has_bias: bool) -> Iterator[tuple[Answer, list[str]]]:
    """The ways to read the answer as (weight_grads, bias_grads) that its sizes allow, each with what is amiss."""
    layers = len(point.weights)
    ways: list[tuple[Answer, list[str]]] = []
    if len(answer) == 2:
        ways += [(answer, []), (answer[::-1], ["The two lists are swapped: return (weight_grads, bias_grads)."])]
    if [len(part) for part in answer] == [2] * layers:
        text = "You returned one pair (dW, db) a layer: return two lists, ([dW1, dW2, …], [db1, db2, …])."
        ways.append(([list(part) for part in zip(*answer)], [text]))
    text = "The lists run from the last layer to the first: reverse them."
    ways += [([part[::-1] for part in parts], [*muddles, text]) for parts, muddles in ways if layers > 1]

    sizes = [[p.size for p in arrays] for arrays in point[: 1 + has_bias]]
    fitting = [
        way for way in ways if [[g is not None and g.size for g in part] for part in way[0][: len(sizes)]] == sizes
    ]
    for parts, muddles in fitting or ways[:1]:
        for name, grads in zip(("weight", "bias")[: len(sizes)], parts):
            if len(grads) != layers:
                raise ValueError(f"backprop returned {len(grads)} {name} gradients for {layers} layers. {CONTRACT}")
            if missing := [i + 1 for i, g in enumerate(grads) if g is None]:
                raise ValueError(f"backprop returned None for the {name} gradient of layer {missing[0]}. {CONTRACT}")
        yield parts, muddles


def _revealing(model: MLP, like: Point, per_sample: bool) -> Point:
    """A point with non-zero biases, inputs to each activation of size about 1, and a telling number of samples."""
    rng, sizes, dtype, n = np.random.default_rng(0), model.sizes, like.x.dtype, len(like.x)
    # The batch size is changed only if it could pass for another number, since code may have it written in.
    if n <= 2 or n in (sizes[0], sizes[-1]) or per_sample:
        n = next(prime for prime in (7, 11, 13, 17, 19, 23) if prime not in (sizes[0], sizes[-1]))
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
    point = f"a second point, with {samples} sample{'s' * (samples > 1)} and new weights and biases"
    if first.ok and second.ok:
        rounding = [note for note in first.notes if not note.startswith("These numbers cannot show")]
        return replace(first, notes=[*rounding, f"It is also right at {point}."])
    if second.ok:  # So no mistake in the formulas is to blame, however well one fits.
        text = "Look at what is special in your data, such as very large values, or a batch size that is written in."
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
