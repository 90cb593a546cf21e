"""A valid call to NumPy means the same with a tensor, or is refused by the name of the argument."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_mini as ag
from autograd_mini.ops.registry import OURS
from autograd_mini.ops.trees import leaves
from autograd_mini.tensor import keywords

X = np.random.default_rng(0).normal(size=(3, 4))
MASK = np.arange(12).reshape(3, 4) % 3 > 0
HOLES = np.array([[1, np.nan, 1, 1], [np.nan, np.nan, 1, 1], [1, np.nan, 1, np.nan]])
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear
    median_unbiased normal_unbiased lower higher midpoint nearest"""

SAME = [
    lambda x: np.sum(a=x, axis=0, dtype=None, out=None),
    lambda x: np.sum(x, 0, np.float32, None, True, 2.0, MASK),
    lambda x: (x.sum(0, np.float32), x.prod(0, None, None, True), x.min(1, keepdims=True, initial=0)),
    lambda x: (x.mean(where=MASK), x.max(1, initial=0), x.std(0, None, None, 1), x.cumsum(dtype="f4")),
    lambda x: np.max(x[:0], axis=0, initial=-1.0),
    lambda x: np.maximum.reduce(x, initial=0.1, where=MASK),
    lambda x: np.add.reduce(x, 1, None, None, True),
    lambda x: np.add.outer(x[0], x[1], dtype=np.float32),
    lambda x: np.exp(x, where=True, casting="same_kind", order="K", dtype=None, subok=True),
    lambda x: np.multiply(x.astype("f4"), 3, dtype=np.float64, order="F"),
    lambda x: np.matmul(x, x.T, dtype=np.float32),
    lambda x: np.floor(x, out=x * 2, where=MASK),
    lambda x: np.clip(x, 0, 1, x * 2, where=MASK),
    lambda x: np.cumsum(x, 0, None, x * 2),
    lambda x: np.concatenate([x, X], axis=1, dtype=np.float32, casting="same_kind"),
    lambda x: np.vstack(tup=[x, x], dtype=None),
    lambda x: np.einsum("ij,kj", x, x, optimize=True, casting="safe", order="K"),
    lambda x: np.trace(x, dtype=np.float32),
    lambda x: x.astype(np.float32, order="C", casting="unsafe", subok=True),
    lambda x: x.take([5, 20], mode="wrap"),
    lambda x: np.median(x, 0, None, False, True),
    lambda x: np.nan_to_num(x * HOLES, True, 2.0),
    lambda x: (np.nan_to_num(y := x * HOLES, copy=False), y),
    lambda x: (np.fill_diagonal(y := x * 1, x[0, :2]), y)[1],
    lambda x: np.atleast_2d(x[0], x[0, 0]),
    lambda x: np.meshgrid(x[0], x[1], copy=False),
    lambda x: np.linspace(x[0], 2, 4, False, True, np.float64, -1),
    lambda x: np.logspace(x[0, 0], 2, 3, base=[2.0, 3.0]),
    lambda x: np.cov(m=x, y=x[:, :2], rowvar=False, ddof=0, fweights=[1, 2, 3], dtype=np.float64),
    lambda x: np.average(x, 0, returned=True, keepdims=True),
    lambda x: np.bincount([0, 2, 2, 1], x[0], minlength=5),
    lambda x: np.divmod(x, 0.3),
    lambda x: (np.fmod(x, -0.3), np.fmod(2, x), np.copysign(2, x), np.float_power(x.astype("f4"), 2)),
    lambda x: [np.rot90(x, k, (1, 0)) for k in range(-1, 4)],
    lambda x: [np.rollaxis(x[None], i, j) for i in range(-3, 3) for j in range(-3, 4)],
    lambda x: [np.correlate(x[0, :n], x[1, :m], mode) for n, m in [(4, 2), (2, 4), (3, 4), (4, 4)] for mode in MODES],
    lambda x: [np.quantile(x, [[0, 0.3], [0.6, 1]], 1, method=method) for method in METHODS.split()],
    lambda x: [f(x * HOLES, 40, 0) for f in (np.percentile, np.nanpercentile)],
    lambda x: [f(x * HOLES, axis=0) for f in (np.nanmax, np.nanmin, np.nanmedian, np.nanvar, np.nanmean, np.nansum)],
    lambda x: [np.quantile(x.astype("f4"), q) for q in (0.3, [0.3, 0.5])],
    lambda x: np.nanstd(x * HOLES, 0, ddof=2),
    lambda x: np.gradient(x, 2.0, [0, 1, 3, 7]) + np.gradient(x * HOLES) + np.gradient(x, edge_order=2),
    lambda x: (np.insert(x, [1, 1, 5], 7), np.insert(x, [1], x[:, :1], 1), np.extract(MASK, x)),
    lambda x: (np.block([x[0], 1.0]), np.block([[x], [X]]), np.ediff1d(x, x[0], 1.0)),
]
MODES = ("full", "same", "valid")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("call", SAME, ids=lambda call: f"line {call.__code__.co_firstlineno}")
def test_a_call_means_what_it_means_in_numpy(call):
    results, expected = list(leaves(call(ag.Tensor(X)))), list(leaves(call(X.copy())))
    assert any(isinstance(result, ag.Tensor) and result.requires_grad for result in results)
    for result, wanted in zip(results, expected, strict=True):
        value = result.data if isinstance(result, ag.Tensor) else result
        assert (value.shape, value.dtype) == (wanted.shape, wanted.dtype)
        assert_allclose(value, wanted, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: np.exp(x, casting="no"), "np.exp cannot honour casting='no' .* .astype"),
        (lambda x: np.add(x, 1, dtype=int), "dtype=int64 .* t.data"),
        (lambda x: x.sum(dtype=int), "dtype=int64 .* t.data"),
        (lambda x: np.var(x, mean=0.0), "mean= .* Leave it out"),
        (lambda x: np.quantile(x, 0.5, weights=X**2, method="inverted_cdf"), "weights="),
        (lambda x: np.quantile(X, x[0, 0] ** 2), "a recorded q"),
        (lambda x: np.pad(x, 1, "linear_ramp", end_values=1), "end_values="),
        (lambda x: np.matmul(x, x, axes=[(0, 1), (1, 0), (0, 1)]), "axes= .* np.moveaxis"),
        (lambda x: np.divide(1, x, out=np.zeros_like(x), where=MASK), r"out= an array .* np.where\(mask"),
        (lambda x: x.sum(dim=0), "sum takes NumPy's arguments, .*'dim'"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(call, words):
    with pytest.raises(TypeError, match=words):
        call(ag.Tensor(X))


def test_what_is_refused_on_the_tape_is_left_to_numpy_off_it():
    with ag.no_grad():
        assert_array_equal(np.var(ag.Tensor(X), mean=0.0), np.var(X, mean=0.0))


def test_every_default_of_every_function_is_accepted():
    checked = 0
    for function in (f for f in OURS if callable(f) and not isinstance(f, np.ufunc)):
        parameters = keywords._numpy_parameters(function)
        required = [None for p in parameters if p.default is p.empty and p.kind in keywords.POSITIONAL]
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY}
        assert keywords.by_name(function, tuple(required), defaults) == (tuple(required), {})
        if defaults:  # Dropping a default is right only if ours is the same.
            ours = inspect.signature(OURS[function]).parameters
            for name in defaults.keys() & ours.keys() - {"optimize"}:
                assert (
                    defaults[name] is keywords.NO_VALUE
                    or function is np.linalg.cross
                    or (ours[name].default == defaults[name])
                ), (function, name)
                checked += 1
    assert checked > 100


