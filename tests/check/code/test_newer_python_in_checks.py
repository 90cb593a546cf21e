"""Lazy imports and `frozendict` in checked code."""

import importlib
import sys

import numpy as np

import autograd_mini as ag


def test_parameters_and_gradients_in_frozendicts():
    def f(p, x):
        loss = (p["w"] ** 2 * x).sum() + p["b"] ** 2
        dw = 2 * p["w"] * x
        db = -2 * p["b"]
        return loss, frozendict(w=dw, b=db)

    report = ag.check_function(f, frozendict(w=np.array([1.0, 2, 4]), b=0.7), np.array([3.0, 5, 2]))
    assert report.score == 0.5
    assert [edit.old.strip() for edit in report.edits] == ['db = -2 * p["b"]']
    assert ag.gradcheck(lambda p: (p["w"] ** 2).sum(), frozendict(w=np.ones(2))).score == 1


def test_a_mistake_behind_a_lazy_import_is_repaired(tmp_path, monkeypatch):
    (tmp_path / "lazy_slopes.py").write_text("def slope(z):\n    return 1 + z**2\n")
    (tmp_path / "lazy_net.py").write_text(
        "lazy import numpy as np\nlazy from lazy_slopes import slope\n"
        "def f(w):\n    z = np.tanh(w)\n    return z.sum(), slope(z)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    try:
        report = ag.check_function(importlib.import_module("lazy_net").f, np.array([0.3, -0.8, 1.1]))
    finally:
        for name in ("lazy_net", "lazy_slopes"):
            sys.modules.pop(name, None)
    assert [edit.new.strip() for edit in report.edits] == ["return 1 - z**2"]
