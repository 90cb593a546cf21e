"""Attention: each step takes a weighted mean of values, and the weights say how well its query fits each key."""

from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.tensor.described import described

from ..module import Module
from .basic import Linear, Seed
from .checks import check_batch_first, check_sizes, fitted
from .dropout import Dropout
from .formulas.attention import describe


class MultiheadAttention(Module):
    """softmax(Q Kᵀ / √d) V in each head, between linear maps. Inputs are (samples, steps, embed_dim).

    It returns the result and the attention weights. Where a mask is True, a key is hidden; a mask of floats is added
    to the scores. With `is_causal`, no step sees a later one.

    >>> x = np.ones((2, 5, 8))
    >>> y, weights = MultiheadAttention(8, 2)(x, x, x, is_causal=True)
    >>> y.shape, weights.data[0, 1]
    ((2, 5, 8), array([0.5, 0.5, 0. , 0. , 0. ]))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = True,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.kdim, self.vdim = (embed_dim if width is None else width for width in (kdim, vdim))
        check_sizes(self, embed_dim=embed_dim, num_heads=num_heads, kdim=self.kdim, vdim=self.vdim)
        check_batch_first(self, batch_first)
        if embed_dim % num_heads:
            raise ValueError(f"MultiheadAttention cannot split embed_dim {embed_dim} evenly among {num_heads} heads.")
        rng = np.random.default_rng(seed)

        def matrix(inputs: int, outputs: int) -> ag.Tensor:
            return Linear(inputs, outputs, dtype=dtype, seed=rng).weight

        self.is_packed = self.kdim == self.vdim == embed_dim
        if self.is_packed:
            self.in_proj_weight = matrix(embed_dim, 3 * embed_dim)
        else:
            widths = embed_dim, self.kdim, self.vdim
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (matrix(n, embed_dim) for n in widths)
        self.in_proj_bias = ag.Tensor(np.zeros(3 * embed_dim), dtype=dtype) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, dtype=dtype, seed=rng)
        self.on_weights = Dropout(dropout, seed=rng)

    @described(describe)
    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> Any:
        dtype, width = self.out_proj.weight.dtype, self.embed_dim
        query = fitted(self, query, dtype, ("samples", "steps", width), ("steps", width), name="a query")
        key = fitted(self, key, dtype, (*query.shape[:-2], "steps", self.kdim), name="a key")
        value = fitted(self, value, dtype, (*key.shape[:-1], self.vdim), name="a value")
        q, k, v = map(self._in_heads, self._projected(query, key, value))
        scores = q @ k.swapaxes(-1, -2) * (width // self.num_heads) ** -0.5
        weights = self.on_weights(ag.softmax(self._masked(scores, key_padding_mask, attn_mask, is_causal)))
        y = self.out_proj((weights @ v).swapaxes(-2, -3).reshape(query.shape))
        return y, (weights.mean(-3) if average_attn_weights else weights) if need_weights else None

    def _projected(self, *inputs: Any) -> list[Any]:
        own = (
            ag.split(self.in_proj_weight, 3)
            if self.is_packed
            else [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        )
        biases = [] if self.in_proj_bias is None else [ag.split(self.in_proj_bias, 3)]
        return [ag.linear(*parts) for parts in zip(inputs, own, *biases)]

    def _in_heads(self, x: Any) -> Any:
        """From (…, steps, embed_dim) to (…, heads, steps, embed_dim / heads)."""
        return x.reshape(*x.shape[:-1], self.num_heads, -1).swapaxes(-2, -3)

    def _masked(self, scores: Any, padding: Any, mask: Any, is_causal: bool) -> Any:
        *samples, heads, queries, keys = scores.shape
        added = []
        if is_causal and mask is None:
            mask = ~np.tri(queries, keys, dtype=bool)
        if mask is not None:
            shapes = (queries, keys), (int(np.prod(samples)) * heads, queries, keys)
            mask = fitted(self, _as_scores(mask), scores.dtype, *shapes, name="an attn_mask")
            added.append(mask if mask.ndim == 2 else mask.reshape(scores.shape))
        if padding is not None:
            padding = fitted(self, _as_scores(padding), scores.dtype, (*samples, keys), name="a key_padding_mask")
            added.append(padding.reshape(*samples, 1, 1, keys))
        if not added:
            return scores
        total = sum(added[1:], added[0])
        if ag.violated(np.all(total == -np.inf, axis=-1)):
            raise ValueError("MultiheadAttention was given masks that hide every key from a query. Leave it one.")
        return scores + total

    def __repr__(self) -> str:
        return f"MultiheadAttention({self.embed_dim}, {self.num_heads})"


def _as_scores(mask: Any) -> Any:
    mask = mask if hasattr(mask, "dtype") else np.asarray(mask)
    if mask.dtype.kind in "iu":
        raise TypeError("A mask of integers could mean either way. Use booleans, with True where a key is hidden.")
    return np.where(mask, -np.inf, 0.0) if mask.dtype.kind == "b" else mask
