"""The values that checked code works on: where its numbers are, and fresh copies of them for each run."""

import copy
import io
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path as FilePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ....core import Value
from .quiet import OneUse, Sink

State = dict[str, Any]  # The arguments and the outside variables, by name.
Path = tuple[Any, ...]  # The keys, indices and attributes that lead from a state to a value.

NUMBERS = (float, int, np.floating, np.integer)
LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(FilePath(__file__).parents[3] / "_")[:-1],
    str(FilePath(__file__).parents[4] / "nn" / "_")[:-1],
    "<frozen",
)


class Attribute(str):
    """A step of a path that is written `.name`, and not `[name]`."""


def is_users_file(file: str) -> bool:
    is_installed = "site-packages" in file or "dist-packages" in file or file.endswith(".pyx")
    return not is_installed and not file.startswith(LIBRARIES)


def is_users_class(kind: type) -> bool:
    if not kind.__flags__ & 1 << 9:  # Only a heap type can be written in Python.
        return False
    if kind.__module__ in ("__main__", "builtins"):  # A script, a notebook or `exec`.
        return True
    module = sys.modules.get(kind.__module__)
    file = getattr(module, "__file__", None)
    return is_users_file(file) if file else kind.__module__ not in sys.stdlib_module_names


def is_numbers(value: object) -> bool:
    """Whether it is a number, an array, or lists of numbers that nest as an array does."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "fiub"
    return _list_shape(value) is not None


def _list_shape(value: object) -> tuple[int, ...] | None:
    if not isinstance(value, list):
        return () if isinstance(value, NUMBERS) and not isinstance(value, bool) else None
    inner = _list_shape(value[0]) if value else None
    return (len(value), *inner) if inner is not None and all(_list_shape(x) == inner for x in value[1:]) else None


def is_float(value: object) -> bool:
    return np.asarray(value).dtype.kind == "f"


def floats(value: object) -> Value:
    return np.array(value, dtype=np.float64)


def differs(a: Any, b: Any) -> bool:
    return not (is_numbers(a) and is_numbers(b) and np.array_equal(a, b, equal_nan=True))


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(map(Attribute, value._fields), value)
    if isinstance(value, dict | frozendict):
        return value.items()
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        return enumerate(value)
    names: Iterable[str] = ()
    if isinstance(value, MethodType):
        names = ("__self__", "__func__")
    elif isinstance(value, partial):
        names = ("func", "args", "keywords")
    elif isinstance(value, SimpleNamespace) or (is_users_class(type(value)) and not isinstance(value, type)):
        names = [
            *getattr(value, "__dict__", ()),
            *(name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())),
        ]
    return [(Attribute(name), getattr(value, name)) for name in names if hasattr(value, name)]


def walk(value: Any, path: Path = (), above: frozenset[int] = frozenset()) -> Iterator[tuple[Path, Any]]:
    """Everything inside a value, by every path that leads to it. Numbers and arrays are not entered."""
    yield path, value
    if not is_numbers(value) and id(value) not in above:
        above |= {id(value)}
        for key, child in children(value):
            if id(child) not in above:
                yield from walk(child, (*path, key), above)


def leaves(value: Any, path: Path = ()) -> dict[Path, Any]:
    return {place: found for place, found in walk(value, path) if is_numbers(found)}


def distinct(found: dict[Path, Any]) -> dict[Path, Any]:
    """Each array once. Equal Python numbers may be one object by chance, so each of those stays."""
    first = {id(value): path for path, value in reversed(found.items())}
    return {path: x for path, x in found.items() if first[id(x)] == path or not isinstance(x, list | np.ndarray)}


def get(value: Any, path: Path) -> Any:
    """What the path leads to, or None."""
    try:
        for key in path:
            value = getattr(value, key) if isinstance(key, Attribute) else value[key]
    except LookupError, AttributeError, TypeError:
        return None
    return value


def put(holder: Any, path: Path, new: Any) -> Any:
    """Bind the path to a new value, and return the holder, which is a new one if it cannot change."""
    if not path:
        return new
    key, child = path[0], put(get(holder, path[:1]), path[1:], new)
    if child is get(holder, path[:1]):
        return holder
    if isinstance(holder, frozendict):
        return type(holder)(holder | {key: child})
    if isinstance(holder, tuple):
        if isinstance(key, Attribute):
            return holder._replace(**{key: child})  # type: ignore[attr-defined]
        return (*holder[:key], child, *holder[key + 1 :])
    if isinstance(key, Attribute):
        object.__setattr__(holder, key, child)
    else:
        holder[key] = child
    return holder


def fill(state: State, path: Path, numbers: Value) -> None:
    """Write numbers at a path, in place where that is possible, so that every other name for them sees them."""
    old = get(state, path)
    if isinstance(old, np.ndarray) and old.dtype.kind == "f":
        old[...] = numbers
    elif isinstance(old, list):
        _fill_lists(old, numbers.tolist())
    else:
        put(state, path, like(old, numbers))


def _fill_lists(old: list[Any], new: list[Any]) -> None:
    if not isinstance(old[0], list):
        old[:] = new
    for row, new_row in zip(old, new) if isinstance(old[0], list) else ():
        _fill_lists(row, new_row)


def like(old: Any, numbers: Value) -> Any:
    """The numbers, held as `old` holds its own."""
    if isinstance(old, np.ndarray):
        return np.array(numbers).view(np.matrix if isinstance(old, np.matrix) else np.ndarray)
    return np.asarray(numbers)[()] if isinstance(old, np.generic) else numbers.tolist()


def name_of(path: Path) -> str:
    """The path as it would be written, without the argument's name if a key or an attribute follows."""
    if len(path) > 1 and isinstance(path[1], str):
        path = path[1:]
    steps = (f".{key}" if isinstance(key, Attribute) else f"[{key!r}]" for key in path[1:])
    return f"{path[0]}{''.join(steps)}"


