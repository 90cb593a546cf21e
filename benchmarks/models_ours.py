"""The five models with our layers, and three ways to train them: eagerly, with `jit`, and with `fit`."""

import itertools

import numpy as np
from models_shapes import RATE, SHAPES, batch_of, sides

import autograd_mini as ag
import nn

FLOAT = np.float32


def mlp(rng, inputs, widths, classes, **_):
    return nn.MLP([inputs, *widths, classes], "relu", dtype=FLOAT, seed=rng)


def cnn(rng, **shapes):
    layers = []
    for n, m in itertools.pairwise([shapes["inputs"], *shapes["widths"]]):
        layers += [nn.Conv2d(n, m, shapes["kernel"], dtype=FLOAT, seed=rng), ag.relu, nn.MaxPool2d(2)]
    features = shapes["widths"][-1] * sides(shapes)[-1] ** 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, shapes["classes"], dtype=FLOAT, seed=rng))


class CharLSTM(nn.Module):
    def __init__(self, rng, inputs, widths, classes, **_):
        self.embed = nn.Embedding(classes, inputs, dtype=FLOAT, seed=rng)
        self.read = nn.LSTM(inputs, widths[0], dtype=FLOAT, seed=rng)
        self.predict = nn.Linear(widths[0], classes, dtype=FLOAT, seed=rng)

    def forward(self, codes):
        return self.predict(self.read(self.embed(codes))[0])


class Block(nn.Module):
    def __init__(self, rng, width, heads):
        self.norm1, self.norm2 = nn.LayerNorm(width, dtype=FLOAT), nn.LayerNorm(width, dtype=FLOAT)
        self.attend = nn.MultiheadAttention(width, heads, dtype=FLOAT, seed=rng)
        self.up = nn.Linear(width, 4 * width, dtype=FLOAT, seed=rng)
        self.down = nn.Linear(4 * width, width, dtype=FLOAT, seed=rng)

    def forward(self, x):
        h = self.norm1(x)
        x = x + self.attend(h, h, h, need_weights=False, is_causal=True)[0]
        return x + self.down(ag.gelu(self.up(self.norm2(x))))


class GPT(nn.Module):
    def __init__(self, rng, steps, widths, heads, blocks, classes, **_):
        (width,) = widths
        self.embed = nn.Embedding(classes, width, dtype=FLOAT, seed=rng)
        self.places = nn.Embedding(steps, width, dtype=FLOAT, seed=rng)
        self.blocks = nn.Sequential(*(Block(rng, width, heads) for _ in range(blocks)))
        self.norm = nn.LayerNorm(width, dtype=FLOAT)
        self.predict = nn.Linear(width, classes, dtype=FLOAT, seed=rng)

    def forward(self, codes):
        return self.predict(self.norm(self.blocks(self.embed(codes) + self.places(np.arange(codes.shape[1])))))


def model_of(name, shapes):
    """Always with the same weights. The peers start from its `state_dict()`."""
    return {"cnn": cnn, "lstm": CharLSTM, "gpt": GPT}.get(name, mlp)(np.random.default_rng(0), **shapes)


def ours(name, shapes=None):
    """One Adam step as a plain function, which returns the loss before it, and that function's arguments."""
    shapes = shapes or SHAPES[name]
    model = model_of(name, shapes)
    optimizer = nn.Adam(model.parameters(), RATE)

    def step(x, labels):
        optimizer.zero_grad()
        loss = nn.softmax_cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step, batch_of(shapes)


def eager(name, shapes):
    step, batch = ours(name, shapes)
    return lambda: step(*batch)


def jit(name, shapes):
    step, batch = ours(name, shapes)
    compiled = ag.jit(step)
    return lambda: compiled(*batch)


def fit(name, shapes, batches=1, epochs=1, on_epoch=None):
    """A call of `fit` on copies of the batch. An epoch shuffles them, gathers each batch and guards the weights."""
    model = model_of(name, shapes)
    x, labels = (np.concatenate([part] * batches) for part in batch_of(shapes))
    optimizer = nn.Adam(model.parameters(), RATE)
    options = {"optimizer": optimizer, "batch_size": shapes["batch"], "epochs": epochs, "progress": False}
    return lambda: nn.fit(model, x, labels, loss=nn.softmax_cross_entropy, on_epoch=on_epoch, **options).loss[-1]
