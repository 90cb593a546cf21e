"""Turn names and signs into LaTeX. A name is text, whatever characters it has."""

from __future__ import annotations

import re
import unicodedata

from .numbers import visible

_TEXT = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_SIGNS = {
    "−": "-", "×": r"\times", "·": r"\cdot", "⊙": r"\odot", "∇": r"\nabla", "∂": r"\partial", "Σ": r"\Sigma",
    "‖": r"\|", "½": r"\tfrac{1}{2}", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∞": r"\infty", "…": r"\dots",
    "→": r"\to", "√": r"\surd", "ᵀ": r"^\top", "′": "'", "≈": r"\approx", "\\": r"\backslash", "^": r"\wedge",
    "~": r"\sim", "Φ": r"\Phi", "Π": r"\Pi", "Δ": r"\Delta", "⊗": r"\otimes",
    **{c: "\\" + c for c in "&%$#_{}"},
}  # fmt: skip
_GREEK = "αβγδεζηθικλμνξπρστυφχψω"
_SIGNS |= {c: "\\" + unicodedata.name(c).split()[-1].lower().replace("lamda", "lambda") for c in _GREEK}


def text(words: str) -> str:
    return rf"\text{{{visible(words).translate(_TEXT)}}}"


def prose(words: str) -> str:
    """A line of our own words, in which the signs that pdfLaTeX has only in mathematics are set as that."""
    return re.sub(f"[∇Σ{_GREEK}∞×…₀-₉⁰¹²³⁴-⁹]+", lambda signs: f"${mathematics(signs[0])}$", text(words))


def name(words: str) -> str:
    """A letter, perhaps with a subscript or digits, is set as mathematics, and any other name as text."""
    if words.startswith("∇") and words[1:]:
        return rf"\nabla {name(words[1:])}"
    if re.fullmatch("[A-Za-z][0-9]+", words):  # Not as a subscript: v1 and v₁ may both be in the picture.
        return rf"\mathit{{{words}}}"
    return mathematics(words) if re.fullmatch(f"[A-Za-z{_GREEK}][₀-₉]*′*|…", words) else text(words)


def operator(words: str) -> str:
    return rf"\operatorname{{{words}}}" if re.fullmatch("[A-Za-z0-9]+", words) else text(words)


def mathematics(signs: str) -> str:
    r"""Numbers, signs and function names.

    >>> print(mathematics("−3.2×10⁻⁷"))
    -3.2\times 10^{-7}
    """

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if match["raised"] or match["lowered"]:
            digits = unicodedata.normalize("NFKC", token).replace("−", "-")
            return f"{'^' if match['raised'] else '_'}{{{digits}}}"
        if match["word"]:
            return rf"\;\text{{{token}}}\;" if token in ("and", "or", "at") else rf"\operatorname{{{token}}}"
        sign = _SIGNS.get(token, token)
        return sign + " " * (sign != token and sign[-1].isalpha())

    tokens = r"(?P<raised>[⁻⁰¹²³⁴-⁹]+)|(?P<lowered>[₀-₉]+)|(?P<word>[A-Za-z][-A-Za-z]+)|."
    return " ".join(re.sub(tokens, translate, signs).split())
