"""The core's `history`, `pull_back` and `sweep`, written for speed.

tests/core/test_shortcuts.py holds that they agree with it.
"""

import functools
from collections.abc import Container, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy import float64, ndarray

from ..core import Node, Shares, Value, pull_back, unbroadcast
from ..ops.primitives.indexing import take_elements
from ..ops.primitives.linalg import as_rows
from .gathering import Totals, send

_by_order = attrgetter("order")
_ones = functools.lru_cache(16)(np.ones)


def quick_history(output: Node) -> tuple[list[Node], list[Node]]:
    """The history in two parts: its leaves, and the results of ops in the order in which they were made."""
    if output.op is None:
        return [output], []
    leaves, results, seen = [], [output], set()
    for node in results:
        for parent in node.parents:
            if parent.requires_grad and parent not in seen:
                seen.add(parent)
                if parent.op is None:
                    leaves.append(parent)
                else:
                    results.append(parent)
    results.sort(key=_by_order)
    return leaves, results


def quick_pull(node: Node, g: Value) -> Shares:
    op: Any = node.op
    if op.variadic:
        return pull_back(node, g)
    shares, args, options, i = [], node.args, node.options, -1
    for parent in node.parents:
        i += 1
        if parent.requires_grad and (rule := op.rules[i]):
            share, x = rule(g, node.value, *args, **options), args[i]
            shares.append((parent, share if share.shape == x.shape and share.dtype is x.dtype else shaped(share, x)))
    return shares


def quick_sweep(results: Sequence[Node], output: Node, seed: Value, keep: Container[Node] | None) -> dict[Node, Value]:
    """The gradient of every node, or of those to `keep`. `results` are those of the history that have an op."""
    grads = {output: seed}
    totals = Totals(grads)
    waiting = totals.waiting
    node: Any
    for node in reversed(results):
        if node in waiting:
            totals.settle(node)
        if node not in grads:
            continue
        op, g = node.op, grads[node] if keep is None or node in keep else grads.pop(node)
        if op is take_elements:
            if node.parents[0].requires_grad:
                totals.add_read(node.parents[0], node, g)
            continue
        if op.variadic:
            send(node, g, totals, pull_back)
            continue
        args, options, rules, i = node.args, node.options, op.rules, -1
        given = (g, node.value) + args  # noqa: RUF005  (It is faster, and so is counting by hand.)
        for parent in node.parents:
            i += 1
            if parent.requires_grad and (rule := rules[i]):
                share, x = rule(*given, **options) if options else rule(*given), args[i]
                if type(x) is not float64 or type(share) is not float64:  # noqa: SIM102
                    if share.shape != x.shape or share.dtype is not x.dtype:
                        share = shaped(share, x)
                grads[parent] = grads[parent] + share if parent in grads else share
    for leaf in list(waiting):
        totals.settle(leaf)
    return grads if keep is None else {node: g for node, g in grads.items() if node in keep}


def shaped(share: Value, x: Value) -> Value:
    """`unbroadcast`."""
    if type(share) is ndarray and share.shape[-1:] == x.shape and share.dtype is x.dtype:  # A bias.
        if share.ndim == 2:
            return _ones(len(share), x.dtype).dot(share)  # type: ignore[no-any-return]  # NumPy's sum is slow here.
        if share.ndim > 2 and share.flags.c_contiguous:
            return shaped(as_rows(share), x)
    return unbroadcast(share, x)
