"""The core's sweep, with each safety rule that this tape needs wrapped around its `pull`."""

from collections.abc import Callable, Container, Sequence
from math import isfinite
from operator import attrgetter
from typing import cast

import numpy as np

from ..core import CONSTANT, Node, Op, Pull, Shares, Value, history, sweep
from ..ops.primitives.indexing import set_elements, take_elements
from ..ops.probabilities import Probability
from ..ops.values import Abstract
from ..shortcuts.gathering import Totals, gathering
from ..shortcuts.pulling import quick_history, quick_pull, quick_sweep
from . import memory, nan, saturation, user_ops
from .dropping import restore
from .unused import ignoring_unused
from .variants import variant

type Gradients = dict[Node, Value]
type Wrapper = Callable[[Pull], Pull]

_op_of = attrgetter("op")


class BackwardPass:
    """Sweeps from `output` back. No `.grad` is touched.

    - `wanted`: the nodes that get a gradient, in order, if not all of the history does.
    - `on_tape`: makes the rules run on tensors, so that they are recorded and can be differentiated in turn.
    """

    chain: dict[Node, Probability] | None = None
    has_nan = False

    def __init__(
        self,
        output: Node,
        wanted: Sequence[Node] | None = None,
        on_tape: Callable[[Pull, Sequence[Node]], Pull] | None = None,
    ) -> None:
        self.output, self.on_tape = output, on_tape
        self.pull: Pull = quick_pull
        if wanted is None:
            self.leaves, self.results = quick_history(output)
        else:
            self.leaves = [node for node in wanted if node.op is None]
            self.results = [node for node in wanted if node.op is not None]
            self.pull = _only(wanted)
        if on_tape is not None:
            self.pull = on_tape(self.pull, self.results)
        self.is_plain = self.pull is quick_pull  # Whether every op is built in, and needs only its rules.
        self.ops: set[Op] = set(map(_op_of, self.results))
        for op in self.ops:
            if op.variadic or op.selecting or op.logarithm or op.written:
                self._prepare_for(op)

    @property
    def nodes(self) -> list[Node]:
        return self.leaves + self.results

    def _prepare_for(self, op: Op) -> None:
        if op is memory.RELEASED:
            memory.refuse_released()
        if op.logarithm and op.logarithm.saturated and self.chain is None:
            self.chain = saturation.probabilities_behind(filter(saturation.is_saturated_log, self.results))
        if op.written:
            user_ops.check_rules([node for node in self.results if node.op is op], self.on_tape is not None)
        if op.variadic or op.written or op in (take_elements, set_elements) or self.chain:
            self.is_plain = False

    def run(
        self, seed: Value, keep: Container[Node] | None = None, used: Value | None = None, watch: Wrapper | None = None
    ) -> Gradients:
        """The gradient of each node, or of those to `keep`. `has_nan` then says whether NaN reached a leaf or those.

        `used` marks the elements of the output that matter. `watch` is wrapped around everything else, for each
        sweep that is tried. Under `jit` and on the tape the numbers are not looked at, and `has_nan` is false.
        """
        if self.on_tape is not None or isinstance(seed, Abstract):
            return self.sweep(seed, keep, True, used, watch)
        grads = self.sweep(seed, keep, False, used, watch)
        self.has_nan = nan.has_nan(grads, self.leaves if keep is None else grads)
        if self.has_nan:  # It may come from elements that were never used. Tracking those costs time, so we do it now.
            grads = self.sweep(seed, keep, True, used, watch)
            self.has_nan = nan.has_nan(grads, self.leaves if keep is None else grads)
        return grads

    @np.errstate(all="ignore")
    def sweep(
        self, seed: Value, keep: Container[Node] | None, careful: bool, used: Value | None, watch: Wrapper | None
    ) -> Gradients:
        if self.pull is quick_pull and not (careful or self.chain or watch):
            return quick_sweep(self.results, self.output, seed, keep)
        pull, waiting = self.pull, {self.output: seed}
        if take_elements in self.ops:
            totals = Totals(waiting)
            pull, waiting = gathering(totals, pull), cast(Gradients, totals)
        if careful:
            pull = ignoring_unused(pull, self.results, self.output, used)
        if self.chain:
            pull = saturation.through_the_logits(pull, self.pull, self.chain)
        found = sweep(self.nodes, waiting, pull if watch is None else watch(pull))
        return dict(found) if keep is None else {node: g for node, g in found if node in keep}

    def checked(
        self, seed: Value, value: Value, keep: Container[Node] | None = None, used: Value | None = None
    ) -> Gradients:
        """`run`, but an error names the op at fault if the output's `value` is not finite, or a leaf would get NaN."""
        if value.shape or isinstance(value, Abstract) or not isfinite(value):
            nan.check_result(self.nodes, value)
        grads = self.run(seed, keep, used)
        if self.has_nan and nan.has_nan(grads, self.leaves):
            blame = nan.Blame()
            raise blame.error(self.nodes, seed, self.sweep(seed, keep, True, used, blame.watching))
        return grads


def _only(nodes: Sequence[Node]) -> Pull:
    """A `pull` that does no work for parents other than these."""
    wanted = set(nodes)
    fewer = {}
    for node in nodes:
        for parent in node.parents:
            if parent.requires_grad and parent not in wanted:
                fewer[node.order] = tuple(x if x in wanted else CONSTANT for x in node.parents)
                break

    def pull(node: Node, g: Value) -> Shares:
        return quick_pull(variant(node, parents=fewer[node.order]) if node.order in fewer else node, g)

    return pull if fewer else quick_pull


def whole_history(output: Node) -> list[Node]:
    """`history`, for something that shows or reads every value on the tape."""
    nodes = history(output)
    if any(node.op is memory.RELEASED for node in nodes):
        memory.refuse_released()
    if not restore(nodes):
        raise RuntimeError(
            "ag.grad keeps only the values that a backward pass needs, so this graph cannot be shown. Call the "
            "function itself on an ag.Tensor, and pass that result."
        )
    return nodes
