"""The tensor: a value that points at its node on the tape."""

from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..core import Node, Value
from ..ops.values import Data, floating, holds_tensors, is_recorded, value_of
from ..safety.freezing import switched
from ..safety.memory import RELEASED
from . import protocols
from .backward import backward
from .context import tracing
from .leaving import leave_tape
from .methods import Methods
from .storage import Stored, gradient_at
from .unrolled import unrolled_apply


class Tensor(Methods):
    """A number or an array that gets a gradient. Ops on it are recorded, and `backward` replays them.

    >>> w = Tensor(3.0)
    >>> y = w * w + 1
    >>> y.backward()
    >>> print(y.data, w.grad)
    10.0 6.0
    """

    __slots__ = ()
    __pandas_priority__ = 5000  # Makes `series * t` call our __rmul__.

    def __init__(
        self, data: Data, name: str | None = None, *, requires_grad: bool = True, dtype: DTypeLike | None = None
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A tensor's name is text, not {name!r}. Put several numbers in one list.")
        given: Any = ops.asarray(data) if holds_tensors(data) else data
        if requires_grad and is_recorded(given):
            copy: Tensor = ops.astype(given, floating(0, dtype or given.dtype).dtype)
            self._start(copy.node, copy.snapshot, name)
        else:
            value = floating(value_of(given), dtype)
            self._start(Node(value, requires_grad=requires_grad), value, name)
            self.is_declared = True

    def _start(self, node: Node, value: Value, name: str | None) -> None:
        self.node, self.snapshot, self.buffer, self.view, node.name = node, value, None, None, name

    def backward(self, grad: Data | None = None, *, retain_graph: bool = False) -> None:
        """Add ∂(this)/∂t to the `.grad` of every leaf t behind it, and set that of every result on the way.

        A tensor with several elements needs `grad`, the gradient of some scalar with respect to it.
        """
        backward(self.current(), grad, retain_graph)

    # ---- Its node

    def _present_node(self) -> Node:
        t = self.local()
        return t.node if t.view is None else t.current().node

    @property
    def requires_grad(self) -> bool:
        return self._present_node().requires_grad

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if self._present_node().op is not None:
            raise ValueError("Only a leaf's requires_grad can be set. To leave the tape, use t.detach().")
        if (trace := tracing()) is not None:
            trace.refuse("requires_grad cannot be set in a compiled function. Set it before the call.")
        if bool(required) != self.node.requires_grad:
            self.node, self.view, self.origin, self.is_weight = switched(self.node), None, None, True
            if self.buffer is not None:
                self.buffer = self.buffer.view()  # Compiled functions notice the new object, and look again.

    @property
    def op(self) -> str | None:
        """The name of the op that made this tensor, or None for a leaf."""
        op = (self.node if tracing() else self._present_node()).op
        return None if op is None else op.name

    @property
    def name(self) -> str | None:
        """What pictures and reports call it."""
        return self.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self.node.name = name

    @property
    def path(self) -> tuple[str, ...]:
        """The scopes around its op, or where in a model a parameter is."""
        return self.node.path

    @path.setter
    def path(self, path: tuple[str, ...]) -> None:
        self.node.path = path

    def named(self, name: str) -> Tensor:
        """Give this tensor a name for pictures and reports, and return it."""
        self.name = name
        return self

    def detach(self) -> Tensor:
        """The same value as a constant, off the tape."""
        t = self.current()
        constant: Tensor = self.holding(t.snapshot)
        constant.name = self.name
        constant.origin = ref(t if t.view is None else t.view.root) if t.shape else None
        return constant

    # ---- NumPy, and other code that wants plain numbers

    def __float__(self) -> float:
        return float(leave_tape(self, "float(t)").item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Value:
        return np.array(leave_tape(self, "np.asarray(t)"), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object) -> Any:
        return protocols.call(ufunc, inputs, kwargs, method)

    def __array_function__(
        self, function: object, types: object, args: tuple[object, ...], kwargs: dict[str, Any]
    ) -> Any:
        return protocols.call(function, args, kwargs)

    # ---- As text, and as a copy

    def __format__(self, spec: str) -> str:
        if not spec:
            return repr(self)
        value = value_of(self)
        if not self.shape:
            return format(value, spec)
        return np.array2string(value, formatter={"float_kind": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        value = value_of(self)
        is_array = isinstance(value, np.ndarray)
        parts = [np.array2string(value, separator=", ", prefix="Tensor(") if is_array else str(value)]
        parts += [f"name={self.name!r}"] * (self.name is not None)
        parts += ["dtype=float32"] * (self.dtype == np.float32)
        parts += [f"op={self.op!r}"] * (self.op is not None)
        parts += ["requires_grad=False"] * (not self.requires_grad)
        return f"Tensor({', '.join(parts)})"

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        t = self.current()
        grad = gradient_at(t.node)
        state = t.snapshot, None if grad is None else grad.copy(), t.name, t.path, t.node.requires_grad, t.op is None
        marks = [mark for mark in ("is_declared", "is_weight") if getattr(self, mark, False)]
        return object.__new__, (type(self if self.unlabelled is None else t),), (*state, marks)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        value, grad, name, path, requires_grad, is_leaf, marks = state
        self._start(Node(value, None if is_leaf else RELEASED, path=path, requires_grad=requires_grad), value, name)
        self.node.grad = grad
        for mark in marks:
            setattr(self, mark, True)


Stored.plain = Tensor
Tensor.apply = unrolled_apply(Tensor)  # type: ignore[method-assign]
