"""Time pictures from a finished tape to a saved file: `python benchmarks/drawing.py`."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn


def neuron():
    return ag.tanh(ag.Tensor(0.8, "w") * ag.Tensor(1.5, "x") + ag.Tensor(0.3, "b"))


def network(sizes):
    rng = np.random.default_rng(1)
    model = nn.MLP(sizes, activation="sigmoid", seed=0)
    return model, rng.random((32, sizes[0])), rng.integers(sizes[-1], size=32), nn.softmax_cross_entropy


def loss_of(model, x, d, loss):
    return loss(model(x), d)


def chain(ops):
    w, h = ag.Tensor(1.1, "w"), ag.Tensor(0.5, "x")
    for _ in range(ops // 2):
        h = ag.tanh(w * h)
    return h


def tangle(ops):
    """A graph in which nothing repeats."""
    rng = np.random.default_rng(0)
    tensors = [ag.Tensor(x) for x in rng.normal(size=100)]
    for kind, back in zip(rng.integers(3, size=ops), rng.integers(1, 100, size=ops)):
        a, b = tensors[-1], tensors[-back]
        tensors.append(a + b if kind == 0 else a * b if kind == 1 else ag.tanh(a))
    return tensors[-1]


def refuse(t):
    try:
        ag.draw(t, max_cards=None)
    except ValueError:
        return
    raise AssertionError("it was not refused")


def main(folder):
    def svg(t):
        ag.draw(t).save(folder / "graph.svg")

    def page(t):
        ag.explain(t).save(folder / "steps.html")

    def diagram(arguments):
        nn.draw_network(*arguments).save(folder / "network.svg")

    cases = [
        ("a neuron, SVG", neuron, svg, 0.3),
        ("a neuron, PNG", neuron, lambda t: ag.draw(t).save(folder / "graph.png"), 0.3),
        ("a neuron, page", neuron, page, 0.3),
        ("784-128-10 on 32 samples", lambda: loss_of(*network([784, 128, 10])), svg, 0.3),
        ("30 layers of 64", lambda: loss_of(*network([64] * 31)), svg, 3),
        ("30 layers of 64, draw_network", lambda: network([64] * 31), diagram, 3),
        ("a chain of 50,000 ops", lambda: chain(50_000), svg, 3),
        ("a tangle of 50,000 ops", lambda: tangle(50_000), svg, 3),
        ("refusing 50,000 ops unfolded", lambda: chain(50_000), refuse, None),
        ("a chain of 1,000,000 ops", lambda: chain(1_000_000), svg, None),
    ]
    print(f"{'picture':32}{'median of 3':>12}{'target':>9}")
    for name, build, action, target in cases:
        subject, seconds = build(), []
        for _ in range(3):
            start = time.perf_counter()
            action(subject)
            seconds.append(time.perf_counter() - start)
        median = statistics.median(seconds)
        verdict = f"{target:7} s{'  missed' * (median > target)}" if target else ""
        print(f"{name:32}{median:10.2f} s{verdict}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
