"""Code is checked in the shape that it has, with its data as people hold it."""

import json
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import by_hand
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import autograd_mini as ag
import nn
from autograd_mini.__main__ import main

RNG = np.random.default_rng(0)
X, Y, W, B = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 2)), RNG.normal(size=(3, 2)), RNG.normal(size=2)
Pair = namedtuple("Pair", "W b")


@dataclass
class Model:
    W: np.ndarray
    b: np.ndarray
    rate: float = 0.1


def linear(w, b, bias_factor):
    error = X @ np.asarray(w) + np.asarray(b) - Y
    return (error**2).sum() / 2, X.T @ error, error.sum(axis=0) * bias_factor


LAYOUTS = {
    "tuple": ((W, B), lambda p: p, lambda e, w, b: (e, (w, b))),
    "flat result": ([W, B], lambda p: p, lambda e, w, b: (e, w, b)),
    "loss last": ([W, B], lambda p: p, lambda e, w, b: ([w, b], e)),
    "names in another order": ({"W": W, "b": B}, lambda p: (p["W"], p["b"]), lambda e, w, b: (e, {"db": b, "dW": w})),
    "other marks": ({"W": W, "b": B}, lambda p: (p["W"], p["b"]), lambda e, w, b: (e, {"b_grad": b, "dL_dW": w})),
    "extras": ({"W": W, "b": B}, lambda p: (p["W"], p["b"]), lambda e, w, b: (e, {"dZ": Y, "dW": w, "db": b})),
    "named tuple": (Pair(W, B), lambda p: p, lambda e, w, b: (e, Pair(w, b))),
    "object": (Model(W, B), lambda p: (p.W, p.b), lambda e, w, b: (e, {"W": w, "b": b})),
    "lists": ([W.tolist(), B.tolist()], lambda p: p, lambda e, w, b: (e, [w.tolist(), b.tolist()])),
    "integers": ([np.ones((3, 2), int), [1, 2]], lambda p: p, lambda e, w, b: (e, [w, b])),
    "one vector out": ([W, B], lambda p: p, lambda e, w, b: (e, np.r_[w.ravel(), b])),
    "one vector in": (np.r_[W.ravel(), B], lambda p: (p[:6].reshape(3, 2), p[6:]), lambda e, w, b: (e, [w, b])),
    "column bias": ([W, B], lambda p: p, lambda e, w, b: (e, [w, b[:, None]])),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gradients_are_paired_with_parameters(layout):
    params, unpack, pack = LAYOUTS[layout]
    for factor in (1, 1.001):
        report = ag.check_function(lambda p, k: pack(*linear(*unpack(p), k)), params, factor, seconds=0)
        assert report.ok == (factor == 1), report
        assert report.rows[-1].verdict == ("right" if factor == 1 else "wrong")


def test_a_missing_gradient_is_wrong():
    def f(p):
        loss, dw, _ = linear(p["W"], p["c"], 1)
        return loss, {"dW": dw}

    report = ag.check_function(f, {"W": W, "c": B}, seconds=0)
    assert [row.verdict for row in report.rows] == ["right", "wrong"] and report.score == 0.5


def test_weights_that_are_views_of_one_vector_stay_so():
    class Net:
        def __init__(self):
            self.flat = np.r_[W.ravel(), B]
            self.W, self.b = self.flat[:6].reshape(3, 2), self.flat[6:]

        def step(self):
            _, dw, db = linear(self.W, self.b, 1)
            self.flat -= 0.1 * np.r_[dw.ravel(), db]

    assert ag.check_step(Net.step, Net(), loss=lambda net: linear(net.W, net.b, 1)[0], lr=0.1).ok


def test_a_teachers_loss_is_the_truth():
    def f(p):
        loss, dw, db = linear(*p, 1)
        return loss, [dw, db]

    assert ag.check_function(f, [W, B]).ok
    assert not ag.check_function(f, [W, B], loss=lambda p: linear(*p, 1)[0] + (p[0] ** 2).sum(), seconds=0).ok


def test_an_array_that_is_neither_updated_nor_known_as_data_is_asked_about():
    def step(net):
        net["W"] -= 0.1 * linear(net["W"], net["mu"], 1)[1]

    net, options = {"W": W, "mu": B}, {"loss": lambda net: linear(net["W"], net["mu"], 1)[0], "lr": 0.1}
    assert [row.verdict for row in ag.check_step(step, net, **options).rows] == ["right", "cannot tell"]
    assert ag.check_step(step, net, params=["W"], **options).ok
    assert ag.check_step(step, net, params=["W", "mu"], seconds=0, **options).rows[1].verdict == "wrong"


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("missing_batch_mean", ("        delta /= len(x)\n", "")),
        ("sign", ("delta /= len(x)", "delta /= -len(x)")),
        ("constant_factor", ("delta /= len(x)", "delta /= len(x) / 2")),
    ],
)
def test_a_factor_common_to_all_gradients_has_no_line(kind, change, tmp_path):
    report = by_hand.checked("classifier", tmp_path, change)
    assert [(f.kind, f.where) for f in report.findings] == [(kind, "everywhere")]
    assert not report.edits and ", line" not in str(report)


