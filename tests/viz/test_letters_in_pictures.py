"""A lecturer's letters take the place of ours, and of nothing else."""

import re

import pytest
from viz_readback import cards, nodes

import autograd_mini as ag
import nn

BOOK = {"before": "z", "after": "a", "loss": "C", "target": "y"}


def loss():
    return nn.squared_error(nn.MLP([2, 2, 2], "relu", "sigmoid", seed=1)([0.8, 0.5]), [1, 0])


def network(**options):
    return nn.draw_network(nn.MLP([2, 3, 2], "relu", seed=1), [0.8, 0.5], [1, 0], nn.squared_error, **options)


@pytest.mark.parametrize(
    "show",
    [
        lambda: str(ag.explain(loss())),
        lambda: str(ag.explain(loss(), max_cards=8)),
        lambda: str(ag.explain(ag.Tensor(2.0) * 3)),
        lambda: "\n".join(nodes(ag.draw(loss()), "graph")["graph0"]),
        lambda: "\n".join(nodes(network(), "graph")["graph0"]),
        lambda: "\n".join(nodes(network(highlight=(2, 1)), "graph")["graph0"]),
    ],
)
def test_only_the_letters_change(show):
    ours, swaps = show(), dict(zip("uzEdy", "zaCyŷ"))
    with ag.set_letters(**BOOK):
        assert show() == re.sub(r"(?<![A-Za-z])[uzEdy](?![A-Za-z])", lambda letter: swaps[letter[0]], ours) != ours
    assert show() == ours


def test_the_users_own_names_stay():
    with ag.set_letters(**BOOK):
        u, d = ag.Tensor([[1.0, 2.0]]), ag.Tensor([[0.0, 1.0]])
        E = nn.squared_error(u, d)
        assert {"u", "d", "E"} <= set(cards(ag.draw(E)))


def test_an_explanation_keeps_the_letters_that_it_was_made_with(tmp_path):
    with ag.set_letters(before="net", after="out"):
        explanation = ag.explain(loss())
    assert "δ₁ = ∇out₁ ⊙" in str(explanation) and explanation.latex().isascii()
    assert "δ = ∇net" in explanation.save(tmp_path / "a.dot").read_text(encoding="utf-8")


def test_unnamed_results_make_way_for_a_lecturers_v():
    with ag.set_letters(before="v", after="y"):
        shown = cards(ag.draw((nn.MLP([2, 2], seed=0)(ag.Tensor([[1.0, 2.0]]) * 2) * 3).sum()))
    assert shown["v₁"][0] == "v₁ = t₂ W₁ᵀ + b₁"
