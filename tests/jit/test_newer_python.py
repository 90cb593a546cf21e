"""Lazy imports, `frozendict` and `sentinel` in a compiled function."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd_mini as ag

X = np.arange(3.0)
SETTINGS = """
import numpy as np
scale, table, rng = 2.0, np.ones(3), np.random.default_rng(0)
def scaled(x): return x * scale
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Import some text, beside a module `lazy_settings` that nobody has imported yet."""

    def imported(text):
        (tmp_path / "lazy_settings.py").write_text(SETTINGS)
        (tmp_path / "lazy_user.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("lazy_user")

    yield imported
    for name in ("lazy_settings", "lazy_user"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("lazy import lazy_settings as s", "s.scaled(x) * s.table + s.rng.random()"),
        ("lazy from lazy_settings import rng, scaled, table", "scaled(x) * table + rng.random()"),
    ],
)
def test_what_a_lazy_import_brings_is_watched_from_the_first_call(module, line, result):
    f, rng = ag.jit(module(f"{line}\ndef f(x): return {result}").f), np.random.default_rng(0)
    assert_array_equal(f(X), 2 * X + rng.random())
    settings = sys.modules["lazy_settings"]
    settings.scale, settings.table[:] = 3.0, 4
    assert_array_equal(f(X), 12 * X + rng.random())
    assert f.hits == 2


def test_a_lazy_import_that_fails_matters_only_where_it_is_used(module):
    f = ag.jit(module("lazy import not_installed\ndef f(x): return not_installed.f(x) if x.ndim > 1 else 2 * x").f)
    assert_array_equal(f(X), 2 * X)
    assert f.hits == 1
    with pytest.raises(ModuleNotFoundError):
        f(X[None])


def test_our_own_lazy_names_can_first_be_used_in_a_trace():
    code = "import autograd_mini as ag, nn; print(ag.jit(lambda x: nn.Flatten()(x).sum())(ag.Tensor([[1, 2]])).item())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3.0\n"


def test_a_frozendict_of_parameters_goes_in_and_its_gradient_comes_out():
    f = ag.jit(ag.grad(lambda p: (p["w"] ** 2).sum() * p["k"]))
    for k in (2.0, 3.0):
        grads = f(frozendict(w=X * k, k=k))
        assert type(grads) is frozendict and grads["k"] == 5 * k**2
        assert_array_equal(grads["w"], 2 * X * k**2)
    assert f.traces == 1


def test_state_inside_a_frozendict_is_written_and_watched():
    state = frozendict(total=np.zeros(3), options=frozendict(rates=[1.0]))

    @ag.jit
    def add(x):
        state["total"][...] += state["options"]["rates"][0] * x

    add(X)
    state["options"]["rates"][0] = 2.0
    add(X)
    assert_array_equal(state["total"], 3 * X)


def test_sentinels_of_one_name_are_told_apart_and_can_be_returned():
    first, second = sentinel("unset"), sentinel("unset")
    f = ag.jit(lambda x, mode: (2 * x if mode is first else x, mode))
    for mode, factor in [(first, 2), (second, 1), (first, 2)]:
        assert f(X, mode)[1] is mode
        assert_array_equal(f(X, mode)[0], factor * X)
