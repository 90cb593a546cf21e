"""`fit`: the training loop, compiled."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.core import clock
from autograd_mini.jit.shelf import Shelf

from ..layers import Seed
from ..losses import l2_penalty
from ..losses.reduction import SUMMED
from ..module import Module, uncompiled
from ..optimizers import Optimizer, clip_grad_norm
from . import datasets, parameters, rollback
from .history import History

Loss = Callable[[Any, Any], Any]

ROWS_AT_ONCE = 2**17  # When nothing happens between epochs, several go through one native loop.
EVALUATION_BATCH = 4096
STEPS_A_COMPILATION, MOST_WASTED = 200, 5  # Compiling takes about as long as this many eager steps.


def _step(
    rows: Any, *, x: Any, d: Any, model: Module, loss: Loss, optimizer: Optimizer, l2: float | None, clip: float | None
) -> Any:
    optimizer.zero_grad()
    start = next(clock)
    y, targets = model(x[rows]), d[rows]
    error = loss(y, targets)
    if not isinstance(error, ag.Tensor):
        raise TypeError("The loss must be a tensor that was computed from the model's output, with `ag` functions.")
    if not datasets.is_built_in(loss):
        datasets.refuse_broadcast(y, targets, error)
    parameters.refuse_left_out(y, error, start, model, loss, optimizer)
    (error if l2 is None else error + l2_penalty(model, l2)).backward()
    if clip is not None:
        clip_grad_norm(optimizer.params, clip)
    optimizer.step()
    # An epoch's loss is the mean of these, weighted by their rows. For a sum, that must come to the sum over all rows.
    return error.item() * (len(x) / len(rows) if error.node.options.get("n") is SUMMED else 1)


def _error(x: Any, d: Any, model: Module, loss: Loss) -> Any:
    with ag.no_grad():
        return loss(model(x), d).item()


# Guards follow structure, not identity. So these serve every call of `fit`, and keep no model alive.
_kept_steps, _kept_errors = Shelf(), Shelf()


def _depth() -> int:
    """The `stacklevel` at which a warning names the line that called `fit`."""
    frames = traceback.walk_stack(sys._getframe(1))
    return next(i for i, (frame, _) in enumerate(frames, 1) if frame.f_globals is not globals())


class Trainer:
    """Runs epochs: compiled, until that turns out to be impossible."""

    def __init__(self, batch_size: int, is_whole: bool, **shared: Any) -> None:
        self.batch_size, self.is_whole, self.shared, self.compiled = batch_size, is_whole, shared, True
        self.loop, self.error = ag.scan(_step), ag.jit(_error)
        self.wasted = 0  # epochs in a row that took longer to compile than to run eagerly

    def give_up(self, reason: object) -> None:
        self.compiled = False
        warnings.warn(f"fit is running without compiling, which is slower. {reason}", stacklevel=_depth())

    def either(self, compiled: Callable[..., Any], plain: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if self.compiled:
            try:
                return compiled(*args, **kwargs)
            except ag.JitError as error:
                self.give_up(error)
        return plain(*args, **kwargs)

    def steps(self, batches: Any) -> Any:
        def plain(batches: Any, **shared: Any) -> Any:
            return np.array([_step(rows, **shared) for rows in batches])

        return self.either(self.loop, plain, batches, **self.shared)

    def epochs(self, orders: Any) -> list[float]:
        """Train on each order of the samples in turn, and give each epoch's mean loss."""
        traces, losses = self.loop.step.traces, self._epochs(orders)
        is_wasted = self.loop.step.traces > traces and orders.size < STEPS_A_COMPILATION * self.batch_size
        self.wasted = self.wasted + 1 if is_wasted else 0
        if self.compiled and self.wasted == MOST_WASTED:
            self.give_up("A setting changes on every epoch. Keep it in a tensor, and change that tensor's .data.")
        return losses

    def _epochs(self, orders: Any) -> list[float]:
        (count, samples), size = orders.shape, self.batch_size
        whole = samples - samples % size
        if whole == samples:
            return list(self.steps(orders.reshape(-1, size)).reshape(count, -1).mean(axis=1).tolist())
        return [
            float(
                self.steps(order[:whole].reshape(-1, size)).sum() * size
                + self.steps(order[None, whole:])[0] * (samples - whole)
            )
            / samples
            for order in orders
        ]

    def evaluate(self, x: Any, d: Any) -> float:
        model, loss, total = self.shared["model"], self.shared["loss"], 0.0
        # Only a mean can be taken in parts.
        size = EVALUATION_BATCH if datasets.is_built_in(loss) and not self.is_whole else len(x)
        with _in_modes(model, False):
            for start in range(0, len(x), size):
                batch = x[start : start + size], d[start : start + size]
                total += self.either(self.error, _error, *batch, model, loss) * len(batch[0])
        return total / len(x)


