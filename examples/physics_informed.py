"""Solve u″ = −π² sin πx with u(0) = u(1) = 0 by a network. The compiled step has a second derivative in it."""

import numpy as np

import autograd_mini as ag
import nn


def main():
    model = nn.MLP([1, 16, 1], "tanh", seed=0)
    optimizer = nn.Adam(model.parameters(), lr=0.02)

    def u(x):
        return x * (1 - x) * model(x)  # 0 at both ends, whatever the weights

    @ag.jit
    def step(x):
        curvature = ag.elementwise_grad(ag.elementwise_grad(u))(x)
        loss = nn.squared_error(curvature, -(np.pi**2) * np.sin(np.pi * x))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    points = np.linspace(0, 1, 32).reshape(-1, 1)
    for _ in range(3000):
        step(points)
        optimizer.lr *= 0.999

    x = np.linspace(0, 1, 101).reshape(-1, 1)
    error = np.abs(u(x).data - np.sin(np.pi * x)).max()
    print(f"largest distance from the solution, sin πx: {error:.1e}")
    return error


if __name__ == "__main__":
    main()
