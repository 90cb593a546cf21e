import gc
import os
import re
import signal
import subprocess
import sys
import time
import weakref
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from viz_readback import SVG, cards, nodes, number

import autograd_mini as ag
import nn
from autograd_mini.viz import layout, look


def neuron():
    x, w, b = ag.Tensor(1.5, "x"), ag.Tensor(0.8, "w"), ag.Tensor(0.3, "b")
    return ag.tanh(w * x + b)


def mlp_loss(sizes, rows=1, activation="sigmoid"):
    rng, model = np.random.default_rng(1), nn.MLP(sizes, activation, "sigmoid", seed=0)
    return model, nn.squared_error(model(rng.random((rows, sizes[0]))), rng.random((rows, sizes[-1])))


def count_cards(drawing):
    return len(re.findall(r"\bid=card\d+", drawing.source))


def test_the_numbers_on_a_scalar_graph_are_the_engines():
    a, b = ag.Tensor(2.0), ag.Tensor(-0.37)
    c, d = a + b, b + 1
    e = c * d
    drawing = ag.draw(e)
    e.backward()
    shown = cards(drawing)
    for name, t in {"a": a, "b": b, "c": c, "d": d, "e": e}.items():
        _, value, gradient = shown[name]
        assert number(value) == pytest.approx(t.data, rel=5e-3)
        assert number(gradient.removeprefix("∇")) == pytest.approx(t.grad, rel=5e-3)
    assert shown["e"][0] == "e = c·d"
    assert sorted(nodes(drawing, "box").values()) == [["c", "× 1.63"], ["d", "× 0.63"], ["× 1"], ["× 1"], ["× 1"]]


def test_a_small_network_reads_like_the_textbook():
    model, loss = mlp_loss([2, 2, 2])
    drawing = ag.draw(loss)
    loss.backward()
    shown = cards(drawing)
    assert set(shown) == {"x", "W₁", "b₁", "u₁", "z₁", "W₂", "b₂", "u₂", "z₂", "d", "loss"}
    assert shown["u₁"][0] == "u₁ = x W₁ᵀ + b₁" and "δ₁ = ∇z₁ ⊙ z₁ ⊙ (1 − z₁)" in shown["u₁"]
    _, *values, rule, g1, g2, g3, g4 = shown["W₁"]
    assert rule == "∇W₁ = δ₁ᵀ x"
    np.testing.assert_allclose(list(map(number, values)), model.layers[0].weight.data.ravel(), rtol=5e-3)
    np.testing.assert_allclose(list(map(number, (g1, g2, g3, g4))), model.layers[0].weight.grad.ravel(), rtol=5e-3)
    assert list(nodes(drawing, "node").values()) == [["layer 1"], ["layer 2"]]


def test_large_tensors_are_shown_by_shape_and_norm():
    model, loss = mlp_loss([784, 128, 10], rows=32)
    _, shape, _, _, gradient = cards(ag.draw(loss))["W₁"]
    loss.backward()
    assert shape == "128×784"
    assert number(gradient.split(" = ")[1]) == pytest.approx(np.linalg.norm(model.layers[0].weight.grad), rel=5e-3)


def test_a_vanishing_gradient_keeps_its_digits():
    model, loss = mlp_loss([4] * 11, rows=8)
    drawing = ag.draw(loss)
    loss.backward()
    (line,) = [line for line in cards(drawing)["layer 1"] if line.startswith("‖∇W₁‖")]
    true = np.linalg.norm(model.layers[0].weight.grad)
    assert true < 1e-6 and number(line.split(" = ")[1]) == pytest.approx(true, rel=5e-3)
    assert "Folded 10 modules" in drawing.source and "log scale" in drawing.source


@given(st.floats(allow_nan=False, min_value=-1e308, max_value=1e308))
@settings(derandomize=True, database=None)
def test_numbers_have_three_significant_digits(x):
    assert number(look.number(x)) == pytest.approx(x, rel=5.1e-3, abs=0)


def test_a_norm_neither_underflows_nor_overflows():
    assert look.norm([3e-200, 4e-200]) == pytest.approx(5e-200, abs=0)
    assert look.norm(np.float32([3e30, 4e30])) == pytest.approx(5e30)


def test_a_square_has_two_wires():
    x = ag.Tensor(3.0)
    assert list(nodes(ag.draw(x * x), "box").values()) == [["x", "× 3"]] * 2


def test_wires_inside_scopes_all_run_one_way():
    w, u, h = ag.Tensor(0.5), ag.Tensor(1.0), ag.Tensor(0.1)
    for t, x in enumerate([1.0, 0.5, -1.0]):
        with ag.scope(f"t={t + 1}"):
            h = ag.tanh(w * h + u * x)
    drawing = ag.draw(h)
    groups = ET.fromstring(drawing.svg()).iter(f"{SVG}g")
    places = {g.get("id"): float(text.get("x")) for g in groups for text in g.findall(f"{SVG}text")[:1]}
    edges = re.findall(r"(\w+) -> (\w+)", drawing.source)
    assert edges and all(places[tail] < places[head] for tail, head in edges)


