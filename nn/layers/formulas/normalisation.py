"""The cards of layer and batch normalisation, which differ only in what their means are taken over."""

from functools import partial
from typing import Any

from autograd_mini.tensor.described import Description, Formulas


def describe_layer_norm(y: Any, layer: Any, x: Any) -> Description:
    return _description(y, layer, x, len(layer.normalized_shape), False)


def describe_batch_norm(y: Any, layer: Any, x: Any) -> Description:
    return _description(y, layer, x, 0, layer.track_running_stats and not layer.training)


def _description(y: Any, layer: Any, x: Any, last_axes: int, is_running: bool) -> Description:
    weight, bias = layer.weight, layer.bias
    write = partial(_formulas, weight is not None, bias is not None, last_axes, is_running)
    return Description(write, {"y": y}, {"x": x}, {"γ": weight, "β": bias})


def _formulas(scaled: bool, shifted: bool, last_axes: int, is_running: bool, used: set[str]) -> Formulas:
    """`last_axes` is 0 for means by channel. `is_running` says that they are those of earlier batches."""
    results = {"y": "x̂" + " ⊙ {γ}" * scaled + " + {β}" * shifted}
    g, backward = ("ĝ", ["ĝ = ∇{y} ⊙ {γ}"]) if scaled else ("∇{y}", [])
    axes = "the last axis" if last_axes == 1 else f"the last {last_axes} axes"
    total = " # over the other axes" if last_axes else " # for each channel"
    rules = {"γ": "Σ(∇{y} ⊙ x̂)" + total, "β": "Σ(∇{y})" + total}
    if is_running:
        forward = ["x̂ = ({x} − μ)/σ", "# μ and σ are constants, from", "# the running means of training"]
        return Formulas(results, forward, backward, rules | {"x": f"{g}/σ"})
    over = f"# means are over {axes}" if last_axes else "# means are over the batch, by channel"
    forward = ["x̂ = ({x} − mean({x}))/σ", "σ = √(var({x}) + ε)", over]
    return Formulas(results, forward, backward, rules | {"x": f"({g} − mean({g}) − x̂ ⊙ mean({g} ⊙ x̂))/σ"})
