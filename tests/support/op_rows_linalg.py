"""Rows for the decompositions, and for what is made of them."""

import numpy as np
from op_table import NAMED, REFERENCE, SQUARE, M, T, given, rows, well_posed

import autograd_mini as ag

TALL = (2, 4, 3)


def joined(results):
    return np.concatenate([x.ravel() for x in results])


def whole(*args, **options):
    return lambda f, *xs: joined(f(*xs, *args, **options))


def triangular(a, b, trans="N", lower=False, unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    a = np.where(np.eye(3), 1, a) if unit_diagonal else a
    return np.linalg.solve(a.mT if trans == "T" else a, b)


NAMED.update(solve_triangular=ag.linalg.solve_triangular, cho_solve=ag.linalg.cho_solve)
REFERENCE.solve_triangular = triangular
REFERENCE.cho_solve = lambda c, b: triangular(c[0], triangular(c[0], b, lower=True), "T", lower=True)

rows("eigh", SQUARE, call=whole())
rows("eigh", (3, 3), call=whole("U"))
rows("eigvalsh", SQUARE)
rows("svdvals pinv cond", T)
rows("svd", T, call=whole())
rows("svd", (5, 2), call=whole(full_matrices=False))
rows("svd", (5, 2), call=lambda f, a: f(a).U[:, :2])
rows("svd", SQUARE, call=whole(hermitian=True))
rows("svd", SQUARE, call=given(compute_uv=False, hermitian=True))
rows("qr", M, call=whole())
rows("qr", TALL, call=whole("complete"))
rows("qr", (5, 2), call=given("r"))
rows("pinv", SQUARE, call=given(hermitian=True))
rows("pinv", (4, 2), (2, 3), call=lambda f, a, b: f(a @ b, rtol=1e-5))
rows("lstsq", (5, 3), (5,), call=lambda f, a, b: joined(f(a, b)[i] for i in (0, 1, 3)))
rows("lstsq", M, (3, 2), call=lambda f, a, b: f(a, b)[0])
rows("cond", SQUARE, call=lambda f, a: f(well_posed(a), 1))
rows("cholesky", SQUARE, call=lambda f, a: f(well_posed(a) + a / 4, upper=True))
rows("norm", M, call=given(2))
rows("norm", T, call=given(-2, (2, 0), True))
rows("matrix_norm", T, call=given(ord="nuc"))
rows("solve_triangular", SQUARE, (3,), call=lambda f, a, b: f(well_posed(a) + a, b))
rows("solve_triangular", (3, 3), T, call=given("T", lower=True, unit_diagonal=True))
rows("cho_solve", (3, 3), M, call=lambda f, a, b: f((well_posed(a), True), b))
