"""No parameter drops out of training or of a file in silence, and nothing is inferred from a range of values."""

import copy
import functools
import io
import pickle
import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_mini as ag
import nn

RNG = np.random.default_rng(0)
X, D = RNG.normal(size=(50, 2)), RNG.normal(size=(50, 1))
fit = functools.partial(nn.fit, x=X, d=D, loss=nn.squared_error)


class Holder(nn.Module):
    def __init__(self, held, find=lambda held: held):
        self.first, self.held, self.find = nn.Linear(2, 2, seed=0), held, find

    def forward(self, x):
        return self.find(self.held)(self.first(x))


@pytest.mark.parametrize(
    ("hide", "find"),
    [
        (lambda layer: types.SimpleNamespace(layer=layer), lambda held: held.layer),
        (lambda layer: {layer}, lambda held: next(iter(held))),
        (lambda layer: lambda x: layer(x), lambda held: held),
        (lambda layer: [functools.partial(layer.forward)], lambda held: held[0]),
        (lambda layer: ag.jit(lambda x: layer(x)), lambda held: held),
    ],
)
def test_a_layer_that_has_no_key_is_refused_unless_it_is_frozen(hide, find, tmp_path):
    model = Holder(hide(layer := nn.MLP([2, 1])), find)
    for use in (fit, nn.Module.parameters, lambda model: nn.save(model, tmp_path / "weights")):
        with pytest.raises(TypeError, match=r"Holder\.held.*neither trained nor saved"):
            use(model)
    layer.requires_grad = False
    assert len(fit(model).loss) == 1


def test_a_compiled_layer_is_trained_and_saved():
    model, twin = Holder(ag.jit(nn.Linear(2, 1, seed=1))), Holder(nn.Linear(2, 1, seed=1))
    fit(model, seed=0), fit(twin, seed=0)
    np.testing.assert_allclose(*(np.concatenate([*m.state_dict().values()], axis=None) for m in (model, twin)))


def test_fit_names_a_leaf_that_only_the_loss_holds():
    model, temperature = nn.Linear(2, 1, seed=0), ag.Tensor(2.0)

    def loss(y, d):
        return nn.squared_error(y * temperature, d)

    before = model.state_dict()
    with pytest.raises(ValueError, match="depends on temperature"):
        fit(model, loss=loss)
    assert_array_equal(model.weight.data, before["weight"])
    fit(model, loss=loss, optimizer=nn.Adam(model.parameters()))
    fit(model, loss=lambda y, d: nn.squared_error(y * ag.Tensor(2.0), d))


def test_a_weight_cannot_become_a_result():
    encoder, decoder, mlp = nn.Linear(2, 3), nn.Linear(3, 2), nn.MLP([2, 2])
    with pytest.raises(TypeError, match="not a leaf"):
        decoder.weight = encoder.weight.T
    with ag.no_grad(), pytest.raises(TypeError, match="not a leaf"):
        decoder.weight = decoder.weight * 0.1
    for layer in (encoder, mlp.layers[0]):
        with pytest.raises(RuntimeError, match="not a leaf"):
            layer.weight *= 0.1
        with ag.no_grad():
            layer.weight *= 0.1
        assert len(layer.parameters()) == 2


def by_hand(model, optimizer):
    model.zero_grad()
    nn.squared_error(model(X), D).backward()
    optimizer.step()


TRAINERS = [by_hand, lambda m, o: ag.jit(by_hand)(m, o), lambda m, o: fit(m, optimizer=o)]


@pytest.mark.parametrize("train", TRAINERS)
def test_a_layer_that_was_replaced_is_refused_and_a_subset_is_not(train):
    model = nn.MLP([2, 3, 1], seed=0)
    by_hand(model, optimizer := nn.SGD(model.parameters()))
    before = model.state_dict()
    old, model.layers[1] = model.layers[1], nn.Linear(3, 1)
    with pytest.raises((RuntimeError, ValueError), match=r"no longer in the model|after the optimizer"):
        train(model, optimizer)
    assert_array_equal(model.layers[0].weight.data, before["layers.0.weight"])
    subset = nn.SGD(model.layers[0].parameters())
    train(nn.Sequential(model, nn.Linear(1, 1)), subset)
    assert (model.layers[0].weight.data != before["layers.0.weight"]).all() and old is not model.layers[1]


def test_fit_refuses_a_layer_that_joined_late_only_if_the_loss_reaches_it():
    model = Holder(nn.Linear(2, 1))
    model.held.requires_grad = False
    optimizer = nn.SGD(model.parameters())
    model.average = copy.deepcopy(model.first)
    fit(model, optimizer=optimizer)
    model.held.requires_grad = True
    with pytest.raises(ValueError, match=r"held\.weight was added or unfrozen"):
        fit(model, optimizer=optimizer)


