"""The native loop that calls a program's kernels, and the one in which a worker thread waits for its share.

A program is a table of steps, so its length costs nothing to compile. These records are 64-bit words:

- A step: the kernel, its pointers, its number of parts, and the cycles that it takes.
- A job: the steps, their end, repeats, copies before, copies after, their end, the team or 0, and scratch memory.
- A copy: to, from, bytes, and how far each of the two moves on at each repeat. This is how `scan` feeds the loop.
- The team: whether a job is using it, a bit for each worker that is awake, whether to stop, a function that
  gives way to other threads, and a clock. From its next line on, each worker has a seat.
- A seat: its state, then the kernel, pointers, first part, end and cycles of a share. Further on, when its worker left.

The caller offers each seat a share, and does its own. Then it takes back any offer that is still open. So it never
waits for a worker that has not begun, and any number of workers gives the same result.
"""

import ctypes
import functools
import platform
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import locks
from .kernels.ir import SHARE
from .native import Engine

STEP_WORDS, JOB_WORDS, COPY_WORDS = 4, 8, 5
LINE_WORDS = 16  # Two threads must not write to one pair of cache lines.
IN_USE, AWAKE, STOP, GIVE_WAY, CLOCK = range(5)
LEFT_AT = 8  # in a seat
FREE, OFFERED, TAKEN, FAILED = range(4)

SPIN = 64  # cycles that one look at a seat takes, roughly
PATIENCE = 2**9  # After this many looks, other threads may have the core.
IDLE = 2**17  # After this many with no job running, a worker goes to sleep.

STEP, SEAT = "{ptr, ptr, i64, i64}", "{i64, ptr, ptr, i64, i64, i64}"
JOB, COPY = "{ptr, ptr, i64, ptr, ptr, ptr, ptr, ptr}", "{ptr, ptr, i64, i64, i64}"


def _unpacked(record: str, at: str, names: str) -> str:
    """Instructions that read a record into variables."""
    whole = f"%{names.split()[-1]}.record"
    lines = [f"%{name} = extractvalue {record} {whole}, {i}" for i, name in enumerate(names.split())]
    return "\n  ".join([f"{whole} = load {record}, ptr {at}", *lines])


