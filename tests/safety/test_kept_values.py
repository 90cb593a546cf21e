"""A long computation keeps only what its backward pass will read."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag


def peak(f):
    tracemalloc.start()
    try:
        return f(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("product", [lambda a, h: a @ h, lambda a, h: h @ a.T, lambda a, h: np.dot(a[:, :], h)])
def test_an_unchanged_constant_is_kept_once(product):
    a = np.eye(500)

    def run():
        h = start = ag.Tensor(np.ones(500))
        for _ in range(100):
            h = product(a, h)
        h.sum().backward()
        return start.grad

    gradient, used = peak(run)
    assert (gradient == 1).all() and used < 3 * a.nbytes


def test_a_constant_that_changes_is_kept_each_time():
    a, h = np.eye(100), ag.Tensor(np.ones(100))
    y = a @ h
    a[99, 99] = 5
    y = a @ y
    a[:] = 0
    y.sum().backward()
    assert h.grad.tolist() == [1] * 99 + [5]


def rolled(u):
    return u + 0.1 * (np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u) - 0.01 * u**3


def in_place(u):
    u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * np.tanh(u[1:-1, 1:-1]))
    return u


@pytest.mark.parametrize("step", [rolled, in_place])
def test_grad_keeps_about_one_array_for_each_step_of_a_simulation(step):
    def f(u):
        for _ in range(60):
            u = step(u)
        return (u * u).sum()

    start = np.random.default_rng(0).normal(size=(96, 96))
    gradient, used = peak(lambda: ag.grad(f)(start))
    assert used < 1.5 * 60 * start.nbytes
    leaf = ag.Tensor(start)
    f(leaf * 1).backward()
    assert_allclose(gradient, leaf.grad, rtol=1e-12)


@pytest.mark.parametrize("line", [lambda i: i, lambda i: (slice(None), i)])
def test_filling_an_array_line_by_line_keeps_no_copy_for_each_line(line):
    def run():
        w = ag.Tensor(np.ones(200))
        out = ag.Tensor(np.zeros((200, 200)), requires_grad=False)
        for i in range(1, 200):
            out[line(i)] = out[line(i - 1)] * 0.5 + w
        out[line(-1)].sum().backward()
        return w.grad

    gradient, used = peak(run)
    assert_allclose(gradient, 2)
    assert used < 20 * 200 * 200 * 8


def test_a_large_gradient_that_stays_on_the_tape_can_still_be_checked():
    rng = np.random.default_rng(0)
    (x, b), w = rng.normal(size=(2, 300, 200)), ag.Tensor(0.1 * rng.normal(size=(200, 200)))
    penalty = (ag.grad(lambda x: np.tanh(x @ w + b).sum())(x) ** 2).sum()
    penalty.backward()
    assert ag.cross_check(penalty, {w: w.grad}).ok
