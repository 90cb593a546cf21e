"""The penalty ½ λ Σ w² keeps the weights small, so the network follows the curve and not the noise."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import nn

plt.rcParams.update({"font.size": 14, "lines.linewidth": 2.5, "figure.constrained_layout.use": True})


def main(out):
    x, grid, results = np.linspace(-3, 3, 20)[:, None], np.linspace(-3, 3, 200)[:, None], {}
    d = np.sin(x) + np.random.default_rng(0).normal(0, 0.3, x.shape)
    figure, axes = plt.subplots(figsize=(9, 5))
    axes.plot(x, d, "ko", label="noisy samples")
    axes.plot(grid, np.sin(grid), ":", color="grey", label="truth")
    for l2 in (0, 0.002):
        model = nn.MLP([1, 30, 30, 1], seed=0)
        adam = nn.Adam(model.parameters(), 0.01)
        nn.fit(model, x, d, loss=nn.squared_error, optimizer=adam, epochs=3000, l2=l2, seed=0)
        size, error = 2 * nn.l2_penalty(model, 1).item(), nn.squared_error(model(grid), np.sin(grid)).item()
        print(f"λ = {l2}: Σw² = {size:.1f}, error against the truth {error:.4f}")
        axes.plot(grid, model(grid).data, label=f"λ = {l2}, Σw² = {size:.0f}")
        results[l2] = size, error
    axes.set(xlabel="x", ylabel="y", title="Smaller weights, less overfitting")
    axes.legend()
    figure.savefig(out / "l2_regularisation.png")
    return results


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
