"""Time the checks. A diagnosis should take under 1 s for a small network, and under 10 s for 784-128-10."""

import itertools
import time
from functools import partial

import numpy as np

import autograd_mini as ag
import nn


def backprop(case, weights, biases, x, d):
    z = [x]
    for w, b in zip(weights[:-1], biases):
        z.append(np.tanh(z[-1] @ w.T + b))
    deltas = [(ag.softmax(z[-1] @ weights[-1].T + biases[-1]) - d) / (1 if case == "two mistakes" else len(x))]
    for w, below in zip(weights[:0:-1], z[:0:-1]):
        deltas.insert(0, deltas[0] @ w * (1 if "mistake" in case else 1 - below**2))
    if case == "unknown":  # The slowest case: every pair is tried, and none fits.
        deltas = [delta * np.abs(delta) for delta in deltas]
    return [delta.T @ below for delta, below in zip(deltas, z)], [delta.sum(axis=0) for delta in deltas]


def timed(label, check, *args):
    start = time.perf_counter()
    report = check(*args)
    print(f"{label:<46}{time.perf_counter() - start:7.3f} s  {[f.kind for f in report.findings] or 'right'}")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    networks = [([4, 5, 5, 3], 7), ([784, 128, 10], 64), ([784, 128, 10], 1000)]
    for (sizes, n), case in itertools.product(networks, ["right", "one mistake", "two mistakes", "unknown"]):
        batch = rng.normal(size=(n, sizes[0])), rng.integers(sizes[-1], size=n), nn.softmax_cross_entropy
        timed(
            f"{sizes}, {n} samples, {case}",
            partial(nn.check_backprop, seconds=0),
            nn.MLP(sizes, seed=0),
            *batch,
            partial(backprop, case),
        )
    timed("gradcheck, a million elements", ag.gradcheck, np.tanh, rng.normal(size=(1000, 1000)))
