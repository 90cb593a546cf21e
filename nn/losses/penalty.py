"""The L2 penalty."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_mini as ag

from ..module import Module, uncompiled
from .reduction import as_tensor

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
    if isinstance(model := uncompiled(model_or_tensors), Module):
        weights = [t for key, t in model.named_parameters() if not _is_bias(key, t)]
    else:
        weights = [model] if isinstance(model, ag.Tensor) else list(model)
    if not weights:
        raise ValueError("l2_penalty was given no weights. Pass a model, or a list of tensors.")
    if ag.violated(np.less(strength, 0)):
        raise ValueError(f"The strength of the penalty must be 0 or more, not {strength}.")
    strength = float(strength) if isinstance(strength, np.generic) else strength  # np.float64 would promote.
    first, *rest = (_half_square(w, strength) for w in weights)
    return as_tensor(sum(rest, first))


def _is_bias(key: str, t: ag.Tensor) -> bool:
    """A vector with the word bias in its name, or one named b, b1 and so on. A matrix is never a bias."""
    name = next((part for part in reversed(key.split(".")) if not part.isdecimal()), "")
    words = [word.lower() for word in re.findall(r"[A-Za-z][a-z]*", name)]
    return sum(n > 1 for n in t.shape) <= 1 and (
        name.rstrip("_0123456789") == "b" or not {"bias", "biases"}.isdisjoint(words)
    )
