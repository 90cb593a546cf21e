"""Elements that `where` or indexing did not select contribute 0, even if they are NaN.

    where(x > 0, sqrt(x), 0)   at x = −4

The rule of `where` sends 0 to sqrt(x), and the rule of `sqrt` multiplies that by NaN. We cannot call every
0 × NaN zero, since sqrt(x)² at 0 would then silently give 0. So beside each gradient we pass back a mask
of the elements that were used, and elementwise ops apply it.
"""

from __future__ import annotations

from collections.abc import Container

import numpy as np

from . import backward, ops
from .tensor import Tensor
from .values import Abstract, Value

ALL = object()


def careful(
    wanted: Container[Tensor] | None, on_tape: bool, output: Tensor | None = None, first: Value = None
) -> backward.Pull:
    """A `pull_back` for one sweep, which keeps count of how often each element was used.

    `first` marks the elements of `output` that are used, if not all are.
    """
    uses: dict[Tensor, Value] = {} if output is None or first is None else {output: first}

    def pull(node: Tensor, g: Value) -> backward.Shares:
        op, used = node._op, _mask(uses.pop(node, ALL))
        assert op is not None
        shares = backward.pull_back(node, g, wanted, on_tape, used if op.elementwise else None)
        # A mask matters only to an op that can apply it or pass it on.
        heirs = {x for x, _ in shares if x._op is not None and (x._op.elementwise or x._op.routing)}
        if not heirs:
            return shares
        if (used is None and not op.selecting) or not (op.elementwise or op.routing):
            uses.update(dict.fromkeys(heirs, ALL))
            return shares
        value = node._value
        ones = np.ones(value.shape, value.dtype)[()] if used is None else used.astype(value.dtype)
        if op.routing:
            counts = backward.pull_back(node, ones, heirs)
        else:
            counts = [(x, backward.fitted(ones, x._value, op.name)) for x, _ in shares if x in heirs]
        for x, count in counts:
            so_far = uses.get(x)
            if so_far is not ALL:
                uses[x] = count if so_far is None else ops.Scattered.add(so_far, count)
        return shares

    return pull


def _mask(count: Value) -> Value:
    """Which elements were used, or None if all were."""
    if count is ALL:
        return None
    used = (count.dense() if type(count) is ops.Scattered else count) != 0
    return used if isinstance(used, Abstract) or not used.all() else None
