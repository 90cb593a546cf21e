"""A 2-16-16-1 ReLU network on 100 samples, one scalar at a time: forward and backward, about 65,000 ops.

Each contender returns a function that gives the loss and the gradient of the first weight.
"""

from workloads import SCALAR_SAMPLES, SCALAR_SIZES, problem


def network(wrap):
    weights, _, x, _ = problem(SCALAR_SIZES, SCALAR_SAMPLES)
    layers = [[[wrap(w) for w in [*row, 0.1]] for row in matrix.tolist()] for matrix in weights]
    return layers, [w for layer in layers for unit in layer for w in unit], x.astype(float)


def loss_of(layers, samples, relu):
    total = 0.0
    for sample in samples:
        z = sample
        for layer in layers:
            z = [sum((w * v for w, v in zip(unit, z)), unit[-1]) for unit in layer]
            z = z if layer is layers[-1] else [relu(u) for u in z]
        total = total + (z[0] - sample[0]) ** 2
    return total / len(samples)


def define_by_run(wrap):
    layers, params, x = network(wrap)

    def step(samples):
        for p in params:
            p.grad = 0
        loss = loss_of(layers, samples, wrap.relu)
        loss.backward()
        return loss.data, params[0].grad

    return step, x


def micrograd():
    import sys

    from micrograd.engine import Value

    sys.setrecursionlimit(10_000)
    step, x = define_by_run(Value)
    return lambda samples=x.tolist(): step(samples)  # noqa: B008


def eager():
    import autograd_mini as ag

    step, x = define_by_run(ag.Tensor)
    return lambda samples=x.tolist(): step(samples)  # noqa: B008


def jit():
    import autograd_mini as ag

    step, x = define_by_run(ag.Tensor)
    compiled = ag.jit(lambda x: step([list(row) for row in x]))
    return lambda: compiled(x)


def casadi():
    import casadi as ca
    import numpy as np

    _, values, x = network(float)
    layers, params, _ = network(lambda _: ca.SX.sym("w"))
    inputs, params = ca.SX.sym("x", 2, len(x)), ca.vertcat(*params)
    loss = loss_of(layers, [[inputs[0, i], inputs[1, i]] for i in range(len(x))], lambda u: ca.fmax(u, 0))
    buffer, run = ca.Function("step", [params, inputs], [loss, ca.gradient(loss, params)]).buffer()
    arrays = np.array(values), x.ravel(), np.zeros(1), np.zeros(len(values))
    for i in range(2):
        buffer.set_arg(i, memoryview(arrays[i]))
        buffer.set_res(i, memoryview(arrays[2 + i]))

    def step(buffer=buffer):
        run()
        return arrays[2][0], arrays[3][0]

    return step


CONTENDERS = {"autograd-mini, eager": eager, "autograd-mini, `jit`": jit, "micrograd": micrograd, "CasADi": casadi}
