"""Reading and writing by index. The derivative of reading is adding into the places that were read."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...core import Shape, Value
from ..definition import Primitive, primitive
from ..values import Abstract, Data, Variable, Window, holds_tensors, possibly
from .selection import where
from .shapes import asarray, astype, broadcast_to, reshape

type Index = tuple[Any, ...]
_ARRAYS = (np.ndarray, Abstract)
_SIMPLE = frozenset({int, slice})


def is_basic(index: Index) -> bool:
    """Whether an index has no arrays in it, and so reads no element twice."""
    for item in index:  # noqa: SIM110  (A loop is quicker.)
        if isinstance(item, _ARRAYS):
            return False
    return True


def _scatter_add(*parts: Value, indices: tuple[Index, ...], shape: Shape) -> Value:
    out = np.zeros(shape, parts[0].dtype)
    for part, index in zip(parts, indices):
        if is_basic(index):
            out[index] += part
        elif part.size > 256 and (rows := _whole_rows(index, shape)) is not None:
            # As in an embedding. np.add.at is many times faster with one flat index than with rows.
            width = out.size // shape[0]
            places = rows.reshape(-1, 1) * width + np.arange(width)
            np.add.at(out.reshape(-1), places.ravel(), np.broadcast_to(part, rows.shape + shape[1:]).ravel())
        else:
            np.add.at(out, index, part)
    return out[()]


def _whole_rows(index: Index, shape: Shape) -> Any:
    """The row numbers, if the index is an array of them and takes all of each row."""
    rows, *rest = index
    if type(rows) is not np.ndarray or rows.dtype.kind not in "iu" or len(shape) < 2:
        return None
    whole = all(item is ... or (type(item) is slice and item == slice(None)) for item in rest)
    return rows.astype(np.intp) if whole else None


scatter_add = primitive(
    _scatter_add,
    lambda g, out, *parts, indices, shape: [g[index] for index in indices],
    name="scatter_add",
    routing=True,
    variadic=True,
)
take_elements = primitive(
    lambda x, index: x[index],
    lambda g, out, x, index: scatter_add(g, indices=(index,), shape=x.shape),
    name="index",
    selecting=True,
    moving=True,
    style="spelt out",
)


def _set_forward(x: Value, v: Value, index: Index) -> Value:
    if is_basic(index) and x.ndim:
        out = x.copy("K")
        out[index] = v
        return out
    # `jit` has native code for adding into places, and `set_at` has made sure that no two values meet in one.
    written = scatter_add(np.ones(v.shape, np.float32), indices=(index,), shape=x.shape) != 0
    return where(written, scatter_add(v, indices=(index,), shape=x.shape), x)


set_elements: Primitive = primitive(
    _set_forward,
    lambda g, out, x, v, index: set_elements(g, np.zeros(v.shape, g.dtype), index=index),
    lambda g, out, x, v, index: getitem(g, index).copy(),  # A view would keep the whole of g alive.
    name="set",
    selecting=True,
    moving=True,
    formula=(None, lambda g, out, x, v, index: g[index]),
)


def frozen(index: Any) -> Index:
    """An index as a tuple of its own, which later changes to the user's arrays and lists cannot reach."""
    items = []
    for item in index if isinstance(index, tuple) else (index,):
        if type(item) is slice or type(item) is int:
            pass
        elif isinstance(item, Variable):
            raise TypeError("A tensor holds floats, so it cannot be an index. Use an array of integers.")
        elif isinstance(item, Abstract):
            item = item.copy()
        elif isinstance(item, list) and holds_tensors(item):
            item = np.stack(item)
        elif hasattr(item, "__len__") and not isinstance(item, str):
            item = np.array(item) if np.size(item) or hasattr(item, "dtype") else np.array(item, np.intp)
        items.append(item)
    return tuple(items)


def getitem(x: Data | Variable, index: Any) -> Any:
    """`x[index]`, for any index that NumPy takes. Under `jit` it also lets a traced index read a constant."""
    items = index if type(index) is tuple else (index,)
    is_simple = _SIMPLE.issuperset(map(type, items))
    options = {"index": items if is_simple else frozen(index)}
    if not isinstance(x, Variable):
        return take_elements(x, **options)
    part = x.apply(take_elements, (x,), options)  # type: ignore[arg-type]
    is_array = part.snapshot.shape or (not is_simple and any(item is ... for item in options["index"]))
    if is_array and (is_simple or is_view(options["index"])):
        return x.viewed_by(part, Window(take_elements, set_elements, options))
    return part


def is_view(index: Index) -> bool:
    """Whether NumPy gives a view for this index, unless it picks one number."""
    for item in index:
        if isinstance(item.value if isinstance(item, Abstract) else item, (np.ndarray, bool, np.bool_)):
            return False
    return True


def along(axis: int, ndim: int, item: Any) -> Index:
    """The index that applies `item` to one axis."""
    return (slice(None),) * normalize_axis_index(axis, ndim) + (item,)


def set_at(x: Value, index: Index, v: Data) -> Value:
    """A copy of `x` in which `x[index] = v`. Where an index repeats, the last value stays, as in NumPy."""
    v = _cast(v, x)
    if (mask := _as_mask(x, index, v)) is not None:
        return where(mask, v, x)
    v = _spread(v, x, index)
    if not is_basic(index) and v.size > 1:
        places = getitem(np.arange(x.size).reshape(x.shape), index).reshape(-1)
        order = np.argsort(places, kind="stable")
        ranked = getitem(places, order)
        if possibly(repeats := ranked[:-1] == ranked[1:]):
            overwritten = getitem(np.concatenate([repeats, np.array([False])]), np.argsort(order))
            v = where(overwritten.reshape(v.shape), 0.0, v)
    return set_elements(x, v, index=index)


def add_at(x: Value, index: Index, v: Data) -> Value:
    """A copy of `x` with `v` added at `index`, once for each time that the index names a place."""
    v = _cast(v, x)
    if (mask := _as_mask(x, index, v)) is not None:
        return x + where(mask, v, 0.0)
    return x + scatter_add(_spread(v, x, index), indices=(index,), shape=x.shape)


def _cast(data: Data, x: Value) -> Value:
    v = asarray(data)
    return v if v.dtype == x.dtype else astype(v, x.dtype)


def _as_mask(x: Value, index: Index, v: Value) -> Value | None:
    """The index, if it is a mask and `v` one number. `where` then does the job, and `jit` can compile it."""
    if len(index) != 1 or v.ndim or getattr(index[0], "dtype", None) != np.bool_:
        return None
    mask: Value = index[0]
    return mask.reshape(mask.shape + (1,) * (x.ndim - mask.ndim)) if mask.shape == x.shape[: mask.ndim] else None


def _spread(v: Value, x: Value, index: Index) -> Value:
    """`v` in the shape of `x[index]`."""
    shape = getitem(np.broadcast_to(np.float32(0), x.shape), index).shape
    if v.ndim > len(shape) and math.prod(v.shape[: v.ndim - len(shape)]) == 1:
        v = reshape(v, v.shape[v.ndim - len(shape) :])
    if v.ndim > len(shape) or any(n not in (1, m) for n, m in zip(v.shape[::-1], shape[::-1])):
        raise ValueError(f"Values of shape {v.shape} do not fit the places indexed, which have shape {shape}.")
    return v if v.shape == shape else broadcast_to(v, shape)
