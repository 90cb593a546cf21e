"""What `fit` does with one batch, wherever that runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import autograd_mini as ag
from autograd_mini.core import clock

from ..losses import l2_penalty
from ..losses.reduction import SUMMED
from ..module import Module
from ..optimizers import Optimizer, clip_grad_norm
from . import datasets, parameters

Loss = Callable[[Any, Any], Any]


def learn_rows(rows: Any, *, x: Any, d: Any, samples: float | None = None, **shared: Any) -> Any:
    """`samples` counts the whole set, if `x` is only a piece of it."""
    return learn(x[rows], d[rows], samples=float(len(x)) if samples is None else samples, **shared)


def learn(
    x: Any,
    d: Any,
    *,
    samples: float,
    model: Module,
    loss: Loss,
    optimizer: Optimizer,
    l2: float | None,
    clip: float | None,
) -> Any:
    """One step on a batch, out of so many samples. It gives the batch's loss."""
    optimizer.zero_grad()
    start = next(clock)
    y = model(x)
    error = loss(y, d)
    if not isinstance(error, ag.Tensor):
        raise TypeError("The loss must be a tensor that was computed from the model's output, with `ag` functions.")
    if not datasets.is_built_in(loss):
        datasets.refuse_broadcast(y, d, error)
    parameters.refuse_left_out(y, error, start, model, loss, optimizer)
    (error if l2 is None else error + l2_penalty(model, l2)).backward()
    if clip is not None:
        clip_grad_norm(optimizer.params, clip)
    optimizer.step()
    # An epoch's loss is the mean of these, weighted by their rows. For a sum, that must come to the sum over all rows.
    return error.item() * (samples / len(x) if error.node.options.get("n") is SUMMED else 1)


def measure(x: Any, d: Any, model: Module, loss: Loss) -> Any:
    with ag.no_grad():
        return loss(model(x), d).item()


@contextmanager
def in_modes(model: Module, training: bool, but: Sequence[Module] = ()) -> Iterator[None]:
    others = [module for module in model.modules() if module.training != (training and id(module) not in map(id, but))]
    before = [module.training for module in others]
    for module in others:
        module.training = not module.training
    try:
        yield
    finally:
        for module, mode in zip(others, before):
            module.training = mode
