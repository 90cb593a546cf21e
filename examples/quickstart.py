"""Differentiate a neuron, check a network against the textbook, and train it on handwritten digits."""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import autograd_mini as ag
import nn


def main(out):
    x, w, b = ag.Tensor(1.5), ag.Tensor(0.8), ag.Tensor(0.3)
    y = ag.tanh(w * x + b)
    y.backward()
    print(f"y = tanh(wx + b) = {y:.4f},  ∂y/∂w = {w.grad:.4f},  ∂y/∂b = {b.grad:.4f}\n")
    ag.draw(y).save(out / "neuron.svg")

    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(images))
    images, train, test = images / 16, order[:1400], order[1400:]
    model, loss = nn.MLP([64, 64, 10], activation="relu", seed=0), nn.softmax_cross_entropy
    report = nn.check_backprop(model, images[:32], labels[:32], loss)
    print(report)

    nn.fit(model, images[train], labels[train], loss=loss, epochs=100, seed=0)
    accuracy = nn.accuracy(model(images[test]), labels[test])
    print(f"\nAccuracy on {len(test)} held-out digits: {accuracy:.1%}")
    ag.draw(loss(model(images[:32]), labels[:32])).save(out / "network.svg")
    return report, accuracy


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
