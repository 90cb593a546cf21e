"""A layer that is made of several ops is one card, in every form of a picture."""

import copy
import gc
import pickle
import shutil
import subprocess
import weakref

import numpy as np
import pytest

import autograd_mini as ag
import nn
from autograd_mini.notation.spelling import spelt
from autograd_mini.viz import slides
from autograd_mini.viz.reading import Reader
from autograd_mini.viz.staging import Stage, State

X = np.random.default_rng(0).normal(size=(2, 3, 4))


class Everything(nn.Module):
    def __init__(self):
        self.embed, self.norm = nn.Embedding(5, 4, 0, seed=0), nn.LayerNorm(4)
        self.attention, self.batch = nn.MultiheadAttention(4, 2, 0.1, seed=0), nn.BatchNorm1d(3)
        self.gru, self.lstm = nn.GRU(4, 4, seed=0), nn.LSTM(4, 2, seed=0)

    def forward(self, symbols):
        x = self.norm(self.embed(symbols))
        y, (_, c) = self.lstm(self.gru(self.batch(x + self.attention(x, x, x, is_causal=True)[0]))[0])
        return y.sum() + c.sum()


def everything():
    return Everything()([[1, 2, 0], [4, 4, 3]])


def titles(result, limit=None, **options):
    return [card.title for card in Reader(result, {}, limit, **options).cards if card.title]


def test_each_layer_is_one_card_until_it_is_opened():
    result = everything()
    assert titles(result) == ["Embedding", "LayerNorm", "MultiheadAttention", "BatchNorm1d", "GRU", "LSTM"]
    assert titles(result, open_layers=True) == []
    closed, opened = ag.explain(result), ag.explain(result, open_layers=True, max_cards=None)
    assert len(opened.steps) > 3 * len(closed.steps) and closed.gradients.keys() == opened.gradients.keys()
    for name, gradient in closed.gradients.items():
        np.testing.assert_array_equal(gradient, opened.gradients[name])


def test_folding_does_not_close_an_open_layer_again():
    y = nn.LSTM(1, 2)(np.ones((1, 20, 1)))[0]
    assert "tanh(" in ag.draw(y, open_layers=True).source and "LSTM" not in titles(y, 30, open_layers=True)


def test_the_outermost_module_is_one_card_too():
    x = ag.Tensor(X)
    y = nn.LayerNorm(4)(x)
    assert "∇x = (ĝ − mean(ĝ) − x̂ ⊙ mean(ĝ ⊙ x̂))/σ" in ag.draw(y).source
    assert "ĝ" not in ag.draw(y, open_layers=True).source and "∇" not in ag.draw(y, gradients=False).source


@pytest.mark.parametrize("limit", [8, 12, 16, 24])
def test_folding_still_fits_and_keeps_the_rules_of_hidden_parameters(limit):
    assert len(Reader(everything(), {}, limit).cards) <= limit
    assert "∇Wₕ₇ = Σₜ δₜᵀ hₜ₋₁" in str(ag.explain(everything(), max_cards=16))


def test_a_letter_of_the_card_makes_way_for_the_users():
    h = nn.RNN(4, 2)(X)[0]
    assert "∇h′ₜ = ∇hₜ + δₜ₊₁ Wₕ" in str(ag.explain(h))


def test_a_card_says_what_held_when_the_layer_ran():
    layer = nn.BatchNorm1d(3)
    result = layer(ag.Tensor(X))
    layer.eval()
    assert "over the batch" in str(ag.explain(result))


def test_no_formula_is_claimed_for_a_cell_of_the_users():
    class Sine(nn.RNN):
        def cell(self, from_input, from_state, state):
            return (ag.sin(from_input + from_state),)

    assert titles(Sine(4, 2)(X)[0]) == []


def test_wrt_may_be_any_result_or_one_weight():
    layer = nn.RNN(4, 2, seed=0)
    y, h = layer(X)
    error = (y**2).sum() + h.sum()
    for wrt in (y, h, layer.weight_hh_l0):
        (gradient,) = ag.explain(error, wrt).gradients.values()
        np.testing.assert_allclose(gradient, ag.gradients(error, [wrt])[0].data)
    (one,) = ag.explain(error, layer.weight_hh_l0[0, 1]).gradients.values()
    assert one == pytest.approx(gradient[0, 1])


def test_a_layer_is_one_step_of_a_path():
    x = ag.Tensor(X)
    y, h = nn.GRU(4, 4, seed=0)(x)
    z, w = nn.MultiheadAttention(4, 2, seed=0)(y, y, x, is_causal=True, average_attn_weights=False)
    explanation = ag.explain((z**2).sum() + (w**2).sum() + h.sum(), x)
    routes = {tuple(name for name in path.names if name in "xyzwh") for path in explanation.paths}
    assert routes == {("z", "x"), ("z", "y", "x"), ("w", "y", "x"), ("h", "x")} and explanation.path_count == 4
    np.testing.assert_allclose(sum(path.share for path in explanation.paths), explanation.gradients["x"])
    text = str(explanation)  # The GRU's card shows h, so the rule for y has no wire of its own.
    assert text.index("share of ∇y = ∇Q W[:4] + ∇K W[4:8]") < text.index("Through GRU")


def test_the_scope_neither_keeps_the_tape_alive_nor_stops_copies():
    gc.disable()
    try:
        y = nn.LayerNorm(4)(ag.Tensor(X))
        assert pickle.loads(pickle.dumps(y.path)) == copy.deepcopy(y.path) == ("LayerNorm",)
        node = weakref.ref(y.node)
        del y
        assert node() is None
    finally:
        gc.enable()


def test_the_text_can_be_spelt_in_ascii_and_the_page_has_the_rules():
    explanation = ag.explain(everything(), quiz=True)
    assert "\\" not in spelt(str(explanation), "ascii")
    assert "∇Q = ∇S K/√2" in explanation.html()


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_the_tallest_cards_fit_on_a_slide(kind):
    y, state = kind(4, 2, 2, bidirectional=True)(X)
    picture = Reader(sum((part.sum() for part in (state if kind is nn.LSTM else [state])), y.sum()), {}, 100).picture
    (card,) = [card for card in picture.cards if card.title]
    assert f"card{card.number}" in Stage(slides.shortened(picture), slides.STAGE).view(State(), [card.number], [])[1]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="It needs pdflatex.")
def test_the_latex_compiles(tmp_path):
    stacked = nn.GRU(4, 2, 2, bidirectional=True)(ag.Tensor(X, "a_b"))[1]
    body = "".join(f"$${ag.explain(result).latex()}$$\n" for result in (everything(), stacked))
    document = f"\\documentclass{{article}}\\usepackage{{amsmath}}\\begin{{document}}\n{body}\\end{{document}}"
    (tmp_path / "layers.tex").write_text(document, encoding="utf-8")
    run = subprocess.run(["pdflatex", "-halt-on-error", "layers"], cwd=tmp_path, capture_output=True, timeout=60)
    assert run.returncode == 0, run.stdout[-800:]
