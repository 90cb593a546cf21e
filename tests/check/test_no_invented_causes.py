"""A diagnosis says what the numbers show, all of it, and in short names."""

import re

import numpy as np
import pytest

import autograd_mini as ag
import nn

X = np.random.default_rng(0).normal(size=(6, 4))


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def said(report):
    return " ".join(str(report).split())


def found(report):
    return {(finding.name, finding.where) for finding in report.findings if not finding.alternative}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index", [([0, 1], [1, 0]), ([0, 0, 1],), (np.eye(2, dtype=bool),), (0, slice(None))])
def test_indexing_after_an_activation(index, dtype):
    t = ag.Tensor(normal(2, 2), dtype=dtype)
    (loss := ag.tanh(t)[index].mean()).backward()
    assert ag.cross_check(loss, {t: t.grad}).ok and not ag.cross_check(loss, {t: t.grad + 0.1}).ok


LABELS = (X[:, :1] > 0) * 1.0
LOSSES = {
    "hinge": lambda u: ag.relu(1 - u * (2 * LABELS - 1)).mean(),
    "relu": lambda u: ag.relu(u).sum(),
    "abs": lambda u: abs(u).mean(),
    "sigmoid": lambda u: nn.binary_cross_entropy(ag.sigmoid(u), LABELS),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("scale", [-30, -1000])
def test_a_clipped_gradient_is_not_put_down_to_saturation(loss, scale):
    w = ag.Tensor(scale * np.array([[1], [0.3], [-0.2], [0.5]]))
    (error := LOSSES[loss](X @ w)).backward()
    c = 0.6 * np.abs(w.grad).max()
    text = said(ag.cross_check(error, {w: np.clip(w.grad, -c, c)}))
    assert "clipped" in text and not re.search("sigmoid|saturated", text)


@pytest.mark.parametrize(("n", "features", "factor"), [(6, 3, 2), (4, 8, 0.5), (12, 4, 3), (2, 5, 2), (6, 4, 2)])
def test_a_literal_factor(n, features, factor):
    w = ag.Tensor(normal(features, 5))
    (loss := nn.softmax_cross_entropy(normal(n, features) @ w, np.arange(n) % 5)).backward()
    report = ag.cross_check(loss, {w: factor * w.grad})
    assert f"is {factor} times what it should be" in said(report)
    assert not re.search("axis|features|divided by", said(report))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("form", ["std", "written out", "centred once", "root mean square"])
def test_statistics_that_were_taken_for_constants(form, axis):
    x, c, over = ag.Tensor(X), normal(6, 4), {"axis": axis, "keepdims": True}
    mean = 0 if form == "root mean square" else x.mean(**over)
    centred = x - mean
    spread = centred if form == "centred once" else x - mean
    std = x.std(**over) if form == "std" else ag.sqrt((spread**2).mean(**over) + 1e-5)
    report = ag.cross_check((centred / std * c).sum(), {x: c / std.data})
    assert {finding.name for finding in report.findings} == {"held_constant"} and "+=" not in said(report)


def test_a_forward_pass_inside_a_function_gets_short_names():
    w1, w2 = ag.Tensor(normal(4, 3), "W1"), ag.Tensor(normal(3, 2), "W2")
    z = ag.sigmoid(X @ w1.data)
    top = ag.sigmoid(z @ w2.data) - 1
    grads = {w1: X.T @ (top @ w2.data.T * z * (1 - z)), w2: z.T @ top}
    report = ag.cross_check(0.5 * ((ag.sigmoid(ag.sigmoid(X @ w1) @ w2) - 1) ** 2).sum(), grads)
    assert report.findings[0].used == "∂E/∂u2 = ∂E/∂z2"
    assert report.notes == ["Here u1 = x W1; z1 = σ(u1); u2 = z1 W2; z2 = σ(u2)."]


def test_a_coined_name_is_not_one_of_the_users():
    u1 = ag.Tensor(normal(4, 3))
    report = ag.cross_check(ag.tanh(X @ u1).sum(), {u1: X.T @ np.ones((6, 3))})
    assert report.notes == ["Here t1 = x u1; z1 = tanh(t1)."]


def with_slips(slips):
    """A backward pass whose own gradients of some layers are spoilt, or that has no f′ in some."""

    def backprop(weights, biases, x, d):
        z = [x]
        for w, b in zip(weights, biases):
            z.append(np.tanh(z[-1] @ w.T + b))
        back, dw, db = (z[-1] - d) / len(x), [], []
        for n in range(len(weights), 0, -1):
            delta = back if slips.get(n) == "no slope" else back * (1 - z[n] ** 2)
            scale = {"1/N twice": 1 / len(x), "no 1/N": len(x), "sign": -1}.get(slips.get(n), 1)
            spoil = (lambda g: g + np.roll(g, 1) ** 2) if slips.get(n) == "odd" else np.asarray
            dw.insert(0, spoil(scale * delta.T @ z[n - 1]))
            db.insert(0, spoil(scale * delta.sum(0)))
            back = delta @ weights[n - 1]
        return dw, db

    return backprop


KINDS = {
    "1/N twice": "extra_batch_mean",
    "no 1/N": "missing_batch_mean",
    "sign": "sign",
    "no slope": "derivative_omitted",
    "odd": "unknown",
}


@pytest.mark.parametrize(
    "slips",
    [
        *({2: "1/N twice", 1: other} for other in ("no slope", "sign", "no 1/N", "odd")),
        {2: "odd", 1: "no slope"},
        {3: "1/N twice", 2: "sign", 1: "no slope"},
        {3: "no slope", 2: "1/N twice", 1: "sign"},
    ],
    ids=str,
)
def test_a_mistake_in_each_layer(slips):
    model = nn.MLP([*[4, 5, 5][: len(slips)], 3], "tanh", "tanh", seed=0)
    report = nn.check_backprop(model, X, normal(6, 3), nn.squared_error, with_slips(slips))
    assert found(report) == {(KINDS[slip], f"layer {n}") for n, slip in slips.items()}, report
    assert {row.verdict for row in report.rows if "weights" in row.name} == {"wrong"}


@pytest.mark.parametrize("n", [1, 4, 9])
@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("sizes", [[4, 3, 1], [4, 5, 5, 2]])
def test_weights_that_each_sample_updates_too_early(n, l2, sizes):
    def backprop(weights, biases, x, d):
        z = [x]
        for w, b in zip(weights, biases):
            z.append(ag.sigmoid(w @ z[-1] + b))
        back, dw, db = z[-1] - d, [], []
        for w, below, above in reversed(list(zip(weights, z, z[1:]))):
            db.insert(0, back * above * (1 - above))
            dw.insert(0, np.outer(db[0], below) + l2 * w)
            back = (w - 0.5 * dw[0]).T @ db[0]
        return dw, db

    model, d = nn.MLP(sizes, "sigmoid", "sigmoid", seed=0), normal(n, sizes[-1])
    report = nn.check_backprop(model, normal(n, 4), d, nn.squared_error, backprop, l2=l2, per_sample=True)
    assert [finding.name for finding in report.findings] == ["updated_weights"] and "rate of 0.5" in said(report)
