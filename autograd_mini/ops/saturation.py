"""A probability remembers its logits, so that its log is exact where the probability itself is not.

    −log(1 − sigmoid(u))   at u = 40

is 40, but sigmoid(u) has been rounded to 1. So the result of `sigmoid` or `softmax` carries a recipe for
its own log, which `1 − y`, indexing and reshaping pass on. `log` uses it where precision has been lost.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import backward
from ..tape import Op, apply
from ..tensor import Tensor, leaf, local, value_of
from ..values import Abstract, Value, possibly

# Below SMALL, 1 / y² overflows. Within NEAR of 1, too few digits of 1 − y are left.
SMALL = {4: 1e-15, 8: 1e-120}
NEAR = {4: 2.0**-7, 8: 2.0**-16}
MOST_MOVES = 100  # So that `y = y[::-1]` in a loop under no_grad does not grow for ever.


class Logits(NamedTuple):
    log: Callable[[bool], Tensor]  # log y, or if given True, log(1 − y)
    has_complement: bool  # whether it can be given True
    subtracted: bool = False  # whether y came from 1 − something, and so is inexact when small
    moves: int = 0

    def lost(self, y: Tensor) -> Value:
        """Which elements of y cannot be trusted to give their own log."""
        value, size = value_of(y), y.dtype.itemsize
        return (value < (NEAR if self.subtracted else SMALL)[size]) | (value > 1 - NEAR[size])


def logits_of(x: Any) -> Logits | None:
    """What `x` remembers, unless its `.data` has been changed since."""
    if not isinstance(x, Tensor):
        return None
    x = local(x)
    return x._logits if x._logits is not None and x._read() is x._value else None


def is_probability(x: Any) -> bool:
    """Whether `x` is a result of `sigmoid` or `softmax`, perhaps indexed, reshaped or taken from 1."""
    return logits_of(x) is not None


def is_saturated(x: Any) -> bool:
    """Whether log x or log(1 − x) may need the logits: a fused op on `x` should then use `ag.log`."""
    logits = logits_of(x)
    return logits is not None and possibly(logits._replace(subtracted=logits.has_complement).lost(x))


def remembering(log: Callable[..., Value], has_complement: bool) -> Callable[..., None]:
    """For an op that turns logits u into probabilities: `log(u, complement, **options)` is their log."""

    def remember(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: dict[str, Any]) -> None:
        u, value = inputs[0] if y._requires_grad else None, args[0]

        def exact(complement: bool) -> Any:
            logits = leaf(value, requires_grad=False) if u is None else backward.as_it_was(u, value)
            return log(logits, complement, **options)

        y._logits = Logits(exact, has_complement)

    return remember


def remember_complement(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: object) -> None:
    """Pass the logits through 1 − p."""
    if isinstance(inputs[0], Tensor) or (old := logits_of(inputs[1])) is None:
        return
    if isinstance(args[0], Abstract) or not np.all(args[0] == 1) or y.shape != inputs[1].shape:
        return
    if old.has_complement and old.moves < MOST_MOVES:
        y._logits = Logits(lambda complement: old.log(not complement), True, True, old.moves + 1)


def moving(op: Op) -> Op:
    """Make an op that only rearranges the elements of its inputs pass their logits on."""

    def remember(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: dict[str, Any]) -> None:
        olds = []
        for x in inputs:
            if (old := logits_of(x)) is None or old.moves >= MOST_MOVES:
                return
            olds.append(old)
        y._logits = Logits(
            lambda complement: apply(op, tuple(old.log(complement) for old in olds), dict(options)),
            all(old.has_complement for old in olds),
            any(old.subtracted for old in olds),
            1 + max(old.moves for old in olds),
        )

    op.remember = remember
    return op
