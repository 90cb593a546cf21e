"""What a traced call returns, and how that joins the caller's tape.

If the plain function's result would be on the tape, the trace goes on, into a backward pass from that result.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ... import core
from ...core import Op, Options
from ...ops.probabilities import Probability, probability_of
from ...ops.trees import leaves
from ...ops.values import is_recorded, violated
from ...safety.passes import BackwardPass
from ...tensor import Tensor
from ..errors import Replay, TooLong
from ..program import Node
from .trace import Trace
from .tracer import Tracer, concrete

MOST_ON_TAPE = 8  # Each has a backward program of its own.


class Derivative(NamedTuple):
    """A backward pass. Its `nodes` read the `seed`, and nodes of the forward program."""

    parents: list[Tensor]
    seed: Node
    nodes: list[Node]
    shares: list[Node]
    refusal: str = ""  # Why there is none. It is raised only if someone asks for the gradient.


class Step(NamedTuple):
    """`op(*args, **options)`, with a tensor in the place of `args[place]`."""

    op: Op
    args: tuple[Any, ...]
    place: int
    options: Options


class Result(NamedTuple):
    value: Any  # a tracer, or a constant
    is_tensor: bool = False
    name: str | None = None
    derivative: Derivative | None = None
    # A probability is made from its logits by the caller's own ops, so that `log` can go back to them.
    last_steps: tuple[Step, ...] = ()


def results_of(trace: Trace, returned: list[Any]) -> list[Result]:
    tensors = [x for x in returned if isinstance(x, Tensor)]
    if not trace.has_differentiated and sum(map(is_recorded, tensors)) > MOST_ON_TAPE:
        raise TooLong(f"it returns over {MOST_ON_TAPE} tensors that are on the tape. Stack them, or use no_grad.")
    return [
        _tensor(trace, x) if isinstance(x, Tensor) else Result(x.copy("K") if isinstance(x, Tracer) else x)
        for x in returned
    ]


def _tensor(trace: Trace, t: Tensor) -> Result:
    t = t.current()
    node, value, steps = t.node, t.snapshot, list[Step]()
    if trace.has_differentiated:
        return Result(trace.lift(value).copy("K"), True, t.name)
    if (probability := probability_of(node)) is not None:
        if (found := _steps_to(probability)) is None:
            violated(probability.has_lost_digits(value, complement=True))
        else:
            steps, value = found
            for step in reversed(steps if node.requires_grad else ()):
                node = node.parents[step.place]
    derivative = _derivative(trace, node, value) if is_recorded(t) else None
    return Result(trace.lift(value).copy("K"), True, t.name, derivative, tuple(steps))


def _steps_to(probability: Probability) -> tuple[list[Step], Any] | None:
    """The steps from the logits, and those. None if a step needs anything else that is traced."""
    steps = []
    while len(probability.sources) <= 1:
        place = min(probability.sources, default=0)
        others = tuple(None if i == place else x for i, x in enumerate(probability.args))
        if any(_is_traced(x) for x in leaves((others, probability.options))):
            break
        steps.append(Step(probability.op, concrete(others), place, concrete(probability.options)))
        if not probability.sources:
            return steps[::-1], probability.args[0]
        probability = probability.sources[place]
    return None


def _is_traced(x: object) -> bool:
    parts = (x.start, x.stop, x.step) if type(x) is slice else (x,)
    return any(isinstance(part, Tracer) and (part is not x or not part.is_constant()) for part in parts)


def _derivative(trace: Trace, output: core.Node, value: Any) -> Derivative | None:
    reached = set(core.history(output))
    outside: dict[core.Node, Tensor] = {
        stand_in.leaf: t for t, stand_in in trace.stand_ins.items() if stand_in.leaf in reached
    }
    if not outside:
        return None
    seed = trace.input(np.ones(value.shape, value.dtype)[()])
    trace.program.nodes.pop()
    with _apart(trace) as nodes:
        try:
            grads = BackwardPass(output).run(seed, outside)  # type: ignore[arg-type]
            shares = {outside[leaf]: trace.lift(g).node for leaf, g in grads.items()}
            refusal = ""
        except (Exception, Replay) as error:
            shares, refusal = {}, f"{type(error).__name__}: {error}"
    return Derivative(list(shares or outside.values()), seed.node, nodes, list(shares.values()), refusal)


@contextlib.contextmanager
def _apart(trace: Trace) -> Iterator[list[Node]]:
    """Keep the nodes of this block out of the forward program, and give them in a list of their own."""
    program, nodes = trace.program, list[Node]()
    mark, known, branches, refusal = len(program.nodes), dict(program.known), dict(trace.branches), trace.refusal
    yield nodes
    new = program.nodes[mark:]
    nodes += [node for node in new if node.op not in ("input", "const")]
    program.nodes[mark:] = [node for node in new if node.op in ("input", "const")]
    program.known, trace.branches, trace.refusal = known, branches, refusal
