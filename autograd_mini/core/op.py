"""An op is a function together with its derivative."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from .traits import Traits

# An array, or anything that acts like one. Ops and rules use only operators and NumPy's functions, so a NumPy
# scalar, a tensor, a tracer of `jit` or a symbol in a formula can flow through the same code.
type Value = NDArray[Any]
type Shape = tuple[int, ...]
# An op's keyword arguments, such as `axis`. They get no gradient.
type Options = dict[str, Any]
# rule(g, out, *inputs, **options) gives ∂E/∂input, where g is ∂E/∂out.
type Rule = Callable[..., Value]


@dataclass(eq=False, repr=False)
class Op(Traits):
    """A forward function, and one rule for each of its inputs.

    A rule is one use of the chain rule: g times the derivative of the result by that input.

    >>> multiply = Op("multiply", lambda a, b: a * b, (lambda g, out, a, b: g * b, lambda g, out, a, b: g * a))
    >>> multiply.forward(2.0, 5.0)
    10.0
    >>> [rule(1.0, 10.0, 2.0, 5.0) for rule in multiply.rules]
    [5.0, 2.0]

    A rule of None says that the result is flat in that input, as `where` is in its condition.
    """

    name: str
    forward: Callable[..., Value]
    rules: tuple[Rule | None, ...]
    # An op such as `stack` takes any number of inputs. It has a single rule, which gives a list.
    variadic: bool = False

    def __repr__(self) -> str:
        return f"<op {self.name}>"
