"""The growing list of a program's steps, and the plainest of them: loops and copies."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core import Shape
from .buffers import FIXED, Ref, Step, collapsed
from .fusion import has_native_type
from .kernels.ir import DType, Kernel, Target
from .kernels.loops import EVEN, Instruction, Loop, Operand
from .kernels.moves import Transpose
from .kernels.products import Product

MOST_PICKED = 16  # Up to this many elements, picking them one by one beats a transposing copy.
LARGE = 2**14  # elements, from which threads may share a loop
LEAST_STRETCH = 256  # elements. In a shorter one, two threads would often write to one cache line.


class Body(NamedTuple):
    """What a loop does, and to which arrays. They all have its shape. The numbers are those of `Instruction.args`."""

    loads: list[Ref]
    instructions: tuple[Instruction, ...]
    stores: list[tuple[int, Ref]]
    reduction: tuple[str, int, Ref] | None = None

    @property
    def writes(self) -> list[Ref]:
        return [ref for _, ref in self.stores] + ([self.reduction[2]] if self.reduction else [])

    @property
    def may_fail(self) -> bool:
        return any(instruction.op == "check" for instruction in self.instructions)

    def map(self, change: Callable[[Ref], Ref]) -> Body:
        stores = [(i, change(ref)) for i, ref in self.stores]
        reduction = self.reduction and (*self.reduction[:2], change(self.reduction[2]))
        return Body(list(map(change, self.loads)), self.instructions, stores, reduction)

    def kernel(self, shape: Shape, strides: list[Shape]) -> Loop:
        operands = [Operand(ref.dtype, s) for ref, s in zip(self.loads + self.writes, strides)]
        stores = tuple((i, operand) for (i, _), operand in zip(self.stores, operands[len(self.loads) :]))
        reduction = self.reduction and (*self.reduction[:2], operands[-1])
        return Loop(shape, tuple(operands[: len(self.loads)]), self.instructions, stores, reduction)


class Steps:
    def __init__(self, target: Target | None) -> None:
        self.target, self.steps = target, list[Step]()
        self.copies: dict[Ref, Ref] = {}  # contiguous ones
        self.packed: dict[tuple[Ref, Kernel], Ref] = {}

    def is_native(self, dtype: DType) -> bool:
        return self.target is not None and has_native_type(dtype)

    def kernel(self, kernel: Kernel, reads: list[Ref], writes: list[Ref], may_fail: bool = False) -> None:
        self.steps.append(Step(kernel, (*reads, *writes), len(reads), "", may_fail))
        if self.target and isinstance(kernel, Loop | Product) and (axis := kernel.split(self.target).axis) is not None:
            for ref, operand in zip(writes, kernel.operands[len(reads) :]):
                ref.buffer.stretch = kernel.shape[axis] * operand.strides[axis]

    def numpy(self, name: str, function: Callable[..., Any], reads: list[Ref], out: Ref) -> None:
        self.steps.append(Step(function, (*reads, out), len(reads), f"{name} {list(out.shape)}", may_fail=True))

    def loop(self, body: Body, shape: Shape) -> None:
        if 0 in shape:
            return
        strides = [ref.strides for ref in body.loads + body.writes]
        along, size = _as_written(shape, body.loads), math.prod(shape)
        outer, before = collapsed(shape[:along], [s[:along] for s in strides]) if along else ((), [()] * len(strides))
        inner, after = collapsed(shape[along:], [s[along:] for s in strides])
        shape, strides = outer + inner, list(map(operator.add, before, after))
        if body.reduction and size >= LARGE:
            axis = len(outer) or max(range(len(shape)), key=lambda axis: min(shape[axis], EVEN))
            terms = math.prod(n for n, stride in zip(shape, strides[-1]) if not stride)
            # A block must be long enough to hide the cost of its total, which is greater across the lanes.
            if not strides[-1][axis] and shape[axis] >= EVEN and terms >= EVEN * (8 if strides[-1][-1] else 128):
                self._reduce_in_blocks(body, shape, strides, axis)
                return
        kernel = body.kernel(shape, strides)._replace(along=len(outer) or None)
        self.kernel(kernel, body.loads, body.writes, body.may_fail)

    def _reduce_in_blocks(self, body: Body, shape: Shape, strides: list[Shape], axis: int) -> None:
        """Each block of an axis gets a total of its own, so threads can share the blocks and still add in one order."""
        assert body.reduction is not None
        length, (op, _, out) = shape[axis], body.reduction
        unit = 16 if axis == len(shape) - 1 and length >= 16 * EVEN else 1  # whole vectors
        exact = [length // n for n in range(EVEN, EVEN // 2 - 1, -2) if length % (n * unit) == 0]
        size = exact[0] if exact else math.ceil(length / EVEN / unit) * unit
        (whole, rest), kept = divmod(length, size), tuple(n if s else 1 for n, s in zip(shape, strides[-1]))
        totals = Ref.new((whole + (rest > 0), *kept), out.dtype)
        for first, count, n in [(0, whole, size)] + [(whole, 1, rest)] * (rest > 0):
            blocks = (count, *shape[:axis], n, *shape[axis + 1 :])
            refs = [
                ref.moved(first * size * s[axis])._replace(shape=blocks, strides=(size * s[axis], *s))
                for ref, s in zip(body.loads + body.writes, strides)
            ]
            refs[-1] = totals.moved(first * totals.strides[0]).broadcast(blocks)
            kernel = body.kernel(*collapsed(blocks, [ref.strides for ref in refs]))
            self.kernel(kernel, refs[: len(body.loads)], refs[len(body.loads) :], body.may_fail)
        self.combine(op, totals, out._replace(shape=kept, strides=strides[-1]))

    def combine(self, op: str, totals: Ref, result: Ref) -> None:
        """Reduce the totals of blocks, which lie along the first axis."""
        self.loop(Body([totals], (), [], (op, 0, result.broadcast(totals.shape))), totals.shape)

    def contiguous(self, ref: Ref) -> Ref:
        if ref.is_contiguous:
            return ref
        if ref not in self.copies:
            self.copies[ref] = Ref.new(ref.shape, ref.dtype)
            self.copy(ref, self.copies[ref])
        return self.copies[ref]

    def clear(self, ref: Ref) -> None:
        self.copy(Ref.new((), ref.dtype, FIXED, np.zeros((), ref.dtype)), ref)

    def copy(self, source: Ref, result: Ref, adding: bool = False) -> None:
        source, dtype = source.broadcast(result.shape), result.dtype
        if not result.size:
            return
        if not self.is_native(dtype):
            self.numpy("copy", _add_to if adding else _copy_to, [source], result)
            return
        order = sorted(range(len(result.shape)), key=lambda axis: -abs(result.strides[axis]))
        shape, strides = collapsed(result.permuted(order).shape, [x.permuted(order).strides for x in (source, result)])
        source, result = (x._replace(shape=shape, strides=s) for x, s in zip((source, result), strides))
        if adding:
            self.loop(Body([result, source], (Instruction("add", (0, 1), dtype),), [(2, result)]), shape)
        elif is_turned(source) and result.strides[-1] == 1:
            along = source.strides.index(1)
            order = [*(axis for axis in range(len(shape) - 1) if axis != along), along, len(shape) - 1]
            source, result = source.permuted(order), result.permuted(order)
            self.kernel(Transpose(source.shape, dtype, source.strides, result.strides), [source], [result])
        else:
            self.loop(Body([source], (), [(0, result)]), shape)


def _as_written(shape: Shape, loads: list[Ref]) -> int:
    """The axis along which threads shared the writing of the largest operand, if that is not the outermost. Else 0."""
    written = [ref for ref in loads if ref.buffer.stretch >= LEAST_STRETCH and math.prod(shape) >= LARGE]
    if not written:
        return 0
    ref = max(written, key=lambda ref: ref.buffer.nbytes)
    axes = [axis for axis, (n, stride) in enumerate(zip(shape, ref.strides)) if n > 1 and stride > 0]
    axis = min(axes, key=lambda axis: abs(math.log(shape[axis] * ref.strides[axis] / ref.buffer.stretch)), default=0)
    return axis if math.prod(shape[:axis]) > 1 and shape[axis] >= 4 else 0


def is_turned(ref: Ref) -> bool:
    """Whether its elements lie side by side along an axis that is not the last, and are worth a transposing copy."""
    strides = [stride for n, stride in zip(ref.shape, ref.strides) if n > 1]
    return ref.size > MOST_PICKED and 1 in strides[:-1] and strides[-1] != 1 and 0 not in strides


def _copy_to(source: Any, out: Any) -> None:
    out[...] = source


def _add_to(source: Any, out: Any) -> None:
    out += source
