"""Convolution and pooling layers agree with PyTorch, and say what is wrong with a bad input."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_mini as ag
import nn
from autograd_mini.jit.compile import convolutions, native
from autograd_mini.jit.compile.kernels.ir import Target
from autograd_mini.ops.primitives.pooling import max_pool
from nn.layers import convolution as layers
from nn.layers.convolution import AvgPool2d, Conv1d, Conv2d, Flatten, MaxPool2d

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def random_case(name, rng):
    """Positional arguments, so that their order is tested too, and an input."""
    axes = 1 if name == "Conv1d" else 2

    def sizes(low, high):
        return tuple(rng.integers(low, high + 1, axes).tolist())

    kernel, stride, dilation, groups = sizes(1, 3), sizes(1, 3), sizes(1, 2), int(rng.integers(1, 4))
    shape = (*[(1,), (3,), (9,), ()][rng.integers(4)], 2 * groups, *sizes(5, 8))
    x, coin = rng.normal(size=shape), lambda: bool(rng.integers(2))
    if name.startswith("Conv"):
        padding = [sizes(0, 3), sizes(0, 3), "same", "valid"][rng.integers(4)]
        mode = ["zeros", "zeros", "zeros", "reflect", "replicate", "circular"][rng.integers(6)]
        stride = 1 if padding == "same" else stride
        return (2 * groups, 3 * groups, kernel, stride, padding, dilation, groups, coin(), mode), x
    padding, stride = tuple(int(rng.integers(k // 2 + 1)) for k in kernel), stride if coin() else None
    if name == "MaxPool2d":
        return (kernel, stride, padding, dilation, False, coin()), x.round()  # Rounding makes many ties.
    return (kernel, stride, padding, coin(), coin(), [None, None, 5][rng.integers(3)]), x


@pytest.mark.parametrize("name", ["Conv1d", "Conv2d", "MaxPool2d", "AvgPool2d"])
def test_values_and_gradients_agree_with_pytorch(torch, name):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        args, x = random_case(name, rng)
        ours, theirs = getattr(layers, name)(*args, seed=seed), getattr(torch.nn, name)(*args).double()
        theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
        given = torch.tensor(x, requires_grad=True)
        y = theirs(given)
        delta = rng.normal(size=y.shape)
        expected = [y.detach(), *torch.autograd.grad(y, [given, *theirs.parameters()], torch.tensor(delta))]

        def run(x, delta, ours=ours):
            ours.zero_grad()
            x = ag.Tensor(x)
            y = ours(x)
            (y * delta).sum().backward()
            return [y.data, x.grad, *(p.grad for p in ours.parameters())]

        for f in [run, ag.jit(run)] if seed < 4 else [run]:
            for result, wanted in zip(f(x, delta), expected, strict=True):
                assert_allclose(result, wanted.numpy(), atol=1e-12, strict=True, err_msg=f"{args} on {x.shape}")


@pytest.mark.parametrize(
    ("target", "samples", "channels", "stride"),
    [
        ("host", 37, 7, 1),
        ("host", 70, 5, 2),
        ("host", 2, 65, 1),  # Too wide for the direct kernel.
        (Target(32, 16, masks=False), 11, 7, 2),
        (Target(16, 32, masks=False), 11, 7, 1),
        (None, 9, 3, 2),  # No llvmlite.
    ],
)
def test_each_way_to_compile_gives_the_eager_numbers(monkeypatch, target, samples, channels, stride):
    if target != "host":
        monkeypatch.setattr(native, "host", lambda: target)
    conv = Conv2d(3, channels, (3, 5), stride, padding=(1, 2), dtype=np.float32, seed=0)
    x = np.random.default_rng(0).normal(size=(samples, 3, 6, 7)).astype(np.float32)

    def gradients(x):
        x = ag.Tensor(x)
        return [g.data for g in ag.gradients(AvgPool2d(2)(ag.tanh(conv(x))).sum(), [x, conv.weight, conv.bias])]

    compiled = ag.jit(gradients)
    for result, expected in zip(compiled(x), gradients(x), strict=True):
        assert_allclose(result, expected, rtol=1e-4, atol=1e-4, strict=True)
    assert ("convolve" in compiled.describe("program")) == (channels < 65)


def test_each_layer_is_one_step_with_the_formula_of_the_lecture():
    x, conv = ag.Tensor(np.random.default_rng(0).normal(size=(2, 1, 9, 9)), "x"), Conv2d(1, 2, 2, seed=0)
    conv.weight.named("W"), conv.bias.named("b")
    u = conv(x).named("u")
    text = str(ag.explain(AvgPool2d(2)(MaxPool2d(2)(u).named("p")).named("q").sum()))
    for formula in ("u = x ⋆ W + b", "∇x = ∇u ∗ W", "∇W = x ⋆ ∇u", "∇u = ∇p at argmax(u)", "∇p = upsample(∇q/4"):
        assert formula in text.replace("δ", "∇u")
    assert len(ag.tape(u)) == 1


def test_fit_compiles_a_convolution(monkeypatch):
    planned, plan = [], convolutions.plan
    monkeypatch.setattr(convolutions, "plan", lambda *args: planned.append(args) or plan(*args))
    model = nn.Sequential(*network(layers, ag.relu, seed=0), nn.Linear(16, 2, seed=0))
    x, labels = np.random.default_rng(0).normal(size=(16, 2, 4, 4)), np.arange(16) % 2
    nn.fit(model, x, labels, loss=nn.softmax_cross_entropy, epochs=3000, seed=0)
    assert planned
    assert nn.accuracy(model(x), labels) == 1


def test_the_example_reads_digits_and_draws_its_graph(tmp_path):
    assert runpy.run_path(str(Path(__file__).parents[2] / "examples" / "digits_cnn.py"))["main"](tmp_path) >= 0.98
    assert "⋆" in (tmp_path / "digits_cnn.svg").read_text(encoding="utf-8")


def network(home, relu, **options):
    return home.Conv2d(2, 4, 3, padding=1, groups=2, **options), relu, home.MaxPool2d(2), home.Flatten()


def test_weights_go_both_ways_through_safetensors(torch, tmp_path):
    files = pytest.importorskip("safetensors.torch")
    x, path = np.random.default_rng(0).normal(size=(3, 2, 6, 6)).astype(np.float32), tmp_path / "w.safetensors"
    for outwards in (True, False):
        ours = nn.Sequential(*network(layers, ag.relu, dtype=np.float32))
        theirs = torch.nn.Sequential(*network(torch.nn, torch.nn.ReLU()))
        if outwards:
            nn.save(ours, path)
            theirs.load_state_dict(files.load_file(path))
        else:
            files.save_file(theirs.state_dict(), path)
            nn.load(ours, path)
        assert_allclose(ours(x).data, theirs(torch.tensor(x)).detach().numpy(), atol=1e-5, strict=True)


def test_max_pooling_never_picks_the_padding_and_keeps_nan():
    x = ag.Tensor(np.full((1, 1, 2, 2), -np.inf))
    assert_array_equal(MaxPool2d(2, padding=1)(x).data, x.data)
    delta = np.ones(x.shape)
    assert_array_equal(max_pool.rules[0](delta, x.data, x.data, kernel_size=2, stride=2, padding=1), delta)
    assert np.isnan(MaxPool2d(2)([[[1, np.nan], [3, 2]]])).all()


def test_lists_integers_empty_batches_and_pickles():
    model = nn.Sequential(*network(layers, ag.relu, seed=0, dtype=np.float32), nn.Linear(16, 2, dtype=np.float32))
    x = np.random.default_rng(0).integers(256, size=(3, 2, 4, 4), dtype=np.uint8)
    expected = model(x.astype(np.float32)).data
    for result in (model(x), model(x.tolist()), pickle.loads(pickle.dumps(model))(x)):
        assert_array_equal(result.data, expected, strict=True)
    assert model(x[:0]).shape == (0, 2)
    assert_array_equal(AvgPool2d(2)(np.full((1, 2, 2), 255, np.uint8)), [[[255]]])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: Conv2d(3, 4, 3)(np.ones((2, 8, 8, 3))), r"Conv2d .*\(samples, 3, height, width\).*\(2, 8, 8, 3\)"),
        (lambda: Conv1d(1, 4, 3)(np.ones(8)), r"Conv1d .*\(samples, 1, length\).*\(8,\)"),
        (lambda: Conv2d(1, 4, 5)(np.ones((2, 1, 4, 8))), r"Conv2d .*\(5, 5\).*\(4, 8\)"),
        (lambda: MaxPool2d(2)(np.ones((8, 8))), r"MaxPool2d .*height, width.*\(8, 8\)"),
        (lambda: AvgPool2d(3)(np.ones((1, 1, 2, 2))), r"AvgPool2d .*\(3, 3\).*\(2, 2\)"),
        (lambda: Flatten()(np.ones(3)), r"Flatten .*\(3,\)"),
        (lambda: Conv2d(3, 4, 3, groups=2), "groups=2"),
        (lambda: Conv2d(3, 4, (3, 3, 3)), "kernel_size"),
        (lambda: Conv2d(3, 4, 3, 2, "same"), "stride=1"),
        (lambda: Conv2d(3, 4, 3, padding="full"), "'full'"),
        (lambda: Conv2d(3, 4, 3, padding_mode="edge"), "padding_mode"),
        (lambda: MaxPool2d(2, padding=2), "half"),
        (lambda: MaxPool2d(2, return_indices=True), "return_indices"),
        (lambda: AvgPool2d(2, divisor_override=0), "divisor_override"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()
