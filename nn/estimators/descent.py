"""The solvers "adam" and "sgd": when the rate falls, when the training stops, and which weights are kept."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..optimizers import Optimizer
from ..training.rollback import ADVICE
from .arguments import Arguments
from .batches import Batches
from .objective import Objective

AUTO_BATCH = 200
ROWS_AT_ONCE = 2**17
SMALLEST_RATE, RATE_DIVISOR = 1e-6, 5  # of learning_rate="adaptive"
DIVERGED = "The training diverged. Scale the inputs, as with StandardScaler, or lower learning_rate_init."


@dataclass
class Progress:
    """What lasts from one call to the next, under `warm_start` and `partial_fit`."""

    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    best_loss: float = math.inf
    best_score: float = -math.inf
    best_weights: dict[str, Any] | None = None
    stalled: int = 0  # epochs in a row that gained less than `tol`
    rows_seen: int = 0


class Descent:
    """One call of `fit` or `partial_fit`. With early stopping, `score` gives the score on the held-out rows."""

    def __init__(
        self,
        given: Arguments,
        objective: Objective,
        optimizer: Optimizer,
        progress: Progress,
        score: Callable[[], float] | None,
    ) -> None:
        self.given, self.objective, self.optimizer, self.progress = given, objective, optimizer, progress
        self.score, self.schedule = score, given.learning_rate if given.solver == "sgd" else "constant"
        self.epochs = 0

    def run(self, x: Any, table: Any, random: np.random.RandomState, is_partial: bool) -> None:
        given, most = self.given, 1 if is_partial else self.given.max_iter
        size = AUTO_BATCH if given.batch_size == "auto" else int(given.batch_size)
        if given.batch_size != "auto" and size > len(x):
            warnings.warn(f"batch_size={size} is clipped to the {len(x)} training rows.", stacklevel=4)
        batches, has_ended = Batches(x, table, size, most, self.objective, self.optimizer), False
        try:
            with batches.trainer.running():
                while self.epochs < most and not has_ended:
                    count = min(most - self.epochs, self._epochs_at_once(len(x)))
                    for loss in batches.train(count, random if given.shuffle else None):
                        self._record(loss, len(x))
                    has_ended = self._adjust()
        except FloatingPointError as error:
            raise ValueError(DIVERGED + str(error).removeprefix(ADVICE)) from None
        except KeyboardInterrupt:
            has_ended = True
            warnings.warn(f"The training was interrupted after {self.epochs} epochs.", stacklevel=4)
        finally:
            self.optimizer.zero_grad()
        if self.score is not None and self.progress.best_weights is not None:
            self.objective.model.load_state_dict(self.progress.best_weights)
        if not has_ended and not is_partial:
            warnings.warn(
                f"Stochastic Optimizer: the training had not converged after max_iter={most} epochs. Raise max_iter, "
                "or scale the inputs.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _epochs_at_once(self, samples: int) -> int:
        """Nothing can be decided until enough epochs have stalled, so those can all go through one native loop."""
        if self.score is not None or self.schedule == "invscaling" or self.given.verbose:
            return 1
        return int(max(1, min(self.given.n_iter_no_change + 1 - self.progress.stalled, ROWS_AT_ONCE // samples)))

    def _record(self, loss: float, samples: int) -> None:
        progress, tol = self.progress, self.given.tol
        self.epochs += 1
        progress.rows_seen += samples
        progress.losses.append(loss)
        self._say(f"Iteration {self.epochs}, loss = {loss:.8f}")
        if self.score is None:
            has_stalled = loss > progress.best_loss - tol
            progress.best_loss = min(progress.best_loss, loss)
        else:
            progress.scores.append(score := self.score())
            self._say(f"Validation score: {score:f}")
            has_stalled = score < progress.best_score + tol
            if score > progress.best_score:
                progress.best_score, progress.best_weights = score, self.objective.model.state_dict()
        progress.stalled = progress.stalled + 1 if has_stalled else 0

    def _adjust(self) -> bool:
        """Set the rate for the next epoch, and say whether the training has converged."""
        given, progress = self.given, self.progress
        if self.schedule == "invscaling":
            self.optimizer.lr = given.learning_rate_init / (progress.rows_seen + 1) ** given.power_t
        if progress.stalled <= given.n_iter_no_change:
            return False
        reason = f"The last {progress.stalled} epochs each gained less than tol={given.tol}"
        if self.schedule == "adaptive" and self.optimizer.lr > SMALLEST_RATE:
            self.optimizer.lr /= RATE_DIVISOR
            progress.stalled = 0
            self._say(f"{reason}, so the learning rate is now {self.optimizer.lr:g}.")
            return False
        self._say(f"{reason}, so the training stops.")
        return True

    def _say(self, text: str) -> None:
        if self.given.verbose:
            print(text)
