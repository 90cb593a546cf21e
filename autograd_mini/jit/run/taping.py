"""A compiled function as an op on the caller's tape, with a compiled backward pass."""

import threading
from typing import Any, NoReturn

import numpy as np

from ... import core
from ...core import Op, Value
from ...tensor import Tensor
from .. import locks
from ..capture.results import Derivative, Step
from ..compile import native
from ..compile.buffers import BOUND, FIXED, LINE, Buffer, Ref, row_major
from ..compile.delivery import Output, deliver
from ..compile.planning import Planner
from ..errors import JitError
from ..program import VIEWS, Node, needed
from .executable import LARGE, Executable


class Packed:
    """Several arrays in one block of bytes, so that one call copies them all."""

    def __init__(self, nodes: list[Node]) -> None:
        self.places, self.nbytes = list[tuple[Node, int]](), 0
        for node in nodes:
            self.places.append((node, self.nbytes))
            self.nbytes += -(-node.size * node.dtype.itemsize // LINE) * LINE
        self.block = Node("input", (), (self.nbytes + LINE,), np.dtype(np.uint8), None)

    def refs(self, buffer: Buffer) -> list[tuple[Node, Ref]]:
        return [(x, Ref(buffer, place, x.shape, row_major(x.shape), x.dtype)) for x, place in self.places]


class Backward:
    """The backward pass from one result. It is compiled when it is first needed, which may be never."""

    def __init__(self, derivative: Derivative, name: str) -> None:
        self.name, self.refusal, self.seed, self.shares = name, derivative.refusal, derivative.seed, derivative.shares
        self.nodes, saved = _split(derivative)
        self.saved = Packed(saved)  # what it needs of the forward pass
        self.renew_lock()
        locks.programs.add(self)
        self.executable: Executable | None = None
        self.op = Op(name, lambda *inputs, kept: kept[0], (self.rule,), variadic=True)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def result(self, value: Value, saved: Value, *parents: Tensor) -> Tensor:
        nodes = tuple([t.node if t.view is None else t.current().node for t in parents])
        args = tuple([t.snapshot for t in parents])
        node = core.Node(value, self.op, nodes, args, {"kept": (value, saved)}, core.path.get())
        return Tensor.at_node(node, value)  # type: ignore[no-any-return]

    def rule(self, g: Any, out: Value, *inputs: Value, kept: tuple[Value, Value]) -> Any:
        if not isinstance(g, np.ndarray | np.generic) or not isinstance(out, np.ndarray | np.generic):
            self._refuse("it cannot be differentiated twice. Use ag.grad, or the plain function")
        if self.refusal:
            self._refuse(f"tracing it raised {self.refusal}")
        with self.lock:
            executable = self.executable or self._compiled()
            for ref, array, given in zip(self.inputs, self.arrays, (g, kept[1])):
                if array is None:
                    executable.borrow(ref.buffer, given, ref.dtype)
                else:
                    array[...] = given
            results = [
                executable.bind(ref.buffer, np.empty(ref.shape, ref.dtype)) if array is None else array
                for ref, array in zip(self.outputs, self.arrays[2:])
            ]
            has_failed = executable.run()
            executable.bound.clear()
            if has_failed:
                self._refuse("it failed on these numbers. The plain function will say why")
            return [x if array is None else x.copy()[()] for x, array in zip(results, self.arrays[2:])]

    def _compiled(self) -> Executable:
        def place(node: Node) -> Ref:
            return Ref.new(node.shape, node.dtype, BOUND if node.size * node.dtype.itemsize >= LARGE else FIXED)

        self.inputs, self.outputs = [place(self.seed), place(self.saved.block)], list(map(place, self.shares))
        given = {self.seed: self.inputs[0], **dict(self.saved.refs(self.inputs[1].buffer))}
        planner = Planner(self.nodes, given, self.shares, native.host())
        steps = deliver(planner, [Output(node, ref, is_state=False) for node, ref in zip(self.shares, self.outputs)])
        executable = Executable(steps, self.inputs + self.outputs, native.host())
        self.arrays = [
            None if ref.buffer.kind == BOUND else executable.array(ref) for ref in self.inputs + self.outputs
        ]
        self.executable = executable
        return executable

    def _refuse(self, reason: str) -> NoReturn:
        raise JitError(f"The backward pass of the compiled function {self.name} cannot be used here: {reason}.")


def _split(derivative: Derivative) -> tuple[list[Node], list[Node]]:
    """The nodes of the backward program, and those of the forward program that it reads."""
    own, views, saved = set(derivative.nodes), list[Node](), dict[Node, None]()

    def read(x: Node) -> None:
        if x in own or x is derivative.seed or x.op == "const":
            return
        if x.op in VIEWS and x.args[0].size <= x.size:  # It is free, where saving it would be a copy.
            own.add(x)
            read(x.args[0])
            views.append(x)
        else:
            saved[x] = None

    nodes = needed(derivative.nodes, derivative.shares)
    for x in [arg for node in nodes for arg in node.args] + derivative.shares:
        read(x)
    return views + nodes, list(saved)


def with_last_steps(t: Tensor, steps: tuple[Step, ...]) -> Tensor:
    for op, args, place, options in steps:
        t = t.apply(op, (*args[:place], t, *args[place + 1 :]), options)
    return t
