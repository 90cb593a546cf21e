"""Match targets to predictions, and refuse the pairs that would give a wrong loss without a word."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

import autograd_mini as ag

Shape = tuple[int, ...]
SUM_TOLERANCE = 1e-3  # Lets through rows that were rounded on paper, and stored in float16.


def as_target(d: Any) -> Any:
    try:
        return ag.asarray(d)
    except TypeError as error:
        raise TypeError(
            f"{error} Class labels are numbers from 0: np.unique(labels, return_inverse=True) makes them."
        ) from None


def as_prediction(y: Any) -> Any:
    y = ag.asarray(y)
    if 0 in y.shape:
        raise ValueError(f"The batch is empty: the prediction has shape {y.shape}. A loss needs a sample.")
    return y if y.dtype.kind == "f" else y.astype(np.float64)


def same_shape(y: Any, d: Any) -> Any:
    """The target with the prediction's shape and dtype. It never broadcasts."""
    d = as_target(d)
    if d.shape != y.shape:
        one_is_flat = min(d.ndim, y.ndim) <= 1 and max(d.ndim, y.ndim) <= 2
        if not one_is_flat or [n for n in d.shape if n != 1] != [n for n in y.shape if n != 1]:
            raise ValueError(
                f"The prediction has shape {y.shape}, but the target has shape {d.shape}. They must match. "
                "If the target holds class labels, use softmax_cross_entropy, or make them one-hot."
            )
        d = d.reshape(y.shape)
    return d if d.dtype == y.dtype else d.astype(y.dtype)


@lru_cache(64)
def _label_layout(shape: Shape, given: Shape, axis: int) -> tuple[Shape, Any] | None:
    """If a target of the `given` shape is labels: their shape as a column, and the classes to compare them with."""
    axis, classes = axis % len(shape), shape[axis]
    if classes == 1:
        raise ValueError(
            f"The prediction has shape {shape}: one class, so the loss would always be 0. For one output, use "
            "sigmoid_cross_entropy or binary_cross_entropy. For samples in columns, pass sample_axis=1."
        )
    samples, column = shape[:axis] + shape[axis + 1 :], (*shape[:axis], 1, *shape[axis + 1 :])
    if given in (samples, column) or math.prod(given) == math.prod(samples) == 1:
        return column, np.arange(classes).reshape((-1,) + (1,) * (len(shape) - 1 - axis))
    if math.prod(given) != math.prod(shape):
        raise ValueError(
            f"The prediction has shape {shape}, but the target has shape {given}. Give one label a sample, "
            f"shape {samples}, or one-hot rows of the prediction's shape."
        )
    return None


def class_targets(y: Any, d: Any, axis: int) -> Any:
    """The target shaped as `y`, with classes along `axis`: booleans if it was labels, else checked rows."""
    d = as_target(d)
    if layout := _label_layout(y.shape, d.shape, axis):
        labels = (d.data if isinstance(d, ag.Tensor) else d).reshape(layout[0])
        one_hot = labels == layout[1]
        if ag.violated(np.count_nonzero(one_hot) != labels.size):
            row, classes = int(np.argmin(one_hot.any(axis=axis))), y.shape[axis]
            raise ValueError(
                f"Label {labels.ravel()[row]} in row {row} is out of range: with {classes} classes, labels are "
                f"whole numbers from 0 to {classes - 1}. Renumber them, or give the model more outputs."
            )
        return one_hot
    d = same_shape(y, d)
    fix = "Give labels, or one-hot rows; for several labels a sample, use binary_cross_entropy."
    check_distribution(d, axis, "target", fix)
    return d


def check_distribution(p: Any, axis: int, what: str, fix: str) -> None:
    check_probabilities(p, what, fix)
    totals = plain(p).sum(axis=axis)
    if ag.surely_between(totals, 1 - SUM_TOLERANCE, 1 + SUM_TOLERANCE):
        return
    if ag.violated(bad := np.abs(totals - 1) > SUM_TOLERANCE):
        row = int(np.argmax(bad))
        raise ValueError(f"Row {row} of the {what} sums to {totals.ravel()[row]:.6g}, not to 1. {fix}")


def check_probabilities(p: Any, what: str, fix: str) -> None:
    if not ag.surely_between(p, -math.ulp(0), 1 + math.ulp(1)) and ag.violated(bad := (p < 0) | (p > 1)):
        place = np.argwhere(np.atleast_1d(bad))[0]
        value = np.atleast_1d(plain(p))[tuple(place)]
        raise ValueError(f"The {what} must be probabilities from 0 to 1, but row {place[0]} has {value:.6g}. {fix}")


def plain(x: Any) -> Any:
    return x.detach().data if isinstance(x, ag.Tensor) else x
