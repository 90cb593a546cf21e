"""The wrong numbers that a student is likely to get at one step, each with its reason."""

from collections.abc import Callable, Iterator

import numpy as np

from ...core import Value
from ..picture import Picture
from ..steps import Step, gradient_of

type Mistakes = Iterator[tuple[Value, str]]
type Function = Callable[[Value], Value]

# Functions whose derivative is written with their own result, which makes it easy to put the wrong value in.
SLOPE_FROM_RESULT: list[tuple[Function, Function]] = [
    (lambda u: 1 / (1 + np.exp(-u)), lambda z: z * (1 - z)),
    (np.tanh, lambda z: 1 - z**2),
    (np.exp, lambda z: z),
]


def likely_mistakes(step: Step, before: Value | None, picture: Picture) -> list[tuple[Value, str]]:
    """Wrong totals, likeliest first. One that gives the right number, or that of a likelier one, is left out."""
    kept: list[tuple[Value, str]] = []
    with np.errstate(all="ignore"):
        for wrong, reason in _wrong_totals(step, before, picture):
            if np.shape(wrong) != np.shape(step.total) or not np.isfinite(wrong).all():
                continue
            if not any(_same(wrong, other) for other in (step.total, *(total for total, _ in kept))):
                kept.append((np.asarray(wrong), reason))
    return kept


def _same(a: Value, b: Value) -> bool:
    return np.shape(a) == np.shape(b) and bool(np.allclose(a, b, rtol=1e-4, atol=0))


def _wrong_totals(step: Step, before: Value | None, picture: Picture) -> Mistakes:
    name = step.tensor
    if before is not None:
        yield step.share, f"That is this share alone. {name} has more than one use, so add what it had so far."
        yield before, f"That is what {name} had so far. Add the share from {step.via}."
    for share, reason in _wrong_shares(step, picture):
        if np.shape(share) == np.shape(step.share):
            yield share if before is None else before + share, reason
    yield -step.total, "The size is right, but the sign is wrong."
    if before is not None:
        yield before * step.share, "That is the product of the shares. Multiply along a path, but add the paths."
    yield np.transpose(step.total), f"That is the transpose. A gradient is laid out as {name} is."
    yield picture.cards[picture.wires[step.wire].source].value, f"That is the value of {name}, and not its gradient."


def _wrong_shares(step: Step, picture: Picture) -> Mistakes:
    wire = picture.wires[step.wire]
    source, target = picture.cards[wire.source], picture.cards[wire.target]
    name, via, g, incoming = step.tensor, step.via, target.gradient, gradient_of(target, picture).text
    # A picture has no ops. A function is known by giving both this result and this share.
    matches = [
        (function, slope)
        for function, slope in SLOPE_FROM_RESULT
        if _same(function(source.value), target.value) and _same(g * slope(target.value), step.share)
    ]
    local = matches[0][1](target.value) if matches and step.local is None else step.local
    if local is not None:
        yield np.asarray(local), f"That has the local derivative alone. Multiply it by the incoming {incoming}."
    yield g, f"That passes {incoming} on unchanged. Multiply it by the local derivative of {via} by {name}."
    yield -step.share, f"The share from {via} has the right size, but the wrong sign."
    for function, slope in matches:
        yield g * slope(source.value), f"That puts {name} into the derivative, where it needs the result {via}."
        yield g * slope(function(target.value)), f"That is the slope at {via}. It must be taken at the input {name}."
    for use in picture.wires:
        other = picture.cards[use.source]
        if use.target != wire.target or other is source or other.value is None:
            continue
        if use.share is not None:
            yield use.share, f"That has the derivative of {via} by {other.name}. Take it by {name}."
        yield from _untransposed(step.share, g, other.value, other.name)
        if step.local is not None and _same(np.asarray(step.local), other.value):
            yield g * source.value, f"That multiplies by {name} itself. The local derivative is {other.name}."
    if local is not None:
        yield g + local, f"That adds {incoming} and the local derivative. Along a path, multiply them."
        yield g * target.value, f"That multiplies by the value of {via}, and not by its derivative."
        yield target.value * local, f"That starts from the value of {via}. Start from its gradient, {incoming}."


def _untransposed(share: Value, g: Value, matrix: Value, name: str) -> Mistakes:
    """Only a square matrix can be used the wrong way round without a clash of shapes."""
    if np.ndim(g) not in (1, 2) or np.shape(matrix) != (np.shape(g)[-1],) * 2:
        return
    for right in (matrix, matrix.T):
        if _same(g @ right, share):
            yield g @ right.T, f"That uses {name} the wrong way round. Going back, it is transposed."
