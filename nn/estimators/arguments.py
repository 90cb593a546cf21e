"""scikit-learn's arguments, with its defaults, and the values that each may take."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

type Sizes = int | Sequence[int]
type Rule = tuple[Callable[[Any], bool], str]

ACTIVATIONS = {"identity": "identity", "logistic": "sigmoid", "tanh": "tanh", "relu": "relu"}  # theirs, and ours


@dataclass(eq=False, repr=False, kw_only=True)
class Arguments(BaseEstimator):
    """The first two may also be given by position, so each estimator declares them again."""

    hidden_layer_sizes: Sizes = (100,)
    activation: str = "relu"
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000


def hidden_sizes(sizes: Any) -> list[Any]:
    return list(sizes) if hasattr(sizes, "__len__") else [sizes]


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _one_of(*names: str) -> Rule:
    return lambda value: isinstance(value, str) and value in names, f"one of {', '.join(map(repr, names))}"


def _number(is_good: Callable[[Any], bool], words: str) -> Rule:
    return lambda value: isinstance(value, Real) and math.isfinite(value) and is_good(value), f"a number {words}"


COUNT: Rule = _is_count, "a whole number, 1 or more"
SWITCH: Rule = lambda value: isinstance(value, bool | np.bool_), "True or False"
RULES: dict[str, Rule] = {
    "loss": _one_of("squared_error", "poisson"),
    "hidden_layer_sizes": (lambda v: all(map(_is_count, hidden_sizes(v))), "whole numbers above 0, such as (64, 32)"),
    "activation": _one_of(*ACTIVATIONS),
    "solver": _one_of("adam", "sgd", "lbfgs"),
    "learning_rate": _one_of("constant", "invscaling", "adaptive"),
    "batch_size": (lambda v: v == "auto" if isinstance(v, str) else _is_count(v), f"'auto' or {COUNT[1]}"),
    "momentum": _number(lambda v: 0 <= v <= 1, "from 0 to 1"),
    "n_iter_no_change": (lambda v: _is_count(v) or (isinstance(v, float) and v == math.inf), f"np.inf or {COUNT[1]}"),
    "verbose": (lambda v: isinstance(v, int | np.integer | np.bool_) and int(v) >= 0, "True, False or a count"),
    "random_state": (
        lambda v: isinstance(v, np.random.RandomState | None) or (isinstance(v, Integral) and 0 <= int(v) < 2**32),
        "None, a whole number from 0 to 2**32 - 1, or a np.random.RandomState",
    ),
    **dict.fromkeys(["alpha", "power_t", "tol"], _number(lambda v: v >= 0, "that is 0 or more")),
    **dict.fromkeys(["learning_rate_init", "epsilon"], _number(lambda v: v > 0, "above 0")),
    **dict.fromkeys(["validation_fraction", "beta_1", "beta_2"], _number(lambda v: 0 <= v < 1, "from 0 to below 1")),
    **dict.fromkeys(["max_iter", "max_fun"], COUNT),
    **dict.fromkeys(["shuffle", "warm_start", "nesterovs_momentum", "early_stopping"], SWITCH),
}


def check(estimator: Arguments) -> None:
    for name, (is_good, wanted) in RULES.items():
        if hasattr(estimator, name) and not is_good(value := getattr(estimator, name)):
            raise ValueError(f"{type(estimator).__name__} cannot use {name}={value!r}. It must be {wanted}.")
