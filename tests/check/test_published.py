"""Worked examples that others have published, reproduced to the digits that they print."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import load_digits

import autograd_mini as ag
import nn


def printed(text):
    """The number, give or take one unit in its last place, since some sources truncate."""
    return pytest.approx(float(text), abs=max(10.0 ** -len(text.partition(".")[2]), 2e-15))


def network(weights, biases=None):
    sizes = [len(weights[0][0]), *map(len, weights)]
    model = nn.MLP(sizes, "sigmoid", "sigmoid", bias=biases is not None)
    for i, layer in enumerate(model.layers):
        layer.weight.data = weights[i]
        if biases is not None:
            layer.bias.data[:] = biases[i]
    return model


def descend(loss, parameters, lr, steps, momentum=0):
    optimizer = nn.SGD(parameters, lr, momentum=momentum)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


# Matt Mazur, A Step by Step Backpropagation Example, and github.com/mattm/simple-neural-network.
MAZUR = [[[0.15, 0.2], [0.25, 0.3]], [[0.4, 0.45], [0.5, 0.55]]], [0.35, 0.6]
X, D = np.array([[0.05, 0.1]]), np.array([[0.01, 0.99]])


def test_mazur():
    model = network(*MAZUR)
    (h, o), (w1, w2) = model.trace(X), (layer.weight for layer in model.layers)
    (error := nn.squared_error(o.z, D)).backward()
    found = [h.u.data[0, 0], *h.z.data[0], o.u.data[0, 0], *o.z.data[0], *(o.z.data - D)[0] ** 2 / 2, error.item()]
    found += [o.z.grad[0, 0], o.u.grad[0, 0], w2.grad[0, 0], h.z.grad[0, 0], w1.grad[0, 0]]
    nn.SGD([w1, w2], 0.5).step()
    expected = """0.3775 0.593269992 0.596884378 1.105905967 0.75136507 0.772928465 0.274811083 0.023560026
        0.298371109 0.74136507 0.138498562 0.082167041 0.036350306 0.000438568 0.149780716 0.19956143
        0.24975114 0.29950229 0.35891648 0.408666186 0.51130127 0.561370121"""
    assert [*found, *w1.data.flat, *w2.data.flat] == list(map(printed, expected.split()))
    assert nn.squared_error(model(X), D).item() == printed("0.291027773693599")
    descend(lambda: nn.squared_error(model(X), D), [w1, w2], 0.5, 9999)
    assert list(model(X).data[0]) == [printed("0.015913620444"), printed("0.984064273515")]


def test_mazurs_numbers_after_training_come_from_updated_weights():
    def rule(w, b, x, d):
        h = ag.sigmoid(x @ w[0].T + b[0])
        y = ag.sigmoid(h @ w[1].T + b[1])
        top = (y - d) * y * (1 - y) / len(x)
        below = top @ (w[1] - 0.5 * top.T @ h) * h * (1 - h)
        return [below.T @ x, top.T @ h], [below.sum(axis=0), top.sum(axis=0)]

    (finding,) = nn.check_backprop(network(*MAZUR), X, D, nn.squared_error, rule).findings
    assert (finding.kind, finding.where) == ("updated_weights", "layer 2") and "rate of 0.5" in finding.message
    weights, biases = np.array(MAZUR[0]), MAZUR[1]
    for step in range(10000):
        weights -= 0.5 * np.array(rule(weights, biases, X, D)[0])
        if not step:
            assert nn.squared_error(network(weights, biases)(X), D).item() == printed("0.291027924")
    y = network(weights, biases)(X).data
    assert [*y[0], nn.squared_error(y, D)] == list(map(printed, ["0.015912196", "0.984065734", "0.000035085"]))


def micrograd_readme(a, b):
    f = (4 * (a + b) + 3 - a - (4 * (3 * (a * b + b**3) + ag.relu(a + b)) + ag.relu(b - a))) ** 2
    return f / 2 + 10 / f


# The source: the function, the point, then the value (if it is printed) and each derivative.
SCALARS = {
    "Stanford CS231n, optimization-2": (lambda x, y, z: (x + y) * z, (-2, 5, -4), "-12.00 -4.00 -4.00 3.00"),
    "Stanford CS231n, sigmoid neuron": (
        lambda w0, x0, w1, x1, w2: 1 / (1 + ag.exp(-(w0 * x0 + w1 * x1 + w2))),
        (2, -1, -3, -2, -3),
        "0.73 -0.20 0.39 -0.39 -0.59 0.20",
    ),
    "Christopher Olah, 2015-08-Backprop": (lambda a, b: (a + b) * (b + 1), (2, 1), "6.00 2.00 5.00"),
    "Andrej Karpathy, micrograd README": (micrograd_readme, (-4, 2), "24.7041 138.8338 645.5773"),
    "Koki Saitoh, DeZero step 6": (lambda x: ag.exp(x**2) ** 2, (0.5,), "3.297442541400256"),
    "HIPS autograd README": (lambda x: (1 - ag.exp(-2 * x)) / (1 + ag.exp(-2 * x)), (1,), "0.419974341614026"),
}


@pytest.mark.parametrize("source", SCALARS)
def test_scalar_examples(source):
    f, point, text = SCALARS[source]
    inputs, figures = [ag.Tensor(x) for x in point], text.split()
    (y := f(*inputs)).backward()
    assert [y.item(), *(x.grad for x in inputs)][-len(figures) :] == list(map(printed, figures))
    assert ag.cross_check(y, dict(zip(inputs, map(float, figures[-len(inputs) :]))))


def test_rosenbrock():
    """Koki Saitoh, DeZero step 28."""
    a, b = ag.Tensor(0), ag.Tensor(2)
    descend(lambda: 100 * (b - a**2) ** 2 + (a - 1) ** 2, [a, b], 0.001, 999)
    assert [a.item(), b.item()] == pytest.approx([0.6834917840420289, 0.46565059996514135], abs=1e-14)


ROWS, FIRST_BIT = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]]), np.array([[0], [0], [1], [1]])


def test_trask():
    """Andrew Trask, A Neural Network in 11 Lines of Python."""
    model = network([2 * np.random.RandomState(1).random_sample((1, 3)) - 1])
    descend(lambda: nn.squared_error(model(ROWS), FIRST_BIT, reduction="sum"), model.parameters(), 1, 9999)
    assert list(model(ROWS).data.flat) == list(map(printed, ["0.00966449", "0.00786506", "0.99358898", "0.99211957"]))


@pytest.mark.parametrize("seed", range(3))
def test_kim(seed):
    """Phil Kim, MATLAB Deep Learning, chapter 3: cross-entropy ends lower. The book's runs are unseeded."""
    rng, errors = np.random.default_rng(seed), []
    weights = [rng.uniform(-1, 1, shape) for shape in [(4, 3), (1, 4)]]
    for loss in (nn.binary_cross_entropy, nn.squared_error):
        model = network(weights)
        sgd = nn.SGD(model.parameters(), 0.9)
        nn.fit(model, ROWS, FIRST_BIT, loss=loss, optimizer=sgd, epochs=1000, batch_size=1, shuffle=False)
        errors.append(np.mean((model(ROWS).data - FIRST_BIT) ** 2))
    assert errors[0] < errors[1]


