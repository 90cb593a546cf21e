"""A laid-out picture as plain shapes, which a slide can hide, colour and move before Graphviz paints them."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterable
from typing import NamedTuple

from . import layout, look

type Point = tuple[float, float]  # In points, with y running down the page.


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> Point:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def corners(self) -> list[Point]:
        return [(self.left, self.top), (self.right, self.top), (self.right, self.bottom), (self.left, self.bottom)]

    def meets(self, other: Box) -> bool:
        return (
            self.left <= other.right
            and other.left <= self.right
            and self.top <= other.bottom
            and other.top <= self.bottom
        )

    def holds(self, other: Box) -> bool:
        inside_x = self.left - 1 <= other.left and other.right <= self.right + 1
        return inside_x and self.top - 1 <= other.top and other.bottom <= self.bottom + 1


class Shape(NamedTuple):
    kind: str  # "polygon", "curve" or "line"
    points: list[Point]
    fill: str | None = None
    colour: str | None = None
    pen: float = 1.0


class Text(NamedTuple):
    words: str
    at: Point  # Where its baseline starts, or its middle if it is `centred`.
    size: float
    colour: str = look.INK
    bold: bool = False
    centred: bool = False


type Mark = Shape | Text


class Part(NamedTuple):
    """Marks that are shown or hidden together. `name` is the id that the DOT gave them, such as "value3"."""

    name: str
    marks: list[Mark]


def read(svg: str) -> dict[str, list[Part]]:
    """The cards ("card3"), the boxes on wires ("box2"), the wires ("wire2") and the groups ("groups")."""
    items: dict[str, list[Part]] = {"groups": []}
    (graph,) = (child for child in ET.fromstring(svg) if _tag(child) == "g")
    for group in (child for child in graph if _tag(child) == "g"):
        wire = re.search(r"wire\d+", group.get("class", ""))
        node = re.fullmatch(r"(card|box)\d+", group.get("id", ""))
        parts = items.setdefault(name[0] if (name := wire or node) else "groups", [])
        parts.append(Part("", []))
        for child in group:
            if _tag(child) == "g":
                parts += [Part(child.get("id", "").removeprefix("a_"), _marks(child)), Part("", [])]
            else:
                parts[-1].marks.extend(_marks(child))
    return items


def _tag(element: ET.Element) -> str:
    return element.tag.rpartition("}")[2]


def _marks(root: ET.Element) -> list[Mark]:
    marks: list[Mark] = []
    for element in root.iter():
        tag, style = _tag(element), {key: value for key, value in element.items() if value != "none"}
        if tag == "text" and (element.text or "").strip():
            at, is_bold = (float(style["x"]), float(style["y"])), style.get("font-weight") == "bold"
            marks.append(Text(element.text or "", at, float(style["font-size"]), style.get("fill", look.INK), is_bold))
        elif tag in ("polygon", "path"):
            pairs = re.findall(r"(-?[\d.]+),(-?[\d.]+)", style.get("points") or style["d"])
            points, pen = [(float(x), float(y)) for x, y in pairs], float(style.get("stroke-width", 1))
            marks.append(Shape("curve" if tag == "path" else tag, points, style.get("fill"), style.get("stroke"), pen))
    return marks


def around(points: Iterable[Point], margin: float = 0) -> Box:
    xs, ys = zip(*points)
    return Box(min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin)


def bounds(marks: Iterable[Mark]) -> Box:
    return around(point for mark in marks if isinstance(mark, Shape) for point in mark.points)


def moved(marks: Iterable[Mark], start: Point, end: Point, scale: float = 1, squeeze: float = 1) -> list[Mark]:
    """The marks enlarged about `start`, which is then moved to `end`. `squeeze` brings lines of text closer."""

    def move(point: Point) -> Point:
        return end[0] + scale * (point[0] - start[0]), end[1] + squeeze * scale * (point[1] - start[1])

    return [
        mark._replace(at=move(mark.at), size=mark.size * scale)
        if isinstance(mark, Text)
        else mark._replace(points=list(map(move, mark.points)), pen=mark.pen * scale)
        for mark in marks
    ]


def source(marks: list[Mark], width: int, height: int) -> str:
    """DOT that paints the shapes in order, and the texts over them."""
    page = Box(0, 0, width, height)
    shapes = [_painted(mark) for mark in marks if isinstance(mark, Shape) and page.meets(bounds([mark]))]
    view = f"{width},{height},1,{width / 2},{-height / 2}"
    graph = look.blank("slide", layout="nop", notranslate="true", pad="0", viewport=view)
    # Graphviz reads no string of over 16,384 characters, but it joins several.
    graph.body.append("\t_background=" + " +\n".join(f'"{shape} "' for shape in shapes) + "\n")
    for n, text in enumerate(mark for mark in marks if isinstance(mark, Text)):
        # Graphviz places a label by its middle. One at the left of a cell that is surely too wide starts at `at`.
        room = 2 * round(look.width(text.words, text.size) + 10)
        words = look.span(text.words, text.colour, int(text.size + 0.01), text.bold)  # It takes whole sizes.
        cell = look.cell(words, align="center" if text.centred else "left", width=room)
        x, y = text.at[0] + room / 2 * (not text.centred), text.at[1] - 0.32 * text.size
        graph.node(f"text{n}", f"<{look.table([cell])}>", pos=f"{x:.1f},{-y:.1f}!")
    return str(graph.source)


def png(marks: list[Mark], width: int, height: int) -> bytes:
    return layout.render(source(marks, width, height), "png")


def _painted(shape: Shape) -> str:
    """A shape in xdot, Graphviz's language for drawing."""

    def counted(words: str) -> str:
        return f"{len(words)} -{words}"

    operation = {"polygon": "Pp", "curve": "bB", "line": "LL"}[shape.kind][shape.fill is None]
    points = " ".join(f"{x:.1f} {-y:.1f}" for x, y in shape.points)
    colours = f"c {counted(shape.colour or '#ffffff00')} C {counted(shape.fill or look.PAPER)}"
    return f"S {counted(f'setlinewidth({shape.pen:.1f})')} {colours} {operation} {len(shape.points)} {points}"
