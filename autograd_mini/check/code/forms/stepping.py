"""Code that keeps its gradients to itself, and updates the parameters. The gradient is the update over the rate."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core import Value
from ...report import listed
from ..run.bench import Bench, Program
from ..run.state import Path, Snapshot, State, differs, distinct, floats, get, is_float, is_numbers, leaves, name_of
from .form import Answer, CannotTell, Form, Roles, as_gradient, influences, scalar
from .names import gradient_name, is_chosen, sounds_like_a_parameter, sounds_like_a_setting, sounds_like_data

MOST_ARRAYS_OF_A_MODEL = 500  # More in one variable, with none changed, are a data set.
DATA_OR_PARAMETER = (
    "The loss depends on this, and the step does not update it. If it is data, name the parameters with params=[...]."
)
NO_GRADIENT_HERE = "An input is all zeros, so this has no gradient to check. Use another sample."
ADAPTIVE = (
    "The update is not the rate times the gradient: it also depends on {memory}, as in Adagrad, RMSprop or Adam. "
    "Check the gradients before the update with check_function, or use plain gradient descent for the check."
)


class Stepping(Form):
    title = "Your update against your loss"
    _parameters: Sequence[Path] = ()

    def __init__(self, bench: Bench, homes: Sequence[str], chosen: Sequence[str] | None) -> None:
        """`homes` are the entries of the state that may hold a parameter that is never updated."""
        self._bench, self._homes, self._chosen = bench, homes, chosen

    @abstractmethod
    def rate(self, state: State) -> float:
        """The learning rate of the step that was just taken from this state."""

    def answer(self, state: State) -> Answer:
        before = {path: floats(get(state, path)) for path in self._parameters}
        self.attempt(state)
        state, rate, gradients = self._bench.current(state), self.rate(state), {}
        if not rate:
            raise CannotTell("The learning rate is 0 here, so the step shows no gradient.")
        for path, old in before.items():
            new = as_gradient(get(state, path), old)
            gradients[path] = (old - new) / rate if new is not None and new.shape == old.shape else new
        size = max((float(np.abs(old).max(initial=0)) for old in before.values()), default=0.0)
        return Answer(gradients, blur=4e-16 * size / abs(rate))

    def roles(self, bench: Bench, program: Program) -> Roles:
        start, every = bench.start, leaves(bench.start.state)
        after = bench.run(program, start, self.attempt)[1]
        changed = [
            path for path, old in every.items() if differs(old, get(after, path)) and _holds_floats(get(after, path))
        ]
        read = _one_path_each(influences(bench, program, start, self.loss, changed), every)
        updated = self._moving_with_the_rate(bench, program, read, after)
        if (
            not read
            and changed
            and not self._chosen
            and not influences(bench, program, start, self.loss, self._idle(every, changed))
        ):
            raise CannotTell(
                f"The loss does not depend on what the step changes ({listed([name_of(p) for p in changed])}). "
                "It must run the forward pass from the parameters, and not read a stored result."
            )
        roles = Roles(start, {})
        if self._chosen is not None:
            found = [
                path for path in every if is_float(every[path]) or path in changed if is_chosen(path, self._chosen)
            ]
            if missing := [name for name in self._chosen if not any(is_chosen(path, [name]) for path in found)]:
                raise ValueError(
                    f"params names {listed(missing)}, but there are no such numbers. "
                    f"The step updates {listed([name_of(p) for p in read])}."
                )
            parameters = _one_path_each(influences(bench, program, start, self.loss, found), every)
        else:
            parameters = [*updated, *self._never_updated(bench, program, roles, updated, changed, read)]
        self._parameters = [path for path in every if path in parameters]
        roles.names = {path: gradient_name(path) for path in self._parameters}
        self._clear_memory(bench, program, roles, Snapshot(Snapshot(after).fresh()))
        return roles

    def _idle(self, every: dict[Path, Any], changed: list[Path]) -> list[Path]:
        """The unchanged numbers that could be parameters."""
        moved = {id(every[path]) for path in changed if np.ndim(every[path])}
        counts = Counter(path[0] for path in every)
        busy = {path[0] for path in changed}
        return [
            path
            for path, x in every.items()
            if path[0] in self._homes and path not in changed and id(x) not in moved
            if path[0] in busy or counts[path[0]] <= MOST_ARRAYS_OF_A_MODEL
            if is_float(x) or not np.any(x) or (not np.ndim(x) and sounds_like_a_parameter(path, x, ()))
        ]

    def _moving_with_the_rate(self, bench: Bench, program: Program, paths: list[Path], after: State) -> list[Path]:
        """Without those that only carry state from step to step, as a recurrent network's last `h` does."""
        slower = bench.run(program, bench.start, self.attempt, halved(bench.start.state, self.rate(after)))[1]
        return [path for path in paths if differs(get(after, path), get(slower, path))] or paths

    def _never_updated(
        self, bench: Bench, program: Program, roles: Roles, updated: list[Path], changed: list[Path], read: list[Path]
    ) -> list[Path]:
        """The loss reads data and parameters alike, so an array that no step moves may be either."""
        every = leaves(roles.start.state)
        sizes = {n for path in updated for n in np.shape(every[path])} | {1}
        others = [*self._idle(every, changed), *(path for path in read if path not in updated)]
        named = [path for path in others if sounds_like_a_parameter(path, every[path], updated)]
        named = [path for path in named if not sounds_like_data(path) or not _has_other_axis(every[path], sizes)]
        unclear = [
            path
            for path in others
            if path not in named
            and path not in changed
            and not sounds_like_data(path)
            and not _is_constant(path, every[path])
            if not _has_other_axis(every[path], sizes) and not _is_whole(every[path])
        ]
        found = _one_path_each(influences(bench, program, roles.start, self.loss, [*named, *unclear]), every)
        roles.doubtful = {path: DATA_OR_PARAMETER for path in found if path in unclear}
        blanks = {p: floats(x) + 0.5 for p, x in every.items() if np.ndim(x) and not np.any(x) and p not in named}
        if blanks and (unread := [path for path in named if path not in found and np.ndim(every[path])]):
            hidden = influences(bench, program, roles.start.filled(blanks), self.loss, unread)
            roles.doubtful |= dict.fromkeys(_one_path_each(hidden, every), NO_GRADIENT_HERE)
        return [path for path in found if path in named]

    def _clear_memory(self, bench: Bench, program: Program, roles: Roles, later: Snapshot) -> None:
        """Start from a state in which the optimizer remembers nothing, if its memory only adds to the update."""
        start, now = roles.start, leaves(later.state)
        shapes = {np.shape(get(later.state, path)) for path in self._parameters}
        own = {id(get(later.state, path)) for path in self._parameters}
        kept = [
            path
            for path, x in now.items()
            if id(x) not in own and np.shape(x) in shapes and is_float(x) and differs(x, get(start.state, path))
        ]

        def update(factor: float, paths: list[Path]) -> Value:
            answer = bench.run(program, later, self.answer, {path: factor * floats(now[path]) for path in paths})[0]
            return np.concatenate(
                [np.ravel(np.nan if g is None else g) for g in answer.gradients.values()] or [np.empty(0)]
            )

        if not kept or not differs(usual := update(1, []), update(2, kept)):
            return
        kept = [path for path in kept if differs(usual, update(2, [path]))]
        here = bench.run(program, later, self.loss)[0]
        if not (
            memory := [p for p in kept if bench.run(program, later, self.loss, {p: 2 * floats(now[p])})[0] == here]
        ):
            return
        blank, doubled, names = update(0, memory), update(2, memory), listed([name_of(path) for path in memory], 3)
        if not np.allclose(doubled - usual, usual - blank, rtol=1e-4, atol=1e-6 * np.abs(usual).max()):
            raise CannotTell(ADAPTIVE.format(memory=names))
        first = bench.run(program, start, self.answer)[0].gradients.values()
        last = np.concatenate([np.ravel(g) for g in first if g is not None])
        kept_share = float((usual - blank) @ last / (last @ last or 1)) if last.shape == usual.shape else 0.9
        lengths = {n for x in now.values() for n in np.shape(x)} - {2}
        if kept_share < 0 or any(np.isclose(kept_share * n, 1) for n in {1, *lengths}):
            roles.start = later  # That is no momentum, but a sum that is not cleared. It shows from the second step on.
            roles.notes.append(f"This is the second step, since {names} is not cleared after the first.")
            return
        present = [path for path in memory if is_numbers(get(start.state, path))]
        roles.start = start.filled({path: 0 * floats(get(start.state, path)) for path in present})
        roles.notes.append(f"The step has momentum, so it was checked with {names} at zero.")
        roles.factor_excuse = (
            "Some forms of momentum scale the first step so. Pass lr times that factor to check the rest."
        )


