"""Inputs that break other engines, and their relatives."""

import copy
import gc
import math
import sys
import threading
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag
import nn
from autograd_mini import Tensor, log, sigmoid, softmax, sqrt, where

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
f32, inf, nan = np.float32, np.inf, np.nan

# function, input, value, gradient
CASES = {
    "where hides NaN": (lambda x: where(x > 0, sqrt(x), 3 * x).sum(), [-4, 9], -9, [3, 1 / 6]),
    "indexing hides NaN": (lambda x: (2 * log(x)).reshape(2, 1)[1, 0], [0, 1], 0, [0, 2]),
    "set hides NaN": (lambda x: sqrt(x).at[0].set(1).sum(), [-4, 9], 4, [0, 1 / 6]),
    "nansum hides NaN": (lambda x: np.nansum(x * np.array([nan, 2])), [1, 1], 2, [0, 2]),
    "low powers at 0": (lambda x: x**0.0 + x**1.0 + x**2.0, 0, 1, 1),
    "array of powers at 0": (lambda x: (x ** np.arange(3)).sum(), 0, 1, 1),
    "0 to a power": (lambda y: 0.0**y, 2, 0, 0),
    "cube of a negative": (lambda x: x**3.0, -2, -8, 12),
    "norm at 0": (ag.norm, [0, 0], 0, [0, 0]),
    "huge norm": (ag.norm, [3e200, 4e200], 5e200, [0.6, 0.8]),
    "tiny norm": (ag.norm, f32([3e-30, 4e-30]), 5e-30, [0.6, 0.8]),
    "std of equals": (ag.std, [0.1, 0.1, 0.1], 0, [0, 0, 0]),
    "huge division": (lambda x: 1e200 / x, 1e200, 1, -1e-200),
    "zero in prod": (ag.prod, [2, 0, 3], 0, [0, 6, 0]),
    "prod underflows": (ag.prod, [1e-200, 1e-200], 0, [1e-200, 1e-200]),
    "zero in cumprod": (lambda x: x.cumprod().sum(), [2, 0, 3], 2, [1, 8, 0]),
    "cosine of 0": (lambda x: nn.cosine_similarity(x, [3, 4]), [0, 0], 0, [0, 0]),
    "huge cosine": (lambda x: nn.cosine_similarity(x, [1, 0]), [3e200, 4e200], 0.6, [1.28e-201, -9.6e-202]),
    "log(1 - sigmoid)": (lambda x: -log(1 - sigmoid(x)), 40, 40, 1),
    "the same in float32": (lambda x: -log(1 - sigmoid(x)), f32(16.6), 16.6, 1),
    "the same, widened": (lambda x: -log(1 - sigmoid(x).astype(float)), f32(10), 10.0000454, 0.9999546),
    "log1p(-sigmoid)": (lambda x: -np.log1p(-sigmoid(x)), 40, 40, 1),
    "log(-sigmoid + 1)": (lambda x: -log(-sigmoid(x) + 1), 40, 40, 1),
    "chosen probability": (lambda x: -log(where([1, 0], sigmoid(x), 1 - sigmoid(x))).sum(), [-800, 40], 840, [-1, 1]),
    "log2(sigmoid)": (lambda x: -np.log2(sigmoid(x)) * math.log(2), -800, 800, -1),
    "log(1 - softmax)": (lambda x: -log(1 - softmax(x))[0], [800, 0], 800, [1, -1]),
    "saturated binary": (lambda x: nn.binary_cross_entropy(sigmoid(x), [1]), [-60], 60, [-1]),
    "log softmax, indexed": (lambda x: -log(softmax(x))[1], [800, 0], 800, [1, -1]),
    "softmax, indexed, log": (lambda x: -log(softmax(x)[1]), [800, 0], 800, [1, -1]),
    "saturated classes": (lambda x: nn.cross_entropy(softmax(x), [1]), f32([[95, 0]]), 95, [[1, -1]]),
    "-inf logit": (lambda x: nn.sigmoid_cross_entropy(x, [0]), [-inf], 0, [0]),
    "masked class": (lambda x: nn.softmax_cross_entropy(x, [1]), [-inf, 0, 0], math.log(2), [0, -0.5, 0.5]),
    "masked row": (lambda x: ag.logsumexp(ag.logsumexp(x, 1)), [[-inf, -inf], [1, -inf]], 1, [[0, 0], [1, 0]]),
    "logit 0": (lambda x: nn.sigmoid_cross_entropy(x, [1]), [0], math.log(2), [-0.5]),
    "tie in max": (ag.max, [2, 2, 1], 2, [0.5, 0.5, 0]),
    "tie in maximum": (lambda x: np.maximum(x[0], x[1]), [2, 2], 2, [0.5, 0.5]),
    "kinks": (lambda x: abs(x) + x.relu(), 0, 0, 0),
    "repeated index": (lambda x: x[[1, 1, 1, 0]].sum(), [2, 5], 17, [1, 3]),
    "broadcast both ways": (lambda x: (x.reshape(2, 1) * x.reshape(1, 2)).sum(), [1, 2], 9, [6, 6]),
    "array on the left": (lambda x: (np.array([2.0, 3.0]) * x).sum(), [1, 1], 5, [2, 3]),
    "column against flat": (lambda x: nn.squared_error(x, [1, 3]), [[1], [3]], 0, [[0], [0]]),
    "integers": (lambda x: (x * 0.5).sum(), [1, 2], 1.5, [0.5, 0.5]),
    "float32": (lambda x: x.max() * 0.5 + x.mean(), f32([1, 2]), 2.5, [0.5, 1]),
    "nested grad": (lambda x: ag.grad(lambda y: x * y * y)(x), 3, 18, 12),
    "grad of a closure": (lambda w: w * w + ag.grad(lambda x: w * x * x)(3.0), 2, 16, 10),
}


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    return ag.jit if request.param == "compiled" else lambda f: f


