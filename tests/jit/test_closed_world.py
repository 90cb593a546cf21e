"""Whatever a compiled function reads is an input, or guarded, or refused."""

import contextvars
import copy
import functools
import multiprocessing
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import types
import warnings
from collections.abc import Iterable, Sized
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.stats import qmc
from state_changes import CASES, build

import autograd_mini as ag
import nn
from nn.training import trainers

X = np.array([1.0, -3.0])
# These have a part written in C that cannot be seen into, or are used up by being read.
REFUSED = ["v = c.values()", "memoryview", "SimpleQueue", "it = ", "frompyfunc"]


def test_the_table_is_long():
    assert len(set(CASES)) >= 150


@pytest.mark.parametrize("case", CASES)
def test_a_change_is_followed_or_refused(case):
    read, change = build(case)
    compiled = ag.jit(read)
    if any(words in case for words in REFUSED):
        with pytest.raises(ag.JitError, match=r"(?s)(cannot see into.*numbers out|cannot follow).*line"):
            compiled(X)
        return
    with warnings.catch_warnings(action="error"):
        for _ in range(4):  # The first calls may fill a cache.
            assert_allclose(compiled(X), X)
        assert compiled.hits
        change()
        for _ in range(3):
            assert_allclose(compiled(X), 5 * X)
    assert_allclose(read(X), 5 * X)


@pytest.mark.parametrize(
    "make", [lambda k: np.poly1d([k, 0]), lambda k: Fraction(k, 2).__rtruediv__, lambda k: (k * X).__mul__]
)
def test_an_argument_of_a_librarys_class_is_followed_or_refused(make):
    f = ag.jit(lambda p, x: x * p(1.0))
    for k in (1, 2, 1):
        assert_allclose(f(make(k), X), X * make(k)(1.0))


def test_fit_keeps_no_trace_of_a_users_model():
    class Net(nn.Module):
        def __init__(self, matrix):
            self.matrix, self.layer = scipy.sparse.csr_matrix(matrix), nn.Linear(2, 1, seed=0)

        def forward(self, x):
            return self.layer(x @ self.matrix.toarray())

    x = np.eye(2)
    for k in (1, 5):
        expected = nn.squared_error(Net(k * x)(x), [1, 2]).item()
        assert_allclose(nn.fit(Net(k * x), x, [1, 2], loss=nn.squared_error).loss, expected)
    assert all(version.is_all_ours for version in trainers.kept_steps.versions)


def test_pytorchs_randomness_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ag.JitError, match="random"):
        ag.jit(lambda x: x + torch.randn(2).numpy())(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: nn.Dropout(0.5)(x),
        lambda x: x + qmc.LatinHypercube(2).random()[0],
        lambda x: x + (np.random.default_rng().random() < 1e-9),
        lambda x: x + scipy.stats.norm.rvs(),
        lambda x: x + random.SystemRandom().random(),
    ],
)
def test_hidden_randomness_is_refused(f):
    f(X)
    with pytest.raises(ag.JitError, match=r"(?i)random"):
        ag.jit(f)(X)


def test_a_list_that_is_differentiated_stays_a_list():
    def f(c):
        return sum(k * 2.0**i for i, k in enumerate([1.0] + c))  # noqa: RUF005

    assert ag.jit(ag.value_and_grad(f))([2.0, 3.0]) == (17, [2, 4])


def scalar_then_in_place(x):
    s = x.sum()
    a = s[...]
    a += 1
    return s + a


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (scalar_then_in_place, X),
        (lambda x: np.pad(x, 1) * 2, np.array([1, 2, 3], ">i4")),
        (lambda x: np.sort(x) * np.array([1, 2], ">f8"), X.astype(">f4")),
        (lambda x: (x * 2).sum(), np.ma.array(X, mask=[0, 1])),
        (lambda x: (x * np.ma.array(X, mask=[0, 1])).sum(), X),
    ],
)
def test_an_unusual_array_gives_the_plain_result_or_is_refused(f, x):
    try:
        result = ag.jit(f)(x)
    except ag.JitError as error:
        assert "line" in str(error)
    else:
        assert_allclose(result, f(x))


def test_guards_grow_only_with_what_is_read():
    vocabulary, arrays = {f"word{i}": i for i in range(50_000)}, [np.zeros(2) for _ in range(200)]
    lookup = ag.jit(lambda x, word: x * len(vocabulary) + vocabulary[word])
    assert_allclose(lookup(X, "word7"), 50_000 * X + 7)
    assert len(lookup.describe("guards")) < 2000
    vocabulary["word8"] = 0
    lookup(X, "word7")
    assert lookup.traces == 1

    @ag.jit
    def push(x):
        for a in arrays:
            a += x

    push(X), push(X)
    assert_allclose(arrays, [2 * X] * 200)
    assert len(push.describe("guards")) < 200 * 600


def test_code_that_does_not_run_is_not_read():
    def f(x):
        assert x.ndim == 1, pytest.main([])
        return x if x.ndim else other()

    def other():
        return sum(map(len, CASES))

    assert len((compiled := ag.jit(f))(X)) == 2
    assert len(compiled.describe("guards").splitlines()) < 80


def test_an_object_that_cannot_be_seen_into_may_be_named_if_it_is_not_used():
    log = iter(range(9))
    assert_allclose(ag.jit(lambda x: x if x.ndim else next(log))(X), X)
    assert next(log) == 0


