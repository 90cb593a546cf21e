"""Classify two interleaved half circles, one scalar at a time, in the style of micrograd."""

import math
import random

from autograd_mini import Tensor


class Neuron:
    def __init__(self, inputs, rng):
        self.weights = [Tensor(rng.uniform(-1, 1)) for _ in range(inputs)]
        self.bias = Tensor(0.0)

    def __call__(self, xs):
        return sum((w * x for w, x in zip(self.weights, xs)), self.bias)


def moons(n, rng):
    """Points, each with the label 1 or −1."""
    for i in range(n):
        angle, side = rng.uniform(0, math.pi), (-1) ** i
        x, y = side * (math.cos(angle) - 0.5), side * (math.sin(angle) - 0.25)
        yield (2 * x + rng.gauss(0, 0.1), 2 * y + rng.gauss(0, 0.1)), side


def main():
    rng = random.Random(0)
    hidden, output = [Neuron(2, rng) for _ in range(8)], Neuron(8, rng)
    parameters = [p for neuron in [*hidden, output] for p in [*neuron.weights, neuron.bias]]

    def score(point):
        return output([neuron(point).tanh() for neuron in hidden])

    for _ in range(300):
        loss = sum((1 - label * score(point)).relu() for point, label in moons(8, rng)) / 8
        for p in parameters:
            p.grad = 0
        loss.backward()
        for p in parameters:
            p.data -= 0.4 * p.grad

    accuracy = sum(score(point).data * label > 0 for point, label in moons(200, rng)) / 200
    print(f"accuracy on new points: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
