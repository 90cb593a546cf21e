"""Generic tests, run on every row of the table of ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from op_table import REFERENCE, ROWS, numpy
from scipy import special, stats

import autograd_mini as ag
import nn
from autograd_mini.core import history
from autograd_mini.ops.definition import BUILT_IN

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def scalar(row):
    """A scalar that depends on every output, and not linearly, so that rules are differentiated through g too."""

    def f(xs):
        y = row.ours(*xs)
        return (ag.sin(y / 4) * np.linspace(0.5, 1.5, y.size, dtype=y.dtype).reshape(y.shape)).sum()

    return f


def along(f, xs, vs, step=1e-6):
    ahead, behind = (f([ag.Tensor(x + s * v, requires_grad=False) for x, v in zip(xs, vs)]) for s in (step, -step))
    return (np.asarray(ahead) - np.asarray(behind)) / (2 * step)


def flat(arrays):
    return np.concatenate([np.ravel(x) for x in arrays])


def test_every_op_has_a_row():
    assert set(ag.ops.__all__) - {"linalg", "is_probability", "is_saturated", "surely_between"} <= {
        row.name for row in ROWS
    }
    reached = set()
    for row in ROWS:
        xs = [ag.Tensor(x) for x in row.inputs()]
        y = scalar(row)(xs) + sum(x.sum() for x in xs)  # An op such as copysign is flat in one input.
        reached |= {node.op for t in (y, *ag.gradients(y, xs)) for node in history(t.node)}
    x = ag.Tensor([[40.0, 0.0]])
    for y in [  # These appear only at an extreme. tests/safety has their numbers.
        nn.binary_cross_entropy(ag.sigmoid(x), [[0, 1]]),
        nn.cross_entropy(ag.softmax(10 * x), [1]),
        ag.gradients(ag.norm(0 * x), x)[0],
    ]:
        reached |= {node.op for node in history(y.node)}
    assert set(BUILT_IN) - reached == set()


@every_row
def test_forward_matches_numpy_and_leaves_inputs_alone(row):
    arrays = row.inputs()
    tensors, expected = [ag.Tensor(x) for x in arrays], row.reference(*arrays)
    plain, y = row.ours(*arrays), row.ours(*tensors)
    assert isinstance(plain, np.ndarray | np.generic)
    results = [plain, y.data]
    if not hasattr(REFERENCE, row.name):
        results.append(row.call(numpy(row.name), *tensors).data)
    for result in results:
        assert result.shape == np.shape(expected)
        assert_allclose(result, expected, rtol=1e-8, atol=1e-12)
    y.sum().backward()
    for array, t, original in zip(arrays, tensors, row.inputs()):
        assert_array_equal(array, original)
        assert_array_equal(t.data, original)
        assert t is y or not np.shares_memory(t.grad, y.grad)


@every_row
def test_first_and_second_derivatives_match_finite_differences(row):
    f, xs, rng = scalar(row), row.inputs(), np.random.default_rng(0)
    for _ in range(2):
        vs = [rng.normal(size=x.shape) for x in xs]
        assert_allclose(flat(ag.grad(f)(xs)) @ flat(vs), along(f, xs, vs), rtol=1e-5, atol=1e-7)
    curvature = flat(ag.jvp(ag.grad(f), (xs,), (vs,))[1])
    assert_allclose(curvature, along(lambda xs: flat(ag.grad(f)(xs)), xs, vs), rtol=1e-4, atol=1e-6)


@every_row
def test_float32_stays_float32(row):
    xs = row.inputs(np.float32)
    assert row.ours(*map(ag.Tensor, xs)).dtype == np.float32
    narrow, wide = flat(ag.grad(scalar(row))(xs)), flat(ag.grad(scalar(row))(row.inputs()))
    assert narrow.dtype == np.float32
    assert_allclose(narrow, wide, rtol=2e-3, atol=1e-3)


@every_row
def test_compiled_matches_eager(row):
    f, xs = ag.value_and_grad(scalar(row)), row.inputs()
    (value, grads), (expected_value, expected) = ag.jit(lambda *xs: f(xs))(*xs), f(xs)
    assert_allclose(flat([value, *grads]), flat([expected_value, *expected]), rtol=1e-9, atol=1e-11)


STEPS = [
    lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a / (2 + b * b), lambda a, b: ag.tanh(a @ b),
    lambda a, b: ag.where(a > 0.1, ag.sqrt(a), b), lambda a, b: ag.log(ag.softmax(a))[::-1] - b.T,
    lambda a, b: a[[0, 2, 2]] * b.mean(0), lambda a, b: ag.gelu(a) - b.std(1, keepdims=True),
    lambda a, b: a.at[1].set(b[0]), lambda a, b: ag.concatenate([a, b])[1:4], lambda a, b: ag.maximum(a, b + 0.3),
    lambda a, b: ag.log(1 - ag.sigmoid(a)) * ag.norm(b), lambda a, b: ag.sin(a.cumsum(0) + b.max()),
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_agree_eagerly_compiled_and_by_finite_differences(seed):
    rng = np.random.default_rng(seed)
    plan = [(STEPS[rng.integers(len(STEPS))], rng.integers(n), rng.integers(n)) for n in range(2, 10)]

    def f(xs):
        values = list(xs)
        for step, i, j in plan:
            values.append(step(values[i], values[j]))
        return sum(value.mean() for value in values)

    xs, vs = list(rng.normal(size=(2, 3, 3))), list(rng.normal(size=(2, 3, 3)))
    grads = flat(ag.grad(f)(xs))
    assert_allclose(grads @ flat(vs), along(f, xs, vs), rtol=1e-5)
    assert_allclose(flat(ag.jit(lambda *xs: ag.grad(f)(xs))(*xs)), grads, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", sorted(set(ag.ops.__all__) & set(dir(ag.Tensor))))
def test_a_method_is_its_op_also_on_a_parameter_of_a_compiled_function(name):
    w = ag.Tensor([[0.5, 2.0], [1.5, 1.0]])
    needed = {"astype": ["f4"], "clip": [1, 1.7], "dot": [np.ones(2)], "swapaxes": [0, 1]}
    args = (needed | {"repeat": [2], "reshape": [4], "take": [1]}).get(name, [])
    expected = getattr(ag, name)(w, *args).data
    assert_array_equal(getattr(w, name)(*args).data, expected)
    assert_allclose(ag.jit(lambda: getattr(w, name)(*args))().data, expected)


@pytest.mark.parametrize("exponent", [3, 4.0, 5])
def test_a_small_power_of_a_large_array(exponent):
    x = ag.Tensor(np.linspace(-3, 3, 1000, dtype=np.float32))
    y = x**exponent
    y.sum().backward()
    assert y.dtype == np.float32
    assert_allclose([y.data, x.grad], [x.data**exponent, exponent * x.data ** (exponent - 1)], rtol=1e-6)


def test_a_keyword_that_only_numpys_own_ufunc_has_is_refused_by_name():
    with pytest.raises(TypeError, match=r"takes no where=.*np\.exp"):
        ag.exp(ag.Tensor([1.0, 2.0]), where=[True, False])


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "compiled"])
def test_gelu_in_float32_is_right_to_rounding_and_reaches_its_limits(wrap):
    x = np.linspace(-9, 9, 20001, dtype=np.float32)
    slope = ag.grad(lambda x: ag.gelu(x).sum())
    assert np.all(np.abs(wrap(ag.gelu)(x) - ag.gelu(x.astype(float))) <= 3e-7 * np.abs(x))
    for points in (x, x + 1e-4):  # With and without 0.
        exact = special.ndtr(points.astype(float)) + points * stats.norm.pdf(points)
        assert_allclose(wrap(slope)(points), exact, atol=4e-7, rtol=0)
    far = np.array([-np.inf, -1e30, -7, 7, 1e30, np.inf, np.nan], np.float32)
    assert_array_equal(wrap(ag.gelu)(far), np.maximum(far, 0))