def test_rumelhart_hinton_williams():
    """Nature 323, 533 (1986), figure 1: its weights detect symmetry, and some seeds learn to as well."""
    x = np.array(list(itertools.product([0, 1], repeat=6)))
    d = (x == x[:, ::-1]).all(axis=1, keepdims=True)
    hidden = [[14.2, -3.6, 7.2, -7.2, 3.6, -14.2], [-14.2, 3.6, -7.1, 7.1, -3.6, 14.2]]
    assert np.array_equal(network([hidden, [[-8.8, -8.8]]], [-1.1, 6.4])(x).data > 0.5, d)

    def learns(seed):
        model, rng = nn.MLP([6, 2, 1], "sigmoid", "sigmoid"), np.random.default_rng(seed)
        for p in model.parameters():
            p.data = rng.uniform(-0.3, 0.3, p.shape)
        descend(lambda: nn.squared_error(model(x), d, reduction="sum"), model.parameters(), 0.1, 4000, 0.9)
        sizes = np.sort(np.abs(model.layers[0].weight.data[0, :3]))
        return np.array_equal(model(x).data > 0.5, d) and np.allclose(sizes / sizes[0], [1, 2, 4], rtol=0.15)

    assert any(map(learns, range(10)))


def test_nielsen():
    """Michael Nielsen, Neural Networks and Deep Learning, chapter 5: 0.003, 0.017, 0.07 and 0.285 on MNIST.

    That is 4 to 5 times smaller with each layer. The trend is reproduced here on scikit-learn's digits.
    """
    (x, labels), rng, ratios = load_digits(return_X_y=True), np.random.default_rng(0), []
    sizes = [64, 30, 30, 30, 30, 10]
    for _ in range(10):
        weights = [rng.normal(size=(m, n)) / n**0.5 for n, m in itertools.pairwise(sizes)]
        model = network(weights, [rng.normal(size=m) for m in sizes[1:]])
        nn.binary_cross_entropy(model(x[:1000] / 16), np.eye(10)[labels[:1000]]).backward()
        ratios.append(np.linalg.norm(model.layers[3].bias.grad) / np.linalg.norm(model.layers[0].bias.grad))
    assert 4 < np.median(ratios) ** (1 / 3) < 5.5
