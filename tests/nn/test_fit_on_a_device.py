"""`fit` on a device gives what it gives on the CPU, or says why not."""

import copy
import functools
import sys

import numpy as np
import pytest
from devices import DEVICES, mover, strict

import autograd_mini as ag
import nn
from autograd_mini.jit.device import arrays, executable, libraries

pytestmark = pytest.mark.filterwarnings("error:A batch was copied")

RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=(70, 5)), RNG.integers(3, size=70)
IMAGES, TOKENS = RNG.normal(size=(32, 2, 7, 7)), RNG.integers(6, size=(32, 3))
CLASSES = {"loss": nn.softmax_cross_entropy, "seed": 0, "batch_size": 16}


@pytest.fixture(params=DEVICES)
def move(request, monkeypatch, tmp_path_factory):
    return mover(request.param, monkeypatch, tmp_path_factory.getbasetemp())


def mlp(dtype=np.float64, activation=ag.relu):
    first, last = nn.Linear(5, 8, dtype=dtype, seed=0), nn.Linear(8, 3, dtype=dtype, seed=1)
    return nn.Sequential(first, activation, nn.Dropout(0.3, seed=0), last)


def assert_same(a, b, tolerance=1e-9):
    assert list(a) == list(b)
    for key in a:
        assert a[key].dtype == b[key].dtype
        np.testing.assert_allclose(a[key], b[key], rtol=tolerance, atol=tolerance, err_msg=key)


def compare(move, model, x, d, make=nn.Adam, *, tolerance=1e-9, validation=None, after=None, **options):
    """Train twins here and there."""
    found = []
    for twin, put in zip((model, copy.deepcopy(model)), (np.asarray, move)):
        optimizer = make(twin.parameters(), lr=0.01)
        given = {"epochs": 2, "on_epoch": after and functools.partial(after, twin, optimizer)} | CLASSES | options
        held_out = validation and tuple(map(put, validation))
        history = nn.fit(twin, put(x), put(d), optimizer=optimizer, validation=held_out, **given)
        losses = {"losses": np.array(history.loss + history.val_loss)}
        found.append(twin.state_dict() | optimizer.state_dict() | losses)
    assert_same(*found, tolerance)


# ---- The CPU's numbers


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-5)])
def test_an_mlp_with_dropout_adam_validation_and_a_short_batch(move, dtype, tolerance):
    x = X.astype(dtype)
    compare(move, mlp(dtype), x, LABELS, validation=(x[:20], LABELS[:20]), epochs=3, tolerance=tolerance)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (nn.SGD, {"l2": 0.01, "max_grad_norm": 0.3}),
        (functools.partial(nn.SGD, momentum=0.9, nesterov=True), {"shuffle": False}),
        (functools.partial(nn.RMSprop, centered=True), {"batch_size": None}),
        (nn.Adagrad, {"loss": functools.partial(nn.softmax_cross_entropy, reduction="sum")}),
        (nn.AdamW, {"epochs": 70}),
    ],
)
def test_optimizers_and_options(move, make, options):
    compare(move, mlp(), X[:64], LABELS[:64], make, **options)


@pytest.mark.parametrize(
    ("activation", "output", "loss", "d"),
    [
        ("gelu", "softmax", nn.cross_entropy, np.eye(3)[LABELS]),
        ("elu", "sigmoid", nn.binary_cross_entropy, np.eye(3, dtype=bool)[LABELS]),
        ("softplus", "identity", nn.squared_error, X[:, :3]),
        ("silu", "identity", nn.cosine_loss, X[:, :3]),
        ("tanh", "identity", lambda y, d: ag.abs(y[:, ::-1] - d).mean() + ag.diag(y[:3]).sum(), X[:, :3]),
    ],
)
def test_activations_and_losses(move, activation, output, loss, d):
    compare(move, nn.MLP([5, 8, 3], activation, output, seed=0), X[:64], d[:64], loss=loss)


def test_on_epoch_sees_the_weights_and_may_change_anything(move):
    seen = []

    def after(model, optimizer, history):
        seen.append(model.state_dict())
        optimizer.lr *= 0.5
        model.layers[0].weight.data[0] = 0
        if len(history.loss) == 2:
            model.layers[2].p, model.layers[3].bias.requires_grad = 0.1, False
        return len(history.loss) == 3

    compare(move, mlp(), X[:64], LABELS[:64], after=after, epochs=9)
    assert len(seen) == 6
    for here, there in zip(seen[:3], seen[3:]):
        assert_same(here, there)


def test_a_second_fit_goes_on_where_the_first_stopped(move):
    models = mlp(), mlp()
    for model, puts in zip(models, ([np.asarray] * 3, [move, np.asarray, move])):
        optimizer = nn.Adam(model.parameters())
        for put in puts:
            nn.fit(model, put(X), put(LABELS), optimizer=optimizer, **CLASSES)
    assert_same(*(model.state_dict() for model in models))
    assert not any(np.any(p.grad) for p in models[1].parameters())


