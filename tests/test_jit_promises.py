"""A compiled call does what the plain function would, or raises."""

import copy
import dataclasses
import functools
import gc
import itertools
import random
import subprocess
import sys
import threading
import types
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.special

import autograd_mini as ag
import nn

SCALE = 2.0
TABLE = np.array([1.0, 2.0])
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
        m.layers[1].bias = ag.Tensor(np.ones(4))
        m.activation = "relu"
        f(*batch())
    assert_same_state(model, eager)


def helper(x):
    return x * SCALE + TABLE.sum()


def test_globals_of_called_functions_are_watched(monkeypatch):
    f = ag.jit(lambda x: helper(x))
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    f(X)
    TABLE[0] = 10
    np.testing.assert_array_equal(f(X), 2 * X + 12)
    assert f.traces == 1 and type(TABLE) is np.ndarray
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    np.testing.assert_array_equal(f(X), 3 * X + 12)


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 1.0


class WithProperty:
    factor = 1.0

    def __init__(self):
        self._k = 1.0

    @property
    def k(self):
        return self._k * self.factor


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: types.SimpleNamespace(k=1.0), lambda o: o.k, lambda o: setattr(o, "k", 5.0)),
        (Slotted, lambda o: o.k, lambda o: setattr(o, "k", 5.0)),
        (WithProperty, lambda o: o.k, lambda o: setattr(o, "_k", 5.0)),
        (WithProperty, lambda o: o.k, lambda o: setattr(o, "factor", 5.0)),
        (lambda: type("Config", (), {"k": 1.0}), lambda o: o.k, lambda o: setattr(o, "k", 5.0)),
        (lambda: type("C", (), {"k": 1.0})(), lambda o: type(o).k, lambda o: setattr(type(o), "k", 5.0)),
        (lambda: types.SimpleNamespace(k1=1.0), lambda o: getattr(o, "k" + str(1)), lambda o: setattr(o, "k1", 5.0)),
        (lambda: {"a": [{"k": 1}]}, lambda o: o["a"][0]["k"], lambda o: o["a"][0].update(k=5)),
        (dict, lambda o: o.get("k", 1), lambda o: o.update(k=5)),
        (lambda: [1.0], sum, lambda o: o.append(4.0)),
        (lambda: {1}, len, lambda o: o.update(range(5))),
        (lambda: (np.ones(1), 2), lambda o: o[0][0], lambda o: o[0].fill(5)),
        (lambda: np.ones(1, int), lambda o: len(range(o[0])), lambda o: o.fill(5)),
        (lambda: np.ones(1), lambda o: np.asarray(o)[0], lambda o: o.fill(5)),
        (lambda: pd.DataFrame({"k": [1.0]}), lambda o: o["k"].sum(), lambda o: o.__setitem__("k", 5.0)),
        (lambda: [lambda: 1], lambda o: o[0](), lambda o: o.__setitem__(0, lambda: 5)),
        (lambda: functools.partial(np.sum, np.ones(1)), lambda o: o(), lambda o: o.args[0].fill(5)),
        (lambda: ag.Tensor(1.0), lambda o: o.item(), lambda o: setattr(o, "data", 5)),
    ],
)
def test_a_changed_number_is_never_frozen(make, read, change):
    thing = make()
    f = ag.jit(lambda x: x * read(thing))
    np.testing.assert_array_equal(f(X), X)
    change(thing)
    np.testing.assert_array_equal(f(X), 5 * X)


def test_state_that_the_function_does_not_read_may_change():
    model = nn.MLP([2, 2], seed=0)
    model.notes = []
    f = ag.jit(lambda x: model(x))
    for i in range(3):
        model.notes.append(i)
        f(X)
    assert f.traces == 1


def test_endless_retracing_raises_but_many_shapes_do_not():
    config = types.SimpleNamespace(k=0)
    f = ag.jit(lambda x: x.sum() / len(x) + config.k)
    for n in range(1, 30):
        assert f(np.ones(n)) == 1
    with pytest.raises(ag.JitError, match=r"config\.k keeps changing"):
        for config.k in range(100):
            assert f(np.ones(1)) == 1 + config.k


def test_float_arguments_are_inputs_and_do_not_promote():
    f = ag.jit(lambda x, k: x * (k / 2))
    for k in (1.0, 2.5, 7.0):
        result = f(X.astype(np.float32), k)
        assert result.dtype == np.float32
        np.testing.assert_array_equal(result, X * k / 2)
    assert f.traces == 1
    inverse = ag.jit(lambda k: 1 / k)
    assert inverse(4.0) == 0.25
    with pytest.raises(ZeroDivisionError):
        inverse(0.0)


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


def test_an_array_changed_in_place_is_written_back():
    velocity = np.zeros(2)

    @ag.jit
    def push(x, y):
        velocity[:] += x
        x *= 2
        return y + 0

    x = X.copy()
    push(x, X), push(x, X)
    np.testing.assert_array_equal([velocity, x], [3 * X, 4 * X])
    np.testing.assert_array_equal(push(x, x[::-1]), 8 * X[::-1])


