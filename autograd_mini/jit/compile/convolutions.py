"""Plan a convolution as matrix products that read the windows where they lie.

All three of its products are sums over one set of indices: group, output, channel, place in the kernel, place of the
window, and sample. They differ only in which of the image x, the kernel W and the result u is written. As in the
ops, the samples are last in memory, and so they fill the vectors.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from ...ops.primitives.convolution import conv, conv_transpose, conv_weight
from ...ops.primitives.windows import Windows, each, samples_first, windows_of
from ..program import Node
from . import layout
from .buffers import Ref
from .kernels.ir import Kernel
from .kernels.products import Product


class Planning(Protocol):
    """What this needs of the planner."""

    def ref(self, node: Node) -> Ref: ...
    def zero(self, node: Node) -> Ref: ...
    def contiguous(self, ref: Ref) -> Ref: ...
    def copy(self, source: Ref, result: Ref) -> None: ...
    def kernel(self, kernel: Kernel, reads: list[Ref], writes: list[Ref]) -> None: ...


class Axis(NamedTuple):
    """One index: its length, and how far a step along it moves in each array."""

    length: int
    x: int
    w: int
    u: int


def plan(planner: Planning, node: Node) -> Ref:
    """Add the steps of a `convolve` node, and say where they leave its result."""
    name, options, (a, b) = node.params.name, dict(node.params.function.keywords), node.args
    roles = {conv.name: (a, b, node), conv_transpose.name: (node, b, a), conv_weight.name: (a, node, b)}
    image, kernel, result = roles[name]
    groups, _ = options.pop("groups", 1), options.pop("size", None)
    windows = windows_of(image.shape[2:], kernel.shape[2:], **options)

    def samples_last(part: Node) -> Ref:
        return planner.ref(part).permuted((*range(1, len(part.shape)), 0))

    if image is not node and windows.padded == image.shape[2:]:
        x = planner.contiguous(samples_last(image))
    else:
        x = Ref.new((image.shape[1], *windows.padded, image.shape[0]), node.dtype)
        planner.copy(planner.zero(node), x)
        if image is not node:
            planner.copy(samples_last(image), x.viewed(lambda padded: padded[windows.image]))
    w = Ref.new(node.shape, node.dtype) if kernel is node else planner.ref(kernel)
    if result is node:
        u = Ref.new((*node.shape[1:], node.shape[0]), node.dtype)
    else:
        u = planner.contiguous(samples_last(result))
    group, output, channel, taps, places = _axes(x, w, u, windows, groups, options)

    if result is node:
        planner.kernel(_product(w, "wxu", [group, *places[:-1]], output, places[-1], [channel, *taps]), [w, x], [u])
        return u.viewed(samples_first)
    if image is node:  # Windows overlap, so each tap adds its part.
        product = _product(w, "wux", [group, *places[:-1], *taps], channel, places[-1], [output])
        planner.kernel(product._replace(adding=True), [w, u], [x])
        return x.viewed(lambda padded: samples_first(padded[windows.image]))
    *others, across = [channel, *taps] if taps[-1].length > 1 else [*taps, channel]
    planner.kernel(_product(w, "uxw", [group, *others], output, across, places)._replace(dots=True), [u, x], [w])
    return w


def _axes(
    x: Ref, w: Ref, u: Ref, windows: Windows, groups: int, options: dict[str, Any]
) -> tuple[Axis, Axis, Axis, list[Axis], list[Axis]]:
    outputs, channels, *kernel = w.shape
    outputs //= groups
    steps, gaps = (each(options.get(name, 1), len(kernel)) for name in ("stride", "dilation"))
    taps = [Axis(k, gap * in_x, in_w, 0) for k, gap, in_x, in_w in zip(kernel, gaps, x.strides[1:], w.strides[2:])]
    in_x = (*(step * stride for step, stride in zip(steps, x.strides[1:])), 1)
    lengths, strides = layout.collapsed(u.shape[1:], [in_x, u.strides[1:]])
    places = [Axis(n, stride, 0, in_u) for n, stride, in_u in zip(lengths, *strides)]
    if places[-1].x != 1:  # No two places are side by side.
        places.append(Axis(1, 1, 0, 1))
    return (
        Axis(groups, channels * x.strides[0], outputs * w.strides[0], outputs * u.strides[0]),
        Axis(outputs, 0, w.strides[0], u.strides[0]),
        Axis(channels, x.strides[0], w.strides[1], 0),
        taps,
        places,
    )


def _product(like: Ref, arrays: str, batch: list[Axis], m: Axis, n: Axis, summed: list[Axis]) -> Product:
    """C = A B, where `arrays` has the letters of A, B and C."""
    *outer, k = summed
    a, b, c = (
        tuple(getattr(axis, letter) for axis in (*batch, *matrix))
        for letter, matrix in zip(arrays, [(m, k), (k, n), (m, n)])
    )
    also = tuple((axis.length, getattr(axis, arrays[0]), getattr(axis, arrays[1])) for axis in outer)
    return Product(tuple(axis.length for axis in batch), m.length, n.length, k.length, like.dtype, a, b, c, False, also)
