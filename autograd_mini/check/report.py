"""What a check found, as text and as HTML."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

WIDTH = 100
COLOURS = {"wrong": "#d1342f", "inherited": "#b7791f", "right": "#23884a"}
UNLISTED = {"wrong_derivative", "wrong_output_delta", "zero_gradient", "not_a_gradient", "saturated", "bias_left_out"}


class Row(NamedTuple):
    """One array. `error` is its largest difference, as a fraction of its largest entry.

    The verdict is "right", "wrong", "inherited" (wrong only because something above it is) or "zero"
    (both sides are all zeros, which shows little).
    """

    name: str
    error: float
    verdict: str


@dataclass(frozen=True)
class Finding:
    """One mistake: its kind and place, the formula that seems to have been used, and the right one.

    >>> print(Finding("sign", "w", "The sign is flipped.", used="d − y", right="y − d").message)
    The sign is flipped.
    you seem to have used:  d − y
    the right formula is:   y − d
    """

    name: str
    where: str
    summary: str
    used: str = ""
    right: str = ""
    inherited: tuple[str, ...] = ()  # The arrays that are wrong only because of this.
    alternative: bool = False  # Whether this is another reading of the same numbers, not a further mistake.

    @property
    def kind(self) -> str:
        """One of a fixed list, for programs to branch on: the name, or "unknown" for a mistake outside that list."""
        return "unknown" if self.name in UNLISTED else self.name

    @property
    def message(self) -> str:
        lines = [self.summary]
        if self.used:
            lines += [f"you seem to have used:  {self.used}", f"the right formula is:   {self.right}"]
        if self.inherited:
            verb = "is" if len(self.inherited) == 1 else "are"
            sure = "wrong too, probably" if self.name == "unknown" else "wrong only"
            lines.append(f"{listed(self.inherited)} {verb} {sure} because of this.")
        return "\n".join(lines)

    @property
    def heading(self) -> str:
        return f"{'or, fitting just as well, ' * self.alternative}{self.where}: {self.name}"

    def __str__(self) -> str:
        return "\n".join([self.heading, *(_wrapped(line, "    ") for line in self.message.splitlines())])


@dataclass(repr=False)
class Report:
    """The result of a check. It is true if all is right, and prints as a table.

    Rows may be given as plain (name, error, verdict) tuples.

    >>> Report("Two ways", [("w", 2e-16, "right")])
    Two ways: this is right.
    <BLANKLINE>
      gradient  relative error  verdict
      w         2.0e-16         right
    """

    title: str
    rows: list[Row]
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows = [Row(*row) for row in self.rows]

    @property
    def ok(self) -> bool:
        return not self._count_wrong()

    def __bool__(self) -> bool:
        return self.ok

    def _count_wrong(self) -> int:
        return sum(row.verdict in ("wrong", "inherited") for row in self.rows)

    def _headline(self) -> str:
        wrong, total = self._count_wrong(), len(self.rows)
        if not wrong:
            zero = all(row.verdict == "zero" for row in self.rows)
            return f"{self.title}: {'they agree, but only on zeros' if zero else 'this is right'}."
        if total == 1:
            return f"{self.title}: this is wrong."
        return f"{self.title}: {wrong} of {total} gradients {'is' if wrong == 1 else 'are'} wrong."

    def _cells(self) -> list[tuple[str, str, str]]:
        rows = [(name, f"{error:.1e}" if error < float("inf") else "-", verdict) for name, error, verdict in self.rows]
        return [("gradient", "relative error", "verdict"), *rows]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells)]
        table = "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        notes = [_wrapped(f"Note: {note}", "") for note in self.notes]
        return "\n\n".join([self._headline(), table, *map(str, self.findings), *notes])

    def _repr_html_(self) -> str:
        left = "text-align:left"
        head, *body = self._cells()
        parts = [f"<p><b>{escape(self._headline())}</b></p><table><tr>"]
        parts += [*(f'<th style="{left}">{cell}</th>' for cell in head), "</tr>"]
        parts += [
            f'<tr><td style="{left}">{escape(name)}</td><td style="{left}">{error}</td>'
            f'<td style="{left};color:{COLOURS.get(verdict, "inherit")}"><b>{escape(verdict)}</b></td></tr>'
            for name, error, verdict in body
        ]
        parts.append("</table>")
        parts += [
            f'<p><b>{escape(f.heading)}</b></p><pre style="white-space:pre-wrap">{escape(f.message)}</pre>'
            for f in self.findings
        ]
        parts += [f"<p><i>Note: {escape(note)}</i></p>" for note in self.notes]
        return f"<div>{''.join(parts)}</div>"


def listed(names: tuple[str, ...] | list[str], most: int = 6) -> str:
    """The names as they would be spoken: "a, b and c"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
