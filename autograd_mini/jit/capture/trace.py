"""One run of a function on tracers.

Every tensor from outside is replaced by a stand-in, so tracing changes nothing. What happened to the
stand-ins' `.data` and `.grad` is then what the compiled function must do to the real ones.
"""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import Context
from typing import Any, NoReturn

import numpy as np

from ... import core
from ...core import Op, Options, Value
from ...ops.primitives.indexing import scatter_add, take_elements
from ...ops.probabilities import is_saturated
from ...ops.values import Abstract, value_of
from ...tensor import Tensor
from ...tensor.storage import Untouched, gradient_at
from ..errors import JitError, NeedsNumbers, Replay, TooLong, here
from ..program import BOOL, Node, Program
from . import convolutions, indices, lowering
from .tracer import Array, Recorder, Scalar, Tracer, View

TRACERS = frozenset({Scalar, Array, View})
UNREAD = object()
MOST_BRANCHES = 1000  # in one call. The next call would hardly take the same way.


class TracedLeaf(core.Node):
    """A stand-in's node. The real gradient becomes an input only if it is read before it is reset."""

    def __init__(self, trace: Trace, real: core.Node, value: Tracer) -> None:
        self.had_gradient = real.grad is not None
        super().__init__(value, path=real.path, requires_grad=real.requires_grad)  # type: ignore[arg-type]
        self.trace, self.real, self.name = trace, real, real.name
        self.gradient: Any = UNREAD
        self.grad_at_entry: Any = UNREAD

    @property
    def grad(self) -> Any:
        if self.gradient is UNREAD:
            grad = gradient_at(self.real)
            self.gradient = self.grad_at_entry = None if grad is None else self.trace.input(grad[()])
        return self.gradient

    @grad.setter
    def grad(self, grad: Any) -> None:
        self.gradient = grad
        self.had_gradient = self.had_gradient or grad is not None


class StandIn:
    """`tensor` takes the place of `real`, with a tracer in its leaf."""

    def __init__(self, trace: Trace, real: Tensor) -> None:
        outside = Context()  # where nothing is traced
        if outside.run(is_saturated, real):
            raise Replay  # Its logits are outside the trace.
        self.trace, self.first = trace, trace.input(outside.run(value_of, real))
        self.leaf = TracedLeaf(trace, real.node, self.first)
        self.tensor: Tensor = Tensor.at_node(self.leaf, self.leaf.value)
        self.tensor.is_weight, self.tensor.origin = (
            getattr(real, "is_weight", False) or gradient_at(real.node) is not None,
            getattr(real, "origin", None),
        )
        self.exposed: Any = self.first.copy("K") if real.shape else None
        self.tensor.buffer = self.exposed

    def finish(self) -> None:
        """Take the last value, while the trace is still under way."""
        if self.tensor.current().node is not self.leaf:
            self.trace.refuse(
                "A tensor from outside the compiled function is changed in place while recording, which would leave "
                "it on the tape. Write `x = x + a` for `x += a`, or change it inside `with ag.no_grad():`."
            )

    def new_value(self) -> Node | None:
        """What `.data` has become, if it has changed."""
        node = self.trace.lift(self.tensor.snapshot).node
        return None if node is self.first.node else node

    def new_grad(self) -> Any:
        """What `.grad` has become: a node, None if it was reset, or UNREAD if it is as it was."""
        leaf = self.leaf
        if leaf.gradient is UNREAD or (type(leaf.gradient) is Untouched and gradient_at(leaf) is leaf.grad_at_entry):
            return UNREAD
        grad = gradient_at(leaf)
        if grad is leaf.grad_at_entry:
            return UNREAD
        return None if grad is None else self.trace.lift(grad).node


def _noting(operation: Callable[..., Any], errors: Any) -> Callable[..., Any]:
    """The same operation, but the trace knows if it raised, even if the function catches that."""

    def noted(trace: Trace, *args: Any) -> Any:
        try:
            return operation(trace, *args)
        except errors:
            trace.has_raised = True
            raise

    return noted


