"""The quick paths give what the core gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from op_table import ROWS

import autograd_mini as ag
from autograd_mini.core import history, sweep
from autograd_mini.shortcuts import repeating
from autograd_mini.shortcuts.pulling import quick_history, quick_pull, quick_sweep
from autograd_mini.tensor.recording import Recorded

every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def error_of(row):
    return (ag.sin(row.ours(*map(ag.Tensor, row.inputs()))) ** 2).sum()


def by_the_core(error):
    return dict(sweep(history(error.node), {error.node: np.float64(1)}))


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for node, g in expected.items():
        assert (found[node].shape, found[node].dtype) == (g.shape, g.dtype)
        assert_allclose(found[node], g, rtol=1e-12, atol=1e-14)


@every_row
def test_the_quick_sweep_and_the_quick_pull(row):
    error = error_of(row)
    nodes, (leaves, results) = history(error.node), quick_history(error.node)
    assert results == [node for node in nodes if node.op] and {*leaves, *results} == set(nodes)
    assert_same(quick_sweep(results, error.node, np.float64(1), None), by_the_core(error))
    assert_same(dict(sweep(nodes, {error.node: np.float64(1)}, quick_pull)), by_the_core(error))


@every_row
def test_the_unrolled_apply(row, monkeypatch):
    quick = history(error_of(row).node)
    monkeypatch.setattr(ag.Tensor, "apply", Recorded.apply)
    for a, b in zip(quick, history(error_of(row).node), strict=True):
        assert (a.op, a.path, a.options.keys()) == (b.op, b.path, b.options.keys())
        assert [x.requires_grad for x in a.parents] == [x.requires_grad for x in b.parents]
        for x, y in zip((a.value, *a.args), (b.value, *b.args), strict=True):
            assert type(x) is type(y)
            assert_array_equal(x, y, strict=True)


def test_a_written_pass_runs_only_on_tapes_of_its_own_form(monkeypatch):
    monkeypatch.setattr(repeating, "FIRST_AFTER", 1)
    rng = np.random.default_rng(0)

    def error(variant):
        w, b = ag.Tensor(rng.normal(size=(3, 3))), ag.Tensor(rng.normal(size=(3, 3) if variant == "shape" else 3))
        other = {"shared": w, "constant": np.eye(3), "deeper": w * 2}.get(variant, ag.Tensor(np.eye(3)))
        f = ag.sin if variant == "op" else ag.tanh
        return (f(w @ other + b) * w).sum(axis=(0, 1) if variant == "option" else None)

    for _ in range(70):
        error("usual").backward()
    usual = error("usual")
    assert any(written(usual.node, np.float64(1)) for written in repeating.written_passes[usual.node.op])
    for variant in ["usual", "shape", "shared", "constant", "deeper", "op", "option"] * 3:
        result = error(variant)
        result.backward()
        assert_same({node: node.grad for node in history(result.node)}, by_the_core(result))


def test_a_written_pass_still_accumulates_and_still_reports_nan():
    def step(w):
        with np.errstate(invalid="ignore"):
            (ag.sqrt(w) ** 2).sum().backward()

    for _ in range(300):
        step(w := ag.Tensor([1.0, 4.0]))
    step(w)
    assert w.grad.tolist() == [2, 2]
    with pytest.raises(FloatingPointError, match="sqrt"):
        step(ag.Tensor([0.0, 4.0]))
