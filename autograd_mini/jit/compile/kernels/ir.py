"""Write LLVM IR as text, with explicit vectors."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

DType = np.dtype[Any]
Span = tuple[int | str, int | str]  # from which part, and up to which
OURS = ("%first", "%last")  # the parts of this thread
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
ARITHMETIC: dict[str, tuple[str, Callable[[int, int], int]]] = {
    "+": ("add", operator.add),
    "-": ("sub", operator.sub),
    "*": ("mul", operator.mul),
    "/": ("udiv", operator.floordiv),
}
ALWAYS = contextlib.nullcontext()
SHARE = 2**12  # The fewest cycles of work that are worth handing to another thread.
SCRATCH = 2**18  # Bytes that each thread has for a kernel's own use.


class Target(NamedTuple):
    """What the kernels need to know about a processor."""

    vector_bytes: int
    registers: int
    masks: bool  # whether a masked load or store costs no more than a whole one

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // max(dtype.itemsize, 4)


class Split(NamedTuple):
    """How a kernel's results fall into parts that threads can compute apart. It never depends on the threads."""

    axis: int | None = None
    parts: int = 1
    cycles: int = 0  # of all parts together, roughly

    def span(self, axis: int) -> Span | None:
        return OURS if axis == self.axis else None

    @staticmethod
    def of(axis: int | None, parts: int, cycles: int) -> Split:
        return Split(axis, parts, cycles) if parts > 1 and cycles >= 2 * SHARE else Split()


class Kernel(Protocol):
    """Hashable, so that equal kernels are compiled once. The function takes an array of pointers."""

    def split(self, target: Target) -> Split: ...
    def emit(self, f: Function) -> None: ...


def element_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def rounded_up(n: int) -> int:
    """The least power of two that is n or more."""
    return 1 << (n - 1).bit_length()


