"""The tape as the user wrote it, without the steps and the copies that the library adds.

The real tape is never changed: a record that must differ is copied, and so is every record after it that uses it.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from .. import ops
from ..tape import history, record_of
from ..tensor import Tensor
from . import fusing
from .names import is_loss, variable_for


class TidyTape:
    """`output` and its `nodes`, and the stand-in for `keep`. Copies are added to `variables`."""

    def __init__(self, output: Tensor, variables: dict[int, str], keep: Tensor | None) -> None:
        self.output, self.keep, self.variables = output, keep, variables
        self.nodes = self.originals = history(output)
        kinds = {node._op for node in self.nodes}
        self.stand_ins = _equal_constants(self.nodes, variables) if ops.linear in kinds else {}
        self.saturated = any(op and op.name in fusing.BASES and len(op.rules) == 3 for op in kinds)
        self.has_filler = ops.positive in kinds  # `ag.gradients` ends each of its results with one.
        if not (self.stand_ins or self.saturated or self.has_filler):
            return
        self.uses = Counter(id(x) for node in self.nodes for x in node._inputs)
        self.skipped: set[Tensor] = set()
        for node in self.nodes:
            self._tidy(node)
        self.output, self.keep = self._shown(output), self._shown(keep)
        self.nodes = history(self.output)

    def _shown(self, x: Any) -> Any:
        return self.stand_ins.get(id(x), x)

    def _is_unnamed(self, x: Tensor) -> bool:
        return not (x.name or id(x) in self.variables or x is self.keep or x is self.output)

    def _is_free(self, x: Tensor) -> bool:
        """Whether nothing would miss the card of this result."""
        return x._op is not None and self._is_unnamed(x) and self.uses[id(x)] == 1

    def _tidy(self, node: Tensor) -> None:
        record = node
        if self.saturated and fusing.is_saturated_log(node):
            record = fusing.fused_log(node)
        elif self.saturated and node.op == "sum":
            record = fusing.fused_loss(node, self._is_free)
        elif self.has_filler and (source := self._repeated(node)) is not None:
            if self._is_free(source) and source not in self.skipped and source.path == node.path:
                self._copy(self._shown(source), self._shown(source)._inputs, node)
                return
            if self._is_unnamed(node):
                self.stand_ins[id(node)] = self._shown(source)
                self.skipped.add(node)
                return
        if record is not node or any(id(x) in self.stand_ins for x in node._inputs):
            self._copy(record, tuple(map(self._shown, record._inputs)), node)

    def _repeated(self, node: Tensor) -> Tensor | None:
        """The input that a record only repeats: the x of +x, or of 1·x where 1 is the seed of a backward pass."""
        first, x = node._inputs[0], node._inputs[-1]
        is_seed = isinstance(first, Tensor) and not first._requires_grad and self._is_unnamed(first)
        if node._op is ops.positive or (node._op is ops.multiply and is_seed and np.all(node._args[0] == 1)):
            return x if (x.shape, x.dtype) == (node.shape, node.dtype) else None
        return None

    def _copy(self, record: Tensor, inputs: tuple[Any, ...], node: Tensor) -> None:
        """Put `record`, with these inputs, in the place of `node`."""
        copy = record_of(record._op, inputs, record._args, record._options, node._value, node.path)
        copy.name, copy._order = node.name, node._order
        self.stand_ins[id(node)] = copy
        if id(node) in self.variables:
            self.variables[id(copy)] = self.variables[id(node)]


def _equal_constants(nodes: list[Tensor], variables: dict[int, str]) -> dict[int, Any]:
    """A layer reshapes or casts its input, so one input may reach the tape as several arrays. Keep the first."""
    groups: dict[Any, list[tuple[Any, Tensor]]] = {}
    for node in nodes:
        for x, value in zip(node._inputs, node._args):
            if not isinstance(x, Tensor) and np.ndim(value) and (variable_for(x, variables) or not is_loss(node)):
                key = np.squeeze(value).shape, hash(value.astype(np.float32).tobytes())
                groups.setdefault(key, []).append((x, node))
    stand_ins: dict[int, Any] = {}
    for group in groups.values():
        if not any(node._op is ops.linear and node._inputs[0] is x for x, node in group):
            continue
        names = {variable_for(x, variables) for x, _ in group} - {None}
        slices = {x.ctypes.data for x, _ in group if type(x) is np.ndarray and getattr(x.base, "size", 0) > x.size}
        if len(names) <= 1 and len(slices) <= 1:
            first = group[0][0]
            stand_ins |= {id(x): first for x, _ in group if x is not first}
            variables |= {id(first): name for name in names if name}
    return stand_ins
