"""What a picture shows: cards and the wires between them. It holds numbers and text, and no tensor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core import Value
from ..notation.lettering import Letters, letters
from ..notation.printing import Formula

# An array, or None where the kind of card or of picture says so. A type checker cannot follow that.
type Numbers = Value | Any


@dataclass(eq=False)
class Card:
    """A leaf, a result, or a fold, which shows its last result."""

    number: int
    role: str  # "input", "parameter", "result" or "fold"
    name: str
    value: Numbers  # None on the card for inputs that have no card of their own.
    gradient_name: str = ""
    gradient: Numbers = None
    formula: Formula | None = None
    worked: Formula | None = None  # The formula with its numbers put in.
    path: tuple[str, ...] = ()
    title: str = ""  # What a fold stands for,
    contents: str = ""  # what is in it,
    hidden_gradients: list[tuple[str, float]] = field(default_factory=list)  # and their norms for its parameters.
    logits: str = ""  # The logits that it was computed from, if the probability had saturated.
    marks: list[str] = field(default_factory=list)  # Trouble that starts here in the forward pass...
    backward_marks: list[str] = field(default_factory=list)  # ...and in the backward pass.
    uses: list[Wire] = field(default_factory=list, repr=False)  # In the order of the backward pass.
    exits: list[tuple[str, Value]] = field(default_factory=list)  # A fold's other results that later cards use.
    # A layer's own equations: those that define the letters of its formula, and those that its rules share.
    forward_lines: list[Formula] = field(default_factory=list)
    backward_lines: list[Formula] = field(default_factory=list)

    @property
    def times_used(self) -> int:
        """How often the tape uses this tensor. A fold may use it many times along one wire."""
        return sum(wire.count for wire in self.uses)


@dataclass(eq=False)
class Wire:
    """The use of card `source` by card `target`. The value goes along it, and a share of the gradient comes back."""

    number: int
    source: int
    target: int
    share: Numbers = None  # None if no gradient comes back, or if it goes to something that a fold hides.
    local: float | None = None  # ∂target/∂source, between scalars.
    formula: Formula | None = None  # Of `local` if there is one, and else of `share`.
    side: str = ""  # Which use of the source it is, where ∂target/∂source alone could mean several things.
    carries: bool = False  # Whether any gradient comes back.
    blocked: bool = False  # Whether a gradient becomes 0 here.
    spread: bool = False  # Whether the formula is one number, which each element of the share has.
    count: int = 0  # How many uses of the source it stands for. 0 if it takes something that the source hides.
    by_result: bool = True  # Whether all of the share comes through the result that the target shows.
    through: tuple[str, ...] = ()  # If not, the results of the fold that it comes through, if they are few.


@dataclass
class Picture:
    """Cards are in the order of the forward pass, and wires in that of the backward pass."""

    cards: list[Card]
    wires: list[Wire]
    objective: str | None  # What the gradients are of, or None if they are not shown.
    folded: str = ""
    letters: Letters = field(default_factory=letters)  # As they were when the cards were named.

    @property
    def is_scalar(self) -> bool:
        return not any(np.ndim(card.value) for card in self.cards)
