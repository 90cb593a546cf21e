"""Choose the tile of a product: the part of its result that is held in registers while it is summed."""

import functools
import math

from .ir import Target

IN_FLIGHT = 8  # Multiply-adds that must be independent of each other to keep a core busy.
LARGE = 2**16  # Multiply-adds on vectors. From here on, the code for the smaller tiles at the edges is worth compiling.


@functools.lru_cache(4096)
def outer_tile(m: int, vectors: int, depth: int, target: Target, is_split: bool | None) -> tuple[int, int]:
    """Rows and vectors. `depth` counts the terms of all the products. Threads may split the rows (True) or columns."""
    is_large = m * vectors * depth >= LARGE

    def cost(tile: tuple[int, int]) -> float:
        rows, columns = _pieces(m, tile[0]), _pieces(vectors, tile[1])
        # A term takes its multiply-adds, its loads or its latency. B often comes from further away than A does.
        slots = sum(i * j * (max(r * v, r + v + 1, IN_FLIGHT + 1) + r / 4 + v) for r, i in rows for v, j in columns)
        balance = (
            1 if is_split is None or not is_large else busier_half(*((m, tile[0]) if is_split else (vectors, tile[1])))
        )
        return slots * balance * (1 + len(rows) * len(columns) * (0.01 if is_large else 0.15))

    # A row of B and one number of A need registers too, unless there is only one row of A.
    tiles = [(r, v) for r in range(1, min(m, 12) + 1) for v in range(1, min(vectors, 8) + 1)]
    return min(((r, v) for r, v in tiles if r * v + v * (r > 1) + 1 <= target.registers), key=cost)


def dots_tile(m: int, n: int, is_long: bool, target: Target) -> tuple[int, int]:
    """Rows and columns. Long sums do not fit in the nearest cache, so each load must serve more of them."""
    if is_long:
        columns = _divisor(n, 5)
        return _divisor(m, min(8, (target.registers - columns - 1) // columns)), columns
    rows = _divisor(m, 2)
    return rows, _divisor(n, 8 // rows)


def busier_half(length: int, size: int) -> float:
    """How much of an axis falls to the busier of two threads, when it goes in parts of this size."""
    first = math.ceil(length / size) // 2 * size / length
    return max(first, 1 - first)


def _pieces(length: int, size: int) -> list[tuple[int, int]]:
    """Each size of tile along an axis, and how many there are of it."""
    return [(size, length // size)] + [(length % size, 1)] * (length % size > 0)


def _divisor(length: int, most: int) -> int:
    """A tile size up to `most`: one that divides the length if that wastes little, or else an even share."""
    exact = max(size for size in range(1, most + 1) if length % size == 0)
    return exact if 3 * exact >= 2 * min(most, length) else math.ceil(length / math.ceil(length / most))
