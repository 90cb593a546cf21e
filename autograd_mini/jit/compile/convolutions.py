"""Plan a convolution as matrix products that read the windows where they lie.

All three of its products are sums over one set of indices: group, output, channel, place in the kernel, place of the
window, and sample. They differ only in which of the image x, the kernel W and the result u is written. As in the
ops, the samples are last in memory, and so they fill the vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...ops.primitives.convolution import conv, conv_transpose, conv_weight
from ...ops.primitives.windows import each, samples_first, windows_of
from ..program import Node
from .buffers import Ref, collapsed
from .kernels.products import Product
from .products import Planned
from .steps import Steps


class Axis(NamedTuple):
    """One index: its length, and how far a step along it moves in each array."""

    length: int
    x: int
    w: int
    u: int


class Axes(NamedTuple):
    group: Axis
    output: Axis
    channel: Axis
    taps: list[Axis]
    places: list[Axis]  # of the windows, with the samples last


def plan(steps: Steps, node: Node, ref: Callable[[Node], Ref]) -> Ref | Planned:
    """Add a `convolve` node's steps, and say where they leave its result. A forward one is only planned."""
    name, options, (a, b) = node.params.name, dict(node.params.function.keywords), node.args
    roles = {conv.name: (a, b, node), conv_transpose.name: (node, b, a), conv_weight.name: (a, node, b)}
    image, kernel, result = roles[name]
    groups, _ = options.pop("groups", 1), options.pop("size", None)
    windows = windows_of(image.shape[2:], kernel.shape[2:], **options)

    def samples_last(part: Node) -> Ref:
        return ref(part).permuted((*range(1, len(part.shape)), 0))

    if image is not node and windows.padded == image.shape[2:]:
        x = steps.contiguous(samples_last(image))
    else:
        x = Ref.new((image.shape[1], *windows.padded, image.shape[0]), node.dtype)
        steps.clear(x)
        if image is not node:
            steps.copy(samples_last(image), x.viewed(lambda padded: padded[windows.image]))
    w = Ref.new(node.shape, node.dtype) if kernel is node else ref(kernel)
    if image is node:  # The taps go first, so that each is a plain matrix.
        order = (*range(2, len(w.shape)), 0, 1)
        w = steps.contiguous(w.permuted(order)).permuted([order.index(axis) for axis in range(len(order))])
    if result is node:
        u = Ref.new((*node.shape[1:], node.shape[0]), node.dtype)
    else:
        u = steps.contiguous(samples_last(result))
    axes = _axes(x, w, u, groups, options)

    if result is node:
        return _forward(x, w, u, axes)
    if image is node:
        _to_image(steps, x, w, u, axes)
        return x.viewed(lambda padded: samples_first(padded[windows.image]))
    _to_kernel(steps, x, w, u, axes)
    return w


def _forward(x: Ref, w: Ref, u: Ref, axes: Axes) -> Planned:
    group, output, channel, taps, places = axes
    product = _product(w, "wxu", [group, *places[:-1]], output, places[-1], [channel, *taps])

    def strides(like: Ref) -> tuple[int, ...] | None:
        """Of an array that lies as u does, or has one number for each output."""
        if like.broadcast(u.shape).strides == u.broadcast(u.shape).strides:
            return product.c
        each = like.strides[0]
        return None if any(like.strides[1:]) else (each * output.length, *[0] * len(places[1:]), each, 0)

    return Planned(product, w, x, u.viewed(samples_first), (*range(1, len(u.shape)), 0), strides)


def _to_image(steps: Steps, x: Ref, w: Ref, u: Ref, axes: Axes) -> None:
    """Windows overlap, so each tap adds its part. A step takes one row of taps, so that threads never meet."""
    group, output, channel, (down, *across), places = axes
    product = _product(w, "wux", [group, *places[:-1], *across], channel, places[-1], [output])
    reach = sum((axis.length - 1) * axis.x for axis in [*places[1:], *across])  # of what one row of windows writes
    apart = {0, len(product.batch)} | ({1} if places[1:] and reach < places[0].x else set())
    product = product._replace(adding=True, overlapping=tuple(sorted({*range(len(product.shape))} - apart)))
    for i in range(down.length):
        steps.kernel(product, [w.moved(i * down.w), u], [x.moved(i * down.x)])


def _to_kernel(steps: Steps, x: Ref, w: Ref, u: Ref, axes: Axes) -> None:
    """If there is room, each row of windows gets a total. A thread then reads only its own rows, from its cache."""
    group, output, channel, taps, places = axes
    *batch, across = [group, channel, *taps] if taps[-1].length > 1 else [group, *taps, channel]
    totals = w
    if places[1:] and places[0].length * w.size <= u.size:
        totals = Ref.new((places[0].length, *w.shape), w.dtype)
        batch, places = [places[0]._replace(w=w.size), *batch], places[1:]
    steps.kernel(_product(w, "uxw", batch, output, across, places)._replace(dots=True), [u, x], [totals])
    if totals is not w:
        steps.combine("add", totals, w)


def _axes(x: Ref, w: Ref, u: Ref, groups: int, options: dict[str, Any]) -> Axes:
    outputs, channels, *kernel = w.shape
    outputs //= groups
    moves, gaps = (each(options.get(name, 1), len(kernel)) for name in ("stride", "dilation"))
    taps = [Axis(k, gap * in_x, in_w, 0) for k, gap, in_x, in_w in zip(kernel, gaps, x.strides[1:], w.strides[2:])]
    in_x = (*(step * stride for step, stride in zip(moves, x.strides[1:])), 1)
    lengths, strides = collapsed(u.shape[1:], [in_x, u.strides[1:]])
    places = [Axis(n, stride, 0, in_u) for n, stride, in_u in zip(lengths, *strides)]
    if places[-1].x != 1:  # No two places are side by side.
        places.append(Axis(1, 1, 0, 1))
    return Axes(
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
