"""The squared error and the cross-entropies.

Each is one op, E = scale × Σ terms, so that a picture shows one card and the textbook's rule beside it.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Op, Value
from autograd_mini.ops.values import Data

from . import targets
from .reduction import (
    SMALL,
    Axes,
    Reduction,
    SampleAxis,
    as_tensor,
    class_axis,
    loss_op,
    per_term,
    reduced,
    total,
)


def _weighted(d: Value, x: Value) -> Value:
    """d·x, and 0 where d is 0 even if x is infinite."""
    if ag.surely_between(x, -np.inf, np.inf):
        return d * x
    return np.where(d, x, 0.0) if d.dtype == bool else d * ag.where((d == 0) & np.isinf(x), 0.0, x)


def _times_log(d: Value, y: Value) -> Value:
    if type(y) is np.ndarray and ag.surely_between(y, 0, np.inf):
        return d * np.log(y)
    with np.errstate(divide="ignore"):
        return _weighted(d, np.log(y))


def _ratio(d: Value, y: Value) -> Value:
    """d / y, and 0 where both are."""
    return d / (y if ag.surely_between(y, 0, np.inf) else ag.where((d == 0) & (y == 0), 1.0, y))


def _sigmoid_terms(u: Value, d: Value) -> Value:
    """d softplus(−u) + (1 − d) softplus(u), with the part that the two have in common taken out."""
    return _weighted((u > 0) - d, u) + np.log1p(np.exp(-np.abs(u)))


class KnownSoftmax(NamedTuple):
    """The softmax of some logits, worked out once for both passes."""

    logits: Value
    y: Value


def _with_labels(u: ag.Tensor, labels: Value) -> ag.Tensor | None:
    """The mean loss for a small batch of ordinary logits, whose time goes on NumPy's calls and not on their work."""
    logits = u.current().snapshot
    if type(logits) is not np.ndarray or logits.ndim != 2 or labels.dtype.kind != "i" or logits.size > SMALL:
        return None
    n, classes = logits.shape
    if labels.shape != (n,) or not 1 < classes <= 128 or (u.node.op is not ag.linear and ag.is_probability(u)):
        return None
    if not (n and labels.item(labels.argmin()) >= 0 and ag.surely_between(logits, -30, 30)):
        return None
    rows, ones = _one_hot_rows(classes, logits.dtype)
    try:
        d = rows.take(labels, 0)
    except IndexError:
        return None
    e = np.exp(logits)  # Nothing can overflow or vanish, so the formula needs no care.
    known = tuple.__new__(KnownSoftmax, (logits, e / e.dot(ones)))
    return u.apply(_softmax_cross_entropy, (u, d), {"over": None, "n": n, "axis": -1, "known": known})


@lru_cache(16)
def _one_hot_rows(classes: int, dtype: np.dtype[Any]) -> tuple[Value, Value]:
    """Also a matrix of ones, by which a product gives the sum of each row in every place."""
    return np.eye(classes, dtype=dtype), np.ones((classes, classes if classes <= 16 else 1), dtype)


def _softmax_total(u: Value, d: Value, over: Axes, n: int, axis: int, known: KnownSoftmax | None) -> Value:
    """−Σ d log softmax(u) / n."""
    if known is not None and known.logits is u:
        return (0 - np.log(known.y).ravel().dot(d.ravel())) / n  # type: ignore[no-any-return]
    return total(-_weighted(d, ag.log_softmax(u, axis)), over, n)


def _softmax_rule(
    g: Value, out: Value, u: Value, d: Value, over: Axes, n: int, axis: int, known: KnownSoftmax | None
) -> Value:
    if known is not None and known.logits is u:
        return (known.y - d) * (g / n)  # type: ignore[no-any-return]
    y = np.exp(ag.log_softmax(u, axis))  # `jit` has these logs already.
    # A boolean d came from labels, so its rows sum to 1.
    return per_term(g, u, over, n) * (y - d if d.dtype == bool else y * d.sum(axis=axis, keepdims=True) - d)  # type: ignore[no-any-return]


