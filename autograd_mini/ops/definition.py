"""`primitive`: how an op is made, and what calling one does."""

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from ..core import Op, Options, Rule, Value, runner
from . import user_code
from .values import NUMBERS, Data, Variable, in_one_dtype, numeric, tensor_in

# The library's own ops, in the order in which they were defined.
BUILT_IN: list[Primitive] = []


class Primitive(Op):
    """An op that can be called like a NumPy function. Make one with `primitive`."""

    most_inputs: int = sys.maxsize

    @overload
    def __call__[T: Variable](self, x: T, /, *inputs: Data, **options: object) -> T: ...
    @overload
    def __call__[T: Variable](self, x: Data, y: T, /, *inputs: Data, **options: object) -> T: ...
    @overload
    def __call__[T: Variable](self, x: Data, y: Data, z: T, /, *inputs: Data, **options: object) -> T: ...
    @overload
    def __call__(self, /, *inputs: Data, **options: object) -> Value: ...
    def __call__(self, /, *inputs: Any, **options: object) -> Any:
        if len(inputs) > self.most_inputs:
            raise TypeError(f"{self.name} was given {len(inputs)} inputs, but takes {self.most_inputs}.")
        if options and isinstance(self.forward, np.ufunc):  # It would take them, and the rules would not.
            raise TypeError(f"ag.{self.name} takes no {min(options)}=. Write np.{self.forward.__name__}, which does.")
        for x in inputs:
            if isinstance(x, Variable):
                return x.apply(self, inputs, options)
        return _on_data(self, inputs, options)

    @property
    def __name__(self) -> str:
        return self.name

    @property
    def __signature__(self) -> inspect.Signature:
        """What `help` shows: the arguments of a rule, after g and out."""
        rule = next(filter(None, self.written[1:] or self.rules), lambda g, out, *inputs: g)
        return inspect.Signature(list(inspect.signature(rule).parameters.values())[2:])

    def __deepcopy__(self, memo: object) -> Primitive:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A model may hold a built-in op, as its activation say. That is pickled by its name."""
        if self in BUILT_IN and built_in(self.name) is self:
            return built_in, (self.name,)
        return super().__reduce_ex__(protocol)


def built_in(name: str) -> Primitive:
    return next(op for op in BUILT_IN if op.name == name)


def _on_data(op: Op, inputs: tuple[Any, ...], options: Options) -> Any:
    """An op that is given no tensor gives plain NumPy."""
    args = []
    for x in inputs:
        if type(x) not in NUMBERS and not (type(x) is np.ndarray and x.dtype.kind in "biuf"):
            if isinstance(inside := tensor_in(x), Variable):
                return inside.apply(op, inputs, options)
            x = numeric(x) if inside is None else _stacked(x)
        args.append(x)
    if set(map(type, args)) <= {float, int, bool}:
        args = list(map(np.float64, args))  # Python's own (-4) ** 0.5 is complex.
    try:
        return runner.get()(op, tuple(args), options)
    except ValueError as error:
        raise naming_shapes(error, op, args) from None


def _stacked(tracers: Any) -> Value:
    """A nested list with tracers in it, as one."""
    return numeric(tracers) if tensor_in(tracers) is None else np.stack([*map(_stacked, in_one_dtype(tracers))])


def naming_shapes(error: ValueError, op: Op, args: Sequence[Value]) -> ValueError:
    """NumPy's complaint about shapes, with the op and its inputs named."""
    if type(error) is not ValueError or not any(word in str(error) for word in ("broadcast", "matmul:")):
        return error
    shapes = " and ".join(str(np.shape(x)) for x in args)
    need = "From the right, each pair of lengths must be equal, or one must be 1." if op.elementwise else str(error)
    return ValueError(f"{op.name} cannot combine shapes {shapes}. {need} Reshape or transpose one input.")


def primitive(
    forward: Callable[..., Any],
    *rules: Callable[..., Any] | None,
    name: str | None = None,
    elementwise: bool = False,
    selecting: bool = False,
    routing: bool = False,
    variadic: bool = False,
    formula: Rule | Sequence[Rule | None] | None = None,
    notation: str | None = None,
    doc: str | None = None,
    **traits: Any,
) -> Primitive:
    """Make an op from `forward(*inputs, **options)` and one rule for each input.

    `rules[i](g, out, *inputs, **options)` returns ∂E/∂inputs[i], given g = ∂E/∂out. The engine undoes
    broadcasting. A rule of None says that the result is flat in that input. Rules written with operators,
    NumPy functions and other ops also give higher derivatives, compiled code and printed formulas.

    - `elementwise`: each element of the result depends only on the matching element of each input.
    - `routing`: the rules only move g about, as those of `reshape` and `sum` do.
    - `selecting`: routing, and some elements may go unused, as in `where` and indexing.
    - `variadic`: any number of inputs, and a single rule that returns a list of their gradients.
    - `formula`: simpler rules to print, in place of rules whose guards would print badly.
    - `notation`: how to print the op itself, with inputs by position and options by name: "‖{0}‖/{n}".
    - `doc`: the op's docstring, if not that of `forward`.

    `autograd_mini.core.Traits` lists what else can be said of an op, such as `activation=True`.

    >>> import autograd_mini as ag
    >>> cube = primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube", elementwise=True)
    >>> x = ag.Tensor(2.0)
    >>> cube(x).backward()
    >>> print(x.grad)
    12.0
    """
    if not callable(forward) or not all(rule is None or callable(rule) for rule in rules):
        raise TypeError("primitive takes a forward function, then one rule(g, out, *inputs) an input.")
    op = Primitive(
        name or str(getattr(forward, "__name__", "op")),
        forward,
        rules,
        variadic,
        elementwise=elementwise,
        selecting=selecting,
        routing=routing or selecting,
        notation=notation,
        formulas=() if formula is None else (formula,) if callable(formula) else tuple(formula),
        **traits,
    )
    op.__doc__ = doc or forward.__doc__
    if isinstance(forward, np.ufunc):  # It would take one argument more as the place to write its result.
        op.most_inputs = forward.nin
    if user_code.is_ours(sys._getframe(1).f_globals):
        BUILT_IN.append(op)
    else:
        op.written, op.forward = (forward, *rules), user_code.Forward(forward)
        op.rules = tuple(f and user_code.checked(f, op.name, None if variadic else i) for i, f in enumerate(rules))
    return op
