"""The cards of recurrent layers: one step forward, and δ one step back through time."""

import re
from functools import cache, partial
from typing import Any, NamedTuple

from autograd_mini.tensor.described import Description, Formulas

LETTERS = {"weight_ih": "Wₓ", "weight_hh": "Wₕ", "bias_ih": "bₓ", "bias_hh": "bₕ"}


class Cell(NamedTuple):
    forward: list[str]
    backward: list[str]  # From ∇hₜ on.
    delta: str = "δ"  # The gradient of hₜ₋₁ Wₕᵀ. That of xₜ Wₓᵀ is always δ.
    back: str = "δₜ₊₁ {Wₕ}"  # What hₜ gets from the next step.


WEIGHTED_SUM = "uₜ = {x}ₜ {Wₓ}ᵀ + hₜ₋₁ {Wₕ}ᵀ + {bₓ} + {bₕ}"
CELLS = {
    "tanh": Cell([WEIGHTED_SUM, "hₜ = tanh(uₜ)"], ["δₜ = ∇hₜ ⊙ (1 − hₜ²)"]),
    "relu": Cell([WEIGHTED_SUM, "hₜ = relu(uₜ)"], ["δₜ = ∇hₜ ⊙ relu′(uₜ)"]),
    "gru": Cell(
        [
            "[pʳ, pᶻ, pⁿ] = {x}ₜ {Wₓ}ᵀ + {bₓ}",
            "[qʳ, qᶻ, qⁿ] = hₜ₋₁ {Wₕ}ᵀ + {bₕ}",
            "[rₜ, zₜ] = σ([pʳ + qʳ, pᶻ + qᶻ])",
            "nₜ = tanh(pⁿ + rₜ ⊙ qⁿ)",
            "hₜ = (1 − zₜ) ⊙ nₜ + zₜ ⊙ hₜ₋₁",
        ],
        [
            "δⁿ = ∇hₜ ⊙ (1 − zₜ) ⊙ (1 − nₜ²)",
            "δᶻ = ∇hₜ ⊙ (hₜ₋₁ − nₜ) ⊙ zₜ ⊙ (1 − zₜ)",
            "δʳ = δⁿ ⊙ qⁿ ⊙ rₜ ⊙ (1 − rₜ)",
            "δₜ = [δʳ, δᶻ, δⁿ]",
            "ηₜ = [δʳ, δᶻ, δⁿ ⊙ rₜ]",
        ],
        "η",
        "ηₜ₊₁ {Wₕ} + ∇hₜ₊₁ ⊙ zₜ₊₁",
    ),
    "lstm": Cell(
        [
            WEIGHTED_SUM,
            "[iₜ, fₜ, gₜ, oₜ] = φ(uₜ) # φ is σ, σ, tanh, σ",
            "cₜ = fₜ ⊙ cₜ₋₁ + iₜ ⊙ gₜ",
            "hₜ = oₜ ⊙ tanh(cₜ)",
        ],
        [
            "∇cₜ = ∇hₜ ⊙ oₜ ⊙ tanh′(cₜ) + ∇cₜ₊₁ ⊙ fₜ₊₁",
            "∇oₜ = ∇hₜ ⊙ tanh(cₜ)",
            "δₜ = [∇cₜ ⊙ gₜ, ∇cₜ ⊙ cₜ₋₁, ∇cₜ ⊙ iₜ, ∇oₜ] ⊙ φ′(uₜ)",
        ],
    ),
}


def describe(result: Any, layer: Any, x: Any, hx: Any = None) -> Description:
    y, last = result
    ends, starts = (last, hx or ()) if layer.parts_of_state > 1 else ([last], [hx])
    runs, keys, loops = _layout(layer.num_layers, layer.directions)
    parameters = {letter: getattr(layer, key, None) for letter, key in keys.items()}
    write = None
    if type(layer).cell.__module__ == "nn.layers.recurrent":  # We know no formula for a cell of the user's.
        cell = CELLS[{3: "gru", 4: "lstm"}.get(layer.gates) or layer.nonlinearity]
        write = partial(_formulas, cell, runs, hasattr(layer, "bias_ih_l0"))
    inputs = {"x": x} | dict(zip(("h₀", "c₀"), starts))
    return Description(write, {"y": y} | dict(zip("hc", ends)), inputs, parameters, loops)


