"""Rows for the ops inside layers, and for the sizes at which an op takes a quicker way."""

import numpy as np
from op_table import NAMED, REFERENCE, M, T, given, rows

from autograd_mini.ops.primitives.standardising import standardise

NAMED.update(standardise=standardise)
REFERENCE.standardise = lambda x, axis, eps: (
    (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)
)

MANY_SHORT_ROWS = (9, 23, 5)
rows("standardise", M, call=given(axis=(-1,), eps=0.1))
rows("standardise", T, call=given(axis=(-2, -1), eps=1e-5))
rows("standardise", MANY_SHORT_ROWS, call=given(axis=(-1,), eps=0.1))
rows("softmax log_softmax", MANY_SHORT_ROWS)
