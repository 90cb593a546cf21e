"""The log of a confident probability: its value, the logits' gradient and the probability's own are all true."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag
import nn
from autograd_mini import Tensor, log, sigmoid, softmax


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("u", [-60, -20, -5, 0.5, 5, 12, 20, 60])
@pytest.mark.parametrize("complement", [False, True])
def test_every_gradient_matches_exact_arithmetic(u, dtype, complement):
    x = Tensor(dtype(u))
    y = sigmoid(x)
    error = -log(1 - y if complement else y)
    error.backward()
    with mpmath.workdps(80):
        p, sign = 1 / (1 + mpmath.exp(u if complement else -u)), 1 if complement else -1
        expected = [float(-mpmath.log(p)), float(sign / p), float(sign * (1 - p))]
    assert_allclose([error.data, y.grad, x.grad], expected, rtol=2e-5 if dtype is np.float32 else 1e-10)
    assert ag.cross_check(error, {y: expected[1], x: expected[2]}).ok
    assert not ag.cross_check(error, {y: 0.0}).ok
    assert not ag.cross_check(error, {x: 2 * expected[2]}).ok


@pytest.mark.parametrize(
    "one_minus",
    [
        lambda y: ag.add(-y, 1),
        lambda y: np.subtract(1, y),
        lambda y: -(y - 1),
        lambda y: y * -1 + 1,
        lambda y: np.ones(1) - y,
        lambda y: (2 - 2 * y) / 2,
        lambda y: Tensor(1.0, requires_grad=False) - y,
        lambda y: (1 - ag.stack([y, y]).T.copy())[0, :1],
    ],
)
def test_any_spelling_of_one_minus_y(one_minus):
    x = Tensor([40.0])
    result = log(one_minus(sigmoid(x)))
    result.backward()
    with ag.no_grad():
        quiet = log(one_minus(sigmoid(x)))
    assert_allclose([result.item(), quiet.item(), x.grad[0]], [-40, -40, -1])


def test_a_saturated_log_is_one_node():
    assert [record.op for record in ag.tape(log(1 - sigmoid(Tensor(40.0))))] == ["sigmoid", "subtract", "log"]


def test_a_probability_with_two_uses_sends_both_back():
    x = Tensor([30.0, 0.0, -1.0])
    y = softmax(x)
    (-log(y)[1] + 1e12 * y[2]).backward()
    p = np.exp(x.data - 30) / np.exp(x.data - 30).sum()
    assert_allclose(y.grad, [0, -1 / p[1], 1e12])
    assert_allclose(x.grad, p - [0, 1, 0] + 1e12 * p[2] * ([0, 0, 1] - p), rtol=1e-9)


@pytest.mark.parametrize("u", [-30.0, 30.0])
def test_higher_derivatives_are_accurate(u):
    curvature = ag.grad(ag.grad(lambda x: nn.binary_cross_entropy(sigmoid(x).reshape(1, 1), [0.25])))(u)
    assert_allclose(curvature, np.exp(-30), rtol=1e-2)


@pytest.mark.parametrize(("loss", "squash"), [(nn.binary_cross_entropy, sigmoid), (nn.cross_entropy, softmax)])
def test_a_loss_gives_its_prediction_the_textbooks_gradient(loss, squash):
    x, d = Tensor([[-300.0, 1.0, 2.0]]), np.array([[1.0, 0.0, 0.0]])
    y = squash(x)
    loss(y, d).backward()
    assert_allclose(x.grad, y.data - d)
    assert_allclose(y.grad[0, 0], -1 / y.data[0, 0])
