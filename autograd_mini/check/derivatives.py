"""Mistakes in the derivative of an activation, and in the δ of the output."""

from collections.abc import Callable, Iterator

import numpy as np

from .. import ops
from ..core import Node, Op, Value, pull_back, sweep
from ..notation.lettering import lettered, letters
from ..ops.primitives.activations import leaky_relu_op
from ..ops.primitives.logits import log_softmax_op, softmax_op
from .anatomy import Anatomy, op_of
from .replay import WHOLE, Hook, Mistake, one, share

# f′ as it is usually written, in terms of the output z, and as a function.
BY_OUTPUT: dict[Op, tuple[str, Callable[[Value], Value]]] = {
    ops.sigmoid: ("{0}(1 − {0})", lambda z: z * (1 - z)),
    ops.tanh: ("(1 − {0}²)", lambda z: 1 - z * z),
}
NEAREST = 4  # How many other layers are tried as the source of a value.


def prime(op: Op, u: str) -> str:
    u = u[1:-1] if u[0] + u[-1] == "()" else u
    return f"[{u} > 0]" if op is ops.relu else f"{'σ' if op is ops.sigmoid else op.name}′({u})"


def _product_sign(t: Node) -> str:
    return "⊙" if t.value.size > 1 else "×"


def in_activations(graph: Anatomy) -> Iterator[Mistake]:
    for z in graph.activations:
        if op_of(graph.records[z]).elementwise:
            yield from _in_elementwise(graph, z)
        elif graph.records[z].op is softmax_op:
            yield from _in_softmax(graph, z)
    for z in graph.nodes:
        if z.op is log_softmax_op:
            yield from _in_softmax(graph, z)


def _slope(record: Node, at: Value, out: Value | None = None) -> Value:
    """f′(at), by the op's own rule. With `out`, that is taken for f(at)."""
    assert record.op is not None
    if out is None:
        out = record.op.forward(at, *record.args[1:], **record.options)
    return share(record, 0, np.ones_like(at)[()], {0: at}, out, fit=False)