def test_a_convolutional_network(move):
    first, second = nn.Conv2d(2, 4, 3, padding=1, bias=False, seed=0), nn.Conv2d(4, 4, 2, groups=2, seed=0)
    layers = [first, nn.BatchNorm2d(4), ag.relu, nn.MaxPool2d(2), second, nn.AvgPool2d(2), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(4, 3, seed=0))
    compare(move, model, IMAGES, LABELS[:32], nn.SGD, validation=(IMAGES[:5], LABELS[:5]))


class Reader(nn.Module):
    def __init__(self, layer):
        self.table, self.layer, self.norm = nn.Embedding(6, 4, seed=0), layer, nn.LayerNorm(4)
        self.positions = np.linspace(0, 1, 12).reshape(3, 4)

    def forward(self, x):
        h = self.table(x) + self.positions
        is_attention = isinstance(self.layer, nn.MultiheadAttention)
        return self.norm((self.layer(h, h, h, is_causal=True) if is_attention else self.layer(h))[0])


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "MultiheadAttention"])
def test_layers_for_sequences(move, kind):
    def after(model, optimizer, history):
        model.positions *= 2

    layer = getattr(nn, kind)(4, 2 if "Attention" in kind else 4, seed=0)
    compare(move, Reader(layer), TOKENS, TOKENS % 4, nn.SGD, after=after)


def test_a_device_without_float64_keeps_its_counts_on_the_host():
    x, move = X.astype(np.float32), strict("no_float64")
    compare(move, mlp(np.float32), x, LABELS, validation=(x, LABELS), max_grad_norm=0.3, tolerance=2e-5)
    with pytest.raises(ag.JitError, match=r"float64.*dtype=np\.float32"):
        nn.fit(mlp(), move(x), LABELS, **CLASSES)


# ---- Where the data is


def test_the_data_stays_on_the_device(move, monkeypatch):
    x, d, sizes = move(np.tile(X, (8, 1))), move(np.tile(LABELS, 8)), []
    kind = type(libraries.device_of(x))
    get = kind.get
    monkeypatch.setattr(kind, "get", lambda self, x: sizes.append((value := get(self, x)).size) or value)
    nn.fit(mlp(), x, d, validation=(x, d), epochs=2, **CLASSES)
    assert max(sizes) <= 32 * 5
    assert len(sizes) < 2 * 35  # Fewer waits in all than there are steps.


def test_what_is_on_the_cpu_follows_x(move):
    here, there = mlp(), mlp()
    nn.fit(here, X, LABELS, **CLASSES)
    nn.fit(there, move(X), LABELS.tolist(), validation=(X, LABELS), **CLASSES)
    assert_same(here.state_dict(), there.state_dict())
    with pytest.raises(ValueError, match=r"targets are on .*x is on the CPU"):
        nn.fit(here, X, move(LABELS), **CLASSES)


def test_two_devices_are_refused():
    with pytest.raises(ValueError, match=r"device1.*validation inputs are on .*device2"):
        nn.fit(mlp(), strict()(X), LABELS, validation=(strict("device2")(X), LABELS), **CLASSES)


def test_arrays_on_the_cpu_train_as_numpys_do():
    torch = pytest.importorskip("torch")
    assert not any(map(arrays.is_on_device, [X, X[0, 0], [1], torch.tensor(X), strict("CPU_DEVICE")(X)]))
    compare(torch.tensor, mlp(), X, LABELS, tolerance=0)


def test_the_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    with pytest.raises(ImportError, match="pip install array-api-compat"):
        nn.fit(mlp(), strict()(X), LABELS, **CLASSES)


def test_pytorchs_own_kinds_of_tensor(monkeypatch):
    move = mover("torch-cpu", monkeypatch, None)
    compare(lambda x: move(x).requires_grad_(x is X), mlp(), X, LABELS)
    with pytest.raises(TypeError, match=r"bfloat16.*float32"):
        nn.fit(mlp(), move(X).bfloat16(), LABELS, **CLASSES)


# ---- Refusals


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("x", "d", "message"),
    [
        (changed(X, (41, 2), np.nan), LABELS, "training inputs have NaN in row 41, column 2"),
        (X, changed(LABELS * 1.0, 69, np.inf), "training targets have infinity in row 69"),
        (X, changed(LABELS, 50, 3), "Label 3 in row 50 is out of range"),
        (X, changed(LABELS, 1, -1), "Label -1 in row 1 is out of range"),
        (X, changed(np.eye(3)[LABELS], 60, 1), "Row 60 of the target sums to 3"),
        (X, LABELS[1:], r"shape \(70, 5\) and the targets \(69,\)"),
    ],
)
def test_a_bad_row_is_named_before_the_first_step(move, x, d, message):
    model = mlp()
    with pytest.raises(ValueError, match=message):
        nn.fit(model, move(x), move(d), **CLASSES)
    assert_same(model.state_dict(), mlp().state_dict(), 0)


