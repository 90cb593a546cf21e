"""The arguments of an optimizer, and of its parameter groups: each is honoured, or refused by name."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import autograd_mini as ag

SWITCHES = ("nesterov", "centered")
NOTES = ("name", "initial_lr")  # A group may carry these for its user's schedule. No optimizer reads them.
# PyTorch's other arguments, with the values at which they ask for nothing that we lack.
HARMLESS: dict[str, tuple[object, ...]] = {
    "dampening": (0,),
    "amsgrad": (False,),
    "maximize": (False,),
    "capturable": (False,),
    "differentiable": (False,),
    "foreach": (None, False, True),
    "fused": (None, False, True),
}


def checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a rule, as Python's own numbers. It raises if one is out of range."""
    good = {name: _checked(name, value) for name, value in settings.items()}
    if good.get("nesterov") and not good["momentum"]:
        raise ValueError("nesterov=True needs a momentum above 0, such as momentum=0.9.")
    return good


def _checked(name: str, value: Any) -> Any:
    if name in SWITCHES:
        if value not in (False, True):
            raise ValueError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    if name == "betas":
        if np.shape(value) != (2,):
            raise ValueError(f"betas must be a pair, such as (0.9, 0.999), not {value!r}.")
        return _number("betas[0]", value[0], below=1), _number("betas[1]", value[1], below=1)
    return _number(name, value, below=1 if name == "alpha" else np.inf)


def _number(name: str, value: float, below: float) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and less than {below}, not {value}.")
    return float(value)


def check_rate(lr: float) -> None:
    if ag.violated(~(np.greater_equal(lr, 0) & np.isfinite(lr))):
        raise ValueError(f"The learning rate must be a finite number, 0 or more, not {lr}.")


def refuse_others(optimizer: object, others: Mapping[str, object], known: Iterable[str]) -> None:
    for name, value in others.items():
        if value not in HARMLESS.get(name, ()):
            raise TypeError(
                f"{type(optimizer).__name__} cannot honour {name}={value!r}. Its settings are: "
                f"{', '.join(['lr', *known])}."
            )


def as_groups(params: Any) -> list[dict[str, Any]]:
    """A list of tensors, or of dicts, as a list of dicts. In each, "params" is a list of leaves with no repeats."""
    if isinstance(params, ag.Tensor) or not isinstance(params, Iterable):
        raise TypeError("An optimizer takes a list of tensors: pass model.parameters(), or [w].")
    given = list(params)
    are_dicts = [isinstance(x, Mapping) for x in given]
    if any(are_dicts) and not all(are_dicts):
        raise TypeError('Give a list of tensors or a list of groups, not a mix. A group is {"params": [w], "lr": 0.1}.')
    groups = [dict(group) for group in given] if any(are_dicts) else [{"params": given}]
    first: dict[ag.Tensor, int] = {}
    for i, group in enumerate(groups):
        if not isinstance(own := group.get("params"), ag.Tensor | Iterable):
            raise TypeError(f'Parameter group {i} needs its tensors under "params", as from layer.parameters().')
        own = [own] if isinstance(own, ag.Tensor) else list(own)
        if not all(isinstance(p, ag.Tensor) and p.op is None for p in own):
            raise TypeError("Parameters must be leaves, made by ag.Tensor(values), and not the results of ops.")
        group["params"] = list(dict.fromkeys(own))
        for p in own:
            if first.setdefault(p, i) != i:
                raise ValueError(f"A parameter of shape {p.shape} is in groups {first[p]} and {i}. Keep it in one.")
    if not first:
        raise ValueError("The optimizer was given no parameters. Pass model.parameters().")
    return groups
