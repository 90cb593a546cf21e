"""Convolution, as networks use it: u = x ⋆ W + b, where (x ⋆ W)[n, o, p] = Σ x[n, c, p + k] W[o, c, k] over c and k.

With δ = ∂E/∂u, the backward pass is two more convolutions:

    ∂E/∂x = δ ∗ W        ∂E/∂W = x ⋆ δ        ∂E/∂b = Σ δ

⋆ slides the kernel as it is, and ∗ slides it flipped. Each of the three products has the other two as its rules, so
there are derivatives of any order. Their options are `stride`, `padding`, `dilation` and `groups`, as in PyTorch.
"""

import math
from typing import Any

import numpy as np

from ...core import Value
from ..definition import Primitive, primitive
from .windows import Windows, samples_first, samples_last, windows_of


def _by_group(x: Value, groups: int, rows: int) -> Value:
    """A matrix for each group, with so many rows in all."""
    return x.reshape(groups, rows // groups, x.size // rows)


def _patches(x: Value, windows: Windows, groups: int) -> Value:
    """What each window sees, as a column. This is known as im2col."""
    return _by_group(np.stack(windows.read(samples_last(x)), 1), groups, x.shape[1] * len(windows.taps))


def _slide(x: Value, w: Value, b: Value | None = None, groups: int = 1, **options: Any) -> Value:
    """x ⋆ W + b, for x of shape (samples, channels, *image) and W of shape (outputs, channels / groups, *kernel)."""
    windows, outputs = windows_of(x.shape[2:], w.shape[2:], **options), w.shape[0]
    u = _by_group(w, groups, outputs) @ _patches(x, windows, groups)
    if b is not None:
        u = u + _by_group(b, groups, outputs)
    return samples_first(u.reshape(outputs, *windows.counts, x.shape[0]))


def _slide_back(g: Value, w: Value, size: list[int], groups: int = 1, **options: Any) -> Value:
    """δ ∗ W, the transposed convolution, onto images of this size."""
    windows, outputs = windows_of(tuple(size), w.shape[2:], **options), w.shape[0]
    patches = _by_group(w, groups, outputs).transpose(0, 2, 1) @ _by_group(samples_last(g), groups, outputs)
    patches = patches.reshape(groups * w.shape[1], len(windows.taps), *windows.counts, g.shape[0])
    return samples_first(windows.add_up([patches[:, tap] for tap in range(len(windows.taps))]))


def _match(x: Value, g: Value, size: list[int], groups: int = 1, **options: Any) -> Value:
    """x ⋆ δ, summed over the samples, for a kernel of this size."""
    windows, outputs = windows_of(x.shape[2:], tuple(size), **options), g.shape[1]
    w = _patches(x, windows, groups) @ _by_group(samples_last(g), groups, outputs).transpose(0, 2, 1)
    return w.transpose(0, 2, 1).reshape(outputs, w.shape[1] // math.prod(size), *size)  # type: ignore[no-any-return]


def _input_rule(g: Value, out: Value, x: Value, w: Value, b: Value | None = None, **options: Any) -> Value:
    return conv_transpose(g, w, size=list(x.shape[2:]), **options)


def _weight_rule(g: Value, out: Value, x: Value, w: Value, b: Value | None = None, **options: Any) -> Value:
    return conv_weight(x, g, size=list(w.shape[2:]), **options)


conv: Primitive = primitive(_slide, _input_rule, _weight_rule, name="conv", notation="{0} ⋆ {1}")
conv_with_bias = primitive(
    _slide,
    _input_rule,
    _weight_rule,
    lambda g, out, x, w, b, **options: g.sum(axis=(0, *range(2, g.ndim))),
    name="conv",
    notation="{0} ⋆ {1} + {2}",
)
conv_transpose: Primitive = primitive(
    _slide_back,
    lambda h, out, g, w, size, **options: conv(h, w, **options),
    lambda h, out, g, w, size, **options: _weight_rule(g, out, h, w, **options),
    name="conv_transpose",
    notation="{0} ∗ {1}",
)
conv_weight: Primitive = primitive(
    _match,
    lambda h, out, x, g, size, **options: _input_rule(g, out, x, h, **options),
    lambda h, out, x, g, size, **options: conv(x, h, **options),
    name="conv_weight",
    notation="{0} ⋆ {1}",
)
