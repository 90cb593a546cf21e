"""Neural networks on top of `autograd_mini`: modules, losses, optimizers, training and the δ-recursion."""

import importlib
from typing import TYPE_CHECKING, Any

# Tells the engine that this is library code: it never rebinds its globals, and its ops never write into their
# arguments. The attributes listed change no number, so `jit` need not watch them.
__jit_stable__ = ("_scope", "_first_keys", "parameter_sources")

from .layers import Dropout, Linear, Sequential
from .losses import (
    accuracy,
    binary_cross_entropy,
    cosine_loss,
    cosine_similarity,
    cross_entropy,
    l2_penalty,
    sigmoid_cross_entropy,
    softmax_cross_entropy,
    squared_error,
)
from .mlp import MLP
from .module import Module
from .optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop, clip_grad_norm

if TYPE_CHECKING:
    from .layers.attention import MultiheadAttention
    from .layers.convolution import AvgPool2d, Conv1d, Conv2d, Flatten, MaxPool2d
    from .layers.embedding import Embedding
    from .layers.normalisation import BatchNorm1d, BatchNorm2d, LayerNorm
    from .layers.recurrent import GRU, LSTM, RNN
    from .saving import load, save
    from .teaching.checking import check_backprop
    from .teaching.delta import delta_recursion
    from .teaching.diagram import draw_network
    from .teaching.exercises.setting import Exercise, exercise
    from .teaching.flow import GradientFlow, gradient_flow
    from .training.history import History
    from .training.loop import fit

__all__ = [
    "GRU", "LSTM", "MLP", "RNN", "SGD", "Adagrad", "Adam", "AdamW", "AvgPool2d", "BatchNorm1d", "BatchNorm2d", "Conv1d",
    "Conv2d", "Dropout", "Embedding", "Exercise", "Flatten", "GradientFlow", "History", "LayerNorm", "Linear",
    "MaxPool2d", "Module", "MultiheadAttention", "Optimizer", "RMSprop", "Sequential", "accuracy",
    "binary_cross_entropy", "check_backprop", "clip_grad_norm", "cosine_loss", "cosine_similarity", "cross_entropy",
    "delta_recursion", "draw_network", "exercise", "fit", "gradient_flow", "l2_penalty", "load", "save",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "squared_error",
]  # fmt: skip

# Loaded on first use, so that importing the package stays quick.
_FILES = {
    "layers.attention": ("MultiheadAttention",),
    "layers.convolution": ("AvgPool2d", "Conv1d", "Conv2d", "Flatten", "MaxPool2d"),
    "layers.embedding": ("Embedding",),
    "layers.normalisation": ("BatchNorm1d", "BatchNorm2d", "LayerNorm"),
    "layers.recurrent": ("GRU", "LSTM", "RNN"),
    "teaching.checking": ("check_backprop",),
    "teaching.delta": ("delta_recursion",),
    "teaching.diagram": ("draw_network",),
    "teaching.exercises.setting": ("Exercise", "exercise"),
    "teaching.flow": ("GradientFlow", "gradient_flow"),
    "training.history": ("History",),
    "saving": ("load", "save"),
    "training.loop": ("fit",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for file, names in _FILES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f".{file}", __name__), name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
