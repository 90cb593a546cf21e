"""Where SciPy would take a tensor off the tape, the error names what to write."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import scipy.stats

import autograd_mini as ag

SPARSE = scipy.sparse.csr_array([[0.0, 2.0], [3.0, 0.0]])


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit], ids=["eager", "compiled"])
def test_a_tensor_times_a_sparse_matrix(wrap):
    assert wrap(ag.grad(lambda t: (t @ SPARSE).sum()))(np.ones((1, 2))).tolist() == [[2, 3]]


@pytest.mark.parametrize(
    ("f", "cure"),
    [
        (scipy.special.logsumexp, "ag.special.logsumexp"),
        (scipy.special.softmax, "ag.special.softmax"),
        (scipy.stats.norm.logpdf, "ag.stats"),
        (lambda t: SPARSE @ t, "ag.matmul"),
    ],
)
def test_the_cure_is_named(f, cure):
    with pytest.raises(TypeError, match=cure):
        f(ag.Tensor([1.0, 2.0]))
