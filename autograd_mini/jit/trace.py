"""One run of a function on tracers.

Every tensor from outside is replaced by a stand-in, so tracing changes nothing. What happened to the
stand-ins' `.data` and `.grad` is then what the compiled function must do to the real ones.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from contextvars import Context
from typing import Any, NoReturn

import numpy as np

from ..ops import is_saturated
from ..ops.indexing import scatter_add, take_elements
from ..tape import Op
from ..tensor import Tensor, Untouched, next_order
from ..values import Abstract, Value
from .errors import JitError, NeedsNumbers, Replay, here
from .program import Node, Program
from .tracer import Tracer, View

from . import indices, lowering  # isort: skip

UNREAD = object()


class StandIn(Tensor):
    """Takes the place of `real`. Its gradient becomes an input only if it is read before it is reset."""

    def __init__(self, trace: Trace, real: Tensor) -> None:
        if real._logits is not None and Context().run(is_saturated, real):
            raise Replay  # Its logits are outside the trace.
        value = real._value if real._data is None else real._data[()]
        self.owner, self.real, self.first = trace, real, trace.input(value)
        self._start(self.first, real.name, real._requires_grad)
        self.path, self._had_grad = real.path, getattr(real, "_had_grad", False)
        self._data = self.exposed = self.first.copy() if real.shape else None
        self.gradient: Any = UNREAD
        self.grad_at_entry: Any = UNREAD

    @property
    def _grad(self) -> Value:
        if self.gradient is UNREAD:
            grad = self.real._gradient()
            self.gradient = self.grad_at_entry = None if grad is None else self.owner.input(grad[()])
        return self.gradient

    @_grad.setter
    def _grad(self, grad: Value) -> None:
        self.gradient = grad

    def new_value(self) -> Node | None:
        """What `.data` has become, if it has changed."""
        node = self.owner.lift(self._read()).node
        return None if node is self.first.node else node

    def new_grad(self) -> Any:
        """What `.grad` has become: a node, None if it was reset, or UNREAD if it is as it was."""
        if self.gradient is UNREAD or (type(self.gradient) is Untouched and self._gradient() is self.grad_at_entry):
            return UNREAD
        grad = self._gradient()
        if grad is self.grad_at_entry:
            return UNREAD
        return None if grad is None else self.owner.lift(grad).node


class Trace:
    def __init__(self) -> None:
        self.program = Program()
        self.start = next_order()
        self.stand_ins: dict[Tensor, StandIn] = {}
        self.inputs = 0
        self.in_sight: set[Node] = set()  # of the tracers that other threads can find in the user's variables
        self.refusal: tuple[type[JitError], tuple[object, ...]] | None = None  # the latest, even if it was caught
        self.numbers: dict[tuple[type, str], Node] = {}

    def input(self, value: Any) -> Tracer:
        array = np.asarray(value)
        self.inputs += 1
        return Tracer(
            self, self.program.add("input", (), array.shape, array.dtype.newbyteorder("="), self.inputs), value
        )

    def lift(self, x: Any) -> Tracer:
        """A tracer for anything that NumPy would take as an array."""
        if isinstance(x, Tracer) and x.trace is self:
            return x
        if type(x) in (float, int, np.float64):  # Scalar code has these by the thousand.
            key = (type(x), repr(x))
            if key not in self.numbers:
                self.numbers[key] = self.program.const(x)
            return Tracer(self, self.numbers[key], x)
        if isinstance(x, Abstract):
            return self.lift(x.value if isinstance(x, Tracer) else x.copy())
        if isinstance(x, list | tuple) and lowering.tracers_in(list(x)):
            return self.lift(np.stack([self.lift(item) for item in x]))
        node = self.program.const(x)
        if node.dtype.kind not in "biufc":
            raise NeedsNumbers(f"A traced value cannot be combined with {x!r}.{here()}")
        return Tracer(self, node, x if isinstance(x, bool | np.generic) else node.params)

    # ---- What the core asks of a trace

    def stand_in(self, t: Tensor) -> Tensor:
        if t._order > self.start:
            return t
        stand_in = self.stand_ins.get(t)
        if stand_in is None:
            stand_in = self.stand_ins[t] = StandIn(self, t)
        return stand_in

    def stand_ins_for(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple([self.stand_in(x) if isinstance(x, Tensor) else x for x in inputs])

    def expose(self, t: Tensor) -> Tracer:
        """`t.data`"""
        t = self.stand_in(t)
        if not t.shape:
            return self.lift(t._read())
        if not isinstance(t._data, Tracer):
            t._data = self.lift(t._read()).copy()
        return t._data

    def apply(self, op: Op, inputs: list[Value], options: dict[str, Any]) -> Value:
        if Tracer not in map(type, inputs) and View not in map(type, inputs) and not indices.has_tracer(options):
            return op.forward(*inputs, **options)
        # The record keeps this list, so the rules get tracers too.
        inputs[:] = [x if type(x) in lowering.PYTHON_NUMBERS else self.lift(x) for x in inputs]
        if op is scatter_add:
            return indices.scatter_add(self, inputs, **options)
        if op is take_elements:
            return inputs[0][options["index"]]
        forward, refusal = functools.partial(_on_copies, op.forward) if op.foreign else op.forward, self.refusal
        with contextlib.suppress(Exception):
            out = forward(*inputs, **options)
            if self.refusal is refusal:
                return out
        # The forward function needs real arrays. If the input is at fault, it will raise again.
        self.refusal = refusal
        return lowering.call(self, forward, inputs, options, op.name)

    def check_gradients(self, grads: dict[Tensor, Value]) -> None:
        scalars = self.lift(np.False_)
        for x, g in grads.items():
            if x._op is not None:
                continue
            if isinstance(x, StandIn) and x.real._op is not None:
                self.refuse(
                    "backward() reached a tensor that was computed outside the compiled function. Compute it "
                    "inside, or pass t.detach()."
                )
            is_nan: Any = np.isnan(self.lift(g))
            if x.shape:
                is_nan.forbid()
            else:
                scalars = scalars | is_nan
        scalars.forbid()

    def escaped(self, node: Node) -> None:
        """A tracer was used where nothing is traced, so whatever came of it would be fixed for good."""
        if node.op != "const" and node not in self.in_sight:
            message = "A traced value reached another thread, or a function that runs through NumPy. Make it an input"
            self.refusal = NeedsNumbers, (f"{message} of that function, or do that work outside.{here()}",)

    def refuse(self, message: str) -> NoReturn:
        raise JitError(message + here())


def _on_copies(forward: Callable[..., Value], /, *inputs: Value, **options: Any) -> Value:
    """A user's function may write into its arguments, or keep its result and write into that."""
    out = forward(*[x.copy() if isinstance(x, Tracer | np.ndarray) else x for x in inputs], **options)
    return out.copy() if isinstance(out, Tracer) else out
