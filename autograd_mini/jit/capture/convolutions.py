"""Keep a convolution whole in the program, so that one kernel can do it without copying the windows out."""

import functools
from contextvars import ContextVar
from typing import Any

import numpy as np

from ...core import Op, Options, run_forward, runner
from ...ops.primitives.convolution import conv, conv_transpose, conv_weight, conv_with_bias
from ...tensor.context import setting
from ..program import Named
from .tracer import Recorder, Tracer

PRODUCTS = frozenset({conv, conv_with_bias, conv_transpose, conv_weight})
MOST_CHANNELS = 64  # With more in a group, one blocked product pays for the copy of the windows.
FEWEST_SAMPLES = 8  # With a stride, only the samples lie side by side, and they must fill a vector.

keeps_whole = ContextVar("keeps_whole", default=True)  # A device has no such kernel, but it has products.


def whole(trace: Recorder, op: Op, inputs: list[Any], options: Options) -> Any:
    """The op's result or, if its forward function should be traced as any other is, None."""
    a, b, *bias = inputs
    if not keeps_whole.get():
        return None
    if a.dtype != b.dtype or a.dtype not in (np.float32, np.float64) or not a.size or not b.size:
        return None
    if a.shape[0] < FEWEST_SAMPLES and np.max(options.get("stride", 1)) > 1:
        return None
    op = conv if bias else op
    forward = functools.partial(op.forward, **options)
    with setting(runner, run_forward):
        value = forward(a.value, b.value)
    if (value if op is conv_weight else b).shape[0] > MOST_CHANNELS * options.get("groups", 1):
        return None
    how = Named(op.name, forward, repr(options))
    u: Any = Tracer(trace, trace.program.add("convolve", (a.node, b.node), value.shape, value.dtype, how), value)
    return u + bias[0].reshape(-1, *[1] * (u.ndim - 2)) if bias else u
