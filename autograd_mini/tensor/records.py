"""`ag.tape`: the nodes behind a tensor, as a list that prints as a table."""

import gc
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..core import Node, Value
from ..ops.values import is_bare
from ..safety.passes import whole_history
from .tensor import Tensor


class Record(NamedTuple):
    """One op on the tape. An input is a tensor, or the value of a constant."""

    op: str
    inputs: tuple[Any, ...]
    output: Tensor


class Tape(list[Record]):
    def __repr__(self) -> str:
        labels: dict[Node, str] = {}

        def label(x: Tensor | Value) -> str:
            return labels.setdefault(x.node, x.name or f"t{len(labels)}") if isinstance(x, Tensor) else _brief(x)

        rows = [("result", "op", "inputs", "value")]
        for op, inputs, output in self:
            names = ", ".join(map(label, inputs))
            rows.append((label(output), op, names, _brief(output.node.value)))
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _brief(value: Value) -> str:
    return f"array{np.shape(value)}" if np.ndim(value) else f"{value:.6g}"


def _tensors_at(nodes: set[Node]) -> dict[Node, Tensor]:
    """The user's own tensor for each node that still has one, and a new tensor for the others.

    A node does not point back at its tensor, which would cost every op some time. The garbage collector knows them all.
    """
    found = {t.node: t for t in gc.get_objects() if issubclass(type(t), Tensor) and getattr(t, "node", None) in nodes}
    return {node: found[node] if node in found else Tensor.at_node(node, node.value) for node in nodes}


def tape(t: Tensor) -> Tape:
    """The records behind `t`, in the order in which they ran.

    >>> x = Tensor(2.0, "x")
    >>> tape((x * 3).named("h") + x)
    result  op        inputs  value
    h       multiply  x, 3    6
    t2      add       h, x    8
    """
    if not isinstance(t, Tensor):
        raise TypeError(f"Only a Tensor has a tape, not {type(t).__name__}. Wrap the inputs in ag.Tensor.")
    results = [node for node in whole_history(t.current().node) if node.op is not None]
    tensors = _tensors_at({x for node in results for x in (node, *node.parents) if not is_bare(x)}) | {t.node: t}
    records = Tape()
    for node in results:
        assert node.op is not None
        given = (deepcopy(x) if is_bare(parent) else tensors[parent] for parent, x in zip(node.parents, node.args))
        records.append(Record(node.op.name, tuple(given), tensors[node]))
    return records
