"""Losses and metrics. A loss sums over a sample's outputs, and by default averages over the samples."""

from .cosine import cosine_loss, cosine_similarity
from .definitions import (
    binary_cross_entropy,
    cross_entropy,
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    squared_error,
)
from .metrics import accuracy
from .penalty import l2_penalty

__all__ = [
    "accuracy", "binary_cross_entropy", "cosine_loss", "cosine_similarity", "cross_entropy", "l2_penalty",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "squared_error",
]  # fmt: skip
