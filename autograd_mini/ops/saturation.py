"""A probability remembers its logits, so that its log is exact where the probability itself is not.

    −log(1 − sigmoid(u))   at u = 40

is 40, but sigmoid(u) has been rounded to 1. So the result of `sigmoid` or `softmax` carries a recipe for
its own log, which `1 − y`, indexing and reshaping pass on. `log` uses it where precision has been lost.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import backward, ops
from ..context import mode
from ..tape import RELEASED, Op, apply
from ..tensor import Tensor, holds_tensors, is_recorded, leaf, local, value_of
from ..values import Abstract, Value, possibly

# By the size of a float. Below SMALL, 1 / y² overflows. Within NEAR of 1, too few digits of 1 − y are left.
SMALL = {4: 1e-15, 8: 1e-120}
NEAR = {4: 2.0**-7, 8: 2.0**-16}
MOST_MOVES = 100  # So that `y = y[::-1]` in a loop under no_grad does not grow for ever.


class Logits(NamedTuple):
    log: Callable[[bool], Tensor]  # log y, or if given True, log(1 − y)
    size: int  # the bytes in the narrowest float that y has been
    subtracted: bool = False  # whether y came from 1 − something, and so is inexact when small
    moves: int = 0
    negated: bool = False  # whether the tensor holds −y, on its way to log1p

    def lost(self, y: Tensor, complement: bool = False) -> Value:
        """Which elements of y cannot be trusted to give their own log, or with `complement` that of 1 − y."""
        value, low, high = (
            value_of(y),
            (NEAR if self.subtracted or complement else SMALL)[self.size],
            1 - NEAR[self.size],
        )
        return False if surely_between(value, low, high) else (value < low) | (value > high)


class Recipe:
    """Computes each log once, or the sum of log y[i] over n elements would take n² steps."""

    __slots__ = ("compute", "results")

    def __init__(self, compute: Callable[[bool], Tensor]) -> None:
        self.compute = compute
        self.results: dict[bool, tuple[object, Tensor]] = {}

    def __call__(self, complement: bool) -> Tensor:
        setting = mode.get()[:2]  # What was made under no_grad, or for another trace, will not do.
        made_in, result = self.results.get(complement, (None, None))
        if result is None or made_in != setting or result._op is RELEASED:
            result = self.compute(complement)
            self.results[complement] = setting, result
        return result


def logits_of(x: Any, negated: bool = False) -> Logits | None:
    """What `x` remembers, unless its `.data` has been changed since."""
    if not isinstance(x, Tensor) or x._logits is None:
        return None
    t = local(x)
    if t._read() is not t._value or t._logits is None:
        return None
    if not isinstance(t._logits, Logits):
        t._logits = t._logits(t.dtype.itemsize)
    return t._logits if t._logits.negated == negated else None


def surely_between(x: Any, low: float, high: float) -> bool:
    """Whether low < x < high for every element, so that a formula can skip its guards. Under `jit`, no.

    >>> surely_between(np.array([0.2, 1.0]), 0, 1)
    False
    """
    if isinstance(x, Tensor):
        x = value_of(x)
    # argmin and argmax find any NaN, and on a small array they take a quarter of the time of min and max.
    return type(x) is np.ndarray and x.size > 0 and low < x.item(x.argmin()) and x.item(x.argmax()) < high


def is_probability(x: Any) -> bool:
    """Whether `x` is a result of `sigmoid` or `softmax`, perhaps indexed, reshaped or taken from 1."""
    return logits_of(x) is not None


def is_saturated(x: Any, complement: bool = True) -> bool:
    """Whether log x may need the logits, or with `complement` log(1 − x): a fused op should then use `ag.log`."""
    logits = logits_of(x)
    return logits is not None and possibly(logits.lost(x, complement))


def remembering(log: Callable[..., Value]) -> Callable[..., None]:
    """For an op that turns logits u into probabilities: `log(u, complement, **options)` is their log."""

    def recall(u: Any, value: Value, options: dict[str, Any], size: int) -> Logits:
        def exact(complement: bool) -> Any:
            logits = leaf(value, requires_grad=False) if u is None else backward.as_it_was(u, value)
            return log(logits, complement, **options)

        return Logits(Recipe(exact), size)

    def remember(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: dict[str, Any]) -> None:
        # Most sigmoids are hidden units, whose log nobody will take. So the recipe is made only on demand.
        y._logits = partial(recall, inputs[0] if y._requires_grad else None, args[0], options)

    return remember


def remember_complement(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: object) -> None:
    """Pass the logits through 1 − p."""
    if (old := logits_of(inputs[1])) is not None:
        _complement(y, old, inputs[1], inputs[0])


def remember_sum(y: Tensor, a: Any, b: Any) -> Tensor:
    """Pass the logits through −p + 1. Only the operators call this, so that other additions pay nothing."""
    for negative, one in ((a, b), (b, a)):
        if getattr(negative, "_logits", None) and (old := logits_of(negative, negated=True)) is not None:
            _complement(y, old, negative, one)
    return y


def _complement(y: Tensor, old: Logits, p: Tensor, one: Any) -> None:
    if is_recorded(one) or holds_tensors(value := value_of(one)) or isinstance(value, Abstract):
        return
    if np.all(np.equal(value, 1)) and y.shape == p.shape and old.moves < MOST_MOVES:
        on_tape = y._requires_grad
        y._logits = Logits(lambda complement: _seen(old, on_tape, not complement), old.size, True, old.moves + 1)


def remember_negative(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: object) -> None:
    """Pass the logits through −p, for log1p."""
    if (old := logits_of(inputs[0])) is not None:
        on_tape = y._requires_grad
        y._logits = old._replace(log=lambda complement: _seen(old, on_tape, complement), negated=True)


def remember_choice(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: object) -> None:
    """Pass the logits through where(condition, p, q), as in where(label, p, 1 − p)."""
    if logits_of(inputs[1]) is not None:
        condition = args[0] != 0
        _pass_on(y, inputs[1:], lambda logs: ops.where(condition, *logs))


def moving(op: Op) -> Op:
    """Make an op that only rearranges the elements of its inputs pass their logits on."""

    def remember(y: Tensor, inputs: tuple[Any, ...], args: list[Value], options: dict[str, Any]) -> None:
        if logits_of(inputs[0]) is not None:
            _pass_on(y, inputs, lambda logs: apply(op, logs, options))

    op.remember = remember
    return op


def _pass_on(y: Tensor, inputs: tuple[Any, ...], move: Callable[[tuple[Tensor, ...]], Any]) -> None:
    """If all of these inputs remember their logs, those of y are the same logs, moved as y was."""
    olds, on_tape = [], y._requires_grad
    for x in inputs:
        if (old := logits_of(x)) is None or old.moves >= MOST_MOVES:
            return
        olds.append(old)
    y._logits = Logits(
        Recipe(lambda complement: move(tuple(_seen(old, on_tape, complement) for old in olds))),
        min(y._value.dtype.itemsize, *(old.size for old in olds)),
        any(old.subtracted for old in olds),
        1 + max(old.moves for old in olds),
    )


def _seen(old: Logits, on_tape: bool, complement: bool) -> Tensor:
    """The log of an op's input. If the op ran under no_grad, no gradient may flow back past it."""
    log = old.log(complement)
    return log if on_tape else log.detach()