@cache
def _layout(layers: int, directions: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str], dict[str, Any]]:
    """Words for each run by the suffix of its keys, the parameters' keys by letter, and the weights of the loops."""
    runs = {
        f"_l{k}{direction}": ", ".join([f"layer {k + 1}"] * (layers > 1) + ["reversed"] * bool(direction))
        for k in range(layers)
        for direction in directions
    }
    if len(runs) == 1:
        return runs, {letter: f"{kind}_l0" for kind, letter in LETTERS.items()}, {"Wₕ": ("", False)}
    keys = {kind + suffix: kind + suffix for suffix in runs for kind in LETTERS}
    return runs, keys, {f"weight_hh{suffix}": (run, "reverse" in suffix) for suffix, run in runs.items()}


def _formulas(cell: Cell, runs: dict[str, str], has_bias: bool, used: set[str]) -> Formulas:
    from_above = "eₜ + " if len(runs) > 1 else "∇{y}ₜ + " * ("y" in used)
    ends = [f"# at the last step, ∇{part}ₜ also gets ∇{{{part}}}" for part in "hc" if part in used]
    forward = [line if has_bias else re.sub(r" \+ \{b.\}", "", line) for line in cell.forward]
    backward = [f"∇hₜ = {from_above}{cell.back}", *cell.backward, *ends]
    results = {"y": "hₜ # for all steps t", "h": "hₜ # at the last step", "c": "cₜ # at the last step"}
    results = {letter: line for letter, line in results.items() if letter in used}
    rules = {
        "x": "δₜ {Wₓ} # at step t",
        "h₀": cell.back.replace("ₜ₊₁", "ₜ") + " # at the first step",
        "c₀": "∇cₜ ⊙ fₜ # at the first step",
        "Wₓ": "Σₜ δₜᵀ {x}ₜ",
        "Wₕ": f"Σₜ {cell.delta}ₜᵀ hₜ₋₁",
        "bₓ": "Σₜ Σ₀(δₜ)",
        "bₕ": f"Σₜ Σ₀({cell.delta}ₜ)",
    }
    if not has_bias:
        del rules["bₓ"], rules["bₕ"]
    formulas = Formulas(results, forward, backward, rules)
    return formulas if len(runs) == 1 else _for_each_run(formulas, runs)


def _for_each_run(one: Formulas, runs: dict[str, str]) -> Formulas:
    """The equations of one layer in one direction, said of each of several."""

    def general(line: str) -> str:
        return re.sub(r"\{([Wb].)\}", r"\1", line.replace("{x}", "sₜ").replace("ₜₜ", "ₜ"))

    both_ways = "_l0_reverse" in runs
    is_stack = "_l1" in runs
    each = " and ".join(["layer"] * is_stack + ["direction"] * both_ways)
    notes = [f"# each {each} has its own weights", "# s is {x}" + ", or comes from the layer below" * is_stack]
    notes += ["# the reverse direction counts t from the end"] * both_ways
    sources = ["∇{y}"] * ("y" in one.results) + ["the layer above"] * is_stack
    above = f"# e comes back from {', or from '.join(sources)}" if sources else "# e is 0"
    rules = {letter: f"{general(one.rules[letter])} of each {each}" for letter in ("h₀", "c₀")}
    rules["x"] = "δₜ Wₓ # at step t" + " of layer 1" * is_stack + ", from both directions" * both_ways
    for suffix, run in runs.items():
        for kind, letter in LETTERS.items():
            if letter in one.rules:
                rules[kind + suffix] = f"{general(one.rules[letter])} # {run or 'forward'}"
    results = dict(one.results)
    if "y" in results:
        results["y"] += " of the top layer" * is_stack + ", both ways" * both_ways
    return Formulas(results, [*map(general, one.forward), *notes], [*map(general, one.backward), above], rules)