def fit(
    model: Module,
    x: Any,
    d: Any,
    *,
    loss: Loss,
    optimizer: Optimizer | None = None,
    epochs: int = 1,
    batch_size: int | None = 32,
    l2: float = 0,
    max_grad_norm: float | None = None,
    shuffle: bool = True,
    validation: tuple[Any, Any] | None = None,
    on_epoch: Callable[[History], Any] | None = None,
    seed: Seed = None,
    progress: bool | None = None,
) -> History:
    """Train `model` on the rows of `x` and their targets `d`, and return the loss in each epoch.

    It gives the numbers of the hand-written loop: in each epoch, take `default_rng(seed).permutation(N)` in
    batches, the last of which may be short, and for each do `zero_grad`, `backward` and `step`. A `batch_size`
    of None is the whole set, which is not shuffled if the model has code of yours.
    The default optimizer is Adam. With `max_grad_norm`, `clip_grad_norm` runs before each step.
    `on_epoch(history)` may set the optimizer's `.lr` or its `param_groups`, or return True to stop.

    >>> import nn
    >>> model = nn.MLP([2, 8, 2], seed=0)
    >>> x, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> history = fit(model, x, labels, loss=nn.softmax_cross_entropy, epochs=2000, seed=0)
    >>> nn.accuracy(model(x), labels)
    1.0
    """
    model, loss = uncompiled(model), uncompiled(loss)
    _check_settings(model, loss, epochs, batch_size, l2, max_grad_norm)
    if optimizer is not None and not isinstance(optimizer, Optimizer):
        raise TypeError(f"Make the optimizer first, as in nn.Adam(model.parameters(), lr=0.01). Got {optimizer!r}.")
    if validation is not None:
        datasets.check_columns((x, d), _pair(validation))
    x, d = datasets.checked(x, d, "training")
    held_out = None if validation is None else datasets.checked(*_pair(validation), "validation")
    with _in_modes(model, False), rollback.state_kept(model):
        for data in filter(None, [(x, d), held_out]):
            datasets.try_targets(model, loss, *data, batch_size or len(data[0]))
    optimizer = parameters.optimizer_for(model, optimizer)
    shared = {"x": x, "d": d, "model": model, "loss": loss, "optimizer": optimizer, "l2": float(l2) or None}
    clip = None if max_grad_norm is None else float(max_grad_norm)
    trainer = Trainer(min(batch_size or len(x), len(x)), batch_size is None, clip=clip, **shared)
    history, rng = History(), np.random.default_rng(seed)
    # A model of the user's that takes the whole set may depend on the order of its rows, as a graph network does.
    shuffle = shuffle and (batch_size is not None or _is_built_in(model))
    # A part that is in eval() by itself stays so. If the whole model is, it is switched on for the training.
    resting = [module for module in model.modules() if model.training and not module.training]

    with (
        (Shelf() if parameters.has_latecomers(model, optimizer) else _kept_steps).lent_to(trainer.loop.step),
        _kept_errors.lent_to(trainer.error),
        _in_modes(model, True, resting),
        _progress_bar(epochs, progress) as show,
    ):
        while len(history.loss) < epochs:
            alone = on_epoch is not None or held_out is not None
            count = 1 if alone else min(epochs - len(history.loss), max(1, ROWS_AT_ONCE // len(x)))
            orders = np.tile(np.arange(len(x)), (count, 1))
            if model.training:  # Else `on_epoch` has called eval() for its own sake.
                resting = [module for module in model.modules() if not module.training]
            with rollback.kept_finite(model, optimizer), _in_modes(model, True, resting):
                history.loss += trainer.epochs(rng.permuted(orders, axis=1) if shuffle else orders)
            if held_out is not None:
                history.val_loss.append(trainer.evaluate(*held_out))
            show(history)
            answer = None if on_epoch is None else on_epoch(history)
            if isinstance(answer, bool | np.bool_) and answer:  # and not the count that `file.write` returns
                break
    return history


def _check_settings(model: Any, loss: Any, epochs: Any, batch_size: Any, l2: float, max_grad_norm: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"fit takes an nn.Module, not {type(model).__name__}.")
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as nn.softmax_cross_entropy, not {loss!r}.")
    for name, value, least in (("epochs", epochs, 0), ("batch_size", 1 if batch_size is None else batch_size, 1)):
        if not isinstance(value, int | np.integer) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if not 0 <= l2 < np.inf:
        raise ValueError(f"l2 must be 0 or more, not {l2}.")
    if max_grad_norm is not None and (isinstance(max_grad_norm, bool) or not max_grad_norm > 0):
        raise ValueError(f"max_grad_norm must be a number above 0, or None for no clipping, not {max_grad_norm}.")


def _pair(validation: Any) -> tuple[Any, Any]:
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("validation must be a pair of inputs and targets: validation=(x, d).")
    return validation[0], validation[1]


def _is_built_in(model: Module) -> bool:
    parts = [*model.modules(), *(f for part in model.modules() for f in getattr(part, "layers", ()))]
    parts += [getattr(part, name, "") for part in model.modules() for name in ("activation", "output")]
    homes = {str(getattr(part, "__module__", "")).partition(".")[0] for part in parts if not isinstance(part, str)}
    return homes <= {"nn", "autograd_mini"}


@contextmanager
def _in_modes(model: Module, training: bool, but: Sequence[Module] = ()) -> Iterator[None]:
    others = [module for module in model.modules() if module.training != (training and id(module) not in map(id, but))]
    before = [module.training for module in others]
    for module in others:
        module.training = not module.training
    try:
        yield
    finally:
        for module, mode in zip(others, before):
            module.training = mode


@contextmanager
def _progress_bar(epochs: int, wanted: bool | None) -> Iterator[Callable[[History], None]]:
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield lambda history: None
        return
    from tqdm import tqdm

    def show(history: History) -> None:
        losses = {"loss": history.loss[-1]} | ({"val_loss": history.val_loss[-1]} if history.val_loss else {})
        bar.set_postfix(losses, refresh=False)
        bar.update(len(history.loss) - bar.n)

    with tqdm(total=epochs, unit="epoch") as bar:
        yield show