def test_a_crash_is_a_finding_with_its_line(tmp_path):
    report = by_hand.checked("columns", tmp_path, ("dZ2 = A2 - Y", "dZ2 = A2 - Y + unknown(3)"), seconds=0)
    assert (report.findings[0].kind, report.findings[0].where) == ("crash", "columns.py, line 16")
    assert "NameError" in str(report) and report.score == 0 and not report.ok


def test_the_forward_pass_is_never_edited(tmp_path):
    report = by_hand.checked("columns", tmp_path, ("Z2 = W2.dot(A1)", "Z2 = W2.T.dot(A1)"), seconds=1)
    assert report.findings[0].kind == "crash" and not report.edits
    report = by_hand.checked("columns", tmp_path, ("A1 = np.tanh(Z1)", "A1 = np.sin(Z1)"), seconds=1)
    assert not report.ok and all(edit.line > 15 for edit in report.edits) and (tmp_path, 12) not in report.suspects


def test_reveal_keeps_the_fix_back(tmp_path):
    fix, where, verdict = (
        by_hand.checked("columns", tmp_path, ("1 - A1**2", "1 - Z1**2"), reveal=level)
        for level in ("fix", "where", "verdict")
    )
    assert "dW1 and db1 are wrong; dW2 and db2 are right. With this edit, every gradient is right:" in str(fix)
    assert "so it needs the activation A1, and not Z1" in str(fix)
    for report in (where, verdict):
        everything = str(report) + report._repr_html_() + json.dumps(report.to_dict(), allow_nan=False)
        assert "A1" not in everything and report.score == 0.5
        assert ("line 19" in everything) == (report is where)


def test_a_file_that_changed_after_it_was_loaded_is_not_quoted(tmp_path):
    module = by_hand.load("columns", tmp_path, ("1 - A1**2", "1 - Z1**2"))
    by_hand.load("columns", tmp_path, ("1 - A1**2", "1 + A1**2 "))
    report = module.check(ag)
    assert not report.ok and not report.edits and "has changed" in str(report)


def test_check_backprop_gives_an_edit():
    def backprop(weights, biases, x, d):
        z = np.tanh(x @ weights[0].T + biases[0])
        delta2 = (z @ weights[1].T + biases[1] - d) / len(x)
        delta1 = delta2 @ weights[1]
        return [delta1.T @ x, delta2.T @ z], [delta1.sum(axis=0), delta2.sum(axis=0)]

    report = nn.check_backprop(nn.MLP([3, 4, 2], seed=0), X, Y, nn.squared_error, backprop, seconds=60)
    assert [edit.new.strip() for edit in report.edits] == ["delta1 = delta2 @ weights[1] * (1 - z**2)"]
    assert report.findings[0].kind == "derivative_omitted"


START = "import numpy as np\nnp.random.seed(0)\nX, y, lr = np.random.randn(6, 3), np.random.randn(6), 0.1\n"
SCRIPTS = {
    "while": ("(e**2).mean()", "w = np.zeros(3)\nwhile True:\n  e = X @ w - y\n  w = w - lr * K * 2 * X.T @ e / 6"),
    "samples": ("e**2", "w = [0, 0, 0]\nfor _ in range(9):\n  for x, t in zip(X, y):\n    e = np.dot(w, x) - t\n    for j in range(3):\n      w[j] -= lr * K * 2 * e * x[j]"),
    "summed": ("total", "w = np.ones(3)\nfor _ in range(9):\n  total, g = 0, 0\n  for x, t in zip(X, y):\n    total += (w @ x - t) ** 2\n    g += 2 * (w @ x - t) * x\n  w -= lr * K * g"),
    "function": ("loss", "def main(rate=lr):\n  w = np.ones(3)\n  for _ in range(9):\n    loss: float = ((X @ w - y) ** 2).sum() + w @ w\n    w -= lr * K * 2 * (X.T @ (X @ w - y) + w)\n  return w\nmain()"),
    "call": ("cost()", "ws = [np.ones(3), np.ones(1)]\ncost = lambda: ((X @ ws[0] + ws[1] - y) ** 2).sum() / 2\nfor _ in range(9):\n  e = X @ ws[0] + ws[1] - y\n  for w, g in zip(ws, [X.T @ e, e.sum()]):\n    w -= lr * K * g"),
    "decay": ("e @ e / 2 + w @ w / 2", "w = np.ones(3)\nfor _ in range(9):\n  e = X @ w - y\n  w -= lr * K * (X.T @ e + w)\n  lr *= 0.5"),
    "reused": ("e @ e / 2", "w = np.ones(3)\nfor _ in range(9):\n  e = X @ w - y\n  e = X.T @ e\n  w -= lr * K * e"),
}  # fmt: skip


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_training_loop_is_found(name):
    loss, text = SCRIPTS[name]
    assert (report := ag.check_script(START + text.replace("K", "1"), loss=loss, lr="lr")).ok, report
    report = ag.check_script(START + text.replace("K", "1.01"), loss=loss, lr="lr", seconds=0)
    assert {row.verdict for row in report.rows} == {"wrong"}, report


