"""`nn.exercise`: what it accepts, and what its sheet and its solution say."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.check.report import Reveal, checked_reveal
from autograd_mini.notation.lettering import letters

from ... import losses
from ...mlp import MLP
from ..delta import MATCHED
from .handout import Block, Equation, Handout, Heading
from .marking import Marker, sheet_key
from .variants import variant
from .working import SHOWN, Network, Step, named

MOST_UNITS, MOST_LAYERS, DIGITS = 6, 4, range(2, 9)
HIDDEN = ("sigmoid", "tanh", "relu")
OUTPUT_FOR = {losses.binary_cross_entropy: "sigmoid", losses.cross_entropy: "softmax"}


class Exercise:
    """One student's variant: `.model`, one sample `.x` and `.d`, and `.answers`, which are not rounded."""

    def __init__(self, network: Network, seed: str, digits: int) -> None:
        self._network, self.seed, self.digits, self.loss = network, seed, digits, network.loss
        self._values = variant(network, seed, digits)
        self.x, self.d = self._values["x"].copy(), self._values["d"].copy()
        self.answers: dict[str, Any] = {step.key: self._values[step.key].copy()[()] for step in network.steps()}
        self.model = MLP(network.sizes, network.activation, network.output, seed=0)
        for k, layer in enumerate(self.model.layers, 1):
            assert layer.bias is not None
            layer.weight.data, layer.bias.data = self._values[f"W{k}"], self._values[f"b{k}"]

    def __repr__(self) -> str:
        return repr(self.sheet())

    def _repr_html_(self) -> str:
        return self.sheet()._repr_html_()

    def sheet(self) -> Handout:
        """The task, with a blank for each answer."""

        def blank(step: Step) -> Equation:
            is_given = step.key == "E"  # The loss is part of the task. The other formulas are what is being learnt.
            sides = [[step.name], *[[step.rule]] * is_given, [np.full(self._values[step.key].shape, np.nan)]]
            return Equation(sides, sheet_key(step.key))  # type: ignore[arg-type]

        return Handout(
            f"Backpropagation by hand, variant {self.seed}", [*self._task(), *self._parts(blank)], self.digits
        )

    def solution(self) -> Handout:
        """Each answer's formula, its numbers and its result."""

        def solved(step: Step) -> Equation:
            sides = [[step.name], [step.rule], step.numbers(self._values), [self._values[step.key]]]
            return Equation([side for side in sides if side], sheet_key(step.key))  # type: ignore[misc]

        remark = "Numbers are shown rounded, but each result comes from the unrounded ones."
        return Handout(
            f"Worked solution, variant {self.seed}", [*self._task(), remark, *self._parts(solved)], self.digits
        )

    def mark(self, answers: Mapping[str, Any], *, reveal: Reveal = "fix") -> ag.Report:
        """A report with a row for each answer, and a `.score`. A slip that is followed through costs one row."""
        checked_reveal(reveal)
        with np.errstate(all="ignore"):
            return Marker(self._network, self._values, self.digits, answers).report().revealing(reveal)

    def _task(self) -> Iterator[Block]:
        network, book = self._network, letters()
        yield (
            f"A {'-'.join(map(str, network.sizes))} network is given x and the target {book.target}. "
            "Work out the forward pass, "
            f"the loss and all gradients. Give {self.digits} significant digits. "
            "Each row of a matrix belongs to one unit."
        )
        for k in range(1, network.depth + 1):
            shown, u = SHOWN[network.activation_of(k)], named(book.before, k)
            below = named(book.after, k - 1) if k > 1 else "x"
            total = f"{u} = {named('W', k)} {below} + {named('b', k)}, and {named(book.after, k)}"
            sides = [
                [total],
                [f"{shown.sign}({u})" if shown.sign else u],
                *[[shown.meaning.format(u=u)]] * bool(shown.meaning),
            ]
            yield Equation(sides)  # type: ignore[arg-type]
        yield Equation([["δ"], [f"∂{book.loss}/∂{book.before}"]])
        yield Heading("Given")
        yield Equation([["x"], [self._values["x"], f", and {book.target}"], [self._values["d"]]])
        for k in range(1, network.depth + 1):
            yield Equation(
                [[named("W", k)], [self._values[f"W{k}"], f", and {named('b', k)}"], [self._values[f"b{k}"]]]
            )

    def _parts(self, line: Callable[[Step], Equation]) -> Iterator[Block]:
        depth = self._network.depth
        headings = {"u1": "Forward", f"delta{depth}": "Backward", f"dW{depth}": "Gradients"}
        for step in self._network.steps():
            yield from [Heading(headings[step.key])] if step.key in headings else []
            yield line(step)


def exercise(
    sizes: Sequence[int],
    activation: str | Callable[..., Any] = "sigmoid",
    output: str | Callable[..., Any] | None = None,
    loss: Callable[..., Any] = losses.squared_error,
    *,
    seed: int | str | None = None,
    digits: int = 3,
) -> Exercise:
    """An exercise in backpropagation by hand, with round numbers. The seed, such as a student's id, fixes them.

    No unit is off or saturated, and each known mistake changes an answer in `digits` significant digits. Without
    `output`, it is the one that the loss expects.

    >>> task = exercise([2, 2, 1], seed="s1234567")
    >>> list(task.answers)
    ['u1', 'z1', 'u2', 'z2', 'E', 'delta2', 'delta1', 'dW2', 'db2', 'dW1', 'db1']
    >>> report = task.mark(task.answers | {"db1": -task.answers["db1"]})
    >>> round(report.score, 2)
    0.91
    """
    model = MLP(sizes, activation, OUTPUT_FOR.get(loss, "identity") if output is None else output, seed=0)
    if max(model.sizes) > MOST_UNITS or len(model.layers) > MOST_LAYERS:
        raise ValueError(
            f"An exercise by hand has up to {MOST_LAYERS} layers of up to {MOST_UNITS} units, not {model.sizes}."
        )
    if model.activation not in HIDDEN:
        raise ValueError(f"activation must be one of {', '.join(HIDDEN)}, not {activation!r}.")
    if (model.output, loss) not in MATCHED and not (model.output in HIDDEN and loss is losses.squared_error):
        pairs = "; ".join(f"{name} with nn.{matched.__name__}" for name, matched in MATCHED)
        raise ValueError(
            f"The output and the loss must be one of: {pairs}; or {', '.join(HIDDEN)} with nn.squared_error."
        )
    if loss in (losses.cross_entropy, losses.softmax_cross_entropy) and model.sizes[-1] < 2:
        raise ValueError("A softmax needs two outputs or more. For one, use nn.binary_cross_entropy.")
    if not isinstance(digits, Integral) or digits not in DIGITS:
        raise ValueError(f"digits must be a whole number from {DIGITS[0]} to {DIGITS[-1]}, not {digits!r}.")
    if not isinstance(seed, Integral | str | None):
        raise TypeError(f"seed must be a whole number or text, such as a student's id, not {seed!r}.")
    network = Network(tuple(model.sizes), str(model.activation), str(model.output), loss)
    return Exercise(network, secrets.token_hex(3) if seed is None else str(seed).strip(), int(digits))
