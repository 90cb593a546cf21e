"""Mistakes in a layer's weights and bias, and where a value is used twice."""

from collections.abc import Callable, Iterator

import numpy as np

from .. import ops
from ..core import Node, Value
from ..notation.lettering import letters
from ..ops.primitives.indexing import take_elements
from .anatomy import Anatomy, Layer, op_of, recorded, source
from .derivatives import elsewhere
from .replay import LAYOUT, Hook, Mistake, Spot, one, share
from .report import Finding, listed

Shapes = dict[Node, tuple[int, ...]]
MOST_USES = 6  # Of a value with more uses, only the first and the last are tried.
LONGEST_STATISTIC = 12  # In ops, from a value to where its statistic is used.


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(n for n in shape if n != 1)


def _back(graph: Anatomy, layer: Layer, weight: str = "", g: str = "") -> str:
    """The formula for the gradient of a layer's data, in the layout of the graph."""
    node, weight = layer.product, weight or graph.label(layer.weight)
    g = g or f"∂{letters().loss}/∂{graph.label(layer.u)}"
    turned = f"{weight}ᵀ".replace("ᵀᵀ", "") if op_of(node).product == "a b" else weight
    return f"∂{letters().loss}/∂{graph.label(node.parents[layer.x])} = " + (
        f"{g} · {turned}" if layer.x == 0 else f"{turned} · {g}"
    )


def _own(graph: Anatomy, layer: Layer, data: str = "", g: str = "") -> str:
    """The formula for the gradient of a layer's weight."""
    data, g = data or graph.label(layer.product.parents[layer.x]), g or f"∂{letters().loss}/∂{graph.label(layer.u)}"
    formula = (
        f"({g})ᵀ · {data}"
        if op_of(layer.product).product == "x Wᵀ"
        else f"{data}ᵀ · {g}"
        if layer.x == 0
        else f"{g} · {data}ᵀ"
    )
    return f"∂{letters().loss}/∂{graph.label(layer.weight)} = {formula}"


def in_layers(graph: Anatomy, shapes: Shapes) -> Iterator[Mistake]:
    """`shapes` are those of the user's arrays: a mistake that gives another shape is not tried."""
    for layer in graph.layers:
        yield from _in_weight_gradient(graph, layer, shapes)
        yield from _one_sample(graph, layer)
        if layer.below is not None:
            yield from _on_the_way_down(graph, layer, layer.below)
        if layer.bias is not None:
            yield from _in_bias(graph, layer.u, layer.bias, layer.sample_axis, shapes)
    biases = {layer.bias for layer in graph.layers}
    for node in graph.nodes:
        for b in recorded(node) if node.op is ops.add else ():
            if b.op is None and b.value.size < node.value.size and b not in biases:
                yield from _in_bias(graph, node, b, -1 if b.value.ndim > 1 and b.value.shape[-1] == 1 else 0, shapes)
    for node, below in graph.scalings():
        x = 0 if node.parents[0] is below else 1
        yield _updated(graph, Layer(node, 1 - x, x, node), below)
    for t in graph.given:
        if t.value.ndim == 2 and min(t.value.shape) > 1:
            name = f"∂{letters().loss}/∂{graph.label(t)}"
            text = (
                f"The numbers are right, but transposed. A gradient is laid out as its tensor is, here {t.value.shape}."
            )
            yield Mistake("ᵀ", (t,), {(LAYOUT, t): lambda g, *_: g.T}, one("transposed", text, f"({name})ᵀ", name))
            if t.value.shape[0] != t.value.shape[1]:
                text = "The gradient was worked out transposed and then reshaped, which scrambles it. Use .T."
                scrambled: Hook = lambda g, *_: g.T.reshape(g.shape)  # noqa: E731
                yield Mistake("reshaped", (t,), {(LAYOUT, t): scrambled}, one("transposed", text), in_pairs=False)


def _sending(layer: Layer, i: int, args: dict[int, Value], start: Node | None = None, fit: bool = True) -> Hook:
    """The product's rule for input i, shown other values, or the gradient of another tensor."""
    node = layer.product
    return lambda _, seen, __: share(node, i, seen[node if start is None else start], args, fit=fit)


