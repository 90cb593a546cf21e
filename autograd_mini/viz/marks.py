"""Say where NaN, infinity and zero gradients start, and not wherever they spread to."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping

import numpy as np

from ..core import Node, Value
from .picture import Picture, Wire

MOST_MARKS = 3


def mark(picture: Picture, carried: Mapping[Wire, Mapping[Node, Value]], bypassed: Container[int]) -> None:
    """`carried` has the values that go along each wire. The `bypassed` cards pass no gradient to their inputs."""
    given = defaultdict[int, set[str]](set)
    for wire, values in carried.items():
        given[wire.target] |= _faults(values.values())
    for card in picture.cards:
        results = [] if card.value is None else [card.value, *(value for _, value in card.exits)]
        if "NaN" not in given[card.number] and (new := _faults(results) - given[card.number]):
            card.marks.append(f"{min(new)} starts here")
    for wire in picture.wires:
        source, target = picture.cards[wire.source], picture.cards[wire.target]
        if wire.source in bypassed or wire.share is None or not np.size(wire.share):
            continue
        if not wire.by_result or not np.isfinite(target.gradient).all():  # The trouble may have come from further on.
            continue
        if not np.isfinite(wire.share).all() and not given[wire.target]:
            text = f"{source.gradient_name} gets {min(_faults([wire.share]))} here"
        elif np.any(target.gradient) and not np.any(wire.share):
            wire.blocked, text = True, f"passes 0 to {source.name}"
        else:
            continue
        if text not in target.backward_marks and len(target.backward_marks) < MOST_MARKS:
            target.backward_marks.append(text)


def _faults(arrays: Iterable[Value]) -> set[str]:
    return {"NaN" if np.isnan(array).any() else "∞" for array in arrays if not np.isfinite(array).all()}
