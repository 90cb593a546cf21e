"""The letters that pictures, explanations and reports use for the parts of a network."""

import re
from collections.abc import Mapping
from typing import NamedTuple

TAKEN = ("W", "w", "b", "x", "X")  # The weights, the bias and the input.


class Letters(NamedTuple):
    before: str = "u"  # A layer's value before its activation.
    after: str = "z"
    loss: str = "E"
    target: str = "d"
    output: str = "y"


class Restorer:
    """Used in a `with`, it puts the earlier letters back at the end."""

    def __init__(self, earlier: Letters) -> None:
        self._earlier = earlier

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        _chosen[0] = self._earlier

    def _ipython_display_(self) -> None:
        """A cell that ends with `set_letters` shows nothing."""


_chosen = [Letters()]


def letters() -> Letters:
    return _chosen[0]


def lettered(ours: str) -> str:
    """A formula or sentence of ours, with the chosen letters for E, d and y. It must hold no name of the user's."""
    chosen = {"E": letters().loss, "d": letters().target, "y": letters().output}
    return re.sub(r"(?<![\w'’])[Edy](?![\w'’])", lambda letter: chosen[letter[0]], ours)


def set_letters(
    *, before: str = "u", after: str = "z", loss: str = "E", target: str = "d", output: str | None = None
) -> Restorer:
    """Use your book's letters in all pictures, explanations, exercises and reports that are made from now on.

    `before` and `after` are a layer's values before and after its activation. The output is y, or ŷ if the target is
    y. With no arguments, the letters are ours again. In a `with`, they last for the block.

    >>> with set_letters(before="z", after="a", loss="C", target="y"):
    ...     print(*letters())
    z a C y ŷ
    """
    chosen = Letters(before, after, loss, target, output or ("ŷ" if "y" in (before, after, target) else "y"))
    _check(chosen._asdict())
    restorer, _chosen[0] = Restorer(letters()), chosen
    return restorer


def _check(chosen: Mapping[str, str]) -> None:
    for part, letter in chosen.items():
        if not isinstance(letter, str) or not letter.isalpha() or len(letter) > 4:
            raise ValueError(f"{part} must be a letter, or a short word such as 'net', not {letter!r}.")
        if letter in TAKEN:
            raise ValueError(f"{part} cannot be {letter}, which stands for the weights, the bias or the input.")
        if (first := next(other for other in chosen if chosen[other].lower() == letter.lower())) != part:
            raise ValueError(f"{first} and {part} would both be {letter}. Set both, as in before='z', after='a'.")
