"""Define-by-run code, compiled with only the decorator, beside PyTorch and JAX: `python benchmarks/control.py`.

Each runs in a process of its own. All compute in float64, and must give the same numbers unless they draw at random.
"""

import itertools
import json
import subprocess
import sys

import numpy as np
from workloads import seconds

import autograd_mini as ag
import nn

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(640, 20)), RNG.integers(3, size=640)
WEIGHTS = [RNG.normal(size=(32, 20)) / 5, np.zeros(32), RNG.normal(size=(3, 32)) / 5, np.zeros(3)]
BATCH, LIMIT, RATE = 32, 0.85, 1e-4
TARGETS = [RNG.uniform(1, top, 8) for top in (2, 10, 100, 1000, 5)]  # They need different numbers of turns.


def peer(name):
    if name == "PyTorch":
        import torch

        torch.set_num_threads(1)
        return torch
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def batches():
    return [(X[i : i + BATCH], LABELS[i : i + BATCH]) for i in range(0, len(X), BATCH)]


def torch_loss(torch, params, x, labels):
    hidden = torch.addmm(params[1], x, params[0].T).tanh()
    return torch.nn.functional.cross_entropy(torch.addmm(params[3], hidden, params[2].T), labels)


def jax_loss(jax, params, x, labels):
    logs = jax.nn.log_softmax(jax.numpy.tanh(x @ params[0].T + params[1]) @ params[2].T + params[3])
    return -(logs * jax.nn.one_hot(labels, 3)).sum() / len(x)


def clipping(name):
    """An SGD step of 20-32-3 with `if norm > limit:`, which about half of the batches take."""
    if name == "ours":
        model = nn.MLP([20, 32, 3])
        model.load_state_dict(dict(zip(model.state_dict(), WEIGHTS)))
        optimizer, data = nn.SGD(model.parameters(), RATE), itertools.cycle(batches())

        @ag.jit
        def step(x, labels):
            optimizer.zero_grad()
            loss = nn.softmax_cross_entropy(model(x), labels)
            loss.backward()
            norm = np.sqrt(sum((p.grad**2).sum() for p in optimizer.params))
            if norm > LIMIT:
                for p in optimizer.params:
                    p.grad *= LIMIT / norm
            optimizer.step()
            return norm

        return lambda: step(*next(data))
    library = peer(name)
    if name == "PyTorch":
        params = [library.tensor(w, requires_grad=True) for w in WEIGHTS]
        data = itertools.cycle([tuple(map(library.tensor, batch)) for batch in batches()])

        def step():
            grads = library.autograd.grad(torch_loss(library, params, *next(data)), params)
            norm = library.stack(library._foreach_norm(grads)).norm().item()
            with library.no_grad():
                library._foreach_add_(params, grads, alpha=-RATE * min(1, LIMIT / norm))
            return norm

        return step

    def pure(params, x, labels):
        grads = library.grad(jax_loss, 1)(library, params, x, labels)
        norm = sum((g**2).sum() for g in grads) ** 0.5
        return [p - RATE * library.numpy.minimum(1, LIMIT / norm) * g for p, g in zip(params, grads)], norm

    run, params = library.jit(pure, donate_argnums=0), library.device_put(WEIGHTS)
    data = itertools.cycle(library.device_put(batches()))

    def step():
        params[:], norm = run(params, *next(data))
        return norm

    return step


def newton(name):
    """Solve x³ + x = a for eight numbers with `while`, taking the slope by autodiff."""
    library = ag if name == "ours" else peer(name)

    def residual(x, a):
        return x**3 + x - a

    def slope(x, a):
        if name == "PyTorch":
            return library.autograd.grad(residual(x := x.detach().requires_grad_(), a).sum(), x)[0]
        return library.grad(lambda x: residual(x, a).sum())(x)

    def solve(a):
        x = a**0.5
        while abs(residual(x, a)).max() > 1e-8:
            x = x - residual(x, a) / slope(x, a)
        return x

    def in_jax(a):
        def turn(x):
            return x - residual(x, a) / slope(x, a)

        return library.lax.while_loop(lambda x: abs(residual(x, a)).max() > 1e-8, turn, a**0.5)

    run = solve if name == "PyTorch" else library.jit(solve if name == "ours" else in_jax)
    convert = {"ours": np.array, "PyTorch": getattr(library, "tensor", None)}.get(name) or library.device_put
    data = itertools.cycle(list(map(convert, TARGETS)))
    return lambda: run(next(data))


