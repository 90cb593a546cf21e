"""Show the ops of a scope that carries formulas as one card, with those formulas on it and on its wires."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import Node
from ..notation.printing import Formula, join
from ..notation.templates import FIELD, Template
from ..tensor.described import Described, described_scope


@dataclass(eq=False)
class Layer:
    """One call of a layer: the records from `start` up to `stop`, and its tensors that are on the tape, by letter."""

    scope: Described
    start: int
    stop: int
    path: tuple[str, ...]  # Around the scope.
    results: dict[str, Node]  # Only those that are used outside it.
    inputs: dict[str, Node]
    parameters: dict[str, Node]


def layers_on(nodes: Sequence[Node]) -> list[Layer]:
    """The calls that the formulas are true of: in one piece, and with nothing but their results used outside."""
    scopes = [described_scope(node) for node in nodes]
    places: dict[int, list[int]] = defaultdict(list)
    for place, scope in enumerate(scopes):
        if scope is not None and scope.description.write is not None:
            places[id(scope)].append(place)
    if not places:
        return []
    last_use = {x: place for place, node in enumerate(nodes) for x in node.parents} | {nodes[-1]: len(nodes)}
    layers = []
    for inside in places.values():
        start, stop, scope = inside[0], inside[-1] + 1, scopes[inside[0]]
        assert scope is not None
        records, description = nodes[start:stop], scope.description
        leaving = [x for x in records if last_use[x] >= stop]
        results = _by_letter(description.results, leaving)
        if len(records) == len(inside) and set(leaving) == set(results.values()):
            given = list(dict.fromkeys(x for node in records for x in node.parents))
            depth = next(i for i, name in enumerate(records[0].path) if name is scope)
            tensors = _by_letter(description.inputs, given), _by_letter(description.parameters, given)
            layers.append(Layer(scope, start, stop, records[0].path[:depth], results, *tensors))
    return layers


def _by_letter(tensors: Any, nodes: Sequence[Node]) -> dict[str, Node]:
    def is_node_of(t: Any, x: Node) -> bool:
        if isinstance(t, int):
            return x.order == t
        return not x.requires_grad and any(given is t[0] for given in x.args)  # A bare array's node has the original.

    return {letter: x for letter, t in tensors.items() for x in nodes if is_node_of(t, x)}


def working_of(layers: Sequence[Layer], nodes: Sequence[Node]) -> set[Node]:
    """The results and constants, such as a mask, that only the insides of these layers know."""
    records = {node for layer in layers for node in nodes[layer.start : layer.stop]}
    if not records:
        return set()
    constants = {x for node in records for x in node.parents if not x.requires_grad and np.ndim(x.value)}
    known = {x for node in nodes if node not in records for x in node.parents}
    known.update(
        x for layer in layers for part in (layer.results, layer.inputs, layer.parameters) for x in part.values()
    )
    return (records | constants) - known


class Blackboard:
    """A layer's formulas, in the names of one picture."""

    def __init__(
        self, layer: Layer, name_of: Callable[[Node], str], variables: dict[int, str], taken: Container[str]
    ) -> None:
        self.layer, description = layer, layer.scope.description
        assert description.write is not None
        self.formulas = formulas = description.write(set(layer.results))
        lines = [*formulas.results.values(), *formulas.forward, *formulas.backward, *formulas.rules.values()]
        names = {letter: name_of(x) for letter, x in (layer.results | layer.inputs | layer.parameters).items()}
        for letter in {letter for line in lines for letter in FIELD.findall(line)} - set(names):
            # It has no card, as indices have none.
            given = description.inputs.get(letter)
            name = variables.get(id(given[0])) if isinstance(given, tuple) else None
            names[letter] = name or letter
            while not name and names[letter] in taken:
                names[letter] += "′"
        self.template = Template(lines, names)

    def result(self, x: Node) -> Formula:
        letter = next(letter for letter, result in self.layer.results.items() if result is x)
        return self.template.filled(self.formulas.results[letter])

    def forward(self, shown: Node) -> list[Formula]:
        """The other results than the one that is `shown`, and then the letters that they are written in."""
        others = [letter for letter, x in self.layer.results.items() if x is not shown]
        lines = [f"{{{letter}}} = {self.formulas.results[letter]}" for letter in others]
        return list(map(self.template.equation, [*lines, *self.formulas.forward]))

    def backward(self) -> list[Formula]:
        return list(map(self.template.equation, self.formulas.backward))

    def rule(self, x: Node) -> Formula | None:
        """The share of `x`. If it was given as several inputs, that is the sum of theirs."""
        letters = [letter for letter, given in (self.layer.inputs | self.layer.parameters).items() if given is x]
        rules = [self.formulas.rules.get(letter, "") for letter in letters]
        if not rules or not all(rules) or any("#" in rule for rule in rules[:-1]):
            return None
        return join(*[piece for rule in rules for piece in (" + ", self.template.filled(rule))][1:])
