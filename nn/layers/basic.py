"""The fully connected layer, and layers in a row."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Value

from ..module import Module, check_parameter

type Seed = "int | np.random.Generator | None"


class Linear(Module):
    """u = x Wᵀ + b, for rows x. The weight is `(outputs, inputs)`, and a 1-D input is one sample.

    Weights start uniform, with Glorot's variance 2 / (inputs + outputs), or He's 2 / inputs if `init="he"`.

    >>> Linear(3, 2)([1, 2, 3]).shape
    (1, 2)
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        bias: bool = True,
        *,
        init: str = "glorot",
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        if not all(isinstance(n, int | np.integer) and n > 0 for n in (inputs, outputs)):
            raise ValueError(f"A layer's sizes must be whole numbers above 0, not {inputs} and {outputs}.")
        if init not in ("glorot", "he"):
            raise ValueError(f"init must be 'glorot' or 'he', not {init!r}.")
        limit = math.sqrt(6 / (inputs if init == "he" else inputs + outputs))
        rng = np.random.default_rng(seed)
        self.weight = ag.Tensor(rng.uniform(-limit, limit, (outputs, inputs)), dtype=dtype)
        self.bias = ag.Tensor(np.zeros(outputs), dtype=dtype) if bias else None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("weight", "bias") and not isinstance(value, ag.Tensor | None):
            raise TypeError(f"A layer's {name} is a Tensor. To set its numbers, write layer.{name}.data = values.")
        if name in ("weight", "bias") and value is not None:
            check_parameter(name, value)
        super().__setattr__(name, value)

    def forward(self, x: Any) -> Any:
        weight, bias = self.weight, self.bias
        w = weight.snapshot
        value = x.snapshot if type(x) is ag.Tensor else x
        if type(value) is not np.ndarray or value.shape[1:] != w.shape[1:] or value.dtype is not w.dtype:
            x = self._as_rows(ag.asarray(x))
        return weight.apply(ag.linear, (x, weight) if bias is None else (x, weight, bias), {})

    def _as_rows(self, x: Value) -> Value:
        """The input with a row for each sample, in the dtype of the weights."""
        x, inputs = x if x.ndim > 1 else x.reshape(1, -1), self.weight.shape[1]
        if x.shape[-1] != inputs:
            raise ValueError(
                f"This layer takes {inputs} inputs a sample, but was given {x.shape[-1]}, in a batch of shape "
                f"{x.shape}. Rows are samples: transpose data that has them in columns, and use "
                "np.reshape(x, (-1, 1)) for one feature."
            )
        return x if x.dtype == self.weight.dtype else x.astype(self.weight.dtype)

    def __repr__(self) -> str:
        return f"Linear({self.weight.shape[1]}, {self.weight.shape[0]}{', bias=False' * (self.bias is None)})"


class Sequential(Module):
    """Modules and functions, applied one after another.

    >>> list(Sequential(Linear(3, 4), ag.relu, Linear(4, 1, bias=False)).state_dict())
    ['0.weight', '0.bias', '2.weight']
    """

    def __init__(self, *layers: Callable[..., Any]) -> None:
        for layer in layers:
            if not callable(layer):
                raise TypeError(f"Sequential takes modules and functions, one an argument, and not {layer!r}.")
        self.layers = list(layers)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def _children(self) -> Iterator[tuple[str, Any]]:
        return ((key.removeprefix("layers."), child) for key, child in super()._children())

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)
