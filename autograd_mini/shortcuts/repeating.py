"""A training loop leaves a tape of the same form on every step. So its backward pass is written out, once, as Python.

The code first checks that the tape has that form. If it has not, or if anything needs a safety rule, the code gives
None, and the usual pass takes over. For the last op of y = tanh(w * 2) it reads, in short:

    if n1.op is not op1: return None
    n0, = n1.parents
    ...
    x0, = n1.args
    g0 = rule1_0(g1, n1.value, x0)
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import isnan
from typing import Any

import numpy as np

from ..core import Node, Op, Value
from .pulling import shaped

# Given the output and its gradient: the leaves, the results, and the gradients of both in that order.
type WrittenPass = Callable[[Node, Value], tuple[tuple[Node, ...], tuple[Node, ...], tuple[Value, ...]] | None]

MOST_RESULTS, MOST_KEPT, FIRST_AFTER = 300, 4, 16

# The latest few, by the last op of their tapes.
written_passes: dict[Op | None, list[WrittenPass]] = {}
_seen = Counter[tuple[Op | None, int, int]]()


def note_pass(leaves: Sequence[Node], results: Sequence[Node]) -> None:
    """Take note of a plain pass over built-in ops. One that comes again and again is written out."""
    if not 0 < len(results) <= MOST_RESULTS:
        return
    if len(_seen) > 10_000:
        _seen.clear()
    key = results[-1].op, len(results), len(leaves)
    _seen[key] += 1
    if _seen[key] >= FIRST_AFTER and _seen[key].bit_count() == 1:  # Ever more rarely, if that has not helped.
        written_passes[key[0]] = [_written(leaves, results), *written_passes.get(key[0], [])][:MOST_KEPT]


def _written(leaves: Sequence[Node], results: Sequence[Node]) -> WrittenPass:
    names = {node: f"_leaf{i}" for i, node in enumerate(leaves)} | {node: str(i) for i, node in enumerate(results)}
    namespace: dict[str, Any] = {"shaped": shaped, "isnan": isnan}
    last, nodes = names[results[-1]], [f"n{name}," for name in names.values()]
    lines = [*_checks(results, names, namespace), f"if len({{{' '.join(nodes)}}}) < {len(nodes)}: return None"]
    lines += _pulls(results, names, namespace)
    if not all(f"g{name}" in namespace for name in names.values()):  # A node that gets no gradient.
        return lambda output, seed: None
    worst = [f"(g{names[x]}.item(g{names[x]}.argmax()) if g{names[x]}.size else 0)" for x in leaves]
    lines += [f"if isnan({' + '.join(worst)}): return None"] * bool(leaves)  # argmax points at a NaN if there is one.
    grads = " ".join(f"g{name}," for name in names.values())
    lines.append(f"return ({' '.join(nodes[: len(leaves)])}), ({' '.join(nodes[len(leaves) :])}), ({grads})")
    exec(compile("\n    ".join([f"def run(n{last}, g{last}):", *lines]), "<written pass>", "exec"), namespace)
    return np.errstate(all="ignore")(namespace["run"])  # type: ignore[no-any-return]


def _checks(results: Sequence[Node], names: dict[Node, str], namespace: dict[str, Any]) -> Iterator[str]:
    """Find each node, and see that it is like the one that was here before."""
    found = set()
    for node in reversed(results):
        me = names[node]
        namespace[f"op{me}"] = node.op
        yield f"if n{me}.op is not op{me} or len(n{me}.parents) != {len(node.parents)}: return None"
        variables, differences = [], []
        for i, parent in enumerate(node.parents):
            it = f"n{names[parent]}" if parent in names and parent not in found else f"other{i}"
            variables.append(f"{it},")
            if parent not in names:
                differences.append(f"{it}.requires_grad")
            elif parent in found:
                differences.append(f"{it} is not n{names[parent]}")
            elif parent.op is None:  # A leaf that has a gradient needs the sum of the two.
                differences.append(f"not {it}.requires_grad or {it}.op is not None or {it}.grad is not None")
            found.add(parent)
        yield f"{' '.join(variables)} = n{me}.parents"
        if differences:
            yield f"if {' or '.join(differences)}: return None"


def _pulls(results: Sequence[Node], names: dict[Node, str], namespace: dict[str, Any]) -> Iterator[str]:
    """What `sweep` and `pull_back` would do. The name of each gradient is put in `namespace` once it has a share."""
    namespace[f"g{names[results[-1]]}"] = None
    for node in reversed(results):
        assert node.op is not None
        me, args = names[node], " ".join(f"x{i}," for i in range(len(node.args)))
        yield f"{args} = n{me}.args"
        for i, (parent, rule) in enumerate(zip(node.parents, node.op.rules)):
            if parent in names and rule is not None:
                namespace[f"rule{me}_{i}"], total = rule, f"g{names[parent]}"
                call = f"rule{me}_{i}(g{me}, n{me}.value, {args}"
                yield f"share = {call} **n{me}.options) if n{me}.options else {call})"
                yield f"if share.shape != x{i}.shape or share.dtype is not x{i}.dtype: share = shaped(share, x{i})"
                yield f"{total} = {total} + share" if total in namespace else f"{total} = share"
                namespace[total] = None
