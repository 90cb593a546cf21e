"""x̂ = (x − μ) / σ, where σ = √(var(x) + eps): the heart of layer normalisation.

As one op, its backward pass is ∂E/∂x = (g − mean(g) − x̂ ⊙ mean(g ⊙ x̂)) / σ. That takes half as many passes over
memory as the rules of its six steps do.
"""

import numpy as np

from ...core import Shape, Value
from ..definition import primitive
from .reductions import count
from .short_rows import sums


def _mean(x: Value, axis: Shape) -> Value:
    return sums(x, axis) / count(x, axis)


def _centred_and_scale(x: Value, axis: Shape, eps: float) -> tuple[Value, Value]:
    """x − μ, and 1 / σ."""
    centred = x - _mean(x, axis)
    return centred, 1 / np.sqrt(_mean(centred * centred, axis) + eps)


def _standardise(x: Value, axis: Shape, eps: float) -> Value:
    """x with mean 0 and variance 1 along these axes."""
    centred, scale = _centred_and_scale(x, axis, eps)
    return centred * scale


def _rule(g: Value, out: Value, x: Value, axis: Shape, eps: float) -> Value:
    _, scale = _centred_and_scale(x, axis, eps)
    return (g - _mean(g, axis) - out * _mean(g * out, axis)) * scale  # type: ignore[no-any-return]


standardise = primitive(
    _standardise,
    _rule,
    name="standardise",
    formula=lambda g, out, x, axis, eps: (g - g.mean(axis) - out * (g * out).mean(axis)) / np.sqrt(x.var(axis) + eps),
    hint="Is eps 0, and are all the numbers of a sample equal?",
)
