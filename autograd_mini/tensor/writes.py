"""`t += a` and `t[i] = v`, with the meaning that they have in NumPy.

A write changes no value on the tape. It records an op, and points the tensor at that op's node, which every other
name for the tensor then sees. A write into a view becomes a write into its root, and the views follow.
"""

from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from ..core import Node, Value, recording
from ..ops.primitives.indexing import frozen, set_at, set_elements, take_elements
from ..ops.primitives.shapes import asarray, astype
from ..ops.values import Abstract, Data, example_of, is_recorded, numeric, value_of
from ..safety.dropping import dropped
from .context import is_from_this_block
from .storage import Stored, check_writable, gradient_at

LARGE = 2048  # Bytes from which a tensor that is written again and again does not keep each of its old values.


def augmented[T: Stored](t: T, function: Callable[[Any, Any], Any], symbol: str, other: Data) -> T:
    """`t += other` and its kin."""
    here = t.current()
    if not t.shape and here.view is None and not _is_update(t):
        _check_scalar(here, symbol)
        return function(t, other)  # type: ignore[no-any-return]
    _check_target(here, f"`p {symbol}= step`", f"`q = p {symbol} step`")
    result = function(here, other)
    if result.shape != t.shape:
        if not t.shape and not here.node.requires_grad:
            return result  # type: ignore[no-any-return]
        raise ValueError(
            f"`t {symbol}= a` changes t in place, so it must keep its shape {t.shape}, but the result has shape "
            f"{result.shape}. For a new tensor, write `t = t {symbol} a`."
        )
    _replace(here, result if result.dtype == t.dtype else astype(result, t.dtype))
    return t


def assign(t: Stored, index: object, new: Data) -> None:
    """`t[index] = new`."""
    t, places, new = t.current(), frozen(index), asarray(new)
    _check_target(t, "`p[i] = v`", "`q = p.at[i].set(v)`")
    if isinstance(new, Stored) and not recording.get():
        new.note_exit("a write under no_grad")
    if _is_same_part(new, t, places):
        return  # `t[i] += a` has already written through the view.
    if is_recorded(t) or is_recorded(new):
        if not t.shape and t.view is None:
            raise TypeError("A scalar cannot be changed in place. Write `t = v`, or use a tensor of shape (1,).")
        _replace(t, set_at(t, places, new))  # type: ignore[arg-type]
    elif t.shape or t.view is not None:
        t.memory(to_write=True)[places] = value_of(new)
    else:
        t.overwrite(t.like_mine(numeric(value_of(new)).reshape(()), "data"))


def _is_same_part(new: object, t: Stored, index: tuple[object, ...]) -> bool:
    view = new.view if isinstance(new, Stored) else None
    if view is None or view.windows is None or view.is_recorded != recording.get():
        return False
    root, windows = (t, None) if t.view is None else (t.view.root, t.view.windows)
    window, below = view.windows
    is_plain = all(item is None or item is ... or isinstance(item, int | np.integer | slice) for item in index)
    is_same_way = view.root is root and below is windows and window.take is take_elements
    return is_same_way and is_plain and window.options["index"] == index


def _is_update(scalar: Stored) -> bool:
    """Whether `scalar += a` changes it in place, as it must for a weight or an optimizer's state under `no_grad`.

    A result of the same block is a step in a formula, and must give what it gives while recording.
    """
    node = scalar.node
    if recording.get() or node.op is not None:
        return False
    return node.requires_grad or hasattr(scalar, "is_declared") or not is_from_this_block(node)


def _check_scalar(t: Stored, symbol: str) -> None:
    """A scalar is immutable, so `p -= step` would leave a parameter as it was."""
    if t.node.op is None and _is_parameter(t):
        raise RuntimeError(_while_recording(f"`p {symbol}= step`", f"`q = p {symbol} step`"))
    if t.node.op is not None and t.node.grad is not None and symbol == "-" and not recording.get():
        raise RuntimeError(_not_a_leaf(t.node, "`p -= step`", "`q = p - step`"))


def _check_target(t: Stored, written: str, instead: str) -> None:
    """Raise if a write into `t` could not do what its author means."""
    root = t if t.view is None else t.view.root
    if t.view is not None:
        check_writable(t.view)
    if isinstance(source := getattr(root, "origin", None), ref) and source() is not None:
        raise RuntimeError(
            f"{written} on the result of detach() would not change the tensor that it came from. For numbers of "
            "its own, write .detach().copy(). To change the other tensor, write into it inside `with ag.no_grad():`."
        )
    if not root.node.requires_grad:
        return
    if not recording.get():
        if root.node.op is not None:
            raise RuntimeError(_not_a_leaf(root.node, written, instead))
    elif root.node.op is None and _is_parameter(root):
        raise RuntimeError(_while_recording(written, instead))
    elif t.view is not None and not t.view.is_recorded:
        raise RuntimeError(
            f"{written} cannot be recorded on a view that was taken under no_grad. Take the view again, or write "
            "inside `with ag.no_grad():` too."
        )


