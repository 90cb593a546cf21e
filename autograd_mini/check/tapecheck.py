"""The tape against finite differences."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..core import Node, Value
from ..ops.trees import leaves, tree_map
from ..ops.values import floating, holds_tensors, value_of
from ..safety.passes import whole_history
from ..safety.saturation import is_saturated_log
from ..tensor import Tensor
from ..tensor.context import transforming
from ..tensor.graphs import Graph
from .differences import nudging
from .report import Finding, Report, Reveal, Row, checked_reveal

ONE_BY_ONE = 128  # A larger input is nudged in a few random directions, each of which moves every element.
DIRECTIONS = 6
# A rule must be linear in g. One that forgets g, masks it or clips it can still be right for g = 1.
SEEDS = (1.0, -2.0, 1024.0)  # Powers of two, so that a linear rule gives the very same digits.
MOST_OPS = 200  # How many records are searched for the rule at fault.

Scalar = Callable[[], Tensor]


class Comparison(NamedTuple):
    error: float
    verdict: str
    worst: str  # The two slopes where they differ most.
    notes: list[str]


def gradcheck(f: Callable[..., Any], *args: Any, order: int = 1, reveal: Reveal = "fix") -> Report:
    """Compare the tape's derivatives of `f(*args)`, up to `order`, with central differences.

    Every numeric argument is checked, so let `f` close over labels and indices. A leaf `Tensor` is nudged
    in place and restored. A result of any shape is summed with fixed random weights. If the two disagree,
    the report names the op whose rule is at fault. `reveal="where"` leaves out the numbers, `"verdict"` the op too.

    >>> gradcheck(lambda x, y: (x * y).tanh(), [0.5, -1.0], 2.0, order=2).ok
    True
    """
    checked_reveal(reveal)
    if not callable(f):
        raise TypeError(
            f"f must be a function, not {type(f).__name__}, since it is run again at nudged inputs: "
            "gradcheck(lambda w: (w * 1.5).tanh(), w). To check your own numbers, use cross_check(loss, {w: dw})."
        )
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be a whole number from 1, not {order!r}.")
    inputs: dict[Tensor, str] = {}
    given = [_wrapped(arg, f"argument {i + 1}", inputs) for i, arg in enumerate(args)]
    if not inputs:
        raise ValueError("gradcheck has nothing to check. Give the point after the function: gradcheck(f, x).")
    users_own = {id(x) for x in leaves(args)}

    def afresh(x: object) -> object:
        """`f` may write into an array that it is given. So each call gets a new tensor for the same leaf."""
        return Tensor.at_node(x.node, value_of(x)) if isinstance(x, Tensor) and id(x) not in users_own else x

    report = Report("The tape against finite differences", [])
    with transforming(), np.errstate(all="ignore"):
        scalar: Scalar = lambda: _weighted_sum(f(*tree_map(afresh, given)))  # noqa: E731
        first, second = scalar().item(), scalar().item()
        if not np.isfinite(first):
            raise ValueError(f"The function gives {first} at this point. Check it where it is finite.")
        if abs(first - second) > 1e-12 * abs(first):
            raise ValueError("The function gave two results for one input. Fix its seed, or call model.eval().")
        for k in range(1, order + 1):
            for name, result in zip(inputs.values(), _compare(scalar, list(inputs))):
                name = name if k == 1 else f"{name}, order {k}"
                report.rows.append(Row(name, result.error, result.verdict))
                report.notes += [f"{name} {note}" for note in result.notes]
                if result.verdict == "wrong":
                    report.findings.append(_blame(scalar, name, result.worst))
                elif result.verdict == "zero" and k == 1:
                    text = "Both gradients are all zero, which shows little: the result is flat here, or ignores it."
                    report.findings.append(Finding("all_zero", name, text))
            if not report.ok:  # Higher derivatives would only repeat it.
                break
            scalar = _differentiated(scalar, list(inputs))
    return report.revealing(reveal)


def _wrapped(arg: Any, name: str, inputs: dict[Tensor, str]) -> Any:
    """The argument with tensors for its numbers. They are added to `inputs`."""
    if arg is None or isinstance(arg, str | bool) or (isinstance(arg, Tensor) and not arg.requires_grad):
        return arg
    if isinstance(arg, dict | frozendict):
        wrapped = {key: _wrapped(item, f"{name}[{key!r}]", inputs) for key, item in arg.items()}
        return wrapped if isinstance(arg, dict) else frozendict(wrapped)
    if isinstance(arg, list | tuple) and (holds_tensors(arg) or not all(map(np.isscalar, leaves(arg)))):
        items = [_wrapped(item, f"{name}[{i}]", inputs) for i, item in enumerate(arg)]
        return arg._make(items) if hasattr(arg, "_make") else type(arg)(items)
    t = arg if isinstance(arg, Tensor) and arg.op is None else Tensor(floating(value_of(arg), np.float64))
    inputs.setdefault(t, t.name or " ".join(t.path) or name)
    return t


def _weighted_sum(result: Any) -> Tensor:
    """One number from a result of any shape. A plain sum would hide errors: that of a softmax is constant."""
    parts = [y if isinstance(y, Tensor) else Tensor(y, requires_grad=False) for y in leaves(result)]
    if not parts:
        raise TypeError("The function returned nothing. It must return the value to differentiate.")
    if len(parts) == 1 and not parts[0].shape:
        return parts[0]
    rng = np.random.default_rng(0)
    first, *rest = (ops.sum(y * rng.uniform(0.5, 1.5, y.shape)) for y in parts)
    return sum(rest, first)


def _pulled(y: Tensor, inputs: list[Tensor], on_tape: bool, seed: float | None = None) -> list[Value]:
    grads = Graph(y.current().node, [x.node for x in inputs]).pull(seed, on_tape)
    return [np.zeros(x.shape) if g is None else g for x, g in zip(inputs, grads)]


def _differentiated(scalar: Scalar, inputs: list[Tensor]) -> Scalar:
    return lambda: _weighted_sum(_pulled(scalar(), inputs, on_tape=True))


def _compare(scalar: Scalar, inputs: list[Tensor]) -> Iterator[Comparison]:
    y = scalar()
    nodes = _ops_behind(y)
    eps = max(float(np.finfo(node.value.dtype).eps) for node in (y.node, *(x.node for x in inputs), *nodes))
    # Rounding errs by a fraction of the terms of the last sum, which may be far larger than their total.
    size = max([abs(y.item()), *(float(np.abs(_finite(node.value)).sum()) for node in nodes[-2:])])
    passes = [[np.ravel(g) / seed for g in _pulled(y, inputs, False, seed)] for seed in SEEDS]
    whole = max(float(np.abs(_finite(g)).max(initial=0)) for g in passes[0])
    for x, (grad, *others) in zip(inputs, zip(*passes)):
        result = _compare_one(lambda: float(scalar().item()), x, grad, eps, size, whole)
        for seed, other in zip(SEEDS[1:], others):
            has_overflowed = seed > 2 and np.isinf(other).any()
            if result.verdict != "wrong" and not has_overflowed and not np.array_equal(grad, other):
                again = _compare_one(lambda: float(scalar().item()), x, other, eps, size, whole)
                text = f"A backward pass from {seed:g} is not {seed:g} times one from 1, so a rule is not linear in g."
                result = again._replace(worst=f"{text} {again.worst}") if again.verdict == "wrong" else result
        yield result


def _ops_behind(y: Tensor) -> list[Node]:
    return [node for node in whole_history(y.current().node) if node.op is not None]


def _finite(x: Value) -> Value:
    return np.nan_to_num(x, posinf=0, neginf=0)


def _compare_one(f: Callable[[], float], x: Tensor, grad: Value, eps: float, size: float, whole: float) -> Comparison:
    h, notes, is_large = eps ** (1 / 3), [], x.size > ONE_BY_ONE
    moves = [(slice(i, i + 1), np.ones(1)) for i in range(0 if is_large else x.size)]
    if is_large:
        rng, steepness = np.random.default_rng(1), np.abs(_finite(grad))
        # Every other direction spares the steepest elements, which would drown an error in the rest.
        usual = np.quantile(steepness, 0.9) or np.inf
        spared = np.where(steepness > usual, usual / steepness, 1)
        moves = [(slice(0, x.size), rng.uniform(-1, 1, x.size) * spared ** (k % 2)) for k in range(DIRECTIONS)]
        notes.append(f"has {x.size} elements, so it was nudged in {DIRECTIONS} random directions.")
    tape = np.array([np.sum(grad[part] * direction) for part, direction in moves])
    scale, rounding = float(np.abs(_finite(tape)).max(initial=0)), 4 * eps * size / h
    own = np.array([np.linalg.norm(_finite(grad[part] * direction)) for part, direction in moves])
    allowed = 1e-6 * np.maximum(own, 1e-2 * scale) if eps < 1e-10 else np.full(len(moves), 2e-3 * scale)
    allowed = np.maximum(allowed, (1e-9 if eps < 1e-10 else 2e-6) * whole) + rounding + 1e-3 * h * h * (not whole)

    found = tape.astype(float)
    with nudging(x) as (start, put):
        slopes = Slopes(f, start.ravel(), put, grad, h, eps * size)
        for k, (part, direction) in enumerate(moves):
            found[k] = slopes.along(part, direction, allowed[k])
            if is_large and not abs(found[k] - tape[k]) <= allowed[k]:  # Each further one would cost a search.
                break

    if slopes.at_kink:
        notes.append("is at a kink, with no derivative. The tape's slope lies between those of the two sides.")
    if rounding > 0.05 * scale > 1e-9 * whole:
        notes.append("moves the result little more than rounding does, so this check is weak. Try float64.")
    gaps = np.nan_to_num(np.abs(found - tape), nan=np.inf, posinf=np.inf)
    is_right = bool(np.all(gaps <= allowed))
    if not gaps.size or (not tape.any() and not slopes.at_kink and is_right):
        return Comparison(0.0, "zero", "", notes)
    k = int(np.where(is_right | (gaps > allowed), gaps, -1).argmax())
    element = [int(i) for i in np.unravel_index(k, x.shape)]
    place = "In a random direction" if is_large else f"At element {element}" if element else "Here"
    worst = f"{place} the tape gives {tape[k]:.8g}, and finite differences give {found[k]:.8g}."
    error = float(gaps[k]) / (max(scale, float(np.abs(_finite(found)).max()), allowed[k]) or 1.0)
    return Comparison(error, "right" if is_right else "wrong", worst, notes)


class Slopes:
    """Finite differences of `f` in one input, which try hard to agree with `grad` before they contradict it."""

    def __init__(
        self,
        f: Callable[[], float],
        flat: Value,
        put: Callable[[Any, Value], None],
        grad: Value,
        h: float,
        noise: float,
    ) -> None:
        self.f, self.flat, self.put, self.grad, self.h, self.noise = f, flat, put, grad, h, noise
        self.here, self.at_kink = f(), False

    def along(self, part: slice, direction: Value, allowed: float) -> float:
        """The slope when these elements move in this direction."""
        tape, found = float(np.sum(self.grad[part] * direction)), self._by_steps(part, direction, allowed)
        if abs(found - tape) <= allowed or len(direction) == 1:
            return found
        # One element near a pole spoils the step for all. A slope is the sum of its halves', each with its own step.
        half, total = len(direction) // 2, tape
        middle = part.start + half
        for piece, moved in (
            (slice(part.start, middle), direction[:half]),
            (slice(middle, part.stop), direction[half:]),
        ):
            total += self.along(piece, moved, allowed) - float(np.sum(self.grad[piece] * moved))
            if not abs(total - tape) <= allowed:
                return found
        return total

    def _by_steps(self, part: slice, direction: Value, allowed: float) -> float:
        """No one step suits every function: a kink or a pole may be near. A wrong rule fails them all."""
        h, tape = self.h, float(np.sum(self.grad[part] * direction))
        typical = float(np.abs(_finite(self.flat[part])).mean()) or 1.0
        steps = [h * max(typical, 1), h * min(typical, 1) / 30, h * min(typical, 1) / 900, h * 30]
        finer = [30 * h * typical, *(2.0 ** np.round(np.log2(steps[0] / 16**k)) for k in range(1, 6))]
        sides: list[tuple[float, float]] = []
        gaps: list[float] = []
        for step in steps + finer * (len(direction) == 1):
            if len(sides) >= len(steps) and self.noise / step > min(gaps) / 4:  # It would agree only by chance.
                continue
            sides.append(self._sides(part, direction, step))
            gaps.append(float(np.nan_to_num(abs(np.mean(sides[-1]) - tape), nan=np.inf, posinf=np.inf)))
            if gaps[-1] <= allowed / 4:  # With room to spare, since the slopes of halves are added up.
                break
        central = np.mean(sides, axis=1)
        if min(gaps) <= allowed:
            return float(central[np.argmin(gaps)])
        if _at_kink(sides, tape, allowed):
            self.at_kink = True
            return tape
        return float(central[np.argmax(np.isfinite(central))])

    def _sides(self, part: slice, direction: Value, step: float) -> tuple[float, float]:
        self.put(part, self.flat[part] + step * direction)
        above = self.f()
        self.put(part, self.flat[part] - step * direction)
        below = self.f()
        self.put(part, self.flat[part])
        return (self.here - below) / step, (above - self.here) / step


def _at_kink(sides: list[tuple[float, float]], slope: float, allowed: float) -> bool:
    """Whether the slopes on the two sides stay apart as the step shrinks, with the tape's between them."""
    wide, narrow = (abs(right - left) for left, right in sides[:2])
    margin = allowed + 1e-3 * narrow
    return 100 * allowed < wide < 2 * narrow < 4 * wide and min(sides[1]) - margin <= slope <= max(sides[1]) + margin


def _blame(scalar: Scalar, name: str, worst: str) -> Finding:
    """Check each op behind the result by itself. Those that are not built in are likelier, so they go first."""
    nodes = sorted(_ops_behind(scalar()), key=lambda node: not (node.op and node.op.written))
    for node in itertools.filterfalse(is_saturated_log, nodes[:MOST_OPS]):  # Those need their logits beside them.
        assert node.op is not None
        recorded = [i for i, x in enumerate(node.parents) if x.requires_grad]
        args: list[Any] = [Tensor(a, dtype=np.float64) if i in recorded else a for i, a in enumerate(node.args)]

        def alone(node: Any = node, args: list[Any] = args) -> Tensor:
            return _weighted_sum(node.op(*args, **node.options))

        for i, result in zip(recorded, _compare(alone, [args[i] for i in recorded])):
            if result.verdict == "wrong":
                text = f"{worst} Checked by itself, the rule of {node.op.name} for its input {i + 1} is wrong."
                return Finding("wrong_rule", f"{name}, through {node.op.name}", text)
    advice = "Look for a value that leaves the tape (.data, .item(), .detach()), or for a jump at this point."
    return Finding("unknown", name, f"{worst} No op was found wrong by itself. {advice}")
