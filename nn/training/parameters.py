"""The tape knows which leaves a loss reaches. `fit` refuses if one of them would be left out by mistake."""

import inspect
from collections.abc import Callable

import autograd_mini as ag
from autograd_mini.core import Node, history

from ..module import Module
from ..optimizers import Adam, Optimizer
from ..ownership import FREEZE


def optimizer_for(model: Module, given: Optimizer | None) -> Optimizer:
    optimizer = Adam(model.parameters()) if given is None else given
    optimizer.parameter_sources.is_fits_own = given is None
    return optimizer


def has_latecomers(model: Module, optimizer: Optimizer) -> bool:
    return bool(optimizer.parameter_sources.latecomers(model))


def refuse_left_out(
    y: object, error: ag.Tensor, start: int, model: Module, loss: Callable[..., object], optimizer: Optimizer
) -> None:
    """`y` is the model's output. `start` is when the step began: a leaf that is younger does not outlive it."""
    if not (left_out := _old_leaves(error, start) - {p.node for p in optimizer.params}):
        return
    sources = optimizer.parameter_sources
    for node, key in sources.latecomers(model).items():
        if node in left_out:
            raise ValueError(
                f"{key} was added or unfrozen after the optimizer was made, so it would never be trained. Make a new "
                f"optimizer from the parameters of the model. {FREEZE}"
            )
    if not sources.is_fits_own:  # Then only a leaf that the model uses, and does not own, is a mistake.
        left_out &= _old_leaves(y, start) - {p.node for p in model.parameters()}
    for node in sorted(left_out, key=lambda node: node.order):
        raise ValueError(
            f"The loss depends on {_name(node, model, loss)}, of shape {node.value.shape}, which was not among the "
            "model's parameters when fit began. So it would not be trained. Keep it, or its layer, in an attribute "
            f"of the model from the start, or pass an optimizer that holds it. {FREEZE}"
        )


def _old_leaves(result: object, start: int) -> set[Node]:
    nodes = history(result.current().node) if isinstance(result, ag.Tensor) else []
    return {node for node in map(_outside, nodes) if node.op is None and node.order < start}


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