def test_a_branch_names_its_line_and_where():
    def f(x):
        if x.sum() > 0:
            return x
        return -x

    with pytest.raises(ag.JitError, match=r"(?s)where.*line \d+\n +if x\.sum\(\) > 0"):
        ag.jit(f)(X)


@pytest.mark.parametrize(
    "f",
    [lambda x: float(x[0]), lambda x: x[x > 0], lambda x: np.asarray(x), lambda x: np.eye(3)[x.argmax()], np.nonzero],
)
def test_what_needs_the_numbers_raises(f):
    with pytest.raises(ag.JitError):
        ag.jit(f)(X)


def test_changing_python_state_raises_and_changes_nothing():
    log, box, count, ticks = [], types.SimpleNamespace(n=0), 0, itertools.count()
    rng, python_rng = np.random.default_rng(0), random.Random(0)
    draw = rng.random

    def counting(x):
        nonlocal count
        count += 1

    def stepping(x):
        box.n += 1

    for f in [
        counting,
        stepping,
        lambda x: log.append(x),
        lambda x: setattr(box, "last", x),
        lambda x: x + rng.random(),
        lambda x: x + draw(),
        lambda x: x + python_rng.random(),
        lambda x: x + np.random.rand(),
        lambda x: x + random.random(),
        lambda x: x + np.random.default_rng().random(),
        lambda x: x + next(ticks),
    ]:
        with pytest.raises(ag.JitError, match="line"):
            ag.jit(f)(X)
    assert (log, vars(box), count) == ([], {"n": 0}, 0)
    assert rng.random() == np.random.default_rng(0).random()


def test_dropout_draws_the_masks_of_eager_code():
    layer = nn.Dropout(0.3, seed=0)
    twin, f = copy.deepcopy(layer), ag.jit(lambda x: layer(x))
    x = np.ones((7, 9), np.float32)
    results = [f(x) for _ in range(3)]
    np.testing.assert_array_equal(results, [twin(x) for _ in range(3)])
    assert not np.array_equal(results[0], results[1]) and results[0].dtype == np.float32
    assert "0 through NumPy" in f.describe()
    layer.eval()
    np.testing.assert_array_equal(f(x), x)


def test_an_op_that_needs_real_arrays_runs_through_numpy():
    erf = ag.primitive(
        lambda x: scipy.special.erf(np.asarray(x)), lambda g, out, x: g * 2 / np.pi**0.5 * np.exp(-(x**2)), name="erf"
    )
    plain = ag.value_and_grad(lambda x: erf(x * 0.5).sum())
    f = ag.jit(plain)
    f(X)
    for got, expected in zip(f(2 * X), plain(2 * X)):
        np.testing.assert_allclose(got, expected)
    assert "NumPy: erf" in f.describe()


def test_jit_nests_with_transforms_and_itself():
    cube = ag.jit(lambda x: (x**3).sum())
    np.testing.assert_allclose(ag.grad(cube)(X), 3 * X**2)
    np.testing.assert_allclose(ag.jit(ag.hessian(cube))(X), np.diag(6 * X))
    assert ag.jit(lambda x: {"twice": 2 * cube(x), "n": 3})(X) == {"twice": -52, "n": 3}


def test_no_grad_is_watched_and_an_outside_graph_is_refused():
    w = ag.Tensor(2.0)
    f, h = ag.jit(lambda: (w * 3).requires_grad), w * 2
    assert f()
    with ag.no_grad():
        assert not f()
    with pytest.raises(ag.JitError, match="outside"):
        ag.jit(lambda: (h * 3).backward())()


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


def test_threads_can_share_a_function_and_compile_at_once():
    table, wrong = np.arange(4.0), []
    shared = ag.jit(lambda x: (x[:, None] * table).sum())

    def work(k):
        for n in range(1, 6):
            for _ in range(200):
                if shared(np.full(n, k)) != 6 * n * k or (table * 2).sum() != 12:
                    wrong.append((k, n))

    threads = [threading.Thread(target=work, args=(float(k),)) for k in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong and type(table) is np.ndarray


def test_a_dropped_function_frees_its_machine_code():
    f = ag.jit(lambda x: x * 0.12345)
    f(X)
    code = weakref.ref(f.versions[0].executable.codes[0])
    del f
    gc.collect()
    assert code() is None


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thousand_compilations_keep_under_30_mib():
    script = """
import numpy as np, autograd_mini as ag
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 2**20
for i in range(1050):
    if i == 50:
        before = resident()
    assert ag.jit(lambda x: x + i)(np.zeros(3))[0] == i
print(resident() - before)
"""
    assert float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout) < 30


def test_without_llvmlite_everything_runs_through_numpy():
    script = """
import sys
sys.modules["llvmlite"] = None
import autograd_mini as ag, nn
f = ag.jit(ag.grad(lambda x: x**3))
assert f(2.0) == 12 and f(3.0) == 27
assert nn.fit(nn.MLP([1, 1]), [[1], [2]], [2, 4], loss=nn.squared_error, epochs=3).loss
print(f.describe())
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout
    assert "0 steps in native code" in printed and "pip install llvmlite" in printed
