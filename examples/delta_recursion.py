"""The δ-recursion beside the tape: unit by unit, then in matrix form.

The output δ is y − d for all three tasks, because each loss's derivative cancels that of its output:

    regression    (y − d) × 1
    binary        (y − d) / (y(1 − y)) × y(1 − y)
    multi-class   Σₖ (−dₖ / yₖ) × yₖ([k = j] − yⱼ) = yⱼ − dⱼ,  since Σₖ dₖ = 1
"""

import sys
from pathlib import Path

import numpy as np

import nn

TASKS = {"identity": nn.squared_error, "sigmoid": nn.binary_cross_entropy, "softmax": nn.cross_entropy}


def main(out):
    x, d, gaps = np.array([[0.5, -1.0]]), np.array([[1.0, 0.0]]), []

    def beside(equation, hand, tape):
        gaps.append(np.abs(hand - tape).max())
        print(f"  {equation}\n    by hand {np.ravel(hand).round(4)}\n    tape    {np.ravel(tape).round(4)}")

    for output, loss in TASKS.items():
        print(f"{output} output with {loss.__name__}")
        model = nn.MLP([2, 3, 2], "sigmoid", output, seed=1)
        hidden, top = model.trace(x)
        loss(top.z, d).backward()
        z, w2 = hidden.z.data.T, model.layers[1].weight.data  # Samples are columns, as in the textbooks.
        delta2 = top.z.data.T - d.T
        beside("Δ2 = Y − D", delta2, top.u.grad.T)
        for j in range(3):
            unit = sum(w2[k, j] * delta2[k] for k in range(2)) * z[j] * (1 - z[j])
            beside(f"δ1[{j}] = Σₖ w2[k, {j}] δ2[k] × z[{j}](1 − z[{j}])", unit, hidden.u.grad[0, j])
        delta1 = (w2.T @ delta2) * z * (1 - z)
        beside("Δ1 = (W2ᵀ Δ2) ⊙ Z1(1 − Z1)", delta1, hidden.u.grad.T)
        beside("∂E/∂W2 = Δ2 Z1ᵀ", delta2 @ z.T, model.layers[1].weight.grad)
        beside("∂E/∂W1 = Δ1 Z0ᵀ", delta1 @ x, model.layers[0].weight.grad)
    nn.draw_network(model, x, d, loss).save(out / "delta_recursion.svg")
    return max(gaps)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
