"""A user's op gives true derivatives, or an error that says what is wrong with its rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag
from autograd_mini.ops.definition import BUILT_IN


@pytest.mark.parametrize("rule", [lambda g: ag.clip(g, -1, 1), ag.tanh, abs, lambda g: g + 1, lambda g: g / ag.norm(g)])
def test_jvp_refuses_a_rule_that_is_not_linear(rule):
    op = ag.primitive(lambda x: x, lambda g, out, x: rule(g), name="bent")
    assert ag.grad(lambda x: 4 * op(x))(1.0) == rule(np.float64(4))
    with pytest.raises(ValueError, match="bent is not linear"):
        ag.jvp(lambda x: 2 * op(x), (1.0,), (1.0,))


@pytest.mark.parametrize(
    ("shape", "rule"),
    [
        ((3, 1), lambda g, out, x: g * 2 * x.ravel()),
        ((3,), lambda g, out, x: g * 2 * x[:, None]),
        ((1, 3), lambda g, out, x: g * 2 * x.T),
        ((3, 2), lambda g, out, x: (g * 2 * x).T),
    ],
)
def test_a_share_with_a_shape_that_nothing_explains_is_refused(shape, rule):
    square = ag.primitive(lambda x: x * x, rule, name="square")
    with pytest.raises(ValueError, match=r"square.*shape"):
        ag.grad(lambda x: square(x).sum())(np.ones(shape))


def test_a_row_that_meets_a_column_is_refused_when_the_result_is_flat():
    square = ag.primitive(lambda x: x.ravel() ** 2, lambda g, out, x: g * 2 * x)
    with pytest.raises(ValueError, match="row that meets a column"):
        ag.grad(lambda x: square(x).sum())(np.ones((3, 1)))


def test_true_broadcasting_is_undone():
    times = ag.primitive(lambda a, b: a * b, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)
    a, b = ag.grad(lambda a, b: times(a, b).sum(), (0, 1))(np.ones((3, 1)), np.array([1.0, 2.0]))
    assert a.tolist() == [[3]] * 3 and b.tolist() == [3, 3]


def kept_in_a_dict():
    kept = {}

    def forward(x):
        kept["slope"] = np.cos(x)
        return np.sin(x)

    return ag.primitive(forward, lambda g, out, x: g * kept["slope"], name="sine")


def kept_in_an_object():
    class Sine:
        def forward(self, x):
            self.slope = np.cos(x)
            return np.sin(x)

        def rule(self, g, out, x):
            return g * self.slope

    sine = Sine()
    return ag.primitive(sine.forward, sine.rule, name="sine")


@pytest.mark.parametrize("make", [kept_in_a_dict, kept_in_an_object])
def test_a_rule_that_reads_what_its_forward_function_kept(make):
    sine = make()
    assert ag.grad(sine)(1.0) == np.cos(1.0)
    with pytest.raises(RuntimeError, match=r"sine reads something.*second derivative"):
        ag.grad(ag.grad(sine))(1.0)
    with pytest.raises(RuntimeError, match=r"sine reads something.*overwritten"):
        ag.grad(lambda x: sine(sine(x)))(1.0)


def test_what_was_kept_is_found_whatever_the_first_numbers_are():
    kept = {}

    def forward(x):
        kept["p"], kept["mask"] = ag.softmax(x), x > 0
        return x

    mixing = ag.primitive(forward, lambda g, out, x: kept["p"] * (g - (g * kept["p"]).sum()))
    with pytest.raises(RuntimeError, match="second derivative"):
        ag.hessian(lambda x: mixing(x)[0])(np.array([0.1, 0.1]))
    masking = ag.primitive(forward, lambda g, out, x: g * kept["mask"])
    slope = ag.grad(lambda x: (masking(x) + masking(x - 1)).sum())
    assert slope(np.array([2.0])) == 2
    with pytest.raises(RuntimeError, match="overwritten"):
        slope(np.array([0.5]))


def test_a_rule_may_be_random():
    rng = np.random.default_rng(0)
    op = ag.primitive(lambda x: x + 0 * rng.random(), lambda g, out, x: g + 1e-9 * rng.random())
    assert_allclose(ag.grad(lambda x: op(op(x)))(1.0), 1)


def test_a_rule_may_share_a_constant_with_its_forward_function():
    scale = np.array([2.0, 3.0])
    op = ag.primitive(lambda x: scale * x**2, lambda g, out, x: 2 * g * scale * x)
    assert_allclose(ag.hessian(lambda x: op(x).sum())(np.ones(2)), np.diag(2 * scale))


def test_a_rule_that_leaves_the_tape_has_no_second_derivative():
    op = ag.primitive(np.sin, lambda g, out, x: g * np.cos(getattr(x, "data", x) if x.ndim == 0 else x), name="sine")
    with pytest.raises(RuntimeError, match="sine takes numbers off the tape"):
        ag.grad(lambda x: ag.gradients(op(x), x)[0])(1.0)


@pytest.mark.parametrize("name", sorted({op.name for op in BUILT_IN}))
def test_the_name_of_an_op_means_nothing(name):
    op = ag.primitive(lambda x: x**3, lambda g, out, x: 3 * g * x**2, name=name)
    w = ag.Tensor([0.5, -1.5, 2.0], "w")
    loss = op(w).sum()
    assert ag.cross_check(loss, {w: 3 * w.data**2}).ok
    assert not ag.cross_check(loss, {w: 3 * w.data}).ok
    assert "[0.75, 6.75, 12]" in str(ag.explain(loss)) and name in ag.draw(loss).source
