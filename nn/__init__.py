"""Neural networks on top of `autograd_mini`: modules, losses, optimizers, training and the δ-recursion."""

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
lazy from . import estimators as estimators  # It needs scikit-learn, so `from nn import *` leaves it out.
lazy from .layers.attention import MultiheadAttention
lazy from .layers.convolution import AvgPool2d, Conv1d, Conv2d, Flatten, MaxPool2d
lazy from .layers.embedding import Embedding
lazy from .layers.normalisation import BatchNorm1d, BatchNorm2d, LayerNorm
lazy from .layers.recurrent import GRU, LSTM, RNN
lazy from .saving import load, save
lazy from .teaching.checking import check_backprop
lazy from .teaching.delta import delta_recursion
lazy from .teaching.diagram import draw_network
lazy from .teaching.exercises.setting import Exercise, exercise
lazy from .teaching.flow import GradientFlow, gradient_flow
lazy from .training.history import History
lazy from .training.loop import fit

__all__ = [
    "GRU", "LSTM", "MLP", "RNN", "SGD", "Adagrad", "Adam", "AdamW", "AvgPool2d", "BatchNorm1d", "BatchNorm2d", "Conv1d",
    "Conv2d", "Dropout", "Embedding", "Exercise", "Flatten", "GradientFlow", "History", "LayerNorm", "Linear",
    "MaxPool2d", "Module", "MultiheadAttention", "Optimizer", "RMSprop", "Sequential", "accuracy",
    "binary_cross_entropy", "check_backprop", "clip_grad_norm", "cosine_loss", "cosine_similarity", "cross_entropy",
    "delta_recursion", "draw_network", "exercise", "fit", "gradient_flow", "l2_penalty", "load", "save",
    "sigmoid_cross_entropy", "softmax_cross_entropy", "squared_error",
]  # fmt: skip


def __dir__() -> list[str]:
    return __all__
