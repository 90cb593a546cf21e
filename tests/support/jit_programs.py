"""Programs that a compiler could get wrong. Each runs with `jit` and without, and yields what it sees."""

import collections
import copy
import dataclasses
import enum
import functools
import pickle
import types

import numpy as np
import pytest
import scipy.special

import autograd_mini as ag
import nn

X = np.array([1.0, -3.0, 2.0, 0.5])
PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


@program
def type_tests(jit):
    def f(x, rate):
        x = x * 2 if isinstance(x, np.ndarray) else x
        return x + isinstance(rate, float) + 10 * np.isscalar(rate) + 100 * isinstance(x.sum(), np.floating)

    f = jit(f)
    yield f(X, 0.5), f(X + 1, 0.25)


@program
def state_keyed_by_tensor(jit):
    a, b = ag.Tensor(X), ag.Tensor(X)
    rates = {a: 0.1, b: 0.5}
    f = jit(lambda p: p * rates[p])
    yield f(a), f(b), f(a)


@program
def a_set_of_frozen_tensors(jit):
    a, b = ag.Tensor(X), ag.Tensor(X * 2)
    frozen = {a}
    f = jit(lambda p: p * (0 if p in frozen else 1))
    yield f(a), f(b)
    frozen.add(b)
    yield f(a), f(b)


@program
def an_array_in_a_class(jit):
    class Scaler:
        mean = np.ones(4)

        def __call__(self, x):
            return x - self.mean

    scaler = Scaler()
    f = jit(scaler)
    yield f(X)
    Scaler.mean = np.zeros(4)
    yield f(X), scaler(X), len(vars(scaler))


@program
def redefined_members(jit):
    class Base:
        def shift(self):
            return 1

    class Model(Base):
        act = staticmethod(lambda x: x * 2)
        gain = property(lambda self: 3)

    model = Model()
    f = jit(lambda x: model.act(x) * model.gain + model.shift())
    yield f(X)
    Model.act = staticmethod(lambda x: x * 5)
    yield f(X)
    Model.gain = property(lambda self: 4)
    yield f(X)
    Model.shift = lambda self: 7
    yield f(X)


@program
def settings_by_computed_name(jit):
    config = types.ModuleType("config")
    config.gain = 2.0
    f = jit(lambda x, key: x * getattr(config, key) + getattr(config, "shift", 0))
    yield f(X, "gain")
    config.gain = 3.0
    yield f(X, "gain")
    config.shift = 1.0
    yield f(X, "gain")


@program
def notebook_globals(jit):
    cell = {"__name__": "__main__", "gain": 2.0}
    exec("def f(x): return abs(x) * globals()['gain']", cell)
    f = jit(cell["f"])
    yield f(X)
    cell["gain"] = 3.0
    yield f(X)


@program
def matched_settings(jit):
    @dataclasses.dataclass
    class Config:
        gain: float

    config = Config(2.0)

    def f(x):
        match config:
            case Config(gain=g):
                return x * g

    f = jit(f)
    yield f(X)
    config.gain = 3.0
    yield f(X)


@program
def containers_with_attributes_and_methods(jit):
    gain = 2.0

    class Settings(dict):
        __getattr__ = dict.__getitem__

    class Layers(list):
        def __call__(self, x):
            return x * self[0] * self.scale

    class Pair(collections.namedtuple("Pair", "w b")):
        def apply(self, x):
            return self.w * x * gain + self.b

    class Kind(enum.Enum):
        A = 1

    settings, layers, pair = Settings(rate=1.0), Layers([X.copy()]), Pair(X.copy(), 1.0)
    layers.scale = 1.0
    chain, user = collections.ChainMap({}, {"a": 1.0}), collections.UserDict(a=1.0)
    f = jit(lambda x: (x * settings.rate * Kind.A.value, layers(x), pair.apply(x), x * chain["a"], x * user["a"]))
    yield f(X)
    settings["rate"] = 2.0
    yield f(X)
    layers.scale = 3.0
    yield f(X)
    gain = 5.0
    yield f(X)
    chain["a"] = 4.0
    yield f(X)
    user["a"] = 4.0
    yield f(X)


@program
def state_keyed_by_id(jit):
    a, b = ag.Tensor(X), ag.Tensor(X)
    rates = {id(a): 0.1, id(b): 0.5}
    f = jit(lambda p: p * rates[id(p)])
    yield f(a), f(b), f(a)


@program
def an_array_that_is_a_tensors_data(jit):
    w = ag.Tensor(X)
    held = w.data

    def f(x):
        w.data -= 1
        return x * 2

    f = jit(f)
    yield f(X), f(held), f(held), f(X), w


@program
def writing_into_a_tensors_data_through_an_array(jit):
    w = ag.Tensor(X)

    def f(a):
        a *= 0.5
        return w * 2

    f = jit(f)
    yield f(X.copy()), f(w.data), f(w.data), w


@program
def clipping_through_held_gradients(jit):
    w = ag.Tensor(X)

    def f(x):
        w.grad = None
        (w * x).sum().backward()
        for g in [w.grad]:
            np.clip(g, -1, 1, g)
        w.data -= w.grad

    f = jit(f)
    for i in range(3):
        yield f(X * i), w, w.grad


@program
def editing_the_parts_of_a_split(jit):
    def f(x):
        x = x * 1
        first, _ = np.split(x, 2)
        first *= 10
        same = x.astype(x.dtype, copy=False)
        same += 1
        return x, first

    f = jit(f)
    yield f(X), f(X + 1)


