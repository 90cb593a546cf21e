"""Programs as users write them. Each runs twice, plain and compiled, and must see the same things."""

import copy
import itertools
import warnings

import numpy as np
import pytest
from jit_programs import PROGRAMS, X

import autograd_mini as ag
import nn
from autograd_mini.ops.trees import leaves

pytestmark = pytest.mark.filterwarnings("error:This call ran without compiling")


def seen(observations):
    return [np.array(x.data if isinstance(x, ag.Tensor) else x) for item in observations for x in leaves(item)]


def assert_same(compiled, plain):
    for a, b in zip(compiled, plain, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-5 if a.dtype.itemsize < 8 else 1e-9, atol=1e-12)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_sees_the_same_compiled(program):
    assert_same(seen(program(ag.jit)), seen(program(lambda f: f)))


EXPRESSIONS = """
x.real; x.nbytes * x.itemsize; round(x.sum().item(), 1); round(x.sum(), 1); divmod(x, 2); x.conj()
x.tolist(); sum(x.tolist()[0]); x.item(1); x.reshape(-1, order="F"); x.flatten("F"); x.copy("F"); x.transpose((1, 0))
x.clip(min=1); x.clip(0, 2); x.round(); x.sum(dtype=np.float32); x.std(ddof=1); x.argmax(1); x.cumsum(0); x // 2; x % 3
np.full_like(x, 3); np.linalg.norm(x); np.einsum("ij,kj->ik", x, x); np.pad(x, 1); np.tile(x, 2); np.median(x)
np.sort(x); np.roll(x, 1); np.triu(x); np.diff(x); np.isclose(x, 1); np.allclose(x, 1); np.sign(x); np.hstack([x, x])
x.mean(); x.var(0); x ** 2; 2 ** x; x / 3; abs(x); np.exp(x); np.maximum(x, 1); x @ x.T; x > 1; x.astype(int)
np.where(x > 1, x, 0); x[::-1, [0, 2]]; np.nan_to_num(x)
x.sum() * 0.5; np.take_along_axis(x, x.argsort(1), 1); np.clip(x, 1, 300)
"""
EXPRESSIONS = [code for line in EXPRESSIONS.strip().splitlines() for code in line.split("; ")]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.float16, bool])
def test_numpy_calls(dtype):
    for code in EXPRESSIONS:
        plain = eval(f"lambda x: {code}")
        compiled = ag.jit(plain)
        for x in (np.arange(6).reshape(2, 3).astype(dtype), np.array([[4, 0, 1], [7, 2, 2]]).astype(dtype)):
            try:
                wanted = plain(x)
            except (TypeError, OverflowError) as error:
                with pytest.raises(type(error)):
                    compiled(x)
            else:
                assert_same(seen([compiled(x)]), seen([wanted]))


def test_a_refusal_that_the_function_swallows_still_raises():
    def f(x):
        try:
            return x / float(x.sum())
        except Exception:
            return x

    with pytest.raises(ag.JitError, match="float"):
        ag.jit(f)(X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, a: np.apply_along_axis(lambda row: row * a, 0, x),
        lambda x, a: ag.primitive(lambda x: np.asarray(x) * a, None)(x),
    ],
)
def test_a_traced_value_cannot_hide_in_a_function_that_numpy_runs(f):
    with pytest.raises(ag.JitError, match="Make it an input"):
        ag.jit(f)(X, 2.0)


def test_a_call_that_only_tracing_fails_runs_plainly_and_warns():
    with pytest.warns(UserWarning, match="without compiling"):
        assert ag.jit(lambda x: x.argmax().item() * 2**70)(X) == 2**71


def test_a_method_can_be_scanned():
    class Total:
        def __init__(self, start):
            self.total = ag.Tensor(start)

        @ag.scan
        def add(self, x, gain):
            self.total.data += gain * x
            return self.total.data

    for start in (0.0, 5.0):
        np.testing.assert_allclose(Total(start).add(X, gain=2.0), start + 2 * X.cumsum())


def test_looping_over_an_outside_iterator_raises():
    rates = itertools.cycle([1.0, 2.0, 3.0])
    with pytest.raises(ag.JitError, match="rates"):
        ag.jit(lambda x: [a * r for a, r in zip(x, rates)])(X)


def test_renaming_a_key_raises_and_is_undone():
    box = {"a": 1.0}
    with pytest.raises(ag.JitError, match="box"):
        ag.jit(lambda x: box.update(b=box.pop("a")))(X)
    assert box == {"a": 1.0}


def test_models_that_cannot_be_compiled_do_not_spoil_fit_for_others():
    class Converting(nn.MLP):
        def forward(self, x):
            return super().forward(x * float(x.sum()))

    data = {"x": np.eye(2), "d": [0, 1], "loss": nn.softmax_cross_entropy}
    nn.fit(nn.MLP([2, 2], seed=0), **data)
    for _ in range(30):
        with pytest.warns(UserWarning, match="float") as caught:
            nn.fit(Converting([2, 2], seed=0), **data)
        assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        assert len(nn.fit(nn.MLP([2, 11, 2], seed=0), **data).loss) == 1


def test_a_rule_that_writes_into_its_arguments_compiles_right():
    def rule(g, out, x):
        x *= 2
        g *= x
        return g

    square = ag.primitive(lambda x: x * x, rule, name="square", elementwise=True)
    gradient = ag.jit(ag.grad(lambda x: (square(x) + x**3).sum()))
    x = np.array([1.0, 2.0, 3.0])
    np.testing.assert_allclose(gradient(x), 2 * x + 3 * x**2)


def test_copies_of_a_model_follow_it_inside_a_compiled_function():
    model = nn.Linear(2, 1, seed=0)

    @ag.jit
    def look(x):
        model.zero_grad()
        model(x).sum().backward()
        return copy.deepcopy(model).weight.grad, model.state_dict()["weight"]

    for k in (1.0, 2.0):
        model.weight.data += 1
        np.testing.assert_array_equal(look(np.full(2, k)), [[[k, k]], model.weight.data])


def test_describe_lists_the_program():
    f = ag.jit(lambda x, w: np.tanh(x @ w))
    f(np.ones((2, 3)), np.ones((3, 4)))
    assert f.describe("program").splitlines() == [
        "v0: float64[2, 3] = input(1)",
        "v1: float64[3, 4] = input(2)",
        "v2: float64[2, 4] = matmul(v0, v1)",
        "v3: float64[2, 4] = tanh(v2)",
    ]