def backward(f, data, run):
    x = Tensor(data)

    def step():
        y = f(x)
        y.backward()
        return y

    return run(step)(), x


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name, run):
    f, data, value, gradient = CASES[name]
    y, x = backward(f, data, run)
    assert_allclose(y.item(), value, rtol=2e-6)
    assert_allclose(x.grad, gradient, rtol=2e-6)
    assert x.grad.dtype == x.dtype
    assert y.dtype == x.dtype or "widened" in name
    with ag.no_grad():
        assert_allclose(f(x).item(), value, rtol=2e-6)


@pytest.mark.parametrize(
    ("f", "data", "error", "words"),
    [
        (lambda x: x**0.5, -4, FloatingPointError, r"power\(-4, 0.5\)"),
        (lambda x: sqrt(x) ** 2, 0, FloatingPointError, r"sqrt\(0\)"),
        (lambda x: 1 / (1 + ag.exp(-x)), -800, FloatingPointError, "exp.*sigmoid"),
        (ag.relu, nan, FloatingPointError, "not finite"),
        (lambda x: (x * np.array([1, nan])).sum(), [1, 2], FloatingPointError, r"index \[1\].*data"),
        (lambda x: nn.softmax_cross_entropy(x, [-1]), [[1, 2]], ValueError, "Label -1 in row 0"),
        (lambda x: nn.softmax_cross_entropy(x, [2]), [[1, 2]], ValueError, "from 0 to 1"),
        (lambda x: nn.squared_error(x, np.ones((0, 2))), np.ones((0, 2)), ValueError, "empty"),
        (lambda x: x + math.exp(x), 1, TypeError, r"ag.exp.*\.item\(\)"),
        (lambda x: np.linalg.eigvals(x), [[1]], TypeError, "no derivative rule"),
        (lambda x: x + np.ones(3), [1, 2], ValueError, r"shapes \(2,\) and \(3,\)"),
        (lambda x: x * 2, [1, 2], ValueError, r"scalar.*\.sum\(\)"),
        (lambda x: x.sum().__setitem__(..., 1), [1, 2], TypeError, r"scalar.*`t = v`"),
        (lambda x: ag.maximum(x, 0, x), [1, 2], TypeError, "takes 2"),
    ],
)
def test_errors_name_the_cause(f, data, error, words, run):
    with pytest.raises((error, ag.JitError) if run is ag.jit else error, match=words):
        backward(f, data, run)


