"""Joining, splitting, repeating and padding, all made of `concatenate`, `reshape` and indexing."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...core import Value
from ..primitives.indexing import along, getitem
from ..primitives.shapes import asarray, astype, broadcast_to, concatenate, copy, in_memory_order, reshape, stack
from ..refusal import Refusal
from ..registry import binary, differentiable, implements, splitting
from ..trees import leaves
from ..values import Variable, Window, example_of, value_of
from .axes import atleast_1d, atleast_2d, moveaxis
from .picking import take

Sections = int | Sequence[int] | np.ndarray[Any, Any]


@implements(np.vstack)
@differentiable
def vstack(xs: Sequence[Value]) -> Value:
    """Join row under row."""
    return concatenate([atleast_2d(x) for x in xs])


@implements(np.hstack)
@differentiable
def hstack(xs: Sequence[Value]) -> Value:
    """Join vectors end to end, and anything else along axis 1."""
    parts = [atleast_1d(x) for x in xs]
    return concatenate(parts, 1 if parts and parts[0].ndim > 1 else 0)


@implements(np.dstack)
@differentiable
def dstack(xs: Sequence[Value]) -> Value:
    """Join along axis 2."""
    return concatenate([x if x.ndim > 2 else x[..., None] for x in map(atleast_2d, xs)], 2)


@implements(np.column_stack)
@differentiable
def column_stack(xs: Sequence[Value]) -> Value:
    """Join side by side, with each vector as a column."""
    return concatenate([x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in map(asarray, xs)], 1)


@implements(np.append)
@binary
def append(x: Value, values: Value, axis: int | None = None) -> Value:
    """`x` followed by `values`, both flattened unless an axis is given."""
    return concatenate([x, values], axis)


@implements(np.array_split)
@splitting
def array_split(x: Value, indices_or_sections: Sections, axis: int = 0) -> list[Any]:
    """Cut at these indices, or into this many parts, of which the first may be one longer."""
    x, cuts = asarray(x), np.asarray(indices_or_sections).tolist()
    if not isinstance(cuts, list):
        if cuts < 1:
            raise ValueError(f"The number of parts must be 1 or more, not {cuts}.")
        each, longer = divmod(x.shape[axis], int(cuts))
        cuts = [i * each + min(i, longer) for i in range(1, int(cuts))]
    return [x[along(axis, x.ndim, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


@implements(np.split)
@splitting
def split(x: Value, indices_or_sections: Sections, axis: int = 0) -> list[Any]:
    """Cut at these indices, or into this many equal parts.

    >>> split([1.0, 2.0, 3.0, 4.0], 2)
    [array([1., 2.]), array([3., 4.])]
    """
    parts = array_split(x, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"Axis {axis} of shape {np.shape(x)} has no {len(parts)} equal parts. Use array_split.")
    return parts


@implements(np.vsplit)
@splitting
def vsplit(x: Value, indices_or_sections: Sections) -> list[Any]:
    """`split` along axis 0."""
    return split(x, indices_or_sections, 0)


@implements(np.hsplit)
@splitting
def hsplit(x: Value, indices_or_sections: Sections) -> list[Any]:
    """`split` along axis 1, or along the only axis of a vector."""
    x = asarray(x)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


@implements(np.dsplit)
@splitting
def dsplit(x: Value, indices_or_sections: Sections) -> list[Any]:
    """`split` along axis 2."""
    return split(x, indices_or_sections, 2)


@splitting
def unstack(x: Value, *, axis: int = 0) -> list[Any]:
    """The slices along an axis: the inverse of `stack`."""
    x = asarray(x)
    return [x[along(axis, x.ndim, i)] for i in range(x.shape[axis])]


implements(np.unstack)(unstack)


@implements(np.tile)
@differentiable
def tile(x: Value, reps: int | Sequence[int]) -> Value:
    """Repeat the whole of `x`, `reps[i]` times along axis i."""
    x, times = asarray(x), np.ravel(reps).tolist()
    ndim = max(x.ndim, len(times))
    if set(times) <= {1}:
        return reshape(copy(x), (1,) * (ndim - x.ndim) + x.shape)
    pairs = list(zip([1] * (ndim - len(times)) + times, (1,) * (ndim - x.ndim) + x.shape))
    copies = broadcast_to(reshape(x, [m for _, n in pairs for m in (1, n)]), [m for pair in pairs for m in pair])
    return reshape(copy(copies, "C"), [k * n for k, n in pairs])


@implements(np.repeat)
@differentiable
def repeat(x: Value, repeats: Any, axis: int | None = None) -> Value:
    """Repeat each element, or each slice along an axis, the same number of times or each its own."""
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    return take(x, np.repeat(np.arange((x.shape or (1,))[normalize_axis_index(axis, x.ndim or 1)]), repeats), axis)


@implements(np.roll)
@differentiable
def roll(x: Value, shift: int | Sequence[int], axis: int | Sequence[int] | None = None) -> Value:
    """Move the elements along an axis. Those that leave at one end come in at the other."""
    x = asarray(x)
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x.shape)
    for by, i in np.broadcast(shift, normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)):
        cut = -int(by) % max(x.shape[i], 1)
        x = concatenate([x[along(i, x.ndim, slice(cut, None))], x[along(i, x.ndim, slice(cut))]], int(i))
    return x


@implements(np.delete)
@differentiable
def delete(x: Value, obj: Any, axis: int | None = None) -> Value:
    """`x` without the slices at `obj` along an axis, or without those elements if `axis` is None."""
    x, axis = (reshape(x, -1), 0) if axis is None else (asarray(x), axis)
    return in_memory_order(take(x, np.delete(np.arange(x.shape[axis]), obj), axis), _if_by_columns(x))


def _places(x: Value) -> Value:
    """The flat position of each element. What NumPy does to these, `take` can then do to `x`."""
    return np.arange(x.size).reshape(x.shape)


@implements(np.insert)
def _insert(x: Value, obj: Any, values: Value, axis: int | None = None) -> Value:
    x = asarray(x)
    values = astype(values, x.dtype)
    return take(append(x, values), np.insert(_places(x), obj, x.size + _places(values), axis))


@implements(np.resize)
def _resize(x: Value, new_shape: Any) -> Value:
    return take(x, np.resize(_places(x), new_shape)) if x.size else np.zeros(new_shape, x.dtype)


@implements(np.block)
def _block(blocks: Any) -> Value:
    def depth_of(part: Any) -> int:
        if isinstance(part, tuple):
            raise TypeError("block takes nested lists, not tuples.")
        depths = {1 + depth_of(item) for item in part} if isinstance(part, list) else {0}
        if len(depths) != 1:
            raise ValueError("block needs lists that are not empty, and all nested to the same depth.")
        return depths.pop()

    def joined(part: Any, depth: int) -> Value:
        if depth:
            return concatenate([joined(item, depth - 1) for item in part], -depth)
        return reshape(part, (1,) * (ndim - np.ndim(part)) + np.shape(part))  # type: ignore[no-any-return]

    depth = depth_of(blocks)
    ndim = max(depth, *map(np.ndim, leaves(blocks)))
    return joined(blocks, depth) if depth else copy(blocks)


@implements(np.apply_along_axis)
def _apply_along_axis(function: Callable[..., Value], axis: int, x: Value, *args: Any, **options: Any) -> Value:
    axis = normalize_axis_index(axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    results = stack([function(lines[i], *args, **options) for i in np.ndindex(lines.shape[:-1])])
    new = range(results.ndim - 1)
    results = reshape(results, lines.shape[:-1] + results.shape[1:])
    return moveaxis(results, [x.ndim - 1 + i for i in new], [axis + i for i in new])


@implements(np.pad)
@differentiable
def pad(
    x: Value, pad_width: Any, mode: str = "constant", *, constant_values: Value | float = 0, reflect_type: str = "even"
) -> Value:
    """Add elements before and after each axis. The modes are constant, edge, reflect, symmetric and wrap.

    >>> pad([1.0, 2.0], (1, 2))
    array([0., 1., 2., 0., 0.])
    """
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"pad has no rule for mode={mode!r}. Use constant, edge, reflect, symmetric or wrap.")
    if reflect_type != "even":
        raise Refusal(
            "pad", f"reflect_type={reflect_type!r}", "Write 2 * pad(x, n, 'edge') - pad(x, n, mode) for a vector."
        )
    x = asarray(x)
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(x.ndim)]
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"pad_width must be whole numbers, 0 or more, not {pad_width}.")
    like = _if_by_columns(x)
    if not widths.any():
        return in_memory_order(copy(x), like)
    fills = broadcast_to(astype(constant_values, x.dtype), (x.ndim, 2))
    for axis, (before, after) in enumerate(widths.tolist()):
        if mode != "constant":
            x = take(x, np.pad(np.arange(x.shape[axis]), (before, after), mode), axis)  # type: ignore[call-overload]
        elif before or after:
            shapes = [(*x.shape[:axis], n, *x.shape[axis + 1 :]) for n in (before, after)]
            x = concatenate([broadcast_to(fills[axis, 0], shapes[0]), x, broadcast_to(fills[axis, 1], shapes[1])], axis)
    return in_memory_order(x, like)


def _if_by_columns(x: Value) -> Value | None:
    return x if example_of(x).flags.fnc else None


@implements(np.lib.stride_tricks.sliding_window_view)
@differentiable
def sliding_window_view(
    x: Value, window_shape: int | tuple[int, ...], axis: int | tuple[int, ...] | None = None
) -> Value:
    """Every window of a given shape, along new last axes. With `einsum`, this makes a convolution."""
    x = asarray(x)
    places = _places(x)
    return read_only(getitem(reshape(x, -1), np.lib.stride_tricks.sliding_window_view(places, window_shape, axis)), x)  # type: ignore[no-any-return]


def read_only(part: Any, x: object) -> Any:
    """For a part that NumPy gives as a view of `x`, and we as a copy. A write into either must not go unnoticed."""
    return x.viewed_by(part, Window(None, None, {})) if isinstance(x, Variable) else part


@implements(np.broadcast_arrays)
def _broadcast_arrays(*xs: Value) -> tuple[Value, ...]:
    shape = np.broadcast_shapes(*map(np.shape, xs))
    return tuple(asarray(x) if np.shape(x) == shape else broadcast_to(x, shape) for x in xs)


@implements(np.full_like)
def _full_like(x: Value, fill_value: Value, dtype: Any = None, **options: Any) -> Value:
    if not isinstance(fill_value, Variable):
        return np.full_like(value_of(x), fill_value, dtype, **options)  # type: ignore[no-any-return]
    like = np.empty_like(value_of(x), dtype, **options)
    return copy(broadcast_to(astype(fill_value, like.dtype), like.shape), "C")
