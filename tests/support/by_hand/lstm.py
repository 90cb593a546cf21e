import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def forward(x, h, c, Wx, Wh, b):
    a = x @ Wx + h @ Wh + b
    i, f, o, g = np.split(a, 4, axis=1)
    i, f, o, g = sigmoid(i), sigmoid(f), sigmoid(o), np.tanh(g)
    next_c = f * c + i * g
    return o * np.tanh(next_c), next_c, (x, h, c, Wx, Wh, i, f, o, g, next_c)


def backward(dnext_h, dnext_c, cache):
    x, h, c, Wx, Wh, i, f, o, g, next_c = cache
    dtotal = dnext_c + dnext_h * o * (1 - np.tanh(next_c) ** 2)
    di = dtotal * g * i * (1 - i)
    df = dtotal * c * f * (1 - f)
    do = dnext_h * np.tanh(next_c) * o * (1 - o)
    dg = dtotal * i * (1 - g**2)
    da = np.hstack([di, df, do, dg])
    dc = dtotal * f
    return da @ Wx.T, da @ Wh.T, dc, x.T @ da, h.T @ da, da.sum(axis=0)


def check(ag, sizes=(2, 3, 3), **options):
    (N, D, H), rng = sizes, np.random.default_rng(0)
    shapes = (N, D), (N, H), (N, H), (D, 4 * H), (H, 4 * H), (4 * H,)
    return ag.check_layer(forward, backward, *(rng.normal(size=shape) for shape in shapes), **options)
