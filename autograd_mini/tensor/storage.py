"""Where a tensor keeps its value and its gradient.

The tape's values never change. So a tensor has a `snapshot`, which nodes share, and `.data` hands out a copy, the
`buffer`. While there is a buffer it holds the true value, and each op first looks whether it has been changed.
"""

import sys
from operator import attrgetter
from typing import Any, ClassVar, Self, cast
from weakref import ref

import numpy as np

from ..core import Node, Options, Shape, Value, path, recording, run_forward, runner
from ..ops.primitives.indexing import set_elements
from ..ops.probabilities import forget
from ..ops.values import Abstract, Variable, Window, example_of, floating, value_of
from ..safety.constants import same_bits
from .context import setting, tracing, transform

NO_OPTIONS: Options = {}

# The windows from an array to a view of it, last first, linked so that a view of a view copies none.
type Windows = "tuple[Window, Windows] | None"


class View:
    """How a tensor is a part of `root`, which is no view itself."""

    __slots__ = ("is_recorded", "node", "root", "snapshot", "windows")

    def __init__(self, root: Stored, windows: Windows, is_recorded: bool) -> None:
        self.root, self.windows = root, windows
        self.is_recorded = is_recorded  # Whether every step was taken while recording.
        self.node, self.snapshot = root.node, root.snapshot  # as they were when this was last brought up to date

    def steps(self) -> list[Window]:
        """From the root to the view."""
        found, link = [], self.windows
        while link is not None:
            found.append(link[0])
            link = link[1]
        return found[::-1]

    def of(self, whole: Value) -> Value | None:
        """The same part of another array or tensor. None if that is no view."""
        for window in self.steps():
            if window.take is None:
                return None
            take = window.take if isinstance(whole, Variable) else window.take.forward  # An op would copy a tracer.
            whole = take(whole, **window.options)
        return whole

    def was_written(self) -> bool:
        """Whether a recorded write may have reached this part since it was brought up to date."""
        node = self.root.node
        if node is self.node:
            return False
        written = np.zeros_like(example_of(self.root.snapshot), bool)
        while node is not self.node:
            if node.op is not set_elements or tracing() is not None:
                return True
            written[node.options["index"]], node = True, node.parents[0]
        part = self.of(written)
        return part is None or bool(part.any())


class Untouched:
    """The zeros that `.grad` reads as. They become a gradient only if the user writes into them."""

    def __init__(self, zeros: Value) -> None:
        self.zeros = zeros
        self.first = zeros.copy() if isinstance(zeros, Abstract) else None

    def was_written(self) -> bool:
        return bool(self.zeros.any()) if self.first is None else not self.first.is_same(self.zeros)


def gradient_at(node: Node) -> Value | None:
    """A node's `.grad`, not to be changed or kept, or None if nothing has reached it."""
    grad: Any = node.grad
    if type(grad) is Untouched:
        return grad.zeros.copy() if grad.was_written() else None
    return grad  # type: ignore[no-any-return]


