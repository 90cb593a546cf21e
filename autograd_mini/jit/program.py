"""The flat program that a trace leaves: array operations with fixed shapes, and no calculus.

| op | args | params |
|---|---|---|
| `input` | | its number |
| `const` | | the array |
| a ufunc's name, `where`, `cast` | operands, which broadcast, already in the dtype that the op works in | |
| `view` | x | a function that makes a NumPy view of x |
| `reshape` | x | |
| `reduce` | x | a ufunc's name and the axes, which are kept with length 1 |
| `check` | booleans: the program fails if one is true | |
| `matmul` | two matrices, or stacks of them | |
| `convolve` | two of an image, a kernel and their convolution | the function that gives the third |
| `take`, `scatter` | rows, and row numbers: reads those rows, or adds the rows up at those places | |
| `assemble` | parts | for each, whether to add it or set it, and where; and whether to start from zeros |
| `call` | operands | a function for NumPy to run |
| `draw` | operands | the same, but it advances a random generator, so it runs even if its result is not used |
"""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from ..core import Shape

VIEWS = frozenset({"view", "reshape"})
FREE = VIEWS | {"input", "const"}  # Nothing runs for these.
NOT_ELEMENTWISE = FREE | {"reduce", "check", "matmul", "convolve", "take", "scatter", "assemble", "call", "draw"}
BOOL = np.dtype(bool)


class Named(NamedTuple):
    """A function in a program. Two with the same name and key do the same."""

    name: str
    function: Callable[..., Any]
    key: Hashable = None

    def __repr__(self) -> str:
        return self.name


def basic_view(index: tuple[object, ...]) -> Named:
    """Ends in an ellipsis, so that even one element comes as a view."""
    full = index if any(item is ... for item in index) else (*index, ...)
    return Named("slice", lambda x: x[full], repr(index))


class Node:
    __slots__ = ("args", "dtype", "op", "params", "shape")

    def __init__(self, op: str, args: tuple[Node, ...], shape: Shape, dtype: np.dtype[Any], params: Any) -> None:
        self.op, self.args, self.shape, self.dtype, self.params = op, args, shape, dtype, params

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Program:
    """Nodes in the order they were made. Asking for the same node twice gives the first one back."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.known: dict[Hashable, Node] = {}

    def add(self, op: str, args: tuple[Node, ...], shape: Shape, dtype: np.dtype[Any], params: Any = None) -> Node:
        identity = (params.name, params.key) if type(params) is Named else repr(params) if params else params
        key = (op, args, shape, dtype, identity)
        node = self.known.get(key)
        if node is None:
            node = self.known[key] = Node(op, args, shape, dtype, params)
            self.nodes.append(node)
        return node

    def const(self, value: Any, dtype: Any = None) -> Node:
        array = np.array(value, dtype, order="C")
        array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        key = (array.dtype, array.shape, array.tobytes())
        node = self.known.get(key)
        if node is None:
            node = self.known[key] = Node("const", (), array.shape, array.dtype, array)
            self.nodes.append(node)
        return node

    def cast(self, x: Node, dtype: np.dtype[Any]) -> Node:
        if x.dtype == dtype:
            return x
        return self.const(x.params.astype(dtype)) if x.op == "const" else self.add("cast", (x,), x.shape, dtype)

    def reshape(self, x: Node, shape: Shape) -> Node:
        while x.op == "reshape":
            x = x.args[0]
        if x.op == "const":
            return self.const(x.params.reshape(shape))
        return x if x.shape == shape else self.add("reshape", (x,), shape, x.dtype)

    def elementwise(self, op: str, args: tuple[Node, ...], shape: Shape, dtype: np.dtype[Any]) -> Node:
        """An elementwise node, made cheaper where a constant operand allows it without changing the result."""
        if dtype.kind == "f" and len(args) == 2:
            a, b = args
            if a.op == "const" and op in ("multiply", "add", "maximum", "minimum"):
                args = a, b = b, a
            if b.op == "const" and not b.shape:
                c = float(b.params)
                if c == 1 and op in ("multiply", "divide", "power"):
                    return a
                if op == "divide" and abs(math.frexp(c)[0]) == 0.5 and 1e-30 < abs(c) < 1e30:
                    return self.add("multiply", (a, self.const(1 / c, dtype)), shape, dtype)
                if op == "power" and c in (0.5, -1, 2, 3, 4):
                    return self._small_power(a, c)
        return self.add(op, args, shape, dtype)

    def _small_power(self, x: Node, exponent: float) -> Node:
        if exponent == 0.5:
            return self.add("sqrt", (x,), x.shape, x.dtype)
        if exponent == -1:
            return self.add("divide", (self.const(1, x.dtype), x), x.shape, x.dtype)
        square = self.add("multiply", (x, x), x.shape, x.dtype)
        if exponent == 2:
            return square
        return self.add("multiply", (square, x if exponent == 3 else square), x.shape, x.dtype)


def needed(nodes: list[Node], outputs: list[Node]) -> list[Node]:
    """The nodes that an output, a check or a draw depends on."""
    live, kept = set(outputs), []
    for node in reversed(nodes):
        if node in live or node.op in ("check", "draw"):
            live.update(node.args)
            kept.append(node)
    return kept[::-1]


def listing(nodes: list[Node]) -> str:
    numbers = {node: i for i, node in enumerate(nodes)}
    lines = []
    for node, i in numbers.items():
        params = [] if node.params is None or (node.op == "const" and node.shape) else [str(node.params)]
        operands = ", ".join([f"v{numbers[x]}" for x in node.args] + params)
        lines.append(f"v{i}: {node.dtype}{list(node.shape)} = {node.op}({operands})")
    return "\n".join(lines)
