"""The tape as the user wrote it, without the steps and the copies that the library adds.

The real tape is never changed: a node that must differ is copied, and so is every node after it that uses it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..core import Node, history
from ..ops.values import is_bare
from ..safety import saturation
from ..safety.passes import whole_history
from .fusing import fused_steps
from .names import is_layer, is_loss


class TidyTape:
    """`output`, the `nodes` of the ops behind it, and the copy of `keep`. Copies are added to `variables`."""

    def __init__(self, output: Node, variables: dict[int, str], keep: Node | None) -> None:
        self.output, self.keep, self.variables = output, keep, variables
        self.originals = whole_history(output)  # Kept, since `variables` has the ids of its nodes.
        self.nodes = [node for node in self.originals if node.op is not None]
        self.stand_ins = _equal_constants(self.nodes, variables)
        self.fused = fused_steps(self.nodes, [keep])
        has_filler = any(node.op is ops.positive for node in self.nodes)  # `ag.gradients` ends each result with one.
        if not (self.stand_ins or self.fused or has_filler):
            return
        self.uses = Counter(parent for node in self.nodes for parent in node.parents)
        self.skipped: set[Node] = set()
        # The backward pass retraces these step by step.
        self.untouchable = saturation.probabilities_behind(filter(saturation.is_saturated_log, self.nodes))
        for node in self.nodes:
            self._tidy(node, has_filler)
        self.output, self.keep = self._shown(output), keep and self._shown(keep)
        self.nodes = [node for node in history(self.output) if node.op is not None]

    def _shown(self, node: Node) -> Node:
        return self.stand_ins.get(node, node)

    def _is_unnamed(self, x: Node) -> bool:
        return not (x.name or id(x) in self.variables or x is self.keep or x is self.output)

    def _is_free(self, x: Node) -> bool:
        """Whether nothing would miss the card of this result."""
        return x.op is not None and self._is_unnamed(x) and self.uses[x] == 1

    def _tidy(self, node: Node, has_filler: bool) -> None:
        if has_filler and node not in self.untouchable and (source := self._repeated(node)) is not None:
            if self._is_free(source) and source not in self.skipped and source.path == node.path:
                self._copy(self._shown(source), self._shown(source).parents, node)
                return
            if self._is_unnamed(node):
                self.stand_ins[node] = self._shown(source)
                self.skipped.add(node)
                return
        record = self.fused.get(node, node)
        if record is not node or not self.stand_ins.keys().isdisjoint(node.parents):
            self._copy(record, tuple(map(self._shown, record.parents)), node)

    def _repeated(self, node: Node) -> Node | None:
        """The input that a node only repeats: the x of +x, or of 1·x where 1 is the seed of a backward pass."""
        first, x = node.parents[0], node.parents[-1]
        is_seed = not is_bare(first) and not first.requires_grad and self._is_unnamed(first)
        if node.op is ops.positive or (node.op is ops.multiply and is_seed and np.all(node.args[0] == 1)):
            return x if (x.value.shape, x.value.dtype) == (node.value.shape, node.value.dtype) else None
        return None

    def _copy(self, record: Node, parents: tuple[Node, ...], node: Node) -> None:
        """Put `record`, with these parents, in the place of `node`."""
        copy = self.stand_ins[node] = Node(node.value, record.op, parents, record.args, record.options, node.path)
        copy.name, copy.order = node.name, node.order
        if id(node) in self.variables:
            self.variables[id(copy)] = self.variables[id(node)]


def _equal_constants(nodes: Sequence[Node], variables: dict[int, str]) -> dict[Node, Node]:
    """Each use of a bare array has a node of its own. Name those, and keep the first for each array.

    A layer reshapes or casts its input, so one input may even reach the tape as several arrays.
    """
    uses = [(x, node) for node in nodes for x in node.parents if is_bare(x) and x.value.ndim]
    groups: dict[Hashable, list[tuple[Node, Node]]] = defaultdict(list)
    has_layers = any(map(is_layer, nodes))
    firsts: dict[Hashable, Node] = {}
    stand_ins: dict[Node, Node] = {}
    for x, user in uses:
        if name := _variable_for(x.args[0], variables):
            variables[id(x)] = name
        first = firsts.setdefault(id(x if x.args[0] is None else x.args[0]), x)
        if first is not x and (first.value is x.value or np.array_equal(first.value, x.value, equal_nan=True)):
            stand_ins[x] = first
        if has_layers and (name or not is_loss(user)):
            groups[np.squeeze(x.value).shape, hash(x.value.astype(np.float32).tobytes())].append((x, user))
    for group in groups.values():
        if not any(is_layer(user) and user.parents[0] is x for x, user in group):
            continue
        names, given = {variables.get(id(x)) for x, _ in group} - {None}, [x.args[0] for x, _ in group]
        slices = {x.ctypes.data for x in given if type(x) is np.ndarray and getattr(x.base, "size", 0) > x.size}
        if len(names) <= 1 and len(slices) <= 1:
            first = group[0][0]
            stand_ins |= {x: first for x, _ in group if x is not first}
            variables |= {id(first): name for name in names if name}
    return stand_ins


def _variable_for(x: Any, variables: dict[int, str]) -> str | None:
    base: Any = x.base if type(x) is np.ndarray else None  # A layer makes one sample into a row.
    return variables.get(id(x)) or (variables.get(id(base)) if base is not None and np.size(base) == x.size else None)
