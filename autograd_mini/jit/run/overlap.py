"""Whether arrays share memory, in a time that grows no faster than their number."""

from typing import Any

from numpy.lib.array_utils import byte_bounds


def overlaps(arrays: list[Any], written: int) -> bool:
    """Whether one of the first `written` arrays may share memory with any other."""
    if all(x.base is None for x in arrays):
        return len(set(map(id, arrays))) < len(arrays)
    ends = {True: 0, False: 0}  # of the arrays so far that are written, and of the others
    for (start, end), is_written in sorted((byte_bounds(x), i < written) for i, x in enumerate(arrays) if x.size):
        if start < ends[True] or (is_written and start < ends[False]):
            return True
        ends[is_written] = max(ends[is_written], end)
    return False
