"""Activation functions."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ...core import Rule, Value
from ..definition import Primitive, primitive
from ..probabilities import Squash
from ..registry import differentiable
from ..values import FLOATS, real, surely_between
from .arithmetic import ufunc
from .selection import unless, where

# NumPy takes as long to convert a Python number as to add two small arrays.
_CONSTANTS = {dtype: (np.array(40, dtype), np.array(1, dtype)) for dtype in FLOATS}


def _sigmoid(x: Value) -> Value:
    """σ(x) = 1 / (1 + e⁻ˣ), accurate for any x."""
    forty, one = _CONSTANTS.get(x.dtype, (40.0, 1)) if type(x) is np.ndarray else (40.0, 1)
    e = np.exp(np.minimum(x, forty))  # σ(40) rounds to 1, and nothing overflows
    return e / (one + e)  # type: ignore[no-any-return]


def _softplus(x: Value) -> Value:
    """log(1 + eˣ), accurate for any x."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(real(x))))  # type: ignore[no-any-return]


def _relu(x: Value) -> Value:
    """max(x, 0), with slope 0 at 0."""
    # A ufunc takes ten times as long on a scalar.
    if type(x) is np.float64:
        return np.float64(0) if x <= 0 else x
    return np.maximum(x, 0.0)


def _silu(x: Value) -> Value:
    """x σ(x), also called swish."""
    return np.maximum(x, -1000.0) * _sigmoid(x)  # type: ignore[no-any-return]  # σ(−1000) is 0, and −∞ × 0 would be NaN


def _silu_rule(g: Value, out: Value, x: Value) -> Value:
    s = sigmoid(x)
    return g * (s + out * (1 - s))  # type: ignore[no-any-return]


def _activation(forward: Callable[..., Value], rule: Rule, **traits: Any) -> Primitive:
    return primitive(forward, rule, elementwise=True, activation=True, **traits)


def _log_of_sigmoid_rule(g: Value, u: Value, complement: bool) -> Value:
    return -(g * sigmoid(u)) if complement else g * sigmoid(-u)


def _bends_at_zero(x: Value, **options: float) -> Value:
    return x == 0


sigmoid: Primitive = _activation(
    _sigmoid,
    lambda g, out, x: g * (out - out * out),
    formula=lambda g, out, x: g * (out * (1 - out)),
    name="sigmoid",
    notation="σ({0})",
    squash=Squash(
        lambda u, complement: -softplus(u if complement else -u),
        _log_of_sigmoid_rule,
        lambda g, whole, p, u, complement: _log_of_sigmoid_rule(g, u, complement),
    ),
)
softplus: Primitive = _activation(_softplus, lambda g, out, x: g * sigmoid(x), name="softplus")
log_sigmoid = primitive(
    lambda x: -_softplus(-real(x)),
    lambda g, out, x: g * sigmoid(-x),
    name="log_sigmoid",
    elementwise=True,
    notation="log σ({0})",
    doc="log σ(x), accurate for any x.",
)
silu = _activation(_silu, _silu_rule, name="silu")
tanh = ufunc(np.tanh, "tanh x = 2σ(2x) − 1", lambda g, out, x: g * (1 - out**2), activation=True)
relu = _activation(
    _relu,
    lambda g, out, x: unless(x <= 0, g),
    name="relu",
    gating=True,
    kink=_bends_at_zero,
    formula=lambda g, out, x: g * (x > 0),
)
leaky_relu_op = _activation(
    lambda x, slope: where(x > 0, x, slope * x),
    lambda g, out, x, slope: where(x > 0, g, slope * g),
    name="leaky_relu",
    kink=_bends_at_zero,
    formula=lambda g, out, x, slope: g * ((x > 0) + slope * (x <= 0)),
)
_elu = _activation(
    lambda x, alpha: where(x > 0, x, alpha * np.expm1(np.minimum(x, 0.0))),
    lambda g, out, x, alpha: where(x > 0, g, g * (alpha * np.exp(where(x > 0, 0.0, x)))),
    name="elu",
    kink=_bends_at_zero,
    formula=lambda g, out, x, alpha: g * ((x > 0) + alpha * np.exp(x) * (x <= 0)),
)


@differentiable
def leaky_relu(x: Value, negative_slope: float = 0.01) -> Value:
    """x where x > 0, and `negative_slope` × x elsewhere.

    >>> leaky_relu([-2.0, 3.0], 0.1)
    array([-0.2,  3. ])
    """
    return leaky_relu_op(x, slope=float(negative_slope))


@differentiable
def elu(x: Value, alpha: float = 1.0) -> Value:
    """x where x > 0, and alpha (eˣ − 1) elsewhere."""
    return _elu(x, alpha=float(alpha))