def test_cosine_is_never_above_one(run):
    x = np.vstack([np.ones(3), np.random.default_rng(0).normal(size=(50, 3))])
    assert run(lambda x: nn.cosine_similarity(x, x))(x).max() == 1


def test_a_failed_pass_changes_no_gradient():
    a, x = Tensor(1.0), Tensor(0.0)
    (3 * a).backward()
    with pytest.raises(FloatingPointError):
        (a + sqrt(x) ** 2).backward()
    assert (a.grad, x.grad) == (3, 0)
    assert np.isnan(ag.grad(lambda x: sqrt(x) ** 2)(0.0))


def test_backward_differentiates_the_forward_pass_that_ran():
    x, c, index = Tensor([3.0, 5.0]), np.array([2.0]), np.array([0])
    held = x.data
    y = (x[index] * c).sum() + (x * x).sum()
    c[0], index[0], held[1] = 9, 1, 0
    x.data -= 1
    y.backward()
    assert x.grad.tolist() == [8, 10]


def test_a_custom_op_may_write_into_its_arguments():
    def double(x):
        x *= 2
        return x

    x = Tensor([1.0])
    (ag.primitive(double, lambda g, out, x: double(g))(x) + x).sum().backward()
    assert (x.data, x.grad) == (1, 3)


def test_gradients_share_no_memory_and_can_be_put_back():
    a, b = Tensor([1.0]), Tensor([1.0])
    (a + b).sum().backward()
    a.grad *= 0
    saved = b.grad
    assert saved == 1
    (5 * b).sum().backward()
    b.grad = saved
    assert b.grad == 1


def test_leaves_accumulate_and_results_do_not(run):
    def twice(x):
        y = x * 2 * 3
        y.backward()
        return y

    def shared(x):
        h = x * x
        (h * 2).backward()
        return h * 5

    assert backward(twice, 1, run)[1].grad == 12
    assert backward(shared, 1, run)[1].grad == 14


def test_a_chain_of_a_million_is_freed_without_the_collector():
    gc.disable()
    try:
        x = Tensor(1.0)
        y = x + 1
        first = weakref.ref(y)
        for _ in range(999_999):
            y = y + 1
        y.backward()
        assert x.grad == 1
        assert len(ag.draw(y).source) < 10**6
        del y
        assert first() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("wrap", [np.asarray, Tensor])
def test_kept_losses_do_not_fill_memory(monkeypatch, wrap):
    monkeypatch.setattr(sys.modules["autograd_mini.memory"], "BUDGET", 2**21)
    w, total, losses = Tensor(np.ones(20_000)), 0, []
    kept = (w * w).sum()
    kept.backward(retain_graph=True)
    kept.backward(retain_graph=True)
    tracemalloc.start()
    for _ in range(300):
        losses.append(w @ wrap(np.ones(20_000)))
        (losses[-1] / 4).backward()
        total += losses[-1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23
    assert total.item() == 300 * 20_000
    assert len(ag.tape(kept)) == 2
    assert len(ag.tape(losses[-1])) == 1
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        losses[0].backward()


def test_logs_of_single_probabilities_share_their_work():
    y = softmax(Tensor(np.arange(50) * 100.0))
    logs = [log(p) for p in y]
    assert_allclose([t.item() for t in logs], np.arange(-49, 1) * 100.0, atol=1e-30)
    assert len({id(t.node.options["exact"].probability.sources[0].log(False)) for t in logs[:40]}) == 1


def test_no_grad_is_local_to_its_thread():
    inside, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=ag.no_grad()(lambda: (inside.set(), done.wait(10))))
    thread.start()
    inside.wait(10)
    recorded = (Tensor(1.0) * 2).requires_grad
    done.set()
    thread.join()
    assert recorded


