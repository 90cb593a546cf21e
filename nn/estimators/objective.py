"""What an estimator minimises on one batch: (Σ weight × loss + ½ alpha ‖W‖²) / Σ weight."""

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd_mini as ag

from ..losses import l2_penalty, sigmoid_cross_entropy, softmax_cross_entropy, squared_error
from ..mlp import MLP


def _poisson(u: Any, d: Any, *, reduction: str) -> Any:
    """Half the deviance of each row, where eᵘ is the predicted mean."""
    return (d * (np.log(np.where(d > 0, d, 1)) - u) - d + ag.exp(u)).sum(axis=1)


# By scikit-learn's name for the output's activation. Each takes the output before that activation.
LOSSES: dict[str, Callable[..., Any]] = {
    "softmax": softmax_cross_entropy,
    "logistic": sigmoid_cross_entropy,
    "identity": squared_error,
    "exp": _poisson,
}


class Objective:
    """A loss whose targets carry each row's weight in a last column, so that the two are shuffled together."""

    def __init__(self, model: MLP, output: str, alpha: float) -> None:
        self.model, self.output = model, output
        # In a tensor, it is an input of the compiled step, so a search over alpha compiles once.
        self.alpha = ag.Tensor(float(alpha), dtype=model.layers[0].weight.dtype, requires_grad=False)

    def __call__(self, u: Any, table: Any) -> Any:
        d, weights = table[:, :-1], table[:, -1]
        total = weights.sum()
        share = (total != 0) / np.where(total != 0, total, 1)  # A batch without any weight has no gradient.
        error = (LOSSES[self.output](u, d, reduction="none") * weights).sum() * share
        objective = error + l2_penalty([layer.weight for layer in self.model.layers], self.alpha.data) * share
        if self.output == "identity" and (outputs := d.shape[1]) > 1:
            # scikit-learn descends the sum over the outputs, but reports their mean, and `tol` applies to that.
            return objective - error.detach() * (1 - 1 / outputs)
        return objective
