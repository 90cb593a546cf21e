"""Rounded answers get one of three verdicts: right, wrong, or cannot tell at these digits."""

import itertools

import numpy as np
import pytest

import autograd_mini as ag
import nn


def sigmoid(u):
    return 1 / (1 + np.exp(-u))


SLOPES = {
    "right": lambda u, z: z * (1 - z),
    "at the output": lambda u, z: sigmoid(z) * (1 - sigmoid(z)),
    "of the input": lambda u, z: u * (1 - u),
    "left out": lambda u, z: 1,
}


def verdict(report):
    verdicts = {row.verdict for row in report.rows}
    assert report.ok == (verdicts <= {"right", "zero"})
    return "right" if report.ok else "wrong" if "wrong" in verdicts else "cannot tell"


def rounding(places, route):
    """How the steps are rounded, and the sigmoid as it is then worked out."""
    step = np.asarray if route == "at the end" else lambda value: np.round(value, places)
    return step, lambda u: step(1 / (1 + step(np.exp(-u))) if route == "by exp" else sigmoid(u))


def neurons(places, route, slope):
    rng, (step, f) = np.random.default_rng(1), rounding(places, route)
    for d in [0, 1] * 6:
        w, x, b = rng.integers(1, 10, 3) / 10
        y = f(w * x + b)
        delta = step((y - d) * step(SLOPES[slope](w * x + b, y)))
        w, b = ag.Tensor(w), ag.Tensor(b)
        loss = 0.5 * (ag.sigmoid(w * x + b) - d) ** 2
        yield verdict(ag.cross_check(loss, {w: np.round(delta * x, places), b: np.round(delta, places)}))


def networks(places, route, slope):
    rng, (step, f) = np.random.default_rng(1), rounding(places, route)
    for d in [0, 1] * 4:
        w1, w2, x = (rng.integers(low, 10, shape) / 10 for low, shape in [(-9, (2, 2)), (1, (1, 2)), (1, (2, 1))])
        h = f(step(w1 @ x))
        y = f(step(w2 * h.T).sum(keepdims=True))
        top = step((y - d) * step(y * (1 - y)))
        below = step(step(w2.T * top) * step(SLOPES[slope](w1 @ x, h)))
        a, b = ag.Tensor(w1), ag.Tensor(w2)
        loss = 0.5 * ((ag.sigmoid(b @ ag.sigmoid(a @ x)) - d) ** 2).sum()
        yield verdict(ag.cross_check(loss, {a: np.round(below @ x.T, places), b: np.round(top @ h.T, places)}))


ROUTES = ["at the end", "each step", "by exp"]


@pytest.mark.parametrize(("work", "places", "route"), list(itertools.product([neurons, networks], [2, 3, 4], ROUTES)))
def test_right_work_is_never_called_wrong(work, places, route):
    assert "wrong" not in set(work(places, route, "right"))


@pytest.mark.parametrize(("work", "places"), [(neurons, 4), (networks, 6)])
@pytest.mark.parametrize("route", ROUTES)
def test_right_work_with_enough_digits_is_right(work, places, route):
    assert set(work(places, route, "right")) == {"right"}


@pytest.mark.parametrize(("work", "places"), [(neurons, 2), (networks, 2), (networks, 3), (networks, 4)])
@pytest.mark.parametrize(("route", "slope"), list(itertools.product(ROUTES[:2], list(SLOPES)[1:])))
def test_wrong_work_is_never_called_right(work, places, route, slope):
    assert "right" not in set(work(places, route, slope))


def at_two(f, gradient):
    a = ag.Tensor(2.0, "a")
    return ag.cross_check(f(a), {a: gradient})


def test_too_few_digits_are_asked_for_more():
    report = at_two(lambda a: a / 3, 0.3)
    assert [finding.name for finding in report.findings] == ["cannot_tell"] and "more digits" in str(report)
    assert verdict(report) == verdict(at_two(lambda a: a / 80, 0.01)) == "cannot tell"
    assert verdict(at_two(lambda a: a / 3, 0.4)) == "wrong" and verdict(at_two(lambda a: a / 3, 0.333)) == "right"


def test_zeros_may_be_short_for_a_small_gradient():
    assert (
        verdict(at_two(lambda a: a / 1000, 0.0)) == "cannot tell" and verdict(at_two(lambda a: a / 10, 0.0)) == "wrong"
    )


def test_three_digits_do_not_clear_a_mistake_that_gives_them_too():
    w, b = ag.Tensor(-1.0), ag.Tensor(0.8)  # Near 0, tanh(u) is almost u, so 1 − u² is almost its slope.
    assert verdict(ag.cross_check(0.5 * (ag.tanh(w * 0.7 + b) - 2) ** 2, {w: -1.32, b: -1.88})) == "cannot tell"


def test_a_short_number_may_be_exact():
    assert at_two(lambda a: a / 100, 0.01)
    assert at_two(lambda a: a * 1.4 + a * 0.03, 1.4).findings[0].name == "overwritten_fan_out"


def test_mixed_digits_and_significant_figures():
    t = ag.Tensor(np.ones(9))  # Equal numbers round alike, which is no factor.
    assert ag.cross_check(np.rad2deg(t).sum(), {t: [57.2958] * 9})
    assert at_two(lambda a: a / 3e7, 3.33e-8) and at_two(lambda a: a * 645.58, 646)
    assert verdict(at_two(lambda a: a / 3e7, 3.5e-8)) == "wrong"
    w, b = ag.Tensor(0.8), ag.Tensor(0.3)
    y = ag.tanh(w * 1.5 + b)
    assert ag.cross_check(y, {w: 0.2715, b: 0.181}) and ag.cross_check(y, {w: 0.2711, b: 0.18})
    assert verdict(ag.cross_check(y, {w: 0.2745, b: 0.183})) == "wrong"


def test_steps_with_fewer_digits_than_the_answer():
    w, b = ag.Tensor(0.5), ag.Tensor(0.9)
    loss = 0.5 * (ag.sigmoid(w * 0.6 + b) - 1) ** 2
    assert verdict(ag.cross_check(loss, {w: -0.024, b: -0.04})) != "wrong"


def test_the_second_point_settles_what_small_gradients_leave_open():
    def backprop(weights, biases, x, d):
        delta = (x @ weights[0].T + biases[0] - d) / len(x)
        return [(delta.T @ x).round(4)], [delta.sum(0).round(4)]

    x = np.random.default_rng(0).normal(size=(5, 3)) / 1000
    report = nn.check_backprop(nn.MLP([3, 1], seed=0), x, np.zeros(5), nn.squared_error, backprop)
    assert report.ok and "too few digits" in report.notes[-1]
