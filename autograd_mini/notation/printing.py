"""Write a symbol's formula as text and as LaTeX, with no more brackets than it needs."""

import re
import string
from typing import Any, NamedTuple

import numpy as np

from . import latex, numbers
from .symbols import Symbol

# How tightly a formula holds together, loosest first.
LOOSE, SUM, PRODUCT, POWER, ATOM = range(5)
MOST_INPUTS = 5

RELATIONS = {
    "less": "<",
    "less_equal": "≤",
    "greater": ">",
    "greater_equal": "≥",
    "equal": "=",
    "not_equal": "≠",
    "bitwise_and": "and",
    "logical_and": "and",
    "bitwise_or": "or",
    "logical_or": "or",
}


class Formula(NamedTuple):
    text: str
    latex: str
    binding: int = ATOM

    def within(self, binding: int) -> Formula:
        """In brackets, if it would otherwise fall apart where something that tight is needed."""
        return self if self.binding >= binding else Formula(f"({self.text})", rf"\left({self.latex}\right)")


def name(text: str) -> Formula:
    return Formula(text, latex.name(text))


def plain(text: str, binding: int = ATOM) -> Formula:
    """Numbers and signs of our own making."""
    return Formula(text, latex.mathematics(text), binding)


def join(*pieces: Formula | str, binding: int = LOOSE) -> Formula:
    formulas = [plain(piece) if isinstance(piece, str) else piece for piece in pieces]
    spaced = " ".join(f.latex for f in formulas if f.latex.strip())
    return Formula("".join(f.text for f in formulas), spaced, binding)


def partial(top: str, bottom: str, side: str = "") -> Formula:
    """`side` says which use of `bottom` is meant."""
    text, below = f"∂{top}/∂{bottom}", latex.name(bottom)
    if side:
        text, below = f"{text} ({side})", below + latex.text(f" ({side})")
    return Formula(text, rf"\frac{{\partial {latex.name(top)}}}{{\partial {below}}}")


def printed(symbol: Symbol) -> Formula:
    """The formula that a symbol remembers."""
    s = symbol.core
    parts = [printed(part) for part in s.parts]
    match s.kind, parts:
        case "name", _:
            return name(s.text)
        case "number", _:
            return _constant(s.value)
        case "array", _:
            return plain(numbers.inline(s.value) if numbers.is_small(s.value) else f"array({numbers.shape(s.shape)})")
        case "option", _:
            return plain(s.text)
        case "notation", _:
            try:
                return _notation(s.text, parts, s.options)
            except ValueError, IndexError:
                raise ValueError(
                    f"The notation {s.text!r} does not fit its op. Write its inputs as {{0}} to "
                    f"{{{len(parts) - 1}}}, its options by name, and a brace of its own doubled."
                ) from None
        case "add", [a, b]:
            return join(a.within(SUM), " + ", _signless(b, SUM), binding=SUM)
        case "subtract", [a, b]:
            return join(a.within(SUM), " − ", b.within(PRODUCT), binding=SUM)
        case "negative", [a]:
            return join("−", a.within(PRODUCT), binding=SUM)
        case "multiply", [_, b] if s.is_half_of_tie:
            return join("½", b, binding=PRODUCT)
        case "multiply", [a, b]:
            sign = " ⊙ " if all(part.core.ndim for part in s.parts) else "·"
            left = a.within(POWER) if s.parts[0].core.kind in ("matmul", "divide") else _leading(a, s.parts[0])
            right = b.within(PRODUCT if s.parts[1].core.kind == "multiply" else POWER)
            return join(left, sign, right, binding=_product(left))
        case "matmul", [a, b]:
            left, right = a.within(PRODUCT if s.parts[0].core.kind == "matmul" else POWER), b.within(POWER)
            return Formula(f"{left.text} {right.text}", rf"{left.latex}\,{right.latex}", PRODUCT)
        case "divide", [a, b]:
            left = _leading(a, s.parts[0])
            return Formula(f"{left.text}/{b.within(POWER).text}", rf"\frac{{{a.latex}}}{{{b.latex}}}", _product(left))
        case "power", [a, b]:
            base, whole = a.within(ATOM), s.parts[1].core.kind == "number" and re.fullmatch(r"−?\d+", b.text)
            raised = numbers.superscript(b.text.replace("−", "-")) if whole else f"^{b.within(ATOM).text}"
            return Formula(base.text + raised, f"{{{base.latex}}}^{{{b.latex}}}", POWER)
        case "T", [a]:
            return Formula(f"{a.within(ATOM).text}ᵀ", rf"{{{a.within(ATOM).latex}}}^\top", POWER)
        case "index", [a]:
            return join(a.within(ATOM), f"[{s.text}]", binding=ATOM)
        case "Σ", [a]:
            return join(f"Σ{numbers.subscript(s.text)}(", a, ")", binding=ATOM)
        case "absolute", [a]:
            return join("|", a, "|", binding=ATOM)
        case "sqrt", [a]:
            return Formula(f"√{a.within(ATOM).text}", rf"\sqrt{{{a.latex}}}", POWER)
        case _, [a, b] if s.kind in RELATIONS:
            return join("[", a, f" {RELATIONS[s.kind]} ", b, "]", binding=ATOM)
    return _call(s.text if s.kind == "call" else s.kind, parts, s.options)


