"""The layers that models are built from. They have PyTorch's names, arguments and keys, and samples come first."""

from .basic import Linear, Seed, Sequential
from .dropout import Dropout

__all__ = ["Dropout", "Linear", "Seed", "Sequential"]
