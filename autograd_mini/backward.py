"""The backward pass: the chain rule, applied to the tape from its end to its start.

For a layer u = W z + b followed by z′ = f(u), the rule of f gives δ = g ⊙ f′(u), and the rules of the
product give Wᵀ δ for z and δ zᵀ for W. So this one loop is the δ-recursion, for any graph.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
from numpy import float64, ndarray

from . import faults, memory, ops, unused, updates
from .context import mode
from .tape import Op, Rule, copies, history, record_of
from .tensor import Tensor, leaf, value_of
from .values import Abstract, Value, floating

Gradients = dict[Tensor, Value]
Shares = list[tuple[Tensor, Value]]
Pull = Callable[[Tensor, Value], Shares]


def sweep(nodes: list[Tensor], output: Tensor, seed: Value, pull: Pull) -> Gradients:
    """∂E/∂t for every tensor t behind `output`, given seed = ∂E/∂output.

    Everything that uses a result was made after it. So in reverse order, each result has its whole
    gradient by the time its turn comes to pass it on.
    """
    grads, scattered = {output: seed}, ops.Scattered
    for node in reversed(nodes):
        g = grads.get(node)
        if g is None:
            continue
        if type(g) is scattered:
            g = grads[node] = g.dense()
        for x, share in pull(node, g):
            if x not in grads:
                grads[x] = share
            else:  # A value that is used twice gets the sum of both paths.
                grads[x] = share + grads[x] if type(share) is scattered else grads[x] + share
    if scattered in map(type, grads.values()):
        return {x: g.dense() if type(g) is scattered else g for x, g in grads.items()}
    return grads


def pull_back(
    node: Tensor, g: Value, wanted: Container[Tensor] | None = None, on_tape: bool = False, used: Value = None
) -> Shares:
    """One step of the chain rule: the share of `g` that goes to each input of the op that made `node`.

    With `on_tape`, the rules are given tensors, so that they are recorded and can be differentiated in
    turn. `used` marks the elements of `node` that matter: see unused.py.
    """
    op: Any = node._op
    inputs, options, rules = node._inputs, node._options, op.rules
    given: tuple[Value, ...]
    if on_tape:
        given = (g, as_it_was(node, node._value), *map(as_it_was, inputs, node._args))
    else:
        given = (g, node._value) + node._args  # noqa: RUF005  (It is faster, and so is counting without enumerate.)
    if len(inputs) > op.plain_rules:
        rules, given, options = _unusual_rules(op, len(inputs), given, options or {}), (), None
    shares = []
    i = -1
    for x in inputs:
        i += 1
        if isinstance(x, Tensor) and x._requires_grad and (rule := rules[i]) and (wanted is None or x in wanted):
            share, value = rule(*given, **options) if options else rule(*given), x._value
            if used is not None and share is not None:
                share = ops.where(used, share, 0.0)
            kind = type(share)
            if kind is not type(value) or not (
                kind is float64 or (kind is ndarray and share.shape == value.shape and share.dtype is value.dtype)
            ):
                share = fitted(share, value, op.name)
            shares.append((x, share))
    return shares


def _unusual_rules(op: Op, count: int, given: tuple[Value, ...], options: dict[str, Any]) -> list[Rule | None]:
    """One rule an input, for an op that has one for all of them, too few, or ones that need copies.

    They take no arguments: handing the n inputs of a `stack` to each of its n rules would take n² steps.
    """
    all_at_once: list[Value] = []

    def rule(i: int) -> Value:
        if op.variadic and all_at_once:
            return all_at_once[i]
        if not op.variadic and i >= len(op.rules):
            raise TypeError(f"{op.name} has no rule for input {i + 1}. Give it one, or detach that input.")
        own: Any = op.rules[0 if op.variadic else i]
        result = own(*(copies(*given) if op.foreign else given), **options)
        if not op.variadic:
            return copies(result)[0]
        all_at_once.extend(result)
        return all_at_once[i]

    flat = [] if op.variadic else [i for i, own in enumerate(op.rules) if own is None]
    return [None if i in flat else functools.partial(rule, i) for i in range(count)]


def fitted(share: Value, value: Value, op: str) -> Value:
    """Give a share its input's shape and dtype. An input that was broadcast gets the sum over its copies."""
    if not hasattr(share, "dtype"):
        if share is None:
            raise TypeError(f"A rule of {op} returned None. It must return the gradient of its input.")
        share = np.full(value.shape, share, value.dtype)[()]
    have, want = share.shape, value.shape
    if have == want:
        pass
    elif have[1:] == want:  # A bias gets Δ 1, as in the textbooks. NumPy's sum takes four times as long.
        is_matrix = type(share) is ndarray and len(have) == 2
        share = _ones(have[0], share.dtype).dot(share) if is_matrix else share.sum(axis=0)
    else:
        extra = len(have) - len(want)
        stretched = [] if extra < 0 else [i for i, n in enumerate(want, extra) if n != have[i]]
        if extra < 0 or any(want[i - extra] != 1 for i in stretched):
            raise ValueError(f"A rule of {op} returned shape {have} for an input of shape {want}.")
        share = share.sum(axis=(*range(extra), *stretched))
        if stretched:
            share = share.reshape(want)
    return share if share.dtype == value.dtype else share.astype(value.dtype)


