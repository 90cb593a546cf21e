"""Symbols: values that remember how they were computed. Run a rule on them, and out comes its formula.

Each also carries its numbers. They give it a shape, and let a formula be checked before it is shown.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..core import Op, Options, Shape, Value
from ..ops.primitives.indexing import scatter_add, set_elements
from ..ops.trees import Tree, tree_map
from ..ops.values import Abstract
from .numbers import Row

OPPOSITES = {
    "less": "greater_equal",
    "less_equal": "greater",
    "greater": "less_equal",
    "greater_equal": "less",
    "equal": "not_equal",
    "not_equal": "equal",
}


class Symbol(NDArrayOperatorsMixin, Abstract):
    """`kind` is "name", "number", "notation", "same" (a change not worth printing) or a function's name."""

    def __init__(self, kind: str, value: Any, *parts: Symbol, text: str = "", **options: Any) -> None:
        if type(value) is np.ndarray:  # It may be the tape's own, and a user's rule may try to write into it.
            value = value.view()
            value.flags.writeable = False
        self.kind, self.value, self.parts, self.text, self.options = kind, value, parts, text, options

    @property
    def shape(self) -> Shape:
        return np.shape(self.value)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.size(self.value))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.asarray(self.value).dtype

    @property
    def core(self) -> Symbol:
        """This symbol as it is printed."""
        return self.parts[0].core if self.kind == "same" else self

    @property
    def is_half_of_tie(self) -> bool:
        """Whether this is ½[a = b], which is printed only where there is a tie."""
        s = self.core
        return s.kind == "multiply" and s.parts[0].equals(0.5) and s.parts[1].core.kind == "equal"

    def equals(self, number: float) -> bool:
        return self.core.kind == "number" and bool(self.core.value == number)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Symbol:
        if method != "__call__":
            raise TypeError(f"np.{ufunc.__name__}.{method} has no formula.")
        parts = [symbol(x) for x in inputs]  # `out` is left out: `a += b` makes a new symbol.
        return combine(ufunc.__name__, ufunc(*_values(parts)), *parts)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name, first = function.__name__, args[0]
        if name in ("sum", "reshape", "transpose"):
            return getattr(first, name)(*args[1:], **options)
        value = function(*_values(args), **_values(options))
        if name in ("shape", "ndim", "size", "result_type"):
            return value
        if name in ("zeros_like", "ones_like", "full_like"):
            return symbol(value)
        if name == "broadcast_to":
            silent = first.core.size == 1 or np.size(value) == first.size
            return Symbol("same" if silent else "spread", value, first)
        if name in ("expand_dims", "squeeze"):
            return Symbol("same", value, first)
        parts = [symbol(x) for x in (first if isinstance(first, list | tuple) else args)]
        if name == "dot" and all(0 < part.ndim <= 2 for part in parts):
            name = "matmul"
        return combine(name, value, *parts, **options)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return lambda *args, **options: getattr(np, name)(self, *args, **options)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("A symbol is not an array.")

    def __bool__(self) -> bool:
        return bool(self.value)  # A rule that branches gives the formula of the branch that it takes.

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Symbol]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Symbol:
        items = _values(index if isinstance(index, tuple) else (index,))
        value = np.asarray(self.value)[items]
        if is_plain(items) and np.size(value) == self.size:
            return Symbol("same", value, self)
        return Symbol("index", value, self, text=index_text(items))

    def astype(self, dtype: Any, order: str = "K") -> Symbol:
        return Symbol("same", np.asarray(self.value).astype(dtype), self)

    def reshape(self, *shape: Any) -> Symbol:
        value = np.asarray(self.value).reshape(*shape)
        if value.squeeze().shape == np.squeeze(self.value).shape:
            return Symbol("same", value, self)
        return Symbol("reshape", value, self)

    @property
    def T(self) -> Symbol:
        return self.transpose()

    def transpose(self, *axes: Any) -> Symbol:
        value = np.asarray(self.value).transpose(*axes)
        order = axes[0] if len(axes) == 1 else axes or None
        if order is None and self.ndim <= 2:
            order = (1, 0)[2 - self.ndim :]
        swap = (*range(self.ndim - 2), self.ndim - 1, self.ndim - 2)
        if self.ndim < 2:
            return self
        if order is None or normalize_axis_tuple(order, self.ndim) != swap:
            return Symbol("transpose", value, self, axes=order)
        if self.core.ndim == 1:  # A vector that was made into a row or a column.
            return Symbol("same", value, self)
        return self.parts[0] if self.kind == "T" else Symbol("T", value, self)

    def sum(self, axis: Any = None, keepdims: bool = False) -> Symbol:
        value = np.sum(self.value, axis=axis, keepdims=keepdims)  # type: ignore[call-overload]
        if np.size(value) == self.size:
            return Symbol("same", value, self)
        axes = () if np.size(value) == 1 else normalize_axis_tuple(axis, self.ndim)
        return Symbol("Σ", value, self, text=",".join(map(str, axes)))