def _softmax_target_rule(
    g: Value, out: Value, u: Value, d: Value, over: Axes, n: int, axis: int, known: object
) -> Value:
    return per_term(g, u, over, n) * -ag.log_softmax(u, axis)


def _from_logits(op: ag.Op) -> Op:
    """What a picture shows for the loss together with its sigmoid or softmax: the logits get (y − d) / n."""
    rule = (lambda g, out, y, d, over, n: per_term(g, y, over, 1) * (y - d) / n,)
    return Op(op.name, op.forward, rule, notation=op.notation)


_squared_error = loss_op(
    "squared_error",
    "½‖{0} − {1}‖²/{n}",
    lambda y, d: 0.5 * (error := y - d) * error,
    (lambda y, d: y - d, lambda y, d: d - y),
)
_binary_cross_entropy = loss_op(
    "binary_cross_entropy",
    "−Σ [{1} log {0} + (1 − {1}) log(1 − {0})]/{n}",
    lambda y, d: -(_times_log(d, y) + _times_log(1 - d, 1 - y)),
    (lambda y, d: _ratio(1 - d, 1 - y) - _ratio(d, y), lambda y, d: ag.log(1 - y) - ag.log(y)),
    lambda y, d: (y - d) / (y * (1 - y)),
)
_cross_entropy = loss_op(
    "cross_entropy",
    "−Σ {1} log {0}/{n}",
    lambda y, d: -_times_log(d, y),
    (lambda y, d: -_ratio(d, y), lambda y, d: -ag.log(y)),
    lambda y, d: -d / y,
)
# The same two for saturated probabilities. They take log y and log(1 − y), which `ag.log` gets from the logits.
_binary_cross_entropy_of_logs = ag.primitive(
    lambda a, b, d, over, n: total(-(_weighted(d, a) + _weighted(1 - d, b)), over, n),
    lambda g, out, a, b, d, over, n: per_term(g, a, over, n) * -d,
    lambda g, out, a, b, d, over, n: per_term(g, a, over, n) * (d - 1),
    lambda g, out, a, b, d, over, n: per_term(g, a, over, n) * (b - a),
    name="binary_cross_entropy",
    notation="−Σ [{2} {0} + (1 − {2}) {1}]/{n}",
    loss=True,
    shown_as=_from_logits(_binary_cross_entropy),
)
_cross_entropy_of_logs = ag.primitive(
    lambda a, d, over, n: total(-_weighted(d, a), over, n),
    lambda g, out, a, d, over, n: -(per_term(g, a, over, n) * d),
    lambda g, out, a, d, over, n: per_term(g, a, over, n) * -a,
    name="cross_entropy",
    notation="−Σ {1} {0}/{n}",
    loss=True,
    shown_as=_from_logits(_cross_entropy),
)
_sigmoid_cross_entropy = loss_op(
    "sigmoid_cross_entropy",
    "cross-entropy(σ({0}), {1})/{n}",
    _sigmoid_terms,
    (lambda u, d: ag.sigmoid(u) - d, lambda u, d: -u),
)
_softmax_cross_entropy = ag.primitive(
    _softmax_total,
    _softmax_rule,
    _softmax_target_rule,
    name="softmax_cross_entropy",
    loss=True,
    notation="−Σ {1} log softmax({0})/{n}",
    formula=(
        lambda g, out, u, d, over, n, axis, known: per_term(g, u, over, n) * (ag.softmax(u, axis) - d),
        _softmax_target_rule,
    ),
)


def _refuse_probabilities(u: Value, name: str, other: str) -> None:
    if ag.is_probability(u):
        raise ValueError(
            f"{name} takes logits, but was given the result of a sigmoid or a softmax, and would squash it "
            f"twice. Use {other}, or give the model output='identity'."
        )


