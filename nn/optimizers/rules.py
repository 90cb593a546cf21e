"""The optimizers' formulas. In each, g is the gradient and w the parameter."""

import math
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.tensor.context import tracing
from autograd_mini.tensor.storage import gradient_at

from . import settings
from .base import Optimizer, Params, new_state


class SGD(Optimizer):
    """Gradient descent: g ← g + weight_decay·w, v ← momentum·v + g, then w ← w − lr·v.

    With `nesterov`, the step looks ahead: w ← w − lr·(g + momentum·v).

    >>> w = ag.Tensor(1.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.1).step()
    >>> print(w.data)
    0.8
    """

    momentum: float
    weight_decay: float
    nesterov: bool

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        *,
        momentum: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        **others: object,
    ) -> None:
        _take(self, others, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov)
        super().__init__(params, lr)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"nesterov": False} | state)  # A pickle from an earlier release lacks it.

    def _settings(self) -> dict[str, Any]:
        return {"momentum": self.momentum, "weight_decay": self.weight_decay, "nesterov": self.nesterov}

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return (_zeros(p),) if self.momentum else ()

    def _state_names(self) -> tuple[str, ...]:
        return ("momentum_buffer",)

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        w, lr = values[0], values[-1]
        if self.weight_decay:
            grad = grad + self.weight_decay * w
        if len(values) == 2:
            if self.momentum:
                raise ValueError("This optimizer was made without momentum. Make a new one with momentum=...")
            return (w - lr * grad,)
        velocity = self.momentum * values[1] + grad
        return w - lr * (grad + self.momentum * velocity if self.nesterov else velocity), velocity


class Adaptive(Optimizer):
    """An optimizer that divides by the root of squared gradients. One infinite square would spoil it for good."""

    def step(self) -> None:
        for p in self.params if tracing() is None else [p.local() for p in self.params]:
            if (grad := gradient_at(p.node)) is not None and _is_too_large(grad):
                raise FloatingPointError(
                    f"The gradient of a parameter of shape {p.shape} reaches {np.abs(grad).max():.3g}. "
                    f"{type(self).__name__} needs its square, which {p.dtype} cannot hold, so nothing was changed. "
                    "Scale the inputs, or the loss."
                )
        super().step()


class Adagrad(Adaptive):
    """Adagrad: s ← s + g², then w ← w − lr / (1 + t·lr_decay) · g / (√s + eps), after t earlier steps.

    >>> w = ag.Tensor(1.0)
    >>> (w * w).backward()
    >>> Adagrad([w], lr=0.1).step()
    >>> print(f"{w:.4f}")
    0.9000
    """

    lr_decay: float
    weight_decay: float
    initial_accumulator_value: float
    eps: float

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        *,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        **others: object,
    ) -> None:
        start = initial_accumulator_value
        _take(self, others, lr_decay=lr_decay, weight_decay=weight_decay, initial_accumulator_value=start, eps=eps)
        super().__init__(params, lr)

    def _settings(self) -> dict[str, Any]:
        return {
            "lr_decay": self.lr_decay,
            "weight_decay": self.weight_decay,
            "initial_accumulator_value": self.initial_accumulator_value,
            "eps": self.eps,
        }

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return new_state(np.full(p.shape, self.initial_accumulator_value, p.dtype)), new_state(0.0)

    def _state_names(self) -> tuple[str, ...]:
        return "sum", "step"

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        w, squares, t, lr = values
        if self.weight_decay:
            grad = grad + self.weight_decay * w
        squares = squares + grad * grad
        return w - lr / (1 + t.item() * self.lr_decay) * grad / (np.sqrt(squares) + self.eps), squares, t + 1


