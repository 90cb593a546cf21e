"""What the op table cannot say about `ag.special`, `ag.stats`, sparse products and `ag.flatten`: edges and errors."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import autograd_mini as ag
from autograd_mini.ops.registry import OURS

DENSE = np.array([[1.0, 2.0], [0.0, 3.0]])
slope = ag.elementwise_grad


def test_a_function_that_only_has_the_name_of_scipys_is_not_taken_for_it():
    def erf(x):
        return x

    assert scipy.special.erf in OURS
    assert erf not in OURS


def test_the_tails_keep_their_digits():
    x = np.array([-1e8, -1e3, 0.0, 50.0])
    first = slope(ag.special.log_ndtr)
    assert_allclose(first(x), [1e8, 1e3 + 1e-3 - 2e-9, np.sqrt(2 / np.pi), 0], rtol=1e-12)
    assert_allclose(slope(first)(x), [-1, -1 + 1e-6 - 6e-12, -2 / np.pi, 0], rtol=1e-12)
    assert_allclose(ag.grad(ag.special.erfcx)(1e8), -1e-16 / np.sqrt(np.pi), rtol=1e-12)
    assert_allclose(*slope(ag.special.erfcx)(np.array([8.0, np.nextafter(8, 9)])), rtol=1e-12)
    assert_allclose(ag.stats.t.logcdf([-1e6, 1e6], 3), [-41.34880, -1.102658e-18], rtol=1e-6)


def test_slopes_where_the_plain_formula_is_zero_times_infinity():
    assert_allclose(slope(ag.special.rgamma)(np.array([0.0, -1.0, -2.0])), [1, -1, 2])
    assert ag.grad(lambda y: scipy.special.xlogy(0.0, y))(0.0) == 0
    assert ag.grad(scipy.special.j1)(0.0) == ag.grad(scipy.special.i1)(0.0) == 0.5
    assert_allclose(ag.grad(lambda b: ag.special.logsumexp([0.0, 1.0], b=b))(np.array([1.0, 0.0])), [1, np.e])
    assert ag.special.logsumexp([0.0, 1e4], b=[1.0, 0.0]) == 0


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-14), (np.float32, 1e-6)])
def test_the_trigamma_of_a_large_array(dtype, rtol):
    for x in (np.geomspace(1e-10, 1e10, 999, dtype=dtype), np.linspace(-0.9, -0.1, 999, dtype=dtype)):
        assert_allclose(ag.special.polygamma(1, x), scipy.special.polygamma(1, x.astype(float)), rtol=rtol)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("gamma.logpdf", ([-1, 0, 2], 1)), ("beta.pdf", ([-1, 0, 0.5, 1, 2], 1, 2)), ("poisson.pmf", ([-1, 0, 0.5], 0)),
        ("poisson.cdf", ([-1, 0.5, 7], 2, 1)), ("dirichlet.logpdf", ([0.2, 0.3], [1, 2, 3])),
        ("multivariate_normal.logpdf", ([1, 2, 3],)), ("multivariate_normal.logpdf", (1, 2, 3)),
        ("multivariate_normal.logpdf", ([[1, 2]], [0, 1], 2)), ("multivariate_normal.entropy", ([0, 1], [2, 3])),
    ],
)  # fmt: skip
def test_supports_and_shapes_are_scipys(name, args):
    family, method = name.split(".")
    ours, theirs = (getattr(getattr(home.stats, family), method)(*args) for home in (ag, scipy))
    assert_allclose(ours, theirs, rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ag.grad(lambda a: scipy.special.gammainc(a, 1.0))(1.0), "no derivative rule for its shape a"),
        (lambda: ag.grad(lambda df: ag.stats.t.cdf(1.0, df))(3.0), "no derivative rule for df"),
        (lambda: ag.grad(lambda k: ag.stats.poisson.logpmf(k, 1.0))(3.0), "no derivative in k"),
        (lambda: ag.special.logsumexp([1.0], return_sign=True), "return_sign"),
        (lambda: ag.stats.norm.logpdf(0, scale=-1), "scale > 0"),
        (lambda: ag.stats.t.logpdf(0, np.inf), "finite df"),
        (lambda: ag.stats.dirichlet.logpdf([0.5, 0.6], [1, 1]), "sum to 1"),
        (lambda: ag.stats.multivariate_normal.logpdf([0, 0], cov=np.ones((2, 2))), "positive definite"),
        (lambda: ag.stats.multivariate_normal.logpdf([0, 0], allow_singular=True), "allow_singular"),
        (lambda: ag.stats.multivariate_normal.logpdf([0, 0, 0], [0, 0]), r"2 dimensions.*not \(3,\)"),
        (lambda: ag.matmul(scipy.sparse.csr_array(DENSE), np.ones(3)), r"shapes \(2, 2\) and \(3,\)"),
        (lambda: ag.flatten([1.0, 2.0])[1](np.ones(3)), r"shape \(2,\), but got shape \(3,\)"),
    ],
)
def test_refusals_name_the_cause(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_compiled_code_follows_a_frozen_distribution_and_checks_its_scale():
    loc, x = np.zeros(2), np.array([1.0, 2.0])
    frozen = ag.stats.norm(loc, scale=2.0)
    f = ag.jit(lambda x: frozen.logpdf(x))
    assert_allclose(f(x), scipy.stats.norm(0, 2).logpdf(x))
    loc += 5
    assert_allclose(f(x), scipy.stats.norm(5, 2).logpdf(x))
    frozen = ag.stats.t(3.0)
    assert_allclose(f(x), scipy.stats.t(3).logpdf(x))
    g = ag.jit(lambda scale: ag.stats.norm.logpdf(x, 0, scale))
    g(1.0)
    with pytest.raises(ValueError, match="scale > 0"):
        g(-1.0)


@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array", "dia_array"])
def test_a_sparse_matrix_may_change_after_its_use(kind):
    matrix, w = getattr(scipy.sparse, kind)(DENSE), ag.Tensor([1.0, 2.0])
    y, compiled = ag.matmul(matrix, w).sum(), ag.jit(ag.grad(lambda x: ag.matmul(matrix, x).sum()))
    assert_array_equal(compiled(np.ones(2)), [1, 5])
    matrix.data *= 2
    y.backward()
    assert_array_equal(w.grad, [1, 5])
    assert_array_equal(compiled(np.ones(2)), [2, 10])


def test_a_matrix_too_large_to_be_dense():
    matrix = 2 * scipy.sparse.identity(300_000, format="csr")
    f = ag.grad(lambda x: ag.matmul(ag.matmul(matrix, x), matrix).sum())
    for g in (f, ag.jit(f)):
        assert_array_equal(g(np.ones(300_000)), 4)


def test_they_are_explained_drawn_and_checked():
    w = ag.Tensor([1.0, 2.0], "w")
    loss = scipy.special.gammaln(ag.matmul(scipy.sparse.csr_array(DENSE), w)).sum()
    text, right = str(ag.explain(loss)), DENSE.T @ scipy.special.psi(DENSE @ w.data)
    assert "S w" in text and "Sᵀ ∇" in text and "ψ(" in text
    assert "gammaln" in ag.draw(loss).source
    assert ag.cross_check(loss, {w: right}).ok
    assert not ag.cross_check(loss, {w: 2 * right}).ok


def test_flatten_keeps_containers_and_dtypes_and_ignores_the_order_of_a_dict():
    tree = {"w": (np.ones((2, 1), np.float32), None), "b": [np.arange(2)]}
    vector, unflatten = ag.flatten(tree)
    assert_array_equal(vector, ag.flatten(dict(reversed(tree.items())))[0])
    back = unflatten(vector)
    vector[:] = 9
    assert list(back) == ["w", "b"] and back["w"][1] is None
    assert_array_equal(back["w"][0], tree["w"][0], strict=True)
    assert_array_equal(back["b"], [[0, 1]])


def test_scipy_fits_a_tree_of_parameters():
    data = np.random.default_rng(0).normal(3, 2, 50)
    start, unflatten = ag.flatten({"loc": 0.0, "log_scale": 0.0})

    def loss(vector):
        p = unflatten(vector)
        return -ag.stats.norm.logpdf(data, p["loc"], np.exp(p["log_scale"])).mean()

    best = unflatten(scipy.optimize.minimize(ag.jit(ag.value_and_grad(loss)), start, jac=True).x)
    assert_allclose([best["loc"], np.exp(best["log_scale"])], [data.mean(), data.std()], rtol=1e-4)
