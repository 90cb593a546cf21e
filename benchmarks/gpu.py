"""`fit` on a CUDA card, beside PyTorch on the same card: an MLP in float32, trained by Adam.

    python benchmarks/gpu.py [--tf32]

All sides start from the same weights, shuffle in each epoch, and have the data on the card. PyTorch has its fused Adam,
and never waits for a loss. It is timed as a plain loop, and with its step recorded as a CUDA graph.

A step's time is the difference between a long training and one of a single epoch. "Start" is the rest of the short one:
for us, checking the data, tracing, and moving the weights there and back. Kernels are already compiled by then, except
in "first", which is the first call's start. Each time is the median of three.
"""

import os
import statistics
import sys
import time

import numpy as np
import torch

import nn

IS_TF32 = "--tf32" in sys.argv
INPUTS, CLASSES, SAMPLES, RATE = 784, 10, 2**16, 1e-4
CASES = [(1024, 256, 24), (1024, 4096, 64), (4096, 256, 4), (4096, 4096, 8)]  # width, batch, and further epochs


def network(width):
    return nn.MLP([INPUTS, width, width, width, CLASSES], "relu", dtype=np.float32, seed=0)


def ours(width, batch, x, d):
    model = network(width)
    options = {"loss": nn.softmax_cross_entropy, "optimizer": nn.Adam(model.parameters(), lr=RATE), "seed": 0}
    return lambda epochs: nn.fit(model, x, d, epochs=epochs, batch_size=batch, progress=False, **options).loss[0]


def theirs(width, batch, x, d, is_graph):
    layers = []
    for layer in network(width).layers:
        layers += [torch.nn.Linear(*layer.weight.shape[::-1], device="cuda"), torch.nn.ReLU(inplace=True)]
        layers[-2].load_state_dict({key: torch.tensor(value) for key, value in layer.state_dict().items()})
    model = torch.nn.Sequential(*layers[:-1])
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE, fused=True, capturable=is_graph)
    total = torch.zeros((), device="cuda")

    def step(rows):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x.index_select(0, rows)), d.index_select(0, rows))
        loss.backward()
        optimizer.step()
        total.add_(loss.detach())

    def train(epochs):
        run = step
        for epoch in range(epochs):
            for rows in torch.randperm(SAMPLES, device="cuda").split(batch):
                run = recorded(step, rows) if is_graph and run is step else run
                run(rows)
            if not epoch:
                first = total.clone()
        return first.item() * batch / SAMPLES

    return train


def recorded(step, rows):
    """A function that replays `step`. Its first call does nothing, since the warm-up has taken that step."""
    static, graph, stream = rows.clone(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(static)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph):
        step(static)

    def replay(new):
        if new is not rows:
            static.copy_(new)
            graph.replay()

    return replay


def timed(train, epochs):
    torch.cuda.synchronize()
    start = time.perf_counter()
    loss = train(epochs)
    torch.cuda.synchronize()
    return time.perf_counter() - start, loss


def main():
    torch.backends.cuda.matmul.allow_tf32 = IS_TF32
    os.environ["CUPY_TF32"] = str(int(IS_TF32))  # CuPy reads it as it loads.
    import cupy

    rng = np.random.default_rng(0)
    x = rng.normal(size=(SAMPLES, INPUTS)).astype(np.float32)
    d = (x @ rng.normal(size=(INPUTS, CLASSES))).argmax(axis=1)
    tensors, arrays = [torch.tensor(a, device="cuda") for a in (x, d)], [cupy.asarray(a) for a in (x, d)]
    sides = {
        "PyTorch": lambda *case: theirs(*case, *tensors, False),
        "PyTorch, graph": lambda *case: theirs(*case, *tensors, True),
        "fit, PyTorch": lambda *case: ours(*case, *tensors),
        "fit, CuPy": lambda *case: ours(*case, *arrays),
    }
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}, TF32: {IS_TF32}")
    for width, batch, more in CASES:
        for name, make in sides.items():
            train = make(width, batch)
            first, loss = timed(train, 1)
            runs = [(timed(train, 1)[0], timed(train, 1 + more)[0]) for _ in range(3)]
            epochs = sorted((long - short) / more for short, long in runs)
            start = statistics.median(short for short, _ in runs) - epochs[1]
            low, step, high = (1e3 * seconds * batch / SAMPLES for seconds in epochs)
            print(
                f"width {width} batch {batch:4} {name:15} {step:6.3f} ms a step ({low:.3f} to {high:.3f}), "
                f"start {start:5.2f} s, first {first - epochs[1]:5.2f} s, first epoch's loss {loss:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
