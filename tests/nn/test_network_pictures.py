import itertools
import re
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from viz_readback import cards, nodes, number, text_boxes

import autograd_mini as ag
import nn


def batch(inputs, outputs, rows=32):
    rng = np.random.default_rng(1)
    return rng.normal(size=(rows, inputs)), rng.random((rows, outputs))


def close(text, value):
    return number(text.split()[-1]) == pytest.approx(value, rel=5e-3)


def test_the_diagram_has_the_engines_numbers():
    model, (x, d) = nn.MLP([2, 3, 2], "sigmoid", "sigmoid", seed=0), batch(2, 2)
    drawing = nn.draw_network(model, x, d, nn.squared_error, sample=5, highlight=(1, 2))
    assert not any(p.grad.any() for p in model.parameters())
    traces = model.trace(x[5])
    loss = nn.squared_error(traces[-1].z, d[5])
    loss.backward()
    shown = nodes(drawing, "")
    for n, (layer, trace) in enumerate(zip(model.layers, traces), 1):
        for (j, i), weight in np.ndenumerate(layer.weight.data):
            _, value, delta = shown[f"unit{n}_{j}"]
            assert close(value, trace.z.data[0, j]) and close(delta, trace.u.grad[0, j])
            assert close(shown[f"w{n}_{j}_{i}"][0], weight) and close(
                shown[f"w{n}_{j}_{i}"][1], layer.weight.grad[j, i]
            )
            assert close(shown[f"b{n}_{j}"][1], layer.bias.grad[j])
    assert close(shown["loss"][1], loss.data)
    (caption,) = [line for line in shown["graph0"] if line.startswith("δ₁,₂ = (Σ w·δ) × σ′(u₁,₂) = ")]
    assert close(caption, traces[0].u.grad[0, 1])


def test_wide_layers_and_deep_middles_are_elided():
    model = nn.MLP([784, 128, 10], "relu", seed=0)
    x, labels = batch(784, 1)[0], np.arange(32) % 10
    shown = nodes(nn.draw_network(model, x, labels, nn.softmax_cross_entropy, sample=2, highlight=(1, 50)), "")
    assert shown["gap0"] == ["⋮", "779 more"] and shown["unit1_49"][0] == "z₁,₅₀" and shown["loss"][2] == "target: y₃"
    deep = nodes(nn.draw_network(nn.MLP([2] * 31, seed=0), *batch(2, 2), nn.squared_error, highlight=None), "")
    assert deep["layers3"] == ["…", "23", "more"] and deep["title27"] == ["layer 27 (tanh)"]


@pytest.mark.parametrize("target", [7, np.eye(10)[7]])
def test_the_targets_unit_is_drawn_and_every_gap_is_counted(target):
    shown = nodes(nn.draw_network(nn.MLP([4, 8, 10], seed=1), np.ones(4), target, nn.softmax_cross_entropy), "")
    assert shown["unit2_7"][0] == "y₈"
    assert [lines[1] for name, lines in shown.items() if name.startswith("gap2")] == ["4 more", "1 more"]


def test_labels_leave_room_for_the_wires_and_units_that_are_off_are_grey():
    model, x = nn.MLP([2, 3, 3, 2], "relu", seed=1), [0.8, 0.5]
    source = nn.draw_network(model, x, 1, nn.softmax_cross_entropy).source
    places = np.array(re.findall(r'id=w2_\w+ pos="(\S+),(\S+)!"', source), float)
    assert len(places) == 9 and all(np.abs(a - b).max() > 110 for a, b in itertools.combinations(places, 2))
    off = {f"{n}_{j}" for n, trace in enumerate(model.trace(x)[:2], 1) for j in np.flatnonzero(trace.u <= 0)}
    assert off == set(re.findall(r"id=unit(\w+) .*filled,dashed", source)) and "switched off" in source


