"""Spell out the symbols that a stream cannot encode: `∂E/∂W₁` becomes `dE/dW_1`.

On Windows, output that goes to a pipe or a file has a legacy code page, in which `print` would raise. A text cannot
know where it will be printed, so the stream is the one place that covers all of them.
"""

import codecs
import functools
import io
import re
import unicodedata

SIGNS = {
    "∂": "d", "−": "-", "–": "-", "×": "*", "·": "*", "⊙": "*", "⊗": "outer", "±": "+/-", "≈": "~", "≠": "!=",
    "≤": "<=", "≥": ">=", "→": "->", "←": "<-", "′": "'", "″": "''", "‖": "||", "…": "...", "⋮": ":", "⌊": "floor(",
    "⌋": ")", "▲": "!", "█": "#", "½": "(1/2)", "⅓": "(1/3)", "✓": "ok", "✗": "x", "□": "[ ]", "\u0302": "_hat",
    "⋆": "corr", "∗": "conv",
    "’": "'", "‘": "'", "“": '"', "”": '"', "—": "-", "ŷ": "y_hat", "â": "a_hat", "ĝ": "g_hat",
}  # fmt: skip
WORDS = {"∇": "grad", "√": "sqrt", "∛": "cbrt", "∞": "inf", "Σ": "sum", "Π": "prod", "λ": "lambda"}
MARKS = {"<sub>": "_", "<super>": "^"}
# With any other handler, the user has said what is to become of such characters.
DEFAULT_HANDLERS = ("strict", "surrogateescape", "backslashreplace")


def spell_out_on(stream: object) -> None:
    """Make a stream spell out a text that it cannot encode. Any other text is written as it was before."""
    if not isinstance(stream, io.TextIOWrapper) or stream.closed or codecs.lookup(stream.encoding).name == "utf-8":
        return
    write = stream.write

    # An error handler would be simpler, but it comes too late: it would turn 10¹⁵ into 10¹^5 in cp1252.
    @functools.wraps(write)
    def write_spelt(text: str) -> int:
        if not isinstance(text, str) or stream.errors not in DEFAULT_HANDLERS or _fits(text, stream.encoding):
            return write(text)
        write(spelt(text, stream.encoding))
        return len(text)

    stream.write = write_spelt  # type: ignore[method-assign]


def spelt(text: str, encoding: str) -> str:
    r"""The text with only characters that the encoding has. One that has no spelling is escaped.

    >>> print(spelt("∇W₁ = δ₂ zᵀ ⊙ σ′(u) − 10⁻¹⁵, 가", "ascii"))
    grad W_1 = delta_2 z^T * sigma'(u) - 10^-15, \uac00
    """
    pieces = []
    for before, char, after in zip(f" {text}", text, f"{text[1:]} "):
        if mark := _mark(char):  # Also where it fits, so that all the digits of a power are written alike.
            plain = "".join(_spelling(c, encoding) for c in unicodedata.normalize("NFKC", char))
            pieces.append(mark * (mark != _mark(before)) + plain + " " * _runs_on(after))
        elif _word(char) and not _fits(char, encoding):
            gap = _runs_on(after) and not after.isdigit()
            pieces.append(" " * (before.isascii() and before.isalpha()) + _word(char) + " " * gap)
        else:
            pieces.append(_spelling(char, encoding))
    return "".join(pieces)


def _spelling(char: str, encoding: str) -> str:
    if _fits(char, encoding):
        return char
    if char.isspace():
        return " "
    return SIGNS.get(char) or _word(char) or char.encode("ascii", "backslashreplace").decode()


def _word(char: str) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(char, ""))
    return WORDS.get(char) or ((greek[2].lower() if greek[1] == "SMALL" else greek[2].title()) if greek else "")


def _mark(char: str) -> str:
    return MARKS.get(unicodedata.decomposition(char).partition(" ")[0], "")


def _runs_on(char: str) -> bool:
    return (char.isalnum() or char in WORDS) and not _mark(char)


def _fits(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding, "surrogateescape")  # Such surrogates are bytes of a file's name, and the stream's affair.
    except UnicodeEncodeError:
        return False
    return True