def named(text: str, value: Value | float, written: Value | None = None) -> Symbol:
    """`written` is the array that the reader sees under this name. It may be a row where `value` is a vector."""
    shape = (1, written.size) if isinstance(written, Row) else np.shape(value if written is None else written)
    if shape != np.shape(value):
        return Symbol("same", value, named(text, np.reshape(value, shape)))
    return Symbol("name", value, text=text)


def turned(s: Symbol, across: bool) -> Symbol:
    """`s`, with a ᵀ if it would be read as a column where a row is needed (`across`), or the other way round.

    NumPy's vectors are neither, and its reshapes between them are not printed.
    """
    core = s.core
    if core.size < 2 or not (_is_column(core) if across else _is_row(core)):
        return s
    if core.kind == "T":
        return Symbol("same", s.value, core.parts[0])
    return Symbol("same", s.value, Symbol("T", np.reshape(core.value, (1, -1) if across else (-1, 1)), core))


def _is_row(s: Symbol) -> bool:
    return (s.shape == (1, s.size) and s.kind != "array") or _sums_matrix(s, "0")


def _is_column(s: Symbol) -> bool:
    """A part of a matrix, or a list of numbers, is neither a row nor a column: it can be read either way."""
    if s.ndim != 1:
        return s.shape == (s.size, 1)
    if s.kind in ("name", "matmul") or _sums_matrix(s, "1"):
        return True
    return any(_is_column(part.core) for part in s.parts if part.ndim == 1)


def _sums_matrix(s: Symbol, axis: str) -> bool:
    return s.kind == "Σ" and s.text == axis and s.parts[0].ndim == 2


def aligned(value: Value, parts: Sequence[Symbol]) -> list[Symbol]:
    """The operands of an elementwise op, each lying as it does in the result: X + bᵀ, and not a row plus a column."""
    return [
        turned(part, np.ndim(value) > 1 and part.shape[-1] > 1) if part.size > 1 and is_line(part.shape) else part
        for part in parts
    ]


def is_line(shape: Shape) -> bool:
    """Whether this is a vector, a row or a column."""
    return len(shape) == 1 or (len(shape) == 2 and 1 in shape)


def symbol(x: Any) -> Symbol:
    """A constant that a rule has brought in, as a symbol."""
    if isinstance(x, Symbol):
        return x
    if x is None or isinstance(x, tuple | str):
        return Symbol("option", x, text=str(x))
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{type(x).__name__} has no formula.")
    if not array.ndim:
        return Symbol("number", x)
    if array.size and (array == array.flat[0]).all():
        return Symbol("same", array, Symbol("number", array.flat[0]))
    return Symbol("array", array)


def run_on_symbols(op: Op, args: tuple[Value, ...], options: Options) -> Any:
    """The runner while a rule is turned into a formula, for the ops that the rule calls."""
    if not any(isinstance(x, Symbol) for x in args):
        return op.forward(*args, **options)
    parts = [symbol(x) for x in args]
    if op.style != "call":
        return symbol(op.forward(*parts, **options))
    value = op.forward(*_values(parts), **_values(options))
    if op is not scatter_add or len(parts) > 1:
        return call(op, value, parts, options)
    (index,) = options["indices"]
    if is_plain(index) and np.size(value) == parts[0].size:
        return Symbol("same", value, *parts)
    return Symbol("notation", value, *parts, text=f"{{0}} at [{index_text(index)}]")


def call(op: Op, value: Value, parts: list[Symbol], options: dict[str, Any]) -> Symbol:
    """An op in its own notation, or else by name."""
    if op is set_elements:
        return Symbol("notation", value, *parts, text=f"({{0}} with [{index_text(options['index'])}] = {{1}})")
    parts = aligned(value, parts) if op.elementwise else parts
    result = Symbol("call" if op.notation is None else "notation", value, *parts, text=op.notation or op.name)
    result.options = _values(options)
    return result


