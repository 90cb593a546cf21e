"""`gradient_flow` follows δ through time, and through the layers other than `Linear`."""

import numpy as np
import pytest

import autograd_mini as ag
import nn

X = np.random.default_rng(0).normal(size=(2, 30, 3))


def last_step(y, d):
    return y[0][:, -1].sum()


def test_each_time_step_has_the_delta_of_the_textbook():
    layer = nn.RNN(3, 4, seed=0)
    flow, h = nn.gradient_flow(layer, X, None, last_step), layer(X)[0].data
    norms, g = [], np.ones((2, 4))
    for t in reversed(range(30)):
        delta = g * (1 - h[:, t] ** 2)
        g = delta @ layer.weight_hh_l0.data
        norms.insert(0, np.linalg.norm(delta))
    np.testing.assert_allclose(flow.norms, norms)
    assert (flow.names[0], flow.verdict, flow.unseen) == ("RNN (step 1)", "vanishing", ())


def test_exploding_through_time():
    layer = nn.RNN(3, 4, nonlinearity="relu", seed=0)
    layer.weight_hh_l0.data = 1.5 * np.eye(4)
    flow = nn.gradient_flow(layer, X, None, last_step)
    assert flow.verdict == "exploding" and "clip_grad_norm" in flow.message


def test_the_reverse_direction_is_listed_in_the_order_of_time():
    layer = nn.GRU(3, 4, bidirectional=True, seed=0)
    flow = nn.gradient_flow(layer, X, None, lambda y, d: y[1].sum())
    assert flow.names[30] == "GRU (reversed, step 1)" and flow.verdict == "vanishing"
    assert flow.norms[0] < flow.norms[29] / 100 and flow.norms[30] / 100 > flow.norms[59]


def test_steps_after_the_one_in_the_loss_do_not_mean_no_gradient():
    assert nn.gradient_flow(nn.LSTM(3, 4, seed=0), X, None, lambda y, d: y[0][:, 1].sum()).verdict == "healthy"


def test_an_embedding_does_not_hide_what_the_first_step_gets():
    model = nn.Sequential(nn.Embedding(5, 3, seed=0), nn.RNN(3, 4, seed=0), lambda y: y[0][:, -1], nn.Linear(4, 2))
    flow = nn.gradient_flow(model, np.arange(60).reshape(2, 30) % 5, [0, 1], nn.softmax_cross_entropy)
    assert len(flow.norms) == 32 and flow.verdict == "vanishing" and "layer 2 (step 1)" in flow.message
    pytest.importorskip("matplotlib")
    assert "layer 2: steps 1 to 30" in [text.get_text() for text in flow.plot().texts]


def test_convolution_norms_and_attention_are_one_entry_each_and_no_state_changes():
    class Model(nn.Module):
        def __init__(self):
            self.conv, self.batch = nn.Conv1d(30, 5, 2, seed=0), nn.BatchNorm1d(5)
            self.attention, self.norm = nn.MultiheadAttention(2, 1, seed=0), nn.LayerNorm((5, 2))

        def forward(self, x):
            self.u = self.conv(x)
            z = self.batch(self.u)
            return self.norm(self.attention(z, z, z)[0])

    model, d = Model(), X[:, :5, :2]
    flow = nn.gradient_flow(model, X, d, nn.squared_error)
    assert (flow.names, flow.unseen) == (["conv", "batch", "attention", "norm"], ())
    assert not model.batch.running_mean.data.any() and model.batch.num_batches_tracked.item() == 0
    (delta,) = ag.gradients(nn.squared_error(model(X), d), [model.u])  # As in training.
    assert flow.norms[0] == pytest.approx(np.linalg.norm(delta.data))
