"""`fit` on a CUDA card, beside PyTorch on the same card: an MLP in float32, trained by Adam.

    python benchmarks/gpu.py [--tf32]

All sides start from the same weights, shuffle in each epoch, and have the data on the card. PyTorch has its fused Adam,
and reads its loss once an epoch. It is timed as a plain loop, and with its step recorded as a CUDA graph.

A step's time is that of an epoch over its steps: the median of five epochs, after a first. "Start" is the time of the
whole call beyond that of its epochs: for us, checking the data, tracing, compiling, and moving the weights both ways.
"""

import os
import sys
import time

import numpy as np
import torch

import nn

IS_TF32 = "--tf32" in sys.argv
INPUTS, CLASSES, SAMPLES, RATE, EPOCHS = 784, 10, 2**17, 1e-4, 7
CASES = [(1024, 256), (1024, 4096), (4096, 256), (4096, 4096)]  # width and batch


class Shuffler(np.random.Generator):
    """It notes when each epoch begins. `on_epoch` could too, but it makes `fit` bring the weights back."""

    def __init__(self, marks):
        super().__init__(np.random.PCG64(0))
        self.marks = marks

    def permuted(self, orders, axis):
        self.marks.append(time.perf_counter())
        return super().permuted(orders, axis=axis)


def network(width):
    return nn.MLP([INPUTS, width, width, width, CLASSES], "relu", dtype=np.float32, seed=0)


def ours(width, batch, x, d, on_epoch=None):
    model = network(width)
    options = {"loss": nn.softmax_cross_entropy, "optimizer": nn.Adam(model.parameters(), lr=RATE), "epochs": EPOCHS}
    options |= {"batch_size": batch, "on_epoch": on_epoch, "progress": False}
    return lambda marks: nn.fit(model, x, d, seed=Shuffler(marks), **options).loss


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

    def train(marks):
        run, losses = step, []
        for _ in range(EPOCHS):
            marks.append(time.perf_counter())
            total.zero_()
            for rows in torch.randperm(SAMPLES, device="cuda").split(batch):
                run = recorded(step, rows) if is_graph and run is step else run
                run(rows)
            losses.append(total.item() * batch / SAMPLES)
        return losses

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


def report(train, steps):
    torch.cuda.synchronize()
    marks, start = [], time.perf_counter()
    losses = train(marks)
    whole, epochs = time.perf_counter() - start, np.diff(marks[1:])
    assert len(marks) == EPOCHS
    low, step, high = 1e3 * np.quantile(epochs, [0, 0.5, 1]) / steps
    extra = whole - EPOCHS * np.median(epochs)
    return f"{step:6.3f} ms a step ({low:.3f} to {high:.3f}), start {extra:5.2f} s, first loss {losses[0]:.3f}"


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
        "with on_epoch": lambda *case: ours(*case, *tensors, lambda history: None),
    }
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}, TF32: {IS_TF32}")
    for width, batch in CASES:
        for name, make in sides.items():
            print(f"width {width} batch {batch:4} {name:15}", report(make(width, batch), SAMPLES // batch), flush=True)


if __name__ == "__main__":
    main()
