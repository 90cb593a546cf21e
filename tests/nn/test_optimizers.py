"""Optimizers, their groups, clipping and saved state: against PyTorch, eager and compiled."""

import copy
import pickle

import numpy as np
import pytest
import safetensors.numpy

import autograd_mini as ag
import nn
from nn import optimizers
from nn.optimizers import SGD, Adagrad, Adam, AdamW, Optimizer, RMSprop, clip_grad_norm

pytestmark = pytest.mark.filterwarnings("error:fit is running without compiling")

X = np.random.default_rng(0).normal(size=(12, 3))
D = np.random.default_rng(1).normal(size=(12, 2))
# The optimizer, its settings, and those of a second group if there is one.
CASES = [
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}, None),
    ("SGD", {}, {"lr": 0.03, "momentum": 0.5, "nesterov": True}),
    ("RMSprop", {}, None),
    ("RMSprop", {"alpha": 0.9, "eps": 1e-3, "weight_decay": 0.1, "momentum": 0.5, "centered": True}, None),
    ("RMSprop", {"momentum": 0.5}, {"lr": 0.002, "momentum": 0, "centered": True}),
    ("Adagrad", {}, None),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.3}, {"eps": 0.1, "lr_decay": 1}),
    ("AdamW", {}, {"lr": 0.02, "betas": (0.5, 0.9), "weight_decay": 0}),
]


def build(home, params, name, settings, second):
    groups = params if second is None else [{"params": params[:2]}, {"params": params[2:], **second}]
    return getattr(home, name)(groups, lr=0.01, **settings)


def ours(case, dtype=np.float64, seed=0):
    model = nn.MLP([3, 4, 2], seed=seed, dtype=dtype)
    return model, build(optimizers, model.parameters(), *case)


def stepper(model, optimizer, clip=None):
    def step():
        optimizer.zero_grad()
        nn.squared_error(model(X), D).backward()
        if clip:
            clip_grad_norm(model.parameters(), clip)
        optimizer.step()

    return step


def anneal(optimizer):
    optimizer.param_groups[-1]["lr"] *= 0.9


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[key], b[key]) for key in a)


