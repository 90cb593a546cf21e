"""Layers that read a sequence step by step, and carry a state from each step to the next."""

from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.tensor.described import described

from ..module import Module
from .basic import Seed
from .checks import check_batch_first, check_sizes, fitted
from .dropout import Dropout
from .formulas.recurrent import describe

State = tuple[Any, ...]  # (h,), or (h, c) in an LSTM.


class Recurrent(Module):
    """`layer(x, state=None)` takes (samples, steps, features), and returns every step's h and the last state.

    A state is (layers × directions, samples, hidden_size), and starts at 0. A subclass gives the step of its `cell`.
    """

    gates = 1
    parts_of_state = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = True,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        check_sizes(self, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        check_batch_first(self, batch_first)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.directions = ("", "_reverse") if bidirectional else ("",)
        rng, limit, rows = np.random.default_rng(seed), hidden_size**-0.5, self.gates * hidden_size
        for layer in range(num_layers):
            inputs = hidden_size * len(self.directions) if layer else input_size
            shapes = {
                "weight_ih": (rows, inputs),
                "weight_hh": (rows, hidden_size),
                "bias_ih": (rows,),
                "bias_hh": (rows,),
            }
            for direction in self.directions:
                for name, shape in list(shapes.items())[: 4 if bias else 2]:
                    setattr(
                        self, f"{name}_l{layer}{direction}", ag.Tensor(rng.uniform(-limit, limit, shape), dtype=dtype)
                    )
        self.between_layers = Dropout(dropout, seed=rng)

    def cell(self, from_input: Any, from_state: Any, state: State) -> State:
        """The next state, given x Wᵢₕᵀ + bᵢₕ and h Wₕₕᵀ + bₕₕ."""
        raise NotImplementedError

    @described(describe)
    def forward(self, x: Any, hx: Any = None) -> Any:
        dtype = self._weights("ih", "_l0")[0].dtype
        x = fitted(self, x, dtype, ("samples", "steps", self.input_size), ("steps", self.input_size))
        if not x.shape[-2]:
            raise ValueError(f"{type(self).__name__} needs at least one step, but was given shape {x.shape}.")
        starts, ends = self._starts(hx, x), list[State]()
        for layer in range(self.num_layers):
            x = self.between_layers(x) if layer else x
            runs = [self._run(x, starts.pop(0), f"_l{layer}{direction}") for direction in self.directions]
            x = ag.concatenate([outputs for outputs, _ in runs], -1) if runs[1:] else runs[0][0]
            ends += [end for _, end in runs]
        last = tuple(ag.stack(list(part)) for part in zip(*ends))
        return x, last if last[1:] else last[0]

    def _run(self, x: Any, state: State, suffix: str) -> tuple[Any, State]:
        """One layer, in one direction."""
        inputs, recurrent = ag.unstack(ag.linear(x, *self._weights("ih", suffix)), axis=-2), self._weights("hh", suffix)
        order, outputs = slice(None, None, -1 if suffix.endswith("reverse") else 1), []
        for from_input in inputs[order]:
            state = self.cell(from_input, ag.linear(state[0], *recurrent), state)
            outputs.append(state[0])
        return ag.stack(outputs[order], -2), state

    def _weights(self, source: str, suffix: str) -> list[ag.Tensor]:
        return [t for kind in ("weight", "bias") if (t := getattr(self, f"{kind}_{source}{suffix}", None)) is not None]

    def _starts(self, hx: Any, x: Any) -> list[State]:
        shape = (self.num_layers * len(self.directions), *x.shape[:-2], self.hidden_size)
        if hx is None:
            return [(np.zeros(shape[1:], x.dtype),) * self.parts_of_state] * shape[0]
        if self.parts_of_state > 1 and not (isinstance(hx, tuple | list) and len(hx) == self.parts_of_state):
            raise TypeError(f"{type(self).__name__} takes its state as a pair (h, c), not as {type(hx).__name__}.")
        parts = [
            fitted(self, part, x.dtype, shape, name="a state") for part in (hx if self.parts_of_state > 1 else [hx])
        ]
        return [tuple(part[k] for part in parts) for k in range(shape[0])]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.input_size}, {self.hidden_size}, num_layers={self.num_layers})"


class RNN(Recurrent):
    """h ← f(x Wᵢₕᵀ + bᵢₕ + h Wₕₕᵀ + bₕₕ), where f is tanh or ReLU.

    >>> outputs, h = RNN(3, 8)(np.zeros((2, 5, 3)))
    >>> outputs.shape, h.shape
    ((2, 5, 8), (1, 2, 8))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"RNN's nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}.")
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, num_layers, *args, **options)

    def cell(self, from_input: Any, from_state: Any, state: State) -> State:
        return ((ag.tanh if self.nonlinearity == "tanh" else ag.relu)(from_input + from_state),)


class GRU(Recurrent):
    """h ← (1 − z) ⊙ n + z ⊙ h, with a reset gate r, an update gate z and a new value n.

    >>> GRU(3, 8, bidirectional=True)(np.zeros((2, 5, 3)))[0].shape
    (2, 5, 16)
    """

    gates = 3

    def cell(self, from_input: Any, from_state: Any, state: State) -> State:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = ag.split(from_input, 3, -1), ag.split(from_state, 3, -1)
        r, z = ag.sigmoid(x_r + h_r), ag.sigmoid(x_z + h_z)
        n = ag.tanh(x_n + r * h_n)
        return (n + z * (state[0] - n),)


class LSTM(Recurrent):
    """c ← f ⊙ c + i ⊙ g and h ← o ⊙ tanh(c), with input, forget and output gates i, f and o. The state is (h, c).

    >>> outputs, (h, c) = LSTM(3, 8, num_layers=2)(np.zeros((4, 5, 3)))
    >>> outputs.shape, c.shape
    ((4, 5, 8), (2, 4, 8))
    """

    gates = 4
    parts_of_state = 2

    def cell(self, from_input: Any, from_state: Any, state: State) -> State:
        i, f, g, o = ag.split(from_input + from_state, 4, -1)
        c = ag.sigmoid(f) * state[1] + ag.sigmoid(i) * ag.tanh(g)
        return ag.sigmoid(o) * ag.tanh(c), c
