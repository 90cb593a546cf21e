"""What ops are given: data as people hold it, tensors, and abstract values that stand for arrays."""

import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core import CONSTANT, Node, Op, Options, Value, recording

# Whatever an op takes as an input: a number, an array, a tensor, a DataFrame, or nested lists of them.
type Data = ArrayLike | Sequence["Data"]
type Axis = int | tuple[int, ...] | None
# What a comparison gives.
type Condition = Value | np.bool_ | bool

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
NUMBERS = frozenset({float, int, bool, np.float64, np.float32})
REAL = (numbers.Real, np.bool_)


class Window:
    """How a view looks at the array whose memory it shares: the view is `take(array, **options)`.

    `put(array, part, **options)` is that array with new contents of the view. Without it the view is read-only, and
    without `take` we cannot follow changes of the array.
    """

    __slots__ = ("options", "put", "take")

    def __init__(self, take: Any, put: Callable[..., Value] | None, options: Options) -> None:
        self.take, self.put, self.options = take, put, options


class Variable:
    """What ops need of a tensor: a value, and the node that says where the value came from."""

    __slots__ = ("node", "snapshot")
    node: Node
    snapshot: Value  # Never changed in place, so nodes can share it. Read it through `current()`.
    unlabelled: Self | None = None  # If it came from arithmetic with pandas data, itself without the labels.

    def current(self) -> Self:
        """This tensor with its node and its snapshot up to date or, while `jit` traces, its stand-in."""
        raise NotImplementedError

    def apply(self, op: Op, inputs: tuple[Data, ...], options: Options) -> Self:
        """Run and record an op that has this tensor among its inputs."""
        raise NotImplementedError

    def viewed_by(self, part: Self, window: Window) -> Self:
        """Make `part` follow the writes into this tensor, and the other way round. Return it."""
        raise NotImplementedError


class Abstract:
    """A value whose numbers cannot be looked at: a `jit` tracer, or a symbol in a formula."""

    __slots__ = ()
    value: Value  # The numbers of one call. They show its layout in memory, and must not decide a result.

    def is_float_scalar(self) -> bool:
        """Whether this is known to stand for a NumPy float32 or float64."""
        return False

    def is_constant(self) -> bool:
        """Whether `value` is the same on every call."""
        return False

    def is_same(self, other: object) -> bool:
        """Whether `other` is known to hold the same numbers."""
        return other is self

    def stands_for(self) -> type:
        return np.ndarray

    def forbid(self) -> None:
        """Take note that no element of this boolean value may be true."""

    def copy(self, order: str = "C") -> Any:
        return self


def is_bare(node: Node) -> bool:
    """Whether a node stands for a plain number or array, and not for a tensor. That of an array keeps it in `args`."""
    return node is CONSTANT or (node.op is None and bool(node.args))


def value_of(x: object) -> Any:
    """A tensor's current value, not to be changed. Anything else is returned as it is."""
    return x.current().snapshot if isinstance(x, Variable) else x


def example_of(x: object) -> Any:
    """An array that is laid out in memory as `x` is."""
    x = value_of(x)
    return x.value if isinstance(x, Abstract) else x


def is_recorded(x: object) -> bool:
    """Whether an op on `x`, here and now, would go on the tape."""
    return isinstance(x, Variable) and recording.get() and x.current().node.requires_grad


def tensor_in(data: object) -> Variable | Abstract | None:
    """`data` if it is a tensor. If it is a nested list, the first tensor in it or, failing that, a tracer."""
    if not (isinstance(data, list | tuple) or (type(data) is np.ndarray and data.dtype.hasobject and data.ndim)):
        return data if isinstance(data, Variable) else None
    if set(map(type, data)) <= {float, int}:
        return None
    tracer = None
    for item in data:
        found = item if isinstance(item, Abstract) else tensor_in(item)
        if isinstance(found, Variable):
            return found
        tracer = tracer if found is None else found
    return tracer


def holds_tensors(data: object) -> bool:
    """Whether `data` is a tensor, or a nested list with a tensor or a tracer in it."""
    return tensor_in(data) is not None


def possibly(condition: Condition) -> bool:
    """Whether any element may be true: ask this before skipping work that few inputs need."""
    return condition is not False and (isinstance(condition, Abstract) or bool(np.count_nonzero(condition)))


