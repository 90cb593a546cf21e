"""Break equations into lines, and lines into displays. LaTeX does neither inside mathematics."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .measuring import Atom, atom_width, atoms, cells, characters, height, width

# In ems. The narrowest common page is Beamer's 4:3 frame, which is 28 wide and has room for a display of 19.
WIDTH, HEIGHT = 27.5, 15.0
JOT = 0.3  # Between the rows of `aligned`.
_INDENT = r"\quad "
# Where a line may end, best first. In a pair of brackets each is worse than all of these.
_BEFORE = {"=": 0, "+": 1, "-": 1, r"\to": 1, r"\times": 2, r"\odot": 2, r"\cdot": 2}
_AFTER = {":": 0, ",": 1, r"\,": 2, "/": 2, r"\quad": -1}
_ANYWHERE = 99
_NOT_OPERANDS = (*_BEFORE, ":", ",", "(", "[", "\\ ", "<", ">", r"\le", r"\ge")


class Row(NamedTuple):
    left: str
    right: str

    def __str__(self) -> str:
        return f"{self.left} &{self.right}".strip()


def sides(line: str) -> Row:
    """What stands before and after the `&` of a line."""
    pieces = atoms(line)
    at = next(i for i, atom in enumerate(pieces) if atom.kind == "&")
    return Row(_source(pieces[:at]), _source(pieces[at + 1 :]))


def rows(line: Row, room: float, margin: float) -> list[Row]:
    """One line as rows that are `room` wide in all, of which `margin` is to the left of the `&`."""
    if width(line.left) > margin:
        line = Row("", f"{line.left} {line.right}")
    lines = _lines(line.right, room - margin)
    found = [Row(line.left, lines[0])]
    for previous, text in itertools.pairwise(lines):
        if previous.endswith(",") and text[0] == "-":  # In a list it is a sign, and must not look like a subtraction.
            text = "{-}" + text[1:]
        found.append(Row("", text if line.left and text[0] == "=" else _INDENT + text))
    return found


def fitted(line: Row, room: float, tallest: float) -> tuple[list[Row], bool]:
    """As many rows of a line as a box has room for, and whether that is all of them."""
    right = "".join(f" {_flat(atom)}" if height(atom.source) > tallest else atom.source for atom in atoms(line.right))
    left = width(line.left)
    found = rows(Row(line.left, right), room - 1.5, left if left < room / 3 else 0)
    count = next((n for n in range(len(found), 1, -1) if rows_height(found[:n]) - JOT <= tallest), 1)
    if count < len(found):
        found[count - 1] = found[count - 1]._replace(right=found[count - 1].right + r"\ \dots")
    return found[:count], count == len(found)


def rows_height(lines: Iterable[Row]) -> float:
    return sum(max(map(height, row)) + JOT for row in lines)


def aligned(lines: Iterable[Row], margin: float | None = None) -> str:
    """A block of rows. With a `margin`, it is one of several, each in a display of its own."""
    body = " \\\\\n".join(map(str, lines))
    if margin is None:
        return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"
    # Each display is centred by itself, so an empty row of one width keeps all the equals signs in one column. The
    # block stands on that row, by [b], because Beamer overlooks what hangs below a baseline when it splits a frame.
    last = rf"\hspace{{{margin:.1f}em}} &\hspace{{{WIDTH - margin:.1f}em}}"
    return f"\\begin{{aligned}}[b]\n{body} \\\\[-1.2em]\n{last}\n\\end{{aligned}}"


def displays(sections: Sequence[tuple[str, Sequence[str]]], tallest: float = HEIGHT) -> list[str]:
    """Headings and their lines, as `aligned` blocks that line up with each other. A page may end between two."""
    parsed = [(title, list(map(sides, lines))) for title, lines in sections]
    lefts = [width(line.left) for _, lines in parsed for line in lines]
    margin = max((left for left in lefts if left <= WIDTH / 4), default=0.0)
    blocks, used = [list[Row]()], 0.0
    for title, lines in parsed:
        heading = rows(Row("", title), WIDTH, margin)
        for i, line in enumerate(lines):
            group = heading * (i == 0) + rows(line, WIDTH, margin)
            for together in [group] if rows_height(group) <= tallest else [[row] for row in group]:
                used += (more := rows_height(together))
                if blocks[-1] and used > tallest:
                    blocks.append([])
                    used = more
                blocks[-1] += together
    if rows_height(whole := [row for block in blocks for row in block]) <= 1.25 * tallest:
        return [aligned(whole)]
    return [aligned(block, margin) for block in blocks]


def _source(pieces: Iterable[Atom]) -> str:
    return "".join(atom.source for atom in pieces).strip()


def _lines(source: str, room: float) -> list[str]:
    if width(source) <= room:
        return [source]
    pieces = list(_opened(atoms(source), room - 3))
    widths, costs = list(map(atom_width, pieces)), _costs(pieces)
    lines, start = list[str](), 0
    while start < len(pieces):
        stop, used = start + 1, widths[start] + bool(lines)
        while stop < len(pieces) and used + widths[stop] <= room:
            stop, used = stop + 1, used + widths[stop]
        if stop < len(pieces):
            stop = min(range(start + 1, stop + 1), key=lambda i: (costs[i], -i))
        lines.append(_source(pieces[start:stop]))
        start = stop
    return lines


def _costs(pieces: list[Atom]) -> list[int]:
    """How bad it is to end a line before each piece."""
    costs, depth, previous = [], 0, "="
    for i, atom in enumerate(pieces):
        cost = _AFTER.get(previous, 3 if previous == atom.kind == r"\text" else _ANYWHERE)
        is_power_of_ten = atom.kind == r"\times" and _source(pieces[i + 1 : i + 4]).startswith("10^")
        if atom.kind in _BEFORE and previous not in _NOT_OPERANDS and not is_power_of_ten:
            cost = _BEFORE[atom.kind]
        costs.append(10 * _ANYWHERE if atom.kind in ("^", "_", "'") else cost + 4 * depth)
        depth = max(0, depth + (atom.kind in ("(", "[")) - (atom.kind in (")", "]")))
        previous = atom.kind
    return costs


def _opened(pieces: list[Atom], room: float) -> Iterator[Atom]:
    """The same mathematics, with whatever is wider than a line written in a form that can be broken."""
    for atom in pieces:
        if not atom.parts or atom_width(atom) <= room:
            yield atom
        elif atom.kind in (r"\text", r"\operatorname", r"\mathit"):
            yield from _words(atom.parts[0], room)
        else:
            yield from _opened(atoms(" " + _flat(atom)), room)


def _flat(atom: Atom) -> str:
    if atom.kind == r"\begin{bmatrix}":
        lines = [", ".join(row) for row in cells(atom)]
        return f"[{', '.join(lines)}]" if len(cells(atom)[0]) == 1 else f"[[{'], ['.join(lines)}]]"
    forms = {"{": "{0}", r"\left(": "({0})", r"\frac": "({0})/({1})", r"\sqrt": r"\surd ({0})", "^": r"\wedge ({0})"}
    return forms.get(atom.kind, "({0})").format(*atom.parts)


def _words(words: str, room: float) -> Iterator[Atom]:
    """Text in pieces that each fill a line at most. They end after a space, where there is one."""
    piece: list[str] = []
    for c in characters(words):
        if piece and width(rf"\text{{{''.join(piece)}{c}}}") > room:
            cut = max((i + 1 for i, other in enumerate(piece) if other == " "), default=len(piece))
            yield from atoms(rf"\text{{{''.join(piece[:cut])}}}")
            piece = piece[cut:]
        piece.append(c)
    yield from atoms(rf"\text{{{''.join(piece)}}}")
