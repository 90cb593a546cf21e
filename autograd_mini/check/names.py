"""What a report calls each tensor: the user's name for it, a short formula, or a name that is coined and defined."""

import itertools
import re

import numpy as np

from ..core import Node, Value
from ..notation import formulas
from ..notation.printing import MOST_INPUTS, Formula, printed
from ..notation.symbols import Symbol, named, symbol
from ..ops.values import is_bare

LONGEST_FORMULA = 40
DEEPEST = 2  # A formula that nests more ops than this is hard to read after a ∂.
MOST_DEFINED = 8


class Names:
    """`variables` are the caller's, by the `id` of a node. `usual` has the textbook's names for parts of layers."""

    def __init__(
        self, records: dict[Node, Node], given: dict[Node, int], variables: dict[int, str], usual: dict[Node, str]
    ) -> None:
        self.records, self.given, self.variables = records, given, variables
        self.formulas: dict[Node, Formula] = {}
        self.coined: dict[Node, str] = {}
        taken = {*variables.values(), *(x.name for record in records.values() for x in (record, *record.parents))}
        spare = (name for k in itertools.count(1) if (name := f"t{k}") not in taken)
        nesting: dict[Node, int] = {}
        for node, record in records.items():
            if not (self._own(node) or node.path):
                nesting[node] = 1 + max(nesting.get(x, 0) for x in record.parents)
                if node in usual or nesting[node] > DEEPEST:
                    self.coined[node] = usual[node] if node in usual and usual[node] not in taken else next(spare)
                    nesting[node] = 0

    def _own(self, t: Node) -> str | None:
        return t.name or self.variables.get(id(t))

    def short(self, t: Node) -> Formula:
        if t not in self.formulas:
            tries = [printed(self._symbol(t, t.value, nesting)) for nesting in (DEEPEST, 1)]
            self.formulas[t] = tries[len(tries[0].text) > LONGEST_FORMULA]
        return self.formulas[t]

    def where(self, t: Node) -> str:
        """Its scope, such as "layer 2", or else its name, with the op that made it."""
        if t.path:
            return " ".join(t.path)
        if t.op is None or not (name := self._own(t) or self.coined.get(t)):
            return self.short(t).text
        return f"{name} = {printed(self._applied(self.records.get(t, t), DEEPEST + 1)).text}"

    def legend(self, text: str) -> list[str]:
        """A note that defines the coined names in `text`, and those in their definitions, if it has any."""
        words, lines = set(re.findall(r"[^\W\d]+\d+", text)), list[str]()
        for node, name in reversed(self.coined.items()):
            if name in words and len(lines) < MOST_DEFINED:
                lines.insert(0, self.where(node))
                words.update(re.findall(r"[^\W\d]+\d+", lines[0]))
        return [f"Here {'; '.join(lines)}."] if lines else []

    def _symbol(self, t: Node, value: Value, nesting: int) -> Symbol:
        """Its name or else its formula."""
        if is_bare(t):
            return named("x", value) if np.ndim(value) else symbol(value)
        if name := self._own(t) or self.coined.get(t):
            return named(name, value)
        if t.op is None:
            return named(" ".join(t.path) or (f"tensor {self.given[t] + 1}" if t in self.given else "a leaf"), value)
        if t.path:
            return named(f"{' '.join(t.path)} {(self.records.get(t, t).op or t.op).name}", value)
        return self._applied(self.records.get(t, t), nesting) if nesting else named("…", value)

    def _applied(self, record: Node, nesting: int) -> Symbol:
        given = zip(record.parents[:MOST_INPUTS], record.args)
        inputs = [self._symbol(x, value, nesting - 1) for x, value in given]
        return formulas.forward(record, inputs + [named("…", x) for x in record.args[MOST_INPUTS:]])