def _in_elementwise(graph: Anatomy, node: Node) -> Iterator[Mistake]:
    record = graph.records[node]
    op, below, before, after = op_of(record), record.parents[0], record.args[0], record.value
    name = op.name
    u, z = graph.label(below), graph.label(node)
    start, slope = f"∂{letters().loss}/∂{u} = ∂{letters().loss}/∂{z}", _slope(record, before, after)
    by = _product_sign(node)
    right = f"{start} {by} {prime(op, u)}"
    if op in BY_OUTPUT:
        right += f",  with {prime(op, u)} = {BY_OUTPUT[op][0].format(z)}"
    family = "activation" if op.activation else name

    def using(variant: str, wrong: Value | float, kind: str, summary: str, formula: str) -> Iterator[Mistake]:
        if np.all(np.isfinite(wrong)) and not np.array_equal(np.broadcast_to(wrong, node.value.shape), slope):
            hook: Hook = lambda _, seen, __: seen[node] * wrong  # noqa: E731
            used = f"{start} {by} {formula}" if formula else start
            yield Mistake(f"{family} {variant}", (node,), {(node, below): hook}, one(kind, summary, used, right))

    yield from using("omitted", 1.0, "derivative_omitted", f"The derivative of {name} was left out.", "")
    wrong_value = "derivative_of_wrong_value"
    text = f"The derivative of {name} was taken at its output {z}. It belongs at its input {u}."
    yield from using("at output", _slope(record, after), wrong_value, text, prime(op, z))
    text = f"The derivative of {name} was written in terms of its output {z}, but was given its input {u}."
    formula = BY_OUTPUT[op][0].format(u) if op in BY_OUTPUT else f"(that formula, with {u} for {z})"
    yield from using("of input", _slope(record, before, before), wrong_value, text, formula)
    if not op.activation:
        return

    text = f"The gradient was multiplied by {name} itself, not by its derivative."
    yield from using("itself", after, "relu_mask" if op is ops.relu else "wrong_derivative", text, z)
    text = f"The derivative of {name} was applied twice."
    yield from using("twice", slope * slope, "wrong_derivative", text, f"{prime(op, u)}²")
    for other, (formula, by_output) in BY_OUTPUT.items():
        if other is not op:
            text = f"This is the derivative of {other.name}, but the activation is {name}."
            yield from using(f"as {other.name}", by_output(after), "wrong_derivative", text, formula.format(z))

    if op is leaky_relu_op:
        text = "This is the derivative of relu, but the activation is leaky_relu."
        yield from using("as relu", before > 0, "wrong_derivative", text, prime(ops.relu, u))
    if op is ops.relu:
        text = f"The mask lets everything through: {z} is never negative, so the test must be > 0, not ≥ 0."
        yield from using("≥ 0", 1.0, "relu_mask", text, f"[{z} ≥ 0]")
        yield from using("inverted", before <= 0, "relu_mask", "The mask is inverted.", f"[{u} ≤ 0]")
        text = f"The mask was taken from the gradient, not from {u}, so dead units get gradient."
        for variant, hook, used in (
            (
                "mask of gradient",
                lambda _, seen, __: np.maximum(seen[node], 0),
                f"{start} {by} [∂{letters().loss}/∂{z} > 0]",
            ),
            (
                "mask of −gradient",
                lambda _, seen, __: np.minimum(seen[node], 0),
                f"{start} {by} [−∂{letters().loss}/∂{z} > 0]",
            ),
        ):
            yield Mistake(variant, (node,), {(node, below): hook}, one("relu_mask", text, used, right))

    for variant, there, value, is_output in elsewhere(graph, node):
        if value.ndim != node.value.ndim or any(n not in (1, m) for n, m in zip(value.shape, node.value.shape)):
            continue
        text = f"The derivative of {name} was taken from {there}, which belongs to another layer."
        as_output = is_output and op in BY_OUTPUT
        wrong = _slope(record, value, value if as_output else None)
        formula = BY_OUTPUT[op][0].format(there) if as_output else prime(op, there)
        yield from using(variant, wrong, "wrong_layer_value", text, formula)
        if op is ops.relu:
            text = f"The mask was taken from {there}, which belongs to another layer, so dead units get gradient."
            yield from using(f"mask {variant}", wrong, "relu_mask", text, formula)


def elsewhere(graph: Anatomy, here: Node) -> Iterator[tuple[str, str, Value, bool]]:
    """The values that an index off by one or two would pick: (offset, name, value, whether it is an activation)."""
    layers = graph.layers
    at = next((k for k, layer in enumerate(layers) if here in {layer.z, layer.product}), None)
    if at is None:
        return
    for k in range(max(at - NEAREST, -1), min(at + NEAREST + 1, len(layers))):
        if k < 0:
            first = layers[0]
            yield f"z {k - at}", graph.label(first.product.parents[first.x]), first.data, True
            continue
        u, z = layers[k].u, layers[k].z
        if z is not here:
            yield f"u {k - at}", graph.label(u), u.value, False
            z = u if z is None else z
            yield f"z {k - at}", graph.label(z), z.value, True


def _in_softmax(graph: Anatomy, node: Node) -> Iterator[Mistake]:
    record = graph.records[node]
    below, logarithm = record.parents[0], record.op is log_softmax_op
    u, z, y = graph.label(below), graph.label(node), record.value
    start = f"∂{letters().loss}/∂{u} = "
    if logarithm:
        diagonal, used = 1 - np.exp(y), f"∂{letters().loss}/∂{z} ⊙ (1 − softmax({u}))"
        right = f"∂{letters().loss}/∂{z} − softmax({u}) Σ ∂{letters().loss}/∂{z}"
    else:
        diagonal, used, right = (
            y * (1 - y),
            f"∂{letters().loss}/∂{z} ⊙ {z}(1 − {z})",
            f"{z} ⊙ (∂{letters().loss}/∂{z} − Σ {z} ⊙ ∂{letters().loss}/∂{z})",
        )
    text = "The softmax was differentiated element by element, but each of its outputs depends on every input."
    described = one("softmax_diagonal", text, start + used, start + right)
    yield Mistake("diagonal", (node,), {(node, below): lambda _, seen, __: seen[node] * diagonal}, described)
    described = one(
        "derivative_omitted",
        f"The derivative of {op_of(record).name} was left out.",
        f"{start}∂{letters().loss}/∂{z}",
        start + right,
    )
    yield Mistake("activation omitted", (node,), {(node, below): lambda _, seen, __: seen[node]}, described)


