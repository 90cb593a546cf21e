"""`explain`, and the explanation that it returns."""

import html
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..notation import breaking, latex
from ..notation.printing import Formula, join, name
from ..tensor import Tensor
from ..tensor.variables import callers_variables
from . import dot, look, page, paths, slides, sums
from .drawing import FORMATS, Drawing, checked_path
from .elements import ElementReader, element_of
from .files import write_whole
from .picture import Card, Picture
from .reading import Reader
from .steps import Step, aside, backward_steps, equation, forward_step, gradient_of, numbers, words


class Explanation:
    """The chain rule on one graph, step by step. Print it, save it, or show it in a notebook.

    - `steps`: the backward pass, one `Step` for each use of each tensor.
    - `gradients`: where it ends, by name: the leaves' gradients, or only that of `wrt`.
    - `paths` and `path_count`: with `wrt`, the largest paths to that tensor, and how many there are.
    """

    def __init__(
        self,
        picture: Picture,
        digits: int,
        wrt: int | None,
        path_count: int,
        routes: list[paths.Route],
        *,
        by_sums: bool = False,
        quiz: bool = False,
    ) -> None:
        self._digits, self._by_sums, self._quiz = digits, by_sums, quiz
        self._picture, self._wrt, self.path_count, self.paths = picture, wrt, path_count, routes
        wanted = set(range(len(picture.cards))) if wrt is None else {wrt}
        for wire in reversed(picture.wires):
            if wire.source in wanted:
                wanted.add(wire.target)
        self._layers = [card for card in picture.cards if card.backward_lines and card.number in wanted - {wrt}]
        self.steps: list[Step] = backward_steps(picture, wanted)
        leaves = [card for card in picture.cards if card.role in ("input", "parameter") and card.gradient is not None]
        self._ends = leaves if wrt is None else [picture.cards[wrt]]
        self.gradients: dict[str, Any] = {card.name: np.array(card.gradient)[()] for card in self._ends}

    def _sections(self) -> list[tuple[str, list[Formula]]]:
        with look.precision(self._digits):
            return self._written()

    def _written(self) -> list[tuple[str, list[Formula]]]:
        picture, last = self._picture, self._picture.cards[-1]
        start = equation(gradient_of(last, picture), numbers(last.gradient))
        lines: Sequence[Formula | Step] = sums.backward_sums(picture) if self._by_sums else self.steps
        forward, backward, layers = list[Formula](), list[Formula](), list(self._layers)
        for card in picture.cards:
            forward += [forward_step(card), *map(aside, card.forward_lines)] if card.value is not None else []
        for i, line in enumerate(lines, 1):
            while layers and isinstance(line, Step) and layers[-1].number >= picture.wires[line.wire].target:
                backward += _way_into(layers.pop())
            backward.append(Formula(f"{i}. {line.text}", line.latex))
        for card in reversed(layers):  # It may hide all that it passes back to.
            backward += _way_into(card)
        where = "" if picture.is_scalar else f", where ∇ is the gradient of {picture.objective}"
        sections = [
            ("Forward", forward),
            (f"Backward{where}", [start, *backward]),
        ]
        if self._wrt is not None and self.paths:
            sections.append(self._paths())
        sections.append(("Gradients", [equation(gradient_of(c, picture), numbers(c.gradient)) for c in self._ends]))
        notes = [f"{card.name}: {mark}" for card in picture.cards for mark in (*card.marks, *card.backward_marks)]
        notes += [
            f"{card.name}: computed from the logits {card.logits}, as the probability is too near 0 or 1"
            for card in picture.cards
            if card.logits
        ]
        notes += [picture.folded] * bool(picture.folded)
        sections.append(("Notes", [Formula(note, f"&{latex.prose(note)}") for note in notes]))
        return [(title, lines) for title, lines in sections if lines]

    def _paths(self) -> tuple[str, list[Formula]]:
        end, lines = self._ends[0], []
        for route in self.paths:
            names = [
                join(name(x), words(f" ({side})")) if side else name(x) for x, side in zip(route.names, route.sides)
            ]
            stops = join(*[piece for stop in names for piece in (" → ", stop)][1:])
            product = [" × ".join(map(look.factor, route.factors)), " = "] if len(route.factors) > 1 else []
            share = join(*product, numbers(route.share))
            lines.append(Formula(f"{stops.text}:  {share.text}", rf"{stops.latex} &:\ {share.latex}"))
        counted = self.path_count < paths.MOST_COUNTED
        count = f"The {self.path_count:,}" if counted else "Over 10¹⁸"
        if self.path_count > len(self.paths):
            rest = numbers(end.gradient - sum(route.share for route in self.paths))
            others = f"other {self.path_count - len(self.paths):,}" if counted else "others"
            label = words(f"the {others} together")
            lines.append(Formula(f"{label.text}:  {rest.text}", rf"{label.latex} &:\ {rest.latex}"))
        if self.path_count == 1:
            return f"The one path to {end.name}", lines
        return f"{count} paths to {end.name}, whose shares add up to its gradient", lines

    def __repr__(self) -> str:
        return "\n\n".join("\n  ".join([title, *(line.text for line in lines)]) for title, lines in self._sections())

    def latex(self, *, pages: bool = True) -> str:
        """The derivation in `aligned` blocks, to put between `$$` or `\\[ \\]`. It needs amsmath.

        Long lines are broken. LaTeX ends a page only between displays, so a long derivation closes its display now
        and then, and opens another. With `pages=False` it is one block, which any mathematical mode takes.
        """
        return "\n$$\n$$\n".join(self._displays(breaking.HEIGHT if pages else math.inf))

    def _displays(self, tallest: float = breaking.HEIGHT) -> list[str]:
        sections = [(latex.prose(title), [line.latex for line in lines]) for title, lines in self._sections()]
        return breaking.displays(sections, tallest)

    def html(self) -> str:
        """One page that steps through both passes, and needs no network."""
        with look.precision(self._digits):
            ends = [equation(gradient_of(c, self._picture), numbers(c.gradient)).text for c in self._ends[:4]]
            summary = ",   ".join(ends + ["…"] * (len(self._ends) > 4))
            return page.document(self._picture, self.steps, summary, str(self), quiz=self._quiz)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page (`.html`), the derivation (`.txt`, `.tex`) or the picture (as `Drawing.save` does)."""
        file = checked_path(path, (".html", ".txt", ".tex", *FORMATS))
        match file.suffix.lower():
            case ".html":
                text = self.html()
            case ".txt":
                text = f"{self}\n"
            case ".tex":
                text = "".join(f"\\[\n{block}\n\\]\n" for block in self._displays())
            case _:
                with look.precision(self._digits):
                    return Drawing(dot.source(self._picture)).save(file)
        write_whole(file, text)
        return file

    def save_slides(self, folder: str | os.PathLike[str]) -> Path:
        """Fill a folder with a 16:9 picture for each step, and a Beamer file, `slides.tex`, whose path is returned.

        All text has 14 pt or more, so of a large graph a slide shows only the card at work and its neighbours.
        """
        with look.precision(self._digits):
            return slides.save(self._picture, self.steps, self._ends, folder)

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _repr_html_(self) -> str:
        # A frame keeps the page's keys, ids and style apart from the notebook's. The text is for viewers that
        # show no frames.
        return (
            f'<iframe srcdoc="{html.escape(self.html())}" sandbox="allow-scripts" title="The backward pass, step by '
            'step" style="width: 100%; height: 600px; border: 1px solid #C5CCD6"></iframe>'
            f"<details><summary>All the steps</summary><pre>{html.escape(str(self))}</pre></details>"
        )


def _way_into(card: Card) -> list[Formula]:
    """The equations that the steps through a layer share."""
    heading = words(f"Through {card.title}:")
    return [heading._replace(latex=f"&{heading.latex}"), *map(aside, card.backward_lines)]


def explain(
    t: Tensor,
    wrt: Tensor | None = None,
    *,
    grad: Any = None,
    max_cards: int | None = 100,
    digits: int = 3,
    quiz: bool = False,
    open_layers: bool = False,
) -> Explanation:
    """The forward and backward passes behind `t`, in symbols and in numbers. Nothing is changed.

    With `wrt`, only the steps that lead to that tensor, and then each path to it with its share. It may be one
    element, such as `W[0, 1]`, which is then derived sum by sum. `grad`, `max_cards`, `digits` and `open_layers` are
    as in `draw`. With `quiz`, the page opens with its quiz switched on.

    >>> x = Tensor(3.0)
    >>> y = x**2
    >>> print(explain(y).steps[0])
    ∂y/∂x = ∂y/∂y × ∂y/∂x = 1 × 2·x = 1 × 6 = 6
    """
    if wrt is not None and not isinstance(wrt, Tensor):
        raise TypeError(f"wrt must be one Tensor, not {type(wrt).__name__}. Pass the tensor itself, as in wrt=w.")
    if wrt is not None and not wrt.requires_grad:
        raise ValueError("wrt has requires_grad=False, so no gradient goes to it. Make it with ag.Tensor(value).")
    if isinstance(t, Tensor) and not t.requires_grad:
        raise ValueError(
            "This tensor is not on the tape, so it has no backward pass: it was made under no_grad, returned by "
            "jit, detached, or computed from constants alone. Compute it again from ag.Tensor inputs."
        )
    with look.precision(digits), np.errstate(all="ignore"):
        element = element_of(wrt, t) if wrt is not None and isinstance(t, Tensor) else None
        keep = wrt if element is None else Tensor.at_node(element.node, element.node.value)
        reader = Reader(t, callers_variables(), max_cards, grad=grad, keep=keep, open_layers=open_layers)
        if element is not None:
            picture = ElementReader(reader, element.place, max_cards, seeded=grad is not None).picture
            return Explanation(picture, digits, 0, *sums.routes(picture), by_sums=True, quiz=quiz)
        if reader.keep is None:
            return Explanation(reader.picture, digits, None, 0, [], quiz=quiz)
        count, routes = paths.routes(reader, reader.keep)
        return Explanation(reader.picture, digits, reader.card_of[id(reader.keep)], count, routes, quiz=quiz)
