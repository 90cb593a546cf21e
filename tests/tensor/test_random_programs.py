"""Random NumPy programs with second names, views and writes: NumPy's value and its gradient, or a clear refusal."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_programs import random_program

import autograd_mini as ag
from autograd_mini.tensor import context, writes

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty slice")
REFUSALS = r"a diagonal or a window of another.*\.copy\(\)|read-only view.*\.copy\(\)|traced mask.*where"


def by_backward(f):
    def run(x):
        leaf = ag.Tensor(x)
        y = f(leaf.copy("F" if x.flags.fnc else "C"))
        y.backward()
        return y.item(), leaf.grad

    return run


def under_no_grad(f):
    return ag.no_grad()(lambda x: (f(ag.Tensor(x).copy("F" if x.flags.fnc else "C")).item(), None))


def compiled(f):
    fast = ag.jit(ag.value_and_grad(f))
    return lambda x: (fast(0.9 * x), fast(x))[1]


def compiled_under_no_grad(f):
    fast = ag.jit(ag.no_grad()(lambda x, order: f(ag.Tensor(x).copy(order)).item()))
    return lambda x: ([fast(y, "F" if x.flags.fnc else "C") for y in (0.9 * x, x)][1], None)


@pytest.mark.parametrize(
    ("how", "keeps_little", "seeds"),
    [
        (ag.value_and_grad, False, range(400)),
        (ag.value_and_grad, True, range(400, 800)),
        (by_backward, False, range(800, 1100)),
        (by_backward, True, range(1100, 1400)),
        (under_no_grad, False, range(1400, 1800)),
        (compiled, False, range(1800, 1860)),
        (compiled_under_no_grad, False, range(1860, 1920)),
    ],
)
def test_a_random_program(how, keeps_little, seeds, monkeypatch):
    if keeps_little:  # As it does for large arrays.
        monkeypatch.setattr(context.Transform, "KEPT_WHOLE", 0)
        monkeypatch.setattr(writes, "LARGE", 0)
    refused = 0
    for seed in seeds:
        f, source, x = random_program(seed)
        try:
            value, gradient = how(f)(x.copy("K"))
        except Exception as error:
            assert re.search(REFUSALS, str(error)), source
            refused += 1
            continue
        assert_allclose(value, f(x.copy("K")), rtol=1e-9, atol=1e-12, err_msg=source)
        if gradient is not None:
            v = np.cos(7 * x)
            slope = (f(x + 1e-6 * v) - f(x - 1e-6 * v)) / 2e-6
            assert_allclose((gradient * v).sum(), slope, rtol=1e-4, atol=1e-5, err_msg=source)
    assert refused < (0.5 if "compiled" in how.__name__ else 0.2) * len(seeds)
