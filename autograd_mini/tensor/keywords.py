"""Fit the arguments of a call to NumPy onto our function. Each is passed on, honoured here, or refused by name.

Nothing is listed function by function: NumPy's signature and ours say what is left over.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

from ..ops.definition import Primitive
from ..ops.primitives.selection import where
from ..ops.primitives.shapes import astype, copy
from ..ops.refusal import Refusal
from ..ops.trees import tree_map
from ..ops.values import FLOATS, Variable

Function = Callable[..., Any]
Args = tuple[Any, ...]
Keywords = dict[str, Any]

NO_VALUE: object = vars(np)["_NoValue"]  # NumPy's default, where None would mean something
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
# Values that ask nothing of us. They are needed where no signature shows the default, as for a ufunc.
HARMLESS: dict[str, tuple[object, ...]] = {
    "casting": ("same_kind", "unsafe"),
    "device": (None, "cpu"),
    "dtype": (None,),
    "keepdims": (False,),
    "order": ("K",),
    "out": (None,),
    "overwrite_input": (False, True),
    "signature": (None,),
    "subok": (False, True),
    "where": (True,),
}
CURES = {
    "axes": "Move the axes first, with np.moveaxis.",
    "casting": "Leave it out, and convert the inputs with .astype.",
    "device": "Tensors live on the CPU, so leave it out.",
    "mean": "Leave it out: the mean is computed on the tape.",
    "order": "Leave it out. For a layout in memory, call .copy(order) on the result.",
    "signature": "Write dtype= in its place.",
    "where": "Choose the elements first, with np.where or a mask.",
    "writeable": "Leave it out, and write into the tensor itself.",
}
ANY_CURE = "Leave it out. Or, to leave the tape, pass t.data."


class Taken(NamedTuple):
    """What our function takes in NumPy's sense: so many arguments by position, and these by name."""

    positions: int
    names: frozenset[str]
    any_name: bool


@functools.cache
def _numpy_parameters(function: Function) -> tuple[Parameter, ...]:
    if isinstance(function, np.ufunc):  # NumPy has already named all but the inputs.
        return ()
    return tuple(inspect.signature(function).parameters.values())


@functools.cache
def _taken(function: Function, ours: Function) -> Taken:
    if isinstance(ours, Primitive):
        return Taken(sum(p.default is p.empty for p in _numpy_parameters(function)) or sys.maxsize, frozenset(), False)
    mine, theirs = list(inspect.signature(ours).parameters.values()), _numpy_parameters(function)
    kinds, positional = {p.kind for p in mine}, [p for p in mine if p.kind in POSITIONAL]
    differing = (i for i, (a, b) in enumerate(zip(positional, theirs)) if a.name != b.name and b.default is not b.empty)
    positions = next(differing, sys.maxsize if Parameter.VAR_POSITIONAL in kinds else len(positional))
    names = frozenset(p.name for p in mine if p.default is not p.empty)
    return Taken(positions, names, Parameter.VAR_KEYWORD in kinds)


def fits(function: Function, ours: Function, args: Args, kwargs: Keywords) -> bool:
    """Whether our function can be given these arguments as they are."""
    positions, names, _ = _taken(function, ours)
    if not kwargs:
        return len(args) <= positions
    return len(args) <= positions and names.issuperset(kwargs) and id(NO_VALUE) not in map(id, kwargs.values())


def by_name(function: Function, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
    """The same call, with the required arguments by position, the others by name, and none at its default."""
    parameters = _numpy_parameters(function)
    if not parameters:
        return args, {name: value for name, value in kwargs.items() if value is not NO_VALUE}
    try:
        given = inspect.Signature(parameters).bind(*args, **kwargs).arguments
    except TypeError as error:  # Only from a method. NumPy has checked the call of a function.
        raise TypeError(f"{function.__name__} takes NumPy's arguments, but {error}.") from None
    required: list[Any] = []
    named: Keywords = {}
    for p in (p for p in parameters if p.name in given):
        value = given[p.name]
        if p.kind is p.VAR_POSITIONAL:
            required.extend(value)
        elif p.kind is p.VAR_KEYWORD:
            named |= value
        elif p.default is p.empty and p.kind in POSITIONAL:
            required.append(value)
        elif not _is_same(value, p.default):
            named[p.name] = value
    return tuple(required), named


def _is_same(value: object, default: object) -> bool:
    is_simple = issubclass(type(value), str | int | float | np.generic)
    return value is default or (is_simple and bool(value == default))


def honour(name: str, function: Function, ours: Function, args: Args, kwargs: Keywords) -> Any:
    """Call our function with what it takes, and see to the rest: `dtype`, and a ufunc's `where` and `order`."""
    taken = _taken(function, ours)
    passed = {key: value for key, value in kwargs.items() if taken.any_name or key in taken.names}
    rest = {
        key: value
        for key, value in kwargs.items()
        if key not in passed and not any(_is_same(value, harmless) for harmless in HARMLESS.get(key, ()))
    }
    if function is np.einsum and rest.get("casting") == "safe" and "dtype" not in rest:
        del rest["casting"]  # Its default, which its signature does not show.
    dtype = rest.pop("dtype", None)
    mask = rest.pop("where", None) if is_elementwise(function, name) else None
    order = rest.pop("order") if rest.get("order") in ("C", "F") and function is not np.sort else None
    for key, value in rest.items():
        shown = repr(value) if isinstance(value, str | bool) else ""
        raise Refusal(name, f"{key}={shown}", CURES.get(key, ANY_CURE))
    if dtype is not None and np.dtype(dtype) not in FLOATS:
        raise Refusal(name, f"dtype={np.dtype(dtype)}", "Tensors hold float32 or float64. For others, pass t.data.")
    if dtype is not None:
        args = tree_map(lambda x: _as_dtype(x, dtype), args)
    result = ours(*args, **passed) if mask is None else _only_where(mask, functools.partial(ours, **passed), args)
    if dtype is not None:
        result = tree_map(lambda x: _as_dtype(x, dtype), result)
    return result if order is None else copy(result, order)


def is_elementwise(function: Function, name: str) -> bool:
    """Whether this is a plain call of a ufunc, and not of a method such as `reduce`."""
    is_ufunc = isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
    return function is np.clip or (is_ufunc and name.removeprefix("np.") == function.__name__)


def _as_dtype(x: Any, dtype: Any) -> Any:
    return astype(x, dtype, copy=False) if isinstance(x, Variable) else x


def _only_where(mask: Any, ours: Function, args: Args) -> Any:
    """NumPy leaves the other elements unset, and here they are 0. No gradient reaches their inputs, not even NaN."""
    with np.errstate(all="ignore"):
        return where(mask, ours(*(where(mask, x, 1.0) if isinstance(x, Variable) else x for x in args)), 0.0)
