"""The formulas of one record, found by running its op's own functions on symbols."""

from __future__ import annotations

import numpy as np

from .. import ops
from ..backward import fitted
from ..tape import Op
from ..tensor import Tensor
from ..values import Value
from .printing import Formula, printed
from .symbols import SPELT_OUT, Symbol, call, index_text, is_plain, symbol

LONGEST = 60  # Characters. Past this, a plain ∂out/∂in says more.


class Fused(Op):
    """Several records shown as one step, with no card for those `bypassed`. Its `forward` takes only symbols."""

    bypassed: list[Tensor]


def forward(node: Tensor, inputs: list[Symbol]) -> Symbol:
    """How `node` was made from its inputs."""
    op, options = node._op, node._options or {}
    assert op is not None
    if isinstance(op, Fused):
        return symbol(op.forward(*inputs))
    # What only changes a shape or a dtype is silent in a rule, but on a card it is the whole story.
    if op.notation is None and op.name in SPELT_OUT - {"reshape", "broadcast_to", "astype", "where"}:
        if op.name == "index":
            return Symbol("index", node._value, *inputs, text=index_text(options["index"]))
        if op.name in ("add", "subtract", "multiply", "divide", "power") and len(inputs) == 2:
            return Symbol(op.name, node._value, *inputs)  # As it was written: x·1 stays x·1.
        try:
            return symbol(op.forward(*inputs, **options))
        except (TypeError, ValueError, AttributeError):  # A user's op may have taken one of our names.
            pass
    return call(op, node._value, inputs, options)


def backward(node: Tensor, i: int, g: Symbol, out: Symbol, inputs: list[Symbol], share: Value) -> Formula | None:
    """The rule for input `i`, or None if it cannot be printed or does not give `share`, the engine's numbers.

    A simpler formula differs from the guarded rule at a tie, say. Then the rule itself is tried.
    """
    op, options = node._op, node._options or {}
    assert op is not None
    for rules in (op.formulas,) if isinstance(op, Fused) else (op.formulas, op.rules):
        try:
            rule = rules[0 if op.variadic else i]
            if rule is None:
                continue
            result = rule(g, out, *inputs, **options)
            result = fitted_symbol(result[i] if op.variadic else result, node._args[i])
            formula = printed(result)
            if len(formula.text) <= LONGEST + sum(len(x.text) for x in inputs[:4]) and _agree(result.value, share):
                return formula
        except Exception:  # A user's rule may do anything at all with what it takes for an array.
            continue
    return None


def fitted_symbol(result: Value, like: Value) -> Symbol:
    """A rule's result, with the sum that undoes broadcasting."""
    if type(result) is ops.Scattered:
        (part,), (index,) = result.parts, result.indices
        value = ops.Scattered(np.asarray(symbol(part).value), index, result.shape).dense()
        if is_plain(index) and np.size(value) == symbol(part).size:
            return Symbol("same", value, symbol(part))
        return Symbol("notation", value, symbol(part), text=f"{{0}} at [{index_text(index)}]")
    s = symbol(result)
    if not s.ndim:
        s = Symbol("same", np.broadcast_to(s.value, np.shape(like)), s)
    return symbol(fitted(s.astype(like.dtype), like, "formula"))


def _agree(shown: Value, share: Value) -> bool:
    finite = np.abs(share)[np.isfinite(share)]
    slack = 1e-4 * float(finite.max(initial=0.0))
    return bool(np.allclose(shown, share, rtol=1e-4, atol=slack, equal_nan=True))
