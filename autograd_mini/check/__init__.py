"""Checks of gradients: against finite differences, and against a derivation by hand."""

from .differences import numerical_grad
from .gradcheck import gradcheck
from .report import Finding, Report

__all__ = ["Finding", "Report", "gradcheck", "numerical_grad"]
