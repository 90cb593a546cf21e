"""The kernels for large arrays against NumPy: blocked and fused products, convolutions, reductions and copies."""

import numpy as np
import pytest
from kernel_checks import TARGETS, assert_agrees, split_everything
from llvmlite import binding

import autograd_mini as ag
import nn
from autograd_mini.jit.compile import native
from autograd_mini.jit.run import version
from autograd_mini.ops.primitives.convolution import conv_with_bias

NATIVE = [name for name in TARGETS if TARGETS[name]]


@pytest.fixture(params=NATIVE)
def small(request, monkeypatch):
    monkeypatch.setattr(native, "host", lambda: TARGETS[request.param])
    split_everything(monkeypatch)


def seeded(seed):
    rng = np.random.default_rng(seed)
    return rng, lambda *shape: rng.normal(size=shape).astype((np.float32, np.float64)[seed % 2])


def laid_out(rng, shape):
    """The shape of an array, and a function that makes a view of it with this shape and some other strides."""
    *batch, m, n = shape
    return [
        (shape, lambda x: x),
        ((*batch, n, m), lambda x: x.mT),
        ((*batch, n + 3, m + 1), lambda x: x[..., 2:-1, 1:].mT),
        ((*batch, m, n + 5), lambda x: x[..., 3:-2]),
        ((*batch, m, 2 * n), lambda x: x[..., ::-1, ::2]),
    ][rng.integers(5)]


@pytest.mark.parametrize("seed", range(24))
def test_products_of_any_size_and_layout_with_what_follows_them(seed, small):
    rng, normal = seeded(seed)
    m, n, k = (int(rng.choice([rng.integers(1, 10), rng.integers(10, 140), 32, 128])) for _ in range(3))
    batches = [((), ()), ((), ()), ((3,), (3,)), ((2, 1), (3,))][rng.integers(4)]
    (a, left), (b, right) = laid_out(rng, (*batches[0], m, k)), laid_out(rng, (*batches[1], k, n))
    c, other = laid_out(rng, (m, n))
    then = [
        lambda u, bias, c: [u],
        lambda u, bias, c: [np.maximum(u + bias, 0)],
        lambda u, bias, c: [np.tanh(u / 8 + bias) * c, u],
        lambda u, bias, c: [np.where(c > 0, u, 0).mT.reshape(-1), u > 1e9],
        lambda u, bias, c: [np.concatenate([u, np.exp(u / 16)], axis=-1)],
    ][seed % 5]
    inputs = [normal(*shape) for shape in (a, b, (n,), c)]
    assert_agrees(lambda a, b, bias, c: then(left(a) @ right(b), bias, other(c)), inputs)


@pytest.mark.parametrize("seed", range(8))
def test_a_matrix_that_many_products_read_is_packed_once(seed, small):
    rng, normal = seeded(seed)
    rows, k, n = rng.integers([2, 2, 20], [8, 90, 150]).tolist()
    shape, view = laid_out(rng, (k, n))

    def f(x, b):
        b = view(b)
        return [np.tanh(part @ b) for part in x]

    steps = assert_agrees(f, [normal(3, rows, k), normal(*shape)]).describe("steps")
    assert steps.count("pack") <= 1


@pytest.mark.parametrize("name", NATIVE)
@pytest.mark.parametrize("seed", range(2))
def test_products_larger_than_the_scratch_memory(seed, name, monkeypatch):
    monkeypatch.setattr(native, "host", lambda: TARGETS[name])
    monkeypatch.setattr(version, "LARGE", np.inf)
    _, normal = seeded(seed)
    f = assert_agrees(lambda a, b: [np.tanh(a @ b.T / 32), a.T @ a], [normal(131, 701), normal(567, 701)])
    assert "0 through NumPy" in f.describe()


@pytest.mark.parametrize("seed", range(12))
def test_convolutions_and_their_gradients(seed, small):
    rng, normal = seeded(seed)
    groups, stride, dilation = rng.choice([1, 1, 2], 3).tolist()
    channels, outputs, *kernel = rng.integers(1, [9, 14, 4, 4]).tolist()
    options = {"stride": stride, "dilation": dilation, "padding": int(rng.integers(2)), "groups": groups}
    x = normal(rng.integers(8, 37), groups * channels, *rng.integers(7, 11, 2))

    def f(x, w, b):
        def loss(parts):
            return (nn.MaxPool2d(2)(ag.relu(conv_with_bias(*parts, **options))) ** 2).sum()

        return ag.grad(loss)([x, w, b])

    assert_agrees(f, [x, normal(groups * outputs, channels, *kernel), normal(groups * outputs)])


@pytest.mark.parametrize("seed", range(8))
def test_reductions_and_transposes_along_any_axes(seed, small):
    rng, normal = seeded(seed)
    shape = rng.permutation([rng.integers(1, 6), rng.integers(6, 40), rng.integers(130, 300)])
    order = rng.permutation(3)

    def f(x):
        turned = x.transpose(order)
        sums = [np.tanh(x).sum(axis=axes) for axes in (0, 1, 2, (0, 1), (0, 2), None)]
        return [*sums, turned.max(axis=-1), turned.min(axis=(0, 1)), turned.reshape(-1), turned + turned[:1]]

    assert_agrees(f, [normal(*shape)])


@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_gradient_of_a_weight_that_serves_every_step_is_one_product(axis, small):
    _, normal = seeded(1)

    def loss(parts):
        (x, w, b), h, total = parts, np.zeros((5, 9)), 0
        for t in range(6):
            h = np.tanh(h @ w + b + (1 if axis is None else x[(slice(None),) * axis + (t,)]))
            total = total + (h * h).sum() * t
        return total + x.sum()

    f = assert_agrees(
        lambda *parts: ag.grad(loss)(list(parts)),
        [normal(5, 6, 9) if axis else normal(6, 5, 9), normal(9, 9), normal(9)],
    )
    assert sum("matmul" in line for line in f.describe("steps").splitlines()) == 6 + 5 + 1


@pytest.mark.parametrize("place", [0, 17, -1])
def test_a_check_inside_a_product_fails_the_step_and_changes_nothing(place, small):
    _, normal = seeded(1)
    model = nn.MLP([40, 30, 3], "relu", seed=0)
    optimizer = nn.Adam(model.parameters())

    @ag.jit
    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    step(x := normal(33, 40))
    before = model.state_dict() | optimizer.state_dict()
    x[place, place] = 1e200  # The loss is finite, but the square of its gradient is not.
    with pytest.raises(FloatingPointError):
        step(x)
    np.testing.assert_equal(model.state_dict() | optimizer.state_dict(), before)


def test_a_large_step_compiles_for_aarch64(monkeypatch):
    monkeypatch.setattr(native, "host", lambda: TARGETS["neon"])
    _, normal = seeded(0)
    f = ag.jit(ag.grad(lambda w, x: np.tanh(x @ w.T).sum()))
    f(normal(70, 400), normal(130, 400))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    assert "fmla" in machine.emit_assembly(binding.parse_assembly(f.describe("llvm")))


@pytest.mark.parametrize("grow", [lambda h: np.concatenate([h, h[-1:] + 1]), lambda h: h.T.reshape(h.shape)])
def test_joins_and_transposes_nest_deeper_than_the_recursion_limit(grow):
    def f(x):
        h = 2 * x
        for _ in range(1100):
            h = grow(h)
        return [h]

    assert_agrees(f, [np.arange(6.0).reshape(2, 3)])
