"""Automatic differentiation that you can see through."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import methods as _methods  # noqa: F401  (First: it starts the core's circle of imports.)
from . import ops
from .context import no_grad, scope
from .jit import JitError, jit, scan
from .ops import *  # noqa: F403
from .tape import Op, Record, primitive, tape
from .tensor import Tensor
from .transforms import elementwise_grad, grad, gradients, hessian, jacobian, jvp, value_and_grad, vjp
from .updates import update
from .values import violated

if TYPE_CHECKING:
    from .check import Finding, Report, cross_check, gradcheck, numerical_grad
    from .viz import Drawing, Explanation, draw, explain

__version__ = "0.1.0"
__all__ = [
    "Drawing",
    "Explanation",
    "Finding",
    "JitError",
    "Op",
    "Record",
    "Report",
    "Tensor",
    "cross_check",
    "draw",
    "elementwise_grad",
    "explain",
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
    "tape",
    "update",
    "value_and_grad",
    "violated",
    "vjp",
]  # fmt: skip
__all__ += ops.__all__

# Loaded on first use, so that importing the package stays quick.
_ROOMS = {
    "check": ("Finding", "Report", "cross_check", "gradcheck", "numerical_grad"),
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
