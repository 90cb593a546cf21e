"""What one slide shows of a picture: the numbers that are known so far, around the card that is at work."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from . import dot, look, scene
from .drawing import Drawing
from .picture import Picture, Wire
from .scene import Box, Mark, Part, Point, Shape, Text, around, bounds, moved

SMALLEST = 14  # Points of text.
ZOOMS = (1.3, 1.1)  # Only a few, so that the view often stays as it was.
TIGHTEST = 0.72  # The lines of a tall card may come this much closer, and still not touch.
MARGIN, GAP = 4, 70
PALE = "#D5DAE2"


@dataclass
class State:
    """Parts are named as in the DOT: "value3", "gradient3", "box2", "wire2"."""

    known: set[str] = field(default_factory=set)
    so_far: dict[str, str] = field(default_factory=dict)  # What a gradient that is not complete shows.
    lit: set[str] = field(default_factory=set)


class Stage:
    """The picture is laid out once. Each view is a window on it, or a close-up of cards that lie far apart."""

    def __init__(self, picture: Picture, area: Box) -> None:
        self.picture, self.area = picture, area
        self.items = scene.read(Drawing(dot.source(picture, stepping=True)).svg())
        marks = {name: [mark for part in parts for mark in part.marks] for name, parts in self.items.items()}
        everything = [mark for some in marks.values() for mark in some]
        self.boxes = {name: bounds(some) for name, some in marks.items() if name.startswith(("card", "box"))}
        self.whole = around(bounds(everything).corners, MARGIN)
        self.least = SMALLEST / min(mark.size for mark in everything if isinstance(mark, Text))
        self.window: Box | None = None

    def _scale_for(self, box: Box) -> float:
        return min(self.area.width / box.width, self.area.height / box.height)

    def fits_in_a_row(self, cards: Sequence[int]) -> bool:
        return sum(self.boxes[f"card{n}"].width + GAP / 2 for n in cards) * self.least <= self.area.width

    def view(self, state: State, cards: Sequence[int], wires: Sequence[Wire]) -> tuple[list[Mark], set[str]]:
        """The marks of a view that shows `cards`, and the names of the cards in it.

        `wires` lead into the first of `cards`. Their other ends are shown too, the earliest first, as room allows.
        """
        if (scale := self._scale_for(self.whole)) >= self.least:
            return self._through(state, self._window(self.whole, min(scale, 1.6)))
        for some in (wires, [wire for wire in wires if wire.source in cards] or wires):
            names = [f"card{n}" for n in (*cards, *(wire.source for wire in some))] + [f"box{w.number}" for w in some]
            needed = around((p for name in names if name in self.boxes for p in self.boxes[name].corners), MARGIN)
            for zoom in (*ZOOMS, self.least):
                if self.least <= zoom <= self._scale_for(needed):
                    window, old = self._window(needed, zoom), self.window
                    stays = old is not None and old.holds(needed) and math.isclose(old.width, window.width)
                    return self._through(state, old if old and stays else window)
        self.window = None
        return self._close_up(state, cards, wires)

    # ---- A window on the layout

    def _window(self, needed: Box, zoom: float) -> Box:
        def middle(centre: float, half: float, low: float, high: float) -> float:
            return (low + high) / 2 if high - low <= 2 * half else min(max(centre, low + half), high - half)

        across, down, whole = self.area.width / zoom / 2, self.area.height / zoom / 2, self.whole
        x = middle(needed.centre[0], across, whole.left, whole.right)
        y = middle(needed.centre[1], down, whole.top, whole.bottom)
        return Box(x - across, y - down, x + across, y + down)

    def _through(self, state: State, window: Box) -> tuple[list[Mark], set[str]]:
        self.window, marks = window, list[Mark]()
        for mark in (mark for part in self.items["groups"] for mark in part.marks):
            if isinstance(mark, Shape) or window.holds(_text_box(mark)):
                marks.append(mark)
        shown = {name for name, box in self.boxes.items() if window.holds(box)}
        for wire in sorted(self.picture.wires, key=lambda wire: f"wire{wire.number}" in state.lit):
            passes_by = shown.isdisjoint((f"card{wire.source}", f"card{wire.target}", f"box{wire.number}"))
            for segment in self.items[f"wire{wire.number}"]:
                shapes = _wire([mark for mark in segment.marks if isinstance(mark, Shape)], wire, state)
                marks += [s._replace(colour=PALE, fill=s.fill and PALE) if passes_by else s for s in shapes]
        for name, box in self.boxes.items():
            if name in shown:
                marks += self._item(name, state)
            else:  # Half a number would be a wrong one, so a card that the edge cuts is left blank.
                marks.append(Shape("polygon", box.corners, look.GROUP, PALE))
        return moved(marks, window.centre, self.area.centre, self.area.width / window.width), shown

    # ---- A close-up

    def _close_up(self, state: State, cards: Sequence[int], wires: Sequence[Wire]) -> tuple[list[Mark], set[str]]:
        wires = [w for k, w in enumerate(wires) if all(w.source != other.source for other in wires[:k])]  # A card once.
        choices = [(cards[:1], wires[:count]) for count in range(min(len(wires), 4), 0, -1)] or [(cards, [])]
        for row, some in [*choices, (cards[-1:], [])]:  # The last of the cards is the one that changes.
            marks = self._gathered(state, row, some)
            box = around(bounds(marks).corners, MARGIN)
            scale = max(min(self._scale_for(box), ZOOMS[0]), self.least)
            squeeze = min(self.area.height / (box.height * scale), 1)
            if squeeze >= (0.99 if some[1:] else TIGHTEST) and box.width * self.least <= self.area.width:
                shown = {f"card{n}" for n in (*row, *(wire.source for wire in some))}
                return moved(marks, box.centre, self.area.centre, scale, squeeze), shown
        name = self.picture.cards[cards[-1]].name[:40]
        raise ValueError(
            f"A slide has no room for the card of {name} in text of {SMALLEST} pt. Use shorter names or fewer digits, "
            "or give a name to a part of a long formula."
        )

    def _gathered(self, state: State, row: Sequence[int], wires: Sequence[Wire]) -> list[Mark]:
        """The cards of `row` side by side, and to their left, one above another, those that `wires` come from."""

        def put(name: str, centre: Point) -> list[Mark]:
            return moved(self._item(name, state), self.boxes[name].centre, centre)

        marks, x = list[Mark](), 0.0
        for name in (f"card{n}" for n in row):
            marks += put(name, (x + self.boxes[name].width / 2, 0))
            x += self.boxes[name].width + GAP / 2
        wires = sorted(wires, key=lambda wire: wire.number)
        heights = [self.boxes[f"card{wire.source}"].height + 14 for wire in wires]
        between = max((self.boxes[name].width for w in wires if (name := f"box{w.number}") in self.boxes), default=0)
        start, y = -(between + 2 * GAP if between else GAP), -sum(heights) / 2
        for k, (wire, height) in enumerate(zip(wires, heights)):
            card, box, level = f"card{wire.source}", f"box{wire.number}", y + height / 2
            bend = [(-GAP, level)] * bool(between)
            marks += _wire(_arrow([(start, level), *bend, (0, 20 * (k - (len(wires) - 1) / 2))]), wire, state)
            marks += put(card, (start - self.boxes[card].width / 2, level))
            marks += put(box, (start / 2, level)) if box in self.boxes else []
            y += height
        return marks

    # ---- Cards

    def _item(self, name: str, state: State) -> list[Mark]:
        """A card, or the box on a wire, without what has not been computed yet."""
        parts = self.items[name]
        if name.startswith("box"):
            parts = [Part(name, [mark for part in parts for mark in part.marks])]
        marks = [mark for part in parts for mark in _part(part, state)]
        # Borders come last, or the next part of the card would paint over them.
        return sorted(marks, key=lambda mark: isinstance(mark, Shape) and mark.colour == look.INK)

    def map(self, area: Box, shown: set[str], active: Sequence[int]) -> list[Mark]:
        """The whole picture in small, if only a part of it is `shown`."""
        cards = {name: box for name, box in self.boxes.items() if name.startswith("card")}
        if shown >= set(cards):
            return []
        scale = min(area.width / self.whole.width, area.height / self.whole.height)
        marks = [Shape("polygon", box.corners, look.LINE if name in shown else PALE) for name, box in cards.items()]
        for box in (cards[f"card{n}"] for n in active):  # These must be seen, however long the picture is.
            least = around([box.centre], 4 / scale)
            marks.append(Shape("polygon", around([*box.corners, *least.corners]).corners, look.BACKWARD))
        return moved(marks, (self.whole.right, self.whole.centre[1]), (area.right, area.centre[1]), scale)


def _text_box(text: Text) -> Box:
    x, y = text.at
    return Box(x, y - text.size, x + look.width(text.words, text.size), y + text.size / 4)


def _part(part: Part, state: State) -> Iterator[Mark]:
    if not part.name or not part.marks:
        yield from part.marks
        return
    face, *contents = part.marks
    assert isinstance(face, Shape)
    if part.name in state.lit:
        yield face._replace(fill=look.HIGHLIGHT)
        yield face._replace(fill=None, colour=look.INK, pen=2.5)
    elif part.name in state.known or part.name in state.so_far:
        yield face
    else:
        yield face._replace(fill=look.PAPER, colour=face.colour and look.LINE)
    if part.name in state.known:
        yield from contents
        return
    box, waits = bounds([face]), part.name in state.so_far
    blank = {"value": "?", "gradient": "∇ ?", "box": "× ?"}.get(part.name.rstrip("0123456789"), "")
    words = state.so_far.get(part.name, blank)
    # If a sum has no room on its card, the caption still has it.
    fitting = (size for size in (look.LARGE, look.SMALL) if 0.92 * look.width(words, size) <= box.width)
    words, size = (words, size) if (size := next(fitting, 0)) else ("… + ?", look.LARGE)
    if words:
        colour = look.GRADIENT if waits else look.FAINT
        yield Text(words, (box.centre[0], box.centre[1] + size / 3), size, colour, centred=True)


def _wire(shapes: list[Shape], wire: Wire, state: State) -> Iterator[Shape]:
    """A piece of wire. It points forward in grey, until the gradient has come back along it."""
    if not shapes:
        return
    path, *heads = shapes
    done, lit = f"wire{wire.number}" in state.known, f"wire{wire.number}" in state.lit
    colour, pen = look.BACKWARD if done else look.INK if lit else look.LINE, 4.0 if lit else 1.8
    yield path._replace(colour=colour, pen=pen)
    for head in heads:
        tip = head.points[1]
        end = min(path.points[0], path.points[-1], key=lambda point: math.dist(point, bounds([head]).centre))
        if (end == path.points[0]) == done:
            yield head._replace(fill=colour, colour=colour, pen=pen)
        else:  # The path stops short of each arrowhead.
            yield Shape("line", [end, tip], None, colour, pen)


def _arrow(points: list[Point]) -> list[Shape]:
    """A path with a head at each end, as Graphviz draws one."""
    heads = []
    for end, inner in ((0, 1), (-1, -2)):
        (x, y), length = points[end], math.dist(points[end], points[inner])
        dx, dy = (points[inner][0] - x) / length, (points[inner][1] - y) / length
        points[end] = bx, by = x + 15 * dx, y + 15 * dy
        heads.append(
            Shape("polygon", [(bx - 4 * dy, by + 4 * dx), (x + 4 * dx, y + 4 * dy), (bx + 4 * dy, by - 4 * dx)])
        )
    return [Shape("line", points), *heads]