def at_the_output(graph: Anatomy) -> Iterator[Mistake]:
    """Mistakes where δ should be just y − d, because the derivatives of the output and the loss cancel."""
    for output in matched_outputs(graph):
        yield from _in_matched(graph, *output)


def matched_outputs(graph: Anatomy) -> Iterator[tuple[Node, str, Value, Value, float]]:
    """Each u whose gradient is c·(y − d), with the function that gives y from it, y, d and c."""
    squashed = [graph.records[z] for z in graph.nodes[-30:] if op_of(graph.records[z]).squash or z.op is log_softmax_op]
    tops = [layer.u for layer in graph.layers[-1:]] + [z.parents[0] for z in squashed[-1:]]
    tops += [t.parents[0] for t in graph.terms[:8] if t in graph.records and len(t.parents) == 2 and t.value.size == 1]
    for top in dict.fromkeys(t for t in tops if t in graph.right):
        if (found := _matched(graph, top)) is not None:
            yield top, *found


def _matched(graph: Anatomy, top: Node) -> tuple[str, Value, Value, float] | None:
    """The function that gives y, y, d and c, if the gradient of `top` is c·(y − d)."""
    u, delta = graph.value(top), graph.right[top]
    constants = [
        np.reshape(a, top.value.shape)
        for node in graph.nodes[-30:]
        for x, a in zip(node.parents, node.args)
        if x.op is None and x is not top and np.size(a) == top.value.size
    ]
    is_squashed = any(op_of(graph.records[z]).squash or z.op is log_softmax_op for z in graph.users[top])
    links = [("softmax", ops.softmax(u, axis)) for axis in reversed(range(top.value.ndim)) if top.value.shape[axis] > 1]
    for name, y in [*links, ("sigmoid", ops.sigmoid(u)), ("identity", u)]:
        for c in (1 / graph.samples, 1.0, 1 / top.value.size, 2 / graph.samples, 2.0, 2 / top.value.size):
            d = y - delta / c
            for target in [*constants, *([] if name == "identity" else [np.clip(np.round(d), 0, 1)])]:
                if np.abs(d - target).max() <= 1e-4 * np.abs(y - d).max():
                    # Far from 0 a sigmoid is a step, and so is the slope of a hinge or of |u|.
                    is_flat = name != "identity" and np.all(np.minimum(y, 1 - y) < 1e-2)
                    if not is_flat or is_squashed or _holds_near_zero(graph, top, name, target, c):
                        return name, y, target.astype(y.dtype), c
    return None


def _holds_near_zero(graph: Anatomy, top: Node, link: str, d: Value, c: float) -> bool:
    """Whether the gradient of `top` is still c·(y − d) when its values are small."""
    u = np.random.default_rng(0).uniform(-1, 1, top.value.shape).astype(top.value.dtype)[()]
    records = graph.rerun({top: u})
    above = [node for node in graph.nodes if node.order > top.order]
    seed = {graph.loss: np.ones_like(graph.loss.value)[()]}
    grads = dict(sweep([top, *above], seed, lambda node, g: [] if node is top else pull_back(records[node], g)))
    ys = [ops.sigmoid(u)] if link == "sigmoid" else [ops.softmax(u, axis) for axis in range(u.ndim)]
    return top in grads and any(np.allclose(grads[top], c * (y - d), rtol=1e-3, atol=1e-4 * c) for y in ys)


