"""The log of a probability, taken from its logits where the probability itself has lost its digits.

    log(1 − sigmoid(u))   at u = 40

is −40, but sigmoid(u) has been rounded to 1. So `log` looks at the record of its input. If that leads back to a
sigmoid or a softmax, through nothing but `1 − y`, indexing and the like, the log is worked out from u. This file
is the forward pass of that, and safety/saturation.py is the backward pass.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..core import Node, Op, Options, Value, runner
from .values import Abstract, Condition, Variable, possibly, surely_between

# By the size of a float. Below SMALL, 1 / y² overflows. Within NEAR of 1, too few digits of 1 − y are left.
SMALL = {4: 1e-15, 8: 1e-120}
NEAR = {4: 2.0**-7, 8: 2.0**-16}
MOST_STEPS = 100  # So that `y = y[::-1]` in a loop under no_grad does not grow for ever.


class Squash(NamedTuple):
    """The trait of an op that turns logits u into probabilities p."""

    log: Callable[..., Value]  # log(u, complement, **options) is log p, or with `complement` log(1 − p).
    rule: Callable[..., Value]  # rule(g, u, complement, **options) is ∂E/∂u, where g is the gradient of that log.
    formula: Callable[..., Value]  # formula(g, g before any indexing, p, u, complement, **options): the same, to print.


class Logarithm(NamedTuple):
    """The trait of an op that gives ln(shift + x) / divisor."""

    divisor: float = 1.0
    shift: float = 0.0
    saturated: bool = False  # Whether it took its value from the logits. Its option `exact` then says how.


@dataclass(eq=False)
class Probability:
    """How a value comes from a probability p. It is `ends[0]` where p is 0, `ends[1]` where p is 1, and linear."""

    op: Op
    args: tuple[Value, ...]
    options: Options
    size: int  # The bytes in the narrowest float that it has been.
    sources: dict[int, Probability] = field(default_factory=dict)  # By their places among the inputs.
    ends: tuple[float, float] = (0.0, 1.0)
    flipped: bool = False  # Whether p is 1 minus that of its source.
    subtracted: bool = False  # Whether it has been a difference, and so is inexact when small.
    steps: int = 0
    logs: dict[bool, Value] = field(default_factory=dict)  # Or n logs of single elements would take n² steps.

    def log(self, complement: bool) -> Value:
        """log p, or with `complement` log(1 − p)."""
        if complement not in self.logs:
            logs = {i: source.log(complement != self.flipped) for i, source in self.sources.items()}
            if self.op.squash:
                log = self.op.squash.log(self.args[0], complement, **self.options)
            elif self.op.moving:
                log = runner.get()(self.op, tuple(logs.get(i, x) for i, x in enumerate(self.args)), self.options)
            else:
                (log,) = logs.values()
            self.logs[complement] = log
        return self.logs[complement]

    def has_lost_digits(self, p: Value, complement: bool = False) -> Condition:
        """Which elements of p cannot be trusted to give their own log, or with `complement` that of 1 − p."""
        low, high = (NEAR if self.subtracted or complement else SMALL)[self.size], 1 - NEAR[self.size]
        return False if surely_between(p, low, high) else (p < low) | (p > high)


_found: WeakKeyDictionary[Node, Probability | None] = WeakKeyDictionary()


def probability_of(node: Node, steps: int = 0) -> Probability | None:
    """What the record of `node` shows it to be, if it is a probability or a linear function of one."""
    record = node.parents[0] if node.op is None and node.parents else node
    op = record.op
    if op is None or not may_give_probability(op) or steps > MOST_STEPS:
        return None
    if record in _found:
        return _found[record]
    if op.squash:
        found: Probability | None = Probability(op, record.args, record.options, record.value.dtype.itemsize)
    else:
        found = _moved(record, op, steps) if op.moving else _rescaled(record, op, steps)
    if found is not None and found.steps > MOST_STEPS:
        found = None
    if found is not None or op.variadic:
        _found[record] = found
    return found


def may_give_probability(op: Op) -> bool:
    return bool(op.squash or op.moving or (op.elementwise and (op.additive or op.scaling)))


def _moved(node: Node, op: Op, steps: int) -> Probability | None:
    """Indexing, reshaping, joining or choosing among probabilities."""
    sources = {}
    for i, parent in enumerate(node.parents):
        if op.variadic or op.rules[i] is not None:
            if (source := probability_of(parent, steps + 1)) is None:
                return None
            sources[i] = source
    ends = {source.ends for source in sources.values()}
    return _following(node, op, sources, *ends) if len(ends) == 1 else None


def _rescaled(node: Node, op: Op, steps: int) -> Probability | None:
    """Arithmetic between a probability and one constant number."""
    for i in op.scaling or range(len(node.parents)):
        others = [k for k in range(len(node.parents)) if k != i]
        if any(node.parents[k].requires_grad for k in others) or np.shape(node.args[i]) != node.value.shape:
            continue
        if (source := probability_of(node.parents[i], steps + 1)) is None:
            continue
        numbers = {k: _one_number(node.args[k]) for k in others}
        if None in numbers.values():
            return None
        with np.errstate(all="ignore"):
            args = [[np.float64(numbers.get(k, end)) for k in range(len(node.args))] for end in source.ends]
            start, end = (float(op.forward(*given, **node.options)) for given in args)
        if start == end or not np.isfinite([start, end]).all():
            return None
        found = _following(node, op, {i: source}, (end, start) if end == 0 else (start, end))
        found.flipped = end == 0
        found.subtracted |= start != 0
        return found
    return None


def _one_number(x: object) -> float | None:
    if isinstance(x, Abstract):
        return _one_number(x.value) if x.is_constant() else None
    array = np.asarray(x)
    is_uniform = array.dtype.kind in "biuf" and array.size and (array == array.flat[0]).all()
    return float(array.flat[0]) if is_uniform else None


def _following(node: Node, op: Op, sources: dict[int, Probability], ends: tuple[float, float]) -> Probability:
    return Probability(
        op,
        # The values of the sources are not needed, since it is their logs that move.
        tuple(np.empty(0) if i in sources else x for i, x in enumerate(node.args)),
        node.options,
        min(node.value.dtype.itemsize, *(source.size for source in sources.values())),
        sources,
        ends,
        subtracted=any(source.subtracted for source in sources.values()),
        steps=1 + max(source.steps for source in sources.values()),
    )


def keep_record(constant: Node, op: Op, parents: tuple[Node, ...], args: tuple[Value, ...], options: Options) -> None:
    """An op that was not recorded, as under `no_grad`, still leaves its record if its result is a probability."""
    if op.squash:
        constant.parents = (Node(constant.value, op, (), args, options, (), False),)
        return
    for parent in parents:
        if parent.parents:
            break
    else:
        return
    if may_give_probability(op):
        record = Node(constant.value, op, parents, args, options, requires_grad=False)
        if found := probability_of(record):
            found.args = tuple(map(copy.copy, found.args))  # The user may change the condition of a `where`.
            record.parents = record.args = ()
            constant.parents = (record,)


def forget(node: Node) -> None:
    """The node's value has been changed, so its record no longer says what it is."""
    if node.op is None:
        node.parents = ()
    elif may_give_probability(node.op):
        _found[node] = None


