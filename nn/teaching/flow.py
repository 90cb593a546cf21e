"""How the gradient flows back through a model's layers, and whether it gets there."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

import autograd_mini as ag
from autograd_mini.check.anatomy import source
from autograd_mini.check.report import listed
from autograd_mini.core import Node, history
from autograd_mini.ops.primitives.convolution import conv, conv_with_bias
from autograd_mini.tensor.context import transforming
from autograd_mini.tensor.described import described_scope

from ..layers import Linear, Sequential
from ..layers.normalisation import BatchNorm
from ..mlp import MLP
from ..module import Module, uncompiled
from ..training.history import axes
from ..training.rollback import state_kept
from .inside import probes

look = ag.Drawing.look

STEEP = 100  # How many times smaller or larger δ must be at the first layer than at the last.
ENOUGH_SAMPLES = 16  # With fewer, half of a healthy ReLU layer may be off by chance.
NO_LAYERS = "This model has no nn.Linear layer on the tape, so it has no δ. Use ag.draw on its loss."
ADVICE = {
    "vanishing": "The early layers will hardly learn. Try {}larger initial weights, or fewer layers.",
    "exploding": "A step will throw the early layers far off. Try smaller initial weights, and scale the inputs.",
    "dead units": "They pass no gradient back. Try {}a lower learning rate, and scale the inputs.",
    "no gradient": "δ is 0 at the last layer: the loss is at its minimum, or the output has saturated.",
    "healthy": "Every layer that was measured gets a gradient.",
}
THROUGH_TIME = {
    "vanishing": "The early steps will hardly be learnt from. Try gates that keep the state, or shorter sequences.",
    "exploding": "A step will throw the weights far off. Try nn.clip_grad_norm, or smaller recurrent weights.",
}
# What to try in place of an activation.
BETTER = {
    "vanishing": {"sigmoid": "relu or tanh, ", "tanh": "relu, "},
    "dead units": {"relu": "leaky_relu or ", "sigmoid": "smaller weights or ", "tanh": "smaller weights or "},
}


@dataclass
class LayerFlow:
    """One `Linear` layer's numbers in both passes. Rows are samples."""

    name: str
    weight: Any
    bias: Any
    x: Any
    u: Any
    z: Any  # What the next layer, or the loss, is given.
    delta: Any  # ∂E/∂u
    slope: Any  # f′(u), or None if z is not a function of this u alone.
    activation: str
    in_line: bool  # Whether x comes from the layer before, and from nothing else.
    node: Node  # Of u.
    shared: bool = False  # Whether the loss also depends on its weights in another way.


class Use(NamedTuple):
    """One use of a weight, in a `Linear` layer or not."""

    order: int
    name: str
    weight: Node | None
    norm: float  # Of its δ.
    dead: float = 0.0
    place: int | None = None  # For a time step of a recurrent layer: what to list it by, in place of `order`.


def measure(model: Module, x: Any, d: Any, loss: Callable[..., Any]) -> tuple[list[LayerFlow], float]:
    """Each `Linear` layer's numbers, and the loss."""
    with _forward(model, x, d, loss) as (y, error):
        if not (layers := _layers(y, error)):
            raise ValueError(NO_LAYERS)
        return layers, error.item()


@contextmanager
def _forward(
    model: Module, x: Any, d: Any, loss: Callable[..., Any], batch_statistics: bool = False
) -> Iterator[tuple[ag.Tensor, ag.Tensor]]:
    """The output and the loss, with dropout off. The model and its `.grad`s are left as they were.

    With `batch_statistics`, a batch norm that is training stays so: its running means would give another δ.
    """
    if not isinstance(model, Module):
        raise TypeError(f"Expected an nn.Module, not {type(model).__name__}. For any other graph, use ag.draw.")
    if not callable(loss):
        raise TypeError(
            f"loss must be the function itself, not {type(loss).__name__}. Pass nn.squared_error, "
            "nn.softmax_cross_entropy or another function of (y, d), with no quotes and no brackets."
        )
    modes = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        for module, training in modes:
            module.training = training and batch_statistics and isinstance(module, BatchNorm)
        with np.errstate(all="ignore"), state_kept(model), transforming():
            # As a tensor, the input puts frozen layers on the tape too. A model of the user's may want it as it is.
            y = model(ag.Tensor(x) if isinstance(model, MLP | Sequential | Linear) else x)
            error = loss(y, d)
            y = y if isinstance(y, ag.Tensor) else error  # A recurrent layer gives its outputs and its state.
            if not isinstance(error, ag.Tensor) or error.size != 1:
                raise ValueError("The loss must return one number as a tensor. Use reduction='mean' or 'sum'.")
            yield y, error
    finally:
        for module, training in modes:
            module.training = training


