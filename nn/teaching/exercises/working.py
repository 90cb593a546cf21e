"""The calculation that an exercise asks for, one answer at a time, with the mistakes that can be made at each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograd_mini.notation.lettering import letters
from autograd_mini.notation.numbers import subscript

from ... import losses
from ..delta import ACTIVATIONS, MATCHED, Array, softmax

Values = Mapping[str, Array]  # x, d, W1, b1, …, and the answers so far.
Formula = Callable[[Values], Any]
Shown = list[str | Array]  # Signs and matrices, side by side.

RATES = (0.5, 0.1, 1.0)  # Of an update that is made too early.


class Activation(NamedTuple):
    sign: str
    meaning: str  # With {u} for its input.
    slope: str  # With {u} and {z} for its input and its output.
    from_output: Callable[[Array], Array]


SHOWN = {
    "identity": Activation("", "", "1", np.ones_like),
    "sigmoid": Activation("σ", "1/(1 + exp(−{u}))", "{z} ⊙ (1 − {z})", lambda z: z * (1 - z)),
    "tanh": Activation("tanh", "", "(1 − {z}²)", lambda z: 1 - z**2),
    "relu": Activation("ReLU", "max(0, {u})", "[{u} > 0]", lambda z: 1.0 * (z > 0)),
    "softmax": Activation("softmax", "exp({u})/Σ exp({u})", "", np.ones_like),
}
STRAIGHT = ("identity", "relu")  # Every ReLU of an exercise is on, so it passes values and gradients as they are.


class Slip(NamedTuple):
    kind: str
    text: str
    formula: Formula
    must_show: bool = True  # Whether a variant is only good if this changes the answer.


@dataclass
class Step:
    key: str
    name: str
    rule: str
    reads: list[str]  # The earlier answers that it uses.
    ways: list[Formula]  # They differ only if an earlier answer is wrong: f′ may be taken from u or from z.
    numbers: Callable[[Values], Shown]
    slips: list[Slip] = field(default_factory=list)


def named(letter: str, layer: int) -> str:
    return letter + subscript(layer)


def activate(name: str, u: Array) -> Array:
    return softmax(u) if name == "softmax" else ACTIVATIONS[name][0](u)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]
    activation: str
    output: str
    loss: Callable[..., Any]

    @property
    def depth(self) -> int:
        return len(self.sizes) - 1

    def activation_of(self, layer: int) -> str:
        return self.output if layer == self.depth else self.activation

    @property
    def link(self) -> str:
        """What gives the prediction that the loss compares with the target, if the loss applies it itself."""
        return {losses.sigmoid_cross_entropy: "sigmoid", losses.softmax_cross_entropy: "softmax"}.get(
            self.loss, "identity"
        )

    def steps(self) -> Iterator[Step]:
        layers = range(1, self.depth + 1)
        for k in layers:
            yield from (self._weighted_sum(k), self._activation(k))
        yield from (self._loss(), self._output_delta())
        yield from (self._delta(k) for k in reversed(layers[:-1]))
        for k in reversed(layers):
            yield from self._gradients(k)

    def _input(self, k: int) -> tuple[str, str]:
        """The key and the name of what a layer is given."""
        return (f"z{k - 1}", named(letters().after, k - 1)) if k > 1 else ("x", "x")

    def _weighted_sum(self, k: int) -> Step:
        (z, name), w, b = self._input(k), f"W{k}", f"b{k}"
        rule = f"{named('W', k)} {name} + {named('b', k)}"
        step = Step(
            f"u{k}",
            named(letters().before, k),
            rule,
            [z] * (k > 1),
            [lambda v: v[w] @ v[z] + v[b]],
            lambda v: [v[w], v[z], "+", v[b]],
        )
        step.slips.append(Slip("bias_left_out", "The bias was left out.", lambda v: v[w] @ v[z]))
        if self.sizes[k] == self.sizes[k - 1] > 1:
            text = f"The columns of {named('W', k)} were used. Each row belongs to one unit."
            step.slips.append(Slip("transposed", text, lambda v: v[w].T @ v[z] + v[b]))
        if k > 1 and self.activation not in STRAIGHT:
            text = f"A layer is given {name}, the values after the activation."
            step.slips.append(Slip("wrong_layer_value", text, lambda v: v[w] @ v[f"u{k - 1}"] + v[b]))
        return step

    def _activation(self, k: int) -> Step:
        f, u = self.activation_of(k), f"u{k}"
        sign, name = SHOWN[f].sign, named(letters().before, k)
        numbers: Callable[[Values], Shown] = (lambda v: [sign, v[u]]) if sign else (lambda v: [])
        step = Step(
            f"z{k}",
            named(letters().after, k),
            f"{sign}({name})" if sign else name,
            [u],
            [lambda v: activate(f, v[u])],
            numbers,
        )
        if f not in STRAIGHT:
            other = "tanh" if f == "sigmoid" else "sigmoid"
            step.slips.append(Slip("unknown", f"{sign} was not applied.", lambda v: v[u]))
            step.slips.append(
                Slip("unknown", f"{SHOWN[other].sign} was applied, and not {sign}.", lambda v: activate(other, v[u]))
            )
        return step

    def _prediction(self) -> tuple[str, Formula]:
        z, name = f"z{self.depth}", named(letters().after, self.depth)
        return f"{SHOWN[self.link].sign}({name})" if self.link != "identity" else name, lambda v: activate(
            self.link, v[z]
        )

    def _loss(self) -> Step:
        (name, y), d, reads = self._prediction(), letters().target, [f"z{self.depth}"]
        if self.loss is losses.squared_error:
            step = Step(
                "E",
                letters().loss,
                f"½ Σ ({name} − {d})²",
                reads,
                [lambda v: np.sum((y(v) - v["d"]) ** 2) / 2],
                lambda v: ["½ Σ", y(v) - v["d"], "²"],
            )
            step.slips.append(Slip("constant_factor", "The ½ was left out.", lambda v: 2 * step.ways[0](v)))
            return step
        is_binary = self.loss in (losses.binary_cross_entropy, losses.sigmoid_cross_entropy)
        rule = f"−Σ ({d} ln {name} + (1 − {d}) ln(1 − {name}))" if is_binary else f"−Σ {d} ln {name}"

        def likelihoods(v: Values) -> Array:
            return np.where(v["d"] == 1, y(v), 1 - y(v)) if is_binary else y(v)[v["d"] == 1]  # type: ignore[no-any-return]

        step = Step(
            "E",
            letters().loss,
            rule,
            reads,
            [lambda v: -np.log(likelihoods(v)).sum()],
            lambda v: ["−Σ ln", likelihoods(v)],
        )
        step.slips.append(Slip("sign", "The minus in front was lost.", lambda v: -step.ways[0](v)))
        step.slips.append(
            Slip(
                "constant_factor",
                "That is the log to base 10. Use the natural log.",
                lambda v: step.ways[0](v) / np.log(10),
            )
        )
        return step

    def _output_delta(self) -> Step:
        k, (name, y), d = self.depth, self._prediction(), letters().target

        def error(v: Values) -> Array:
            return y(v) - v["d"]  # type: ignore[no-any-return]

        is_matched = (self.output, self.loss) in MATCHED
        step = self._through(
            k, "identity" if is_matched else self.output, f"{name} − {d}", error, lambda v: [y(v), "−", v["d"]]
        )
        step.slips.append(
            Slip("sign", f"That is {d} − {name}, and it must be {name} − {d}.", lambda v: -step.ways[0](v))
        )
        if self.loss is losses.squared_error:
            step.slips.append(
                Slip(
                    "constant_factor", "The ½ in the loss cancels the 2 from the square.", lambda v: 2 * step.ways[0](v)
                )
            )
            if self.sizes[-1] > 1:
                step.slips.append(
                    Slip(
                        "constant_factor",
                        "The loss is a sum over the outputs, and not a mean.",
                        lambda v: step.ways[0](v) / self.sizes[-1],
                        self.sizes[-1] > 2,
                    )
                )
        else:
            text = f"The derivative of the output cancels against that of this loss, which leaves {name} − {d}."
            step.slips.append(Slip("extra_output_derivative", text, lambda v: error(v) * y(v) * (1 - y(v))))
        return step

    def _delta(self, k: int) -> Step:
        w, above, f = f"W{k + 1}", f"delta{k + 1}", self.activation

        def slope(v: Values) -> Array:
            return SHOWN[f].from_output(v[f"z{k}"])

        name = named("W", k + 1)
        step = self._through(
            k, f, f"{name}ᵀ {named('δ', k + 1)}", lambda v: v[w].T @ v[above], lambda v: [v[w].T, v[above]]
        )
        step.reads.append(above)
        step.slips.append(Slip("sign", "The sign is flipped.", lambda v: -step.ways[0](v)))
        if self.sizes[k] == self.sizes[k + 1] > 1:
            step.slips.append(
                Slip("transposed", f"δ goes back through {name} transposed.", lambda v: v[w] @ v[above] * slope(v))
            )
        if self.sizes[k] == self.sizes[k - 1] == self.sizes[k + 1]:
            text = f"δ comes back through {name}, the weights of the layer above."
            step.slips.append(Slip("wrong_layer_value", text, lambda v: v[f"W{k}"].T @ v[above] * slope(v)))
        if f == "relu":
            text = "The mask comes from the unit's input, and not from the sign of the gradient."
            step.slips.append(Slip("relu_mask", text, lambda v: np.maximum(v[w].T @ v[above], 0)))

        def updated(rate: float) -> Formula:
            return lambda v: (v[w] - rate * np.outer(v[above], v[f"z{k}"])).T @ v[above] * slope(v)

        text = f"δ went back through {name} after its update. Use the weights of the forward pass."
        step.slips += [
            Slip("updated_weights", text, updated(rate), rate == RATES[0] and k + 1 == self.depth) for rate in RATES
        ]
        return step

    def _through(self, k: int, f: str, rule: str, coming: Formula, numbers: Callable[[Values], Shown]) -> Step:
        """A δ: what comes from above, times the derivative of the activation."""
        u, z, shown = f"u{k}", f"z{k}", SHOWN[f]
        before, after, name = named(letters().before, k), named(letters().after, k), named("δ", k)
        if f == "identity":
            return Step(f"delta{k}", name, rule, [z], [coming], numbers)
        slope = ACTIVATIONS[f][1]
        ways: list[Formula] = [lambda v: coming(v) * shown.from_output(v[z]), lambda v: coming(v) * slope(v[u])]
        rule = f"({rule}) ⊙ {shown.slope.format(u=before, z=after)}"
        step = Step(f"delta{k}", name, rule, [u, z], ways, lambda v: ["(", *numbers(v), ") ⊙", shown.from_output(v[z])])
        if f not in STRAIGHT:
            other, of = "tanh" if f == "sigmoid" else "sigmoid", "derivative_of_wrong_value"
            step.slips += [
                Slip("derivative_omitted", f"The derivative of {shown.sign} was left out.", coming),
                Slip(
                    of, f"{shown.sign}′ was applied to {after}, and not to {before}.", lambda v: coming(v) * slope(v[z])
                ),
                Slip(
                    of,
                    f"The derivative was worked out with {before} in the place of {after}.",
                    lambda v: coming(v) * shown.from_output(v[u]),
                ),
                Slip(
                    "wrong_derivative",
                    f"That is the derivative of {SHOWN[other].sign}.",
                    lambda v: coming(v) * SHOWN[other].from_output(v[z]),
                ),
                Slip(
                    "wrong_derivative",
                    f"That is {shown.sign} itself, and not its derivative.",
                    lambda v: coming(v) * v[z],
                ),
            ]
        return step

    def _gradients(self, k: int) -> Iterator[Step]:
        (z, name), delta, sign, top = self._input(k), f"delta{k}", named("δ", k), f"∂{letters().loss}/∂"
        reads = [delta, *[z] * (k > 1)]
        step = Step(
            f"dW{k}",
            top + named("W", k),
            f"{sign} {name}ᵀ",
            reads,
            [lambda v: np.outer(v[delta], v[z])],
            lambda v: [v[delta], v[z][None]],
        )
        step.slips.append(
            Slip("sign", "The gradient is asked for, and not the step against it.", lambda v: -step.ways[0](v))
        )
        text = f"A weight's gradient is its unit's δ times its own input, from {name}."
        if self.sizes[k] == self.sizes[k - 1]:
            step.slips.append(Slip("wrong_layer_value", text, lambda v: np.outer(v[delta], v[f"z{k}"])))
        if k > 1 and self.activation not in STRAIGHT:
            step.slips.append(Slip("wrong_layer_value", text, lambda v: np.outer(v[delta], v[f"u{k - 1}"])))
        if min(self.sizes[k - 1 : k + 1]) > 1:
            step.slips.append(
                Slip("transposed", "It is transposed. Each row belongs to one unit.", lambda v: step.ways[0](v).T)
            )
        yield step
        yield Step(f"db{k}", top + named("b", k), sign, [delta], [lambda v: v[delta]], lambda v: [])


def worked(network: Network, given: Values) -> dict[str, Array]:
    """The given numbers, and every answer."""
    values = dict(given)
    for step in network.steps():
        values[step.key] = np.array(step.ways[0](values))
    return values
