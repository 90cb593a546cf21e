"""Lists, tuples and dicts of arrays, nested to any depth."""

from collections.abc import Callable, Iterable
from typing import Any

# A leaf, None, or a list, tuple, dict or frozendict of trees.
type Tree = Any


class Deferred:
    """Something that stands for another object, perhaps a container, until that is needed."""

    __slots__ = ()

    def opened(self) -> Tree:
        raise NotImplementedError


def tree_map(function: Callable[[Any], object], tree: Tree) -> Tree:
    """The same containers, with `function` applied to everything else."""
    kind = type(tree)  # A tracer tells `isinstance` what it stands for, which is slow.
    if issubclass(kind, dict):
        mapped = tree.copy()  # which keeps the kind of dict
        mapped.update({key: tree_map(function, item) for key, item in tree.items()})
        return mapped
    if issubclass(kind, frozendict):
        return kind({key: tree_map(function, item) for key, item in tree.items()})
    if issubclass(kind, (list, tuple)):
        items = [tree_map(function, item) for item in tree]
        return tree._make(items) if hasattr(tree, "_make") else kind(items)
    if issubclass(kind, Deferred):
        return tree_map(function, tree.opened())
    return None if tree is None else function(tree)


def leaves(tree: Tree) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def refill(tree: Tree, values: Iterable[object]) -> Tree:
    """The containers of `tree`, holding `values` in place of its leaves."""
    rest = iter(values)
    return tree_map(lambda _: next(rest), tree)
