"""The windows that a convolution or a pooling slides over a batch of images or signals.

A *tap* is one place in the window, such as its top left corner. Taken over all windows, a tap is a plain slice of
the image. So a 3 × 3 window needs nine slices, and no loop over pixels.

The work is done with the samples on the last axis. A slice then has long runs in memory, however small the images
are. Results are turned back as views, so the next layer finds them laid out as it wants them.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from ...core import Shape, Value
from .indexing import Index, scatter_add

# One number for all axes of an image, or one for each.
type Lengths = int | tuple[int, ...]


class Windows(NamedTuple):
    """Shapes are those of one channel of one image. Indices are for (channels, *image, samples)."""

    counts: Shape  # of the windows along each axis, which is the shape of the result
    padded: Shape
    image: Index  # where the image lies in the padded one
    taps: tuple[Index, ...]  # row by row

    def pad(self, x: Value) -> Value:
        if x.shape[1:-1] == self.padded:
            return x
        return scatter_add(x, indices=(self.image,), shape=(x.shape[0], *self.padded, x.shape[-1]))

    def read(self, x: Value) -> list[Value]:
        """For each tap, what it sees in every window. It sees 0 in the padding."""
        padded = self.pad(x)
        return [padded[tap] for tap in self.taps]

    def add_up(self, parts: list[Value]) -> Value:
        """The transpose of `read`: each pixel gets the sum over the taps that saw it."""
        shape = (parts[0].shape[0], *self.padded, parts[0].shape[-1])
        return scatter_add(*parts, indices=self.taps, shape=shape)[self.image]

    def is_image(self) -> Value:
        """True in the image and false in the padding, for one channel and one sample."""
        mask = np.zeros((1, *self.padded, 1), bool)
        mask[self.image] = True
        return mask


@functools.lru_cache(256)
def windows_of(
    size: Shape,
    kernel_size: Lengths,
    stride: Lengths = 1,
    padding: Lengths | str = 0,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
) -> Windows:
    """The windows on an image of this size. The arguments are PyTorch's. If none fits, a count is below 1.

    >>> windows_of((28, 28), 5, stride=2).counts
    (12, 12)
    """
    kernel, strides, dilations = (each(x, len(size)) for x in (kernel_size, stride, dilation))
    spans = tuple(gap * (k - 1) + 1 for k, gap in zip(kernel, dilations))
    counts, padded, image, taps = [], [], [], []
    for n, span, step, gap, (before, after) in zip(size, spans, strides, dilations, margins(padding, spans)):
        room = before + n + after - span
        count = room // step + 1
        if ceil_mode and room % step and count * step < before + n:  # One more, unless it would start past the image.
            count += 1
        reach = (count - 1) * step + 1
        counts.append(count)
        padded.append(max(before + n + after, reach + span - 1))
        image.append(slice(before, before + n))
        taps.append([slice(start, start + reach, step) for start in range(0, span, gap)])
    every = slice(None)
    return Windows(tuple(counts), tuple(padded), (every, *image), tuple(itertools.product([every], *taps)))


def each(lengths: Lengths, axes: int) -> Shape:
    return lengths if isinstance(lengths, tuple) else (lengths,) * axes


def margins(padding: Lengths | str, spans: Shape) -> list[tuple[int, int]]:
    """The padding before and after each axis, for a window that spans so many pixels."""
    if isinstance(padding, str):
        return [((span - 1) // 2, span // 2) if padding == "same" else (0, 0) for span in spans]
    return [(n, n) for n in each(padding, len(spans))]


def samples_last(x: Value) -> Value:
    """(samples, channels, *image) as (channels, *image, samples), in that order in memory too."""
    turned = x.transpose(*range(1, x.ndim), 0)
    # Flattening copies only if it must. Without the slice, `jit` would cancel the two reshapes.
    return turned.reshape(-1)[: x.size].reshape(turned.shape)


def samples_first(x: Value) -> Value:
    return x.transpose(x.ndim - 1, *range(x.ndim - 1))
