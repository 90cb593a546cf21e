"""The L2 penalty."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_mini as ag

from ..module import Module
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
    return as_tensor(sum(rest, first))


def _is_bias(key: str) -> bool:
    name = next((part for part in reversed(key.split(".")) if not part.isdecimal()), "")
    return "bias" in name or name.rstrip("_0123456789") == "b"
