"""Code that was written for NumPy, pandas, SciPy or PyTorch means the same here, or gets an error that names it."""

import asyncio
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize

import autograd_mini as ag
from autograd_mini import Tensor

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
FRAME = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "z": [0.5, np.nan, 1.0, 2.0]})
Y = (2 * FRAME.x)[::-1]
A = np.array([[1.0, 2.0], [3.0, 4.0]])


@pytest.mark.parametrize(
    ("f", "w"),
    [
        (lambda w: (w * FRAME.x).std(), 2.0),
        (lambda w: np.var(FRAME.x * w, ddof=1), 2.0),
        (lambda w: ((w * FRAME.x - Y) ** 2).sum(), 2.0),
        (lambda w: ((FRAME.x + w - (FRAME.x + 1e6)[::-1]) ** 2).sum(), 1e6),
        (lambda w: 1e18 * ((w * FRAME.x - 1e-15 * Y) ** 2).sum(), 0.0),
        (lambda w: 1e9 * (w * pd.Series(np.arange(60_000) % 2)).std(), 1.0),
        (lambda w: (w * FRAME.z).sum(), 2.0),
        (lambda w: np.exp(w * FRAME.z).mean(), 0.5),
        (lambda w: (w * Y)[0], 2.0),
        (lambda w: ((w * Y)[1:] - (w * Y)[:-1]).sum(), 2.0),
        (lambda w: (w * FRAME[["x"]]).sum().sum(), 2.0),
        (lambda w: (w * FRAME[["x"]] + FRAME.x).sum().sum(), 2.0),
        (lambda w: (np.matrix(A) * w).sum(), A),
        (lambda w: (w * np.matrix(A)).sum(), A),
        (lambda w: ((w + np.matrix(A)) ** 2).sum(), A),
        (lambda w: (w * np.ma.array([1.0, 2.0], mask=[0, 1])).sum(), 2.0),
    ],
)
def test_data_with_rules_of_its_own_gives_the_plain_value_or_is_refused(f, w):
    try:
        value, slope = ag.value_and_grad(f)(w)
    except (TypeError, ValueError) as error:
        assert any(cure in str(error) for cure in (".to_numpy()", "np.asarray", ".filled"))
    else:
        assert_allclose(value, f(w))
        assert_allclose(np.sum(slope), (f(w + 1e-6) - f(w - 1e-6)) / 2e-6, rtol=1e-6, atol=1e-6)


def test_a_least_squares_loss_on_columns_of_one_frame_works():
    def loss(w):
        return np.mean((w[0] * FRAME.x + w[1] - FRAME.x**2) ** 2)

    value, slope = ag.value_and_grad(loss)(np.array([1.0, 0.0]))
    assert value == loss([1.0, 0.0])
    assert_allclose(slope, [-35, -10])


@pytest.mark.parametrize(
    "leave", [lambda y: y.item(), lambda y: y.data, lambda y: Tensor(y.item() + 1), lambda y: y.tolist()]
)
def test_a_result_that_left_the_tape_is_refused(leave):
    def f(x):
        return leave(((x - 1) ** 2).sum())

    with pytest.raises(TypeError, match=r"off the tape.*value_and_grad"):
        minimize(lambda x: ((x - 1) ** 2).sum(), np.zeros(2), jac=ag.grad(f))


def test_a_function_that_is_truly_flat_or_only_prints_is_not_refused():
    assert ag.grad(lambda x: 3.0)(1.0) == 0
    assert ag.grad(lambda x: x * x if x > 0 else 0.0)(-1.0) == 0
    assert ag.grad(lambda x: x * x if x.item() > 0 else np.inf)(-1.0) == 0
    seen = []
    assert ag.grad(lambda x: (seen.append((x * x).item()), x * x)[1])(3.0) == 6


def test_an_argument_that_is_copied_into_a_weight_is_refused():
    weight = Tensor([0.0, 0.0])

    def f(w):
        weight.data = w
        return (weight**2).sum()

    with pytest.raises(TypeError, match=r"assignment to \.data"):
        ag.grad(f)(np.ones(2))


def test_a_result_with_labels_can_be_written_and_averaged():
    error = Tensor(2.0) * FRAME.x
    error[0] = 0
    assert error.tolist() == [0, 4, 6, 8]
    assert (Tensor(np.ones((4, 1))) - FRAME[["x"]]).mean().item() == -1.5


