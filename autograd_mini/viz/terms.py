"""The names and formulas of single elements, such as u[0] = x[0]·W[0, 0] + x[1]·W[0, 1] + b[0]."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core import CONSTANT, Node, Value
from ..notation import formulas
from ..notation.printing import ATOM, SUM, Formula, join, name, plain, printed
from ..notation.symbols import Symbol, named, symbol
from . import folding, look
from .reading import Reader

MOST_TERMS = 4


class Element(NamedTuple):
    node: Node
    place: int  # In the flattened value.


def one_hot(like: Value, places: Sequence[int]) -> Value:
    marked = np.zeros(np.shape(like), like.dtype)
    marked.flat[list(places)] = 1
    return marked[()]  # type: ignore[no-any-return]


class Terms:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.names = reader, reader.names
        # As the ops saw them: a weight may have been updated since.
        self.values = {x: value for node in reader.nodes for x, value in zip(node.parents, node.args)}
        self.values[reader.output] = reader.output.value

    def value(self, x: Element) -> Value:
        return np.ravel(self.values[x.node])[x.place]  # type: ignore[no-any-return]

    def name(self, x: Element) -> str:
        return self.names.of(x.node) + self._index(x)

    def gradient_name(self, x: Element) -> str:
        return self.names.gradient(x.node) + self._index(x)

    def _index(self, x: Element) -> str:
        """As in Python, but a layer's one sample is not counted, unless that would rename what the user asked for."""
        shape = np.shape(self.values[x.node])
        index = np.unravel_index(x.place, shape)
        is_weight = x.node is self.reader.keep or (x.node.op is None and x.node.requires_grad)
        if len(shape) == 2 and shape[0] == 1 and self.names.layers and not is_weight:
            index = index[1:]
        return f"[{', '.join(map(str, index))}]" if index else ""

    def feeding(self, x: Element, i: int) -> list[int] | None:
        """The elements of input `i` that `x` is made of, if its op's traits say so. A product's are in order."""
        node, op = x.node, x.node.op
        assert op is not None
        if op.product and i < 2:
            rule, ones = op.rules[i], [np.ones_like(value) for value in node.args]
            assert rule is not None
            used = rule(one_hot(node.value, [x.place]), node.value, *ones)
            used = np.reshape(used, (-1, *np.shape(used)[np.ndim(used) - ones[i].ndim :])).sum(0)
            return [int(place) for place in np.flatnonzero(used)] if used.shape == ones[i].shape else None
        places = np.arange(np.size(node.args[i])).reshape(np.shape(node.args[i]))
        if op.elementwise or op.product:
            return [int(np.broadcast_to(places, node.value.shape).flat[x.place])]
        if op.moving and len(node.parents) == 1:
            return [int(np.ravel(op.forward(places, **node.options))[x.place])]
        return None

    def _inputs(self, x: Element) -> list[list[Element]] | None:
        """For each input, the elements that `x` is made of."""
        feeding = [self.feeding(x, i) for i in range(len(x.node.parents))]
        has_bare_bias = x.node.op and x.node.op.product and x.node.parents[-1] is CONSTANT
        if has_bare_bias or any(places is None for places in feeding):
            return None
        return [[Element(parent, k) for k in places or ()] for parent, places in zip(x.node.parents, feeding)]

    def _symbols(self, node: Node, elements: Sequence[Element] = ()) -> list[Symbol]:
        """The inputs of a node, or one element of each."""
        symbols = []
        for i, (x, value) in enumerate(zip(node.parents, node.args)):
            if folding.is_number(x, value, self.names.variables):
                symbols.append(symbol(value))
            elif elements:
                symbols.append(named(self.name(elements[i]), self.value(elements[i])))
            else:
                symbols.append(named(self.names.of(x), value))
        return symbols

    def _scalar(self, x: Element, inputs: list[list[Element]]) -> tuple[Node, list[Symbol]]:
        """An elementwise op, as if it had been given only the elements that make `x`."""
        args = tuple(np.ravel(value)[one.place] for value, (one,) in zip(x.node.args, inputs))
        scalar = Node(self.value(x), x.node.op, x.node.parents, args, x.node.options)
        return scalar, self._symbols(x.node, [one for (one,) in inputs])

    def forward(self, x: Element, sources: list[Element]) -> tuple[Formula, Formula | None]:
        """The formula of `x` in symbols, and in numbers if it is a sum of products. Its `sources` are always shown."""
        node, op, inputs = x.node, x.node.op, self._inputs(x)
        assert op is not None
        if inputs is None:
            return self._indexed(printed(formulas.forward(node, self._symbols(node))), x), None
        if op.elementwise:
            return printed(formulas.forward(*self._scalar(x, inputs))), None
        if not op.product:
            return name(self.name(inputs[0][0])), None
        terms: list[tuple[Element, ...]] = [*zip(inputs[0], inputs[1]), *map(tuple, inputs[2:])]
        if len(terms) > MOST_TERMS:
            shown = [term for term in terms if not set(term).isdisjoint(sources)][: MOST_TERMS - 1]
            return _sum([*([name(self.name(factor)) for factor in term] for term in shown), [plain("…")]]), None
        in_symbols = _sum([[name(self.name(factor)) for factor in term] for term in terms])
        rounded = sum(np.prod([look.rounded(self.value(factor)) for factor in term]) for term in terms)
        if not np.isclose(rounded, self.value(x), 0.1, 0):  # The terms cancel, and rounding would make the line false.
            return in_symbols, None
        return in_symbols, _sum([[plain(look.factor(self.value(factor))) for factor in term] for term in terms])

    def local(self, x: Element, source: Element, i: int, local: float) -> Formula | None:
        """The formula of ∂x/∂source through input `i`, if one can be found that gives `local`."""
        node, op, inputs = x.node, x.node.op, self._inputs(x)
        assert op is not None
        one, out = node.value.dtype.type(1), named(self.name(x), self.value(x))
        if inputs is not None and op.elementwise:
            scalar, symbols = self._scalar(x, inputs)
            return formulas.backward(scalar, i, symbol(one), out, symbols, local)
        if inputs is not None and op.product and i < 2:
            other = inputs[1 - i][inputs[i].index(source)]
            return name(self.name(other)) if np.isclose(self.value(other), local, 1e-5, 0) else None
        if inputs is not None or (op.routing and local == 1):
            return plain(look.number(local))
        if node.value.ndim:
            return None
        share = next(share for parent, share in self.reader.local_shares(node, one) if parent is source.node)
        rule = formulas.backward(node, i, symbol(one), out, self._symbols(node), share)
        arrays = [self.names.of(parent) for parent, value in zip(node.parents, node.args) if np.ndim(value)]
        if rule is None or np.ravel(share)[source.place] != local or not any(array in rule.text for array in arrays):
            return None  # A rule with no array in it, such as a mean's 1/n, has no elements to index.
        return self._indexed(rule, source)

    def _indexed(self, formula: Formula, x: Element) -> Formula:
        index = self._index(x)
        return join(formula.within(ATOM), index, binding=ATOM) if index else formula


def _sum(terms: list[list[Formula]]) -> Formula:
    pieces = [piece for term in terms for k, factor in enumerate(term) for piece in ("·" if k else " + ", factor)]
    return join(*pieces[1:], binding=SUM)