class Step(Stepping):
    """`step(net, *args)` changes `net` in place. The state has "<step>", "<loss>" and the arguments."""

    def __init__(self, bench: Bench, arguments: Sequence[str], lr: float, chosen: Sequence[str] | None) -> None:
        has_model = bool(leaves(bench.start.state[arguments[0]]))
        super().__init__(bench, arguments[:1] if has_model else list(bench.variables), chosen)
        self._arguments, self._lr = arguments, lr

    def attempt(self, state: State) -> None:
        state["<step>"](*(state[name] for name in self._arguments))

    def loss(self, state: State) -> float:
        return scalar(state["<loss>"](*(state[name] for name in self._arguments)))

    def rate(self, state: State) -> float:
        return self._lr


def halved(state: State, rate: float) -> dict[Path, Value]:
    """Half the rate, for each variable that holds it."""
    return {
        path: floats(x / 2)
        for path, x in leaves(state).items()
        if not np.ndim(x) and x == rate and _may_be_rate(path, x)
    }


def _may_be_rate(path: Path, value: Any) -> bool:
    return isinstance(value, float) and isinstance(path[-1], str) and not sounds_like_a_parameter(path, value, ())


def _holds_floats(value: Any) -> bool:
    return is_numbers(value) and is_float(value)


def _is_constant(path: Path, value: Any) -> bool:
    """A parameter that is a single number starts at 0 or at random, and a setting is round."""
    return not np.ndim(value) and (
        sounds_like_a_setting(path) or not is_float(value) or 0 != value == float(f"{value:.4g}")
    )


def _is_whole(value: Any) -> bool:
    numbers = floats(value)
    return bool(np.all(numbers == numbers.round()) and np.ptp(numbers))


def _has_other_axis(value: Any, sizes: set[int]) -> bool:
    """An axis of a length that no parameter has runs over the samples."""
    return not sizes.issuperset(np.shape(value))


def _one_path_each(paths: list[Path], values: dict[Path, Any]) -> list[Path]:
    return list(distinct({path: values[path] for path in paths}))
