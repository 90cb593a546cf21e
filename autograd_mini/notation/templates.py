"""Formulas that were written by hand, with fields such as `{x}` for the names that a picture gives."""

import re
from collections.abc import Iterable, Mapping

from . import latex
from .printing import SUM, Formula

FIELD = re.compile(r"\{([^{}]+)\}")
# A letter by itself. One with a hat or a raised letter is another symbol.
LETTER = re.compile(r"\{[^{}]+\}|(?<![A-Za-z])([A-Za-zα-ω])(?![A-Za-z\u0302ʳᶻⁿ])")


class Template:
    """Fills in `lines`. A letter of their own that is also one of the `names` gets a prime.

    >>> template = Template(["h = 2·{x}  # for each h"], {"x": "h"})
    >>> template.filled("h = 2·{x}  # for each h").text
    'h′ = 2·h  (for each h′)'
    """

    def __init__(self, lines: Iterable[str], names: Mapping[str, str]) -> None:
        self.names = names
        own = {letter for line in lines for letter in LETTER.findall(line.partition("#")[0])}
        self.primed = own & set(names.values())

    def filled(self, line: str) -> Formula:
        """Mathematics, or words after a `#`, or both."""
        line = LETTER.sub(lambda match: match[0] + "′" * (match[1] in self.primed), line)
        signs, _, words = (part.strip() for part in line.partition("#"))
        words = self._text(f"  ({words})" if signs and words else words)
        pieces = [
            f"{{{latex.name(self.names[piece])}}}" if i % 2 else latex.mathematics(piece)
            for i, piece in enumerate(FIELD.split(signs))
        ]
        pieces += [latex.prose(words)] * bool(words)
        return Formula(self._text(signs) + words, " ".join(filter(None, pieces)), SUM)

    def equation(self, line: str) -> Formula:
        """A whole line, with the `&` by which LaTeX aligns it."""
        formula = self.filled(line)
        if " = " not in line.partition("#")[0]:
            return formula._replace(latex=f"&{formula.latex}")
        left, right = line.split(" = ", 1)
        return formula._replace(latex=f"{self.filled(left).latex} &= {self.filled(right).latex}")

    def _text(self, line: str) -> str:
        return FIELD.sub(lambda field: self.names[field[1]], line)