class Vector:
    """A value in registers. Arithmetic on it writes instructions."""

    __slots__ = ("dtype", "f", "lanes", "name")

    def __init__(self, f: Function, name: str, dtype: DType, lanes: int) -> None:
        self.f, self.name, self.dtype, self.lanes = f, name, dtype, lanes

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {element_type(self.dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Any) -> Vector:
        return x if isinstance(x, Vector) else self.f.constant(x, self.dtype, self.lanes)

    def make(self, instruction: str, dtype: DType | None = None, lanes: int | None = None) -> Vector:
        return Vector(self.f, self.f.do(instruction), self.dtype if dtype is None else dtype, lanes or self.lanes)

    def binary(self, instruction: str, other: Any) -> Vector:
        return self.make(f"{instruction} {self}, {self.like(other).name}")

    def _arithmetic(self, instruction: str, other: Any) -> Vector:
        return self.binary("f" + instruction if self.dtype.kind == "f" else instruction, other)

    def __add__(self, other: Any) -> Vector:
        return self._arithmetic("add", other)

    def __sub__(self, other: Any) -> Vector:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Any) -> Vector:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Any) -> Vector:
        return self.binary("fdiv", other)

    def __neg__(self) -> Vector:
        return self.make(f"fneg {self}") if self.dtype.kind == "f" else self.like(0) - self

    def __and__(self, other: Any) -> Vector:
        return self.binary("and", other)

    def __or__(self, other: Any) -> Vector:
        return self.binary("or", other)

    def __xor__(self, other: Any) -> Vector:
        return self.binary("xor", other)

    def __lshift__(self, other: Any) -> Vector:
        return self.binary("shl", other)

    def __rshift__(self, other: Any) -> Vector:
        return self.binary("ashr" if self.dtype.kind == "i" else "lshr", other)

    def compare(self, relation: str, other: Any) -> Vector:
        """`relation` is lt, le, gt, ge, eq or ne. With a NaN only ne is true."""
        if self.dtype.kind == "f":
            instruction = f"fcmp {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            instruction = f"icmp {'' if relation in ('eq', 'ne') else 's' if self.dtype.kind == 'i' else 'u'}{relation}"
        return self.make(f"{instruction} {self}, {self.like(other).name}", BOOL)

    def unless(self, condition: Vector, other: Any) -> Vector:
        """`other` where the condition holds, and this value elsewhere."""
        return self.make(f"select {condition}, {self.like(other)}, {self}")

    def intrinsic(self, name: str, *others: Any) -> Vector:
        operands = [self, *map(self.like, others)]
        function = f"@llvm.{name}.{self.suffix}"
        self.f.declarations.add(f"declare {self.type} {function}({', '.join([self.type] * len(operands))})")
        return self.make(f"call {self.type} {function}({', '.join(map(str, operands))})")

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}" + (
            f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else element_type(self.dtype)
        )

    def fma(self, factor: Any, term: Any) -> Vector:
        return self.intrinsic("fmuladd", factor, term)

    def convert(self, instruction: str, dtype: DType) -> Vector:
        return self.make(f"{instruction} {self} to <{self.lanes} x {element_type(dtype)}>", dtype)

    def cast(self, dtype: DType) -> Vector:
        """NumPy's astype."""
        old, new = self.dtype.kind, dtype.kind
        if dtype == self.dtype:
            return self
        if new == "b":
            return self.compare("ne", 0)
        if new == "f":
            wider = "fpext" if dtype.itemsize > self.dtype.itemsize else "fptrunc"
            return self.convert(wider if old == "f" else "sitofp" if old == "i" else "uitofp", dtype)
        if old == "f":  # Out of range, LLVM's result is poison until it is frozen.
            return self.make(f"freeze {self.convert('fptosi', INDEX)}", INDEX).cast(dtype)
        if old != "b" and dtype.itemsize == self.dtype.itemsize:
            return Vector(self.f, self.name, dtype, self.lanes)
        return self.convert(
            "trunc" if dtype.itemsize < self.dtype.itemsize else "sext" if old == "i" else "zext", dtype
        )

    def shuffle(self, places: Sequence[int], other: Any = 0) -> Vector:
        """Pick lanes by number. Those of `other` come after our own."""
        picks = ", ".join(f"i32 {i}" for i in places) if any(places) else ""
        mask = f"<{len(places)} x i32> {f'<{picks}>' if picks else 'zeroinitializer'}"
        return self.make(f"shufflevector {self}, {self.like(other)}, {mask}", lanes=len(places))

    def resized(self, used: int, lanes: int, filler: Any = 0) -> Vector:
        """The first `used` lanes, followed by `filler` up to `lanes`."""
        if used == lanes == self.lanes:
            return self
        return self.shuffle([i if i < used else self.lanes + i % self.lanes for i in range(lanes)], filler)

    def lane(self, i: int) -> str:
        return self.f.do(f"extractelement {self}, i32 {i}")

    def with_lane(self, i: int, scalar: str) -> Vector:
        return self.make(f"insertelement {self}, {element_type(self.dtype)} {scalar}, i32 {i}")


