"""The truth at one point: central differences of the loss along a few random directions, each with its doubt."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ....core import Value
from ...report import CANNOT_TELL
from ..run.state import Path

Loss = Callable[[Mapping[Path, Value]], float]  # Of new values for some of the parameters.

STEPS = (1e-5, 1e-7, 1e-3, 3e-2)  # The usual one, then one that passes no kink, then two that outgrow rounding.
TOLERANCE = 1e-5
MOST_DOUBT = 0.02  # A slope that is known less well than this cannot show that a gradient is right.


class Slopes(NamedTuple):
    directions: Value  # One in each row, of length 1.
    values: Value
    doubts: Value


class Mark(NamedTuple):
    verdict: str
    error: float
    factor: float | None = None  # If the gradient is a multiple of the true one.


class Truth:
    """A wrong gradient is almost surely wrong along a random direction, so the work does not grow with its size."""

    def __init__(self, loss: Loss, parameters: Mapping[Path, Value], directions: int) -> None:
        self._loss, self._rng, self.parameters = loss, np.random.default_rng(0), parameters
        self.here = loss({})
        self.noise = self._noise()
        self.slopes = {path: self._slopes(path, directions) for path in parameters}
        self._whole = max((_largest(slopes.values) for slopes in self.slopes.values()), default=0.0)
        self._tolerance = float(np.clip(300 * self.noise / (abs(self.here) or 1), TOLERANCE, MOST_DOUBT))

    def _noise(self) -> float:
        """How much of the loss is rounding: what is left in fourth differences over tiny steps."""
        ways = {path: 1e-6 * _size(x) * self._rng.normal(size=x.shape) for path, x in self.parameters.items()}
        line = [self._loss({path: self.parameters[path] + k * way for path, way in ways.items()}) for k in range(1, 6)]
        seen = _largest(np.diff([self.here, *line], 4)) / 4
        if any(self.here != loss for loss in line) and all(loss == float(np.float32(loss)) for loss in line):
            seen = max(seen, 6e-8 * abs(self.here))
        places = next((k for k in range(1, 9) if self.here and all(x == round(x, k) for x in [self.here, *line])), None)
        return max(seen, 4e-16 * abs(self.here), 10.0**-places if places else 0)

    def _slopes(self, path: Path, count: int) -> Slopes:
        x = self.parameters[path]
        directions = np.eye(x.size) if x.size <= count else self._rng.normal(size=(count, x.size))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        found = np.array([self._slope(path, direction.reshape(x.shape)) for direction in directions]).reshape(-1, 2)
        return Slopes(directions, found[:, 0], found[:, 1])

    def _slope(self, path: Path, direction: Value) -> tuple[float, float]:
        x, best = self.parameters[path], (0.0, np.inf)
        for step in STEPS:
            h = step * _size(x)
            if 2 * self.noise / h >= best[1]:
                continue
            far_left, left, right, far_right = (self._loss({path: x + k * h * direction}) for k in (-2, -1, 1, 2))
            near, far = (right - left) / (2 * h), (far_right - far_left) / (4 * h)
            # A smooth loss leaves almost nothing in its third and fourth differences. A kink shows in one of them.
            fourth = far_left - 4 * left + 6 * self.here - 4 * right + far_right
            doubt = abs(far - near) + abs(fourth) / (2 * h) + 2 * self.noise / h
            best = ((4 * near - far) / 3, doubt) if doubt < best[1] else best
            if best[1] <= TOLERANCE / 10 * abs(best[0]) or (
                far_left == left == right == far_right and self.noise < 1e-12
            ):
                break
        return best

    def mark(self, path: Path, gradient: Value | None, blur: float) -> Mark:
        if gradient is None or gradient.shape != self.parameters[path].shape or not np.isfinite(gradient).all():
            return Mark("wrong", np.inf)
        directions, true, doubts = self.slopes[path]
        theirs, size = directions @ gradient.ravel(), _largest(true)
        allowed = self._tolerance * size + 3 * doubts + 4 * blur + 1e-13 * self._whole
        is_zero = bool(np.all(np.abs(true) <= allowed))
        error = _largest(theirs - true) / ((self._whole or 1.0) if is_zero else size)
        if np.any(np.abs(theirs - true) > allowed):
            factor = 0.0 if is_zero else float(theirs @ true / (true @ true))
            is_multiple = factor and np.all(np.abs(theirs - factor * true) <= max(abs(factor), 1) * allowed)
            return Mark("wrong", error, factor if is_multiple else None)
        if np.min(allowed, initial=np.inf) <= 2 * MOST_DOUBT * size:
            return Mark("right", error)
        return Mark("zero" if is_zero and _largest(allowed) <= 1e-4 * self._whole else CANNOT_TELL, error)


def spread(x: Value) -> float:
    return float(np.sqrt(np.mean(x**2))) if x.size else 0.0


def _size(x: Value) -> float:
    return max(spread(x), 0.1)


def _largest(x: Value) -> float:
    return float(np.abs(x).max(initial=0))
