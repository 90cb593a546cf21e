"""A compiled function is an op on the tape, if the plain function's result would be on it."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag
import nn

RNG = np.random.default_rng(0)
X, D = RNG.normal(size=(8, 3)), RNG.integers(2, size=8)


def first_complement(u):
    return 1 - ag.sigmoid(u)[:, :1]


@pytest.mark.parametrize(
    ("make", "loss", "x"),
    [
        (lambda: nn.MLP([3, 5, 2], seed=0), nn.softmax_cross_entropy, X),
        (lambda: nn.MLP([3, 200, 200, 2], "relu", seed=0, dtype=np.float32), nn.softmax_cross_entropy, X),
        (lambda: nn.Sequential(nn.Dropout(seed=0), nn.MLP([3, 1], seed=0)), nn.squared_error, X),
        (lambda: nn.MLP([3, 1], output="sigmoid", seed=0), nn.binary_cross_entropy, 300 * X),
        (lambda: nn.MLP([3, 2], output="softmax", seed=0), nn.cross_entropy, 3000 * X),
        (lambda: nn.Sequential(nn.Linear(3, 2, seed=0), first_complement), nn.binary_cross_entropy, 300 * X),
    ],
)
def test_a_compiled_model_trains_in_a_hand_written_loop(make, loss, x):
    runs = []
    for model in (make(), ag.jit(make())):
        optimizer, losses = nn.SGD(model.parameters(), 1e-3), []
        for _ in range(4):
            optimizer.zero_grad()
            error = loss(model(x), D) + nn.l2_penalty(model, 0.1)
            error.backward()
            optimizer.step()
            losses.append(error.item())
        runs.append(np.concatenate([losses, *(p.data.ravel() for p in model.parameters())]))
    assert_allclose(*runs, rtol=1e-4, atol=1e-7)
    assert model.traces == 1


def test_each_call_keeps_its_own_values_and_its_inputs_get_gradients():
    grads = []
    for jit in (lambda f: f, ag.jit):
        w, start = ag.Tensor(X[:3]), ag.Tensor(X)

        def cell(h, c, w=w):
            c = c + np.tanh(h @ w.T)
            return ag.gelu(c) * h, c

        cell, h, c = jit(cell), start * 2, start[::-1]
        for _ in range(3):
            h, c = cell(h, c)
        w.data += 1
        (h * h).sum().backward()
        grads.append([*w.grad, *start.grad])
    assert_allclose(*grads)


def test_a_result_that_is_not_used_gives_no_gradient():
    a, b = ag.Tensor(4.0), ag.Tensor(0.0)
    first, _ = ag.jit(lambda: (ag.sqrt(a), ag.sqrt(b)))()
    first.backward()
    assert a.grad == 0.25 and b.node.grad is None


def test_results_are_off_the_tape_where_the_plain_ones_are_or_after_backward():
    w = ag.Tensor(2.0)
    square = ag.jit(lambda: w * w)
    assert square().requires_grad and not ag.no_grad()(square)().requires_grad

    @ag.jit
    def step():
        (loss := w * w).backward()
        return loss

    assert not step().requires_grad
    w.requires_grad = False
    assert not square().requires_grad


def test_branches_and_draws_have_the_gradient_of_their_own_call():
    w, rng = ag.Tensor(1.0), np.random.default_rng(0)
    f = ag.jit(lambda x: w**2 * rng.random() if x > 0 else w * x)
    results = [f(x) for x in (1.0, -3.0, 1.0)]
    sum(results).backward()
    assert_allclose(w.grad, 2 * np.random.default_rng(0).random(2).sum() - 3)


def test_scan_is_on_the_tape_too():
    w = ag.Tensor(X[0])
    ag.scan(lambda x: w @ x)(X).sum().backward()
    assert_allclose(w.grad, X.sum(0))


def test_a_second_derivative_needs_the_plain_function():
    cube, x = ag.jit(lambda x: x**3), ag.Tensor(2.0)
    assert ag.grad(ag.grad(cube))(2.0) == 12
    with pytest.raises(ag.JitError, match=r"twice.*ag\.grad"):
        ag.gradients(cube(x), x)


def test_a_backward_pass_that_cannot_be_traced_does_not_stop_the_forward_pass():
    op = ag.primitive(np.sin, lambda g, out, x: g * np.cos(np.asarray(x)), name="sine")
    y = ag.jit(lambda x: op(x).sum())(ag.Tensor(X))
    assert_allclose(y.item(), np.sin(X).sum())
    with pytest.raises(ag.JitError, match=r"np\.asarray"):
        y.backward()


def test_it_is_drawn_and_checked_as_one_op():
    model = nn.Linear(3, 1, seed=0)
    error = nn.squared_error(ag.jit(model)(X), D)
    error.backward()
    assert [record.op for record in ag.tape(error)] == ["Linear", "squared_error"]
    assert "Linear(" in ag.draw(error).source and "Linear(" in str(ag.explain(error))
    assert ag.cross_check(error, {model.weight: model.weight.grad}).ok


def test_a_compiled_model_can_be_switched_fitted_and_saved(tmp_path):
    plain = nn.Sequential(nn.Dropout(seed=0), nn.Linear(3, 1, seed=0))
    compiled = ag.jit(copy.deepcopy(plain))
    for model in (plain, compiled):
        nn.fit(model, X, D, loss=nn.squared_error, seed=0)
        model.eval()
    compiled.requires_grad = False
    assert not compiled[1].weight.requires_grad
    assert nn.check_backprop(ag.jit(nn.MLP([3, 1])), X, D, nn.squared_error).ok
    nn.save(compiled, tmp_path / "weights")
    nn.load(restored := nn.Sequential(nn.Dropout(0), nn.Linear(3, 1)), tmp_path / "weights")
    assert_allclose([compiled(X).data, restored(X).data], [plain(X).data] * 2)
