"""One row for each use of an op: how to call it, on what shapes, and what NumPy or the plain formula gives.

Each op_rows_*.py beside this file adds more rows. One whose function is not in `ag`, `nn` or NumPy puts it in NAMED.
"""

import importlib
import math
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import autograd_mini as ag
import nn


class Row(NamedTuple):
    name: str
    call: Callable  # call(f, *inputs), where f is the function of that name in ag or in NumPy
    shapes: tuple
    domain: tuple

    def inputs(self, dtype=np.float64):
        rng = np.random.default_rng(7)
        return [np.asarray(rng.uniform(*self.domain, shape), dtype) for shape in self.shapes]

    def ours(self, *inputs):
        found = NAMED.get(self.name) or getattr(ag, self.name, None) or getattr(nn, self.name, None)
        return self.call(found or numpy(self.name), *inputs)

    def reference(self, *inputs):
        return self.call(getattr(REFERENCE, self.name, None) or numpy(self.name), *inputs)


def numpy(name):
    return next(filter(None, (getattr(home, name, None) for home in (np, np.linalg, np.lib.stride_tricks))), None)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def gelu(x, approximate="none"):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


def cosine(a, b, axis=-1):
    return (a * b).sum(axis) / np.sqrt((a * a).sum(axis) * (b * b).sum(axis))


def binary_cross_entropy(y, d):
    return -(d * np.log(y) + (1 - d) * np.log(1 - y)).sum() / len(y)


def changed(how, x, index, v):
    if isinstance(x, ag.Tensor):
        return getattr(x.at[index], how)(v)
    x = x.copy()
    np.add.at(x, index, v) if how == "add" else x.__setitem__(index, v)
    return x


REFERENCE = SimpleNamespace(
    sigmoid=sigmoid,
    softmax=softmax,
    gelu=gelu,
    log_softmax=lambda x, axis=-1: np.log(softmax(x, axis)),
    logsumexp=lambda x, axis=None, keepdims=False: np.log(np.exp(x).sum(axis, keepdims=keepdims)),
    log_sigmoid=lambda x: np.log(sigmoid(x)),
    softplus=lambda x: np.log1p(np.exp(x)),
    silu=lambda x: x * sigmoid(x),
    relu=lambda x: x * (x > 0),
    leaky_relu=lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    elu=lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)),
    linear=lambda x, w, b=0: x @ w.T + b,
    getitem=lambda x, index: x[index],
    asarray=np.array,
    unstack=lambda x, axis: list(np.moveaxis(x, axis, 0)),
    cosine_similarity=cosine,
    cosine_loss=lambda y, d: (1 - cosine(y, d)).mean(),
    squared_error=lambda y, d: ((y - d) ** 2).sum() / 2 / len(y),
    binary_cross_entropy=binary_cross_entropy,
    sigmoid_cross_entropy=lambda u, d: binary_cross_entropy(sigmoid(u), d),
    cross_entropy=lambda y, d: -(d * np.log(y)).sum() / len(y),
    softmax_cross_entropy=lambda u, d: -(d * np.log(softmax(u))).sum() / len(u),
    l2_penalty=lambda ws, strength: strength / 2 * sum((w * w).sum() for w in ws),
)

ROWS = []
NAMED = {}  # our function for a row's name; what it must agree with goes in REFERENCE under the same name
M, V, T, SQUARE = (3, 4), (4,), (2, 3, 4), (2, 3, 3)
POSITIVE, UNIT = (0.3, 2), (0.1, 0.9)


def rows(names, *shapes, call=lambda f, *xs: f(*xs), on=(-2, 2)):
    ROWS.extend(Row(name, call, shapes, on) for name in names.split())


def given(*args, **options):
    return lambda f, *xs: f(*xs, *args, **options)


def well_posed(a):
    return a @ np.swapaxes(a, -1, -2) + 3 * np.eye(3, dtype=a.dtype)


def squashed(how, x):
    return (getattr(ag, how) if isinstance(x, ag.Tensor) else getattr(REFERENCE, how))(x)


SMOOTH = """abs negative positive square exp exp2 expm1 sin cos sinh cosh tanh arctan arcsinh deg2rad rad2deg sigmoid
    softplus log_sigmoid silu gelu relu leaky_relu elu"""
REDUCTIONS = "sum mean max min prod var std logsumexp ptp median nansum nanmean average"
rows(SMOOTH, M)
rows(SMOOTH, ())
rows("sqrt cbrt reciprocal log log2 log10 log1p", M, on=POSITIVE)
rows("tan arcsin arccos arctanh", M, on=(-0.8, 0.8))
rows("arccosh", M, on=(1.2, 3))
rows("leaky_relu elu", M, call=given(0.3))
rows("gelu", M, call=given("tanh"))
rows("log log2 log10", M, call=lambda f, x: f(squashed("sigmoid", 9 * x)), on=(-0.2, 2))
rows("log", M, call=lambda f, x: f(1 - squashed("softmax", 8 * x)))
rows("log1p", M, call=lambda f, x: f(-squashed("sigmoid", 8 * x)))
rows("add subtract multiply maximum minimum logaddexp arctan2 hypot", (3, 1), V)
rows("divide power mod remainder", M, V, on=POSITIVE)
rows("power", M, call=given(3))
rows("clip", M, V, (3, 1), call=lambda f, x, low, high: f(x, low - 1, high + 1))
rows("clip", M, call=given(None, 0.5))
rows("where", M, V, call=lambda f, a, b: f(a > 0, a, b))
rows("nan_to_num softmax log_softmax cumsum cumprod norm sort flip diff trapezoid cov tril triu", M)
rows(f"{REDUCTIONS} ravel copy transpose matrix_transpose", T)
rows(REDUCTIONS, T, call=given(axis=(0, 2), keepdims=True))
rows(f"{REDUCTIONS} softmax log_softmax cumsum cumprod norm sort flip diff expand_dims", T, call=given(axis=1))
for order in (1, 3, np.inf, -np.inf):
    rows("norm", M, call=given(order, -1))