class Pointer(NamedTuple):
    """An address in an array. Offsets and strides count elements."""

    f: Function
    name: str
    dtype: DType

    @property
    def stored(self) -> DType:
        return np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def at(self, index: int | str, stride: int = 1) -> Pointer:
        if not stride or index == 0:
            return self
        offset = (
            index * stride
            if isinstance(index, int)
            else index
            if stride == 1
            else self.f.do(f"mul i64 {index}, {stride}")
        )
        name = self.f.do(f"getelementptr {element_type(self.stored)}, ptr {self.name}, i64 {offset}")
        return self._replace(name=name)

    def _scalar(self) -> str:
        return self.f.do(f"load {element_type(self.stored)}, ptr {self.name}, align 1")

    def load(self, count: int, stride: int = 1, lanes: int | None = None) -> Vector:
        """`count` elements, and zeros up to a power of two. Nothing past the last one is touched."""
        f, lanes = self.f, lanes or rounded_up(count)
        x = f.constant(0, self.stored, lanes)
        if stride == 0 or count == 1:
            x = x.with_lane(0, self._scalar())
            x = x.shuffle([0] * lanes) if lanes > 1 and stride == 0 else x
        elif stride != 1:
            for i in range(count):
                x = x.with_lane(i, self.at(i, stride)._scalar())
        elif count != rounded_up(count) and f.target.masks:
            function = f"@llvm.masked.load.{x.suffix}.p0"
            f.declarations.add(f"declare {x.type} {function}(ptr, i32, <{lanes} x i1>, {x.type})")
            x = x.make(f"call {x.type} {function}(ptr {self.name}, i32 1, {_first(count, lanes)}, {x})")
        else:
            x = x.make(f"load <{count} x {element_type(x.dtype)}>, ptr {self.name}, align 1", lanes=count)
            x = x.resized(count, lanes)
        return x.cast(self.dtype)

    def store(self, x: Vector, count: int, stride: int = 1) -> None:
        f, x = self.f, x.cast(self.stored)
        if stride != 1 or count == 1:
            for i in range(count):
                f.say(f"store {element_type(x.dtype)} {x.lane(i)}, ptr {self.at(i, stride).name}, align 1")
        elif count != rounded_up(count) and f.target.masks:
            function = f"@llvm.masked.store.{x.suffix}.p0"
            f.declarations.add(f"declare void {function}({x.type}, ptr, i32, <{x.lanes} x i1>)")
            f.say(f"call void {function}({x}, ptr {self.name}, i32 1, {_first(count, x.lanes)})")
        else:
            f.say(f"store {x.resized(count, count)}, ptr {self.name}, align 1")

    def prefetch(self) -> None:
        """Ask for this cache line now, to use it later."""
        self.f.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.f.say(f"call void @llvm.prefetch.p0(ptr {self.name}, i32 0, i32 3, i32 1)")

    def integer(self) -> str:
        """The integer here, for use in `at`."""
        return self.load(1).cast(INDEX).lane(0)


def _first(count: int, lanes: int) -> str:
    return f"<{lanes} x i1> <{', '.join('i1 1' if i < count else 'i1 0' for i in range(lanes))}>"


