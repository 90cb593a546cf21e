"""Choose which axis goes in vectors, and so whether a matrix is stored by rows or by columns.

The 32 × 10 logits of a batch fill 10 of 16 lanes by rows, and every softmax then adds across lanes. By
columns they fill all 16, and the softmax works lane by lane. Costs here are rough counts of instructions.
"""

import math
from typing import NamedTuple

from ...core import Shape
from .buffers import Ref, collapsed
from .kernels.ir import DType, Target

BIAS = 0.7  # Columns must be clearly better, since the world outside is stored by rows.


def vectors(shape: Shape, lanes: int) -> int:
    return math.prod(shape[:-1]) * math.ceil(shape[-1] / lanes)


def suits_columns(shape: Shape, dtype: DType, target: Target) -> bool:
    lanes = target.lanes(dtype)
    return len(shape) == 2 and vectors(shape[::-1], lanes) < BIAS * vectors(shape, lanes)


def transposing(shape: Shape) -> int:
    return 10 + math.prod(shape[:-2]) * math.ceil(shape[-2] / 8) * math.ceil(shape[-1] / 8) * 24


def runs_along_rows(ref: Ref) -> bool:
    return not ref.shape or ref.shape[-1] == 1 or ref.strides[-1] == 1


def loop_by_columns(shape: Shape, refs: list[Ref], work: int, reduced: tuple[int, ...], lanes: int) -> bool:
    """Whether a loop over a matrix should run down its columns. `refs` are the operands that have a layout."""

    def cost(flip: int) -> float:
        turned = shape[::flip]
        strides = [ref.strides[::flip] for ref in refs]
        against = [s for s in strides if s[-1] not in (0, 1)]
        strides = [(turned[1], 1) if s in against else s for s in strides] + [(turned[1], 1)]
        strides.append(tuple(int(axis not in reduced) * n for axis, n in zip((0, 1)[::flip], (turned[1], 1))))
        walk = collapsed(turned, strides)[0]
        across = math.prod(walk[:-1]) * 8 if reduced == ((0, 1)[::flip][-1],) else 0
        return vectors(walk, lanes) * (work + len(refs) + 1) + len(against) * transposing(shape) + across

    return len(shape) == 2 and min(shape) > 1 and cost(-1) < BIAS * cost(1)


def memory_order(shape: Shape, refs: list[Ref]) -> Shape | None:
    """The axes from slowest to fastest, if all the whole operands agree on them, and the last axis is not the fastest.

    A batch of images leaves a convolution with its samples last in memory. What follows should keep it so.
    """
    axes = [i for i, n in enumerate(shape) if n > 1]
    whole = [ref for ref in refs if all(ref.strides[i] > 0 for i in axes)]
    orders = {tuple(sorted(axes, key=ref.strides.__getitem__, reverse=True)) for ref in whole}
    if len(shape) < 3 or len(orders) != 1 or (order := orders.pop())[-1:] == tuple(axes[-1:]):
        return None
    return (*(i for i in range(len(shape)) if i not in axes), *order)


class Method(NamedTuple):
    dots: bool  # see kernels/products.py
    swapped: bool  # Compute Cᵀ = Bᵀ Aᵀ, and so store C by columns.


def product_method(a: Ref, b: Ref, uses: tuple[int, int], wants_columns: bool, target: Target) -> Method:
    """`uses` counts the products that can share a copy of each operand."""
    lanes, (m, k), n = target.lanes(a.dtype), a.shape[-2:], b.shape[-1]

    def turning(ref: Ref) -> float:
        each = 0 if runs_along_rows(ref) else transposing(ref.shape[-2:]) if runs_along_rows(ref.mT) else ref.size
        return each / uses[ref.buffer is not a.buffer]

    def cost(method: Method) -> float:
        rows, columns, right = (n, m, a.mT) if method.swapped else (m, n, b)
        if method.dots:
            work = m * n * (math.ceil(k / lanes) + 4) + turning(a) + turning(b.mT) + 8 * m * n * (columns == 1 < rows)
        else:
            work = vectors((rows, columns), lanes) * k + turning(right)
        return work + (transposing((m, n)) if method.swapped != wants_columns and min(m, n) > 1 else 0)

    return min((Method(dots, swapped) for dots in (False, True) for swapped in (False, True)), key=cost)
