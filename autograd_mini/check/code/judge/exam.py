"""The points at which a program's gradients are compared with the truth."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice

import numpy as np

from ....core import Value
from ...report import CANNOT_TELL, listed
from ..forms.form import Answer, CannotTell, Form, Roles
from ..run.bench import Bench, Program
from ..run.probe import Allowances, TooSlow
from ..run.state import Path, Snapshot, differs, floats, get, leaves, name_of, put
from .sizes import Resizer, Resizing
from .truth import Mark, Truth, spread

Marks = dict[Path, Mark]

FAILURES = (Exception, TooSlow, SystemExit)  # Of the checked code.
WORTH_SHARING = 2000  # Numbers in one variable.
MOST_SETTINGS = 12
RANDOM = (
    "Two runs from the same values give different {}, so something in the code is random in a way that cannot be "
    "repeated. Draw from np.random, or from a generator that is made once outside, or give the generator a seed."
)
ORDER = ("wrong", "right", "zero", CANNOT_TELL)  # Of the verdicts at several points, the first here counts.


def wrong_in(marks: Marks) -> frozenset[Path]:
    return frozenset(path for path, mark in marks.items() if mark.verdict == "wrong")


class Exam:
    """`program` must run. Its loss is the truth for every edited version of it."""

    def __init__(self, bench: Bench, form: Form, program: Program, roles: Roles | None = None) -> None:
        self.bench, self.form, self.program = bench, form, program
        self.roles = roles or form.roles(bench, program)
        if not self.roles.names:
            raise CannotTell(
                "No parameter was found: no array or number has both a gradient and an effect on the loss."
            )
        self.start = self._with_data_shared(self.roles.start)
        self._truths: dict[Snapshot, Truth] = {}
        self._own_losses: dict[Snapshot, float | None] = {}
        self._resizings: dict[object, Resizing] = {}
        self._refuse_chance()
        # Zero weights and round inputs often sit exactly on a kink, so even the user's point is moved a little.
        self.near = self._moved(lambda x, noise: x + 1e-3 * max(spread(x), 0.01) * noise)
        if not np.isfinite(self.loss(program, self.near)):
            raise CannotTell("The loss is NaN or infinite here. Look for a log of 0, or scale the inputs down.")

    def _with_data_shared(self, start: Snapshot) -> Snapshot:
        begun = time.perf_counter()
        after = self.bench.run(self.program, start, self.form.answer)[1]
        self.seconds = time.perf_counter() - begun
        afters = [after, self.bench.run(self.program, start, self.form.loss)[1]]
        shared, own = set(), {id(get(start.state, path)) for path in self.roles.names}
        for name, value in start.state.items():
            found = leaves(value, (name,)) if isinstance(value, np.ndarray | list | tuple) else {}
            is_large = sum(map(np.size, found.values())) >= WORTH_SHARING and not start.views
            if is_large and not any(id(x) in own or differs(x, get(a, p)) for p, x in found.items() for a in afters):
                shared.add(name)
                for array in (x for x in found.values() if isinstance(x, np.ndarray)):
                    array.flags.writeable = False  # It is our copy, and an edit must not spoil it.
        return Snapshot(start.state, frozenset(shared))

    def _refuse_chance(self) -> None:
        if differs(*(self.loss(self.program, self.start) for _ in range(2))):
            raise CannotTell(RANDOM.format("losses"))
        first, second = (self.answer(self.program, self.start).gradients for _ in range(2))
        if names := [name_of(path) for path, g in first.items() if g is not None and differs(g, second[path])]:
            raise CannotTell(RANDOM.format(f"gradients for {listed(names)}"))

    def _moved(self, move: Callable[[Value, Value], Value], point: Snapshot | None = None) -> Snapshot:
        rng, point = np.random.default_rng(len(self._truths) + 1), point or self.start
        return point.filled({path: move(x, rng.normal(size=x.shape)) for path, x in self.parameters(point).items()})

    def parameters(self, point: Snapshot) -> dict[Path, Value]:
        return {path: floats(get(point.state, path)) for path in self.roles.names}

    @cached_property
    def points(self) -> list[Snapshot]:
        """The user's own, and one with weights of a telling size: tiny ones and zero biases hide many a mistake."""
        moves: list[Callable[[Value, Value], Value]] = [
            lambda x, noise: 0.5 * x + _telling(x) * noise,
            lambda x, noise: x * np.exp(0.3 * noise),  # For parameters that must keep their signs.
        ]
        fair = (far for move in moves if self._is_fair(far := self._moved(move)))
        found = [self.near, *islice(fair, 1)]
        inputs = self.parameters(self.near).values()
        if self.form.has_own_scale and (len(inputs) == 1 or any(x.min() > 0 and np.ptp(x) > 0.1 for x in inputs)):
            wide = self._moved(
                lambda x, noise: 2 * max(spread(x), 1) * noise
            )  # On both sides of an activation's kinks.
            found += filter(self._is_fair, [wide])
        if any(
            mark.verdict == CANNOT_TELL for mark in self._best([self.marks(self.program, p) for p in found]).values()
        ):
            found += filter(self._is_fair, [self._moved(lambda x, noise: 0.1 * _telling(x) * noise)])
        return found

    def _is_fair(self, point: Snapshot) -> bool:
        """A point of ours must not be one at which the code's guards against overflow change its loss."""
        if not self._is_sound(point):
            return False
        if wrong_in(self.marks(self.program, point)) <= wrong_in(self.marks(self.program, self.near)):
            return True
        guarded, bare = (self.program.allowing(Allowances(without_epsilon=flag)) for flag in (False, True))
        try:
            return bool(np.isclose(self.loss(bare, point), self.loss(guarded, point), rtol=1e-3))
        except FAILURES:
            return False

    def _is_sound(self, point: Snapshot) -> bool:
        """Whether the code runs at a point of ours, and does not overflow where it did not at the user's."""

        def are_finite(at: Snapshot) -> list[bool]:
            return [g is None or bool(np.isfinite(g).all()) for g in self.answer(self.program, at).gradients.values()]

        try:
            return bool(np.isfinite(self.loss(self.program, point))) and are_finite(point) >= are_finite(self.near)
        except FAILURES:
            return False

    def loss(self, program: Program, point: Snapshot, numbers: Mapping[Path, Value] = {}) -> float:
        return self.bench.run(program, point, self.form.loss, numbers)[0]

    def answer(self, program: Program, point: Snapshot) -> Answer:
        return self.bench.run(program, point, self.form.answer)[0]

    def truth(self, point: Snapshot, program: Program | None = None) -> Truth:
        if point not in self._truths:
            runner = program or self.program

            def loss(numbers: Mapping[Path, Value]) -> float:
                try:
                    return self.loss(runner, point, numbers)
                except ArithmeticError, ValueError:  # As `math.log` raises where `np.log` gives NaN.
                    return np.nan

            self._own_losses[point] = self.answer(runner, point).own_loss
            self._truths[point] = Truth(loss, self.parameters(point), 3 if point is self.near else 2)
        return self._truths[point]

    def marked(self, answer: Answer, point: Snapshot) -> Marks:
        truth = self.truth(point)
        return {path: truth.mark(path, gradient, answer.blur) for path, gradient in answer.gradients.items()}

    def marks(self, program: Program, point: Snapshot) -> Marks:
        self.truth(point)
        return self.marked(self.answer(program, point), point)

    def verdicts(self, program: Program) -> Marks:
        return self._best([self.marks(program, point) for point in self.points])

    def _best(self, marks: list[Marks]) -> Marks:
        return {path: min((m[path] for m in marks), key=lambda m: ORDER.index(m.verdict)) for path in self.roles.names}

    def common_factor(self, program: Program) -> float | None:
        """The number by which all gradients can be divided to be right, if there is one."""
        factors = [mark.factor for point in self.points for mark in self.marks(program, point).values() if mark.factor]
        factor = float(np.median(factors)) if factors else 0.0
        for point in self.points if factor else ():
            answer = self.answer(program, point)
            divided = {path: g if g is None else g / factor for path, g in answer.gradients.items()}
            if wrong_in(self.marked(Answer(divided, blur=answer.blur / abs(factor)), point)):
                return None
        return factor or None

    def has_weight_decay(self, program: Program) -> bool:
        """Whether each wrong gradient is right after a positive multiple of its parameter is taken off."""
        truth, answer = self.truth(self.points[-1]), self.answer(program, self.points[-1])
        for path in wrong_in(self.marked(answer, self.points[-1])):
            gradient, x, (directions, true, _) = answer.gradients[path], truth.parameters[path], truth.slopes[path]
            if gradient is None or gradient.shape != x.shape or x.size < 2:
                return False
            along = directions @ x.ravel()
            rate = (directions @ gradient.ravel() - true) @ along / (along @ along)
            if rate <= 0 or truth.mark(path, gradient - rate * x, answer.blur).verdict == "wrong":
                return False
        return True

    def keeps_own_loss(self, answer: Answer, point: Snapshot) -> bool:
        self.truth(point)
        return _alike(answer.own_loss, self._own_losses[point])

    def keeps_loss(self, program: Program, point: Snapshot) -> bool:
        return _alike(self.loss(program, point), self.truth(point).here)

    def wrong_at(self, program: Program, point: Snapshot) -> frozenset[Path]:
        """The gradients of an edited program that are wrong. All are, if it fails or if its forward pass differs."""
        try:
            answer = self.answer(program, point)
            if point not in self._truths:
                self.truth(point, self.program if self._runs(self.program, point, self.form.answer) else program)
            if self.keeps_own_loss(answer, point) and self.keeps_loss(program, point):
                return wrong_in(self.marked(answer, point))
        except FAILURES:
            pass
        return frozenset(self.roles.names)

    def _runs(self, program: Program, point: Snapshot, action: Callable[..., object]) -> bool:
        try:
            self.bench.run(program, point, action)
        except FAILURES:
            return False
        return True

    @cached_property
    def resizer(self) -> Resizer:
        return Resizer(self.points[min(1, len(self.points) - 1)], self.roles.names)

    def resizings(self, program: Program, only_data: bool = False) -> list[Resizing]:
        """The other sizes at which this program runs, or any that was asked about before it."""
        here = self.truth(self.points[min(1, len(self.points) - 1)]).here

        def runs(point: Snapshot) -> bool:
            try:
                # If the loss is the same, the new elements were not read, as with `zip`.
                return (
                    bool(np.isfinite(loss := self.loss(program, point)))
                    and loss != here
                    and self._runs(program, point, self.form.answer)
                )
            except FAILURES:
                return False

        for resizing in self.resizer.resizings(runs, only_data):
            self._resizings.setdefault((resizing.axes, resizing.new), resizing)
        return list(self._resizings.values())

    def for_searching(self, program: Program) -> Snapshot:
        """The point that shows the most, with fewer samples if it shows the same with those."""
        point = max(reversed(self.points), key=lambda point: len(wrong_in(self.marks(program, point))))
        smaller = Resizer(point, self.roles.names).smaller(self._is_sound)
        return next(
            (other for other in smaller if self.wrong_at(program, other) == self.wrong_at(program, point)), point
        )

    def with_other_settings(self, kind: type[int] | type[float]) -> Iterator[Snapshot]:
        """The far point with one number changed that the loss reads, such as a stride or a probability."""
        point = self.points[-1]
        own = {p: x for p, x in leaves(point.state).items() if isinstance(x, kind) and p not in self.roles.names and x}
        for path, x in list(own.items())[:MOST_SETTINGS]:
            for new in [x * 0.7] if isinstance(x, float) else {x + 1, max(x - 1, 1)}:
                other = Snapshot(put(point.fresh(), path, new), point.shared)
                if self._is_sound(other) and self.loss(self.program, other) != self.truth(point).here:
                    yield other


def _alike(a: float | None, b: float | None) -> bool:
    return a is None or b is None or abs(a - b) <= 1e-12 * abs(b)


def _telling(x: Value) -> float:
    """A spread of weights at which activations are neither straight nor flat."""
    return (
        float(0.8 / np.sqrt(x.size / min(x.shape[0], x.shape[-1])))
        if x.ndim > 1 and min(x.shape) > 1
        else 0.8 / np.sqrt(max(x.size, 4))
    )
