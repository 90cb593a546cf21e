"""What the judge needs from checked code, whatever its form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ....core import Value
from ..run.bench import Bench, Program
from ..run.state import Path, Snapshot, State, floats, get, like, put


class CannotTell(Exception):
    """The code may well be right, but its result cannot be compared with the gradient of its loss."""


class Misfit(Exception):
    """The code ran, but did not return what its form asks for."""


class Answer(NamedTuple):
    gradients: dict[Path, Value | None]  # Under their parameters' paths.
    own_loss: float | None = None  # If the code computes one on the way. No edit may change it.
    blur: float = 0.0  # The rounding error of reading the gradients off.


@dataclass
class Roles:
    """Which of a state's numbers are parameters."""

    start: Snapshot
    names: dict[Path, str]  # What the gradient of each parameter is called.
    doubtful: dict[Path, str] = field(default_factory=dict)  # What may be a parameter but cannot be checked, and why.
    notes: list[str] = field(default_factory=list)
    excuse: str = ""  # Why gradients that are wrong, and that no edit repairs, may be right all the same.
    factor_excuse: str = ""  # Why a factor that is common to all gradients may be meant.


class Form(ABC):
    title: str
    has_own_scale = False  # Whether the size of the gradients is fixed, so that no convention explains a factor.
    loss_is_part_of_attempt = False  # Whether it is computed on the way, with the same random draws.
    loss_is_part_of_answer = False  # Whether the answer's own loss is the truth.

    @abstractmethod
    def attempt(self, state: State) -> Any:
        """Run all of the code once, and return whatever it gives."""

    @abstractmethod
    def roles(self, bench: Bench, program: Program) -> Roles:
        """Find the parameters. It is called before `answer` and `loss`, with a program that runs."""

    @abstractmethod
    def answer(self, state: State) -> Answer: ...

    @abstractmethod
    def loss(self, state: State) -> float:
        """The truth."""

    def has_sizes_written_in(self, size: int | None) -> bool:
        """Whether the code has a right to assume this size, or with None, any size."""
        return False

    def readings(self) -> Iterator[str]:
        """Switch to each other way of reading the loss in turn, with a note for it, and at last back again."""
        return iter(())


def scalar(loss: Any) -> float:
    try:
        return float(np.asarray(loss).item())
    except TypeError, ValueError:
        found = f"an array of shape {loss.shape}" if isinstance(loss, np.ndarray) else type(loss).__name__
        raise Misfit(f"The loss must be one number, but it is {found}. Sum it, or take its mean.") from None


def as_gradient(found: Any, parameter: Any) -> Value | None:
    """The numbers in the parameter's shape, if they differ from it only by axes of length 1 or by being flat."""
    try:
        gradient, shape = None if found is None else floats(found), np.shape(parameter)
    except TypeError, ValueError:
        return None
    if gradient is None or gradient.size != np.prod(shape):
        return gradient
    is_alike = gradient.squeeze().shape in ((gradient.size,), tuple(n for n in shape if n != 1))
    return gradient.reshape(shape) if is_alike else gradient


def influences(
    bench: Bench, program: Program, point: Snapshot, loss: Callable[[State], float], paths: Iterable[Path]
) -> list[Path]:
    """Those paths by which the loss reads its numbers. Another name for the same array is not one of them."""
    # Where weights are all zeros, the loss may not feel those before them. So all are moved together first.
    rng, paths = np.random.default_rng(0), list(paths)
    moved = {path: _shaken(get(point.state, path), rng) for path in paths}

    def at(numbers: dict[Path, Value], alone: Path | None) -> float:
        def rebound(state: State) -> float:
            if alone is not None:
                put(state, alone, like(get(state, alone), _shaken(get(state, alone), rng)))
                bench.expose(state)
            return loss(state)

        try:
            return bench.run(program, point, rebound, numbers)[0]
        except Exception:
            return np.nan

    bases = [(numbers, here) for numbers in ({}, moved) if np.isfinite(here := at(numbers, None))]
    return [path for path in paths if any(at(numbers, path) != here for numbers, here in bases)]


def _shaken(value: Any, rng: np.random.Generator) -> Value:
    numbers = floats(value)
    return numbers + rng.uniform(0.01, 0.1, numbers.shape) * np.where(numbers == 0, 1, numbers)  # type: ignore[no-any-return]
