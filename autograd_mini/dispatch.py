"""Make `np.f(t)` call our `f`, and refuse the NumPy functions that would silently leave the tape."""

from __future__ import annotations

from collections.abc import Callable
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
    array2string array_repr array_str matrix_rank""".split()  # noqa: SIM905
)


class Differentiable(Protocol[P]):
    """For type checkers: given a tensor, it returns one."""

    @overload
    def __call__(self, x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...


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
        return ours(*args, **kwargs)
    recorded: list[bool] = []
    args, options = _values(args, recorded), dict(zip(kwargs, _values(tuple(kwargs.values()), recorded)))
    name = function.__name__ + ("" if method == "__call__" else f".{method}")
    if any(recorded) and name not in NO_DERIVATIVE:
        if ours is not None:
            raise TypeError(
                f"np.{name} cannot write a recorded result into an array. Write `a = a + t`, not `a += t`; "
                "or, to leave the tape, use t.data."
            )
        raise TypeError(
            f"np.{name} has no derivative rule, so it would take this tensor off the tape. Write it with `ag` "
            "functions, or make it an op with ag.primitive. To leave the tape, use t.data or t.item()."
        )
    if any(isinstance(out, Tensor) for out in _tuple(kwargs.get("out"))):
        raise TypeError(f"np.{name} cannot write into a tensor. Pass out=t.data.")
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
            "function (ag.exp for math.exp, ag.stack for np.array), or ask for the value with .item() or .data."
        )
    return value_of(t)
