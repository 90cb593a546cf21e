"""How much room our own LaTeX takes, without running LaTeX. Sizes are in ems, and err on the large side."""

import re
import unicodedata
from typing import NamedTuple

_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\}|\\left\(|\\right\)|\\[A-Za-z]+|\\.|\S")
_OPENERS = {"{": "}", r"\left(": r"\right)", r"\begin{bmatrix}": r"\end{bmatrix}"}
_WORDS = (r"\text", r"\operatorname", r"\mathit")
_ARGUMENTS = {r"\frac": 2, r"\tfrac": 2, r"\sqrt": 1, r"\hat": 1, "^": 1, "_": 1, **dict.fromkeys(_WORDS, 1)}
_WIDTHS = {
    **dict.fromkeys(("=", "<", ">", r"\le", r"\ge", r"\ne", r"\approx", r"\sim"), 1.35),
    **dict.fromkeys(("+", "-", r"\times", r"\odot", r"\otimes", r"\wedge"), 1.25),
    **dict.fromkeys("0123456789/", 0.52),
    **dict.fromkeys((*".[]|'ijl", r"\;", r"\,", "\\ "), 0.34),
    **dict.fromkeys(("(", ")", ",", r"\bigl", r"\bigr"), 0.45),
    **{r"\to": 1.6, r"\dots": 1.4, r"\cdot": 0.75, ":": 0.85, "W": 1.1, "M": 1.1, "m": 0.9, "w": 0.78},
    **{r"\partial": 0.6, r"\delta": 0.52, r"\infty": 1.0, r"\quad": 1.0, r"\|": 0.52},
}
LINE = 1.2


class Atom(NamedTuple):
    """A sign, a command with its arguments, or a pair of delimiters with what is between them."""

    source: str
    kind: str
    parts: tuple[str, ...] = ()


def atoms(source: str) -> list[Atom]:
    found, place = [], 0
    while (token := _TOKEN.search(source, place)) is not None:
        atom, end = _atom(source, token)
        found.append(atom._replace(source=source[place:end]))
        place = end
    return found


def _atom(source: str, token: re.Match[str]) -> tuple[Atom, int]:
    kind, end, parts = token[0], token.end(), []
    if kind in _OPENERS:
        depth = 1
        for other in _TOKEN.finditer(source, end):
            depth += (other[0] == kind) - (other[0] == _OPENERS[kind])
            if not depth:
                return Atom("", kind, (source[end : other.start()],)), other.end()
    for _ in range(_ARGUMENTS.get(kind, 0)):
        if (following := _TOKEN.search(source, end)) is not None:
            argument, end = _atom(source, following)
            parts.append(argument.parts[0] if argument.kind == "{" else following[0])
    return Atom("", kind, tuple(parts)), end


def cells(matrix: Atom) -> list[list[str]]:
    return [[cell.strip() for cell in row.split("&")] for row in matrix.parts[0].split("\\\\")]


def characters(words: str) -> list[str]:
    """The inside of a `\\text`, in the smallest pieces that can stand alone."""
    return re.findall(r"\$(?:\\.|[^$\\])*\$|\\text\w+\{\}|\\.|.", words)


def width(source: str) -> float:
    return sum(map(atom_width, atoms(source)))


def atom_width(atom: Atom) -> float:
    if atom.kind in _WORDS:
        return sum(map(_character_width, characters(atom.parts[0]))) + 0.3 * (atom.kind != r"\text")
    if atom.kind == r"\begin{bmatrix}":  # A minus that begins a number has no space around it.
        columns = zip(*cells(atom))
        return 0.5 + sum(1 + max(width(cell) - 0.45 * cell.startswith("-") for cell in column) for column in columns)
    if not atom.parts:
        return _WIDTHS.get(atom.kind, 0.85 if atom.kind[0] == "\\" or atom.kind.isupper() else 0.6)
    inside = max(map(width, atom.parts))
    if atom.kind in ("^", "_"):
        return 0.8 * inside + 0.06
    return inside + {r"\left(": 1.5, r"\sqrt": 1.05, "{": 0, r"\hat": 0}.get(atom.kind, 0.25)


def _character_width(c: str) -> float:
    if c[0] == "$":
        return width(c[1:-1])
    if len(c) > 1:
        return 0.85
    if unicodedata.east_asian_width(c) in "WF" or c in "WM":
        return 1.05
    if c in " .,:;'!()[]ijlftr":
        return 0.37
    return 0.54 if c.isascii() and (c.islower() or c.isdigit()) and c not in "mw" else 0.85


def height(source: str) -> float:
    return max(map(_atom_height, atoms(source)), default=LINE)


def _atom_height(atom: Atom) -> float:
    if atom.kind == r"\begin{bmatrix}":
        return (LINE + 0.05) * len(cells(atom))
    if atom.kind == r"\frac":
        return sum(map(height, atom.parts))
    if atom.kind in _WORDS or not atom.parts:
        return LINE
    return height(atom.parts[0]) + 0.2 * (atom.kind in ("^", r"\sqrt"))
