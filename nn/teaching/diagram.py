"""A network as the textbooks draw it, with one sample's activations, δs and weight gradients written in."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import autograd_mini as ag
from autograd_mini.notation.lettering import letters

from ..module import Module, uncompiled
from .flow import LayerFlow, measure

look = ag.Drawing.look

MOST_UNITS = 32
MOST_LAYERS = 10
LONGEST_SIGN = 12  # In a formula, an activation with a longer name is f.
SIGNS = {"sigmoid": "σ"}
OFF_FILL, OFF_WIRE = "#DDE1E7", "#B4BCC8"


@dataclass
class Column:
    """The units of one layer that are drawn. Layer 0 is the input, and a unit of None is a gap."""

    layer: int
    units: list[int | None]


def draw_network(
    model: Module,
    x: Any,
    d: Any,
    loss: Callable[..., Any],
    *,
    sample: int = 0,
    highlight: tuple[int, int] | Literal["auto"] | None = "auto",
    max_units: int = 5,
) -> ag.Drawing:
    """Units and weights, with the numbers of one sample's forward and backward pass. Nothing is changed.

    - `sample`: which row of `x` and `d` to show, if they are a batch.
    - `highlight`: the (layer, unit) whose δ is worked out under the picture, both counted from 1 as they are
      there. By default it is a unit of the last hidden layer; None picks out nothing.
    - `max_units`: of a wider layer, only this many units are drawn.

    >>> import nn
    >>> model = nn.MLP([2, 2, 2], activation="sigmoid", output="sigmoid", seed=0)
    >>> "hidden (σ)" in draw_network(model, [0.8, 0.5], [1, 0], nn.squared_error).source
    True
    """
    model = uncompiled(model)
    if not 2 <= max_units <= MOST_UNITS:
        raise ValueError(f"max_units must be from 2 to {MOST_UNITS}, since more cannot be read, not {max_units}.")
    x, d, which = _one_sample(x, d, sample)
    layers, error = measure(model, x, d, loss)
    if not all(layer.in_line and layer.slope is not None and layer.u.shape[:-1] == (1,) for layer in layers):
        raise ValueError(
            "draw_network draws layers that each feed only the next, as in an nn.MLP or nn.Sequential. For this "
            "model, use ag.draw(loss(model(x), d))."
        )
    diagram = Diagram(layers, _picked(highlight, layers, max_units), _target(d, layers[-1].u.size), max_units)
    diagram.add_loss(error, getattr(loss, "__name__", "loss"), d)
    return ag.Drawing(diagram.finish(which))


def _one_sample(x: Any, d: Any, sample: int) -> tuple[Any, Any, str]:
    x, d = (np.array(t.detach() if isinstance(t, ag.Tensor) else t) for t in (x, d))
    count = len(x) if x.ndim > 1 else 1
    if not -count <= sample < count:
        raise ValueError(f"There is no sample {sample}: x has {count} row{'s' * (count != 1)}, counted from 0.")
    if count == 1:
        return x, d, ""
    if d.shape[:1] != (count,):
        raise ValueError(f"x has {count} rows, but d has shape {d.shape}. Give one target for each row.")
    return x[[sample]], d[[sample]], f"row {sample % count} of a batch of {count}"


def _target(d: Any, outputs: int) -> int | None:
    """The output unit that a label or a one-hot row points to."""
    if d.size == 1 < outputs and d.item() in range(outputs):
        return int(d.item())
    return int(d.argmax()) if d.size == outputs and np.count_nonzero(d) == 1 else None


def _picked(highlight: Any, layers: list[LayerFlow], max_units: int) -> tuple[int, int] | None:
    """The layer, from 1, and the unit, from 0."""
    if highlight is None:
        return None
    if highlight == "auto":
        layer = max(len(layers) - 1, 1)
        return layer, int(np.argmax(layers[layer - 1].delta[0, : max_units - 1] != 0))
    match highlight:
        case (int(layer), int(unit)) if 1 <= layer <= len(layers) and 1 <= unit <= layers[layer - 1].u.size:
            return layer, unit - 1
    sizes = [layer.u.size for layer in layers]
    raise ValueError(
        f"highlight must be (layer, unit), counted from 1, not {highlight!r}. The layers have {sizes} units."
    )


def _index(layer: int, unit: int) -> str:
    """The layer comes first, since in every other picture z₁ is the whole of layer 1."""
    return look.subscript(f"{layer},{unit + 1}")


def _wrapped(text: str, room: float, size: int) -> list[str]:
    """Lines no wider than `room`, broken after a space or an underscore where there is one."""
    lines = [""]
    for word in re.findall(r"[^ _]*[ _]?", look.visible(text)[: look.LONGEST]):
        for piece in [word] if look.width(word, size) <= room else word:
            if lines[-1] and look.width((lines[-1] + piece).rstrip(), size) > room:
                lines.append("")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


class Diagram:
    """Everything has a fixed place, in points, with y running down from the middle of the columns."""

    def __init__(
        self, layers: list[LayerFlow], picked: tuple[int, int] | None, target: int | None, max_units: int
    ) -> None:
        self.layers, self.picked, self.target = layers, picked, target
        self.letters = letters()
        self.values = [layers[0].x[0], *(layer.z[0] for layer in layers)]
        self.graph = look.blank("network", layout="neato", inputscale="72", outputorder="edgesfirst")
        self.columns = [self._column(layer, max_units) for layer in self._shown_layers()]
        sizes = [len(values) for values in self.values]
        # There is room to write on the weights only in the smallest networks.
        self.labelled = len(layers) <= 3 and max(sizes) <= min(3, max_units)
        texts = [text for c in self.columns for j in c.units if j is not None for text, _ in self._lines(c.layer, j)]
        self.size = look.LARGE if self.labelled else look.LARGE - 2
        self.diameter = max(104, *(1.12 * look.width(text, self.size) + 16 for text in texts))
        self.height = self.diameter if self.labelled else 104
        self.down = self.height + (112 if self.labelled else 12)
        self.tallest = max(len(column.units) for column in self.columns)
        if self.labelled:
            fan = max(min(pair) for pair in itertools.pairwise(sizes))
            self.across = (self.diameter / 2 + 90) * (fan + 1)
            self.down += 70 * (fan == 3)
        else:
            self.across = max(min(1.6 * self.down * self.tallest / (len(self.columns) - 1), 480), self.diameter + 70)
        # Where δ spans powers of ten, the eye needs more than digits to see it fade.
        powers = [np.log10(norm) for layer in layers if 0 < (norm := np.abs(layer.delta).max()) < np.inf]
        self.shades = (min(powers), max(powers)) if powers and max(powers) - min(powers) >= 2 else None
        self.places: dict[tuple[int, int], tuple[float, float]] = {}
        for i, column in enumerate(self.columns):
            self._add_units(column, i * self.across)
        for i, (before, column) in enumerate(itertools.pairwise(self.columns)):
            if column.layer == before.layer + 1:
                self._add_weights(before, column)
            else:
                skipped = [("…", look.INK), (str(column.layer - before.layer - 1), look.FAINT), ("more", look.FAINT)]
                self._text(f"layers{i}", (i + 0.5) * self.across, 0, skipped)

    def _shown_layers(self) -> list[int]:
        last = len(self.layers)
        if last <= MOST_LAYERS:
            return list(range(last + 1))
        around = () if self.picked is None else (self.picked[0], min(self.picked[0] + 1, last))
        return sorted({*range(4), *range(last - 3, last + 1), *around})

    def _column(self, layer: int, max_units: int) -> Column:
        size = len(self.values[layer])
        if size <= max_units:
            return Column(layer, list(range(size)))
        wanted = [self.picked[1]] if self.picked is not None and self.picked[0] == layer else []
        wanted += [self.target] if self.target is not None and layer == len(self.layers) else []
        shown = sorted(list(dict.fromkeys([*wanted, 0, size - 1, *range(max_units)]))[:max_units])
        units: list[int | None] = []
        for before, unit in itertools.pairwise([-1, *shown, size]):
            units += [None, unit] if unit > before + 1 else [unit]
        return Column(layer, units[:-1])

    def _is_off(self, layer: int, unit: int) -> bool:
        """Whether a unit passes nothing in either direction, as a ReLU with u ≤ 0 does."""
        flow = self.layers[layer - 1]
        return layer > 0 and flow.z[0, unit] == flow.slope[0, unit] == flow.delta[0, unit] == 0

    def _name(self, layer: int, unit: int) -> str:
        if 0 < layer < len(self.layers):
            return self.letters.after + _index(layer, unit)
        return (self.letters.output if layer else "x") + look.subscript(unit + 1)

    def _lines(self, layer: int, unit: int) -> list[tuple[str, str]]:
        lines = [(self._name(layer, unit), look.INK), (look.number(self.values[layer][unit]), look.VALUE)]
        if layer:
            lines.append((f"δ {look.number(self.layers[layer - 1].delta[0, unit])}", look.GRADIENT))
        return lines

    def _node(self, name: str, x: float, y: float, label: str, **style: str) -> None:
        self.graph.node(name, f"<{label}>", pos=f"{x:.0f},{-y:.0f}!", id=name, **style)

    def _text(self, name: str, x: float, y: float, lines: list[tuple[str, str]], **style: str) -> None:
        rows = [look.cell(look.span(text, colour, self.size)) for text, colour in lines]
        self._node(name, x, y, look.table(rows), **style)

    def _card(self, name: str, x: float, y: float, *rows: tuple[str, str, str]) -> None:
        cells = [look.cell(look.span(text, colour, look.LARGE - 2), fill, cellpadding=3) for text, colour, fill in rows]
        self._node(name, x, y, look.table(cells, border=1, color=look.LINE, bgcolor=look.PAPER))

    def _parameter(self, name: str, x: float, y: float, value: float, gradient: float) -> None:
        top = f" {name[0]} {look.number(value)} ", look.INK, look.PARAMETER
        self._card(name, x, y, top, (f" ∇ {look.number(gradient)} ", look.GRADIENT, look.GRADIENT_FILL))

    def _add_units(self, column: Column, x: float) -> None:
        layer, count = column.layer, len(self.values[column.layer])
        flow = self.layers[layer - 1] if layer else None
        title = "input" if flow is None else "output" if layer == len(self.layers) else "hidden"
        title = f"layer {layer}" if title == "hidden" and len(self.layers) > 2 else title
        if flow is not None and flow.activation != "identity":
            title += f" ({SIGNS.get(flow.activation, flow.activation)})"
        top = -(self.tallest - 1) / 2 * self.down - self.height / 2 - (86 if self.labelled else 28)
        lines = _wrapped(title, self.across - 16, self.size)
        self._text(f"title{layer}", x, top - 0.6 * self.size * (len(lines) - 1), [(line, look.FAINT) for line in lines])
        inputs = max(104, *(look.width(look.number(value), self.size) + 16 for value in self.values[0][:MOST_UNITS]))
        for row, unit in enumerate(column.units):
            y = (row - (len(column.units) - 1) / 2) * self.down
            if unit is None:
                around: list[Any] = [-1, *column.units, count]
                name = f"gap{layer}" + f"_{row}" * (None in column.units[:row])
                more = f"{around[row + 2] - around[row] - 1:,} more"
                self._text(name, x, y, [("⋮", look.INK), (more, look.FAINT)])
                continue
            self.places[layer, unit] = x, y
            chosen, off = self.picked == (layer, unit), self._is_off(layer, unit)
            self._text(
                f"unit{layer}_{unit}",
                x,
                y,
                self._lines(layer, unit),
                shape="ellipse",
                fixedsize="true",
                width=f"{(self.diameter if layer else inputs) / 72:.2f}",
                height=f"{(self.height if layer else min(inputs, self.height)) / 72:.2f}",
                style="filled,dashed" if off else "filled",
                color=look.LINE if off else look.INK,
                fillcolor=look.HIGHLIGHT if chosen else OFF_FILL if off else self._shade(layer, unit),
                penwidth="3" if chosen else "1.3",
            )
            if self.labelled and flow is not None and flow.bias is not None:
                offset = (self.diameter / 2 + 34) * (1 if y > 0 else -1)
                self._parameter(f"b{layer}_{unit}", x, y + offset, flow.bias[unit], flow.delta[0, unit])

    def _shade(self, layer: int, unit: int) -> str:
        size = abs(self.layers[layer - 1].delta[0, unit]) if layer else 0
        if self.shades is None or not 0 < size < np.inf:
            return look.PAPER
        depth = np.interp(np.log10(size), self.shades, (0, 1))
        return f"#FF{round(255 - 55 * depth):02X}{round(255 - 105 * depth):02X}"

    def _add_weights(self, before: Column, column: Column) -> None:
        flow = self.layers[column.layer - 1]
        pairs = [(i, j) for i in before.units for j in column.units if i is not None and j is not None]
        largest = max(abs(flow.weight[j, i]) for i, j in pairs)
        # This far along, the wires are evenly spaced, so no two of their labels overlap.
        left, right = len(before.units), len(column.units)
        along = 1 / (right + 1) if left >= right else left / (left + 1)
        for i, j in pairs:
            weight, back = flow.weight[j, i], self.picked == (before.layer, i)
            off = self._is_off(before.layer, i) or self._is_off(column.layer, j)
            share = abs(weight) / largest if 0 < largest < np.inf else 0
            self.graph.edge(
                f"unit{before.layer}_{i}",
                f"unit{column.layer}_{j}",
                color=OFF_WIRE if off else look.BACKWARD if back else look.LINE,
                dir="back" if back else "forward" if self.labelled else "none",
                style="dashed" if weight < 0 else "solid",
                penwidth=f"{0.7 + share * (3.3 if self.labelled or back else 2):.1f}",
                arrowsize="0.9",
            )
            if self.labelled:
                start, end = np.array(self.places[before.layer, i]), np.array(self.places[column.layer, j])
                # Nine labels in one stack would hide their wires, so every other one goes to the far end.
                x, y = start + (1 - along if left == right == 3 and (i + j) % 2 else along) * (end - start)
                self._parameter(f"w{column.layer}_{j}_{i}", x, y, weight, flow.delta[0, j] * flow.x[0, i])

    def add_loss(self, error: float, name: str, d: Any) -> None:
        last, outputs = len(self.layers), self.values[-1].size
        self.has_targets = bool(d.size == outputs)
        units = [unit for unit in self.columns[-1].units if unit is not None]
        x = (len(self.columns) - 1) * self.across + self.diameter / 2
        heading = f" {self.letters.loss} = {name.replace('_', ' ') if name.isidentifier() else 'loss'} "
        rows = [(heading, look.INK, look.RESULT), (look.number(error), look.VALUE, look.PAPER)]
        if self.target is not None and not self.has_targets:
            rows.append((f"target: {self._name(last, self.target)}", look.FAINT, look.PAPER))
        self._card("loss", x + 190 + look.width(heading, look.LARGE - 2) / 2, 0, *rows)
        for unit in units:
            start = f"unit{last}_{unit}"
            if self.has_targets:
                start = f"target{unit}"
                target = f"{self.letters.target}{look.subscript(unit + 1)} = {look.number(d.flat[unit])} "
                place = x + 10 + look.width(target, self.size) / 2, self.places[last, unit][1]
                self._text(start, *place, [(target, look.INK)])
            self.graph.edge(start, "loss", penwidth="1.2", tailport="e", headport="w", arrowsize="0.7")

    def _worked_delta(self) -> list[str]:
        """The δ-recursion for the unit that is picked out."""
        if self.picked is None:
            return []
        layer, unit = self.picked
        flow, index = self.layers[layer - 1], _index(layer, unit)
        delta, slope = flow.delta[0, unit], flow.slope[0, unit]
        u = self.letters.before + index
        plain = [f" δ{index} = ∂{self.letters.loss}/∂{u} = {look.number(delta)} "]
        if layer == len(self.layers):
            return plain
        weights, deltas = self.layers[layer].weight[:, unit], self.layers[layer].delta[0]
        if not np.isclose(weights @ deltas * slope, delta, rtol=1e-3, atol=0):  # As with a softmax.
            return plain
        terms = " + ".join(f"{look.factor(w)} × {look.factor(g)}" for w, g in zip(weights, deltas))
        total = f"[{terms}]" if len(weights) <= 3 else look.factor(weights @ deltas)
        sign = SIGNS.get(flow.activation, flow.activation)
        derivative = "1" if sign == "identity" else f"{sign if len(sign) <= LONGEST_SIGN else 'f'}′({u})"
        return [f" δ{index} = (Σ w·δ) × {derivative} = {total} × {look.factor(slope)} ≈ {look.number(delta)} "]

    def finish(self, which: str) -> str:
        u, error = self.letters.before, self.letters.loss
        keys = [("activation", look.VALUE, look.PAPER)]
        keys += [(f"δ = ∂{error}/∂(weighted sum {u})", look.GRADIENT, look.GRADIENT_FILL)]
        part = "this layer's share of " * any(layer.shared for layer in self.layers)
        keys += [(f"∇ = {part}∂{error}/∂w = δ × input", look.GRADIENT, look.GRADIENT_FILL)] * self.labelled
        keys += [(f"switched off: f′({u}) = 0", look.INK, OFF_FILL)] * any(self._is_off(*unit) for unit in self.places)
        notes = ["thickness = |w|", "dashed = negative w", *["darker = larger |δ|"] * bool(self.shades)]
        hidden = [place for place in self.places if 0 < place[0] < len(self.layers)]
        names = [f"{self._name(n, j)} = layer {n}, unit {j + 1}" for n, j in hidden[:2][-1:]]
        names += [f"{self.letters.target} = target" * self.has_targets, which]
        lines = [";   ".join(filter(None, line)) for line in (names, notes)]
        self.graph.attr(label=look.legend(keys, filter(None, lines), self._worked_delta()))
        return str(self.graph.source)
