import math
import random


def squash(u):
    return 1 / (1 + math.exp(-u))


def predict(net, x):
    hidden = [squash(sum(w * v for w, v in zip(row, x)) + b) for row, b in zip(net["w1"], net["b1"])]
    return hidden, [squash(sum(w * h for w, h in zip(row, hidden))) for row in net["w2"]]


def error(net, x, target):
    return sum((y - t) ** 2 for y, t in zip(predict(net, x)[1], target)) / 2


def train(net, x, target, rate=0.5):
    hidden, out = predict(net, x)
    delta2 = [(out[k] - target[k]) * out[k] * (1 - out[k]) for k in range(len(out))]
    delta1 = []
    for j in range(len(hidden)):
        total = 0.0
        for k in range(len(out)):
            total += delta2[k] * net["w2"][k][j]
        delta1.append(total * hidden[j] * (1 - hidden[j]))
    for k in range(len(out)):
        for j in range(len(hidden)):
            net["w2"][k][j] -= rate * delta2[k] * hidden[j]
    for j in range(len(hidden)):
        net["b1"][j] -= rate * delta1[j]
        for i in range(len(x)):
            net["w1"][j][i] -= rate * delta1[j] * x[i]


def check(ag, sizes=(2, 2, 2), **options):
    (n, h, k), rng = sizes, random.Random(0)
    net = {"w1": [[rng.gauss() for _ in range(n)] for _ in range(h)], "b1": [0] * h}
    net["w2"] = [[rng.gauss() for _ in range(h)] for _ in range(k)]
    x, target = [rng.random() for _ in range(n)], [i % 2 for i in range(k)]
    return ag.check_step(train, net, x, target, loss=error, lr=0.5, **options)
