"""Automatic differentiation that you can see through."""

import sys
from typing import TYPE_CHECKING

from . import ops, special, stats
from .jit import JitError, scan
from .notation.lettering import set_letters
from .notation.spelling import spell_out_on
from .ops import *  # noqa: F403
from .ops.definition import Primitive as Op
from .ops.definition import primitive
from .ops.flattening import flatten
from .ops.values import violated
from .safety import memory
from .shortcuts.allocator import make_malloc_reuse_large_blocks
from .tensor import Record, Tensor, no_grad, scope, tape, update
from .transforms import elementwise_grad, grad, gradients, hessian, jacobian, jvp, value_and_grad, vjp
lazy from .check import (
    Edit,
    Finding,
    Report,
    check_function,
    check_layer,
    check_script,
    check_step,
    cross_check,
    gradcheck,
    numerical_grad,
)
lazy from .viz import Drawing, Explanation, draw, explain

if TYPE_CHECKING:
    from .jit import CallablePackage

    jit: CallablePackage

make_malloc_reuse_large_blocks()
spell_out_on(sys.stdout)
spell_out_on(sys.stderr)
sys.modules[f"{__name__}.memory"] = memory  # The budget's public name is `autograd_mini.memory.BUDGET`.

__version__ = "0.1.0"
__all__ = [
    "Drawing",
    "Edit",
    "Explanation",
    "Finding",
    "JitError",
    "Op",
    "Record",
    "Report",
    "Tensor",
    "check_function",
    "check_layer",
    "check_script",
    "check_step",
    "cross_check",
    "draw",
    "elementwise_grad",
    "explain",
    "flatten",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "no_grad",
    "numerical_grad",
    "primitive",
    "scan",
    "scope",
    "set_letters",
    "special",
    "stats",
    "tape",
    "update",
    "value_and_grad",
    "violated",
    "vjp",
]  # fmt: skip
__all__ += ops.__all__


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
