"""Find the places where a value is wanted in the end, so that it can be written there and not copied."""

from collections import defaultdict

import numpy as np

from ..program import VIEWS, Node, basic_view
from .buffers import Ref
from .steps import Steps


class Homes:
    """A value's home is its part of a joined array, or a layout in which a later transpose and reshape are free."""

    def __init__(self, steps: Steps, nodes: list[Node]) -> None:
        self.steps, self.wholes = steps, dict[Node, Ref]()
        self.counts = {node: _writes(node) for node in nodes if node.op == "assemble"}
        self.wanted_by: dict[Node, list[tuple[Node, int]]] = defaultdict(list)  # readers, and which operand it is
        self.found: dict[Node, list[Ref]] = {}
        for node in reversed(nodes):
            is_joined = node.op == "assemble" and steps.is_native(node.dtype) and not self.overlaps(node)
            is_merged = node.op == "reshape" and node.args[0].op == "view"
            is_on_the_way = node.op in VIEWS and node in self.wanted_by and node.size == node.args[0].size
            if is_joined or is_merged or is_on_the_way:
                for i, x in enumerate(node.args):
                    self.wanted_by[x].insert(0, (node, i))

    def overlaps(self, assemble: Node) -> bool:
        return self.counts[assemble][1] > 1

    def whole(self, assemble: Node) -> Ref:
        """The array into which the parts go, with zeros where no part will."""
        if assemble not in self.wholes:
            homes = [home for home in self.of(assemble) if home.strides[-1] == 1]
            ref = self.wholes[assemble] = homes[0] if homes else Ref.new(assemble.shape, assemble.dtype)
            if assemble.params[1] and self.counts[assemble] != (1, 1):
                self.steps.clear(ref)
        return self.wholes[assemble]

    def of(self, node: Node) -> list[Ref]:
        waiting = [node]  # Readers go first, and with no recursion: `h = concatenate([h, x])` may nest to any depth.
        while waiting:
            if (x := waiting.pop()) in self.found:
                continue
            readers = self.wanted_by.get(x, ()) if x.size > 1 else ()
            if unknown := [reader for reader, _ in readers if reader not in self.found]:
                waiting += [x, *unknown]
            else:
                self.found[x] = [home for reader, i in readers for home in self._for(x, reader, i) if home]
        return self.found[node]

    def _for(self, node: Node, reader: Node, i: int) -> list[Ref | None]:
        if reader.op == "assemble":
            place = self.whole(reader).viewed(basic_view(reader.params[0][i][1]).function)
            return [place if place.shape == node.shape else None]
        if reader.op == "view":
            return [_before_transpose(place, reader) for place in self.of(reader)]
        places = self.of(reader) or [Ref.new(reader.shape, node.dtype)] * (node.op == "view")
        return [place.reshaped(node.shape) for place in places]


def _writes(assemble: Node) -> tuple[int, int]:
    """The fewest and the most parts that fall on one element, counted up to 2."""
    counts = np.zeros(assemble.shape, np.uint8)
    for _, index in assemble.params[0]:
        place = basic_view(index).function(counts)
        np.minimum(place + 1, 2, out=place)
    return int(counts.min(initial=2)), int(counts.max(initial=0))


def _before_transpose(place: Ref, view: Node) -> Ref | None:
    """Where a view's operand must lie for the view to lie at `place`, if the view only reorders axes."""
    x = Ref.new(view.args[0].shape, view.dtype)
    seen = x.viewed(view.params.function)
    strides = {(n, stride): wanted for n, stride, wanted in zip(seen.shape, seen.strides, place.strides) if n > 1}
    if seen.offset or strides.keys() != {(n, stride) for n, stride in zip(x.shape, x.strides) if n > 1}:
        return None
    return place._replace(shape=x.shape, strides=tuple(strides.get(axis, 0) for axis in zip(x.shape, x.strides)))
