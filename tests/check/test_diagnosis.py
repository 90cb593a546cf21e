"""The checker is given backward passes that are right, and others that are slightly wrong."""

import itertools

import numpy as np
import pytest
from student_passes import in_a_loop, in_columns, in_rows

import autograd_mini as ag
import nn

# The hidden activation, the model's output, the student's output, the loss, λ.
NETWORKS = [
    ("sigmoid", "sigmoid", "sigmoid", nn.squared_error, 0),
    ("tanh", "identity", "identity", nn.squared_error, 0.1),
    ("relu", "identity", "softmax", nn.softmax_cross_entropy, 0.01),
    ("sigmoid", "softmax", "softmax", nn.cross_entropy, 0),
    ("tanh", "sigmoid", "sigmoid", nn.binary_cross_entropy, 0),
]
# Each mistake's kind, and the layers to make it at. 0 is every layer.
BUGS = {
    "no mean": ("missing_batch_mean", [0]),
    "two means": ("extra_batch_mean", [0]),
    "two": ("constant_factor", [0]),
    "d - y": ("sign", [0]),
    "bias mean": ("bias_reduction", [0, 2]),
    "bias axis": ("bias_reduction", [0]),
    "bias all": ("bias_reduction", [0, 1]),
    "slope of output": ("derivative_of_wrong_value", [0, 1]),
    "formula of input": ("derivative_of_wrong_value", [0, 2]),
    "no slope": ("derivative_omitted", [0, 1]),
    "update first": ("updated_weights", [0, 3]),
    "no l2": ("l2_term", [0, 2]),
    "diagonal": ("softmax_diagonal", [3]),
    "overwrite": ("overwritten_fan_out", [0, 2]),
    "mask of gradient": ("relu_mask", [0, 2]),
    "turned": ("transposed", [0, 2]),
    "W for W.T": ("transposed", [2]),
    "own output": ("wrong_layer_value", [2]),
    "slope from below": ("wrong_layer_value", [2]),
    "again": ("extra_output_derivative", [3]),
}
STYLES = [in_rows, in_columns, in_a_loop]


def applies(style, network, name):
    f, _, out, loss, lam = network
    in_loop = ("no mean", "two", "d - y", "no slope", "overwrite", "diagonal", "again", "mask of gradient")
    needs = {
        "slope of output": f != "relu",
        "formula of input": f != "relu",
        "mask of gradient": f == "relu",
        "no l2": lam,
        "diagonal": out == "softmax",
        "again": loss is not nn.squared_error,
        "overwrite": style is in_a_loop,
    }
    return needs.get(name, True) and (style is not in_a_loop or name in in_loop or "slope" in name)


def check(style, network, bugs, dtype=np.float64, after=None):
    f, output, out, loss, lam = network
    rng = np.random.default_rng(1)
    model = nn.MLP([4, 5, 5, 3], f, output, dtype=dtype, seed=2)
    backprop = style(f, out, loss is nn.squared_error, lam, lambda name, n: bugs.get(name) in (0, n))
    given = backprop if after is None else lambda *args: [[after(g) for g in part] for part in backprop(*args)]
    return nn.check_backprop(model, rng.normal(size=(6, 4)), np.eye(3)[[0, 1, 2, 2, 1, 0]], loss, given, l2=lam)


PLANTED = [
    pytest.param(style, network, name, layer, id=f"{style.__name__}-{i}-{name}-{layer}")
    for style, (i, network), (name, (_, layers)) in itertools.product(STYLES, enumerate(NETWORKS), BUGS.items())
    for layer in layers
    if applies(style, network, name)
]


@pytest.mark.parametrize(("style", "network", "name", "layer"), PLANTED)
def test_a_single_mistake_gets_its_kind_and_place(style, network, name, layer):
    dtype = np.float32 if (len(name) + layer + STYLES.index(style)) % 3 == 0 else np.float64
    report = check(style, network, {name: layer}, dtype)
    places = [finding.where for finding in report.findings if finding.kind == BUGS[name][0]]
    assert not report and places, report
    assert not layer or f"layer {layer}" in places, report


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize(("dtype", "after"), [(np.float64, None), (np.float32, None), (float, lambda g: g.round(4))])
def test_a_right_pass_is_not_accused(style, network, dtype, after):
    report = check(style, network, {}, dtype, after)
    assert report.ok and not report.findings and "this is right" in str(report), report


