"""A user's rule must be a function of its arguments alone, and for `jvp` it must be linear in g.

    def forward(x):
        kept["slope"] = np.cos(x)
        return np.sin(x)

A rule that reads `kept["slope"]` gives a wrong gradient once the op has been called again, and a second derivative
of 0, since the tape does not know where that array came from.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import types
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core import Node, Op, Value, pull_back
from ..ops.user_code import is_ours
from ..ops.values import Abstract, violated

# By op, and by whether its forward function was given the node's own options, in which it may keep things too.
_verdicts: WeakKeyDictionary[Op, dict[bool, bool]] = WeakKeyDictionary()


def check_rules(node: Node, on_tape: bool) -> None:
    """Raise if the rules of this user's op cannot give its gradient, or with `on_tape` its second derivative."""
    op: Any = node.op
    if not op.variadic and any(parent.requires_grad for parent in node.parents[len(op.rules) :]):
        place = next(i for i, parent in enumerate(node.parents) if i >= len(op.rules) and parent.requires_grad)
        raise TypeError(f"{op.name} has no rule for input {place + 1}. Give it one, or detach that input.")
    is_latest = op.forward.called_at < node.order
    if (is_latest and not on_tape) or any(isinstance(x, Abstract) for x in (node.value, *node.args)):
        return
    verdicts = _verdicts.setdefault(op, {})
    if on_tape not in verdicts:
        has_room = on_tape and any(isinstance(x, dict | list) or hasattr(x, "__dict__") for x in node.options.values())
        verdicts[on_tape] = (has_room or _have_something_in_common(op.written)) and _reads_what_was_kept(node, on_tape)
    if verdicts[on_tape]:
        harm = "its second derivative would be wrong" if on_tape else "a later call has overwritten that"
        raise RuntimeError(
            f"A rule of {op.name} reads something that its forward function kept, and {harm}. Compute it in the "
            "rule, from the result and the inputs that the rule is given: rule(g, out, *inputs)."
        )


def _reads_what_was_kept(node: Node, own_options: bool) -> bool:
    """Whether the rules give something else after the forward function has run on other numbers."""
    assert node.op is not None
    options = node.options if own_options else copy.deepcopy(node.options)
    g = np.ones_like(node.value)[()]
    moved = [x * 0.999 + 1e-4 if parent.requires_grad else x for parent, x in zip(node.parents, node.args)]
    before = pull_back(node, g)
    try:
        node.op.forward(*moved, **options)
    except (ValueError, ArithmeticError):  # It takes only special inputs, such as rows that sum to 1.
        return False
    after = pull_back(node, g)
    node.op.forward(*node.args, **options)
    return not all(np.array_equal(a, b, equal_nan=True) for (_, a), (_, b) in zip(before, after))


def _have_something_in_common(functions: Sequence[object]) -> bool:
    """Whether the first of these functions can reach a variable or an object that one of the others can."""
    first, *others = (_within_reach(f, set()) for f in functions)
    return any(first & other for other in others)


def _within_reach(x: object, found: set[object]) -> set[object]:
    """The names and the ids of the user's things that `x` leads to."""
    if isinstance(x, np.ufunc | types.BuiltinFunctionType | int | float | str | None) or id(x) in found:
        return found
    if isinstance(x, types.ModuleType | Op) or (isinstance(x, types.FunctionType) and is_ours(x.__globals__)):
        return found
    found.add(id(x))
    inside: list[object] = []
    if isinstance(x, types.FunctionType):
        variables = {name: x.__globals__[name] for name in _names_in(x.__code__) if name in x.__globals__}
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It has not been assigned yet.
                variables[name] = cell.cell_contents
        found.update(name for name, value in variables.items() if not isinstance(value, types.ModuleType | Op))
        inside = [*variables.values(), *(x.__defaults__ or ())]
    elif isinstance(x, types.MethodType):
        inside = [x.__self__, x.__func__]
    elif isinstance(x, functools.partial):
        inside = [x.func, *x.args, *x.keywords.values()]
    for item in inside:
        _within_reach(item, found)
    return found


def _names_in(code: types.CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)))


@np.errstate(all="ignore")
def check_linear(nodes: Sequence[Node]) -> None:
    """Raise unless the rules of the user's ops among `nodes` are linear in g, as those of a derivative are."""
    rng = np.random.default_rng(0)
    for node in nodes:
        if not (node.op and node.op.written):
            continue
        g = np.asarray(rng.normal(size=node.value.shape), node.value.dtype)[()]
        usual = pull_back(node, g)
        for factor in (-(2.0**20), 2.0**-20):  # Powers of 2 add no rounding of their own.
            for (_, share), (_, scaled) in zip(usual, pull_back(node, g * factor)):
                if violated(_differ(share, scaled / factor)):
                    assert node.op is not None
                    raise ValueError(
                        f"A rule of {node.op.name} is not linear in g, as one that clips the gradient is not. So it is "
                        "no derivative, and jvp cannot use it. Use vjp, or leave that op out."
                    )


def _differ(a: Value, b: Value) -> Value:
    return np.abs(a - b) > 1e-3 * np.abs(a) + 1e-25  # type: ignore[no-any-return]
