"""Branches, loops, random draws and integer arguments compile, and give the plain function's numbers."""

import contextlib
import random
import sys
import types
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_mini as ag
import nn
from autograd_mini.ops.trees import leaves
from autograd_mini.ops.values import value_of

pytestmark = pytest.mark.filterwarnings("error:This (call|function)")
DATA = np.random.default_rng(0).normal(size=(50, 3))


@contextlib.contextmanager
def never_running(f):
    ran = []
    sys.setprofile(lambda frame, event, arg: ran.append(1) if frame.f_code is f.__code__ else None)
    try:
        yield
    finally:
        sys.setprofile(None)
    assert not ran


def numbers(result):
    return np.concatenate([np.ravel(value_of(x)) for x in leaves(result)])


def clipping(jit):
    model = nn.MLP([3, 4, 1], seed=0)
    optimizer = nn.SGD(model.parameters(), 0.01)

    def step(x):
        optimizer.zero_grad()
        loss = nn.squared_error(model(x), x[:, 0])
        loss.backward()
        norm = np.sqrt(sum((p.grad**2).sum() for p in model.parameters()))
        if norm > 1.0:
            for p in model.parameters():
                p.grad *= 1.0 / norm
        optimizer.step()
        return loss, norm

    run = jit(step)
    return step, lambda i: run(DATA * (0.1, 5)[i % 2])


def newton(jit):
    slope = ag.grad(lambda x, a: x**3 - a)

    def cube_root(a):
        x = max(a, 1.0)
        while abs(x**3 - a) > 1e-6:
            x = x - (x**3 - a) / slope(x, a)
        return x

    run = jit(cube_root)
    return cube_root, lambda i: run((0.5, 1.0, 2.0, 30.0, 1000.0)[i % 5])


def variational(jit):
    rng = np.random.RandomState(0)

    def objective(params, t):
        samples = rng.randn(20, 3) * np.exp(params[1]) + params[0]
        return np.mean((samples**4).sum(1)) - params[1].sum()

    run = jit(ag.value_and_grad(objective))
    return objective, lambda i: run(DATA[:2] / 3, i)


def batches(jit):
    def objective(params, i):
        i = i % 7
        return np.tanh(DATA[i * 8 : (i + 1) * 8] @ params).sum() / (1 + i)

    run = jit(ag.value_and_grad(objective))
    return objective, lambda i: run(DATA[0], i)


@pytest.mark.parametrize("program", [clipping, newton, variational, batches])
def test_it_compiles_with_only_the_decorator(program):
    (_, plain), (body, compiled) = program(lambda f: f), program(ag.jit)
    for i in range(10):
        assert_allclose(numbers(compiled(i)), numbers(plain(i)))
    expected = [numbers(plain(i)) for i in range(10, 300)]
    with never_running(body):
        found = [numbers(compiled(i)) for i in range(10, 300)]
    assert_allclose(found, expected)


INTEGER_USES = """
x * i; x / (i + 9); 0.9**i * x; x * (i % 3) + i // 2; i**2 - (i << 2) + (i >> 1); -i + abs(i); x[i]
x[i, i % 3]; x[i:i + 2]; x[i:]; x[:i]; x[i::-2]; x[1:4, i % 2 : i % 2 + 2]; x[None, ..., i : i + 1]
x[[0, 1], i % 2 : i % 2 + 1]; x[2 * i : 3 * i : 2]
x.sum(axis=i % 2); np.roll(x, i); x[:6].reshape(abs(i) % 3 + 1, -1); np.where(i > 1, x, i); x * [1, 2, 3][i % 3]
sum(x[k] for k in range(i + 4)); len([0] * i); len("ab" * i); {1: 5}.get(i, 7); len(f"W{i}"); min(i, 2) * x; 2**i
x * (type(i) is int); isinstance(i, int) + i.bit_length(); np.arange(i + 4).sum(); np.full(2, i); np.tile(x, abs(i) + 1)
ag.softmax(x, i % 2); np.concatenate([x, x], i % 2); x.astype(np.float32) * i; divmod(i, -3); i * 10**15 * 10**4
np.linalg.matrix_power(x[:3], abs(i)); np.pad(x, abs(i)); np.expand_dims(x, i % 3); x.max(i % 2, keepdims=i > 0); x**i
"""
INTEGER_USES = [code for line in INTEGER_USES.strip().splitlines() for code in line.split("; ")]


@pytest.mark.parametrize("code", INTEGER_USES)
def test_an_integer_argument_means_what_it_does_in_python(code):
    f = eval(f"lambda x, i: {code}")
    slope = ag.value_and_grad(lambda x, i: sum(ag.sin(y * 1.0).sum() for y in leaves(f(x, i))) + x.sum())
    for plain in (f, slope):
        compiled = ag.jit(plain)
        for i in (2, 3, 0, -2, 2):
            found, expected = leaves(compiled(DATA[:9], i)), leaves(plain(DATA[:9], i))
            assert [(type(x), np.shape(x)) for x in found] == [(type(x), np.shape(x)) for x in expected]
            assert_allclose(numbers(found).astype(float), numbers(expected).astype(float), rtol=1e-5)


def test_a_moving_slice_can_be_written():
    def f(x, i):
        x[i : i + 2] *= 2
        x[i + 1 : i + 2] = 7

    compiled, found, expected = ag.jit(f), DATA[:6].copy(), DATA[:6].copy()
    for i in range(4):
        compiled(found, i), f(expected, i)
    assert_array_equal(found, expected)
    assert compiled.traces == 1


