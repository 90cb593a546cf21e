"""The cosine of the angle between vectors, and the loss made from it."""

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Value
from autograd_mini.ops.values import Data

from . import targets
from .reduction import Reduction, SampleAxis, as_tensor, class_axis, loss_op, reduced


def _direction(x: Value, axis: int) -> tuple[Value, Value, Value]:
    """x / ‖x‖, and ‖x‖ as two factors, since it may not fit in a float. A zero vector stays zero."""
    top = np.abs(x).max(axis=axis, keepdims=True)
    top = ag.where(top == 0, 1.0, top)
    x = x / top
    squares = (x * x).sum(axis=axis, keepdims=True)
    length = np.sqrt(ag.where(squares == 0, 1.0, squares))
    return x / length, length, top


def _cosine(a: Value, b: Value, axis: int) -> Value:
    cosine = (_direction(a, axis)[0] * _direction(b, axis)[0]).sum(axis=axis, keepdims=True)
    # Rounding may take it just past 1.
    return np.minimum(np.maximum(cosine, -1.0), 1.0)


def _slope(a: Value, b: Value, axis: int) -> Value:
    """∂cos/∂a = (b̂ − cos·â) / ‖a‖, and 0 for a zero vector."""
    (unit, length, top), other = _direction(a, axis), _direction(b, axis)[0]
    slope = (other - (unit * other).sum(axis=axis, keepdims=True) * unit) / length / top
    return ag.where((a == 0).all(axis=axis, keepdims=True), 0.0, slope)  # type: ignore[no-any-return]


def _textbook_slope(a: Value, b: Value, axis: int) -> Value:
    return b / (ag.norm(a) * ag.norm(b)) - _similarity(a, b, axis=axis) * a / ag.norm(a) ** 2  # type: ignore[no-any-return]


def _column(g: Value, axis: int) -> Value:
    return g[(..., None) + (slice(None),) * (-1 - axis)]


_similarity: ag.Op = ag.primitive(
    lambda a, b, axis: _cosine(a, b, axis).sum(axis=axis),
    lambda g, out, a, b, axis: _column(g, axis) * _slope(a, b, axis),
    lambda g, out, a, b, axis: _column(g, axis) * _slope(b, a, axis),
    name="cosine_similarity",
    notation="cos({0}, {1})",
    formula=(
        lambda g, out, a, b, axis: g * _textbook_slope(a, b, axis),
        lambda g, out, a, b, axis: g * _textbook_slope(b, a, axis),
    ),
)
_cosine_loss = loss_op(
    "cosine_loss",
    "1 − cos({0}, {1})",
    lambda y, d, axis: 1 - _cosine(y, d, axis),
    (lambda y, d, axis: -_slope(y, d, axis), lambda y, d, axis: -_slope(d, y, axis)),
    lambda y, d, axis: -_textbook_slope(y, d, axis),
)


def cosine_similarity(a: Data, b: Data, axis: int = -1) -> ag.Tensor:
    """a·b / (‖a‖ ‖b‖) along an axis, within [−1, 1], and 0 for a zero vector. The other axes broadcast.

    >>> cosine_similarity([[3.0, 4.0], [0.0, 0.0]], [1.0, 0.0])
    array([0.6, 0. ])
    """
    a, b = ag.asarray(a), ag.asarray(b)
    dtype = np.result_type(*[x.dtype for x in (a, b) if isinstance(x, ag.Tensor)] or [a.dtype, b.dtype])
    dtype = dtype if dtype == np.float32 else np.dtype(np.float64)
    a, b = (x if x.dtype == dtype else x.astype(dtype) for x in (a, b))
    axis -= max(a.ndim, b.ndim) * (axis >= 0)
    if not 0 < -axis <= min(a.ndim, b.ndim) or a.shape[axis] != b.shape[axis] or not a.shape[axis]:
        raise ValueError(f"Shapes {a.shape} and {b.shape} must hold vectors of the same length along axis {axis}.")
    return as_tensor(_similarity(a, b, axis=axis))


def cosine_loss(y: Data, d: Data, *, reduction: Reduction = "mean", sample_axis: SampleAxis = ...) -> ag.Tensor:
    """1 − cosine_similarity(y, d) for each sample. A 1-D prediction is one sample.

    >>> print(cosine_loss([[2.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]]))
    0.5
    """
    y = targets.as_prediction(y)
    axis = class_axis(y.shape, sample_axis)
    if y.shape[axis] == 1:
        raise ValueError(
            f"The prediction has shape {y.shape}: vectors of one element, whose cosine has no gradient. Use "
            "squared_error or, for samples in columns, pass sample_axis=1."
        )
    return as_tensor(
        _cosine_loss(y, targets.same_shape(y, d), axis=axis, **reduced(y.shape, reduction, sample_axis, axis))
    )
