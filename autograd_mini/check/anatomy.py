"""Find in any graph the parts where people go wrong: layers, activations, the penalty and the batch mean."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .. import ops
from ..backward import pull_back
from ..tape import history, record_of
from ..tensor import Tensor, leaf
from ..values import Value

ACTIVATIONS = ("sigmoid", "tanh", "relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "softmax")
SUMS = ("add", "subtract", "negative", "positive", "sum", "mean", "stack", "reshape", "astype")
# How tightly each operator binds, and how it is written.
OPERATORS = {
    "add": (1, " + "),
    "subtract": (1, " − "),
    "multiply": (2, "·"),
    "divide": (2, " / "),
    "matmul": (2, "·"),
    "negative": (2, "−"),
    "power": (3, "^"),
}
LONGEST_FORMULA = 40


def recorded(node: Tensor) -> list[Tensor]:
    """The inputs that get a gradient, each once."""
    return list(dict.fromkeys(x for x in node._inputs if isinstance(x, Tensor) and x._requires_grad))


def multiple(a: Value, b: Value) -> float | None:
    """The c for which a = c·b, if there is one."""
    if np.shape(a) != np.shape(b) or not np.any(b):
        return None
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    c = float(np.vdot(a, b) / np.vdot(b, b))
    return c if np.abs(a - c * b).max() <= 1e-5 * np.abs(a).max() else None


@dataclass(eq=False)
class Layer:
    """z = f(u), where u = product + bias. `w` and `x` say which inputs of the product are the weight and the data."""

    product: Tensor
    w: int
    x: int
    u: Tensor
    bias: Tensor | None = None
    z: Tensor | None = None

    @property
    def weight(self) -> Tensor:
        return self.product._inputs[self.w]  # type: ignore[no-any-return]

    @property
    def below(self) -> Tensor | None:
        """The data, if a gradient goes back to it."""
        x = self.product._inputs[self.x]
        return x if isinstance(x, Tensor) and x._requires_grad else None

    @property
    def data(self) -> Value:
        return self.product._args[self.x]

    @property
    def sample_axis(self) -> int:
        return 0 if self.x == 0 else -1


class Anatomy:
    """A graph, with its parts sorted out. `right` holds the true gradient of every tensor in it."""

    def __init__(self, loss: Tensor, right: dict[Tensor, Value], given: list[Tensor], names: dict[int, str]):
        self.loss, self.right, self.names = loss, right, names
        self.given = {t: k for k, t in enumerate(given)}  # Not a list: `==` on tensors compares their values.
        self.records = {node: _as_activation(node, self.given) for node in history(loss) if node in right}
        self.users: dict[Tensor, list[Tensor]] = defaultdict(list)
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

        # reach[t] has bit k set if given[k] is t or lies behind it. depth[t] counts the weights on the way to t.
        self.reach: dict[Tensor, int] = defaultdict(int, {t: 1 << k for k, t in enumerate(given)})
        for node, record in self.records.items():
            for x in recorded(record):
                self.reach[node] |= self.reach[x]
        self.depth = {loss: 0}
        steps = {(layer.product, layer.below) for layer in self.layers} | set(self.scalings())
        for node in reversed(self.nodes):
            for x in recorded(self.records[node]):
                self.depth[x] = max(self.depth.get(x, 0), self.depth.get(node, 0) + ((node, x) in steps))

    def _terms(self) -> list[Tensor]:
        """The tensors that reach the loss only by being added up and scaled."""
        terms = {self.loss: None}
        for node in reversed(self.records):
            if node in terms and _is_linear(self.records[node]):
                terms.update(dict.fromkeys(recorded(self.records[node])))
        return list(terms)

    def _set_penalty_aside(self) -> dict[Tensor, float]:
        """Take the terms ½ λ Σ w² out of the graph, and return each weight's λ."""
        strength: dict[Tensor, float] = defaultdict(float)
        has_arrays = any(t.size > 1 for t in self.records)
        for node in self.terms:
            inputs = recorded(node)
            if node not in self.records or _is_linear(node) or len(inputs) != 1 or inputs[0].op is not None:
                continue
            w, shares = inputs[0], pull_back(node, self.right[node])
            value = next(arg for x, arg in zip(node._inputs, node._args) if x is w)
            # Any share of a lone number is a multiple of it, and x² in a graph of scalars is no penalty.
            if len(self.users[w]) > 1 and (w.size > 1 or has_arrays):
                c = multiple(sum(dense(share) for _, share in shares), value)
                if c is not None and c > 0:
                    strength[w] += c
                    self.users[w] = [user for user in self.users[w] if user is not node]
                    del self.records[node]
        return dict(strength)

    def value(self, t: Tensor) -> Value:
        """A tensor's value as the forward pass saw it."""
        if t.op is not None or not self.users[t]:
            return t._value
        user = self.records[self.users[t][0]]
        return next(arg for x, arg in zip(user._inputs, user._args) if x is t)

    def _divisors(self) -> list[int]:
        """The whole numbers by which terms of the loss are divided."""
        found = []
        for node in filter(self.records.__contains__, self.terms):
            constants = [a for x, a in zip(node._inputs, node._args) if not isinstance(x, Tensor) and not np.ndim(a)]
            if node.op == "mean":
                found.append(node._args[0].size / node.size)
            elif constants and constants[0] and node.op in ("divide", "multiply"):
                found.append(abs(float(constants[0])) ** (1 if node.op == "divide" else -1))
        return [round(n) for n in found if 1.5 < n < 1e12 and abs(n - round(n)) < 1e-6]

    def _layers(self) -> list[Layer]:
        products = [node for node in self.nodes if node.op in ("linear", "matmul")]
        sides = {node: [i for i in (0, 1) if source(node._inputs[i]) is not None] for node in products}
        usual = [found[0] for found in sides.values() if len(found) == 1]
        layers = []
        for node, found in sides.items():
            if len(found) == 2:  # The data is a leaf too.
                a, b = node._args[:2]
                columns = b.ndim == 1 or b.shape[-1] == 1 or b.shape[-1] in self.divisors
                guess = 0 if columns and a.shape[0] not in self.divisors else 1
                found = [1 if node.op == "linear" else usual[-1] if usual else guess]
            if not found:
                continue
            layer = Layer(node, found[0], 1 - found[0], node)
            if len(node._inputs) == 3:
                layer.bias = node._inputs[2] if source(node._inputs[2]) is not None else None
            elif len(self.users[node]) == 1 and (total := self.users[node][0]).op == "add":
                layer.u = total
                layer.bias = next((x for x in recorded(total) if source(x) is not None), None)
            layer.z = next((z for z in self.users[layer.u] if self.records[z].op in ACTIVATIONS), None)
            layers.append(layer)
        return layers

    def scalings(self) -> list[tuple[Tensor, Tensor]]:
        """Each w·x where w is a leaf and x is not, with its x: the layers of a network written unit by unit."""
        pairs = [(node, recorded(node)) for node in self.nodes if self.records[node].op == "multiply"]
        pairs = [(node, xs) for node, xs in pairs if len(xs) == 2 and sum(source(x) is None for x in xs) == 1]
        return [(node, next(x for x in xs if source(x) is None)) for node, xs in pairs]

    def _batch(self) -> tuple[int, int]:
        """How many samples there are, and how many outputs each has."""
        if self.layers:
            top = self.layers[-1]
            n = top.data.size // max(top.product._args[0].shape[-1], 1)
            return n if n > 1 else len(self.users[top.weight]), top.u.size // max(n, 1)
        # Without layers, only a mean shows that the terms are samples.
        shape = next((t.shape for t in self.terms if t.size > 1), ())
        if shape:
            n, k = shape[0], shape[-1] if len(shape) > 1 else 1
            return (n, k) if {n, 2 * n, n * k, 2 * n * k} & set(self.divisors) and not self._is_half(n) else (1, 1)
        alike = max(Counter(t.op for t in self.ends).values(), default=1)
        counts = [n for n in self.divisors if alike % n == 0] + [alike] * (2 * alike in self.divisors)
        return max((n for n in counts if not self._is_half(n)), default=1), 1

    def _is_half(self, n: int) -> bool:
        """Whether a division by n is the ½ of a squared error, and no mean."""
        is_alone = set(self.divisors) == {2} and not any(t.op == "mean" for t in self.terms)
        return n == 2 and is_alone and all(is_square(t) and np.all(self.right[t] == 0.5) for t in self.ends)

    # ---- Names

    def label(self, t: Value) -> str:
        """A short name that can stand inside a formula."""
        text, binding = self._short(t)
        return text if binding > 3 else f"({text})"

    def formula(self, t: Value) -> str:
        """The same, to stand alone."""
        return self._short(t)[0]

    def _short(self, t: Value) -> tuple[str, int]:
        tries = (self._written(t, nesting) for nesting in (4, 3, 2))
        return next((found for found in tries if len(found[0]) <= LONGEST_FORMULA), self._written(t, 1))

    def _written(self, t: Value, nesting: int) -> tuple[str, int]:
        """Its name or else its formula, and how tightly that binds."""
        if not isinstance(t, Tensor):
            return ("x", 4) if np.ndim(t) else (f"{t:g}".replace("-", "−"), 1 if t < 0 else 4)
        if name := t.name or self.names.get(id(t)):
            return name, 4
        if t.op is None:
            return " ".join(t.path) or (f"tensor {self.given[t] + 1}" if t in self.given else "a leaf"), 4
        if t.path:
            return f"{' '.join(t.path)} {self.records.get(t, t).op}", 4
        return self._applied(self.records.get(t, t), nesting) if nesting else ("…", 4)

    def _applied(self, record: Tensor, nesting: int) -> tuple[str, int]:
        def operand(i: int, least: int) -> str:
            text, binding = self._written(record._inputs[i], nesting - 1)
            return text if binding >= least else f"({text})"

        if record.op == "transpose":
            return f"{operand(0, 4)}ᵀ", 4
        if record.op not in OPERATORS:
            return f"{record.op}({', '.join(operand(i, 0) for i in range(min(len(record._inputs), 3)))})", 4
        binding, sign = OPERATORS[record.op]
        if record.op == "negative":
            return sign + operand(0, binding), binding
        if record.op == "power" and is_square(record):
            return f"{operand(0, 4)}²", binding
        sign = " ⊙ " if record.op == "multiply" and all(np.size(a) > 1 for a in record._args) else sign
        is_ordered = record.op in ("subtract", "divide", "power")
        return operand(0, binding + (record.op == "power")) + sign + operand(1, binding + is_ordered), binding

    def where(self, t: Tensor) -> str:
        """Its scope, such as "layer 2", or else its name, with the op that made it."""
        if t.path:
            return " ".join(t.path)
        record, name = self.records.get(t, t), t.name or self.names.get(id(t))
        if t.op is None or not name:
            return self.formula(t)
        return f"{name} = {self._applied(record, 3)[0]}"

    def bits(self, tensors: Iterable[Tensor]) -> int:
        """The given gradients that change when those of `tensors` do."""
        mask = 0
        for t in tensors:
            mask |= self.reach[t]
        return mask


