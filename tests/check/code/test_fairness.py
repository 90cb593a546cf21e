"""No right program is accused, and what cannot be judged is said to be so."""

import by_hand
import numpy as np
import pytest

import autograd_mini as ag

RETURN = '    return cost, {"dW1"'
UPDATE = "self.weights[i] -= self.lr * dw"
RIGHT = {
    "float32 data": ("columns", {"dtype": np.float32}),
    "float32 inside": ("columns", {}, ("np.tanh(Z1)", "np.tanh(Z1).astype(np.float32)")),
    "float32 in disguise": ("columns", {}, ("np.tanh(Z1)", 'np.tanh(Z1).astype("f")')),
    "zero weights": ("columns", {"scale": 0}),
    "saturated": ("columns", {"scale": 8}),
    "ε in the log": ("columns", {}, ("np.log(A2)", "np.log(A2 + 1e-4)"), ("np.log(1 - A2)", "np.log(1 - A2 + 1e-4)")),
    "a clipped probability": ("columns", {"scale": 5}, ("np.log(A2)", "np.log(np.clip(A2, 1e-3, 1))")),
    "ε in a division": ("columns", {}, ("A2 - Y", "(A2 - Y) / (A2 * (1 - A2) + 1e-4) * A2 * (1 - A2)")),
    "at a kink": ("classifier", {}, ("self.rng.normal(size=(a, b))", "np.zeros((a, b))")),
    "np.random dropout": ("classifier", {}, ("self.rng.random(", "np.random.random(")),
    "idle clipping": ("columns", {}, (RETURN, f"    dW1 = np.clip(dW1, -50, 50)\n{RETURN}")),
    "momentum": (
        "classifier",
        {},
        (UPDATE, "self.v[i] = 0.9 * self.v[i] - self.lr * dw\n            self.weights[i] += self.v[i]"),
        ("self.keep, self.lr = keep, 0.1", "self.keep, self.lr, self.v = keep, 0.1, [w / 9 for w in self.weights]"),
    ),
}
UNDECIDED = {
    "limit, at columns.py, line 22": ("columns", (RETURN, f"    dW1 = np.clip(dW1, -0.01, 0.01)\n{RETURN}")),
    "clipping": (
        "columns",
        (RETURN, f"    if np.linalg.norm(dW1) > 0.01:\n        dW1 *= 0.01 / np.linalg.norm(dW1)\n{RETURN}"),
    ),
    "Adagrad": (
        "classifier",
        (UPDATE, "self.m[i] = self.m.get(i, 0) + dw**2\n            " + UPDATE + " / np.sqrt(self.m[i] + 1e-8)"),
        ("self.keep, self.lr = keep, 0.1", "self.keep, self.lr, self.m = keep, 0.1, {}"),
    ),
    "random": ("classifier", ("self.rng.random(", "np.random.default_rng().random(")),
    "rounded": ("columns", (RETURN, '    return round(cost, 2), {"dW1"')),
}


@pytest.mark.parametrize("case", RIGHT)
def test_right_code_is_right(case, tmp_path):
    name, options, *changes = RIGHT[case]
    assert (report := by_hand.checked(name, tmp_path, *changes, **options)).ok, report


@pytest.mark.parametrize("case", [case for case in RIGHT if RIGHT[case][0] == "columns"])
def test_a_slip_beside_it_is_still_found(case, tmp_path):
    name, options, *changes = RIGHT[case]
    report = by_hand.checked(name, tmp_path, *changes, ("1 - A1**2", "1 - Z1**2"), seconds=60, **options)
    assert [edit.new.strip() for edit in report.edits] == ["dZ1 = W2.T.dot(dZ2) * (1 - A1**2)"], report


@pytest.mark.parametrize("words", UNDECIDED)
def test_what_cannot_be_judged_is_said_to_be_so(words, tmp_path):
    name, *changes = UNDECIDED[words]
    report = by_hand.checked(name, tmp_path, *changes)
    assert not report.ok and not report.edits and "wrong" not in [row.verdict for row in report.rows], report
    assert report.findings[0].kind == "cannot_tell" and words in report.findings[0].message


def test_dropout_that_the_loss_does_not_have_is_not_held_against_the_step():
    def step(net):
        net["w"] -= 0.1 * np.cos(net["w"]) * (np.random.rand(20) < 0.5) * 2

    report = ag.check_step(step, {"w": np.arange(20.0)}, loss=lambda net: np.sin(net["w"]).sum(), lr=0.1, seconds=0)
    assert report.rows[0].verdict == "cannot tell" and "draws random numbers" in report.findings[0].message


def test_one_wrong_element_of_many_is_found():
    def f(w, nudge):
        gradient = np.cos(w)
        gradient[123, 45] *= nudge
        return np.sin(w).sum(), gradient

    w = np.random.default_rng(0).normal(size=(784, 100))
    assert ag.check_function(f, w, 1).ok and not ag.check_function(f, w, 0.5, seconds=0).ok


@pytest.mark.parametrize("seed", range(6))
def test_unscaled_inputs_do_not_turn_an_epsilon_against_the_code(seed):
    def f(w, x, y):
        p = 1 / (1 + np.exp(-np.clip(x @ w, -20, 20)))
        return -np.mean(y * np.log(p + 1e-9) + (1 - y) * np.log(1 - p + 1e-9)), x.T @ (p - y) / len(x)

    rng = np.random.default_rng(seed)
    assert ag.check_function(f, np.zeros(3), rng.uniform(30, 100, (50, 3)), rng.integers(2, size=50), seconds=0).ok
