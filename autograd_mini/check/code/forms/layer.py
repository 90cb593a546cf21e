"""A layer: a forward pass, and a backward pass that takes the gradient of its output."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core import Value
from ..run.bench import Bench, Program
from ..run.state import Path, State, distinct, floats, get, is_float, is_numbers, leaves, like, walk
from .form import CannotTell, Misfit, Roles, influences, scalar
from .names import is_chosen, names_returned, paired_by_name, sounds_like_a_parameter, sounds_like_a_target
from .returned import KEPT, RETURNED, Returning, arrays_in

NOT_FOUND = (
    "The output depends on this, and no gradient was found for it. Let backward return one, or keep it in an attribute "
    "such as dW for W. If it needs none, name those that do with params=[...]."
)


class Layer(Returning):
    """The loss is the sum of the outputs, each times a fixed random number. Those numbers are `dout`."""

    title = "Your backward pass against your forward pass"
    has_own_scale = True
    loss_is_part_of_attempt = loss_is_part_of_answer = True

    def __init__(self, arguments: Sequence[str], backward: Callable[..., Any], chosen: Sequence[str] | None) -> None:
        self._arguments, self._chosen, self._returns = arguments, chosen, names_returned(backward)
        declared = inspect.signature(backward).parameters.values()
        self._takes = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in declared)
        self._takes = max(self._takes, 2 * any(p.kind == p.VAR_POSITIONAL or p.name == "cache" for p in declared))

    def _forward(self, state: State) -> tuple[list[Any], list[Any]]:
        """The outputs for which `backward` takes a gradient, and a list with the cache if it takes one."""
        result = state["<forward>"](*(state[name] for name in self._arguments))
        result = getattr(state["<layer>"], "output", None) if result is None else result
        parts = list(result) if isinstance(result, tuple) else [result]
        if self._takes > 1 and len(parts) < self._takes:
            raise CannotTell(
                f"backward takes {self._takes} arguments, so forward must return as many, as in (out, cache), but it "
                f"returned {len(parts)}. If backward takes a learning rate and updates the weights, use check_step."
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
        every = distinct(given | {path: own[path] for path in read})
        kept = self._kept(
            after["<layer>"], {path: x for path, x in every.items() if path in read or np.ndim(x)}, own | given
        )
        # An integer is an index or a size, and a target is given. They count only if there are gradients to spare.
        rest = {path: x for path, x in every.items() if path not in kept and (is_float(x) or np.ndim(x))}
        arrays = {path: x for path, x in rest.items() if is_float(x) and np.ndim(x)}
        likely = {path: x for path, x in arrays.items() if not sounds_like_a_target(path)}
        count = len(arrays_in(returned))
        pairs = self._pair(
            next((group for group in (likely, arrays) if len(group) >= count), rest), returned, self._returns
        )
        places = {p: (KEPT, g) for p, g in kept.items()} | {p: (RETURNED, g) for p, g in pairs.items()}
        unpaired = [p for p in rest if p not in pairs and (p in likely or sounds_like_a_parameter(p, rest[p], places))]
        unpaired = influences(
            bench,
            program,
            start,
            self.loss,
            [p for p in unpaired if self._chosen is None or is_chosen(p, self._chosen)],
        )
        # None stands for a gradient that was not written. Otherwise it may be kept where we do not look.
        has_gap = any(x is None for _, x in walk(returned))
        finds_own = any(path in own for path in places)
        missing = [
            path
            for path in unpaired
            if self._chosen
            or (has_gap and path in given)
            or (sounds_like_a_parameter(path, rest[path], places) and (path in given or finds_own))
        ]
        self._places = {path: places.get(path) for path in every if path in places or path in missing}
        # A layer that adds to its gradients expects them to have been cleared.
        stale = {g: 0 * floats(old) for g in kept.values() if is_numbers(old := get(start.state, g)) and np.any(old)}
        doubtful = {path: NOT_FOUND for path in unpaired if path not in missing}
        return Roles(start.filled(stale) if stale else start, self._names(start.state), doubtful)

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