def _layers(y: ag.Tensor, error: ag.Tensor) -> list[LayerFlow]:
    behind: dict[ag.Tensor, set[int]] = {}  # The layers that each result comes from directly. −1 is the input.
    records: list[ag.Record] = []
    steps: dict[tuple[int, int], str] = {}  # The op that leads from one tensor straight to another, by their ids.

    def origins(t: Any) -> set[int]:
        return behind.get(t, {-1}) if isinstance(t, ag.Tensor) else {-1}

    for record in ag.tape(y):
        tensors = [t for t in record.inputs if isinstance(t, ag.Tensor) and t.requires_grad and (t.op or not t.path)]
        is_layer = record.output.node.op is ag.linear
        behind[record.output] = {len(records)} if is_layer else set().union(*map(origins, tensors))
        if described_scope(record.output.node) is not None:  # No slope is taken through a whole layer.
            behind[record.output] = {-2}
        elif is_layer:
            records.append(record)
        elif len(record.inputs) == 1:
            steps[id(record.inputs[0]), id(record.output)] = record.op
    if not records:
        return []
    deltas = ag.gradients(error, [record.output for record in records])
    names = _numbered([" / ".join(u.path) or f"layer {i}" for i, (_, _, u) in enumerate(records, 1)])
    layers, uses = [], Counter(x for node in history(error.node) for x in node.parents if x.requires_grad)
    for i, ((_, (x, weight, *bias), u), delta) in enumerate(zip(records, deltas)):
        z = records[i + 1].inputs[0] if i + 1 < len(records) else y
        follows = origins(z) == {i} and z.shape == u.shape
        slope = _array(ag.gradients(z, [u], np.ones(z.shape))[0]) if follows else None
        activation = "identity" if z is u else steps.get((id(u), id(z)), "f")
        arrays = _array(weight), _array(bias[0]) if bias else None, _array(x), _array(u), _array(z), _array(delta)
        shared = any(uses[parameter] > 1 for parameter in u.node.parents[1:])
        layers.append(LayerFlow(names[i], *arrays, slope, activation, origins(x) == {i - 1}, u.node, shared))
    return layers


def _bare_uses(model: Module, y: ag.Tensor, error: ag.Tensor, layers: list[LayerFlow]) -> tuple[list[Use], list[str]]:
    """Where a weight is used outside a `Linear`: in a product, or again and again. Then the parameters left over."""
    names = {p.node: name for name, p in model.named_parameters()}
    found: list[tuple[ag.Tensor, Node, bool]] = []
    added = set[Node | None]()  # A bias has the δ of what it is added to.
    for record in ag.tape(y):
        node = record.output.node
        weights = [w for w in map(source, node.parents) if w is not None and w in names]
        is_added = node.op and node.op.additive and source(node) is None
        if node.op is ag.linear or is_added or described_scope(node) is not None:
            added.update(weights)
        elif node.op and weights and source(node) is None:
            found.append((record.output, weights[0], bool(node.op.product) or node.op in (conv, conv_with_bias)))
    counts = Counter(w for _, w, _ in found)
    results = [(u, w) for u, w, is_product in found if is_product or counts[w] > 1]
    deltas = ag.gradients(error, [u for u, _ in results]) if results else []
    in_module = {w: " / ".join(u.path) for u, w in results if u.node.op in (conv, conv_with_bias)}
    labels = _numbered([in_module.get(w) or names[w] for _, w in results])
    uses = [Use(u.node.order, name, w, look.norm(_array(g))) for (u, w), name, g in zip(results, labels, deltas)]
    seen = added | {source(x) for u in [*(u.node for u, _ in results), *(y.node for y in layers)] for x in u.parents}
    return uses, [name for w, name in names.items() if w not in seen]


def _uses_inside(y: ag.Tensor, error: ag.Tensor) -> list[Use]:
    """The layers that are made of several ops, and the time steps of those that are recurrent."""
    found = probes(y.node)
    deltas = ag.gradients(error, [ag.Tensor.at_node(probe.node, probe.node.value) for probe in found]) if found else []
    names = _numbered([probe.name for probe in found])
    return [
        Use(probe.node.order, name, probe.weight, look.norm(_array(g)), place=probe.place if probe.weight else None)
        for probe, name, g in zip(found, names, deltas)
    ]


def _numbered(names: list[str]) -> list[str]:
    """A layer that is used again and again gets the number of each use."""
    uses, so_far, numbered = Counter(names), Counter[str](), []
    for name in names:
        so_far[name] += 1
        numbered.append(name if uses[name] == 1 else f"{name} (step {so_far[name]})")
    return numbered


def _array(t: Any) -> Any:
    return np.array(t.detach() if isinstance(t, ag.Tensor) else t)