def dense(share: Value) -> Value:
    return share.dense() if type(share) is ops.Scattered else share


def source(x: object) -> Tensor | None:
    """The leaf that `x` is, perhaps transposed, reshaped or indexed."""
    while isinstance(x, Tensor) and x.op in ("transpose", "reshape", "index", "astype"):
        x = x._inputs[0]
    return x if isinstance(x, Tensor) and x.op is None and x._requires_grad else None


def is_square(node: Tensor) -> bool:
    if node.op == "power":
        return bool(np.all(node._args[1] == 2))
    return node.op == "square" or (node.op == "multiply" and np.array_equal(*node._args))


def _is_linear(node: Tensor) -> bool:
    if node.op not in ("multiply", "divide"):
        return node.op in SUMS
    a, b = (isinstance(x, Tensor) and x._requires_grad for x in node._inputs)
    return not b or (not a and node.op == "multiply")


def _is_one_argument(node: Tensor) -> bool:
    """Whether it is an activation, or any other curved function of one input."""
    assert node._op is not None
    inputs = [x for x in node._inputs if isinstance(x, Tensor) and x._requires_grad]
    alone = len(inputs) == 1 and inputs[0] is node._inputs[0] and inputs[0].shape == node.shape
    return alone and (node.op in ACTIVATIONS or (node._op.elementwise and not _is_linear(node)))


