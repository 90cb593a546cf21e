"""An op of your own: Lambert's W, the w for which w eʷ = x.

It is found by iteration, but its derivative is one line. That line also gives higher derivatives and compiled code.
"""

import numpy as np

import autograd_mini as ag


def solve(x):
    """W(x) for x ≥ 0, by Newton's method."""
    w = np.log1p(x)
    for _ in range(12):
        w = w - (w - x * np.exp(-w)) / (1 + w)
    return w


lambert_w = ag.primitive(solve, lambda g, w, x: g * np.exp(-w) / (1 + w), name="W", elementwise=True)


def main():
    report = ag.gradcheck(lambert_w, np.array([0.5, 1.0, 10.0]), order=2)
    print(report)
    curvature = ag.jit(ag.grad(ag.grad(lambert_w)))(np.e)
    print(f"W″(e) = {curvature:.6f}, and −3 / 8e² = {-3 / (8 * np.e**2):.6f}")
    return report, curvature


if __name__ == "__main__":
    main()
