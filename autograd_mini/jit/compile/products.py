"""Plan a matrix product: which way round to compute it, and what to copy first."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core import Shape
from . import layout
from .buffers import Ref
from .kernels.ir import Target
from .kernels.packing import Pack
from .kernels.products import Product
from .steps import Body, Steps

NARROW = 8  # With fewer columns, a loop fills its vectors better by itself.
OFTEN = 3  # A matrix that this many products read is packed once for all.
PACKED_ROWS = 64  # From this many rows of A on, packing a panel of B pays.
LARGE = 2**20  # multiply-adds
NEAREST, NEAR = 2**14, 2**19  # Bytes that can stay in a core's first cache, and in its second.


class Planned(NamedTuple):
    """A product that is not among the steps yet, since a loop over its result may join it."""

    kernel: Product
    a: Ref
    b: Ref
    result: Ref
    order: Shape  # the result's axes, from slowest to fastest
    strides: Callable[[Ref], Shape | None]  # along the kernel's axes, of an array like the result, in that order

    def add(self, steps: Steps, then: Body | None = None) -> None:
        kernel, result = self.kernel, self.result.permuted(self.order)
        if blocks := _blocks_of_the_sum(kernel):
            totals, k = Ref.new((blocks, kernel.m, kernel.n), kernel.dtype), kernel.k // blocks
            a, b = (k * kernel.a[-1], *kernel.a), (k * kernel.b[-2], *kernel.b)
            steps.kernel(kernel._replace(batch=(blocks,), k=k, a=a, b=b, c=totals.strides), [self.a, self.b], [totals])
            steps.combine("add", totals, result)
        elif then is not None and (fused := self._fused(then)):
            steps.kernel(fused, [self.a, self.b, *then.loads], [*then.writes, result], then.may_fail)
            return
        else:
            steps.kernel(kernel, [self.a, self.b], [result])
        if then is not None:
            steps.loop(then, result.shape)

    def _fused(self, then: Body) -> Product | None:
        """The kernel with this loop run on each of its tiles, if it can be."""
        kernel, refs = self.kernel, then.loads + then.writes
        strides = [s for ref in refs if (s := self.strides(ref)) is not None]
        if kernel.dots or kernel.n < NARROW or len(strides) < len(refs):
            return None
        return kernel._replace(then=then.kernel(kernel.shape, strides))


def plan(steps: Steps, a: Ref, b: Ref, uses: tuple[int, int], wants_columns: bool, home: Ref | None) -> Planned:
    """`uses` counts the products that read each operand. The result goes to `home` if that suits."""
    assert steps.target is not None
    target, dtype = steps.target, a.dtype
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    dots, swapped = layout.product_method(a, b, uses, wants_columns, target)
    if swapped:
        a, b, uses, home = b.mT, a.mT, uses[::-1], home and home.mT
    (m, k), n, axes = a.shape[-2:], b.shape[-1], len(batch)
    is_read_often = uses[1] >= OFTEN and m < PACKED_ROWS
    if dots:
        a, b = _along_rows(steps, a), _along_rows(steps, b.mT).mT
    elif b in steps.copies or not layout.runs_along_rows(b.mT) or b.size < math.prod(batch) * k * n:
        b = _along_rows(steps, b)
    a, b = (x.broadcast(batch + x.shape[-2:]) for x in (a, b))
    c = home if home and layout.runs_along_rows(home) else Ref.new((*batch, m, n), dtype)
    in_b = (*b.strides[:-1], b.strides[-1] if n > 1 else 1)
    # Sharing rows, each thread reads all of B. Sharing columns, it reads all of A, and the next step gets C from both.
    by_columns = k * n > m * (k + n) and not (is_read_often and b.size * dtype.itemsize <= NEAR)
    kernel = Product(batch, m, n, k, dtype, a.strides, in_b, c.strides, dots, by_columns=by_columns)
    if is_read_often and not dots and not batch and (in_b[-1] != 1 or b.size * dtype.itemsize > NEAREST):
        pack = Pack(k, n, kernel.tile(target)[1], dtype, in_b)
        kernel, b = kernel._replace(b=(pack.width, k), is_packed=True), _packed(steps, b, pack)
    else:
        kernel = kernel._replace(packs=_packs(kernel, target))
    order = (*range(axes), axes + swapped, axes + 1 - swapped)
    return Planned(kernel, a, b, c.permuted(order), order, lambda ref: ref.strides)


def _blocks_of_the_sum(kernel: Product) -> int:
    """A weight's gradient sums over samples. If each block of them has a total, a thread reads only its own samples."""
    m, n, k = kernel.m, kernel.n, kernel.k
    if kernel.batch or kernel.dots or kernel.a[-2] != 1 or m * n * k < LARGE:
        return 0
    # The totals must be small beside A and B.
    return next((count for count in (8, 4, 2) if k % count == 0 and 4 * count * m * n <= k * (m + n)), 0)


def _packs(kernel: Product, target: Target) -> bool:
    if kernel.dots or kernel.b[-1] != 1:
        return not kernel.dots
    lanes, stride = target.lanes(kernel.dtype), kernel.b[-2]
    is_ragged = kernel.n % lanes or stride % lanes  # Its rows straddle cache lines, or end in part of a vector.
    fewest = PACKED_ROWS // 3 if is_ragged else PACKED_ROWS if stride > kernel.tile(target)[1] else math.inf
    return kernel.m >= fewest and kernel.k >= 32


def _packed(steps: Steps, b: Ref, pack: Pack) -> Ref:
    if (b, pack) not in steps.packed:
        steps.packed[b, pack] = Ref.new((math.ceil(pack.n / pack.width), pack.k, pack.width), b.dtype)
        steps.kernel(pack, [b], [steps.packed[b, pack]])
    return steps.packed[b, pack]


def _along_rows(steps: Steps, ref: Ref) -> Ref:
    return ref if layout.runs_along_rows(ref) else steps.contiguous(ref)
