"""Four backward passes for one network. Three are wrong: try to say how before you run this."""

import sys
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn


def forward(weights, biases, x):
    z = ag.sigmoid(x @ weights[0].T + biases[0])
    return z, ag.sigmoid(z @ weights[1].T + biases[1])


def gradients(x, z, delta1, delta2):
    return [delta1.T @ x / len(x), delta2.T @ z / len(x)], [delta1.mean(axis=0), delta2.mean(axis=0)]


def first(weights, biases, x, d):
    z, y = forward(weights, biases, x)
    delta = (d / y - (1 - d) / (1 - y)) * y * (1 - y)
    return gradients(x, z, delta @ weights[1] * z * (1 - z), delta)


def second(weights, biases, x, d):
    z, y = forward(weights, biases, x)
    return gradients(x, z, (y - d) @ weights[1] * ag.sigmoid(z) * (1 - ag.sigmoid(z)), y - d)


def third(weights, biases, x, d):
    z, y = forward(weights, biases, x)
    weights[1] -= 0.5 * (y - d).T @ z / len(x)
    return gradients(x, z, (y - d) @ weights[1] * z * (1 - z), y - d)


def fourth(weights, biases, x, d):
    z, y = forward(weights, biases, x)
    return gradients(x, z, (y - d) @ weights[1] * z * (1 - z), y - d)


def main(out):
    model, loss = nn.MLP([2, 3, 1], "sigmoid", "sigmoid", seed=0), nn.binary_cross_entropy
    x, d, kinds = np.random.default_rng(0).normal(size=(5, 2)), [0, 1, 1, 0, 1], []
    for backprop in (first, second, third, fourth):
        report = nn.check_backprop(model, x, d, loss, backprop)
        print(f"---- {backprop.__name__}\n{report}\n")
        kinds.append([finding.kind for finding in report.findings])
    nn.draw_network(model, x[:1], d[:1], loss).save(out / "find_the_bug.svg")
    return kinds


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