@pytest.mark.parametrize(
    "bugs", [{"no mean": 0, "no slope": 1}, {"slope of output": 0, "no l2": 0}, {"update first": 0, "bias mean": 0}]
)
def test_pairs(bugs):
    report = check(in_rows, NETWORKS[1], bugs)
    assert {BUGS[name][0] for name in bugs} <= {finding.kind for finding in report.findings}, report


def test_a_mistake_that_is_not_listed_gets_no_name():
    report = check(in_rows, NETWORKS[0], {}, after=lambda g: g + 0.3 * g**2)
    assert {finding.kind for finding in report.findings} == {"unknown"}, report


def test_lower_layers_inherit():
    report = check(in_columns, NETWORKS[0], {"slope of output": 2})
    assert [row.verdict for row in report.rows] == ["inherited"] * 2 + ["wrong"] * 2 + ["right"] * 2


def test_a_swapped_pair_is_pointed_out_and_errors_say_what_is_expected():
    model, x, d = nn.MLP([2, 3, 1], seed=0), [[1, 2], [0, 1], [3, 1]], [1, 0, 1]
    right = in_rows("tanh", "identity", True, 0, lambda *_: False)
    assert "swapped" in str(nn.check_backprop(model, x, d, nn.squared_error, lambda *a: right(*a)[::-1]))
    assert nn.check_backprop(
        model, x, d, nn.squared_error, lambda w, b, x, d: right(w, b, x[None], d[None]), per_sample=True
    )
    assert "must return a pair" in str(nn.check_backprop(model, x, d, nn.squared_error, lambda *a: None))


def test_any_graph():
    a, b = ag.Tensor(2.0), ag.Tensor(1.0, "<b>")
    e = (a + b) * (b + 1)
    assert ag.cross_check(e, {a: 2, b: 5})
    report = ag.cross_check(e, {a: 2, b: 3})
    assert report.findings[0].kind == "overwritten_fan_out" and "&lt;b&gt;" in report._repr_html_()
    assert a.grad == b.grad == 0

    x = np.random.default_rng(0).normal(size=(5, 3))
    w = ag.Tensor(np.arange(6).reshape(3, 2) / 5)
    y = 1 / (1 + ag.exp(-(x @ w)))
    report = ag.cross_check(0.5 * (y**2).sum(), {w: x.T @ y.data})
    assert report.findings[0].kind == "derivative_omitted", report


def test_gradcheck_names_a_rule_that_is_slightly_wrong():
    sine = ag.primitive(np.sin, lambda g, out, x: g * np.cos(x) * 1.0001, name="sine")
    for x in ([0.3, 1], np.ones((40, 40))):
        assert ag.gradcheck(np.tanh, x, order=2)
        assert "the rule of sine" in ag.gradcheck(lambda x: sine(2 * x), x).findings[0].message
    assert ag.gradcheck(lambda x: 0 * x, 1.0).findings[0].kind == "all_zero"


PAIRS = [(network[1], network[3]) for network in NETWORKS] + [("identity", nn.sigmoid_cross_entropy)]


def disagreement(f, output, loss, layers, n, l2):
    rng = np.random.default_rng(layers)
    model = nn.MLP([4] + [6] * (layers - 1) + [3], f, output, seed=rng)
    for layer in model.layers:
        layer.bias.data = rng.uniform(0.1, 0.5, layer.bias.shape)
    x, d = rng.normal(size=(n, 4)), np.eye(3)[rng.integers(3, size=n)]
    trace, hand = model.trace(x), nn.delta_recursion(model, x, d, loss, l2)
    (loss(trace[-1].z, d) + nn.l2_penalty(model, l2)).backward()
    tape = [t.u.grad.T * n for t in trace] + [y.weight.grad for y in model.layers] + [y.bias.grad for y in model.layers]
    pairs = zip(tape, hand.delta + hand.weight_grads + hand.bias_grads, strict=True)
    return max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs)


