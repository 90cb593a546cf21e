"""Ops, and the tape that they leave behind."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any, NamedTuple, overload

import numpy as np
from numpy import ndarray

from .context import mode
from .tensor import Tensor, holds_tensors, is_recorded, local, next_order
from .values import FLOATS, Abstract, Value, floating, numeric

Rule = Callable[..., Value]
NUMBERS = frozenset({float, int, bool, np.float64, np.float32})
FLOAT_SCALARS = frozenset({np.float64, np.float32})
new = object.__new__
_by_order = attrgetter("_order")


class Op:
    """A forward function and one derivative rule for each input. Make one with `primitive`."""

    def __init__(
        self,
        forward: Callable[..., Value],
        *rules: Rule | None,
        name: str | None = None,
        elementwise: bool = False,
        selecting: bool = False,
        routing: bool = False,
        variadic: bool = False,
        formula: Rule | Sequence[Rule | None] | None = None,
        notation: str | None = None,
        doc: str | None = None,
    ) -> None:
        if not callable(forward) or not all(rule is None or callable(rule) for rule in rules):
            raise TypeError("primitive takes a forward function, then one rule(g, out, *inputs) an input.")
        self.forward, self.rules = forward, rules
        self.name = self.__name__ = name or str(getattr(forward, "__name__", "op"))
        self.__doc__ = doc or forward.__doc__
        self.elementwise, self.selecting, self.variadic = elementwise, selecting, variadic
        self.routing = routing or selecting
        self.formulas = rules if formula is None else (formula,) if callable(formula) else tuple(formula)
        self.notation = notation
        # A user's functions may write into their arguments, so they are given copies.
        self.foreign = not all(f is None or _is_library_code(f) for f in (forward, *rules))
        # For how many inputs the rules can be called just as they are.
        self.plain_rules = 0 if variadic or self.foreign else len(rules)
        # A ufunc would take one argument more as the place to write its result.
        self.most_inputs = forward.nin if isinstance(forward, np.ufunc) else sys.maxsize
        # Called with (result, inputs, values, options) by the few ops that pass logits on.
        self.remember: Callable[..., None] | None = None

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    @property
    def __signature__(self) -> inspect.Signature:
        """What `help` shows: the arguments of a rule, after g and out."""
        rule = next((rule for rule in self.rules if rule is not None), lambda g, out, *inputs: g)
        return inspect.Signature(list(inspect.signature(rule).parameters.values())[2:])

    def __deepcopy__(self, memo: object) -> Op:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A model that holds a built-in op, as its activation say, pickles it by name.
        return (_built_in, (self.name,)) if _built_in(self.name) is self else super().__reduce_ex__(protocol)

    @overload
    def __call__(self, x: Tensor, /, *inputs: Any, **options: Any) -> Tensor: ...
    @overload
    def __call__(self, x: Any, y: Tensor, /, *inputs: Any, **options: Any) -> Tensor: ...
    @overload
    def __call__(self, x: Any, y: Any, z: Tensor, /, *inputs: Any, **options: Any) -> Tensor: ...
    @overload
    def __call__(self, /, *inputs: Any, **options: Any) -> Any: ...
    def __call__(self, /, *inputs: Any, **options: Any) -> Any:
        if len(inputs) > self.most_inputs:
            raise TypeError(f"{self.name} was given {len(inputs)} inputs, but takes {self.most_inputs}.")
        return apply(self, inputs, options)


def primitive(
    forward: Callable[..., Value],
    *rules: Rule | None,
    name: str | None = None,
    elementwise: bool = False,
    selecting: bool = False,
    routing: bool = False,
    variadic: bool = False,
    formula: Rule | Sequence[Rule | None] | None = None,
    notation: str | None = None,
    doc: str | None = None,
) -> Op:
    """Make an op from `forward(*inputs, **options)` and one rule for each input.

    `rules[i](g, out, *inputs, **options)` returns ∂E/∂inputs[i], given g = ∂E/∂out. The engine undoes
    broadcasting. A rule of None says that the result is flat in that input. Rules written with operators,
    NumPy functions and other ops also give higher derivatives, compiled code and printed formulas.

    - `elementwise`: each element of the result depends only on the matching element of each input.
    - `routing`: the rules only move g about, as those of `reshape` and `sum` do.
    - `selecting`: routing, and some elements may go unused, as in `where` and indexing.
    - `variadic`: any number of inputs, and a single rule that returns a list of their gradients.
    - `formula`: simpler rules to print, in place of rules whose guards would print badly.
    - `notation`: how to print the op itself, with inputs by position and options by name: "‖{0}‖/{n}".
    - `doc`: the op's docstring, if not that of `forward`.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube", elementwise=True)
    >>> x = Tensor(2.0)
    >>> cube(x).backward()
    >>> print(x.grad)
    12.0
    """
    return Op(
        forward,
        *rules,
        name=name,
        elementwise=elementwise,
        selecting=selecting,
        routing=routing,
        variadic=variadic,
        formula=formula,
        notation=notation,
        doc=doc,
    )


def apply(op: Op, inputs: tuple[Any, ...], options: dict[str, Any] | None = None) -> Any:
    """Run an op on the values of its inputs, and record it if one of them needs a gradient."""
    recording, trace, path = mode.get()
    if trace is not None:
        inputs = trace.stand_ins_for(inputs)
    args: list[Value] = []
    bare: list[int] = []  # the places of the inputs that are neither tensors nor numbers
    given_tensor = record = False
    abstract = trace
    for x in inputs:
        if isinstance(x, Tensor):
            args.append(x._value if x._data is None else x._read())
            given_tensor = True
            if x._requires_grad and recording:
                record = True
        elif type(x) in NUMBERS:
            args.append(x)
        elif type(x) is ndarray and x.dtype.kind in "biuf":
            bare.append(len(args))
            args.append(x)
        elif holds_tensors(x):
            return apply(op, tuple(map(_stacked, inputs)), options)
        else:
            bare.append(len(args))
            args.append(numeric(x))
            if abstract is None and isinstance(x, Abstract):
                abstract = x
    if record:  # The user may change a bare array before the backward pass reads it.
        for i in bare:
            args[i] = args[i].copy()
        if options and op.foreign:  # Built-in ops freeze their own.
            options = _private(op, options)
    elif not (given_tensor or bare) and set(map(type, args)) <= {float, int, bool}:
        args = list(map(np.float64, args))  # Python's own (-4) ** 0.5 is complex.

    try:
        if abstract is not None:
            out = abstract.apply(op, args, options or {})
        elif op.foreign:
            (out,) = copies(op.forward(*copies(*args), **(options or {})))
        else:
            out = op.forward(*args, **options) if options else op.forward(*args)
    except ValueError as error:
        raise _naming_shapes(error, op, args) from None
    if not given_tensor:
        return out
    if not (out.ndim and out.dtype in FLOATS if type(out) is ndarray else type(out) in FLOAT_SCALARS):
        out = floating(out)

    if record:
        result = record_of(op, inputs, tuple(args), options or None, out, path)
    else:
        result = record_of(None, (), (), None, out, path)
    if op.remember is not None:
        op.remember(result, inputs, args, options or {})
    return result


def arithmetic(op: Op, a: Any, b: Any) -> Any:
    """`apply` for an operator, with a short cut for what scalar code does a million times."""
    recording, trace, path = mode.get()
    x = a._value if type(a) is Tensor and a._data is None and a._logits is None and a._requires_grad else a
    y = b._value if type(b) is Tensor and b._data is None and b._logits is None and b._requires_grad else b
    if recording and trace is None and type(x) in NUMBERS and type(y) in NUMBERS:
        return record_of(op, (a, b), (x, y), None, op.forward(x, y), path)
    result = apply(op, (a, b))
    return ops.remember_sum(result, a, b) if op is ops.add else result


def record_of(
    op: Op | None,
    inputs: tuple[Any, ...],
    args: tuple[Value, ...],
    options: dict[str, Any] | None,
    out: Value,
    path: tuple[str, ...],
) -> Tensor:
    """The result of an op. It points at its inputs, and nothing points back, so there are no cycles."""
    result = new(Tensor)
    result._value = out
    result._op = op
    result._inputs = inputs
    result._args = args
    result._options = options
    result._requires_grad = op is not None
    result._order = next_order()
    result.path = path
    result._data = result._grad = result._logits = result.name = None
    return result


def _stacked(x: Any) -> Any:
    return ops.asarray(x) if holds_tensors(x) else x


def copies(*values: Value) -> tuple[Value, ...]:
    return tuple(x.copy() if isinstance(x, np.ndarray | Abstract) else x for x in values)


def _is_library_code(function: Any) -> bool:
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if isinstance(function, np.ufunc) or package in (__package__, "numpy", "_operator"):
        return True
    return hasattr(sys.modules.get(package), "__jit_stable__")


def _private(op: Op, options: dict[str, Any]) -> dict[str, Any]:
    """Options that later changes to the user's arrays cannot reach."""
    return {key: _frozen(op, key, option) for key, option in options.items()}


