"""Train a convolutional network on handwritten digits, and draw one pass through it."""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import autograd_mini as ag
import nn


def main(out):
    digits = load_digits()
    images, labels = digits.images[:, None] / 16, digits.target  # (samples, 1 channel, 8, 8)
    order = np.random.default_rng(0).permutation(len(images))
    train, test = order[:1400], order[1400:]

    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding="same", seed=0),  # 16 × 8 × 8
        ag.relu,
        nn.MaxPool2d(2),  # 16 × 4 × 4
        nn.Conv2d(16, 32, 3, padding="same", seed=1),  # 32 × 4 × 4
        ag.relu,
        nn.MaxPool2d(2),  # 32 × 2 × 2
        nn.Flatten(),
        nn.Linear(128, 10, seed=2),
    )
    loss, optimizer = nn.softmax_cross_entropy, nn.Adam(model.parameters(), lr=0.005)
    nn.fit(model, images[train], labels[train], loss=loss, optimizer=optimizer, epochs=30, seed=0)
    accuracy = nn.accuracy(model(images[test]), labels[test])
    print(f"Accuracy on {len(test)} held-out digits: {accuracy:.1%}")

    ag.draw(loss(model(images[:32]), labels[:32])).save(out / "digits_cnn.svg")
    return accuracy


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The picture is in {folder.resolve()}")
