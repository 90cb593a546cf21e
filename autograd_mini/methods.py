"""Operators and methods of `Tensor`. Each hands over to an op; there is no calculus here."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

if TYPE_CHECKING:
    from .tensor import Tensor

# mypy: disable-error-code="misc, no-any-return"


class Methods:
    __slots__ = ()
    __pandas_priority__ = 5000  # Makes `series * t` call our __rmul__.
    __hash__ = object.__hash__

    # ---- Arithmetic

    def __add__(self, other: Any) -> Tensor:
        return arithmetic(ops.add, self, other)

    def __radd__(self, other: Any) -> Tensor:
        return arithmetic(ops.add, other, self)

    def __sub__(self, other: Any) -> Tensor:
        return arithmetic(ops.subtract, self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return arithmetic(ops.subtract, other, self)

    def __mul__(self, other: Any) -> Tensor:
        return arithmetic(ops.multiply, self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return arithmetic(ops.multiply, other, self)

    def __truediv__(self, other: Any) -> Tensor:
        return arithmetic(ops.divide, self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return arithmetic(ops.divide, other, self)

    def __pow__(self, other: Any) -> Tensor:
        return arithmetic(ops.power, self, other)

    def __rpow__(self, other: Any) -> Tensor:
        return arithmetic(ops.power, other, self)

    def __mod__(self, other: Any) -> Tensor:
        return apply(ops.remainder, (self, other))

    def __rmod__(self, other: Any) -> Tensor:
        return apply(ops.remainder, (other, self))

    def __divmod__(self, other: Any) -> tuple[Any, Tensor]:
        return self // other, self % other

    def __xor__(self, other: Any) -> NoReturn:
        raise TypeError("In Python ^ is not a power. Write x ** 2.")

    def __matmul__(self, other: Any) -> Tensor:
        return apply(ops.matmul, (self, other))

    def __rmatmul__(self, other: Any) -> Tensor:
        return apply(ops.matmul, (other, self))

    def __neg__(self) -> Tensor:
        return apply(ops.negative, (self,))

    def __pos__(self) -> Tensor:
        return apply(ops.positive, (self,))

    def __abs__(self) -> Tensor:
        return ops.abs(self)

    # ---- Updates

    def __iadd__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.add, "+", other)

    def __isub__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.subtract, "-", other)

    def __imul__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.multiply, "*", other)

    def __itruediv__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.divide, "/", other)

    def __ipow__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.power, "**", other)

    def __imod__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.remainder, "%", other)

    def __imatmul__(self: Tensor, other: Any) -> Tensor:
        return updates.augmented(self, ops.matmul, "@", other)

    def __setitem__(self: Tensor, index: Any, new: Any) -> None:
        updates.assign(self, index, new)

    @property
    def at(self: Tensor) -> ops.At:
        """`t.at[i].set(v)` and `t.at[i].add(v)` make changed copies, which the tape can follow."""
        return ops.At(self)

    # ---- No derivative: these give plain NumPy

    def __floordiv__(self, other: Any) -> Any:
        return np.floor_divide(value_of(self), value_of(other))

    def __rfloordiv__(self, other: Any) -> Any:
        return np.floor_divide(value_of(other), value_of(self))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item()) if digits is None else self.round(digits)

    def round(self, decimals: int = 0) -> Any:
        return np.round(value_of(self), decimals)

    def any(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Any:
        return value_of(self).any(axis=axis, keepdims=keepdims)

    def all(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Any:
        return value_of(self).all(axis=axis, keepdims=keepdims)

    def argsort(self, axis: int | None = -1) -> Any:
        return np.argsort(value_of(self), axis=axis, kind="stable")

    def __lt__(self, other: Any) -> Any:
        return np.less(value_of(self), value_of(other))

    def __le__(self, other: Any) -> Any:
        return np.less_equal(value_of(self), value_of(other))

    def __gt__(self, other: Any) -> Any:
        return np.greater(value_of(self), value_of(other))

    def __ge__(self, other: Any) -> Any:
        return np.greater_equal(value_of(self), value_of(other))

    def __eq__(self, other: Any) -> Any:
        return value_of(self) == value_of(other)

    def __ne__(self, other: Any) -> Any:
        return value_of(self) != value_of(other)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return value_of(self).argmax(axis=axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        return value_of(self).argmin(axis=axis, keepdims=keepdims)

    # ---- Leaving the tape

    def item(self) -> float:
        """The one element, as a Python float."""
        return value_of(self).item()

    def tolist(self) -> Any:
        return value_of(self).tolist()

    def __bool__(self) -> bool:
        return bool(value_of(self))

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self: Tensor) -> float:
        return float(dispatch.leave_tape(self, "float(t), or a function from math,").item())

    def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(dispatch.leave_tape(self, "np.asarray(t)"), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.call(ufunc, inputs, kwargs, method)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch.call(function, args, kwargs)

    def __format__(self: Tensor, spec: str) -> str:
        if not spec:
            return repr(self)
        value = value_of(self)
        if not self.shape:
            return format(value, spec)
        return np.array2string(value, formatter={"float_kind": lambda x: format(x, spec)})

    def __repr__(self: Tensor) -> str:
        value = value_of(self)
        is_array = isinstance(value, np.ndarray)
        parts = [np.array2string(value, separator=", ", prefix="Tensor(") if is_array else str(value)]
        parts += [f"name={self.name!r}"] * (self.name is not None)
        parts += ["dtype=float32"] * (self.dtype == np.float32)
        parts += [f"op={self.op!r}"] * (self.op is not None)
        parts += ["requires_grad=False"] * (not self.requires_grad)
        return f"Tensor({', '.join(parts)})"

    # ---- Shape

    @property
    def ndim(self: Tensor) -> int:
        return len(self.shape)

    @property
    def size(self: Tensor) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Tensor:
        return ops.transpose(self)

    @property
    def mT(self) -> Tensor:
        return ops.matrix_transpose(self)

    def __len__(self: Tensor) -> int:
        if not self.shape:
            raise TypeError("A scalar tensor has no length, and cannot be iterated over.")
        return self.shape[0]

    def __iter__(self: Tensor) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self: Tensor, index: Any) -> Tensor:
        part = ops.getitem(self, index)
        if part._op is None and self._requires_grad:
            part._options = updates.PART
        return part

    def reshape(self, *shape: Any, order: Literal["C", "F"] = "C") -> Tensor:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def ravel(self, order: Literal["C", "F"] = "C") -> Tensor:
        return ops.ravel(self, order)

    flatten = ravel

    def squeeze(self, axis: ops.Axis = None) -> Tensor:
        return ops.squeeze(self, axis)

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return ops.swapaxes(self, axis1, axis2)

    def repeat(self, repeats: Any, axis: int | None = None) -> Tensor:
        return ops.repeat(self, repeats, axis)

    def take(self, indices: Any, axis: int | None = None) -> Tensor:
        return ops.take(self, indices, axis)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return ops.diagonal(self, offset, axis1, axis2)

    def copy(self) -> Tensor:
        return ops.copy(self)

    def transpose(self, *axes: Any) -> Tensor:
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: Any) -> Tensor:
        return ops.astype(self, dtype)

    # ---- Ops as methods

    def sum(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Tensor:
        return ops.sum(self, axis, keepdims=keepdims)

    def mean(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Tensor:
        return ops.mean(self, axis, keepdims=keepdims)

    def max(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Tensor:
        return ops.max(self, axis, keepdims=keepdims)

    def min(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Tensor:
        return ops.min(self, axis, keepdims=keepdims)

    def prod(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Tensor:
        return ops.prod(self, axis, keepdims=keepdims)

    def logsumexp(self, axis: ops.Axis = None, *, keepdims: bool = False) -> Tensor:
        return ops.logsumexp(self, axis, keepdims=keepdims)

    def var(self, axis: ops.Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        return ops.var(self, axis, ddof=ddof, keepdims=keepdims)

    def std(self, axis: ops.Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        return ops.std(self, axis, ddof=ddof, keepdims=keepdims)

    def cumsum(self, axis: int | None = None) -> Tensor:
        return ops.cumsum(self, axis)

    def cumprod(self, axis: int | None = None) -> Tensor:
        return ops.cumprod(self, axis)

    def norm(self, ord: float | str | None = None, axis: ops.Axis = None, keepdims: bool = False) -> Tensor:
        return ops.norm(self, ord, axis, keepdims)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        return ops.trace(self, offset, axis1, axis2)

    def clip(self, min: Any = None, max: Any = None) -> Tensor:
        return ops.clip(self, min, max)

    def dot(self, other: Any) -> Tensor:
        return ops.dot(self, other)

    def exp(self) -> Tensor:
        return ops.exp(self)

    def log(self) -> Tensor:
        return ops.log(self)

    def sqrt(self) -> Tensor:
        return ops.sqrt(self)

    def square(self) -> Tensor:
        return ops.square(self)

    def abs(self) -> Tensor:
        return ops.abs(self)

    def log1p(self) -> Tensor:
        return ops.log1p(self)

    def expm1(self) -> Tensor:
        return ops.expm1(self)

    def sin(self) -> Tensor:
        return ops.sin(self)

    def cos(self) -> Tensor:
        return ops.cos(self)

    def softplus(self) -> Tensor:
        return ops.softplus(self)

    def silu(self) -> Tensor:
        return ops.silu(self)

    def gelu(self) -> Tensor:
        return ops.gelu(self)

    def leaky_relu(self, negative_slope: float = 0.01) -> Tensor:
        return ops.leaky_relu(self, negative_slope)

    def elu(self, alpha: float = 1.0) -> Tensor:
        return ops.elu(self, alpha)

    def tanh(self) -> Tensor:
        return ops.tanh(self)

    def sigmoid(self) -> Tensor:
        return ops.sigmoid(self)

    def relu(self) -> Tensor:
        return ops.relu(self)

    def softmax(self, axis: int = -1) -> Tensor:
        return ops.softmax(self, axis)

    def log_softmax(self, axis: int = -1) -> Tensor:
        return ops.log_softmax(self, axis)


# These need Tensor, which needs the class above. Tensor's own module must come first.
from .tensor import value_of  # noqa: E402, I001
from . import dispatch, ops, updates  # noqa: E402
from .tape import apply, arithmetic  # noqa: E402