for order in ("fro", 1, np.inf):
    rows("norm", M, call=given(order))
rows("average", M, V, call=lambda f, x, w: f(x, 1, w), on=POSITIVE)
rows("diff", M, call=given(2, prepend=1.0))
rows("interp", (5,), V, V, call=lambda f, x, xp, fp: f(x, np.cumsum(xp) / 3, fp), on=POSITIVE)
rows("polyval outer kron append", V, M)
rows("convolve", (6,), V, call=given("same"))
for a, b in [(M, V), (V, V), ((3,), M), (M, (4, 2)), (T, V), ((3,), T), (T, (4, 2)), ((2, 3), T), (T, (1, 4, 2))]:
    rows("matmul dot" if len(a) < 2 or len(b) < 3 else "matmul", a, b)  # NumPy has deprecated the rest for dot.
rows("linear", T, M, (3,))
rows("linear inner vdot vecdot", M, M)
rows("tensordot", T, M)
rows("tensordot", T, M, call=given(([2], [1])))
rows("cross", (2, 3), (3,))
rows("multi_dot", M, (4, 2), (2,), call=lambda f, *xs: f(xs))
for spec, *shapes in [
    ("ij,kj", M, M), ("bij,bkj->bik", T, T), ("bii->b", SQUARE), ("...j,j...->...", T, (4, 1, 3)),
    ("ij,j,bik->bk", M, V, T), ("i,j->ji", V, (3,)), ("ij,ij->", M, (1, 4)),
]:  # fmt: skip
    rows("einsum", *shapes, call=lambda f, *xs, spec=spec: f(spec, *xs))
rows("trace diagonal diag tril triu tile repeat roll delete take pad", M, call=given(1))
rows("diag", V, call=given(-1))
rows("inv det cholesky", SQUARE, call=lambda f, a: f(well_posed(a)))
rows("slogdet", SQUARE, call=lambda f, a: f(a)[0] * f(a)[1])
rows("matrix_power", SQUARE, call=lambda f, a: f(well_posed(a), -3))
rows("solve", SQUARE, (3,), call=lambda f, a, b: f(well_posed(a) + a / 2, b))
rows("solve", (3, 3), T, call=lambda f, a, b: f(well_posed(a) + a / 2, b))
rows("concatenate stack vstack hstack dstack column_stack asarray", M, M, call=lambda f, *xs: f(list(xs)))
rows("concatenate stack", M, M, call=lambda f, *xs: f(xs, -1))
rows("split array_split vsplit hsplit dsplit", (2, 4, 2), call=lambda f, x: f(x, 2)[1])
rows("split array_split", M, call=lambda f, x: f(x, [1, 3], 1)[1])
rows("unstack", M, call=lambda f, x: f(x, axis=1)[2])
rows("reshape", T, call=given((4, -1)))
rows("reshape", T, call=given((4, -1), order="F"))
rows("transpose", T, call=given((1, -1, 0)))
rows("swapaxes moveaxis", T, call=given(0, -1))
rows("squeeze atleast_1d atleast_2d", (1,))
rows("broadcast_to tile", (3, 1), call=given(T))
rows("astype", M, call=lambda f, x: f(x, x.dtype))
rows("repeat take roll", M, call=given([2, 0, 2], 0))
rows("take_along_axis", M, call=given(np.array([[1, 1], [0, 3], [2, -1]]), 1))
rows("sliding_window_view", M, call=given((2, 2)))
rows("pad", M, call=given(((1, 0), (2, 1)), constant_values=(1, 2)))
rows("pad", M, call=given((1, 2), "reflect"))
MASK = np.arange(12).reshape(M) % 5 > 1
for index in [1, (..., -1), (slice(None, None, -2), None), [2, 2, 0], ([0, 1, 0], [1, 3, 1]), MASK, (0, [1, 1])]:
    rows("getitem", M, call=given(index))
    for how in ("set", "add"):
        rows("getitem", M, (1,), call=lambda f, x, v, how=how, index=index: changed(how, x, index, v))
rows("getitem", V, (3,), call=lambda f, x, v: changed("set", x, [2, 0, 2], v))
rows("getitem", M, call=given(np.arange(90).reshape(2, 45) % 5 - 2))
rows("squared_error cosine_loss cosine_similarity binary_cross_entropy sigmoid_cross_entropy", M, M, on=UNIT)
rows("softmax_cross_entropy", M, M, call=lambda f, u, d: f(u, squashed("softmax", d)))
rows("cross_entropy", M, M, call=lambda f, u, d: f(squashed("softmax", u), squashed("softmax", d)))
rows("l2_penalty", M, V, call=lambda f, *ws: f(ws, 0.1))

for path in sorted(Path(__file__).parent.glob("op_rows_*.py")):
    importlib.import_module(path.stem)
