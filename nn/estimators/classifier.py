"""`MLPClassifier`: labels go in, and labels or probabilities come out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import unique_labels

import autograd_mini as ag

from .arguments import Sizes
from .base import BaseMLP, takes_steps


@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier`, with its arguments and attributes. `model_` is an `nn.MLP` that gives logits.

    >>> x, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "other", "other", "same"]
    >>> classifier = MLPClassifier(max_iter=1000, random_state=0).fit(x, labels)
    >>> print(classifier.predict([[0, 1]]), classifier.model_.sizes)
    ['other'] [2, 100, 1]
    """

    hidden_layer_sizes: Sizes = (100,)
    activation: str = "relu"

    @available_if(takes_steps)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch. The first call needs `classes`: every label that any call will bring."""
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("The first call to partial_fit needs every label. Pass classes=np.unique(all_labels).")
            self.classes_ = unique_labels(classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, {self.classes_}. Leave it out, or start "
                "again with a new estimator."
            )
        self._train(X, y, sample_weight, is_partial=True)
        return self

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row or, after multilabel targets, a 0 or 1 for each label."""
        u = self._outputs(X)  # First, since it says so if the estimator is not fitted.
        return self._binarizer.inverse_transform(u, threshold=0)

    def predict_proba(self, X: Any) -> Any:
        """A row for each sample, with a probability for each of `classes_`."""
        u = self._outputs(X)
        if self.out_activation_ == "softmax":
            return ag.softmax(u)
        return ag.sigmoid(np.hstack([-u, u]) if self.n_outputs_ == 1 else u)

    def predict_log_proba(self, X: Any) -> Any:
        """The log of `predict_proba`, which is −inf where a probability rounds to 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _targets(self, y: Any, dtype: Any, is_first: bool, is_partial: bool) -> tuple[Any, str]:
        if is_first:
            self._binarizer = LabelBinarizer().fit(self.classes_ if is_partial and y.ndim == 1 else y)
            if not is_partial:
                self.classes_ = self._binarizer.classes_
        if is_partial or not is_first:
            self._check_labels(y, is_partial)
        if self._binarizer.y_type_ != "multiclass":
            return self._binarizer.transform(y).astype(dtype), "logistic"
        return np.equal.outer(np.searchsorted(self.classes_, y), np.arange(len(self.classes_))).astype(dtype), "softmax"

    def _check_labels(self, y: Any, is_partial: bool) -> None:
        if (y.ndim == 2) != (self._binarizer.y_type_ == "multilabel-indicator"):
            raise ValueError(
                f"y has shape {y.shape}, but the earlier targets were {self._binarizer.y_type_}. Give y their form, or "
                "start again with a new estimator."
            )
        found, known = set(y.tolist() if y.ndim == 1 else unique_labels(y).tolist()), set(self.classes_.tolist())
        if is_partial and not found <= known:
            raise ValueError(
                f"y has the labels {sorted(found - known, key=str)[:10]}, which are not in classes_, "
                f"{self.classes_}. Name every label in classes= on the first call to partial_fit."
            )
        if not is_partial and found != known:
            raise ValueError(
                f"warm_start needs the classes of the last fit, {self.classes_}, but y has {unique_labels(y)}. Use "
                "partial_fit for a part of the classes, or warm_start=False for other ones."
            )

    def _held_out_score(self, u: Any, d: Any, weights: Any) -> float:
        is_right = u.argmax(axis=1) == d.argmax(axis=1) if self.out_activation_ == "softmax" else ((u > 0) == d).all(1)
        return float(np.average(is_right, weights=weights.astype(np.float64)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
