"""Lay a chain out as one would on a board: results in rows, each with its leaves above it.

Graphviz would stagger a network's layers down the page, and string a long chain out in a single line.
"""

import itertools
from dataclasses import dataclass, field

from . import look
from .cards import Label
from .picture import Picture

Point = tuple[float, float]
GAP, RISE, MARGIN, HEADING = 44, 44, 14, 24
LANE = 18  # How far above a row the wires of its leaves turn down.
TITLE_SIZE = look.SMALL + 2
ASPECT = 2.0


@dataclass
class Places:
    """Centres, in points, with y running down the page."""

    cards: dict[int, Point] = field(default_factory=dict)
    boxes: dict[int, Point] = field(default_factory=dict)
    bends: dict[int, list[Point]] = field(default_factory=dict)  # Of the wires that cannot go straight.
    frames: list[tuple[str, Point, Point]] = field(default_factory=list)  # A group's name, centre and size.
    above: set[int] = field(default_factory=set)  # The leaves that stand above their row.


@dataclass
class Column:
    """Cards of the chain that stay in one row, and the leaves above them."""

    chain: list[int]
    above: list[int]


def arrange(picture: Picture, cards: list[Label], boxes: list[Label | None]) -> Places | None:
    """Places for everything, or None if the picture is not a chain, or is a short one of scalars."""
    chain = [card.number for card in picture.cards if card.role in ("result", "fold")]
    following = dict(itertools.pairwise(chain))
    for card in picture.cards[:-1]:
        if len(card.uses) != 1 or following.get(card.number, card.uses[0].target) != card.uses[0].target:
            return None
    leaves = {
        n: [wire.source for wire in picture.wires if wire.target == n and wire.source not in chain] for n in chain
    }
    if len(chain) < (6 if picture.is_scalar else 2) or max(map(len, leaves.values())) > 3:
        return None
    columns = []
    inputs = [n for n in leaves[chain[0]] if picture.cards[n].role == "input"]
    if inputs:
        leaves[chain[0]].remove(inputs[0])
        columns.append(Column([inputs[0]], []))
    for path, run in itertools.groupby(chain, lambda n: picture.cards[n].path):
        for members in [list(run)] if path else [[n] for n in run]:
            columns.append(Column(members, [leaf for n in members for leaf in leaves[n]]))
    board = Board(picture, cards, boxes)
    layouts = [board.fill(columns, per_row) for per_row in range(len(columns), min(len(columns), 3) - 1, -1)]
    # A second row is harder to follow, so one row is kept until it is far too wide.
    return layouts[0][1] if layouts[0][0] < 2.3 * ASPECT else min(layouts, key=_misfit)[1]


def _misfit(layout: tuple[float, Places]) -> float:
    return max(layout[0] / ASPECT, ASPECT / layout[0])


class Board:
    def __init__(self, picture: Picture, cards: list[Label], boxes: list[Label | None]) -> None:
        self.picture, self.cards, self.boxes = picture, cards, boxes

    def box(self, card: int) -> Label:
        """The box on the one wire that leaves a card."""
        uses = self.picture.cards[card].uses
        return (self.boxes[uses[0].number] if uses else None) or Label("", 0, 0)

    def fill(self, columns: list[Column], per_row: int) -> tuple[float, Places]:
        """The aspect ratio and the places, with this many columns in a row."""
        places, top, widest = Places(), 0.0, 0.0
        turn: tuple[int, list[Point]] | None = None
        for start in range(0, len(columns), per_row):
            row = columns[start : start + per_row]
            chain, above = [n for c in row for n in c.chain], [n for c in row for n in c.above]
            top += HEADING * any(self.picture.cards[n].path for n in chain)
            shelf = top + max((self.cards[n].height for n in above), default=0)
            rise = max((RISE + self.box(n).height * 1.3 for n in above), default=0)
            height = max(self.cards[n].height for n in chain)
            y, x = shelf + rise + height / 2, 0.0
            for column in row:
                x = self.place(column, x, y, shelf, rise, places)
            if turn is not None:
                wire, bends = turn
                places.bends[wire] = [*bends, (-GAP, bends[-1][1]), (-GAP, y)]
            top, widest = y + height / 2 + 2 * RISE, max(widest, x)
            if uses := self.picture.cards[chain[-1]].uses:
                turn = uses[0].number, [(x, y), (x, top - RISE)]
        return widest / top, places

    def place(self, column: Column, left: float, y: float, shelf: float, rise: float, places: Places) -> float:
        """Put a column down from `left` on, and return where the next may start."""
        cards = self.cards
        gaps = [GAP + self.box(n).width * 1.25 for n in column.chain]
        below = sum(cards[n].width for n in column.chain) + sum(gaps[:-1])
        over = sum(cards[n].width + 2 * MARGIN for n in column.above) - 2 * MARGIN
        title = " / ".join(self.picture.cards[column.chain[0]].path)
        width = max(below, over, look.width(look.visible(title)[: look.LONGEST + 1], TITLE_SIZE))
        x = left + (width - below) / 2
        gaps[-1] += (width - below) / 2 + MARGIN * bool(title)
        for n, gap in zip(column.chain, gaps):
            places.cards[n] = x + cards[n].width / 2, y
            x += cards[n].width + gap
            if self.box(n).html:
                places.boxes[self.picture.cards[n].uses[0].number] = x - gap / 2 + 4, y
        right, x, needed = x, left, over
        for target, run in itertools.groupby(column.above, lambda n: self.picture.cards[n].uses[0].target):
            leaves = list(run)
            span = sum(cards[n].width + 2 * MARGIN for n in leaves)
            # As near to their result as the leaves on either side allow.
            x = min(max(x, places.cards[target][0] - span / 2 + MARGIN), left + width - needed)
            needed -= span
            for n in leaves:
                places.above.add(n)
                places.cards[n] = x + cards[n].width / 2, shelf - cards[n].height / 2
                if self.box(n).html:
                    places.boxes[self.picture.cards[n].uses[0].number] = places.cards[n][0], shelf + rise / 2
                x += cards[n].width + 2 * MARGIN
            self.bend(leaves, target, shelf + rise - LANE, places)
        if title:
            edges = [(places.cards[n], cards[n], side) for n in (*column.chain, *column.above) for side in (-1, 1)]
            ys = [y + side * (card.height / 2 + MARGIN) for (_, y), card, side in edges]
            top, bottom = min(ys) - HEADING, max(ys)
            places.frames.append((title, (left + width / 2, (top + bottom) / 2), (width + 2 * MARGIN, bottom - top)))
        return right

    def bend(self, leaves: list[int], target: int, lane: float, places: Places) -> None:
        """Lead wires from the side to a point above their result. Straight, they might cut through the next card."""
        centre, width = places.cards[target][0], self.cards[target].width
        for side in (-1, 1):
            aside = [n for n in leaves[::-side] if side * (places.cards[n][0] - centre) > 0.3 * width]
            for rank, n in enumerate(aside):
                x, landing = places.cards[n][0], centre + side * (0.42 - 0.2 * rank) * width
                if side * (x - landing) > 0:
                    stops = [x, landing] if self.box(n).html else [landing]  # Under the other leaves' boxes.
                    places.bends[self.picture.cards[n].uses[0].number] = [(stop, lane) for stop in stops]
