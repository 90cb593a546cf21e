"""Data as people hold it, micrograd's idioms, the transforms, and what a type checker sees."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag
import nn

TABLE = [[1, 0], [3, 1]]


@pytest.mark.parametrize("data", [TABLE, np.uint8(TABLE), pd.DataFrame({"a": [1, 3], "b": [False, True]})])
def test_data_in_any_form_gives_the_same_result(data):
    clean, w, model = np.array(TABLE, float), ag.Tensor([[2.0, 3.0], [4.0, 5.0]]), nn.MLP([2, 2], seed=0)
    for f in (ag.Tensor, lambda x: x * w, lambda x: w @ x, model, lambda x: nn.cosine_loss(w, x)):
        assert_allclose(f(data).data, f(clean).data)
    for f in (ag.softmax, ag.softplus, ag.gelu, ag.norm, ag.std):
        assert_allclose(f(data), f(clean))
    assert_allclose((pd.Series([1, 2], index=[7, 3]) - w[0]).data, [-1, -1])


@pytest.mark.parametrize("data", [1j, ["a"], [[1], [1, 2]], [None]])
def test_what_is_not_real_numbers_is_refused(data):
    with pytest.raises((TypeError, ValueError), match=r"real numbers|different lengths"):
        ag.Tensor(data)


def test_micrograd_idioms():
    ws, b = [ag.Tensor(0.0), ag.Tensor(0.0)], ag.Tensor(0.5)
    for _ in range(50):
        loss = (sum((w * x for w, x in zip(ws, [1, 2])), b).relu() - 3) ** 2
        for p in [*ws, b]:
            p.grad = 0
        loss.backward()
        for p in [*ws, b]:
            p.data -= 0.05 * p.grad
    assert loss.data < 1e-12


def test_ufunc_methods_and_integer_division():
    x = ag.Tensor([5.0, 7.0])
    (np.add.reduce(x % 2) + np.multiply.outer(x, x)[0, 1] + np.multiply.accumulate(x)[0]).backward()
    assert (x.grad.tolist(), (x // 2).tolist()) == ([9, 6], [2, 3])


def test_the_determinant_of_a_singular_matrix_has_a_gradient():
    assert_allclose(ag.grad(ag.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]])), [[4, -2], [-2, 1]])


@pytest.mark.parametrize("n", [3, 40])
def test_jacobians_by_rows_and_by_columns(n):
    t = np.linspace(0, 1, n)
    jacobian = ag.jacobian(lambda p: p["a"] * ag.exp(p["k"][0] * t))({"a": 2.0, "k": np.array([3.0]), "idle": 1.0})
    assert_allclose(jacobian["a"], np.exp(3 * t))
    assert_allclose(jacobian["k"], (2 * t * np.exp(3 * t))[:, None])
    assert jacobian["idle"].tolist() == [0] * n
    assert_allclose(ag.hessian(lambda k: ag.exp(k * t))(3.0), t * t * np.exp(3 * t))


def test_an_infinite_slope_stays_in_its_own_entry_of_a_jacobian():
    assert ag.jacobian(ag.sqrt)(np.array([0.0, 1.0])).tolist() == [[np.inf, 0], [0, 0.5]]


def test_transforms_are_on_the_tape_only_for_what_is_recorded_outside():
    w = ag.Tensor(2.0)
    assert type(ag.grad(lambda x: x * ag.Tensor(3.0))(1.0)) is np.float64
    with ag.no_grad():
        assert type(ag.grad(lambda x: w * x)(1.0)) is np.float64
    slopes = ag.elementwise_grad(lambda x: w * x**2)(np.array([1.0, 2.0]))
    assert w.grad == 0
    (slopes.sum() + ag.jacobian(lambda x: w * x * np.ones(10))(1.0).sum()).backward()
    assert w.grad == 16
    with pytest.raises(ValueError, match="does not depend"):
        ag.gradients(w * 2, [ag.Tensor(1.0)])


USER_MODEL = """
import autograd_mini as ag
import nn

class Model(nn.Module):
    def __init__(self) -> None:
        self.layer = nn.Linear(2, 2)

    def forward(self, x: ag.Tensor) -> ag.Tensor:
        return ag.gelu(self.layer(x)).at[0].set(0).std(0)

def pieces(x: ag.Tensor) -> ag.Tensor:
    return ag.concatenate(ag.split(x, 2), axis=0)

def chosen(x: ag.Tensor) -> ag.Tensor:
    return ag.where(x > 0, 0.0, ag.einsum("i,i->i", x, ag.dot([1.0], x)))

def loss(x: ag.Tensor) -> ag.Tensor:
    return nn.squared_error(Model()(x), x) + ag.sum(x, axis=0, keepdims=True)

ag.sum(ag.Tensor(1.0), axes=0)  # type: ignore[call-overload]
"""


def test_a_strictly_typed_model_passes_mypy(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "model.py").write_text(USER_MODEL)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", str(tmp_path / "model.py")]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(ag.__file__).parent.parent)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda t: t ^ 2, r"x \*\* 2"),
        (lambda t: ag.max(t, t), r"maximum\(a, b\)"),
        (lambda t: np.min(t, 0.0), r"minimum\(a, b\)"),
        (lambda t: ag.grad(t)(1.0), "the function itself"),
        (lambda t: setattr(nn.Linear(1, 1), "weight", [[1.0]]), r"weight\.data = "),
    ],
)
def test_a_slip_names_its_fix(slip, words):
    with pytest.raises(TypeError, match=words):
        slip(ag.Tensor(2.0))
