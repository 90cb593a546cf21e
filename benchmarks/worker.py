"""One measurement of one library, in a process of its own. Prints JSON."""

import importlib
import json
import sys
import time
import tracemalloc
import warnings

import numpy as np
import scalars
import steps
from workloads import CASES, LARGE, finished, problem, seconds, stencil


def step_times(name, *cases):
    """For each case: the loss after three steps, and the time of one."""
    contender, results = steps.CONTENDERS[name], {}
    for case in cases:
        weights, biases, x, labels = given = problem(*CASES[case])
        if contender in steps.LOOPING:
            # One batch an epoch, so that shuffling cannot change the numbers.
            once = contender(*given, steps=1)
            loss = [np.ravel(once())[0] for _ in range(4)][-1]
            count = {"mnist": 200, "broad": 200, "wide": 20}.get(case, 5000)
            run = contender(weights, biases, x, labels, steps=count)
        else:
            run, count = contender(*given), 1
            loss = [run() for _ in range(4)][-1]
        finished(run())
        taken = seconds(run, finished, budget=1 if case in LARGE else 0.25)
        results[case] = {"loss": None if loss is None else float(loss.item()), "seconds": taken / count}
    return results


def first_call(name, case):
    run = steps.CONTENDERS[name](*problem(*CASES[case]))
    start = time.perf_counter()
    finished(run())
    return time.perf_counter() - start


def scalar_time(name):
    run = scalars.CONTENDERS[name]()
    start = time.perf_counter()
    numbers = [float(x) for x in run()]
    return {"first": time.perf_counter() - start, "numbers": numbers, "seconds": seconds(run, budget=3, repeats=3)}


def import_time(modules):
    import subprocess

    script = f"import time; start = time.perf_counter(); import {modules}; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(7))


def peak_memory(name):
    """MiB at the peak, after 1,000 and after 10,000 steps."""
    import resource

    run, peaks = steps.CONTENDERS[name](*problem(*CASES["mnist"])), []
    for count in (1000, 9000):
        for _ in range(count):
            run()
        peaks.append(
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        )
    return peaks


def stencil_memory(name):
    """MiB at the peak of the gradient of a long simulation."""
    package = importlib.import_module(name)
    library = np if name == "autograd_mini" else importlib.import_module("autograd.numpy")
    start = np.random.default_rng(0).normal(size=(128, 128))
    tracemalloc.start()
    package.grad(lambda u: stencil(library, u))(start)
    return tracemalloc.get_traced_memory()[1] / 2**20


def digits(name):
    """100 epochs of a 64-64-10 network with Adam, in batches of 32. Our time includes compiling."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    import nn

    images, labels = load_digits(return_X_y=True)
    x, held_out, d, answers = train_test_split(images / 16, labels, random_state=0)
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    if name == "scikit-learn":
        model = MLPClassifier((64,), alpha=0, batch_size=32, max_iter=100, n_iter_no_change=100, random_state=0).fit(
            x, d
        )
        return {"seconds": time.perf_counter() - start, "accuracy": model.score(held_out, answers)}
    model = nn.MLP([64, 64, 10], "relu", seed=0)
    nn.fit(model, x, d, loss=nn.softmax_cross_entropy, epochs=100, seed=0, progress=False)
    return {"seconds": time.perf_counter() - start, "accuracy": nn.accuracy(model(held_out), answers)}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
