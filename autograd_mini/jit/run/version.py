"""One compiled version of a function: generated Python that checks the guards, runs the program and hands back."""

import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import recording, run_forward, runner
from ...ops.trees import leaves, refill
from ...tensor import Tensor
from ...tensor.context import transform
from ...tensor.storage import gradient_at
from .. import locks
from ..capture import draws
from ..capture.recording import Recording
from ..capture.results import Result
from ..capture.trace import UNREAD, StandIn
from ..capture.tracer import Tracer
from ..capture.watch import Found
from ..compile import native
from ..compile.buffers import BOUND, FIXED, Ref
from ..compile.delivery import Output, deliver
from ..compile.planning import Planner
from ..errors import FAILED, JitError, Miss
from ..program import Node, listing, needed
from .binding import Binding, Rebinder, signature
from .executable import LARGE, Executable
from .overlap import overlaps
from .taping import Backward, Packed, with_last_steps

MAY_FAIL = {"check", "take", "scatter", "call"}
MOST_LISTED = 2000  # Nodes that are kept for `describe`.


def _is_grad_lent(t: Tensor) -> bool:
    """Whether the user holds the array from `.grad`. It must show a change in place, as only plain code can."""
    own = getattr(t, "lent_grad", None)
    if own is None or own is not getattr(t.node.grad, "zeros", t.node.grad):
        return False
    return sys.getrefcount(own) > _UNLENT


def _references() -> int:
    """To an array that has the tensor's two, and one local variable."""
    own = np.empty(1)
    return sys.getrefcount(own) + 2


_UNLENT = _references()


