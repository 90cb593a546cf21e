"""Losses. Each sums over a sample's outputs, and by default averages over the samples.

Each is one op, E = scale × Σ terms, so that a picture shows one card and the textbook's rule beside it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Literal

import numpy as np

import autograd_mini as ag

from . import targets
from .module import Module
from .targets import Shape

Reduction = Literal["mean", "sum", "none"]
Formula = Callable[..., Any]
Axes = tuple[int, ...] | None

SMALL = 2**14  # Up to this many terms, a loss's time goes on NumPy's calls and not on their work.


def _loss(
    name: str, notation: str, terms: Formula, slopes: tuple[Formula, Formula], shown: Formula | None = None
) -> ag.Op:
    """The op that sums `terms(y, d)` over the axes `over`, and divides by n. `slopes` are their ∂/∂y and ∂/∂d."""

    def rule(slope: Formula) -> Formula:
        return lambda g, out, y, d, over, n, **options: _per_term(g, y, over, n) * slope(y, d, **options)

    return ag.primitive(
        lambda y, d, over, n, **options: _total(terms(y, d, **options), over, n),
        *map(rule, slopes),
        name=name,
        notation=notation,
        formula=(rule(shown or slopes[0]), rule(slopes[1])),
    )


def _total(terms: Any, over: Axes, n: int) -> Any:
    if over is None and type(terms) is np.ndarray and terms.size <= SMALL:
        return terms.ravel().dot(_filled(terms.size, 1 / n, terms.dtype))  # One quick call in place of two slow ones.
    return np.add.reduce(terms / n, axis=over)  # Divided first, so as not to overflow.


def _per_term(g: Any, y: Any, over: Axes, n: int) -> Any:
    """The rule of `_total`."""
    if over:
        g = g.reshape(tuple(1 if i in over else length for i, length in enumerate(y.shape)))
    return g if n == 1 else g / n


_filled = lru_cache(32)(np.full)


def _weighted(d: Any, x: Any) -> Any:
    """d·x, and 0 where d is 0 even if x is infinite."""
    if ag.surely_between(x, -np.inf, np.inf):
        return d * x
    return np.where(d, x, 0.0) if d.dtype == bool else d * ag.where((d == 0) & np.isinf(x), 0.0, x)


def _times_log(d: Any, y: Any) -> Any:
    if type(y) is np.ndarray and ag.surely_between(y, 0, np.inf):
        return d * np.log(y)
    with np.errstate(divide="ignore"):
        return _weighted(d, ag.log(y))


def _ratio(d: Any, y: Any) -> Any:
    """d / y, and 0 where both are."""
    return d / (y if ag.surely_between(y, 0, np.inf) else ag.where((d == 0) & (y == 0), 1.0, y))


def _sigmoid_terms(u: Any, d: Any) -> Any:
    """d softplus(−u) + (1 − d) softplus(u), with the part that the two have in common taken out."""
    return _weighted((u > 0) - d, u) + np.log1p(np.exp(-np.abs(u)))


def _softmax_total(u: Any, d: Any, over: Axes, n: int, axis: int, kept: list[Any]) -> Any:
    """−Σ d log softmax(u) / n. It leaves u and its softmax in `kept`, for the rule. A boolean d came from labels."""
    is_usual = type(u) is np.ndarray and u.ndim == 2 and u.size <= SMALL and axis == -1 and over is None
    if is_usual and d.dtype == bool and ag.surely_between(u, -30, 30):
        e = np.exp(u)  # Nothing can overflow or vanish, so the formula needs no care, and takes half the time.
        kept[:] = u, e / e.dot(_filled((u.shape[1], 1), 1, u.dtype))
        return 0 - _total(np.log(kept[1][d]), None, n)
    logs = ag.log_softmax(u, axis)
    kept[:] = u, np.exp(logs)
    return _total(-_weighted(d, logs), over, n)


def _softmax_rule(g: Any, out: Any, u: Any, d: Any, over: Axes, n: int, axis: int, kept: list[Any]) -> Any:
    y = kept[1] if kept[0] is u else ag.softmax(u, axis)  # For higher derivatives u is a tensor.
    return _per_term(g, u, over, n) * (y - d if d.dtype == bool else y * d.sum(axis=axis, keepdims=True) - d)


def _softmax_target_rule(g: Any, out: Any, u: Any, d: Any, over: Axes, n: int, axis: int, kept: list[Any]) -> Any:
    return _per_term(g, u, over, n) * -ag.log_softmax(u, axis)


_squared_error = _loss(
    "squared_error",
    "½‖{0} − {1}‖²/{n}",
    lambda y, d: 0.5 * (error := y - d) * error,
    (lambda y, d: y - d, lambda y, d: d - y),
)
_binary_cross_entropy = _loss(
    "binary_cross_entropy",
    "−Σ [{1} log {0} + (1 − {1}) log(1 − {0})]/{n}",
    lambda y, d: -(_times_log(d, y) + _times_log(1 - d, 1 - y)),
    (lambda y, d: _ratio(1 - d, 1 - y) - _ratio(d, y), lambda y, d: ag.log(1 - y) - ag.log(y)),
    lambda y, d: (y - d) / (y * (1 - y)),
)
_cross_entropy = _loss(
    "cross_entropy",
    "−Σ {1} log {0}/{n}",
    lambda y, d: -_times_log(d, y),
    (lambda y, d: -_ratio(d, y), lambda y, d: -ag.log(y)),
    lambda y, d: -d / y,
)
_sigmoid_cross_entropy = _loss(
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
    notation="−Σ {1} log softmax({0})/{n}",
    formula=(
        lambda g, out, u, d, over, n, axis, kept: _per_term(g, u, over, n) * (ag.softmax(u, axis) - d),
        _softmax_target_rule,
    ),
)


@lru_cache(256)
def _reduced(shape: Shape, reduction: str, sample_axis: Any, class_axis: int | None = None) -> dict[str, Any]:
    """Which axes a loss sums over, and what it divides by."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    over: tuple[int, ...]
    if class_axis is not None:  # Every other axis counts samples: a batch of sequences has two.
        over, n = (class_axis % len(shape),), math.prod(shape) // shape[class_axis]
        if sample_axis is None:
            over, n = tuple(range(len(shape))), 1
    elif sample_axis is None or not shape:
        over, n = tuple(range(len(shape))), 1
    else:
        if sample_axis is ... and len(shape) == 1 and shape[0] > 1 and reduction == "mean":
            raise ValueError(
                f"A prediction of shape {shape} may be {shape[0]} samples or one sample's outputs, so its mean "
                "is ambiguous. For the first, reshape it to (-1, 1) or pass sample_axis=0. For the second, pass "
                "sample_axis=None."
            )
        axis = _checked_axis(shape, sample_axis)
        over, n = tuple(i for i in range(len(shape)) if i != axis), shape[axis]
    return {"over": over if reduction == "none" else None, "n": n if reduction == "mean" else 1}