@pytest.mark.parametrize("f", [lambda v: v.set(1), lambda v: threading.Thread(target=v.get).start()])
def test_an_effect_outside_the_function_is_refused(f):
    variable = contextvars.ContextVar("variable", default=0)
    with pytest.raises(ag.JitError, match=r"changes|thread"):
        ag.jit(lambda: f(variable) is None)()
    assert variable.get() == 0


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_ctrl_c_while_tracing_leaves_the_users_variables():
    script = """
import gc, random, signal, sys, numpy as np, autograd_mini as ag
from autograd_mini.jit.capture.recording import record
tables, rng, W = [np.ones(2) for _ in range(20)], np.random.default_rng(0), np.ones(2)
state, stopped = rng.bit_generator.state, 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
sys.unraisablehook = lambda error: None
for _ in range(600):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-3))
        record(lambda x: sum(tables) * W * x + rng.random(), (1.0,), {})
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        stopped += 1
    assert {type(x) for x in [W, *tables]} == {np.ndarray} and type(rng) is np.random.Generator
    assert rng.bit_generator.state == state and sys.getprofile() is None
assert stopped > 50 and (ag.Tensor(2.0) * 3).item() == 6
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_can_fit_while_another_thread_of_its_parent_did():
    script = """
import os, signal, threading, time, numpy as np, nn
def fit(width):
    nn.fit(nn.MLP([2, width, 1]), np.ones((64, 2)), np.ones(64), loss=nn.squared_error, epochs=200)
def work():
    for width in range(10**6):
        fit(2 + width % 3 * width)
fit(2)
threading.Thread(target=work, daemon=True).start()
for _ in range(8):
    time.sleep(0.03)
    if not (child := os.fork()):
        signal.alarm(60), fit(2), fit(77), os._exit(0)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize(
    ("f", "bad", "good"),
    [(lambda n: 1 / n, 0, 4), (lambda i: X[i], 7, 1), (lambda a: np.linalg.cholesky(a)[0, 0], -np.eye(2), np.eye(2))],
)
def test_an_error_that_the_function_catches_decides_only_its_own_call(f, bad, good):
    def guarded(x):
        try:
            return f(x)
        except Exception:
            return 99.0

    compiled = ag.jit(guarded)
    assert [compiled(x) for x in (bad, good, bad, good)] == [99, f(good)] * 2 and compiled.hits == 2


def test_a_cache_keeps_its_entries_and_gets_no_tracer():
    table = np.ones(2)

    @functools.cache
    def weight(name):
        return ag.Tensor(table * len(name))

    first, f = weight("a"), ag.jit(lambda name: (weight("a") * weight(name)).sum())
    for k in range(8):
        weight(k * "other")
        assert f(("bb", "ccc")[k % 2]).item() == (4, 6)[k % 2]
    assert weight("a") is first and f.traces == 2


def test_a_refusal_leaves_nested_containers_and_repeats_no_effect():
    history, frame = {"loss": (losses := [])}, pd.DataFrame({"a": [0.0]})
    with pytest.raises(ag.JitError, match="history"):
        ag.jit(lambda x: history["loss"].append(x.sum()))(X)
    assert history["loss"] is losses and not losses
    with pytest.raises(ag.JitError, match="frame"):
        ag.jit(lambda x, i: frame.__setitem__("a", frame.a + 1))(X, 1)
    assert frame.a[0] == 1


def test_a_number_has_no_length_and_can_be_part_of_a_key():
    assert ag.jit(lambda n, k: isinstance(n, Iterable) + isinstance(k, Sized) + hasattr(k, "__len__"))(2, 0.5) == 0
    f = ag.jit(lambda k, i: ({f"q{k}": k}, slice(i)))
    assert [f(k, i) for k, i in ((0.5, 1), (0.25, 2))] == [({"q0.5": 0.5}, slice(1)), ({"q0.25": 0.25}, slice(2))]


def test_what_the_function_does_not_read_may_change():
    model, settings = nn.Sequential(nn.Dropout(0)), types.SimpleNamespace(k=2, epoch=0)

    @ag.jit
    def f(x):
        if x.ndim > 3:
            warnings.warn(f"{time.time()}", stacklevel=1)
        return model.train()(x) * settings.k

    for settings.epoch in range(3):
        f(X)
    assert f.traces == 1


@ag.jit
def doubled(x):
    return 2 * x


def test_a_compiled_function_can_be_pickled_and_copied():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    model = ag.jit(nn.Linear(2, 1, seed=0))
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin(X).item() == model(X).item() and twin.weight is not model.weight


@pytest.mark.parametrize(
    "spoil",
    [
        "class Finder:\n def find_spec(name, *rest):\n  if 'llvmlite' in name: raise OSError('no library')\n"
        "sys.meta_path.insert(0, Finder)",
        "from llvmlite import binding\ndef parse(*a): raise RuntimeError('LLVM IR parsing error')\n"
        "binding.parse_assembly = parse",
    ],
)
def test_with_an_llvmlite_that_does_not_work_numpy_runs_and_says_so_once(spoil):
    script = f"import sys\n{spoil}\nimport autograd_mini as ag\nprint([ag.jit(lambda x: k * x)(2.0) for k in (1, 2)])"
    done = subprocess.run([sys.executable, "-W", "always", "-c", script], capture_output=True, check=True, text=True)
    assert done.stdout == "[2.0, 4.0]\n" and done.stderr.count("running through NumPy") == 1