class Snapshot:
    """A state that is kept as it is, and copied for each run. The copies are in float64.

    Entries that are `shared` are not copied. That is for large data that the code does not change.
    """

    def __init__(self, state: State, shared: frozenset[str] = frozenset()) -> None:
        self.state, self.shared = state, shared
        self._copied = {name: value for name, value in state.items() if name not in shared}
        found = {id(value): value for _, value in walk(self._copied)}.values()
        self._stand_ins = {id(x): stand_in for x in found if (stand_in := _stand_in(x)) is not None}
        arrays = [x for x in found if isinstance(x, np.ndarray) and is_numbers(x)]
        self.views = _overlapping(arrays)
        self._arrays = [x for x in arrays if id(x) not in self.views]

    def fresh(self, instead: Mapping[int, Any] | None = None) -> State:
        """A copy, with other values in the place of the objects whose ids are given."""
        memo: dict[int, Any] = {id(x): _wide(x) for x in self._arrays} | self._stand_ins
        bases = {id(base): _wide(base) for _, base in self.views.values()}
        memo |= {key: _view(bases[id(base)], view, base) for key, (view, base) in self.views.items()}
        return self.state | copy.deepcopy(self._copied, memo | dict(instead or {}))

    def filled(self, numbers: Mapping[Path, Value]) -> Snapshot:
        state = self.fresh()
        for path, new in numbers.items():
            fill(state, path, new)
        return Snapshot(state, self.shared)


def _wide(array: Value) -> Value:
    return array.astype(np.float64 if array.dtype.kind == "f" else array.dtype, subok=not isinstance(array, np.memmap))


def _overlapping(arrays: list[Value]) -> dict[int, tuple[Value, Value]]:
    """The arrays that share memory with another, such as weights cut from one long vector, each with its base."""
    spans = sorted(((*byte_bounds(x), k) for k, x in enumerate(arrays) if x.size), key=lambda span: span[0])
    found, end, widest = {}, 0, 0
    for low, high, k in spans:
        for view in (arrays[k], arrays[widest]) if low < end else ():
            base = view.base if isinstance(view.base, np.ndarray) else view
            if base.dtype == view.dtype and (base.flags.c_contiguous or base.flags.f_contiguous):
                found[id(view)] = view, base
        end, widest = max((end, widest), (high, k))
    return found


def _view(new_base: Value, view: Value, base: Value) -> Value:
    scale = new_base.itemsize // base.itemsize
    offset = (view.ctypes.data - base.ctypes.data) * scale
    return np.ndarray(view.shape, new_base.dtype, new_base, offset, [step * scale for step in view.strides])


def _stand_in(value: Any) -> Any:
    """What takes the place of a value that must not or cannot be copied as it is. None for any other."""
    if isinstance(value, np.floating):
        return np.float64(value)
    if value is np.float32:
        return np.float64
    if isinstance(value, io.IOBase):
        return Sink()
    if isinstance(value, ModuleType):
        return value
    if isinstance(value, (*NUMBERS, str, np.ndarray, list, tuple, dict, FunctionType, MethodType, type)) or children(
        value
    ):
        return None
    try:
        copy.deepcopy(value)
    except Exception:
        return OneUse() if isinstance(value, Iterator) else value
    return None
