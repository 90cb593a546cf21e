"""Ops that choose, element by element, between their inputs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast, overload

import numpy as np

from ...core import Value
from ..definition import Primitive, primitive
from ..registry import differentiable, implements
from ..values import FLOATS, Condition, Data, Variable, is_recorded, possibly, value_of

if TYPE_CHECKING:

    class Where(Primitive):
        """For type checkers: it returns a tensor if either choice is one, whatever the condition is."""

        @overload  # type: ignore[override]
        def __call__[T: Variable](self, condition: Data, a: T, b: Data, /) -> T: ...
        @overload
        def __call__[T: Variable](self, condition: Data, a: Data, b: T, /) -> T: ...
        @overload
        def __call__(self, condition: Data, a: Data, b: Data, /) -> Value: ...
        def __call__(self, condition: Any, a: Any, b: Any, /) -> Any: ...


def _where(condition: Condition, a: Value | float, b: Value | float) -> Value:
    chosen: Value = np.where(condition, a, b)
    return chosen[()]


def unless(blocked: Condition, g: Value) -> Value:
    """0 where `blocked`, even if g is NaN there, and g elsewhere."""
    if type(g) is np.float64 and type(blocked) is np.bool_:
        return np.float64(0) if blocked else g
    if type(g) is np.ndarray is type(blocked) and g.size > 2000 and g.dtype in FLOATS:
        # np.where branches on each element, which takes ten times as long as multiplying their bits by 0 or 1.
        return (g.view(f"i{g.itemsize}") * ~blocked).view(g.dtype)  # type: ignore[no-any-return]
    return _where(blocked, 0.0, g)


_choose = primitive(
    _where,
    None,
    lambda g, out, condition, a, b: unless(condition == 0, g),
    lambda g, out, condition, a, b: unless(condition != 0, g),
    name="where",
    doc="a where the condition holds, and b elsewhere. What is not chosen gets gradient 0, even if it is NaN.",
    elementwise=True,
    selecting=True,
    moving=True,
    style="silent",
)
where = cast("Where", _choose)


_undefined_slope: Primitive = primitive(
    lambda x, at: _where(at & (x != 0), np.nan, np.zeros_like(x)),
    lambda g, out, x, at: _undefined_slope(g, at),
    None,
    name="undefined_slope",
    doc="0 where x is 0, and a slope of NaN wherever `at` is true.",
    hint="norm, std, hypot and abs have no second derivative at 0. For a square, write (x**2).sum() or var.",
    elementwise=True,
)


def at_tip(share: Value, x: Value, is_tip: Callable[[], Condition]) -> Value:
    """A rule's share for a function that is a cone, such as ‖x‖, whose tip is at x = 0.

    Its slope there is 0 by convention. But the second derivative of ‖x‖², which is 2, would then come out as 0.
    So if the share is differentiated, and x moves at the tip, the result is NaN.
    """
    if not is_recorded(x) or not possibly(tip := is_tip()):
        return share
    return share + _undefined_slope(x, tip)


def _winner_takes(g: Value, wins: Value, ties: Value) -> Value:
    return _where(wins, g, _where(ties, g / 2, 0.0))


maximum = primitive(
    np.maximum,
    lambda g, out, a, b: _winner_takes(g, (a > b) | (a != a), a == b),  # NaN wins, as it does in the result.
    lambda g, out, a, b: _winner_takes(g, (b > a) | (b != b), a == b),
    doc="The larger of a and b. A tie shares the gradient equally.",
    elementwise=True,
    selecting=True,
    kink=lambda a, b: a == b,
    formula=(
        lambda g, out, a, b: g * ((a > b) + 0.5 * (a == b)),
        lambda g, out, a, b: g * ((b > a) + 0.5 * (b == a)),
    ),
)
minimum = primitive(
    np.minimum,
    lambda g, out, a, b: _winner_takes(g, (a < b) | (a != a), a == b),
    lambda g, out, a, b: _winner_takes(g, (b < a) | (b != b), a == b),
    doc="The smaller of a and b. A tie shares the gradient equally.",
    elementwise=True,
    selecting=True,
    kink=lambda a, b: a == b,
    formula=(
        lambda g, out, a, b: g * ((a < b) + 0.5 * (a == b)),
        lambda g, out, a, b: g * ((b < a) + 0.5 * (b == a)),
    ),
)
implements(np.maximum)(maximum)
implements(np.minimum)(minimum)


@implements(np.where)
def _numpy_where(condition: Value, *choices: Value) -> Value | tuple[Value, ...]:
    return where(condition, *choices) if choices else np.nonzero(value_of(condition))


def _not_cut_off(g: Value, x: Value, low: Value, high: Value) -> Value:
    return _winner_takes(g, ((x < high) & (low < high)) | (x != x), (x == high) | ((low == high) & (x < high)))


_clip = primitive(
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda g, out, x, low, high: _winner_takes(_not_cut_off(g, x, low, high), (x > low) | (x != x), x == low),
    lambda g, out, x, low, high: _winner_takes(_not_cut_off(g, x, low, high), low > x, x == low),
    lambda g, out, x, low, high: g - _not_cut_off(g, x, low, high),
    name="clip",
    elementwise=True,
    selecting=True,
    kink=lambda x, low, high: 1 * (x == low) - 1 * (x == high),
    formula=(
        lambda g, out, x, low, high: g * ((x > low) * (x < high) + 0.5 * (x == low) + 0.5 * (x == high)),
        lambda g, out, x, low, high: g * ((x < low) + 0.5 * (x == low)),
        lambda g, out, x, low, high: g * ((x > high) + 0.5 * (x == high)),
    ),
)


@implements(np.clip)
@differentiable
def clip(
    x: Value, a_min: Data | None = None, a_max: Data | None = None, *, min: Data | None = None, max: Data | None = None
) -> Value:
    """minimum(maximum(x, a_min), a_max). Either bound may be None, and an x on a bound gets half the gradient.

    >>> clip([-1.0, 0.5, 2.0], 0, 1)
    array([0. , 0.5, 1. ])
    """
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return _clip(x, -np.inf if low is None else low, np.inf if high is None else high)


@implements(np.nan_to_num)
@differentiable
def nan_to_num(
    x: Value, *, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    """Replace NaN with a number, and infinities with the largest floats or the numbers given."""
    if not copy and hasattr(x, "ndim") and x.ndim:
        x[...] = nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
        return x
    x = where(np.isnan(x), nan, x)
    largest = float(np.finfo(x.dtype).max)
    x = where(x == np.inf, largest if posinf is None else posinf, x)
    return where(x == -np.inf, -largest if neginf is None else neginf, x)
