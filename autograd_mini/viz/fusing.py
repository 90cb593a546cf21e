"""Show the log of a saturated probability as one step from its logits.

On the tape it has two branches, the probability and a recipe that goes round it: see ops/saturation.py. Neither
alone obeys the textbook's rule, but together they are the function that the user wrote.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops, unused
from ..backward import sweep
from ..tape import record_of
from ..tensor import Tensor
from ..values import Value
from . import formulas
from .formulas import Fused
from .symbols import Symbol, named, symbol

BASES = {"log": None, "log1p": None, "log2": 2, "log10": 10}
SQUASHES = ("sigmoid", "softmax")
LONGEST = 12  # How many ops of a probability are written out.
NOTATIONS = {
    "cross_entropy": "−Σ {1} log {0}/{n}",
    "binary_cross_entropy": "−Σ [{1} log {0} + (1 − {1}) log(1 − {0})]/{n}",
}
Spell = Callable[[Any], Symbol]  # The formula of something inside the step, in terms of the step's inputs.


def is_saturated_log(x: Any) -> bool:
    return _op(x) in BASES and len(x._inputs) == 3 and not x._op.foreign and _op(x._inputs[0]) is not None


def fused_log(log: Tensor) -> Tensor:
    y, base = log._inputs[0], BASES[str(log.op)]

    def write(spell: Spell) -> Symbol:
        if log.op == "log1p":
            return Symbol("notation", log._value, spell(y), text="log(1 + {0})")
        return Symbol("call", log._value, spell(y), text=str(log.op))

    def rule(g: Symbol, spell: Spell) -> Value:
        g = g if base is None else g / np.log(symbol(base))
        moved, squash, complement = _moved_back(g, y, spell)
        u = spell(squash._inputs[0])
        if squash.op == "sigmoid":
            return -(moved * ops.sigmoid(u)) if complement else moved * ops.sigmoid(-u)
        axis = (squash._options or {})["axis"]
        softmax = Symbol("same", np.exp(ops.log_softmax(u.value, axis)), spell(squash))  # Rounded as in the engine.
        return moved - softmax * (g if not g.ndim and u.ndim == 1 else moved.sum(axis, keepdims=True))

    return _fused(log, y, None, str(log.op), write, rule)


def fused_loss(total: Tensor, is_free: Callable[[Tensor], bool]) -> Tensor:
    """One step for a saturated cross-entropy, recorded as Σ(−(d·log y + (1 − d)·log(1 − y))/n). Other sums stay."""

    def inputs(x: Any, op: str) -> tuple[Any, ...]:
        return x._inputs if _op(x) == op and is_free(x) else ()

    def term(x: Any) -> tuple[Any, Tensor] | None:
        """The d and the log of d·log y, which has a guard against 0·∞."""
        d, log, *otherwise = inputs(x, "multiply") or inputs(x, "where") or (None, None)
        if not isinstance(d, np.ndarray | np.generic) or not all(_is(x, 0) and d.dtype == bool for x in otherwise):
            return None
        if (guard := inputs(log, "where")) and _is(guard[1], 0) and not np.any(np.logical_and(log._args[0], d)):
            log = guard[2]
        return (d, log) if inputs(log, "log") else None

    negated, n = inputs(total._inputs[0], "divide") or (None, None)
    (terms,) = inputs(negated, "negative") or (None,)
    parts = [term(x) for x in inputs(terms, "add") or (terms,)]
    found = [part for part in parts if part is not None]
    if type(n) is not int or len(found) < len(parts) or not any(is_saturated_log(log) for _, log in found):
        return total
    d, y = found[0][0], found[0][1]._inputs[0]
    for rest, log in found[1:]:
        one, other = inputs(log._inputs[0], "subtract") or (None, None)
        if other is not y or not _is(one, 1) or not np.array_equal(rest, 1 - d):
            return total
    name = "binary_cross_entropy" if found[1:] else "cross_entropy"

    def write(spell: Spell) -> Symbol:
        return Symbol("notation", total._value, spell(y), spell(d), text=NOTATIONS[name], n=n)

    def rule(g: Symbol, spell: Spell) -> Symbol:
        g = g.reshape(g.shape + (1,) * (y.ndim - g.ndim)) if g.ndim else g
        return _moved_back(g * (spell(y) - spell(d)) / n, y, spell)[0]

    return _fused(total, y, d, name, write, rule)


def _fused(
    end: Tensor,
    y: Tensor,
    target: Value,
    name: str,
    write: Callable[[Spell], Symbol],
    rule: Callable[[Symbol, Spell], Symbol],
) -> Tensor:
    """A record for all that lies between the logits of the probability `y` and `end`. Its rule replays that."""
    written = _behind(y, lambda node, x: node.op not in SQUASHES)
    logits = {x for node in written if node.op in SQUASHES for x in node._inputs}
    hidden = _behind(end, lambda node, x: x not in logits)
    inside = set(map(id, written)) - set(map(id, logits))
    given = {
        id(x): (x, value)
        for node in written
        for x, value in zip(node._inputs, node._args)
        if id(x) not in inside and (isinstance(x, Tensor) or np.ndim(value))
    } | {
        id(x): (x, value) for node in hidden for x, value in zip(node._inputs, node._args) if x is target and np.ndim(x)
    }
    inputs, values = zip(*given.values())

    def speller(symbols: tuple[Symbol, ...]) -> Spell:
        known = dict(zip(given, symbols))

        def spell(x: Any) -> Symbol:
            if id(x) in known:
                return known[id(x)]
            if id(x) in inside and len(inside) > LONGEST:
                return named("…", x._value)
            return formulas.forward(x, list(map(spell, x._inputs))) if id(x) in inside else symbol(x)

        return spell

    def shares(g: Value, out: Value, *values: Value) -> list[Value]:
        grads = sweep(hidden, end, g, unused.careful(None, on_tape=False))
        return [grads.get(x, 0.0) if isinstance(x, Tensor) else None for x in inputs]

    op = Fused(
        lambda *symbols: write(speller(symbols)),
        shares,
        name=name,
        variadic=True,
        formula=lambda g, out, *symbols: [rule(g, speller(symbols))] * len(inputs),
    )
    op.elementwise = end.shape == values[0].shape and all(node._op and node._op.elementwise for node in hidden)
    op.bypassed = hidden[:-1]
    return record_of(op, inputs, values, None, end._value, end.path)


def _behind(end: Tensor, follows: Callable[[Tensor, Tensor], bool]) -> list[Tensor]:
    """`end` and the records behind it, in order, as far back as `follows(record, its input)` allows."""
    found, waiting = {end}, [end] * (end._op is not None)
    while waiting:
        node = waiting.pop()
        new = {x for x in node._inputs if _op(x) and x not in found and follows(node, x)}
        found |= new
        waiting += new
    return sorted(found, key=lambda node: node._order)


def _moved_back(g: Symbol, y: Tensor, spell: Spell) -> tuple[Symbol, Tensor, bool]:
    """Undo the indexing and reshaping since the sigmoid or softmax. Also that record, and whether y is 1 minus it."""
    complement = False
    while y.op not in SQUASHES:
        (x,) = filter(_op, y._inputs)  # With several there is no short formula, and none is shown.
        assert y._op is not None
        if not y._op.elementwise:
            move: Any = y._op.rules[0]
            g = formulas.fitted_symbol(move(g, spell(y), spell(x), **(y._options or {})), x._value)
        y, complement = x, complement != (y.op in ("subtract", "negative"))
    return g, y, complement


def _is(x: Any, number: float) -> bool:
    return isinstance(x, int | float) and x == number


def _op(x: Any) -> str | None:
    return x.op if isinstance(x, Tensor) else None
