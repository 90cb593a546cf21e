"""A trainer runs the epochs of one call of `fit`. Here are what all have in common, and the one for the CPU."""

import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.jit.shelf import Shelf

from . import datasets, parameters, rollback
from .steps import in_modes, learn_rows, measure

Pair = tuple[Any, Any]  # inputs and targets

EVALUATION_BATCH = 4096
STEPS_A_COMPILATION, MOST_WASTED = 200, 5  # Compiling takes about as long as this many eager steps.

# Guards follow structure, not identity. So these serve every call of `fit`, and keep no model alive.
kept_steps, kept_errors = Shelf(), Shelf()


def warn(message: str) -> None:
    """Warn at the line that called `fit`."""
    frames = traceback.walk_stack(sys._getframe())
    depths = (i for i, (frame, _) in enumerate(frames, 1) if frame.f_globals["__name__"] == f"{__package__}.loop")
    warnings.warn(message, stacklevel=next(depths, 1) + 1)  # An estimator runs a trainer without `fit`.


class Trainer:
    """It cuts the data into batches, and averages their losses. `shared` has the settings of `steps.learn`."""

    def __init__(self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any]) -> None:
        self.data, self.held_out, self.shared = data, held_out, shared
        self.model, self.loss, self.optimizer = shared["model"], shared["loss"], shared["optimizer"]
        self.samples: int = data[0].shape[0]
        self.batch_size = min(batch_size or self.samples, self.samples)
        self.held_out_samples: int = 0 if held_out is None else held_out[0].shape[0]
        # Only a mean can be taken in parts.
        is_in_parts = datasets.is_built_in(self.loss) and batch_size is not None
        self.evaluation_batch = EVALUATION_BATCH if is_in_parts else max(self.held_out_samples, 1)

    def held_out_parts(self) -> Iterator[range]:
        count, size = self.held_out_samples, self.evaluation_batch
        return (range(start, min(start + size, count)) for start in range(0, count, size))

    # ---- What a subclass gives

    def steps(self, batches: Any) -> Any:
        """Take a step on each row of row numbers, and give the losses."""
        raise NotImplementedError

    def held_out_loss(self, rows: range) -> float:
        raise NotImplementedError

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around the whole training."""
        yield

    def hand_back(self) -> None:
        """Bring the model and the optimizer up to date, since the user's code is about to look at them."""

    # ---- What `fit` calls

    def train(self, count: int, rng: np.random.Generator | None) -> list[float]:
        """Run so many epochs, shuffled if there is an `rng`, and give the mean loss of each."""
        orders = np.tile(np.arange(self.samples), (count, 1))
        if rng is not None:
            rng.permuted(orders, axis=1, out=orders)
        if self.samples % self.batch_size:
            return [self.total_loss(order) / self.samples for order in orders]
        return list(self.steps(orders.reshape(-1, self.batch_size)).reshape(count, -1).mean(axis=1).tolist())

    def total_loss(self, order: Any) -> float:
        """Train on these rows, and add up their losses. The last batch may be short."""
        size = self.batch_size
        whole = len(order) - len(order) % size
        total = self.steps(order[:whole].reshape(-1, size)).sum() * size if whole else 0.0
        if whole < len(order):
            total += self.steps(order[None, whole:])[0] * (len(order) - whole)
        return float(total)

    def evaluate(self) -> float:
        with in_modes(self.model, False):
            total = sum(self.held_out_loss(rows) * len(rows) for rows in self.held_out_parts())
        return total / self.held_out_samples


class HostTrainer(Trainer):
    """On the CPU: compiled, until that turns out to be impossible."""

    def __init__(self, data: Pair, held_out: Pair | None, batch_size: int | None, shared: dict[str, Any]) -> None:
        super().__init__(data, held_out, batch_size, shared)
        self.loop, self.error, self.compiled = ag.scan(learn_rows), ag.jit(measure), True
        self.wasted = 0  # epochs in a row that took longer to compile than to run eagerly

    @contextmanager
    def running(self) -> Iterator[None]:
        shelf = Shelf() if parameters.has_latecomers(self.model, self.optimizer) else kept_steps
        with shelf.lent_to(self.loop.step), kept_errors.lent_to(self.error):
            yield

    def give_up(self, reason: object) -> None:
        self.compiled = False
        warn(f"fit is running without compiling, which is slower. {reason}")

    def either(self, compiled: Callable[..., Any], plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.compiled:
            try:
                return compiled(*args, **kwargs)
            except ag.JitError as error:
                self.give_up(error)
        return plain(*args, **kwargs)

    def steps(self, batches: Any) -> Any:
        def plain(batches: Any, **shared: Any) -> Any:
            return np.array([learn_rows(rows, **shared) for rows in batches])

        return self.either(self.loop, plain, batches, x=self.data[0], d=self.data[1], **self.shared)

    def held_out_loss(self, rows: range) -> float:
        batch = [array[rows.start : rows.stop] for array in self.held_out or ()]
        return self.either(self.error, measure, *batch, self.model, self.loss)  # type: ignore[no-any-return]

    def train(self, count: int, rng: np.random.Generator | None) -> list[float]:
        with self.watching_traces(count * self.samples), rollback.kept_finite(self.model, self.optimizer):
            return super().train(count, rng)

    @contextmanager
    def watching_traces(self, rows: int) -> Iterator[None]:
        """Around training on so many rows. It stops compiling if that keeps costing more than it saves."""
        traces = self.loop.step.traces
        yield
        is_wasted = self.loop.step.traces > traces and rows < STEPS_A_COMPILATION * self.batch_size
        self.wasted = self.wasted + 1 if is_wasted else 0
        if self.compiled and self.wasted == MOST_WASTED:
            self.give_up("A setting changes on every epoch. Keep it in a tensor, and change that tensor's .data.")
