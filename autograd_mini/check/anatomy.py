"""Find in any graph the parts where people go wrong: layers, activations, the penalty and the batch mean."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .. import ops
from ..core import Node, Op, Value, pull_back
from ..notation.lettering import letters
from ..notation.printing import ATOM
from ..ops.primitives.logits import softmax_op
from ..ops.primitives.reductions import mean_op
from ..ops.values import is_bare
from ..safety.passes import whole_history
from .names import Names


def op_of(node: Node) -> Op:
    assert node.op is not None
    return node.op


def recorded(node: Node) -> list[Node]:
    """The inputs that get a gradient, each once."""
    return list(dict.fromkeys(x for x in node.parents if x.requires_grad))


def multiple(a: Value | float, b: Value) -> float | None:
    """The c for which a = c·b, if there is one."""
    if np.shape(a) != np.shape(b) or not np.any(b):
        return None
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    c = float(np.vdot(a, b) / np.vdot(b, b))
    return c if np.abs(a - c * b).max() <= 1e-5 * np.abs(a).max() else None


@dataclass(eq=False)
class Layer:
    """z = f(u), where u = product + bias. `w` and `x` say which inputs of the product are the weight and the data."""

    product: Node
    w: int
    x: int
    u: Node
    bias: Node | None = None
    z: Node | None = None

    @property
    def weight(self) -> Node:
        return self.product.parents[self.w]

    @property
    def below(self) -> Node | None:
        """The data, if a gradient goes back to it."""
        x = self.product.parents[self.x]
        return x if x.requires_grad else None

    @property
    def data(self) -> Value:
        return self.product.args[self.x]

    @property
    def sample_axis(self) -> int:
        return 0 if self.x == 0 else -1


class Anatomy:
    """A graph, with its parts sorted out. `right` holds the true gradient of every tensor in it."""

    def __init__(self, loss: Node, right: dict[Node, Value], given: list[Node], names: dict[int, str]):
        self.loss, self.right = loss, right
        self.given = {t: k for k, t in enumerate(given)}
        self.records = {
            node: _as_activation(node, self.given) for node in whole_history(loss) if node.op and node in right
        }
        self.users: dict[Node, list[Node]] = defaultdict(list)
        for node in reversed(list(self.records)):
            if node is not loss and not self.users[node]:  # It is inside an activation that was written out.
                del self.records[node]
                continue
            for x in recorded(self.records[node]):
                self.users[x].append(node)

        self.terms = self._terms()
        self.strength = self._set_penalty_aside()
        self.nodes = list(self.records)
        self.ends = [t for t in self.terms if t in self.records and not _is_linear(self.records[t])]
        self.divisors = self._divisors()
        self.layers = self._layers()
        self.activations = [node for node, record in self.records.items() if _is_one_argument(record)]
        self.samples, self.outputs = self._batch()
        parts = [
            (t, f"{c}{k}") for k, layer in enumerate(self.layers, 1) for t, c in zip((layer.u, layer.z), letters())
        ]
        self.names = Names(self.records, self.given, names, {t: name for t, name in parts if t is not None})

        # reach[t] has bit k set if given[k] is t or lies behind it. depth[t] counts the weights on the way to t.
        self.reach: dict[Node, int] = defaultdict(int, {t: 1 << k for k, t in enumerate(given)})
        for node, record in self.records.items():
            for x in recorded(record):
                self.reach[node] |= self.reach[x]
        self.depth = {loss: 0}
        steps = {(layer.product, layer.below) for layer in self.layers} | set(self.scalings())
        for node in reversed(self.nodes):
            for x in recorded(self.records[node]):
                self.depth[x] = max(self.depth.get(x, 0), self.depth.get(node, 0) + ((node, x) in steps))

    def _terms(self) -> list[Node]:
        """The tensors that reach the loss only by being added up and scaled."""
        terms = {self.loss: None}
        for node in reversed(self.records):
            if node in terms and _is_linear(self.records[node]):
                terms.update(dict.fromkeys(recorded(self.records[node])))
        return list(terms)

    def _set_penalty_aside(self) -> dict[Node, float]:
        """Take the terms ½ λ Σ w² out of the graph, and return each weight's λ."""
        strength: dict[Node, float] = defaultdict(float)
        has_arrays = any(t.value.size > 1 for t in self.records)
        for node in self.terms:
            inputs = recorded(node)
            if node not in self.records or _is_linear(node) or len(inputs) != 1 or inputs[0].op is not None:
                continue
            w, shares = inputs[0], pull_back(node, self.right[node])
            value = next(arg for x, arg in zip(node.parents, node.args) if x is w)
            # Any share of a lone number is a multiple of it, and x² in a graph of scalars is no penalty.
            if len(self.users[w]) > 1 and (w.value.size > 1 or has_arrays):
                c = multiple(sum(share for _, share in shares), value)
                if c is not None and c > 0:
                    strength[w] += c
                    self.users[w] = [user for user in self.users[w] if user is not node]
                    del self.records[node]
        return dict(strength)

    def value(self, t: Node) -> Value:
        """A tensor's value as the forward pass saw it."""
        if t.op is not None or not self.users[t]:
            return t.value
        user = self.records[self.users[t][0]]
        return next(arg for x, arg in zip(user.parents, user.args) if x is t)

    def rerun(self, changed: dict[Node, Value], blur: Callable[[Value], Value] | None = None) -> dict[Node, Node]:
        """The records of another forward pass, in which some values are `changed`, or each result is blurred."""
        values, records = dict(changed), {}
        for node, record in self.records.items():
            op, args = op_of(record), tuple(values.get(x, a) for x, a in zip(record.parents, record.args))
            out: Value = np.asarray(op.forward(*args, **record.options))
            if blur and not op.routing:  # A probability that is exactly 0 or 1 must not be pushed beyond.
                out = np.where(np.isin(record.value, (0, 1)), record.value, blur(out))
            values.setdefault(node, out.astype(node.value.dtype)[()])
            records[node] = Node(values[node], op, record.parents, args, record.options)
            records[node].order = node.order
        return records

    def _divisors(self) -> list[int]:
        """The whole numbers by which terms of the loss are divided."""
        found = []
        for node in filter(self.records.__contains__, self.terms):
            constants = [a for x, a in zip(node.parents, node.args) if is_bare(x) and not np.ndim(a)]
            if node.op is mean_op:
                found.append(node.args[0].size / node.value.size)
            elif constants and constants[0] and op_of(node).scaling:
                found.append(abs(float(constants[0])) ** (1 if node.op is ops.divide else -1))
        return [round(n) for n in found if 1.5 < n < 1e12 and abs(n - round(n)) < 1e-6]

    def _layers(self) -> list[Layer]:
        products = [node for node in self.nodes if op_of(node).product]
        sides = {node: [i for i in (0, 1) if source(node.parents[i]) is not None] for node in products}
        usual = [found[0] for found in sides.values() if len(found) == 1]
        layers = []
        for node, found in sides.items():
            if len(found) == 2:  # The data is a leaf too.
                a, b = node.args[:2]
                columns = b.ndim == 1 or b.shape[-1] == 1 or b.shape[-1] in self.divisors
                guess = 0 if columns and a.shape[0] not in self.divisors else 1
                found = [1 if op_of(node).product == "x Wᵀ" else usual[-1] if usual else guess]
            if not found:
                continue
            layer = Layer(node, found[0], 1 - found[0], node)
            if len(node.parents) == 3:
                layer.bias = node.parents[2] if source(node.parents[2]) is not None else None
            elif len(self.users[node]) == 1 and (total := self.users[node][0]).op is ops.add:
                layer.u = total
                layer.bias = next((x for x in recorded(total) if source(x) is not None), None)
            layer.z = next((z for z in self.users[layer.u] if op_of(self.records[z]).activation), None)
            layers.append(layer)
        return layers

    def scalings(self) -> list[tuple[Node, Node]]:
        """Each w·x where w is a leaf and x is not, with its x: the layers of a network written unit by unit."""
        pairs = [(node, recorded(node)) for node in self.nodes if self.records[node].op is ops.multiply]
        pairs = [(node, xs) for node, xs in pairs if len(xs) == 2 and sum(source(x) is None for x in xs) == 1]
        return [(node, next(x for x in xs if source(x) is None)) for node, xs in pairs]

    def _batch(self) -> tuple[int, int]:
        """How many samples there are, and how many outputs each has."""
        if self.layers:
            top = self.layers[-1]
            n = top.data.size // max(top.product.args[0].shape[-1], 1)
            return n if n > 1 else len(self.users[top.weight]), top.u.value.size // max(n, 1)
        # Without layers, only a mean shows that the terms are samples.
        shape = next((t.value.shape for t in self.terms if t.value.size > 1), ())
        if shape:
            n, k = shape[0], shape[-1] if len(shape) > 1 else 1
            return (n, k) if {n, 2 * n, n * k, 2 * n * k} & set(self.divisors) and not self._is_half(n) else (1, 1)
        alike = max(Counter(t.op for t in self.ends).values(), default=1)
        counts = [n for n in self.divisors if alike % n == 0] + [alike] * (2 * alike in self.divisors)
        return max((n for n in counts if not self._is_half(n)), default=1), 1

    def _is_half(self, n: int) -> bool:
        """Whether a division by n is the ½ of a squared error, and no mean."""
        is_alone = set(self.divisors) == {2} and not any(t.op is mean_op for t in self.terms)
        return n == 2 and is_alone and all(is_square(t) and np.all(self.right[t] == 0.5) for t in self.ends)

    # ---- Names

    def label(self, t: Node) -> str:
        """A short name that can stand inside a formula."""
        return self.names.short(t).within(ATOM).text

    def formula(self, t: Node) -> str:
        """The same, to stand alone."""
        return self.names.short(t).text

    def where(self, t: Node) -> str:
        return self.names.where(t)

    def bits(self, tensors: Iterable[Node]) -> int:
        """The given gradients that change when those of `tensors` do."""
        mask = 0
        for t in tensors:
            mask |= self.reach[t]
        return mask


