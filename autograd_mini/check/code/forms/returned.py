"""Code that hands its gradients over: a function of parameters, or a layer's forward and backward passes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core import Value
from ...report import listed
from ..run.bench import Bench, Program
from ..run.state import Attribute, Path, State, floats, get, is_float, is_numbers, leaves, like, name_of
from .form import Answer, Form, Misfit, Roles, as_gradient, influences, scalar
from .names import gradient_name, paired, paired_by_name, sounds_like_a_parameter

RETURNED, KEPT = 0, 1  # Where a gradient is found: in what was returned, or in the state afterwards.
NOT_KEPT = "No gradient was found for this weight. Let backward return it, or keep it in an attribute such as dW for W."


def named_arguments(function: Callable[..., Any], args: Sequence[Any]) -> State:
    """The arguments under the names that the function has for them."""
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        declared = []  # type: ignore[assignment]
    names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return dict(zip([*names, *(f"argument{k + 1}" for k in range(len(names), len(args)))], args))


def _distinct(found: dict[Path, Any]) -> dict[Path, Any]:
    """Each array once. Equal Python numbers may be one object by chance, so each of those stays."""
    first = {id(value): path for path, value in reversed(found.items())}
    return {path: x for path, x in found.items() if first[id(x)] == path or not isinstance(x, list | np.ndarray)}


class Returning(Form):
    """Pairs what is returned with the parameters once, and reads it by the same paths from then on."""

    _places: dict[Path, tuple[int, Path] | None]
    _is_one_vector = False

    def _pair(self, parameters: dict[Path, Any], returned: Any) -> dict[Path, Path]:
        given = leaves(returned)
        sizes, wanted = ([np.size(x) for x in group.values()] for group in (given, parameters))
        self._is_one_vector = sum(sizes) == sum(wanted) and len(sizes) != len(wanted) and 1 in (len(sizes), len(wanted))
        return dict.fromkeys(parameters, ()) if self._is_one_vector else paired(parameters, given)

    def _read(self, state: State, returned: Any, shapes: dict[Path, Value]) -> dict[Path, Value | None]:
        if self._is_one_vector:
            vector = np.concatenate([np.ravel(x) for x in leaves(returned).values()] or [np.empty(0)])
            parts = np.split(vector, np.cumsum([x.size for x in shapes.values()])[:-1])
            return {path: as_gradient(part, x) for (path, x), part in zip(shapes.items(), parts)}
        found = {path: place and get((returned, state)[place[0]], place[1]) for path, place in self._places.items()}
        return {path: as_gradient(gradient, shapes[path]) for path, gradient in found.items()}

    def answer(self, state: State) -> Answer:
        shapes = {path: np.empty(np.shape(get(state, path))) for path in self._places}
        loss, returned = self.attempt(state)
        return Answer(self._read(state, returned, shapes), loss)

    def _names(self, state: State) -> dict[Path, str]:
        variables = {id(value): (name,) for name, value in state.items() if isinstance(value, np.ndarray)}

        def name(path: Path, place: tuple[int, Path] | None) -> str:
            is_named = place and len(place[1]) == 1 and isinstance(place[1][0], str) and place[1][0] != path[-1]
            return place[1][0] if place and is_named else gradient_name(variables.get(id(get(state, path)), path))

        return {path: name(path, place) for path, place in self._places.items()}


class Function(Returning):
    """`f(params, *args)` returns the loss and the gradients. The state has "<f>", "<loss>" and the arguments."""

    title = "Your gradients against your loss"

    def __init__(self, arguments: Sequence[str], has_own_loss: bool) -> None:
        self._arguments, self.loss_is_part_of_answer = arguments, has_own_loss

    def attempt(self, state: State) -> tuple[float | None, Any]:
        result = state["<f>"](*(state[name] for name in self._arguments))
        parts = list(result) if isinstance(result, tuple | list) and len(result) > 1 else []
        ends = [k for k in (0, -1) if parts and is_numbers(parts[k]) and np.size(parts[k]) == 1]
        is_one_each = len(parts) == len(leaves(result)) == len(leaves(state[self._arguments[0]]))
        if state["<loss>"] is not None and (not ends or is_one_each):
            return None, result  # With a teacher's loss, the gradients alone will do.
        if not ends:
            found = f"{type(result).__name__}" + (
                f" of {len(parts)} with no single number at either end" if parts else ""
            )
            raise Misfit(
                f"The function must return (loss, gradients), with one number for the loss, but it returned a {found}."
            )
        loss = parts.pop(ends[0])
        return scalar(loss), parts[0] if len(parts) == 1 else parts

    def loss(self, state: State) -> float:
        if state["<loss>"] is None:
            return scalar(self.attempt(state)[0])
        return scalar(state["<loss>"](*(state[name] for name in self._arguments)))

    def roles(self, bench: Bench, program: Program) -> Roles:
        start, root = bench.start, self._arguments[0]
        every = leaves(start.state[root], (root,))
        (_, returned), _ = bench.run(program, start, self.attempt)
        # What stands in a dict or a list was given as a parameter. An object also holds data and old results.
        held = [path for path in every if any(isinstance(key, Attribute) for key in path)]
        read = influences(bench, program, start, self.loss, [path for path in held if is_float(every[path])])
        parameters = _distinct({path: x for path, x in every.items() if path not in held or path in read})
        pairs = self._pair(parameters, returned)
        unpaired = [path for path in parameters if path not in pairs]
        missing = [
            path
            for path in influences(bench, program, start, self.loss, unpaired)
            if sounds_like_a_parameter(path, every[path], pairs)
            or (path not in held and np.ndim(every[path]) and is_float(every[path]))
        ]
        self._places = {
            p: (RETURNED, pairs[p]) if p in pairs else None for p in parameters if p in pairs or p in missing
        }
        return Roles(
            start, self._names(start.state), notes=_left_out([path for path in unpaired if path not in missing], every)
        )


class Layer(Returning):
    """The loss is the sum of the outputs, each times a fixed random number. Those numbers are `dout`."""

    title = "Your backward pass against your forward pass"
    has_own_scale = True
    loss_is_part_of_attempt = loss_is_part_of_answer = True

    def __init__(self, arguments: Sequence[str], backward: Callable[..., Any]) -> None:
        self._arguments = arguments
        declared = inspect.signature(backward).parameters.values()
        self._takes = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in declared)
        self._takes = max(self._takes, 2 * any(p.kind == p.VAR_POSITIONAL or p.name == "cache" for p in declared))

    def _forward(self, state: State) -> tuple[list[Any], list[Any]]:
        """The outputs for which `backward` takes a gradient, and a list with the cache if it takes one."""
        result = state["<forward>"](*(state[name] for name in self._arguments))
        parts = list(result) if isinstance(result, tuple) else [result]
        if self._takes > 1 and len(parts) < self._takes:
            raise Misfit(
                f"backward takes {self._takes} arguments, so forward must return as many, as in (out, cache), "
                f"but it returned {len(parts)} value{'s' * (len(parts) > 1)}."
            )
        outputs = parts[: max(self._takes - 1, 1)]
        if not all(map(is_numbers, outputs)):
            raise Misfit(
                f"forward must return its output first, as numbers, but it returned {type(parts[0]).__name__}."
            )
        return outputs, parts[-1:] if self._takes > 1 else []

    def _douts(self, outputs: list[Any]) -> list[Value]:
        if not self._takes:  # A loss layer starts the backward pass itself.
            return [np.ones_like(scalar(outputs[0]))]
        rng = np.random.default_rng(1)
        return [rng.normal(size=np.shape(out)) for out in outputs]

    def _weighted(self, outputs: list[Any]) -> float:
        return float(sum(np.sum(floats(out) * dout) for out, dout in zip(outputs, self._douts(outputs))))

    def loss(self, state: State) -> float:
        return self._weighted(self._forward(state)[0])

    def attempt(self, state: State) -> tuple[float, Any]:
        outputs, cache = self._forward(state)
        loss = self._weighted(outputs)
        douts = [like(out, dout) for out, dout in zip(outputs, self._douts(outputs))]
        return loss, state["<backward>"](*douts[: self._takes], *cache)

    def roles(self, bench: Bench, program: Program) -> Roles:
        start = bench.start
        (_, returned), after = bench.run(program, start, self.attempt)
        given = {path: x for name in self._arguments for path, x in leaves(start.state[name], (name,)).items()}
        own = leaves(start.state["<layer>"], ("<layer>",))
        read = influences(bench, program, start, self.loss, [path for path, x in own.items() if is_float(x)])
        every = _distinct(given | {path: own[path] for path in read})
        kept = self._kept(after["<layer>"], {path: own[path] for path in read}, own)
        # An integer is an index or a size, unless it is an array and there are gradients to spare.
        rest = {path: x for path, x in every.items() if path not in kept and (is_float(x) or np.ndim(x))}
        likely = {path: x for path, x in rest.items() if is_float(x) and np.ndim(x)}
        pairs = self._pair(likely if len(likely) >= len(leaves(returned)) else rest, returned)
        unpaired = [path for path in rest if path not in pairs and is_float(rest[path])]
        first = next(iter(likely), None)
        missing = [
            path
            for path in influences(bench, program, start, self.loss, unpaired)
            if sounds_like_a_parameter(path, every[path], [*pairs, *kept]) or (path == first and not pairs and not kept)
        ]
        # If none of an object's gradients is found, that is likelier our failure than the user's.
        hidden = [] if any(path in own for path in [*kept, *pairs]) else [path for path in missing if path in own]
        missing = [path for path in missing if path not in hidden]
        places = {p: (KEPT, g) for p, g in kept.items()} | {p: (RETURNED, g) for p, g in pairs.items()}
        self._places = {path: places.get(path) for path in every if path in places or path in missing}
        notes = _left_out([path for path in unpaired if path not in missing + hidden], every)
        return Roles(start, self._names(start.state), dict.fromkeys(hidden, NOT_KEPT), notes)

    def _kept(self, layer: Any, weights: dict[Path, Any], before: dict[Path, Any]) -> dict[Path, Path]:
        """Where the object keeps the gradients of its weights: in `dW`, `grads["W"]`, or `grads[0]` for `params[0]`."""
        first = {id(x): path for path, x in reversed(weights.items()) if np.ndim(x)}
        every_name = {path: first.get(id(x), path) for path, x in before.items() if path in weights or id(x) in first}
        stored = [path for path in leaves(layer, ("<layer>",)) if path not in every_name]
        in_grads = [path for path in stored if any("grad" in str(key).lower() for key in path[:-1])]
        pairs = paired_by_name(every_name, stored, marked_only=True) | paired_by_name(every_name, in_grads)
        in_params = [path for path in every_name if "param" in str(path[-2:-1])]
        pairs |= {p: g for p in in_params for g in in_grads if (g[:-2], g[-1]) == (p[:-2], p[-1])}
        return {every_name[path]: gradient for path, gradient in pairs.items()}


def _left_out(paths: list[Path], values: dict[Path, Any]) -> list[str]:
    names = [name_of(path) for path in paths if np.ndim(values[path]) and is_float(values[path])]
    return [f"No gradient was found for {listed(names)}, so none was checked."] if names else []
