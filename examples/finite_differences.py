"""Finite differences are inexact at any ε, and cost a forward pass a weight. Backpropagation costs one sweep."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autograd_mini as ag
import nn

plt.rcParams.update({"font.size": 14, "lines.linewidth": 2.5, "figure.constrained_layout.use": True})


def problem(width):
    """A weight, the loss as a function of it, and a list that counts the forward passes."""
    model, x, passes = nn.MLP([4, width, 1], seed=0), np.random.default_rng(0).normal(size=(8, 4)), []

    def loss(_):
        passes.append(1)
        return nn.squared_error(model(x), np.sin(x[:, 0]))

    return model.layers[0].weight, loss, passes


def main(out):
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5))
    steps, widths, best = np.logspace(-13, -1, 25), np.array([1, 4, 16, 64]), {}
    w, loss, _ = problem(5)
    loss(w).backward()
    for method in ("forward", "central"):
        errors = [np.abs(ag.numerical_grad(loss, w, method=method, step=h) - w.grad).max() for h in steps]
        left.loglog(steps, errors, label=method)
        costs = []
        for weight, f, passes in map(problem, widths):
            ag.numerical_grad(f, weight, method=method)
            costs.append(len(passes))
        right.loglog(4 * widths, costs, "o-", label=method)
        best[method] = min(errors), costs[-1]
        print(f"{method}: best error {min(errors):.0e}; {costs[-1]} passes for {4 * widths[-1]} weights")
    right.loglog(4 * widths, [2] * len(widths), "o-", label="backprop (one each way)")
    left.set(xlabel="ε", ylabel="error in the gradient", title="Rounding on the left, curvature on the right")
    right.set(xlabel="weights", ylabel="passes through the network", title="The cost of one gradient")
    left.legend()
    right.legend()
    figure.savefig(out / "finite_differences.png")
    return best


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
