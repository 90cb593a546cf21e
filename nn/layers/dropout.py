"""Dropout, with masks that compiled code draws as eager code does."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

import autograd_mini as ag

from ..module import Module
from .basic import Seed


class Dropout(Module):
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 − p).

    A mask is a hash of the seed, the number of the call and the element's place. That is plain arithmetic,
    so compiled code draws the very masks that eager code does. A copy of a model draws the same masks as the
    original, but no two layers of one model do.
    """

    def __init__(self, p: float = 0.5, *, seed: Seed = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"The dropout probability must be between 0 and 1, not {p}.")
        self.p = p
        self._seed = int(np.random.default_rng(seed).integers(2**31))
        self._count = ag.Tensor(self._seed, requires_grad=False)
        self._stream = ag.Tensor(0, requires_grad=False)  # It tells layers with one seed apart.
        self._copies = 0

    def _join(self, modules: list[Module]) -> None:
        alike = [module for module in modules if isinstance(module, Dropout) and module._seed == self._seed]
        if len(alike) > 1:
            self._stream.data = alike.index(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Dropout:
        """Several copies of this layer by itself are meant to be used side by side, so they differ."""
        is_alone, twin = not memo, copy.copy(self)
        memo[id(self)] = twin
        vars(twin).update(copy.deepcopy(vars(self), memo))
        if is_alone:
            twin._stream.data += self._copies
            self._copies += 1
        return twin

    def _children(self) -> Iterator[tuple[str, Any]]:
        return iter(())  # The count is not a weight, and PyTorch has no key for it.

    def forward(self, x: Any) -> Any:
        x = ag.asarray(x)
        if not self.training or self.p == 0:
            return x
        self._count.data += 1
        key = _scrambled(
            (self._count.data + 0x632BE5AB * self._stream.data).astype(np.int64).astype(np.uint32).reshape(1)
        )
        places = np.arange(x.size, dtype=np.uint32) * np.uint32(0x9E3779B9)
        kept = (_scrambled(places + key) >> 1).reshape(x.shape) >= np.uint32(self.p * 2**31)
        scale = 1 / (1 - self.p) if self.p < 1 else 0.0
        return x * (kept.astype(np.result_type(x.dtype, np.float32)) * scale)

    def __repr__(self) -> str:
        return f"Dropout({self.p})"


def _scrambled(h: Any) -> Any:
    """Mix 32 bits so that each affects all the others. The constants are MurmurHash3's."""
    h = (h ^ (h >> 16)) * np.uint32(0x85EBCA6B)
    h = (h ^ (h >> 13)) * np.uint32(0xC2B2AE35)
    return h ^ (h >> 16)
