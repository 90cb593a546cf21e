"""`clip_grad_norm`: keep one steep batch from throwing the weights far away."""

from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.tensor.storage import gradient_at


def clip_grad_norm(params: Iterable[ag.Tensor] | ag.Tensor, max_norm: float, norm_type: float = 2) -> Any:
    """Shorten the gradients, taken as one vector: g ← g · min(1, max_norm / (‖g‖ + 10⁻⁶)). Return ‖g‖ as it was.

    Call it between `backward` and `step`. `norm_type` is the p of the norm, and may be `np.inf`. If the norm is not
    finite, it raises, and changes nothing.

    >>> w = ag.Tensor([3.0, 4.0])
    >>> (w * w / 2).sum().backward()
    >>> print(clip_grad_norm([w], 1.0), w.grad.round(3))
    5.0 [0.6 0.8]
    """
    if not isinstance(params, ag.Tensor | Iterable):
        raise TypeError(f"clip_grad_norm takes tensors, not a {type(params).__name__}. Pass model.parameters().")
    tensors = [params] if isinstance(params, ag.Tensor) else list(params)
    if not all(isinstance(p, ag.Tensor) for p in tensors):
        raise TypeError("clip_grad_norm takes the parameters themselves, not their gradients or their groups.")
    if ag.violated(~np.greater_equal(max_norm, 0)):
        raise ValueError(f"max_norm must be 0 or more, not {max_norm}.")
    if not (power := float(norm_type)) > 0:
        raise ValueError(f"norm_type must be above 0, such as 1, 2 or np.inf, not {norm_type}.")
    grads = {p: g for p in tensors if p.requires_grad and (g := gradient_at(p.local().node)) is not None}
    if not grads:
        raise RuntimeError("No parameter has a gradient to clip. Call clip_grad_norm after backward(), before step().")
    norm = _norm([g for g in grads.values() if g.size], power)
    if ag.violated(~np.isfinite(norm)):
        raise FloatingPointError(f"The norm of the gradients is {norm}, so they cannot be clipped, and were left.")
    scale = np.minimum(max_norm / (norm + 1e-6), 1.0).item()  # As Python's float, it leaves float32 as it is.
    for p, g in grads.items():
        p.grad = g * scale
    return norm


def _norm(grads: list[Any], power: float) -> Any:
    total: Any = np.float64(0)
    for g in grads:
        g = g.astype(np.float64, copy=False).reshape(-1)  # Gradients that explode have squares beyond float32.
        if power == np.inf:
            total = np.maximum(total, np.abs(g).max())
        else:
            total = total + (g @ g if power == 2 else (np.abs(g) ** power).sum())
    return total if power == np.inf else np.sqrt(total) if power == 2 else total ** (1 / power)
