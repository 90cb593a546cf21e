"""Printed formulas are read back from their text and evaluated, and must give the engine's numbers."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from viz_readback import evaluate

import autograd_mini as ag
import nn

ELEMENTWISE = [
    op
    for op in (getattr(ag, name) for name in ag.ops.__all__)
    if isinstance(op, ag.Op) and op.elementwise and len(op.rules) <= 2
]


def check_every_rule(y, **tensors):
    explanation = ag.explain(y)
    y.backward()
    known = {record.output.name: record.output for record in ag.tape(y)} | tensors
    names = {name: t.data if isinstance(t, ag.Tensor) else t for name, t in known.items()}
    names |= {f"∇{name}": t.grad for name, t in known.items() if isinstance(t, ag.Tensor)}
    for step in explanation.steps:
        assert step.rule is not None, step.text
        shown, true = evaluate(step.rule, names), step.share if step.local is None else step.local
        shown = np.reshape(shown, np.shape(true)) if np.size(shown) == np.size(true) else shown
        # A constant such as 1/√(2π) is printed to four digits.
        np.testing.assert_allclose(np.broadcast_to(shown, np.shape(true)), true, rtol=2e-3, err_msg=step.text)
        if step.complete:
            np.testing.assert_allclose(step.total, known[step.tensor].grad, rtol=1e-12)
    return explanation


@pytest.mark.parametrize("shape", [(), (2, 3)])
@pytest.mark.parametrize("op", ELEMENTWISE, ids=lambda op: op.name)
def test_each_elementwise_rule(op, shape):
    rng = np.random.default_rng(0)
    low = 1.2 if op.name == "arccosh" else 0.2
    inputs = {name: ag.Tensor(rng.uniform(low, low + 0.7, shape), name) for name in "ab"[: len(op.rules)]}
    h = op(*inputs.values()).named("h")
    y = (h * rng.integers(2, 5)).named("k").sum().named("y") if shape else h
    assert check_every_rule(y, **inputs).steps


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (ag.matmul, [(2, 3), (3, 4)]),
        (ag.matmul, [(2, 3), (3,)]),
        (ag.matmul, [(3,), (3, 2)]),
        (ag.matmul, [(3,), (3,)]),
        (ag.linear, [(4, 3), (2, 3), (2,)]),
        (ag.linear, [(1, 3), (2, 3), (2,)]),
        (ag.multiply, [(2, 3), (3,)]),
        (ag.divide, [(2, 3), (2, 1)]),
        (ag.subtract, [(), (2, 3)]),
        (ag.softmax, [(2, 3)]),
        (ag.log_softmax, [(2, 3)]),
        (ag.transpose, [(2, 3)]),
        (ag.mean, [(2, 3)]),
        (ag.max, [(2, 3)]),
        *[
            (f, [(4,)])
            for f in (ag.min, ag.prod, ag.norm, ag.var, ag.std, ag.logsumexp, ag.gelu, ag.elu, ag.leaky_relu)
        ],
        (ag.linalg.det, [(3, 3)]),
        (ag.linalg.inv, [(3, 3)]),
        (ag.linalg.solve, [(3, 3), (3, 2)]),
        (lambda a: ag.clip(a, 1, 1.6), [(6,)]),
        (lambda a: a**3, [(3,)]),
        (lambda a: 2**a, [(3,)]),
        (lambda a: -1 / a, [(3,)]),
        (lambda a: a * a, [(3,)]),
    ],
)
def test_rules_between_tensors(f, shapes):
    rng = np.random.default_rng(1)
    inputs = {name: ag.Tensor(rng.uniform(0.5, 2, shape), name) for name, shape in zip("abc", shapes)}
    y = ag.tanh((f(*inputs.values()).named("h") / 4).named("k")).named("t").sum().named("y")
    assert check_every_rule(y, **inputs).steps


@pytest.mark.parametrize(
    ("loss", "output"),
    [
        (nn.squared_error, ag.positive),
        (nn.binary_cross_entropy, ag.sigmoid),
        (nn.sigmoid_cross_entropy, ag.positive),
        (nn.cross_entropy, ag.softmax),
        (nn.softmax_cross_entropy, ag.positive),
    ],
)
def test_rules_of_losses(loss, output):
    u, d = ag.Tensor([[0.3, -1.0], [0.5, 2.0], [0.1, 0.0]], "u"), np.array([[1.0, 0], [0, 1], [0, 1]])
    assert check_every_rule(loss(output(u).named("z"), d).named("E"), u=u, d=d).steps


@pytest.mark.parametrize(
    "f",
    [
        lambda a: ag.linalg.cholesky(a @ a.T),
        lambda a: ag.linalg.slogdet(a)[1],
        lambda a: ag.einsum("ij,kj,kl->il", a, a, a),
        lambda a: ag.linalg.solve(a, a[0] ** 2),
        lambda a: ag.convolve(a[0], a[1]),
        lambda a: ag.cumprod(a, 1) + ag.cumsum(a, 0),
        lambda a: ag.pad(a, 1)[[0, 2, 2], 1:],
        lambda a: ag.sort(a) * ag.tile(a[0], (3, 1)),
        lambda a: ag.norm(a, axis=0) + ag.std(a, axis=1) + ag.logsumexp(a, 0),
        lambda a: a.at[0].set(a[1] * a[2]),
        lambda a: ag.gradients((a[[0, 0]] ** 3).sum(), [a])[0],
    ],
)
def test_other_ops_are_explained_with_the_engines_gradient(f):
    a = ag.Tensor(np.random.default_rng(2).uniform(0.5, 2, (3, 3)))
    y = ag.sin(f(a)).sum()
    explanation = ag.explain(y, a)
    y.backward()
    np.testing.assert_allclose(explanation.steps[-1].total, a.grad, rtol=1e-12)
    assert "∇a = " in ag.draw(y, max_cards=100).source and explanation.latex().isascii()


def expressions():
    """Functions of (x, out), built from operators, in which every misplaced bracket changes the value."""
    atoms = st.sampled_from([lambda x, out: x, lambda x, out: out, *(lambda x, out, c=c: c for c in (1, -1, 2.5, -3))])

    def combined(parts):
        ops = st.sampled_from([np.add, np.subtract, np.multiply, lambda a, b: a / (b + 0.125)])
        unary = st.sampled_from([np.negative, np.square, np.tanh, lambda a: a**3, lambda a: 1.5 ** -np.tanh(a)])
        return st.builds(lambda f, a, b: lambda x, out: f(a(x, out), b(x, out)), ops, parts, parts) | st.builds(
            lambda f, a: lambda x, out: f(a(x, out)), unary, parts
        )

    return st.recursive(atoms, combined, max_leaves=4)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(expressions())
def test_any_rule_of_a_user_prints_with_the_right_brackets(slope):
    op = ag.primitive(np.exp, lambda g, out, x: g * slope(x, out), name="mine", elementwise=True)
    x = ag.Tensor(0.7)
    y = op(x)
    (step,) = ag.explain(y).steps
    if step.rule is not None:  # It is None only if it is too long to print.
        assert evaluate(step.rule, {"x": x.data, "y": y.data}) == pytest.approx(step.local, rel=2e-2, abs=2e-3)
    assert step.local == pytest.approx(slope(x.data, y.data))


def test_a_users_op_is_shown_by_its_name_or_notation():
    cube = ag.primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")
    scaled = ag.primitive(lambda x, n: x / n, lambda g, out, x, n: g / n, name="scaled", notation="⟨{0}⟩/{n}")
    x = ag.Tensor(2.0)
    text = str(ag.explain(scaled(scaled(cube(x), n=1), n=4)))
    assert all(part in text for part in ("v₁ = cube(x)", "3·x²", "v₂ = ⟨v₁⟩ =", "y = ⟨v₂⟩/4 ="))


def test_a_notation_that_does_not_fit_is_named():
    op = ag.primitive(np.sin, lambda g, out, x: g * np.cos(x), notation="sin {1}")
    with pytest.raises(ValueError, match=r"'sin \{1\}' does not fit"):
        ag.draw(op(ag.Tensor(1.0)))


def test_a_rule_that_cannot_be_printed_falls_back_to_a_partial_derivative():
    opaque = ag.primitive(math.sin, lambda g, out, x: g * math.cos(x), name="opaque")
    x = ag.Tensor(2.0)
    y = opaque(x)
    (step,) = ag.explain(y).steps
    assert step.rule is None and step.local == math.cos(2.0)
    assert "∂y/∂x" in ag.draw(y).source


def test_a_formula_that_disagrees_with_the_rule_is_not_shown():
    op = ag.primitive(np.sin, lambda g, out, x: g * np.cos(x), name="sine", formula=lambda g, out, x: g * x)
    x = ag.Tensor(2.0)
    assert ag.explain(op(x)).steps[0].rule == "cos(x)"


def test_a_tie_is_not_shown_with_the_simple_formula():
    a, b = ag.Tensor(1.0), ag.Tensor(1.0)
    steps = ag.explain(ag.maximum(a, b)).steps
    assert [(step.local, step.rule) for step in steps] == [(0.5, "[a > b] + ½[a = b]"), (0.5, "[b > a] + ½[b = a]")]


@pytest.mark.parametrize(
    ("f", "rule"),
    [
        (lambda a: ag.maximum(0, a), "[a > 0] + ½[a = 0]"),
        (lambda a: ag.minimum(a, 0), "[a < 0] + ½[a = 0]"),
        (lambda a: ag.maximum(a, 1), "[a > 1]"),
        (lambda a: ag.clip(a, 0, 1), "[a > 0]·[a < 1] + ½[a = 0]"),
        (lambda a: ag.clip(a, None, 0), "[a < 0] + ½[a = 0]"),
        (lambda a: ag.clip(-1, a, 0.5), "[−1 < a]"),
        (lambda a: ag.max(a * np.ones(2)), "[v₁ = y]/Σ([v₁ = y])"),
    ],
)
def test_a_tie_is_shown_as_a_half_and_without_the_guard_against_nan(f, rule):
    assert ag.explain(f(ag.Tensor(0.0, "a"))).steps[0].rule == rule


@pytest.mark.parametrize(
    ("shapes", "formulas"),
    [
        ([(2,), (2,)], ["aᵀ b", "b", "a"]),
        ([(2,), (2, 3)], ["bᵀ a", "b ∇h", "a ∇hᵀ"]),
        ([(2,), (2, 1)], ["bᵀ a", "b ∇h", "a ∇hᵀ"]),
        ([(1,), (1, 2)], ["bᵀ a", "b ∇h", "a ∇hᵀ"]),
        ([(3, 2), (2,)], ["a b", "∇h bᵀ", "aᵀ ∇h"]),
        ([(2, 1), (1,)], ["a b", "∇h bᵀ", "aᵀ ∇h"]),
    ],
)
def test_vectors_are_columns(shapes, formulas):
    a, b = (ag.Tensor(np.random.default_rng(0).random(shape)) for shape in shapes)
    h = a @ b
    explanation = ag.explain(ag.sin(h).sum() if h.ndim else h)
    assert f"h = {formulas[0]} = " in str(explanation)
    assert [step.rule for step in explanation.steps[-2:]] == formulas[1:]


def test_a_rule_cannot_write_into_the_tape_through_a_symbol():
    def rule(g, out, x):
        np.fill_diagonal(x, 0)
        return g * x

    x = ag.Tensor([[1.0, 2.0], [3.0, 4.0]])
    ag.draw(ag.primitive(lambda x: x * 1, rule, name="meddling")(x).sum())
    assert x.data.tolist() == [[1, 2], [3, 4]]
