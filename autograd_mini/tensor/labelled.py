"""Arithmetic with a pandas object, or with another kind of array that has rules of its own.

With a plain w, `(w * df.x).std()` divides by n − 1, and `w * df.x - y` pairs rows by their labels. Our ops do as
NumPy does. So a tensor that came from such arithmetic remembers what it would have been, and each further step is
tried both ways on made-up numbers. If the two ways differ, it is refused.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.trees import leaves, tree_map
from ..ops.values import NUMBERS, Abstract, example_of, numeric, violated
from .storage import Stored, View

PLAIN = NUMBERS | {np.ndarray, np.memmap, list, tuple, slice, str, type(None)}
# These give no array, or give each row in turn.
LEFT_ALONE = {"__iter__", "__len__", "__bool__", "__int__", "__hash__", "item", "tolist"}


def has_own_rules(x: object) -> bool:
    """Whether, beside a plain array, `x` would decide what an operator means."""
    kind = type(x)
    if kind in PLAIN or issubclass(kind, np.generic):
        return False
    if isinstance(x, Stored):
        return x.unlabelled is not None
    kind = x.stands_for() if isinstance(x, Abstract) else kind
    return kind not in PLAIN and (hasattr(kind, "__array_priority__") or hasattr(kind, "__array_ufunc__"))


def beside_labels(what: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`function(*args, **kwargs)`, with every input as a plain array, unless that changes its meaning."""
    given = (args, kwargs)
    with np.errstate(all="ignore"):
        as_given = _tried(function, tree_map(_made_up(labelled=True), given))
        as_arrays = _tried(function, tree_map(_made_up(labelled=False), given))
    # If either way has no meaning, then the code was written for tensors.
    if as_given is not None and as_arrays is not None and not _agree(as_given, as_arrays):
        kind = type(next(getattr(x, "zeros", x) for x in leaves(given) if has_own_rules(x))).__name__
        raise TypeError(
            f"{what} does not mean the same for a {kind} as for an array: it may pair by label, skip NaN, or have "
            f"other defaults. Beside a tensor, take the numbers out first, with .to_numpy() or np.asarray."
        )
    args, kwargs = tree_map(_unlabelled, given)
    result = function(*args, **kwargs)
    if result is None or as_given is None or as_arrays is None or not has_own_rules(as_given):
        return result
    zeros = (as_given != as_given) * 0
    if not isinstance(result, Stored):
        return (zeros + result).astype(result.dtype)
    labelled = object.__new__(_labelled(result.plain))  # type: ignore[arg-type]
    labelled.node, labelled.snapshot, labelled.buffer = result.node, result.snapshot, None
    labelled.view = copy.copy(result.view) or View(result, None, True)
    labelled.unlabelled, labelled.zeros = result, zeros
    return labelled


def _unlabelled(x: Any) -> Any:
    if not has_own_rules(x):
        return x
    return x.unlabelled if isinstance(x, Stored) else numeric(x)


def _made_up(labelled: bool) -> Callable[[Any], Any]:
    """Random numbers in place of the real ones, which might hide a difference: all weights may be 0."""
    rng = np.random.default_rng(0)

    def replace(x: Any) -> Any:
        if not isinstance(x, Stored):
            x = np.asarray(x) if isinstance(x, Abstract) and has_own_rules(x) else example_of(x)
            if not has_own_rules(x):
                return x
            if numeric(x).dtype.kind == "f":
                x = (x != x) * 0 + np.where(np.isnan(numeric(x)), np.nan, rng.uniform(0.2, 0.8, x.shape))
            return x.copy() if labelled else numeric(x).copy()
        numbers = np.where(np.isnan(example_of(x)), np.nan, rng.uniform(0.2, 0.8, x.shape))[()]
        if isinstance(value := x.current().snapshot, Abstract):  # Compiled code is right only for this pattern of NaN.
            violated(np.isnan(value) != np.isnan(numbers))
        return numbers if x.unlabelled is None or not labelled else x.zeros + numbers  # type: ignore[attr-defined]

    return replace


def _tried(function: Callable[..., Any], given: tuple[tuple[Any, ...], dict[str, Any]]) -> Any:
    try:
        result = function(*given[0], **given[1])
    except Exception:
        return None
    return given[0][0] if result is None else result  # It has written into its first argument.


def _agree(a: Any, b: Any) -> bool:
    try:
        return all(
            (np.shape(x) == np.shape(y) or np.size(x) == np.size(y) == 1)
            and np.allclose(numeric(x), y, rtol=1e-12, atol=0, equal_nan=True)
            for x, y in zip(leaves(a), leaves(b), strict=True)
        )
    except TypeError, ValueError:
        return False


@functools.cache
def _labelled(tensor: type[Stored]) -> type[Any]:
    """The subclass whose operators and methods, those that an array has too, go through `beside_labels`."""

    def method(name: str) -> Callable[..., Any]:
        def call(x: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(x, name)(*args, **kwargs) if callable(getattr(tensor, name)) else getattr(x, name)

        def checked(*args: Any, **kwargs: Any) -> Any:
            return beside_labels(f"`{name.strip('_')}`", call, args, kwargs)

        return checked

    names = {name for owner in tensor.__mro__ if owner.__name__ == "Methods" for name in vars(owner)} - LEFT_ALONE
    members: dict[str, Any] = {
        name: method(name) for name in names if callable(getattr(np.ndarray, name, None)) and name != "__class__"
    }
    members |= {"T": property(method("T")), "__hash__": object.__hash__, "__slots__": ("unlabelled", "zeros")}
    members |= {"local": lambda self: self.unlabelled.local(), "__iter__": lambda self: iter(self.unlabelled)}
    return type(tensor.__name__, (tensor,), members)
