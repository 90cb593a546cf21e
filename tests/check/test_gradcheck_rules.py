"""`gradcheck` fails a rule that is right only for some g, and passes one that is right near a pole."""

import numpy as np
import pytest

import autograd_mini as ag

RULES = {
    "forgets g": lambda g, out, x: (x > 0) * 1.0,
    "keeps positive g": lambda g, out, x: np.maximum(g, 0) * (x > 0),
    "keeps negative g": lambda g, out, x: np.minimum(g, 0) * (x > 0),
    "loses the sign": lambda g, out, x: abs(g) * (x > 0),
    "squares g": lambda g, out, x: g * g * (x > 0),
    "clips g": lambda g, out, x: np.clip(g, -5, 5) * (x > 0),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("x", [0.3, [0.3, -1, 2], np.linspace(-1, 2, 300)], ids=np.size)
@pytest.mark.parametrize("summed", [False, True])
def test_a_rule_that_is_not_linear_in_g(rule, x, summed):
    op = ag.primitive(lambda x: np.maximum(x, 0), RULES[rule], name="ramp")
    report = ag.gradcheck(lambda x: op(x).sum() if summed else op(x), x)
    assert not report.ok and report.findings[0].where == "argument 1, through ramp"


def near(*values, size=200):
    return np.r_[values, np.linspace(0.1, 0.9, size)]


@pytest.mark.parametrize("size", [3, 200, 20000])
@pytest.mark.parametrize(
    ("f", "values"),
    [
        (np.log, [1e-6]),
        (np.log, [1e-12, 1e-9, 1e-4]),
        (np.sqrt, [1e-6]),
        (lambda x: 1 / x, [1e-6, -1e-5]),
        (lambda x: np.log(1 - x), [1 - 1e-6]),
        (np.arcsin, [1 - 1e-5]),
        (ag.relu, [1e-7, -1e-7, 0]),
        (np.sin, [1e4]),
    ],
)
def test_a_right_rule_near_a_pole_or_a_kink(f, values, size):
    assert ag.gradcheck(f, near(*values, size=size)).ok


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize("factor", [lambda x: 1.001, lambda x: 1 + 0.1 * (x > 0.5), lambda x: 1 + 0.1 * (x < 0.01)])
def test_a_pole_hides_no_wrong_rule(factor, size):
    log = ag.primitive(np.log, lambda g, out, x: g / x * factor(x), name="my_log")
    assert ag.gradcheck(log, near(1e-6, size=size)).findings[0].name == "wrong_rule"
