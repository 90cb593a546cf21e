"""The tensor: a value, its gradient, and the record of the op that made it."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from .context import mode
from .methods import Methods
from .values import Abstract, Shape, Value, floating

if TYPE_CHECKING:
    from .ops.saturation import Logits
    from .tape import Op

# Numbers tensors as they are made. Sorting by it gives the order of execution, so no list of ops is kept.
next_order = itertools.count().__next__


class Tensor(Methods):
    """A number or an array that gets a gradient. Ops on it are recorded, and `backward` replays them.

    >>> w = Tensor(3.0)
    >>> y = w * w + 1
    >>> y.backward()
    >>> print(y.data, w.grad)
    10.0 6.0
    """

    __slots__ = (  # noqa: RUF023
        "_value",  # Never changed in place, so records can share it.
        "_data",  # None, or a copy that the user may change in place, and which then is the true value.
        "_grad",  # None until a backward pass reaches it. It may share memory with other gradients...
        "_own_grad",  # ...unless it is this private copy, made when the user first reads it.
        "_had_grad",  # Set on a leaf when it is first given a gradient.
        "_requires_grad",
        "_switches",  # Set on a leaf whose requires_grad has changed: the latest times at which it did.
        "_op",  # The record: None for a leaf, else the op,
        "_inputs",  # what it was given,
        "_args",  # their values at the time,
        "_options",  # and its keyword arguments.
        "_order",
        "_logits",  # How to find the log of this probability exactly: see ops/saturation.py.
        "name",
        "path",  # The scopes around the op, or where in a model a parameter is.
        "__weakref__",
    )
    _value: Value
    _data: Value
    _grad: Value
    _own_grad: Value
    _had_grad: bool
    _requires_grad: bool
    _switches: tuple[int, ...]
    _op: Op | None
    _inputs: tuple[Any, ...]
    _args: tuple[Value, ...]
    _options: dict[str, Any] | None
    _order: int
    _logits: Logits | Callable[[int], Logits] | None
    name: str | None
    path: tuple[str, ...]

    def __init__(self, data: Any, name: str | None = None, *, requires_grad: bool = True, dtype: Any = None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A tensor's name is text, not {name!r}. Put several numbers in one list.")
        if holds_tensors(data):
            data = ops.asarray(data)
            if requires_grad and is_recorded(data):
                copy = ops.astype(data, floating(0, dtype or data.dtype).dtype)
                for slot in ("_value", "_op", "_inputs", "_args", "_options", "_order", "_logits", "path"):
                    setattr(self, slot, getattr(copy, slot))
                self._data = self._grad = None
                self._requires_grad, self.name = True, name
                return
            data = value_of(data)
        self._start(floating(data, dtype), name, requires_grad)

    def _start(self, value: Value, name: str | None, requires_grad: bool) -> None:
        self._value, self.name, self._requires_grad = value, name, requires_grad
        self._data = self._grad = self._op = self._options = self._logits = None
        self._inputs = self._args = self.path = ()
        self._order = next_order()

    # ---- The value

    @property
    def data(self) -> Any:
        """The value: an array, or a NumPy scalar. Assign to it, or change it in place."""
        trace = mode.get()[1]
        if trace is not None:
            return trace.expose(self)
        if not self._value.shape:
            return self._read()
        return self._buffer().view()

    @data.setter
    def data(self, new: Any) -> None:
        self = local(self)
        data = self._data
        if data is not None and (new is data or _is_view_of_all(new, data)):
            return  # `t.data -= step` has already done its work.
        value = self._like_mine(new, "data")
        if self._op is None and data is not None and not data.shape:
            data[()] = value  # Nobody holds a view of a scalar, and compiled code may be bound to this memory.
        elif self._op is None:
            self._value, self._data, self._logits = value, None, None
        else:  # The rules still need the value that the op gave.
            self._data = value if isinstance(value, Abstract) else _aligned(value)

    def _like_mine(self, new: Any, what: str) -> Value:
        value = floating(value_of(new), self._value.dtype)
        if value.shape != self._value.shape:
            raise ValueError(
                f"Cannot assign shape {value.shape} to the .{what} of a tensor of shape {self.shape}. "
                f"Reshape it, or fill with t.{what}[...] = value."
            )
        return value

    def _buffer(self) -> Any:
        """The memory that holds the value from now on, and that may be written to."""
        if self._data is None:
            self._data = _aligned(self._value)
        return self._data

    def _is_lent(self) -> bool:
        """Whether the user still holds an array from `.data`, or a view of one. Each refers to the base."""
        return isinstance(self._data, Abstract) or sys.getrefcount(self._data.base) > _UNLENT

    def _read(self) -> Value:
        """The current value, in memory that nothing will change."""
        data = self._data
        if data is None:
            return self._value
        if not data.shape:
            return data[()]
        if isinstance(data, Abstract):
            return data.copy()
        lent = self._is_lent()
        if not _same_bits(data, self._value):  # Else records go on sharing one array, however often `.data` is read.
            if self._op is not None:  # The rules still need the value that the op gave.
                return data.copy()
            self._value, self._logits = data.copy() if lent else data, None
        self._data = data if lent else None
        return self._value

    def _write(self, value: Value) -> None:
        """Change a leaf in place: arrays that the user holds from `.data` change with it."""
        if self._data is not None and (not value.shape or self._is_lent()):
            self._data[...] = value
        else:
            self._value, self._data, self._logits = value, None, None

    # ---- The gradient

    @property
    def grad(self) -> Any:
        """∂E/∂(this tensor), with its shape and dtype. Assign 0 or None to reset it."""
        self = local(self)
        if not self._requires_grad:
            return None
        grad, trace = self._grad, mode.get()[1]
        if grad is None:
            if self._value.shape or trace is not None:
                grad = np.zeros(self._value.shape, self._value.dtype)
                grad = self._own_grad = grad if trace is None else trace.lift(grad)
                self._grad = Untouched(grad)
                return grad if grad.shape else grad[()]
            return self._value.dtype.type(0)
        if type(grad) is Untouched:
            return grad.zeros if grad.zeros.shape else grad.zeros[()]
        if not grad.shape:
            return grad[()]
        if grad is not getattr(self, "_own_grad", None):
            grad = self._grad = self._own_grad = grad.copy()
        return grad

    @grad.setter
    def grad(self, new: Any) -> None:
        if (trace := mode.get()[1]) is not None:
            self = trace.stand_in(self)
        if new is None or (isinstance(new, int | float | np.number) and new == 0):
            self._grad = None
        elif not self._requires_grad:
            raise ValueError("This tensor has requires_grad=False, so it cannot be given a gradient.")
        elif new is not getattr(self._grad, "zeros", self._grad):  # Else `t.grad *= 2` has done its work.
            self._grad = self._own_grad = self._like_mine(new, "grad")
            self._had_grad = True

    def _gradient(self) -> Value:
        """The gradient, not to be changed or kept, or None if nothing has reached this tensor."""
        grad = self._grad
        if type(grad) is Untouched:
            return grad.zeros.copy() if grad.was_written() else None
        return grad

    @property
    def requires_grad(self) -> bool:
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if self._op is not None:
            raise ValueError("Only a leaf's requires_grad can be set. To leave the tape, use t.detach().")
        trace = mode.get()[1]
        if trace is not None:
            trace.refuse("requires_grad cannot be set in a compiled function. Set it before the call.")
        if bool(required) != self._requires_grad:
            updates.note_switch(self)
        self._requires_grad = bool(required)
        if self._data is not None:
            self._data = self._data.view()  # Compiled functions notice the new object, and look again.

    def backward(self, grad: Any = None, *, retain_graph: bool = False) -> None:
        """Add ∂(this)/∂t to the `.grad` of every leaf t behind it, and set that of every result on the way.

        A tensor with several elements needs `grad`, the gradient of some scalar with respect to it.
        """
        backward.backward(local(self), grad, retain_graph)

    # ---- The rest

    shape = cast(Shape, property(attrgetter("_value.shape"), doc="The length of each axis."))
    dtype = cast("np.dtype[Any]", property(attrgetter("_value.dtype"), doc="float64 or float32."))

    @property
    def op(self) -> str | None:
        """The name of the op that made this tensor, or None for a leaf."""
        return None if self._op is None else self._op.name

    def named(self, name: str) -> Tensor:
        """Give this tensor a name for pictures and reports, and return it."""
        self.name = name
        return self

    def detach(self) -> Tensor:
        """The same value as a constant, off the tape."""
        return leaf(value_of(self), self.name, requires_grad=False)

    def __getstate__(self) -> tuple[Any, ...]:
        value, grad = value_of(self), local(self)._gradient()
        grad = None if grad is None else grad.copy()
        return value, grad, self.name, self.path, self._requires_grad, self._op is None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        value, grad, name, path, requires_grad, is_leaf = state
        self._start(value, name, requires_grad)
        self._grad, self.path, self._had_grad = grad, path, grad is not None
        if not is_leaf:
            self._op = RELEASED


class Untouched:
    """The zeros that `.grad` reads as. They become a gradient only if the user writes into them."""

    def __init__(self, zeros: Value) -> None:
        self.zeros = zeros
        self.first = getattr(zeros, "node", None)

    def was_written(self) -> bool:
        return bool(self.zeros.any()) if self.first is None else self.zeros.node is not self.first


def leaf(value: Value, name: str | None = None, *, requires_grad: bool) -> Tensor:
    """A leaf around a floating-point value that nothing will change, without copying it."""
    tensor = Tensor.__new__(Tensor)
    tensor._start(value, name, requires_grad)
    return tensor


def local(tensor: Tensor) -> Tensor:
    """The tensor itself or, while `jit` traces, the stand-in that takes its place."""
    trace = mode.get()[1]
    return tensor if trace is None else trace.stand_in(tensor)


def value_of(x: Any) -> Value:
    """A tensor's current value, not to be changed. Anything else is returned as it is."""
    return local(x)._read() if isinstance(x, Tensor) else x