class Switch(nn.Module):
    def __init__(self, in_training=lambda x: x, in_validation=lambda x: x):
        self.in_training, self.in_validation = in_training, in_validation

    def forward(self, x):
        return (self.in_training if self.training else self.in_validation)(x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Switch(lambda x: x * np.cbrt(x.data)), "cannot run the op cbrt"),
        (Switch(in_validation=lambda x: ag.cumsum(x, axis=1)), "cannot run the op cumsum"),
        (Switch(lambda x: x + RNG.normal(size=x.shape)), r"cannot run a draw from NumPy's generator \(normal\)"),
        (Switch(lambda x: x if x.sum() > 0 else -x), "branches on a value"),
    ],
)
def test_what_the_device_lacks_is_refused_before_the_first_step(move, layer, message):
    model = mlp(activation=layer)
    with pytest.raises(ag.JitError, match=message):
        nn.fit(model, move(X), move(LABELS), validation=(X, LABELS), **CLASSES)
    assert_same(model.state_dict(), mlp().state_dict(), 0)


def test_an_old_view_of_a_weight_is_refused():
    model = mlp()
    kept = model.layers[0].bias.data
    model.layers[1] = lambda u: u * kept
    with pytest.raises(ag.JitError, match="kept from earlier"):
        nn.fit(model, strict()(X), LABELS, **CLASSES)


def test_an_op_that_the_library_turns_down_is_named(monkeypatch):
    def tanh(x):
        raise NotImplementedError("not on this device")

    move = strict()
    monkeypatch.setattr(sys.modules["array_api_strict"], "tanh", tanh)
    with pytest.raises(ag.JitError, match="the op tanh on float64: not on this device"):
        nn.fit(mlp(activation=ag.tanh), move(X), LABELS, **CLASSES)


def test_a_token_out_of_range_raises_as_on_the_cpu(move):
    errors = []
    for put in (np.asarray, move):
        with pytest.raises((IndexError, ValueError)) as error:
            nn.fit(nn.Embedding(6, 4), put(changed(TOKENS, (30, 1), 6)), put(TOKENS % 4), shuffle=False, **CLASSES)
        errors.append(str(error.value))
    assert errors[0] == errors[1]


# ---- Failures


@pytest.mark.parametrize("lr", [30, 1e38])
def test_divergence_leaves_finite_weights(move, lr):
    model, x = nn.MLP([5, 8, 3], "relu", dtype=np.float32, seed=0), move(X.astype(np.float32) * 10)
    optimizer = nn.SGD(model.parameters(), lr=lr)
    with pytest.raises(FloatingPointError, match="diverged"), np.errstate(all="ignore"):
        nn.fit(model, x, X[:, :3], loss=nn.squared_error, optimizer=optimizer, epochs=50, batch_size=14, seed=0)
    assert all(np.isfinite(p.data).all() for p in model.parameters())


def test_ctrl_c_leaves_the_weights_of_a_whole_epoch(move, monkeypatch):
    model, twin, calls = mlp(), mlp(), []
    nn.fit(twin, X[:64], LABELS[:64], **CLASSES)

    def interrupting(self, step, example):
        def interrupted(rows):
            result = step(rows)
            calls.extend([None] * (rows.shape[0] == 16))
            if len(calls) == 7:
                raise KeyboardInterrupt
            return result

        step = recorded(self, step, example)
        return interrupted

    kind = type(libraries.device_of(move(X)))
    recorded = kind.recorded
    monkeypatch.setattr(kind, "recorded", interrupting)
    with pytest.raises(KeyboardInterrupt):
        nn.fit(model, move(X[:64]), move(LABELS[:64]), validation=(X, LABELS), epochs=3, **CLASSES)
    assert_same(model.state_dict(), twin.state_dict())


def test_a_step_that_only_plain_code_can_take_runs_on_the_host_with_a_warning(move):
    model = nn.Sequential(nn.Linear(5, 3, seed=0), lambda u: u / 100 if ag.violated(abs(u.data) > 20) else u)
    x = changed(X, 40, 100)
    with pytest.warns(UserWarning, match="A batch was copied") as caught:
        compare(move, model, x, LABELS, nn.SGD)
    assert [warning.filename for warning in caught if "copied" in str(warning.message)] == [__file__]


class Swapper(nn.Module):
    """Its two states change places, so neither may be overwritten before the other is read."""

    def __init__(self):
        self.a, self.b = (ag.Tensor(np.full((8, 8), k / 8) + np.tri(8), requires_grad=False) for k in (1, 2))

    def forward(self, x):
        if self.training:
            self.a.data, self.b.data = self.b.data.T * 0.9, self.a.data.copy()
        return ag.tanh(x @ self.a)


def test_state_is_overwritten_only_after_its_last_use(move):
    compare(move, mlp(activation=Swapper()), X[:64], LABELS[:64])


def test_adams_rule_and_its_checks_are_one_kernel_for_each_size(monkeypatch, tmp_path_factory):
    move, made = mover("simulated-cuda", monkeypatch, tmp_path_factory.getbasetemp()), []
    call = executable.Executable.__call__
    monkeypatch.setattr(executable.Executable, "__call__", lambda self, x: made.append(self) or call(self, x))
    nn.fit(mlp(), move(X[:64]), move(LABELS[:64]), **CLASSES)
    assert not made[-1].updates  # All are written in place.
    assert sum(call.node.op not in ("view", "reshape") for call in made[-1].calls) <= 30