class Version:
    """`call(args, kwargs)` gives the result or a `Miss`."""

    call: Callable[..., Any]

    def __init__(self, captured: Recording, name: str) -> None:
        self.watch, self.trace, self.name = captured.watch, captured.trace, name
        self.path = tuple(self.trace.branches.values())
        self.is_all_ours = self.watch.is_all_ours and not self.watch.has_unknown_code
        self.outputs: list[Output] = []
        self.inputs: dict[Node, Ref] = {}
        self.views: dict[str, Ref] = {}  # arrays in the arena, by their names in the generated code
        # The generated code, in order: the guards; then with the lock held, before the run and after it.
        self.before, self.after, self.ending = list[str](), list[str](), list[str]()
        self.undo: list[str] = []  # after a failure
        self.can_repeat = True
        self.arguments: dict[str, Ref | None] = {}  # None if the program does not read it
        self.results: list[Ref | None] = []

        self.tensors = self._tensors()
        result = self._result(captured)
        changes = self._changes()
        inputs = self.watch.inputs
        written = [found for found in inputs if found.tracer.node is not found.first]
        if written and not {*self.trace.program.nodes}.issuperset(found.tracer.node for found in written):
            raise JitError(
                "The rule of an op writes into an array from outside. Return the gradient, and nothing else."
            )
        roots = [output.node for output in self.outputs] + [found.tracer.node for found in written]
        roots += [node for change in changes.values() for node in change if isinstance(node, Node)]
        nodes = needed(self.trace.program.nodes, roots)
        live, self.nodes = set(nodes), nodes[:MOST_LISTED]
        for found in inputs:
            self.arguments[found.source] = self._read(found.first, found.name) if found.first in live else None
        self.writes_arrays = bool(written)
        bindings = [self._binding(t, name, changes.get(t), live) for t, name in self.tensors.items()]
        writes_data = any(change[0] is not None for change in changes.values())
        arrays = [found for found in inputs if isinstance(found.value, np.ndarray)]
        for found in arrays if bindings else ():
            if found.tracer.node is not found.first or (writes_data and found.first in live):
                # If it is the `.data` of one of the tensors, a write to either must show in the other.
                self.before.insert(
                    0, f"if {found.name}.base is not None and id({found.name}.base) in memories: return FAILED"
                )
        self._write_back(written, [found for found in arrays if found.tracer.node is found.first])
        self._generators(any(x.op in MAY_FAIL or (x.op == "draw" and x.args) for x in nodes))

        target = native.host()
        planner = Planner(nodes, self.inputs, [output.node for output in self.outputs], target, self.trace.branches)
        self.executable = Executable(deliver(planner, self.outputs), list(self.views.values()), target)
        self.can_repeat &= self.executable.is_native
        turns = {
            planner.step_of(check): Miss("the outcome of a branch", self.path[: i + 1])
            for i, check in enumerate(self.trace.branches)
        }
        self.source = self._source(bindings, result)
        namespace = self.watch.constants | {name: self.executable.array(ref) for name, ref in self.views.items()}
        self.memories: set[int] = set()  # the ids of the arrays that own the tensors' memory
        namespace |= {"memories": self.memories} | {f"data{i}": FAILED for i in range(len(bindings))}
        namespace |= {
            "misses": list(map(Miss, self.watch.causes)), "turns": turns, "__name__": __name__,
            "FAILED": FAILED, "recording": recording.get,
            "runner": runner.get, "run_forward": run_forward, "transform": transform.get, "gradient_at": gradient_at,
            "np": np, "lock": threading.Lock(), "run": self.executable.run, "bind": self.executable.bind,
            "borrow": self.executable.borrow, "bound": self.executable.bound,
            "rebind": Rebinder(self.executable, bindings).rebind,
            "refill": refill,
            "constant": Tensor.holding, "generators": self.trace.generators,
        }  # fmt: skip
        exec(compile(self.source, "<compiled by jit>", "exec"), namespace)
        self.call = namespace.pop("call")
        locks.programs.add(self)
        self.nbytes = self.executable.arena.nbytes + sum(
            ref.buffer.nbytes for b in bindings for ref in (b.data, b.grad) if ref
        )
        # These hold the user's objects, and every number of the traced call.
        self.trace.generators[:] = [None] * len(self.trace.generators)
        vars(self.watch).clear()
        del self.watch, self.trace, self.inputs, self.outputs, self.tensors

    def renew_lock(self) -> None:
        self.call.__globals__["lock"] = threading.Lock()

    # ---- Arrays in and out

    def _place(self, node: Node, may_bind: bool = True) -> tuple[Ref, str]:
        """A buffer for an argument or a result, and the name of its array."""
        is_large = may_bind and node.size * node.dtype.itemsize >= LARGE
        ref = Ref.new(node.shape, node.dtype, BOUND if is_large else FIXED)
        if is_large:
            self.ending.append(f"bound.pop({self.watch.constant(ref.buffer)}, None)")
            return ref, self.watch.constant(ref.buffer)
        self.views[f"array{len(self.views)}"] = ref
        return ref, f"array{len(self.views) - 1}"

    def _read(self, node: Node, source: str, may_bind: bool = True) -> Ref:
        ref, name = self._place(node, may_bind)
        self.inputs[node] = ref
        if ref.buffer.kind == BOUND:
            self.before.append(f"borrow({name}, {source}, {self.watch.constant(node.dtype)})")
        else:
            self.before.append(f"{name}[{'...' if node.shape else '()'}] = {source}")
        return ref

    def _give(self, node: Node, kind: type) -> str:
        """Code for a fresh copy of a node's value."""
        ref, name = self._place(node)
        self.outputs.append(Output(node, ref, is_state=False))
        if ref.buffer.kind == BOUND:
            self.before.append(f"{name}_ = bind({name}, np.empty({node.shape}, {self.watch.constant(node.dtype)}))")
            return f"{name}_"
        return name + (
            ".copy()" if issubclass(kind, np.ndarray) else "[()]" if issubclass(kind, np.generic) else ".item()"
        )

    def _one_result(self, result: Result) -> str:
        if not isinstance(result.value, Tracer | np.ndarray):
            self.results.append(None)
            return self.watch.constant(result.value)
        tracer, constant = self.trace.lift(result.value), self.watch.constant
        code = self._give(tracer.node, type(tracer.value))
        self.results.append(self.outputs[-1].destination)
        if result.derivative is not None:
            backward = Backward(result.derivative, self.name)
            parents = ", ".join(self.tensors[t] for t in result.derivative.parents)
            code = f"{constant(backward.result)}({code}, {self._give_packed(backward.saved)}, {parents})"
        elif result.is_tensor:
            code = f"constant({code})"
        if result.last_steps:
            code = f"{constant(with_last_steps)}({code}, {constant(result.last_steps)})"
        if result.derivative is not None or result.last_steps:
            self.can_repeat = False
        return code + f".named({result.name!r})" * (result.name is not None)

    def _give_packed(self, packed: Packed) -> str:
        code = self._give(packed.block, np.ndarray)
        block = self.outputs.pop().destination
        self.outputs += [Output(node, ref, is_state=False) for node, ref in packed.refs(block.buffer)]
        return code

    def _result(self, captured: Recording) -> str:
        parts = iter(list(map(self._one_result, captured.results)))

        def code(tree: Any) -> str:
            if type(tree) in (list, tuple):
                return ("[{}]" if type(tree) is list else "({})").format("".join(f"{code(x)}, " for x in tree))
            if not isinstance(tree, list | tuple | dict | frozendict):
                return "None" if tree is None else next(parts)
            items = [next(parts) for _ in leaves(tree)]
            return f"refill({self.watch.constant(refill(tree, [0] * len(items)))}, [{', '.join(items)}])"

        return code(captured.tree)

    def _write_back(self, written: list[Found], others: list[Found]) -> None:
        """The function changed arrays in place. If one overlaps another input, only the plain function is right."""
        for found in written:
            # The layout decides whether a reshape is a view or a copy.
            flags = f"{found.name}.flags"
            self.watch.guard(f"{flags}.c_contiguous != {found.value.flags.c_contiguous}", "the layout of an array")
            self.before.insert(0, f"if not {flags}.writeable: return FAILED")
            self.after.append(
                f"{found.name}[...] = {self._give(found.tracer.node, np.ndarray).removesuffix('.copy()')}"
            )
        if written:
            self.can_repeat = False
            names = ", ".join([found.name for found in written + others] + self.watch.constant_arrays)
            self.before.insert(0, f"if {self.watch.constant(overlaps)}([{names}], {len(written)}): return FAILED")

    def _generators(self, may_fail: bool) -> None:
        """If the program fails, the plain function must get the numbers that it drew."""
        get, put = self.watch.constant(draws.state_of), self.watch.constant(draws.set_state)
        for found in self.watch.generators.values():
            if (k := found.number) is not None:
                self.before += [f"generators[{k}] = {found.name}"] + [f"state{k} = {get}({found.name})"] * may_fail
                self.undo += [f"{put}({found.name}, state{k})"] * may_fail

    # ---- Tensors

    def _tensors(self) -> dict[Tensor, str]:
        """Those that the guards lead to, and any that the function reached in some other way."""
        strays = {t: self.watch.constant(t) for t in self.trace.stand_ins if t not in self.watch.tensors}
        return self.watch.tensors | strays

    def _changes(self) -> dict[Tensor, tuple[Node | None, Any]]:
        return {t: (stand_in.new_value(), stand_in.new_grad()) for t, stand_in in self.trace.stand_ins.items()}

    def _binding(self, t: Tensor, name: str, change: tuple[Node | None, Any] | None, live: set[Node]) -> Binding:
        stand_in = self.trace.stand_ins.get(t)
        if stand_in is None or change is None:
            return Binding(name, signature(t), None, None)
        data = self.inputs[stand_in.first.node] = Ref.new(t.shape, t.dtype, BOUND)
        if change[0] is not None:
            if t.node.op is not None:
                raise JitError("A compiled function can change the .data of leaves only.")
            self.outputs.append(Output(change[0], data, is_state=True))
            if (
                t.shape and stand_in.tensor.buffer is not stand_in.exposed
            ):  # It was assigned, so the old array must stay.
                self.watch.lines.append(f"if {name}.is_lent(): {name}.data = {name}.current().snapshot")
        grad = self._gradient(stand_in, name, change[1], live)
        return Binding(
            name,
            signature(t),
            data,
            grad,
            change[1] is not UNREAD and stand_in.leaf.had_gradient,
            change[0] is not None,
        )

    def _gradient(self, stand_in: StandIn, name: str, new: Any, live: set[Node]) -> Ref | None:
        old = stand_in.leaf.grad_at_entry
        if old is not UNREAD:
            test = f"{name}.node.grad is not None and gradient_at({name}.node) is not None"
            self.watch.guard(test if old is None else f"not ({test})", "whether a tensor has a gradient")
            self.can_repeat &= new is UNREAD or (old is None and new is None)
            if (
                stand_in.first.shape
                and hasattr(stand_in.tensor, "lent_grad")
                and (isinstance(new, Node) or self.writes_arrays)
            ):
                self.before.insert(0, f"if {self.watch.constant(_is_grad_lent)}({name}): return FAILED")
            if old is not None and old.node in live:
                self._read(old.node, f"gradient_at({name}.node)", may_bind=False)
        if new is None:
            self.after.append(f"{name}.node.grad = None")
        if not isinstance(new, Node):
            return None
        ref = Ref.new(new.shape, new.dtype, BOUND)
        self.outputs.append(Output(new, ref, is_state=old is not UNREAD))
        self.after.append(f"{name}.node.grad = grad_{name}")
        return ref

    # ---- The generated code

    def _source(self, bindings: list[Binding], result: str) -> str:
        watch = self.watch
        differs = "not recording() or transform() is not None" if recording.get() else "recording()"
        watch.causes += ["no_grad", "the structure of a watched object", "the shape or dtype of a tensor"]
        unbound = " or ".join(f"{binding.name}.buffer is not data{i}" for i, binding in enumerate(bindings))
        lines = [
            "def call(args, kwargs, run=run):",
            f"    if {differs} or runner() is not run_forward: return misses[-3]",
            "    try:",
            *(f"        {line}" for line in watch.written()),
            "    except Exception:",
            "        return misses[-2]",
            "    with lock:",
        ]
        if bindings:
            lines += [
                "        try:",
                f"            if ({unbound}) and (miss := rebind(globals(), [{', '.join(b.name for b in bindings)}])):",
                "                return miss",
                "        except AttributeError:",
                "            return misses[-2]",
            ]
        failure = "; ".join([*self.undo, "return turns.get(status >> 32, FAILED)"])
        body = [*self.before, f"if status := run(): {failure}", *self.after, f"return {result}"]
        lines += ["        try:", *(f"            {line}" for line in body), "        finally:"]
        return "\n".join(lines + [f"            {line}" for line in self.ending or ["pass"]])

    def describe(self, detail: str | None) -> str:
        steps = self.executable.steps
        if detail == "program":
            return listing(self.nodes) + "\n…" * (len(self.nodes) == MOST_LISTED)
        if detail == "guards":
            return self.source
        if detail == "llvm" and (target := native.host()):
            return native.module_text(dict.fromkeys(step.action for step in steps if not step.name), target)  # type: ignore[misc]
        in_numpy = Counter(step.name for step in steps if step.name)
        lines = [f"{len(steps) - in_numpy.total()} steps in native code, {in_numpy.total()} through NumPy"]
        if detail == "steps":
            lines += [f"  NumPy   {step.name}" if step.name else f"  native  {step.action}" for step in steps]
        else:
            lines += [f"  NumPy: {name}" + (f" × {count}" if count > 1 else "") for name, count in in_numpy.items()]
        return "\n".join(lines + ["  For native code: pip install llvmlite"] * (native.host() is None))
