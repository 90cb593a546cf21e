"""Rows for `ag.special`, `ag.stats`, sparse products and `ag.flatten`. SciPy is the reference."""

from operator import attrgetter

import numpy as np
import scipy.sparse
import scipy.special
import scipy.stats
from op_table import NAMED, POSITIVE, REFERENCE, UNIT, M, T, V, given, rows, well_posed

import autograd_mini as ag


def beside_scipy(module, names, *shapes, **options):
    """A ufunc is called by SciPy's own name on tensors, which tests the dispatch too."""
    for name in (f"{module}.{name}" for name in names.split()):
        theirs = attrgetter(name)(scipy)
        NAMED[name] = theirs if isinstance(theirs, np.ufunc) else attrgetter(name)(ag)
        # By name, since jit looks into all of REFERENCE, and cannot see into one of SciPy's distributions.
        setattr(REFERENCE, name, lambda *args, name=name, **options: attrgetter(name)(scipy)(*args, **options))
        rows(name, *shapes, **options)


def first(*args):
    return lambda f, *xs: f(*args, *xs)


beside_scipy("special", "erf erfc erfcx ndtr log_ndtr expit log_expit rgamma j0 j1 i0 i1 i0e i1e softmax", M)
beside_scipy("special", "gamma gammaln loggamma psi entr y0 y1 k0 k1", M, on=POSITIVE)
beside_scipy("special", "erfinv erfcinv ndtri logit", M, on=UNIT)
beside_scipy("special", "gammasgn", M, call=lambda f, x: x * f(x))
beside_scipy("special", "beta betaln xlogy xlog1py rel_entr kl_div", (3, 1), V, on=POSITIVE)
beside_scipy("special", "polygamma yn", M, call=first(2), on=(1, 3))
beside_scipy("special", "jv yv iv ive kv kve gammainc gammaincc stdtr", M, call=first(1.5), on=(1, 3))
beside_scipy("special", "betainc", M, call=first(1.5, 2.5), on=UNIT)
beside_scipy("special", "multigammaln", M, call=given(3), on=(1.5, 3))
beside_scipy("special", "logsumexp", M, V, call=lambda f, a, b: f(a, 1, b), on=POSITIVE)
beside_scipy("special", "log_softmax", M)

beside_scipy("stats", "norm.pdf norm.logpdf norm.cdf norm.logcdf norm.sf norm.logsf", M, V, (3, 1), on=POSITIVE)
beside_scipy("stats", "norm.ppf", M, V, (), on=UNIT)
beside_scipy("stats", "norm.entropy", V, call=first(np.zeros(M, np.float32)), on=POSITIVE)
beside_scipy("stats", "t.logpdf", M, V, (), (3, 1), on=POSITIVE)
beside_scipy("stats", "t.entropy", V, (3, 1), call=lambda f, df, scale: f(df, 1, scale), on=POSITIVE)
beside_scipy("stats", "t.cdf t.logcdf t.sf t.logsf", M, V, call=lambda f, x, loc: f(x, 3, loc, 1.5))
beside_scipy("stats", "gamma.logpdf chi2.logpdf", M, V, (), call=lambda f, x, a, s: f(x, a, scale=s), on=POSITIVE)
beside_scipy("stats", "gamma.cdf gamma.sf chi2.cdf chi2.sf gamma.pdf", M, call=given(2.5))
beside_scipy("stats", "beta.logpdf", M, V, (), on=UNIT)
beside_scipy("stats", "beta.cdf beta.pdf", M, call=given(2, 3, -1, 2.5))
beside_scipy("stats", "poisson.logpmf poisson.pmf poisson.cdf", M, call=first(3), on=POSITIVE)
beside_scipy("stats", "dirichlet.logpdf", M, (3,), call=lambda f, x, a: f(x / x.sum(0), a), on=POSITIVE)
beside_scipy(
    "stats", "multivariate_normal.logpdf", (4, 3), (3,), (3, 3), call=lambda f, x, m, a: f(x, m, well_posed(a))
)
beside_scipy("stats", "multivariate_normal.pdf", T, V, V, on=POSITIVE)
beside_scipy("stats", "multivariate_normal.entropy", (3, 3), call=lambda f, a: f(cov=well_posed(a)))

SPARSE = scipy.sparse.csr_array(np.array([[0, 2, 0, -1], [0, 0, 0, 0], [1, 0, 0.5, 0]], np.float32))
NAMED["sparse_left"], REFERENCE.sparse_left = lambda x: ag.matmul(SPARSE, x), lambda x: SPARSE.toarray() @ x
NAMED["sparse_right"], REFERENCE.sparse_right = lambda x: ag.matmul(x, SPARSE), lambda x: x @ SPARSE.toarray()
for left, right in [(V, (3,)), ((4, 2), (2, 3)), ((2, 4, 5), (2, 5, 3))]:
    rows("sparse_left", left)
    rows("sparse_right", right)


def there_and_back(a, b):
    vector, unflatten = ag.flatten({"b": [b], "a": a})
    tree = unflatten(vector[::-1])
    return tree["a"] * tree["b"][0]


NAMED["flatten_tree"] = there_and_back
REFERENCE.flatten_tree = lambda a, b: np.append(a, b)[:3:-1].reshape(M) * a[0, ::-1]
rows("flatten_tree", M, V)
