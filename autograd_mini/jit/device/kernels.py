"""CUDA C for a group of elementwise nodes of one size. Each thread works out one element of each."""

import math
from typing import Any

import numpy as np

from ..program import BOOL, Node
from .arrays import Device

THREADS = 256  # in a block

TYPES = {
    "bool": "bool", "uint8": "unsigned char", "int32": "int", "uint32": "unsigned", "int64": "long long",
    "float32": "float", "float64": "double",
}  # fmt: skip
OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
}  # fmt: skip
ON_ANY = {name: f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()} | {
    "cast": "{0}", "reshape": "{0}", "check": "{0}", "negative": "-{0}", "square": "{0} * {0}", "invert": "~{0}",
    "where": "{0} ? {1} : {2}",
    # C's fmax would drop a NaN, and NumPy's keeps it.
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}", "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
}  # fmt: skip
ON_FLOATS = {"divide": "{0} / {1}", "absolute": "fabs({0})", "power": "pow({0}, {1})"} | {
    name: f"{name}({{0}})"
    for name in ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "isnan", "isinf", "isfinite")
}


def formula(node: Node) -> str | None:
    """C for a node, with {0}, {1} and {2} for its arguments. None if it is left to the library."""
    if not node.args or not all(x.dtype.name in TYPES and x.size for x in (node, *node.args)):
        return None
    if node.op == "invert" and node.dtype == BOOL:
        return "!{0}"
    if node.op == "right_shift":  # In C, a shift by the whole width is undefined.
        count = node.args[1]
        return "{0} >> {1}" if is_literal(count) and 0 <= count.params.item() < 8 * node.dtype.itemsize else None
    return ON_ANY.get(node.op) or (ON_FLOATS.get(node.op) if node.args[0].dtype.kind == "f" else None)


def is_literal(node: Node) -> bool:
    return node.op == "const" and node.size == 1


def extent(node: Node) -> int:
    """How many threads a node needs."""
    return node.args[0].size if node.op == "check" else node.size


def source(device: Device, nodes: list[Node], reads: list[Node], writes: list[Node]) -> str:
    """A kernel that takes the flag for a failed check, the arrays that it reads, and those that it writes.

    All reads come before all writes, so a result may go where an operand was.
    """
    size = extent(nodes[0])
    names = {node: f"v{k}" for k, node in enumerate(nodes)}
    arrays = {node: f"a{k}" for k, node in enumerate(reads + writes)}
    index = "unsigned" if size < 2**31 else "unsigned long long"
    lines = [f"const {index} i = blockIdx.x * ({index}){THREADS} + threadIdx.x;", f"if (i >= {size}) return;"]

    def operand(x: Node, reader: Node) -> str:
        if x in names:
            return names[x]
        value = _literal(x.params.item()) if is_literal(x) else f"{arrays[x]}[{_place(x, reader)}]"
        return f"(({TYPES[x.dtype.name]}){value})"

    for node in nodes:
        kind, value = TYPES[node.dtype.name], str(formula(node)).format(*(operand(x, node) for x in node.args))
        lines.append(f"const {kind} {names[node]} = ({kind})({value});")
    lines += [f"{arrays[node]}[i] = {names[node]};" for node in writes]
    if checks := [names[node] for node in nodes if node.op == "check"]:
        lines.append(f"if ({' | '.join(checks)}) *failed = true;")
    parameters = ["bool* failed", *(f"{TYPES[device.stored(x.dtype).name]}* {name}" for x, name in arrays.items())]
    body = "".join(f"    {line}\n" for line in lines)
    return f'extern "C" __global__ void kernel({", ".join(parameters)}) {{\n{body}}}\n'


def _literal(number: Any) -> str:
    if not isinstance(number, float):
        return f"{number % 2**64}ULL"  # C has no negative literals. The cast that follows brings the sign back.
    return f"({number!r})" if math.isfinite(number) else f"__longlong_as_double({np.float64(number).view(np.int64)}LL)"


def _place(x: Node, reader: Node) -> str:
    """Where in `x` element i of its reader comes from, by the rules of broadcasting."""
    if x.size == extent(reader):
        return "i"
    terms = [
        f"i / {math.prod(reader.shape[axis:]) // n} % {n} * {math.prod(x.shape[axis:]) // n}"
        for axis, n in enumerate(x.shape, -len(x.shape))
        if n > 1
    ]
    return " + ".join(terms) or "0"
