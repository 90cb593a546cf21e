"""Work out the equations on a layer's card with NumPy, from the text alone, as a student would."""

import re

import numpy as np

SYMBOL = r"∇?(?:[A-Za-z]_proj_weight|[A-Za-zα-ωĝ]\u0302?[₀ₓₕₒʳᶻⁿ]?)"
TOKEN = re.compile(
    rf"(?P<call>(?:mean|var|softmax|onehot|tanh|relu|Σ₀|[Σσφ√])′?\()|(?P<root>√\d+)|(?P<slice>\[\d*:\d*\])"
    rf"|(?P<symbol>{SYMBOL})(?P<time>ₜ[₊₋]₁|ₜ)?|(?P<number>\d+)|\S"
)
SIGNS = {"⊙": "*", "−": "-", "ᵀ": ".swapaxes(-1, -2)", "²": "**2", "[": "joined(", "]": ")", ";": ", 'above',"}


def sigmoid(u):
    return 1 / (1 + np.exp(-u))


def joined(*parts):
    arrays = [part for part in parts if not isinstance(part, str)]
    arrays = [array + np.zeros_like(arrays[0]) for array in arrays]
    return np.concatenate(arrays, -2 if len(arrays) < len(parts) else -1)


def gates(*functions):
    return lambda u: joined(*(f(part) for f, part in zip(functions, np.split(u, 4, -1))))


FUNCTIONS = {
    "√": np.sqrt,
    "σ": sigmoid,
    "σ′": lambda u: sigmoid(u) * (1 - sigmoid(u)),
    "tanh": np.tanh,
    "tanh′": lambda u: 1 - np.tanh(u) ** 2,
    "relu": lambda u: np.maximum(u, 0),
    "relu′": lambda u: u > 0,
    "softmax": lambda s: np.exp(s) / np.exp(s).sum(-1, keepdims=True),
    "Σ₀": lambda x: x.sum(0),
}
FUNCTIONS["φ"] = gates(*(FUNCTIONS[f] for f in ("σ", "σ", "tanh", "σ")))
FUNCTIONS["φ′"] = gates(*(FUNCTIONS[f] for f in ("σ′", "σ′", "tanh′", "σ′")))


def worked(text, look_up, **functions):
    """The value of a formula. `look_up` gets a symbol, and −1, 0 or 1 for its time step. Words are left out."""
    code, after_value = [], False
    for token in TOKEN.finditer(text.partition("  (")[0]):
        starts_value = token[0] in "([" or any(token[kind] for kind in ("call", "symbol"))
        code += ["@"] * (after_value and starts_value)
        if token["call"]:
            code.append(f"functions[{token[0][:-1]!r}](")
        elif token["symbol"]:
            code.append(f"look_up({token['symbol']!r}, {({'ₜ₊₁': 1, 'ₜ₋₁': -1}).get(token['time'], 0)})")
        else:
            code.append(f"{token[0][1:]}**0.5" if token["root"] else SIGNS.get(token[0], token[0]))
        after_value = token[0] in ")]ᵀ²" or any(token[kind] for kind in ("symbol", "slice", "number", "root"))
    return eval(" ".join(code), {"look_up": look_up, "functions": FUNCTIONS | functions, "joined": joined})


def defined(line, look_up, **functions):
    """What an equation defines, by symbol. A line of words defines nothing."""
    if " = " not in line:
        return {}
    left, right = line.split(" = ", 1)
    symbols = re.findall(SYMBOL, left)
    return dict(zip(symbols, np.split(worked(right, look_up, **functions), len(symbols), -1)))
