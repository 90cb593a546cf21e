"""Where δ is measured in a layer that is made of several ops: at its result, or at each of its time steps."""

from typing import NamedTuple

from autograd_mini.core import Node, history
from autograd_mini.tensor.described import Described, described_scope


class Probe(NamedTuple):
    node: Node
    name: str
    place: int  # Entries are listed by this. It is the node's order, but for steps that ran against time.
    weight: Node | None = None  # The one that each time step uses.


def probes(output: Node) -> list[Probe]:
    """For the layers with formulas behind `output`, in the order in which they ran."""
    calls: dict[int, tuple[Described, list[Node]]] = {}
    for node in history(output):
        if node.op is not None and (scope := described_scope(node)) is not None:
            calls.setdefault(id(scope), (scope, []))[1].append(node)
    return [probe for scope, nodes in calls.values() for probe in _in_one_call(scope, nodes)]


def _in_one_call(scope: Described, nodes: list[Node]) -> list[Probe]:
    description, path = scope.description, nodes[0].path
    name = " / ".join(path[: next(i for i, part in enumerate(path) if part is scope)]) or str(scope)
    found = []
    for letter, (label, is_reversed) in description.loops.items():
        order = description.parameters[letter]
        steps = [(node, x) for node in nodes for x in node.parents if x.order == order]
        in_time = steps[::-1] if is_reversed else steps
        for t, ((node, weight), (turn, _)) in enumerate(zip(in_time, steps), 1):
            found.append(Probe(node, f"{name} ({label}{', ' * bool(label)}step {t})", turn.order, weight))
    if found:
        return sorted(found, key=lambda probe: probe.node.order)
    results = [node for order in description.results.values() for node in nodes if node.order == order]
    return [Probe(node, name, node.order) for node in results[:1]]
