"""Backpropagation as the textbook derives it, in plain NumPy, with samples in columns.

    U(l) = W(l) Z(l−1) + b(l)       Z(l) = f(U(l))       Z(0) = Xᵀ
    Δ(L) = Y − Dᵀ                   or (Y − Dᵀ) ⊙ f′(U(L)) for an elementwise f with the squared error
    Δ(l) = (W(l+1)ᵀ Δ(l+1)) ⊙ f′(U(l))
    ∂E/∂W(l) = Δ(l) Z(l−1)ᵀ / N + λW(l)       ∂E/∂b(l) = Δ(l) 1 / N

Every function and derivative is written out again here on purpose. This file shares none with the engine,
so when the two agree, that means something.
"""

import inspect
import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import losses
from ..losses import targets
from ..mlp import MLP
from ..module import uncompiled

Array = NDArray[Any]
Function = Callable[[Any], Any]


def sigmoid(u: Any) -> Any:
    return np.exp(-np.logaddexp(0, -u))  # 1 / (1 + e⁻ᵘ), without overflow


def softmax(u: Any) -> Any:
    e = np.exp(u - u.max(axis=0))
    return e / e.sum(axis=0)


def normal_cdf(u: Any) -> Any:
    return (np.vectorize(math.erfc)(-u / math.sqrt(2)) / 2).astype(u.dtype)


def normal_pdf(u: Any) -> Any:
    return np.exp(-u * u / 2) / math.sqrt(2 * math.pi)


# Each activation f, with its derivative f′. Both are functions of u, the value before the activation.
ACTIVATIONS: dict[str, tuple[Function, Function]] = {
    "identity": (lambda u: u, np.ones_like),
    "sigmoid": (sigmoid, lambda u: sigmoid(u) * sigmoid(-u)),
    "tanh": (np.tanh, lambda u: 1 - np.tanh(u) ** 2),
    "relu": (lambda u: u * (u > 0), lambda u: u > 0),
    "leaky_relu": (lambda u: np.maximum(u, 0.01 * u), lambda u: np.where(u > 0, 1, 0.01).astype(u.dtype)),
    "elu": (lambda u: np.where(u > 0, u, np.expm1(np.minimum(u, 0))), lambda u: np.exp(np.minimum(u, 0))),
    "gelu": (lambda u: u * normal_cdf(u), lambda u: normal_cdf(u) + u * normal_pdf(u)),
    "silu": (lambda u: u * sigmoid(u), lambda u: sigmoid(u) * (1 + u * sigmoid(-u))),
    "softplus": (lambda u: np.logaddexp(0, u), sigmoid),
}

# The pairs of output and loss in which f′ cancels, each with the function that gives Y from U(L).
MATCHED: dict[tuple[str, Any], Function] = {
    ("identity", losses.squared_error): lambda u: u,
    ("sigmoid", losses.binary_cross_entropy): sigmoid,
    ("identity", losses.sigmoid_cross_entropy): sigmoid,
    ("softmax", losses.cross_entropy): softmax,
    ("identity", losses.softmax_cross_entropy): softmax,
}


class Recursion(NamedTuple):
    """One entry for each of `model.layers`. `u`, `z` and `delta` are (units, samples).

    A layer without a bias has None in `bias_grads`.
    """

    u: list[Array]
    z: list[Array]
    delta: list[Array]
    weight_grads: list[Array]
    bias_grads: list[Any]


def delta_recursion(model: MLP, x: Any, d: Any, loss: Callable[..., Any], l2: float = 0) -> Recursion:
    """The gradient of the mean loss plus ½ λ Σ w², by the δ-recursion. Rows of `x` and `d` are samples.

    On the tape, `u.grad` is `delta.T / N`.

    >>> model = MLP([1, 1])
    >>> model.layers[0].weight.data = [[2.0]]
    >>> result = delta_recursion(model, [[3.0]], [[1.0]], losses.squared_error)
    >>> result.delta, result.weight_grads
    ([array([[5.]])], [array([[15.]])])
    """
    model = uncompiled(model)
    x, d = checked_batch(model, x, d, loss, l2)
    hidden, output = _names(model, loss)
    weights = [layer.weight.detach().data for layer in model.layers]
    biases = [None if layer.bias is None else layer.bias.detach().data for layer in model.layers]
    last, n = len(weights) - 1, len(x)

    # Forward. z[0] is the input, so z[i] is what layer i is given.
    u, z = [], [x.T]
    for i, (w, b) in enumerate(zip(weights, biases)):
        name = output if i == last else hidden
        u.append(w @ z[i] if b is None else w @ z[i] + b[:, None])
        z.append(softmax(u[i]) if name == "softmax" else ACTIVATIONS[name][0](u[i]))

    # Backward: Δ at the output, then each Δ from the one above it.
    if (output, loss) in MATCHED:
        delta = [MATCHED[output, loss](u[last]) - d.T]
    else:
        delta = [(z[-1] - d.T) * ACTIVATIONS[output][1](u[last])]
    for i in reversed(range(last)):
        delta.insert(0, (weights[i + 1].T @ delta[0]) * ACTIVATIONS[hidden][1](u[i]))

    weight_grads = [delta[i] @ z[i].T / n + float(l2) * w for i, w in enumerate(weights)]
    bias_grads = [None if b is None else delta[i].sum(axis=1) / n for i, b in enumerate(biases)]
    return Recursion(u, z[1:], delta, weight_grads, bias_grads)


