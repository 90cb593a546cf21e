"""Every public feature beside its nearest peer, on a small and a large input.

    python benchmarks/features.py [word ...]

Each pair runs in a process of its own, one after the other, and must give the same numbers.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import seconds, stencil

import autograd_mini as ag
import nn

FEATURES = {}
RNG = np.random.default_rng(0)


def feature(label, peer, *sizes):
    """Register `make(size, ours)`, which returns a function to time. Its result is compared unless it is None."""

    def register(make):
        FEATURES.update({f"{label}, {size}": (make, size, peer) for size in sizes})
        return make

    return register


def network(size, activation="relu", dtype=np.float32):
    widths, batch = size.split(" × ")
    sizes = [int(n) for n in widths.split("-")]
    x, labels = RNG.normal(size=(int(batch), sizes[0])).astype(dtype), RNG.integers(sizes[-1], size=int(batch))
    return nn.MLP(sizes, activation, dtype=dtype, seed=0), x, labels


def in_torch(model, dropout=0):
    import torch

    layers = []
    for layer in model.layers:
        linear = torch.nn.Linear(*layer.weight.shape[::-1], dtype=getattr(torch, layer.weight.dtype.name))
        linear.load_state_dict({key: torch.tensor(value) for key, value in layer.state_dict().items()})
        layers += [linear, {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[model.activation]()]
    return torch.nn.Sequential(*[torch.nn.Dropout(dropout)] * bool(dropout), *layers[:-1])


def in_jax(model):
    import jax

    jax.config.update("jax_enable_x64", model.layers[0].weight.dtype == np.float64)

    def forward(params, x):
        for w, b in params[:-1]:
            x = getattr(jax.nn, model.activation)(x @ w + b)
        return x @ params[-1][0] + params[-1][1]

    return jax, forward, jax.device_put([(layer.weight.data.T.copy(), layer.bias.data) for layer in model.layers])


NETS = ("20-50-5 × 1", "30-70-70-7 × 45", "500-400-400-10 × 200")


@feature("inference, eager", "PyTorch", *NETS)
def inference(size, ours):
    model, x, _ = network(size)
    if ours:
        return ag.no_grad()(lambda: model(x).data)
    import torch

    twin, x = in_torch(model), torch.tensor(x)
    return torch.inference_mode()(lambda: twin(x))


@feature("inference, `jit`", "`jax.jit`", *NETS)
def compiled_inference(size, ours, is_recorded=False):
    model, x, _ = network(size)
    if ours:
        run = ag.jit(model if is_recorded else ag.no_grad()(lambda x: model(x)))
        return lambda: run(x).data
    jax, forward, params = in_jax(model)
    run, x = jax.jit(forward), jax.device_put(x)
    return lambda: run(params, x)


@feature("inference, `jit`, recorded on the tape", "`jax.jit`", *NETS)
def recorded_inference(size, ours):
    return compiled_inference(size, ours, is_recorded=True)


def training_step(model, x, labels, loss, optimizer):
    def step(x=x, labels=labels):
        optimizer.zero_grad()
        error = loss(model(x), labels)
        error.backward()
        optimizer.step()
        return error.detach()

    return step


def adam(size, ours, dropout=0, **options):
    model, x, labels = network(size, **options)
    if ours:
        model = nn.Sequential(nn.Dropout(dropout), model) if dropout else model
        step = training_step(model, x, labels, nn.softmax_cross_entropy, nn.Adam(model.parameters()))
    else:
        import torch

        twin = in_torch(model, dropout)
        optimizer = torch.optim.Adam(twin.parameters(), fused=True)
        step = training_step(twin, torch.tensor(x), torch.tensor(labels), torch.nn.functional.cross_entropy, optimizer)
    return (lambda: (step(), None)[1]) if dropout else step


feature("Adam step, eager", "PyTorch, fused", *NETS[1:])(adam)
feature("Adam step with dropout, eager", "PyTorch, fused", *NETS[1:])(lambda size, ours: adam(size, ours, 0.2))


@feature("Adam step, tanh, float64, `jit`", "`jax.jit`", *NETS)
def compiled_adam(size, ours):
    model, x, labels = network(size, "tanh", np.float64)
    if ours:
        return ag.jit(training_step(model, x, labels, nn.softmax_cross_entropy, nn.Adam(model.parameters())))
    jax, forward, params = in_jax(model)

    def step(state, x, labels):
        def loss(params):
            logs = jax.nn.log_softmax(forward(params, x))
            return -(logs * jax.nn.one_hot(labels, logs.shape[1])).sum() / len(x)

        params, m, v, t = state
        value, grads = jax.value_and_grad(loss)(params)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
        params = jax.tree.map(
            lambda p, m, v: p - 1e-3 / (1 - 0.9**t) * m / ((v / (1 - 0.999**t)) ** 0.5 + 1e-8), params, m, v
        )
        return (params, m, v, t + 1), value

    state = [(params, *(jax.tree.map(jax.numpy.zeros_like, params) for _ in range(2)), jax.numpy.ones(()))]
    run, data = jax.jit(step, donate_argnums=0), jax.device_put((x, labels))

    def call():
        state[0], value = run(state[0], *data)
        return value

    return call


def differentiated(ours, f, *arrays):
    """`f(library, *tensors).backward()`, and the first gradient."""
    if ours:
        library, tensors = ag, [ag.Tensor(a) for a in arrays]
    else:
        import torch as library

        tensors = [library.tensor(a, requires_grad=True) for a in arrays]

    def run():
        for t in tensors:
            t.grad = None
        f(library, *tensors).backward()
        return tensors[0].grad

    return run


def compiled_gradient(ours, f, *arrays):
    if ours:
        run = ag.jit(ag.grad(lambda *xs: f(ag, *xs)))
    else:
        import jax

        jax.config.update("jax_enable_x64", True)
        run, arrays = jax.jit(jax.grad(lambda *xs: f(jax.numpy, *xs))), jax.device_put(arrays)
    return lambda: run(*arrays)


def embedding(size):
    rows, width, count = map(int, size.replace(" of ", " × ").split(" × ")[1:] + size.split()[:1])
    index = RNG.integers(rows, size=count)
    return lambda library, table: (table[index] ** 2).sum(), RNG.normal(size=(rows, width))


def recurrence(size):
    steps, width = (int(word) for word in size.split() if word.isdigit())

    def loss(library, w, xs):
        h = xs[0]
        for t in range(1, steps):
            h = library.tanh(h @ w + xs[t])
        return (h * h).sum()

    return loss, RNG.normal(size=(width, width)) / width**0.5, RNG.normal(size=(steps, 8, width))


for kind, peer, gradient in (("eager", "PyTorch", differentiated), ("`jit`", "`jax.jit`", compiled_gradient)):
    for label, make, sizes in (
        ("embedding gradient", embedding, ("96 of 27 × 10", "4096 of 5000 × 64")),
        ("recurrent loop", recurrence, ("20 steps of 16", "200 steps of 96")),
    ):
        feature(f"{label}, {kind}", peer, *sizes)(lambda size, ours, g=gradient, make=make: g(ours, *make(size)))


@feature("indexing in a loop", "PyTorch", 100, 5000)
def indexing(n, ours):
    return differentiated(ours, lambda library, x: sum(x[i] * x[i - 1] for i in range(n)), RNG.normal(size=n))


@feature("300 stencil steps, `backward`", "PyTorch", "24 × 24", "128 × 128")
def simulation(size, ours, by_grad=False):
    start = RNG.normal(size=[int(n) for n in size.split(" × ")])
    if ours and by_grad:
        return lambda: ag.grad(lambda u: stencil(np, u))(start)
    return differentiated(ours, lambda library, u: stencil(library, u), start)


feature("300 stencil steps, `grad`", "PyTorch", "24 × 24", "128 × 128")(lambda size, ours: simulation(size, ours, True))


def rosenbrock(x):
    return 100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2


def second_order(name, f):
    def make(n, ours):
        x = RNG.normal(size=n)
        if ours:
            return lambda: getattr(ag, name)(f)(x)
        import torch

        return lambda: getattr(torch.autograd.functional, name)(f, torch.tensor(x))

    return make


feature("`jacobian`", "PyTorch", 5, 300)(second_order("jacobian", rosenbrock))
feature("`hessian`", "PyTorch", 5, 300)(second_order("hessian", lambda x: rosenbrock(x).sum()))


@feature("`gradcheck`", "PyTorch", 10, 1000)
def gradcheck(n, ours):
    x = RNG.normal(size=n) / 4
    if ours:
        return lambda: ag.gradcheck(lambda x: rosenbrock(x).sum(), x).ok
    import torch

    x = torch.tensor(x, requires_grad=True)  # On a large input, both check along random directions.
    return lambda: torch.autograd.gradcheck(lambda x: rosenbrock(x).sum(), x, fast_mode=n > 100)


@feature("`save` and `load`", "PyTorch", "20-50-5 × 1", "2000-2000-10 × 1")
def saving(size, ours):
    model, path = network(size)[0], Path(tempfile.mkdtemp()) / "weights"
    if ours:
        return lambda: (nn.save(model, path), nn.load(model, path), None)[-1]
    import torch

    twin = in_torch(model)
    return lambda: (torch.save(twin.state_dict(), path), twin.load_state_dict(torch.load(path)), None)[-1]


def measure(label, ours):
    make, size, _ = FEATURES[label]
    run = make(size, ours)
    first = run()
    checksum = None if first is None else float(np.abs(np.asarray(first, float)).sum())
    return seconds(run, lambda result: getattr(result, "block_until_ready", bool)()), checksum


if __name__ == "__main__" and sys.argv[1:2] == ["--worker"]:
    print(json.dumps(measure(sys.argv[2], sys.argv[3] == "ours")))
elif __name__ == "__main__":
    print("| feature | ours, µs | peer, µs | peer | times as fast |\n|---|---|---|---|---|")
    for label, (_, _, peer) in FEATURES.items():
        if sys.argv[1:] and not any(word in label for word in sys.argv[1:]):
            continue
        (mine, a), (theirs, b) = (
            json.loads(subprocess.check_output([sys.executable, __file__, "--worker", label, who]))
            for who in ("ours", "theirs")
        )
        if a is not None and not np.isclose(a, b, rtol=1e-3):
            sys.exit(f"{label}: we give {a}, and {peer} gives {b}")
        print(f"| {label} | {mine * 1e6:,.1f} | {theirs * 1e6:,.1f} | {peer} | {theirs / mine:.2f} |", flush=True)
