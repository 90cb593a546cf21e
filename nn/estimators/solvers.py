"""scikit-learn's two update rules. Each differs a little from PyTorch's, which `nn.SGD` and `nn.Adam` follow."""

from typing import Any

import numpy as np

import autograd_mini as ag

from ..mlp import MLP
from ..optimizers import Adam, Optimizer
from ..optimizers.base import new_state
from .arguments import Arguments


class VelocitySGD(Optimizer):
    """v ← momentum·v − lr·g, then w ← w + v. The rate is inside v, so a new rate does not rescale earlier steps."""

    def __init__(self, params: list[ag.Tensor], lr: float, momentum: float, nesterov: bool) -> None:
        self.momentum, self.nesterov = new_state(momentum), nesterov
        super().__init__(params, lr)

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return (new_state(np.zeros_like(p)),)

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        (w, velocity, lr), momentum = values, self.momentum.item()
        velocity = momentum * velocity - lr * grad
        return w + (momentum * velocity - lr * grad if self.nesterov else velocity), velocity


class EpsilonHatAdam(Adam):
    """Adam with Kingma and Ba's ε̂, which is added to √v before v's bias is corrected."""

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        (w, m, v, m_weight, v_weight, lr), (beta1, beta2) = values, self.betas
        m, v = beta1 * m + (1 - beta1) * grad, beta2 * v + (1 - beta2) * grad * grad
        m_weight, v_weight = beta1 * m_weight + (1 - beta1), beta2 * v_weight + (1 - beta2)
        rate = lr * v_weight.item() ** 0.5 / m_weight.item()
        return w - rate * m / (np.sqrt(v) + self.eps), m, v, m_weight, v_weight


def optimizer_for(model: MLP, given: Arguments) -> Optimizer:
    lr = float(given.learning_rate_init)
    if given.solver == "sgd":
        return VelocitySGD(model.parameters(), lr, float(given.momentum), bool(given.nesterovs_momentum))
    return EpsilonHatAdam(model.parameters(), lr, betas=(given.beta_1, given.beta_2), eps=given.epsilon)
