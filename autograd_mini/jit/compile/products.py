"""Plan a matrix product: which way round to compute it, and what to copy first."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core import Shape
from . import layout
from .buffers import LINE, Ref
from .kernels.ir import Target
from .kernels.products import Product
from .steps import Body, Steps

NARROW = 8  # With fewer columns, a loop fills its vectors better by itself.
OFTEN = 3  # A matrix that this many products read is copied once for all, and not packed by each.
PACKED_ROWS = 64  # From this many rows of A on, packing a panel of B pays.
LARGE = 2**20  # multiply-adds
NEAR = 2**19  # Bytes that can stay in a core's own cache.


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
            if then is not None:
                steps.loop(then, result.shape)
            return
        if then is not None and not kernel.dots and kernel.n >= NARROW:
            strides = [self.strides(ref) for ref in then.loads + then.writes]
            if None not in strides:
                loop = then.kernel(kernel.shape, [s for s in strides if s is not None])
                reads, writes = [self.a, self.b, *then.loads], [*then.writes, result]
                steps.kernel(kernel._replace(then=loop), reads, writes, then.may_fail)
                return
        steps.kernel(kernel, [self.a, self.b], [result])
        if then is not None:
            steps.loop(then, result.shape)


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
    elif is_read_often or b in steps.copies or not layout.runs_along_rows(b.mT) or b.size < math.prod(batch) * k * n:
        b = _along_rows(steps, b)
    a, b = (x.broadcast(batch + x.shape[-2:]) for x in (a, b))
    c = home if home and layout.runs_along_rows(home) else Ref.new((*batch, m, n), dtype)
    in_b = (*b.strides[:-1], b.strides[-1] if n > 1 else 1)
    kernel = Product(batch, m, n, k, dtype, a.strides, in_b, c.strides, dots)
    # Sharing rows, each thread reads all of B. Sharing columns, it reads all of A, and the next step gets C from both.
    stays_near = is_read_often and b.size * dtype.itemsize <= NEAR
    kernel = kernel._replace(packs=_packs(kernel, target), by_columns=not stays_near and k * n > m * (k + n))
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
    is_ragged = kernel.n % target.lanes(kernel.dtype) > 0  # Its rows straddle cache lines, and end in part of a vector.
    return kernel.m >= PACKED_ROWS and kernel.k >= 32 and (is_ragged or kernel.b[-2] > kernel.tile(target)[1])


def _along_rows(steps: Steps, ref: Ref) -> Ref:
    if layout.runs_along_rows(ref):
        return ref
    if ref in steps.copies or ref.shape[-1] * ref.dtype.itemsize % (8 * LINE):
        return steps.contiguous(ref)
    if ref not in steps.padded:  # Rows that are a power of two apart would crowd into a few sets of the cache.
        wider = Ref.new((*ref.shape[:-1], ref.shape[-1] + LINE // ref.dtype.itemsize), ref.dtype)
        steps.padded[ref] = wider._replace(shape=ref.shape)
        steps.copy(ref, steps.padded[ref])
    return steps.padded[ref]
