"""`fit`: the training loop, compiled."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
lazy from tqdm import tqdm

from ..layers import Seed
from ..module import Module, uncompiled
from ..optimizers import Optimizer
from . import datasets, parameters, rollback
from .history import History
from .places import place_of
from .steps import Loss, in_modes

ROWS_AT_ONCE = 2**17  # When nothing happens between epochs, several go through one native loop.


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
    If `x` is on a GPU, as a CuPy array or a PyTorch tensor, the training runs there.
    A memory map, or an HDF5, Zarr or Dask array, is read 32 MB at a time. If `x` is one of the last three and is
    larger than that, it is shuffled in another order: each piece mixes runs of rows from all over the data.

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
    place, is_built_in = place_of(x, batch_size, shuffle), _is_built_in(model)
    x, d = place.checked(x, d, "training")
    held_out = None if validation is None else place.checked(*_pair(validation), "validation")
    with in_modes(model, False), rollback.state_kept(model):
        for data in filter(None, [(x, d), held_out]):
            # Our own layers take any number of rows. More than one would wake BLAS's threads, which spin for a while.
            place.try_targets(model, loss, *data, 1 if is_built_in else batch_size or data[0].shape[0])
    optimizer = parameters.optimizer_for(model, optimizer)
    shared = {"model": model, "loss": loss, "optimizer": optimizer, "l2": float(l2) or None}
    clip = None if max_grad_norm is None else float(max_grad_norm)
    trainer = place.trainer((x, d), held_out, batch_size, shared | {"clip": clip})
    history, rng = History(), np.random.default_rng(seed)
    # A model of the user's that takes the whole set may depend on the order of its rows, as a graph network does.
    shuffle = shuffle and (batch_size is not None or is_built_in)
    # A part that is in eval() by itself stays so. If the whole model is, it is switched on for the training.
    resting = [module for module in model.modules() if model.training and not module.training]

    with in_modes(model, True, resting), trainer.running(), _progress_bar(epochs, progress) as show:
        while len(history.loss) < epochs:
            alone = on_epoch is not None or held_out is not None
            count = 1 if alone else min(epochs - len(history.loss), max(1, ROWS_AT_ONCE // trainer.samples))
            if model.training:  # Else `on_epoch` has called eval() for its own sake.
                resting = [module for module in model.modules() if not module.training]
            with in_modes(model, True, resting):
                history.loss += trainer.train(count, rng if shuffle else None)
            if held_out is not None:
                history.val_loss.append(trainer.evaluate())
            show(history)
            if on_epoch is None:
                continue
            trainer.hand_back()
            answer = on_epoch(history)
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
def _progress_bar(epochs: int, wanted: bool | None) -> Iterator[Callable[[History], None]]:
    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not wanted:
        yield lambda history: None
        return

    def show(history: History) -> None:
        losses = {"loss": history.loss[-1]} | ({"val_loss": history.val_loss[-1]} if history.val_loss else {})
        bar.set_postfix(losses, refresh=False)
        bar.update(len(history.loss) - bar.n)

    with tqdm(total=epochs, unit="epoch") as bar:
        yield show
