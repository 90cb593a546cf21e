"""What the library adds to the tape is not shown, and the gradients are still the engine's."""

import functools

import numpy as np
import pytest
from viz_readback import cards, evaluate

import autograd_mini as ag
import nn

LABELS = np.array([False, True, True])


@pytest.mark.parametrize(("logit", "dtype"), [(5, np.float32), (20, np.float64), (40, np.float64), (900, np.float64)])
def test_a_saturated_log_is_one_step_from_the_logits(logit, dtype):
    z = ag.Tensor(logit, dtype=dtype)
    y = ag.log(1 - ag.sigmoid(z))
    explanation = ag.explain(y, z)
    (step,) = explanation.steps
    y.backward()
    assert (step.rule, step.local, explanation.path_count) == ("−σ(z)", z.grad, 1)
    assert "y: computed from the logits z" in str(explanation)
    assert cards(ag.draw(y))["y"][:2] == ["y = log(1 − σ(z))", "computed from the logits z"]


@pytest.mark.parametrize(
    "f",
    [
        lambda z: ag.log(ag.sigmoid(z)),
        lambda z: ag.log2(1 - ag.sigmoid(z)),
        lambda z: ag.log10(-ag.sigmoid(z) + 1),
        lambda z: ag.log1p(-ag.sigmoid(z)),
        lambda z: ag.log(ag.softmax(z)),
    ],
)
def test_the_rule_of_a_saturated_log_gives_the_engines_numbers(f):
    z, weights = ag.Tensor([40.0, 0.5, -400.0]), np.array([1.0, 2.0, 3.0])
    h = f(z)
    y = h @ weights
    step = ag.explain(y).steps[-1]
    y.backward()
    np.testing.assert_allclose(evaluate(step.rule, {"z": z.data, "∇h": weights}), z.grad, atol=1e-12)


@pytest.mark.parametrize(
    "f",
    [
        lambda z, p: ag.log(1 - p[0]) * z[1],
        lambda z, p: ag.log(ag.softmax(z)[2]) + ag.log(1 - ag.softmax(z)[0]),
        lambda z, p: ag.log(ag.where(LABELS, p, 1 - p)),
        lambda z, p: ag.log(ag.stack([p, ag.sigmoid(p), ag.sigmoid(2 * z)]).T),
        lambda z, p: ag.log(functools.reduce(lambda q, _: ag.where(LABELS, q, 1 - q), range(12), p)),
        lambda z, p: ag.log(p) + ag.log(1 - p) + p * p,
        lambda z, p: ag.log(ag.sigmoid(-ag.log(1 - p))),
        lambda z, p: ag.log(ag.where(LABELS, p.detach(), p)),
        lambda z, p: ag.where(LABELS, ag.log(ag.softmax(ag.where(LABELS, z, -np.inf))), 0.0),
        lambda z, p: ag.gradients(ag.log(1 - p).sum(), [z])[0],
        lambda z, p: nn.binary_cross_entropy(p, ag.sigmoid(z / 50), sample_axis=0),
        lambda z, p: (-(LABELS * ag.log(p) + LABELS * ag.log(1 - p)) / 3).sum(),
    ],
)
def test_any_saturated_graph_keeps_the_engines_gradient(f):
    z = ag.Tensor([40.0, 0.5, -400.0])
    y = f(z, ag.sigmoid(z)).sum()
    explanation, before = ag.explain(y, z), ag.tape(y)
    y.backward()
    np.testing.assert_allclose(explanation.gradients["z"], z.grad, rtol=1e-12, atol=1e-15)
    assert ag.draw(y, max_cards=8).source and explanation.latex().isascii()
    assert [record.output for record in ag.tape(y)] == [record.output for record in before]


@pytest.mark.parametrize(
    ("loss", "squash", "target", "rule"),
    [
        (nn.binary_cross_entropy, ag.sigmoid, [[0, 1], [1, 0]], "(σ(u) − d)/2"),
        (nn.cross_entropy, ag.softmax, [1, 0], "(softmax(u) − d)/2"),
        (nn.cross_entropy, ag.softmax, [[0.5, 0.5], [1, 0]], "(softmax(u) − d)/2"),
    ],
)
@pytest.mark.parametrize("logit", [30.0, 900.0])
def test_a_saturated_loss_is_one_card(loss, squash, target, rule, logit):
    u = ag.Tensor([[logit, 0.0], [1.0, 2.0]])
    error = loss(squash(u), target)
    (step,) = ag.explain(error).steps
    error.backward()
    assert set(cards(ag.draw(error))) == {"u", "d", "error"} and step.rule == rule
    np.testing.assert_allclose(step.total, u.grad, rtol=1e-12)


def test_a_saturated_probability_is_explained_with_its_true_gradient():
    p = ag.sigmoid(ag.Tensor(40.0))
    y = ag.log(1 - p)
    explanation = ag.explain(y, p)
    assert explanation.steps[0].rule == "exp(−y)"
    assert "∂y/∂p = −2.35×10¹⁷" in str(explanation)


class Residual(nn.Module):
    def __init__(self):
        self.a = nn.Linear(2, 2, seed=0)

    def forward(self, x):
        return x + ag.tanh(self.a(x))


@pytest.mark.parametrize("make", [list, np.array, np.float32, lambda row: [row], lambda row: np.array([row, row])[1]])
def test_one_input_is_one_card(make):
    assert "y = x + z₁" in str(ag.explain(Residual()(make([1, 2]))))


def test_equal_values_from_different_inputs_stay_apart():
    model, first, second = Residual(), np.ones(2), np.ones(2)
    assert {"first", "second"} <= set(cards(ag.draw(model(first) + model(second))))
    assert {"x", "d"} <= set(cards(ag.draw(nn.squared_error(model([1, 2]), [1, 2]))))


def test_a_second_derivative_has_no_filler():
    x = ag.Tensor(2.0)
    (dy,) = ag.gradients(x**3, [x])
    assert str(ag.explain(dy)).startswith("Forward\n  x = 2\n  v₁ = x² = 2² = 4\n  dy = 3·v₁ = 3·4 = 12\n\n")
    y = ag.exp(x)
    (dy,) = ag.gradients(y, [x])
    assert [step.tensor for step in ag.explain(dy).steps] == ["y", "x"]
    assert "y = 1·x" in str(ag.explain((1 * x).named("y")))
