"""The functions of a user's op, wrapped so that they cannot spoil the tape or give a gradient of the wrong shape."""

import functools
import sys
from collections.abc import Callable
from types import LazyImportType
from typing import Any

import numpy as np

from ..core import Rule, Shape, Value, clock
from .trees import leaves
from .values import Abstract, Variable


def is_ours(namespace: dict[str, Any]) -> bool:
    """Whether these globals belong to the engine, or to a package that says it can be trusted like it."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return package == "autograd_mini" or "__jit_stable__" in getattr(sys.modules.get(package), "__dict__", ())


def _copied(x: Any) -> Any:
    """A user's function may write into its arguments, or keep its result and write into that."""
    if isinstance(x, Variable):
        return +x  # type: ignore[operator]
    return x.copy("K") if isinstance(x, np.ndarray | Abstract) else x


class Forward:
    """A user's forward function. `called_at` is the time of its latest call, on the clock that orders the nodes."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function, self.called_at = function, 0

    def __call__(self, /, *inputs: Value, **options: object) -> Value:
        out: Value = _copied(self.function(*map(_copied, inputs), **options))
        self.called_at = next(clock)
        return out


def checked(rule: Rule, name: str, place: int | None) -> Rule:
    """A user's rule for the input at `place`, or with None for all of them at once."""
    return functools.partial(_run_rule, rule, name, place)


def _run_rule(rule: Rule, name: str, place: int | None, /, g: Value, out: Value, *inputs: Value, **options: Any) -> Any:
    result = rule(*map(_copied, (g, out, *inputs)), **options)
    around = {np.shape(x) for x in (*inputs, *leaves(options)) if hasattr(x, "shape")}
    if place is not None:
        return _fitting(result, inputs[place], out.shape, around, name)
    if not hasattr(result, "__len__") or len(result) != len(inputs):
        raise TypeError(f"The rule of {name} must return a list of {len(inputs)} gradients, one for each input.")
    # An input that gets no gradient may be given None.
    return [None if share is None else _fitting(share, x, out.shape, around, name) for share, x in zip(result, inputs)]


def _fitting(share: Any, x: Value, result: Shape, around: set[Shape], name: str) -> Value:
    """The share, unless summing it down to the shape of `x` would hide a mistake."""
    if share is None:
        raise TypeError(f"A rule of {name} returned None. It must return the gradient of its input.")
    shape = np.shape(x)
    if not hasattr(share, "dtype"):
        share = np.full(shape, share, np.result_type(getattr(x, "dtype", float), 0.0))[()]
    have = share.shape
    summed = [axis for axis in range(-len(have), 0) if axis < -len(shape) or shape[axis] != have[axis]]
    if len(have) < len(shape) or any(axis >= -len(shape) and shape[axis] != 1 for axis in summed):
        raise ValueError(f"A rule of {name} returned shape {have} for an input of shape {shape}.")
    for axis in summed if have != result else ():
        if have[axis] != 1 and not any(len(other) >= -axis and other[axis] == have[axis] for other in around):
            raise ValueError(
                f"A rule of {name} returned shape {have} for an input of shape {shape}, which was not broadcast to "
                "that shape. Look for a row that meets a column in the rule. If you mean the sum, write it there."
            )
    return _copied(share)  # type: ignore[no-any-return]


def resolve_import(namespace: dict[str, Any], name: str) -> bool:
    """Do a variable's `lazy import`, if it has one, as reading it would. Returns False if that raises."""
    if type(x := namespace.get(name)) is LazyImportType:
        try:
            namespace[name] = x.resolve()
        except Exception:  # It may be for a branch that is never taken.
            return False
    return True