@dataclass(repr=False)
class GradientFlow:
    """For each layer, first to last: its name, ‖δ‖ over the batch, and the share of its units that are dead.

    `verdict` is "healthy", "vanishing", "exploding", "dead units" or "no gradient".
    """

    names: list[str]
    norms: list[float]
    dead: list[float]
    verdict: str
    activations: tuple[str, ...] = ()  # Of the hidden layers.
    unseen: tuple[str, ...] = ()  # The parameters that belong to none of these layers.
    start: int = 0  # Which layer is compared with the last: the first, or the first step of a recurrence.
    end: int = -1  # The last. That is the earliest time step, if a layer reads its sequence backwards.
    steps: tuple[int, ...] = ()  # Which entries are the time steps of a recurrent layer.

    @property
    def message(self) -> str:
        """The verdict, the evidence for it, and what to try."""
        evidence = ""
        if self.verdict == "dead units":
            worst = int(np.argmax(self.dead))
            evidence = f"{self.dead[worst]:.0%} of the units of {self.names[worst]} are flat on every sample. "
        elif not all(map(math.isfinite, self.norms)):
            evidence = "δ is not finite. "
        elif len(self.norms) > 1 and self.norms[self.end]:
            ratio = look.number(self.norms[self.start] / self.norms[self.end])
            evidence = f"δ at {self.names[self.start]} is {ratio} times that at {self.names[self.end]}. "
        swaps = [swap for name, swap in BETTER.get(self.verdict, {}).items() if name in self.activations]
        unseen = f" The gradient at {listed(self.unseen)} was not measured." if self.unseen else ""
        advice = ADVICE[self.verdict].format(*swaps, "")
        advice = THROUGH_TIME.get(self.verdict, advice) if self.start in self.steps else advice
        if self.verdict == "healthy" and (idle := [name for name, norm in zip(self.names, self.norms) if not norm]):
            advice = f"But δ is 0 at {listed(idle)}."  # The gradient goes round it, as in a residual network.
        return f"{self.verdict}: {evidence}{advice}{unseen}"

    def __repr__(self) -> str:
        powers = [math.log10(norm) for norm in self.norms if 0 < norm < math.inf]
        top = max(powers, default=0.0)
        span, width = max(top - min(powers, default=0.0), 3), max(map(len, self.names))
        lines = [f"{'':{width}}  {'‖δ‖':<11}  dead  log scale"]
        for name, norm, dead in zip(self.names, self.norms, self.dead):
            bar = "█" * round(30 - 29 * (top - math.log10(norm)) / span) if 0 < norm < math.inf else ""
            lines.append(f"{name:{width}}  {look.number(norm):<11}  {dead:4.0%}  {bar}".rstrip())
        return "\n".join([*lines, self.message])

    def plot(self, ax: Axes | None = None, *, label: str | None = None) -> Axes:
        """‖δ‖ by layer on a log scale. To compare models, pass the same `ax` and a `label` for each."""
        ax = axes(ax)
        layers, norms = np.arange(1, len(self.norms) + 1), np.array(self.norms)
        shown = np.where((norms > 0) & np.isfinite(norms), norms, np.nan)
        colour = None if label else look.BACKWARD
        ax.plot(layers, shown, "o-", color=colour, linewidth=2.5, label=label and f"{label}: {self.verdict}")
        self._mark(ax, ax.lines[-1].get_color())
        if not np.isnan(shown).all():
            ax.set_yscale("log")
        along = "layer or time step" if self.steps else "layer"
        ax.set(xlabel=f"{along}  (the gradient flows from right to left)", ylabel="‖δ‖")
        if self.steps and not label:
            self._shade_steps(ax)
        ax.set_xlim(0.5, max(len(layers) + 0.5, ax.get_xlim()[1]))
        where = f" in {self.names[int(np.argmax(self.dead))]}" * (self.verdict == "dead units")
        ax.set_title("Gradient flow" if label else f"Gradient flow: {self.verdict}{where}")
        if label:
            ax.legend(frameon=False)
        return ax

    def _shade_steps(self, ax: Axes) -> None:
        """A band behind the time steps of each recurrent layer, with its name."""
        runs = groupby(self.steps, lambda i: re.sub(r"(, )?step \d+\)", ")", self.names[i]).replace(" ()", ""))
        bands = [(name, list(run)) for name, run in runs]
        ticks = {i + 1: name for i, name in enumerate(self.names) if i not in self.steps and len(self.names) <= 60}
        for name, run in bands:
            every = max(len(self.steps) // 6, 1)
            ticks |= {i + 1: str(t) for t, i in enumerate(run, 1) if t % every == 0 and (t < len(run) or every < 3)}
            ax.axvspan(run[0] + 0.6, run[-1] + 1.4, color=look.PARAMETER, alpha=0.5, linewidth=0, zorder=0)
            text = f"{name}: steps 1 to {len(run)}" if len(bands) == 1 else name.replace(" (", "\n(")
            size = 15 if len(bands) <= 2 else 9
            ax.text(
                (run[0] + run[-1]) / 2 + 1,
                0.98,
                text,
                transform=ax.get_xaxis_transform(),
                ha="center",
                va="top",
                size=size,
            )
        ax.set_xticks(list(ticks), list(ticks.values()))
        for tick, label in zip(ticks, ax.get_xticklabels()):
            if tick - 1 not in self.steps:
                label.set(rotation=90, size=11)

    def _mark(self, ax: Axes, colour: Any) -> None:
        """Shade the dead layers, and put at the edge the norms for which a log scale has no place."""
        edge, roomy = ax.get_xaxis_transform(), len(self.norms) <= 8
        for layer, (norm, dead) in enumerate(zip(self.norms, self.dead), 1):
            if self.verdict == "dead units" and dead >= 0.5:
                ax.axvspan(layer - 0.47, layer + 0.47, color=look.ALARM, alpha=0.12, linewidth=0)
                text, turn = (f"{dead:.0%}\ndead", 0) if roomy else (f"{dead:.0%} dead", 90)
                ax.text(layer, 0.5, text, transform=edge, ha="center", color=look.ALARM, size=15, rotation=turn)
            if not 0 < norm < math.inf:
                height, marker, beside = (0.04, "v", 0.1) if norm == 0 else (0.96, "^", 0.84)
                ax.plot(layer, height, marker, transform=edge, color=colour, markersize=11, scaley=False)
                text = "δ = " * roomy + look.number(norm)
                ax.text(layer, beside, text, transform=edge, ha="center", color=look.ALARM, size=15 if roomy else 12)


def gradient_flow(model: Module, x: Any, d: Any, loss: Callable[..., Any]) -> GradientFlow:
    """The size of δ = ∂E/∂u at each layer, with a verdict. No `.grad` is touched.

    A layer is one of ours with parameters, a matrix product with a parameter, or each use of a parameter that is used
    repeatedly. A recurrent layer has an entry for each time step, in the order of time.
    δ vanishes or explodes if it is 100 times smaller or larger at the first layer than at the last. A hidden
    unit is dead if its activation is flat on every sample; half of a layer gives the verdict.

    >>> import nn
    >>> model = nn.MLP([4] * 11, activation="sigmoid", seed=0)
    >>> gradient_flow(model, np.ones((2, 4)), np.zeros((2, 4)), nn.squared_error).verdict
    'vanishing'
    """
    model = uncompiled(model)
    with _forward(model, x, d, loss, batch_statistics=True) as (y, error):
        layers = _layers(y, error)
        uses, unseen = _bare_uses(model, y, error, layers)
        uses += _uses_inside(y, error)
    for layer in layers:
        slope = None if layer.slope is None or layer is layers[-1] else layer.slope.reshape(-1, layer.u.shape[-1])
        flat = 0.0 if slope is None else float((slope == 0).all(axis=0).mean())
        uses.append(Use(layer.node.order, layer.name, source(layer.node.parents[1]), look.norm(layer.delta), flat))
    if not uses:
        raise ValueError(NO_LAYERS)
    uses.sort(key=lambda use: use.place or use.order)
    _, names, weights, norms, dead, places = map(list, zip(*uses))
    ran = sorted(range(len(uses)), key=lambda i: uses[i].order)
    # A loss on one time step sends nothing to those that ran after it.
    end = next((i for i in reversed(ran) if norms[i] or not places[i]), ran[-1]) if any(norms) else ran[-1]
    # A layer that feeds every step of a recurrence gets the last step's δ, and would hide what the first step gets.
    repeated = [w for w, count in Counter(weights).items() if w is not None and count > 1]
    starts = [ran[0], *(next(i for i in ran if weights[i] is w) for w in repeated)]
    weakest, strongest = (pick(starts, key=norms.__getitem__) for pick in (min, max))
    samples, start = math.prod(layers[0].u.shape[:-1]) if layers else 0, 0
    if not all(map(math.isfinite, norms)) or norms[strongest] > STEEP * norms[end] > 0:
        verdict, start = "exploding", strongest
    elif max(dead) >= (0.5 if samples >= ENOUGH_SAMPLES else 1):
        verdict = "dead units"
    elif not norms[end]:
        verdict = "no gradient"
    else:
        verdict, start = "vanishing" if norms[weakest] * STEEP < norms[end] else "healthy", weakest
    activations = tuple(layer.activation for layer in layers[:-1])
    steps = tuple(i for i, place in enumerate(places) if place)
    return GradientFlow(names, norms, dead, verdict, activations, tuple(unseen), start, end, steps)
