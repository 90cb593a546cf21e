"""Where the time of an eager step goes: `python benchmarks/phases.py`."""

import gc
import time

import numpy as np
import scalars
import steps
from compare import number, table
from workloads import CASES, problem

import autograd_mini as ag
import nn


def medians(step, repeats):
    """The median time between the yields of a step."""
    times = [np.diff([time.perf_counter() for _ in step()]) for _ in range(repeats)]
    return np.median(times, axis=0)


def array_phases(case, repeats):
    weights, biases, x, labels = problem(*CASES[case])
    model, optimizer = steps.our_model(weights, biases)

    def step():
        yield
        y = model(x)
        yield
        loss = nn.softmax_cross_entropy(y, labels)
        yield
        loss.backward()
        yield
        optimizer.step()
        optimizer.zero_grad()
        yield

    return [case, *map(number, 1e6 * medians(step, repeats))]


def scalar_phases(collecting):
    layers, _, x = scalars.network(ag.Tensor)

    def step():
        yield
        loss = scalars.loss_of(layers, x.tolist(), ag.Tensor.relu)
        yield
        loss.backward()
        yield

    gc.enable() if collecting else gc.disable()
    return ["on" if collecting else "off", *map(number, 1e3 * medians(step, 11))]


if __name__ == "__main__":
    rows = [array_phases(case, repeats) for case, repeats in (("xor", 5000), ("deep", 2000), ("mnist", 500))]
    table(["µs", "forward", "loss", "backward", "update"], rows)
    table(["scalar network, ms, garbage collector", "forward", "backward"], [scalar_phases(on) for on in (True, False)])
