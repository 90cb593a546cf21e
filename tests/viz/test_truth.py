"""Whatever an explanation says is true, however the graph is folded."""

import contextlib
import os
import re
from collections import Counter

import numpy as np
import pytest
from viz_audit import Audit
from viz_readback import cards, evaluate

import autograd_mini as ag
import nn
from autograd_mini.viz.reading import Reader
from autograd_mini.viz.steps import numbers

GRAPHS = int(os.environ.get("TRUTH_GRAPHS", "120"))


def random_graph(rng):
    """A few loops over shared weights, whose states are used again later. Also the tensors to ask about."""
    shape = [(), (), (2,), (3,), (2, 2), (1, 2), (5, 2)][rng.integers(7)]
    weights = [ag.Tensor(rng.normal(size=shape[-1:] * 2)) for _ in range(2)]
    biases = [ag.Tensor(rng.normal(size=shape[-1:])) for _ in range(2)]
    layer = nn.Linear(2, 2, seed=0)

    def pick(options):
        return options[rng.integers(len(options))]

    def affine(h, w, b):
        return h * w + b if not shape else w @ h + b if len(shape) == 1 else h @ w + b

    steps = [
        lambda h, g, w, b: (ag.tanh(affine(h, w, b)), g),
        lambda h, g, w, b: (ag.sigmoid(affine(h, w, b) - g), h),
        lambda h, g, w, b: (ag.sin(h * h) + g / 2, ag.tanh(g * b)),
        lambda h, g, w, b: (ag.relu(h - b) / (1 + g**2), g),
        lambda h, g, w, b: (ag.tanh(h + ag.Tensor(rng.normal(size=shape))), g),
        lambda h, g, w, b: (ag.cos(h * (g * b).sum()), g),
        lambda h, g, w, b: (ag.tanh(layer(h) if shape[1:] else -h), g),
    ]
    h, g = (ag.Tensor(rng.normal(size=shape)) for _ in range(2))
    asked, kept, loss = [h, *weights, *biases], [], 0
    for _ in range(rng.integers(1, 4)):
        step, w, b = pick(steps), pick(weights), pick(biases)
        scoped, named, fate = rng.random() < 0.25, rng.random() < 0.3, pick(["lost", "added", "kept"])
        for _ in range(pick([1, 2, 3, 7, 12])):
            with ag.scope(f"part {len(asked)}") if scoped else contextlib.nullcontext():
                h, g = step(h, g, w, b)
                if fate == "added":
                    loss = loss + (h**2).sum()
            kept += [h] * (fate == "kept")
            asked.append(h.named(f"h{len(asked)}") if named else h)
    result = sum(kept, h * g)
    return (result + loss if rng.random() < 0.2 else result.sum() + loss).named("L"), asked


def explained(_result, _wrt, **options):
    """The text, in which no variable of a test gives a name."""
    return str(ag.explain(_result, _wrt, digits=12, **options))


def test_every_equation_and_count_agrees_with_the_tape():
    seen = Counter()
    for seed in range(GRAPHS):
        rng = np.random.default_rng(seed)
        result, asked = random_graph(rng)
        whole = Reader(result, {}, None, gradients=False)
        audit = Audit(result.node, {card.name: x for card, x in zip(whole.cards, whole.subjects)})
        wrt = asked[rng.integers(len(asked))]
        wrt = wrt if wrt.node in audit.grads and seed % 2 else None
        limit = int(rng.choice([8, 10, 14, 20, 30, 60]))
        try:
            audit.check(explained(result, wrt, max_cards=limit))
            assert audit.cards <= limit
            for card in Reader(result, {}, limit, gradients=False).cards:
                uses = sum(node.parents.count(audit.nodes.get(card.name)) for node in audit.tape)
                assert card.times_used == uses
        except Exception as error:
            error.add_note(f"Seed {seed}")
            raise
        seen += audit.seen
    kinds = "rule", "chain rule", "one exit", "several exits", "many exits", "repeat", "fold", "paths", "inputs pooled"
    assert min(seen[kind] for kind in kinds) >= 5, seen


def loop(adds_loss):
    W, b, h, L = ag.Tensor(0.9 * np.eye(2), "W"), ag.Tensor([0.1, 0.2], "b"), ag.Tensor([1.0, 2.0]), 0
    for _ in range(20):
        h = ag.tanh(W @ h + b)
        L = L + (h**2).sum() if adds_loss else h.sum()
    return L