def _probability_in(x: object) -> tuple[Probability, Value] | None:
    if not isinstance(x, Variable):
        return None
    x = x.current()
    found = probability_of(x.node)
    return (found, x.snapshot) if found is not None and found.ends == (0, 1) else None


def is_probability(x: object) -> bool:
    """Whether `x` is a result of `sigmoid` or `softmax`, perhaps indexed, reshaped or taken from 1."""
    return _probability_in(x) is not None


def is_saturated(x: object, complement: bool = True) -> bool:
    """Whether log x may need the logits, or with `complement` log(1 − x): a fused op should then use `ag.log`."""
    found = _probability_in(x)
    return found is not None and possibly(found[0].has_lost_digits(found[1], complement))


@dataclass(eq=False)
class ExactLog:
    """A logarithm's value, which is a constant plus log p or, with `complement`, log(1 − p), over its divisor."""

    value: Value
    probability: Probability
    complement: bool


def exact_log(x: object, kind: Logarithm) -> ExactLog | None:
    """The logarithm of `x` from its logits, if it has any and needs them."""
    if not isinstance(x, Variable) or (found := probability_of((x := x.current()).node)) is None:
        return None
    start, end = (kind.shift + end for end in found.ends)
    scale = start + end
    if min(start, end) != 0 or scale == 0:
        return None
    if kind.shift:  # log1p is accurate where its result is near 0.
        lost: Condition = x.snapshot < scale * NEAR[found.size] - kind.shift
    else:
        lost = found.has_lost_digits(x.snapshot if scale == 1 else x.snapshot / scale)
    if not possibly(lost):
        return None
    with np.errstate(all="ignore"):
        log = found.log(complement=end == 0).astype(x.snapshot.dtype)
    log = log if scale == 1 else log + float(np.log(scale))
    return ExactLog(log if kind.divisor == 1 else log / kind.divisor, found, end == 0)
