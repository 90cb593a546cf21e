"""Activation functions, and the softmax."""

from __future__ import annotations

import numpy as np

from ..dispatch import differentiable, implements
from ..tape import primitive
from ..values import Value
from .saturation import remembering
from .selection import where


def _sigmoid(x: Value) -> Value:
    """σ(x) = 1 / (1 + e⁻ˣ), accurate for any x."""
    e = np.exp(np.minimum(x, 40.0))  # σ(40) rounds to 1, and nothing overflows
    return e / (1 + e)


def _softplus(x: Value) -> Value:
    """log(1 + eˣ), accurate for any x."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def _relu(x: Value) -> Value:
    """max(x, 0), with slope 0 at 0."""
    return np.maximum(x, 0.0)


sigmoid = primitive(
    _sigmoid, lambda g, out, x: g * (out * (1 - out)), name="sigmoid", elementwise=True, notation="σ({0})"
)
softplus = primitive(_softplus, lambda g, out, x: g * sigmoid(x), name="softplus", elementwise=True)
tanh = implements(np.tanh)(primitive(np.tanh, lambda g, out, x: g * (1 - out**2), elementwise=True))
relu = primitive(
    _relu,
    lambda g, out, x: where(x <= 0, 0.0, g),
    name="relu",
    elementwise=True,
    formula=lambda g, out, x: g * (x > 0),
)


def _shifted(x: Value, axis: int) -> Value:
    return x - x.max(axis=axis, keepdims=True)  # The softmax is the same, and no exp overflows.


def _softmax_forward(x: Value, axis: int) -> Value:
    e = np.exp(_shifted(x, axis))
    return e / e.sum(axis=axis, keepdims=True)


def _log_softmax_forward(x: Value, axis: int) -> Value:
    x = _shifted(x, axis)
    return x - np.log(np.exp(x).sum(axis=axis, keepdims=True))


_softmax = primitive(
    _softmax_forward,
    lambda g, out, x, axis: out * (g - (g * out).sum(axis=axis, keepdims=True)),
    name="softmax",
)
_log_softmax = primitive(
    _log_softmax_forward,
    lambda g, out, x, axis: g - np.exp(out) * g.sum(axis=axis, keepdims=True),
    name="log_softmax",
)
sigmoid.remember = remembering(lambda u, complement: -softplus(u if complement else -u), True)
_softmax.remember = remembering(lambda u, complement, axis: _log_softmax(u, axis=axis), False)


@differentiable
def softmax(x: Value, axis: int = -1) -> Value:
    """eˣ / Σ eˣ along an axis.

    >>> softmax([0.0, 0.0, -np.inf])
    array([0.5, 0.5, 0. ])
    """
    return _softmax(x, axis=axis)


@differentiable
def log_softmax(x: Value, axis: int = -1) -> Value:
    """x − log Σ eˣ along an axis.

    >>> log_softmax([800.0, 0.0])
    array([   0., -800.])
    """
    return _log_softmax(x, axis=axis)
