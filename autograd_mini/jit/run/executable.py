"""Steps made ready to run: one arena for the values, and a table of pointers for the kernels."""

import functools
import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compile import driver, native
from ..compile.buffers import BOUND, FIXED, LINE, TEMPORARY, Buffer, Ref, Step, aligned
from ..compile.kernels.ir import SCRATCH, DType, Kernel, Target
from . import workers
from .pace import Pace

LARGE = 2**16  # Bytes from which pointing the kernels at an array beats copying it.
WORTH_WAKING = 2**16  # cycles of work that can be shared, in one job


def allocate(steps: list[Step], fixed: list[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's place in the arena, and the arena's size. A temporary takes over a dead one of its size."""
    last_use = {ref.buffer: i for i, step in enumerate(steps) for ref in step.refs}
    places: dict[Buffer, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    end = LINE
    for i, buffers in enumerate([fixed, *([ref.buffer for ref in step.refs] for step in steps)], -1):
        for buffer in buffers:
            if buffer.kind == BOUND or buffer in places:
                continue
            if buffer.kind == TEMPORARY and free[buffer.nbytes]:
                places[buffer] = free[buffer.nbytes].pop()
            else:
                places[buffer], end = end, end + -(-buffer.nbytes // LINE) * LINE + LINE
        for buffer in dict.fromkeys(buffers):
            if buffer.kind == TEMPORARY and last_use[buffer] == i:
                free[buffer.nbytes].append(places[buffer])
    return places, end


class Executable:
    """`run()` gives 0 or, if a step failed, about 2³² times its number. Not for two threads at once."""

    def __init__(self, steps: list[Step], interface: list[Ref], target: Target | None) -> None:
        self.steps = steps
        self.places, size = allocate(steps, [ref.buffer for ref in interface if ref.buffer.kind == FIXED])
        self.arena = aligned(size)
        for buffer, place in self.places.items():
            if buffer.content is not None:
                self.arena[place : place + buffer.nbytes] = buffer.content.reshape(-1).view(np.uint8)
                buffer.content = None
        self.bound: dict[Buffer, Any] = {}
        self.borrowed: dict[Buffer, Callable[[], object]] = {}  # weak references

        kernels = [step for step in steps if not step.name]
        actions: list[Kernel] = [step.action for step in kernels]  # type: ignore[misc]
        self.codes = native.compile_kernels(actions, target) if target else []
        self.scratch = aligned(SCRATCH * any(getattr(kernel, "packs", False) for kernel in actions))
        refs = [ref for step in kernels for ref in step.refs]
        start = self.arena.ctypes.data
        self.pointers = np.array([start + self.places.get(ref.buffer, 0) + ref.offset for ref in refs], np.uintp)
        self.slots: dict[Buffer, list[tuple[int, int]]] = defaultdict(list)
        for i, ref in enumerate(refs):
            if ref.buffer.kind == BOUND:
                self.slots[ref.buffer].append((i, ref.offset))
        firsts = itertools.accumulate((8 * len(step.refs) for step in kernels), initial=self.pointers.ctypes.data)
        rows = [(code.address, first, code.split.parts, code.split.cycles) for code, first in zip(self.codes, firsts)]
        self.table = np.array(rows, np.uintp).reshape(-1, driver.STEP_WORDS)

        self.paces: dict[int, Pace] = {}  # of the jobs, by their first kernels
        self.is_native = len(kernels) == len(steps) and target is not None
        self.run: Callable[[], Any] = self.job(0, len(kernels)) if self.is_native else self._mixed()

    def job(self, first: int, last: int, repeats: int = 1, before: Any = (), after: Any = ()) -> Callable[[], Any]:
        """A call to the driver, for these kernels."""
        steps = self.table[first:last]
        call = functools.partial(driver.job, steps, repeats, before, after, self.scratch.ctypes.data)
        if (cycles := int(steps[:, 3].sum())) < WORTH_WAKING:
            return call(0)
        pace = self.paces.setdefault(first, Pace(cycles))
        return functools.partial(pace.run, call(workers.team.ctypes.data), call(0), repeats)

    def _mixed(self) -> Callable[[], Any]:
        parts: list[tuple[Callable[[], Any], int]] = []
        done = 0
        for in_numpy, group in itertools.groupby(enumerate(self.steps), key=lambda pair: bool(pair[1].name)):
            numbers, steps = zip(*group)
            if in_numpy:
                parts += zip(map(self._numpy_call, steps), numbers)
            else:
                parts.append((self.job(done, done := done + len(steps)), numbers[0]))
        return functools.partial(_run_parts, parts)

    def _numpy_call(self, step: Step) -> Callable[[], None]:
        arrays = [None if ref.buffer.kind == BOUND else self.array(ref) for ref in step.refs]
        function: Any = step.action
        refs, bound = step.refs, self.bound
        if all(x is not None for x in arrays):
            return functools.partial(_discarding, function, *arrays)

        def call() -> None:
            function(*[ref.array(bound[ref.buffer]) if x is None else x for x, ref in zip(arrays, refs)])

        return call

    def array(self, ref: Ref) -> Any:
        return ref.array(self.arena, self.places[ref.buffer])

    def address(self, ref: Ref) -> int:
        array = self.bound[ref.buffer] if ref.buffer.kind == BOUND else self.array(ref)
        return int(array.ctypes.data)

    def borrow(self, buffer: Buffer, array: Any, dtype: DType) -> None:
        """Bind a user's array, or else a contiguous copy. The pointers are still right if it is the one as before."""
        if buffer in self.borrowed and self.borrowed[buffer]() is array:
            self.bound[buffer] = array
        else:
            self.borrowed[buffer] = weakref.ref(self.bind(buffer, np.require(array, dtype, ["C", "A"])))

    def bind(self, buffer: Buffer, array: Any) -> Any:
        """From now on the buffer is this contiguous array."""
        self.bound[buffer], address, pointers = array, array.ctypes.data, self.pointers
        for slot, offset in self.slots.get(buffer, ()):
            pointers[slot] = address + offset
        return array


def _discarding(function: Callable[..., object], *arrays: Any) -> None:
    function(*arrays)


@np.errstate(all="ignore")
def _run_parts(parts: list[tuple[Callable[[], Any], int]]) -> int:
    for part, first_step in parts:
        try:
            if status := part():
                return status + (first_step << 32)  # type: ignore[no-any-return]
        except Exception:  # The plain function is run next, and raises it where the user can see.
            return 1 + (first_step << 32)
    return 0
