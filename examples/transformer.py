"""A small transformer learns to reverse sequences of digits that it has not seen."""

import sys
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn

DIGITS, LENGTH, WIDTH = 10, 8, 32


class Block(nn.Module):
    def __init__(self, rng):
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attend = nn.MultiheadAttention(WIDTH, 4, seed=rng)
        self.think = nn.MLP([WIDTH, 2 * WIDTH, WIDTH], "relu", seed=rng)

    def forward(self, x):
        h = self.norm1(x)
        x = x + self.attend(h, h, h, need_weights=False)[0]
        return x + self.think(self.norm2(x))


class Transformer(nn.Module):
    def __init__(self, rng):
        self.digits, self.places = nn.Embedding(DIGITS, WIDTH, seed=rng), nn.Embedding(LENGTH, WIDTH, seed=rng)
        self.block = Block(rng)
        self.predict = nn.Linear(WIDTH, DIGITS, seed=rng)

    def forward(self, codes):
        return self.predict(self.block(self.digits(codes) + self.places(np.arange(LENGTH))))


def main(out):
    rng = np.random.default_rng(0)
    x, unseen = rng.integers(DIGITS, size=(2, 1024, LENGTH))
    model = Transformer(rng)
    optimizer = nn.Adam(model.parameters(), lr=0.005)
    nn.fit(model, x, x[:, ::-1], loss=nn.softmax_cross_entropy, optimizer=optimizer, epochs=12, seed=0)
    ag.draw(nn.softmax_cross_entropy(model(x[:2]), x[:2, ::-1]), max_cards=16).save(out / "transformer.png")

    with ag.no_grad():
        answers = model(unseen).argmax(axis=-1)
    share = np.all(answers == unseen[:, ::-1], axis=1).mean()
    print(f"{unseen[0]} becomes {answers[0]}. Of {len(unseen)} new sequences, {share:.1%} are reversed rightly.")
    return share


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
