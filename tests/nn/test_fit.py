import copy
import functools
import math
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import autograd_mini as ag
import nn
from nn.training import trainers

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(50, 4)), RNG.integers(3, size=50)
ONE_HOT = np.eye(3)[LABELS]


def by_hand(model, x, d, loss, optimizer, epochs, batch_size, l2=0, seed=0):
    rng, means = np.random.default_rng(seed), []
    for _ in range(epochs):
        order, total = rng.permutation(len(x)), 0
        for start in range(0, len(x), batch_size):
            rows = order[start : start + batch_size]
            optimizer.zero_grad()
            error = loss(model(x[rows]), d[rows])
            (error + nn.l2_penalty(model, l2)).backward()
            optimizer.step()
            total += error.item() * len(rows)
        means.append(total / len(x))
    return means


def assert_same_weights(a, b):
    for p, q in zip(a.parameters(), b.parameters(), strict=True):
        np.testing.assert_allclose(p.data, q.data, atol=1e-10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("output", "loss", "d", "optimizer", "batch_size", "l2"),
    [
        ("identity", nn.softmax_cross_entropy, LABELS, nn.Adam, 16, 0),
        ("softmax", nn.cross_entropy, ONE_HOT, nn.SGD, 10, 0.1),
        ("sigmoid", nn.binary_cross_entropy, ONE_HOT, nn.AdamW, 100, 0),
        ("identity", nn.sigmoid_cross_entropy, ONE_HOT, nn.SGD, 1, 0.01),
        ("tanh", nn.squared_error, ONE_HOT, functools.partial(nn.SGD, momentum=0.9), 7, 0),
        ("identity", nn.cosine_loss, ONE_HOT, nn.SGD, 25, 0),
    ],
)
def test_fit_gives_the_numbers_of_the_hand_written_loop(output, loss, d, optimizer, batch_size, l2):
    model = nn.Sequential(nn.Dropout(0.1, seed=0), nn.MLP([4, 6, 3], output=output, seed=0))
    twin = copy.deepcopy(model)
    expected = by_hand(twin, X, d, loss, optimizer(twin.parameters(), 0.02), 4, batch_size, l2)
    options = {"optimizer": optimizer(model.parameters(), 0.02), "epochs": 4, "batch_size": batch_size, "l2": l2}
    np.testing.assert_allclose(nn.fit(model, X, d, loss=loss, seed=0, **options).loss, expected)
    assert_same_weights(model, twin)


def test_digits_reach_96_percent_natively():
    x, labels = load_digits(return_X_y=True)
    x, held_out, labels, answers = train_test_split(x / 16, labels, random_state=0)
    model = nn.MLP([64, 64, 10], seed=0)
    nn.fit(model, x, labels, loss=nn.softmax_cross_entropy, epochs=100, seed=0)
    assert nn.accuracy(model(held_out), answers) >= 0.96
    assert trainers.kept_steps.versions[0].can_repeat


def test_repeated_calls_compile_once():
    model = nn.MLP([4, 5, 3], seed=0)
    nn.fit(model, X, LABELS, loss=nn.softmax_cross_entropy)
    versions = set(trainers.kept_steps.versions)
    for lr in (0.1, 0.2):
        nn.fit(model, X + lr, LABELS, loss=nn.softmax_cross_entropy, optimizer=nn.Adam(model.parameters(), lr))
    assert set(trainers.kept_steps.versions) == versions


def test_lists_integers_and_frames_train_like_arrays():
    whole = (X * 10).astype(int)
    forms = [(whole.astype(float), LABELS), (whole.tolist(), LABELS.tolist()), (whole, ONE_HOT.astype(bool))]
    forms += [(pd.DataFrame(whole, index=range(50, 0, -1)), pd.Series(LABELS)), (ag.Tensor(whole), LABELS[:, None])]
    losses = [nn.fit(nn.MLP([4, 3], seed=0), x, d, loss=nn.softmax_cross_entropy, seed=0).loss for x, d in forms]
    np.testing.assert_allclose(losses, [losses[0]] * len(forms))