def into_an_array(t):
    np.zeros((2, 2))[0] = t


def added_to_an_array(t):
    total = np.zeros(2)
    total += t


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda t: A.dot(t), r"A\.dot\(t\).*@"),
        (into_an_array, r"\[0\] = t.*(stack|Tensor)"),
        (added_to_an_array, r"\+="),
        (lambda t: stats.norm.logpdf(t), r"stats\.norm\.logpdf"),
        (lambda t: math.exp(t[0]), r"ag\.exp"),
    ],
)
def test_an_error_names_what_was_written(f, words):
    with pytest.raises(TypeError, match=words):
        f(Tensor([1.0, 2.0]))


def test_an_element_of_an_array_cannot_hold_a_recorded_tensor():
    array = np.zeros(2)
    with pytest.raises((TypeError, ValueError)) as caught:
        array[0] = Tensor(1.0)
    assert "array[0] = " in f"{caught.value} {caught.value.__cause__}"


@ag.grad
def slope_of_a_cube(x):
    return x**3


@pytest.mark.parametrize("transform", [ag.grad, ag.value_and_grad, ag.elementwise_grad, ag.jacobian, ag.hessian])
def test_a_derivative_can_be_pickled(transform):
    for f in (np.sin, ag.tanh, slope_of_a_cube):
        assert pickle.loads(pickle.dumps(transform(f)))(0.5) == transform(f)(0.5)


def test_pytorchs_spellings_have_numpys_meaning():
    t = Tensor(A)
    assert t.var().item() == A.var()
    assert_array_equal(t.repeat(2, 1).data, A.repeat(2, 1))
    assert_array_equal(t.transpose(1, 0).data, A.T)
    with pytest.raises(ValueError, match="swapaxes"):
        t.transpose(0, 1)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda t: np.interp(1.0, [0, 0.5, 1, 1], t), [1.0, 2.0, 3.0, 4.0]),
        (lambda t: np.interp([-1, 0, 0.5, 2], [0, 0, 0.5, 0.5], t), [1.0, 2.0, 3.0, 4.0]),
        (lambda t: np.interp([0, 1, 2], [1], t), [5.0]),
        (np.cov, [[1.0, 2.0, 4.0]]),
        (np.cov, [1.0, 2.0, 4.0]),
        (lambda t: np.cov(t, rowvar=False), [[1.0], [2.0], [4.0]]),
    ],
)
def test_a_degenerate_input_gives_numpys_value_and_shape(f, x):
    y, expected = f(Tensor(x)), f(np.array(x))
    assert y.shape == np.shape(expected)
    assert_allclose(y.data, expected)
    assert ag.gradcheck(f, np.array(x)).ok


def test_a_list_of_recorded_tensors_stays_connected():
    a, b = Tensor(2.0), Tensor(3.0)
    (Tensor([[a * b, 1.0], [a, b]]) * A).sum().backward()
    assert (a.grad, b.grad) == (6, 6)


def test_no_grad_is_local_to_its_asyncio_task():
    async def quiet(inside, done):
        with ag.no_grad():
            inside.set()
            await done.wait()
            return (Tensor(1.0) * 2).requires_grad

    async def recording(inside, done):
        await inside.wait()
        done.set()
        return (Tensor(1.0) * 2).requires_grad

    async def both():
        events = asyncio.Event(), asyncio.Event()
        return await asyncio.gather(quiet(*events), recording(*events))

    assert asyncio.run(both()) == [False, True]


def test_has_aux_hands_back_the_rest_as_plain_data():
    def f(x):
        return (x**3).sum(), {"twice": 2 * x, "note": "text"}

    x = np.array([1.0, 2.0])
    (value, first), slope = ag.value_and_grad(f, has_aux=True)(x)
    assert value == 9 and slope.tolist() == [3, 12]
    results = [transform(f, has_aux=True)(x) for transform in (ag.grad, ag.jacobian, ag.hessian)]
    assert [result.tolist() for result, _ in results] == [[3, 12], [3, 12], [[6, 0], [0, 12]]]
    for aux in [first, ag.vjp(f, x, has_aux=True)[2], *(aux for _, aux in results)]:
        assert type(aux["twice"]) is np.ndarray and aux["twice"].tolist() == [2, 4] and aux["note"] == "text"
    with pytest.raises(TypeError, match="pair"):
        ag.grad(np.sum, has_aux=True)(x)
