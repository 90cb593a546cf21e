"""How time and memory grow when the work grows tenfold.

python benchmarks/growth.py
"""

import time
import tracemalloc

import numpy as np

import autograd_mini as ag
import nn


def chain(n):
    def f(x):
        y = x
        for _ in range(n):
            y = y * x + 0.25
        return y

    return ag.grad(f), (0.5,)


def indexing(n):
    return ag.grad(lambda x: sum(x[i] * x[i] for i in range(n))), (np.ones(10 * n),)


def step(batch=64, width=64, depth=3):
    model = nn.MLP([64, *[width, 64] * depth, 10], seed=0)
    optimizer = nn.Adam(model.parameters())

    def f(x, labels):
        optimizer.zero_grad()
        nn.softmax_cross_entropy(model(x), labels).backward()
        optimizer.step()

    return f, (np.random.default_rng(0).normal(size=(batch, 64)), np.zeros(batch, int))


JOBS = {
    "scalar ops": (chain, 5000),
    "reads of a big array": (indexing, 1000),
    "batch": (lambda n: step(batch=n), 200),
    "width": (lambda n: step(width=n), 200),
    "depth": (lambda n: step(depth=n), 5),
}


def timed(f, args, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        f(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def peak(f, args):
    tracemalloc.start()
    f(*args)
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def costs(make, n):
    f, args = make(n)
    compiled = ag.jit(f)
    return np.array(
        [timed(f, args, 5), peak(f, args), timed(compiled, args, 1), timed(compiled, args, 20), peak(ag.jit(f), args)]
    )


if __name__ == "__main__":
    ag.jit(np.negative)(1.0)  # Load the compiler.
    print("| ten times the | eager time | eager memory | first `jit` call | `jit` time | `jit` memory |")
    print("|---|---|---|---|---|---|")
    for label, (make, n) in JOBS.items():
        small, large = costs(make, n), costs(make, 10 * n)
        print(f"| {label}, {n:,} to {10 * n:,} | {' | '.join(f'× {x:.1f}' for x in large / small)} |", flush=True)