def _frozen(op: Op, key: str, option: Any) -> Any:
    if is_recorded(option):
        raise TypeError(f"{op.name} got a tensor as {key}=, where it gets no gradient. Pass it by position.")
    if type(option) in (tuple, list):
        return type(option)(_frozen(op, key, item) for item in option)
    if isinstance(option, Tensor):
        return option.detach()
    if isinstance(option, Abstract):
        return option.copy()
    return deepcopy(option) if isinstance(option, dict) or hasattr(option, "__array__") else option


def _naming_shapes(error: ValueError, op: Op, args: list[Value]) -> ValueError:
    if type(error) is not ValueError or not any(word in str(error) for word in ("broadcast", "matmul:")):
        return error
    shapes = " and ".join(str(np.shape(x)) for x in args)
    need = "From the right, each pair of lengths must be equal, or one must be 1."
    if not op.elementwise:
        need = str(error)
    return ValueError(f"{op.name} cannot combine shapes {shapes}. {need} Reshape or transpose one input.")


def _built_in(name: str) -> Any:
    return getattr(ops, name, None)


# Takes the place of the op in a record that has been dropped: see memory.py.
RELEASED = Op(lambda: None, name="released")


def history(output: Tensor, after: int = -1) -> list[Tensor]:
    """The results of ops that lead to `output`, in the order they were made, from number `after` on."""
    nodes, seen = [], set()
    waiting = [output] if output._op is not None and output._order > after else []
    while waiting:  # No recursion, however deep the graph. Depth first, which leaves the nodes almost sorted.
        nodes.append(node := waiting.pop())
        for x in node._inputs:
            if isinstance(x, Tensor) and x._op is not None and x not in seen and x._order > after:
                seen.add(x)
                waiting.append(x)
        if node._op is RELEASED:
            raise RuntimeError(
                "This result no longer has its graph: it is a copy, or it was differentiated long ago and "
                "its memory has been released. To keep a graph, call backward(retain_graph=True)."
            )
    nodes.sort(key=_by_order)
    return nodes


