"""Pictures and explanations of a tape: tape → picture → DOT → file."""

from .drawing import Drawing, draw

__all__ = ["Drawing", "draw"]