def _in_matched(graph: Anatomy, top: Node, link: str, y: Value, d: Value, c: float) -> Iterator[Mistake]:
    u, value = "\0", graph.value(top)  # The user's name goes in last, so that no letter of it is changed.

    def tap(hook: Hook, kind: str, summary: str, used: str) -> Mistake:
        texts = (lettered(text).replace(u, graph.label(top)) for text in (summary, f"δ = {used}", "δ = y − d"))
        return Mistake("", (top,), {(WHOLE, top): hook}, one(kind, *texts))

    def times(wrong: Value, kind: str, summary: str, formula: str) -> Mistake:
        return tap(lambda g, *_: g * wrong, kind, summary, f"(y − d) {_product_sign(top)} {formula}")

    def instead(wrong: Value, kind: str, summary: str, formula: str) -> Mistake:
        return tap(lambda *_: c * wrong, kind, summary, formula)

    extra, misformed = "extra_output_derivative", "wrong_output_delta"
    if link != "identity":
        cancels = f"With {link} and cross-entropy that derivative has already cancelled."
        text = f"The output's derivative was applied again. {cancels}"
        same = " What you have is the gradient of the squared error." * (link == "sigmoid")
        yield times(y * (1 - y), extra, text + same, "y(1 − y)")
        text = f"The output δ was formed from {u}, the value before the {link}."
        yield instead(value - d, misformed, text, f"{u} − d")
        yield instead(y, misformed, "The target was never subtracted from the output.", "y")
    else:
        cancels = "The output is linear, so there is none to apply."
    if link == "softmax":
        axis = next(i for i in reversed(range(y.ndim)) if np.allclose(y.sum(axis=i), 1, atol=1e-4))
        text = f"The softmax's Jacobian was applied again. {cancels}"
        again: Hook = lambda g, *_: y * (g - (g * y).sum(axis=axis, keepdims=True))  # noqa: E731
        yield tap(again, extra, text, "(y − d) times the Jacobian of the softmax")
        text = "The softmax was differentiated element by element, but each of its outputs depends on every input."
        yield instead(-d * (1 - y), "softmax_diagonal", text, "(−d / y) ⊙ y(1 − y)")
        yield instead(-d / y, "derivative_omitted", "The derivative of softmax was left out.", "−d / y")
        if y.ndim == 2 and min(y.shape) > 1:
            text = "The softmax was taken over the samples. It belongs over each sample's classes: check its axis."
            yield instead(ops.softmax(value, 1 - axis) - d, misformed, text, f"softmax({u}, the other axis) − d")
            text = "Each label was subtracted from every sample, as y[:, labels] -= 1 does. Use y[range(N), labels]."
            yield instead(y - d.max(axis=1 - axis, keepdims=True), misformed, text, "y − [any sample has this class]")
    if link == "sigmoid":
        slope = (y - d) / (y * (1 - y))
        yield instead(slope, "derivative_omitted", "The derivative of sigmoid was left out.", "(y − d) / (y(1 − y))")
        text = f"The derivative of sigmoid was taken at its output y. It belongs at its input {u}."
        twice = ops.sigmoid(y)
        yield instead(
            slope * twice * (1 - twice), "derivative_of_wrong_value", text, f"∂E/∂y {_product_sign(top)} σ′(y)"
        )
        text = "One of the two terms of the binary cross-entropy has the wrong sign."
        yield instead(-d * (1 - y) - (1 - d) * y, "sign", text, "−d(1 − y) − (1 − d)y")
        yield instead(d * (1 - y) + (1 - d) * y, "sign", text, "d(1 − y) + (1 − d)y")
        text = "The term (1 − d) log(1 − y) of the binary cross-entropy was left out."
        yield instead(-d * (1 - y), misformed, text, "−d(1 − y)")

    # A loop over the layers that treats the last one like the rest.
    for record in [graph.records[layer.z] for layer in graph.layers[-2:-1] if layer.z is not None]:
        if (op := op_of(record)).elementwise:
            text = f"The derivative of {op.name} was applied at the output too. {cancels}"
            yield times(_slope(record, value), extra, text, prime(op, u))
            yield times(_slope(record, y), extra, text, prime(op, "y"))
            if op in BY_OUTPUT:
                yield times(_slope(record, y, y), extra, text, BY_OUTPUT[op][0].format("y"))
    if link != "sigmoid":
        squashed = ops.sigmoid(value)
        text = f"The derivative of a sigmoid was applied at the output. {cancels}"
        yield times(squashed * (1 - squashed), extra, text, prime(ops.sigmoid, u))
        if link == "identity":
            yield times(y * (1 - y), extra, text, "y(1 − y)")
