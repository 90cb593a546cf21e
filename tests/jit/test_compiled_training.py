"""Compiled training steps and loops leave the weights and gradients that plain ones do."""

import functools
import weakref

import numpy as np
import pandas as pd
import pytest

import autograd_mini as ag
import nn

X = np.array([1.0, -3.0])


def trainer(optimizer=nn.SGD, dtype=np.float64, sizes=(3, 5, 4)):
    model = nn.MLP(sizes, seed=0, dtype=dtype)
    opt = optimizer(model.parameters(), lr=0.05)

    def step(x, d):
        opt.zero_grad()
        loss = nn.softmax_cross_entropy(model(x), d)
        loss.backward()
        opt.step()
        return loss

    return model, opt, step


def batch(seed=0, n=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), rng.integers(4, size=n)


def assert_same_state(a, b, tolerance=1e-10):
    for p, q in zip(a.parameters(), b.parameters(), strict=True):
        assert p.dtype == q.dtype == p.grad.dtype
        np.testing.assert_allclose(p.data, q.data, atol=tolerance)
        np.testing.assert_allclose(p.grad, q.grad, atol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("optimizer", [nn.SGD, functools.partial(nn.SGD, momentum=0.9), nn.Adam, nn.AdamW])
def test_a_hundred_steps_match_eager_training_with_a_changing_rate(optimizer, dtype):
    (eager, eager_opt, plain), (model, opt, step) = trainer(optimizer, dtype), trainer(optimizer, dtype)
    compiled = ag.jit(step)
    for i in range(100):
        opt.lr = eager_opt.lr = np.float64(0.05) / (1 + i / 10)
        assert compiled(*batch(i)).item() == pytest.approx(plain(*batch(i)).item(), rel=1e-4)
    assert_same_state(model, eager, 1e-4 if dtype is np.float32 else 1e-10)
    assert compiled.traces == 1
    assert "0 through NumPy" in compiled.describe()


def test_eager_and_compiled_steps_can_alternate():
    (eager, _, plain), (model, _, step) = trainer(nn.Adam), trainer(nn.Adam)
    compiled = ag.jit(step)
    for i in range(12):
        plain(*batch(i, 4 + i % 2))
        (step if i % 3 == 0 else compiled)(*batch(i, 4 + i % 2))
        if i == 7:
            for m in (eager, model):
                m.layers[0].weight.data[0] = 0
                m.layers[1].bias.data = np.ones(4)
    assert_same_state(model, eager)


def test_a_step_does_not_change_an_earlier_graph_result_or_gradient():
    model, _, step = trainer()
    compiled, weight = ag.jit(step), model.layers[0].weight
    first = compiled(*batch())
    value, grad, grad_copy = first.item(), weight.grad, weight.grad.copy()
    graph, before = (weight * weight).sum(), weight.data.copy()
    compiled(*batch(1))
    assert first.item() == value and not first.requires_grad
    np.testing.assert_array_equal(grad, grad_copy)
    np.testing.assert_array_equal(ag.gradients(graph, [weight])[0].data, 2 * before)


def test_gradients_accumulate_until_they_are_reset():
    w = ag.Tensor([1.0, 2.0])
    add = ag.jit(lambda x: (w * x).sum().backward())
    for _ in range(3):
        add(X)
    np.testing.assert_array_equal(w.grad, 3 * X)
    with pytest.raises(FloatingPointError):
        add(X * np.nan)
    np.testing.assert_array_equal(w.grad, 3 * X)
    w.grad = 0
    add(X)
    np.testing.assert_array_equal(w.grad, X)
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 1


@pytest.mark.parametrize(
    ("spoil", "error", "match"),
    [
        (lambda x, d: (x * np.nan, d), FloatingPointError, "linear"),
        (lambda x, d: (x, d - 4), ValueError, "out of range"),
        (lambda x, d: (x, d + 4), ValueError, "out of range"),
    ],
)
@pytest.mark.parametrize("calls_before", [0, 2])
def test_a_bad_batch_raises_and_changes_no_parameter(spoil, error, match, calls_before):
    (eager, _, plain), (model, _, step) = trainer(nn.Adam), trainer(nn.Adam)
    compiled = ag.jit(step)
    for _ in range(calls_before):
        plain(*batch()), compiled(*batch())
    with pytest.raises(error, match=match):
        compiled(*spoil(*batch()))
    plain(*batch()), compiled(*batch())
    assert_same_state(model, eager)


@pytest.mark.parametrize("style", ["in place", "assign", "no_grad", "view", "item"])
def test_every_way_of_updating_data(style):
    def run(wrap):
        w = ag.Tensor([[1.0, 2.0], [3.0, 4.0]])

        def step(lr):
            nonlocal w
            w.grad = 0
            (w * w).sum().backward()
            w.grad *= 0.5
            if style == "in place":
                w.data -= lr * w.grad
            elif style == "assign":
                w.data = w.data.T - lr * w.grad
            elif style == "no_grad":
                with ag.no_grad():
                    w -= lr * w.grad
            elif style == "view":
                row = w.data.T[1]
                row *= lr
            else:
                w.data[0, 1:] -= lr
                w.data[w.data > 3] = 3

        step, held = wrap(step), []
        for lr in (0.1, 0.2, 0.3):
            held.append(w.data)
            step(lr)
        return np.array([w.data, w.grad, *held])

    np.testing.assert_allclose(run(ag.jit), run(lambda f: f))


def test_two_parameters_can_swap():
    a, b = ag.Tensor([1.0, 2.0]), ag.Tensor([3.0, 4.0])

    @ag.jit
    def swap():
        a.data, b.data = b.data, a.data

    for _ in range(3):
        swap()
    assert (a.tolist(), b.tolist()) == ([3, 4], [1, 2])


def test_tensor_arguments_and_their_aliasing():
    f = ag.jit(lambda a, b: (a * b * b).sum().backward())
    for alias in (False, True, False, False):
        a = ag.Tensor(X)
        b = a if alias else ag.Tensor(2 * X)
        f(a, b)
        np.testing.assert_allclose(a.grad, 3 * X**2 if alias else 4 * X**2)
    assert f.traces == 2


def test_a_second_model_shares_the_program_but_not_the_gradients():
    f = ag.jit(lambda model, x: (model.zero_grad(), model(x).sum().backward()))
    first, second = nn.MLP([2, 2], seed=0), nn.MLP([2, 2], seed=1)
    f(first, X), f(second, 2 * X)
    np.testing.assert_allclose(2 * first.layers[0].weight.grad, second.layers[0].weight.grad)
    assert f.traces == 1
    reference = weakref.ref(second)
    del second
    assert reference() is None


def test_freezing_and_replacing_a_parameter_are_noticed():
    (eager, _, plain), (model, _, step) = trainer(), trainer()
    for m, f in ((eager, plain), (model, ag.jit(step))):
        f(*batch())
        m.layers[0].weight.requires_grad = False
        f(*batch())
        m.layers[0].weight = ag.Tensor(np.ones(m.layers[0].weight.shape), requires_grad=False)
        m.activation = "relu"
        f(*batch())
    assert_same_state(model, eager)


def test_lists_and_frames_give_what_arrays_give():
    (eager, _, plain), (model, _, step) = trainer(), trainer()
    compiled = ag.jit(step)
    for i in range(60):
        x, d = batch(i)
        plain(x, d)
        compiled(*((x.tolist(), d.tolist()) if i % 2 else (pd.DataFrame(x), pd.Series(d))))
    assert_same_state(model, eager)
    assert ag.jit(lambda a, b: ag.sum(a + b))([1.0, 2.0], [3.0]) == 6
    assert ag.jit(lambda x, shape: x.reshape(shape))(X, [2, 1]).shape == (2, 1)
    assert ag.jit(lambda frame, x: x * frame.mean()["a"])(pd.DataFrame({"a": [1, 3], "b": [9, 9]}), 2.0) == 4


def test_a_method_can_be_compiled():
    class Model(nn.MLP):
        @ag.jit
        def predict(self, x):
            return self(x).argmax(axis=1)

    for seed in range(3):
        model = Model([3, 4], seed=seed)
        np.testing.assert_array_equal(model.predict(batch()[0]), model(batch()[0]).argmax(axis=1))


def test_scan_matches_a_loop_and_stops_at_a_bad_batch():
    (eager, _, plain), (model, _, step) = trainer(nn.Adam), trainer(nn.Adam)
    xs, ds = map(np.array, zip(*map(batch, range(50))))
    loop = ag.scan(step)
    np.testing.assert_allclose(loop(xs, ds).data, [plain(x, d).item() for x, d in zip(xs, ds)])
    assert_same_state(model, eager)
    assert "The loop is native" in loop.describe()
    ds[30, 2] = 7
    for run in (loop, lambda xs, ds: list(map(plain, xs, ds))):
        with pytest.raises(ValueError, match="Label 7"):
            run(xs, ds)
    assert_same_state(model, eager)


def test_scan_with_large_rows_leaves_them_untouched():
    xs = np.random.default_rng(0).normal(size=(5, 10_000))
    before = xs.copy()
    doubled, total = ag.scan(lambda x, k: (x * k, x.sum()))(xs, k=2.0)
    np.testing.assert_array_equal([xs, doubled], [before, 2 * before])
    np.testing.assert_allclose(total, xs.sum(axis=1))
    with pytest.raises(ValueError, match="one length"):
        ag.scan(np.add)(xs, xs[1:])
