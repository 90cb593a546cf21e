"""Rows for NumPy's keywords, and for the functions that have only NumPy's name."""

import numpy as np
from op_table import MASK, POSITIVE, M, T, V, given, rows

GAPS = np.where(np.arange(12).reshape(M) % 5 == 1, np.nan, 0).astype(np.float32)
SOME = ~np.isnan(GAPS)


def by_numpy(name, *shapes, call, **domain):
    """Call NumPy's function, even where `ag` has one of the same name."""
    rows(name, *shapes, call=lambda f, *xs: call(getattr(np, name), *xs), **domain)


rows("sum prod mean var std", M, call=given(1, where=SOME))
rows("sum prod max min", M, call=given(0, keepdims=True, initial=0.5, where=MASK))
rows("std", M, call=given(where=SOME, correction=1))
rows("nanmax nanmin nanprod nanvar nanstd nanmedian nancumsum nancumprod", M, call=lambda f, x: f(x + GAPS, axis=1))
rows("nanpercentile", M, call=lambda f, x: f(x + GAPS, 30, axis=0))
rows("quantile", T, call=given(0.3, axis=(0, 2), keepdims=True))
rows("percentile", M, call=given([10, 75], 1, method="nearest"))
rows("partition resize diagflat vander polyder", V, call=given(2))
rows("sort", M, call=given(0, descending=True))
if hasattr(np, "top_k"):  # NumPy 2.6 added these.
    rows("partition", V, call=given(1, descending=True))
    rows("top_k", M, call=lambda f, x: f(x, 2, axis=0, mode="smallest")[0])
    rows("minmax", M, call=lambda f, x: np.stack(f(x, axis=1)))
rows("corrcoef fliplr flipud rot90 sinc atleast_3d ediff1d", M)
rows("cov corrcoef", M, V)
rows("cov", M, V, call=lambda f, x, w: f(x, fweights=np.array([1, 2, 1, 3], x.dtype), aweights=w), on=POSITIVE)
rows("fmax fmin", M, V, call=lambda f, a, b: f(a + GAPS, b))
rows("logaddexp2 copysign fmod", (3, 1), V)
rows("polyadd polysub correlate", V, (6,))
rows("gradient", M, call=lambda f, x: f(x, 0.5)[0])
rows("gradient", M, V, call=lambda f, y, x: f(y, np.cumsum(x), axis=1, edge_order=2), on=POSITIVE)
rows("block", M, (3, 1), (5,), call=lambda f, a, b, c: f([[a, b], [c]]))
rows("select", M, V, call=lambda f, a, b: f([a > 1, a > 0], [a, b], 0.5))
rows("choose", V, V, call=lambda f, a, b: f([0, 1, 1, 0], [a, b]))
rows("insert", M, (3,), call=lambda f, x, v: f(x, 1, v, axis=1))
rows("rollaxis", T, call=given(2, 1))
rows("compress", M, call=lambda f, x: f([True, False, True], x, 0))
rows("apply_along_axis", M, call=lambda f, x: f(lambda line: np.outer(line, line[:2]), 0, x))
rows("linspace logspace geomspace", V, (), call=given(3, axis=1), on=POSITIVE)
rows("interp", (5,), V, call=lambda f, x, fp: f(x, np.arange(4, dtype=x.dtype) / 3, fp, 0.5, -1.0))
rows("interp", (5,), V, V, call=given(period=1.5))
rows("cross", (3, 2), (2, 3), call=given(0, 1, 0))
by_numpy("einsum", M, T, call=lambda f, a, b: f(a, [0, 1], b, [..., 0, 1], [1, ...]))
by_numpy("average", M, V, call=lambda f, x, w: np.stack(f(x, 1, w, returned=True)), on=POSITIVE)
by_numpy("log", M, call=lambda f, x: f(x, out=x * 2, where=x > 0))
rows("unwrap", M, call=given(period=1.5))
rows("polyfit", (6,), (6, 2), (6,), call=lambda f, x, y, w: f(x, y, 2, w=w + 3))
if hasattr(np, "matvec"):
    rows("cumulative_sum cumulative_prod", M, call=given(axis=1, include_initial=True))
    rows("matvec", T, V)
    rows("vecmat", (3,), T)
