"""NumPy's functions as nodes of a program. One that has no entry here becomes a call to NumPy."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import recording, run_forward, runner
from ...ops.trees import Tree, leaves, tree_map
from ...ops.values import Abstract, violated
from ...tensor.context import setting
from ..errors import JitError, NeedsNumbers, here
from ..program import BOOL, Named, Node
from .tracer import Recorder, Tracer, View, concrete

COMPARISONS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal})
LOGICAL = {
    np.logical_and: "bitwise_and",
    np.logical_or: "bitwise_or",
    np.logical_xor: "bitwise_xor",
    np.logical_not: "invert",
}
REDUCTIONS = {
    np.sum: np.add, np.prod: np.multiply, np.max: np.maximum, np.amax: np.maximum, np.min: np.minimum,
    np.amin: np.minimum, np.any: np.logical_or, np.all: np.logical_and,
}  # fmt: skip
VIEW_MAKERS = {np.transpose, np.swapaxes, np.moveaxis, np.broadcast_to, np.flip, np.diagonal, np.matrix_transpose}
RESHAPERS = {np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d}
ABOUT_SHAPE = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
LIKE = {np.zeros_like, np.ones_like, np.empty_like}
SHAPE_FROM_NUMBERS = {np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.bincount, np.extract, np.compress}
IN_PLACE = {np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}
NUMPYS = {x for x in vars(np).values() if isinstance(x, np.ufunc)}  # and not SciPy's, say
PYTHON_NUMBERS = (float, int, bool)
# Below this, Python's integers, int64 and float64 agree in all that they do.
LARGEST_INTEGER = 2**52


def elementwise(trace: Recorder, ufunc: Any, inputs: tuple[Any, ...], compute: Callable[..., Any]) -> Any:
    values, nodes, program = [], [], trace.program
    for x in inputs:
        x = x if isinstance(x, Tracer) else _operand(trace, x)
        values.append(x.value)
        nodes.append(x.node)
    value = compute(*values)
    if ufunc is np.matmul:
        return Tracer(trace, _matmul(trace, nodes[0], nodes[1], value), value)
    if nodes[0].op == "const" and nodes[-1].op == "const":
        return trace.lift(value)
    weak = type(value) in PYTHON_NUMBERS
    shape, dtype = ((), np.dtype(type(value))) if weak else (value.shape, value.dtype)
    if (int in map(type, values) or type(value) is int) and (whole := _of_integers(trace, ufunc, inputs, value)):
        return whole[0]
    name, working = ufunc.__name__, dtype
    if dtype == BOOL:
        name, working = LOGICAL.get(ufunc, name), BOOL if ufunc in LOGICAL else np.result_type(*values)
        if ufunc in COMPARISONS and working.kind in "iu" and int in map(type, values):
            working = np.dtype(np.int64)  # NumPy can compare a uint8 with 300.
    if name == "positive":
        return Tracer(trace, nodes[0], value)
    if nodes[0].dtype is not working or nodes[-1].dtype is not working or len(nodes) > 2:
        nodes = [program.cast(node, working) for node in nodes]
    result = Tracer(trace, program.elementwise(name, tuple(nodes), shape, dtype), value)
    if weak and name in ("divide", "power", "floor_divide", "remainder"):
        violated(~np.isfinite(result))  # Where NumPy gives infinity or NaN, Python raises.
    return result


def _of_integers(trace: Recorder, ufunc: Any, inputs: tuple[Any, ...], value: Any) -> tuple[Any] | None:
    """Python's integers never overflow, and NumPy refuses one that does not fit. This gives a result, or checks."""
    traced = [x for x in inputs if isinstance(x, Tracer) and x.is_python_number() and x.dtype.kind == "i"]
    if type(value) is not int:
        is_narrow = getattr(value, "dtype", BOOL).kind in "iu" and value.dtype != np.int64
        if ufunc is np.power and type(value) is float and all(type(x) is int for x in concrete(inputs)):
            traced, is_narrow = [x for x in inputs[1:] if isinstance(x, Tracer)], True  # A negative exponent.
        for x in traced if is_narrow else ():
            trace.settle(x)
        return None
    if ufunc in (np.power, np.left_shift, np.right_shift):  # The second number decides the type of the result.
        base, power = inputs[0], operator.index(inputs[1])
        if ufunc is not np.power:
            return (base * 2**power if ufunc is np.left_shift else base // 2**power,)
        return (functools.reduce(operator.mul, [base] * power, 1) if power < 64 else operator.index(base) ** power,)
    if ufunc not in (np.add, np.subtract, np.multiply, np.floor_divide, np.remainder):
        return None
    if any(abs(x) >= LARGEST_INTEGER for x in (*concrete(inputs), value)):
        raise OverflowError("An integer of 2⁵² or more cannot be compiled.")
    a, b = (trace.lift(x).astype(np.float64) for x in inputs)
    exact = np.floor(a / b) if ufunc in (np.floor_divide, np.remainder) else ufunc(a, b)
    exact = a - exact * b if ufunc is np.remainder else exact
    violated(~(np.abs(exact) < LARGEST_INTEGER))
    return (Tracer(trace, exact.astype(np.int64).node, value),)


def settled(x: Any) -> Any:
    """An integer as itself, for where it may be an axis or a length."""
    return x.trace.settle(x) if isinstance(x, Tracer) and x.is_integer_scalar() else x


def _operand(trace: Recorder, x: Any) -> Tracer:
    if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
        raise NeedsNumbers(f"A {type(x).__name__} has rules of its own, which compiled code does not know.{here()}")
    if hasattr(x, "to_numpy"):
        raise NeedsNumbers(
            f"Arithmetic on a {type(x).__name__} goes by labels and skips NaN, which compiled code cannot. "
            f"Use its .to_numpy().{here()}"
        )
    return trace.lift(x)


def _matmul(trace: Recorder, a: Node, b: Node, value: Any) -> Node:
    program, dtype = trace.program, value.dtype
    left = program.reshape(program.cast(a, dtype), a.shape if len(a.shape) > 1 else (1, *a.shape))
    right = program.reshape(program.cast(b, dtype), b.shape if len(b.shape) > 1 else (*b.shape, 1))
    if len(left.shape) > 2 and len(right.shape) == 2:  # One tall product beats a stack of small ones.
        left = program.reshape(left, (math.prod(left.shape[:-1]), left.shape[-1]))
    shape = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    return program.reshape(
        program.add("multiply" if left.shape[-1] == 1 else "matmul", (left, right), shape, dtype), value.shape
    )


def ufunc(trace: Recorder, ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if method == "at":
        _writable(inputs[0]).become(call(trace, _at, (ufunc, *inputs), {}))
        return None
    if (out := kwargs.pop("out", None)) is not None:
        if "where" in kwargs:
            mask = kwargs.pop("where")
            return _into(out[0], np.where(mask, getattr(ufunc, method)(*inputs, **kwargs), out[0]))
        return _into(out[0], getattr(ufunc, method)(*map(trace.lift, inputs), **kwargs))
    is_plain = ufunc.nout == 1 and ufunc.signature is None and ufunc.__name__ not in ("ldexp", "float_power")
    if method == "__call__" and not kwargs and (is_plain or ufunc is np.matmul) and ufunc in NUMPYS:
        return elementwise(trace, ufunc, inputs, ufunc)
    if method == "reduce" and ufunc in REDUCTIONS.values() and kwargs.keys() <= {"axis", "keepdims"}:
        return _reduce(ufunc, inputs[0], kwargs.get("axis", 0), kwargs.get("keepdims", False))
    return call(trace, getattr(ufunc, method), inputs, kwargs, ufunc.__name__)


def _at(ufunc: Any, x: Any, *rest: Any) -> Any:
    x = x.copy()
    ufunc.at(x, *rest)
    return x


def _writable(out: Any) -> Tracer:
    if not isinstance(out, Tracer):
        raise JitError(
            "A traced value cannot be written into a plain array. Write `a = a + x` for `a += x`, or make the "
            f"array with np.zeros_like(x).{here()}"
        )
    return out


def _into(out: Any, result: Any) -> Tracer:
    target = _writable(out)
    np.copyto(np.empty(target.shape, target.dtype), concrete(result))  # NumPy's errors for the shape and the cast
    target[...] = result
    return target


def _reduce(ufunc: Any, x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    value, program = ufunc.reduce(x.value, axis=axis, keepdims=keepdims), x.trace.program
    axes = range(x.ndim) if axis is None or not x.ndim else normalize_axis_tuple(axis, x.ndim)
    if not x.size or x.node.op == "const":
        return x.trace.lift(value)
    node = program.cast(x.node, value.dtype)
    if axes := tuple(i for i in sorted(axes) if x.shape[i] > 1):
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape))
        node = program.add("reduce", (node,), shape, value.dtype, (LOGICAL.get(ufunc, ufunc.__name__), axes))
    return Tracer(x.trace, program.reshape(node, value.shape), value)


def function(trace: Recorder, f: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if f in ABOUT_SHAPE:
        return f(*concrete(args), **kwargs)
    if f in LIKE:
        return trace.lift((np.zeros_like if f is np.empty_like else f)(*concrete(args), **kwargs))
    if len(args) > 2 and _last_is_out(f, len(args)):
        args, kwargs = args[:-1], kwargs | {"out": args[-1]}
    elif f is np.nan_to_num and not kwargs.pop("copy", True):
        kwargs["out"] = args[0]
    if (out := kwargs.pop("out", None)) is not None:
        return _into(out, f(*args, **kwargs))
    if f in IN_PLACE:
        raise JitError(f"np.{f.__name__} cannot be compiled. Assign with an index instead.{here()}")
    if f in RESHAPERS and any(type(x) is str and x in "KA" for x in (*args, kwargs.get("order"))):
        raise JitError(f"Compiled code lays arrays out in its own way. Use order 'C' or 'F'.{here()}")
    if f in SHAPE_FROM_NUMBERS or (f is np.where and len(args) == 1):
        raise NeedsNumbers(
            f"The shape that np.{f.__name__} gives depends on the numbers in a traced value. Keep the shape fixed, "
            f"with ag.where(condition, a, b).{here()}"
        )
    args = args if f in COMPOSED else (*args[:1], *tree_map(settled, args[1:]))
    kwargs, result = tree_map(settled, kwargs), None
    if args and isinstance(args[0], Tracer) and not tracers_in((args[1:], kwargs)):
        result = _of_one_array(f, args[0], args[1:], kwargs)
    if result is None and f in COMPOSED and kwargs.keys() <= {"axis"}:
        result = COMPOSED[f](trace, *args, **kwargs)
    return call(trace, f, args, kwargs) if result is None else result


def _last_is_out(f: Any, count: int) -> bool:
    return list(inspect.signature(f).parameters)[count - 1 : count] == ["out"]


def _of_one_array(f: Any, x: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def derive(array: Any) -> Any:
        return f(array, *args, **kwargs)

    if f in VIEW_MAKERS:
        return view(x, Named(f.__name__, derive, repr((args, kwargs))), derive(x.value))
    if f in RESHAPERS and len(args) <= 1 and kwargs.get("order", "C") == "C" and "F" not in map(str, args):
        value = derive(x.value)
        result = Tracer(x.trace, x.trace.program.reshape(x.node, np.shape(value)), value)
        return View(x, derive, result) if np.may_share_memory(value, x.value) else result
    if f is np.copy:
        return x.copy(*args or [kwargs.get("order", "K")])
    if len(args) > 1 or not kwargs.keys() <= {"axis", "keepdims"}:
        return None
    axis, keepdims = args[0] if args else kwargs.get("axis"), kwargs.get("keepdims", False)
    if f in REDUCTIONS:
        return _reduce(REDUCTIONS[f], x, axis, keepdims)
    if f is np.count_nonzero:
        return _reduce(np.add, x.astype(bool), axis, keepdims)
    if f in (np.mean, np.var, np.std) and x.size:
        x = x if x.dtype.kind == "f" else x.astype(np.float64)
        total = _reduce(np.add, x if f is np.mean else np.square(x - x.mean(axis, keepdims=True)), axis, keepdims)
        mean = np.divide(total, x.size // total.size)
        return np.sqrt(mean) if f is np.std else mean
    return None


def view(x: Tracer, how: Named, value: Any) -> Tracer:
    if x.node.op == "const":
        result = x.trace.lift(value)
    elif how.name == "broadcast_to" and value.shape == x.shape:
        result = x.copy()
    else:
        result = Tracer(x.trace, x.trace.program.add("view", (x.node,), value.shape, x.dtype, how), value)
    is_view = isinstance(value, np.ndarray) and isinstance(x.value, np.ndarray)  # A scalar never changes.
    return View(x, how.function, result) if is_view else result


def _where(trace: Recorder, *inputs: Any) -> Tracer:
    condition, a, b = map(trace.lift, inputs)
    value, program = np.where(condition.value, a.value, b.value), trace.program
    args = (program.cast(condition.node, BOOL), program.cast(a.node, value.dtype), program.cast(b.node, value.dtype))
    if all(node.op == "const" for node in args):
        return trace.lift(value)
    if args[0].op == "const" and args[0].size and (args[0].params.all() or not args[0].params.any()):
        chosen = args[1] if args[0].params.all() else args[2]
        if chosen.shape == value.shape:
            return Tracer(trace, chosen, value)
    return Tracer(trace, program.add("where", args, value.shape, value.dtype), value)


def _concatenate(trace: Recorder, parts: Any, axis: int | None = 0) -> Tracer | None:
    if axis is None:
        return None
    xs = [trace.lift(x) for x in parts]
    value = np.concatenate(concrete(xs), axis)
    places, start = [], 0
    for x in xs:
        places.append((False, (slice(None),) * (axis % value.ndim) + (slice(start, start := start + x.shape[axis]),)))
    args = tuple(trace.program.cast(x.node, value.dtype) for x in xs)
    return Tracer(trace, trace.program.add("assemble", args, value.shape, value.dtype, (tuple(places), False)), value)


def _stack(trace: Recorder, parts: Any, axis: int = 0) -> Tracer | None:
    xs = [trace.lift(x) for x in parts]
    np.stack(concrete(xs), axis)  # for its errors
    return _concatenate(trace, [np.expand_dims(x, axis) for x in xs], axis)


def _dot(trace: Recorder, a: Any, b: Any) -> Any:
    a, b = trace.lift(a), trace.lift(b)
    return a @ b if a.ndim and 1 <= b.ndim <= 2 else None


def _clip(trace: Recorder, x: Any, *limits: Any) -> Any:
    if len(limits) != 2 or trace.lift(x).dtype.kind != "f":  # Integers have rules of their own for the limits.
        return None
    x = x if limits[0] is None else np.maximum(x, limits[0])
    return trace.lift(x if limits[1] is None else np.minimum(x, limits[1])).copy()


def _take(trace: Recorder, x: Any, index: Any, axis: int | None = None) -> Any:
    x = trace.lift(x)
    return x.ravel()[index].copy() if axis is None else x[(slice(None),) * (axis % x.ndim) + (index,)].copy()


COMPOSED: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.dot: _dot,
    np.clip: _clip,
    np.take: _take,
    np.outer: lambda trace, a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.copyto: lambda trace, out, x: _into(out, x),
}


def tracers_in(tree: Tree) -> list[Tracer]:
    return [x.copy("K") for x in leaves(tree) if isinstance(x, Abstract)]


def call(trace: Recorder, f: Any, args: Any, kwargs: dict[str, Any], name: str | None = None, op: str = "call") -> Any:
    """Leave `f` to NumPy, inside the program."""
    xs = tracers_in((args, kwargs))
    template = tree_map(_hole, (args, kwargs))
    kinds: list[type] = [type(x.value) for x in xs]

    def run(*arrays: Any) -> Any:
        given = (
            a if kind is np.ndarray else a.item() if kind in PYTHON_NUMBERS else a[()] for a, kind in zip(arrays, kinds)
        )
        args, kwargs = tree_map(lambda x: next(given) if x is Tracer else x, template)
        return f(*args, **kwargs)

    if not xs:
        run = functools.partial(f, *template[0], **template[1])
    run.template = template  # type: ignore[attr-defined]
    with setting(recording, False), setting(runner, run_forward):
        value = run(*(np.asarray(x.value) for x in xs))

    def result(value: Any, run: Callable[..., Any]) -> Tracer:
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise NeedsNumbers(f"{name or f.__name__} does not give numbers, so it cannot be compiled.{here()}")
        if op == "call" and all(x.node.op == "const" for x in xs):
            tracer = trace.lift(value)
        else:
            how = Named(name or f.__name__, run, len(trace.program.nodes))
            node = trace.program.add(op, tuple(x.node for x in xs), array.shape, array.dtype.newbyteorder("="), how)
            tracer = Tracer(trace, node, value)
        is_view = name is None and len(xs) == 1 and isinstance(args[0], Tracer)
        return View(args[0], run, tracer) if is_view and np.may_share_memory(value, xs[0].value) else tracer

    if op == "draw" or not isinstance(value, tuple | list):
        return result(value, run)
    results = [result(item, lambda *arrays, i=i: run(*arrays)[i]) for i, item in enumerate(value)]
    return value._make(results) if hasattr(value, "_make") else type(value)(results)


def _hole(x: object) -> object:
    return Tracer if isinstance(x, Abstract) else x.copy() if isinstance(x, np.ndarray) else x
