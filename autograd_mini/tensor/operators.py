"""`+`, `*` and their kin, with a short cut for what scalar code does a million times."""

from collections.abc import Callable
from typing import Any

from ..core import CONSTANT, Node, Op, path, recording, run_forward, runner
from ..ops.primitives.sparse import is_sparse, sparse_product
from ..ops.values import NUMBERS, Data
from .labelled import beside_labels, has_own_rules
from .recording import FLOAT_SCALARS, Recorded
from .storage import NO_OPTIONS
from .writes import augmented

new = object.__new__


def binary[T: Recorded](
    op: Op, symbol: str, python: Callable[[Any, Any], Any], reflected: bool = False
) -> Callable[[T, Data], T]:
    """The method for `t + other`, or for `other + t` if `reflected`. `python` is the operator as a function."""
    forward, is_elementwise = op.forward, op.elementwise

    def method(t: Any, other: Any) -> Any:
        if type(other) in NUMBERS:
            y, b = other, CONSTANT
        elif type(other) is t.plain and other.buffer is None and other.view is None:
            y, b = other.snapshot, other.node
        elif has_own_rules(other):
            if op.product and is_sparse(other):
                return sparse_product(other, t) if reflected else sparse_product(t, other)
            return beside_labels(f"`{symbol}`", python, (other, t) if reflected else (t, other), {})
        else:
            y = None
        x, a = t.snapshot, t.node
        if (
            type(x) in FLOAT_SCALARS
            and type(y) in NUMBERS
            and is_elementwise
            and t.buffer is None
            and t.view is None
            and (a.requires_grad or b.requires_grad)
            and recording.get()
            and runner.get() is run_forward
        ):  # What `apply` would do, without its loops.
            if reflected:
                a, b, x, y = b, a, y, x
            result = new(t.plain)
            result.snapshot = value = forward(x, y)
            result.node = Node(value, op, (a, b), (x, y), NO_OPTIONS, path.get())
            result.buffer = result.view = None
            return result
        return t.apply(op, (other, t) if reflected else (t, other), NO_OPTIONS)

    return method


def in_place[T: Recorded](op: Callable[[Any, Any], Any], symbol: str) -> Callable[[T, Data], T]:
    """The method for `t += other`."""
    return lambda t, other: augmented(t, op, symbol, other)
