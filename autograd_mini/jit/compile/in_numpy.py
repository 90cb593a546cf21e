"""The nodes that have no kernel, as functions for NumPy."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Shape
from ..program import BOOL, Node


def in_numpy(node: Node) -> Callable[..., Any]:
    """A function of the operands and, last, the array for the result."""
    if isinstance(ufunc := getattr(np, node.op, None), np.ufunc):
        return lambda *arrays: ufunc(*arrays[:-1], out=arrays[-1])
    function: Callable[..., Any]
    if node.op in ("call", "draw", "convolve"):
        function = node.params.function
    elif node.op == "reduce":
        function = functools.partial(getattr(np, node.params[0]).reduce, axis=node.params[1], keepdims=True)
    else:
        function = functools.partial(_scatter, node.shape) if node.op == "scatter" else OTHERS[node.op]

    def run(*arrays: Any) -> None:
        result, out = function(*arrays[:-1]), arrays[-1]
        if np.shape(result) != out.shape:
            raise ValueError("The shape of the result depends on the numbers.")
        out[...] = result

    return run


def _check(bad: Any) -> Any:
    if bad.any():
        raise ValueError("A check failed.")
    return BOOL.type()


def _scatter(shape: Shape, x: Any, rows: Any) -> Any:
    out = np.zeros(shape, x.dtype)
    np.add.at(out, rows, x)
    return out


OTHERS: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "where": np.where,
    "check": _check,
    "take": lambda x, rows: x[rows],
}