def test_drawing_changes_nothing_and_shows_the_pass_that_ran():
    w = ag.Tensor([1.0, 2.0])
    y = (w * w).sum()
    before = ag.draw(y).source
    assert not w.grad.any() and w.name is None
    y.backward()
    nn.SGD([w], lr=0.1).step()
    with ag.no_grad():
        assert ag.draw(y).source == before
    assert w.grad.tolist() == [2, 4]


def test_options():
    y = neuron()
    w = ag.Tensor([1.0, 2.0], "p")
    assert "parameter" in ag.draw(w * 2, parameters=w).source
    assert "∇" not in ag.draw(y, gradients=False).source
    assert "parameter" in ag.draw(y).source and "parameter" not in ag.draw(y, parameters=[]).source
    v = ag.Tensor([1.0, 2.0])
    h = v * 3
    assert cards(ag.draw(h))["v"][-2:] == ["3", "3"] and "∂Σh/∂(this)" in ag.draw(h).source
    assert cards(ag.draw(h, grad=[1, -2]))["v"][-2:] == ["3", "−6"]


def test_a_leaf_a_constant_and_an_empty_tensor_can_be_drawn():
    x, empty = ag.Tensor(2.0), ag.Tensor(np.zeros((0, 3)))
    assert cards(ag.draw(x)) == {"x": ["x", "2", "∇ 1"]}
    assert cards(ag.draw(x.detach())) == {"y": ["y", "2"]}
    assert cards(ag.draw(empty.sum()))["empty"][1] == "0×3"


def test_a_second_derivative():
    x = ag.Tensor(0.5)
    (slope,) = ag.gradients(x**3, [x])
    assert cards(ag.draw(slope))["x"] == ["x", "0.5", "∇ 3"]


def marks(drawing):
    return {name: lines[-1] for name, lines in cards(drawing).items() if lines[-1][0] == "▲"}


def test_trouble_is_marked_only_where_it_starts():
    x = ag.Tensor(0.0)
    root = ag.sqrt(x * 2)
    square = root**2
    assert marks(ag.draw(square + 1)) == {"square": "▲ passes 0 to root", "root": "▲ ∇v₁ gets NaN here"}
    with np.errstate(invalid="ignore"):
        logarithm = ag.log(x - 1)
    shown = cards(ag.draw(logarithm * 2 + 1))
    assert [name for name, lines in shown.items() if "▲ NaN starts here" in lines] == ["logarithm"]


def test_an_unused_nan_does_not_reach_the_gradient():
    x = ag.Tensor(-4.0)
    with np.errstate(invalid="ignore"):
        y = ag.where(x > 0, ag.sqrt(x), 0.0)
    assert cards(ag.draw(y))["x"] == ["x", "−4", "∇ 0"]


def test_scopes_nest():
    x = ag.Tensor(1.0)
    with ag.scope("outer"):
        h = x * x
        with ag.scope("inner"):
            y = h * h
    assert sorted(nodes(ag.draw(y), "clust").values()) == [["inner"], ["outer"]]


def test_a_long_chain_is_folded_and_counted():
    x = ag.Tensor(1.0)
    y = x
    for _ in range(20_000):
        y = y + x
    shown = cards(ag.draw(y))
    (title,) = [name for name in shown if "×" in name]
    assert int(title.split("× ")[1].replace(",", "")) + len(shown) - 2 == 20_000
    assert shown["x"][2] == "∇ 20001"


def test_unnamed_steps_fold_into_the_formulas_of_named_results():
    w, b, x = ag.Tensor(0.8), ag.Tensor(0.3), ag.Tensor(1.5)
    h = ag.tanh(w * x + b)
    y = (h * w - b) ** 2 / 2
    drawing = ag.draw(y, max_cards=8)
    assert [lines[0] for lines in cards(drawing).values()][3:] == ["h = tanh(w·x + b)", "y = (h·w − b)²/2"]
    assert ["∂h/∂w", f"× {(1 - h.data**2) * 1.5:.3}"] in nodes(drawing, "box").values()


