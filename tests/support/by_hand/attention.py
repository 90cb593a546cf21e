import numpy as np


def forward(x, Wq, Wk, Wv):
    q, k, v = x @ Wq, x @ Wk, x @ Wv
    scores = np.exp(q @ k.T / np.sqrt(q.shape[1]))
    p = scores / scores.sum(axis=1, keepdims=True)
    return p @ v, (x, Wq, Wk, Wv, q, k, v, p)


def backward(dout, cache):
    x, Wq, Wk, Wv, q, k, v, p = cache
    dv = p.T @ dout
    dp = dout @ v.T
    ds = p * (dp - (dp * p).sum(axis=1, keepdims=True))
    ds = ds / np.sqrt(q.shape[1])
    dq = ds @ k
    dk = ds.T @ q
    dx = dq @ Wq.T + dk @ Wk.T + dv @ Wv.T
    return dx, x.T @ dq, x.T @ dk, x.T @ dv


def check(ag, sizes=(3, 3, 3), **options):
    (T, D, K), rng = sizes, np.random.default_rng(0)
    return ag.check_layer(forward, backward, rng.normal(size=(T, D)), *rng.normal(size=(3, D, K)) / 2, **options)
