"""Call the user's `backprop` and read what it returns. Whatever goes wrong there becomes a `Crash`."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import autograd_mini as ag
from autograd_mini.check.code.run.state import is_users_file

from .delta import Array

Backprop = Callable[..., Any]
Answer = list[list[Any]]

CONTRACT = (
    "backprop(weights, biases, x, d) is given lists of arrays, with each weight (outputs, inputs) and each bias "
    "(outputs,), and x and d with one row a sample, or 1-D with per_sample=True. It returns "
    "(weight_grads, bias_grads): two lists with one array a layer, first layer first."
)


class Point(NamedTuple):
    """Where a gradient is taken. In a model without biases, they are zeros."""

    weights: list[Array]
    biases: list[Array]
    x: Array
    d: Array

    def first_row(self) -> Point:
        return self._replace(x=self.x[:1], d=self.d[:1])


class Crash(Exception):
    """The function raised, which is then the `__cause__`, or it returned something that holds no gradients."""

    def line(self, backprop: Backprop) -> tuple[str, int] | None:
        """The innermost line of the user's own that was running, or else the line that defines the function."""
        while isinstance(backprop, partial):
            backprop = backprop.func
        function = inspect.unwrap(backprop if inspect.isroutine(backprop) else type(backprop).__call__)
        code = getattr(function, "__code__", None)
        found = (code.co_filename, code.co_firstlineno) if code else None
        for frame, line in traceback.walk_tb(self.__cause__.__traceback__ if self.__cause__ else None):
            file = frame.f_code.co_filename
            if is_users_file(file) or (code and file == code.co_filename):
                found = file, line
        return found


def answer_at(backprop: Backprop, per_sample: bool, point: Point) -> Answer:
    def once(x: Array, d: Array) -> Answer:
        try:
            answer = backprop([w.copy() for w in point.weights], [b.copy() for b in point.biases], x.copy(), d.copy())
        except (Exception, SystemExit) as error:
            raise Crash(f"It raised {type(error).__name__}: {error}".rstrip(": .") + ".") from error
        _check_outline(answer, point.weights)
        # Copied at once, since the function may reuse its arrays in the next call.
        return [[None if g is None else _array(g) for g in _listed(part, len(point.weights))] for part in answer]

    if not per_sample:
        return once(point.x, point.d)
    total = once(point.x[0], point.d[0])
    for x, d in zip(point.x[1:], point.d[1:]):
        if _shapes(answer := once(x, d)) != _shapes(total):
            raise Crash("It returned arrays of other shapes for one sample than for another.")
        total = [[None if g is None else g + h for g, h in zip(*parts)] for parts in zip(total, answer)]
    return [[None if g is None else g / len(point.x) for g in part] for part in total]


def _shapes(answer: Answer) -> list[list[tuple[int, ...] | None]]:
    return [[None if g is None else g.shape for g in part] for part in answer]


def _check_outline(answer: Any, weights: list[Array]) -> None:
    """Refuse all but a pair, or one pair a layer."""
    found = "None" if answer is None else type(answer).__name__
    if isinstance(answer, tuple | list):
        found = f"{len(answer)} values"
        if [getattr(part, "size", None) for part in answer] == [w.size for w in weights]:
            found = "the weight gradients alone. Add the list of bias gradients, or None if there are no biases"
        elif len(answer) == 2 or [isinstance(p, tuple | list) and len(p) for p in answer] == [2] * len(weights):
            return
    raise Crash(f"It must return a pair, (weight_grads, bias_grads), but returned {found}.")


def _array(g: Any) -> Array:
    try:
        array = np.array(ag.asarray(g.detach().data if isinstance(g, ag.Tensor) else g))
        if array.dtype.kind in "biuf":
            return array
    except TypeError, ValueError:
        pass
    raise Crash(f"It returned a gradient of type {type(g).__name__} that is no array of real numbers.")


def _listed(part: Any, layers: int) -> list[Any]:
    if part is None or (layers == 1 and not isinstance(part, list | tuple)):
        return [part] * layers
    if isinstance(part, dict) or not np.iterable(part):
        raise Crash(f"It must return lists with one array a layer, not {type(part).__name__}.")
    try:
        grads = list(part)
    except Exception as error:  # A generator runs only now.
        raise Crash(f"It raised {type(error).__name__}: {error}") from error
    return grads[1:] if len(grads) == layers + 1 and grads[0] is None else grads  # Books count layers from 1.


def same(a: Answer, b: Answer) -> bool:
    return all(np.array_equal(g, h) for parts in zip(a, b) for g, h in zip(*parts))


def arrangements(answer: Answer, point: Point, has_bias: bool) -> Iterator[tuple[Answer, list[str]]]:
    """The ways to read the answer as (weight_grads, bias_grads) that its sizes allow, each with what is amiss."""
    layers = len(point.weights)
    ways: list[tuple[Answer, list[str]]] = []
    if len(answer) == 2:
        ways += [(answer, []), (answer[::-1], ["The two lists are swapped: return (weight_grads, bias_grads)."])]
    if [len(part) for part in answer] == [2] * layers:
        text = "You returned one pair (dW, db) a layer: return two lists, ([dW1, dW2, …], [db1, db2, …])."
        ways.append(([list(part) for part in zip(*answer)], [text]))
    text = "The lists run from the last layer to the first: reverse them."
    ways += [([part[::-1] for part in parts], [*muddles, text]) for parts, muddles in ways if layers > 1]

    sizes = [[p.size for p in arrays] for arrays in point[: 1 + has_bias]]
    fitting = [
        way for way in ways if [[g is not None and g.size for g in part] for part in way[0][: len(sizes)]] == sizes
    ]
    for parts, muddles in fitting or ways[:1]:
        for name, grads in zip(("weight", "bias")[: len(sizes)], parts):
            if len(grads) != layers:
                raise Crash(f"It returned {len(grads)} {name} gradients for {layers} layers.")
            if missing := [i + 1 for i, g in enumerate(grads) if g is None]:
                raise Crash(f"It returned None for the {name} gradient of layer {missing[0]}.")
        yield parts, muddles