def text(machine: str) -> str:
    """The IR, for a processor as `platform.machine` names it."""
    is_x86 = machine.lower() in ("x86_64", "amd64")
    return f"""
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.ctpop.i64(i64)
declare i64 @llvm.cttz.i64(i64, i1)
declare i64 @llvm.umin.i64(i64, i64)
{"declare void @llvm.x86.sse2.pause()" * is_x86}

define internal void @wait(ptr %team, i64 %looks) nounwind {{
entry:
  {"call void @llvm.x86.sse2.pause()" * is_x86}
  %since = urem i64 %looks, {PATIENCE}
  %long = icmp eq i64 %since, 0
  br i1 %long, label %give.way, label %exit
give.way:
  %at = getelementptr ptr, ptr %team, i64 {GIVE_WAY}
  %function = load ptr, ptr %at
  call i32 %function()
  br label %exit
exit:
  ret void
}}

; The seat of the lowest bit that is set.
define internal ptr @seat(ptr %team, i64 %bits) nounwind {{
  %number = call i64 @llvm.cttz.i64(i64 %bits, i1 0)
  %seat = getelementptr [{LINE_WORDS} x i64], ptr %team, i64 %number, i64 {LINE_WORDS}
  ret ptr %seat
}}

; Do the share at a seat if nobody has taken it, and give its cycles, or else 0.
define internal i64 @take(ptr %seat, ptr %scratch) nounwind {{
entry:
  %swap = cmpxchg ptr %seat, i64 {OFFERED}, i64 {TAKEN} acquire monotonic
  %ours = extractvalue {{i64, i1}} %swap, 1
  br i1 %ours, label %work, label %exit
work:
  {_unpacked(SEAT, "%seat", "state kernel pointers first last cycles")}
  %status = call i32 %kernel(ptr %pointers, i64 %first, i64 %last, ptr %scratch)
  %fine = icmp eq i32 %status, 0
  %done = select i1 %fine, i64 {FREE}, i64 {FAILED}
  store atomic i64 %done, ptr %seat release, align 8
  ret i64 %cycles
exit:
  ret i64 0
}}

define internal i32 @share(ptr %step, ptr %team, ptr %scratch) nounwind {{
entry:
  {_unpacked(STEP, "%step", "kernel pointers parts cycles")}
  %awake.at = getelementptr i64, ptr %team, i64 {AWAKE}
  %awake = load atomic i64, ptr %awake.at monotonic, align 8
  %workers = call i64 @llvm.ctpop.i64(i64 %awake)
  %threads = add i64 %workers, 1
  %worthwhile = udiv i64 %cycles, {SHARE}
  %most = call i64 @llvm.umin.i64(i64 %parts, i64 %worthwhile)
  %shares = call i64 @llvm.umin.i64(i64 %threads, i64 %most)
  %each = udiv i64 %cycles, %shares
  %own = udiv i64 %parts, %shares
  br label %offers
offers:
  %i = phi i64 [1, %entry], [%i.next, %offer]
  %first = phi i64 [%own, %entry], [%last, %offer]
  %unasked = phi i64 [%awake, %entry], [%unasked.next, %offer]
  %more = icmp ult i64 %i, %shares
  br i1 %more, label %offer, label %work
offer:
  %i.next = add i64 %i, 1
  %scaled = mul i64 %parts, %i.next
  %last = udiv i64 %scaled, %shares
  %seat = call ptr @seat(ptr %team, i64 %unasked)
  %share.1 = insertvalue {{ptr, ptr, i64, i64, i64}} undef, ptr %kernel, 0
  %share.2 = insertvalue {{ptr, ptr, i64, i64, i64}} %share.1, ptr %pointers, 1
  %share.3 = insertvalue {{ptr, ptr, i64, i64, i64}} %share.2, i64 %first, 2
  %share.4 = insertvalue {{ptr, ptr, i64, i64, i64}} %share.3, i64 %last, 3
  %share = insertvalue {{ptr, ptr, i64, i64, i64}} %share.4, i64 %each, 4
  %share.at = getelementptr i64, ptr %seat, i64 1
  store {{ptr, ptr, i64, i64, i64}} %share, ptr %share.at
  store atomic i64 {OFFERED}, ptr %seat release, align 8
  %below = sub i64 %unasked, 1
  %unasked.next = and i64 %unasked, %below
  br label %offers
work:
  %own.status = call i32 %kernel(ptr %pointers, i64 0, i64 %own, ptr %scratch)
  %asked = xor i64 %awake, %unasked
  br label %collect
collect:
  %left = phi i64 [%asked, %work], [%left.next, %collected]
  %status = phi i32 [%own.status, %work], [%status.next, %collected]
  %all = icmp eq i64 %left, 0
  br i1 %all, label %exit, label %visit
visit:
  %visited = call ptr @seat(ptr %team, i64 %left)
  br label %look
look:
  %looks = phi i64 [1, %visit], [%looks, %take.back], [%looks.next, %busy]
  %state = load atomic i64, ptr %visited acquire, align 8
  switch i64 %state, label %collected [i64 {OFFERED}, label %take.back i64 {TAKEN}, label %busy]
take.back:
  call i64 @take(ptr %visited, ptr %scratch)
  br label %look
busy:
  call void @wait(ptr %team, i64 %looks)
  %looks.next = add i64 %looks, 1
  br label %look
collected:
  %failed = icmp eq i64 %state, {FAILED}
  %status.next = select i1 %failed, i32 1, i32 %status
  %lower = sub i64 %left, 1
  %left.next = and i64 %left, %lower
  br label %collect
exit:
  ret i32 %status
}}

; Take shares for about so many cycles. Gives 1 if there may be more, and 0 if it is time to sleep.
define i64 @serve(ptr %team, i64 %bit, ptr %scratch, i64 %stint) nounwind {{
entry:
  %seat = call ptr @seat(ptr %team, i64 %bit)
  %awake = getelementptr i64, ptr %team, i64 {AWAKE}
  %stop.at = getelementptr i64, ptr %team, i64 {STOP}
  %looks.in.stint = udiv i64 %stint, {SPIN}
  %idle = call i64 @llvm.umin.i64(i64 %looks.in.stint, i64 {IDLE})
  atomicrmw xor ptr %awake, i64 %bit monotonic
  br label %look
look:
  %looks = phi i64 [1, %entry], [1, %work], [%looks.next, %wait]
  %spent = phi i64 [0, %entry], [%spent.working, %work], [%spent.waiting, %wait]
  %state = load atomic i64, ptr %seat monotonic, align 8
  %offered = icmp eq i64 %state, {OFFERED}
  %in.time = icmp ult i64 %spent, %stint
  %taking = and i1 %offered, %in.time
  br i1 %taking, label %work, label %nothing
work:
  %cycles = call i64 @take(ptr %seat, ptr %scratch)
  %spent.working = add i64 %spent, %cycles
  br label %look
nothing:
  %in.use = load atomic i64, ptr %team monotonic, align 8
  %stop = load atomic i64, ptr %stop.at monotonic, align 8
  %is.running = icmp ne i64 %in.use, 0
  %is.recent = icmp ult i64 %looks, %idle
  %is.needed = or i1 %is.running, %is.recent
  %may.go.on = icmp eq i64 %stop, 0
  %more = and i1 %is.needed, %may.go.on
  %staying = and i1 %more, %in.time
  br i1 %staying, label %wait, label %exit
wait:
  call void @wait(ptr %team, i64 %looks)
  %looks.next = add i64 %looks, 1
  %spent.waiting = add i64 %spent, {SPIN}
  br label %look
exit:
  atomicrmw xor ptr %awake, i64 %bit monotonic
  %clock.at = getelementptr ptr, ptr %team, i64 {CLOCK}
  %clock = load ptr, ptr %clock.at
  %left.at = getelementptr i64, ptr %seat, i64 {LEFT_AT}
  call i32 %clock(ptr %left.at)
  %result = zext i1 %more to i64
  ret i64 %result
}}

define internal void @copy(ptr %first, ptr %end, i64 %turn) nounwind {{
entry:
  br label %test
test:
  %at = phi ptr [%first, %entry], [%next, %body]
  %done = icmp eq ptr %at, %end
  br i1 %done, label %exit, label %body
body:
  {_unpacked(COPY, "%at", "to from bytes to.step from.step")}
  %to.offset = mul i64 %to.step, %turn
  %from.offset = mul i64 %from.step, %turn
  %to.now = getelementptr i8, ptr %to, i64 %to.offset
  %from.now = getelementptr i8, ptr %from, i64 %from.offset
  call void @llvm.memcpy.p0.p0.i64(ptr %to.now, ptr %from.now, i64 %bytes, i1 0)
  %next = getelementptr {COPY}, ptr %at, i64 1
  br label %test
exit:
  ret void
}}

; Gives the repeats that it did not finish, plus 2³² times the number of the step that failed.
define internal i64 @steps(ptr %job, i1 %has.team) nounwind {{
entry:
  {_unpacked(JOB, "%job", "first end repeats before after after.end team scratch")}
  br label %repeat
repeat:
  %turn = phi i64 [0, %entry], [%turn.next, %finish]
  call void @copy(ptr %before, ptr %after, i64 %turn)
  br label %test
test:
  %at = phi ptr [%first, %repeat], [%next, %stepped]
  %done = icmp eq ptr %at, %end
  br i1 %done, label %finish, label %step
step:
  {_unpacked(STEP, "%at", "kernel pointers parts")}
  %divides = icmp ugt i64 %parts, 1
  %sharing = and i1 %divides, %has.team
  br i1 %sharing, label %together, label %alone
together:
  %status.together = call i32 @share(ptr %at, ptr %team, ptr %scratch)
  br label %stepped
alone:
  %status.alone = call i32 %kernel(ptr %pointers, i64 0, i64 %parts, ptr %scratch)
  br label %stepped
stepped:
  %status = phi i32 [%status.together, %together], [%status.alone, %alone]
  %next = getelementptr {STEP}, ptr %at, i64 1
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %test, label %fail
finish:
  call void @copy(ptr %after, ptr %after.end, i64 %turn)
  %turn.next = add i64 %turn, 1
  %more = icmp ult i64 %turn.next, %repeats
  br i1 %more, label %repeat, label %exit
exit:
  ret i64 0
fail:
  %at.address = ptrtoint ptr %at to i64
  %first.address = ptrtoint ptr %first to i64
  %bytes = sub i64 %at.address, %first.address
  %number = mul i64 %bytes, {2**32 // (8 * STEP_WORDS)}
  %left = sub i64 %repeats, %turn
  %failure = add i64 %number, %left
  ret i64 %failure
}}

; One job at a time has the team. Any other runs alone.
define i64 @run(ptr %job) nounwind {{
entry:
  {_unpacked(JOB, "%job", "first end repeats before after after.end team")}
  %wants.team = icmp ne ptr %team, null
  br i1 %wants.team, label %ask, label %alone
ask:
  %swap = cmpxchg ptr %team, i64 0, i64 1 acquire monotonic
  %has.team = extractvalue {{i64, i1}} %swap, 1
  br i1 %has.team, label %together, label %alone
together:
  %status.together = call i64 @steps(ptr %job, i1 1)
  store atomic i64 0, ptr %team release, align 8
  ret i64 %status.together
alone:
  %status.alone = call i64 @steps(ptr %job, i1 0)
  ret i64 %status.alone
}}
"""


