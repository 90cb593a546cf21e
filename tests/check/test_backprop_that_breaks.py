"""A `backprop` that crashes, has a size written in or ignores an argument gets a report, and does not pass."""

import inspect
import sys
from functools import partial

import numpy as np
import pytest

import nn

X, D = np.random.default_rng(0).normal(size=(5, 2)), np.array([[1], [1], [0.0], [2], [0]])


def backprop(weights, biases, x, d, n=None, slope=lambda z: 1 - z * z):
    z = np.tanh(x @ weights[0].T + biases[0])
    top = (z @ weights[1].T + biases[1] - d) / (n or len(x))
    below = top @ weights[1] * slope(z)
    return [below.T @ x, top.T @ z], [below.sum(0), top.sum(0)]


def check(f, x=X, d=D, loss=nn.squared_error, **options):
    return nn.check_backprop(nn.MLP([2, 4, 1], seed=0), x, d, loss, f, **options)


def names(report):
    return [finding.name for finding in report.findings]


def helper(weights):
    return np.linalg.inv(weights[0])


class Callable:
    def __call__(self, weights, biases, x, d):
        return helper(weights)


@pytest.mark.parametrize("f", [lambda w, b, x, d: helper(w), partial(Callable()), Callable().__call__])
@pytest.mark.parametrize("per_sample", [False, True])
def test_an_exception_is_a_finding_at_the_users_innermost_line(f, per_sample):
    report, line = check(f, per_sample=per_sample), inspect.getsourcelines(helper)[1] + 1
    (finding,) = report.findings
    assert (finding.name, finding.where) == ("crash", f"test_backprop_that_breaks.py, line {line}")
    assert report.suspects == [(__file__, line)] and "LinAlgError" in finding.message
    assert not report.ok and report.score == 0 and [row.verdict for row in report.rows] == ["wrong"] * 4


@pytest.mark.parametrize(
    "spoil",
    [
        lambda w, b: None,
        lambda w, b: (w, None),
        lambda w, b: (w, [b[0], None]),
        lambda w, b: (w[:1], b),
        lambda w, b: ([], []),
        lambda w, b: (w, b, 0.5),
        lambda w, b: (dict(enumerate(w)), b),
        lambda w, b: (w, np.array(0.0)),
        lambda w, b: (w, ["a", "b"]),
        lambda w, b: (w, [[[1], [1, 2]], b[1]]),
        lambda w, b: (w, [1j * g for g in b]),
        lambda w, b: (w, (g.missing for g in b)),
        lambda w, b: sys.exit(1),
    ],
)
def test_an_answer_that_holds_no_gradients(spoil):
    report = check(lambda *args: spoil(*backprop(*args)))
    assert names(report) == ["crash"] and not report.ok and report.suspects[0][0] == __file__


@pytest.mark.parametrize(
    "spoil", [lambda g: g[:0], lambda g: g.sum(), lambda g: g * np.nan, lambda g: np.stack([g, g])]
)
def test_arrays_of_no_use_are_wrong(spoil):
    assert check(lambda *args: [[spoil(g) for g in part] for part in backprop(*args)]).score <= 0.25


def test_a_wrong_signature_and_ctrl_c():
    def interrupted(*args):
        raise KeyboardInterrupt

    assert names(check(helper)) == ["crash"]
    with pytest.raises(KeyboardInterrupt):
        check(interrupted)


@pytest.mark.parametrize("n", [2, 3, 4, 5, 7, 14, 32])
def test_a_literal_batch_size(n):
    x, d = np.resize(X, (n, 2)), np.resize(D, (n, 1))
    report = check(partial(backprop, n=n), x, d)
    assert not report.ok and names(report) == ["batch_size"] and check(backprop, x, d).ok


def test_a_fault_that_depends_on_the_values_is_not_put_down_to_the_size():
    def f(weights, biases, x, d):
        return backprop(weights, biases, x, d, slope=lambda z: (1 - z * z) * (len(np.unique(x, axis=0)) < 7))

    assert not (report := check(f)) and "batch_size" not in names(report)


def test_a_batch_size_that_is_written_into_a_shape():
    report = check(lambda w, b, x, d: backprop(w, b, x, d.reshape(5, 1)))
    assert names(report) == ["crash"] and "7 samples" in report.findings[0].message


def test_code_for_one_sample_and_a_loss_for_one_batch_are_not_accused():
    assert check(lambda w, b, x, d: backprop(w, b, x.reshape(1, 2), d.reshape(1, 1)), X[:1], D[:1]).ok
    assert check(backprop, loss=lambda y, d: ((y - d) ** 2).sum() / 10).ok
    assert check(backprop, loss=lambda y, d: (np.ones((5, 1)) * (y - d) ** 2).mean() / 2).ok


WEIGHTS = [layer.weight.data for layer in nn.MLP([2, 4, 1], seed=0).layers]


@pytest.mark.parametrize(
    ("f", "ignored"),
    [
        (lambda w, b, x, d: backprop(w, b, X, D), "x and d"),
        (lambda w, b, x, d: backprop(w, b, X, d), "x"),
        (lambda w, b, x, d: backprop(w, b, x, D), "d"),
        (lambda w, b, x, d: backprop(WEIGHTS, b, x, d), "weights"),
        (lambda w, b, x, d: backprop([w[0], WEIGHTS[1]], b, x, d), "weights"),
    ],
)
def test_an_ignored_argument(f, ignored):
    report = check(f)
    assert not report.ok and [(f.name, f.where) for f in report.findings] == [("ignored_argument", ignored)]


def test_an_ignored_argument_does_not_hide_a_mistake():
    report = check(lambda w, b, x, d: backprop(w, b, X, D, slope=lambda z: 1))
    assert names(report) == ["derivative_omitted"] and "ignores the x and d" in report.notes[-1]
