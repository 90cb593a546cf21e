from itertools import pairwise

import numpy as np


class Net:
    def __init__(self, sizes, keep=0.8):
        self.rng = np.random.default_rng(0)
        self.weights = [self.rng.normal(size=(a, b)) / a**0.5 for a, b in pairwise(sizes)]
        self.biases = [np.zeros(b) for b in sizes[1:]]
        self.keep, self.lr = keep, 0.1

    def forward(self, x):
        self.inputs, self.masks = [x], []
        for w, b in zip(self.weights[:-1], self.biases[:-1]):
            self.masks.append((self.rng.random((len(x), len(b))) < self.keep) / self.keep)
            self.inputs.append(np.maximum(self.inputs[-1] @ w + b, 0) * self.masks[-1])
        scores = np.exp(self.inputs[-1] @ self.weights[-1] + self.biases[-1])
        return scores / scores.sum(axis=1, keepdims=True)

    def error(self, x, labels):
        return -np.log(self.forward(x)[np.arange(len(x)), labels]).mean()

    def train(self, x, labels):
        delta = self.forward(x)
        delta[np.arange(len(x)), labels] -= 1
        delta /= len(x)
        for i in reversed(range(len(self.weights))):
            dw, db = self.inputs[i].T @ delta, delta.sum(axis=0)
            if i > 0:
                delta = delta @ self.weights[i].T * self.masks[i - 1] * (self.inputs[i] > 0)
            self.weights[i] -= self.lr * dw
            self.biases[i] -= self.lr * db


def check(ag, sizes=(4, 6, 6, 3, 7), **options):
    rng = np.random.default_rng(1)
    x, labels = rng.normal(size=(sizes[-1], sizes[0])), rng.integers(sizes[-2], size=sizes[-1])
    return ag.check_step(Net.train, Net(sizes[:-1]), x, labels, loss=Net.error, lr=0.1, **options)
