"""The card of multi-head attention: back through V, the softmax and Q Kᵀ."""

from functools import partial
from typing import Any, NamedTuple

from autograd_mini.tensor.described import Description, Formulas

OWN_WEIGHTS = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class Call(NamedTuple):
    width: int
    heads: int
    is_packed: bool
    has_bias: bool
    has_output_bias: bool
    is_masked: bool
    drops: bool
    averages: bool


def describe(
    result: Any,
    layer: Any,
    query: Any,
    key: Any,
    value: Any,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> Description:
    parameters = {"W": layer.in_proj_weight} if layer.is_packed else {key: getattr(layer, key) for key in OWN_WEIGHTS}
    parameters |= {"b": layer.in_proj_bias, "Wₒ": layer.out_proj.weight, "bₒ": layer.out_proj.bias}
    call = Call(
        layer.embed_dim,
        layer.num_heads,
        layer.is_packed,
        parameters["b"] is not None,
        parameters["bₒ"] is not None,
        is_causal or attn_mask is not None or key_padding_mask is not None,
        layer.on_weights.training and layer.on_weights.p > 0,
        average_attn_weights,
    )
    # An array that is given three times has one name.
    inputs = {"x": query, "k": key, "v": value}
    letters = ["x", "x" if key is query else "k"]
    letters.append("x" if value is query else letters[1] if value is key else "v")
    write = partial(_formulas, call, letters)
    return Description(write, dict(zip("yw", result)), {letter: inputs[letter] for letter in letters}, parameters)


def _formulas(call: Call, inputs: list[str], used: set[str]) -> Formulas:
    n, has_y = call.width, "y" in used
    thirds = [f"[:{n}]", f"[{n}:{2 * n}]", f"[{2 * n}:]"]
    weights = [f"{{W}}{third}" for third in thirds] if call.is_packed else [f"{{{key}}}" for key in OWN_WEIGHTS]
    parts = list(zip("QKV" if has_y else "QK", inputs, weights, thirds))  # The attention weights need no V.
    scale, kept = f"/√{n // call.heads}", "(A ⊙ D)" if call.drops else "A"

    is_one_product = call.is_packed and has_y and len(set(inputs)) == 1
    forward = [f"{P} = {{{x}}} {W}ᵀ" + f" + {{b}}{third}" * call.has_bias for P, x, W, third in parts]
    if is_one_product:
        forward = ["[Q, K, V] = {x} {W}ᵀ" + " + {b}" * call.has_bias]
    forward.append(f"S = Q Kᵀ{scale}" + " + M # M is the mask" * call.is_masked)
    forward.append("A = softmax(S)" + " # D is dropout's mask" * call.drops)
    forward += [f"O = {kept} V"] * has_y
    forward += [f"# each of {call.heads} heads has its own part of Q, K{', V' * has_y}"] * (call.heads > 1)
    results = {
        "y": "O {Wₒ}ᵀ" + " + {bₒ}" * call.has_output_bias,
        "w": kept + " # averaged over the heads" * (call.averages and call.heads > 1),
    }

    shares = ["∇O Vᵀ"] * has_y + ["∇{w}" + f"/{call.heads}" * (call.heads > 1)] * ("w" in used)
    note = ""
    if "w" in used and not call.averages:  # Then w is the very tensor that V is multiplied by.
        shares, note = ["∇{w}"], " # which includes ∇O Vᵀ" * has_y
    arriving = " + ".join(shares)
    backward = ["∇O = ∇{y} {Wₒ}", f"∇V = {kept}ᵀ ∇O"] * has_y
    backward += [
        f"∇A = ({arriving}) ⊙ D{note}" if call.drops else f"∇A = {arriving}{note}",
        "∇S = A ⊙ (∇A − Σ(∇A ⊙ A)) # Σ along each row",
        f"∇Q = ∇S K{scale}",
        f"∇K = ∇Sᵀ Q{scale}",
    ]

    all_three = f"[∇Q, ∇K, {'∇V' if has_y else 0}]"
    rules = {x: " + ".join(f"∇{P} {W}" for P, given, W, _ in parts if given == x) for x in inputs}
    products = [f"∇{P}ᵀ {{{x}}}" for P, x, _, _ in parts]
    if is_one_product:
        rules |= {"x": all_three + " {W}", "W": f"Σ({all_three}ᵀ {{x}})"}
    elif call.is_packed:
        rules["W"] = f"Σ([{'; '.join(products + ['0'] * (not has_y))}])"
    else:
        rules |= {key: f"Σ({product})" for key, product in zip(OWN_WEIGHTS, products)}
    rules |= {"b": f"Σ({all_three})"} | ({"Wₒ": "Σ(∇{y}ᵀ O)", "bₒ": "Σ(∇{y})"} if has_y else {})
    rules |= {
        letter: rule + (" # over all rows" if letter in ("b", "bₒ") else " # over the samples")
        for letter, rule in rules.items()
        if letter not in inputs
    }
    return Formulas({letter: results[letter] for letter in used}, forward, backward, rules)
