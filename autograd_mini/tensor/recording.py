"""What happens when an op is given a tensor: its inputs become nodes and values, and its node a new tensor."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from numpy import ndarray

from ..core import CONSTANT, Node, Op, Options, Value, apply, recording, run_forward, runner
from ..ops.definition import naming_shapes
from ..ops.primitives.shapes import asarray
from ..ops.probabilities import keep_record
from ..ops.trees import tree_map
from ..ops.values import FLOATS, NUMBERS, Abstract, Data, floating, holds_tensors, is_recorded, numeric, value_of
from ..safety.constants import private_copy
from .context import Tracing, transform
from .storage import Stored

FLOAT_SCALARS = frozenset({np.float64, np.float32})


class Recorded(Stored):
    __slots__ = ()

    def apply(self, op: Op, inputs: tuple[Data, ...], options: Options) -> Self:
        run = runner.get()
        parents: list[Node] = []
        args: list[Any] = []
        is_plain = True  # Whether there are only tensors and numbers.
        for x in inputs:
            if isinstance(x, Stored):
                if x.buffer is not None or x.view is not None or run is not run_forward:
                    x = x.current()
                parents.append(x.node)
                args.append(x.snapshot)
                continue
            parents.append(CONSTANT)
            if type(x) in NUMBERS or (type(x) is ndarray and x.dtype.kind in "biuf"):
                args.append(x)
            elif holds_tensors(x):
                return self.apply(op, tuple(asarray(x) if holds_tensors(x) else x for x in inputs), options)
            else:
                args.append(numeric(x))
            is_plain = is_plain and type(x) in NUMBERS
        if not is_plain:
            _keep_constants(inputs, parents, args)
        if options and op.written:  # Built-in ops freeze their own.
            options = {key: tree_map(lambda x, key=key: _frozen(op, key, x), item) for key, item in options.items()}  # type: ignore[misc]
        if run is not run_forward and isinstance(run, Tracing):
            args = run.lift_args(args, options)

        try:
            node = apply(op, tuple(parents), tuple(args), options)
        except ValueError as error:
            raise naming_shapes(error, op, args) from None
        value = node.value
        if not (value.ndim and value.dtype in FLOATS if type(value) is ndarray else type(value) in FLOAT_SCALARS):
            value = node.value = as_floats(value)
        if node.op is None:
            keep_record(node, op, tuple(parents), tuple(args), options)
        elif (call := transform.get()) is not None:
            call.made(node)

        return self.at_node(node, value)  # type: ignore[no-any-return]


def _keep_constants(inputs: tuple[Data, ...], parents: list[Node], args: list[Value]) -> None:
    """Give each bare array a node of its own, with a copy that the user cannot change."""
    is_kept = recording.get() and any(parent.requires_grad for parent in parents)
    for i, x in enumerate(args):
        if parents[i] is CONSTANT and type(x) not in NUMBERS:
            if type(x) is ndarray and is_kept:
                args[i] = x = private_copy(x)
            # Pictures call it by the user's name for the original.
            parents[i] = Node(x, None, (), (inputs[i],), requires_grad=False)  # type: ignore[arg-type]


def as_floats(value: Value) -> Value:
    """A result as a tensor holds it. A tracer keeps its layout in memory, as an array does."""
    is_ready = isinstance(value, Abstract) and type(value.value) is ndarray and value.ndim and value.dtype in FLOATS
    return value.copy("K") if is_ready else floating(value)


def _frozen(op: Op, key: str, option: object) -> object:
    """An option of a user's op, in a form that later changes to the user's arrays cannot reach."""
    if is_recorded(option):
        raise TypeError(f"{op.name} got a tensor as {key}=, where it gets no gradient. Pass it by position.")
    if isinstance(option, Stored):
        return option.holding(value_of(option))
    if isinstance(option, Abstract):
        return option.copy()
    return deepcopy(option) if hasattr(option, "__array__") else option
