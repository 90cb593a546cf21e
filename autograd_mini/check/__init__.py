"""Checks of gradients: against finite differences, and against a derivation by hand."""

from .code.calls import check_function, check_layer, check_script, check_step
from .crosscheck import cross_check
from .differences import numerical_grad
from .report import Edit, Finding, Report
from .tapecheck import gradcheck

__all__ = [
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
]
