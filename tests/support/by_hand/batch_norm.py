import numpy as np


class BatchNorm:
    def __init__(self, n):
        self.gamma, self.beta, self.running_mean = np.ones(n), np.zeros(n), np.zeros(n)

    def forward(self, x):
        self.running_mean = 0.9 * self.running_mean + 0.1 * x.mean(axis=0)
        self.std = np.sqrt(x.var(axis=0) + 1e-5)
        self.xhat = (x - x.mean(axis=0)) / self.std
        return self.gamma * self.xhat + self.beta

    def backward(self, dout):
        self.dgamma = (dout * self.xhat).sum(axis=0)
        self.dbeta = dout.sum(axis=0)
        dxhat = dout * self.gamma
        dx = dxhat - dxhat.mean(axis=0) - self.xhat * (dxhat * self.xhat).mean(axis=0)
        return dx / self.std


def check(ag, sizes=(4, 4), **options):
    layer = BatchNorm(sizes[1])
    return ag.check_layer(layer.forward, layer.backward, np.random.default_rng(0).normal(size=sizes), **options)
