"""Ops that choose, element by element, between their inputs."""

from __future__ import annotations

import numpy as np

from ..dispatch import implements
from ..tape import primitive
from ..values import Value


def _where(condition: Value, a: Value, b: Value) -> Value:
    chosen: Value = np.where(condition, a, b)
    return chosen[()]


where = primitive(
    _where,
    None,
    lambda g, out, condition, a, b: _where(condition != 0, g, 0.0),
    lambda g, out, condition, a, b: _where(condition != 0, 0.0, g),
    name="where",
    elementwise=True,
    selecting=True,
)


def _winner_takes(g: Value, wins: Value, ties: Value) -> Value:
    return _where(wins, g, _where(ties, g / 2, 0.0))


maximum = primitive(
    np.maximum,
    lambda g, out, a, b: _winner_takes(g, a > b, a == b),
    lambda g, out, a, b: _winner_takes(g, b > a, a == b),
    elementwise=True,
    selecting=True,
    formula=(lambda g, out, a, b: g * (a > b), lambda g, out, a, b: g * (b > a)),
)
minimum = primitive(
    np.minimum,
    lambda g, out, a, b: _winner_takes(g, a < b, a == b),
    lambda g, out, a, b: _winner_takes(g, b < a, a == b),
    elementwise=True,
    selecting=True,
    formula=(lambda g, out, a, b: g * (a < b), lambda g, out, a, b: g * (b < a)),
)

for _op in (where, maximum, minimum):
    implements(getattr(np, _op.name))(_op)
