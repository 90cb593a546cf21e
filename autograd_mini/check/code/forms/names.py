"""What names say: which gradient belongs to which parameter, and whether an untouched array is a parameter."""

import dis
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from ..run.state import Path, name_of

GRADIENT_MARKS = (
    r"^_*d(?:[A-Za-z]|loss|cost)_?/?_?d(?=.)",  # dL_dW
    r"^_*(?:gradients?|grads?|nabla|delta|deriv|del|d|g)_?(?=.)",
    r"_?(?:[Gg]radients?|[Gg]rads?|delta|deriv|_d|_g)$",
)
WEIGHT = re.compile(
    r"(?i)(?:w[a-z]{0,2}|(?-i:W)[a-z]{3}|b[a-z]?|b(?-i:[a-z]h|h[a-z])|.*(?:weight|bias|theta|syn|kernel|filter|param|embed|coef|offset|intercept|shift|gain).*)"
)
WEIGHT_IF_AN_ARRAY = re.compile(r"(?i)gamma|beta|[uv]")
SCALAR_WEIGHT = re.compile(
    r"(?i)[wb](?:_.*)?|weight|theta|.*(?:bias|intercept).*"
)  # Not `weight_decay`, `beta` or `bs`.
DATA = re.compile(
    r"(?i)(?:[xytd]s?|[xy]b|.*(?:input|output|target|label|data|feature|sample|train|test|batch|image|mask|class).*)"
)

TARGET = re.compile(r"(?i)(?!.*(?:pred|hat|prob|out))(?:[ytd]s?(?:_.*)?|.*(?:target|label|true|truth|mask).*)")
SETTING = re.compile(
    r"(?i)l[12r]?|p|.*(?:lam|lm|reg|rate|alpha|beta|gamma|et[ab]|eps|decay|wd|moment|keep|drop|step|pen).*"
)


def _words(path: Path) -> list[str]:
    """The parts of the last name on a path, without digits: `layers[0].W_1` has ["W"]."""
    name = next(key for key in reversed(path) if isinstance(key, str))
    return re.findall(r"[^\W\d_]+", name)


def sounds_like_a_parameter(path: Path, value: Any, parameters: Iterable[Path]) -> bool:
    """Whether it is named as a known parameter is, up to a number, or as weights and biases usually are."""
    words = _words(path)
    if any(words == _words(other) for other in parameters):
        return True
    if {"class", "sample", "loss"} & {*words}:  # Such weights weigh the terms of the loss.
        return False
    if np.ndim(value):
        return any(WEIGHT.fullmatch(word) or WEIGHT_IF_AN_ARRAY.fullmatch(word) for word in words)
    return bool(SCALAR_WEIGHT.fullmatch("_".join(words)))


def sounds_like_data(path: Path) -> bool:
    return any(map(DATA.fullmatch, _words(path)))


def sounds_like_a_target(path: Path) -> bool:
    return bool(TARGET.fullmatch("_".join(_words(path))))


def sounds_like_a_setting(path: Path) -> bool:
    return any(map(SETTING.fullmatch, _words(path)))


def is_chosen(path: Path, names: Iterable[str]) -> bool:
    return any(key in names for key in (*path, name_of(path)))


def names_returned(function: Any) -> list[str]:
    """The variables of a function's last `return a, b, c`."""
    code = getattr(function, "__code__", None)
    steps = list(dis.get_instructions(code)) if code else []
    if [step.opname for step in steps[-2:]] != ["BUILD_TUPLE", "RETURN_VALUE"]:
        return []
    loads = list(takewhile(lambda step: "LOAD_FAST" in step.opname, reversed(steps[:-2])))[::-1]
    names = [name for step in loads for name in (step.argval if isinstance(step.argval, tuple) else [step.argval])]
    return names[-steps[-2].argval :] if len(names) >= steps[-2].argval else []


def gradient_name(parameter: Path) -> str:
    name = name_of(parameter)
    return f"d({name})" if "." in name else f"d{name}"


def _without_marks(key: Any) -> list[Any]:
    return [bare for mark in GRADIENT_MARKS if isinstance(key, str) and (bare := re.sub(mark, "", key)) != key]


def _is_for(gradient: Path, parameter: Path, readings: Callable[[Any], list[Any]]) -> bool:
    """Whether two paths end in the same name, and agree in their indices."""
    pairs = list(zip(reversed(gradient), reversed(parameter)))
    last_name = next((k for k, (key, _) in enumerate(pairs) if isinstance(key, str)), None)
    if last_name is None or pairs[last_name][1] not in readings(pairs[last_name][0]):
        return False
    return all(a == b for a, b in pairs if not isinstance(a, str) and not isinstance(b, str))


def paired_by_name(
    parameters: Iterable[Path], gradients: Iterable[Path], *, marked_only: bool = False
) -> dict[Path, Path]:
    """`dW`, `grad_W`, `W_grad`, `dL_dW` or plain `W` is the gradient of `W`."""
    pairs: dict[Path, Path] = {}
    parameters, left = list(parameters), list(gradients)
    ways: list[Callable[[Any], list[Any]]] = [lambda key: [key], _without_marks]
    ways.append(lambda key: [variant for bare in _without_marks(key) for variant in (bare.lower(), bare.upper())])
    if marked_only or not all(any(_is_for(g, p, ways[0]) for p in parameters) for g in left):
        ways = [*ways[1:], *ways[: not marked_only]]  # With parameters `d` and `dd`, a plain name comes first.
    for readings in ways:
        for parameter in (p for p in parameters if p not in pairs):
            found = [g for g in left if _is_for(g, parameter, readings)]
            if found:
                pairs[parameter] = max(found, key=lambda g: sum(a == b for a, b in zip(g[::-1], parameter[::-1])))
                left.remove(pairs[parameter])
    return pairs


def paired(parameters: Mapping[Path, Any], gradients: Mapping[Path, Any]) -> dict[Path, Path]:
    """By name where the names tell, and the rest in their order, as far as their shapes agree."""
    pairs = paired_by_name(parameters, gradients)
    wanted = [p for p in parameters if p not in pairs]
    left = [g for g in gradients if g not in pairs.values()]
    if pairs and len(left) > len(wanted):  # Then one like `dZ1` is the gradient of something else.
        left = [g for g in left if not any(map(_without_marks, g[-1:]))]
    misfits = sum(np.size(parameters[p]) != np.size(gradients[g]) for p, g in zip(wanted, left))
    if len(wanted) != len(left) or misfits > 1:  # One gradient of the wrong shape is a slip, and not another order.
        for parameter in list(wanted):
            shape = np.squeeze(parameters[parameter]).shape
            if (found := next((g for g in left if np.squeeze(gradients[g]).shape == shape), None)) is not None:
                pairs[parameter] = found
                wanted.remove(parameter)
                left.remove(found)
        wanted = [p for p in wanted if np.ndim(parameters[p]) or len(wanted) == len(left)]
    return pairs | dict(zip(wanted, left))
