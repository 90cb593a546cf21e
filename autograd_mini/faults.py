"""Notice NaN in a backward pass, and name the op that it came from."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from . import backward, ops, unused
from .tensor import Tensor
from .values import Abstract, Value, violated

HINTS = {
    "exp": "exp overflowed. For 1 / (1 + exp(-x)) use ag.sigmoid; see also ag.softplus and ag.logsumexp.",
    "log": "log needs a positive input.",
    "sqrt": "sqrt needs an input of 0 or more, and its slope at 0 is infinite. For a length, use ag.norm.",
    "power": "A fractional power needs a base of 0 or more, and its slope at 0 may be infinite.",
    "divide": "Is the denominator 0?",
    "reciprocal": "Is the input 0?",
    "log2": "log2 needs a positive input.",
    "log10": "log10 needs a positive input.",
    "log1p": "log1p needs an input above −1.",
    "arcsin": "arcsin needs an input from −1 to 1, and its slope at either end is infinite.",
    "arccos": "arccos needs an input from −1 to 1, and its slope at either end is infinite.",
    "arctanh": "arctanh needs an input between −1 and 1.",
    "arccosh": "arccosh needs an input of 1 or more, and its slope at 1 is infinite.",
    "softmax": "Is every logit of a row −inf, or one of them +inf?",
}
GENERAL_HINT = "Look for bad values in the data, or lower the learning rate."


def has_nan(grads: dict[Tensor, Value], wanted: Container[Tensor] | None, only: Sequence[Tensor] | None = None) -> bool:
    """Whether a gradient that the caller will see has NaN."""
    if only is not None:
        grads = {x: grads[x] for x in only if x in grads}
    return any(_any_nan(g) for x, g in grads.items() if x._op is None or wanted is not None)


def _any_nan(g: Value) -> bool:
    """argmax points at a NaN if there is one, and is the quickest pass that NumPy has."""
    return math.isnan(g.item(g.argmax()) if g.size > 1 else g.item() if g.size else 0)


def accumulated(x: Tensor, so_far: Value, g: Value) -> Value:
    """The sum of a leaf's gradients from two passes, unless it has NaN."""
    total = so_far + g
    if _any_nan(total):
        raise FloatingPointError(
            f"The gradient of {_called(x)} would be NaN, so no .grad was changed: it already holds "
            f"{_show(so_far)}, and this pass adds {_show(g)}. Reset it between passes."
        )
    return total


def check_result(nodes: list[Tensor], output: Tensor) -> None:
    """Raise unless the result is finite."""
    value = output._value
    if not value.shape and not isinstance(value, Abstract) and math.isfinite(value):
        return
    if violated(~np.isfinite(value)):
        raise FloatingPointError(f"The result is not finite, so it has no gradient: {_origin(nodes, output)}")


def blame_gradient(nodes: list[Tensor], output: Tensor, seed: Value) -> FloatingPointError:
    """Run the pass again, to find the first op whose rule gave what turned into a leaf's NaN."""
    careful = unused.careful(None, on_tape=False)
    source: dict[Tensor, tuple[Tensor, Value]] = {}

    def pull(node: Tensor, g: Value) -> backward.Shares:
        shares = careful(node, g)
        for x, share in shares:
            share = share.dense() if type(share) is ops.Scattered else share
            if not np.isfinite(share).all():
                source.setdefault(x, source.get(node, (node, share)))
        return shares

    with np.errstate(all="ignore"):
        grads = backward.sweep(nodes, output, seed, pull)
    victim = next(x for x, g in grads.items() if x._op is None and np.isnan(g).any())
    start = f"The gradient of {_called(victim)} would be NaN, so no .grad was changed"
    if victim not in source or not np.isfinite(seed).all():
        return FloatingPointError(f"{start}: the gradient that the pass started from is not finite, or overflows.")
    node, share = source[victim]
    if not all(np.isfinite(value).all() for value in (node._value, *node._args)):
        return FloatingPointError(f"{start}: {_origin(nodes, node)}")
    call = _call(node, ~np.isfinite(share))
    return FloatingPointError(f"{start}: the derivative of {call} is not finite. {_hint(node)}")


def _origin(nodes: list[Tensor], start: Tensor) -> str:
    """Follow values that are not finite upstream from `start`, and say where they began."""
    suspects, first = {start}, start
    for node in reversed(nodes):
        if node in suspects:
            first = node
            suspects.update(x for x in _bad_inputs(node) if isinstance(x, Tensor))
    if first._op is None:
        return f"{_called(first)} holds {_show(first._value)}."
    call = _call(first, ~np.isfinite(first._value))
    if bad := _bad_inputs(first):
        return f"{call} was given NaN or infinity by {_called(bad[0])}. {GENERAL_HINT}"
    result = np.asarray(first._value)
    return f"{call} gave {result[~np.isfinite(result)][0]}. {_hint(first)}"


def _bad_inputs(node: Tensor) -> list[Any]:
    return [x for x, arg in zip(node._inputs, node._args) if not np.isfinite(arg).all()]


def _call(node: Tensor, bad: Value) -> str:
    """The op with its input values: for an elementwise op, those at the first bad element."""
    assert node._op is not None
    args, place = node._args[:4], ""
    if node._op.elementwise and np.ndim(bad) and np.shape(bad) == node.shape and bad.any():
        index = tuple(np.argwhere(bad)[0].tolist())
        args, place = tuple(np.broadcast_to(x, node.shape)[index] for x in args), f" at index {list(index)}"
    inside = f" in {' / '.join(node.path)}" if node.path else ""
    return f"{node.op}({', '.join(map(_show, args))}){place}{inside}"


def _show(value: Value) -> str:
    array = np.asarray(value)
    if array.size <= 8:
        return " ".join(np.array2string(array, precision=6, separator=", ").split()) if array.ndim else f"{value:g}"
    bad = np.argwhere(~np.isfinite(array))
    if len(bad):
        return f"array{array.shape} with {array[tuple(bad[0])]} at {bad[0].tolist()}"
    return f"array{array.shape} from {array.min():g} to {array.max():g}"


def _called(x: Any) -> str:
    if not isinstance(x, Tensor):
        return "a constant (the data?)"
    return x.name or " ".join(x.path) or f"a leaf of shape {x.shape}"


def _hint(node: Tensor) -> str:
    return HINTS.get(str(node.op), GENERAL_HINT)