def source(x: Node) -> Node | None:
    """The leaf that `x` is, perhaps transposed, reshaped or indexed."""
    while x.op is not None and x.op.moving and len(x.parents) == 1:
        x = x.parents[0]
    return x if x.op is None and x.requires_grad else None


def is_square(node: Node) -> bool:
    if node.op is ops.power:
        return bool(np.all(node.args[1] == 2))
    return node.op is ops.square or (node.op is ops.multiply and np.array_equal(node.args[0], node.args[1]))


def _is_linear(node: Node) -> bool:
    op, places = op_of(node), [i for i, x in enumerate(node.parents) if x.requires_grad]
    return op.additive or (len(places) == 1 and places[0] in op.scaling)


def _is_one_argument(node: Node) -> bool:
    """Whether it is an activation, or any other curved function of one input."""
    op, inputs = op_of(node), [x for x in node.parents if x.requires_grad]
    alone = len(inputs) == 1 and inputs[0] is node.parents[0] and inputs[0].value.shape == node.value.shape
    return alone and (op.activation or (op.elementwise and not _is_linear(node)))


def _as_activation(z: Node, given: dict[Node, int]) -> Node:
    """For an activation that was written out, such as 1 / (1 + exp(−u)), one record in place of its steps."""
    is_quotient = z.op in (ops.divide, ops.power, ops.reciprocal)
    if not is_quotient and not (op_of(z).elementwise and (op_of(z).selecting or z.op is ops.multiply)):
        return z
    found, frontier, inside = z, set(recorded(z)), [z]
    for _ in range(9):
        if not frontier:
            break
        u = max(frontier, key=lambda t: t.order)
        if len(frontier) == 1 and u.value.shape == z.value.shape:
            value = next(a for node in inside for x, a in zip(node.parents, node.args) if x is u)
            tries: list[tuple[Op, dict[str, int]]] = []
            if any(node.op is ops.exp for node in inside):
                tries = [(ops.sigmoid, {}), (ops.tanh, {}), *((softmax_op, {"axis": i}) for i in range(u.value.ndim))]
            elif len(inside) == 1 and (z.op is ops.maximum or (np.any(value < 0) and np.any(value > 0))):
                tries = [(ops.relu, {})] if np.all(value != 0) else []
            for f, options in tries:
                if np.allclose(
                    f.forward(value, **options), z.value, rtol=50 * np.finfo(z.value.dtype).eps, atol=0
                ) and np.any(value):
                    found = Node(z.value, f, (u,), (value,), options, z.path)
                    found.order = z.order
        if u.op is None or u in given or not is_quotient:
            break
        inside.append(u)
        frontier = (frontier - {u}) | set(recorded(u))
    return found
