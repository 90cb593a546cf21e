"""Cosine similarity measures direction and ignores length. As a loss it turns a vector, and does not pull it in."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autograd_mini as ag
import nn

plt.rcParams.update({"font.size": 14, "lines.linewidth": 2.5, "figure.constrained_layout.use": True})


def main(out):
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5))
    target, angles, ends = np.array([1.0, 0.0]), np.linspace(0, np.pi, 50), {}
    for length, style in [(1, "C2-"), (10, "k:")]:
        vectors = length * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        left.plot(np.degrees(angles), nn.cosine_similarity(vectors, target), style, label=f"length {length}")
    for name, loss in [("cosine loss", nn.cosine_loss), ("squared error", nn.squared_error)]:
        path = [np.array([-1.0, 2.0])]
        for _ in range(300):
            path.append(path[-1] - 0.2 * ag.grad(loss)(path[-1], target, sample_axis=None))
        right.plot(*np.transpose(path), label=name)
        ends[name] = path[-1]
        print(f"Descent on the {name} ends at {path[-1].round(2)}")
    right.plot(*path[0], "ko", label="start")
    right.plot(*target, "k*", markersize=16, label="target")
    left.set(xlabel="angle to the target, in degrees", ylabel="cosine similarity", title="As a measure")
    right.set(aspect="equal", title="As a loss: the path of descent")
    left.legend()
    right.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(out / "cosine.png")
    return ends


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
