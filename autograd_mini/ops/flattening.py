"""A tree of parameters as one vector, which is what SciPy's optimizers want, and back again."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import Shape
from .primitives.shapes import asarray
from .trees import Tree, leaves, refill, tree_map
from .values import Data, Variable, in_one_dtype, real


def flatten(tree: Tree) -> tuple[Any, Callable[[Data], Tree]]:
    """All the numbers in nested lists, tuples and dicts as one vector, and a function that turns such a vector back.

    A dict is read in the order of its sorted keys. Gradients pass both ways, and each leaf gets back its
    shape and, if it held floats, its dtype.

    >>> vector, unflatten = flatten({"w": np.array([[1.0, 2.0]]), "b": 3.0})
    >>> vector
    array([3., 1., 2.])
    >>> unflatten(10 * vector)["w"]
    array([[10., 20.]])
    """
    parts = [real(asarray(x)) for x in in_one_dtype(leaves(tree))]
    numbered = refill(tree, itertools.count())
    order = _in_order(numbered)
    ends = list(itertools.accumulate(parts[i].size for i in order))
    layout = {i: (end - parts[i].size, parts[i].shape, parts[i].dtype.name) for i, end in zip(order, ends)}
    vector = np.concatenate([parts[i].reshape(-1) for i in order]) if parts else np.zeros(0)
    return vector, functools.partial(_unflatten, numbered, layout, vector.size)


def _in_order(numbered: Tree) -> list[int]:
    """The leaves, in an order that is the same for equal dicts, however they were built."""
    if isinstance(numbered, dict | frozendict):
        try:
            keys = sorted(numbered)
        except TypeError:
            keys = sorted(numbered, key=repr)
        numbered = [numbered[key] for key in keys]
    if isinstance(numbered, list | tuple):
        return [i for item in numbered for i in _in_order(item)]
    return leaves(numbered)


def _unflatten(numbered: Tree, layout: dict[int, tuple[int, Shape, str]], size: int, vector: Data) -> Tree:
    whole = asarray(vector)
    if whole.shape != (size,):
        raise ValueError(f"unflatten needs a vector of shape ({size},), but got shape {whole.shape}.")
    whole = whole if isinstance(whole, Variable) else whole.copy()  # An optimizer may write into its vector.

    def leaf(i: int) -> Any:
        start, shape, dtype = layout[i]
        part = whole[start : start + math.prod(shape)] if shape else whole[start]
        part = part.reshape(shape) if len(shape) > 1 else part
        return part if part.dtype == dtype else part.astype(dtype)

    return tree_map(leaf, numbered)