@pytest.mark.parametrize("limit", [8, 20, None])
def test_a_weight_in_a_folded_loop_is_used_at_every_turn(limit):
    (weight,) = [card for card in Reader(loop(False), {}, limit).cards if card.name == "W"]
    assert weight.times_used == 20


def test_a_fold_with_two_exits_names_both():
    result = loop(True)
    text = explained(result, None, max_cards=20)
    assert "∇W so far = so far + (shares of 18 uses, through v₁₁₂ and v₁₁₅) = " in text
    assert re.search(r"v₁₁₅ = \(6 ops  × 18\) = \S+;  also v₁₁₂ = \[", text)
    assert cards(ag.draw(result, max_cards=20))["6 ops  × 18"][1:3] == ["ends with v₁₁₅", "also gives v₁₁₂"]


def test_a_nan_that_leaves_a_fold_by_a_side_door_starts_in_the_fold():
    x = ag.Tensor(-1.0)
    with np.errstate(invalid="ignore"), ag.scope("block"):
        side, main = ag.log(x), x
        for _ in range(10):
            main = ag.sin(main)
    shown = cards(ag.draw(side + main, max_cards=8))
    assert [name for name, lines in shown.items() if "▲ NaN starts here" in lines] == ["block"]


def on_paper(array):
    """A small array as the matrix that LaTeX shows."""
    if not np.ndim(array):
        return array
    return np.reshape(np.asarray(array), (numbers(array).latex.count(r"\\") + 1, -1))


def tied(model, x, v):
    return nn.squared_error(model(x), x) + (model.layers[0].weight @ model.layers[0].bias).sum()


@pytest.mark.parametrize("rows", [1, 2, 3])
@pytest.mark.parametrize(
    "f",
    [
        lambda model, x, v: nn.squared_error(model(x), x),
        tied,
        lambda model, x, v: ag.tanh(x - x.sum(axis=0) * v).sum() + ag.tanh(x.T + x.sum(axis=1)).sum(),
        lambda model, x, v: ag.tanh(x * v + v).sum(),
        lambda model, x, v: (ag.maximum(x, 2 * v) / ag.exp(v)).sum() + v @ v,
        lambda model, x, v: ag.tanh(ag.linear(v, model.layers[0].weight, model.layers[0].bias)).sum(),
        lambda model, x, v: ag.tanh(x @ v).sum() + ag.tanh(v @ model.layers[0].weight).sum(),
    ],
)
def test_the_shapes_in_each_equation_agree_on_paper(f, rows):
    rng = np.random.default_rng(0)
    x, v = ag.Tensor(rng.normal(size=(rows, 2)), "x"), ag.Tensor(rng.normal(size=2), "v")
    picture = Reader(f(nn.MLP([2, 2], seed=0), x, v), {}, None).picture
    names = {card.name: on_paper(card.value) for card in picture.cards}
    names |= {card.gradient_name: on_paper(card.gradient) for card in picture.cards}
    equations = [(card.formula, card.value) for card in picture.cards if card.formula]
    equations += [(wire.formula, wire.share) for wire in picture.wires if not wire.spread]
    equations = [(formula, array) for formula, array in equations if "spread(" not in formula.text]
    for formula, array in equations:
        value, shown = evaluate(formula.text, names), on_paper(array)
        assert value.shape == np.shape(shown) or value.size == np.size(shown) == 1, formula.text
        np.testing.assert_allclose(value.ravel(), np.ravel(shown), err_msg=formula.text)


def test_a_bias_is_a_row_beside_rows_and_keeps_its_shape_for_programs():
    explanation = ag.explain(nn.squared_error(nn.MLP([2, 2], seed=0)([0.8, 0.5]), [1, 0]))
    assert "u₁ = x W₁ᵀ + b₁" in str(explanation) and r"\begin{bmatrix}0 & 0\end{bmatrix}" in explanation.latex()
    for gradient in (explanation.gradients["b₁"], explanation.steps[-1].share, explanation.steps[-1].total):
        assert (type(gradient), gradient.shape) == (np.ndarray, (2,))


def test_one_number_is_never_said_to_equal_an_array():
    v = ag.Tensor([1.0, 2.0])
    assert ag.explain(v.sum()).steps[0].text == "∇v = 1 in each element = [1, 1]"
