"""A page of sentences and equations, as text, HTML or LaTeX."""

import os
import textwrap
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autograd_mini.notation import latex
from autograd_mini.viz.files import write_whole

from ..delta import Array
from .working import Shown

STYLE = """
.exercise { max-width: 46em; font-size: 17px; line-height: 1.45 }
.exercise .line { display: flex; flex-wrap: wrap; align-items: center; gap: .4em; margin: .7em 0 }
.exercise .side { display: inline-flex; flex-wrap: wrap; align-items: center; gap: .3em; max-width: 100% }
.exercise .matrix { display: inline-grid; gap: .15em .7em; padding: .1em .45em; text-align: right; max-width: 100%;
  overflow-x: auto; border: solid; border-width: 0 .09em; border-radius: .4em; box-sizing: border-box }
.exercise .blank { display: inline-block; width: 3.6em; height: 1.5em; border-bottom: 1px dotted }
.exercise .key { opacity: .7; font-family: monospace; font-size: .85em; margin-left: auto }
"""
PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[a4paper,margin=18mm]{geometry}
\usepackage[T1]{fontenc}
\usepackage{lmodern,amsmath}
\setlength{\parindent}{0pt}\setlength{\parskip}{3pt}
\begin{document}\raggedright
"""


class Heading(NamedTuple):
    text: str


class Equation(NamedTuple):
    sides: list[Shown]  # NaN in a matrix is a blank to fill in.
    key: str = ""


Block = Heading | Equation | str


@dataclass(repr=False)
class Handout:
    """It shows itself in a notebook, prints as text, and saves as .html, .tex or .txt."""

    title: str
    blocks: list[Block]
    digits: int

    def _cells(self, part: Array) -> list[list[str]]:
        """A vector is a column, and a blank is empty."""
        rows = part.reshape(len(np.atleast_1d(part)), -1)
        numbers = [
            [np.format_float_positional(x + 0.0, self.digits, fractional=False, trim="-") for x in row] for row in rows
        ]
        return [[x.replace("nan", "").replace("-", "−") for x in row] for row in numbers]

    def __repr__(self) -> str:
        def part(x: str | Array) -> str:
            if isinstance(x, str):
                return x
            rows = [", ".join(cell or "____" for cell in row) for row in self._cells(x)]
            return f"[{'; '.join(rows)}]" if x.ndim else rows[0]

        def block(x: Block) -> str:
            if isinstance(x, Equation):
                return "  " + " = ".join(" ".join(map(part, side)) for side in x.sides)
            return f"\n{x.text}" if isinstance(x, Heading) else textwrap.fill(x, 100)

        return "\n".join([self.title, "", *map(block, self.blocks)])

    def _repr_html_(self) -> str:
        def part(x: str | Array) -> str:
            if isinstance(x, str):
                return f"<span>{escape(x)}</span>"
            cells = self._cells(x)
            inside = "".join(
                f"<span>{cell}</span>" if cell else '<span class="blank"></span>' for row in cells for cell in row
            )
            return (
                f'<span class="matrix" style="grid-template-columns:repeat({len(cells[0])},auto)">{inside}</span>'
                if x.ndim
                else inside
            )

        def block(x: Block) -> str:
            if not isinstance(x, Equation):
                return f"<h3>{escape(x.text)}</h3>" if isinstance(x, Heading) else f"<p>{escape(x)}</p>"
            sides = (
                f'<span class="side">{"<span>=</span>" * bool(k)}{"".join(map(part, side))}</span>'
                for k, side in enumerate(x.sides)
            )
            return f'<div class="line">{"".join(sides)}<span class="key">{escape(x.key)}</span></div>'

        body = "".join(map(block, self.blocks))
        return f'<style>{STYLE}</style><div class="exercise"><h2>{escape(self.title)}</h2>{body}</div>'

    def html(self) -> str:
        """A whole page."""
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        head += f'<meta name="color-scheme" content="light dark"><title>{escape(self.title)}</title>'
        body = f'<body style="font-family:system-ui,sans-serif;margin:1em">{self._repr_html_()}</body>'
        return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head>{body}</html>\n'

    def latex(self) -> str:
        """A whole document. An equation is set in a line, which may break between any two of its parts."""

        def part(x: str | Array) -> str:
            if isinstance(x, str):
                return latex.mathematics(x).replace("ŷ", r"\hat{y}").replace(r"\Sigma", r"\sum")
            blank = r"\rule{0pt}{13pt}\underline{\hspace{44pt}}"
            rows = [" & ".join(latex.mathematics(cell) or blank for cell in row) for row in self._cells(x)]
            return (
                r"\begin{bmatrix}" + r" \\ ".join(f"{{}}{row}" for row in rows).replace("{}-", "{-}") + r"\end{bmatrix}"
                if x.ndim
                else rows[0]
            )

        def block(x: Block) -> str:
            if not isinstance(x, Equation):
                return (
                    rf"\subsubsection*{{{latex.prose(x.text)}}}"
                    if isinstance(x, Heading)
                    else " ".join(map(latex.prose, x.split()))
                )
            sides = (
                "$" + "{}=" * bool(k) + r"\penalty500 ".join(map(part, side)) + "$" for k, side in enumerate(x.sides)
            )
            return r"{\lineskip=4pt\lineskiplimit=4pt\hangindent=2em " + r"\allowbreak".join(sides) + r"\par}"

        title = rf"{{\Large\bfseries {' '.join(map(latex.text, self.title.split()))}\par}}"
        return PREAMBLE + "\n\n".join([title, *map(block, self.blocks)]) + "\n\\end{document}\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        writers = {".html": self.html, ".tex": self.latex, ".txt": self.__repr__}
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise ValueError(f"Cannot save as {os.fspath(path)}. The name must end in .html, .tex or .txt.")
        write_whole(Path(path), writers[suffix]())
