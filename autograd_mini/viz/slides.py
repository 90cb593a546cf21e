"""A picture for each step of an explanation, and a Beamer file that shows them."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core import Value
from ..notation import breaking
from ..notation.printing import Formula
from . import look, scene
from .cards import card_label, gradient_scale
from .files import write_whole
from .picture import Card, Picture, Wire
from .scene import Box, Mark, Shape, Text
from .staging import Stage, State
from .steps import Step, equation, forward_step, gradient_of, numbers

# In points. It is PowerPoint's 16:9 page, and the Beamer file's too, so a size of text means the same in both.
PAGE = Box(0, 0, 960, 540)
MAP, STAGE, CAPTION = Box(600, 6, 940, 44), Box(10, 50, 950, 425), Box(20, 428, 940, 536)
CAPTION_SIZES = (26, 22, 18)
MOST_NUMBERS = 6  # A larger array is left to its card.
TALLEST = 500  # Points of a card. Past this, its lines must be squeezed to fit.
MOST_EQUATIONS = 2  # In one caption.
MOST_GRADIENTS = 4  # On one of the last slides.

PREAMBLE = r"""\documentclass[aspectratio=169]{beamer}
\geometry{paperwidth=960bp, paperheight=540bp}
\setbeamersize{text margin left=20bp, text margin right=20bp}
\usepackage{iftex}
\ifPDFTeX\usepackage[T1]{fontenc}\fi
\usepackage{lmodern}
\DeclareFontFamily{OMX}{lmex}{}
\DeclareFontShape{OMX}{lmex}{m}{n}{<->lmex10}{}  % Brackets that grow with the text.
\DeclareMathSizes{26}{26}{19}{15}
\DeclareMathSizes{22}{22}{17}{15}
\DeclareMathSizes{18}{18}{15}{15}
\usefonttheme{professionalfonts}
\setbeamertemplate{navigation symbols}{}
\definecolor{caption}{HTML}{FFF6CC}
\setlength{\fboxsep}{0pt}
\setlength{\arraycolsep}{9pt}
% \step{title}{picture}{size of the equation}{equation}. LaTeX's title and equation cover those of the picture.
\newcommand{\step}[4]{\setlength{\unitlength}{1bp}%
  \begin{picture}(0, 0)(20, 533)
    \put(0, 0){\includegraphics[width=960bp]{#2}}
    \put(0, 491){\colorbox{white}{\makebox(590, 49)[l]{\hspace{20bp}\fontsize{28}{28}\selectfont\bfseries #1}}}
    \put(19, 3){\colorbox{caption}{\fontsize{#3}{\dimexpr #3pt*6/5}\selectfont
      \vbox to 110bp{\vfil\hbox to 922bp{\hfil$#4$\hfil}\vfil}}}
  \end{picture}}
"""


class Slide(NamedTuple):
    title: str
    caption: Sequence[Formula]
    cards: Sequence[int]  # These must be seen,
    wires: Sequence[Wire]  # and the other ends of these should be.


def save(picture: Picture, steps: list[Step], ends: list[Card], folder: str | os.PathLike[str]) -> Path:
    """Write `slide-001.png` and so on, and `slides.tex`, whose path is returned."""
    folder = Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{str(folder)!r} is a file. save_slides takes a folder, which it fills.")
    stage, state = Stage(shortened(picture), STAGE), State()
    pictures, frames = dict[str, list[Mark]](), []
    for n, slide in enumerate(_slides(stage, state, steps, ends, picture), 1):
        file = f"slide-{n:03}.png"
        pictures[file] = _marks(slide, stage, state)
        frames.append(_frame(slide, file))
    folder.mkdir(parents=True, exist_ok=True)

    def write(file: str) -> None:
        write_whole(folder / file, scene.png(pictures[file], int(PAGE.width), int(PAGE.height)))

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))  # Each waits for a process of Graphviz.
    try:
        list(pool.map(write, pictures))
    finally:
        pool.shutdown(cancel_futures=True)
    _remove_surplus(folder, set(pictures))
    write_whole(folder / "slides.tex", f"{PREAMBLE}\\begin{{document}}\n\n{''.join(frames)}\\end{{document}}\n")
    return folder / "slides.tex"


def shortened(picture: Picture) -> Picture:
    """The picture without those equations of a layer that make its card too tall. They get slides of their own."""
    cards, scale = [], gradient_scale(picture)
    for card in picture.cards:
        if card.forward_lines and card_label(card, picture, scale, True).height > TALLEST:
            card = replace(card, forward_lines=[])
            if card_label(card, picture, scale, True).height > TALLEST:
                card = replace(card, backward_lines=[])
        cards.append(card)
    return replace(picture, cards=cards)


def _equations(title: str, lines: list[Formula], card: Card) -> Iterator[Slide]:
    for start in range(0, len(lines), MOST_EQUATIONS):
        yield Slide(title, lines[start : start + MOST_EQUATIONS], [card.number], [])


def _remove_surplus(folder: Path, kept: set[str]) -> None:
    """The pictures of a longer deck that we saved here before. Only those that its own file names are ours."""
    if (old := folder / "slides.tex").is_file():
        for file in set(re.findall(r"\\step\{.*\}\{(slide-\d+\.png)\}", old.read_text("utf-8", "replace"))) - kept:
            (folder / file).unlink(missing_ok=True)


def _slides(stage: Stage, state: State, steps: list[Step], ends: list[Card], whole: Picture) -> Iterator[Slide]:
    """Each slide in turn. `state` is brought up to date before it is yielded. `whole` was not `shortened`."""
    picture, last = stage.picture, stage.picture.cards[-1]
    results = [card for card in picture.cards if card.role in ("result", "fold")]
    inputs = {card.number: [wire for wire in picture.wires if wire.target == card.number] for card in picture.cards}
    state.known |= {f"{part}{c.number}" for c in picture.cards if c not in results for part in ("value", "marks")}
    for i, card in enumerate(results, 1):
        state.known |= {f"value{card.number}", f"marks{card.number}"}
        state.lit = {f"value{card.number}", *(f"wire{wire.number}" for wire in inputs[card.number])}
        caption = [_without(forward_step(card), card.value)]
        yield Slide(f"Forward {i} of {len(results)}", caption, [card.number], inputs[card.number])
        if not card.forward_lines:
            yield from _equations(f"Forward {i} of {len(results)}", whole.cards[card.number].forward_lines, card)
    state.lit = {f"gradient{last.number}"}
    state.known |= state.lit
    yield Slide("Backward", [_gradient(last, picture)], [last.number], inputs[last.number])
    totals: dict[int, Value] = {}
    entered: set[Card] = set()
    for i, step in enumerate(steps, 1):
        wire = picture.wires[step.wire]
        if (target := picture.cards[wire.target]) not in entered and not target.backward_lines:
            entered.add(target)
            yield from _equations(f"Backward {i} of {len(steps)}", whole.cards[target.number].backward_lines, target)
        gradient, passed = f"gradient{wire.source}", {f"wire{wire.number}", f"box{wire.number}"}
        state.lit = {gradient, *passed}
        state.known |= {*passed, f"faults{wire.target}", *[gradient] * step.complete}
        state.so_far[gradient] = "so far + ?" if np.ndim(step.total) else f"{look.number(step.total)} + ?"
        wires = sorted(inputs[wire.target], key=lambda other: other is not wire)
        caption = [_without(Formula(step.text, step.latex), totals.get(wire.source, step.total))]
        totals[wire.source] = step.total
        yield Slide(f"Backward {i} of {len(steps)}", caption, [wire.target, wire.source], wires)
    groups: list[list[int]] = []
    for n in (card.number for card in ends):
        group = [*groups[-1], n] if groups else []
        count = sum(np.size(picture.cards[k].value) if look.is_small(picture.cards[k].value) else 2 for k in group)
        if not group or len(group) > MOST_GRADIENTS or count > MOST_NUMBERS or not stage.fits_in_a_row(group):
            groups.append([])
        groups[-1].append(n)
    for i, group in enumerate(groups, 1):
        state.lit = {f"gradient{n}" for n in group}
        state.known |= state.lit
        title = "Gradients" + f" {i} of {len(groups)}" * (len(groups) > 1)
        yield Slide(title, [_gradient(picture.cards[n], picture) for n in group], group, [])


def _without(line: Formula, array: Value) -> Formula:
    """An equation only as far as its first array, if that has too many numbers to take in."""
    if np.size(array) <= MOST_NUMBERS or not look.is_small(array):
        return line
    text, latex = (whole.partition(f" = {part}")[0] for whole, part in zip(line[:2], numbers(array)[:2]))
    return Formula(text, latex) if " = " in text else line


def _gradient(card: Card, picture: Picture) -> Formula:
    return equation(gradient_of(card, picture), numbers(card.gradient))


def _marks(slide: Slide, stage: Stage, state: State) -> list[Mark]:
    marks, shown = stage.view(state, slide.cards, slide.wires)
    bands = [PAGE._replace(bottom=STAGE.top), PAGE._replace(top=STAGE.bottom)]  # They hide what the window cuts off.
    marks += [Shape("polygon", band.corners, look.PAPER) for band in bands]
    marks += [*stage.map(MAP, shown, slide.cards), Shape("polygon", CAPTION.corners, "#FFF6CC")]
    marks.append(Text(slide.title, (CAPTION.left, 35), 26, bold=True))
    size, lines = _lines(",   ".join(line.text for line in slide.caption))
    x, y = CAPTION.centre
    for k, line in enumerate(lines):
        marks.append(Text(line, (x, y + size * (1.3 * (k - (len(lines) - 1) / 2) + 0.33)), size, centred=True))
    return marks


def _lines(caption: str) -> tuple[int, list[str]]:
    """The largest size at which a caption fits, and its lines. If none does, its end is left to the cards."""
    for size in CAPTION_SIZES:
        lines, most = _wrapped(caption, (CAPTION.width - 40) / size), int(CAPTION.height / (1.3 * size))
        if len(lines) <= most:
            return size, lines
    return size, [*lines[: most - 1], lines[most - 1] + " …"]


def _wrapped(
    text: str, room: float, breaks: Sequence[str] = ("(?<=,   )", "(?= = )", "(?= [+−] )", "(?= )", "")
) -> list[str]:
    """Lines of at most `room` ems, broken at the first of these kinds of place that is enough."""
    lines = [""]
    for piece in re.split(breaks[0], text):
        if look.width(lines[-1] + piece, 1) <= room:
            lines[-1] += piece
        else:
            lines += [piece] if look.width(piece, 1) <= room else _wrapped(piece, room, breaks[1:])
    return [line for line in lines if line.strip()]


def _frame(slide: Slide, file: str) -> str:
    first, *others = (breaking.sides(line.latex) for line in slide.caption)
    line = first._replace(right=r",\quad ".join([first.right, *(f"{left} {right}" for left, right in others)]))
    for size in CAPTION_SIZES:
        rows, is_whole = breaking.fitted(line, (CAPTION.width - 20) / size, CAPTION.height / size)
        if is_whole:
            break
    body = rf"\step{{{slide.title}}}{{{file}}}{{{size}}}{{{breaking.aligned(rows)}}}"
    return f"\\begin{{frame}}[plain,t]\n{body}\n\\end{{frame}}\n\n"
