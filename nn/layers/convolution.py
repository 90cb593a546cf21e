"""Layers for images and signals, with PyTorch's names and arguments. A batch is (samples, channels, *image)."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Shape
from autograd_mini.ops.primitives.convolution import conv, conv_with_bias
from autograd_mini.ops.primitives.pooling import avg_pool, max_pool
from autograd_mini.ops.primitives.windows import margins, windows_of

from ..module import Module, check_parameter
from .basic import Seed

# One number for all axes of an image, or one for each.
type Sizes = int | Sequence[int]
NUMPY_PADDING = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Sliding(Module):
    """What convolution and pooling share: a window, and the checks that it fits."""

    axes: tuple[str, ...] = ("height", "width")
    kernel_size: Shape
    stride: Shape
    padding: Shape | str
    dilation: Shape
    ceil_mode = False

    def _sizes(self, name: str, given: Any, least: int = 1) -> Shape:
        sizes = tuple(given) if isinstance(given, tuple | list) else (given,) * len(self.axes)
        if len(sizes) != len(self.axes) or not all(isinstance(n, int | np.integer) and n >= least for n in sizes):
            raise ValueError(
                f"{type(self).__name__}'s {name} must be a whole number of {least} or more, or one for each of "
                f"({', '.join(self.axes)}), not {given!r}."
            )
        return tuple(map(int, sizes))

    def _options(self) -> dict[str, Any]:
        """The settings that are not the ops' defaults, written shortly, since pictures show them."""
        given = {"stride": (self.stride, 1), "padding": (self.padding, 0), "dilation": (self.dilation, 1)}
        options = {name: _short(sizes) for name, (sizes, default) in given.items() if _short(sizes) != default}
        return options | {"ceil_mode": True} if self.ceil_mode else options

    def _checked(self, x: Any, dtype: Any, channels: int | None = None) -> Any:
        x, rank, name = ag.asarray(x), len(self.axes), type(self).__name__
        if x.ndim - rank not in (1, 2) or channels not in (None, x.shape[-rank - 1]) or 0 in x.shape[-rank - 1 :]:
            raise ValueError(
                f"{name} takes a batch of shape (samples, {channels or 'channels'}, {', '.join(self.axes)}), or one "
                f"such sample, but was given {x.shape}. Channels come second: add that axis with x[:, None], or move "
                "it with np.moveaxis(x, -1, 1)."
            )
        if min(windows_of(x.shape[-rank:], self.kernel_size, **self._options()).counts) < 1:
            raise ValueError(
                f"{name} needs room for a window of {self.kernel_size} with dilation {self.dilation} and padding "
                f"{self.padding}, but was given {x.shape[-rank:]}, in an input of shape {x.shape}. Use a smaller "
                "window or more padding."
            )
        return _as_floats(x, dtype)

    def _apply(self, op: Any, x: Any, *weights: ag.Tensor, **options: Any) -> Any:
        if x.ndim == len(self.axes) + 1:  # One sample.
            return op(x[None], *weights, **options)[0]
        return op(x, *weights, **options)


class _Conv(_Sliding):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        name, counts = type(self).__name__, (in_channels, out_channels, groups)
        if not all(isinstance(n, int | np.integer) and n > 0 for n in counts) or any(n % groups for n in counts):
            raise ValueError(
                f"{name}'s in_channels and out_channels must be whole numbers above 0 that groups divides, not "
                f"{in_channels} and {out_channels} with groups={groups}."
            )
        if padding_mode not in NUMPY_PADDING:
            raise ValueError(f"{name}'s padding_mode must be one of {list(NUMPY_PADDING)}, not {padding_mode!r}.")
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"{name}'s padding must be 'same', 'valid' or whole numbers, not {padding!r}.")
        self.in_channels, self.out_channels, self.groups = map(int, counts)
        self.kernel_size, self.stride = self._sizes("kernel_size", kernel_size), self._sizes("stride", stride)
        self.padding = padding if isinstance(padding, str) else self._sizes("padding", padding, least=0)
        self.dilation, self.padding_mode = self._sizes("dilation", dilation), padding_mode
        if self.padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{name}'s padding='same' needs stride=1, not {stride}. Give the padding as numbers.")
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        limit, rng = 1 / math.sqrt(math.prod(shape[1:])), np.random.default_rng(seed)
        self.weight = ag.Tensor(rng.uniform(-limit, limit, shape), dtype=dtype)
        self.bias = ag.Tensor(rng.uniform(-limit, limit, out_channels), dtype=dtype) if bias else None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("weight", "bias") and value is not None:
            if not isinstance(value, ag.Tensor):
                raise TypeError(f"A layer's {name} is a Tensor. To set its numbers, write layer.{name}.data = values.")
            check_parameter(name, value)
        super().__setattr__(name, value)

    def forward(self, x: Any) -> Any:
        x, options = self._checked(x, self.weight.dtype, self.in_channels), self._options()
        if self.groups > 1:
            options["groups"] = self.groups
        if self.padding_mode != "zeros":
            spans = tuple(gap * (k - 1) + 1 for k, gap in zip(self.kernel_size, self.dilation))
            widths = [(0, 0)] * (x.ndim - len(spans)) + margins(options.pop("padding", 0), spans)
            x = ag.pad(x, widths, NUMPY_PADDING[self.padding_mode])
        if self.bias is None:
            return self._apply(conv, x, self.weight, **options)
        return self._apply(conv_with_bias, x, self.weight, self.bias, **options)

    def __repr__(self) -> str:
        options = {"kernel_size": _short(self.kernel_size)} | self._options()
        options |= {"groups": self.groups} if self.groups > 1 else {}
        options |= {"bias": False} if self.bias is None else {}
        options |= {"padding_mode": self.padding_mode} if self.padding_mode != "zeros" else {}
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, {_listed(options)})"