def test_an_integer_that_does_not_fit_is_pythons_business():
    f = ag.jit(lambda x, i: x + i)
    assert f(np.uint8(1), 2) == 3
    with pytest.raises(OverflowError):
        f(np.uint8(1), 300)
    square = ag.jit(lambda i: i * i)
    assert [square(3), square(2**40), square(2**70)] == [9, 2**80, 2**140]
    with pytest.raises(ZeroDivisionError):
        (inverse := ag.jit(lambda i: 7 // i))(2), inverse(0)


def shuffled(rng, x):
    rng.shuffle(y := x.copy())
    return y


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    "f",
    [
        lambda rng, x: x + rng.normal(size=x.shape),
        lambda rng, x: (rng.random(), rng.random())[1] * x,
        lambda rng, x: rng.normal(x, abs(x)) + rng.binomial(1, 0.5, 3),
        lambda rng, x: x[rng.choice(len(x), 2, replace=False)],
        lambda rng, x: rng.permutation(x),
        lambda rng, x: x * rng.uniform() if rng.random() < 0.5 else rng.poisson(3, x.shape) * 1.0,
        lambda rng, x: sum(rng.random() for _ in range(rng.choice(3))) * x,
        shuffled,
    ],
)
def test_each_call_draws_the_plain_functions_numbers(f, kind):
    compiled = ag.jit(f)
    for seed in (0, 1):
        ours, theirs = kind(seed), kind(seed)
        for _ in range(8):
            assert_allclose(compiled(ours, DATA[:4]), f(theirs, DATA[:4]))
        assert ours.random() == theirs.random()
    assert compiled.traces <= 3


def test_numpys_global_generator_and_its_functions():
    from numpy.random import rand, seed

    def f(x):
        return x + np.random.randn(3) + rand()

    def reseeding(x):
        seed(0)
        return f(x)

    for plain in (f, reseeding):
        compiled, results = ag.jit(plain), []
        for run in (compiled, plain):
            np.random.seed(0)
            results.append([run(DATA[0]) for _ in range(3)] + [np.random.rand(3)])
        assert_allclose(*results)


def test_a_failed_check_leaves_the_generator_as_the_plain_function_would():
    def f(rng, label):
        loss = nn.softmax_cross_entropy(rng.normal(size=(1, 3)), label)
        return loss + rng.random()

    compiled, states = ag.jit(f), []
    for run in (compiled, f):
        run(rng := np.random.default_rng(0), np.array([1]))
        with pytest.raises(ValueError, match="Label 7"):
            run(rng, np.array([7]))
        states.append(rng.bit_generator.state)
    assert states[0] == states[1]


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x, settings: x * settings.k, r"argument 2\.k keeps changing"),
        (lambda x, settings: sum(1.0 if a > 0 else 2.0 for a in x), "branch keeps changing"),
        (lambda x, settings: x[: len(x)].sum(), "argument 1 keeps changing"),
    ],
)
def test_a_function_that_never_repeats_itself_runs_plainly_and_says_so_once(f, cause):
    compiled, rng = ag.jit(f), np.random.default_rng(0)
    with pytest.warns(UserWarning, match=cause) as caught:
        for k in range(300):
            x = rng.normal(size=12 + k * ("argument 1" in cause))
            given = x, types.SimpleNamespace(k=k)
            assert_allclose(compiled(*given), f(*given))
    assert len(caught) == 1 and caught[0].filename == __file__ and compiled.traces <= 33


def test_a_call_with_a_thousand_branches_runs_plainly():
    with pytest.warns(UserWarning, match="over 1000 branches"):
        assert ag.jit(lambda x: max(x))(np.arange(2000.0)) == 1999


LINES = [
    "x = np.tanh(x * {k}) + state.offset", "x = x + rng.normal(size=3) * {k}", "x = x * rng.random()",
    "x = x - state.total / 9", "if x.sum() > {k}: x = -x * 0.5", "if rng.random() < 0.5: state.total *= {k}",
    "while abs(x).max() > 1: x = x / 2", "x = x * min(x[0], {k})", "x = x + DATA[i % 5]",
    "x = x + DATA[i : i + 2].sum(0)",
    "if i % 2: x = x + rng.integers(3)", "w.grad = None; ((w * x) ** 2).sum().backward(); w.data -= 0.01 * w.grad",
    "state.total += x", "x = x * w.data", "if x[1] > 1.5: raise ArithmeticError", "x = x + DATA[rng.integers(52)]",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_with_branches_draws_and_state(seed):
    choices = random.Random(seed)
    lines = [line.format(k=round(choices.uniform(-1, 1), 2)) for line in choices.choices(LINES, k=6)]
    source, runs = "\n    ".join(["def f(x, i):", *lines, "return x"]), []
    for jit in (ag.jit, lambda f: f):
        state = types.SimpleNamespace(offset=0.1, total=np.zeros(3))
        scope = {"np": np, "DATA": DATA, "rng": np.random.default_rng(0), "state": state, "w": ag.Tensor(DATA[1])}
        exec(source, scope)
        f, seen = jit(scope["f"]), []
        for i in range(16):
            state.offset = 0.1 * (i // 8)
            with contextlib.suppress(ArithmeticError, IndexError), warnings.catch_warnings(action="ignore"):
                seen.append(f(DATA[i], i))
            seen += [state.total.copy(), scope["w"].data.copy(), scope["rng"].random(3)]
        runs.append(seen)
    assert_allclose(*runs, rtol=1e-7, atol=1e-12, err_msg=source)
