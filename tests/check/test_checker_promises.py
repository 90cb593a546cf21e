"""The checker gives no confident wrong name, accuses no right pass, and calls no wrong one right."""

import itertools

import numpy as np
import pytest

import autograd_mini as ag
import nn

X, D = np.array([[0, 1], [1, 0], [1, 1.0]]), np.array([[1], [1], [0.0]])


def sigmoid(u):
    return 1 / (1 + np.exp(-u))


def names(report):
    return [finding.name for finding in report.findings]


def said(report):
    return " ".join(str(report).split())


def backprop(weights, biases, x, d, slope=lambda z: 1 - z * z):
    z = np.tanh(x @ weights[0].T + biases[0])
    top = (z @ weights[1].T + biases[1] - d) / len(x)
    below = top @ weights[1] * slope(z)
    return [below.T @ x, top.T @ z], [below.sum(0), top.sum(0)]


def check(f, **options):
    return nn.check_backprop(nn.MLP([2, 4, 1], seed=0), X, D, nn.squared_error, f, **options)


def neuron(dw, db, w=0.5, x=0.6, b=0.9, d=1):
    w, b = ag.Tensor(w, "w"), ag.Tensor(b, "b")
    return ag.cross_check(0.5 * (ag.sigmoid(w * x + b) - d) ** 2, {w: dw, b: db})


def at_two(f, gradient):
    a = ag.Tensor(2.0, "a")
    return ag.cross_check(f(a), {a: gradient})


# ---- On paper


def test_rounding_does_not_excuse_a_mistake():
    report = neuron(-0.030, -0.050)
    assert names(report) == ["derivative_of_wrong_value"]
    assert [row.verdict for row in report.rows] == ["wrong", "wrong"]
    assert not neuron(-0.02, -0.05) and not neuron(-0.027, -0.046)


def test_scalar_formulas_read_as_on_paper():
    w, b = ag.Tensor(0.8), ag.Tensor(0.3)
    y = ag.tanh(w * 1.5 + b)
    (finding,) = ag.cross_check(y, {w: 1.5, b: 1}).findings
    assert finding.where == "y = tanh(w·1.5 + b)"
    assert finding.right.startswith("∂E/∂(w·1.5 + b) = ∂E/∂y × tanh′(w·1.5 + b)")
    assert "t1 = a − (a/2 − 1)" in said(at_two(lambda a: ag.exp((a - (a / 2 - 1)) ** 2 / (a * 3)), 1 / 3))


# ---- Factors


def test_zeros_are_no_factor():
    assert names(at_two(lambda a: 1 / a, 0)) == ["zero_gradient"]
    (finding,) = check(lambda *a: [[0 * first, last] for first, last in backprop(*a)]).findings
    assert (finding.name, finding.where) == ("zero_gradient", "layer 1") and "all zeros" in finding.message
    report = check(lambda *a: [[0 * first, -last] for first, last in backprop(*a)])
    assert names(report) == ["zero_gradient", "sign"]


def test_only_a_batch_has_a_batch_mean():
    assert names(neuron(-0.049, -0.082)) == ["constant_factor"]
    assert names(at_two(lambda a: a * 1.4 + a * 0.1, 1)) == ["unknown"]
    assert names(at_two(lambda a: a / 3, 1))[0] == "constant_factor"
    w = ag.Tensor([0.3, 0.7])
    assert names(ag.cross_check(0.5 * (w**2).sum(), {w: 2 * w.data}))[0] == "constant_factor"
    assert names(ag.cross_check(w.tanh().mean(), {w: 1 - np.tanh(w.data) ** 2}))[0] == "missing_batch_mean"


@pytest.mark.parametrize(
    "mean", [lambda e: sum(e) / 6, lambda e: sum(0.5 * t for t in e) * (1 / 3), lambda e: sum(t / 6 for t in e)]
)
def test_a_mean_of_like_scalar_terms_is_a_batch(mean):
    xs = [0.7, 1.3, 2.9]
    report = at_two(lambda a: mean([(a * x - 1) ** 2 for x in xs]), sum((2 * x - 1) * x for x in xs))
    assert names(report)[0] == "missing_batch_mean"