def test_a_layer_may_be_deleted_and_a_trainer_may_hold_other_models():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1))
    model.trainer = types.SimpleNamespace(model=model, critic=nn.Linear(1, 1))
    optimizer, before = nn.SGD(model.parameters()), model[1].bias.item()
    del model.layers[0]
    by_hand(model, optimizer)
    assert model[0].bias.item() != before


class Carrying(nn.Module):
    def __init__(self):
        self.w, self.h = ag.Tensor(np.ones((2, 1))), ag.Tensor(np.zeros((50, 1)))

    def forward(self, x):
        self.h = np.tanh(x @ self.w + self.h.detach())
        return self.h

    def __setstate__(self, state):
        vars(self).update(state)


def test_a_module_may_carry_a_state_but_a_parameter_cannot_become_a_result():
    model = Carrying()
    model, optimizer = pickle.loads(pickle.dumps((model, nn.SGD(model.parameters()))))
    by_hand(model, optimizer)
    Carrying().load_state_dict(model.state_dict())
    with ag.no_grad(), pytest.raises(TypeError, match="not a leaf"):
        model.w = model.w * 0.1


def test_a_parameter_may_go_unused():
    model = Holder(nn.Linear(2, 1), lambda held: lambda h: h[:, :1])
    optimizer = nn.SGD(model.parameters())
    for train in TRAINERS:
        train(model, optimizer)
    assert model.held.weight.node.grad is None


@pytest.mark.parametrize("train", TRAINERS)
@pytest.mark.parametrize("kind", [nn.SGD, nn.Adam])
def test_a_model_and_its_optimizer_must_be_pickled_together(train, kind):
    by_hand(model := nn.Linear(2, 1), optimizer := kind(model.parameters()))
    with pytest.raises(RuntimeError, match="apart from its model"):
        train(*(pickle.loads(pickle.dumps(x)) for x in (model, optimizer)))
    twin, resumed = pickle.loads(pickle.dumps((model, optimizer)))
    train(twin, resumed)
    assert (twin.weight.data != model.weight.data).all()


def test_a_module_can_be_frozen_and_its_state_stays_state():
    model = Holder(nn.Linear(2, 1))
    model.mean = ag.Tensor(0.0, requires_grad=False)
    model.requires_grad = False
    model.held.requires_grad = True
    assert [key for key, _ in model.named_parameters()] == ["held.weight", "held.bias"]
    model.requires_grad = True
    assert len(model.parameters()) == 4


def test_a_part_in_eval_stays_so_during_fit():
    model = nn.Sequential(nn.Dropout(0.9), layer := nn.Linear(2, 1))
    model[0].eval()
    history = fit(model, optimizer=nn.SGD(model.parameters(), 0), epochs=2, on_epoch=lambda history: model.eval())
    assert_allclose(history.loss, [nn.squared_error(layer(X), D).item()] * 2)


@pytest.mark.parametrize(
    "chain",
    [
        lambda d: nn.Sequential(*(copy.deepcopy(d) for _ in range(3))),
        lambda d: nn.Sequential(*(copy.deepcopy(nn.Sequential(d)) for _ in range(3))),
        lambda d: nn.Sequential(d, nn.Dropout(seed=0), pickle.loads(pickle.dumps(d))),
        lambda d: functools.partial(functools.reduce, lambda x, f: f(x), [copy.deepcopy(d) for _ in range(3)]),
    ],
)
def test_copies_of_a_dropout_layer_are_independent(chain):
    y = chain(nn.Dropout(0.5, seed=0))(np.ones(40_000))
    assert_allclose([(y > 0).mean(), y.mean()], [0.125, 1], rtol=0.05)


def test_accuracy_asks_for_a_threshold_unless_a_sigmoid_made_the_outputs():
    logits = ag.Tensor([[0.1], [0.3]])
    for y in (logits, logits.data, ag.linear(logits, np.eye(1))):
        with pytest.raises(ValueError, match="threshold=0 for logits"):
            nn.accuracy(y, [1, 1])
    assert (nn.accuracy(logits, [1, 1], threshold=0), nn.accuracy(logits, [1, 1], threshold=0.2)) == (1, 0.5)
    with ag.no_grad():
        assert nn.accuracy(ag.sigmoid(logits), [1, 1]) == nn.accuracy(ag.jit(ag.sigmoid)(logits), [1, 1]) == 1


def test_the_penalty_leaves_out_biases_only():
    model = nn.Module()
    model.unbiased_weight, model.b, model.unbiased = (
        ag.Tensor(np.ones((2, 2))),
        ag.Tensor(np.ones((2, 2))),
        ag.Tensor(1),
    )
    model.b1, model.out_bias, model.hiddenBias = ag.Tensor([9, 9]), ag.Tensor([[9, 9]]), ag.Tensor(9)
    assert nn.l2_penalty(model, 2).item() == 9


