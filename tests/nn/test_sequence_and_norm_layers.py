"""Each layer agrees with PyTorch in value, gradient and state, eager and compiled, and weights go both ways."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_mini as ag
import nn
from autograd_mini.ops.trees import leaves

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")

RNG = np.random.default_rng(0)
CASES = []


def case(name, args, *inputs, call=None, **options):
    inputs = [RNG.normal(size=x) if isinstance(x, tuple) else x for x in inputs]
    CASES.append(pytest.param(name, args, options, inputs, call or {}, id=f"{name}{args}{options}{list(call or ())}"))


SYMBOLS, HIDDEN = RNG.integers(7, size=(3, 5)), np.arange(15).reshape(3, 5) % 4 == 1
case("Embedding", (7, 3), SYMBOLS)
case("Embedding", (7, 3, -2), SYMBOLS)
case("LayerNorm", (4,), (3, 5, 4))
case("LayerNorm", ([5, 4],), (3, 5, 4), bias=False, eps=0.1)
case("LayerNorm", (4,), (4,), elementwise_affine=False)
case("BatchNorm1d", (4,), (6, 4))
case("BatchNorm1d", (4,), (1, 4, 3), momentum=None, affine=False)
case("BatchNorm2d", (3,), (2, 3, 4, 5), momentum=0.3)
case("BatchNorm2d", (3,), (2, 3, 4, 5), track_running_stats=False)
for kind in ("RNN", "GRU", "LSTM"):
    case(kind, (3, 4), (2, 5, 3))
    case(kind, (3, 4, 2), (3, 3), bias=False)
    case(kind, (3, 4, 2), (2, 3, 3), *[(4, 2, 4)] * (1 + (kind == "LSTM")), bidirectional=True)
case("RNN", (3, 4, 1, "relu"), (2, 5, 3))
case("MultiheadAttention", (6, 2), (3, 4, 6), (3, 5, 6), (3, 5, 6))
case("MultiheadAttention", (6, 3), (4, 6), (5, 2), (5, 3), kdim=2, vdim=3, bias=False)
QKV = (3, 4, 6), (3, 5, 6), (3, 5, 6)
case("MultiheadAttention", (6, 2), *QKV, call={"key_padding_mask": HIDDEN, "attn_mask": ~np.tri(4, 5, 1, dtype=bool)})
case("MultiheadAttention", (6, 2), *QKV, call={"attn_mask": RNG.normal(size=(6, 4, 5)), "average_attn_weights": False})


def run(layer, inputs, call, sin):
    """A loss that every result has a part in."""
    args = [inputs[0], tuple(inputs[1:])] if type(layer).__name__ == "LSTM" and inputs[1:] else inputs
    return sum(sin(y + k).sum() for k, y in enumerate(leaves(layer(*args, **call))))


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize(("name", "args", "options", "inputs", "call"), CASES)
def test_it_agrees_with_pytorch(name, args, options, inputs, call, is_compiled, tmp_path):
    first = {"batch_first": True} if name in ("RNN", "GRU", "LSTM", "MultiheadAttention") else {}
    theirs = getattr(torch.nn, name)(*args, **options, **first).double()
    for parameter in theirs.parameters():
        parameter.data.normal_(std=0.5, generator=torch.Generator().manual_seed(parameter.numel()))
    ours = getattr(nn, name)(*args, **options, seed=0)
    safetensors.save_file(theirs.state_dict(), tmp_path / "theirs.safetensors")
    nn.load(ours, tmp_path / "theirs.safetensors")
    mine = [ag.Tensor(x) if x.dtype.kind == "f" else x for x in inputs]
    wanted = [*(x for x in mine if isinstance(x, ag.Tensor)), *ours.parameters()]

    def step():
        loss = run(ours, mine, call, ag.sin)
        return loss.data, [g.data for g in ag.gradients(loss, wanted)]

    step = ag.jit(step) if is_compiled else step
    for is_training in (True, True, False):
        ours.train(is_training), theirs.train(is_training)
        given = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
        loss = run(theirs, given, {k: torch.tensor(x) if np.ndim(x) else x for k, x in call.items()}, torch.sin)
        gradients = torch.autograd.grad(loss, [*(x for x in given if x.requires_grad), *theirs.parameters()])
        for a, b in zip(leaves(step()), [loss.detach(), *gradients], strict=True):
            assert_allclose(a, b, rtol=1e-8, atol=1e-10)
        assert list(ours.state_dict()) == list(theirs.state_dict())
        for a, b in zip(ours.state_dict().values(), theirs.state_dict().values()):
            assert_allclose(a, b, rtol=1e-10)
    nn.save(ours, tmp_path / "ours.safetensors")
    theirs.load_state_dict(safetensors.load_file(tmp_path / "ours.safetensors"))


@pytest.mark.parametrize(("name", "args", "options", "inputs", "call"), CASES)
def test_float32_stays_float32_and_lists_will_do(name, args, options, inputs, call):
    layer = getattr(nn, name)(*args, **options, dtype=np.float32, seed=0)
    loss = run(layer, inputs, call, ag.sin)
    assert loss.dtype == np.float32
    assert run(layer, [x.tolist() for x in inputs], call, ag.sin).item() == pytest.approx(loss.item())


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: nn.LSTM(3, 4)(np.ones((2, 5, 7))), r"LSTM takes an input of shape \(samples, steps, 3\).*\(2, 5, 7\)"),
        (lambda: nn.GRU(3, 4)(np.ones((2, 5, 3)), np.ones((2, 4))), r"GRU takes a state of shape \(1, 2, 4\)"),
        (lambda: nn.RNN(3, 4, batch_first=False), "batch_first"),
        (lambda: nn.BatchNorm2d(3)(np.ones((2, 4, 4, 3))), r"BatchNorm2d .*\(samples, 3, height, width\)"),
        (lambda: nn.BatchNorm1d(3)(np.ones((1, 3))), "more than one value"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 1))), r"LayerNorm .*\(3, 1\)"),
        (lambda: nn.Embedding(5, 2)([0, -1]), "from 0 to 4"),
        (lambda: nn.Embedding(5, 2)([0.5]), "whole numbers"),
        (lambda: nn.MultiheadAttention(6, 4), "evenly"),
        (lambda: nn.MultiheadAttention(2, 1)(*np.ones((3, 1, 2, 2)), [[True, True]]), "every key"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()