def _on_the_way_down(graph: Anatomy, layer: Layer, below: Node) -> Iterator[Mistake]:
    node, w, right = layer.product, layer.product.args[layer.w], _back(graph, layer)
    name, edge = graph.label(layer.weight), (node, below)
    yield _updated(graph, layer, below)
    if node.value.ndim == w.ndim == 2 and node.value.shape[layer.sample_axis] > 1:
        yield _updated(graph, layer, below, by_sample=True)
    if w.ndim == 2 and w.shape[0] == w.shape[1] > 1:
        text = f"δ went back through {name} the wrong way round. It is square, so no shape error gave that away."
        described = one("transposed", text, _back(graph, layer, f"{name}ᵀ"), right)
        yield Mistake("Wᵀ", (node,), {edge: _sending(layer, layer.x, {layer.w: w.T})}, described)
    if layer.z is not None:
        f = op_of(graph.records[layer.z]).name
        text = f"The derivative of {f} was used for this layer's own gradients, but not in what was passed down."
        described = one(
            "derivative_omitted", text, _back(graph, layer, g=f"∂{letters().loss}/∂{graph.label(layer.z)}"), right
        )
        yield Mistake("not passed", (node,), {edge: _sending(layer, layer.x, {}, layer.z)}, described)
    at = graph.layers.index(layer)
    for k, other in list(enumerate(graph.layers))[max(at - 2, 0) : at + 3]:
        value, label = other.product.args[other.w], graph.label(other.weight)
        if other.weight is not layer.weight and value.shape == w.shape:
            text = f"δ went back through {label}, the weights of another layer."
            described = one("wrong_layer_value", text, _back(graph, layer, label), right)
            yield Mistake(f"W {k - at}", (node,), {edge: _sending(layer, layer.x, {layer.w: value})}, described)


def _updated(graph: Anatomy, layer: Layer, below: Node, by_sample: bool = False) -> Mistake:
    """With `by_sample`, each sample's δ meets weights that were updated by that sample alone."""
    node, w, weight = layer.product, layer.product.args[layer.w], layer.weight
    name, is_shared = graph.label(weight), len(graph.users[weight]) > 1
    penalty = graph.strength.get(source(weight), 0.0) * w  # type: ignore[arg-type]

    def hook(_: Value, seen: dict[Node, Value], rate: float) -> Value:
        if by_sample:  # The sample's own step is N δ xᵀ, and δ sent back through that is N ‖δ‖² x.
            g, axis = seen[node], layer.sample_axis
            own: Value = g.shape[axis] * (g * g).sum(axis=1 + axis, keepdims=True) * layer.data
            return share(node, layer.x, g, {layer.w: w - rate * penalty}) - rate * own  # type: ignore[no-any-return]
        step = graph.right[weight] if is_shared else share(node, layer.w, seen[node], {}) + penalty
        return share(node, layer.x, seen[node], {layer.w: w - rate * step})

    def describe(rate: float) -> list[Finding]:
        text = (
            f"δ went back through weights that had already been updated, with a learning rate of {rate:.4g}. "
            "Work out every gradient first, and update afterwards."
        )
        used = _back(graph, layer, f"({name} {'−' if rate > 0 else '+'} {abs(rate):.4g} ∂{letters().loss}/∂{name})")
        return [Finding("updated_weights", "", text, used, _back(graph, layer))]

    witnesses = int(np.count_nonzero(graph.right[below]))
    variant = "updated by sample" if by_sample else "updated"
    return Mistake(variant, (node,), {(node, below): hook}, describe, neutral=0.0, witnesses=witnesses)


