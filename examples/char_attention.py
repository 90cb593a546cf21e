"""A character-level model with embeddings and one head of causal attention. It learns a sentence by heart."""

import numpy as np

import autograd_mini as ag
import nn

TEXT = "the gradient of the loss flows back through the tape to the weights. "
LETTERS = sorted(set(TEXT))
CONTEXT, WIDTH = 12, 24


class Model(nn.Module):
    def __init__(self, rng):
        self.letters = ag.Tensor(rng.normal(0, 0.5, (len(LETTERS), WIDTH)))
        self.places = ag.Tensor(rng.normal(0, 0.5, (CONTEXT, WIDTH)))
        self.attend = nn.Linear(WIDTH, 3 * WIDTH, seed=rng)
        self.predict = nn.MLP([WIDTH, 48, len(LETTERS)], "relu", seed=rng)

    def forward(self, codes):
        x = self.letters[codes] + self.places
        queries, keys, values = np.split(self.attend(x), 3, axis=-1)
        scores = np.einsum("bqd,bkd->bqk", queries, keys) / WIDTH**0.5
        attention = ag.softmax(np.where(np.tri(CONTEXT, dtype=bool), scores, -np.inf))
        return self.predict(x + attention @ values)


def main():
    codes = [LETTERS.index(letter) for letter in TEXT + TEXT[:CONTEXT]]
    windows = np.lib.stride_tricks.sliding_window_view(codes, CONTEXT + 1)
    model = Model(np.random.default_rng(0))
    optimizer = nn.AdamW(model.parameters(), lr=0.01)
    for _ in range(150):
        optimizer.zero_grad()
        nn.softmax_cross_entropy(model(windows[:, :-1]), windows[:, 1:]).backward()
        optimizer.step()

    written = codes[:CONTEXT]
    with ag.no_grad():
        while len(written) < len(TEXT):
            written.append(model([written[-CONTEXT:]])[0, -1].argmax())
    text = "".join(LETTERS[code] for code in written)
    print(f"{text[:CONTEXT]!r} goes on: {text[CONTEXT:]!r}")
    return text


if __name__ == "__main__":
    main()