class Record(NamedTuple):
    """One op on the tape. An input is a tensor, or the value of a constant."""

    op: str
    inputs: tuple[Any, ...]
    output: Tensor


class Tape(list[Record]):
    """A list of records that prints as a table."""

    def __repr__(self) -> str:
        labels: dict[Tensor, str] = {}

        def label(x: Any) -> str:
            if isinstance(x, Tensor):
                return labels.setdefault(x, x.name or f"t{len(labels)}")
            return brief(x)

        rows = [("result", "op", "inputs", "value")]
        for op, inputs, output in self:
            names = ", ".join(map(label, inputs))
            rows.append((label(output), op, names, brief(output._value)))
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def brief(value: Value) -> str:
    return f"array{np.shape(value)}" if np.ndim(value) else f"{value:.6g}"


def tape(t: Tensor) -> Tape:
    """The records behind `t`, in the order in which they ran.

    >>> x = Tensor(2.0, "x")
    >>> tape((x * 3).named("h") + x)
    result  op        inputs  value
    h       multiply  x, 3    6
    t2      add       h, x    8
    """
    if not isinstance(t, Tensor):
        raise TypeError(f"Only a Tensor has a tape, not {type(t).__name__}. Wrap the inputs in ag.Tensor.")
    records = Tape()
    for node in history(local(t)):
        inputs = tuple(x if isinstance(x, Tensor) else deepcopy(arg) for x, arg in zip(node._inputs, node._args))
        records.append(Record(str(node.op), inputs, node))
    return records


from . import ops  # noqa: E402  (The ops are made with `primitive`.)
