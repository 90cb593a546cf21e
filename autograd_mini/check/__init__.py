"""Checks of gradients: against finite differences, and against a derivation by hand."""

from .crosscheck import cross_check
from .differences import numerical_grad
from .report import Edit, Finding, Report
from .tapecheck import gradcheck

__all__ = ["Edit", "Finding", "Report", "cross_check", "gradcheck", "numerical_grad"]
