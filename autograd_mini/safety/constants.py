"""The user may change a bare array before the backward pass reads it, so the tape keeps a copy.

A loop such as `h = A @ h` would then keep A once a turn. So an array that has not changed gets its last copy again.
"""

from collections.abc import Hashable
from weakref import ref

from ..core import Value

SMALL = 256  # Bytes up to which a copy costs less than the node that holds it.
MOST_KNOWN = 4096

_latest: dict[Hashable, ref[Value]] = {}


def private_copy(array: Value) -> Value:
    """The numbers of `array`, in memory that nothing will change."""
    if array.nbytes <= SMALL:
        return array.copy("K")
    # A view such as A.T is a new object each time, but starts at the same address. The key is only a guess.
    key = id(array) if array.base is None else (array.ctypes.data, array.strides, array.shape)
    copy = known() if (known := _latest.get(key)) else None
    if copy is None or not same_bits(copy, array):
        if len(_latest) > MOST_KNOWN:
            _forget_the_dead()
        _latest[key] = ref(copy := array.copy("K"))
    return copy


def _forget_the_dead() -> None:
    alive = [(key, copy) for key, copy in list(_latest.items()) if copy() is not None]
    _latest.clear()
    _latest.update(alive[-MOST_KNOWN // 2 :])


def same_bits(a: Value, b: Value) -> bool:
    """Whether two arrays hold the very same numbers, NaN and the sign of 0 included."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.size < 4096 or a.itemsize > 8:
        return a.tobytes() == b.tobytes()
    a, b = a.view(f"u{a.itemsize}"), b.view(f"u{a.itemsize}")
    return bool(a.item(-1) == b.item(-1) and (a == b).all())  # After an update, one element is enough to tell.
