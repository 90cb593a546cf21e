"""Ops, losses, optimizers and weights against PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from op_table import ROWS

import autograd_mini as ag
import nn

torch = pytest.importorskip("torch")
F = torch.nn.functional
RNG = np.random.default_rng(0)
X, D, LABELS = RNG.normal(size=(5, 3)), RNG.uniform(size=(5, 3)), np.array([0, 2, 1, 1, 0])

# The ops that PyTorch calls as NumPy does, each on its first row of the table.
NAMES = """abs square exp exp2 expm1 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh sigmoid
    softplus silu gelu relu leaky_relu elu sqrt reciprocal log log2 log10 log1p add subtract multiply divide remainder
    maximum minimum logaddexp arctan2 hypot clip where sum mean max min prod norm matmul linear einsum kron tensordot
    diag tril concatenate stack reshape moveaxis broadcast_to cosine_similarity"""


def agree(ours, theirs, arrays):
    xs, ts = [ag.Tensor(x) for x in arrays], [torch.tensor(x, requires_grad=True) for x in arrays]
    y, t = ours(*xs), theirs(*ts)
    ag.sin(y).sum().backward()
    t.sin().sum().backward()
    assert_allclose(y.data, t.detach(), rtol=1e-10, atol=1e-13)
    for x, t in zip(xs, ts):
        assert_allclose(x.grad, t.grad, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("name", NAMES.split())
def test_ops(name):
    row = next(row for row in ROWS if row.name == name)
    agree(row.ours, lambda *ts: row.call(getattr(F, name, None) or getattr(torch, name), *ts), row.inputs())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.squared_error, lambda y, d: F.mse_loss(y, d) * 3 / 2),
        (nn.sigmoid_cross_entropy, lambda u, d: F.binary_cross_entropy_with_logits(u, d) * 3),
        (lambda u, d: nn.binary_cross_entropy(u.sigmoid(), d), lambda u, d: F.binary_cross_entropy(u.sigmoid(), d) * 3),
        (lambda u, d: nn.softmax_cross_entropy(u, d.softmax()), lambda u, d: F.cross_entropy(u, d.softmax(-1))),
        (
            lambda u, d: nn.cross_entropy((u * d).softmax(), LABELS),
            lambda u, d: F.cross_entropy(u * d, torch.tensor(LABELS)),
        ),
        (nn.cosine_loss, lambda y, d: F.cosine_embedding_loss(y, d, torch.ones(5))),
    ],
)
def test_losses(ours, theirs):
    agree(ours, theirs, [X, D])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("SGD", {}), ("SGD", {"momentum": 0.9, "weight_decay": 0.1}), ("Adam", {"weight_decay": 0.1}), ("AdamW", {})],
)
def test_optimizers(name, settings):
    w, t = ag.Tensor(X), torch.tensor(X, requires_grad=True)
    for p, home in ((w, nn), (t, torch.optim)):
        optimizer = getattr(home, name)([p], lr=0.05, **settings)
        for _ in range(20):
            optimizer.zero_grad()
            p.sin().sum().backward()
            optimizer.step()
    assert_allclose(w.data, t.detach(), rtol=1e-9)


def test_weights_go_to_pytorch_and_back(tmp_path):
    from safetensors.torch import load_file, save_file

    ours = nn.Sequential(nn.Linear(3, 4, seed=0), ag.relu, nn.Linear(4, 2, seed=1))
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 2)).double()
    nn.save(ours, tmp_path / "ours")
    theirs.load_state_dict(load_file(tmp_path / "ours"))
    assert_allclose(ours(X).data, theirs(torch.tensor(X)).detach())
    for dtype in (torch.float32, torch.bfloat16):
        save_file(theirs.to(dtype).state_dict(), tmp_path / "theirs")
        nn.load(ours, tmp_path / "theirs")
        assert_allclose(ours(X).data, theirs.double()(torch.tensor(X)).detach())