# ---- GELU. NumPy has no erf, so the normal distribution's tail is fitted to that of `math`.

FAR = 36.0  # Beyond this the tail is below 1e-280, and counts as 0.
FAR_IN_FLOAT32 = 6.0  # And beyond this it is below 1e-9, which is lost beside 1.


@functools.cache
def _tail_polynomial() -> list[float]:
    """P, highest power first, such that Φ(−x) = exp(−x²/2) t P(2t − 1), where t = 3 / (3 + x)."""

    def exact(s: float) -> float:
        t = (s + 1) / 2
        x = 3 / t - 3
        return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) / t

    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(exact), 22, domain=[6 / (3 + FAR) - 1, 1])
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef[::-1]]


@functools.cache
def _logit_polynomial() -> list[float]:
    """P, highest power first, such that Φ(x) = ½ + ½ tanh(x P(x²)) to within 1e-7, for x up to `FAR_IN_FLOAT32`."""
    x = np.linspace(0.01, FAR_IN_FLOAT32, 300)
    tail = np.vectorize(math.erfc)(x / math.sqrt(2)) / 2
    weights = x * (tail * (1 - tail) + 1e-7)  # How far an error in P moves Φ.
    return [float(c) for c in np.polyfit(x * x, np.log(1 / tail - 1) / (2 * x), 6, w=weights)]


def _polynomial(coefficients: list[float], x: Value) -> Value:
    """Horner's rule. It works in place, since a new array for each term would take twice as long."""
    total = coefficients[0] * x
    for c in coefficients[1:-1]:
        total += c
        total *= x
    total += coefficients[-1]
    return total


def _normal_cdf_forward(x: Value) -> Value:
    if getattr(x, "dtype", None) == np.float32:  # Half the work, and no choice by sign, at which NumPy is slow.
        x = np.clip(x, -FAR_IN_FLOAT32, FAR_IN_FLOAT32)
        return 0.5 + 0.5 * np.tanh(x * _polynomial(_logit_polynomial(), x * x))  # type: ignore[no-any-return]
    distance = np.minimum(np.abs(real(x)), 2 * FAR)
    t = 3 / (3 + distance)
    tail = np.exp(-0.5 * distance * distance) * t * _polynomial(_tail_polynomial(), 2 * t - 1)
    return where(x > 0, 1 - tail, tail)  # type: ignore[no-any-return]


def _normal_pdf(x: Value) -> Value:
    return np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))  # type: ignore[no-any-return]


def _gate_of_gelu(out: Value, x: Value) -> Value:
    """Φ(x). Away from 0, plain arrays get it back from out = x Φ(x), which is far quicker than working it out."""
    if type(x) is np.ndarray and surely_between(np.abs(x), 1e-30, np.inf):
        return out / x
    return _normal_cdf(x)


def _tanh_gate(x: Value) -> Value:
    """½ (1 + tanh(√(2/π) (x + 0.044715 x³))), written as a sigmoid."""
    return sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))  # type: ignore[no-any-return]


def _tanh_gelu_rule(g: Value, out: Value, x: Value) -> Value:
    x = where(np.abs(x) > FAR, np.sign(x) * FAR, x)
    gate = _tanh_gate(x)
    return g * (gate + x * gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x))  # type: ignore[no-any-return]


_normal_cdf = primitive(
    _normal_cdf_forward, lambda g, out, x: g * _normal_pdf(x), name="normal_cdf", elementwise=True, notation="Φ({0})"
)
_normal_density = primitive(
    _normal_pdf, lambda g, out, x: g * (-x * out), name="normal_pdf", elementwise=True, notation="φ({0})"
)
_gelu = _activation(
    lambda x: np.maximum(x, -2 * FAR) * _normal_cdf_forward(x),
    lambda g, out, x: g * (_gate_of_gelu(out, x) + x * _normal_density(x)),
    name="gelu",
)
_tanh_gelu = _activation(
    lambda x: np.maximum(x, -FAR) * _tanh_gate(np.minimum(np.maximum(x, -FAR), FAR)),
    _tanh_gelu_rule,
    name="gelu",
    formula=_gelu.rules[0],
)


@differentiable
def gelu(x: Value, approximate: Literal["none", "tanh"] = "none") -> Value:
    """x Φ(x), where Φ is the normal distribution function. `approximate="tanh"` is quicker, and within 0.0005.

    >>> print(f"{gelu(1.0):.6f}")
    0.841345
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}.")
    return _gelu(x) if approximate == "none" else _tanh_gelu(x)
