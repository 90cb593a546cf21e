"""Names for tensors: their own, else the caller's variables, else their place in a model, else numbers."""

import re
from collections.abc import Iterable, Sequence

from ..core import Node
from ..notation.lettering import letters
from .folding import Source
from .layers import Layer, working_of
from .look import subscript, visible


class Names:
    """Gives each tensor or constant array a name that no other on the tape has, however much of it is folded."""

    def __init__(
        self,
        variables: dict[int, str],
        sources: list[Source],
        nodes: list[Node],
        output: Node,
        described: Sequence[Layer] = (),
    ) -> None:
        self.variables, self.output = variables, output
        self.given: dict[int, str] = {}
        self.taken: set[str] = set()
        self.deltas: dict[int, str] = {}
        self.counts: dict[str, int] = {}
        self.copies: dict[str, int] = {}
        self.described: set[Node] = set()
        self.letters = letters()
        # If the lecturer's v₁ is a layer, ours must not be just any result.
        self.plain, self.constant = (next(c for c in spare if c not in self.letters) for spare in ("vtsrqp", "ckmngh"))
        self.layers = _layer_numbers(source.x for source in sources)
        for x in [*(source.x for source in sources), *nodes]:  # The user's names first, so that ours make way.
            if name := x.name or variables.get(id(x)):
                self._give(x, visible(name))
        for layer in described:
            self._give_letters(layer)
        working = working_of(described, nodes)
        for is_working in (False, True):  # What a layer's card hides comes last, so that no number seems to be missing.
            for source in sources:
                if id(source.x) not in self.given and (source.x in working) == is_working:
                    self._give(source.x, self._for_source(source.x, nodes[source.first] if nodes else output))
            for node in nodes:
                if id(node) not in self.given and (node in working) == is_working:
                    self._give(node, self._for_result(node))

    def of(self, x: Node) -> str:
        return self.given[id(x)]

    def gradient(self, x: Node) -> str:
        return self.deltas.get(id(x), f"∇{self.of(x)}")

    def _give(self, x: Node, name: str) -> None:
        unique = name
        while unique in self.taken:
            copies = self.copies[name] = self.copies.get(name, 1) + 1
            unique = name + ("′" * (copies - 1) if copies <= 3 else f"#{copies}")
        self.taken.add(unique)
        self.given[id(x)] = unique
        if name.startswith(before := self.letters.before) and (layer := self._layer(x)) and name == before + layer:
            self.deltas[id(x)] = f"δ{unique.removeprefix(before)}"

    def _give_letters(self, layer: Layer) -> None:
        """A layer's parameters and constant inputs are called as its formulas call them."""
        home = min((x.path[:-1] for x in layer.parameters.values()), key=len, default=())
        for letter, x in layer.parameters.items():
            if id(x) not in self.given and x.op is None:
                self._give(x, letter + self.layers.get(home, "") * (not letter.isascii() or len(letter) == 1))
        for letter, x in layer.inputs.items():
            if id(x) not in self.given and not x.requires_grad:
                self._give(x, letter)
        for x in layer.results.values():  # It may end with a weighted sum, but it is no such layer's u.
            self.described.add(x)

    def _for_source(self, x: Node, user: Node) -> str:
        if x is self.output:
            return self.letters.output
        if not x.requires_grad:
            if is_layer(user) and user.parents[0] is x:
                return self._numbered("x", bare=True)
            return self._numbered(self.letters.target, bare=True) if is_loss(user) else self._numbered(self.constant)
        if not x.path:
            return self._numbered(self.plain)
        name = {"weight": "W", "bias": "b"}.get(x.path[-1], visible(x.path[-1]).replace(" ", "_"))
        return name if name[-1:].isdigit() else name + self.layers.get(x.path[:-1], "") or self._numbered(self.plain)

    def _for_result(self, x: Node) -> str:
        if self.layers and (layer := self._layer(x)):
            return self.letters.before + layer
        if (
            self.layers
            and len(x.parents) == 1
            and (layer := self._layer(x.parents[0]))
            and x.value.shape == x.args[0].shape
        ):
            return self.letters.after + layer
        if x is self.output:
            output = "out" if self.letters.output in self.taken else self.letters.output
            return self._numbered(self.letters.loss if is_loss(x) else output, bare=True)
        return self._numbered(self.plain)

    def _layer(self, x: Node) -> str:
        """The subscript of the layer whose weighted sum `x` is, if it is one."""
        if x in self.described or not is_layer(x) or x.parents[1].op is not None:
            return ""
        return self.layers.get(x.parents[1].path[:-1], "")

    def _numbered(self, letter: str, bare: bool = False) -> str:
        name = letter if bare else ""
        while not name or name in self.taken:
            self.counts[letter] = self.counts.get(letter, 0) + 1
            name = letter + subscript(self.counts[letter])
        return name


def _layer_numbers(leaves: Iterable[Node]) -> dict[tuple[str, ...], str]:
    """A subscript for each module with parameters: its own number in a plain stack of layers, else its turn."""
    paths = list(dict.fromkeys(x.path[:-1] for x in leaves if x.path[1:]))
    numbers = [match[1] for path in paths if (match := re.fullmatch(r"layer (\d+)", "/".join(path)))]
    return {path: subscript(numbers[i] if len(numbers) == len(paths) else i + 1) for i, path in enumerate(paths)}


def is_loss(node: Node) -> bool:
    return node.op is not None and node.op.loss


def is_layer(node: Node) -> bool:
    return node.op is not None and node.op.product == "x Wᵀ"


def likely_parameters(leaves: dict[Node, str]) -> set[Node]:
    """The leaves that belong to a model, or that are called what weights and biases are called."""
    weights = {x for x, name in leaves.items() if x.path or re.match(r"(?i)w(?![a-z]{3})|weight|θ|theta", name)}
    biases = {x for x, name in leaves.items() if re.match(r"b(?![a-z]{2})|bias", name)}
    return weights | biases if weights else weights
