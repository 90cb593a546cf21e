"""Let go of the values that no rule will read.

The rules of `a + b` read neither a nor b, and that of `exp` reads only its result. Pictures show every value, so the
tape usually keeps them all. But under `ag.grad` that would be most of the memory of a long simulation.
"""

import dis
import functools
import inspect
import itertools
import math
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, cast

import numpy as np

from ..core import CONSTANT, Node, Op, Rule, Shape, Value
from ..ops.probabilities import probability_of

SMALL = 128  # Bytes up to which an array is not worth dropping.
ABOUT_SHAPE = {"shape", "ndim", "size", "dtype"}


@dataclass(frozen=True, slots=True)
class Dropped:
    """What is left of an array."""

    shape: Shape
    dtype: np.dtype[Any]
    ndim: int
    size: int

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise RuntimeError("This value has been dropped from the tape, since no rule was known to read it.")


@functools.lru_cache(256)
def _dropped(shape: Shape, dtype: np.dtype[Any]) -> Value:
    return cast(Value, Dropped(shape, dtype, len(shape), math.prod(shape)))


def dropped(x: Value) -> Value:
    """What is left of `x` if it is a large array, and else `x`."""
    return _dropped(x.shape, x.dtype) if type(x) is np.ndarray and x.nbytes > SMALL else x


def drop_unread(node: Node, keep_constants: bool) -> None:
    """Drop the node's value and those of its args that the rules for its recorded inputs do not read.

    A result can be worked out again, but a constant cannot.
    """
    op = node.op
    if op is None or op.squash:  # A log may ask for the logits.
        return
    wanted = (0,) if op.variadic else tuple([i for i, parent in enumerate(node.parents) if parent.requires_grad])
    if (read := _read_by(op, wanted)) is None:
        return
    args, parents = list(node.args), list(node.parents)
    for i, parent in enumerate(parents):
        if parent.op is None and parent.args:
            parent.args = (None,)  # type: ignore[assignment]  # The user's own array, which only gives pictures its name.
        # A leaf's value is in memory anyway, and once the leaf is updated nothing could bring it back.
        if i + 1 in read or (parent.requires_grad and parent.op is None) or (left := dropped(args[i])) is args[i]:
            continue
        if not parent.requires_grad:
            if keep_constants:
                continue
            if probability_of(node):  # A log may have to see that the constant is 1.
                return
            parents[i] = CONSTANT
        args[i] = left
    node.args, node.parents = tuple(args), tuple(parents)
    if 0 not in read:
        node.value = dropped(node.value)


@functools.lru_cache(1024)
def _read_by(op: Op, places: tuple[int, ...]) -> frozenset[int] | None:
    """What the rules for these inputs read: 0 is the result, and 1 the first input. None if that is unknown."""
    if op.routing and not op.selecting and not op.written:
        return frozenset()
    found = [_reads(rule) for rule in (op.rules[i] for i in places if i < len(op.rules)) if rule is not None]
    return None if None in found else frozenset().union(*filter(None, found))


def _reads(rule: Rule) -> frozenset[int] | None:
    """The arguments after g that the rule's code mentions, other than to ask for their shape."""
    if not isinstance(rule, types.FunctionType) or rule.__code__.co_flags & inspect.CO_VARARGS:
        return None
    code = rule.__code__
    mentioned = set(code.co_cellvars)
    for this, following in itertools.pairwise(dis.get_instructions(code)):
        if "FAST" in this.opname:
            names = this.argval if isinstance(this.argval, tuple) else (this.argval,)
            only_shape = following.opname == "LOAD_ATTR" and following.argval in ABOUT_SHAPE
            mentioned.update(names[:-1] if only_shape else names)
    return frozenset(i for i, name in enumerate(code.co_varnames[1 : code.co_argcount]) if name in mentioned)


@np.errstate(all="ignore")
def restore(nodes: Sequence[Node]) -> bool:
    """Work the dropped values out again, for a picture or an error message. Return whether that was possible."""
    for node in nodes:
        if Dropped in map(type, node.args):
            if any(isinstance(x, Dropped) and parent is CONSTANT for parent, x in zip(node.parents, node.args)):
                return False
            node.args = tuple(p.value if isinstance(x, Dropped) else x for p, x in zip(node.parents, node.args))
        if isinstance(node.value, Dropped) and node.op is not None:
            node.value = node.op.forward(*node.args, **node.options)
    return True
