"""`Recorded.apply` again, for the usual case, in half the time: a built-in op on up to three inputs.

On a small network the interpreter takes longer than NumPy does, so the loop over the inputs is written out. Anything
unusual goes the long way, and tests/core/test_shortcuts.py holds that both ways leave the same tape.
"""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from ..core import CONSTANT, Node, Value, path, recording, run_forward, runner
from ..ops.definition import naming_shapes
from ..ops.probabilities import keep_record
from ..ops.values import FLOATS, NUMBERS
from ..safety.constants import private_copy
from .context import transform
from .recording import FLOAT_SCALARS, Recorded, as_floats
from .storage import NO_OPTIONS

FUNCTION = """
def apply(self, op, inputs, options):
    if get_runner() is not run_forward or op.written or (count := len(inputs)) > 3:
        return long_way(self, op, inputs, options){cases}
    if not (value.ndim and value.dtype in FLOATS if type(value) is ndarray else type(value) in FLOAT_SCALARS):
        value = as_floats(value)
    result = new(Tensor)
    result.snapshot, result.buffer, result.view = value, None, None
    if is_wanted and is_recording():
        result.node = Node(value, op, parents, args, options, get_path())
        if get_transform() is not None:
            get_transform().made(result.node)
    else:
        result.node = Node(value, None, (), (), NO_OPTIONS, get_path(), False)
        if op.squash or op.moving or op.elementwise:
            keep_record(result.node, op, parents, args, options)
    return result
"""
CASE = """
    if count == {count}:
        {xs} = inputs{reads}
        try:
            value = op.forward({args} **options) if options else op.forward({args})
        except ValueError as error:
            raise naming_shapes(error, op, ({args})) from None
        parents, args, is_wanted = ({parents}), ({args}), {is_recorded}"""
READ = """
        if type(x{i}) is Tensor and x{i}.buffer is None and x{i}.view is None:
            parent{i}, arg{i} = x{i}.node, x{i}.snapshot
        else:
            parent{i}, arg{i} = read(x{i})
            if parent{i} is None:
                return long_way(self, op, inputs, options)"""


def unrolled_apply(tensor: type[Recorded]) -> Callable[..., Any]:
    def read(x: Any) -> tuple[Node | None, Value]:
        if type(x) is ndarray and x.dtype.kind in "biuf":
            value = private_copy(x) if recording.get() else x
            return Node(value, None, (), (x,), NO_OPTIONS, (), False), value
        if type(x) is tensor:
            return x.current().node, x.snapshot
        return CONSTANT if type(x) in NUMBERS else None, x

    def case(count: int) -> str:
        def each(text: str, between: str = " ") -> str:
            return between.join(text.format(i=i) for i in range(count))

        lists = {name + "s": each(name + "{i},") for name in ("x", "arg", "parent")}
        return CASE.format(
            count=count, reads=each(READ, ""), is_recorded=each("parent{i}.requires_grad", " or "), **lists
        )

    names = {
        "Tensor": tensor, "long_way": Recorded.apply, "read": read, "new": object.__new__, "Node": Node,
        "get_runner": runner.get, "is_recording": recording.get, "get_path": path.get, "get_transform": transform.get,
        "run_forward": run_forward, "naming_shapes": naming_shapes, "as_floats": as_floats, "ndarray": ndarray,
        "keep_record": keep_record, "NO_OPTIONS": NO_OPTIONS, "FLOATS": FLOATS,
        "FLOAT_SCALARS": FLOAT_SCALARS, "__name__": __name__,
    }  # fmt: skip
    exec(compile(FUNCTION.format(cases=case(1) + case(2) + case(3)), "<unrolled apply>", "exec"), names)
    return names["apply"]  # type: ignore[return-value]
