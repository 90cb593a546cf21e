"""What the classifier and the regressor share: the course of a fit, the forward pass and the fitted attributes."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data
lazy from sklearn.model_selection import train_test_split

import autograd_mini as ag

from ..mlp import MLP
from . import arguments, inputs, solvers
from .descent import Descent, Progress
from .objective import Objective
from .weights import LayerArrays, new_model
lazy from .lbfgs import minimise

FLOATS = (np.float64, np.float32)
ELEMENTS_AT_ONCE = 2**20  # of the widest layer, in a prediction. They stay in the cache.
# What a new fit forgets. It would not overwrite them all if it failed, or had another solver.
RESULTS = (
    "model_", "classes_", "_optimizer", "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_",
)  # fmt: skip


class BaseMLP(arguments.Arguments):
    model_: MLP
    out_activation_: str

    # ---- What a subclass gives

    def _targets(self, y: Any, dtype: Any, is_first: bool, is_partial: bool) -> tuple[Any, str]:
        """A row of numbers for each sample, and scikit-learn's name for the output's activation."""
        raise NotImplementedError

    def _held_out_score(self, u: Any, d: Any, weights: Any) -> float:
        raise NotImplementedError

    # ---- Training

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on the rows of X, from new weights unless `warm_start` is set."""
        self._train(X, y, sample_weight, is_partial=False)
        return self

    def _train(self, X: Any, y: Any, sample_weight: Any, is_partial: bool) -> None:
        arguments.check(self)
        if is_partial and self.early_stopping:
            raise ValueError("partial_fit runs one epoch, so it cannot stop early. Set early_stopping=False.")
        if not (is_partial or self.warm_start):
            for name in [name for name in vars(self) if name in RESULTS]:
                delattr(self, name)
        is_first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, accept_sparse=["csr", "csc"], multi_output=True, dtype=FLOATS, reset=is_first)
        dtype = X.dtype if is_first else self.model_.layers[0].weight.dtype
        d, output = self._targets(column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y, dtype, is_first, is_partial)
        x, table = inputs.dense(X, dtype), inputs.with_weights(d, sample_weight)
        random = check_random_state(self.random_state)
        self._prepare([x.shape[1], *arguments.hidden_sizes(self.hidden_layer_sizes), d.shape[1]], output, dtype, random)
        objective = Objective(self.model_, output, self.alpha)
        if self.solver == "lbfgs":
            self.n_iter_, self.loss_ = minimise(self, objective, x, table)
            return
        if not is_partial or not hasattr(self, "_optimizer"):
            self._optimizer = solvers.optimizer_for(self.model_, self)
        x, table, score = self._split(x, table, random) if self.early_stopping else (x, table, None)
        descent = Descent(self, objective, self._optimizer, self._progress, score)
        descent.run(x, table, random, is_partial)
        self._report(descent.epochs)

    def _prepare(self, sizes: list[int], output: str, dtype: Any, random: np.random.RandomState) -> None:
        activation = arguments.ACTIVATIONS[self.activation]
        if not self.__sklearn_is_fitted__():
            self.model_, self._progress = new_model(sizes, activation, dtype, random), Progress()
            self.n_layers_, self.n_outputs_, self.out_activation_, self.t_ = len(sizes), sizes[-1], output, 0
        elif (sizes, output) != (self.model_.sizes, self.out_activation_):
            raise ValueError(
                f"The fitted network has the sizes {self.model_.sizes} and the output {self.out_activation_!r}, but "
                f"this call needs {sizes} and {output!r}. To start again, call fit with warm_start=False."
            )
        self.model_.activation = activation

    def _split(self, x: Any, table: Any, random: np.random.RandomState) -> tuple[Any, Any, Callable[[], float]]:
        """The rows to train on, and a function that scores the model on the others."""
        classes = table[:, 0] if is_classifier(self) and self.n_outputs_ == 1 else None
        x, held_x, table, held = train_test_split(
            x, table, test_size=self.validation_fraction, random_state=random, stratify=classes
        )
        if len(held) < 2 or not held[:, -1].any():
            raise ValueError(
                f"The validation set is too small: early stopping needs 2 rows and some weight, and has {len(held)} "
                "rows. Raise validation_fraction, or set early_stopping=False."
            )
        return x, table, lambda: self._held_out_score(self._forward(held_x), held[:, :-1], held[:, -1])

    def _report(self, epochs: int) -> None:
        progress, is_early = self._progress, self.early_stopping
        self.n_iter_, self.t_, self.loss_curve_ = epochs, progress.rows_seen, progress.losses
        self.loss_ = progress.losses[-1] if progress.losses else np.nan
        self.best_loss_ = None if is_early else progress.best_loss
        self.validation_scores_ = progress.scores if is_early else None
        self.best_validation_score_ = progress.best_score if is_early else None

    # ---- Predicting

    def _outputs(self, X: Any) -> Any:
        """The last layer before its activation."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=FLOATS, reset=False)
        if (size := max(256, ELEMENTS_AT_ONCE // max(self.model_.sizes[1:]))) >= X.shape[0]:
            return self._forward(X)
        return np.concatenate([self._forward(X[start : start + size]) for start in range(0, X.shape[0], size)])

    def _forward(self, x: Any) -> Any:
        """On plain arrays, so that sparse rows stay sparse, and float64 rows are not rounded for a float32 model."""
        activation = self.model_.activation
        for i, (weight, bias) in enumerate(zip(self.coefs_, self.intercepts_)):
            if i and activation == "relu":
                np.maximum(x, 0, out=x)
            elif i and activation != "identity":
                x = getattr(ag, str(activation))(x)
            x = x @ weight
            x += bias
        return x

    # ---- What scikit-learn reads

    @property
    def coefs_(self) -> list[Any]:
        """Each layer's weights, of shape `(inputs, outputs)`."""
        return LayerArrays(self.model_, "weight")

    @coefs_.setter
    def coefs_(self, arrays: Sequence[Any]) -> None:
        check_is_fitted(self)
        LayerArrays(self.model_, "weight").assign(arrays)

    @property
    def intercepts_(self) -> list[Any]:
        """Each layer's biases."""
        return LayerArrays(self.model_, "bias")

    @intercepts_.setter
    def intercepts_(self, arrays: Sequence[Any]) -> None:
        check_is_fitted(self)
        LayerArrays(self.model_, "bias").assign(arrays)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def takes_steps(estimator: BaseMLP) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("solver='lbfgs' needs all rows at once. For partial_fit, use 'adam' or 'sgd'.")
    return True