_ones = functools.lru_cache(16)(np.ones)


def as_it_was(x: Any, value: Value) -> Value:
    """An input as the forward pass saw it, still joined to the tape even if its `.data` has changed."""
    if not isinstance(x, Tensor) or not x._requires_grad:
        return value
    if x._read() is value:
        return x
    return record_of(ops.positive, (x,), (value,), None, value, x.path)


@np.errstate(all="ignore")
def gradients_of(
    nodes: list[Tensor],
    output: Tensor,
    seed: Value,
    wanted: Container[Tensor] | None = None,
    on_tape: bool = False,
    results: Sequence[Tensor] | None = None,
    used: Value = None,
) -> tuple[Gradients, bool]:
    """The gradient of every tensor behind `output`, or of the `wanted` ones, and whether a leaf's has NaN.

    No `.grad` is touched. Under `jit` and with `on_tape` the numbers are not looked at, and the answer is no.
    `results` are the tensors to look at for NaN, if not the leaves. `used` marks the elements of `output` that matter.
    """
    if (trace := mode.get()[1]) is not None or on_tape:
        if trace is not None and not isinstance(seed, Tensor):
            seed = trace.lift(seed)
        if on_tape and not isinstance(seed, Tensor):
            seed = leaf(seed, requires_grad=False)
        return sweep(nodes, output, seed, unused.careful(wanted, on_tape, output, used)), False
    pull: Pull = pull_back if wanted is None else lambda node, g: pull_back(node, g, wanted)
    grads = sweep(nodes, output, seed, pull)
    if not faults.has_nan(grads, wanted, results):
        return grads, False
    # The NaN may come from elements that were never used. Tracking those costs time, so we do it only now.
    grads = sweep(nodes, output, seed, unused.careful(wanted, on_tape, output, used))
    return grads, faults.has_nan(grads, wanted, results)


def seed_for(output: Tensor, grad: Any) -> Value:
    """∂E/∂output, where the pass starts: 1, unless the caller has given it."""
    value = output._value
    if grad is None:
        if value.size != 1:
            raise ValueError(
                f"A backward pass starts from a scalar, but this tensor has shape {value.shape}. Reduce it "
                "with .sum() or .mean(), or pass the gradient with respect to it, an array of that shape."
            )
        return np.ones(value.shape, value.dtype) if value.shape else value.dtype.type(1)
    seed = floating(value_of(grad), value.dtype)
    if seed.shape != value.shape:
        raise ValueError(f"The gradient has shape {seed.shape}, but the tensor has shape {value.shape}.")
    return seed


def backward(output: Tensor, grad: Any, retain_graph: bool) -> None:
    if not output._requires_grad:
        raise RuntimeError(
            "This tensor is not on the tape: it was made under no_grad, returned by jit, detached, or "
            "computed from constants alone. Wrap what needs a gradient in ag.Tensor, and compute it again."
        )
    seed, nodes, trace = seed_for(output, grad), history(output), mode.get()[1]
    faults.check_result(nodes, output)
    grads, has_nan = gradients_of(nodes, output, seed)
    if trace is not None:
        trace.check_gradients(grads)
    elif has_nan:
        raise faults.blame_gradient(nodes, output, seed)
    if updates.any_switched and trace is None:
        for x in updates.frozen_at_the_time(nodes):
            grads.pop(x, None)

    for x, g in grads.items():
        if x._op is None and x._grad is not None and (so_far := x._gradient()) is not None:
            grads[x] = faults.accumulated(x, so_far, g) if trace is None else so_far + g
    for x, g in grads.items():
        x._grad = g
        if x._op is None:
            x._had_grad = True
    if not isinstance(output._value, Abstract):
        memory.differentiated(nodes, retain_graph)
