"""The look that all pictures share: colours, numbers, and the cells of Graphviz's HTML-like labels."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import graphviz
import numpy as np

INK, FAINT, LINE, PAPER = "#1A202C", "#55606F", "#7B8696", "#FFFFFF"
VALUE, GRADIENT, GRADIENT_FILL, BACKWARD = "#005A8F", "#A84300", "#FFF0E0", "#D55E00"
PARAMETER, RESULT, GROUP, HIGHLIGHT, ALARM = "#CFE6F7", "#E8ECF1", "#F7F9FB", "#FFE680", "#B00020"
# Verdana has nearly DejaVu's widths, so an SVG laid out with one still fits where only the other is installed.
FONT = "DejaVu Sans,Verdana,sans-serif"
LARGE, SMALL = 20, 16
LONGEST = 300  # Characters on a line. Graphviz cannot read a very long one.

_digits = ContextVar("digits", default=3)
_SUB = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_SUPER = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "]": "&#93;", "\\": "\\\\"})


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


def width(text: str, size: float = LARGE) -> float:
    """About how many points wide the text is, erring on the wide side."""
    narrow = len(re.findall(r"[ .,:;()\[\]|·ijlftr₀-₉⁰¹²³⁴-⁹ᵀ′]", text))
    wide = len(re.findall(r"[=+−×⊙<>WMmw½…→A-Z]", text))
    square = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return size * (0.65 * len(text) - 0.24 * narrow + 0.22 * wide + 0.4 * square)


def span(text: str, colour: str = INK, size: int = LARGE, bold: bool = False) -> str:
    """Any text as part of a label. Graphviz drops a whole label that has an empty element, hence the space."""
    escaped = visible(text[:LONGEST] + "…" * (len(text) > LONGEST)).translate(_ESCAPES) or " "
    return f'<FONT COLOR="{colour}" POINT-SIZE="{size}">{f"<B>{escaped}</B>" if bold else escaped}</FONT>'


def cell(content: str, fill: str | None = None, **attributes: object) -> str:
    return f"<TD{_attributes({'bgcolor': fill, **attributes})}>{content}</TD>"


def table(rows: Iterable[str], **attributes: object) -> str:
    """A table of rows, each of which is one or more cells."""
    options = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0, **attributes}
    return f"<TABLE{_attributes(options)}>{''.join(f'<TR>{row}</TR>' for row in rows)}</TABLE>"


def _attributes(attributes: dict[str, object]) -> str:
    return "".join(f' {key.upper()}="{value}"' for key, value in attributes.items() if value is not None)


def legend(keys: Iterable[tuple[str, str, str]], notes: Iterable[str] = (), caption: Sequence[str] = ()) -> str:
    """The label under a picture: a highlighted caption, boxes of (text, colour, fill), and lines of notes."""
    boxes = "".join(
        cell(span(text, colour, SMALL, bold=fill == PARAMETER), fill, border=1, color=LINE, cellpadding=7)
        for text, colour, fill in keys
    )
    rows = [cell(" ", height=14)]
    if caption:
        lines = [cell(span(line), cellpadding=7) for line in caption]
        rows.append(cell(table(lines, bgcolor=HIGHLIGHT), cellpadding=6))
    rows.append(cell(table([cell(" ") + boxes + cell(" ")], cellspacing=6)))
    rows += [cell(span(note, FAINT, SMALL), cellpadding=3) for note in notes]
    return f"<{table(rows)}>"


def blank(name: str, **attributes: str) -> Any:
    """An empty `graphviz.Digraph` with our type and background."""
    return graphviz.Digraph(
        name,
        graph_attr={"bgcolor": PAPER, "fontname": FONT, "pad": "0.25", "labelloc": "b", **attributes},
        node_attr={"fontname": FONT, "shape": "plain"},
        edge_attr={"fontname": FONT, "color": LINE, "penwidth": "1.8"},
    )