def _checked_axis(shape: Shape, sample_axis: Any) -> int:
    axis = 0 if sample_axis is ... else sample_axis
    if not -len(shape) <= axis < len(shape):
        raise ValueError(f"sample_axis={axis} is not an axis of a prediction of shape {shape}.")
    return int(axis % len(shape))


def _class_axis(shape: Shape, sample_axis: Any) -> int:
    """Classes lie along the last axis that does not count samples."""
    if not shape:
        raise ValueError("This loss needs a vector for each sample, but the prediction is a scalar.")
    if len(shape) == 1 or sample_axis is ... or sample_axis is None:
        return -1
    return -2 if _checked_axis(shape, sample_axis) == len(shape) - 1 else -1


def _refuse_probabilities(u: Any, name: str, other: str) -> None:
    if ag.is_probability(u):
        raise ValueError(
            f"{name} takes logits, but was given the result of a sigmoid or a softmax, and would squash it "
            f"twice. Use {other}, or give the model output='identity'."
        )


def _on_probabilities(op: ag.Op, y: Any, d: Any, options: dict[str, Any]) -> Any:
    if ag.is_saturated(y, complement=op is _binary_cross_entropy):
        # Record the formula step by step, so that `log` can go back to the logits.
        return op.forward(y, d, **options)
    return op(y, d, **options)


def squared_error(y: Any, d: Any, *, reduction: Reduction = "mean", sample_axis: Any = ...) -> ag.Tensor:
    """½‖y − d‖² for each sample. Rows are samples; `sample_axis=1` is for columns, and None for one sample.

    >>> print(squared_error([[1.0, 2.0]], [[0.0, 0.0]]))
    2.5
    """
    y = targets.as_prediction(y)
    return _tensor(_squared_error(y, targets.same_shape(y, d), **_reduced(y.shape, reduction, sample_axis)))


