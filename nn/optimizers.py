"""Optimizers, with PyTorch's formulas and defaults.

Their state and their learning rate live in tensors, which makes them run-time inputs of a compiled step.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.tensor.storage import gradient_at
from autograd_mini.tensor.updates import reset_gradients

from . import ownership


class Optimizer:
    """The base of all optimizers. A subclass gives each parameter its state, and a `rule` for `ag.update`."""

    def __init__(self, params: Iterable[ag.Tensor], lr: float) -> None:
        if isinstance(params, ag.Tensor) or not isinstance(params, Iterable):
            raise TypeError("An optimizer takes a list of tensors: pass model.parameters(), or [w].")
        self.params = list(dict.fromkeys(params))
        if not self.params:
            raise ValueError("The optimizer was given no parameters. Pass model.parameters().")
        if not all(isinstance(p, ag.Tensor) and p.op is None for p in self.params):
            raise TypeError("Parameters must be leaves, made by ag.Tensor(values), and not the results of ops.")
        self._lr = _state(0.0)
        self.lr = lr
        self.groups = [(p, *self.state_for(p)) for p in self.params]
        self.parameter_sources = ownership.Sources(self.params)

    @property
    def lr(self) -> float:
        """The learning rate. It can be set at any time."""
        return self._lr.item()

    @lr.setter
    def lr(self, lr: float) -> None:
        if ag.violated(~(np.greater_equal(lr, 0) & np.isfinite(lr))):
            raise ValueError(f"The learning rate must be a finite number, 0 or more, not {lr}.")
        self._lr.data = lr

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return ()

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        """Given the gradient, the parameter, its state and the rate: the new parameter and state."""
        raise NotImplementedError(f"{type(self).__name__} needs a rule method.")

    def step(self) -> None:
        """Update every parameter that a backward pass has reached."""
        if self.parameter_sources.copied_with:
            self.parameter_sources.find_the_model()
        stepped = ag.update(self.rule, self.groups, self._lr.item(), before=self.parameter_sources.refuse_replaced)
        if not stepped:
            raise RuntimeError(
                "No parameter has a gradient. Call loss.backward() after zero_grad() and before step(), "
                "and check that the optimizer holds the parameters of the model that made the loss."
            )

    def zero_grad(self) -> None:
        reset_gradients(self.params)


class SGD(Optimizer):
    """Gradient descent: v ← momentum·v + (g + weight_decay·w), then w ← w − lr·v.

    >>> w = ag.Tensor(1.0)
    >>> (w * w).backward()
    >>> SGD([w], lr=0.1).step()
    >>> print(w.data)
    0.8
    """

    def __init__(
        self, params: Iterable[ag.Tensor], lr: float = 1e-3, *, momentum: float = 0, weight_decay: float = 0
    ) -> None:
        self.momentum, self.weight_decay = _setting("momentum", momentum), _setting("weight_decay", weight_decay)
        super().__init__(params, lr)

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return (_state(np.zeros_like(p)),) if self.momentum else ()

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        w, lr = values[0], values[-1]
        if self.weight_decay:
            grad = grad + self.weight_decay * w
        if len(values) == 2:
            if self.momentum:
                raise ValueError("This optimizer was made without momentum. Make a new one with momentum=...")
            return (w - lr * grad,)
        velocity = self.momentum * values[1] + grad
        return w - lr * velocity, velocity


class Adam(Optimizer):
    """Adam: w ← w − lr·m̂ / (√v̂ + eps), where m̂ and v̂ are unbiased running means of g and g²."""

    decoupled = False

    def __init__(
        self,
        params: Iterable[ag.Tensor],
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        self.betas = (_setting("betas[0]", betas[0], below=1), _setting("betas[1]", betas[1], below=1))
        self.eps, self.weight_decay = _setting("eps", eps), _setting("weight_decay", weight_decay)
        super().__init__(params, lr)

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return _state(np.zeros_like(p)), _state(np.zeros_like(p)), _state(0.0), _state(0.0)

    def step(self) -> None:
        for p in self.params:
            if (grad := gradient_at(p.local().node)) is not None and _is_too_large(grad):
                raise FloatingPointError(
                    f"The gradient of a parameter of shape {p.shape} reaches {np.abs(grad).max():.3g}. Adam needs its "
                    f"square, which {p.dtype} cannot hold, so nothing was changed. Scale the inputs, or the loss."
                )
        super().step()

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
    """Adam with weight decay kept out of the running means: w ← w·(1 − lr·weight_decay) before each step."""

    decoupled = True

    def __init__(
        self,
        params: Iterable[ag.Tensor],
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas=betas, eps=eps, weight_decay=weight_decay)


def _is_too_large(grad: Any) -> bool:
    if type(grad) is np.ndarray and math.isfinite(np.vdot(grad, grad)):  # One quick pass.
        return False
    return ag.violated(~(np.abs(grad) < (1e19 if grad.dtype == np.float32 else 1e154)))


def _state(value: Any) -> ag.Tensor:
    return ag.Tensor(value, requires_grad=False)


def _setting(name: str, value: float, below: float = np.inf) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and less than {below}, not {value}.")
    return float(value)
