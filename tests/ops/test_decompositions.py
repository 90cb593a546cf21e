"""Decompositions where they have no derivative, and beside PyTorch and SciPy. The table of ops has the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag

la = np.linalg
TURN = la.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
TIED = TURN @ np.diag([2.0, 2.0, 5.0]) @ TURN.T  # Rounding may split the tie.
WEIGHTS = np.arange(9.0).reshape(3, 3)
either_way = pytest.mark.parametrize("run", [lambda f: f, ag.jit], ids=["eager", "compiled"])


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


def differences(f, a, step=1e-6):
    moves = step * np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([(f(a + move) - f(a - move)) / (2 * step) for move in moves], a.shape)


def logarithm(a):
    w, v = ag.linalg.eigh(a)
    return (v * np.log(w)) @ v.T


@either_way
@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.log(la.eigvalsh(a)).sum(), TIED),
        (lambda a: (la.eigh(a).eigenvalues ** 3).sum(), np.eye(3)),
        (lambda a: la.eigvalsh(a)[-1], np.eye(2)),
        (lambda a: la.eigh(a).eigenvectors[:, -1] ** 2 @ WEIGHTS[1], TIED),
        (lambda a: la.svd(a).Vh[0] ** 2 @ WEIGHTS[1], TIED),
        (lambda a: la.svd(a).U[:, 0] ** 2 @ WEIGHTS[1], np.outer([1.0, 2, 3], [2.0, 1])),
        (lambda a: la.norm(a, "nuc"), TURN),
        (lambda a: la.norm(a, 2), np.zeros((2, 3))),
        (lambda a: (la.pinv(a) * WEIGHTS).sum(), TURN),
        (lambda b: la.lstsq(np.ones((3, 2)), b)[0].sum(), np.arange(3.0)),
    ],
)
def test_a_derivative_that_exists_at_a_tie_is_given(f, a, run):
    assert_allclose(run(ag.grad(f))(a), differences(f, a), atol=1e-6)


@either_way
@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: logarithm(a)[1, 0], np.eye(3)),  # Only zeros reach eigh, but the true slope is 1.
        (lambda a: (logarithm(a) * WEIGHTS).sum(), TIED),
        (lambda a: la.svd(a).U[0, 1], TURN),
        (lambda a: la.svd(a, hermitian=True).U[0, 1], np.diag([1.0, -1.0])),
        (lambda a: la.svd(a).U[0, -1], normal(5, 2)),
        (lambda a: la.qr(a, "complete").Q[0, -1], normal(5, 2)),
        (lambda a: la.qr(a).Q.sum(), np.ones((3, 2))),
        (lambda a: la.qr(a, "r").sum(), np.zeros((3, 2))),
        (lambda a: la.pinv(a, 0.5).sum(), TIED),
    ],
)
def test_a_derivative_that_is_not_known_is_refused(f, a, run):
    assert_allclose(f(ag.Tensor(a)).data, f(a), atol=1e-12)
    assert np.isnan(run(ag.grad(f))(a)).any()
    with pytest.raises(FloatingPointError, match="decomposition has no derivative"):
        f(ag.Tensor(a)).backward()
    with pytest.raises(FloatingPointError, match="would be NaN"):
        run(f)(ag.Tensor(a)).backward()


def test_a_program_compiled_away_from_a_tie_refuses_at_one():
    slope = ag.jit(ag.grad(lambda a: logarithm(a)[1, 0]))
    assert_allclose(slope(np.diag([1.0, 2.0]))[1, 0], np.log(2))
    assert np.isnan(slope(np.eye(2))[1, 0])


@pytest.mark.parametrize("values", [la.eigvalsh, la.svdvals])
def test_second_derivatives_at_a_tie_are_refused(values):
    assert np.isnan(ag.hessian(lambda a: (values(a) ** 2).sum())(TIED)[1, 0, 1, 0])


def test_the_pseudo_inverse_has_second_derivatives_at_a_tie():
    ours, expected = (ag.hessian(lambda a, f=f: (f(a) * WEIGHTS).sum())(np.eye(3)) for f in (la.pinv, la.inv))
    assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("eigh", lambda a: logarithm(a).sum()),
        ("eigh", lambda a: ag.linalg.eigvalsh(a)[0]),
        ("svd", lambda a: ag.norm(a, "nuc")),
        ("svd", lambda a: ag.linalg.lstsq(a, np.ones(3))[0].sum() ** 2),
        ("qr", lambda a: sum(ag.linalg.qr(a)).sum()),
    ],
)
def test_a_decomposition_is_computed_once(name, f, monkeypatch):
    calls, original, a = [], getattr(la, name), TIED + np.diag([0.0, 1, 3])
    compiled = ag.jit(ag.grad(f))
    compiled(a)
    assert compiled.describe("program").count(name) == 1

    def counting(a, *args, **options):
        calls.append(type(a))
        return original(a, *args, **options)

    monkeypatch.setattr(la, name, counting)
    ag.grad(f)(a)
    assert calls.count(np.ndarray) == 1


@pytest.mark.parametrize("shape", [(2, 6, 6), (7, 4), (4, 7)])
@pytest.mark.parametrize(
    "f",
    [
        lambda la, a: la.eigh(a @ a.mT + (a @ a.mT) ** 2),
        lambda la, a: la.svd(a, full_matrices=False),
        lambda la, a: la.qr(a),
        lambda la, a: [la.pinv(a), la.cond(a), la.matrix_norm(a, ord="nuc")],
    ],
)
def test_gradients_agree_with_pytorch(f, shape):
    torch = pytest.importorskip("torch")
    ours, theirs = ag.Tensor(normal(*shape)), torch.tensor(normal(*shape), requires_grad=True)
    for module, a in [(la, ours), (torch.linalg, theirs)]:
        sum((x**4).sum() for x in f(module, a)).backward()
    assert_allclose(ours.grad, theirs.grad, rtol=1e-7, atol=1e-9 * abs(ours.grad).max())


@pytest.mark.parametrize("lower", [False, True])
def test_large_triangular_systems_agree_with_scipy(lower):
    scipy = pytest.importorskip("scipy.linalg")
    a, b = normal(75, 75) / 9 + 2 * np.eye(75), normal(75, 2)
    for options in [{}, {"trans": "T"}, {"unit_diagonal": True}]:
        expected = scipy.solve_triangular(a, b, lower=lower, **options)
        assert_allclose(ag.linalg.solve_triangular(a, b, lower=lower, **options), expected, atol=1e-12)
    assert_allclose(ag.linalg.cho_solve((a, lower), b[:, 0]), scipy.cho_solve((a, lower), b[:, 0]), atol=1e-12)


@pytest.mark.parametrize("a", [normal(4, 2), normal(2, 4), np.ones((4, 2)), np.zeros((3, 0))])
def test_lstsq_gives_all_that_numpy_does(a):
    b = np.arange(len(a))
    for ours, expected in zip(la.lstsq(ag.Tensor(a), b), la.lstsq(a, b), strict=True):
        assert ours.shape == expected.shape
        assert_allclose(ours.data if isinstance(ours, ag.Tensor) else ours, expected, atol=1e-12)


@pytest.mark.parametrize("p", [None, 1, "fro"])
def test_the_condition_of_a_singular_matrix_is_infinite(p):
    a = np.array([np.diag([1.0, 0.0]), np.diag([1.0, 2.0])])
    assert_allclose(la.cond(ag.Tensor(a), p).data, la.cond(a, p))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: la.qr(a, "raw"), "mode='raw'"),
        (lambda a: la.eigh(a[:2]), r"eigh needs a square matrix .* \(2, 3\)"),
        (lambda a: la.svd(a[0]), "svd needs a matrix"),
        (lambda a: la.eigvalsh(a, "X"), "UPLO"),
        (lambda a: la.pinv(a, 0.1, rtol=0.1), "not both"),
        (lambda a: la.lstsq(a, np.ones(2)), r"b must be \(3,\)"),
        (lambda a: ag.linalg.solve_triangular(a, [1, 2, np.nan]), "NaN"),
        (lambda a: ag.linalg.solve_triangular(a, a, "X"), "trans"),
        (lambda a: ag.linalg.solve_triangular(0 * a, a), "Singular"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call(ag.Tensor(TIED))


def test_results_are_explained_by_name_and_checked():
    u, s, vh = la.svd(ag.Tensor(normal(2, 2), "A"))
    assert "U of" in str(ag.explain((u * s @ vh).sum()))
    assert ag.gradcheck(lambda a: la.pinv(a) @ la.qr(a).Q * la.svdvals(a), normal(3, 2), order=3)