def test_validation_runs_without_dropout_and_on_epoch_can_steer():
    model = nn.Sequential(nn.Dropout(0.5, seed=0), nn.Linear(4, 3, seed=0)).eval()
    optimizer = nn.SGD(model.parameters(), 0.1)

    def on_epoch(history):
        optimizer.lr = 0
        return len(history.loss) == 3

    loss = nn.softmax_cross_entropy
    history = nn.fit(
        model, X, LABELS, loss=loss, optimizer=optimizer, epochs=9, validation=(X, LABELS), on_epoch=on_epoch
    )
    assert not model.training
    np.testing.assert_allclose(history.val_loss, [loss(model(X), LABELS).item()] * 3)


def test_a_model_that_cannot_be_compiled_runs_eagerly_and_says_why():
    class Branching(nn.MLP):
        def forward(self, x):
            y = super().forward(x)
            return y * math.exp(y.sum().item() / 100)

    model, twin = Branching([4, 3], seed=0), Branching([4, 3], seed=0)
    with pytest.warns(UserWarning, match=r"(?s)float\(\).*math\.exp"):
        nn.fit(model, X, ONE_HOT, loss=nn.squared_error, epochs=2, seed=0)
    by_hand(twin, X, ONE_HOT, nn.squared_error, nn.Adam(twin.parameters()), 2, 32)
    assert_same_weights(model, twin)


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"x": spoiled(X, (41, 2), np.nan)}, "NaN in row 41, column 2"),
        ({"d": spoiled(LABELS, 47, 3)}, "row 47"),
        ({"d": spoiled(ONE_HOT, 44, 0.5)}, "Row 44"),
        ({"d": LABELS[1:]}, "one row a sample"),
        ({"x": X[:, :3]}, "takes 4 inputs"),
        ({"d": LABELS.astype(str)}, "np.unique"),
        ({"validation": (spoiled(X, 3, np.inf), LABELS)}, "validation inputs have infinity in row 3"),
        ({"batch_size": 0}, "batch_size"),
        ({"loss": "mse"}, "must be a function"),
        ({"optimizer": nn.Adam}, "model.parameters"),
        ({"optimizer": nn.SGD([ag.Tensor(1.0)], 0.1)}, "parameters of the model"),
    ],
)
def test_bad_input_is_refused_before_the_first_step(options, match):
    model = nn.MLP([4, 3], seed=0)
    with pytest.raises((ValueError, TypeError, RuntimeError), match=match):
        nn.fit(model, **{"x": X, "d": LABELS, "loss": nn.softmax_cross_entropy} | options)
    assert_same_weights(model, nn.MLP([4, 3], seed=0))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("lr", "epochs"), [(100.0, 500), (1e38, 1)])
def test_divergence_leaves_finite_weights(lr, epochs):
    model = nn.MLP([4, 3], dtype=np.float32, seed=0)
    optimizer = nn.SGD(model.parameters(), lr)
    with pytest.raises(FloatingPointError, match="learning rate"):
        nn.fit(model, 100 * X, ONE_HOT, loss=nn.squared_error, optimizer=optimizer, epochs=epochs, batch_size=50)
    assert all(np.isfinite(p.data).all() for p in model.parameters())


