"""Run epochs on `fit`'s trainer, in scikit-learn's batches and with as few compilations as will do.

Each shape of a batch, or of the data, is a compilation. So a short batch is filled up with rows of weight 0.
"""

from typing import Any

import numpy as np

from ..optimizers import Optimizer
from ..training.rollback import kept_finite
from ..training.trainers import HostTrainer
from .objective import Objective

# A short batch that is not filled costs a second compilation, and two calls from Python in each epoch. These are the
# rows times weights that could be trained in that time.
WORK_OF_A_COMPILATION, WORK_OF_TWO_CALLS = 2e9, 1e6
MOST_BYTES_COPIED = 2**26


class Batches:
    """`table` has the targets and, in its last column, the weights. At most `epochs` epochs will be run."""

    def __init__(self, x: Any, table: Any, size: int, epochs: int, objective: Objective, optimizer: Optimizer) -> None:
        self.samples = samples = len(x)
        size = min(size, _rounded_up(samples))
        spare = -samples % size
        wasted = epochs * (spare * sum(p.size for p in optimizer.params) - WORK_OF_TWO_CALLS)
        if wasted > WORK_OF_A_COMPILATION or x.nbytes > MOST_BYTES_COPIED:
            size, spare = min(size, samples), 0
        if spare:
            # They are copies of a real row, so that their loss is finite wherever the true one is.
            x, table = (np.concatenate([array, array[-1:].repeat(spare, axis=0)]) for array in (x, table))
            table[samples:, -1] = 0
        self.size, self.rows, self.order = size, samples + spare, np.arange(samples)
        self.shares = np.diff([*range(0, samples, size), samples]) / samples  # each batch's part in an epoch's loss
        shared = {"model": objective.model, "loss": objective, "optimizer": optimizer, "l2": None, "clip": None}
        self.trainer = HostTrainer((x, table), None, size, shared)

    def train(self, epochs: int, shuffler: np.random.RandomState | None) -> list[float]:
        """The loss of each epoch."""
        orders = np.tile(np.arange(self.rows), (epochs, 1))
        if shuffler is not None:
            for order in orders:
                self.order = order[: self.samples] = self.order[shuffler.permutation(self.samples)]
        with kept_finite(self.trainer.model, self.trainer.optimizer):
            if self.rows % self.size:
                return [self.trainer.total_loss(order) / self.samples for order in orders]
            losses = self.trainer.steps(orders.reshape(-1, self.size)).reshape(epochs, -1)
        return list(np.dot(losses, self.shares).tolist())


def _rounded_up(count: int) -> int:
    """To 8, 16, 24, 32, 48, 64, 96 and so on: data sets of about one size then share their compiled step."""
    unit = max(8, 1 << max(0, (count - 1).bit_length() - 2))
    return count + -count % unit
