"""A table with one learnt row for each symbol."""

from typing import Any

import numpy as np

import autograd_mini as ag
from autograd_mini.tensor.described import described

from ..module import Module
from .basic import Seed
from .checks import check_sizes
from .formulas.embedding import describe


class Embedding(Module):
    """y = W[i], for integers i of any shape. Rows start standard normal. Row `padding_idx` is 0, and is not trained.

    >>> Embedding(10, 4)([[1, 2, 9], [0, 2, 2]]).shape
    (2, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: Any = np.float64,
        seed: Seed = None,
    ) -> None:
        check_sizes(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        rows = np.random.default_rng(seed).normal(size=(num_embeddings, embedding_dim))
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"Embedding has {num_embeddings} rows, so padding_idx cannot be {padding_idx}.")
            rows[padding_idx] = 0
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        self.weight = ag.Tensor(rows, dtype=dtype)

    @described(describe)
    def forward(self, x: Any) -> Any:
        symbols = self._as_symbols(x)
        rows = self.weight[symbols]
        if self.padding_idx is None:
            return rows
        return ag.where((symbols == self.padding_idx)[..., None], self.weight.data[self.padding_idx], rows)

    def _as_symbols(self, x: Any) -> Any:
        x = x.data if isinstance(x, ag.Tensor) else x
        x, count = x if hasattr(x, "astype") and not hasattr(x, "to_numpy") else np.asarray(x), len(self.weight)
        if x.dtype.kind not in "iuf":
            raise TypeError(f"Embedding takes whole numbers from 0 to {count - 1}, but was given {x.dtype}.")
        is_outside = (x < 0) | (x >= count)
        if ag.violated(is_outside | (x != np.floor(x)) if x.dtype.kind == "f" else is_outside):
            raise ValueError(
                f"Embedding takes whole numbers from 0 to {count - 1}, "
                f"but was given {x.dtype} values from {x.min()} to {x.max()}."
            )
        return x.astype(np.intp)

    def __repr__(self) -> str:
        return f"Embedding{self.weight.shape}"