def test_progress_is_shown_only_when_wanted(capsys):
    for progress in (False, True):
        nn.fit(nn.MLP([4, 3]), X, ONE_HOT, loss=nn.squared_error, epochs=3, progress=progress)
        assert ("3/3" in capsys.readouterr().err) == progress


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_long_native_loop():
    script = """
import signal, numpy as np, nn
signal.signal(signal.SIGINT, signal.default_int_handler)
model, x = nn.MLP([64, 256, 256, 1], seed=0), np.ones((100_000, 64))
nn.fit(model, x, x[:, 0], loss=nn.squared_error, batch_size=1, epochs=0)
try:
    print("training", flush=True)
    nn.fit(model, x, x[:, 0], loss=nn.squared_error, batch_size=1, epochs=10**6)
except KeyboardInterrupt:
    print(all(np.isfinite(p.data).all() for p in model.parameters()))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        time.sleep(1.5)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=5)[0] == "True\n"


def test_accuracy():
    scores = [[2.0, 1.0], [0.0, 3.0], [1.0, 0.0], [0.0, 1.0]]
    assert nn.accuracy(scores, [0, 1, 0, 0]) == nn.accuracy(ag.Tensor(scores), np.eye(2)[[0, 1, 0, 0]]) == 0.75
    logits = ag.Tensor([[-2.0], [0.2], [3.0], [-0.1]])
    assert nn.accuracy(logits, [0, 1, 1, 1], threshold=0) == nn.accuracy(ag.sigmoid(logits), [0, 1, 1, 1]) == 0.75
    with pytest.raises(ValueError, match="out of range"):
        nn.accuracy(scores, [0, 1, 2, 0])


@pytest.mark.parametrize(
    "loss",
    [lambda y, d: ag.abs(y - d).mean(), lambda y, d: (ag.exp(y) - 2 * d * y).mean()],
    ids=["absolute", "poisson"],
)
def test_a_users_loss_may_not_broadcast_the_targets(loss):
    model = nn.Linear(4, 1, seed=0)
    before = model.state_dict()
    with pytest.raises(ValueError, match="compares each prediction with all"):
        nn.fit(model, X, pd.Series(X[:, 0]), loss=loss)
    np.testing.assert_array_equal(model.weight.data, before["weight"])
    assert nn.fit(model, X, X[:, 0], loss=lambda y, d: loss(y.ravel(), d), epochs=2).loss[1] < 10
    assert nn.fit(model, X, X[:, 0], loss=lambda y, d: loss(y, d[None, :]), epochs=2).loss[1] < 10


@pytest.mark.parametrize(
    "loss",
    [nn.squared_error, functools.partial(nn.squared_error, reduction="sum"), lambda y, d: ag.norm(y - d) / d.std()],
)
def test_the_validation_loss_is_that_of_the_whole_set(loss):
    model, x = nn.Linear(1, 1, seed=0), np.linspace(0, 1, 2 * trainers.EVALUATION_BATCH + 7)[:, None]
    history = nn.fit(model, x[:8], x[:8], loss=loss, validation=(x, x))
    assert history.val_loss == [pytest.approx(loss(model(x), x).item())]


def test_labels_in_another_order_are_refused():
    model, frame = nn.Linear(4, 1), pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match=r"different orders.*d\.loc\[x\.index\]"):
        nn.fit(model, frame, frame.a[::-1], loss=nn.squared_error)
    with pytest.raises(ValueError, match="columns in another order"):
        nn.fit(model, frame, frame.a, loss=nn.squared_error, validation=(frame[list("bacd")], frame.a))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (pd.array([1, None, 3], "Int64"), r"NaN in row 1 \(7\), column 1 \('b'\)"),
        ([1, "two", 3], r"'two' at \[1, 1\] in column 'b'"),
    ],
)
def test_a_bad_cell_is_named_by_its_labels(column, words):
    frame = pd.DataFrame({"a": [True, False, True], "b": column}, index=[5, 7, 9])
    with pytest.raises((TypeError, ValueError), match=words):
        nn.fit(nn.Linear(2, 1), frame, [1, 2, 3], loss=nn.squared_error)


def test_eval_in_a_callback_does_not_switch_dropout_off():
    def losses(callback):
        model = nn.Sequential(nn.Dropout(0.5, seed=0), nn.Linear(4, 3, seed=0))
        return nn.fit(
            model, X, ONE_HOT, loss=nn.squared_error, epochs=3, seed=0, on_epoch=lambda _: callback(model)
        ).loss

    assert losses(lambda model: model.eval() and None) == losses(lambda model: None)


def test_a_setting_that_changes_on_every_short_epoch_stops_being_compiled():
    model, twin, settings = nn.Linear(4, 3, seed=0), nn.Linear(4, 3, seed=0), {"scale": 1.0}
    scale = ag.Tensor(1.0, requires_grad=False)

    def anneal(history):
        settings["scale"] *= 0.9

    def anneal_tensor(history):
        scale.data *= 0.9

    options = {"x": X, "d": ONE_HOT, "epochs": 9, "seed": 0}
    with pytest.warns(UserWarning, match="changes on every epoch"):
        nn.fit(model, loss=lambda y, d: settings["scale"] * nn.squared_error(y, d), on_epoch=anneal, **options)
    nn.fit(twin, loss=lambda y, d: scale * nn.squared_error(y, d), on_epoch=anneal_tensor, **options)
    assert_same_weights(model, twin)
