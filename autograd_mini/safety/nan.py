"""Notice NaN in a backward pass, and name the op that it came from."""

from collections.abc import Iterable, Mapping, Sequence
from math import isnan

import numpy as np

from ..core import Node, Pull, Shares, Value
from ..ops.primitives.indexing import take_elements
from ..ops.values import Abstract, is_bare, violated
from .dropping import restore

GENERAL_HINT = "Look for bad values in the data, or lower the learning rate."
NO_VALUES = "ag.grad did not keep the values that would show where it starts. Call the function on an ag.Tensor."


def has_nan(grads: Mapping[Node, Value], nodes: Iterable[Node]) -> bool:
    """Whether the gradient of one of these nodes has NaN."""
    for g in map(grads.get, nodes):  # noqa: SIM110  (A loop is quicker.)
        # argmax points at a NaN if there is one, and is the quickest pass that NumPy has.
        if g is not None and g.size and isnan(g.item(g.argmax()) if g.ndim else g):
            return True
    return False


def accumulated(leaf: Node, so_far: Value, g: Value) -> Value:
    """The sum of a leaf's gradients from two passes, unless it has NaN."""
    total = so_far + g
    if not isinstance(total, Abstract) and has_nan({leaf: total}, [leaf]):
        raise FloatingPointError(
            f"The gradient of {_called(leaf)} would be NaN, so no .grad was changed: it already holds "
            f"{_show(so_far)}, and this pass adds {_show(g)}. Reset it between passes."
        )
    return total


def check_result(nodes: Sequence[Node], value: Value) -> None:
    """Raise unless `value`, that of the last node, is finite."""
    if violated(~np.isfinite(value)):
        origin = _origin(nodes, nodes[-1]) if restore(nodes) else NO_VALUES
        raise FloatingPointError(f"The result is not finite, so it has no gradient: {origin}")


class Blame:
    """Watches a pass, to find the first op whose rule gave what turned into a leaf's NaN."""

    def __init__(self) -> None:
        self.sources: dict[Node, tuple[Node, Value]] = {}

    def watching(self, pull: Pull) -> Pull:
        def watched(node: Node, g: Value) -> Shares:
            shares = pull(node, g)
            for parent, share in [(node.parents[0], g)] if node.op is take_elements else shares:
                if not np.isfinite(share).all():
                    self.sources.setdefault(parent, self.sources.get(node, (node, share)))
            return shares

        return watched

    def error(self, nodes: Sequence[Node], seed: Value, grads: dict[Node, Value]) -> FloatingPointError:
        victim = next(node for node in grads if node.op is None and has_nan(grads, [node]))
        start = f"The gradient of {_called(victim)} would be NaN, so no .grad was changed"
        if victim not in self.sources or not np.isfinite(seed).all():
            return FloatingPointError(f"{start}: the gradient that the pass started from is not finite, or overflows.")
        if not restore(nodes):
            return FloatingPointError(f"{start}: {NO_VALUES}")
        node, share = self.sources[victim]
        if not all(np.isfinite(value).all() for value in (node.value, *node.args)):
            return FloatingPointError(f"{start}: {_origin(nodes, node)}")
        call = _call(node, ~np.isfinite(share))
        return FloatingPointError(f"{start}: the derivative of {call} is not finite. {_hint(node)}")


def _origin(nodes: Sequence[Node], start: Node) -> str:
    """Follow values that are not finite upstream from `start`, and say where they began."""
    suspects, first = {start}, start
    for node in reversed(nodes):
        if node in suspects and node.op is not None:
            first = node
            suspects.update(_bad_inputs(node))
    if first.op is None:
        return f"{_called(first)} holds {_show(first.value)}."
    call = _call(first, ~np.isfinite(first.value))
    if bad := _bad_inputs(first):
        return f"{call} was given NaN or infinity by {_called(bad[0])}. {GENERAL_HINT}"
    result = np.asarray(first.value)
    if np.isfinite(result).all():
        return "its .data has been changed."
    return f"{call} gave {result[~np.isfinite(result)][0]}. {_hint(first)}"


def _bad_inputs(node: Node) -> list[Node]:
    return [parent for parent, x in zip(node.parents, node.args) if not np.isfinite(x).all()]


def _call(node: Node, bad: Value) -> str:
    """The op with its input values: for an elementwise op, those at the first bad element."""
    assert node.op is not None
    args, place, shape = node.args[:4], "", node.value.shape
    if node.op.elementwise and np.ndim(bad) and np.shape(bad) == shape and bad.any():
        index = tuple(np.argwhere(bad)[0].tolist())
        args, place = tuple(np.broadcast_to(x, shape)[index] for x in args), f" at index {list(index)}"
    inside = f" in {' / '.join(node.path)}" if node.path else ""
    return f"{node.op.name}({', '.join(map(_show, args))}){place}{inside}"


def _show(value: Value) -> str:
    array = np.asarray(value)
    if array.size <= 8:
        return " ".join(np.array2string(array, precision=6, separator=", ").split()) if array.ndim else f"{value:g}"
    bad = np.argwhere(~np.isfinite(array))
    if len(bad):
        return f"array{array.shape} with {array[tuple(bad[0])]} at {bad[0].tolist()}"
    return f"array{array.shape} from {array.min():g} to {array.max():g}"


def _called(node: Node) -> str:
    if is_bare(node):
        return "a constant (the data?)"
    return node.name or " ".join(node.path) or f"a leaf of shape {node.value.shape}"


def _hint(node: Node) -> str:
    return (node.op and node.op.hint) or GENERAL_HINT
