"""The formulas of one record, found by running its op's own functions on symbols."""

from typing import Any

import numpy as np

from ..core import Node, Value, runner, unbroadcast
from ..ops.primitives.indexing import take_elements
from ..tensor.context import setting
from .numbers import Row
from .printing import Formula, printed
from .symbols import Symbol, aligned, call, index_text, is_line, run_on_symbols, symbol, turned

LONGEST = 60  # Characters. Past this, a plain ∂out/∂in says more.


def forward(node: Node, inputs: list[Symbol]) -> Symbol:
    """How `node` was made from its inputs. The op's `style` decides:

    - "operator": as it was written, so x·1 stays x·1.
    - "spelt out": as what its forward function does, so `linear` reads x Wᵀ + b.
    - "call": by its notation or its name.
    - "silent": the same, though it is left out of a rule. It changes only a shape, a dtype or a choice.
    """
    op = node.op
    assert op is not None
    if op is take_elements:
        return Symbol("index", node.value, *inputs, text=index_text(node.options["index"]))
    if op.style == "operator":
        return Symbol(op.name, node.value, *aligned(node.value, inputs))
    if op.style == "spelt out":
        with setting(runner, run_on_symbols):
            result = symbol(op.forward(*inputs, **node.options))
        return turned(result, across=False) if result.ndim == 1 else result
    return call(op, node.value, inputs, node.options)


def backward(node: Node, i: int, g: Symbol, out: Symbol, inputs: list[Symbol], share: Value | float) -> Formula | None:
    """`rule_for`, printed."""
    rule = rule_for(node, i, g, out, inputs, share)
    return None if rule is None else printed(rule)


def rule_for(node: Node, i: int, g: Symbol, out: Symbol, inputs: list[Symbol], share: Value | float) -> Symbol | None:
    """The rule for input `i`, or None if it cannot be printed or does not give `share`, the engine's numbers.

    A simpler formula differs from the guarded rule at a tie, say. Then the rule itself is tried.
    """
    op = node.op
    assert op is not None
    for rules in (op.formulas, op.rules):
        try:
            rule = rules[0 if op.variadic else i]
            if rule is None:
                continue
            with setting(runner, run_on_symbols):
                result = rule(g, out, *inputs, **node.options)
            result = unbroadcast_symbol(result[i] if op.variadic else result, node.args[i])
            if result.size > 1 and is_line(result.shape):
                result = turned(result, isinstance(share, Row) or (result.ndim == 2 and result.shape[1] > 1))
            room = LONGEST + sum(len(x.core.text) for x in inputs[:4])
            if len(printed(result).text) <= room and _agree(result.value, share):
                return result
        except Exception:  # A user's rule may do anything at all with what it takes for an array.
            continue
    return None


def unbroadcast_symbol(result: object, like: Value) -> Symbol:
    """A rule's result, with the sum that undoes broadcasting."""
    s: Any = symbol(result)
    if not s.ndim:
        s = Symbol("same", np.broadcast_to(s.value, np.shape(like)), s)
    return symbol(unbroadcast(s.astype(like.dtype), like))


def _agree(shown: Value, share: Value | float) -> bool:
    finite = np.abs(share)[np.isfinite(share)]  # type: ignore[call-overload]
    slack = 1e-4 * float(finite.max(initial=0.0))
    return bool(np.allclose(shown, share, rtol=1e-4, atol=slack, equal_nan=True))
