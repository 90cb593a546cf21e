import numpy as np


class MaxPool:
    def __init__(self, size):
        self.size = size

    def forward(self, x):
        self.x, n = x, self.size
        return x.reshape(len(x), x.shape[1] // n, n, x.shape[2] // n, n).max(axis=(2, 4))

    def backward(self, dout):
        dx, n = np.zeros_like(self.x), self.size
        for k in range(len(dout)):
            for r in range(dout.shape[1]):
                for c in range(dout.shape[2]):
                    window = self.x[k, r * n : r * n + n, c * n : c * n + n]
                    mask = window == np.max(window)
                    dx[k, r * n : r * n + n, c * n : c * n + n] = mask * dout[k, r, c]
        return dx


def check(ag, sizes=(3, 4, 4), **options):
    layer = MaxPool(2)
    return ag.check_layer(layer.forward, layer.backward, np.random.default_rng(0).normal(size=sizes), **options)
