"""A check leaves the code's files, arrays, variables and random state as they were."""

import builtins
import os
import random
import sys

import by_hand
import numpy as np
import pytest

import autograd_mini as ag
from autograd_mini.check.code.repair.search import Search

MESSY = """
import os, pickle, random
import numpy as np

calls, history, log = 0, [], open("log.txt", "a")


def step(net, x):
    global calls, latest
    calls += 1
    latest = x * random.random() * np.random.rand()
    y = np.tanh(net["W"] @ x)
    history.append(y)
    x *= 1.0
    net["W"] -= 0.1 * np.outer(1 - y, x)
    print(y)
    log.write("a step")
    log.flush()
    np.save("weights.npy", net["W"])
    with open("weights.pickle", "wb") as file:
        pickle.dump(net, file)
    os.remove("precious.txt")
"""


def check(module, net, **options):
    x = np.array([1.0, 2.0, -1.0])
    return ag.check_step(module.step, net, x, loss=lambda net, x: np.tanh(net["W"] @ x).sum(), lr=0.1, **options)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_nothing_is_changed(is_interrupted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "precious.txt").write_text("keep")
    module, net = by_hand.run(MESSY, tmp_path / "messy.py"), {"W": np.full((2, 3), 0.1)}

    def everything():
        files = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
        ours = [module.step.__code__, *map(id, vars(module).values()), *vars(builtins), sys.stdout]
        return files, ours, net["W"].tolist(), list(module.history), random.getstate(), str(np.random.get_state())

    def interrupted(*_):
        raise KeyboardInterrupt

    if is_interrupted:
        monkeypatch.setattr(Search, "_follow", interrupted)
    before = everything()
    report = check(module, net, seconds=60)
    assert everything() == before and capsys.readouterr().out == ""
    assert not report.ok and report.suspects[0][1] == 15
    assert "stopped" in str(report) if is_interrupted else len(report.edits) == 1
    os.remove("precious.txt")  # Outside a check, nothing is blocked.
    module.log.close()


def test_a_script_leaves_no_file_and_no_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "its_helper.py").write_text("def slope(w):\n    return 2 * w\n")
    (tmp_path / "train.py").write_text(
        "import numpy as np\nfrom its_helper import slope\nnp.random.seed(5)\nnp.savetxt('start.txt', [1])\nw = 1.0\n"
        "for _ in range(10**9):\n    loss = w * w\n    w -= 0.1 * slope(w)\nopen('done.txt', 'w')\n"
    )
    before = sorted(os.listdir()), list(sys.path), str(np.random.get_state())
    assert ag.check_script("train.py", loss="loss", lr=0.1).ok
    assert (sorted(os.listdir()), sys.path, str(np.random.get_state())) == before and "its_helper" not in sys.modules


def test_a_generator_is_not_used_up():
    batches = (np.ones(2) for _ in range(3))
    report = ag.check_function(lambda w: (w @ (x := next(batches)), x), np.ones(2))
    assert report.findings[0].kind == "cannot_tell" and len(list(batches)) == 3


def test_an_edit_that_makes_a_loop_endless_is_given_up():
    def f(w):
        k, gradient = 0, np.zeros(3)
        while k < 3:
            gradient[k] = np.cosh(w[k] * 1.7) ** 3
            k += 1
        return np.sin(w).sum(), gradient

    report = ag.check_function(f, np.ones(3), seconds=1)
    assert not report.ok and not report.edits and report.suspects


def test_defaults_and_class_attributes_are_copied_too():
    velocity = np.zeros(2)

    class Net:
        _W = np.ones(2)

        def step(self, v=velocity):
            v += 1
            Net._W -= 0.1 * np.cos(Net._W)

    assert ag.check_step(Net.step, Net(), loss=lambda net: np.sin(net._W).sum(), lr=0.1).ok
    assert not velocity.any() and Net._W.tolist() == [1, 1]