def squared_error(y: Data, d: Data, *, reduction: Reduction = "mean", sample_axis: SampleAxis = ...) -> ag.Tensor:
    """½‖y − d‖² for each sample. Rows are samples; `sample_axis=1` is for columns, and None for one sample.

    >>> print(squared_error([[1.0, 2.0]], [[0.0, 0.0]]))
    2.5
    """
    y = targets.as_prediction(y)
    return as_tensor(_squared_error(y, targets.same_shape(y, d), **reduced(y.shape, reduction, sample_axis)))


def binary_cross_entropy(
    y: Data, d: Data, *, reduction: Reduction = "mean", sample_axis: SampleAxis = ...
) -> ag.Tensor:
    """−Σ [d log y + (1 − d) log(1 − y)] for each sample, where y holds probabilities.

    >>> print(f"{binary_cross_entropy([[0.5]], [1]):.4f}")
    0.6931
    """
    y = targets.as_prediction(y)
    d = _binary_target(y, d)
    if not ag.is_probability(y):
        targets.check_probabilities(y, "prediction", "For logits, use sigmoid_cross_entropy.")
    options = reduced(y.shape, reduction, sample_axis)
    if ag.is_saturated(y):
        return as_tensor(_binary_cross_entropy_of_logs(ag.log(y), ag.log(1 - y), d, **options))
    return as_tensor(_binary_cross_entropy(y, d, **options))


def sigmoid_cross_entropy(
    u: Data, d: Data, *, reduction: Reduction = "mean", sample_axis: SampleAxis = ...
) -> ag.Tensor:
    """`binary_cross_entropy(sigmoid(u), d)` in one step, where u holds logits.

    >>> print(sigmoid_cross_entropy([[-60.0]], [1]))
    60.0
    """
    u = targets.as_prediction(u)
    _refuse_probabilities(u, "sigmoid_cross_entropy", "binary_cross_entropy")
    return as_tensor(_sigmoid_cross_entropy(u, _binary_target(u, d), **reduced(u.shape, reduction, sample_axis)))


def _binary_target(y: Value, d: Data) -> Value:
    d = targets.same_shape(y, d)
    targets.check_probabilities(d, "target", "Give the two classes the labels 0 and 1.")
    return d  # type: ignore[no-any-return]


def cross_entropy(y: Data, d: Data, *, reduction: Reduction = "mean", sample_axis: SampleAxis = ...) -> ag.Tensor:
    """−Σ d log y for each sample, where y holds probabilities, and d labels, or one-hot or soft rows.

    >>> print(f"{cross_entropy([[0.25, 0.75]], [0]):.4f}")
    1.3863
    """
    y = targets.as_prediction(y)
    axis = class_axis(y.shape, sample_axis)
    d = targets.class_targets(y, d, axis)
    targets.check_distribution(y, axis, "prediction", "For logits, use softmax_cross_entropy.")
    options = reduced(y.shape, reduction, sample_axis, axis)
    if ag.is_saturated(y, complement=False):
        return as_tensor(_cross_entropy_of_logs(ag.log(y), d, **options))
    return as_tensor(_cross_entropy(y, d, **options))


def softmax_cross_entropy(
    u: Data, d: Data, *, reduction: Reduction = "mean", sample_axis: SampleAxis = ...
) -> ag.Tensor:
    """`cross_entropy(softmax(u), d)` in one step, where u holds logits.

    >>> print(softmax_cross_entropy([[800.0, 0.0]], [1]))
    800.0
    """
    is_usual = reduction == "mean" and sample_axis is ...
    if is_usual and type(u) is ag.Tensor and type(d) is np.ndarray and (loss := _with_labels(u, d)) is not None:
        return loss
    u = targets.as_prediction(u)
    _refuse_probabilities(u, "softmax_cross_entropy", "cross_entropy")
    axis = class_axis(u.shape, sample_axis)
    d = targets.class_targets(u, d, axis)
    return as_tensor(
        _softmax_cross_entropy(u, d, axis=axis, known=None, **reduced(u.shape, reduction, sample_axis, axis))
    )
