"""What a check found, as text, as HTML and as data."""

import math
import os
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from html import escape
from itertools import groupby
from typing import Any, Literal, NamedTuple, get_args

Reveal = Literal["fix", "where", "verdict"]

WIDTH = 100
MOST_SUSPECTS_SHOWN = 3
CANNOT_TELL = "cannot tell"
FOLLOWED = "followed through"  # An answer that is right, given a slip in an earlier one.
COLOURS = {"wrong": "#d1342f", "inherited": "#b7791f", "right": "#23884a"}
UNLISTED = {"wrong_derivative", "wrong_output_delta", "zero_gradient", "not_a_gradient", "saturated", "bias_left_out"}
UNLISTED |= {"held_constant", "ignored_argument", "batch_size"}
GIVE_NOTHING_AWAY = ("crash", "cannot_tell")  # Findings that say why there is no verdict, and hold no part of a fix.


class Row(NamedTuple):
    """One array. `error` is its largest difference, as a fraction of its largest entry.

    The verdict is "right", "wrong", "inherited" (wrong only because something above it is), "zero"
    (both sides are all zeros, which shows little), "cannot tell" or, in an exercise, "followed through".
    """

    name: str
    error: float
    verdict: str


@dataclass(frozen=True)
class Edit:
    """One line of a repair. `old` and `new` are whole lines, with their indentation and without a line break.

    `new` is empty where the line is removed, and holds several lines where some are added.
    """

    file: str
    line: int
    old: str
    new: str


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
        return "\n".join(filter(None, lines))

    @property
    def heading(self) -> str:
        name = self.name if self.summary else "a mistake"  # The name would give a hidden fix away.
        return f"{'or, fitting just as well, ' * self.alternative}{self.where}: {name}"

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
    edits: list[Edit] = field(default_factory=list)  # A repair that was proved, or nothing.
    suspects: list[tuple[str, int]] = field(default_factory=list)  # Files and lines, the likeliest first.
    noun: str = "gradient"  # What a row is.

    def __post_init__(self) -> None:
        self.rows = [Row(*row) for row in self.rows]

    @property
    def ok(self) -> bool:
        """Whether everything was found to be right. It is false where the check cannot tell."""
        return not self._named("wrong", "inherited", CANNOT_TELL)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def score(self) -> float:
        """The share of the rows that is right, from 0 to 1."""
        return len(self._named("right", "zero", FOLLOWED)) / len(self.rows) if self.rows else 1.0

    def to_dict(self) -> dict[str, Any]:
        """The report as data that `json.dumps` accepts. An error that is not a number is None."""
        rows = [row._replace(error=float(row.error))._asdict() for row in self.rows]
        return {
            "title": self.title,
            "ok": self.ok,
            "score": self.score,
            "rows": [row if math.isfinite(row["error"]) else row | {"error": None} for row in rows],
            "findings": [
                {"kind": f.kind, "name": f.name, "where": f.where, "message": f.message} for f in self.findings
            ],
            "edits": [asdict(edit) for edit in self.edits],
            "suspects": [list(suspect) for suspect in self.suspects],
            "notes": list(self.notes),
        }

    def revealing(self, reveal: Reveal) -> Report:
        """The report without the fix ("where"), or without the fix and its place ("verdict")."""
        if checked_reveal(reveal) == "fix" or self.ok:
            return self
        if reveal == "verdict":
            findings = [replace(f, where="your work") for f in self.findings if f.name in GIVE_NOTHING_AWAY]
            return replace(self, findings=findings, notes=[], edits=[], suspects=[])
        findings = [
            f if f.name in GIVE_NOTHING_AWAY else replace(f, summary="", used="", right="") for f in self.findings
        ]
        return replace(self, findings=findings, edits=[])

    def _named(self, *verdicts: str) -> list[str]:
        return [row.name for row in self.rows if row.verdict in verdicts]

    def _headline(self) -> str:
        wrong, total = len(self._named("wrong", "inherited")), len(self.rows)
        if any(finding.name == "crash" for finding in self.findings):
            return f"{self.title}: it does not run."
        if self.ok:
            zero = all(row.verdict == "zero" for row in self.rows)
            return f"{self.title}: {'they agree, but only on zeros' if zero else 'this is right'}."
        if not wrong:
            return f"{self.title}: {CANNOT_TELL}."
        if total == 1:
            return f"{self.title}: this is wrong."
        return f"{self.title}: {wrong} of {total} {self.noun}s {'is' if wrong == 1 else 'are'} wrong."

    def _advice(self) -> tuple[str, str]:
        """A sentence that leads to the repair or to the suspects, and the lines under it."""
        groups = ((self._named("wrong", "inherited"), "wrong"), (self._named("right", "zero"), "right"))
        told = "; ".join(f"{listed(names)} {'are' if names[1:] else 'is'} {word}" for names, word in groups if names)
        told = "" if any(finding.name == "crash" for finding in self.findings) else f"{told}. "
        if self.edits:
            lines = [line for _, edits in groupby(self.edits, lambda e: e.file) for line in _difference(list(edits))]
            these = "these edits" if self.edits[1:] else "this edit"
            return f"{told}With {these}, every gradient is right:", "\n".join(lines)
        if self.suspects and all(finding.where != "everywhere" for finding in self.findings):
            return f"{told}Look first at:", "\n".join(f"  {place(*s)}" for s in self.suspects[:MOST_SUSPECTS_SHOWN])
        return "", ""

    def _reasons_and_other_findings(self) -> tuple[list[str], list[Finding]]:
        """The findings that explain the repair are printed under it."""
        places = {place(edit.file, edit.line) for edit in self.edits}
        reasons = [f for f in self.findings if f.where in places and f.name != "crash"]
        messages = list(dict.fromkeys(f"{f.message} ({f.name})" for f in reasons if f.name != "unknown"))
        shown = {place(*suspect) for suspect in self.suspects[:MOST_SUSPECTS_SHOWN]}
        return messages, [f for f in self.findings if f not in reasons and (f.summary or f.where not in shown)]

    def _cells(self) -> list[tuple[str, str, str]]:
        rows = [(name, f"{error:.1e}" if error < float("inf") else "-", verdict) for name, error, verdict in self.rows]
        return [(self.noun, "relative error", "verdict"), *rows]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells)]
        table = "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
        notes = [_wrapped(f"Note: {note}", "") for note in self.notes]
        (lead, lines), (reasons, findings) = self._advice(), self._reasons_and_other_findings()
        advice = "\n".join(filter(None, [_wrapped(lead, ""), lines, *(_wrapped(reason, "  ") for reason in reasons)]))
        return "\n\n".join(filter(None, [self._headline(), advice, table, *map(str, findings), *notes]))

    def _repr_html_(self) -> str:
        left = "text-align:left"
        head, *body = self._cells()
        (lead, lines), (reasons, findings) = self._advice(), self._reasons_and_other_findings()
        parts = [f"<p><b>{escape(self._headline())}</b></p>"]
        parts += [f'<p>{escape(lead)}</p><pre style="white-space:pre-wrap">{escape(lines)}</pre>'] if lead else []
        parts += [f"<p>{escape(reason)}</p>" for reason in reasons]
        parts += ["<table><tr>", *(f'<th style="{left}">{cell}</th>' for cell in head), "</tr>"]
        parts += [
            f'<tr><td style="{left}">{escape(name)}</td><td style="{left}">{error}</td>'
            f'<td style="{left};color:{COLOURS.get(verdict, "inherit")}"><b>{escape(verdict)}</b></td></tr>'
            for name, error, verdict in body
        ]
        parts.append("</table>")
        parts += [
            f'<p><b>{escape(f.heading)}</b></p><pre style="white-space:pre-wrap">{escape(f.message)}</pre>'
            for f in findings
        ]
        parts += [f"<p><i>Note: {escape(note)}</i></p>" for note in self.notes]
        return f"<div>{''.join(parts)}</div>"


