"""Ops with several results, such as a decomposition.

A node holds one array. So the results lie side by side in one, and a small op cuts each of them out. The backward
pass adds up their gradients as it does for any value that is used twice, and then calls the rule once.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import Shape, Value
from .definition import primitive
from .primitives.selection import where
from .values import Abstract, Condition, is_recorded, possibly


@dataclass(frozen=True)
class Part:
    """Where one result lies on the last axis of the packed array. The axes before that are the stack."""

    label: str
    start: int
    shape: Shape

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    def __str__(self) -> str:
        return self.label


def _cut(packed: Value, part: Part) -> Value:
    return packed[..., part.start : part.stop].reshape(packed.shape[:-1] + part.shape)


def _cut_rule(g: Value, out: Value, packed: Value, part: Part) -> Value:
    stack = packed.shape[:-1]
    before, after = (np.zeros((*stack, n), g.dtype) for n in (part.start, packed.shape[-1] - part.stop))
    return np.concatenate([before, g.reshape((*stack, part.stop - part.start)), after], -1)


_result = primitive(_cut, _cut_rule, name="result", notation="{part} of {0}")


def several(
    forward: Callable[..., Sequence[Value]],
    rule: Callable[..., Value],
    shapes: Callable[..., dict[str, Shape]],
    name: str,
) -> Callable[..., list[Value]]:
    """Make an op that takes a matrix, or a stack of them, and gives a list of results.

    - `forward(a, **options)` gives the results.
    - `rule(gs, outs, a, **options)` gives ∂E/∂a. The gradient of a result that was not used is zeros.
    - `shapes(m, n, **options)` names the results, and gives their shapes for one m × n matrix.
    """

    def unpacked(packed: Value, a: Value, options: dict[str, Any], cut: Callable[..., Value]) -> list[Value]:
        results, start = [], 0
        for label, shape in shapes(*a.shape[-2:], **options).items():
            results.append(cut(packed, part=Part(label, start, shape)))
            start += math.prod(shape)
        return results

    def packing(a: Value, **options: Any) -> Value:
        if isinstance(a, Abstract):  # To `jit` this is one of NumPy's functions. Else it would call one per result.
            return a.__array_function__(packing, (), (a,), options)
        stack = a.shape[:-2]
        rows = [x.reshape((*stack, math.prod(x.shape[len(stack) :]))) for x in forward(a, **options)]
        return np.concatenate(rows, -1)

    def packed_rule(g: Value, out: Value, a: Value, **options: Any) -> Value:
        cut = _cut if type(g) is np.ndarray is type(out) else _result
        return rule(unpacked(g, a, options, cut), unpacked(out, a, options, cut), a, **options)

    packing.__name__ = name
    op = primitive(packing, packed_rule, name=name)
    return lambda a, **options: unpacked(op(a, **options), a, options, _result)


def matters(g: Value) -> bool:
    """Whether a rule must work on this gradient. Zeros can be skipped, unless they will be differentiated."""
    return is_recorded(g) or possibly(g != 0)


_no_derivative = primitive(
    lambda x, at: x,
    lambda g, out, x, at: g * where(at, np.nan, 1.0).astype(g.dtype),
    None,
    name="not_unique",
    notation="{0}",
    elementwise=True,
    hint=(
        "A decomposition has no derivative here. This is so for the vectors of repeated eigenvalues or of repeated or "
        "zero singular values (second derivatives use them too), for the spare vectors of full_matrices=True or "
        "mode='complete', for qr of dependent columns, and for an rcond that cuts off values that are not 0. Index "
        "only the vectors that you need, use the values alone, or use solve, cholesky or pinv."
    ),
)


def no_derivative(x: Value, at: Condition) -> Value:
    """x, but a backward pass is refused if it uses an element for which `at` is true.

    It is not enough to look for a gradient that is not 0. The matrix logarithm V log(Λ) Vᵀ at the identity sends
    zeros to V, and still depends on how V turns. So the slope is NaN, which only an unused element is forgiven.
    """
    return _no_derivative(x, at) if is_recorded(x) and possibly(at) else x