def _as_activation(z: Tensor, given: dict[Tensor, int]) -> Tensor:
    """For an activation that was written out, such as 1 / (1 + exp(−u)), one record in place of its steps."""
    if z.op not in ("divide", "power", "reciprocal", "maximum", "where", "multiply", "clip"):
        return z
    found, frontier, inside = z, set(recorded(z)), [z]
    for _ in range(9):
        if not frontier:
            break
        u = max(frontier, key=lambda t: t._order)
        if len(frontier) == 1 and u.shape == z.shape:
            value = next(a for node in inside for x, a in zip(node._inputs, node._args) if x is u)
            tries: list[tuple[Value, dict[str, int]]] = []
            if any(node.op == "exp" for node in inside):
                tries = [(ops.sigmoid, {}), (ops.tanh, {}), *((ops.softmax, {"axis": i}) for i in range(u.ndim))]
            elif len(inside) == 1 and (z.op == "maximum" or (np.any(value < 0) and np.any(value > 0))):
                tries = [(ops.relu, {})] if np.all(value != 0) else []
            for f, options in tries:
                like = f(leaf(value, requires_grad=True), **options)
                if np.allclose(like._value, z._value, rtol=50 * np.finfo(z.dtype).eps, atol=0) and np.any(value):
                    found = record_of(like._op, (u,), (value,), like._options, z._value, z.path)
        if u.op is None or u in given or z.op in ("maximum", "where", "multiply", "clip"):
            break
        inside.append(u)
        frontier = (frontier - {u}) | set(recorded(u))
    return found
