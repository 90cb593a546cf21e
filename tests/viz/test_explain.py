import math
import re

import numpy as np
import pytest

import autograd_mini as ag
import nn


def test_a_neuron_in_full():
    x, w, b = ag.Tensor(1.5), ag.Tensor(0.8), ag.Tensor(0.3)
    y = ag.tanh(w * x + b)
    assert str(ag.explain(y)).split("\n\n")[1].splitlines() == [
        "Backward",
        "  ∂y/∂y = 1",
        "  1. ∂y/∂v₂ = ∂y/∂y × ∂y/∂v₂ = 1 × (1 − y²) = 1 × 0.181 = 0.181",
        "  2. ∂y/∂v₁ = ∂y/∂v₂ × ∂v₂/∂v₁ = 0.181 × 1 = 0.181",
        "  3. ∂y/∂b = ∂y/∂v₂ × ∂v₂/∂b = 0.181 × 1 = 0.181",
        "  4. ∂y/∂w = ∂y/∂v₁ × ∂v₁/∂w = 0.181 × x = 0.181 × 1.5 = 0.271",
        "  5. ∂y/∂x = ∂y/∂v₁ × ∂v₁/∂x = 0.181 × w = 0.181 × 0.8 = 0.145",
    ]
    assert "v₁ = w·x = 0.8·1.5 = 1.2" in str(ag.explain(y))


def test_a_fan_out_adds_to_what_came_so_far():
    a, b = ag.Tensor(2.0), ag.Tensor(1.0)
    e = (a + b) * (b + 1)
    first, second = [step for step in ag.explain(e).steps if step.tensor == "b"]
    assert (first.share, first.total, first.complete) == (3, 3, False)
    assert (second.share, second.total, second.complete) == (2, 5, True)
    assert second.text == "∂e/∂b = so far + ∂e/∂v₁ × ∂v₁/∂b = 3 + 2 × 1 = 5"


def test_paths_and_their_shares():
    a, b = ag.Tensor(2.0), ag.Tensor(1.0)
    c, d = a + b, b + 1
    e = c * d
    explanation = ag.explain(e, wrt=b)
    assert [(path.names, path.factors, path.share) for path in explanation.paths] == [
        (("e", "d", "b"), (3, 1), 3),
        (("e", "c", "b"), (2, 1), 2),
    ]
    assert explanation.gradients == {"b": 5} and "a" not in [step.tensor for step in explanation.steps]
    assert "e → d → b:  3 × 1 = 3" in str(explanation)
    assert ag.explain(e, wrt=c).gradients == {"c": 2}


def test_many_paths_are_counted_and_the_largest_are_shown():
    x = ag.Tensor(1.0)
    y = x
    for _ in range(50):
        y = 0.75 * y + 0.25 * y
    explanation = ag.explain(y, x)
    assert explanation.path_count == 2**50
    assert [path.share for path in explanation.paths] == pytest.approx([0.75**50] + [0.75**49 / 4] * 5)
    assert f"the other {2**50 - 6:,} together:  1" in str(explanation)
    for _ in range(50):
        y = y + y
    assert "Over 10¹⁸ paths" in str(ag.explain(y, x))


def test_paths_between_tensors_add_up():
    model = nn.MLP([2, 3, 1], seed=0)
    weight = model.layers[0].weight
    loss = nn.squared_error(model([[1.0, 2.0]]), [[0.5]]) + nn.l2_penalty(model, 0.1) + weight[0, 1]
    paths = ag.explain(loss, weight).paths
    loss.backward()
    assert len(paths) == 3
    np.testing.assert_allclose(sum(path.share for path in paths), weight.grad)


def test_a_path_that_was_not_taken_has_no_share():
    x = ag.Tensor(-4.0)
    with np.errstate(invalid="ignore"):
        y = ag.where(x > 0, ag.sqrt(x), x * 2)
    assert [path.share for path in ag.explain(y, x).paths] == [2, 0]