class Stored(Variable):
    __slots__ = ("__weakref__", "buffer", "is_declared", "is_weight", "lent_grad", "origin", "view")
    buffer: Value | None
    view: View | None
    # The rest are left unset on most tensors.
    is_declared: bool  # Whether the user made it with `Tensor(...)`, and no op did.
    is_weight: bool  # Whether it is known to be trained: it is in a layer, or its gradient has been reset.
    lent_grad: Value  # A gradient may share its memory with others, unless it is this copy, which the user has seen.
    origin: ref[Stored] | Node | None  # The tensor that it was detached from, or its leaf if it has been overwritten.

    plain: ClassVar[type[Any]]  # The class of results.

    @classmethod
    def at_node(cls, node: Node, value: Value) -> Any:
        t = object.__new__(cls.plain)
        t.node, t.snapshot, t.buffer, t.view = node, value, None, None
        return t

    @classmethod
    def holding(cls, value: Value, requires_grad: bool = False) -> Any:
        """A leaf or a constant around a floating-point value that nothing will change, without copying it."""
        t = object.__new__(cls.plain)
        t.node, t.snapshot, t.buffer, t.view = (
            Node(value, None, (), (), NO_OPTIONS, (), requires_grad),
            value,
            None,
            None,
        )
        return t

    shape = cast(Shape, property(attrgetter("snapshot.shape"), doc="The length of each axis."))
    dtype = cast("np.dtype[Any]", property(attrgetter("snapshot.dtype"), doc="float64 or float32."))

    # ---- Up to date

    def local(self) -> Self:
        """This tensor or, while `jit` traces, its stand-in."""
        trace = tracing()
        return self if trace is None else trace.stand_in(self)

    def current(self) -> Self:
        t = self if runner.get() is run_forward and self.unlabelled is None else self.local()
        if t.view is not None:
            t._follow(t.view)
        elif t.buffer is not None:
            t._take_in(t.buffer)
        return t

    def _take_in(self, buffer: Value) -> None:
        """Make the snapshot what the buffer holds."""
        if not buffer.shape:
            if buffer.tobytes() != self.snapshot.tobytes():
                self.hold(buffer[()])
        elif isinstance(buffer, Abstract):
            if not buffer.is_same(self.snapshot):
                self.hold(buffer.copy("K"))
        else:
            is_lent = self.is_lent()
            if not same_bits(buffer, self.snapshot):  # Else nodes go on sharing one array, however often it is read.
                self.hold(buffer.copy("K") if is_lent else buffer)
            if not is_lent:
                self.buffer = None

    def hold(self, value: Value) -> None:
        """Take a new value off the tape. The node of a result keeps the old one, since its rules need it."""
        self.snapshot = value
        if self.node.op is None:
            self.node.value = value
        forget(self.node)

    def is_lent(self) -> bool:
        """Whether the user still holds an array from `.data`, or a view of one. Each refers to the base."""
        if self.buffer is None:
            return False
        return isinstance(self.buffer, Abstract) or sys.getrefcount(self.buffer.base) > _UNLENT

    def viewed_by(self, part: Self, window: Window) -> Self:
        t = self if runner.get() is run_forward else self.local()
        if (view := t.view) is not None:
            part.view = View(view.root, (window, view.windows), view.is_recorded and recording.get())
        elif t.shape:  # A scalar never changes, as in NumPy.
            part.view = View(t, (window, None), recording.get())
        return part

    def _follow(self, view: View) -> None:
        """Take this view again, if its root has been changed."""
        root = view.root
        if root.buffer is not None and root.may_differ_in(view):
            root.current()
        if root.node is view.node and root.snapshot is view.snapshot:
            return
        with setting(recording, view.is_recorded), setting(path, self.node.path):
            again: Any = view.of(self.at_node(root.node, root.snapshot))
        if again is None:
            raise RuntimeError(
                "This tensor is a diagonal or a window of another, which has been changed since. Take it again after "
                "the change or, to keep the old numbers, make it with .copy()."
            )
        if self.node.op is not None and not view.was_written():  # So its gradient stays in one place.
            forget(self.node)
            self.node.value = again.snapshot
        else:
            if again.node is not root.node:
                again.node.name, again.node.grad = self.node.name, self.node.grad
            self.node = again.node
        self.snapshot = again.snapshot
        view.node, view.snapshot = root.node, root.snapshot

    def may_differ_in(self, view: View) -> bool:
        """Whether the buffer may have been changed in one part. To compare it all for each row takes n² steps."""
        if self.buffer is None or isinstance(self.buffer, Abstract) or (part := view.of(self.buffer)) is None:
            return True
        before = view.of(self.snapshot)
        return before is None or not same_bits(part, before)

    # ---- .data

    @property
    def data(self) -> Any:
        """The value: an array, or a NumPy scalar. Assign to it, or change it in place."""
        self.note_exit(".data")
        if self.shape:
            return self.memory()
        value, trace = self.current().snapshot, tracing()
        return value if trace is None else trace.lift(value)

    @data.setter
    def data(self, new: Any) -> None:
        t = self.local()
        if t.view is not None:
            t.memory(to_write=True)[...] = t.like_mine(new, "data")
        elif t.buffer is not None and (new is t.buffer or _is_all_of(new, t.buffer)):
            pass  # `t.data -= step` has already done its work.
        elif t.buffer is not None and not t.shape:
            t.buffer[()] = t.like_mine(new, "data")  # Compiled code may be bound to this memory.
        else:
            t.hold(t.like_mine(new, "data"))
            t.buffer = None

    def memory(self, to_write: bool = False) -> Value:
        """An array through which the value can be changed."""
        t = self.local()
        if t.view is None:
            buffer = t.own_buffer()
            return buffer if isinstance(buffer, Abstract) else buffer.view()
        if to_write:
            check_writable(t.view)
        if (part := t.view.of(t.view.root.memory())) is None:
            part = t.current().snapshot[...]
            if isinstance(part, np.ndarray):
                part.flags.writeable = False
        return part

    def own_buffer(self) -> Value:
        if self.buffer is None:
            if (trace := tracing()) is None:
                self.buffer = aligned_copy(self.snapshot)
            else:
                self.snapshot = trace.lift(self.snapshot)
                self.buffer = self.snapshot.copy("K")
        return self.buffer

    def overwrite(self, value: Value) -> None:
        """Change the value in place, off the tape. Arrays that the user holds from `.data` change with it."""
        if self.buffer is not None and (not self.shape or self.is_lent()):
            self.buffer[...] = value
        else:
            self.hold(value)
            self.buffer = None

    def like_mine(self, new: object, what: str) -> Value:
        if isinstance(new, Stored):
            new.note_exit(f"an assignment to .{what}")
        value = floating(value_of(new), self.dtype)
        if value.shape != self.shape:
            raise ValueError(
                f"Cannot assign shape {value.shape} to the .{what} of a tensor of shape {self.shape}. "
                f"Reshape it, or fill with t.{what}[...] = value."
            )
        return value

    def note_exit(self, how: str) -> None:
        """Tell `ag.grad` that numbers have left the tape. It refuses if its function returns nothing else."""
        call = transform.get()
        if call is not None and self.node.order > call.start:
            call.exits.setdefault(self.node.requires_grad, how)

    # ---- .grad

    @property
    def grad(self) -> Any:
        """∂E/∂(this tensor), with its shape and dtype. Assign 0 or None to reset it."""
        t = self.local()
        node, trace = t.node, tracing()
        if not node.requires_grad:
            return None
        if node.op is not None and isinstance(getattr(t, "origin", None), Node):
            raise RuntimeError(
                "This tensor was a leaf, and has been changed in place while recording, so .grad could mean the "
                "gradient of its old value or of its new one. Write `y = x + a` for `x += a`, or change a .copy()."
            )
        grad: Any = node.grad
        if grad is None:
            if not t.shape and trace is None:
                return t.dtype.type(0)
            zeros = np.zeros(t.shape, t.dtype)
            t.lent_grad = zeros if trace is None else trace.lift(zeros)
            grad = node.grad = Untouched(t.lent_grad)  # type: ignore[assignment]
        if type(grad) is Untouched:
            grad = grad.zeros
        elif grad.shape and grad is not getattr(t, "lent_grad", None):
            grad = node.grad = t.lent_grad = grad.copy()
        return grad if grad.shape else grad[()]

    @grad.setter
    def grad(self, new: Any) -> None:
        t = self if runner.get() is run_forward else self.local()
        node = t.node
        if new is None or (isinstance(new, int | float | np.number) and new == 0):
            if t is self and node.grad is not None and not isinstance(node.grad, Untouched):
                t.is_weight = True
            node.grad = None
        elif not node.requires_grad:
            raise ValueError("This tensor has requires_grad=False, so it cannot be given a gradient.")
        elif new is not getattr(node.grad, "zeros", node.grad):  # Else `t.grad *= 2` has done its work.
            node.grad = t.lent_grad = t.like_mine(new, "grad")


def check_writable(view: View) -> None:
    if any(window.put is None for window in view.steps()):
        raise ValueError(
            "This tensor is a read-only view of another, as the results of broadcast_to and diagonal are. Write "
            "into a .copy() of it, or into the other tensor by index."
        )


def aligned_copy(value: Value) -> Value:
    """A copy with the same order of axes in memory. It starts on a cache line, which compiled code reads faster."""
    memory = np.empty(value.nbytes + 64, np.uint8)
    strides = None if value.flags.c_contiguous else np.empty_like(value).strides
    copy = np.ndarray(value.shape, value.dtype, memory, -memory.ctypes.data % 64 if value.size > 64 else 0, strides)
    copy[...] = value
    return copy


def _is_all_of(view: object, buffer: Value) -> bool:
    if type(view) is not np.ndarray or isinstance(buffer, Abstract) or view.base is not buffer.base:
        return False
    return (view.shape, view.strides, view.dtype) == (buffer.shape, buffer.strides, buffer.dtype)


_probe = aligned_copy(np.zeros(1))
_UNLENT = sys.getrefcount(_probe.base)
