"""Numbers, arrays and names as short text."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

_digits = ContextVar("digits", default=3)
_SUB = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SUPER = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")


class Row(np.ndarray[Any, Any]):
    """A vector that is written across. Any other is written down, as a column."""

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def subscript(n: int | str) -> str:
    return str(n).translate(_SUB)


def superscript(n: int | str) -> str:
    return str(n).translate(_SUPER)


@contextmanager
def precision(digits: int) -> Iterator[None]:
    """Inside this block, numbers are written with so many significant digits."""
    if isinstance(digits, bool) or not isinstance(digits, int | np.integer) or not 1 <= digits <= 15:
        raise ValueError(f"digits must be a whole number from 1 to 15, not {digits!r}.")
    token = _digits.set(digits)
    try:
        yield
    finally:
        _digits.reset(token)


def rounded(x: Any, digits: int | None = None) -> float:
    """The value that `number` writes."""
    x, digits = float(x), digits or _digits.get()
    if 1 <= abs(x) < 1e5:
        whole = len(str(int(abs(x))))
        digits = max(digits, whole + (whole >= 3))
    short = float(f"{x:.{digits}g}")
    return short if math.isfinite(short) else x


def number(x: Any, digits: int | None = None) -> str:
    """Three significant digits, so that a small number never reads as zero. From 100 to 10⁵, one decimal.

    >>> [number(x) for x in (0.63512, -2.0, 1234.56, 3.2e-7)]
    ['0.635', '−2', '1234.6', '3.2×10⁻⁷']
    """
    x, digits = rounded(x, digits), digits or _digits.get()
    if not math.isfinite(x):
        return "NaN" if math.isnan(x) else "∞" if x > 0 else "−∞"
    sign = "−" * (x < 0)
    if x == 0 or 1e-4 <= abs(x) < 1e5:
        return f"{sign}{abs(x):.15g}"
    mantissa, exponent = f"{abs(x):#.{digits - 1}e}".split("e")
    return f"{sign}{mantissa.rstrip('0').rstrip('.')}×10{superscript(int(exponent))}"


def factor(x: Any) -> str:
    """A number that follows an operator."""
    shown = number(x)
    return f"({shown})" if shown.startswith("−") or "×" in shown else shown


def norm(array: Any) -> float:
    """‖array‖, without the squares that would turn a vanishing gradient into 0."""
    sizes = np.abs(np.asarray(array, np.float64))
    largest = float(sizes.max(initial=0.0))
    return largest * math.sqrt(np.square(sizes / largest).sum()) if 0 < largest < math.inf else largest


def shape(lengths: Sequence[int]) -> str:
    return "×".join(map(str, lengths))


def is_small(array: Any) -> bool:
    """Whether a card has room for every element."""
    lengths = np.shape(array)
    return len(lengths) <= 2 and 0 < np.size(array) <= 16 and max(lengths, default=1) <= (4 if lengths[1:] else 6)


def grid(array: Any) -> list[list[str]]:
    """The numbers of a small array, as they stand on paper."""
    return [list(map(number, row)) for row in np.reshape(array, (1 if isinstance(array, Row) else len(array), -1))]


def inline(array: Any) -> str:
    """A value on one line: in full if it is small, else by its shape and norm."""
    if not np.ndim(array):
        return number(array)
    if is_small(array):
        return f"[{', '.join(map(inline, array))}]"
    return f"({shape(np.shape(array))}, norm {number(norm(array))})"


def visible(text: str) -> str:
    """Text in which the characters that no format can show, such as a line break, are spelt as in Python."""
    unseen = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unseen else c for c in text)