class Function:
    """`i32 name(pointers, first, last, scratch)`, which does the parts from first up to last, or fails with 1."""

    def __init__(self, target: Target) -> None:
        self.target, self.lines, self.block = target, list[str](), "entry"
        self.declarations: set[str] = set()
        self.fresh = itertools.count().__next__

    def say(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def do(self, instruction: str) -> str:
        name = f"%t{self.fresh()}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def pointers(self, *dtypes: DType) -> list[Pointer]:
        slots = [self.do(f"getelementptr inbounds ptr, ptr %pointers, i64 {i}") for i in range(len(dtypes))]
        return [Pointer(self, self.do(f"load ptr, ptr {slot}"), dtype) for slot, dtype in zip(slots, dtypes)]

    def constant(self, value: Any, dtype: DType, lanes: int) -> Vector:
        # LLVM takes the bits of a double, also for a float.
        text = f"0x{int(np.float64(dtype.type(value)).view(np.uint64)):016X}" if dtype.kind == "f" else int(value)
        return Vector(self, f"splat ({element_type(dtype)} {text})", dtype, lanes)

    def fail_if(self, condition: str) -> None:
        block = f"fine{self.fresh()}"
        self.say(f"br i1 {condition}, label %fail, label %{block}")
        self.begin(block)

    def fail_if_any(self, conditions: list[Vector]) -> None:
        either = functools.reduce(Vector.__or__, conditions)
        self.fail_if(self.do(f"icmp ne i{either.lanes} {self.do(f'bitcast {either} to i{either.lanes}')}, 0"))

    def side_by_side[T](self, jobs: Iterable[Callable[[], T]]) -> list[T]:
        """Let the instructions of independent jobs take turns, since a core can look only a short way ahead."""
        lines, results, columns = self.lines, [], []
        for job in jobs:
            self.lines = []
            results.append(job())
            columns.append(self.lines)
        self.lines = lines
        lines += [line for turn in itertools.zip_longest(*columns) for line in turn if line]
        return results

    def index(self, a: int | str, sign: str, b: int | str) -> int | str:
        """Arithmetic on two indices, done now if both are known. The sign is one of + - * /."""
        instruction, function = ARITHMETIC[sign]
        return function(a, b) if isinstance(a, int) and isinstance(b, int) else self.do(f"{instruction} i64 {a}, {b}")

    def pieces(self, length: int | str, size: int) -> int | str:
        """How many pieces of this size cover a length."""
        return self.index(self.index(length, "+", size - 1), "/", size)

    def least(self, a: int | str, b: int | str) -> str:
        return self.do(f"select i1 {self.do(f'icmp ult i64 {a}, {b}')}, i64 {a}, i64 {b}")

    @contextlib.contextmanager
    def when(self, a: int | str, relation: str, b: int | str) -> Iterator[None]:
        """Run the body if two indices compare so. `relation` is eq, ne or ult."""
        block = f"when{self.fresh()}"
        self.say(f"br i1 {self.do(f'icmp {relation} i64 {a}, {b}')}, label %{block}, label %{block}.end")
        self.begin(block)
        yield
        self.say(f"br label %{block}.end")
        self.begin(f"{block}.end")

    @contextlib.contextmanager
    def loop(self, count: int | str, carried: list[Vector] | None = None, start: int | str = 0) -> Iterator[int | str]:
        """Count up to `count`, with one turn at least. The body may replace the items of `carried`, such as sums."""
        assert count != 0
        if count == 1:
            yield 0
            return
        carried = [] if carried is None else carried
        before, body, first = self.block, f"loop{self.fresh()}", list(carried)
        self.say(f"br label %{body}")
        self.begin(body)
        top, i = len(self.lines), f"%{body}.i"
        carried[:] = [Vector(self, f"%{body}.{k}", x.dtype, x.lanes) for k, x in enumerate(first)]
        yield i
        following = self.do(f"add nuw nsw i64 {i}, 1")
        self.lines[top:top] = [f"  {i} = phi i64 [{start}, %{before}], [{following}, %{self.block}]"] + [
            f"  %{body}.{k} = phi {old.type} [{old.name}, %{before}], [{new.name}, %{self.block}]"
            for k, (old, new) in enumerate(zip(first, carried))
        ]
        self.say(f"br i1 {self.do(f'icmp ult i64 {following}, {count}')}, label %{body}, label %{body}.end")
        self.begin(f"{body}.end")

    @contextlib.contextmanager
    def spans(self, whole: Span, size: int) -> Iterator[Span]:
        """Loop over a span in pieces of this size."""
        with self.loop(self.pieces(self.index(whole[1], "-", whole[0]), size)) as i:
            first = self.index(whole[0], "+", self.index(i, "*", size))
            yield first, self.least(whole[1], self.index(first, "+", size))

    def chunks(
        self, length: int, size: int, carried: list[Vector] | None = None, span: Span | None = None
    ) -> Iterator[tuple[int | str, int]]:
        """Cover a length with a loop over whole chunks and one shorter chunk. Gives each one's start and size.

        With a span, it covers only the chunks that have those numbers.
        """
        whole, rest = divmod(length, size)
        if whole:
            first, last = (span[0], self.least(span[1], whole)) if span else (0, whole)
            with self.when(first, "ult", last) if span else ALWAYS, self.loop(last, carried, first) as i:
                yield (i if size == 1 else self.index(i, "*", size)), size
        if rest:
            with self.when(whole, "ult", span[1]) if span else ALWAYS:
                yield whole * size, rest

    def text(self, name: str) -> str:
        width = f'"min-legal-vector-width"="{8 * self.target.vector_bytes}"'
        head = f"define i32 @{name}(ptr %pointers, i64 %first, i64 %last, ptr %scratch) nounwind {width} {{\nentry:"
        return "\n".join([head, *self.lines, "  ret i32 0\nfail:\n  ret i32 1\n}"])
