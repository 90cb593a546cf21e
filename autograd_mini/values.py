"""The values inside tensors: arrays, NumPy scalars, and abstract values that stand for them."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from .tape import Op

# Anything that can flow through a rule: an array, a number, a Tensor, a tracer or a symbol.
Value: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
REAL = (numbers.Real, np.bool_)


class Abstract:
    """A value whose numbers cannot be looked at: a `jit` tracer, or a symbol in a formula."""

    __slots__ = ()

    def is_float_scalar(self) -> bool:
        """Whether this is known to stand for a NumPy float32 or float64."""
        return False

    def apply(self, op: Op, inputs: list[Value], options: dict[str, Any]) -> Value:
        """Stand for `op.forward(*inputs, **options)`, where this value is one of the inputs."""
        return op.forward(*inputs, **options)

    def forbid(self) -> None:
        """Take note that no element of this boolean value may be true."""

    def copy(self) -> Value:
        return self


def possibly(condition: Value) -> bool:
    """Whether any element may be true: ask this before skipping work that few inputs need."""
    return condition is not False and (isinstance(condition, Abstract) or bool(np.count_nonzero(condition)))


def violated(condition: Value) -> bool:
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


def numeric(data: Any) -> Value:
    """Numbers, lists, arrays or a DataFrame as an array of booleans, integers or floats. May not copy."""
    if isinstance(data, Abstract):
        return data.copy()
    if hasattr(data, "filled") and np.ma.is_masked(data):
        raise ValueError("A masked array would lose its mask: fill it first, with .filled(value).")
    if hasattr(data, "iloc") and data.ndim == 2 and _is_mixed(data.dtypes):
        return data.to_numpy(np.float64, na_value=np.nan)  # NumPy would make an object of each number.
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


def _is_mixed(dtypes: Any) -> bool:
    """Whether a DataFrame's columns all hold numbers, but NumPy has no one type for them."""
    kinds = {dtype.kind for dtype in dtypes}
    return kinds <= set("biuf") and ({"b"} < kinds or not all(isinstance(dtype, np.dtype) for dtype in dtypes))


def real(x: Value) -> Value:
    """An array of integers or booleans as float64, so that no formula wraps around. Anything else as it is."""
    return x.astype(np.float64) if hasattr(x, "dtype") and x.dtype.kind in "biu" else x


def floating(data: Any, dtype: Any = None) -> Value:
    """A private copy of `data` in float32 or float64: an array, or a NumPy scalar if it has no axes."""
    if dtype is None and isinstance(data, Abstract) and data.is_float_scalar():
        return data.copy()
    array = numeric(data)
    if dtype is None:
        dtype = np.float32 if array.dtype.kind == "f" and array.dtype.itemsize <= 4 else np.float64
    elif np.dtype(dtype) not in FLOATS:
        raise TypeError(f"A tensor holds float32 or float64, not {np.dtype(dtype)}.")
    array = array.astype(dtype, order="C")
    return array if array.ndim else array[()]
