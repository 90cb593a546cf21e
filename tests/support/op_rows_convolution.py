"""Rows for convolution and pooling. The references are the definitions, one window at a time."""

import numpy as np
from op_table import NAMED, REFERENCE, given, rows

from autograd_mini.ops.primitives import convolution, pooling


def patches(x, kernel, stride, padding, dilation=1, fill=0):
    """(samples, channels, *windows, *kernel)"""
    axes = tuple(range(2, x.ndim))
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * len(axes), constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(x, [dilation * (k - 1) + 1 for k in kernel], axes)
    return views[:, :, *[slice(None, None, stride)] * len(axes), *[slice(None, None, dilation)] * len(axes)]


def conv(x, w, b=None, stride=1, padding=0, dilation=1, groups=1):
    spec = "ncik,ock->noi" if x.ndim == 3 else "ncijkl,ockl->noij"
    parts = zip(np.split(patches(x, w.shape[2:], stride, padding, dilation), groups, 1), np.split(w, groups))
    u = np.concatenate([np.einsum(spec, *part) for part in parts], 1)
    return u if b is None else u + b.reshape(-1, *[1] * (x.ndim - 2))


def pool(how, fill):
    return lambda x, kernel_size, stride, padding=0: how(
        patches(x, [kernel_size] * 2, stride, padding, 1, fill), (4, 5)
    )


NAMED.update(
    conv=convolution.conv,
    conv_with_bias=convolution.conv_with_bias,
    max_pool=pooling.max_pool,
    avg_pool=pooling.avg_pool,
    take_at_max=lambda h, x, **options: pooling.from_winners(h, x, pooling.max_pool(x, **options), **options),
)
vars(REFERENCE).update(
    conv=conv,
    conv_with_bias=conv,
    max_pool=pool(np.max, -np.inf),
    avg_pool=pool(np.mean, 0),
    take_at_max=lambda h, x, **options: 2 * pool(np.max, -np.inf)(x, **options),
)

IMAGES = (2, 2, 4, 5)
rows("conv", (2, 2, 6), (3, 2, 2), call=given(dilation=2))
rows("conv_with_bias", IMAGES, (4, 1, 2, 3), (4,), call=given(stride=2, padding=1, groups=2))
rows("max_pool avg_pool", IMAGES, call=given(kernel_size=2, stride=2))
rows("max_pool avg_pool", IMAGES, call=given(kernel_size=3, stride=2, padding=1))
rows("take_at_max", IMAGES, call=lambda f, x: f(2 * x, x, kernel_size=2, stride=1))