def _constant(value: Any) -> Formula:
    """A constant as it was typed, if it is short."""
    text = numbers.number(value, 6 if float(f"{float(value):.6g}") == float(value) else None)
    return plain(text, SUM if text.startswith("−") or "×" in text else ATOM)


def _leading(formula: Formula, s: Symbol) -> Formula:
    """The first factor of a product may keep its sign: −a·b."""
    signed = s.core.kind in ("negative", "number", "multiply", "divide") and "×" not in formula.text
    return formula if signed else formula.within(PRODUCT)


def _product(left: Formula) -> int:
    return min(left.binding, PRODUCT)


def _signless(formula: Formula, binding: int) -> Formula:
    return formula.within(ATOM if formula.text.startswith("−") else binding)


def _call(function: str, parts: list[Formula], options: dict[str, Any]) -> Formula:
    if len(parts) > MOST_INPUTS:
        parts = [*parts[:2], plain("…"), parts[-1]]
    pieces = [piece for part in [*parts, *_options(options)] for piece in (", ", part)][1:]
    return join(Formula(function, latex.operator(function)), "(", *pieces, ")", binding=ATOM)


def _options(options: dict[str, Any]) -> list[Formula]:
    """The options that say something: short ones, other than the usual defaults."""
    texts = [
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in options.items()
        if isinstance(value, int | float | str | tuple) and len(repr(value)) <= 16 and value is not False
        if key != "keepdims" and (key, value) not in (("axis", -1), ("n", 1), ("p", 2))
    ]
    return [Formula(text, latex.text(text)) for text in texts]


def _notation(template: str, parts: list[Formula], options: dict[str, Any]) -> Formula:
    """An op's own format string. Its fields are inputs by position, and options by name."""
    fields = list(string.Formatter().parse(template))
    pieces: list[Formula | str] = []
    for i, (before, field, _, _) in enumerate(fields):
        pieces.append(before)
        if field is None:
            continue
        if field in options:
            option = options[field]
            part = _constant(option) if np.isscalar(option) and not isinstance(option, str) else name(str(option))
        else:
            part = parts[int(field or i)]
        after = fields[i + 1][0] if i + 1 < len(fields) else ""
        enclosed = before.rstrip()[-1:] in ("(", ",", "|", "‖") and after[:1] in (")", ",", "|", "‖")
        if before.endswith("/") and part.text == "1":
            pieces[-1] = before[:-1]
        else:
            pieces.append(part if enclosed else part.within(ATOM))
    used = {field for _, field, _, _ in fields}
    for option in _options({key: value for key, value in options.items() if key not in used}):
        pieces += [Formula(" ", r"\ "), "(", option, ")"]
    formula = join(*pieces)
    closed = re.fullmatch(r"[^\W\d]*\([^()]*\)|\|[^|]*\||‖[^‖]*‖", template) and pieces[-1] == fields[-1][0]
    return formula._replace(binding=ATOM) if closed else formula
