"""Fit a program for a device, which goes on after a check has failed, and is asked about it only later."""

from collections.abc import Iterable

from ..program import BOOL, Node, Program


def with_checks(nodes: list[Node], kept_finite: Iterable[Node]) -> tuple[list[Node], dict[Node, Node]]:
    """A copy of the program that also checks its row numbers and these results, and each node's place in it."""
    program, new = Program(), dict[Node, Node]()
    for node in nodes:
        args = tuple(new[x] for x in node.args)
        if node.op in ("input", "const"):
            program.nodes.append(new.setdefault(node, node))
        elif _changes_nothing(node):  # It would stand between nodes that can be fused.
            new[node] = args[0]
        else:
            if node.op in ("take", "scatter"):
                args = args[0], _in_range(program, args[1], (args[0] if node.op == "take" else node).shape[0])
            new[node] = program.add(node.op, args, node.shape, node.dtype, node.params)
    for node in kept_finite:
        _forbid(program, _test(program, "invert", _test(program, "isfinite", new[node])))
    return program.nodes, new


def _changes_nothing(node: Node) -> bool:
    is_slice = node.op == "view" and node.params.name == "slice"
    return is_slice and node.shape == node.args[0].shape and "-" not in node.params.key  # No step goes backwards.


def _test(program: Program, op: str, *args: Node) -> Node:
    return program.add(op, args, args[0].shape, BOOL)


def _forbid(program: Program, condition: Node) -> None:
    program.add("check", (condition,), (), BOOL)


def _in_range(program: Program, rows: Node, count: int) -> Node:
    """Row numbers from 0 that are safe to use. On CUDA, one that is out of range would end the whole process's work."""
    zero, end, like = program.const(0, rows.dtype), program.const(count, rows.dtype), (rows.shape, rows.dtype)
    from_end = program.add("add", (rows, end), *like)
    rows = program.add("where", (_test(program, "less", rows, zero), from_end, rows), *like)
    is_bad = _test(
        program, "bitwise_or", _test(program, "less", rows, zero), _test(program, "greater_equal", rows, end)
    )
    _forbid(program, is_bad)
    return program.add("where", (is_bad, zero, rows), *like)
