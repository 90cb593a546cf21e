"""Get results to their destinations, so that a step that fails changes nothing.

A value is written straight to its destination where that is safe. For a parameter, that is after the last
check and the last read of its old value. Otherwise it waits in the arena, and is copied at the very end.
"""

from typing import NamedTuple

from ..program import Node
from .buffers import BOUND, TEMPORARY, Buffer, Ref, Step
from .kernels.loops import Loop
from .planning import Planner


class Output(NamedTuple):
    node: Node
    destination: Ref
    is_state: bool  # Its old value must survive a failure.


def deliver(planner: Planner, outputs: list[Output]) -> list[Step]:
    """The planner's steps, with those that the outputs need."""
    sources = []
    for node, _, is_state in outputs:
        source = planner.ref(planner.same[node])
        if is_state and source.buffer.kind == BOUND:  # It may itself be overwritten first, as in a swap.
            source, original = Ref.new(source.shape, source.dtype), source
            planner.copy(original, source)
        sources.append(source)

    first_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for i, step in enumerate(planner.steps):
        last_use.update((ref.buffer, i) for ref in step.refs)
        for ref in step.refs[step.reads :]:
            first_write.setdefault(ref.buffer, i)
    last_use.update((source.buffer, len(planner.steps)) for source in sources)
    last_failure = max((i for i, step in enumerate(planner.steps) if step.may_fail), default=-1)

    def is_safe(source: Ref, destination: Ref) -> bool:
        at = first_write[source.buffer]
        step, read = planner.steps[at], last_use.get(destination.buffer, -1)
        if read == at and isinstance(step.action, Loop):  # Each element is read just before it is written.
            places = {ref[1:] for ref in step.refs if ref.buffer in (source.buffer, destination.buffer)}
            return at > last_failure and len(places) == 1 and not step.action.reduction
        return at > max(last_failure, read)

    merged: dict[Buffer, Buffer] = {}
    copies = []
    for source, (_, destination, is_state) in zip(sources, outputs):
        buffer = source.buffer
        is_whole = buffer.kind == TEMPORARY and source.is_contiguous and buffer.nbytes == destination.buffer.nbytes
        if (
            is_whole
            and buffer in first_write
            and buffer not in merged
            and (not is_state or is_safe(source, destination))
        ):
            merged[buffer] = destination.buffer
        else:
            copies.append((is_state, source, destination))
    for _, source, destination in sorted(copies, key=lambda copy: copy[0]):
        planner.copy(source, destination)
    return [
        step._replace(refs=tuple(ref._replace(buffer=merged.get(ref.buffer, ref.buffer)) for ref in step.refs))
        for step in planner.steps
    ]
