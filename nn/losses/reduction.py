"""How a loss adds up its terms: a sum over each sample's outputs, and by default a mean over the samples."""

import math
from collections.abc import Callable
from functools import lru_cache
from types import EllipsisType
from typing import Any, Literal

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Shape, Value

type Reduction = Literal["mean", "sum", "none"]
type SampleAxis = int | EllipsisType | None
type Formula = Callable[..., Value]
type Axes = tuple[int, ...] | None

SMALL = 2**14  # Up to this many terms, a loss's time goes on NumPy's calls and not on their work.
SUMMED = 1.0  # The divisor of a loss that is not a mean. `fit` tells it from that of one sample by its identity.


def loss_op(
    name: str, notation: str, terms: Formula, slopes: tuple[Formula, Formula], shown: Formula | None = None
) -> ag.Op:
    """The op that sums `terms(y, d)` over the axes `over`, and divides by n. `slopes` are their ∂/∂y and ∂/∂d."""

    def rule(slope: Formula) -> Formula:
        return lambda g, out, y, d, over, n, **options: per_term(g, y, over, n) * slope(y, d, **options)

    return ag.primitive(
        lambda y, d, over, n, **options: total(terms(y, d, **options), over, n),
        *map(rule, slopes),
        name=name,
        notation=notation,
        loss=True,
        formula=(rule(shown or slopes[0]), rule(slopes[1])),
    )


def total(terms: Value, over: Axes, n: int) -> Value:
    if over is None and type(terms) is np.ndarray and terms.size <= SMALL:
        # One quick call in place of two slow ones.
        return terms.ravel().dot(filled(terms.size, 1 / n, terms.dtype))  # type: ignore[no-any-return]
    # Divided first, so as not to overflow.
    return np.add.reduce(terms / n, axis=over)


def per_term(g: Value, y: Value, over: Axes, n: int) -> Value:
    """The rule of `_total`."""
    if over:
        g = g.reshape(tuple(1 if i in over else length for i, length in enumerate(y.shape)))
    return g if n == 1 else g / n


filled = lru_cache(32)(np.full)


@lru_cache(256)
def reduced(shape: Shape, reduction: str, sample_axis: SampleAxis, classes: int | None = None) -> dict[str, Any]:
    """Which axes a loss sums over, and what it divides by."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    over: tuple[int, ...]
    if classes is not None:  # Every other axis counts samples: a batch of sequences has two.
        over, n = (classes % len(shape),), math.prod(shape) // shape[classes]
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
    return {"over": over if reduction == "none" else None, "n": n if reduction == "mean" else SUMMED}


def _checked_axis(shape: Shape, sample_axis: SampleAxis) -> int:
    axis = 0 if sample_axis is ... else sample_axis
    if axis is None or not -len(shape) <= axis < len(shape):
        raise ValueError(f"sample_axis={axis} is not an axis of a prediction of shape {shape}.")
    return int(axis % len(shape))


def class_axis(shape: Shape, sample_axis: SampleAxis) -> int:
    """Classes lie along the last axis that does not count samples."""
    if not shape:
        raise ValueError("This loss needs a vector for each sample, but the prediction is a scalar.")
    if len(shape) == 1 or sample_axis is ... or sample_axis is None:
        return -1
    return -2 if _checked_axis(shape, sample_axis) == len(shape) - 1 else -1


def as_tensor(loss: object) -> ag.Tensor:
    """For type checkers. Like an op, a loss that is given no tensor gives plain NumPy."""
    return loss  # type: ignore[return-value]
