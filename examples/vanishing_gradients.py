"""Each layer multiplies δ by Wᵀ and by f′, so with depth it vanishes or explodes unless the two balance."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn

plt.rcParams.update({"font.size": 14, "lines.linewidth": 2.5, "figure.constrained_layout.use": True})


def main(out):
    figure, panels = plt.subplots(1, 3, figsize=(15, 5), sharey=True)
    x, ratios = np.random.default_rng(0).normal(size=(64, 50)), {}
    for axes, activation in zip(panels, ("sigmoid", "tanh", "relu")):
        for scale in (0.5, 1, 3):
            model = nn.MLP([50] * 12 + [10], activation, seed=0)
            for layer in model.layers:
                layer.weight.data *= scale
            deltas = nn.delta_recursion(model, x, np.arange(64) % 10, nn.softmax_cross_entropy).delta
            sizes = np.linalg.norm(deltas[-1]) ** -1 * np.array([np.linalg.norm(delta) for delta in deltas])
            axes.semilogy(range(1, 13), sizes, "o-", label=f"usual weights × {scale}")
            ratios[activation, scale] = sizes[0]
            print(f"{activation}, weights × {scale}: δ in layer 1 is {sizes[0]:.1e} times that at the output")
        axes.set(title=activation, xlabel="layer (δ travels right to left)")
    panels[0].set_ylabel("‖δ‖, relative to the output's")
    panels[0].legend()
    figure.savefig(out / "vanishing_gradients.png")
    return ratios


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
