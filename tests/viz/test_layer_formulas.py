"""The equations on a layer's card, worked out from their text, give the numbers of the tape."""

import copy
import re

import numpy as np
import pytest
from blackboard import defined, worked
from numpy.testing import assert_allclose

import autograd_mini as ag
import nn
from autograd_mini.viz.reading import Reader

rng = np.random.default_rng(0)


class Board:
    """The card of the one layer behind these results, each of which gets a random gradient."""

    def __init__(self, **results):
        self.results = {name: t.named(name) for name, t in results.items()}
        error = sum((t * rng.normal(size=t.shape)).sum() for t in results.values())
        reader = Reader(error, {}, None)
        picture = reader.picture
        (card,) = [card for card in picture.cards if card.role == "fold"]
        self.forward = [line.text for line in card.forward_lines]
        self.backward = [line.text for line in card.backward_lines if "norm" not in line.text]
        self.formula = card.formula.text
        wires = [wire for wire in picture.wires if wire.target == card.number and wire.share is not None]
        self.rules = {picture.cards[w.source].name: (w.formula.text, np.asarray(w.share)) for w in wires}
        self.known = {card.name: np.asarray(card.value) for card in picture.cards}
        self.known |= {name: t.data for name, t in results.items()}
        self.known |= {f"∇{name}": reader.grads[t.node] for name, t in results.items()}

    def look_up(self, symbol, step):
        return self.known[symbol]


def shaken(layer):
    for t in layer.parameters():
        t.data = rng.normal(size=t.shape) / 2
    return layer


def tensor(name, *shape):
    return ag.Tensor(rng.normal(size=shape), name)


@pytest.mark.parametrize("padding", [None, 2])
def test_embedding(padding):
    symbols = np.array([0, 2, 2, 4, 0])
    board = Board(y=nn.Embedding(5, 3, padding)(symbols))
    rule, share = board.rules["W"]
    board.known["i"] = symbols
    expected = worked(rule, board.look_up, onehot=lambda i: np.eye(5)[i])
    expected[list(map(int, re.findall(r"but 0 in row (\d)", rule)))] = 0
    assert board.formula == "W[i]"
    assert_allclose(expected, share)


@pytest.mark.parametrize(
    ("layer", "shape", "axes", "words"),
    [
        (nn.LayerNorm(4), (2, 3, 4), (2,), "the last axis"),
        (nn.LayerNorm((3, 4), bias=False), (2, 3, 4), (1, 2), "the last 2 axes"),
        (nn.LayerNorm(4, elementwise_affine=False), (3, 4), (1,), "the last axis"),
        (nn.BatchNorm1d(3), (5, 3), (0,), "the batch"),
        (nn.BatchNorm1d(3, affine=False).eval(), (5, 3), (0,), "the running means"),
        (nn.BatchNorm1d(3, track_running_stats=False).eval(), (5, 3, 2), (0, 2), "the batch"),
        (nn.BatchNorm2d(3), (2, 3, 4, 2), (0, 2, 3), "the batch"),
        (nn.BatchNorm2d(3).eval(), (2, 3, 4, 2), (0, 2, 3), "the running means"),
    ],
)
def test_normalisation(layer, shape, axes, words):
    by_channel, known = (-1, *[1] * (len(shape) - 2)), {"ε": layer.eps}
    if "running" in words:
        layer.running_mean.data, layer.running_var.data = rng.random((2, 3))
        known["μ"] = layer.running_mean.data.reshape(by_channel)
        known["σ"] = np.sqrt(layer.running_var.data + layer.eps).reshape(by_channel)
    board = Board(y=shaken(layer)(tensor("x", *shape)))
    assert words in board.forward[-1]
    board.known |= known
    if 0 in axes:
        board.known |= {name: board.known[name].reshape(by_channel) for name in "γβ" if name in board.known}
    summed = axes if 0 in axes else tuple(range(axes[0]))
    functions = {
        "mean": lambda x: x.mean(axes, keepdims=True),
        "var": lambda x: x.var(axes, keepdims=True),
        "Σ": lambda x: x.sum(summed),
    }
    for line in [*reversed(board.forward), *board.backward]:
        board.known |= defined(line, board.look_up, **functions)
    assert_allclose(worked(board.formula, board.look_up), board.known["y"])
    assert len(board.rules) == 1 + len(layer.parameters())
    for rule, share in board.rules.values():
        assert_allclose(worked(rule, board.look_up, **functions), share, atol=1e-10)


class Run:
    """One layer in one direction. Sequences are lists, in the order in which it reads them."""

    def __init__(self, board, constants, sequences, start):
        self.board, self.constants, self.sequences = board, constants, sequences
        self.steps = {-1: start} | {t: {} for t in range(len(sequences["x"]))}
        self.go(range(len(self.steps) - 1), [line for line in board.forward if line[0] not in "yHC"], {})

    def at(self, t):
        def look_up(symbol, step):
            if symbol in self.constants:
                return self.constants[symbol]
            if symbol in self.sequences:
                return self.sequences[symbol][t]
            if t + step not in self.steps:  # Nothing comes back from beyond the end.
                return np.zeros((2, len(self.constants["Wₕ"]) if symbol in "δη" else 2))
            return self.steps[t + step][symbol]

        return look_up

    def go(self, times, lines, extra):
        for t in times:
            for line in lines:
                found = defined(line, self.at(t))
                self.steps[t] |= {name: x + (extra.get(name, 0) if t == times[0] else 0) for name, x in found.items()}

    def each(self, rule):
        return [worked(rule.removeprefix("Σₜ "), self.at(t)) for t in range(len(self.steps) - 1)]


