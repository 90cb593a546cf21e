"""One training step in each library, as its best users would write it.

A contender takes a problem and returns a function that makes one step and gives the loss before it. Those that
loop take the number of steps too, and give each step's loss.
"""

import numpy as np
from workloads import RATE


def our_model(weights, biases):
    import nn

    model = nn.MLP([weights[0].shape[1], *map(len, biases)], "sigmoid", dtype=np.float32)
    for layer, w, b in zip(model.layers, weights, biases):
        layer.weight.data, layer.bias.data = w, b
    return model, nn.SGD(model.parameters(), RATE)


def eager(weights, biases, x, labels, compiled=False):
    import autograd_mini as ag
    import nn

    model, optimizer = our_model(weights, biases)

    def step(x, labels):
        optimizer.zero_grad()
        loss = nn.softmax_cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    run = ag.jit(step) if compiled else step
    return lambda: run(x, labels)


def jit(*problem):
    return eager(*problem, compiled=True)


def fit(weights, biases, x, labels, steps):
    """Whole calls of `fit` on a data set of up to 50 batches, with its checks of the data and its shuffling."""
    import nn

    model, optimizer = our_model(weights, biases)
    batches = min(steps, 50)
    xs, ds = np.tile(x, (batches, 1)), np.tile(labels, batches)
    options = {"optimizer": optimizer, "batch_size": len(x), "epochs": steps // batches, "progress": False}
    return lambda: nn.fit(model, xs, ds, loss=nn.softmax_cross_entropy, **options).loss


def torch_nn(weights, biases, x, labels):
    import torch

    layers = []
    for w, b in zip(weights, biases):
        layers += [torch.nn.Linear(*w.shape[::-1]), torch.nn.Sigmoid()]
        layers[-2].load_state_dict({"weight": torch.tensor(w), "bias": torch.tensor(b)})
    model, x, labels = torch.nn.Sequential(*layers[:-1]), torch.tensor(x), torch.tensor(labels)
    optimizer = torch.optim.SGD(model.parameters(), RATE)

    def step():
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def torch_bare(weights, biases, x, labels, threads=2):
    import torch
    from torch.nn.functional import cross_entropy

    torch.set_num_threads(threads)
    params = [torch.tensor(p, requires_grad=True) for w, b in zip(weights, biases) for p in (w.T.copy(), b)]
    layers, x, labels = list(zip(params[::2], params[1::2])), torch.tensor(x), torch.tensor(labels)

    def step():
        z = x
        for w, b in layers[:-1]:
            z = torch.sigmoid(torch.addmm(b, z, w))
        loss = cross_entropy(torch.addmm(layers[-1][1], z, layers[-1][0]), labels)
        grads = torch.autograd.grad(loss, params)
        with torch.no_grad():
            torch._foreach_add_(params, grads, alpha=-RATE)
        return loss

    return step


def mygrad(weights, biases, x, labels):
    import mygrad as mg
    from mygrad.nnet import sigmoid, softmax_crossentropy

    mg.turn_memory_guarding_off()
    layers = [(mg.tensor(w.T.copy()), mg.tensor(b)) for w, b in zip(weights, biases)]

    def step():
        z = x
        for w, b in layers[:-1]:
            z = sigmoid(z @ w + b)
        loss = softmax_crossentropy(z @ layers[-1][0] + layers[-1][1], labels)
        loss.backward()
        for layer in layers:
            for p in layer:
                p.data -= RATE * p.grad
        return loss

    return step


def autograd(weights, biases, x, labels):
    import autograd.numpy as anp
    from autograd import value_and_grad
    from autograd.scipy.special import expit

    params, one_hot = (
        [(w.T.copy(), b.copy()) for w, b in zip(weights, biases)],
        np.eye(len(biases[-1]), dtype="f")[labels],
    )

    @value_and_grad
    def loss(params):
        z = x
        for w, b in params[:-1]:
            z = expit(anp.dot(z, w) + b)
        u = anp.dot(z, params[-1][0]) + params[-1][1]
        u = u - u._value.max(axis=1, keepdims=True)
        return (anp.sum(anp.log(anp.sum(anp.exp(u), axis=1))) - anp.sum(u * one_hot)) / len(x)

    def step():
        value, grads = loss(params)
        for layer, gradients in zip(params, grads):
            for p, g in zip(layer, gradients):
                p -= RATE * g
        return value

    return step


def numpy_by_hand(weights, biases, x, labels):
    weights, biases, rows = [w.copy() for w in weights], [b.copy() for b in biases], np.arange(len(x))

    def step():
        zs = [x]
        for w, b in zip(weights[:-1], biases):
            zs.append(1 / (1 + np.exp(-(zs[-1] @ w.T + b))))
        u = zs[-1] @ weights[-1].T + biases[-1]
        delta = np.exp(u - u.max(axis=1, keepdims=True))
        delta /= delta.sum(axis=1, keepdims=True)
        loss = -np.log(delta[rows, labels]).mean()
        delta[rows, labels] -= 1
        delta *= RATE / len(x)
        for w, b, z in zip(weights[::-1], biases[::-1], zs[::-1]):
            below = None if z is x else (delta @ w) * z * (1 - z)
            w -= delta.T @ z
            b -= delta.sum(axis=0)
            delta = below
        return loss

    return step


def products(weights, biases, x, labels):
    """Only the matrix products of a step, into buffers that are made beforehand."""
    jobs = []
    for i, w in enumerate(weights):
        z, delta = np.ones((len(x), w.shape[1]), np.float32), np.ones((len(x), len(w)), np.float32)
        jobs += [(z, w.T, delta.copy()), (delta.T, z, w.copy())] + [(delta, w, z.copy())] * (i > 0)

    def step():
        for a, b, out in jobs:
            np.dot(a, b, out)

    return step


def jax_step(params, batch):
    import jax

    def loss(params):
        z, labels = batch
        for w, b in params[:-1]:
            z = jax.nn.sigmoid(z @ w + b)
        logs = jax.nn.log_softmax(z @ params[-1][0] + params[-1][1])
        return -(logs * jax.nn.one_hot(labels, logs.shape[1])).sum() / len(labels)

    value, grads = jax.value_and_grad(loss)(params)
    return jax.tree.map(lambda p, g: p - RATE * g, params, grads), value


def jax_calls(function, weights, biases, batch):
    import jax

    params, batch = jax.device_put(([(w.T.copy(), b) for w, b in zip(weights, biases)], batch))
    run = jax.jit(function, donate_argnums=0)

    def step():
        nonlocal params
        params, value = run(params, batch)
        return value

    return step


def jax_jit(weights, biases, x, labels):
    return jax_calls(jax_step, weights, biases, (x, labels))


def jax_scan(weights, biases, x, labels, steps):
    import jax

    batches = min(steps, 50)
    data = np.stack([x] * batches), np.stack([labels] * batches)
    epoch = jax_calls(lambda params, data: jax.lax.scan(jax_step, params, data), weights, biases, data)
    return lambda: [epoch() for _ in range(steps // batches)][-1]


CONTENDERS = {
    "autograd-mini, eager": eager,
    "autograd-mini, `jit`": jit,
    "autograd-mini, `fit`": fit,
    "HIPS autograd": autograd,
    "MyGrad": mygrad,
    "PyTorch, `nn` and `optim`": torch_nn,
    "PyTorch, bare tensors": torch_bare,
    "PyTorch, bare tensors, 1 thread": lambda *problem: torch_bare(*problem, threads=1),
    "hand-written NumPy": numpy_by_hand,
    "`jax.jit`": jax_jit,
    "`jax.lax.scan`": jax_scan,
    "the products alone": products,
}
LOOPING = (fit, jax_scan)
