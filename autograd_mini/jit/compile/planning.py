"""Turn groups of nodes into steps: pick a kernel or NumPy for each, and a place for every value."""

import sys
from collections import Counter
from collections.abc import Collection

from ...core import Shape
from ..program import FREE, Node, basic_view
from . import convolutions, layout, products
from .buffers import FIXED, Ref
from .fusion import Group, fuse
from .homes import Homes
from .in_numpy import in_numpy
from .kernels.elementary import SERIES
from .kernels.ir import Target
from .kernels.loops import Instruction
from .kernels.moves import Rows
from .scalars import Registers
from .simplifying import simplify
from .steps import Body, Steps, is_turned

# Multiply-adds from which a product goes to NumPy. Apple's BLAS has a matrix unit that our code cannot use.
LARGE_PRODUCT = 2**22 if sys.platform == "darwin" else float("inf")


class Planner(Steps):
    def __init__(
        self,
        nodes: list[Node],
        inputs: dict[Node, Ref],
        outputs: list[Node],
        target: Target | None,
        branches: Collection[Node] = (),
    ) -> None:
        super().__init__(target)
        nodes, self.same = simplify(nodes, inputs, outputs, branches)
        self.refs = {self.same[node]: ref for node, ref in inputs.items()}
        outputs, branches = [self.same[x] for x in outputs], {self.same[x] for x in branches}
        self.last_steps: dict[Node, int] = {}  # of the groups, by their last nodes
        self.filled: set[Ref] = set()  # the parts of joined arrays that were a second home
        self.by_rows = {x.args[0] if x.op == "reshape" else x for x in outputs}  # Results leave by rows.
        self.by_rows |= {node.args[0] for node in nodes if node.op == "reshape" and _merges_axes(node)}
        self.uses = Counter(x for node in nodes if node.op == "matmul" for x in node.args)
        groups, self.stored = fuse(nodes, outputs, branches, native=target is not None)
        self.homes, self.registers = Homes(self, nodes), Registers(self, groups)
        for group in groups:
            if group.kind == "scalars":
                self.registers.plan(group)
            elif group.kind == "loop":
                self.fused(group)
            elif planned := self.alone(group.nodes[0], group.nodes):
                planned.add(self)
            self.last_steps[group.nodes[-1]] = len(self.steps) - 1

    def step_of(self, branch: Node) -> int:
        """The number of the step that fails if the branch goes the other way."""
        return self.last_steps[self.same[branch]]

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

    def result(self, node: Node) -> Ref:
        self.refs[node] = Ref.new(node.shape, node.dtype)
        return self.refs[node]

    def fused(self, group: Group) -> None:
        assert group.shape is not None
        shape, last, inside = group.shape, group.nodes[-1], set(group.nodes)
        nodes = group.nodes[:-1] if group.is_reduction else group.nodes
        outside = list(dict.fromkeys(x for node in group.nodes for x in node.args if x not in inside))
        constants = [x for x in outside if x.op == "const" and not x.shape]
        loaded = [x for x in outside if x not in constants]
        numbers = {x: i for i, x in enumerate(loaded + constants + nodes)}
        body = [Instruction("const", (), x.dtype, str(x.params.item() * 1)) for x in constants]
        body += [Instruction(node.op, tuple(numbers[x] for x in node.args), node.dtype) for node in nodes]
        kept = [node for node in nodes if node in self.stored]

        planned = group.product and self.alone(group.product, [*loaded, *kept])
        order = planned.order if planned else self.loop_order(group, self.settled([*loaded, *kept], shape))
        stores = [(numbers[node], ref.permuted(order)) for node in kept for ref in self.places(node, order)]
        if planned and group.product and group.product not in self.stored:
            # The product can wait in the place of one of the loop's results.
            alike = [self.refs[x] for x in kept if self.refs[x][2:] == planned.result[2:]]
            planned = planned._replace(result=alike[0]) if alike else planned
            self.refs[group.product] = planned.result
        loads = [self.ref(x).broadcast(shape).permuted(order) for x in loaded]
        loads = [self.contiguous(ref) if is_turned(ref) else ref for ref in loads]
        reduction = None
        if group.is_reduction:
            reduction = (last.params[0], numbers[last.args[0]], self.result(last).broadcast(shape).permuted(order))
        if planned:
            planned.add(self, Body(loads, tuple(body), stores))
        else:
            self.loop(Body(loads, tuple(body), stores, reduction), tuple(shape[i] for i in order))

    def places(self, node: Node, order: Shape) -> list[Ref]:
        """Where a loop in this order stores a value. It serves a second joined array too, which saves a copy."""
        homes = [home for home in self.homes.of(node) if layout.runs_along_rows(home.permuted(order))]
        self.refs[node], *others = homes or [Ref.in_order(node.shape, node.dtype, order)]
        others = [home for home in others[:1] if home.size * home.dtype.itemsize < home.buffer.nbytes]
        self.filled.update(home.squeezed for home in others)
        return [self.refs[node], *others]

    def settled(self, nodes: list[Node], shape: Shape) -> list[Ref]:
        """The layouts, of those of these values that have one already or are wanted in one."""
        refs = []
        for x in nodes:
            if x in self.refs or x.op in FREE:
                refs.append(self.ref(x))
            else:
                refs += self.homes.of(x)[:1] or [Ref.new(x.shape, x.dtype)] * (x in self.by_rows)
        return [ref.broadcast(shape) for ref in refs]

    def loop_order(self, group: Group, settled: list[Ref]) -> Shape:
        assert self.target is not None and group.shape is not None
        shape, last = group.shape, group.nodes[-1]
        reduced = last.params[1] if group.is_reduction else ()
        work = sum(12 if node.op in SERIES else 1 for node in group.nodes)
        if layout.loop_by_columns(shape, settled, work, reduced, self.target.lanes(last.dtype)):
            return 1, 0
        return layout.memory_order(shape, settled) or tuple(range(len(shape)))

    def alone(self, node: Node, neighbours: list[Node]) -> products.Planned | None:
        """Add the steps of a node that is no loop. A product is only planned, in the layout of its neighbours."""
        is_native = self.is_native(node.dtype)
        made: Ref | products.Planned | None = None
        if node.op == "assemble":
            self.assemble(node)
        elif node.op == "matmul" and is_native and _has_kernel(node):
            made = self.product(node, neighbours)
        elif node.op == "convolve" and is_native:
            made = convolutions.plan(self, node, self.ref)
        elif node.op in ("take", "scatter") and is_native:
            self.rows(node)
        else:
            name = node.params.name if node.op in ("call", "draw", "convolve") else node.op
            self.numpy(name, in_numpy(node), [self.ref(x) for x in node.args], self.result(node))
        if made is not None:
            self.refs[node] = made if isinstance(made, Ref) else made.result
        return None if isinstance(made, Ref) else made

    def product(self, node: Node, neighbours: list[Node]) -> products.Planned:
        assert self.target is not None
        (a, b), home = node.args, next(iter(self.homes.of(node)), None)
        wants_columns = layout.suits_columns(node.shape, node.dtype, self.target)
        if settled := [ref for ref in self.settled(neighbours, node.shape) if all(ref.strides[-2:])]:
            wants_columns = not any(map(layout.runs_along_rows, settled))
        return products.plan(self, self.ref(a), self.ref(b), (self.uses[a], self.uses[b]), wants_columns, home)

    def assemble(self, node: Node) -> None:
        parts, out = [self.ref(x) for x in node.args], self.homes.whole(node)
        self.refs[node], overlap = out, self.homes.overlaps(node)
        for part, (adding, index) in zip(parts, node.params[0]):
            place = out.viewed(basic_view(index).function)
            if place.squeezed != part.squeezed and place.squeezed not in self.filled:
                self.copy(part, place, adding and overlap)

    def rows(self, node: Node) -> None:
        source, numbers = (self.contiguous(self.ref(x)) for x in node.args)
        out, adding = self.result(node), node.op == "scatter"
        if adding:
            self.clear(out)
        length, width = (out if adding else source).shape
        self.kernel(Rows(numbers.size, length, width, node.dtype, adding), [source, numbers], [out], may_fail=True)


def _has_kernel(product: Node) -> bool:
    return product.dtype.kind == "f" and 0 < product.size * product.args[0].shape[-1] < LARGE_PRODUCT


def _merges_axes(reshape: Node) -> bool:
    return [n for n in reshape.shape if n > 1] != [n for n in reshape.args[0].shape if n > 1]