def test_a_name_means_one_thing_in_both_kinds_of_picture():
    model, x, d = nn.MLP([2, 2, 2, 2], seed=0), [0.8, 0.5], [1, 0]
    shown = nodes(nn.draw_network(model, x, d, nn.squared_error), "")
    layers = cards(ag.draw(nn.squared_error(model(x), d)))
    assert {lines[0] for name, lines in shown.items() if name.startswith("unit")}.isdisjoint(layers)
    assert shown["unit2_0"][:2] == ["z₂,₁", layers["z₂"][1]]
    assert any(line.startswith("z₁,₂ = layer 1, unit 2") for line in shown["graph0"])


@pytest.mark.parametrize(
    "name", ["leaky_relu", "my_very_long_scaled_hyperbolic_tangent", "ScaledHyperbolicTangentOfLeCun"]
)
@pytest.mark.parametrize("sizes", [[4] * 8, [1, 1, 1]])
def test_long_activation_names_fit_over_their_columns(name, sizes):
    f = ag.primitive(np.tanh, lambda g, out, x: g * (1 - out**2), name=name, elementwise=True)
    model = nn.Sequential(*[part for n in sizes[1:] for part in (nn.Linear(n, n, seed=0), f)])
    drawing = nn.draw_network(model, np.ones(sizes[0]), np.zeros(sizes[0]), nn.squared_error)
    titles = [box for title, box in text_boxes(drawing).items() if title.startswith("title")]
    assert len(titles) == len(sizes) and all(a.right < b.left for a, b in itertools.pairwise(titles))
    assert name in "".join(nodes(drawing, "title")["title1"])


def test_one_share_of_a_shared_weights_gradient_is_called_a_share():
    cell = nn.Linear(2, 2, seed=0)

    def legend(model, loss=nn.squared_error):
        return nn.draw_network(model, [1, 2], [0, 1], loss).source

    assert "∇ = ∂E/∂w" in legend(cell)
    assert "share of ∂E/∂w" in legend(nn.Sequential(cell, ag.tanh, cell))
    assert "share of ∂E/∂w" in legend(cell, lambda y, d: nn.squared_error(y, d) + nn.l2_penalty(cell, 0.1))


def test_a_sequential_with_dropout_and_a_frozen_layer_under_no_grad():
    model = nn.Sequential(nn.Linear(2, 2, bias=False, seed=0), ag.relu, nn.Dropout(seed=0), nn.Linear(2, 1, seed=1))
    model[0].weight.requires_grad = False
    with ag.no_grad():
        first, second = (nn.draw_network(model, [1, 2], [0], nn.squared_error).source for _ in range(2))
    assert first == second and "hidden (relu)" in first and model[2].training


class Residual(nn.Module):
    def __init__(self):
        self.first, self.second = nn.Linear(2, 2, seed=0), nn.Linear(2, 2, seed=1)

    def forward(self, x):
        h = ag.tanh(self.first(x))
        return self.second(h) + h


def test_mistakes_name_the_fix():
    model, (x, d) = nn.MLP([2, 2, 2], seed=0), batch(2, 2)
    mistakes = {"sample": (32, "no sample 32"), "highlight": ((1, 3), "counted from 1"), "max_units": (500, "2 to 32")}
    for option, (value, message) in mistakes.items():
        with pytest.raises(ValueError, match=message):
            nn.draw_network(model, x, d, nn.squared_error, **{option: value})
    with pytest.raises(ValueError, match="one target for each row"):
        nn.draw_network(model, x, d[:3], nn.squared_error)
    with pytest.raises(ValueError, match=r"use ag\.draw"):
        nn.draw_network(Residual(), x, d, nn.squared_error)
    with pytest.raises(ValueError, match=r"no nn\.Linear"):
        nn.gradient_flow(nn.Sequential(ag.tanh), x, d, nn.squared_error)
    with pytest.raises(TypeError, match=r"nn\.squared_error"):
        nn.draw_network(model, x, d, "mse")
    for result in (nn.History([1.0]), nn.gradient_flow(model, x, d, nn.squared_error)):
        with pytest.raises(TypeError, match="savefig"):
            result.plot("a.png")
    with pytest.raises(ValueError, match="one number"):
        nn.gradient_flow(model, x, d, lambda y, d: nn.squared_error(y, d, reduction="none"))