class RMSprop(Adaptive):
    """RMSprop: v ← alpha·v + (1 − alpha)·g², b ← momentum·b + g / (√v + eps), then w ← w − lr·b.

    With `centered`, the root is of v − m², where m is the same running mean of g.

    >>> w = ag.Tensor(1.0)
    >>> (w * w).backward()
    >>> RMSprop([w], lr=0.01).step()
    >>> print(f"{w:.4f}")
    0.9000
    """

    alpha: float
    eps: float
    weight_decay: float
    momentum: float
    centered: bool

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        *,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        **others: object,
    ) -> None:
        _take(self, others, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, centered=centered)
        super().__init__(params, lr)

    def _settings(self) -> dict[str, Any]:
        return {
            "alpha": self.alpha,
            "eps": self.eps,
            "weight_decay": self.weight_decay,
            "momentum": self.momentum,
            "centered": self.centered,
        }

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return tuple(_zeros(p) for _ in range(1 + self.centered + bool(self.momentum)))

    def _state_names(self) -> tuple[str, ...]:
        return "square_avg", *["grad_avg"] * self.centered, "momentum_buffer"

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        w, v, *rest, lr = values  # The rest are m if it is centered, and b if there is momentum.
        if len(rest) < self.centered + bool(self.momentum):
            raise ValueError("This optimizer was made without momentum, or without centered. Make a new one.")
        if self.weight_decay:
            grad = grad + self.weight_decay * w
        variance = v = self.alpha * v + (1 - self.alpha) * grad * grad
        if self.centered:
            m = rest[0] = self.alpha * rest[0] + (1 - self.alpha) * grad
            variance = np.maximum(v - m * m, 0)  # With a steady gradient, rounding can take it below 0.
        step = grad / (np.sqrt(variance) + self.eps)
        if len(rest) > self.centered:
            step = rest[-1] = self.momentum * rest[-1] + step
        return w - lr * step, v, *rest


class Adam(Adaptive):
    """Adam: w ← w − lr·m̂ / (√v̂ + eps), where m̂ and v̂ are unbiased running means of g and g².

    >>> w = ag.Tensor(1.0)
    >>> (w * w).backward()
    >>> Adam([w], lr=0.1).step()
    >>> print(f"{w:.4f}")
    0.9000
    """

    betas: tuple[float, float]
    eps: float
    weight_decay: float
    decoupled = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **others: object,
    ) -> None:
        _take(self, others, betas=betas, eps=eps, weight_decay=weight_decay)
        super().__init__(params, lr)

    def _settings(self) -> dict[str, Any]:
        return {"betas": self.betas, "eps": self.eps, "weight_decay": self.weight_decay}

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return _zeros(p), _zeros(p), new_state(0.0), new_state(0.0)

    def _state_names(self) -> tuple[str, ...]:
        return "exp_avg", "exp_avg_sq", "bias_correction1", "bias_correction2"

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        w, m, v, m_weight, v_weight, lr = values
        beta1, beta2 = self.betas
        if self.weight_decay and self.decoupled:
            w = w * (1 - lr * self.weight_decay)
        elif self.weight_decay:
            grad = grad + self.weight_decay * w
        m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad * grad
        # The same running means of the constant 1 are 1 − βᵗ, which is what the bias correction divides by.
        m_weight, v_weight = beta1 * m_weight + (1 - beta1), beta2 * v_weight + (1 - beta2)
        root = v_weight.item() ** 0.5
        step = (lr * root / m_weight.item()) * m / (np.sqrt(v) + self.eps * root)
        return w - step, m, v, m_weight, v_weight


class AdamW(Adam):
    """Adam with weight decay kept out of the running means: w ← w·(1 − lr·weight_decay) before each step.

    >>> w = ag.Tensor(1.0)
    >>> (w * w).backward()
    >>> AdamW([w], lr=0.1).step()
    >>> print(f"{w:.4f}")
    0.8990
    """

    decoupled = True

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        **others: object,
    ) -> None:
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay, **others)


def _take(optimizer: Optimizer, others: dict[str, object], **given: object) -> None:
    settings.refuse_others(optimizer, others, given)
    for name, value in settings.checked(given).items():
        setattr(optimizer, name, value)


def _is_too_large(grad: Any) -> bool:
    if type(grad) is np.ndarray and math.isfinite(np.vdot(grad, grad)):  # One quick pass.
        return False
    return ag.violated(~(np.abs(grad) < (1e19 if grad.dtype == np.float32 else 1e154)))


def _zeros(p: ag.Tensor) -> ag.Tensor:
    return new_state(np.zeros_like(p))
