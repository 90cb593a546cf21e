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


@pytest.mark.parametrize(
    "f",
    [lambda x: float(x[0]), lambda x: x[x > 0], lambda x: np.asarray(x), lambda x: np.eye(3)[x.argsort()], np.nonzero],
)
def test_what_needs_the_numbers_raises(f):
    with pytest.raises(ag.JitError):
        ag.jit(f)(X)


def test_changing_python_state_raises_and_changes_nothing():
    log, box, count, ticks = [], types.SimpleNamespace(n=0), 0, itertools.count()
    rng, python_rng = np.random.default_rng(0), random.Random(0)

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
        lambda x: x + rng.bit_generator.random_raw(),
        lambda x: x + python_rng.random(),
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


@pytest.mark.parametrize("f", [lambda w, s: (w * s).std(), lambda w, s: (s - w)[0], lambda w, s: np.add(w, s).mean()])
def test_pandas_arithmetic_is_not_compiled_as_numpys(f):
    with pytest.raises(ag.JitError, match="to_numpy"):
        ag.jit(f)(2.0, pd.Series([1.0, np.nan, 4.0])[::-1])
