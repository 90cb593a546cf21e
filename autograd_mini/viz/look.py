"""The look that all pictures share: colours, numbers, and the cells of Graphviz's HTML-like labels."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import graphviz

from ..notation.numbers import factor as factor
from ..notation.numbers import inline as inline
from ..notation.numbers import is_small as is_small
from ..notation.numbers import norm as norm
from ..notation.numbers import number as number
from ..notation.numbers import precision as precision
from ..notation.numbers import rounded as rounded
from ..notation.numbers import shape as shape
from ..notation.numbers import subscript as subscript
from ..notation.numbers import superscript as superscript
from ..notation.numbers import visible as visible

INK, FAINT, LINE, PAPER = "#1A202C", "#55606F", "#7B8696", "#FFFFFF"
VALUE, GRADIENT, GRADIENT_FILL, BACKWARD = "#005A8F", "#A84300", "#FFF0E0", "#D55E00"
PARAMETER, RESULT, GROUP, HIGHLIGHT, ALARM = "#CFE6F7", "#E8ECF1", "#F7F9FB", "#FFE680", "#B00020"
# Verdana has nearly DejaVu's widths, so an SVG laid out with one still fits where only the other is installed.
FONTS = "DejaVu Sans,Verdana,sans-serif"
# Graphviz gets one font, because on macOS it would take a list for a single name.
FONT = "Verdana" if sys.platform in ("darwin", "win32") else "DejaVu Sans"
LARGE, SMALL = 20, 16
LONGEST = 300  # Characters on a line. Graphviz cannot read a very long one.

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "]": "&#93;", "\\": "\\\\"})


def width(text: str, size: float = LARGE) -> float:
    """About how many points wide the text is, erring on the wide side."""
    narrow = len(re.findall(r"[ .,:;()\[\]|·ijlftr₀-₉⁰¹²³⁴-⁹ᵀ′]", text))
    wide = len(re.findall(r"[=+−×⊙<>WMmw½…→A-Z]", text))
    square = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return size * (0.65 * len(text) - 0.24 * narrow + 0.22 * wide + 0.15 * text.count("W") + 0.4 * square)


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
