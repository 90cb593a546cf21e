"""Code that hands its gradients over, and a function that does so together with its loss."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core import Value
from ...report import listed
from ..run.bench import Bench, Program
from ..run.state import Attribute, Path, State, children, distinct, get, is_float, is_numbers, leaves, name_of, walk
from .form import Answer, Form, Misfit, Roles, as_gradient, influences, scalar
from .names import gradient_name, paired, paired_by_name, sounds_like_a_parameter, sounds_like_a_setting

RETURNED, KEPT = 0, 1  # Where a gradient is found: in what was returned, or in the state afterwards.


def named_arguments(function: Callable[..., Any], args: Sequence[Any]) -> State:
    """The arguments under the names that the function has for them."""
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:
        declared = []  # type: ignore[assignment]
    names = [p.name for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return dict(zip([*names, *(f"argument{k + 1}" for k in range(len(names), len(args)))], args))


def arrays_in(returned: Any) -> dict[Path, Any]:
    """A Series counts too, since what is returned is only read."""
    return {path: x for path, x in walk(returned) if is_numbers(x) or (hasattr(x, "__array__") and not children(x))}


class Returning(Form):
    """Pairs what is returned with the parameters once, and reads it by the same paths from then on."""

    _places: dict[Path, tuple[int, Path] | None]
    _is_one_vector = False

    def _pair(self, parameters: dict[Path, Any], returned: Any, names: Sequence[str] = ()) -> dict[Path, Path]:
        """`names` are those of the variables that were returned."""
        given = arrays_in(returned)
        by_name = paired_by_name(parameters, [(name,) for name in names], marked_only=True)
        if names and len(by_name) == len(names) == len(given) and all(len(path) == 1 for path in given):
            return {parameter: (names.index(name),) for parameter, (name,) in by_name.items()}
        sizes, wanted = ([np.size(x) for x in group.values()] for group in (given, parameters))
        self._is_one_vector = sum(sizes) == sum(wanted) and len(sizes) != len(wanted) and 1 in (len(sizes), len(wanted))
        return dict.fromkeys(parameters, ()) if self._is_one_vector else paired(parameters, given)

    def _read(self, state: State, returned: Any, shapes: dict[Path, Value]) -> dict[Path, Value | None]:
        if self._is_one_vector:
            vector = np.concatenate([np.ravel(x) for x in arrays_in(returned).values()] or [np.empty(0)])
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
        read = influences(
            bench,
            program,
            start,
            self.loss,
            [p for p in held if is_float(every[p]) or sounds_like_a_parameter(p, every[p], ())],
        )
        parameters = distinct({path: x for path, x in every.items() if path not in held or path in read})
        pairs = self._pair(parameters, returned)
        unpaired = [path for path in parameters if path not in pairs]
        missing = [
            path
            for path in influences(bench, program, start, self.loss, unpaired)
            if sounds_like_a_parameter(path, every[path], pairs)
            or (
                path not in held and is_float(every[path]) and (np.ndim(every[path]) or not sounds_like_a_setting(path))
            )
        ]
        self._places = {
            p: (RETURNED, pairs[p]) if p in pairs else None for p in parameters if p in pairs or p in missing
        }
        return Roles(
            start, self._names(start.state), notes=left_out([path for path in unpaired if path not in missing], every)
        )


def left_out(paths: list[Path], values: dict[Path, Any]) -> list[str]:
    names = [name_of(path) for path in paths if np.ndim(values[path]) and is_float(values[path])]
    return [f"No gradient was found for {listed(names)}, so none was checked."] if names else []