class Conv1d(_Conv):
    """u = x ⋆ W + b along one axis: u[n, o, t] = b[o] + Σ x[n, c, t + k] W[o, c, k], over c and k.

    It takes `(samples, in_channels, length)`, and the weight is `(out_channels, in_channels / groups, kernel_size)`.
    The arguments are those of `Conv2d`.

    >>> Conv1d(1, 4, 3)([[[1, 2, 3, 4, 5]]]).shape
    (1, 4, 3)
    """

    axes = ("length",)


class Conv2d(_Conv):
    """u = x ⋆ W + b: u[n, o, i, j] = b[o] + Σ x[n, c, i + k, j + l] W[o, c, k, l], over c, k and l.

    It takes `(samples, in_channels, height, width)`, and W is `(out_channels, in_channels / groups, *kernel_size)`.
    A side of n pixels becomes ⌊(n + 2·padding − dilation·(kernel_size − 1) − 1) / stride⌋ + 1, or stays n if
    `padding="same"`. Weights and biases start as in PyTorch: uniform within ±1/√(the inputs of one unit).

    >>> Conv2d(1, 6, 5, stride=2, padding=2)(np.zeros((10, 1, 28, 28))).shape
    (10, 6, 14, 14)
    """


class _Pool(_Sliding):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool, dtype: Any
    ) -> None:
        self.kernel_size, self.dilation = self._sizes("kernel_size", kernel_size), self._sizes("dilation", dilation)
        self.stride = self.kernel_size if stride is None else self._sizes("stride", stride)
        self.padding = margin = self._sizes("padding", padding, least=0)
        self.ceil_mode, self.dtype = bool(ceil_mode), _dtype_name(dtype)
        if any(2 * p > k for p, k in zip(margin, self.kernel_size)):
            raise ValueError(
                f"{type(self).__name__}'s padding can be at most half of kernel_size={kernel_size}, not {padding}."
            )

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"stride": _short(self.stride)}

    def _pooled(self, op: Any, x: Any, **options: Any) -> Any:
        x = self._checked(x, self.dtype)
        return self._apply(op, x, kernel_size=_short(self.kernel_size), **self._options(), **options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_short(self.kernel_size)}, {_listed(self._options())})"


class MaxPool2d(_Pool):
    """The largest number in each window of `(samples, channels, height, width)`. The stride defaults to the window.

    Backwards, δ goes to the pixel that won. Of equal pixels, the first wins. The result has the dtype of the input,
    unless `dtype` is given. Nothing is random, so `seed` has no effect.

    >>> print(MaxPool2d(2)([[[[1, 2, 5, 0], [3, 4, 1, 1]]]]))
    [[[[4. 5.]]]]
    """

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        *,
        dtype: Any = None,
        seed: Seed = None,
    ) -> None:
        if return_indices:
            raise ValueError("MaxPool2d does not support return_indices=True. It gives only the maxima.")
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode, dtype)

    def forward(self, x: Any) -> Any:
        return self._pooled(max_pool, x)


class AvgPool2d(_Pool):
    """The mean of each window of `(samples, channels, height, width)`. The stride defaults to the window.

    Backwards, δ is shared evenly among the window's pixels. `dtype` and `seed` are as in `MaxPool2d`.

    >>> print(AvgPool2d(2)([[[[1, 2, 5, 0], [3, 4, 1, 1]]]]))
    [[[[2.5  1.75]]]]
    """

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        dtype: Any = None,
        seed: Seed = None,
    ) -> None:
        if divisor_override == 0:
            raise ValueError("AvgPool2d's divisor_override cannot be 0. Use None for the size of the window.")
        super().__init__(kernel_size, stride, padding, 1, ceil_mode, dtype)
        self.count_include_pad = count_include_pad
        self.divisor_override = None if divisor_override is None else operator.index(divisor_override)

    def forward(self, x: Any) -> Any:
        return self._pooled(avg_pool, x, exclude_padding=not self.count_include_pad, divisor=self.divisor_override)


class Flatten(Module):
    """Axes `start_dim` to `end_dim` as one. By default each sample becomes a row, ready for `Linear`.

    `dtype` and `seed` are as in `MaxPool2d`.

    >>> Flatten()(np.zeros((10, 6, 4, 4))).shape
    (10, 96)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1, *, dtype: Any = None, seed: Seed = None) -> None:
        self.start_dim, self.end_dim, self.dtype = start_dim, end_dim, _dtype_name(dtype)

    def forward(self, x: Any) -> Any:
        x = _as_floats(ag.asarray(x), self.dtype)
        start, end = (axis + x.ndim if axis < 0 else axis for axis in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < x.ndim:
            raise ValueError(
                f"Flatten joins axes {self.start_dim} to {self.end_dim}, but was given shape {x.shape}, which has no "
                "such run of axes. Samples come first: use x[None] for a single one."
            )
        return x.reshape(*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :])

    def __repr__(self) -> str:
        return f"Flatten({self.start_dim}, {self.end_dim})"


def _as_floats(x: Any, dtype: Any) -> Any:
    """`x` in this dtype. If that is None, float32 stays and all else is float64."""
    if dtype is None:
        dtype = np.float32 if x.dtype == np.float32 else np.float64
    return x if x.dtype == dtype else x.astype(dtype)


def _dtype_name(dtype: Any) -> str | None:
    return None if dtype is None else ag.Tensor(0.0, dtype=dtype).dtype.name  # A tensor refuses all but floats.


def _short(sizes: Shape | str) -> Any:
    return sizes[0] if isinstance(sizes, tuple) and len(set(sizes)) == 1 else sizes


def _listed(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())
