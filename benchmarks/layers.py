"""An Adam step in float32 through each kind of layer, eager and compiled, beside PyTorch with its fused Adam.

    python benchmarks/layers.py

Each side runs in a process of its own, from the same weights, and must give the same loss. PyTorch's time is the
better of one and two threads.
"""

import json
import subprocess
import sys
from functools import partial

import numpy as np
from workloads import seconds

import autograd_mini as ag
import nn

# The layer, its arguments, and the shape of its input.
CASES = [
    ("Embedding", (27, 16), (8, 8)),
    ("Embedding", (5000, 64), (64, 64)),
    ("LayerNorm", (16,), (8, 4, 16)),
    ("LayerNorm", (256,), (32, 64, 256)),
    ("BatchNorm1d", (16,), (32, 16)),
    ("BatchNorm2d", (32,), (64, 32, 14, 14)),
    *((kind, *size) for kind in ("RNN", "GRU", "LSTM") for size in (((4, 16), (8, 10, 4)), ((32, 128), (32, 32, 32)))),
    ("MultiheadAttention", (16, 2), (4, 8, 16)),
    ("MultiheadAttention", (64, 4), (32, 32, 64)),
]


def step(layer, optimizer, x):
    optimizer.zero_grad()
    y = layer(x, x, x, need_weights=False) if "Attention" in type(layer).__name__ else layer(x)
    y = y[0] if isinstance(y, tuple) else y
    loss = ((y - 1) * (y - 1)).mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


def measure(case, side):
    name, args, shape = CASES[case]
    rng, ours = np.random.default_rng(0), getattr(nn, name)(*args, dtype=np.float32, seed=0)
    x = rng.integers(args[0], size=shape) if name == "Embedding" else rng.normal(size=shape).astype(np.float32)
    if side in ("eager", "jit"):
        run = partial(step, ours, nn.Adam(ours.parameters()))
        run = partial(ag.jit(run) if side == "jit" else run, x)
    else:
        import torch

        torch.set_num_threads(int(side))
        theirs = getattr(torch.nn, name)(*args, **{"batch_first": True} if len(args) > 1 and len(shape) > 2 else {})
        theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
        run = partial(step, theirs, torch.optim.Adam(theirs.parameters(), fused=True), torch.tensor(x))
    return float(run().item()), seconds(run)


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(measure(int(sys.argv[1]), sys.argv[2])))
elif __name__ == "__main__":
    print("| layer | input | PyTorch, µs | eager, times as fast | `jit`, times as fast |\n|---|---|---|---|---|")
    for case, (name, args, shape) in enumerate(CASES):
        runs = (
            subprocess.check_output([sys.executable, __file__, str(case), side]) for side in ("eager", "jit", *"12")
        )
        losses, (eager, compiled, *peer) = zip(*map(json.loads, runs))
        assert np.allclose(losses, losses[0], rtol=1e-3), losses
        layer, best = f"{name}({', '.join(map(str, args))})", min(peer)
        cells = f"`{layer}`", " × ".join(map(str, shape)), f"{best * 1e6:,.0f}"
        print(f"| {' | '.join(cells)} | {best / eager:.2f} | {best / compiled:.2f} |", flush=True)