def test_thirty_layers_are_folded():
    drawing = ag.draw(mlp_loss([4] * 31)[1])
    assert "layer 4 … layer 27  × 24" in drawing.source and count_cards(drawing) == 10


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_folds_to_the_limit_and_keeps_its_gradients(seed):
    rng = np.random.default_rng(seed)
    tensors = [ag.Tensor(x, f"a{i}") for i, x in enumerate(rng.normal(size=rng.integers(1, 60)))]
    leaves, limit = list(tensors), int(rng.integers(8, 40))
    for i in range(rng.integers(1, 150)):
        with ag.scope(f"part {i // 7}" if seed % 2 else "all"):
            op = [ag.add, ag.subtract, lambda a, b: ag.tanh(a * b)][rng.integers(3) if seed % 3 else 2]
            tensors.append(op(tensors[-1], tensors[rng.integers(len(tensors))]))
    y = ag.stack(tensors).sum() if seed % 5 == 0 else tensors[-1]
    assert count_cards(ag.draw(y, max_cards=limit)) <= limit
    explanation = ag.explain(y, max_cards=limit)
    y.backward()
    for t in leaves:
        totals = [step.total for step in explanation.steps if step.tensor == t.name and step.complete]
        assert totals == [pytest.approx(t.grad)] * len(totals)
    middle = tensors[-len(tensors) // 4] if len(tensors) - len(leaves) > len(tensors) // 3 else y
    assert list(ag.explain(y, middle, max_cards=limit).gradients.values()) == [pytest.approx(middle.grad)]


def test_too_much_is_refused_before_any_backward_pass():
    op = ag.primitive(lambda x: x + 1, lambda g, out, x: pytest.fail("differentiated"), name="step")
    y = ag.Tensor(1.0)
    for _ in range(700):
        y = op(y)
    with pytest.raises(ValueError, match=r"701 cards, and at most 600.*max_cards"):
        ag.draw(y, max_cards=None)


def test_wires_that_are_too_long_to_lay_out_are_refused():
    w, h = ag.Tensor(0.9), ag.Tensor(1.0)
    for _ in range(200):
        h = ag.tanh(w * h)
    with pytest.raises(ValueError, match=r"too long to lay out.*max_cards"):
        ag.draw(h, max_cards=None)


def test_mistakes_name_the_fix(tmp_path):
    with pytest.raises(TypeError, match="Wrap the inputs"):
        ag.draw(np.ones(3))
    with pytest.raises(TypeError, match=r"nn\.draw_network"):
        ag.draw(nn.MLP([2, 2]))
    for show in (ag.draw, ag.explain):
        with pytest.raises(TypeError, match="gradients=False"):
            show(neuron(), grad=False)
    for parameters in (["w"], "w", 3):
        with pytest.raises(TypeError, match=r"parameters=\[w, b\]"):
            ag.draw(neuron(), parameters=parameters)
    with pytest.raises(ValueError, match="8 or more"):
        ag.draw(neuron(), max_cards=2)
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        ag.draw(neuron()).save(tmp_path / "graph.jpg")
    with pytest.raises(FileNotFoundError, match="no folder"):
        ag.draw(neuron()).save(tmp_path / "missing" / "graph.svg")
    with pytest.raises(RuntimeError, match="Graphviz could not"):
        ag.Drawing("digraph {").svg()


def test_a_drawing_and_an_explanation_keep_no_tensor_alive():
    gc.disable()
    try:
        x = ag.Tensor([1.0, 2.0])
        y = (x * x).sum()
        alive = [weakref.ref(x), weakref.ref(y)]
        kept = ag.draw(y), ag.explain(y), ag.explain(y, x)
        del x, y
        assert [ref() for ref in alive] == [None, None]
        assert kept[1].gradients["x"].tolist() == [2, 4]
    finally:
        gc.enable()


def test_every_format_is_written_in_silence(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("PATH", "")
    drawing = ag.draw(neuron())
    for suffix, start in {"svg": b"<svg", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}.items():
        assert drawing.save(tmp_path / f"neuron.{suffix}").read_bytes().startswith(start)
    assert capfd.readouterr() == ("", "")


def test_without_pygraphviz_dot_still_works(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    drawing = ag.draw(neuron())
    assert drawing.save(tmp_path / "a.dot").read_text(encoding="utf-8") == drawing.source
    assert "∂y/∂w" in str(ag.explain(neuron()))
    for picture, name in [(drawing, "a.svg"), (drawing, "a.png"), (ag.explain(neuron()), "a.html")]:
        with pytest.raises(ImportError, match="pip install 'pygraphviz"):
            picture.save(tmp_path / name)
        assert not (tmp_path / name).exists()


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for dot is a shell script")
def test_a_pygraphviz_that_cannot_load_gives_way_to_dot(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libX11.so.6: no such file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ImportError, match=r"libX11\.so\.6.*apt install"):
        ag.draw(neuron()).svg()
    (tmp_path / "dot").write_text('#!/bin/sh\necho "<svg>$1</svg>"')
    (tmp_path / "dot").chmod(0o755)
    assert ag.draw(neuron()).svg() == "<svg>-Tsvg</svg>\n"


def test_a_slow_layout_is_stopped(monkeypatch):
    monkeypatch.setattr(layout, "SECONDS", 0.001)
    with pytest.raises(TimeoutError, match="max_cards"):
        ag.draw(neuron()).svg()


@pytest.mark.skipif(os.name != "posix", reason="it sends a POSIX signal")
def test_ctrl_c_ends_a_layout(tmp_path):
    started = tmp_path / "started"
    endless = f"import os, time; open({str(started)!r}, 'w').write(str(os.getpid())); time.sleep(100)"
    (tmp_path / "pygraphviz.py").write_text(endless)
    script = (
        "import signal, autograd_mini as ag; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "ag.draw(ag.Tensor(1.0)).svg()"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stderr=subprocess.PIPE) as process:
        while not (started.exists() and started.read_text()):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
