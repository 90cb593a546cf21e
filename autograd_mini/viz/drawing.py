"""`draw`, and the drawing that it returns."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..tensor import Tensor
from ..tensor.variables import callers_variables
from . import dot, layout, look
from .files import write_whole
from .reading import Reader

FORMATS = (".svg", ".png", ".pdf", ".dot")
NARROWEST_CELL = 800  # Pixels for output, in a notebook that is 1280 wide and has its side bar open.


class Drawing:
    """A picture, held as Graphviz source. It is laid out when it is saved, or shown in a notebook.

    `Drawing.look` has the colours, number format and label helpers, for pictures of your own in this style.

    >>> Drawing("digraph { x -> y }").source
    'digraph { x -> y }'
    """

    look = look

    def __init__(self, source: str) -> None:
        self.source = source
        self._svg: tuple[str, str] | None = None

    def svg(self) -> str:
        """The picture as an `<svg>` element."""
        if self._svg is None or self._svg[0] is not self.source:
            document = layout.render(self.source, "svg").decode()
            # Browsers would show Graphviz's titles, which are our inner ids, as tooltips.
            element = re.sub(r"<title>.*?</title>\n|<!--.*?-->\n", "", document[document.index("<svg") :])
            self._svg = self.source, element
        return self._svg[1]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a `.svg`, `.png`, `.pdf` or `.dot` file, and return its path."""
        file = checked_path(path, FORMATS)
        format = file.suffix.lower()[1:]
        if format in ("dot", "svg"):
            write_whole(file, self.source if format == "dot" else self.svg())
        else:
            write_whole(file, layout.render(self.source, format))
        return file

    def _repr_svg_(self) -> str:
        """Jupyter cuts off an SVG that is wider than its cell, but fits one that states no size."""

        def size(stated: re.Match[str]) -> str:
            fits = int(stated[1]) <= NARROWEST_CELL
            return (
                f'<svg width="{stated[1]}" height="{stated[2]}" style="max-width: 100%; height: auto"'
                if fits
                else "<svg"
            )

        return re.sub(r'<svg width="(\d+)pt" height="(\d+)pt"', size, self.svg(), count=1)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """For a notebook that is not trusted, which shows no SVG. It is as large as the SVG: a pixel to a point."""
        png = layout.render(self.source, "png")
        return png, {"width": int.from_bytes(png[16:20]) * 72 // layout.PNG_DPI}

    def _repr_pdf_(self) -> bytes:
        """For nbconvert's LaTeX, which would otherwise need Inkscape for the SVG."""
        return layout.render(self.source, "pdf")

    def __repr__(self) -> str:
        return "<Drawing: show it in a notebook, or call .save('graph.svg')>"


def checked_path(path: str | os.PathLike[str], formats: tuple[str, ...]) -> Path:
    file = Path(path).expanduser()
    if file.suffix.lower() not in formats:
        hint = " For a page to step through, save ag.explain(t)." * (file.suffix == ".html")
        raise ValueError(f"Cannot tell how to write {file.name!r}. End the name in one of: {', '.join(formats)}.{hint}")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(file.parent)!r} to save in. Create it first.")
    return file


def draw(
    t: Tensor,
    *,
    gradients: bool = True,
    grad: Any = None,
    max_cards: int | None = 30,
    parameters: Iterable[Tensor] | Tensor | None = None,
    digits: int = 3,
    open_layers: bool = False,
) -> Drawing:
    """A picture of the graph behind `t`: a card for each result, with its formula, value and gradient.

    It runs a backward pass of its own, and changes nothing. Tensors without a name take your variables' names.

    - `gradients`: if false, show the forward pass alone.
    - `grad`: where the backward pass starts. Without it, a `t` of several elements is summed.
    - `max_cards`: a larger graph is folded to this many cards. None folds nothing; the limit is 600.
    - `parameters`: the leaves to colour as parameters. By default a model's, and those named like `w` and `b`.
    - `digits`: how many significant digits to show.
    - `open_layers`: if true, show the steps inside a layer such as `nn.LSTM`, which is otherwise one card.

    >>> x = Tensor(3.0)
    >>> y = x * x
    >>> "y = x·x" in draw(y).source
    True
    """
    chosen = None if parameters is None else _tensors(parameters)
    with look.precision(digits):
        reader = Reader(
            t,
            callers_variables(),
            max_cards,
            gradients=gradients,
            grad=grad,
            parameters=chosen,
            open_layers=open_layers,
        )
        return Drawing(dot.source(reader.picture))


def _tensors(parameters: Any) -> list[Tensor]:
    given = (
        list(parameters) if isinstance(parameters, Iterable) and not isinstance(parameters, Tensor) else [parameters]
    )
    for x in given:
        if not isinstance(x, Tensor):
            raise TypeError(
                f"parameters takes the tensors themselves, not {type(x).__name__}. Write parameters=[w, b], or "
                "parameters=model.parameters()."
            )
    return given
