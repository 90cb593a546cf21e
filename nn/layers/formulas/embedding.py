"""The card of an embedding."""

from functools import partial
from typing import Any

from autograd_mini.tensor.described import Description, Formulas


def describe(y: Any, layer: Any, x: Any) -> Description:
    return Description(partial(_formulas, layer.padding_idx), {"y": y}, {"i": x}, {"W": layer.weight})


def _formulas(padding: int | None, used: set[str]) -> Formulas:
    rule = "onehot({i})ᵀ ∇{y}" + ("" if padding is None else f" # but 0 in row {padding}")
    backward = ["# each row of ∇{y} is added into", "# the row of ∇{W} that was looked up"]
    return Formulas({"y": "{W}[{i}]"}, ["# one row of {W} for each number in {i}"], backward, {"W": rule})
