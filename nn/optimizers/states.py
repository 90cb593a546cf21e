"""An optimizer's settings and state as a flat dict of arrays, which safetensors can hold."""

import types
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autograd_mini as ag

from . import settings

BOOKKEEPING = ("params", "groups", "parameter_sources", "_lr", "_parts", "_notes")


def copied(optimizer: Any) -> dict[str, NDArray[Any]]:
    values: dict[str, Any] = _layout(optimizer) | _tensors(optimizer) | _attributes(optimizer)
    for i, part in enumerate(_parts(optimizer)):
        values |= {f"param_groups.{i}.{name}": value for name, value in _numbers(part).items()}
    arrays = {key: _array(value) for key, value in values.items()}
    return {key: array.astype(np.uint8) if array.dtype == bool else array for key, array in arrays.items()}


def restore(optimizer: Any, state: Mapping[str, Any]) -> None:
    own = copied(optimizer)
    given = {key: _array(state[key]) for key in own if key in state}
    if problems := _problems(optimizer, own, given) + [f"{key} is not in it" for key in state if key not in own]:
        shown = "; ".join(problems[:5]) + f"; and {len(problems) - 5} more" * (len(problems) > 5)
        raise ValueError(f"This state does not fit the {type(optimizer).__name__}, which was left as it was: {shown}.")
    changes = []
    for i, part in enumerate(_parts(optimizer)):
        numbers = {name: given[f"param_groups.{i}.{name}"].tolist() for name in _numbers(part)}
        settings.check_rate(numbers["lr"])
        changes.append((part, numbers, settings.checked({name: numbers[name] for name in part._settings()})))

    # Nothing below can fail.
    for part, numbers, checked in changes:
        part._lr.data = numbers["lr"]
        vars(part).update(checked)
        if part._notes:
            part._notes = tuple((name, numbers.get(name, value)) for name, value in part._notes)
    vars(optimizer).update(changes[0][2] if optimizer._ruler(changes[0][0]) is optimizer else {})
    for key, t in _tensors(optimizer).items():
        t.data = given[key]
    for name, old in _attributes(optimizer).items():
        if isinstance(old, ag.Tensor):
            old.data = given[name]
        elif isinstance(old, np.ndarray | np.generic):
            vars(optimizer)[name] = given[name].astype(old.dtype)[()]
        else:
            vars(optimizer)[name] = bool(given[name]) if isinstance(old, bool) else given[name].item()


def _problems(optimizer: Any, own: dict[str, NDArray[Any]], given: dict[str, NDArray[Any]]) -> list[str]:
    problems, layout = [], _layout(optimizer)
    for key, mine in own.items():
        if (theirs := given.get(key)) is None:
            problems.append(f"{key} is missing")
        elif theirs.dtype.kind not in "biuf":
            problems.append(f"{key} is not an array of numbers")
        elif key in layout and not np.array_equal(theirs, mine):
            is_name = key == "optimizer"
            saved = theirs.astype(np.uint8).tobytes().decode(errors="replace") if is_name else theirs.tolist()
            problems.append(f"it was saved from {saved}" if is_name else f"{key} is {saved}, not {mine.tolist()}")
        elif theirs.shape != mine.shape:
            problems.append(f"{key} has shape {theirs.shape}, not {mine.shape}")
        elif key.startswith("state.") and not (np.abs(theirs) <= np.finfo(mine.dtype).max).all():
            problems.append(f"{key} is not finite in {mine.dtype}")
    return problems


def _parts(optimizer: Any) -> list[Any]:
    return list(optimizer._parts or [optimizer])


def _layout(optimizer: Any) -> dict[str, NDArray[Any]]:
    """What must be the same in the optimizer that loads it. Adam and AdamW differ in nothing else but the name."""
    layout: dict[str, NDArray[Any]] = {"optimizer": np.frombuffer(type(optimizer).__name__.encode(), np.uint8)}
    start = 0
    for i, part in enumerate(_parts(optimizer)):
        layout[f"param_groups.{i}.params"] = np.arange(start, start := start + len(part.params))
    return layout


def _numbers(part: Any) -> dict[str, Any]:
    notes = {name: value for name, value in part._notes if name != "name"}
    return {"lr": part._lr, **part._settings(), **notes}


def _tensors(optimizer: Any) -> dict[str, ag.Tensor]:
    found: dict[str, ag.Tensor] = {}
    groups = [(optimizer._ruler(part), group[1:]) for part in _parts(optimizer) for group in part.groups]
    for i, (ruler, tensors) in enumerate(groups):
        names = ruler._state_names()
        found |= {f"state.{i}.{names[j] if j < len(names) else j}": t for j, t in enumerate(tensors)}
    return found


def _attributes(optimizer: Any) -> dict[str, Any]:
    """What a subclass keeps for itself, such as a count of its steps."""
    found = {}
    for name, value in vars(optimizer).items():
        if name in BOOKKEEPING or name in optimizer._settings() or isinstance(value, str | types.FunctionType):
            continue
        if not isinstance(value, ag.Tensor | np.ndarray | np.generic | int | float | None):
            raise TypeError(
                f"{type(optimizer).__name__}.{name} is a {type(value).__name__}, which a state_dict cannot hold. Keep "
                "numbers in attributes of their own, or pickle the model and the optimizer together."
            )
        if value is not None:
            found[name] = value
    return found


def _array(value: Any) -> NDArray[Any]:
    return np.array(value.detach().data if isinstance(value, ag.Tensor) else value, order="C")