def is_recorded(x: Any) -> bool:
    """Whether an op on `x`, here and now, would go on the tape."""
    return isinstance(x, Tensor) and x._requires_grad and bool(mode.get()[0])


def holds_tensors(data: Any) -> bool:
    """Whether `data` is a tensor, or a nested list with a tensor or a tracer in it."""
    if isinstance(data, list | tuple) or (type(data) is np.ndarray and data.dtype.hasobject and data.ndim):
        if set(map(type, data)) <= {float, int}:
            return False
        return any(isinstance(item, Abstract) or holds_tensors(item) for item in data)
    return isinstance(data, Tensor)


def _aligned(value: Value) -> Any:
    """A copy that starts on a cache line, which compiled code reads faster."""
    memory = np.empty(value.nbytes + 64, np.uint8)
    copy = np.ndarray(value.shape, value.dtype, memory, -memory.ctypes.data % 64 if value.size > 64 else 0)
    copy[...] = value
    return copy


def _is_view_of_all(view: Any, data: Any) -> bool:
    if type(view) is not np.ndarray or isinstance(data, Abstract) or view.base is not data.base:
        return False
    return bool((view.shape, view.strides, view.dtype) == (data.shape, data.strides, data.dtype))


def _same_bits(a: Any, b: Any) -> bool:
    if isinstance(b, Abstract) or a.shape != b.shape:
        return False
    if a.size < 4096:
        return bool(a.tobytes() == b.tobytes())
    a, b = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    return bool(a.item(-1) == b.item(-1) and (a == b).all())  # After an update, one element is enough to tell.


_probe = _aligned(np.zeros(1))
_UNLENT = sys.getrefcount(_probe.base)

# These need Tensor, and its methods need them.
from . import backward, ops, updates  # noqa: E402
from .tape import RELEASED  # noqa: E402