def scaled(c, output, loss, outputs=1):
    def f(weights, biases, x, d):
        u = x @ weights[0].T + biases[0]
        delta = c * ((sigmoid(u) if output == "sigmoid" else u) - d) / len(x)
        return [delta.T @ x], [delta.sum(0)]

    rng = np.random.default_rng(0)
    x, d = rng.normal(size=(10, 4)), rng.integers(2, size=(10, outputs))
    return said(nn.check_backprop(nn.MLP([4, outputs], output=output, seed=0), x, d, loss, f))


def test_a_factor_is_explained_by_the_form_of_the_loss():
    assert "The ½" in scaled(2, "identity", nn.squared_error)
    assert "½" not in scaled(2, "sigmoid", nn.binary_cross_entropy) + said(at_two(lambda a: a**3, 24))
    assert "The loss takes a mean" not in scaled(2, "identity", nn.squared_error, 2)
    assert "takes a mean over the 3" in scaled(1, "identity", lambda y, d: ((y - d) ** 2).mean() / 2, 3)
    assert "4 features in place of the N = 10" in scaled(10 / 4, "sigmoid", nn.binary_cross_entropy)


@pytest.mark.parametrize("rate", [0.1, 0.037])
def test_updated_parameters_are_no_gradients(rate):
    def step(weights, biases, x, d):
        grads = backprop(weights, biases, x, d)
        return [[p - rate * g for p, g in zip(*pair)] for pair in zip((weights, biases), grads)]

    (finding,) = check(step).findings
    assert finding.name == "not_a_gradient" and f"W − {rate}·gradient" in finding.message


# ---- Special points


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("at_zero", "ok"), [(1, True), (0.5, True), (2, False)])
def test_relu_at_zero_is_a_convention(at_zero, ok, dtype):
    def f(weights, biases, x, d):
        u = x @ weights[0].T + biases[0]
        z = np.maximum(u, 0)
        top = (z @ weights[1].T + biases[1] - d) / len(x)
        below = top @ weights[1] * np.where(u == 0, at_zero, u > 0)
        return [below.T @ x, top.T @ z], [below.sum(0), top.sum(0)]

    model = nn.MLP([2, 4, 1], "relu", seed=0, dtype=dtype)
    report = nn.check_backprop(model, [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 0, 0, 1], nn.squared_error, f)
    assert report.ok == ok == ("relu′(0) is a convention" in said(report))


@pytest.mark.parametrize(
    ("f", "valid", "invalid"),
    [
        (abs, [1, 1, 1], [2, 1, 1]),
        (ag.leaky_relu, [1, 1, 1], [-1, 1, 1]),
        (lambda t: ag.maximum(t, 0), [0, 1, 1], [0, 0, 1]),
        (lambda t: ag.minimum(2, t), [1, 1, 1], [0, 1, 1]),
        (lambda t: ag.clip(t, 0, 2), [1, 1, 1], [1, 2, 2]),
        (ag.max, [0, 1, 0], [0, 1, 1]),
    ],
)
def test_other_kinks(f, valid, invalid):
    t = ag.Tensor([0, 2, 2])
    assert "convention" in said(report := ag.cross_check(f(t).sum(), {t: valid})) and report
    assert not ag.cross_check(f(t).sum(), {t: invalid})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("epsilon", "seed"), list(itertools.product([1e-8, 0], range(4))))
def test_saturation_is_not_taken_for_a_mistake(epsilon, seed):
    def f(weights, biases, x, d, mean=True):
        y = sigmoid(x @ weights[0].T + biases[0])
        delta = -(d / (y + epsilon) - (1 - d) / (1 - y + epsilon)) * y * (1 - y) / (len(x) if mean else 1)
        return [delta.T @ x], [delta.sum(0)]

    model, loss = nn.MLP([2, 1], output="sigmoid", seed=seed), nn.binary_cross_entropy
    x, d = np.array([[200, 30], [20, 180], [150, 90.0]]), np.array([[0], [1], [0]])
    report = nn.check_backprop(model, x, d, loss, f)
    assert names(report) in ([], ["saturated"]) and "softplus" not in said(report)
    w = model.layers[0].weight
    assert names(ag.cross_check(loss(model(x), d), {w: f([w.data], [0], x, d)[0][0]})) == names(report)
    assert names(nn.check_backprop(model, x, d, loss, lambda *a: f(*a, mean=False))) == ["missing_batch_mean"]


