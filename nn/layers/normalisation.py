"""Layers that bring values to mean 0 and variance 1, and then scale and shift them by learnt amounts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.ops.primitives.standardising import standardise
from autograd_mini.tensor.described import described

from ..module import Module
from .basic import Seed
from .checks import check_sizes, fitted
from .formulas.normalisation import describe_batch_norm, describe_layer_norm


def _moments(x: Any, axes: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """The mean, x without it, and the variance."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, centred, (centred * centred).mean(axes, keepdims=True)


class LayerNorm(Module):
    """y = γ ⊙ (x − μ) / √(σ² + eps) + β, with each sample's own μ and σ² over the last axes.

    >>> LayerNorm(2, eps=0)([[1.0, 3.0]]).data
    array([[-1.,  1.]])
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        shape = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
        for size in shape or (None,):
            check_sizes(self, normalized_shape=size)
        self.normalized_shape, self.eps, self._dtype = shape, float(eps), np.dtype(dtype)
        self.weight = ag.Tensor(np.ones(shape), dtype=dtype) if elementwise_affine else None
        self.bias = ag.Tensor(np.zeros(shape), dtype=dtype) if elementwise_affine and bias else None

    @described(describe_layer_norm)
    def forward(self, x: Any) -> Any:
        x, count = ag.asarray(x), len(self.normalized_shape)
        x = fitted(self, x, self._dtype, (*["any"] * max(x.ndim - count, 0), *self.normalized_shape))
        y = standardise(x, axis=tuple(range(-count, 0)), eps=self.eps)
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias

    def __repr__(self) -> str:
        return f"LayerNorm({self.normalized_shape})"


class BatchNorm(Module):
    """y = γ ⊙ (x − μ) / √(σ² + eps) + β, with each channel's own μ and σ².

    In training they are those of the batch, and running means of them are kept. In evaluation those are used.
    """

    later_axes: tuple[tuple[str, ...], ...]  # What may follow the samples and the channels.

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        check_sizes(self, num_features=num_features)
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"{type(self).__name__} needs a momentum from 0 to 1, or None, not {momentum}.")
        self.num_features, self.eps, self.momentum = num_features, float(eps), momentum
        self.track_running_stats, self._dtype = track_running_stats, np.dtype(dtype)
        self.weight = ag.Tensor(np.ones(num_features), dtype=dtype) if affine else None
        self.bias = ag.Tensor(np.zeros(num_features), dtype=dtype) if affine else None
        if track_running_stats:
            self.running_mean = ag.Tensor(np.zeros(num_features), dtype=dtype, requires_grad=False)
            self.running_var = ag.Tensor(np.ones(num_features), dtype=dtype, requires_grad=False)
            self.num_batches_tracked = ag.Tensor(0, requires_grad=False)

    @described(describe_batch_norm)
    def forward(self, x: Any) -> Any:
        shapes: list[tuple[int | str, ...]] = [("samples", self.num_features, *later) for later in self.later_axes]
        x = fitted(self, x, self._dtype, *shapes)
        by_channel, count = (-1, *[1] * (x.ndim - 2)), x.size // self.num_features
        if self.training or not self.track_running_stats:
            if count < 2:
                raise ValueError(
                    f"{type(self).__name__} needs more than one value for each channel in training, but was given "
                    f"shape {x.shape}. Use a larger batch, or call .eval() first."
                )
            mean, centred, variance = _moments(x, (0, *range(2, x.ndim)))
            if self.track_running_stats:
                self._remember(_numbers(mean), _numbers(variance) * (count / (count - 1)))
        else:
            centred, variance = x - self.running_mean.reshape(by_channel), self.running_var.reshape(by_channel)
        y = centred / ag.sqrt(variance + self.eps)
        if self.weight is None or self.bias is None:
            return y
        return y * self.weight.reshape(by_channel) + self.bias.reshape(by_channel)

    def _remember(self, mean: Any, variance: Any) -> None:
        self.num_batches_tracked.data += 1
        share = 1 / self.num_batches_tracked.data if self.momentum is None else self.momentum
        self.running_mean.data = (1 - share) * self.running_mean.data + share * mean
        self.running_var.data = (1 - share) * self.running_var.data + share * variance

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.num_features})"


def _numbers(x: Any) -> Any:
    return (x.data if isinstance(x, ag.Tensor) else x).reshape(-1)


class BatchNorm1d(BatchNorm):
    """Batch normalisation of (samples, channels) or (samples, channels, length).

    >>> layer = BatchNorm1d(1, eps=0)
    >>> layer([[1.0], [3.0]]).data.ravel(), layer.running_mean.data
    (array([-1.,  1.]), array([0.2]))
    """

    later_axes = (), ("length",)


class BatchNorm2d(BatchNorm):
    """Batch normalisation of (samples, channels, height, width).

    >>> BatchNorm2d(3)(np.ones((2, 3, 4, 4))).shape
    (2, 3, 4, 4)
    """

    later_axes = (("height", "width"),)
