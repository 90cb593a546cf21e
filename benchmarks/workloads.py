"""The networks that are timed, and the clock. A step is SGD in float32, with sigmoids and a softmax cross-entropy."""

import itertools
import time

import numpy as np

RATE = 0.01
CASES = {  # sizes, batch
    "xor": ([2, 4, 2], 4),
    "moons": ([2, 16, 16, 2], 100),
    "online": ([64, 32, 10], 1),
    "digits": ([64, 64, 10], 32),
    "deep": ([32] * 11 + [10], 32),
    "odd": ([13, 37, 21, 3], 19),
    "medium": ([100, 150, 75, 7], 50),
    "broad": ([600, 300, 20], 96),
    "mnist": ([784, 256, 10], 128),
    "wide": ([1024] * 3 + [10], 512),
}
SMALL, OTHER, LARGE = list(CASES)[:5], list(CASES)[5:7], list(CASES)[7:]
SCALAR_SIZES, SCALAR_SAMPLES = [2, 16, 16, 1], 100


def stencil(library, u, steps=300):
    """A simulation: heat spreads over a grid, and a cubic term draws it off."""
    for _ in range(steps):
        around = library.roll(u, 1, 0) + library.roll(u, -1, 0) + library.roll(u, 1, 1) + library.roll(u, -1, 1)
        u = u + 0.1 * (around - 4 * u) - 0.01 * u**3
    return (u * u).sum()


def problem(sizes, batch):
    """Weights as (outputs, inputs), biases, a batch and its labels."""
    rng = np.random.default_rng(0)
    weights = [(rng.normal(size=(m, n)) / np.sqrt(n)).astype(np.float32) for n, m in itertools.pairwise(sizes)]
    biases = [np.zeros(m, np.float32) for m in sizes[1:]]
    return weights, biases, rng.normal(size=(batch, sizes[0])).astype(np.float32), rng.integers(sizes[-1], size=batch)


def finished(result):
    return getattr(result, "block_until_ready", lambda: result)()


def seconds(run, wait=lambda result: None, budget=0.25, repeats=5):
    """The time of one call: the best of several runs, each long enough to time."""
    count, best = 1, np.inf
    while repeats:
        start = time.perf_counter()
        for _ in range(count):
            result = run()
        wait(result)
        taken = time.perf_counter() - start
        if taken < budget / 10:
            count *= 4
        else:
            best, repeats = min(best, taken / count), repeats - 1
    return best