def test_updates_that_would_not_train_raise():
    p, computed = Tensor([1.0]), 0.1 * Tensor([1.0])
    (p * computed).sum().backward()
    with pytest.raises(RuntimeError, match="no_grad"):
        p -= 0.1 * (p.grad + 0.01 * p)
    with ag.no_grad(), pytest.raises(RuntimeError, match="not a leaf"):
        computed -= computed.grad
    with pytest.raises(RuntimeError, match="no_grad"):
        p[:][0] = 5
    with ag.no_grad():
        for q in [p]:
            q -= q.grad
    assert p.data == 0.9


def test_a_copied_result_has_no_graph():
    x = Tensor(2.0)
    with pytest.raises(RuntimeError, match="copy"):
        copy.deepcopy((x, x * x))[1].backward()


def test_jit_freezes_nothing():
    class Settings:
        scale = 2.0

    settings, rng = Settings(), np.random.default_rng(0)
    f = ag.jit(lambda x: settings.scale * x / len(x))
    first = f(np.ones(4))
    assert f(np.ones(2)).tolist() == [1, 1]
    settings.scale = 4.0
    assert (f(np.ones(4)).tolist(), first.tolist()) == ([1] * 4, [0.5] * 4)
    flip, noisy = ag.jit(lambda x: x if x > 0 else -x), ag.jit(lambda: rng.random())
    assert flip(2.0) == flip(-2.0) == 2 and noisy() != noisy()


def test_reading_data_between_ops_does_not_copy_it_into_every_record():
    x = Tensor(np.ones(10_000))
    tracemalloc.start()
    y = sum(x[i] * x.data[i] for i in range(200))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert y.item() == 200
    assert held < 2**21


def test_a_leaf_that_was_frozen_in_the_forward_pass_gets_no_partial_gradient():
    a, b = Tensor(2.0), Tensor(3.0)
    before = a * b
    b.requires_grad = False
    during = a * b * (b * 2)
    b.requires_grad = True
    during.backward()
    assert (a.grad, b.grad) == (18, 0)
    before.backward()
    assert b.grad == 2
    with pytest.raises(RuntimeError, match="incomplete"):
        (before + during).backward()


def test_gradients_do_not_accumulate_to_nan():
    x = Tensor(0.0)
    sqrt(x).backward()
    with pytest.raises(FloatingPointError, match="already holds inf"):
        (-sqrt(x)).backward()
    assert x.grad == inf


def test_no_grad_nests_and_decorates_without_brackets():
    block = ag.no_grad()
    with block, block:
        assert not (Tensor(1.0) * 2).requires_grad
    assert not ag.no_grad(lambda: Tensor(1.0) * 2)().requires_grad
    assert (Tensor(1.0) * 2).requires_grad


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [8, 5000])
def test_an_infinite_gradient_stops_at_a_closed_relu_of_any_size(size, dtype):
    x = ag.Tensor(np.resize([-1, 4], size), dtype=dtype)
    ag.sqrt(ag.relu(x)).sum().backward()
    assert x.grad.dtype == dtype and x.grad.tolist() == [0, 0.25] * (size // 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [3, 9000])
@pytest.mark.parametrize("top", [0.5, 29.9, 30.1, 500])
def test_softmax_cross_entropy_is_the_same_with_and_without_its_guards(top, rows, dtype):
    u = ag.Tensor(np.tile([top, -top], (rows, 1)), dtype=dtype)
    loss = nn.softmax_cross_entropy(u, np.ones(rows, int))
    loss.backward()
    assert loss.dtype == dtype and loss.item() == pytest.approx(np.logaddexp(0, 2 * top), rel=1e-5)
    np.testing.assert_allclose(u.grad * rows, np.tile([1, -1], (rows, 1)) / (1 + np.exp(-2 * top)), rtol=1e-5)
