"""`Tensor.backward`: one pass with every safety rule, whose gradients are stored in the nodes."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from ..core import Node, Pull, Shares, Value
from ..ops.primitives.indexing import set_elements
from ..ops.values import FLOATS, Data, floating, value_of
from ..safety import memory
from ..safety.dropping import Dropped
from ..safety.freezing import check_not_half_frozen
from ..safety.nan import accumulated
from ..safety.passes import BackwardPass
from ..safety.variants import variant
from ..shortcuts.repeating import note_pass, written_passes
from .context import tracing
from .storage import Stored, gradient_at

ONES: dict[np.dtype[Any], Any] = {dtype: dtype.type(1) for dtype in FLOATS}


def backward(output: Stored, grad: Data | None, retain_graph: bool) -> None:
    if not output.node.requires_grad:
        raise RuntimeError(
            "This tensor is not on the tape: it was made under no_grad, returned by jit, detached, or "
            "computed from constants alone. Wrap what needs a gradient in ag.Tensor, and compute it again."
        )
    seed, trace = seed_for(output.snapshot, grad), tracing()
    if trace is None and not output.shape and isfinite(output.snapshot):
        for written in written_passes.get(output.node.op, ()):
            if found := written(output.node, seed):
                leaves, results, gradients = found
                check_not_half_frozen(leaves, results)
                for node, g in zip(leaves + results, gradients):
                    node.grad = g
                memory.differentiated(results, retain_graph)
                return

    one_pass, keep = BackwardPass(output.node), None
    check_not_half_frozen(one_pass.leaves, one_pass.results)
    if set_elements in one_pass.ops:  # No tensor points at a value that has been overwritten.
        keep = {node for node in one_pass.nodes if node.op is not set_elements or not isinstance(node.value, Dropped)}
    if trace is None:
        grads = one_pass.checked(seed, output.snapshot, keep, used_in(seed, grad))
        if one_pass.is_plain and not any(leaf.grad is not None for leaf in one_pass.leaves):
            note_pass(one_pass.leaves, one_pass.results)
    else:
        with trace.unwatched(one_pass.ops):
            grads = one_pass.checked(trace.lift(seed), output.snapshot, keep, used_in(seed, grad))
            trace.check_gradients(grads)

    for leaf in one_pass.leaves:
        if leaf.grad is not None and leaf in grads and (so_far := gradient_at(leaf)) is not None:
            grads[leaf] = accumulated(leaf, so_far, grads[leaf])
    for node, g in grads.items():
        node.grad = g
    if trace is None:
        memory.differentiated(one_pass.results, retain_graph)


def seed_for(value: Value, grad: Data | None) -> Value:
    """∂E/∂value, where a pass starts: 1, unless the caller has given it."""
    if grad is None:
        if value.size != 1:
            raise ValueError(
                f"A backward pass starts from a scalar, but this tensor has shape {value.shape}. Reduce it "
                "with .sum() or .mean(), or pass the gradient with respect to it, an array of that shape."
            )
        return np.ones(value.shape, value.dtype) if value.shape else ONES[value.dtype]
    seed = floating(value_of(grad), value.dtype)
    if seed.shape != value.shape:
        raise ValueError(f"The gradient has shape {seed.shape}, but the tensor has shape {value.shape}.")
    return seed


def used_in(seed: Value, grad: Data | None) -> Value | None:
    """An element to which the caller gave the gradient 0 is unused, so an infinite slope behind it does no harm."""
    return None if grad is None else seed != 0


def on_tape(pull: Pull, nodes: Sequence[Node]) -> Pull:
    """`pull`, with tensors for the rules' arguments. So the rules are recorded, and can be differentiated in turn."""
    originals = {node.order: node for node in nodes}  # A safety rule may show us a variant.

    def as_tensor(node: Node, value: Any) -> Any:
        return Stored.at_node(node, value) if node.requires_grad and type(value) is not Dropped else value

    def recorded(node: Node, g: Value) -> Shares:
        lifted = variant(node)
        lifted.value = as_tensor(originals[node.order], node.value)
        lifted.args = tuple(map(as_tensor, node.parents, node.args))
        return pull(lifted, g)

    return recorded
