"""Lists, tuples and dicts of arrays, nested to any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same containers, with `function` applied to everything else."""
    if isinstance(tree, dict):
        mapped = tree.copy()  # which keeps the kind of dict
        mapped.update({key: tree_map(function, item) for key, item in tree.items()})
        return mapped
    if isinstance(tree, list | tuple):
        items = [tree_map(function, item) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else type(tree)(items)
    return None if tree is None else function(tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def refill(tree: Any, values: Iterable[Any]) -> Any:
    """The containers of `tree`, holding `values` in place of its leaves."""
    rest = iter(values)
    return tree_map(lambda _: next(rest), tree)
