"""One weight of a matrix: the picture, in scalars, of every element that lies between it and the result.

Each local derivative comes from the op's own rule, and each sum of shares is compared with the tape's gradient.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core import Node, Value, history
from ..notation.printing import partial
from ..ops.primitives.indexing import take_elements
from ..tensor import Tensor
from . import look
from .picture import Card, Picture, Wire
from .reading import MOST_CARDS, MOST_WIRES, Reader, differentiable_inputs, side_of
from .terms import Element, Terms, one_hot

MOST_PROBES = 2000  # An op of unknown form is asked about each element of its result in turn.


class Link(NamedTuple):
    """An element of input `i` of an op, and the derivative by it of one element of the result."""

    source: Element
    i: int
    local: float


type Links = dict[Element, list[Link]]


def element_of(wrt: Tensor, output: Tensor) -> Element | None:
    """The element that `wrt` was read from, if `wrt` is not on the tape itself but a tensor with that element is."""
    on_tape, node, reads = set(history(output.current().node)), wrt.current().node, []
    while node not in on_tape:
        if node.op is None or not (node.op.moving and len(node.parents) == 1):
            return None
        reads.append(node)
        node = node.parents[0]
    if not any(read.op is take_elements for read in reads):
        return None
    places = np.arange(reads[-1].args[0].size).reshape(reads[-1].args[0].shape)
    for read in reversed(reads):
        assert read.op is not None
        places = read.op.forward(places, **read.options)
    if np.size(places) != 1:
        raise ValueError(
            f"wrt is a slice of {np.size(places)} elements, and the result does not depend on wrt itself. Pass one "
            "element, as in wrt=W[0, 1], or the whole tensor, as in wrt=W."
        )
    return Element(node, int(places.item()))


class ElementReader:
    """Builds `picture`, whose first card is the weight. What `max_cards` has no room for is folded into its last."""

    def __init__(self, reader: Reader, place: int, max_cards: int | None, seeded: bool) -> None:
        assert reader.keep is not None
        self.reader, self.terms = reader, Terms(reader)
        self.weight = Element(reader.keep, place)
        self.links: Links = {self.weight: []}
        self.places = {reader.keep: [place]}
        self.folded: list[Node] = []
        self._follow(min(max_cards or MOST_CARDS, MOST_CARDS))
        self.cards = {x: self._card(x, n) for n, x in enumerate(self._leading_to_the_result())}
        self.picture = Picture(list(self.cards.values()), [], reader.picture.objective)
        if self.folded or seeded or reader.output.value.ndim:
            self._add_result()
        self._add_wires()
        self._check()

    # ---- Which elements

    def _follow(self, room: int) -> None:
        wires = 0
        for node in self.reader.nodes:
            inputs = [i for i in differentiable_inputs(node) if node.parents[i] in self.places]
            if not inputs or node not in self.reader.grads:
                continue
            found = None if self.folded else self._links(node, inputs, room - len(self.links) - 1)
            wires += sum(map(len, (found or {}).values()))
            if found is None or wires > min(3 * room, MOST_WIRES - room):
                self.folded.append(node)
            elif found:
                self.links |= found
                self.places[node] = [x.place for x in found]
        if self.folded and len(self.links) == 1:
            raise ValueError(
                f"{self.terms.name(self.weight)} reaches too many elements of {self.reader.names.of(self.folded[0])} "
                f"to list in {room} cards. Explain a loss on fewer samples, or raise max_cards (up to {MOST_CARDS})."
            )

    def _links(self, node: Node, inputs: list[int], room: int) -> Links | None:
        """The elements of `node` that the weight reaches, or None if they are too many."""
        assert node.op is not None
        reached = {i: self._reached(node, i) for i in inputs}
        known = [places for places in reached.values() if places is not None]
        candidates = sorted(set().union(*known)) if len(known) == len(inputs) else range(node.value.size)
        if len(candidates) > (room if known else MOST_PROBES):
            return None
        found: Links = {}
        for place in candidates:
            shares = self.reader.local_shares(node, one_hot(node.value, [place]))
            for i, (x, share) in zip(differentiable_inputs(node), shares):
                if i not in inputs:
                    continue
                feeding = self.terms.feeding(Element(node, place), i)
                for source in self.places[x]:
                    local = float(np.ravel(share)[source])
                    # Where the op's form is not known, an element with no slope is taken to play no part.
                    has_part = local != 0 or not (node.value.ndim or node.op.selecting)
                    if has_part if feeding is None else source in feeding:
                        found.setdefault(Element(node, place), []).append(Link(Element(x, source), i, local))
        return found if len(found) <= room else None

    def _reached(self, node: Node, i: int) -> list[int] | None:
        """Where in `node` the elements of input `i` go, if the op's traits say so."""
        op, marked = node.op, one_hot(node.args[i], self.places[node.parents[i]])
        assert op is not None
        if op.elementwise or (op.product and i == 2):
            marked = np.broadcast_to(marked, node.value.shape)
        elif op.product:
            marked = op.forward(*(marked if k == i else np.ones_like(node.args[k]) for k in range(2)))
        elif op.moving and len(node.parents) == 1:
            marked = op.forward(marked, **node.options)
        else:
            return None
        return [int(place) for place in np.flatnonzero(marked)]

    def _leading_to_the_result(self) -> list[Element]:
        exits = {self.reader.output, *(x for node in self.folded for x in node.parents)}
        useful = {x for x in self.links if x.node in exits}
        for x in reversed(self.links):
            if x in useful:
                useful.update(link.source for link in self.links[x])
        if self.weight not in useful:
            raise ValueError(
                f"No path leads from {self.terms.name(self.weight)} to the result, so its gradient is 0 and there is "
                "nothing to derive. Choose an element that the result uses."
            )
        return [x for x in self.links if x in useful]

    # ---- The picture

    def _card(self, x: Element, number: int) -> Card:
        terms, reader = self.terms, self.reader
        gradient = np.ravel(reader.grads[x.node])[x.place]
        card = Card(number, "result", terms.name(x), terms.value(x), terms.gradient_name(x), gradient)
        if x == self.weight:
            card.role = "parameter" if reader.cards[reader.card_of[id(x.node)]].role == "parameter" else "input"
        else:
            card.formula, card.worked = terms.forward(x, [link.source for link in self.links[x]])
        return card

    def _add_result(self) -> None:
        """A last card for a result that is summed or weighted, or that stands for all that was folded."""
        reader, picture, output = self.reader, self.picture, self.reader.output
        one = output.value.dtype.type(1)
        last = Card(len(self.cards), "result", str(picture.objective), np.sum(output.value * reader.seed))
        last.gradient_name, last.gradient = f"∇{last.name}", one
        arriving: dict[Node, Value] = {output: reader.seed}
        for node in self.folded:
            for x, share in reader.local_shares(node, reader.grads[node]):
                arriving[x] = arriving.get(x, 0) + share
        if self.folded:
            last.role, last.title = "fold", "the later steps"
            picture.folded = (
                f"From {reader.names.of(self.folded[0])} on, the steps are folded into {last.name}: they have too "
                "many elements to list. Raise max_cards, or use fewer samples or units, to see more."
            )
        picture.cards.append(last)
        for (node, place), card in self.cards.items():
            if node in arriving:
                self._connect(card, last, float(np.ravel(arriving[node])[place]))

    def _add_wires(self) -> None:
        for x, target in reversed(self.cards.items()):
            for source, i, local in self.links[x]:
                wire = self._connect(self.cards[source], target, local)
                wire.formula = self.terms.local(x, source, i, local)
                if sum(link.source == source for link in self.links[x]) > 1:
                    wire.side = side_of(x.node, i)
        cards = self.picture.cards
        for wire in self.picture.wires:  # Else one share would be written just as the whole gradient is.
            if wire.target == cards[-1].number and len(cards[wire.source].uses) > 1 and not wire.side:
                wire.side = "the later steps" if self.folded else "direct"

    def _connect(self, source: Card, target: Card, local: float) -> Wire:
        wire = Wire(len(self.picture.wires), source.number, target.number, target.gradient * local, local)
        wire.count, wire.carries, wire.blocked = 1, True, bool(local == 0 and target.gradient != 0)
        self.picture.wires.append(wire)
        source.uses.append(wire)
        return wire

    def _check(self) -> None:
        for card in self.picture.cards[:-1]:
            shares = [float(wire.share) for wire in card.uses]
            slack = 1000 * float(np.finfo(card.gradient.dtype).eps) * max(map(abs, shares))
            if not math.isclose(sum(shares), card.gradient, rel_tol=1e-4, abs_tol=slack + 1e-300):
                gradient = partial(str(self.picture.objective), card.name).text
                raise ValueError(
                    f"{gradient} cannot be derived sum by sum: its shares add up to {look.number(sum(shares))}, and "
                    f"the backward pass gives {look.number(card.gradient)}. That happens at a NaN, an infinity or a "
                    "saturated log. Pass the whole tensor as wrt, to see where."
                )
