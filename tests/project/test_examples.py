"""Each example does what it says."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


def example(name):
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py")))


def test_scalars_separate_the_moons():
    assert example("two_moons_scalar").main() > 0.95


def test_attention_learns_its_sentence():
    program = example("char_attention")
    assert program.main() == program.TEXT


def test_the_network_solves_its_equation():
    assert example("physics_informed").main() < 2e-3


def test_the_fit_is_within_its_error_bars():
    pytest.importorskip("scipy")
    program = example("scipy_fit")
    values, errors = program.main()
    assert (errors < 0.03).all()
    assert (np.abs(values - program.TRUTH) < 3 * errors).all()


def test_the_custom_op_has_a_second_derivative():
    report, curvature = example("custom_op").main()
    assert report.ok
    assert curvature == pytest.approx(-3 / (8 * np.e**2))
