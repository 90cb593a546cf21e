"""The part of the tape between some inputs and one output, and the products with its Jacobian."""

from typing import Any, cast

import numpy as np

from .. import ops
from ..core import Node, Value, history
from ..ops.values import Data, is_recorded
from ..safety import user_ops
from ..safety.memory import RELEASED, refuse_released
from ..safety.passes import BackwardPass
from .backward import on_tape, seed_for, used_in
from .context import Transform, setting, tracing, transform, transforming
from .tensor import Tensor


class Graph:
    def __init__(self, output: Node, inputs: list[Node]) -> None:
        self.output, self.inputs = output, inputs
        self.between, self.nodes = set(inputs), list[Node]()
        start, others = min((x.order for x in inputs), default=0), [output]
        for node in history(output, since=start):
            is_inside = node in self.between
            for parent in node.parents:
                if parent in self.between:
                    is_inside = True
                elif parent.requires_grad:
                    others.append(parent)
            if is_inside:
                self.between.add(node)
                self.nodes.append(node)
            elif node.op is RELEASED:
                refuse_released()
        # Whether the output also depends on something older that is being recorded. Under `jit` a stand-in
        # is made when it is first used, so there age tells nothing.
        any_age = tracing() is not None or not inputs
        self.has_others = any(
            x.requires_grad and x not in self.between and (any_age or x.order < start) for x in others
        )
        self.passes: dict[bool, BackwardPass] = {}

    def pull(self, grad: Data | None, recorded: bool) -> list[Any]:
        """The gradient of each input, or None where there is no path to it. `grad` is that of the output.

        If they are to be `recorded`, they are tensors. `grad` may then be on the tape too.
        """
        seed = seed_for(self.output.value, grad)
        used = None if is_recorded(grad) else used_in(seed, grad)
        if is_recorded(grad):
            seed = ops.astype(cast(Value, grad), seed.dtype)
        else:
            seed = seed if (trace := tracing()) is None else trace.lift(seed)
            seed = Tensor.holding(seed) if recorded else seed
        if recorded not in self.passes:
            self.passes[recorded] = BackwardPass(self.output, self.nodes, on_tape if recorded else None)
        grads = self._watching_exits(seed, used) if recorded else self.passes[False].run(seed, {*self.inputs}, used)
        return [grads.get(x) for x in self.inputs]

    def _watching_exits(self, seed: Value, used: Value | None) -> dict[Node, Value]:
        """A recorded pass. A user's rule that takes numbers off the tape would spoil the next derivative."""
        outer, call = transform.get(), Transform(drops_values=False)
        call.start, call.room = -1, call.room if outer is None else outer.room
        call.joins_the_tape = outer is None or outer.joins_the_tape
        with setting(transform, call):
            grads = self.passes[True].run(seed, {*self.inputs}, used)
        if True in call.exits:
            names = sorted({node.op.name for node in self.nodes if node.op and node.op.written})
            raise RuntimeError(
                f"A rule of {' or '.join(names)} takes numbers off the tape with {call.exits[True]}, so its own "
                "derivative would be wrong. Write the rule with operators, NumPy functions and other ops."
            )
        return grads

    def transposed(self) -> tuple[Node, list[Graph | None]]:
        """A leaf u, and for each input the graph from u to uᵀJ. It is linear, so a sweep of it from v gives Jv."""
        user_ops.check_linear(self.nodes)
        u = Tensor.holding(np.ones(self.output.value.shape, self.output.value.dtype)[()], requires_grad=True)
        with transforming(drops_values=True):
            pulled = self.pull(u, recorded=True)
        return u.node, [Graph(g.node, [u.node]) if isinstance(g, Tensor) else None for g in pulled]

    def matrices(self, recorded: bool) -> list[Value]:
        """∂output/∂x for each input x, of shape `output.shape + x.shape`, by one sweep an output element."""
        y, rows = self.output.value, []
        for k in range(y.size):
            seed = np.zeros(y.size, y.dtype)
            seed[k] = 1
            rows.append(self.pull(seed.reshape(y.shape), recorded))
        return [
            np.zeros(y.shape + x.value.shape, x.value.dtype)[()]
            if not rows or rows[0][i] is None
            else ops.stack([row[i] for row in rows]).reshape(y.shape + x.value.shape)
            for i, x in enumerate(self.inputs)
        ]

    def jacobians(self, recorded: bool) -> list[Value]:
        """The same matrices, by one sweep an input element if the inputs have far fewer."""
        y, xs = self.output.value, [x.value for x in self.inputs]
        if y.size <= 2 * sum(x.size for x in xs) + 4 or any(node.op and node.op.written for node in self.nodes):
            return self.matrices(recorded)
        u, graphs = self.transposed()
        blocks = []
        for x, graph in zip(xs, graphs):
            block = np.zeros(x.shape + y.shape, x.dtype) if graph is None else graph.matrices(recorded)[0]
            block = np.transpose(block, (*range(x.ndim, block.ndim), *range(x.ndim)))
            blocks.append(block if block.dtype == x.dtype else block.astype(x.dtype))
        u.requires_grad = False
        return blocks