def binary_cross_entropy(y: Any, d: Any, *, reduction: Reduction = "mean", sample_axis: Any = ...) -> ag.Tensor:
    """−Σ [d log y + (1 − d) log(1 − y)] for each sample, where y holds probabilities.

    >>> print(f"{binary_cross_entropy([[0.5]], [1]):.4f}")
    0.6931
    """
    y = targets.as_prediction(y)
    d = _binary_target(y, d)
    if not ag.is_probability(y):
        targets.check_probabilities(y, "prediction", "For logits, use sigmoid_cross_entropy.")
    return _tensor(_on_probabilities(_binary_cross_entropy, y, d, _reduced(y.shape, reduction, sample_axis)))


def sigmoid_cross_entropy(u: Any, d: Any, *, reduction: Reduction = "mean", sample_axis: Any = ...) -> ag.Tensor:
    """`binary_cross_entropy(sigmoid(u), d)` in one step, where u holds logits.

    >>> print(sigmoid_cross_entropy([[-60.0]], [1]))
    60.0
    """
    u = targets.as_prediction(u)
    _refuse_probabilities(u, "sigmoid_cross_entropy", "binary_cross_entropy")
    return _tensor(_sigmoid_cross_entropy(u, _binary_target(u, d), **_reduced(u.shape, reduction, sample_axis)))


def _binary_target(y: Any, d: Any) -> Any:
    d = targets.same_shape(y, d)
    targets.check_probabilities(d, "target", "Give the two classes the labels 0 and 1.")
    return d


def cross_entropy(y: Any, d: Any, *, reduction: Reduction = "mean", sample_axis: Any = ...) -> ag.Tensor:
    """−Σ d log y for each sample, where y holds probabilities, and d labels, or one-hot or soft rows.

    >>> print(f"{cross_entropy([[0.25, 0.75]], [0]):.4f}")
    1.3863
    """
    y = targets.as_prediction(y)
    axis = _class_axis(y.shape, sample_axis)
    d = targets.class_targets(y, d, axis)
    targets.check_distribution(y, axis, "prediction", "For logits, use softmax_cross_entropy.")
    return _tensor(_on_probabilities(_cross_entropy, y, d, _reduced(y.shape, reduction, sample_axis, axis)))


def softmax_cross_entropy(u: Any, d: Any, *, reduction: Reduction = "mean", sample_axis: Any = ...) -> ag.Tensor:
    """`cross_entropy(softmax(u), d)` in one step, where u holds logits.

    >>> print(softmax_cross_entropy([[800.0, 0.0]], [1]))
    800.0
    """
    u = targets.as_prediction(u)
    _refuse_probabilities(u, "softmax_cross_entropy", "cross_entropy")
    axis = _class_axis(u.shape, sample_axis)
    d = targets.class_targets(u, d, axis)
    return _tensor(_softmax_cross_entropy(u, d, axis=axis, kept=[], **_reduced(u.shape, reduction, sample_axis, axis)))


def _tensor(loss: Any) -> ag.Tensor:
    """For type checkers. Like an op, a loss that is given no tensor gives plain NumPy."""
    return loss  # type: ignore[no-any-return]


_half_square = ag.primitive(
    lambda w, strength: (0.5 * strength * w * w).sum(),
    lambda g, out, w, strength: g * strength * w,
    lambda g, out, w, strength: g * 0.5 * (w * w).sum(),
    name="l2_penalty",
    notation="½·{1}·‖{0}‖²",
)


def l2_penalty(model_or_tensors: Module | ag.Tensor | Iterable[ag.Tensor], strength: Any) -> ag.Tensor:
    """½ λ Σ w², over the tensors given, or over a model's parameters other than its biases.

    >>> print(l2_penalty([ag.Tensor([3.0, 4.0])], 0.1).item())
    1.25
    """
    if isinstance(model_or_tensors, Module):
        weights = [t for key, t in model_or_tensors.named_parameters() if not _is_bias(key)]
    else:
        weights = [model_or_tensors] if isinstance(model_or_tensors, ag.Tensor) else list(model_or_tensors)
    if not weights:
        raise ValueError("l2_penalty was given no weights. Pass a model, or a list of tensors.")
    if ag.violated(np.less(strength, 0)):
        raise ValueError(f"The strength of the penalty must be 0 or more, not {strength}.")
    strength = float(strength) if isinstance(strength, np.generic) else strength  # np.float64 would promote.
    first, *rest = (_half_square(w, strength) for w in weights)
    return _tensor(sum(rest, first))


def _is_bias(key: str) -> bool:
    name = next((part for part in reversed(key.split(".")) if not part.isdecimal()), "")
    return "bias" in name or name.rstrip("_0123456789") == "b"
