"""The five models in PyTorch, with its built-in layers and its fused Adam."""

import itertools

import torch
from models_shapes import RATE, batch_of, sides
from torch import nn
from torch.nn import functional


class MLP(nn.Module):
    def __init__(self, inputs, widths, classes, **_):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(n, m) for n, m in itertools.pairwise([inputs, *widths, classes]))

    def forward(self, x):
        *hidden, last = self.layers
        for layer in hidden:
            x = layer(x).relu_()
        return last(x)


def cnn(**shapes):
    layers = []
    for n, m in itertools.pairwise([shapes["inputs"], *shapes["widths"]]):
        layers += [nn.Conv2d(n, m, shapes["kernel"]), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    features = shapes["widths"][-1] * sides(shapes)[-1] ** 2
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, shapes["classes"]))


class CharLSTM(nn.Module):
    def __init__(self, inputs, widths, classes, **_):
        super().__init__()
        self.embed = nn.Embedding(classes, inputs)
        self.read = nn.LSTM(inputs, widths[0], batch_first=True)
        self.predict = nn.Linear(widths[0], classes)

    def forward(self, codes):
        return self.predict(self.read(self.embed(codes))[0])


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attend = nn.MultiheadAttention(width, heads)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        # The fused attention, called directly, spares the copies that `nn.MultiheadAttention` makes.
        attend = self.attend
        packed = functional.linear(self.norm1(x), attend.in_proj_weight, attend.in_proj_bias)
        q, k, v = (part.unflatten(2, (attend.num_heads, -1)).transpose(1, 2) for part in packed.chunk(3, 2))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + attend.out_proj(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class GPT(nn.Module):
    def __init__(self, steps, widths, heads, blocks, classes, **_):
        super().__init__()
        (width,) = widths
        self.embed, self.places = nn.Embedding(classes, width), nn.Embedding(steps, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(blocks)))
        self.norm, self.predict = nn.LayerNorm(width), nn.Linear(width, classes)

    def forward(self, codes):
        return self.predict(self.norm(self.blocks(self.embed(codes) + self.places.weight)))


def variants(name):
    """The settings to try. The fastest counts."""
    layouts = [{"channels_last": True}, {}] if name == "cnn" else [{}]
    return [{"threads": threads, **layout} for threads in (2, 1) for layout in layouts]


def stepper(name, shapes, weights, threads, channels_last=False):
    torch.set_num_threads(threads)
    model = {"cnn": cnn, "lstm": CharLSTM, "gpt": GPT}.get(name, MLP)(**shapes)
    model.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    x, labels = map(torch.tensor, batch_of(shapes))
    if channels_last:
        model, x = (part.to(memory_format=torch.channels_last) for part in (model, x))
    optimizer, labels = torch.optim.Adam(model.parameters(), RATE, fused=True), labels.flatten()

    def step():
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(x).flatten(0, -2), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
