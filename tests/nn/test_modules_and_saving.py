"""Modules, what losses refuse, and weights on disk."""

import copy
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from safetensors.numpy import save_file

import autograd_mini as ag
import nn

X = np.array([[0.5, -1.0], [2.0, 1.0]])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copied_model_is_equal_and_separate(clone):
    model = nn.Sequential(nn.Linear(2, 3, seed=0), ag.gelu, ag.tanh, nn.Dropout(seed=0), nn.MLP([3, 1], seed=0))
    twin = clone(model)
    y = twin(X)
    assert_equal(y.data, model(X).data)
    y.sum().backward()
    assert twin[4].layers[0].bias.grad == 2
    assert not any(p.grad.any() for p in model.parameters())


def test_dropout_keeps_the_mean_and_stops_in_eval():
    dropout, x = nn.Dropout(0.25, seed=0), np.ones(20_000)
    first = dropout(x)
    assert_allclose([first.mean(), (first == 0).mean()], [1, 0.25], atol=0.02)
    assert (first != dropout(x)).any()
    assert_equal(dropout.eval()(x), x)


def test_a_parameter_that_is_not_a_leaf_is_refused():
    model = nn.Module()
    model.weight, model.bias = 0.1 * ag.Tensor([1.0]), ag.Tensor(0.0)
    with pytest.raises(TypeError, match="weight is the result of multiply"):
        model.parameters()


@pytest.mark.parametrize(
    ("loss", "y", "d", "words"),
    [
        (nn.squared_error, X, [1, 2], "must match"),
        (nn.squared_error, [1, 2], [1, 2], "sample_axis"),
        (nn.softmax_cross_entropy, X, ["cat", "dog"], "np.unique"),
        (nn.softmax_cross_entropy, X, [[1, 1], [0, 1]], "Row 0 of the target sums to 2"),
        (nn.softmax_cross_entropy, ag.softmax(ag.Tensor(X)), [0, 1], "twice"),
        (nn.cross_entropy, X, [0, 1], "For logits"),
        (nn.cosine_similarity, X, [1], "same length"),
    ],
)
def test_losses_refuse_what_would_be_silently_wrong(loss, y, d, words):
    with pytest.raises((TypeError, ValueError), match=words):
        loss(y, d)


def test_weights_come_back_exactly(tmp_path):
    models = [nn.MLP([2, 3, 1], seed=seed) for seed in (0, 1)]
    for i, model in enumerate(models):
        model.scale, model.turned = ag.Tensor(i + 0.1), ag.Tensor((X + i).T)
    nn.save(models[0], tmp_path / "w")
    nn.load(models[1], tmp_path / "w")
    assert_equal(models[1].state_dict(), models[0].state_dict())


def test_a_file_of_format_1_opens(tmp_path):
    header = (
        b'{"__metadata__":{"autograd_mini_format":"1"},"weight":{"dtype":"F64","shape":[1,1],"data_offsets":[0,8]}}'
    )
    (tmp_path / "w").write_bytes(len(header).to_bytes(8, "little") + header + np.array(2.5, "<f8").tobytes())
    nn.load(model := nn.Linear(1, 1, bias=False), tmp_path / "w")
    assert model.weight.item() == 2.5


def test_weights_saved_by_the_first_release_open_whole():
    nn.load(model := nn.MLP([3, 4, 2]), Path(__file__).with_name("format1.safetensors"))
    assert_equal(np.concatenate([p.data.ravel() for p in model.parameters()]), np.linspace(-1, 1, 26))


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    nn.save(nn.Linear(2, 2, seed=0), path := tmp_path / "w")
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        nn.save(nn.Linear(2, 2, seed=1), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "truncated"),
        (lambda path: nn.save(nn.MLP([2, 3, 2]), path), r"layers.1.weight has shape \(2, 3\)"),
        (lambda path: nn.save(nn.MLP([2, 3]), path), "layers.1.bias is missing"),
        (lambda path: save_file({"w": np.ones(1)}, path, {"autograd_mini_format": "2"}), "Upgrade"),
    ],
)
def test_a_bad_file_leaves_the_model_untouched(tmp_path, spoil, words):
    nn.save(nn.MLP([2, 3, 1], seed=1), path := tmp_path / "w")
    spoil(path)
    model = nn.MLP([2, 3, 1], seed=0)
    before = model.state_dict()
    with pytest.raises(ValueError, match=words):
        nn.load(model, path)
    assert_equal(model.state_dict(), before)
