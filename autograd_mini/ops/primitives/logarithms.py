"""Exponentials and logarithms. The log of a sigmoid or a softmax goes back to the logits: see probabilities.py."""

import math
from collections.abc import Callable

import numpy as np

from ...core import Rule, Value
from ..definition import primitive
from ..probabilities import Logarithm, exact_log
from ..registry import differentiable, implements
from ..values import example_of
from .arithmetic import ufunc
from .selection import where

LOG_2, LOG_10 = math.log(2), math.log(10)

exp = ufunc(
    np.exp,
    "eˣ",
    lambda g, out, x: g * out,
    hint="exp overflowed. For 1 / (1 + exp(-x)) use ag.sigmoid; see also ag.softplus and ag.logsumexp.",
)
exp2 = ufunc(np.exp2, "2ˣ", lambda g, out, x: g * (out * LOG_2), notation="2^{0}")
expm1 = ufunc(np.expm1, "eˣ − 1, accurate near 0", lambda g, out, x: g * np.exp(x))


def _logarithm(
    function: np.ufunc, rule: Rule, kind: Logarithm, notation: str | None = None
) -> Callable[[Value], Value]:
    """A logarithm, which is one of two ops: the usual one, or one whose value came from the logits."""

    def exact_rule(g: Value, out: Value, x: Value, exact: object) -> Value:
        slope = np.exp(-kind.divisor * out) / kind.divisor  # 1 / x, also where x has been rounded to 0
        return g * where((g == 0) & (slope == np.inf), 0.0, slope)  # type: ignore[no-any-return]

    def formula(g: Value, out: Value, x: Value, exact: object) -> Value:
        """The usual rule, unless x has too few digits left for it."""
        has_digits = np.allclose(example_of(x) + kind.shift, np.exp(kind.divisor * example_of(out)), 1e-9, 1e-300)
        if has_digits and np.all(example_of(x) + kind.shift):
            return rule(g, out, x)
        return g * (np.exp(-out) if kind.divisor == 1 else np.exp(-kind.divisor * out) / kind.divisor)

    name = function.__name__
    hint = f"{name} needs an input above −1." if kind.shift else f"{name} needs a positive input."
    usual = primitive(function, rule, elementwise=True, notation=notation, hint=hint, logarithm=kind)
    from_logits = primitive(
        lambda x, exact: exact.value,
        exact_rule,
        name=name,
        elementwise=True,
        formula=formula,
        notation=notation,
        logarithm=kind._replace(saturated=True),
    )
    return lambda x: usual(x) if (exact := exact_log(x, kind)) is None else from_logits(x, exact=exact)


_log = _logarithm(np.log, lambda g, out, x: g / x, Logarithm())
_log2 = _logarithm(np.log2, lambda g, out, x: g / x / LOG_2, Logarithm(LOG_2))
_log10 = _logarithm(np.log10, lambda g, out, x: g / x / LOG_10, Logarithm(LOG_10))
_log1p = _logarithm(np.log1p, lambda g, out, x: g / (1 + x), Logarithm(shift=1), "log(1 + {0})")


@implements(np.log)
@differentiable
def log(x: Value) -> Value:
    """The natural logarithm. That of a sigmoid or a softmax is accurate, however large the logits.

    >>> import autograd_mini as ag
    >>> print(ag.log(1 - ag.sigmoid(ag.Tensor(40.0))).item())
    -40.0
    """
    return _log(x)


@implements(np.log2)
@differentiable
def log2(x: Value) -> Value:
    """The logarithm to base 2. Like `log`, it is accurate on a sigmoid or a softmax."""
    return _log2(x)


@implements(np.log10)
@differentiable
def log10(x: Value) -> Value:
    """The logarithm to base 10. Like `log`, it is accurate on a sigmoid or a softmax."""
    return _log10(x)


@implements(np.log1p)
@differentiable
def log1p(x: Value) -> Value:
    """log(1 + x), accurate near 0, and as `log1p(-y)` on a sigmoid or a softmax.

    >>> import autograd_mini as ag
    >>> print(ag.log1p(-ag.sigmoid(ag.Tensor(40.0))).item())
    -40.0
    """
    return _log1p(x)