def test_only_true_stops_fit():
    file = io.StringIO()
    assert len(fit(nn.Linear(2, 1), epochs=3, on_epoch=lambda history: file.write("epoch")).loss) == 3
    assert len(fit(nn.Linear(2, 1), epochs=3, on_epoch=lambda history: np.True_).loss) == 1


@pytest.mark.parametrize("wrap", [ag.Tensor, lambda d: ag.Tensor(d, requires_grad=False) * 2])
def test_a_target_in_a_tensor_may_not_broadcast(wrap):
    with pytest.raises(ValueError, match="broadcasts"):
        fit(nn.Linear(2, 1), d=D[:, 0], loss=lambda y, d: ((y - wrap(d)) ** 2).mean())


def test_a_flat_prediction_may_not_broadcast_against_a_column():
    with pytest.raises(ValueError, match="broadcasts"):
        fit(nn.Linear(2, 2), loss=ag.jit(lambda y, d: ((y[:, 0] - d) ** 2).mean()))


def test_validation_targets_need_their_columns_in_order():
    d = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="validation targets have their columns in another order"):
        fit(nn.Linear(2, 2), d=d, validation=(X, d[["b", "a"]]))


@pytest.mark.parametrize("batch_size", [1, 7, 10, None])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_the_training_and_validation_losses_are_alike(reduction, batch_size):
    model, loss = nn.Linear(2, 1), lambda y, d: nn.squared_error(y, d, reduction=reduction)
    history = fit(model, loss=loss, optimizer=nn.SGD(model.parameters(), 0), batch_size=batch_size, validation=(X, D))
    assert_allclose(history.loss, history.val_loss)


def test_a_graph_network_trains_on_its_rows_in_order():
    neighbours = RNG.random((50, 50)) / 25
    model, twin = (Holder(nn.Linear(2, 1, seed=0), lambda held: lambda h: neighbours @ held(h)) for _ in range(2))
    fit(model, batch_size=None, epochs=3, validation=(X, D))
    optimizer = nn.Adam(twin.parameters())
    for _ in range(3):
        by_hand(twin, optimizer)
    assert_allclose(model.first.weight.data, twin.first.weight.data)


@pytest.mark.parametrize("train", TRAINERS[1:] + TRAINERS[:1])
def test_adam_refuses_a_gradient_whose_square_overflows(train, monkeypatch):
    model = nn.Linear(2, 1, dtype=np.float32, seed=0)
    monkeypatch.setitem(globals(), "X", X * 1e11)
    monkeypatch.setitem(globals(), "fit", functools.partial(fit, x=X))
    with pytest.raises(FloatingPointError, match="Scale the inputs"):
        train(model, nn.Adam(model.parameters()))
    assert_array_equal(model.weight.data, nn.Linear(2, 1, dtype=np.float32, seed=0).weight.data)


def test_adam_refuses_an_infinite_gradient():
    w = ag.Tensor(0.0)
    ag.sqrt(w).backward()
    with pytest.raises(FloatingPointError, match="inf"):
        nn.Adam([w]).step()
    assert w.item() == 0


def test_tied_weights_need_one_key_and_one_value():
    tied, untied = (nn.Sequential(nn.Linear(2, 2, False), nn.Linear(2, 2, False)) for _ in range(2))
    tied[1].weight = tied[0].weight
    tied.load_state_dict({"1.weight": np.eye(2)})
    with pytest.raises(ValueError, match="one tensor in the model"):
        tied.load_state_dict(untied.state_dict())
    assert_array_equal(tied[0].weight.data, np.eye(2))


def test_what_forward_keeps_is_not_saved_but_state_that_it_updates_is():
    class Keeping(nn.Module):
        def __init__(self):
            self.layer, self.mean, self.seen = nn.Linear(2, 1), ag.Tensor(0.0, requires_grad=False), []

        def forward(self, x):
            self.last = self.layer(x)
            self.mean = 0.9 * self.mean + 0.1 * self.last.detach().mean()
            self.seen.append(self.last.detach())
            return self.last

    with ag.no_grad():
        (model := Keeping())(X)
    for twin in (model, copy.deepcopy(model)):
        assert list(twin.state_dict()) == ["mean", "layer.weight", "layer.bias"]


def test_masked_rows_and_dates_are_not_read_as_numbers():
    with pytest.raises(ValueError, match="mask"):
        fit(nn.Linear(2, 1), x=list(np.ma.masked_greater(X, 1)))
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"size": X[:, 0], "day": polars.Series(range(50)).cast(polars.Date)})
    with pytest.raises(TypeError, match="'day' holds Date"):
        fit(nn.Linear(2, 1), x=frame)
    assert len(fit(nn.Linear(2, 1), x=frame.with_columns(day=True)).loss) == 1
