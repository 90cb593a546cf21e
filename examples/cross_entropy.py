"""Cross-entropy learns faster than squared error, and small batches faster, by the epoch, than large ones.

The set-up is that of chapter 3 of Phil Kim's MATLAB Deep Learning: a 3-4-1 logistic network without biases.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn

plt.rcParams.update({"font.size": 14, "lines.linewidth": 2.5, "figure.constrained_layout.use": True})

X, D = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1.0]]), np.array([[0], [0], [1], [1.0]])


def learn(loss, batch_size, seed=0):
    """The mean of (d − y)² after each epoch."""
    model, rng, errors = nn.MLP([3, 4, 1], "sigmoid", "sigmoid", bias=False), np.random.default_rng(seed), []
    for w in model.parameters():
        w.data = rng.uniform(-1, 1, w.shape)
    optimizer = nn.SGD(model.parameters(), 0.9)
    for _ in range(1000):
        for i in range(0, 4, batch_size):
            optimizer.zero_grad()
            loss(model(X[i : i + batch_size]), D[i : i + batch_size]).backward()
            optimizer.step()
        errors.append(np.mean((D - model(X).data) ** 2))
    return errors


def main(out):
    figure, (curves, losses, batches) = plt.subplots(1, 3, figsize=(15, 5))
    y, final = np.linspace(0.01, 1, 100)[:, None], {}
    for name, loss in [("squared error", nn.squared_error), ("cross-entropy", nn.binary_cross_entropy)]:
        curves.plot(y, loss(y, np.ones_like(y), reduction="none"), label=name)
        losses.semilogy(errors := learn(loss, 1), label=name)
        final[name] = errors[-1]
    for name, size, colour in [("online", 1, "C1"), ("mini-batch", 2, "C2"), ("full batch", 4, "C4")]:
        batches.semilogy(errors := learn(nn.binary_cross_entropy, size), colour, label=name)
        final[name] = errors[-1]
    curves.set(xlabel="output y", ylabel="loss", title="The loss when the target is 1")
    losses.set(xlabel="epoch", ylabel="mean (d − y)²", title="One update a sample")
    batches.set(xlabel="epoch", ylabel="mean (d − y)²", title="Cross-entropy, by batch size")
    for axes in figure.axes:
        axes.legend()
    figure.savefig(out / "cross_entropy.png")
    print(*(f"{name}: final error {error:.1e}" for name, error in final.items()), sep="\n")
    return final


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