class Driver(NamedTuple):
    """Other Python threads go on while either function runs."""

    run: Any  # run(job)
    serve: Any  # serve(team, a worker's bit, its scratch memory, cycles)
    engine: Engine


@functools.cache
def driver() -> Driver:
    with locks.llvm:
        engine = Engine(text(platform.machine()), optimise=False)
        run: Any = ctypes.CFUNCTYPE(ctypes.c_int64)(engine.address("run"))
        serve = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_size_t] * 4)(engine.address("serve"))
    run.argtypes = None
    return Driver(run, serve, engine)


def job(steps: Any, repeats: int, before: Any, after: Any, scratch: int, team: int) -> Callable[[], int]:
    """A call of `run`. The caller keeps the array of steps alive."""
    copies = [number for copy in (*before, *after) for number in copy]
    words: Any = (ctypes.c_size_t * (JOB_WORDS + len(copies)))(*[0] * JOB_WORDS, *copies)
    first, start = steps.ctypes.data, ctypes.addressof(words) + 8 * JOB_WORDS
    middle, end = start + 8 * COPY_WORDS * len(before), start + 8 * len(copies)
    words[:JOB_WORDS] = first, first + steps.nbytes, repeats, start, middle, end, team, scratch
    return functools.partial(driver().run, words)
