"""The ops, one file a family."""

from .activations import log_softmax, relu, sigmoid, softmax, softplus, tanh
from .arithmetic import abs, add, divide, exp, log, multiply, negative, positive, power, sqrt, subtract
from .indexing import Scattered as Scattered
from .indexing import getitem
from .linalg import dot, linear, matmul
from .reductions import Axis as Axis
from .reductions import max, mean, sum
from .saturation import is_probability, is_saturated
from .selection import maximum, minimum, where
from .shapes import asarray, astype, broadcast_to, concatenate, reshape, stack, transpose

__all__ = [
    "abs", "add", "asarray", "astype", "broadcast_to", "concatenate", "divide", "dot", "exp", "getitem",
    "is_probability", "is_saturated", "linear", "log", "log_softmax", "matmul", "max", "maximum", "mean",
    "minimum", "multiply", "negative", "positive", "power", "relu", "reshape", "sigmoid", "softmax",
    "softplus", "sqrt", "stack", "subtract", "sum", "tanh", "transpose", "where",
]  # fmt: skip