def checked_reveal(reveal: Reveal) -> Reveal:
    if reveal not in get_args(Reveal):
        raise ValueError(f"reveal must be 'fix', 'where' or 'verdict', not {reveal!r}.")
    return reveal


def place(file: str, line: int) -> str:
    """A line as its author knows it: "net.py, line 17", or "Cell In[3], line 17" in a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name_of_cell = getattr(getattr(shell, "compile", None), "format_code_name", None)
    cell = name_of_cell(file) if name_of_cell else None
    return f"{' '.join(cell) if cell else os.path.basename(file)}, line {line}"


def _difference(edits: list[Edit]) -> list[str]:
    """The edits of one file, without the indentation that they share."""
    texts = [line for edit in edits for line in (edit.old, *edit.new.split("\n")) if line.strip()]
    margin, lines = min(len(text) - len(text.lstrip()) for text in texts), []
    for edit in edits:
        new = edit.new.split("\n") if edit.new else []
        lines.append(f"  {place(edit.file, edit.line)}")
        lines += [] if edit.old in new else [f"  - {edit.old[margin:]}"]
        lines += [f"  {' ' if line == edit.old else '+'} {line[margin:]}" for line in new]
    return lines


def listed(names: Sequence[str], most: int = 6) -> str:
    """The names as they would be spoken: "a, b and c"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _wrapped(text: str, indent: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
