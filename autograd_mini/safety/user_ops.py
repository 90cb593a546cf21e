"""A user's rule must be a function of its arguments alone, and for `jvp` it must be linear in g.

    def forward(x):
        kept["slope"] = np.cos(x)
        return np.sin(x)

A rule that reads `kept["slope"]` gives a wrong gradient once the op has been called again, and a second derivative
of 0, since the tape does not know where that array came from.
"""

import contextlib
import copy
import functools
import types
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..core import Node, Op, Shares, Value, pull_back
from ..ops.user_code import is_ours
from ..ops.values import Abstract, violated

# How many of an op's nodes have been tried and found sound. After so many, only one in each pass is.
_tried: WeakKeyDictionary[Op, int] = WeakKeyDictionary()
MOST_TRIED = 64


def check_rules(nodes: Sequence[Node], on_tape: bool) -> None:
    """Raise if the rules of a user's op are wrong at these nodes, or with `on_tape` cannot be differentiated."""
    op: Any = nodes[0].op
    for node in () if op.variadic else nodes:
        for i, parent in enumerate(node.parents[len(op.rules) :], len(op.rules)):
            if parent.requires_grad:
                raise TypeError(f"{op.name} has no rule for input {i + 1}. Give it one, or detach that input.")
    is_latest = op.forward.called_at < nodes[0].order
    if (is_latest and not on_tape) or any(isinstance(x, Abstract) for x in (nodes[0].value, *nodes[0].args)):
        return
    has_room = on_tape and any(isinstance(x, dict | list) or hasattr(x, "__dict__") for x in nodes[0].options.values())
    if not has_room and not _have_something_in_common(op.written):
        return
    if _tried.get(op, 0) > MOST_TRIED:
        nodes = list(dict.fromkeys([nodes[0], nodes[-1]]))
    _tried[op] = _tried.get(op, 0) + len(nodes)
    if not is_latest and _changes_when_run_again(nodes, nudged=False):
        harm = "a later call has overwritten that"
    elif on_tape and _changes_when_run_again(nodes, nudged=True):
        harm = "its second derivative would be wrong"
    else:
        return
    _tried[op] = 0
    raise RuntimeError(
        f"A rule of {op.name} reads something that its forward function kept, and {harm}. Compute it in the "
        "rule, from the result and the inputs that the rule is given: rule(g, out, *inputs)."
    )


@np.errstate(all="ignore")
def _changes_when_run_again(nodes: Sequence[Node], nudged: bool) -> bool:
    """Whether the rules give something else after the forward function has run on the node's inputs, or near them."""
    op: Any = nodes[0].op
    rng = np.random.default_rng(0)
    seeds = [np.asarray(rng.normal(size=node.value.shape), node.value.dtype)[()] for node in nodes]
    before = list(map(pull_back, nodes, seeds))
    if not _are_same(before[0], pull_back(nodes[0], seeds[0])):  # The rule is random, so nothing can be told.
        return False
    for node, g, shares in zip(nodes, seeds, before):
        args = [
            x + (1e-3 * (abs(x) + 0.1) * rng.uniform(0.5, 1, x.shape)).astype(x.dtype)
            if nudged and parent.requires_grad
            else x
            for parent, x in zip(node.parents, node.args)
        ]
        try:
            op.forward(*args, **(node.options if nudged else copy.deepcopy(node.options)))
        except ValueError, ArithmeticError:  # It takes only special inputs, such as rows that sum to 1.
            continue
        is_same = _are_same(shares, pull_back(node, g))
        if nudged:
            op.forward(*node.args, **node.options)
        if not is_same:
            return True
    return False


def _are_same(first: Shares, second: Shares) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for (_, a), (_, b) in zip(first, second))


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