@program
def a_primitive_that_writes_into_its_arguments(jit):
    def forward(x):
        x *= 2
        return x

    def opaque(x):
        x = np.asarray(x)
        x += 1
        return scipy.special.erf(x)

    def rule(g, out, x):
        return g * 2

    double, other, w = ag.primitive(forward, rule), ag.primitive(opaque, rule), ag.Tensor(X)

    def f(x):
        h = w * x
        y = double(h) + other(w) + h * w
        y.sum().backward()
        return y

    f = jit(f)
    for i in range(3):
        yield f(X + i), w, w.grad


@program
def an_error_in_the_middle_of_a_step(jit):
    w = ag.Tensor(X)

    def f(x):
        w.data += 1
        return w @ x

    f = jit(f)
    yield f(X)
    with pytest.raises(ValueError, match="shapes"):
        f(X[:3])
    yield w, f(X)


@program
def the_same_object_twice(jit):
    f = jit(lambda q, k: q * 2 if q is k else q + k * 3)
    yield f(X, X + 1), f(X, X), f(X, X + 2)


@program
def a_hand_written_optimizer_with_clipping_and_accumulation(jit):
    class Momentum:
        def __init__(self, params):
            self.params = params
            self.velocity = {p: np.zeros_like(p.data) for p in params}

        def step(self, lr):
            norm = np.sqrt(sum((p.grad**2).sum() for p in self.params))
            for p in self.params:
                p.grad *= np.minimum(1.0, 0.5 / (norm + 1e-6))
                v = self.velocity[p]
                v *= 0.9
                v += p.grad
                p.data -= lr * v
                p.grad.fill(0)

    model = nn.MLP([4, 3, 2], seed=0, dtype=np.float32)
    optimizer = Momentum(list(model.parameters()))
    gather, step = jit(lambda x, d: nn.softmax_cross_entropy(model(x), d).backward()), jit(optimizer.step)
    for i in range(6):
        gather(np.stack([X, X * i]), np.array([0, 1]))
        if i % 2:
            step(0.1 / i)
        yield [(p, p.grad) for p in model.parameters()]


@program
def copied_and_pickled_trainers(jit):
    model = nn.Sequential(nn.Linear(4, 3, seed=0), nn.Dropout(0.5, seed=0), nn.Linear(3, 2, seed=1))
    first = model, nn.Adam(model.parameters(), lr=0.1)

    @jit
    def step(model, optimizer, x):
        optimizer.zero_grad()
        loss = nn.softmax_cross_entropy(model(x), [1])
        loss.backward()
        optimizer.step()
        return {"loss": loss}

    yield step(*first, X)
    for model, optimizer in [first, copy.deepcopy(first), pickle.loads(pickle.dumps(first))] * 2:
        yield step(model, optimizer, X), list(model.parameters())
        model.train(not model.training)


@program
def attention_over_embeddings_with_a_dict_of_parameters(jit):
    rng = np.random.default_rng(0)
    params = {"table": rng.normal(size=(7, 4)), "w": [rng.normal(size=(4, 4)) for _ in range(3)]}

    def loss(params, tokens):
        h = params["table"][tokens]
        q, k, v = (h @ w for w in params["w"])
        scores = ag.where(np.tri(3, dtype=bool), q @ np.swapaxes(k, -1, -2) / 2, -np.inf)
        state = np.zeros(4)
        for t in range(3):
            state = ag.tanh(state + (ag.softmax(scores) @ v)[:, t])
        return (state**2).mean()

    f = jit(ag.value_and_grad(loss))
    for _ in range(3):
        yield f(params, rng.integers(7, size=(2, 3)))
        params["table"] = params["table"] * 0.9


@program
def decorated_and_cached_helpers(jit):
    gain = 2.0

    @functools.singledispatch
    def scaled(x):
        return x * gain

    class Model:
        shifted = functools.partialmethod(lambda self, x, by: x + by * gain, by=2)

    f, g = jit(lambda x: scaled(x)), jit(lambda x, model=Model(): model.shifted(x))  # noqa: B008
    yield f(X), g(X)
    gain = 3.0
    yield f(X), g(X)


@program
def a_gradient_that_the_caller_holds(jit):
    w = ag.Tensor(X)
    (w * w).sum().backward()

    def double():
        w.grad *= 2

    def step(g):
        g *= 0.5
        w.data -= w.grad

    jit(step)(w.grad)
    held = w.grad
    jit(double)()
    yield w, held, w.grad


@program
def names_keywords_and_layouts(jit):
    def write(x):
        x.ravel()[0] = 9

    decay = jit(lambda p: p * (0 if p.name == "bias" else 1))
    first, write = jit(lambda **parts: next(iter(parts.values()))), jit(write)
    yield decay(ag.Tensor(X, "bias")), decay(ag.Tensor(X, "weight")), first(a=1.0, b=2.0), first(b=2.0, a=1.0)
    for x in (np.eye(2, 3), np.eye(3, 2).T):
        write(x)
        yield x


@program
def a_cached_property(jit):
    class Model:
        @functools.cached_property
        def mask(self):
            return np.arange(4.0)

    model = Model()
    f = jit(lambda x: x * model.mask)
    yield f(X), f(X + 1), model.mask


@program
def scanning_rows_that_the_turns_change(jit):
    scan = ag.scan if jit is ag.jit else lambda f: lambda xs: np.array([f(x) for x in xs])
    w, xs = ag.Tensor(np.outer(np.arange(20.0), X)), np.outer(np.arange(3.0), X).T

    def add(x):
        w.data += x
        return x.sum()

    def double(x):
        x *= 2
        return x.sum()

    yield scan(add)(w.data), scan(double)(xs), xs
