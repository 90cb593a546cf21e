"""Turn groups of nodes into steps: pick a kernel or NumPy for each, and a place for every value."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Shape
from ..program import BOOL, Node, basic_view
from . import convolutions, layout
from .buffers import FIXED, Ref, Step
from .fusion import Group, fuse, has_native_type
from .kernels.ir import Kernel, Target
from .kernels.loops import Instruction, Loop, Operand
from .kernels.moves import Rows, Transpose
from .kernels.products import Product
from .scalars import Registers

LARGE_PRODUCT = 2**22  # Multiply-adds from which NumPy's BLAS, with its packing and its threads, wins.
MOST_PICKED = 16  # Up to this many elements, picking them one by one beats a transposing copy.


class Planner:
    def __init__(self, nodes: list[Node], inputs: dict[Node, Ref], outputs: list[Node], target: Target | None) -> None:
        self.target, self.refs = target, dict(inputs)
        self.steps: list[Step] = []
        self.checks: dict[Node, int] = {}  # the step at which each one fails
        self.copies: dict[tuple[Ref, bool], Ref] = {}
        self.by_rows = {x.args[0] if x.op == "reshape" else x for x in outputs}  # Results leave by rows.
        self.by_rows |= {node.args[0] for node in nodes if node.op == "reshape" and _merges_axes(node)}
        groups, self.stored = fuse(nodes, outputs, native=target is not None)
        self.registers = Registers(self, groups)
        for group in groups:
            node = group.nodes[-1]
            if group.kind == "scalars":
                self.registers.plan(group)
            elif group.kind == "loop":
                self.fused(group)
            elif node.op == "assemble":
                self.assemble(node)
            elif node.op == "matmul":
                self.product(node)
            elif node.op == "convolve" and self.is_native(node.dtype):
                self.refs[node] = convolutions.plan(self, node)
            elif node.op in ("take", "scatter") and self.is_native(node.dtype):
                self.rows(node)
            else:
                self.through_numpy(node)
            if node.op == "check":
                self.checks[node] = len(self.steps) - 1

    def is_native(self, dtype: np.dtype[Any]) -> bool:
        return self.target is not None and has_native_type(dtype)

    def ref(self, node: Node) -> Ref:
        """Where a value is. Views and constants get their place when they are first read."""
        waiting = [node]
        while waiting[-1] not in self.refs and waiting[-1].args:
            waiting.append(waiting[-1].args[0])
        for x in reversed(waiting):
            if x.op == "const":
                self.refs.setdefault(x, Ref.new(x.shape, x.dtype, FIXED, x.params))
            elif x not in self.refs and x.op == "view":
                self.refs[x] = self.refs[x.args[0]].viewed(x.params.function)
            elif x not in self.refs:
                whole = self.refs[x.args[0]]
                self.refs[x] = whole.reshaped(x.shape) or self.contiguous(whole).reshaped(x.shape) or whole
        return self.refs[node]

    def result(self, node: Node, by_columns: bool = False) -> Ref:
        self.refs[node] = Ref.new(node.shape, node.dtype, by_columns=by_columns)
        return self.refs[node]

    def kernel(self, kernel: Kernel, reads: list[Ref], writes: list[Ref], may_fail: bool = False) -> None:
        self.steps.append(Step(kernel, (*reads, *writes), len(reads), "", may_fail))

    def numpy(self, name: str, function: Callable[..., Any], reads: list[Ref], out: Ref) -> None:
        self.steps.append(Step(function, (*reads, out), len(reads), f"{name} {list(out.shape)}", may_fail=True))

    # ---- Copies

    def contiguous(self, ref: Ref, by_columns: bool = False) -> Ref:
        if (ref.mT if by_columns else ref).is_contiguous:
            return ref
        if (ref, by_columns) not in self.copies:
            self.copies[ref, by_columns] = Ref.new(ref.shape, ref.dtype, by_columns=by_columns)
            self.copy(ref, self.copies[ref, by_columns])
        return self.copies[ref, by_columns]

    def copy(self, source: Ref, result: Ref, adding: bool = False) -> None:
        source, dtype = source.broadcast(result.shape), result.dtype
        if not result.size:
            return
        if not self.is_native(dtype):
            self.numpy("copy", _add_to if adding else _copy_to, [source], result)
            return
        if len(result.shape) == 2 and not layout.runs_along_rows(result):
            source, result = source.mT, result.mT
        if adding:
            self.loop(result.shape, [result, source], (Instruction("add", (0, 1), dtype),), [(2, result)])
        elif _is_turned(source) and result.strides[1] == 1:
            columns, rows = source.shape
            self.kernel(Transpose(rows, columns, dtype, source.strides[1], result.strides[0]), [source], [result])
        else:
            self.loop(result.shape, [source], (), [(0, result)])

    # ---- Loops

    def loop(
        self,
        shape: Shape,
        loads: list[Ref],
        body: tuple[Instruction, ...],
        stores: list[tuple[int, Ref]],
        reduction: tuple[str, int, Ref] | None = None,
    ) -> None:
        if 0 in shape:
            return
        writes = [ref for _, ref in stores] + ([reduction[2]] if reduction else [])
        shape, strides = layout.collapsed(shape, [ref.strides for ref in loads + writes])
        operands = [Operand(ref.dtype, s) for ref, s in zip(loads + writes, strides)]
        kernel = Loop(
            shape,
            tuple(operands[: len(loads)]),
            body,
            tuple((i, operand) for (i, _), operand in zip(stores, operands[len(loads) :])),
            reduction and (*reduction[:2], operands[-1]),
        )
        self.kernel(kernel, loads, writes, may_fail=reduction is not None and reduction[0] == "check")

    def fused(self, group: Group) -> None:
        assert self.target is not None and group.shape is not None
        shape, last, inside = group.shape, group.nodes[-1], set(group.nodes)
        ends = last.op in ("reduce", "check")
        nodes = group.nodes[:-1] if ends else group.nodes
        outside = list(dict.fromkeys(x for node in group.nodes for x in node.args if x not in inside))
        constants = [x for x in outside if x.op == "const" and not x.shape]
        loaded = [x for x in outside if x not in constants]
        numbers = {x: i for i, x in enumerate(loaded + constants + nodes)}
        body = [Instruction("const", (), x.dtype, str(x.params.item() * 1)) for x in constants]
        body += [Instruction(node.op, tuple(numbers[x] for x in node.args), node.dtype) for node in nodes]
        loads, kept = [self.ref(x).broadcast(shape) for x in loaded], [node for node in nodes if node in self.stored]

        settled = loads + [Ref.new(shape, node.dtype) for node in kept if node in self.by_rows]
        reduced = last.params[1] if last.op == "reduce" else tuple(range(len(shape))) if ends else ()
        work = sum(12 if node.op in ("exp", "log", "tanh", "log1p") else 1 for node in nodes)
        flip = layout.loop_by_columns(shape, settled, work, reduced, self.target.lanes(last.dtype))

        order = (1, 0) if flip else layout.memory_order(shape, settled) or tuple(range(len(shape)))
        walk, back = tuple(shape[i] for i in order), [order.index(i) for i in range(len(shape))]

        def turned(ref: Ref) -> Ref:
            return ref.permuted(order)

        loads = [self.contiguous(ref, flip) if _is_turned(turned(ref)) else ref for ref in loads]
        self.refs.update((node, Ref.new(walk, node.dtype).permuted(back)) for node in kept)
        stores = [(numbers[node], turned(self.refs[node])) for node in kept]
        reduction = None
        if ends:
            kind = last.params[0] if last.op == "reduce" else "check"
            reduction = (kind, numbers[last.args[0]], turned(self.result(last).broadcast(shape)))
        self.loop(walk, list(map(turned, loads)), tuple(body), stores, reduction)

    # ---- The rest

    def assemble(self, node: Node) -> None:
        places, from_zeros = node.params
        parts = [self.ref(x) for x in node.args]
        out = self.result(node)
        if from_zeros:
            self.copy(self.zero(node), out)
        for part, (adding, index) in zip(parts, places):
            self.copy(part, out.viewed(basic_view(index).function), adding)

    def zero(self, node: Node) -> Ref:
        return Ref.new((), node.dtype, FIXED, np.zeros((), node.dtype))

    def rows(self, node: Node) -> None:
        source, numbers = (self.contiguous(self.ref(x)) for x in node.args)
        out, adding = self.result(node), node.op == "scatter"
        if adding:
            self.copy(self.zero(node), out)
        length, width = (out if adding else source).shape
        self.kernel(Rows(numbers.size, length, width, node.dtype, adding), [source, numbers], [out], may_fail=True)

    def product(self, node: Node) -> None:
        batch, (m, n), k = node.shape[:-2], node.shape[-2:], node.args[0].shape[-1]
        a, b = map(self.ref, node.args)
        is_small = node.size * k > 0 and m * n * k < LARGE_PRODUCT
        if not (is_small and self.is_native(node.dtype) and node.dtype.kind == "f"):
            self.numpy("matmul", np.matmul, [a, b], self.result(node))
            return
        assert self.target is not None
        wants_columns = node not in self.by_rows and layout.suits_columns(node.shape, node.dtype, self.target)
        dots, swapped = layout.product_method(a.broadcast((*batch, m, k)), b, wants_columns, self.target)
        c = self.result(node, swapped)
        if swapped:
            a, b, c = b.mT, a.mT, c.mT
        a, b = (self.along_rows(a), self.along_rows(b.mT).mT) if dots else (a, self.along_rows(b))
        a, b = (x.broadcast(batch + x.shape[-2:]) for x in (a, b))
        self.kernel(
            Product(batch, c.shape[-2], c.shape[-1], k, node.dtype, a.strides, b.strides, c.strides, dots), [a, b], [c]
        )

    def along_rows(self, ref: Ref) -> Ref:
        if layout.runs_along_rows(ref):
            return ref
        # Ask in the way that a loop would, so that both can use one copy.
        return self.contiguous(ref.mT, True).mT if (ref.mT, True) in self.copies else self.contiguous(ref)

    def through_numpy(self, node: Node) -> None:
        name = node.params.name if node.op in ("call", "draw", "convolve") else node.op
        self.numpy(name, _in_numpy(node), [self.ref(x) for x in node.args], self.result(node))


def _merges_axes(reshape: Node) -> bool:
    return [n for n in reshape.shape if n > 1] != [n for n in reshape.args[0].shape if n > 1]


def _is_turned(ref: Ref) -> bool:
    """Whether this is a matrix stored by columns, and large enough to be worth a transposing copy."""
    if len(ref.shape) != 2 or min(ref.shape) == 1 or math.prod(ref.shape) <= MOST_PICKED:
        return False
    return ref.strides[0] == 1 and ref.strides[1] not in (0, 1)


def _in_numpy(node: Node) -> Callable[..., Any]:
    """A function of the operands and, last, the array for the result."""
    if isinstance(ufunc := getattr(np, node.op, None), np.ufunc):
        return lambda *arrays: ufunc(*arrays[:-1], out=arrays[-1])
    function: Callable[..., Any]
    if node.op in ("call", "draw", "convolve"):
        function = node.params.function
    elif node.op == "reduce":
        function = functools.partial(getattr(np, node.params[0]).reduce, axis=node.params[1], keepdims=True)
    else:
        function = functools.partial(_scatter, node.shape) if node.op == "scatter" else OTHERS[node.op]

    def run(*arrays: Any) -> None:
        result, out = function(*arrays[:-1]), arrays[-1]
        if np.shape(result) != out.shape:
            raise ValueError("The shape of the result depends on the numbers.")
        out[...] = result

    return run


def _check(bad: Any) -> Any:
    if bad.any():
        raise ValueError("A check failed.")
    return BOOL.type()


def _scatter(shape: Shape, x: Any, rows: Any) -> Any:
    out = np.zeros(shape, x.dtype)
    np.add.at(out, rows, x)
    return out


def _copy_to(source: Any, out: Any) -> None:
    out[...] = source


def _add_to(source: Any, out: Any) -> None:
    out += source


OTHERS: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "where": np.where,
    "check": _check,
    "take": lambda x, rows: x[rows],
}
