"""Names for tensors: their own, else the caller's variables, else their place in a model, else numbers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..tensor import Tensor
from .look import subscript, visible


class Names:
    """Gives each tensor or constant array a name that no other in the picture has."""

    def __init__(self, variables: dict[int, str], shown: Iterable[Any], output: Tensor) -> None:
        self.variables, self.output = variables, output
        self.given: dict[int, str] = {}
        self.taken: set[str] = set()
        self.deltas: dict[int, str] = {}
        self.counts: dict[str, int] = {}
        for x in shown:  # The user's names first, so that ours make way for them.
            if name := self._users(x):
                self._give(x, name)

    def of(self, x: Any, user: Tensor | None = None) -> str:
        """The name of `x`. For a constant, `user` is the result that it went into."""
        return self.given.get(id(x)) or self._give(x, self._users(x) or self._ours(x, user))

    def gradient(self, x: Any) -> str:
        name = self.of(x)
        return self.deltas.get(id(x), f"∇{name}")

    def _give(self, x: Any, name: str) -> str:
        unique, copies = visible(name), 1
        while unique in self.taken:
            copies += 1
            unique = visible(name) + ("′" * (copies - 1) if copies <= 3 else f"#{copies}")
        self.taken.add(unique)
        self.given[id(x)] = unique
        if isinstance(x, Tensor) and x.op == "linear" and unique == _in_layer("u", x.path):
            self.deltas[id(x)] = _in_layer("δ", x.path)
        return unique

    def _users(self, x: Any) -> str | None:
        if isinstance(x, Tensor):
            return x.name or self.variables.get(id(x))
        base: Any = getattr(x, "base", None)  # A layer makes one sample into a row.
        return self.variables.get(id(x)) or (self.variables.get(id(base)) if np.size(base) == np.size(x) else None)

    def _ours(self, x: Any, user: Tensor | None) -> str:
        if not isinstance(x, Tensor) or (not x._requires_grad and x is not self.output):
            if user is not None and user.op == "linear" and user._inputs[0] is x:
                return self._numbered("x", bare=True)
            return self._numbered("d", bare=True) if user is not None and _is_loss(user) else self._numbered("c")
        if x._op is None and x.path:
            letter = {"weight": "W", "bias": "b"}.get(x.path[-1])
            return _in_layer(letter, x.path[:-1]) if letter and x.path[:-1] else letter or ".".join(x.path)
        if x.op == "linear" and x.path:
            return _in_layer("u", x.path)
        before = x._inputs[0] if len(x._inputs) == 1 else None
        if isinstance(before, Tensor) and before.op == "linear" and before.path and x.shape == before.shape:
            return _in_layer("z", before.path)
        if x is self.output:
            return self._numbered("E" if _is_loss(x) else "y" if "y" not in self.taken else "out", bare=True)
        return self._numbered("v" if x._op is not None else "x")

    def _numbered(self, letter: str, bare: bool = False) -> str:
        name = letter if bare else ""
        while not name or name in self.taken:
            self.counts[letter] = self.counts.get(letter, 0) + 1
            name = letter + subscript(self.counts[letter])
        return name


def _in_layer(letter: str, path: tuple[str, ...]) -> str:
    """W₁ for ("layer 1",), and encoder.W₁ for ("encoder", "layer 1")."""
    layer = re.fullmatch(r"layer (\d+)", path[-1]) if path else None
    return ".".join([*path[:-1], letter + subscript(layer[1])] if layer else [*path, letter])


def _is_loss(node: Tensor) -> bool:
    return str(node.op).endswith(("error", "entropy", "loss"))


def likely_parameters(leaves: dict[Tensor, str]) -> set[Tensor]:
    """The leaves that belong to a model, or that are called what weights and biases are called."""
    weights = {x for x, name in leaves.items() if x.path or re.match(r"(?i)w(?![a-z]{3})|weight|θ|theta", name)}
    biases = {x for x, name in leaves.items() if re.match(r"b(?![a-z]{2})|bias", name)}
    return weights | biases if weights else weights
