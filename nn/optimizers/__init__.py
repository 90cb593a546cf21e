"""Optimizers, with PyTorch's formulas and defaults.

`base` takes a step, `rules` has the formulas, `settings` checks their arguments, `states` saves and restores a run,
and `clipping` limits the gradients.
"""

from .base import Optimizer, ParamGroup
from .clipping import clip_grad_norm
from .rules import SGD, Adagrad, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "ParamGroup", "RMSprop", "clip_grad_norm"]