@pytest.mark.parametrize(("output", "loss"), PAIRS)
@pytest.mark.parametrize("f", ["sigmoid", "tanh", "relu", "leaky_relu", "elu", "gelu", "silu", "softplus"])
def test_the_tape_is_the_delta_recursion(f, output, loss):
    for layers, n, l2 in itertools.product(range(1, 11), (1, 7), (0, 0.1)):
        assert disagreement(f, output, loss, layers, n, l2) < 1e-12


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "relu", "linear"])
def test_a_rule_altered_in_its_tenth_digit_is_noticed(name, monkeypatch):
    op = getattr(ag, name)
    first, *rest = op.rules
    monkeypatch.setattr(op, "rules", (lambda *args: first(*args) * (1 + 1e-10), *rest))
    assert disagreement("tanh" if name == "linear" else name, "identity", nn.squared_error, 3, 7, 0) > 1e-12


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, None),
        ({"scale": 1}, "missing_batch_mean"),
        ({"scale": 0.0123}, "constant_factor"),
        ({"masked": False}, "relu_mask"),
        ({"strength": 0}, "l2_term"),
        ({"rate": 1e-4}, "updated_weights"),
    ],
)
def test_a_network_written_out_in_columns(options, kind):
    rng, labels = np.random.default_rng(0), np.array([0, 1, 2, 2, 1, 0])
    x, w1, w2 = rng.normal(size=(4, 6)), ag.Tensor(rng.normal(size=(5, 4))), ag.Tensor(rng.normal(size=(3, 5)))
    h = ag.maximum(w1 @ x, 0)
    e = ag.exp(w2 @ h)
    p = e / e.sum(axis=0, keepdims=True)
    loss = -ag.log(p[labels, np.arange(6)]).mean() + 0.05 * ((w1 * w1).sum() + (w2**2).sum())

    def by_hand(scale=1 / 6, masked=True, strength=0.1, rate=0):
        top = (p.data - np.eye(3)[labels].T) * scale
        g2 = top @ h.data.T + strength * w2.data
        below = (w2.data - rate * g2).T @ top * (h.data > 0 if masked else 1)
        return {w1: below @ x.T + strength * w1.data, w2: g2}

    report = ag.cross_check(loss, by_hand(**options))
    assert kind in [finding.kind for finding in report.findings] if kind else report.ok, report


def test_the_second_point_shows_what_one_sample_hides():
    backprop = in_rows("tanh", "identity", True, 0, lambda name, _: name == "no mean")
    report = nn.check_backprop(nn.MLP([2, 3, 1], seed=0), [1, 2], [1], nn.squared_error, backprop)
    assert report.findings[0].kind == "missing_batch_mean" and "hides" in report.notes[-1]


def test_numerical_grad_restores_a_weight_even_after_an_error():
    w = ag.Tensor([[1.0, 2.0]])
    assert np.allclose(ag.numerical_grad(lambda _: (w**3).sum(), w), [[3, 12]])
    with pytest.raises(ValueError, match="returns a scalar"):
        ag.numerical_grad(lambda _: w.sum() if w.data[0, 0] == 1 else w, w)
    assert w.data.tolist() == [[1, 2]]


def test_bad_input_is_refused_with_its_cause():
    with pytest.raises(ValueError, match="no formula"):
        nn.delta_recursion(nn.MLP([2, 2], output="softmax"), [[1, 2]], [[0, 1]], nn.squared_error)
    with pytest.raises(ValueError, match="Row 1 of x"):
        nn.check_backprop(nn.MLP([1, 1]), [[0], [np.nan]], [0, 1], nn.squared_error)
    with pytest.raises(ValueError, match="does not depend on stray"):
        ag.cross_check(ag.Tensor(1.0) * 2, {ag.Tensor(1.0, "stray"): 2})
