import re
import unicodedata

import numpy as np
import pytest

import autograd_mini as ag
import nn


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def number(text):
    """The value of a side of an equation that has only numbers."""
    text = re.sub(r"×10([⁻⁰¹²³⁴-⁹]+)", lambda m: "e" + unicodedata.normalize("NFKC", m[1]), text)
    return eval(text.translate(str.maketrans("−×·", "-**")))


def assert_sums_are_true(explanation):
    checked = 0
    for line in str(explanation).splitlines():
        sides = [side for side in line.split(":  ")[-1].split(" = ") if re.fullmatch(r"[\d.−+×·() ⁻⁰¹²³⁴-⁹]+", side)]
        for side in sides[:-1]:
            assert number(side) == pytest.approx(number(sides[-1]), rel=1e-6, abs=1e-9), line
            checked += 1
    return checked


def slope(f, w, index):
    nudge = np.zeros_like(w)
    nudge[index] = 1e-6
    return float(np.sum((f(ag.Tensor(w + nudge)) - f(ag.Tensor(w - nudge))).data)) / 2e-6


def recurrence(w):
    h = normal(3)
    for _ in range(4):
        h = ag.tanh(w @ h + 0.1)
    return (h**2).sum()


X = normal(2, 3, seed=1)
FUNCTIONS = {
    "a column": lambda w: (ag.sigmoid(w @ X[0]) ** 2).sum(),
    "a batch on the left": lambda w: ag.tanh(X @ w).mean(),
    "a transpose": lambda w: ag.relu(X @ w.T + 1).sum(),
    "a stack of batches": lambda w: ag.sin(normal(2, 2, 3) @ w).sum(),
    "shared": recurrence,
    "twice in one product": lambda w: ((w @ w) ** 2).sum(),
    "twice in one op": lambda w: (w * w).sum(),
    "a penalty": lambda w: ag.tanh(w @ X[0]).sum() + 0.1 * (w**2).sum(),
    "softmax": lambda w: -ag.log(ag.softmax(w @ X[0])[2]),
    "a loss": lambda w: nn.softmax_cross_entropy(X @ w, [0, 2]),
    "read by index": lambda w: w[0, 1] * w[0][1] + w[1, 1],
    "broadcast": lambda w: ag.exp(w[0] * X).sum(),
    "joined": lambda w: (ag.concatenate([w, 2 * w]) ** 3).sum(),
    "chosen": lambda w: ag.where(w < 0, w**2, 3 * w).sum(),
    "a bias that is a number": lambda w: ag.linear(X, w, 0.5).prod(),
    "a result of several elements": lambda w: ag.tanh(X @ w),
}


@pytest.mark.parametrize("max_cards", [8, 100])
@pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_bare_matrix_agrees_with_finite_differences(f, max_cards):
    W = ag.Tensor(normal(3, 3))
    explanation = ag.explain(f(W), wrt=W[0, 1], digits=12, max_cards=max_cards)
    true = pytest.approx(slope(f, normal(3, 3), (0, 1)), rel=1e-5)
    assert explanation.gradients == {"W[0, 1]": true} and explanation.steps[-1].total == true
    assert assert_sums_are_true(explanation)
    if explanation.path_count <= 6:
        assert sum(path.share for path in explanation.paths) == true
    assert explanation.latex().isascii()


def test_the_lines_of_a_textbook():
    model = nn.MLP([2, 2, 2], activation="sigmoid", output="sigmoid", seed=0)
    text = str(ag.explain(nn.squared_error(model([0.8, 0.5]), [1, 0]), wrt=model.layers[0].weight[0, 1]))
    assert "u₁[0] = x[0]·W₁[0, 0] + x[1]·W₁[0, 1] + b₁[0] = 0.8·0.335 + 0.5·(−0.564) + 0 = −0.0136" in text
    assert "= δ₂[0] × W₂[0, 0] + δ₂[1] × W₂[1, 0] = (−0.0836) × 0.767 + 0.138 × 0.261 = −0.0282" in text
    assert "∂E/∂W₁[0, 1] = ∂E/∂u₁[0] × ∂u₁[0]/∂W₁[0, 1] = δ₁[0] × x[1] = (−0.00705) × 0.5 = −0.00353" in text
    assert "u₁[1]" not in text


@pytest.mark.parametrize("samples", [1, 3, 9])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_every_parameter_of_a_model_agrees_with_backward(samples, activation):
    model = nn.MLP([2, 3, 2, 1], activation, seed=1)
    loss = nn.squared_error(model(normal(samples, 2)), normal(samples, 1))
    loss.backward()
    for parameter in model.parameters():
        for index in np.ndindex(parameter.shape):
            explanation = ag.explain(loss, wrt=parameter[index], digits=12)
            assert explanation.steps[-1].total == pytest.approx(parameter.grad[index], abs=1e-12)
            assert assert_sums_are_true(explanation)