def test_a_script_that_does_not_fit_says_why():
    text = START + SCRIPTS["while"][1].replace("K", "1").replace("while True", "for _ in range(3)")
    assert "variable named error" in str(ag.check_script(text, loss="error @ error", lr="lr"))
    assert "no for or while loop" in str(ag.check_script(START, loss="e", lr=1))
    assert ag.check_script("x = 1\ny = (\n", loss="x", lr=1).findings[0].where == "<script>, line 2"
    with pytest.raises(FileNotFoundError, match="no file"):
        ag.check_script("nowhere.py", loss="e", lr=1)
    with pytest.raises(ValueError, match="expression"):
        ag.check_script(text, loss="e +", lr=1)


def test_the_command(tmp_path, capsys):
    file = by_hand.load("script", tmp_path, ("delta1.dot(syn1.T)", "error.dot(syn1.T)")).__file__
    words = ["check", file, "--loss", "0.5 * (error**2).sum()", "--lr"]
    assert main([*words, "alpha"]) == 1
    assert "+ delta0 = delta1.dot(syn1.T) * hidden * (1 - hidden)" in capsys.readouterr().out
    by_hand.load("script", tmp_path)
    assert main([*words, "0.5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == 1
    with pytest.raises(SystemExit, match="2"):
        main(["check", file])
    assert "--loss" in capsys.readouterr().err


def test_a_function_in_a_notebook_cell_is_repaired():
    cells = ["import numpy as np, autograd_mini as ag\nx = np.array([1.0, 2.0])", """
    def f(w):
        y = np.tanh(w * x)
        return y.sum(), x * (1 - y)
    """, "ag.check_function(f, np.array([0.3, 0.4]), seconds=60)"]  # fmt: skip
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(dedent(cell).strip()) for cell in cells])
    NotebookClient(notebook, timeout=120).execute()
    shown = notebook.cells[-1].outputs[-1]["data"]["text/html"]
    assert "Cell In[2], line 3" in shown and "+ return y.sum(), x * (1 - y" in shown


def test_the_example_marks_a_class():
    example = Path(__file__).parents[3] / "examples" / "marking" / "mark.py"
    out = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", "pytest", "-q", example], capture_output=True
    ).stdout.decode()
    assert "5 failed, 1 passed" in out and "With this edit" not in out
    for line in (
        "01  100%",
        "02   50%",
        "03    0%  crash",
        "04    0%  constant_factor",
        "  2  derivative_of_wrong_value",
    ):
        assert line in out


def test_a_wrong_index_is_found_though_it_is_0_in_the_first_turn():
    text = (
        START
        + "w = np.ones(3)\nfor epoch in range(9):\n  for i in range(6):\n    e = X[i] @ w - y[i]\n    w -= lr * e * X[epoch]"
    )
    assert [edit.new for edit in ag.check_script(text, loss="e**2 / 2", lr="lr").edits] == ["    w -= lr * e * X[i]"]


def test_a_loss_that_is_logged_after_the_update_is_read_before_it():
    text = (
        START
        + "w = np.ones(3)\nfor _ in range(9):\n  w = w - lr * X.T @ (X @ w - y)\n  cost = ((X @ w - y) ** 2).sum() / 2"
    )
    assert ag.check_script(text, loss="cost", lr="lr").ok
    report = ag.check_script(text.replace("- lr", "- 0.01"), loss="cost", lr=0.01, seconds=0)
    assert report.findings[0].kind == "cannot_tell" and "after the update" in str(report)
    assert "summ" in str(ag.check_script(text, loss="cost.summ()", lr="lr"))


def test_a_layer_that_leaves_a_gradient_out_is_not_right():
    def forward(x, w):
        return x @ w, (x, w)

    report = ag.check_layer(forward, lambda dout, cache: (None, cache[0].T @ dout), X, W, seconds=0)
    assert [row.verdict for row in report.rows] == ["wrong", "right"]
    assert not ag.check_layer(forward, lambda dout, cache: cache[0].T @ dout, X, W).ok
    assert ag.check_layer(forward, lambda dout, cache: cache[0].T @ dout, X, W, params=["w"]).ok


def test_the_gradient_of_a_loss_layer_is_that_of_its_prediction():
    def forward(y_true, y_pred):
        return ((y_true - y_pred) ** 2).sum(), y_pred - y_true

    assert ag.check_layer(forward, lambda dout, error: 2 * dout * error, Y, Y[::-1] * 2).ok
    assert not ag.check_layer(forward, lambda dout, error: -2 * dout * error, Y, Y[::-1] * 2, seconds=0).ok


def test_positive_inputs_do_not_hide_a_missing_mask():
    assert not ag.check_layer(lambda x: (np.maximum(x, 0), x), lambda dout, x: dout, np.arange(1.0, 7), seconds=0).ok