def _in_weight_gradient(graph: Anatomy, layer: Layer, shapes: Shapes) -> Iterator[Mistake]:
    node, weight, right = layer.product, layer.weight, _own(graph, layer)
    edge, data = (node, weight), graph.label(node.parents[layer.x])
    for variant, other, value, _ in elsewhere(graph, node):
        if value is layer.data or value.ndim != layer.data.ndim:
            continue
        same = value.shape == layer.data.shape
        if same or squeezed(shapes.get(weight, weight.value.shape)) != squeezed(weight.value.shape):
            text = f"The weight gradient was formed from {other}. It needs the layer's own input, {data}."
            described = one("wrong_layer_value", text, _own(graph, layer, other), right)
            yield Mistake(
                f"input {variant}", (node,), {edge: _sending(layer, layer.w, {layer.x: value}, fit=same)}, described
            )
    if layer.z is not None:
        f, g = op_of(graph.records[layer.z]).name, f"∂{letters().loss}/∂{graph.label(layer.z)}"
        text = f"The derivative of {f} is missing from this layer's own gradient, though it was passed down."
        hooks: dict[Spot, Hook] = {edge: _sending(layer, layer.w, {}, layer.z)}
        described = one("derivative_omitted", text, _own(graph, layer, g=g), right)
        yield Mistake("not in W", (node,), hooks, described, in_pairs=False)
        if layer.bias is not None:
            z = layer.z
            bias = _bias_from(graph, layer, layer.bias, lambda seen: seen[z])
            yield Mistake("not in W, b", (node,), hooks | bias, described, in_pairs=False)
            start = f"∂{letters().loss}/∂{graph.label(layer.bias)} = Σ "
            described = one("derivative_omitted", text, start + g, f"{start}∂{letters().loss}/∂{graph.label(layer.u)}")
            yield Mistake("not in b", (node,), bias, described, in_pairs=False)


def _bias_from(graph: Anatomy, layer: Layer, b: Node, delta: Callable[[dict[Node, Value]], Value]) -> dict[Spot, Hook]:
    i = next(i for i, x in enumerate(layer.u.parents) if x is b)
    return {(layer.u, b): lambda _, seen, __: share(layer.u, i, delta(seen), {})}


def _one_sample(graph: Anatomy, layer: Layer) -> Iterator[Mistake]:
    """A loop over the samples with = for +=."""
    node, axis = layer.product, layer.sample_axis
    if node.value.ndim < 2 or node.value.shape[axis] < 2:
        return
    keep = np.zeros(node.value.shape, node.value.dtype)
    np.moveaxis(keep, axis, 0)[-1] = 1
    text = "Only the last sample counts. A loop over the samples must add to the gradient, not overwrite it."
    described = one("overwritten_fan_out", text, "gradient = one sample's share", "gradient += one sample's share")
    hooks: dict[Spot, Hook] = {(node, layer.weight): lambda _, seen, __: share(node, layer.w, seen[node] * keep, {})}
    yield Mistake("last in W", (node,), hooks, described, in_pairs=False)
    if layer.bias is not None and layer.u.value.shape == node.value.shape:
        bias = _bias_from(graph, layer, layer.bias, lambda seen: seen[layer.u] * keep)
        yield Mistake("last in W, b", (node,), hooks | bias, described)
        yield Mistake("last in b", (node,), bias, described, in_pairs=False)


def _in_bias(graph: Anatomy, u: Node, b: Node, axis: int, shapes: Shapes) -> Iterator[Mistake]:
    if not u.value.ndim:
        return
    start, delta, n = f"∂{letters().loss}/∂{graph.label(b)} = ", f"∂{letters().loss}/∂{graph.label(u)}", graph.samples
    right, theirs = f"{start}{delta}, summed over the samples", squeezed(shapes.get(b, b.value.shape))
    unsummed = "not summed over the samples"
    reductions: list[tuple[str, Callable[[Value], Value]]] = [
        ("summed over the units and the samples", lambda g: np.full(b.value.shape, g.sum()) if theirs else g.sum()),
        ("averaged over the units and summed over the samples", lambda g: np.full(b.value.shape, g.sum() * n / g.size)),
        ("averaged over the units and the samples", lambda g: g.sum() * n / g.size),
        (unsummed, lambda g: g),
    ]
    if u.value.ndim == 2 and n > 1:
        reductions += [
            (f"{unsummed}, and transposed", lambda g: g.T),
            ("summed over the units, which is the wrong axis", lambda g: g.sum(axis=1 + axis)),
            ("averaged over the units, which is the wrong axis", lambda g: g.mean(axis=1 + axis)),
            ("taken from the first sample alone", lambda g: g.take(0, axis)),
            ("taken from the last sample alone", lambda g: g.take(-1, axis)),
        ]
    for how, reduce in reductions:
        shape = squeezed(np.shape(reduce(graph.right[u])))
        if shape != theirs:
            continue
        evidence = (
            f" That gives it shape {shapes[b]}, while the bias has {b.value.shape}."
            if shape != squeezed(b.value.shape)
            else ""
        )
        described = one("bias_reduction", f"The bias gradient was {how}.{evidence}", f"{start}{delta}, {how}", right)
        for scale in dict.fromkeys((1, n, 1 / n)):  # Where the 1/N goes differs from book to book.

            def hook(
                _: Value, seen: dict[Node, Value], __: float, f: Callable[[Value], Value] = reduce, c: float = scale
            ) -> Value:
                g = c * f(seen[u])
                return np.reshape(g, b.value.shape) if squeezed(np.shape(g)) == squeezed(b.value.shape) else g

            variant = f"{how.replace(' and summed over', ' and')} × {scale}"
            yield Mistake(
                variant, (b,), {(u, b): hook}, described, in_pairs=scale == 1 or theirs != squeezed(b.value.shape)
            )


