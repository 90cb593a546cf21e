"""One trace of a function of some rows, with its guards and its program on the device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...shortcuts.allocator import without_collecting
from ...tensor import Tensor
from ...tensor.context import setting
from ..capture import convolutions
from ..capture.recording import Recording, record
from ..errors import JitError
from ..program import Node, needed
from .arrays import Array
from .checks import with_checks
from .executable import Executable
from .resident import Resident


class Version:
    """`step(rows)` runs the function on those rows of `data`. It is traced on `examples`, which are NumPy arrays.

    The function returns one number. The gradients that it leaves in `.grad` are not kept.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        data: Sequence[Array],
        examples: tuple[Any, ...],
        shared: dict[str, Any],
        resident: Resident,
    ) -> None:
        with setting(convolutions.keeps_whole, False):
            recording = without_collecting(record, function, examples, shared)
        watch, trace, device = recording.watch, recording.trace, resident.device
        self.resident, self.examples, self.find = resident, examples, _finder(recording)
        self.tensors = [(t, _kind(t)) for t in watch.tensors]

        changes = {t: new for t, stand_in in trace.stand_ins.items() if (new := stand_in.new_value()) is not None}
        result = trace.lift(recording.results[0].value).node
        nodes = needed(trace.program.nodes, [result, *changes.values()])
        _refuse_the_impossible(recording, nodes, list(changes), resident)
        self.written, live = list(changes), set(nodes)
        first = {t: stand_in.first.node for t, stand_in in trace.stand_ins.items()}
        inputs = {node: resident.array(t) for t, node in first.items() if node in live or t in changes}
        batches = {found.source: found.first for found in watch.inputs}
        arguments = {batches[f"args[{i}]"]: x for i, x in enumerate(data) if batches[f"args[{i}]"] in live}
        # Numbers and plain arrays: each one's place among the inputs, its value, and its copy on the device.
        self.others: list[tuple[int, Any, Array]] = []
        for i, found in enumerate(watch.inputs):
            if found.first in live and found.first not in arguments:
                inputs[found.first] = resident.put(found.value)
                self.others.append((i, np.array(found.value), inputs[found.first]))

        # An overflow is then found as any other failure is. A mask may hold −inf from the start.
        finite = [new for t, new in changes.items() if np.isfinite(resident.agreed[t]).all()]
        nodes, place = with_checks(nodes, finite)
        updates = {first[t]: place[new] for t, new in changes.items()}
        # It is kept here too, since a recorded step has only the addresses of its constants.
        self.executable = executable = Executable(resident, nodes, inputs, updates, place[result])

        def step(rows: Array) -> Array:
            parts = {node: device.take(x, rows) for node, x in arguments.items()}
            return executable({n: device.xp.astype(x, device.dtype(n.dtype), copy=False) for n, x in parts.items()})

        self.step: Callable[[Array], Array] = step

    def rehearse(self, rows: Array) -> None:
        """Take a step and undo it. Only a run shows whether a library has an op for this dtype, on this device."""
        checkpoint = self.resident.checkpoint(self.written)
        try:
            self.step(rows)
        finally:
            self.resident.restore(checkpoint)

    def fits(self, count: int, shared: dict[str, Any]) -> bool:
        """Whether this version is right for batches of `count` rows. If it is, its inputs are brought up to date."""
        found = self.find(self.examples, shared) if count == len(self.examples[0]) else None
        if found is None or any(t is not old or _kind(t) != kind for t, (old, kind) in zip(found[0], self.tensors)):
            return False
        for i, before, array in self.others:
            if not np.array_equal(value := found[1][i], before):
                array[...], before[...] = self.resident.put(value), value
        return True


def _kind(t: Tensor) -> tuple[object, ...]:
    return t.shape, t.dtype, t.requires_grad


def _finder(recording: Recording) -> Callable[..., Any]:
    """The guards as a function. It gives the tensors and the other inputs that a call would read, or else None."""
    watch = recording.watch
    tensors, inputs = ", ".join(watch.tensors.values()), ", ".join(found.name for found in watch.inputs)
    lines = [*watch.written(), f"return [{tensors}], [{inputs}]"]
    body = "".join(f"        {line}\n" for line in lines)
    namespace: dict[str, Any] = watch.constants | {"misses": [None] * len(watch.causes), "np": np}
    exec(f"def find(args, kwargs):\n    try:\n{body}    except Exception:\n        return None", namespace)
    return namespace.pop("find")  # type: ignore[no-any-return]


def _reads_an_alias(recording: Recording, changing: set[Tensor]) -> bool:
    """On the device, two arrays that share memory here would be two copies, and only one would change."""
    arrays = [found.value for found in recording.watch.inputs if isinstance(found.value, np.ndarray)]
    buffers = [t.buffer for t in changing if t.buffer is not None]
    is_view = any(t.view is not None and t.view.root in changing for t in recording.trace.stand_ins)
    return is_view or any(np.may_share_memory(x, buffer) for x in arrays for buffer in buffers)


def _refuse_the_impossible(recording: Recording, nodes: list[Node], written: list[Tensor], resident: Resident) -> None:
    watch, trace, device = recording.watch, recording.trace, resident.device
    known = {found.first for found in watch.inputs} | {stand_in.first.node for stand_in in trace.stand_ins.values()}
    problem = ""
    if trace.branches:
        problem = "branches on a value, with if, while, min or max. Use ag.where, ag.minimum or ag.maximum"
    elif any(found.tracer.node is not found.first for found in watch.inputs):
        problem = "writes into a NumPy array. Write `x = x + a` for `x += a`, and keep state in a tensor"
    elif any(node.op == "input" and node not in known for node in nodes):
        problem = "reads a .grad from an earlier step. Keep that value in a tensor"
    elif any(t.node.op is not None or t.view is not None for t in written):
        problem = "changes the .data of a view, or of the result of an op. Change a leaf instead"
    elif _reads_an_alias(recording, {*written, *resident.changed}):
        problem = "reads a view of a tensor that changes, or its .data, kept from earlier. Take that inside the step"
    elif not device.has_float64 and any(t.shape and t.dtype == np.float64 for t in written):
        problem = "has weights in float64, which that device lacks. Make each layer with dtype=np.float32"
    if problem:
        raise JitError(f"The step cannot run on {device}, because it {problem}.")
