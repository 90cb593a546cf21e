"""What kind of thing an op is. The core never looks: pictures, checks and safety rules ask these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(eq=False, repr=False, kw_only=True)
class Traits:
    # ---- How the result depends on the inputs
    elementwise: bool = False  # Each element comes from the matching element of each input.
    routing: bool = False  # The rules only move g about, as those of `reshape` and `sum` do.
    selecting: bool = False  # Some elements may go unused, as in `where` and indexing.
    gating: bool = False  # Its rule gives g or 0, as that of `relu` does. So it never turns a 0 into NaN.
    moving: bool = False  # Each element is a copy of an element of an input.
    additive: bool = False  # It is a sum of its inputs, with fixed weights.
    scaling: tuple[int, ...] = ()  # It is a multiple of any one of these inputs, if the others are constant.
    kink: Callable[..., Any] | None = None  # Given the inputs, it says where the slope jumps.

    # ---- Its part in a network
    product: Literal["a b", "x Wᵀ", None] = None  # It multiplies matrices, in this form.
    activation: bool = False
    squash: Any = None  # It turns logits into probabilities: see ops/probabilities.py.
    logarithm: Any = None  # It is a logarithm: see the same file.
    loss: bool = False
    shown_as: Any = None  # For a loss on the logs of a probability: the op that pictures show in place of all of it.

    # ---- Whose it is
    written: tuple[Callable[..., Any] | None, ...] = ()  # For a user's op, its functions as they were given to us.

    # ---- How to write it
    notation: str | None = None  # Such as "‖{0}‖/{n}", with inputs by position and options by name.
    style: Literal["call", "operator", "spelt out", "silent"] = "call"  # See notation/formulas.py.
    formulas: tuple[Callable[..., Any] | None, ...] = ()  # Rules to print, if they are simpler than those that run.
    hint: str = ""  # What to tell someone who gets NaN from it.