def _names(model: MLP, loss: Callable[..., Any]) -> tuple[str, str]:
    """The hidden and the output activation, if there are formulas for them."""
    hidden, output = model.activation if len(model.layers) > 1 else "identity", model.output
    if not isinstance(hidden, str) or hidden not in ACTIVATIONS:
        raise ValueError(
            f"The δ-recursion has no formula for the hidden activation {hidden!r}. Use one of: "
            f"{', '.join(ACTIVATIONS)}. ag.gradcheck checks any function."
        )
    elementwise = output in ACTIVATIONS and loss is losses.squared_error
    if not isinstance(output, str) or not (elementwise or (output, loss) in MATCHED):
        pairs = "; ".join(f"{name} with {matched.__name__}" for name, matched in MATCHED)
        raise ValueError(
            f"The δ-recursion has no formula for output {output!r} with {getattr(loss, '__name__', loss)}. It "
            f"knows {pairs}; and any elementwise output with squared_error. ag.gradcheck checks any function."
        )
    return hidden, output


def checked_batch(model: MLP, x: Any, d: Any, loss: Callable[..., Any], l2: float) -> tuple[Array, Array]:
    """`x` as (N, inputs) and `d` as (N, outputs), in the model's dtype. Labels become one-hot rows."""
    if not isinstance(model, MLP):
        raise TypeError(f"This needs an nn.MLP, not {type(model).__name__}. For any other model, use ag.cross_check.")
    if not callable(loss):
        raise TypeError(f"loss must be a function, such as nn.squared_error, not {loss!r}.")
    if not isinstance(l2, numbers.Real | np.ndarray) or np.ndim(l2):
        raise TypeError(f"l2 must be a number, as in l2=0.1, not {l2!r}.")
    if not 0 <= l2 < math.inf:
        raise ValueError(f"l2 must be 0 or more, not {l2}.")
    x, d = (a.detach().data if hasattr(a, "detach") else a for a in (x, d))
    x, d, dtype = targets.as_prediction(x), targets.as_target(d), model.layers[0].weight.dtype
    x = np.atleast_2d(x).astype(dtype)
    if x.ndim != 2:
        raise ValueError(f"x has shape {x.shape}, but must have one row a sample. Use x.reshape(len(x), -1).")
    for name, data in (("x", x), ("d", np.atleast_1d(d))):
        if not np.isfinite(data).all():
            row = np.argwhere(~np.isfinite(data))[0, 0]
            raise ValueError(f"Row {row} of {name} has NaN or infinity. Fill it in or drop it.")
    y = model(x).detach()
    _try_loss(loss, y, d)
    if d.size == len(x) != y.size:
        return x, targets.class_targets(y, d, -1).astype(dtype)
    return x, targets.same_shape(y, d).copy()


def _try_loss(loss: Callable[..., Any], y: Any, d: Any) -> None:
    """Only for its errors: it knows which targets it can take."""
    try:
        loss(y, d)
    except TypeError as error:
        advice = "The loss goes before your own function: check_backprop(model, x, d, nn.squared_error, backprop)."
        try:
            inspect.signature(loss).bind(y, d)
        except TypeError:
            name = getattr(loss, "__name__", "it")
            raise TypeError(f"loss must be a function of (y, d), but {name} takes other arguments. {advice}") from None
        except ValueError:  # It has no signature.
            pass
        error.add_note(f"This came from loss(y, d). {advice}")
        raise
