"""Operators and methods of `Tensor`. Each hands over to an op; there is no calculus here."""

import math
import operator
from collections.abc import Iterator
from typing import Any, Literal, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..core import Value
from ..ops.primitives.indexing import Index, add_at, frozen, is_view, set_at, set_elements, take_elements
from ..ops.values import Axis, Data, Window, example_of, value_of
from . import keywords, protocols, writes
from .operators import binary, in_place
from .recording import Recorded
from .storage import NO_OPTIONS, View


def _as_numpy[T: Recorded](function: Any, x: T, *args: Any, **options: Any) -> T:
    """A method that takes all the arguments of NumPy's function of the same name."""
    return protocols.call(function, (x, *args), options)  # type: ignore[no-any-return]


def _reduced[T: Recorded](
    function: Any, x: T, axis: Axis, args: tuple[Any, ...], keepdims: bool, options: dict[str, Any]
) -> T:
    """The same for a reduction, whose `keepdims` may instead be among `args`."""
    return _as_numpy(function, x, axis, *args, **(options | {"keepdims": True} if keepdims else options))


class Methods(Recorded):
    __slots__ = ()
    __hash__ = object.__hash__

    # ---- Arithmetic

    __add__ = binary(ops.add, "+", operator.add)
    __sub__ = binary(ops.subtract, "-", operator.sub)
    __mul__ = binary(ops.multiply, "*", operator.mul)
    __truediv__ = binary(ops.divide, "/", operator.truediv)
    __pow__ = binary(ops.power, "**", operator.pow)
    __mod__ = binary(ops.remainder, "%", operator.mod)
    __matmul__ = binary(ops.matmul, "@", operator.matmul)

    __radd__ = binary(ops.add, "+", operator.add, reflected=True)
    __rsub__ = binary(ops.subtract, "-", operator.sub, reflected=True)
    __rmul__ = binary(ops.multiply, "*", operator.mul, reflected=True)
    __rtruediv__ = binary(ops.divide, "/", operator.truediv, reflected=True)
    __rpow__ = binary(ops.power, "**", operator.pow, reflected=True)
    __rmod__ = binary(ops.remainder, "%", operator.mod, reflected=True)
    __rmatmul__ = binary(ops.matmul, "@", operator.matmul, reflected=True)

    def __divmod__(self, other: Data) -> tuple[Value, Self]:
        return self // other, self % other

    def __xor__(self, other: object) -> NoReturn:
        raise TypeError("In Python ^ is not a power. Write x ** 2.")

    def __neg__(self) -> Self:
        return self.apply(ops.negative, (self,), NO_OPTIONS)  # type: ignore[arg-type]

    def __pos__(self) -> Self:
        return self.apply(ops.positive, (self,), NO_OPTIONS)  # type: ignore[arg-type]

    def __abs__(self) -> Self:
        return ops.abs(self)

    # ---- In place

    __iadd__ = in_place(operator.add, "+")
    __isub__ = in_place(operator.sub, "-")
    __imul__ = in_place(operator.mul, "*")
    __itruediv__ = in_place(operator.truediv, "/")
    __ifloordiv__ = in_place(operator.floordiv, "//")
    __ipow__ = in_place(operator.pow, "**")
    __imod__ = in_place(operator.mod, "%")
    __imatmul__ = in_place(operator.matmul, "@")

    def __setitem__(self, index: object, new: Data) -> None:
        writes.assign(self, index, new)

    @property
    def at(self) -> At[Self]:
        """`t.at[i].set(v)` and `t.at[i].add(v)` make changed copies, and leave t as it is."""
        return At(self)

    # ---- No derivative: these give plain NumPy

    def __floordiv__(self, other: Data) -> Any:
        return np.floor_divide(value_of(self), value_of(other))

    def __rfloordiv__(self, other: Data) -> Any:
        return np.floor_divide(value_of(other), value_of(self))

    def __round__(self, digits: int | None = None) -> Any:
        return round(value_of(self).item()) if digits is None else self.round(digits)

    def round(self, decimals: int = 0) -> Any:
        return np.round(value_of(self), decimals)

    def any(self, axis: Axis = None, **options: Any) -> Any:
        return value_of(self).any(axis=axis, **options)

    def all(self, axis: Axis = None, **options: Any) -> Any:
        return value_of(self).all(axis=axis, **options)

    def argsort(self, axis: int | None = -1, kind: Any = None, **options: Any) -> Any:
        return np.argsort(value_of(self), axis=axis, kind=kind or (None if options else "stable"), **options)

    def nonzero(self) -> Any:
        return np.nonzero(value_of(self))

    def __lt__(self, other: Data) -> Any:
        return np.less(value_of(self), value_of(other))

    def __le__(self, other: Data) -> Any:
        return np.less_equal(value_of(self), value_of(other))

    def __gt__(self, other: Data) -> Any:
        return np.greater(value_of(self), value_of(other))

    def __ge__(self, other: Data) -> Any:
        return np.greater_equal(value_of(self), value_of(other))

    def __eq__(self, other: object) -> Any:
        return value_of(self) == value_of(other)

    def __ne__(self, other: object) -> Any:
        return value_of(self) != value_of(other)

    def argmax(self, axis: int | None = None, **options: Any) -> Any:
        return value_of(self).argmax(axis=axis, **options)

    def argmin(self, axis: int | None = None, **options: Any) -> Any:
        return value_of(self).argmin(axis=axis, **options)

    # ---- As Python's numbers

    def item(self) -> float:
        """The one element, as a Python float."""
        self.note_exit(".item()")
        return self.current().snapshot.item()  # type: ignore[no-any-return]

    def tolist(self) -> Any:
        self.note_exit(".tolist()")
        return self.current().snapshot.tolist()

    def __bool__(self) -> bool:
        return bool(value_of(self))

    def __int__(self) -> int:
        return int(value_of(self).item())

    # ---- Shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Self:
        return ops.transpose(self)

    @property
    def mT(self) -> Self:
        return ops.matrix_transpose(self)

    @property
    def real(self) -> Self:
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar tensor has no length, and cannot be iterated over.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: object) -> Self:
        part = ops.getitem(self, index) if self.buffer is None else self._part_of_lent(frozen(index))
        if part.node.op is not None and part.node.parents[0].op is set_elements:
            writes.keep_only_the_part(part)
        return part

    def _part_of_lent(self, index: Index) -> Self:
        """Only the part that is read has to be compared with the array that `.data` has lent."""
        probe = View(self, (Window(take_elements, None, {"index": index}), None), False)
        if self.local() is not self or not self.shape or not is_view(index) or self.may_differ_in(probe):
            return ops.getitem(self, index)  # type: ignore[no-any-return]
        part: Self = ops.getitem(self.at_node(self.node, self.snapshot), index)
        if part.view is not None:
            part.view.root = self
        return part

    def reshape(self, *shape: Any, order: Literal["C", "F"] = "C", copy: bool | None = None) -> Self:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def ravel(self, order: Literal["C", "F"] = "C") -> Self:
        return ops.ravel(self, order)

    def flatten(self, order: Literal["C", "F"] = "C") -> Self:
        flat = ops.ravel(self, order)
        return flat if flat.view is None else ops.copy(flat)

    def squeeze(self, axis: Axis = None) -> Self:
        return ops.squeeze(self, axis)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        return ops.swapaxes(self, axis1, axis2)

    def repeat(self, repeats: Any, axis: int | None = None) -> Self:
        return ops.repeat(self, repeats, axis)

    def take(self, indices: Any, axis: int | None = None, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.take, self, indices, axis, *args, **options)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        return ops.diagonal(self, offset, axis1, axis2)

    def copy(self, order: Literal["C", "F", "A", "K"] = "C") -> Self:
        return ops.copy(self, "K" if order == "C" and example_of(self).flags.c_contiguous else order)

    def transpose(self, *axes: Any) -> Self:
        if len(axes) == 2 and (self.ndim > 2 or (self.ndim == 2 and axes in ((0, 1), (-2, -1), (0, -1), (-2, 1)))):
            raise ValueError(
                f"As in NumPy, transpose takes the new order of all {self.ndim} axes, so transpose{axes} does not swap "
                f"two of them, as it does in PyTorch. Write .swapaxes{axes}, or .T for a matrix."
            )
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def astype(self, dtype: DTypeLike, *, copy: bool = True, **options: Any) -> Self:
        if options:
            return keywords.honour("astype", np.astype, ops.astype, (self, dtype), options | {"copy": copy})  # type: ignore[no-any-return]
        return ops.astype(self, dtype, copy=copy)

    # ---- Ops as methods

    def sum(self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any) -> Self:
        if args or options:
            return _reduced(np.sum, self, axis, args, keepdims, options)
        return ops.sum(self, axis, keepdims=keepdims)

    def mean(self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any) -> Self:
        if args or options:
            return _reduced(np.mean, self, axis, args, keepdims, options)
        return ops.mean(self, axis, keepdims=keepdims)

    def max(self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any) -> Self:
        if args or options:
            return _reduced(np.max, self, axis, args, keepdims, options)
        return ops.max(self, axis, keepdims=keepdims)

    def min(self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any) -> Self:
        if args or options:
            return _reduced(np.min, self, axis, args, keepdims, options)
        return ops.min(self, axis, keepdims=keepdims)

    def prod(self, axis: Axis = None, *args: Any, keepdims: bool = False, **options: Any) -> Self:
        if args or options:
            return _reduced(np.prod, self, axis, args, keepdims, options)
        return ops.prod(self, axis, keepdims=keepdims)

    def logsumexp(self, axis: Axis = None, *, keepdims: bool = False) -> Self:
        return ops.logsumexp(self, axis, keepdims=keepdims)

    def var(self, axis: Axis = None, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.var, self, axis, *args, **options)

    def std(self, axis: Axis = None, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.std, self, axis, *args, **options)

    def cumsum(self, axis: int | None = None, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.cumsum, self, axis, *args, **options)

    def cumprod(self, axis: int | None = None, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.cumprod, self, axis, *args, **options)

    def norm(self, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False) -> Self:
        return ops.norm(self, ord, axis, keepdims)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.trace, self, offset, axis1, axis2, *args, **options)

    def clip(self, min: Data | None = None, max: Data | None = None, *args: Any, **options: Any) -> Self:
        return _as_numpy(np.clip, self, min, max, *args, **options) if args or options else ops.clip(self, min, max)

    def dot(self, other: Data, out: Any = None) -> Self:
        return ops.dot(self, other) if out is None else _as_numpy(np.dot, self, other, out=out)

    def conj(self) -> Self:
        return self

    def exp(self) -> Self:
        return ops.exp(self)

    def log(self) -> Self:
        return ops.log(self)

    def sqrt(self) -> Self:
        return ops.sqrt(self)

    def square(self) -> Self:
        return ops.square(self)

    def abs(self) -> Self:
        return ops.abs(self)

    def log1p(self) -> Self:
        return ops.log1p(self)

    def expm1(self) -> Self:
        return ops.expm1(self)

    def sin(self) -> Self:
        return ops.sin(self)

    def cos(self) -> Self:
        return ops.cos(self)

    def softplus(self) -> Self:
        return ops.softplus(self)

    def silu(self) -> Self:
        return ops.silu(self)

    def gelu(self) -> Self:
        return ops.gelu(self)

    def leaky_relu(self, negative_slope: float = 0.01) -> Self:
        return ops.leaky_relu(self, negative_slope)

    def elu(self, alpha: float = 1.0) -> Self:
        return ops.elu(self, alpha)

    def tanh(self) -> Self:
        return ops.tanh(self)

    def sigmoid(self) -> Self:
        return ops.sigmoid(self)

    def relu(self) -> Self:
        return ops.relu(self)

    def softmax(self, axis: int = -1) -> Self:
        return ops.softmax(self, axis)

    def log_softmax(self, axis: int = -1) -> Self:
        return ops.log_softmax(self, axis)


class At[T: Recorded]:
    """`t.at[index]`: places in a tensor, for `set` and `add` to make a changed copy of it.

    >>> import autograd_mini as ag
    >>> ag.Tensor([1.0, 2.0, 3.0]).at[[0, 0]].add(10).data
    array([21.,  2.,  3.])
    """

    def __init__(self, x: T, index: Index = ()) -> None:
        self.x: Any = x
        self.index = index

    def __getitem__(self, index: object) -> At[T]:
        return At(self.x, frozen(index))

    def set(self, v: Data) -> T:
        """A copy with `v` in these places. Where an index repeats, the last value stays, as in NumPy."""
        return set_at(ops.asarray(self.x), self.index, v)  # type: ignore[return-value]

    def add(self, v: Data) -> T:
        """A copy with `v` added in these places, once for each time that an index names them."""
        return add_at(ops.asarray(self.x), self.index, v)  # type: ignore[return-value]
