"""The trainer for a training set or a validation set that is read in pieces."""

from typing import Any

import numpy as np

from .. import datasets, rollback
from ..trainers import HostTrainer, Pair, warn
from .checks import refuse_beyond_memory, rows_to_evaluate
from .orders import Pieces
from .rows import Rows, rows_in_a_piece

WHOLE_VALIDATION = (
    "A loss of your own may not be a mean, so it is given the whole validation set at once. To use less memory, pass "
    "fewer rows or one of nn's losses, or measure the loss yourself in on_epoch."
)


class PieceTrainer(HostTrainer):
    def __init__(self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any]) -> None:
        super().__init__(data, held_out, batch_size, shared)
        self.pieces = Pieces(*data, self.batch_size) if isinstance(data[0], Rows) else None
        if self.pieces is not None:
            self.data, self.shared = self.pieces.buffers, shared | {"samples": float(self.samples)}
        if held_out is None or batch_size is None:
            return
        x, d = (rows if isinstance(rows, Rows) else Rows(rows, "validation data") for rows in held_out)
        if datasets.is_built_in(self.loss):
            self.evaluation_batch = rows_to_evaluate(x, d)
        elif x is held_out[0] and len(x) > rows_in_a_piece(x, d):
            refuse_beyond_memory(x, d, WHOLE_VALIDATION)
            warn(f"fit will hold {(x.nbytes + d.nbytes) / 1e6:,.0f} MB of validation data. {WHOLE_VALIDATION}")

    def train(self, count: int, rng: np.random.Generator | None) -> list[float]:
        if self.pieces is None:
            return super().train(count, rng)
        losses = []
        for _ in range(count):
            with self.watching_traces(self.samples):
                losses.append(sum(map(self._learn_piece, self.pieces.epoch(rng))) / self.samples)
        return losses

    def _learn_piece(self, order: Any) -> float:
        # An epoch may take hours, so a divergence should not undo all of it.
        with rollback.kept_finite(self.model, self.optimizer):
            return self.total_loss(order)