def test_indexing_a_scalar():
    x = ag.Tensor(3.0)
    assert [path.factors for path in ag.explain(x[...] * 2, x).paths] == [(2, 1)]


def test_one_share_is_never_written_as_the_whole_gradient():
    x = ag.Tensor(3.0)
    y = x * x
    assert [step.text.split(" = ")[1] for step in ag.explain(y).steps] == [
        "∂y/∂y × ∂y/∂x (left)",
        "so far + ∂y/∂y × ∂y/∂x (right)",
    ]
    assert "y → x (right):  3" in str(ag.explain(y, x))
    assert "∂y/∂x (direct)" in str(ag.explain((ag.sin(x) + x).named("y")))


def test_a_value_is_written_one_way_and_keeps_its_whole_digits():
    w, y = ag.Tensor(1234.5), ag.Tensor(1234.0)
    r = w - y
    assert "w = 1234.5\n  y = 1234\n  r = w − y = 1234.5 − 1234 = 0.5\n" in str(ag.explain(r))
    p = ag.Tensor(0.99995)
    assert "y = 1 − p = 5×10⁻⁵\n" in str(ag.explain(1 - p))


def test_digits_reach_every_format_and_no_other_picture(tmp_path):
    x = ag.Tensor(1.0)
    y = x / 3
    explanation = ag.explain(y, digits=5)
    picture = explanation.save(tmp_path / "a.dot").read_text(encoding="utf-8")
    page = explanation.html().replace(repr(1 / 3), "")  # The quiz holds its answers in full.
    for text in (str(explanation), explanation.latex(), page, picture, ag.draw(y, digits=5).source):
        assert set(re.findall(r"0\.333+", text)) == {"0.33333"}
    assert set(re.findall(r"0\.333+", ag.draw(y).source)) == {"0.333"}


def test_a_letter_with_digits_is_mathematics_in_latex():
    w1 = ag.Tensor(2.0)
    assert r"\mathit{w1} &= 2" in ag.explain(w1 * 2).latex()


def test_changing_a_step_does_not_reach_the_tape():
    a, b = ag.Tensor([1.0, 2.0]), ag.Tensor([3.0, 4.0])
    y = a @ b
    explanation = ag.explain(y)
    for step in explanation.steps:
        step.share[:] = step.total[:] = math.nan
    assert ag.explain(y).gradients["a"].tolist() == explanation.gradients["a"].tolist() == [3, 4]


def test_latex_is_balanced_and_plain_enough_for_pdflatex():
    model = nn.MLP([2, 5, 2], "relu", seed=0)
    loss = nn.softmax_cross_entropy(model([[1e-7, 2.0], [0.5, -1.0]]), [0, 1])
    text = ag.explain(loss, model.layers[0].weight).latex()
    assert text.isascii()
    assert r"\nabla W_{1} &= {\delta_{1}}^\top\,x" in text.replace(" _", "_")
    bare = re.sub(r"\\[{}]", "", text)
    assert bare.count("{") == bare.count("}") and text.count(r"\left") == text.count(r"\right")


def test_saving(tmp_path):
    x = ag.Tensor(3.0)
    explanation = ag.explain(x * x)
    for suffix, start in {"txt": "Forward", "tex": "\\[", "html": "<!DOCTYPE html>", "dot": "digraph"}.items():
        assert explanation.save(tmp_path / f"steps.{suffix}").read_text(encoding="utf-8").startswith(start)


def test_mistakes_name_the_fix():
    x, other = ag.Tensor(3.0), ag.Tensor(1.0)
    with pytest.raises(ValueError, match="does not depend on wrt"):
        ag.explain(x * x, other)
    with pytest.raises(TypeError, match="wrt=w"):
        ag.explain(x * x, "x")
    with pytest.raises(ValueError, match="requires_grad=False"):
        ag.explain(x * x, other.detach())
    with pytest.raises(ValueError, match="no_grad"):
        ag.explain((x * x).detach())
