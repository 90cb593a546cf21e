"""One Adam step of two convolutional networks in float32: eager, compiled, and in PyTorch. Prints a markdown table.

PyTorch has fused Adam, and the better of one and two threads. Each figure is the best of several rounds.
"""

import time

import numpy as np
import torch

import autograd_mini as ag
import nn
from nn.layers import convolution

# The shape of a batch, the channels after each convolution, the side of its kernel, and its padding.
CASES = {
    "small: 8×8, 1→8→16, 3×3, batch 32": ((32, 1, 8, 8), (8, 16), 3, 1),
    "cnn: 28×28, 1→6→16, 5×5, batch 64": ((64, 1, 28, 28), (6, 16), 5, 0),
}


def layers(home, linear, relu, shape, channels, kernel, padding, **options):
    parts, side = [], shape[-1]
    for inputs, outputs in zip((shape[1], *channels), channels):
        parts += [home.Conv2d(inputs, outputs, kernel, padding=padding, **options), relu, home.MaxPool2d(2)]
        side = (side + 2 * padding - kernel + 1) // 2
    return [*parts, home.Flatten(), linear(channels[-1] * side**2, 10, **options)]


def our_step(case):
    model = nn.Sequential(*layers(convolution, nn.Linear, ag.relu, *case, dtype=np.float32, seed=0))
    optimizer = nn.Adam(model.parameters())

    def step(x, labels):
        optimizer.zero_grad()
        nn.softmax_cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def pytorch_step(case):
    model = torch.nn.Sequential(*layers(torch.nn, torch.nn.Linear, torch.nn.ReLU(), *case))
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step(x, labels):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    return step


def microseconds(step, *data, rounds=12, calls=5):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            step(*data)
        times.append((time.perf_counter() - start) / calls)
    return 1e6 * min(times)


def main():
    print("| model | PyTorch, µs | eager, µs | speed | `jit`, µs | speed |\n|---|---|---|---|---|---|")
    for name, case in CASES.items():
        rng = np.random.default_rng(0)
        data = rng.normal(size=case[0]).astype(np.float32), rng.integers(10, size=case[0][0])
        peers = []
        for threads in (1, 2):
            torch.set_num_threads(threads)
            peers.append(microseconds(pytorch_step(case), *map(torch.tensor, data)))
        ours = [microseconds(step, *data) for step in (our_step(case), ag.jit(our_step(case)))]
        print(f"| {name} | {min(peers):,.0f} | " + " | ".join(f"{t:,.0f} | {min(peers) / t:.2f}×" for t in ours) + " |")


if __name__ == "__main__":
    main()