def combine(kind: str, value: Value, *parts: Symbol, **options: Any) -> Symbol:
    """A function of symbols, tidied as one would by hand: 1·x is x, and 3 − 1 is 2."""
    tidy = _tidied(kind, *parts) if parts and not options else None
    if tidy is not None:
        return Symbol("same", value, tidy)
    if all(part.kind == "number" for part in parts) and kind in ("add", "subtract", "multiply", "negative", "invert"):
        return Symbol("number", value)
    is_elementwise = kind == "where" or getattr(getattr(np, kind, None), "signature", "") is None
    return Symbol(kind, value, *(aligned(value, parts) if is_elementwise else parts), **_values(options))


def _tidied(kind: str, a: Symbol, *rest: Symbol) -> Any:
    b = rest[0] if rest else a
    match kind, a.core.kind, b.core.kind:
        case "positive", _, _:
            return a
        case "negative", "negative", _:
            return a.core.parts[0]
        case "square", _, _:
            return a**2
        case "reciprocal", _, _:
            return 1 / a
        case "multiply", _, _ if a.equals(1) or b.equals(1):
            return b if a.equals(1) else a
        case "multiply", _, _ if a.equals(-1) or b.equals(-1):
            return -b if a.equals(-1) else -a
        case "multiply", "divide", _ if a.core.parts[0].equals(1) and a.core.size == 1:
            return b / a.core.parts[1]
        case "matmul", "negative", _ if a.shape == a.core.shape:
            return -(a.core.parts[0] @ b)
        case "matmul", _, _ if a.core.ndim == b.core.ndim == 1 and a.shape[1:] == (1,) and b.ndim == 2:
            return _outer(a, b)
        case "matmul", _, _ if a.ndim == 1 and b.ndim == 1:  # On paper, vectors are columns.
            return Symbol("matmul", a.value @ b.value, Symbol("T", a.value, a), b)
        case "matmul", _, _ if a.ndim == 1:
            return b.transpose(*range(b.ndim - 2), -1, -2) @ a
        case "multiply", _, "negative" if b.shape == b.core.shape:
            return -(a * b.core.parts[0])
        case "multiply", _, _ if a.core.ndim == b.core.ndim == 1 and a.shape[1:] == (1,) and b.shape[-1] == b.size:
            return _outer(a, b)
        case (("less" | "greater"), _, _) if b.equals(np.inf if kind == "less" else -np.inf):
            return symbol(1) if np.isfinite(a.value).all() else None
        case "add", _, _ if b.is_half_of_tie and not np.any(b.value):
            return a
        case (("divide" | "power"), _, _) if b.equals(1):
            return a
        case "divide", _, _ if a.equals(0) and np.all(b.value != 0):
            return a
        case "power", _, _ if b.equals(0):
            return symbol(1)
        case (("add" | "subtract"), _, _) if b.equals(0):
            return a
        case "not_equal", _, _ if a is b and not np.isnan(a.value).any():  # A guard against NaN.
            return symbol(False)
        case "bitwise_or", _, _ if b.equals(0):
            return a
        case "not_equal", _, _ if b.equals(0) and a.core.dtype == bool:
            return a
        case (("invert" | "logical_not"), inner, _) if inner in OPPOSITES:
            return getattr(np, OPPOSITES[inner])(*a.core.parts)
        case (("invert" | "logical_not"), "name", _):
            return 1 - a
        case "where", "number", _:
            return b if a.core.value else rest[1]
        case "where", _, _ if a.dtype == bool and rest[1].equals(0) and np.isfinite(b.value).all():
            return b * a
        case "where", _, _ if a.dtype == bool and b.equals(0) and np.isfinite(rest[1].value).all():
            return rest[1] * operator.invert(a)
    return None


def _outer(a: Symbol, b: Symbol) -> Symbol:
    return Symbol("matmul", np.outer(a.value, b.value), a.core, Symbol("T", b.value, b.core))


def is_plain(items: tuple[Any, ...]) -> bool:
    """Whether an index that keeps every element also keeps them in order."""
    return all(i is None or i is ... or type(i) is int or (type(i) is slice and i == slice(None)) for i in items)


def index_text(items: tuple[Any, ...]) -> str:
    def text(item: Any) -> str:
        if isinstance(item, slice):
            ends = ["" if end is None else str(end) for end in (item.start, item.stop, item.step)]
            return ":".join(ends if ends[2] else ends[:2])
        if isinstance(item, np.ndarray):
            return (
                str(item.tolist()) if item.ndim <= 1 and item.size <= 4 else "mask" if item.dtype == bool else "indices"
            )
        return "..." if item is ... else str(item)

    return ", ".join(map(text, items))


def _values(tree: Tree) -> Tree:
    return tree_map(lambda x: x.value if isinstance(x, Symbol) else x, tree)
