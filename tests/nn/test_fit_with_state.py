"""`fit` on models with integer inputs, outputs for each step, and state that `forward` changes."""

import numpy as np
import pytest

import autograd_mini as ag
import nn
from nn.layers.embedding import Embedding
from nn.layers.normalisation import BatchNorm1d

pytestmark = pytest.mark.filterwarnings("error:fit is running without compiling")

X = np.random.default_rng(0).normal(size=(10, 2))


class Table(nn.Module):
    def __init__(self):
        self.rows = ag.Tensor(np.random.default_rng(0).normal(size=(5, 4)))

    def forward(self, tokens):
        assert tokens.dtype.kind == "i"
        return self.rows[tokens]


class Counting(nn.Module):
    """Its state moves on every call, in either mode."""

    def __init__(self, growth=1.0):
        self.layer, self.growth = nn.Linear(2, 2, seed=0), growth
        self.count = ag.Tensor([0.0], requires_grad=False)
        self.mask = ag.Tensor([-np.inf], requires_grad=False)

    def forward(self, x):
        self.count.data = self.count.data * self.growth + 1
        return self.layer(x)


def test_sequences_of_integers_give_the_hand_written_loop():
    tokens = np.random.default_rng(0).integers(5, size=(10, 3))
    labels, model, twin = tokens % 4, Table(), Table()
    options = {"batch_size": 4, "shuffle": False, "max_grad_norm": 0.1, "validation": (tokens.tolist(), labels)}
    history = nn.fit(model, tokens, labels, loss=nn.softmax_cross_entropy, epochs=2, **options)
    optimizer = nn.Adam(twin.parameters())
    for rows in [slice(0, 4), slice(4, 8), slice(8, 10)] * 2:
        optimizer.zero_grad()
        nn.softmax_cross_entropy(twin(tokens[rows]), labels[rows]).backward()
        nn.optimizers.clip_grad_norm(twin.parameters(), 0.1)
        optimizer.step()
    np.testing.assert_allclose(model.rows.data, twin.rows.data)
    assert history.val_loss[-1] == pytest.approx(nn.softmax_cross_entropy(twin(tokens), labels).item())


def test_state_moves_once_a_step():
    model = Counting()
    nn.fit(model, X, X, loss=nn.squared_error, epochs=2, batch_size=4)
    assert model.count.data == 6


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("growth", "lr"), [(1e200, 0.1), (1.0, 1e308)])
def test_state_and_weights_go_back_together(growth, lr):
    model = Counting(growth)
    before = model.state_dict()
    with pytest.raises(FloatingPointError, match="diverged"):
        nn.fit(model, 10 * X, X, loss=nn.squared_error, optimizer=nn.SGD(model.parameters(), lr), batch_size=2)
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize("limit", [0, -1, np.nan, True])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(ValueError, match="max_grad_norm"):
        nn.fit(Counting(), X, X, loss=nn.squared_error, max_grad_norm=limit)


def test_running_statistics_are_those_of_the_hand_written_loop():
    tokens = np.arange(10) % 5
    model, twin = (
        nn.Sequential(Embedding(5, 1, seed=0), BatchNorm1d(1, affine=False), nn.Linear(1, 2, seed=0)) for _ in range(2)
    )
    nn.fit(model, tokens, X, loss=nn.squared_error, epochs=2, batch_size=6, shuffle=False, validation=(tokens, X))
    optimizer = nn.Adam(twin.parameters())
    for rows in [slice(0, 6), slice(6, 10)] * 2:
        optimizer.zero_grad()
        nn.squared_error(twin(tokens[rows]), X[rows]).backward()
        optimizer.step()
    for key, value in twin.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[key], value, atol=1e-9)