def _is_parameter(leaf: Stored) -> bool:
    """Whether it has been given a gradient, or has a place in a model."""
    node = leaf.node
    return node.requires_grad and bool(getattr(leaf, "is_weight", False) or node.path or gradient_at(node) is not None)


def _while_recording(written: str, instead: str) -> str:
    return (
        f"While ops are recorded, {written} would turn this parameter into a result that is not a leaf, and it would "
        f"no longer be trained. Update it inside `with ag.no_grad():`, or through p.data. For a new tensor, write "
        f"{instead}."
    )


def _not_a_leaf(node: Node, written: str, instead: str) -> str:
    assert node.op is not None
    return (
        f"Under no_grad, {written} cannot update this tensor, which is the result of {node.op.name} and not a leaf. "
        f"Make a parameter as ag.Tensor(0.1 * values), not 0.1 * ag.Tensor(values). For a new tensor, write {instead}."
    )


def _replace(t: Stored, new: Any) -> None:
    """Give the whole of `t` the value and the history of `new`."""
    if is_recorded(t) and not is_recorded(new):  # As after `//=`.
        new = set_at(t, (...,), new)  # type: ignore[arg-type]
    if not is_recorded(new):
        if t.view is None:
            t.overwrite(laid_out_as(t.snapshot, value_of(new)))
        else:
            t.memory(to_write=True)[...] = value_of(new)
        return
    if t.view is not None:
        steps, t = t.view.steps(), t.view.root.current()
        wholes: list[Any] = [t]
        for window in steps[:-1]:
            wholes.append(window.take(wholes[-1], **window.options))
        for window, whole in zip(steps[::-1], wholes[::-1]):
            new = window.put(whole, new, **window.options)  # type: ignore[misc]
    old, node, value = t.node, new.node, laid_out_as(t.snapshot, new.snapshot)
    if old.op is None and old.requires_grad:
        t.origin = old
    if old.op is set_elements and node.op is set_elements and _is_large(old.value):
        old.value = dropped(old.value)  # Or filling an array row by row would keep the whole of it for each row.
        node.args = (old.value, *node.args[1:])
    node.name = old.name
    t.node, t.snapshot = node, value
    if t.buffer is not None and t.is_lent():
        t.buffer[...] = value
        t.buffer = t.buffer if isinstance(t.buffer, Abstract) else t.buffer.view()  # Compiled functions look again.
    else:
        t.buffer = None


def keep_only_the_part(part: Stored) -> None:
    """For `t[i]` where t has just been written, and may be written again: do not hold on to all of t."""
    node, value = part.node, part.snapshot
    if type(value) is np.ndarray and 2 * value.size <= node.args[0].size:
        part.snapshot = _small_copy(value)
        node.value = part.snapshot if node.value is value else node.value
    if _is_large(node.args[0]):
        node.args = (dropped(node.args[0]),)


def _small_copy(part: Value) -> Value:
    """A copy with gaps where `part` has gaps, though small ones. Those decide whether a `reshape` is a view."""
    if part.flags.c_contiguous or not part.size:
        return part.copy()
    strides, step, next_to = [0] * part.ndim, part.itemsize, part.itemsize
    for axis in sorted(range(part.ndim), key=lambda axis: abs(part.strides[axis])):
        if part.shape[axis] > 1:
            strides[axis] = step = step + part.itemsize * (part.strides[axis] != next_to)
            step, next_to = step * part.shape[axis], part.strides[axis] * part.shape[axis]
    copy = np.ndarray(part.shape, part.dtype, np.empty(step, np.uint8), strides=strides)
    copy[...] = part
    return copy


def _is_large(value: Value) -> bool:
    return type(value) is np.ndarray and value.nbytes >= LARGE


def laid_out_as(old: Value, new: Value) -> Value:
    """A write keeps the order of the axes in memory. That decides whether a later `reshape` is a view."""
    before, after = example_of(old), example_of(new)
    if not isinstance(before, np.ndarray) or before.ndim < 2 or before.strides == after.strides:
        return new
    relaid = np.empty_like(before, after.dtype, subok=False)
    relaid[...] = after
    if not isinstance(new, Abstract):
        return relaid
    new = new.copy("K")
    new.value = relaid
    return new