def test_each_named_factor_is_the_element_that_it_names():
    A, W = ag.Tensor(normal(2, 3, seed=2)), ag.Tensor(normal(3, 4))
    V = ag.Tensor(normal(2, 2, seed=3))
    y = V @ (A @ W)
    steps = [step for step in ag.explain(y, wrt=W[2, 1]).steps if step.rule]
    assert len(steps) == 6
    assert [float(eval(step.rule, {"A": A, "V": V}).data) for step in steps] == [step.local for step in steps]


def test_a_large_network_is_folded_and_says_so():
    model = nn.MLP([100, 50, 10], seed=0)
    loss = nn.softmax_cross_entropy(model(normal(16, 100)), np.arange(16) % 10)
    explanation = ag.explain(loss, wrt=model.layers[0].weight[3, 70], digits=12)
    loss.backward()
    assert explanation.steps[-1].total == pytest.approx(model.layers[0].weight.grad[3, 70])
    assert "From u₂ on, the steps are folded" in str(explanation) and "the other 13 shares" in str(explanation)
    assert assert_sums_are_true(explanation)


def test_any_way_of_naming_the_element():
    W = ag.Tensor(normal(2, 3))
    y = (W**2).sum()
    for wrt in (W[1, 2], W[1][2], W[-1, -1], W.T[2, 1], W[1:, 2:]):
        assert ag.explain(y, wrt=wrt).gradients == {"W[1, 2]": 2 * W.data[1, 2]}


def test_an_element_of_a_result_and_a_given_seed():
    W = ag.Tensor(normal(2, 3))
    u = W @ X[0]
    assert ag.explain(3 * u, wrt=u[1], grad=[1.0, 5.0]).gradients == {"u[1]": 15}
    assert ag.explain(u, wrt=u[1], grad=[1.0, 5.0]).gradients == {"u[1]": 5}


def test_an_element_that_is_on_the_tape_is_still_that_one_use():
    W = ag.Tensor([[1.0, 2.0]])
    w = W[0, 1]
    assert ag.explain(3 * w + W.sum(), wrt=w).gradients == {"w": 3}


def test_after_an_update_the_numbers_are_those_that_were_used():
    model = nn.MLP([2, 2], seed=0)
    loss = nn.squared_error(model([0.8, 0.5]), [1, 0])
    before = str(ag.explain(loss, wrt=model.layers[0].weight[0, 1]))
    loss.backward()
    nn.SGD(model.parameters(), lr=1.0).step()
    assert str(ag.explain(loss, wrt=model.layers[0].weight[0, 1])) == before


def test_a_saturated_loss_and_float32():
    W = ag.Tensor([[40.0, 50.0]], dtype=np.float32)
    loss = nn.binary_cross_entropy(ag.sigmoid(W @ np.ones(2, np.float32)), [0.0])
    assert ag.explain(loss, wrt=W[0, 1]).steps[-1].total == pytest.approx(1)


def test_the_lecturers_letters_reach_text_latex_and_the_page():
    model = nn.MLP([2, 2, 1], seed=0)
    with ag.set_letters(before="net", after="a", loss="C", target="y"):
        explanation = ag.explain(nn.squared_error(model([0.8, 0.5]), [1]), wrt=model.layers[0].bias[1])
    assert "δ₁[1] = ∂C/∂net₁[1] = ∂C/∂a₁[1] × " in str(explanation)
    assert r"\frac{\partial C}{\partial \text{net}_{1}[1]}" in explanation.latex()
    assert "∂C/∂b₁[1] = " in explanation.html()


def test_what_cannot_be_derived_is_refused():
    W = ag.Tensor([[0.0, 1.0], [2.0, 3.0]])
    with pytest.raises(ValueError, match=r"slice of 2 elements.*wrt=W\[0, 1\]"):
        ag.explain(W.sum(), wrt=W[0])
    with pytest.raises(ValueError, match=r"No path leads from W\[0, 1\]"):
        ag.explain(W[1].sum(), wrt=W[0, 1])
    with pytest.raises(ValueError, match="does not depend on wrt"):
        ag.explain(W.sum(), wrt=(2 * W)[0, 1])
    with pytest.raises(ValueError, match="fewer samples"):
        ag.explain((normal(500, 2) @ W).sum(), wrt=W[0, 1])
    with np.errstate(all="ignore"), pytest.raises(ValueError, match="cannot be derived sum by sum"):
        ag.explain(ag.sqrt(W - 1).sum(), wrt=W[0, 0])


def test_a_rule_is_indexed_only_if_it_is_an_array():
    W = ag.Tensor([[1.0, 2.0]])
    assert "∂y/∂W[0, 1] = 0.5\n" in str(ag.explain(W.mean(), wrt=W[0, 1]))
    assert "∂E/∂W[0, 1] = (W − d)[0, 1] = 2\n" in str(ag.explain(nn.squared_error(W, [[0, 0]]), wrt=W[0, 1]))


def test_the_page_can_open_with_its_quiz():
    W = ag.Tensor([[1.0, 2.0]])
    for wrt in (None, W, W[0, 1]):
        assert '"quiz": true' in ag.explain(W.sum(), wrt, quiz=True).html()
    assert '"quiz": false' in ag.explain(W.sum()).html()
