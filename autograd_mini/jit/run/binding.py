"""Point a program at the memory of the tensors that a call has found."""

from typing import Any, NamedTuple

import numpy as np

from ...core import Value
from ...ops.probabilities import is_saturated
from ...ops.values import value_of
from ...tensor import Tensor
from ...tensor.storage import aligned_copy
from ..compile.buffers import Ref
from ..errors import FAILED, Miss
from .executable import Executable


class Binding(NamedTuple):
    """What a version needs of a tensor."""

    name: str
    signature: tuple[Any, ...]
    data: Ref | None  # None if only its shape was used
    grad: Ref | None  # where its new gradient goes
    gets_grad: bool = False
    is_written: bool = False


def signature(t: Tensor) -> tuple[Any, ...]:
    node = t.node if t.view is None else t.current().node
    return (
        t.shape,
        t.dtype,
        node.requires_grad,
        node.op is None,
        bool(node.parents) and is_saturated(t),
        t.unlabelled is None,
    )


class Rebinder:
    """The generated code has tensor i's buffer as `data{i}`. It calls `rebind` when one is not as it was."""

    def __init__(self, executable: Executable, bindings: list[Binding]) -> None:
        self.executable, self.bindings = executable, bindings
        self.names = [f"data{i}" for i in range(len(bindings))]
        self.copies: dict[int, Value] = {}  # of tensors that are only read
        self.copied: dict[int, int] = {}  # the id of the value that each was last given

    def rebind(self, namespace: dict[str, Any], tensors: list[Tensor]) -> Miss | None:
        """Give a miss unless these tensors are like the ones that were traced."""
        moved = [i for i, t in enumerate(tensors) if t.buffer is not namespace[self.names[i]]]
        if len(set(tensors)) < len(tensors) or any(signature(tensors[i]) != self.bindings[i].signature for i in moved):
            return namespace["misses"][-1]  # type: ignore[no-any-return]
        has_new_memory = False
        for i in moved:
            t, binding = tensors[i], self.bindings[i]
            is_only_read = not binding.is_written and binding.grad is None and not binding.gets_grad
            if is_only_read and t.buffer is None and t.view is None and self.copied.get(i) != id(t.snapshot):
                self._copy(i, t.snapshot, namespace)  # It has a new value on each call, as in an eager training loop.
                continue
            has_new_memory = True
            if t.view is None and t.own_buffer().flags.c_contiguous:
                namespace[self.names[i]] = t.own_buffer()
                self.copies.pop(i, None)
                self._bind(binding.data, t.own_buffer())
            elif binding.is_written or any(
                b.is_written and _root(t) is other for other, b in zip(tensors, self.bindings)
            ):
                return FAILED  # Only the plain function can show that write in both places.
            else:  # Its elements do not lie as the program wants them.
                self._copy(i, value_of(t), namespace)
            if binding.grad is not None:  # A new array: another tensor may still have the last one as its gradient.
                namespace[f"grad_{binding.name}"] = self._bind(binding.grad, aligned_copy(np.zeros(t.shape, t.dtype)))
            if binding.gets_grad:  # The generated code resets gradients without a word.
                t.is_weight = True
        if has_new_memory:
            namespace["memories"].clear()
            namespace["memories"].update(id(t.buffer.base) for t in map(_root, tensors) if t.buffer is not None)
        return None

    def _copy(self, i: int, value: Value, namespace: dict[str, Any]) -> None:
        if i not in self.copies:
            self.copies[i] = self._bind(self.bindings[i].data, aligned_copy(np.zeros(value.shape, value.dtype)))
        self.copies[i][...], self.copied[i], namespace[self.names[i]] = value, id(value), FAILED

    def _bind(self, ref: Ref | None, array: Value) -> Value:
        if ref is not None:
            self.executable.bind(ref.buffer, array)
        return array


def _root(t: Tensor) -> Any:
    return t if t.view is None else t.view.root
