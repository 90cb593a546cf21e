"""Make `np.f(t)` call our `f`, and refuse the NumPy functions that would silently leave the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from .tensor import Tensor, is_recorded, value_of

P = ParamSpec("P")
F = TypeVar("F")

OURS: dict[Any, Callable[..., Any]] = {}

# Flat wherever they are defined, or about something other than the values: these give plain NumPy.
NO_DERIVATIVE = frozenset(
    """equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor logical_not
    isnan isinf isfinite isneginf isposinf signbit sign floor ceil trunc fix rint round around floor_divide
    argmax argmin nanargmax nanargmin argsort argpartition argwhere nonzero flatnonzero count_nonzero
    searchsorted digitize isin all any isclose allclose array_equal array_equiv zeros_like ones_like
    empty_like shape ndim size result_type iscomplexobj isrealobj shares_memory may_share_memory
    tril_indices_from triu_indices_from diag_indices_from iscomplex isreal lexsort
    array2string array_repr array_str matrix_rank""".split()  # noqa: SIM905
)


class Differentiable(Protocol[P]):
    """For type checkers: given a tensor, it returns one."""

    @overload
    def __call__(self, x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: Sequence[Tensor], /, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...


class Binary(Protocol[P]):
    """For type checkers: given a tensor as either input, it returns one."""

    @overload
    def __call__(self, a: Tensor, b: Any, /, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, a: Any, b: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, a: Any, b: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...


class Splitting(Protocol[P]):
    """For type checkers: given a tensor, it returns a list of them."""

    @overload
    def __call__(self, x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> list[Tensor]: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **kwargs: P.kwargs) -> list[Any]: ...


def binary(function: Callable[Concatenate[Any, Any, P], Any]) -> Binary[P]:
    return cast(Binary[P], function)


def splitting(function: Callable[Concatenate[Any, P], list[Any]]) -> Splitting[P]:
    return cast(Splitting[P], function)


def differentiable(function: Callable[Concatenate[Any, P], Any]) -> Differentiable[P]:
    return cast(Differentiable[P], function)


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    """Register a function as what these NumPy functions do when they are given a tensor."""

    def register(function: F) -> F:
        OURS.update(dict.fromkeys(numpy_functions, cast(Callable[..., Any], function)))
        return function

    return register


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], method: str = "__call__") -> Any:
    ours = OURS.get(function if method == "__call__" else (function, method))
    if kwargs.get("out") is None and ours is not None:
        kwargs.pop("out", None)
        if kwargs and method == "__call__" and isinstance(function, np.ufunc) and function.signature is None:
            raise TypeError(f"np.{function.__name__} takes no {min(kwargs)}= with a tensor. Use np.where or .astype.")
        return ours(*args, **kwargs)
    if method == "outer" and function in OURS and not kwargs:
        a, b = map(ops.asarray, args)
        return OURS[function](a.reshape(a.shape + (1,) * b.ndim), b)
    # A ufunc's `at` would write even into a read-only array.
    writes_to_tensor = any(isinstance(x, Tensor) for x in (args[:1] if method == "at" else _tuple(kwargs.get("out"))))
    recorded: list[bool] = []
    args, options = _values(args, recorded), dict(zip(kwargs, _values(tuple(kwargs.values()), recorded)))
    name = function.__name__ + ("" if method == "__call__" else f".{method}")
    name = name if isinstance(function, np.ufunc) and not hasattr(np, function.__name__) else f"np.{name}"  # SciPy's
    if any(recorded) and function.__name__ not in NO_DERIVATIVE:
        if ours is not None:
            raise TypeError(
                f"{name} cannot write a recorded result into an array. Write `a = a + t`, not `a += t`; "
                "or, to leave the tape, use t.data."
            )
        raise TypeError(
            f"{name} has no derivative rule, so it would take this tensor off the tape. Write it with `ag` "
            "functions, or make it an op with ag.primitive. To leave the tape, use t.data or t.item()."
        )
    if writes_to_tensor:
        raise TypeError(f"{name} cannot write into a tensor. Use t.at[i].add(v), or write into t.data.")
    return getattr(function, method)(*args, **options)


def _tuple(x: Any) -> tuple[Any, ...]:
    return x if isinstance(x, tuple) else (x,)


def _values(x: Any, recorded: list[bool]) -> Any:
    if type(x) in (list, tuple):
        return type(x)(_values(item, recorded) for item in x)
    if not isinstance(x, Tensor):
        return x
    recorded.append(is_recorded(x))
    value = value_of(x)
    if isinstance(value, np.ndarray):  # NumPy must not write into the tape, or hand out a way to.
        value = value.view()
        value.flags.writeable = False
    return value


def leave_tape(t: Tensor, how: str) -> Any:
    """The value, for a conversion that is allowed only where no gradient could be lost."""
    if is_recorded(t):
        raise TypeError(
            f"{how} would take this tensor off the tape, and its gradient would be lost. Use the `ag` "
            "function (ag.exp for math.exp, ag.stack for np.array, ag.matmul for `frame @ t`), or ask for the "
            "value with .item() or .data."
        )
    return value_of(t)


from . import ops  # noqa: E402  (The ops register themselves here.)
