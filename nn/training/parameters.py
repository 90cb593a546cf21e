"""The tape knows which leaves a loss reaches. `fit` refuses if one of them would be left out by mistake."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from weakref import WeakSet

import autograd_mini as ag
from autograd_mini.core import Node, history

from ..module import Module
from ..optimizers import Adam, Optimizer
from ..ownership import FREEZE, sources

_made_by_fit: WeakSet[Optimizer] = WeakSet()  # With any other, the user has chosen what to leave out.


def optimizer_for(model: Module, given: Optimizer | None) -> Optimizer:
    if given is None:
        _made_by_fit.add(optimizer := Adam(model.parameters()))
        return optimizer
    if given in sources:
        sources[given].refuse_added(model, given.params)
    return given


def refuse_left_out(
    error: ag.Tensor, start: int, model: Module, loss: Callable[..., object], optimizer: Optimizer
) -> None:
    """`start` is when the step began: a leaf that is younger does not outlive it."""
    if optimizer not in _made_by_fit:
        return
    trained = {p.node for p in optimizer.params}
    for node in map(_outside, history(error.current().node)):
        if node.op is None and node.order < start and node not in trained:
            raise ValueError(
                f"The loss depends on {_name(node, model, loss)}, of shape {node.value.shape}, which was not among the "
                "model's parameters when fit began. So it would not be trained. Keep it, or its layer, in an attribute "
                f"of the model from the start, or pass an optimizer that holds it. {FREEZE}"
            )


def _name(node: Node, model: Module, loss: Callable[..., object]) -> str:
    """What the model, or the code of the model and the loss, calls a leaf."""
    variables: dict[str, object] = {"model": model}
    for f in filter(inspect.isfunction, [loss, *(type(module).forward for module in model.modules())]):
        found = inspect.getclosurevars(f)
        variables = {**found.globals, **found.nonlocals, **variables}
    for name, x in variables.items():
        for key, t in x.named_parameters() if isinstance(x, Module) else [("", x)]:
            if isinstance(t, ag.Tensor) and t.node is node:
                return f"{name}.{key}".rstrip(".")
    return node.name or "a tensor"


def _outside(node: Node) -> Node:
    """While `jit` traces, a leaf stands for the user's own."""
    return getattr(node, "real", node)