class Trace(Recorder):
    """The runner that `jit` puts in place of the core's own."""

    elementwise, ufunc = _noting(lowering.elementwise, ArithmeticError), lowering.ufunc
    function, call = _noting(lowering.function, (ArithmeticError, LookupError, ValueError)), lowering.call
    get = _noting(lambda trace, x, index: indices.get(x, index), IndexError)
    put = _noting(lambda trace, x, index, new: indices.put(x, index, new), IndexError)

    def __init__(self) -> None:
        self.program = Program()
        self.start = next(core.clock)
        self.stand_ins: dict[Tensor, StandIn] = {}
        self.inputs = 0
        self.in_sight: set[Node] = set()  # of the tracers that other threads can find in the user's variables
        self.refusal: tuple[type[JitError], tuple[object, ...]] | None = None  # the latest, even if it was caught
        self.numbers: dict[tuple[type, str], Node] = {}
        self.branches: dict[Node, object] = {}  # the check that each leaves, and its outcome
        self.arguments = {}
        self.must_fix: set[str] = set()  # the arguments whose value turned out to be needed
        self.generators: list[Any] = []  # The draws find them here, and each call puts its own.
        self.has_differentiated = False
        self.has_raised = False  # whether an operation has refused the numbers of this call

    def input(self, value: Any) -> Tracer:
        array = np.asarray(value)
        if not array.dtype.isnative:
            value = array = array.astype(array.dtype.newbyteorder("="))
        self.inputs += 1
        return Tracer(self, self.program.add("input", (), array.shape, array.dtype, self.inputs), value)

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
            return self.lift(x.value if isinstance(x, Tracer) else x.copy("K"))
        if isinstance(x, list | tuple) and lowering.tracers_in(list(x)):
            return self.lift(np.stack([self.lift(item) for item in x]))
        node = self.program.const(x)
        if node.dtype.kind not in "biufc":
            raise NeedsNumbers(f"A traced value cannot be combined with {x!r}.{here()}")
        return Tracer(self, node, x if isinstance(x, bool | np.generic) else np.array(x, node.dtype))

    # ---- Branches

    def decide(self, condition: Tracer) -> bool:
        outcome = bool(condition.value)
        is_true: Any = condition.astype(bool).reshape(())
        self._branch(~is_true if outcome else is_true, outcome)
        return outcome

    def settle(self, integer: Tracer) -> Any:
        if integer.node in self.arguments:
            self.must_fix.add(self.arguments[integer.node])
            raise NeedsNumbers("The function needs the value of this argument, so it will be guarded instead.")
        value: Any = integer.value
        self._branch(integer.astype(integer.dtype) != np.asarray(value)[()], np.asarray(value).item())
        return value

    def _branch(self, is_other: Any, outcome: object) -> None:
        if not self.lift(is_other).is_constant():
            self.branches.setdefault(self.program.add("check", (is_other.node,), (), BOOL), outcome)
        if len(self.branches) > MOST_BRANCHES:
            raise TooLong(f"it takes over {MOST_BRANCHES} branches on traced values. Use ag.where.{here()}")

    # ---- What tensors ask of a trace

    def stand_in(self, t: Any) -> Any:
        stand_in = self.stand_ins.get(t)
        if stand_in is None:
            if t.node.order > self.start:
                return t
            stand_in = self.stand_ins[t] = StandIn(self, t)
        return stand_in.tensor

    def lift_args(self, args: list[Any], options: Options) -> list[Any]:
        if TRACERS.isdisjoint(map(type, args)) and not indices.has_tracer(options):
            return args
        return [x if type(x) in lowering.PYTHON_NUMBERS else self.lift(x) for x in args]

    def __call__(self, op: Op, args: tuple[Value, ...], options: Options) -> Any:
        given = list(args)
        if (inputs := self.lift_args(given, options)) is given:
            return op.forward(*args, **options)
        if op is scatter_add:
            return indices.scatter_add(self, inputs, **options)
        if op is take_elements:
            return inputs[0][options["index"]]
        if op in convolutions.PRODUCTS and (out := convolutions.whole(self, op, inputs, options)) is not None:
            return out
        refusal, has_raised = self.refusal, self.has_raised
        with contextlib.suppress(Exception):
            out = op.forward(*inputs, **options)
            if self.refusal is refusal:
                return out
        if self.must_fix:
            raise NeedsNumbers("An argument will be guarded instead.")
        # The forward function needs real arrays. If the input is at fault, it will raise again.
        self.refusal, self.has_raised = refusal, True
        out = lowering.call(self, op.forward, inputs, options, op.name)
        self.has_raised = has_raised
        return out

    @contextlib.contextmanager
    def unwatched(self, ops: Iterable[Op]) -> Iterator[None]:
        hook = sys.getprofile()
        sys.setprofile(hook if any(op.written for op in ops) else None)
        try:
            yield
        finally:
            sys.setprofile(hook)

    def check_gradients(self, grads: dict[core.Node, Value]) -> None:
        self.has_differentiated = True
        scalars: Any = self.lift(np.False_)
        for x, g in grads.items():
            if x.op is not None:
                continue
            if isinstance(x, TracedLeaf) and x.real.op is not None:
                self.refuse(
                    "backward() reached a tensor that was computed outside the compiled function. Compute it "
                    "inside, or pass t.detach()."
                )
            is_nan: Any = np.isnan(self.lift(g))
            if is_nan.shape:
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
