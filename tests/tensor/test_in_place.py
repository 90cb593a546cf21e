"""`+=`, `t[i] = v` and views mean on the tape what they mean in NumPy, or are refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_mini as ag
import nn
from autograd_mini import Tensor

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])
WEIGHTS = np.arange(1.0, 7.0)


def damped_in_a_helper(x):
    def damp(v):
        v *= 0.5

    y = x * 1.0
    damp(y)
    return y


def rows_normalised_in_a_loop(x):
    y = x * 1.0
    for r in y:
        r /= np.linalg.norm(r)
    return y


def relu_by_mask(x):
    out = x.copy()
    out[x <= 0] = 0
    return out


def one_taken_from_the_label(x):
    dy = np.exp(x)
    dy[0, 1] -= 1
    dy[[0, 1], [2, 0]] *= dy[:, 1]
    return dy


def a_second_name(x):
    a = np.sin(x)
    b = a
    b += x * a
    return a


def the_argument_itself(x):
    x **= 2
    x[0] += x[1]
    return x


def a_view_sees_a_later_write(x):
    a = x * x
    column = a.T[1]
    a *= x
    return a + column[:, None]


def a_write_through_a_reshape(x):
    a = x * 1.0
    a.reshape(-1)[::2] *= a[0]
    return a


def a_reshape_that_copies(x):
    a = x * 1.0
    a.T.reshape(-1)[::2] = 7
    return a


def overlapping_slices(x):
    a = x.flatten()
    a[1:] += a[:-1]
    a[:3] = a[2:5]
    return a


def a_repeated_index(x):
    a = x.flatten()
    a[[0, 0, 3]] += x[0]
    a[[1, 1]] = x[1, :2]
    return a


def rows_swapped(x):
    a = x * x
    a[[0, 1]] = a[[1, 0]]
    a[0], a[1] = a[1], a[0] * 2
    return a


def filled_step_by_step(x):
    h = np.zeros_like(x) * x
    for i in range(1, 3):
        h[:, i] = np.tanh(h[:, i - 1] + x[:, i])
    return h


def a_scalar_is_immutable(x):
    a = x * 1.0
    s = a[0, 0]
    t = s
    t += 5
    a[0, 0] = 9
    return a * s


def with_out(x):
    a = x * 1.0
    np.multiply(a, x, out=a)
    np.exp(a[0], out=a[1])
    return a


def a_product_in_place(x):
    a = x * 1.0
    a @= x.T @ x
    a //= 100
    return a + x


def a_probability_that_is_overwritten(x):
    y = ag.sigmoid(x * 30)
    y *= 0.5
    y[0] = 0.25
    return np.log(1 - y)


PROGRAMS = [
    damped_in_a_helper, rows_normalised_in_a_loop, relu_by_mask, one_taken_from_the_label, a_second_name,
    the_argument_itself, a_view_sees_a_later_write, a_write_through_a_reshape, a_reshape_that_copies,
    overlapping_slices, a_repeated_index, rows_swapped, filled_step_by_step, a_scalar_is_immutable, with_out,
    a_product_in_place, a_probability_that_is_overwritten,
]  # fmt: skip


def by_backward(f):
    def run(x):
        leaf = Tensor(x)
        y = f(leaf * 1.0)
        y.backward()
        return y.data, leaf.grad

    return run


@pytest.mark.parametrize("how", [ag.value_and_grad, by_backward, lambda f: ag.jit(ag.value_and_grad(f))])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_numpys_value_and_its_gradient(program, how):
    def f(x):
        return (program(x).reshape(-1) * WEIGHTS).sum()

    run, steps = how(f), 1e-6 * np.eye(6).reshape(6, 2, 3)
    for x in (X, X * 1.1):
        given = x.copy()
        value, gradient = run(given)
        assert_array_equal(given, x)
        assert_allclose(value, f(x.copy()), rtol=1e-12)
        assert_allclose(gradient.ravel(), [(f(x + h) - f(x - h)) / 2e-6 for h in steps], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_derivatives_pass_through_writes(program):
    slope = ag.grad(lambda x: (np.sin(program(x)).reshape(-1) * WEIGHTS).sum())
    v = np.cos(X)
    differences = (slope(X + 1e-6 * v) - slope(X - 1e-6 * v)) / 2e-6
    assert_allclose(ag.jvp(slope, (X,), (v,))[1], differences, rtol=1e-5, atol=1e-5)


def test_a_write_does_not_reach_what_was_computed_before_it():
    x = Tensor([1.0, 2.0])
    y = x * 1.0
    before = (y * y).sum()
    y[0] = 10
    before.backward()
    assert_array_equal(x.grad, [2, 4])


def each_row(p):
    for row in p:
        row -= 1


@pytest.mark.parametrize(
    "write",
    [
        each_row,
        lambda p: p.T.__setitem__(0, 5),
        lambda p: p.__setitem__((0, slice(1, None)), [7, 8]),
        lambda p: p.__setitem__(p < 0, 0),
        lambda p: p[0].__setitem__(1, 5),
        lambda p: p.reshape(3, 2)[1:].__imul__(3),
        lambda p: p.ravel().__setitem__(4, p[0, 0]),
        lambda p: np.swapaxes(p, 0, 1)[None].__iadd__(np.array([1, 2])),
        lambda p: np.split(p, 3, axis=1)[1].__isub__(4),
        lambda p: np.clip(p, 0, 1, out=p),
    ],
)
@pytest.mark.parametrize("run", [lambda f: f, ag.jit])
def test_a_write_under_no_grad_changes_the_parameter(write, run):
    p, expected = Tensor(X), X.copy()
    (p * p).sum().backward()
    run(ag.no_grad()(lambda: write(p) is None))()
    write(expected)
    assert_array_equal(p.data, expected)
    assert p.op is None and p.requires_grad
    p.grad = None
    (p * p).sum().backward()
    assert_array_equal(p.grad, 2 * expected)


def test_a_view_follows_its_parameter_through_data_and_an_optimizer():
    p = Tensor(X)
    row = p[0]
    p.data[0, 0] = 3
    assert row[0].item() == 3
    row.sum().backward()
    nn.SGD([p], lr=1).step()
    assert_array_equal(row.data, [2, -2, 1])
    row.data[1] = 8
    assert p.data[0, 1] == 8


def trained():
    p = Tensor(X)
    p.sum().backward()
    return p


@ag.no_grad()
def quietly(write, t):
    write(t)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda p: quietly(lambda t: t.detach().__setitem__(0, 5), p), r"detach\(\)\.copy\(\).*no_grad"),
        (lambda p: p.detach()[0].__iadd__(1), r"detach\(\)"),
        (lambda p: p.__isub__(1), "no_grad"),
        (lambda p: p.__setitem__(0, 1), "no_grad"),
        (lambda p: p.T[0].__imul__(2), "no_grad"),
        (lambda p: quietly(lambda t: t.__imul__(2), p * 2), "not a leaf"),
        (lambda p: (p[0] * 1).__iadd__(p), r"keep its shape.*`t = t \+ a`"),
        (lambda p: np.broadcast_to(p * 1, (2, 2, 3)).__iadd__(1), "read-only"),
        (lambda p: np.diagonal(p * 1).__setitem__(0, 1), "read-only"),
    ],
)
def test_a_write_that_could_not_do_what_it_says_is_refused(write, words):
    p = trained()
    with pytest.raises((RuntimeError, ValueError), match=words):
        write(p)
    assert_array_equal(p.data, X)


def test_the_gradient_of_a_leaf_that_was_overwritten_is_refused():
    x = Tensor([1.0, 2.0])
    x *= 3
    x.sum().backward()
    with pytest.raises(RuntimeError, match="old value or of its new one"):
        _ = x.grad


def test_a_write_keeps_float32():
    y = Tensor(np.float32([1, 2])) * 1
    y += np.array([0.5, 0.5])
    y[0] = Tensor(1.0)
    assert y.dtype == np.float32


def test_under_no_grad_a_scalar_is_updated_unless_it_is_a_result_of_the_same_block():
    weight, state = Tensor(1.0), Tensor(1.0, requires_grad=False)
    with ag.no_grad():
        velocity = weight * 1
    with ag.no_grad():
        result = weight * 1
        for t in (weight, state, velocity, result):
            t -= 0.25
    assert [weight.item(), state.item(), velocity.item(), result.item()] == [0.75, 0.75, 0.75, 1]


def test_a_view_keeps_its_gradient_when_another_part_is_written():
    h = Tensor([[1.0, 2.0], [3.0, 4.0]]) * 1
    first = h[0]
    error = (first * first).sum()
    h[1] = 0
    (error + first.sum()).backward()
    assert first.grad.tolist() == [3, 5]


def test_a_view_can_be_asked_about_after_its_weight_is_updated():
    w = Tensor([[1.0, 2.0]])
    turned = w.T
    error = (turned * turned).sum()
    w.data -= 1
    assert ag.gradients(error, turned)[0].tolist() == [[2], [4]]
