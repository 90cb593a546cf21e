"""Derivatives at points where a usual formula divides by 0: they are right or NaN, and never a wrong number."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import autograd_mini as ag

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    "a",
    [
        [[0.1, 0.3], [0.7, 2.1]],
        [[0, 0], [0, 0]],
        [[1, 2], [2, 4 + 1e-11]],
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[1, 2, 3], [2, 4, 6], [3, 6, 9]],
        [[2, 1, 0], [1, 3, 1], [0, 1, 4]],
    ],
)
def test_the_hessian_of_a_determinant(a):
    a = np.array(a, float)
    symbols = sympy.symbols(f"a:{a.size}")
    exact = sympy.hessian(sympy.Matrix(*a.shape, symbols).det(), symbols).subs(dict(zip(symbols, a.ravel())))
    assert_allclose(ag.hessian(np.linalg.det)(a).reshape(a.size, -1), np.array(exact, float), atol=1e-8)


@pytest.mark.parametrize(
    ("f", "right"),
    [
        (lambda w: ag.norm(w) ** 2, 2 * np.eye(2)),
        (lambda w: np.linalg.norm(w[None], axis=1).sum() ** 2, 2 * np.eye(2)),
        (lambda w: (abs(w) ** 2).sum(), 2 * np.eye(2)),
        (lambda w: np.hypot(w[0], w[1]) ** 2, 2 * np.eye(2)),
        (lambda w: w.std() ** 2, np.array([[0.5, -0.5], [-0.5, 0.5]])),
    ],
)
def test_a_second_derivative_at_the_tip_of_a_cone(f, right):
    assert not ag.grad(f)(np.zeros(2)).any()
    found = ag.hessian(f)(np.zeros(2))
    assert (np.isnan(found) | np.isclose(found, right)).all()


@pytest.mark.parametrize(
    ("f", "args", "tangents", "slope"),
    [
        (lambda a, b: ag.sqrt(a) + b, (0.0, 4.0), (0.0, 1.0), 1),
        (lambda a, b: ag.sqrt(a) + b, (0.0, 4.0), (1.0, 1.0), np.inf),
        (ag.sqrt, (np.array([0.0, 4.0]),), (np.array([0.0, 1.0]),), [0, 0.25]),
        (lambda x: ag.log(x).sum(), (np.array([0.0, 4.0]),), (np.array([0.0, 1.0]),), 0.25),
    ],
)
def test_an_input_that_does_not_move_adds_nothing_to_a_jvp(f, args, tangents, slope):
    assert_allclose(ag.jvp(f, args, tangents)[1], slope)
