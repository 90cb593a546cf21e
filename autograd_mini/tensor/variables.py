"""What the user's code calls its tensors, so that pictures and reports can use the same names."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .tensor import Tensor

LONGEST_LIST = 64


def callers_variables() -> dict[int, str]:
    """The names in the code that called our caller: by the `id` of a tensor's node, or by that of an array."""
    frame = sys._getframe(2)
    variables = [(k, x) for k, x in [*frame.f_locals.items(), *frame.f_globals.items()] if _is_users(str(k))]
    names: dict[int, str] = {}
    for name, x in variables:
        if type(x) is np.ndarray or isinstance(x, Tensor):
            names.setdefault(id(getattr(x, "node", x)), str(name))
    for name, x in variables:
        for key, item in _items(str(name), x, depth=2):
            names.setdefault(id(item.node), key)
    return names


def _is_users(variable: str) -> bool:
    """A notebook keeps old results in `_` and `Out`."""
    return variable.isidentifier() and not variable.startswith("_") and variable != "Out"


def _items(name: str, x: Any, depth: int) -> Iterator[tuple[str, Tensor]]:
    if type(x) in (list, tuple, dict, frozendict) and len(x) <= LONGEST_LIST and depth:
        for key, item in list(x.items() if isinstance(x, dict | frozendict) else enumerate(x)):
            label = key if isinstance(key, str) else f"{name}[{key}]"
            if not isinstance(item, Tensor):
                yield from _items(label, item, depth - 1)
            elif not item.path:  # W₁ says more than parameters[0].
                yield label, item
