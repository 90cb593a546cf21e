"""One compiled version of a function: generated Python that checks the guards, runs the program and hands back."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..context import mode
from ..ops import is_saturated
from ..tape import record_of
from ..tensor import Tensor, Untouched, _aligned
from ..trees import leaves, refill
from . import native
from .buffers import BOUND, FIXED, Ref
from .delivery import Output, deliver
from .errors import JitError
from .executable import Executable
from .function import FAILED, Miss
from .planning import Planner
from .program import Node, listing, needed
from .recording import Recording
from .trace import UNREAD, StandIn
from .tracer import Tracer

MOST_LISTED = 2000  # Nodes that are kept for `describe`.
LARGE = 2**16  # Bytes from which pointing the kernels at an array beats copying it.


class Bond(NamedTuple):
    """What a version needs of a tensor."""

    name: str
    signature: tuple[Any, ...]
    data: Ref | None  # None if only its shape was used
    grad: Ref | None  # where its new gradient goes
    gets_grad: bool = False


def signature(t: Tensor) -> tuple[Any, ...]:
    return t.shape, t.dtype, t._requires_grad, t._op is None, t._logits is not None and is_saturated(t)


def _is_grad_lent(t: Tensor) -> bool:
    """Whether the user holds the array from `.grad`. It must show a change in place, as only plain code can."""
    own = getattr(t, "_own_grad", None)
    if own is None or own is not (t._grad.zeros if type(t._grad) is Untouched else t._grad):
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

    def __init__(self, recording: Recording) -> None:
        self.watch, self.trace = recording.watch, recording.trace
        self.outputs: list[Output] = []
        self.inputs: dict[Node, Ref] = {}
        self.views: dict[str, Ref] = {}  # arrays in the arena, by their names in the generated code
        # The generated code, in order: the guards; then with the lock held, before the run and after it.
        self.before, self.after, self.ending = list[str](), list[str](), list[str]()
        self.can_repeat = True
        self.arguments: dict[str, Ref | None] = {}  # None if the program does not read it
        self.results: list[Ref | None] = []

        result = self._result(recording.result)
        changes = self._changes()
        written = [(found, new) for found, old, new in recording.arrays if new is not old]
        roots = [output.node for output in self.outputs] + [new for _, new in written]
        roots += [node for change in changes.values() for node in change if isinstance(node, Node)]
        nodes = needed(self.trace.program.nodes, roots)
        live, self.nodes = set(nodes), nodes[:MOST_LISTED]
        for found, old, _ in recording.arrays:
            self.arguments[found.source] = self._read(old, found.name) if old in live else None
        self.writes_arrays = bool(written)
        bonds = [self._bond(t, name, changes.get(t), live) for t, name in self._tensors().items()]
        writes_data = any(change[0] is not None for change in changes.values())
        for found, old, new in recording.arrays:
            if bonds and isinstance(found.value, np.ndarray) and (new is not old or (writes_data and old in live)):
                # If it is the `.data` of one of the tensors, a write to either must show in the other.
                self.before.insert(0, f"if id({found.name}.base) in memories: return FAILED")
        for found, new in written:
            by_rows = found.value.flags.c_contiguous  # It decides whether a reshape is a view or a copy.
            self.watch.guard(f"{found.name}.flags.c_contiguous != {by_rows}", "the layout of an array", shape=True)
            self._write_back(found.name, new, [other.name for other, _, _ in recording.arrays if other is not found])

        target = native.host()
        steps = deliver(Planner(nodes, self.inputs, [output.node for output in self.outputs], target), self.outputs)
        self.executable = Executable(steps, list(self.views.values()), target)
        self.can_repeat &= self.executable.is_native
        self.source = self._source(bonds, result)
        namespace = self.watch.constants | {name: self.executable.array(ref) for name, ref in self.views.items()}
        self.memories: set[int] = set()  # the ids of the arrays that own the tensors' memory
        namespace |= {"memories": self.memories} | {f"data{i}": FAILED for i in range(len(bonds))}
        namespace |= {
            "misses": [Miss(*cause) for cause in self.watch.causes], "FAILED": FAILED, "mode": mode.get,
            "np": np, "lock": threading.Lock(), "run": self.executable.run, "bind": self.executable.bind,
            "bound": self.executable.bound, "rebind": _rebinder(self.executable, bonds), "refill": refill,
            "record_of": record_of,
        }  # fmt: skip
        exec(compile(self.source, "<compiled by jit>", "exec"), namespace)
        self.call = namespace.pop("call")
        self.nbytes = self.executable.arena.nbytes + sum(
            ref.buffer.nbytes for b in bonds for ref in (b.data, b.grad) if ref
        )
        # These hold the user's objects, and every number of the traced call.
        del self.watch, self.trace, self.inputs, self.outputs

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
            self.before.append(f"bind({name}, np.require({source}, {self.watch.constant(node.dtype)}, ['C', 'A']))")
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

    def _result(self, result: Any) -> str:
        parts = []
        for x in leaves(result):
            value = self.trace.stand_in(x)._read() if isinstance(x, Tensor) else x
            if isinstance(value, Tracer | np.ndarray) or value is not x:
                tracer = self.trace.lift(value)
                code = self._give(tracer.node, type(tracer.value))
                self.results.append(self.outputs[-1].destination)
                if value is not x:  # A record of no op is the quickest way to a constant tensor.
                    code = f"record_of(None, (), (), None, {code}, ())" + f".named({x.name!r})" * (x.name is not None)
                parts.append(code)
            else:
                self.results.append(None)
                parts.append(self.watch.constant(x))
        if result is None or (leaves(result) and leaves(result)[0] is result):
            return parts[0] if parts else "None"
        if type(result) is tuple and len(parts) == len(result) and all(a is b for a, b in zip(result, leaves(result))):
            return f"({''.join(part + ', ' for part in parts)})"
        return f"refill({self.watch.constant(refill(result, [0] * len(parts)))}, [{', '.join(parts)}])"

    def _write_back(self, name: str, new: Node, others: list[str]) -> None:
        """The function changed an array in place. If it overlaps another input, only the plain function is right."""
        self.can_repeat = False
        tests = [f"np.may_share_memory({name}, {other})" for other in others] + [f"not {name}.flags.writeable"]
        self.before.insert(0, f"if {' or '.join(tests)}: return FAILED")
        self.after.append(f"{name}[...] = {self._give(new, np.ndarray)}")

    # ---- Tensors

    def _tensors(self) -> dict[Tensor, str]:
        """Those that the guards lead to, and any that the function reached in some other way."""
        strays = {t: self.watch.constant(t) for t in self.trace.stand_ins if t not in self.watch.tensors}
        return self.watch.tensors | strays

    def _changes(self) -> dict[Tensor, tuple[Node | None, Any]]:
        return {t: (stand_in.new_value(), stand_in.new_grad()) for t, stand_in in self.trace.stand_ins.items()}

    def _bond(self, t: Tensor, name: str, change: tuple[Node | None, Any] | None, live: set[Node]) -> Bond:
        stand_in = self.trace.stand_ins.get(t)
        if stand_in is None or change is None:
            return Bond(name, signature(t), None, None)
        data = self.inputs[stand_in.first.node] = Ref.new(t.shape, t.dtype, BOUND)
        if change[0] is not None:
            if t._op is not None:
                raise JitError("A compiled function can change the .data of leaves only.")
            self.outputs.append(Output(change[0], data, is_state=True))
            if t.shape and stand_in._data is not stand_in.exposed:  # It was assigned, so the old array must stay.
                self.watch.lines.append(
                    f"if {name}._data is not None and {name}._is_lent(): {name}.data = {name}._read()"
                )
        return Bond(name, signature(t), data, self._gradient(stand_in, name, change[1], live), stand_in._had_grad)

    def _gradient(self, stand_in: StandIn, name: str, new: Any, live: set[Node]) -> Ref | None:
        old = stand_in.grad_at_entry
        if old is not UNREAD:
            test = f"{name}._grad is not None and {name}._gradient() is not None"
            self.watch.guard(test if old is None else f"not ({test})", "whether a tensor has a gradient", shape=True)
            self.can_repeat &= new is UNREAD or (old is None and new is None)
            if stand_in.shape and hasattr(stand_in, "_own_grad") and (isinstance(new, Node) or self.writes_arrays):
                self.before.insert(0, f"if {self.watch.constant(_is_grad_lent)}({name}): return FAILED")
            if old is not None and old.node in live:
                self._read(old.node, f"{name}._gradient()", may_bind=False)
        if new is None:
            self.after.append(f"{name}._grad = None")
        if not isinstance(new, Node):
            return None
        ref = Ref.new(new.shape, new.dtype, BOUND)
        self.outputs.append(Output(new, ref, is_state=old is not UNREAD))
        self.after.append(f"{name}._grad = grad_{name}")
        return ref

    # ---- The generated code

    def _source(self, bonds: list[Bond], result: str) -> str:
        watch = self.watch
        watch.guard("level != " + str(mode.get()[0]) + " or trace is not None", "no_grad", shape=True)
        watch.causes += [("the structure of a watched object", False), ("the shape or dtype of a tensor", True)]
        unbound = " or ".join(f"{bond.name}._data is not data{i}" for i, bond in enumerate(bonds))
        lines = [
            "def call(args, kwargs, run=run):",
            "    level, trace, _ = mode()",
            "    try:",
            *(f"        {line if isinstance(line, str) else line()}" for line in watch.lines),
            "    except (AttributeError, LookupError, TypeError, ValueError):",
            "        return misses[-2]",
            "    with lock:",
        ]
        if bonds:
            lines += [
                "        try:",
                f"            if ({unbound}) and not rebind(globals(), [{', '.join(bond.name for bond in bonds)}]):",
                "                return misses[-1]",
                "        except AttributeError:",
                "            return misses[-2]",
            ]
        body = [*self.before, "if run(): return FAILED", *self.after, f"return {result}"]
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


def _rebinder(executable: Executable, bonds: list[Bond]) -> Callable[[dict[str, Any], list[Tensor]], bool]:
    def rebind(namespace: dict[str, Any], tensors: list[Tensor]) -> bool:
        """Point the program at these tensors' memory, if they are like the ones that were traced."""
        if len(set(map(id, tensors))) < len(tensors):
            return False
        moved = [(i, t, bonds[i]) for i, t in enumerate(tensors) if t._data is not namespace[f"data{i}"]]
        if any(signature(t) != bond.signature for _, t, bond in moved):
            return False
        for i, t, bond in moved:
            namespace[f"data{i}"] = t._buffer()
            if bond.data is not None:
                executable.bind(bond.data.buffer, t._data)
            if bond.grad is not None:  # A new array, since another tensor may still have the last one as its gradient.
                namespace[f"grad_{bond.name}"] = executable.bind(bond.grad.buffer, _aligned(t._data))
            if bond.gets_grad:
                t._had_grad = True
        namespace["memories"].clear()
        namespace["memories"].update(id(namespace[f"data{i}"].base) for i in range(len(bonds)))
        return True

    return rebind
