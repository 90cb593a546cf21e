"""A model's weights as scikit-learn draws them and lays them out: `(inputs, outputs)`, the transpose of ours."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd_mini as ag

from ..mlp import MLP


def new_model(sizes: list[int], activation: str, dtype: Any, random: np.random.RandomState) -> MLP:
    """The draws are scikit-learn's, in its order, so one `random_state` starts both from the same weights."""
    model = MLP(sizes, activation, dtype=dtype, seed=0)
    for layer, inputs, outputs in zip(model.layers, sizes, sizes[1:]):
        limit = math.sqrt((2 if activation == "sigmoid" else 6) / (inputs + outputs))
        drawn = random.uniform(-limit, limit, (inputs + 1, outputs))
        assert layer.bias is not None
        layer.weight.data, layer.bias.data = np.ascontiguousarray(drawn[:-1].T), drawn[-1]
    return model


class LayerArrays(list[Any]):
    """`coefs_` or `intercepts_`. What is written to an item, or into one, reaches the model."""

    def __init__(self, model: MLP, name: str) -> None:
        self.tensors: list[ag.Tensor] = [getattr(layer, name) for layer in model.layers]
        super().__init__(t.data.T for t in self.tensors)

    def __setitem__(self, index: Any, value: Any) -> None:
        arrays = list(self)
        arrays[index] = value
        self.assign(arrays)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # A copy has nothing to do with the model.

    def assign(self, arrays: Sequence[Any]) -> None:
        shapes, wanted = [np.shape(array) for array in arrays], [t.shape[::-1] for t in self.tensors]
        if shapes != wanted:
            raise ValueError(
                f"The layers need the shapes {wanted}, not {shapes}. For other sizes, fit a new estimator."
            )
        for t, array in zip(self.tensors, [np.array(np.transpose(array), order="C") for array in arrays]):
            t.data = array
        super().__setitem__(slice(None), [t.data.T for t in self.tensors])