def in_fan_out(graph: Anatomy) -> Iterator[Mistake]:
    """`=` for `+=`, where a value is used more than once."""
    dropped: Hook = lambda g, *_: np.zeros_like(g)[()]  # noqa: E731
    for x, users in list(graph.users.items()):
        name = f"∂{letters().loss}/∂{graph.label(x)}"
        advice = "If one share overwrites another, add them up, with += and not =."
        # Users are listed as the backward pass meets them, so the last one is what an overwrite leaves.
        kept = {"last": users[-1:], "first": users[:1]} if len(users) > 1 else {}
        if 2 < len(users) <= MOST_USES:
            kept |= {f"only {k}": [user] for k, user in enumerate(users[1:-1])}
            kept |= {f"from {k}": users[k:] for k in range(1, len(users) - 1)}
            kept |= {f"without {k}": users[:k] + users[k + 1 :] for k in range(1, len(users))}
        for variant, paths in kept.items():
            through, every = (_labels(graph, part) for part in (paths, users))
            text = f"{graph.label(x)} is used {len(users)} times, but not every use reached its gradient. {advice}"
            described = one(
                "overwritten_fan_out",
                text,
                f"{name} = the share from {through}",
                f"{name} = the sum of those from {every}",
            )
            lost = [user for user in users if user not in set(paths)]
            if all(statistics := [_statistic(graph, x, user) for user in lost]):
                held = _labels(graph, list(filter(None, statistics)))
                text = f"No gradient came back to {graph.label(x)} through {held}. What is computed from "
                described = one("held_constant", f"{text}{graph.label(x)} changes with it, and is no constant.")
            hooks: dict[Spot, Hook] = {(user, x): dropped for user in lost}
            yield Mistake(variant, (x,), hooks, described)
            if x.op is None and variant == "last":
                yield Mistake("last, in leaves", (x,), hooks, described, in_pairs=False)
        for user in users:
            if sum(y is x for y in user.parents) == 2 and user.op in (ops.add, ops.multiply):
                text = f"{graph.label(x)} is both inputs of {graph.label(user)}, but only one share was kept. {advice}"
                described = one("overwritten_fan_out", text, f"{name} = one share", f"{name} = both shares")
                yield Mistake("twice", (x,), {(user, x): lambda g, *_: g / 2}, described)
            elif user.op is take_elements and any(isinstance(i, np.ndarray) for i in user.options["index"]):
                text = f"An index into {graph.label(x)} repeats, and only one of its shares was kept."
                described = one("overwritten_fan_out", text, "grad[index] += share", "np.add.at(grad, index, share)")
                yield Mistake("index", (x,), {(user, x): _assigning(user)}, described)


def _labels(graph: Anatomy, tensors: list[Node]) -> str:
    return listed(list(dict.fromkeys(map(graph.label, tensors))))


def _statistic(graph: Anatomy, x: Node, user: Node) -> Node | None:
    """The mean, variance or norm of `x` that this use leads to, if that is then broadcast again.

    People leave such a path out because they take it for a constant, which is no matter of += or =.
    """
    found, size = None, x.value.size
    for _ in range(LONGEST_STATISTIC):
        if found and user.value.size > size:
            return found
        found, size = found or (user if user.value.size < size else None), user.value.size
        if op_of(user).product or not graph.users.get(user):
            break
        user = graph.users[user][0]
    return None


def _assigning(node: Node) -> Hook:
    def hook(right: Value, seen: dict[Node, Value], _: float) -> Value:
        wrong = np.zeros_like(right)
        wrong[node.options["index"]] = seen[node]
        return wrong

    return hook