def test_the_norms_are_those_of_the_tapes_deltas():
    model, (x, d) = nn.MLP([3, 5, 4, 2], seed=0), batch(3, 2)
    flow = nn.gradient_flow(model, x, d, nn.squared_error)
    traces = model.trace(x)
    nn.squared_error(traces[-1].z, d).backward()
    assert flow.norms == pytest.approx([np.linalg.norm(trace.u.grad) for trace in traces])
    assert nn.gradient_flow(Residual(), *batch(2, 2), nn.squared_error).names == ["first", "second"]


@pytest.mark.parametrize(
    ("activation", "scale", "bias", "verdict"),
    [
        ("tanh", 1, 0, "healthy"),
        ("relu", 1, 0, "healthy"),
        ("sigmoid", 1, 0, "vanishing"),
        ("identity", 4, 0, "exploding"),
        ("identity", 1e60, 0, "exploding"),
        ("relu", 1, -100, "dead units"),
    ],
)
def test_verdicts(activation, scale, bias, verdict):
    model = nn.MLP([32] * 8, activation, seed=0)
    for layer in model.layers:
        layer.weight.data *= scale
    model.layers[2].bias.data += bias
    flow = nn.gradient_flow(model, *batch(32, 32, rows=128), nn.squared_error)
    assert flow.verdict == verdict and str(flow).splitlines()[-1].startswith(verdict)
    ax = flow.plot(Figure().subplots())
    assert verdict in ax.get_title() and len(ax.lines[0].get_ydata()) == 7


def test_a_layer_that_the_gradient_goes_round_is_named():
    class Block(Residual):
        def forward(self, x):
            return x + self.second(ag.tanh(self.first(x)))

    model = nn.Sequential(nn.Linear(2, 2, seed=0), Block(), nn.Linear(2, 2, seed=2))
    model[1].second.weight.data *= 0
    message = nn.gradient_flow(model, *batch(2, 2), nn.squared_error).message
    assert "δ is 0 at layer 2 / first" in message and "Every layer" not in message


def test_the_plot_shows_which_layer_died():
    model = nn.MLP([8] * 6, "relu", seed=0)
    model.layers[2].bias.data -= 50
    ax = nn.gradient_flow(model, *batch(8, 8), nn.squared_error).plot(Figure().subplots())
    assert ax.get_title().endswith("dead units in layer 3")
    assert [text.get_position()[0] for text in ax.texts if "dead" in text.get_text()] == [3, 4]


@pytest.mark.parametrize(
    ("activation", "advice"), [(ag.sigmoid, "relu or tanh"), (ag.tanh, "relu"), (ag.relu, "larger")]
)
def test_a_reused_layer_has_step_numbers_and_the_advice_fits_the_activation(activation, advice):
    cell = nn.Linear(4, 4, seed=0)
    cell.weight.data *= 0.1
    cell.bias.data += 1
    flow = nn.gradient_flow(nn.Sequential(*[cell, activation] * 5), *batch(4, 4), nn.squared_error)
    assert flow.names == [f"layer 1 (step {t})" for t in range(1, 6)]
    assert re.search(f"Try {advice}(,| initial)", flow.message)


def test_the_learning_curves():
    ax = nn.History([1.0, 0.1, 0.001], [1.0, 0.2, 0.3]).plot(Figure().subplots())
    assert [list(line.get_ydata()) for line in ax.lines] == [[1.0, 0.1, 0.001], [1.0, 0.2, 0.3]]
    assert list(ax.lines[0].get_xdata()) == [1, 2, 3] and ax.get_yscale() == "log"
    assert nn.History([1.0, 0.0]).plot(Figure().subplots()).get_yscale() == "linear"


def test_without_matplotlib_plot_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        nn.History([1.0]).plot()
