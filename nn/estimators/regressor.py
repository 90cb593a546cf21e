"""`MLPRegressor`: one number for each row, or several."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.metaestimators import available_if

from .arguments import Sizes
from .base import BaseMLP, takes_steps


@dataclass(eq=False, repr=False)
class _LossFirst:
    """A dataclass takes its arguments in the order in which its bases first named them."""

    loss: str = "squared_error"


@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP, _LossFirst):
    """scikit-learn's `MLPRegressor`, with its arguments and attributes. `model_` is the fitted `nn.MLP`.

    With `loss="poisson"`, that model gives the log of the prediction.

    >>> x, y = [[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0]
    >>> regressor = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", random_state=0).fit(x, y)
    >>> print(regressor.predict([[4.0]]).round(2))
    [9.]
    """

    hidden_layer_sizes: Sizes = (100,)
    activation: str = "relu"

    @available_if(takes_steps)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch, from the weights and the optimizer's state that the last call left."""
        self._train(X, y, sample_weight, is_partial=True)
        return self

    def predict(self, X: Any) -> Any:
        """Of shape `(samples,)` for one target, and `(samples, targets)` for several."""
        y = self._activated(self._outputs(X))
        return y[:, 0] if self.n_outputs_ == 1 else y

    def _activated(self, u: Any) -> Any:
        return np.exp(u) if self.out_activation_ == "exp" else u

    def _targets(self, y: Any, dtype: Any, is_first: bool, is_partial: bool) -> tuple[Any, str]:
        y = y.toarray() if issparse(y) else y
        d = check_array(y, ensure_2d=False, dtype=dtype, input_name="y").reshape(len(y), -1)
        if self.loss == "poisson" and d.min() < 0:
            raise ValueError(
                f"loss='poisson' needs targets of 0 or more, but row {d.min(axis=1).argmin()} has {d.min()}. Use "
                "loss='squared_error'."
            )
        return d, "exp" if self.loss == "poisson" else "identity"

    def _held_out_score(self, u: Any, d: Any, weights: Any) -> float:
        """R², as `r2_score` gives it. That function's checks would take longer than a small epoch."""
        weights = weights.astype(np.float64)
        missed = weights @ (d - self._activated(u)) ** 2
        spread = weights @ (d - weights @ d / weights.sum()) ** 2
        return float(np.where(spread == 0, missed == 0, 1 - missed / np.where(spread == 0, 1, spread)).mean())
