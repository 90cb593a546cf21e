"""An LSTM learns a text letter by letter. Before that, see how δ fades as it goes back through time."""

import sys
from pathlib import Path

import numpy as np

import autograd_mini as ag
import nn

TEXT = "the gradient of the loss flows back through time, and the gates of the cell keep it from fading. "
LETTERS = sorted(set(TEXT))
STEPS = 16


class Model(nn.Module):
    def __init__(self, kind):
        self.embed = nn.Embedding(len(LETTERS), 12, seed=0)
        self.read = kind(12, 48, seed=1)
        self.predict = nn.Linear(48, len(LETTERS), seed=2)

    def forward(self, codes):
        states, _ = self.read(self.embed(codes))
        return self.predict(states)


def loss_at_the_last_step(logits, labels):
    return nn.softmax_cross_entropy(logits[:, -1], labels[:, -1])


def main(out):
    codes = [LETTERS.index(letter) for letter in TEXT + TEXT[:STEPS]]
    windows = np.lib.stride_tricks.sliding_window_view(codes, STEPS + 1)
    x, d = windows[:, :-1], windows[:, 1:]

    flow = nn.gradient_flow(Model(nn.RNN), x, d, loss_at_the_last_step)
    print(f"A plain RNN, with a loss at its last step:\n{flow}")
    flow.plot().figure.savefig(out / "through_time.png")

    model = Model(nn.LSTM)
    optimizer = nn.Adam(model.parameters(), lr=0.01)
    nn.fit(model, x, d, loss=nn.softmax_cross_entropy, optimizer=optimizer, epochs=60, batch_size=25, seed=0)
    ag.draw(nn.softmax_cross_entropy(model(x[:2]), d[:2])).save(out / "lstm.png")

    written = codes[:STEPS]
    with ag.no_grad():
        while len(written) < len(TEXT):
            written.append(model([written[-STEPS:]])[0, -1].argmax())
    text = "".join(LETTERS[code] for code in written)
    print(f"{text[:STEPS]!r} goes on: {text[STEPS:]!r}")
    return text == TEXT, flow.verdict


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
