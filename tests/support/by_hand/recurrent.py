import numpy as np

E = Whh = Why = None


def loss_and_gradients(inputs, targets):
    hs, ps, loss = {-1: np.zeros(len(Whh))}, {}, 0
    for t in range(len(inputs)):
        hs[t] = np.tanh(E[inputs[t]] + Whh @ hs[t - 1])
        ps[t] = np.exp(Why @ hs[t]) / np.exp(Why @ hs[t]).sum()
        loss -= np.log(ps[t][targets[t]])
    dE, dWhh, dWhy = np.zeros_like(E), np.zeros_like(Whh), np.zeros_like(Why)
    dhnext = np.zeros(len(Whh))
    for t in reversed(range(len(inputs))):
        dy = ps[t].copy()
        dy[targets[t]] -= 1
        dWhy += np.outer(dy, hs[t])
        dh = Why.T @ dy + dhnext
        draw = (1 - hs[t] * hs[t]) * dh
        dE[inputs[t]] += draw
        dWhh += np.outer(draw, hs[t - 1])
        dhnext = Whh.T @ draw
    return loss, dE, dWhh, dWhy


def check(ag, sizes=(4, 4), **options):
    global E, Whh, Why
    (v, h), rng = sizes, np.random.default_rng(0)
    E, Whh, Why = (rng.normal(size=shape) * 0.01 for shape in ((v, h), (h, h), (v, h)))
    inputs, targets = [0, 2, 1, 2, 3], [2, 1, 2, 3, 0]
    return ag.check_function(lambda _, x, y: loss_and_gradients(x, y), [E, Whh, Why], inputs, targets, **options)
