"""`reveal` decides how much of a diagnosis is told."""

import json

import numpy as np
import pytest

import autograd_mini as ag
import nn


def backprop(weights, biases, x, d):
    z = np.tanh(x @ weights[0].T + biases[0])
    top = (z @ weights[1].T + biases[1] - d) / len(x)
    below = top @ weights[1]
    return [below.T @ x, top.T @ z], [below.sum(0), top.sum(0)]


def by_cross_check(reveal):
    w = ag.Tensor([0.5, -1.0], "w")
    return ag.cross_check(w.tanh().named("y").sum(), {w: [1, 1]}, reveal=reveal)


def by_gradcheck(reveal):
    return ag.gradcheck(ag.primitive(np.sin, lambda g, out, x: g * x, name="sine"), 0.3, reveal=reveal)


def by_check_backprop(reveal):
    x, d = [[0, 1], [1, 0], [1, 1]], [1, 1, 0]
    return nn.check_backprop(nn.MLP([2, 4, 1], seed=0), x, d, nn.squared_error, backprop, reveal=reveal)


@pytest.mark.parametrize(
    ("check", "place", "fix"),
    [
        (by_cross_check, "y = tanh(w)", "was left out"),
        (by_gradcheck, "through sine", "finite differences give"),
        (by_check_backprop, "layer 1: ", "was left out"),
    ],
)
def test_each_level_tells_less(check, place, fix):
    reports = [check(reveal) for reveal in ("fix", "where", "verdict")]
    texts = [f"{report}{report._repr_html_()}{json.dumps(report.to_dict())}" for report in reports]
    assert [(place in text, fix in text) for text in texts] == [(True, True), (True, False), (False, False)]
    assert reports[0].rows == reports[1].rows == reports[2].rows and not any(reports)
    with pytest.raises(ValueError, match="reveal must be"):
        check("all")
