"""The forward pass: each op that runs leaves a node, and the nodes are the tape.

A node points at the nodes of its inputs, and nothing points back. So there is no global list to clear: a tape
is freed when its last result is.
"""

import itertools
from collections.abc import Callable
from contextvars import ContextVar
from operator import attrgetter

import numpy as np

from .op import Op, Options, Value

# Numbers the nodes as they are made.
clock = itertools.count()


class Node:
    """One step of a computation: `value = op.forward(*args, **options)`, where each arg came from a parent.

    A node with no op is where a computation starts. It is a leaf if it requires a gradient, and else a constant.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "grad",
        "name",
        "op",
        "options",
        "order",
        "parents",
        "path",
        "requires_grad",
        "value",
    )

    def __init__(
        self,
        value: Value,
        op: Op | None = None,
        parents: tuple[Node, ...] = (),
        args: tuple[Value, ...] = (),
        options: Options = {},  # noqa: B006
        path: tuple[str, ...] = (),
        requires_grad: bool = True,
    ) -> None:
        self.value = value
        self.op = op
        self.parents = parents
        # The parents' values as the op saw them. A weight may be updated before the backward pass needs it.
        self.args = args
        self.options = options
        self.requires_grad = requires_grad
        self.order = next(clock)
        self.grad: Value | None = None  # ∂E/∂value, once `Tensor.backward` has stored it.
        self.name: str | None = None  # What pictures call it,
        self.path = path  # and the scopes that they draw around it.


# The parent of every plain number, such as the 2 in `x * 2`.
CONSTANT = Node(np.empty(()), requires_grad=False)


def run_forward(op: Op, args: tuple[Value, ...], options: Options) -> Value:
    return op.forward(*args, **options)


type Runner = Callable[[Op, tuple[Value, ...], Options], Value]

# Three settings, which each thread and each asyncio task has for itself.
recording = ContextVar("recording", default=True)  # False under `no_grad`.
path = ContextVar[tuple[str, ...]]("path", default=())  # The names of the enclosing scopes.
runner = ContextVar[Runner]("runner", default=run_forward)  # How an op is run. It is the one thing to replace.


def apply(op: Op, parents: tuple[Node, ...], args: tuple[Value, ...], options: Options) -> Node:
    """Run an op on the values of its parents. If one of them requires a gradient, keep a record of that.

    >>> square = Op("square", lambda x: x**2, (lambda g, out, x: g * 2 * x,))
    >>> x = Node(np.float64(3))
    >>> y = apply(square, (x,), (x.value,), {})
    >>> print(y.value, y.op, y.parents == (x,))
    9.0 <op square> True
    """
    value = runner.get()(op, args, options)
    if recording.get():
        for parent in parents:
            if parent.requires_grad:
                return Node(value, op, parents, args, options, path.get())
    return Node(value, path=path.get(), requires_grad=False)


def history(output: Node, since: int = 0) -> list[Node]:
    """The nodes that `output` was computed from, and `output` itself, in the order in which they were made.

    Constants are left out, since they get no gradient. So are nodes whose order is before `since`.
    """
    nodes, seen = [], {output}
    waiting = [output]  # A list of our own, since recursion would fail on a long tape.
    while waiting:
        node = waiting.pop()
        if node.requires_grad and node.order >= since:
            nodes.append(node)
            for parent in node.parents:
                if parent not in seen:
                    seen.add(parent)
                    waiting.append(parent)
    return sorted(nodes, key=attrgetter("order"))