@pytest.mark.parametrize("how", ["eager", "jit", "fit"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_weights_and_state_agree_with_pytorch(case, how):
    torch = pytest.importorskip("torch")
    model, optimizer = ours(case)
    w1, b1, w2, b2 = params = [torch.tensor(p.data, requires_grad=True) for p in model.parameters()]
    theirs, clip = build(torch.optim, params, *case), 0.5 if case[2] else None
    for _ in range(40):
        theirs.zero_grad()
        y = torch.tanh(torch.tensor(X) @ w1.T + b1) @ w2.T + b2
        ((y - torch.tensor(D)) ** 2 / 2).sum(1).mean().backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(params, clip)
        theirs.step()
        anneal(theirs)

    if how == "fit":
        options = {"epochs": 40, "max_grad_norm": clip, "on_epoch": lambda history: anneal(optimizer)}
        nn.fit(model, X, D, loss=nn.squared_error, optimizer=optimizer, **options)
    else:
        step = ag.jit(stepper(model, optimizer, clip)) if how == "jit" else stepper(model, optimizer, clip)
        for _ in range(40):
            step()
            anneal(optimizer)
        assert how == "eager" or step.traces == 1

    state = optimizer.state_dict()
    for i, (p, q) in enumerate(zip(model.parameters(), params)):
        np.testing.assert_allclose(p.data, q.detach(), rtol=1e-8, atol=1e-11)
        for name, value in theirs.state[q].items():
            if name != "step" or case[0] == "Adagrad":
                np.testing.assert_allclose(state[f"state.{i}.{name}"], value, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_resumed_run_is_the_same_run(case, dtype, tmp_path):
    model, optimizer = ours(case, dtype)
    for _ in range(3):
        stepper(model, optimizer, 1)()
        anneal(optimizer)
    optimizer.param_groups[0]["weight_decay"] = 0.3
    nn.save(model, tmp_path / "model")
    nn.save(optimizer, tmp_path / "optimizer")
    assert same(safetensors.numpy.load_file(tmp_path / "optimizer"), optimizer.state_dict())
    resumed = ours(case, dtype, seed=1)
    nn.load(resumed[0], tmp_path / "model")
    nn.load(resumed[1], tmp_path / "optimizer")
    unpickled = pickle.loads(pickle.dumps((model, optimizer)))
    for run in [(model, optimizer), resumed, unpickled] * 3:
        stepper(*run, 1)()
    assert same(resumed[0].state_dict(), model.state_dict())
    assert same(resumed[1].state_dict(), optimizer.state_dict())
    np.testing.assert_allclose(unpickled[0](X).data, model(X).data, atol=1e-5)


def test_a_compiled_step_follows_changed_settings_and_a_loaded_state():
    runs = []
    for wrap in (lambda f: f, ag.jit):
        model, optimizer = ours(CASES[1])
        step = wrap(stepper(model, optimizer))
        step()
        saved = optimizer.state_dict()
        optimizer.param_groups[1]["momentum"] = 0.1
        step()
        optimizer.weight_decay, optimizer.lr = 0.5, 0.1
        assert [(group["weight_decay"], group["lr"]) for group in optimizer.param_groups] == [(0.5, 0.1)] * 2
        step()
        optimizer.load_state_dict(saved)
        step()
        runs.append(model(X).data)
    np.testing.assert_allclose(*runs)


def test_a_schedule_can_run_inside_a_compiled_step():
    model, optimizer = ours(CASES[1])
    plain = stepper(model, optimizer)

    @ag.jit
    def step():
        plain()
        for group in optimizer.param_groups:
            group["lr"] *= 0.5

    for _ in range(3):
        step()
    assert [group["lr"] for group in optimizer.param_groups] == [0.01 / 8, 0.03 / 8]
    assert step.traces == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state.3.exp_avg": np.zeros(7)}, "state.3.exp_avg has shape"),
        ({"state.3.exp_avg": np.full(2, np.nan)}, "not finite"),
        ({"state.9.exp_avg": np.zeros(2)}, "state.9.exp_avg is not in"),
        ({"param_groups.1.lr": -1.0}, "learning rate"),
        ({"param_groups.1.betas": [0.9, 1.0]}, "betas"),
        ({"param_groups.1.params": [3]}, "param_groups.1.params"),
        ({"optimizer": Adam([ag.Tensor(1.0)]).state_dict()["optimizer"]}, "saved from Adam"),
    ],
)
def test_a_state_is_loaded_whole_or_not_at_all(change, message):
    (model, trained), (_, fresh) = ours(CASES[-1]), ours(CASES[-1])
    stepper(model, trained)()
    trained.lr, before = 0.5, fresh.state_dict()
    with pytest.raises(ValueError, match=message):
        fresh.load_state_dict(trained.state_dict() | change)
    assert same(fresh.state_dict(), before)


class Signs(Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, lr)
        self.size = 1.0

    def state_for(self, p):
        return (ag.Tensor(np.zeros(p.shape), requires_grad=False),)

    def rule(self, grad, w, total, lr):
        return w - lr * self.size * np.sign(total + grad), total + grad


def test_a_subclass_gets_groups_and_a_state_dict():
    def made():
        a, b = ag.Tensor(1.0), ag.Tensor(1.0)
        return a, b, Signs([{"params": a}, {"params": b, "lr": 0.25}], 0.125)

    a, b, optimizer = made()
    optimizer.size = 2.0
    (a + b).backward()
    optimizer.step()
    assert (a.data, b.data) == (0.75, 0.5)
    other = made()[2]
    other.load_state_dict(optimizer.state_dict())
    assert (other.size, other.state_dict()["state.1.0"]) == (2.0, 1.0)
    optimizer.log = []
    with pytest.raises(TypeError, match=r"Signs\.log is a list"):
        optimizer.state_dict()

    class Halved(SGD):
        def rule(self, grad, *values):
            return super().rule(grad / 2, *values)

    with pytest.raises(TypeError, match="not in momentum"):
        Halved([{"params": a}, {"params": b, "momentum": 0.5}])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: SGD([w], dampening=0.1), "cannot honour dampening=0.1"),
        (lambda w: AdamW([w], amsgrad=True), "AdamW cannot honour amsgrad"),
        (lambda w: RMSprop([{"params": [w], "learning_rate": 1}]), "cannot honour learning_rate"),
        (lambda w: SGD([w], nesterov=True), "needs a momentum"),
        (lambda w: Adagrad([{"params": [w], "lr_decay": -1}]), "lr_decay must be"),
        (lambda w: SGD([{"params": [w]}, {"params": [w]}]), "in groups 0 and 1"),
        (lambda w: SGD([{"params": [w]}, w]), "not a mix"),
        (lambda w: SGD([{"lr": 1}]), 'under "params"'),
        (lambda w: SGD([{"params": [w]}, {"params": [], "lr": 1}]).lr, "different learning rates"),
        (lambda w: RMSprop([w]).param_groups[0].update(centered=True), "is fixed"),
        (lambda w: SGD([w]).param_groups[0].update(lr=np.nan), "learning rate"),
        (lambda w: clip_grad_norm([w], -1), "max_norm"),
        (lambda w: clip_grad_norm([w], 1, 0), "norm_type"),
        (lambda w: clip_grad_norm([w], 1), "after backward"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call(ag.Tensor(1.0))


def test_a_step_over_groups_is_all_or_none():
    model, optimizer = ours(("SGD", {}, {"lr": 0.1}))
    optimizer.param_groups[1]["momentum"], before = 0.9, model.state_dict()
    with pytest.raises(ValueError, match="without momentum"):
        stepper(model, optimizer)()
    assert same(model.state_dict(), before)


@pytest.mark.parametrize("wrap", [lambda f: f, ag.jit])
@pytest.mark.parametrize("kind", [RMSprop, Adagrad, "clip"])
def test_a_gradient_that_is_not_finite_changes_nothing(kind, wrap):
    w = ag.Tensor([1.0, 2.0])
    act = wrap((lambda: clip_grad_norm(w, 1.0)) if kind == "clip" else kind([w]).step)
    w.grad = np.ones(2)
    act()
    before = w.data.copy()
    for bad in (np.nan, -np.inf):
        w.grad = np.array([1.0, bad])
        with pytest.raises(FloatingPointError):
            act()
        assert (w.data == before).all() and w.grad[0] == 1


@pytest.mark.parametrize("norm_type", [1, 2, 3.5, np.inf])
def test_clipping_agrees_with_pytorch(norm_type):
    torch = pytest.importorskip("torch")
    params = [ag.Tensor(X), ag.Tensor(2.0), ag.Tensor(1.0)]
    theirs = [torch.tensor(p.data, requires_grad=True) for p in params]

    def clipped(limit):
        params[0].grad = params[1].grad = None
        ((params[0] ** 2).sum() * params[1]).backward()
        return clip_grad_norm(params, limit, norm_type)

    for f in (clipped, ag.jit(clipped)):
        for limit in (0.5, 1e4):
            theirs[0].grad = theirs[1].grad = None
            ((theirs[0] ** 2).sum() * theirs[1]).backward()
            assert f(limit) == pytest.approx(torch.nn.utils.clip_grad_norm_(theirs, limit, norm_type).item())
            for p, q in zip(params[:2], theirs):
                np.testing.assert_allclose(p.grad, q.grad)


def test_clipping_takes_float32_gradients_whose_squares_overflow():
    w = ag.Tensor([0, 0], dtype=np.float32)
    w.grad = np.array([3e30, 4e30])
    assert clip_grad_norm(w, 1) == pytest.approx(5e30)
    assert w.grad.dtype == np.float32 and np.allclose(w.grad, [0.6, 0.8])


def test_a_copy_has_groups_of_its_own():
    run = ours(CASES[1])
    copy.deepcopy(run)[1].param_groups[1].update(lr=1, momentum=0.1)
    assert (run[1].param_groups[1]["lr"], run[1].param_groups[1]["momentum"]) == (0.03, 0.5)
