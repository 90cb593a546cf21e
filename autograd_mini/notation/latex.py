"""Turn names and signs into LaTeX. A name is text, whatever characters it has."""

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
    "−": "-", "×": r"\times", "·": r"\cdot", "⊙": r"\odot", "∇": r"\nabla", "∂": r"\partial",
    "‖": r"\|", "½": r"\tfrac{1}{2}", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∞": r"\infty", "…": r"\dots",
    "→": r"\to", "√": r"\surd", "ᵀ": r"^\top", "′": "'", "≈": r"\approx", "\\": r"\backslash", "^": r"\wedge",
    "~": r"\sim", "⊗": r"\otimes",
    "⋆": r"\star", "∗": r"\ast", "ŷ": r"\hat{y}",
    **{c: "\\" + c for c in "&%$#_{}"},
}  # fmt: skip
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SIGNS |= {
    c: "\\" + (str.title if c.isupper() else str.lower)(unicodedata.name(c).split()[-1].replace("LAMDA", "LAMBDA"))
    for c in _GREEK
}
_LOWERED, _RAISED = "₀-₉₊₋ₕₙₒₜₓ", "⁻⁰¹²³⁴-⁹ʳᶻⁿ"
_MATH_ONLY = f"[∇∂⊙⋆∗∞×−‖≤≥≠≈→…′ᵀŷ{_GREEK}{_LOWERED}{_RAISED}]+"


def text(words: str) -> str:
    return rf"\text{{{visible(words).translate(_TEXT)}}}"


def prose(words: str) -> str:
    """Words, in which the signs that pdfLaTeX has only in mathematics are set as that."""
    return re.sub(_MATH_ONLY, lambda signs: f"${mathematics(signs[0])}$", text(words))


def name(words: str) -> str:
    r"""A letter, perhaps with a subscript, digits or an index, is set as mathematics, and any other name as text.

    >>> print(name("W₁[0, 1]"), name("net₂"), name("a_b"))
    W_{1}[0, 1] \text{net}_{2} \text{a\_b}
    """
    if words[:1] in ("∇", "Σ") and words[1:2].isalpha():
        return f"{_SIGNS[words[0]]} {name(words[1:])}"
    if re.fullmatch("[A-Za-z][0-9]+", words):  # Not as a subscript: v1 and v₁ may both be in the picture.
        return rf"\mathit{{{words}}}"
    if re.fullmatch(f"[A-Za-zŷ{_GREEK}][{_LOWERED}]*′*|…", words):
        return mathematics(words)
    if element := re.fullmatch(r"(.+)(\[[0-9]+(?:, [0-9]+)*\])", words):
        return name(element[1]) + element[2]
    if numbered := re.fullmatch("([A-Za-z]+)([₀-₉]+′*)", words):
        return text(numbered[1]) + mathematics(numbered[2])
    return prose(words)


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
        if match["hatted"]:
            return rf"\hat{{{unicodedata.normalize('NFD', token)[0]}}}"
        if match["word"]:
            return rf"\;\text{{{token}}}\;" if token in ("and", "or", "at") else rf"\operatorname{{{token}}}"
        sign = _SIGNS.get(token, token)
        return sign + " " * (sign != token and sign[-1].isalpha())

    tokens = (
        f"(?P<raised>[{_RAISED}]+)|(?P<lowered>[{_LOWERED}]+)|(?P<hatted>[a-z]\u0302|ĝ)|(?P<word>[A-Za-z][-A-Za-z]+)|."
    )
    return " ".join(re.sub(tokens, translate, signs).split())
