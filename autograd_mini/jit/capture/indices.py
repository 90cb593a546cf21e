"""Indexing in a program. Slices are views; any mix of index arrays comes down to taking rows of a matrix."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from ...core import Shape
from ...ops.primitives.indexing import Index, frozen, is_basic, is_view
from ...ops.primitives.indexing import scatter_add as scatter_op
from ...ops.trees import leaves
from ...ops.values import Abstract
from ..errors import NeedsNumbers, here
from ..program import BOOL, basic_view
from . import lowering
from .tracer import Recorder, Tracer, View, concrete

INDEX = np.dtype(np.int64)


class Rows(NamedTuple):
    """x[index] is: take the view x[basic], move `axes` to the front, flatten to a matrix, take `rows`."""

    basic: Index
    axes: tuple[int, ...]
    rows: Tracer
    place: int  # where NumPy puts the axes of `rows` in the result


def _normal(index: Any) -> Index:
    """Slices of plain integers, and masks only if their true elements are known."""
    items = []
    for item in frozen(index):
        if isinstance(item, slice):
            item = slice(*(None if n is None else operator.index(n) for n in (item.start, item.stop, item.step)))
        elif isinstance(item, Tracer) and item.node.op == "const":
            item = item.value
        elif isinstance(item, Tracer) and item.dtype == bool:
            raise NeedsNumbers(
                "The shape of x[mask] depends on the numbers in a traced mask. Keep the shape fixed, with "
                f"ag.where(mask, x, 0).{here()}"
            )
        items.append(item)
    return tuple(items)


def _is_moving(item: object) -> bool:
    """Whether this is a slice with an end that may change from call to call."""
    return type(item) is slice and any(isinstance(n, Tracer) and not n.is_constant() for n in (item.start, item.stop))


def _positions(trace: Recorder, item: slice, length: int) -> Any:
    """The positions that a moving slice reads. How many there are is a branch, since that is a shape."""
    step = 1 if item.step is None else operator.index(item.step)
    first, last, _ = _concrete_item(item).indices(length)
    low = 0 if step > 0 else -1

    def end(n: Any, default: int) -> Any:
        if not isinstance(n, Tracer):
            return default
        n = n.astype(INDEX)
        return np.minimum(np.maximum(np.where(n < 0, n + length, n), low), length + low)

    start, stop = end(item.start, first), end(item.stop, last)
    span = np.maximum((stop - start) * (1 if step > 0 else -1), 0)
    return start + np.arange(0, trace.settle(trace.lift(span)), abs(step)) * (1 if step > 0 else -1)


def _moved_slices(x: Tracer, index: Index) -> Any:
    """`x[index]`, where each moving slice first takes its rows."""
    trace, rest = x.trace, list(index)
    widths = [0 if item is None or item is ... else np.ndim(item) if _is_mask(item) else 1 for item in index]
    widths = [x.ndim - sum(widths) if item is ... else n for item, n in zip(index, widths)]
    value = x.value[tuple(_concrete_item(item) for item in index)]
    part = x.copy("K")
    for k, item in enumerate(index):
        if _is_moving(item):
            axis, rest[k] = sum(widths[:k]), slice(None)
            part = part[(slice(None),) * axis + (_positions(trace, item, x.shape[axis]),)]
    result = Tracer(trace, part[tuple(rest)].node, value)
    return View(x, lambda whole: trace.lift(whole)[index], result) if is_view(index) else result


def _concrete_item(item: Any) -> Any:
    return slice(*concrete((item.start, item.stop, item.step))) if type(item) is slice else concrete(item)


def _flat_places(trace: Recorder, shape: Shape, index: Index) -> Any:
    return trace.lift(np.arange(math.prod(shape)).reshape(shape))[index].copy()


def _is_mask(item: Any) -> bool:
    return isinstance(item, bool) or getattr(item, "dtype", None) is BOOL


def _is_exotic(index: Index) -> bool:
    return any(_is_mask(item) and not np.ndim(item) for item in index)


def _rows(trace: Recorder, shape: Shape, index: Index) -> Rows:
    items = [part for item in index for part in (np.nonzero(item) if _is_mask(item) else (item,))]
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    basic, axes, arrays, positions, axis = [], [], [], [], 0
    for position, item in enumerate(items):
        if item is None or item is ... or isinstance(item, slice):
            basic.append(item)
        else:
            basic.append(slice(None))
            axes.append(axis)
            arrays.append(trace.lift(item).astype(INDEX))
            positions.append(position)
        axis += spare if item is ... else 1
    rows: Any = arrays[0]  # The kernel itself checks and wraps a lone index.
    if len(arrays) > 1:
        lengths, rows = np.broadcast_to(0, shape)[tuple(basic)].shape, 0
        for array, axis in zip(arrays, axes):
            n = lengths[axis]
            ((array < -n) | (array >= n)).forbid()
            rows = rows * n + np.where(array < 0, array + n, array)
    together = positions[-1] - positions[0] == len(positions) - 1
    return Rows(tuple(basic), tuple(axes), rows, axes[0] if together else 0)


def _moved(x: Any, source: Any, destination: Any) -> Any:
    return x if list(source) == list(destination) else np.moveaxis(x, list(source), list(destination))


def get(x: Tracer, index: Any) -> Any:
    if type(index) is tuple and not index and not x.shape:
        return Tracer(x.trace, x.node, np.asarray(x.value)[()])
    if any(map(_is_moving, index := frozen(index))):
        return _moved_slices(x, index)
    index, trace = _normal(index), x.trace
    value = x.value[concrete(index)]
    if _is_exotic(index):
        return lowering.call(trace, operator.getitem, (x, index), {})
    if is_basic(index):
        return lowering.view(x, basic_view(index), value)
    if not np.size(value):
        return trace.lift(value)
    basic, axes, rows, place = _rows(trace, x.shape, index)
    program = trace.program
    source = _moved(x if all(item == slice(None) for item in basic) else x[basic], axes, range(len(axes)))
    rest = source.shape[len(axes) :]
    matrix = program.reshape(source.node, (math.prod(source.shape[: len(axes)]), math.prod(rest)))
    node = program.add(
        "take", (matrix, program.reshape(rows.node, (rows.size,))), (rows.size, matrix.shape[1]), x.dtype
    )
    first, there = range(rows.ndim), range(place, place + rows.ndim)
    taken = Tracer(trace, program.reshape(node, rows.shape + rest), _moved(value, there, first))
    result = Tracer(trace, _moved(taken, first, there).node, value)
    return View(x, lambda whole: trace.lift(whole)[index], result) if is_view(index) and value.ndim else result


def put(x: Tracer, index: Any, new: Any) -> Any:
    """A copy of `x` in which `x[index] = new`."""
    trace = x.trace
    new, index = trace.lift(new), index[0] if type(index) is tuple and len(index) == 1 else index
    if isinstance(index, Tracer) and index.dtype == bool and not new.shape:
        mask = index.reshape(index.shape + (1,) * (x.ndim - index.ndim))
        _assigned(x.value, index.value, new.value)  # for its errors
        return np.where(mask, new.astype(x.dtype), x)
    if any(map(_is_moving, index := frozen(index))):
        return put(x.flatten(), _flat_places(trace, x.shape, index), new).reshape(x.shape).copy()
    index = _normal(index)
    if not is_basic(index) or _is_exotic(index):
        return lowering.call(trace, _assigned, (x, index, new), {}, "assign")
    value = _assigned(x.value, index, new.value)
    part = trace.program.cast(new.node, x.dtype)
    if part.shape == x.shape and all(item is ... or item == slice(None) for item in index):
        return Tracer(trace, part, value)
    part = trace.program.reshape(part, part.shape[max(0, len(part.shape) - np.ndim(value[index])) :])
    places = ((False, ()), (False, index))
    return Tracer(trace, trace.program.add("assemble", (x.node, part), x.shape, x.dtype, (places, False)), value)


def _assigned(x: Any, index: Any, new: Any) -> Any:
    x = x.copy("K")
    x[index] = new
    return x


def scatter_add(trace: Recorder, parts: list[Tracer], indices: tuple[Index, ...], shape: Shape) -> Any:
    if any(_is_moving(item) for index in indices for item in index):
        flat = tuple((_flat_places(trace, shape, index),) for index in indices)
        return scatter_add(trace, parts, flat, (math.prod(shape),)).reshape(shape).copy()
    indices = tuple(map(_normal, indices))
    if any(map(_is_exotic, indices)):
        return lowering.call(trace, scatter_op.forward, parts, {"indices": indices, "shape": shape}, "scatter_add")
    value = scatter_op.forward(*concrete(parts), indices=concrete(indices), shape=shape)
    pieces: list[tuple[Index, Tracer]] = []
    lookups: dict[str, list[tuple[Rows, Tracer]]] = {}  # Lookups along the same axes share one scatter.
    for part, index in zip(parts, indices):
        if is_basic(index):
            pieces.append((index, part))
        elif part.size:
            rows = _rows(trace, shape, index)
            lookups.setdefault(repr(rows[:2]), []).append((rows, part))
    pieces += [(alike[0][0].basic, _scatter(trace, alike, value)) for alike in lookups.values()]
    nodes = tuple(trace.program.cast(part.node, value.dtype) for _, part in pieces)
    if len(nodes) == 1 and nodes[0].shape == shape and all(item == slice(None) for item in pieces[0][0]):
        return Tracer(trace, nodes[0], value)
    places = tuple((True, index) for index, _ in pieces)
    return Tracer(trace, trace.program.add("assemble", nodes, shape, value.dtype, (places, True)), value)


def _scatter(trace: Recorder, lookups: list[tuple[Rows, Tracer]], whole: Any) -> Any:
    basic, axes, _, _ = lookups[0][0]
    front = range(len(axes))
    target = _moved(whole[basic], axes, front)  # Only its shape matters.
    matrices = [
        _moved(part, range(place, place + rows.ndim), range(rows.ndim)).reshape(rows.size, -1)
        for (_, _, rows, place), part in lookups
    ]
    numbers = [rows.rows.reshape(-1) for rows, _ in lookups]
    matrix, number = (trace.lift(x[0] if len(x) == 1 else np.concatenate(x)) for x in (matrices, numbers))
    shape = (math.prod(target.shape[: len(axes)]), matrix.shape[1])
    node = trace.program.add("scatter", (matrix.node, number.node), shape, matrix.dtype)
    return _moved(Tracer(trace, trace.program.reshape(node, target.shape), target), front, axes)


def has_tracer(options: dict[str, Any]) -> bool:
    return bool(options) and any(isinstance(x, Abstract) or _is_moving(x) for x in leaves(options))
