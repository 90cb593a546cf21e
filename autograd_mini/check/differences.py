"""Finite differences: nudge an input, and see how far the result moves."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core import Value
from ..ops.values import floating, value_of
from ..tensor import Tensor, no_grad


def numerical_grad(f: Callable[[Any], Any], x: Any, *, method: str = "central", step: float | None = None) -> Any:
    """∂f/∂x from (f(x + ε) − f(x − ε)) / 2ε or, with `method="forward"`, from (f(x + ε) − f(x)) / ε.

    `f(x)` returns a scalar, and is called once or twice for each element. A `Tensor` is nudged in place and
    restored, so it can be a model's weight. The default ε balances the formula's error against rounding.

    >>> numerical_grad(lambda x: (x**2).sum(), [1, 2]).round(6)
    array([2., 4.])
    >>> print(numerical_grad(lambda x: x**2, 3.0, method="forward", step=0.5))
    6.5
    """
    if not callable(f):
        raise TypeError(f"f must be a function, not {type(f).__name__}: numerical_grad(lambda x: x * x, 2.0).")
    if method not in ("central", "forward"):
        raise ValueError(f"method must be 'central' or 'forward', not {method!r}.")
    if step is not None and not 0 < step < np.inf:
        raise ValueError(f"step must be a number above 0, not {step}. Leave it out for a good default.")
    tensor = x if isinstance(x, Tensor) else Tensor(floating(x, np.float64))

    def evaluate() -> Any:
        y = f(tensor if tensor is x else value_of(tensor).copy())
        if y is None or np.size(y := value_of(y)) != 1:
            found = "None" if y is None else f"shape {np.shape(y)}"
            raise ValueError(f"numerical_grad needs a function that returns a scalar, not {found}. Return its sum.")
        return floating(y).reshape(())[()]

    with no_grad(), nudging(tensor) as (start, put):
        here, grad = evaluate(), np.empty(start.size)
        eps = max(float(np.finfo(dtype).eps) for dtype in (here.dtype, start.dtype))
        for i, value in enumerate(start.flat):
            h = step or eps ** (1 / 3 if method == "central" else 1 / 2) * max(1.0, abs(float(value)))
            above, below = value + h, value - h if method == "central" else value
            if above == below:
                raise ValueError(f"A step of {h:g} does not change {value:g} in {start.dtype}. Use a larger one.")
            put(i, above)
            high, low = evaluate(), here
            if method == "central":
                put(i, below)
                low = evaluate()
            put(i, value)
            # Divide by the step that was taken, which rounding makes a little different from h.
            grad[i] = (float(high) - float(low)) / (float(above) - float(below))
    return grad.reshape(start.shape).astype(start.dtype)[()]


@contextmanager
def nudging(t: Tensor) -> Iterator[tuple[Value, Callable[[Any, Value], None]]]:
    """Give a tensor's value and `put(flat index, new)`, and restore the value whatever happens."""
    start = np.array(value_of(t))

    def put(index: Any, new: Value) -> None:
        if t.shape:
            t.data.flat[index] = new
        else:
            t.data = np.reshape(new, ())

    try:
        yield start, put
    finally:
        put(slice(None), start.ravel())
