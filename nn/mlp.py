"""The multilayer perceptron."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import autograd_mini as ag
from autograd_mini.core import path

from .layers import Linear, Seed
from .module import Module

Activation = str | Callable[..., Any]

RECTIFIERS = ("relu", "leaky_relu", "elu", "gelu", "silu", "softplus")
NAMES = ("identity", "sigmoid", "tanh", "softmax", *RECTIFIERS)


class LayerTrace(NamedTuple):
    """One layer's tensors, before and after its activation. Rows are samples."""

    u: ag.Tensor
    z: ag.Tensor


class MLP(Module):
    """Layers z = f(z Wᵀ + b), where f is `activation` in the hidden layers and `output` in the last.

    `sizes` runs from the inputs to the outputs. An activation is a name or a function; one of ours is
    kept by its name in `.activation` and `.output`. Rectifiers get He's initialisation, the rest Glorot's.

    >>> model = MLP([2, 8, 3], activation="relu", output="softmax", seed=0)
    >>> model([[0.5, -1.0]]).shape
    (1, 3)
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation = "tanh",
        output: Activation = "identity",
        *,
        bias: bool = True,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        if not hasattr(sizes, "__len__") or len(sizes) < 2:
            raise ValueError(f"sizes must list at least the inputs and the outputs, as in [4, 8, 3], not {sizes}.")
        self.activation, self.output = _by_name(activation), _by_name(output)
        rng = np.random.default_rng(seed)
        init = "he" if self.activation in RECTIFIERS and len(sizes) > 2 else "glorot"
        self.layers = [Linear(n, m, bias, init=init, dtype=dtype, seed=rng) for n, m in itertools.pairwise(sizes)]
        self._name_parts()

    @property
    def sizes(self) -> list[int]:
        return [self.layers[0].weight.shape[1], *(layer.weight.shape[0] for layer in self.layers)]

    def forward(self, x: Any) -> Any:
        left, outer = len(self.layers), path.get()
        token = path.set(outer)  # What `ag.scope` does for each layer, at a third of the cost.
        try:
            for layer in self.layers:
                path.set((*outer, layer._scope or "layer"))
                left -= 1
                x = _activated(self.activation if left else self.output, layer.forward(x))
        finally:
            path.reset(token)
        return x

    def trace(self, x: Any) -> list[LayerTrace]:
        """The tensors of each layer. After a backward pass, `u.grad` is the δ of the textbooks."""
        traces = []
        for layer, f in zip(self.layers, [self.activation] * (len(self.layers) - 1) + [self.output]):
            with ag.scope(layer._scope or "layer"):
                x = _activated(f, u := layer.forward(x))
            traces.append(LayerTrace(u, x))
        return traces

    def __repr__(self) -> str:
        return f"MLP({self.sizes}, activation={self.activation!r}, output={self.output!r})"


def _activated(f: Activation, u: ag.Tensor) -> ag.Tensor:
    if isinstance(f, str):
        return u if f == "identity" else getattr(ag, f)(u)
    return f(u)  # type: ignore[no-any-return]


def _by_name(f: Activation) -> Activation:
    if callable(f):
        return next((name for name in NAMES if getattr(ag, name, None) is f), f)
    if f not in NAMES:
        raise ValueError(f"Unknown activation {f!r}. Pass a function, or one of: {', '.join(NAMES)}.")
    return f
