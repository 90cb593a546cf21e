"""One measurement of one of the five models, in a process of its own. Reads and prints JSON."""

import importlib
import json
import sys
import time
import tracemalloc

import models_ours
import numpy as np
from models_shapes import flops
from workloads import finished, seconds

STEPS_CHECKED, EPOCHS = 4, 12
PEERS = {"PyTorch": "models_torch", "JAX": "models_jax"}


def timed(run):
    """The time of the first call, the losses of the first few, and the time of a later one."""
    start = time.perf_counter()
    losses = [finished(run())]
    first = time.perf_counter() - start
    losses += [run() for _ in range(STEPS_CHECKED - 1)]
    return {"first": first, "losses": [loss.item() for loss in losses], "seconds": seconds(run, finished, budget=0.5)}


def step(contender, name, shapes):
    """A result for each of the contender's settings."""
    if contender == "fit":
        once = models_ours.fit(name, shapes)  # One batch an epoch, so that shuffling cannot change the numbers.
        losses = [once() for _ in range(STEPS_CHECKED)]
        batches, ends = max(20, round(2e9 / flops(name, shapes))), []
        models_ours.fit(name, shapes, batches, EPOCHS, lambda history: ends.append(time.perf_counter()))()
        return [{"losses": losses, "seconds": np.diff(ends).min() / batches}]
    if contender not in PEERS:
        return [timed(getattr(models_ours, contender)(name, shapes))]
    peer, weights = importlib.import_module(PEERS[contender]), models_ours.model_of(name, shapes).state_dict()
    return [timed(peer.stepper(name, shapes, weights, **each)) | {"variant": each} for each in peer.variants(name)]


def cost(name, shapes):
    """The time of a compiled step, and the bytes of arrays at the peak of compiling and running it."""
    models_ours.ag.jit(np.negative)(1.0)  # Load the compiler.
    tracemalloc.start()
    run = models_ours.jit(name, shapes)
    for _ in range(STEPS_CHECKED):
        run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(run, budget=0.5), peak


def blas_rate():
    """The most flops a second that NumPy's BLAS reaches on one core, in float32."""
    from threadpoolctl import threadpool_limits

    def rate(n):
        a, b, out = np.ones((3, n, n), np.float32)
        return 2 * n**3 / seconds(lambda: np.dot(a, b, out))

    with threadpool_limits(1):
        return max(map(rate, (96, 384, 768, 1536)))


if __name__ == "__main__":
    job, *args = json.loads(sys.argv[1])
    print(json.dumps(globals()[job](*args)))
