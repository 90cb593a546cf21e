"""How good a model's predictions are."""

from typing import Any

import numpy as np

import autograd_mini as ag

from . import targets
from .targets import plain


def accuracy(y: Any, d: Any, *, threshold: float | None = None) -> float:
    """The share of samples whose largest output is the right class. `d` holds labels or one-hot rows.

    With one output a sample, class 1 is predicted above `threshold`. For the result of a sigmoid that is ½, unless you
    say otherwise. For anything else you must give it: 0 for logits, and 0.5 for outputs fitted to 0 and 1.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0]], [0, 0])
    0.5
    """
    y, d = targets.as_prediction(y), plain(targets.as_target(d))
    if y.ndim == 1 and d.ndim == 2 and len(y) == len(d) > 1 and d.shape[1] > 1:
        raise ValueError("accuracy takes the model's outputs first, and then the labels.")
    scores = plain(y)
    if ag.violated(np.isnan(scores)):
        raise ValueError("The predictions have NaN, so they have no accuracy.")
    one_output = (y.ndim < 2 and d.size == y.size) or y.shape[-1] == 1
    if not one_output:
        wanted = targets.class_targets(scores, d, -1)
        return np.mean(scores.argmax(axis=-1) == wanted.argmax(axis=-1)).item()  # type: ignore[no-any-return]
    wanted = targets.same_shape(scores, d)
    targets.check_probabilities(wanted, "target", "With one output, the labels are 0 and 1.")
    if threshold is None and not (ag.is_probability(y) or scores.dtype.kind in "biu"):
        raise ValueError(
            "With one output a sample, accuracy needs to know where class 1 begins. Pass threshold=0 for logits, or "
            "threshold=0.5 for probabilities and for outputs that were fitted to 0 and 1."
        )
    return np.mean((scores > (0.5 if threshold is None else threshold)) == (wanted > 0.5)).item()  # type: ignore[no-any-return]