def test_elements_that_where_leaves_out_get_no_gradient_even_if_they_are_nan():
    x = np.array([4.0, -1.0, np.nan, 1.0])
    assert_array_equal(ag.grad(lambda x: np.sqrt(x, where=x > 0, out=None).sum())(x), [0.25, 0, 0, 0.5])
    assert_allclose(ag.grad(lambda x: np.std(x, where=x > 0))(x), [0.5, 0, 0, -0.5])
    assert_array_equal(ag.grad(np.nanstd)(np.array([0.1, 0.1, np.nan, 0.1])), 0)


def test_the_spread_of_one_element_is_flat_to_second_order():
    assert ag.hessian(np.std)(np.array([3.5])) == 0


def test_the_table_in_the_docs_has_every_function():
    page = (Path(__file__).parents[2] / "docs" / "ops.md").read_text(encoding="utf-8")
    names = {f.__name__ for f in OURS if callable(f) and getattr(np, f.__name__, None) is f} - {"absolute"}
    assert names - set(re.findall(r"`(\w+)`", page)) == set()


def test_pad_takes_its_widths_by_axis():
    assert_array_equal(ag.pad(ag.Tensor(X), {-1: (1, 2)}).data, np.pad(X, [(0, 0), (1, 2)]))


def test_initial_is_one_number():
    with pytest.raises(ValueError, match="initial= takes one number"):
        ag.Tensor(X).sum(initial=np.ones(3))


def test_sinc_is_smooth_at_zero():
    assert_allclose([ag.grad(np.sinc)(0.0), ag.grad(ag.grad(np.sinc))(0.0)], [0, -(np.pi**2) / 3])


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy 2.1 added copy=")
def test_reshape_copies_or_not_as_it_is_told():
    x = ag.Tensor(X) * 1
    np.reshape(x, -1, copy=True)[0] = 7
    np.reshape(x, -1, copy=False)[1] = 7
    assert_array_equal(x.data[0, :2], [X[0, 0], 7])
    with pytest.raises(ValueError, match="copy=False"):
        x.T.reshape(-1, copy=False)


def test_dot_warns_where_numpy_does_and_names_the_callers_line():
    a, b = np.arange(6.0).reshape(2, 3), np.arange(24.0).reshape(4, 3, 2)
    with pytest.warns(DeprecationWarning, match="tensordot") as caught:
        product = np.dot(ag.Tensor(a), b)
    assert np.array_equal(product.data, np.tensordot(a, b, axes=[-1, -2]))
    assert [warning.filename for warning in caught] == [__file__]
