"""Make `np.f(t)` call our `f`, and refuse the NumPy functions that would silently leave the tape."""

from typing import Any

import numpy as np

from ..ops.primitives.selection import where
from ..ops.primitives.shapes import asarray
from ..ops.refusal import Refusal
from ..ops.registry import OURS
from ..ops.trees import leaves, tree_map
from ..ops.values import is_recorded, value_of
from . import keywords
from .labelled import beside_labels, has_own_rules
from .storage import Stored
from .writes import assign

# Flat wherever they are defined, or about something other than the values: these give plain NumPy.
NO_DERIVATIVE = frozenset(
    """equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor logical_not
    isnan isinf isfinite isneginf isposinf signbit sign floor ceil trunc fix rint round around floor_divide
    argmax argmin nanargmax nanargmin argsort argpartition argwhere nonzero flatnonzero count_nonzero
    searchsorted digitize isin all any isclose allclose array_equal array_equiv zeros_like ones_like
    empty_like shape ndim size result_type iscomplexobj isrealobj shares_memory may_share_memory
    tril_indices_from triu_indices_from diag_indices_from iscomplex isreal lexsort imag angle
    array2string array_repr array_str matrix_rank""".split()  # noqa: SIM905
)


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], method: str = "__call__") -> Any:
    """A NumPy function, or a method of a ufunc, that has a tensor among its arguments."""
    if any(map(has_own_rules, args)):
        return beside_labels(_name(function, method), getattr(function, method), args, kwargs)
    ours = OURS.get(function if method == "__call__" else (function, method))
    if ours is not None and not kwargs and type(function) is np.ufunc:
        return ours(*args)
    if ours is None and method == "outer" and function in OURS:
        a, b = map(asarray, args)
        return call(function, (a.reshape(a.shape + (1,) * b.ndim), b), kwargs)
    try:
        if ours is not None and keywords.fits(function, ours, args, kwargs):
            return ours(*args, **kwargs)
        if ours is not None:
            args, kwargs = keywords.by_name(function, args, kwargs)
        out = kwargs.get("out")
        (target,) = out if isinstance(out, tuple) and len(out) == 1 else (out,)
        if isinstance(target, Stored):
            return _into(target, function, args, kwargs, method)
        if ours is not None and out is None:
            return keywords.honour(_name(function, method), function, ours, args, kwargs)
    except Refusal:
        if any(map(is_recorded, leaves((args, kwargs)))):
            raise
    return _off_the_tape(function, method, args, kwargs, ours is not None)


def _into(target: Stored, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], method: str) -> Stored:
    """`out=target`. What a ufunc's `where=` leaves out stays as it was."""
    rest = {name: value for name, value in kwargs.items() if name != "out"}
    mask = rest.get("where", True) if keywords.is_elementwise(function, _name(function, method)) else True
    if function not in OURS and mask is not True:
        del rest["where"]
    result = call(function, args, rest, method)
    assign(target, ..., result if mask is True else where(mask, result, target))  # type: ignore[arg-type]
    return target


def _off_the_tape(function: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any], has_rule: bool) -> Any:
    tensors = [x for x in leaves((args, kwargs)) if isinstance(x, Stored)]
    name = _name(function, method)
    if function.__name__ not in NO_DERIVATIVE:
        if any(map(is_recorded, tensors)) and has_rule and "where" in kwargs and type(function) is np.ufunc:
            raise Refusal(name, "out= an array", f"Write np.where(mask, {name}(...), out): it skips NaN too.")
        if any(map(is_recorded, tensors)) and has_rule:
            raise TypeError(
                f"{name} cannot write a recorded result into an array. Leave out= out, and write `a = a + t`, not "
                "`a += t`; or, to leave the tape, use t.data."
            )
        if any(map(is_recorded, tensors)):
            raise TypeError(
                f"{name} has no derivative rule, so it would take this tensor off the tape. Write it with `ag` "
                "functions, or make it an op with ag.primitive. To leave the tape, use t.data or t.item()."
            )
        for t in tensors:
            t.note_exit(name)
    if method == "at" and isinstance(args[0], Stored):  # It would write even into a read-only array.
        raise TypeError(f"{name} cannot write into a tensor. Use t.at[i].add(v), or write into t.data.")
    args, kwargs = tree_map(_read_only, (args, kwargs))
    return getattr(function, method)(*args, **kwargs)


def _name(function: Any, method: str) -> str:
    name = function.__name__ + ("" if method == "__call__" else f".{method}")
    if isinstance(function, np.ufunc):
        return f"np.{name}" if hasattr(np, function.__name__) else name  # SciPy's
    return f"np.{'linalg.' * (function.__module__ == 'numpy.linalg')}{name}"


def _read_only(x: object) -> object:
    """NumPy must not write into the tape, or hand out a way to."""
    value = value_of(x)
    if isinstance(x, Stored) and isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value