def test_a_name_that_the_second_point_contradicts_is_dropped():
    def on_own_data(factor, elsewhere):
        return lambda w, b, x, d: [
            [factor * g if np.array_equal(x, X) else elsewhere(g) for g in part] for part in backprop(w, b, x, d)
        ]

    assert names(check(on_own_data(3, lambda g: g))) == ["unknown"]
    assert set(names(check(on_own_data(3, lambda g: g + g**2)))) == {"unknown"}


# ---- Kinds


def test_a_bias_left_out_of_the_forward_pass():
    (finding,) = check(lambda w, b, x, d: backprop(w, [b[0], 0], x, d)).findings
    assert (finding.kind, finding.name, finding.where) == ("unknown", "bias_left_out", "layer 2")
    report = check(lambda w, b, x, d: backprop(w, [0, 0], x, d, lambda z: 1))
    assert names(report) == ["bias_left_out", "derivative_omitted"]


@pytest.mark.parametrize("slope", [lambda z: z * (1 - z), lambda z: z, lambda z: (1 - z * z) ** 2])
def test_another_function_for_the_derivative(slope):
    assert names(check(lambda *a: backprop(*a, slope))) == ["wrong_derivative"]


@pytest.mark.parametrize("words", ["over the samples", "from every sample", "never subtracted", "before the softmax"])
def test_a_misformed_output_delta(words):
    def f(weights, biases, x, d):
        scores, labels = x @ weights[0].T + biases[0], d.argmax(1)
        delta = np.exp(scores) / np.exp(scores).sum(0 if words == "over the samples" else 1, keepdims=True)
        delta = scores if words == "before the softmax" else delta
        if words != "never subtracted":
            delta[slice(None) if words == "from every sample" else range(len(x)), labels] -= 1
        return [delta.T @ x / len(x)], [delta.mean(0)]

    x = np.random.default_rng(0).normal(size=(5, 2))
    report = nn.check_backprop(nn.MLP([2, 3], seed=0), x, [0, 1, 2, 1, 0], nn.softmax_cross_entropy, f)
    assert names(report) == ["wrong_output_delta"] and words in said(report)


# ---- The call


@pytest.mark.parametrize("sizes", [[2, 1], [2, 4, 1], [2, 3, 2], [2, 2, 2], [2, 3, 3, 1]])
def test_the_layout_of_the_answer(sizes):
    def arranged(arrange):
        def f(weights, biases, x, d):
            other = nn.MLP(sizes)
            for layer, w, b in zip(other.layers, weights, biases):
                layer.weight.data, layer.bias.data = w, b
            result = nn.delta_recursion(other, x, d, nn.squared_error)
            return arrange(result.weight_grads, result.bias_grads)

        return nn.check_backprop(nn.MLP(sizes, seed=0), X, np.tile(D, sizes[-1]), nn.squared_error, f)

    assert names(arranged(lambda w, b: list(zip(w, b)))) == ["wrong_order"]
    assert len(sizes) == 2 or names(arranged(lambda w, b: (w[::-1], b[::-1]))) == ["wrong_order"]
    assert arranged(lambda w, b: ([None, *w], [None, *b]))
    assert "Add the list of bias gradients" in said(arranged(lambda w, b: w))
    assert "None for the weight gradient of layer 1" in said(arranged(lambda w, b: ([None, *w[1:]], b)))


def test_a_wrong_argument_is_named_with_the_right_call():
    model, w = nn.MLP([2, 4, 1]), ag.Tensor(0.5)
    for call, words in [
        (lambda: nn.check_backprop(model, X, D, backprop), "loss must be.*nn.squared_error, backprop"),
        (lambda: nn.check_backprop(model, X, D, backprop, nn.squared_error), "loss must be"),
        (lambda: check(backprop, l2="0.1"), "l2 must be a number"),
        (lambda: ag.gradcheck(w * w, w), "f must be a function"),
        (lambda: ag.numerical_grad(2.0, abs), "f must be a function"),
        (lambda: ag.cross_check({w: 1}, w * w), "loss comes first"),
        (lambda: ag.cross_check(abs, {w: 1}), "not a function"),
    ]:
        with pytest.raises(TypeError, match=words):
            call()
