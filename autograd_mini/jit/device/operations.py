"""Each node of a program as a call to the Array API."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core import Shape
from ..errors import JitError
from ..program import BOOL, FREE, Named, Node
from .arrays import Array, Device

Operation = Callable[..., Array]

# The standard's names for NumPy's ufuncs. One that is not listed is refused, since a name may mean something else.
ELEMENTWISE = {
    name: name
    for name in """add subtract multiply divide floor_divide remainder negative sign square sqrt reciprocal exp expm1
    log log1p log2 log10 logaddexp sin cos tan sinh cosh tanh hypot floor ceil trunc maximum minimum copysign signbit
    less less_equal greater greater_equal equal not_equal isnan isinf isfinite bitwise_and bitwise_or bitwise_xor
    where""".split()  # noqa: SIM905
} | {
    "absolute": "abs", "fabs": "abs", "power": "pow", "rint": "round", "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift", "arcsin": "asin", "arccos": "acos",
    "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
    "matmul": "matmul",
}  # fmt: skip
ON_BOOLEANS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}
REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
BOOLEAN_REDUCTIONS = {"bitwise_or": "any", "maximum": "any", "bitwise_and": "all", "minimum": "all"}
PERMUTATIONS = ("transpose", "swapaxes", "moveaxis", "matrix_transpose")


def refusal(device: Device, node: Node, reason: str = "") -> JitError:
    name = node.params.name if type(node.params) is Named else node.params[0] if node.op == "reduce" else node.op
    what = f"a draw from NumPy's generator ({name})" if node.op == "draw" else f"the op {name}"
    return JitError(
        f"The device {device} cannot run {what}{reason}. Write that part with other ops, or copy the data to the CPU "
        "and train there."
    )


def operation(device: Device, node: Node) -> Operation:
    """A function from the values of a node's arguments to its own. It raises if the device has none."""
    function = _operation(device, node)
    if function is None:
        raise refusal(device, node)
    if node.dtype == np.uint32 and node.op not in FREE:  # It is kept in 64 bits, so it does not wrap round by itself.
        return lambda *args: function(*args) & 0xFFFFFFFF
    return function


def _operation(device: Device, node: Node) -> Operation | None:
    xp = device.xp
    match node.op:
        case "cast":
            return lambda x: xp.astype(x, device.dtype(node.dtype))
        case "reshape":
            return lambda x: xp.reshape(x, node.shape)
        case "view":
            return _view(device, node)
        case "reduce":
            return _reduction(device, node)
        case "take":
            return device.take
        case "scatter":
            return lambda x, rows: device.scatter(x, rows, node.shape[0])
        case "assemble":
            return _assembly(device, node)
    names = ELEMENTWISE | ON_BOOLEANS if node.dtype == BOOL else ELEMENTWISE
    return getattr(xp, names.get(node.op, ""), None)


def _reduction(device: Device, node: Node) -> Operation | None:
    ufunc, axes = node.params
    name = (BOOLEAN_REDUCTIONS if node.dtype == BOOL else REDUCTIONS).get(ufunc, "")
    function = getattr(device.xp, name, None)
    return None if function is None else lambda x: function(x, axis=axes, keepdims=True)


class Region(NamedTuple):
    """A basic index, with only what all libraries have: a slice for each axis, within bounds and going forwards."""

    slices: tuple[Any, ...]
    lengths: Shape
    backwards: tuple[int, ...]  # the axes that the index reads from their end


def _region(index: tuple[Any, ...], shape: Shape) -> Region:
    items = [item for item in index if item is not None]
    gap = next((i for i, item in enumerate(items) if item is ...), len(items))
    items[gap : gap + 1] = [slice(None)] * (len(shape) - sum(item is not ... for item in items))
    ranges = [
        range(n)[item] if type(item) is slice else range(int(item) % n, int(item) % n + 1)
        for item, n in zip(items, shape)
    ]
    slices = [slice(min(r[0], r[-1]), max(r[0], r[-1]) + 1, abs(r.step)) if r else slice(0, 0) for r in ranges]
    return Region((*slices, ...), tuple(map(len, ranges)), tuple(i for i, r in enumerate(ranges) if r.step < 0))


class Indexed:
    """It gives back the index that a view's function applies to it."""

    def __getitem__(self, index: tuple[Any, ...]) -> tuple[Any, ...]:
        return index


def _view(device: Device, node: Node) -> Operation:
    xp, (name, function, _), shape = device.xp, node.params, node.args[0].shape
    if name == "broadcast_to":
        return lambda x: xp.broadcast_to(x, node.shape)
    if name in PERMUTATIONS:  # Number the axes by their strides, and see where NumPy puts them. Nothing is read.
        axes = function(as_strided(np.empty(1, np.uint8), shape, range(len(shape)))).strides
        return lambda x: xp.permute_dims(x, axes)
    if name == "slice":
        region = _region(function(Indexed()), shape)
        return lambda x: xp.reshape(_flipped(xp, x[region.slices], region.backwards), node.shape)
    places = device.put(function(np.arange(node.args[0].size).reshape(shape)).reshape(-1))
    return lambda x: xp.reshape(device.take(xp.reshape(x, (-1,)), places), node.shape)


def _flipped(xp: Any, x: Array, axes: tuple[int, ...]) -> Array:
    return xp.flip(x, axis=axes) if axes else x


def _assembly(device: Device, node: Node) -> Operation:
    xp, whole = device.xp, np.broadcast_to(False, node.shape)
    places = [(is_added, whole[index].shape, _region(index, node.shape)) for is_added, index in node.params[0]]

    def assemble(*parts: Array) -> Array:
        out = xp.zeros(node.shape, dtype=device.dtype(node.dtype), device=device.place)
        for part, (is_added, shape, region) in zip(parts, places):
            part = _flipped(xp, xp.reshape(xp.broadcast_to(part, shape), region.lengths), region.backwards)
            out[region.slices] = out[region.slices] + part if is_added else part
        return out

    return assemble
