"""Pooling: the largest number in each window, or the mean. Inputs are (samples, channels, *image).

Backwards, max pooling sends δ to the pixel that won, and average pooling spreads it evenly over the window. Both
steps are ops too, so there are derivatives of any order. The options are those of `windows_of`.
"""

import functools
from typing import Any

import numpy as np

from ...core import Shape, Value
from ..definition import Primitive, primitive
from ..values import possibly
from .windows import Lengths, Windows, each, samples_first, samples_last, windows_of


def _candidates(x: Value, windows: Windows) -> list[Value]:
    """What each tap sees, with −∞ in the padding."""
    padded = windows.pad(samples_last(x))
    if windows.padded != x.shape[2:]:
        padded = padded + np.where(windows.is_image(), 0, -np.inf).astype(x.dtype)
    return [padded[tap] for tap in windows.taps]


def _winners(x: Value, top: Value, windows: Windows) -> list[Value]:
    """For each tap, the windows in which it has the maximum, `top`. Of equals the first wins, as in PyTorch."""
    top, is_image = samples_last(top), windows.is_image()
    has_nan = possibly(np.isnan(top))
    undecided: Any = np.True_
    winners: list[Value] = []
    for tap, seen in zip(windows.taps, _candidates(x, windows)):
        wins = (seen == top) | np.isnan(seen) if has_nan else seen == top
        if windows.padded != x.shape[2:]:
            wins = wins & is_image[tap]
        winners.append(wins & undecided if winners else wins)
        undecided = undecided & ~wins if len(winners) > 1 else ~wins
    return winners


def _max_pool(x: Value, **options: Any) -> Value:
    """The largest number in each window."""
    first, *others = _candidates(x, windows_of(x.shape[2:], **options))
    return samples_first(functools.reduce(np.maximum, others, first) if others else first.copy())


def _to_winners(g: Value, x: Value, top: Value, **options: Any) -> Value:
    """An image like x, with each window's g at its maximum, and 0 elsewhere."""
    windows, g = windows_of(x.shape[2:], **options), samples_last(g)
    is_finite = not possibly(~np.isfinite(g))  # A product is quicker than a choice, but 0 × ∞ is not 0.
    parts = [g * wins if is_finite else np.where(wins, g, 0) for wins in _winners(x, top, windows)]
    return samples_first(windows.add_up(parts))


def _from_winners(h: Value, x: Value, top: Value, **options: Any) -> Value:
    """In each window, the element of h at the place where x is largest."""
    windows = windows_of(x.shape[2:], **options)
    parts = zip(_winners(x, top, windows), windows.read(samples_last(h)))
    return samples_first(functools.reduce(np.add, [np.where(wins, seen, 0) for wins, seen in parts]))


max_pool = primitive(
    _max_pool,
    lambda g, out, x, **options: to_winners(g, x, out, **options),
    name="max_pool",
    selecting=True,
)
to_winners: Primitive = primitive(
    _to_winners,
    lambda h, out, g, x, top, **options: from_winners(h, x, top, **options),
    None,
    None,
    name="max_unpool",
    notation="{0} at argmax({1})",
)
from_winners: Primitive = primitive(
    _from_winners,
    lambda g, out, h, x, top, **options: to_winners(g, x, top, **options),
    None,
    None,
    name="take_at_max",
    notation="{0}[argmax({1})]",
)


def _divisor(x: Value, exclude_padding: bool, divisor: int | None, options: dict[str, Any]) -> Any:
    """How many pixels each window averages. Where one hangs over the padding's edge, that part never counts."""
    size, windows = x.shape[2:], windows_of(x.shape[2:], **options)
    if divisor is not None or windows.padded == size:
        return divisor or len(windows.taps)
    counted = windows.is_image() if exclude_padding else _within_padding(size, windows, options.get("padding", 0))
    return np.sum([counted[tap] for tap in windows.taps], 0, x.dtype)[0, ..., 0]


def _within_padding(size: Shape, windows: Windows, padding: Lengths) -> Value:
    mask = np.zeros((1, *windows.padded, 1), bool)
    mask[:, *(slice(n + 2 * margin) for n, margin in zip(size, each(padding, len(size))))] = True
    return mask


def _avg_pool(x: Value, exclude_padding: bool = False, divisor: int | None = None, **options: Any) -> Value:
    """The mean of each window, or its sum over `divisor`."""
    total = functools.reduce(np.add, windows_of(x.shape[2:], **options).read(samples_last(x)))
    mean: Value = samples_first(total) / _divisor(x, exclude_padding, divisor, options)
    return mean


def _avg_pool_rule(
    g: Value, out: Value, x: Value, exclude_padding: bool = False, divisor: int | None = None, **options: Any
) -> Value:
    share: Value = g / _divisor(x, exclude_padding, divisor, options)
    return spread(share, size=list(x.shape[2:]), **options)


def _spread(g: Value, size: list[int], **options: Any) -> Value:
    """Each window's g, added to all of its pixels in an image of this size."""
    windows = windows_of(tuple(size), **options)
    return samples_first(windows.add_up([samples_last(g)] * len(windows.taps)))


avg_pool: Primitive = primitive(_avg_pool, _avg_pool_rule, name="avg_pool")
spread: Primitive = primitive(
    _spread, lambda h, out, g, size, **options: avg_pool(h, divisor=1, **options), name="upsample"
)