@pytest.mark.parametrize("used", ["y", "H", "yHC"])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"num_layers": 2, "bidirectional": True}, {"num_layers": 2}])
@pytest.mark.parametrize("kind", ["tanh", "relu", "GRU", "LSTM"])
def test_recurrences(kind, options, used):
    layer = getattr(nn, kind)(3, 2, **options) if kind.isupper() else nn.RNN(3, 2, nonlinearity=kind, **options)
    ways = [1, -1] if options.get("bidirectional") else [1]
    count, parts = layer.num_layers * len(ways), "hc" if kind == "LSTM" else "h"
    starts = tuple(tensor(f"{part}₀", count, 2, 2) for part in parts)
    y, ends = shaken(layer)(tensor("x", 2, 4, 3), starts if kind == "LSTM" else starts[0])
    results = dict(zip("yHC", (y, *(ends if kind == "LSTM" else [ends]))))
    board = Board(**{name: t for name, t in results.items() if name in used})
    known, letters = board.known, {"Wₓ": "weight_ih", "Wₕ": "weight_hh", "bₓ": "bias_ih", "bₕ": "bias_hh"}

    def steps(array, way):
        return list(array.swapaxes(0, 1)[::way])

    runs, given = [], known["x"]
    for k in range(count):
        way = ways[k % len(ways)]
        suffix = f"_l{k // len(ways)}" + "_reverse" * (way < 0)
        cards = {letter: letter if count == 1 else key + suffix for letter, key in letters.items()}
        cards = {letter: name for letter, name in cards.items() if name in known}
        weights, start = {letter: known[name] for letter, name in cards.items()}, {p: known[f"{p}₀"][k] for p in parts}
        runs.append((Run(board, weights, dict.fromkeys("xs", steps(given, way)), start), way, cards))
        if way == ways[-1]:
            given = np.concatenate([np.stack(run.each("hₜ")[::w], 1) for run, w, _ in runs[-len(ways) :]], -1)
    assert_allclose(given, y.data)

    above, below = known.get("∇y", 0 * given), 0
    for k, (run, way, cards) in reversed(list(enumerate(runs))):
        run.sequences |= dict.fromkeys(("∇y", "e"), steps(np.split(above, len(ways), -1)[k % len(ways)], way))
        extra = re.findall(r"at the last step, (∇.)ₜ also gets (∇.)", " ".join(board.backward))
        run.go(range(3, -1, -1), board.backward, {symbol: known[name][k] for symbol, name in extra})
        for rule, share in map(board.rules.get, cards.values()):
            assert_allclose(sum(run.each(rule)), share, atol=1e-10)
        for rule, share in (board.rules[f"{part}₀"] for part in parts):
            assert_allclose(run.each(rule)[0], share[k], atol=1e-10)
        below = below + np.stack(run.each(board.rules["x"][0])[::way], 1)
        if way == 1:
            above, below = below, 0
    assert_allclose(above, board.rules["x"][1], atol=1e-10)


@pytest.mark.parametrize("used", ["y", "w", "yw"])
@pytest.mark.parametrize(
    ("heads", "inputs", "options", "call"),
    [
        (1, "xxx", {}, {}),
        (2, "xxx", {"dropout": 0.3}, {"is_causal": True}),
        (2, "xkk", {"bias": False, "dropout": 0.3}, {"average_attn_weights": False}),
        (2, "xkv", {"kdim": 3, "vdim": 5}, {"key_padding_mask": np.eye(2, 3, dtype=bool)}),
        (2, "xkx", {}, {}),
    ],
)
def test_attention(heads, inputs, options, call, used):
    layer = shaken(nn.MultiheadAttention(4, heads, **options))
    given = {name: tensor(name, 2, 3, options.get(f"{name}dim", 4)) for name in inputs}
    dropped = copy.deepcopy(layer).on_weights(np.ones((2, heads, 3, 3)))
    results = dict(zip("yw", layer(*map(given.get, inputs), **call)))
    board = Board(**{name: results[name] for name in used})
    hidden = call["key_padding_mask"][:, None, None] if "key_padding_mask" in call else ~np.tri(3, dtype=bool)
    known = board.known
    known |= {"D": dropped, "M": np.where(hidden, -np.inf, 0)}
    if "w" in used and known["w"].ndim == 3:
        known["∇w"] = known["∇w"][:, None]

    def in_heads(symbol, step):
        x = known[symbol]
        return x.reshape(2, 3, heads, -1).swapaxes(1, 2) if symbol in ("Q", "K", "V", "∇O") else x

    for line in [*(line for line in board.forward if line[0] not in "yw"), *board.backward]:
        by_head = re.match("[SAO]|∇[VASQK]", line)
        found = defined(line, in_heads if by_head else board.look_up, Σ=lambda x: x.sum(-1, keepdims=True))
        known |= {n: x.swapaxes(1, 2).reshape(2, 3, 4) if n in ("O", "∇Q", "∇K", "∇V") else x for n, x in found.items()}
    value = worked(board.formula, board.look_up)
    shown = known["w" if board.formula[0] != "O" else "y"]
    assert_allclose(value.mean(1) if value.ndim > shown.ndim else value, shown)
    assert {"x"} < set(board.rules)
    for rule, share in board.rules.values():
        axes = (0, 1) if "over all rows" in rule else 0
        assert_allclose(worked(rule, board.look_up, Σ=lambda x, axes=axes: x.sum(axes)), share, atol=1e-10)
