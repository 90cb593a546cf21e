"""A tracer acts like a NumPy array, and writes what is done to it into a program.

It also carries the numbers of the call being traced. So NumPy itself works out every shape and dtype,
and raises its own errors.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...core import Shape, runner
from ...ops.trees import Tree, tree_map
from ...ops.user_code import is_ours
from ...ops.values import Abstract, Variable
from ...tensor.context import Tracing
from ..errors import NeedsNumbers, Replay, here
from ..program import BOOL, Node, Program


class Recorder(Tracing):
    """What a tracer asks of its trace: to write an operation into the program, and give a tracer for its result."""

    program: Program
    arguments: dict[Node, str]  # those that are single numbers, and their sources
    elementwise: Callable[..., Any]
    ufunc: Callable[..., Any]
    function: Callable[..., Any]
    call: Callable[..., Any]
    get: Callable[..., Any]
    put: Callable[..., Any]

    def lift(self, x: object) -> Tracer:
        raise NotImplementedError

    def decide(self, condition: Tracer) -> bool:
        """The truth of a traced value. The program is right only for calls in which it is the same."""
        raise NotImplementedError

    def settle(self, integer: Tracer) -> Any:
        """The same for the value of a traced integer."""
        raise NotImplementedError

    def escaped(self, node: Node) -> None:
        """Take note that a tracer was used where nothing is traced."""
        raise NotImplementedError


class Tracer(Abstract):
    """`value` is an array, a NumPy scalar, or a Python number, which like the real one never promotes float32."""

    __slots__ = ("node", "trace", "value")
    __pandas_priority__ = 4900

    def __new__(cls, trace: Any, node: Any, value: Any) -> Any:
        """A number has no length, and code may ask."""
        return object.__new__(cls if cls is not Tracer else Array if isinstance(value, np.ndarray) else Scalar)

    def __init__(self, trace: Recorder, node: Node, value: Any) -> None:
        self.trace, self.node, self.value = trace, node, value

    @property
    def active(self) -> bool:
        """False after the trace, and in other threads, which may meet it in a global. There it is just its value."""
        if runner.get() is self.trace:
            return True
        self.trace.escaped(self.node)
        return False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To the user's `isinstance`, this is what it stands for. The engine and NumPy must see a tracer."""
        frame = sys._getframe(1)
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("autograd_mini.", "numpy.")) or is_ours(frame.f_globals):
            return type(self.value if frame.f_code.co_name == "isscalar" else self)
        return type(self.value)

    # ---- What the engine asks of an abstract value

    def is_float_scalar(self) -> bool:
        return isinstance(self.value, np.float64 | np.float32) and self.active

    def is_integer_scalar(self) -> bool:
        return isinstance(self.value, int | np.integer | np.bool_)

    def is_python_number(self) -> bool:
        value: object = self.value
        return type(value) in (int, bool, float)

    def is_constant(self) -> bool:
        return self.node.op == "const"

    def is_same(self, other: object) -> bool:
        return isinstance(other, Tracer) and other.node is self.node

    def forbid(self) -> None:
        if np.any(self.value):
            raise Replay
        if self.node.op != "const":
            self.trace.program.add("check", (self.node,), (), BOOL)

    def copy(self, order: str = "C") -> Tracer:
        value = self.value
        if order != "K" and type(value) is np.ndarray:  # The layout decides whether a reshape is a view.
            value = np.asarray(value, order=order)  # type: ignore[call-overload]
        return Tracer(self.trace, self.node, value)

    def become(self, new: Tracer) -> None:
        """Change in place."""
        self.node, self.value = new.node, new.value

    # ---- Shape

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def real(self) -> Any:
        return np.real(self) if self.dtype.kind == "c" else self

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order=order).copy()

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> Any:
        if not copy and self.dtype == dtype and hasattr(self.value, "dtype"):
            return self
        value = np.asarray(self.value).astype(dtype, order)  # type: ignore[call-overload]
        value = value if isinstance(self.value, np.ndarray) else value[()]
        return Tracer(self.trace, self.trace.program.cast(self.node, value.dtype), value) if self.active else value

    def item(self, *index: Any) -> Any:
        if index:
            return (self.flatten()[index[0]] if len(index) == 1 and np.ndim(index[0]) == 0 else self[index]).item()
        value = np.asarray(self.value).item()
        if not self.active:
            return value
        program = self.trace.program
        return Tracer(self.trace, program.cast(program.reshape(self.node, ()), np.dtype(type(value))), value)

    def tolist(self) -> Any:
        return [self[i].tolist() for i in range(self.shape[0])] if self.ndim else self.item()

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def conj(self) -> Any:
        return np.conj(self) if self.dtype.kind == "c" else self

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(self, *args, **options)

    def __round__(self, digits: int | None = None) -> Any:
        return self.trace.call(round, (self, digits), {}) if self.active else round(self.value, digits)  # type: ignore[call-overload]

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    # ---- NumPy

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Variable) for x in inputs):
            return NotImplemented
        if not self.active:
            return getattr(ufunc, method)(*concrete(inputs), **concrete(kwargs))
        return self.trace.ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, Variable) for kind in types):
            return NotImplemented
        if not self.active:
            return function(*concrete(args), **concrete(kwargs))
        return self.trace.function(function, args, kwargs)

    def __getitem__(self, index: Any) -> Any:
        return self.trace.get(self, index) if self.active else self.value[concrete(index)]

    def __setitem__(self, index: Any, new: Any) -> None:
        if self.active:
            self.become(self.trace.put(self, index, new))
        else:
            self.value[concrete(index)] = concrete(new)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name.startswith("_") or name in Tracer.__slots__ or not hasattr(np.ndarray, name):
            raise AttributeError(f"An array has no attribute {name!r}.")
        return getattr(self.number(f".{name}"), name)

    # ---- What cannot be compiled

    def number(self, use: str) -> Any:
        """The value, for Python's own use."""
        if self.active and self.node.op != "const":
            if not self.shape and self.dtype.kind in "biu":
                return self.trace.settle(self)
            raise NeedsNumbers(
                f"{use} needs the numbers in a traced value, and they change from call to call. Use NumPy or `ag` "
                "functions on it (ag.asarray for np.array, ag.getitem(table, i) for table[i], np.zeros_like(x) for "
                f"an array to write into, x * np.ones(n) for np.full), or return it and look at it outside.{here()}"
            )
        return self.value

    def __bool__(self) -> bool:
        return self.trace.decide(self) if self.active else bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value if isinstance(self.value, np.ndarray) else self.number("A key of a dict or a set"))

    def __float__(self) -> float:
        return float(self.number("float(), or a function from math,"))

    def __int__(self) -> int:
        return int(self.number("int()"))

    def __index__(self) -> int:
        return operator.index(self.number("A length, a slice, or an index into a constant"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.number("np.array, np.asarray, or an index into a plain array,"), dtype)

    def __format__(self, spec: str) -> str:
        return format(self.number("Formatting"), spec) if spec else str(self)

    def __str__(self) -> str:
        return str(self.value) if self._may_be_a_name() else repr(self)

    def __repr__(self) -> str:
        return repr(self.value) if self._may_be_a_name() else f"<traced {self.dtype}{list(self.shape)}>"

    def _may_be_a_name(self) -> bool:
        """An integer or an argument may be on its way into a key, as in f"W{i}". Then its value is settled."""
        is_needed = not self.shape and (self.is_integer_scalar() or self.node in self.trace.arguments)
        if is_needed and self.active:
            self.trace.settle(self)
        return is_needed

    def __deepcopy__(self, memo: object) -> Tracer:
        return self.copy()


class Scalar(Tracer):
    __slots__ = ()
    __iter__ = None


class Array(Tracer):
    __slots__ = ()

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))


