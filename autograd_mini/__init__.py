"""Automatic differentiation that you can see through."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from .check import (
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
    from .jit import CallablePackage
    from .viz import Drawing, Explanation, draw, explain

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

# Loaded on first use, so that importing the package stays quick.
_ROOMS = {
    "check": (
        "Edit",
        "Finding",
        "Report",
        "check_function",
        "check_layer",
        "check_script",
        "check_step",
        "cross_check",
        "gradcheck",
        "numerical_grad",
    ),
    "viz": ("Drawing", "Explanation", "draw", "explain"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for room, names in _ROOMS.items():
            if name in names:
                return getattr(importlib.import_module(f".{room}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
