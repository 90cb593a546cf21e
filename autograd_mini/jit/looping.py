"""`scan`: a compiled function, called in a loop that is compiled too."""

import functools
import time
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..ops import asarray, is_probability, stack
from ..ops.trees import leaves, refill
from ..ops.values import is_recorded, value_of
from ..tensor import Tensor
from .function import Compiled, is_watched
lazy from .run.version import Version

SLICE = 0.05  # Seconds in native code between chances for Ctrl-C.


class Scan:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.step, self.__wrapped__ = Compiled(function), function

    def describe(self, detail: str | None = None) -> str:
        """What the loop's body runs natively, and what through NumPy."""
        loop = "native" if self.step.versions and self.step.versions[0].can_repeat else "in Python"
        return self.step.describe(detail) + (f"\nThe loop is {loop}." if self.step.versions and not detail else "")

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self._as_method, instance)

    def _as_method(self, instance: Any, /, *sequences: Any, **shared: Any) -> Any:
        return self._method(*sequences, _instance=instance, **shared)

    @functools.cached_property
    def _method(self) -> Scan:
        function = self.__wrapped__
        return Scan(lambda *rows, _instance, **shared: function(_instance, *rows, **shared))

    def __call__(self, *sequences: Any, **shared: Any) -> Any:
        arrays: list[Any] = [asarray(value_of(x)) for x in sequences]
        lengths = {len(x) if x.ndim else 0 for x in arrays}
        if len(lengths) != 1 or 0 in lengths:
            shapes = ", ".join(str(x.shape) for x in arrays) or "none"
            raise ValueError(
                f"scan needs arrays whose first axes have one length, 1 or more. The shapes are: {shapes}."
            )
        (length,) = lengths
        if is_watched() or any(map(is_recorded, sequences)):
            return self._in_python([], sequences, length, shared)

        # A turn may write into its row, or into the tensor whose `.data` the rows are.
        given = [x if type(x) is np.ndarray else np.array(array) for x, array in zip(sequences, arrays)]
        arrays = [np.ascontiguousarray(x, x.dtype.newbyteorder("=")) for x in arrays]
        done, count, stacks, first = 0, 16, list[Any](), None
        while done < length:
            result = self.step(*[x[done] for x in given], **shared)
            if not done and any(
                isinstance(x, Tensor) and (x.requires_grad or is_probability(x)) for x in leaves(result)
            ):
                return self._in_python([result], given, length, shared)
            values = [value_of(x) for x in leaves(result)]
            if not done:
                first, stacks = result, [np.repeat(np.asarray(x)[None], length, 0) for x in values]
            for results, x in zip(stacks, values):
                results[done] = x
            done += 1
            while done < length and self.step.versions:
                if any(id(x.base) in self.step.versions[0].memories for x in given):
                    break
                count, start = min(count, length - done, 2**30), time.perf_counter()
                finished = _repeat(self.step.versions[0], arrays, stacks, shared, done, count)
                done, self.step.hits = done + finished, self.step.hits + finished
                if finished < count:  # A plain call will see to it.
                    break
                count = max(1, min(64 * count, int(count * SLICE / (time.perf_counter() - start + 1e-9))))
        is_tensor = [isinstance(x, Tensor) for x in leaves(first)]
        return refill(first, [Tensor(x, requires_grad=False) if t else x for x, t in zip(stacks, is_tensor)])

    def _in_python(self, results: list[Any], sequences: Sequence[Any], length: int, shared: dict[str, Any]) -> Any:
        """The rest of the loop, where its results must be on the tape."""
        results += [self.step(*(x[i] for x in sequences), **shared) for i in range(len(results), length)]
        return refill(results[0], [stack(column) for column in zip(*map(leaves, results))])


def _repeat(version: Version, arrays: list[Any], stacks: list[Any], shared: Any, start: int, count: int) -> int:
    """Run up to `count` turns in native code, and return how many were finished."""
    executable = version.executable
    sources = [f"args[{i}]" for i in range(len(arrays))]
    if not version.can_repeat or not version.arguments.keys() >= {*sources} or len(version.results) != len(stacks):
        return 0
    inputs = [version.arguments[source] for source in sources]
    left = [count]

    def run() -> Any:
        before = [
            (executable.address(ref), x.ctypes.data + start * x[0].nbytes, x[0].nbytes, 0, x[0].nbytes)
            for ref, x in zip(inputs, arrays)
            if ref
        ]
        after = [
            (x.ctypes.data + start * x[0].nbytes, executable.address(ref), x[0].nbytes, x[0].nbytes, 0)
            for ref, x in zip(version.results, stacks)
            if ref
        ]
        status = executable.job(0, len(executable.table), count, before, after)()
        left[0] = status % 2**32
        return status

    is_fit = all(
        ref is None or (ref.shape, ref.dtype) == (x.shape[1:], x.dtype) for ref, x in zip(version.results, stacks)
    )
    if is_fit:
        # A large argument is bound, not copied, and the loop will write into it. So it gets a copy of its own.
        version.call(tuple(x[start].copy() for x in arrays), shared, run)
    return count - left[0]


def scan(function: Callable[..., Any]) -> Scan:
    """Compile `function` and a loop that calls it on each row of its arguments, and stacks the results.

    `scan(f)(xs, ds, lr=0.1)` does what `[f(x, d, lr=0.1) for x, d in zip(xs, ds)]` does. State is carried
    from turn to turn in tensors, such as a model's weights.

    >>> total = Tensor(0.0)
    >>> def add(x):
    ...     total.data += x
    ...     return total.data
    >>> scan(add)([1.0, 2.0, 3.0])
    array([1., 3., 6.])
    """
    return Scan(function)