class View(Array):
    """A slice, reshape or transpose, which like NumPy's shares its elements with the array that it came from."""

    __slots__ = ("base", "derive", "latest", "source")

    def __init__(self, base: Tracer, derive: Callable[[Any], Any], first: Tracer) -> None:
        self.trace, self.base, self.derive, self.source, self.latest = base.trace, base, derive, base.node, first

    def _current(self) -> Tracer:
        if self.source is not self.base.node:
            self.source, self.latest = self.base.node, self.derive(self.base.copy("K"))
        return self.latest

    node = property(lambda self: self._current().node)
    value = property(lambda self: self._current().value)

    def become(self, new: Tracer) -> None:
        flat = self.base.flatten()
        flat[self.derive(np.arange(flat.size).reshape(self.base.shape))] = new
        self.base[...] = flat.reshape(self.base.shape)


class Data(Abstract):
    """A list of numbers or a DataFrame that was passed as an argument. Only ops may use it, and as an array.

    Its own operators and methods mean something else than an array's, so they end this attempt to trace.
    """

    def __init__(self, tracer: Tracer, kind: type) -> None:
        self.tracer, self.kind = tracer, kind

    def copy(self, order: str = "C") -> Tracer:
        return self.tracer.copy(order)

    def stands_for(self) -> type:
        return self.kind

    def __len__(self) -> int:
        return self.tracer.shape[0]

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise NeedsNumbers(f"Pass this list or DataFrame as an array, with np.array or .to_numpy().{here()}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("filled", "dtype"):
            raise AttributeError(name)
        return self._refuse()

    __add__ = __radd__ = __mul__ = __rmul__ = _refuse
    __getitem__ = __setitem__ = __iter__ = __array__ = __eq__ = __ne__ = __bool__ = _refuse


def concrete(tree: Tree) -> Tree:
    """The same, with the numbers of the traced call in place of each tracer."""
    return tree_map(lambda x: x.value if isinstance(x, Tracer) else x, tree)


OPERANDS = (Tracer, Data, np.ndarray, np.generic, int, float)
METHODS = frozenset(
    """sum mean max min prod any all var std argmax argmin argsort cumsum cumprod dot round ravel squeeze
    swapaxes diagonal repeat take""".split()  # noqa: SIM905
)
OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power,
    "floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
UNPAIRED = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip


def _operator(name: str, ufunc: Any, reflected: bool = False) -> Callable[..., Any]:
    compute = getattr(operator, f"__{name}__")

    def method(self: Tracer, *other: Any) -> Any:
        if other and issubclass(type(other[0]), Variable):  # isinstance would go through a tracer's __class__.
            return NotImplemented
        inputs = (*other, self) if reflected else (self, *other)
        if runner.get() is not self.trace and not self.active:
            return compute(*concrete(inputs))
        is_operand = not other or issubclass(type(other[0]), OPERANDS) or hasattr(type(other[0]), "to_numpy")
        if not is_operand and self.is_python_number():
            number = self.number(f"Arithmetic with a {type(other[0]).__name__}")  # as in [0] * n
            return compute(other[0], number) if reflected else compute(number, other[0])
        return self.trace.elementwise(ufunc, inputs, compute)

    return method


def _in_place(name: str, ufunc: Any) -> Callable[..., Any]:
    def method(self: Tracer, other: Any) -> Any:
        if not isinstance(self.value, np.ndarray):
            return NotImplemented  # A scalar cannot change, so Python goes on to `self = self + other`.
        return ufunc(self, other, out=self)

    return method


for _name, _ufunc in (OPERATORS | UNPAIRED).items():
    setattr(Tracer, f"__{_name}__", _operator(_name, _ufunc))
for _name, _ufunc in OPERATORS.items():
    setattr(Tracer, f"__r{_name}__", _operator(_name, _ufunc, reflected=True))
    setattr(Tracer, f"__i{_name}__", _in_place(_name, _ufunc))