def variational(name):
    """The gradient of a variational bound in five dimensions, from 50 fresh samples of `rng.randn`."""
    library, params = np if name == "ours" else peer(name), np.zeros((2, 5))

    def bound(numpy, params, noise):
        samples = noise * numpy.exp(params[1]) + params[0]
        return (samples**2 / 2 + numpy.log1p(numpy.exp(samples))).sum() / 50 - params[1].sum()

    if name == "ours":
        rng = np.random.RandomState(0)
        run = ag.jit(ag.grad(lambda params: bound(np, params, rng.randn(50, 5))))
        return lambda: run(params)
    if name == "PyTorch":
        params = library.tensor(params, requires_grad=True)
        return lambda: library.autograd.grad(bound(library, params, library.randn(50, 5, dtype=params.dtype)), params)[
            0
        ]

    def pure(params, key):
        key, mine = library.random.split(key)
        return library.grad(bound, 1)(library.numpy, params, library.random.normal(mine, (50, 5))), key

    run, state, params = library.jit(pure), [library.random.PRNGKey(0)], library.device_put(params)

    def step():
        gradient, state[0] = run(params, state[0])
        return gradient

    return step


def slicing(name):
    """The gradient of `objective(params, i)` for 20-32-3, with `X[i * B : (i + 1) * B]`."""
    turns = itertools.cycle(range(len(X) // BATCH))
    if name == "ours":

        def objective(params, i):
            x, labels = X[i * BATCH : (i + 1) * BATCH], LABELS[i * BATCH : (i + 1) * BATCH]
            return nn.softmax_cross_entropy(np.tanh(x @ params[0].T + params[1]) @ params[2].T + params[3], labels)

        run = ag.jit(ag.grad(objective))
        return lambda: run(WEIGHTS, next(turns))[0]
    library = peer(name)
    if name == "PyTorch":
        params, data = [library.tensor(w, requires_grad=True) for w in WEIGHTS], [*map(library.tensor, (X, LABELS))]

        def gradient(i):
            batch = (part[i * BATCH : (i + 1) * BATCH] for part in data)
            return library.autograd.grad(torch_loss(library, params, *batch), params)

        return lambda: gradient(next(turns))[0]

    def objective(params, i):
        batch = (library.lax.dynamic_slice_in_dim(part, i * BATCH, BATCH) for part in (X, LABELS))
        return jax_loss(library, params, *batch)

    run, params = library.jit(library.grad(objective)), library.device_put(WEIGHTS)
    return lambda: run(params, next(turns))[0]


def compiled_model(name):
    """A hand-written SGD loop for 20-32-3, around `model = ag.jit(model)`. JAX has no such thing."""
    if name == "JAX":
        return None
    x, labels = batches()[0]
    if name == "ours":
        model = ag.jit(nn.MLP([20, 32, 3]))
        model.load_state_dict(dict(zip(model.state_dict(), WEIGHTS)))
        optimizer = nn.SGD(model.parameters(), RATE)

        def step():
            optimizer.zero_grad()
            (loss := nn.softmax_cross_entropy(model(x), labels)).backward()
            optimizer.step()
            return loss.item()

        return step
    torch = peer(name)
    params, x, labels = [torch.tensor(w, requires_grad=True) for w in WEIGHTS], torch.tensor(x), torch.tensor(labels)

    def step():
        grads = torch.autograd.grad(loss := torch_loss(torch, params, x, labels), params)
        with torch.no_grad():
            torch._foreach_add_(params, grads, alpha=-RATE)
        return loss.item()

    return step


PROGRAMS = {f.__name__: f for f in (clipping, newton, variational, slicing, compiled_model)}


def measure(program, name):
    if (run := PROGRAMS[program](name)) is None:
        return None, None
    checksum = sum(float(np.abs(np.asarray(run())).sum()) for _ in range(40))
    taken = seconds(run, lambda result: getattr(result, "block_until_ready", bool)())
    return taken, None if program == "variational" else checksum


if __name__ == "__main__" and len(sys.argv) == 3:
    print(json.dumps(measure(*sys.argv[1:])))
elif __name__ == "__main__":
    print("| program | ours, µs | PyTorch, µs | JAX, µs | times as fast as PyTorch | as JAX |\n" + "|---" * 6 + "|")
    for program in PROGRAMS:
        names = ("ours", "PyTorch", "JAX")
        rounds = [
            [json.loads(subprocess.check_output([sys.executable, __file__, program, name])) for name in names]
            for _ in range(3)
        ]
        checksums = [checksum for _, checksum in rounds[0] if checksum is not None]
        if not np.allclose(checksums, checksums[:1]):
            sys.exit(f"The libraries disagree on {program}: {checksums}")
        times = [column[0][0] and min(taken for taken, _ in column) for column in zip(*rounds)]
        cells = [t and f"{t * 1e6:.1f}" for t in times] + [t and f"{t / times[0]:.1f}" for t in times[1:]]
        print(f"| {program.replace('_', ' ')} | {' | '.join(cell or '' for cell in cells)} |", flush=True)