def violated(condition: Condition) -> bool:
    """Whether any element is true: ask this before raising an error about the numbers in an input.

    Under `jit` the answer is no, and the test moves into the compiled code. When it fails there, the
    plain function is run, and raises the error.

    >>> violated(np.array([0.2, 1.5]) > 1)
    True
    """
    if isinstance(condition, Abstract):
        condition.forbid()
        return False
    return condition if type(condition) is bool else bool(np.count_nonzero(condition))


def surely_between(x: Data, low: float, high: float) -> bool:
    """Whether low < x < high for every element, so that a formula can skip its guards. Under `jit`, no.

    >>> surely_between(np.array([0.2, 1.0]), 0, 1)
    False
    """
    array = x if type(x) is np.ndarray else value_of(x)
    if type(array) is not np.ndarray or not array.size:
        return False
    # argmin and argmax find any NaN, and on a small array they take a quarter of the time of min and max.
    return bool(low < array.item(array.argmin()) and array.item(array.argmax()) < high)


def numeric(data: Any) -> Value:
    """Numbers, lists, arrays or a DataFrame as an array of booleans, integers or floats. May not copy."""
    if isinstance(data, Abstract):
        return data.copy("K")  # type: ignore[no-any-return]
    if "numpy.ma" in sys.modules and _is_masked(data):
        raise ValueError("A masked array would lose its mask: fill it first, with .filled(value).")
    for column, dtype in _polars_columns(data):  # NumPy would be given a date as a number of days.
        if not (dtype.is_numeric() or dtype.is_nested() or str(dtype) == "Boolean"):
            raise TypeError(f"Expected real numbers, but column {column!r} holds {dtype}: convert or drop it first.")
    if hasattr(data, "iloc") and data.ndim == 2 and _is_mixed(data.dtypes):
        return np.asarray(data.to_numpy(np.float64, na_value=np.nan))  # NumPy would make an object of each number.
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError("The rows have different lengths: pad them, or use one tensor a row.") from error
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "O" and all(issubclass(kind, REAL) for kind in set(map(type, array.flat))):
        return array.astype(np.float64)
    for place, item in np.ndenumerate(array):
        if not isinstance(item, REAL) or array.dtype.kind != "O":
            column = f" in column {data.columns[place[1]]!r}" if hasattr(data, "columns") else ""
            found = f"{item!r} at {list(place)}{column}" if place else repr(item)
            raise TypeError(f"Expected real numbers, but found {found}: convert or drop it first.")
    return array.astype(np.float64)


def _is_masked(data: Any) -> bool:
    if not isinstance(data, list | tuple):
        return hasattr(data, "filled") and bool(np.ma.is_masked(data))
    return not NUMBERS.issuperset(map(type, data)) and any(map(_is_masked, data))


def _polars_columns(data: Any) -> Iterable[tuple[str, Any]]:
    return data.schema.items() if hasattr(type(data), "get_columns") else ()


def _is_mixed(dtypes: Sequence[np.dtype[Any]]) -> bool:
    """Whether a DataFrame's columns all hold numbers, but NumPy has no one type for them."""
    kinds = {dtype.kind for dtype in dtypes}
    return kinds <= set("biuf") and ({"b"} < kinds or not all(isinstance(dtype, np.dtype) for dtype in dtypes))


def in_one_dtype(items: Sequence[Any]) -> list[Any]:
    """Things to be stacked. A bare number among them takes the others' dtype, or it would promote float32."""
    if {float, int}.isdisjoint(map(type, items)) or not holds_tensors(items):
        return list(items)
    dtype = np.result_type(0.0, *{x.dtype for x in items if hasattr(x, "dtype")})
    return [dtype.type(x) if type(x) in (float, int) else x for x in items]


def real(x: Value) -> Value:
    """An array of integers or booleans as float64, so that no formula wraps around. Anything else as it is."""
    return x.astype(np.float64) if hasattr(x, "dtype") and x.dtype.kind in "biu" else x


def floating(data: object, dtype: DTypeLike | None = None) -> Value:
    """A private copy of `data` in float32 or float64: an array, or a NumPy scalar if it has no axes."""
    if dtype is None and isinstance(data, Abstract) and data.is_float_scalar():
        return data.copy("K")  # type: ignore[no-any-return]
    array = numeric(data)
    if dtype is None:
        dtype = np.float32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else np.float64
    elif np.dtype(dtype) not in FLOATS:
        raise TypeError(f"A tensor holds float32 or float64, not {np.dtype(dtype)}.")
    array = array.astype(dtype, order="C")
    return array if array.ndim else array[()]
