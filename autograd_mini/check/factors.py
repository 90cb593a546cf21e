"""Mistakes that leave a factor: the batch mean, the sign, the ½, the L2 term, and an update in place of a gradient."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import ops
from ..core import Node, Value
from ..notation.lettering import lettered, letters
from ..ops.primitives.reductions import mean_op
from .anatomy import Anatomy, is_square, multiple, op_of, recorded
from .replay import DATA, TOTAL, WHOLE, Hook, Mistake, Spot, one
from .report import Finding

SIGNED = (ops.subtract, ops.negative, ops.divide, ops.power)  # Ops whose rules have a sign or a factor to lose.


def _scaled(g: Value, seen: object, c: float) -> Value:
    return c * g


class Meaning(NamedTuple):
    """A positive factor that has a story: N to some power, times the rest."""

    factor: float
    power: int
    rest: float
    why: str  # The story of the rest.

    @property
    def parts(self) -> int:
        return bool(self.power) + bool(self.why)


def _squares(graph: Anatomy) -> float | None:
    """The c for which the loss is c Σ (…)², if it has that form."""
    weights = []
    for t in graph.ends:
        if is_square(t):
            weights.append(float(np.max(graph.right[t])))
        elif t.value.size == 1 and len(t.args) == 2 and np.shape(t.args[0]) == np.shape(t.args[1]):  # A loss in one op.
            total = float(np.sum(np.square(t.args[0] - t.args[1])))
            slope = multiple(graph.right.get(t.parents[0], 0), t.args[0] - t.args[1]) if recorded(t) else None
            if not slope or not math.isclose(slope / 2 * total, (t.value * graph.right[t]).item(), rel_tol=1e-4):
                return None
            weights.append(slope / 2)
        else:
            return None
    return max(weights, default=None)


def _is_plain(factor: float) -> bool:
    """Whether it is a number such as 2 or ⅓. People write those for many reasons, so one is no sign of a cause."""
    return any(math.isclose(max(factor, 1 / factor), whole) for whole in range(1, 11))


def _meanings(graph: Anatomy) -> list[Meaning]:
    """The stories that fit the form of this loss, simplest first."""
    n, k, squares = graph.samples, graph.outputs, _squares(graph)
    # With two outputs, a division by 2 is more likely a ½.
    divisors = graph.divisors if k > 2 else [t.args[0].size // t.value.size for t in graph.terms if t.op is mean_op]
    over_outputs = k > 1 and bool({n * k, 2 * n * k, k * (k != n)} & set(divisors))
    halves = [0.5 / m / (k if over_outputs else 1) for m in (1, n)]
    has_half = squares and any(math.isclose(squares, c, rel_tol=1e-4) for c in halves)
    mean = f"a mean over the {k} outputs"
    stories = [
        (True, 1.0, ""),
        (
            has_half,
            2.0,
            lettered("The ½ in ½(y − d)² cancels the 2 from the square: look for a 2 too many, or a ½ too few."),
        ),
        (squares, 0.5, "The square gives a 2, which only a ½ cancels: look for a 2 too few, or a ½ too many."),
        (k > 2 and not over_outputs, 1 / k, f"Taking {mean}, where the loss has a sum, would give that."),
        (over_outputs, k, f"The loss takes {mean}, and leaving that out would give this."),
        (
            has_half and k > 2 and not over_outputs,
            2 / k,
            lettered(f"That is the gradient of the mean of (y − d)² over the {k} outputs, without the ½."),
        ),
    ]
    in_one_op = any(t.value.size == 1 < np.size(t.args[0]) for t in graph.ends)
    is_mean = in_one_op or any(divisor % n == 0 for divisor in graph.divisors)
    powers = [0] if n == 1 else [0, 1, -1] if is_mean else [0, -1]
    found = [Meaning(n**power * rest, power, rest, why) for power in powers for fits, rest, why in stories if fits]
    for layer in graph.layers[:1] if 1 in powers else ():
        if not _is_plain(n / (features := layer.product.args[0].shape[-1])) and features != 1:
            why = f"Dividing by the {features} features in place of the N = {n} samples would give that."
            found.append(Meaning(n / features, 0, n / features, why))
    for divisor in graph.divisors if len(graph.ends) < 2 else ():
        divides_all = all(np.allclose(np.abs(graph.right[t]) * divisor, 1) for t in graph.ends or graph.given)
        if divides_all and not any(math.isclose(meaning.factor, divisor) for meaning in found):
            found.append(Meaning(divisor, 0, divisor, f"The loss is divided by {divisor}: see that this is too."))
    return sorted(found, key=lambda meaning: meaning.parts)


def _describe(graph: Anatomy, meanings: list[Meaning], what: str, scope: str, c: float) -> list[Finding]:
    """What a factor c on `what` may be. `scope` is "all", "biases", "inner" or ""."""
    n, size, findings = graph.samples, abs(c), []

    def finding(kind: str, text: str, factor: str, alternative: bool = False) -> Finding:
        return Finding(
            kind, "", text, f"{factor} × the right gradient", "the same, without that factor", (), alternative
        )

    if c < 0:
        text = f"{what} has the wrong sign."
        if scope == "all" and (graph.layers or _squares(graph) or any(op_of(t).logarithm for t in graph.ends)):
            text += lettered(
                " Look for d − y in place of y − d, or a cross-entropy that lost its minus. Some books define δ "
                "so, and then add the update: that is right as long as you add it, and do not subtract it."
            )
        findings.append(Finding("sign", "", text, lettered("−∂E/∂w") if scope == "all" else "", lettered("∂E/∂w")))
    fits = [meaning for meaning in meanings if math.isclose(meaning.factor, size, rel_tol=1e-9)]
    if not fits:
        text = f"{what} is {size:.7g} times what it should be." + " A learning rate may be folded in." * (size < 1)
        if n > 1 and not _is_plain(size) and abs(n / size - round(n / size)) < 1e-4 < round(n / size):
            text += f" The sum over the {n} samples may have been divided by {round(n / size)}."
        return [*findings, finding("constant_factor", text, f"{size:.7g}")]
    fits = sorted((m for m in fits if m.parts == fits[0].parts), key=lambda meaning: not meaning.power)
    for i, (_, power, rest, why) in enumerate(fits[: 3 if fits[0].parts == 1 else 1]):
        if power:
            kind = "missing_batch_mean" if power > 0 else "extra_batch_mean"
            text = f"{what} is N = {n} times too " + (
                "large: the loss is a mean over the samples, but the 1/N was left out."
                if power > 0
                else "small: it was divided by the number of samples once too often."
            )
            if scope == "inner" and power > 0:
                text += " Many books define δ so, and divide in the weight gradient. If yours does, pass δ / N."
            findings.append(
                finding("bias_reduction" if scope == "biases" else kind, text, "N" if power > 0 else "1/N", i > 0)
            )
        if why:
            text = f"{what} is {rest:.4g} times what it should be. {why}"
            findings.append(finding("constant_factor", text, f"{rest:.4g}", i > 0))
    if size in (2, 0.5) and not any(meaning.why for meaning in fits):  # With two samples, N is like any other 2.
        findings.append(finding("constant_factor", f"{what} is {size:g} times what it should be.", f"{size:g}", True))
    return findings


def in_factors(graph: Anatomy) -> Iterator[Mistake]:
    meanings = _meanings(graph)
    sizes = [2.0, 0.5, *(meaning.factor for meaning in meanings)]
    likely = [sign * size for size in sizes for sign in (1, -1) if sign * size != 1]

    def factor(what: str, sites: Sequence[Node], spots: list[Spot], witnesses: int, scope: str = "") -> Mistake:
        hooks: dict[Spot, Hook] = dict.fromkeys(spots, _scaled)
        describe = partial(_describe, graph, meanings, what, scope)
        return Mistake("", tuple(sites), hooks, describe, 1.0, likely, witnesses, vague=True, everywhere=scope == "all")

    def count(tensors: Sequence[Node]) -> int:
        return sum(int(np.count_nonzero(graph.right.get(t, 0))) for t in tensors)

    # With one sample and one output, every mistake at the top is a factor on everything, and proves nothing.
    given, layers = list(graph.given), graph.layers
    top = count([layer.u for layer in layers if not graph.depth.get(layer.u)]) or max(count([t]) for t in graph.right)
    every = "Every gradient" if len(given) > 1 else f"The gradient of {graph.label(given[0])}"
    if graph.strength:
        yield factor(every, given, [(TOTAL, t) for t in given], top, "all")
    yield factor(
        every + ", apart from the L2 term," * bool(graph.strength), given, [(DATA, t) for t in given], top, "all"
    )

    biases = [t for t in given if any(t is layer.bias for layer in layers)]
    leaves = [t for t in given if t.op is None]
    groups = [
        ("Every bias gradient", biases, "biases"),
        ("Every weight gradient", [t for t in leaves if t not in set(biases)], ""),
        ("Every gradient of an intermediate value", [t for t in given if t.op is not None], "inner"),
        ("Every gradient of a parameter", leaves, ""),
    ]
    groups += [("Each gradient of this layer", [t for t in given if t is y.weight or t is y.bias], "") for y in layers]
    groups = [group for group in groups if len(group[1]) > 1]
    groups += [
        (f"The gradient of {graph.label(t)}", [t], "biases" if t in set(biases) else "inner" if t.op else "")
        for t in given
    ]
    for what, group, scope in groups:
        if len(group) < len(given):
            yield factor(what, group, [(DATA, t) for t in group], count(group), scope)
            if any(t in graph.strength for t in group):
                whole = factor(what, group, [(TOTAL, t) for t in group], count(group), scope)
                whole.in_pairs = False
                yield whole

    for layer in layers:
        if graph.depth.get(layer.u):
            mistake = factor(
                f"∂{letters().loss}/∂{graph.label(layer.u)}", [layer.u], [(WHOLE, layer.u)], count([layer.u])
            )
            mistake.variant = "factor on δ"
            yield mistake
    for node in sorted(graph.nodes, key=lambda node: (graph.records[node].op not in SIGNED, -node.order)):
        for x in recorded(graph.records[node]):
            what = f"The share that {graph.label(node)} sends to {graph.label(x)}"
            mistake = factor(what, [node], [(node, x)], min(count([x]), count([node])))
            mistake.in_pairs = not layers
            yield mistake


def in_the_penalty(graph: Anatomy) -> Iterator[Mistake]:
    """The answer differs by a multiple of the parameter."""
    leaves = [t for t in graph.given if t.op is None and np.any(graph.value(t))]
    biases = [t for t in leaves if t not in graph.strength and any(t is layer.bias for layer in graph.layers)]
    weights = [t for t in leaves if t not in set(biases) and (t in graph.strength or not graph.strength)]
    groups = [weights, biases, leaves, *([t] for t in leaves)]
    for group in dict.fromkeys(tuple(group) for group in groups if group):
        strength, n = graph.strength.get(group[0], 0.0), graph.samples
        known = max(graph.strength.values(), default=0.0)
        likely = [known * c - strength for c in (0, 1, 2, 0.5, -1, n, 1 / n) if known and known * c != strength]
        hooks: dict[Spot, Hook] = {(TOTAL, t): partial(_plus, graph.value(t)) for t in group}
        describe = partial(_describe_penalty, graph, group[0], group[0] in set(biases))
        yield Mistake("", group, hooks, describe, 0.0, likely, sum(t.value.size for t in group) - (len(group) > 1))


def _plus(w: Value, g: Value, seen: object, extra: float) -> Value:
    return g + extra * w  # type: ignore[no-any-return]


def _describe_penalty(graph: Anatomy, t: Node, is_bias: bool, extra: float) -> list[Finding]:
    strength, w, n = graph.strength.get(t, 0.0), graph.label(t), graph.samples
    start, used = f"∂{letters().loss}/∂{w} = the data's share", strength + extra
    if not strength:
        text = "An L2 term was added to the bias, which" if is_bias else "An L2 term was added to a parameter that"
        text += " the loss does not penalise."
    else:
        stories = {
            0.0: "is missing",
            2.0: "is doubled: the derivative of ½λw² is λw",
            0.5: "is halved: the ½ cancels against the 2 from the square",
            -1.0: "has the wrong sign",
        }
        stories = {
            1 / n: f"was divided by N = {n}, but only the data's share is a mean",
            n: "is N times too large",
        } | stories
        story = next((s for c, s in stories.items() if abs(used / strength - c) < 1e-6), "has the wrong strength")
        text = f"The L2 term {story}."
    formulas = [
        f"{start} {'+' if c > 0 else '−'} {abs(c):.4g} {w}" if abs(c) > 1e-6 * abs(extra) else start
        for c in (used, strength)
    ]
    return [Finding("l2_term", "", text, formulas[0], formulas[1])]


def in_the_update(graph: Anatomy) -> Iterator[Mistake]:
    """The answer is the parameters after a step of descent, or before it."""
    leaves = tuple(t for t in graph.given if t.op is None)
    size = sum(t.value.size for t in leaves)
    if size < 2:
        return
    hooks: dict[Spot, Hook] = {(TOTAL, t): partial(_stepped, graph.value(t)) for t in leaves}

    def describe(rate: float) -> list[Finding]:
        step = f"W {'−' if rate > 0 else '+'} {abs(rate):.4g}·gradient"
        return [Finding("not_a_gradient", "", f"You returned {step}, the updated parameters. Return the gradient.")]

    text = "These are the values of the tensors themselves. Return their gradients."
    if size > 2:  # For a·b, that is the product rule with its two factors swapped.
        yield Mistake("", leaves, hooks, one("not_a_gradient", text), in_pairs=False, everywhere=True)
    yield Mistake("", leaves, hooks, describe, 0.0, (0.5, 0.1, 0.05, 0.01), size, in_pairs=False, everywhere=True)


def _stepped(w: Value, g: Value, seen: object, rate: float) -> Value:
    return w - rate * g  # type: ignore[no-any-return]
