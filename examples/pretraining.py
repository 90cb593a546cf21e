"""A deep sigmoid network that plain descent cannot train is rescued by first training each layer as an autoencoder."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import autograd_mini as ag
import nn

plt.rcParams.update({"font.size": 14, "lines.linewidth": 2.5, "figure.constrained_layout.use": True})


def pretrain(model, z):
    for layer in model.layers[:-1]:
        units, inputs = layer.weight.shape
        coder = nn.MLP([inputs, units, inputs], "sigmoid", seed=0)
        optimizer = nn.Adam(coder.parameters(), 0.01)
        nn.fit(coder, z, z, loss=nn.sigmoid_cross_entropy, optimizer=optimizer, epochs=60, seed=0)
        layer.load_state_dict(coder.layers[0].state_dict())
        z = ag.sigmoid(layer(z)).data  # The next layer learns to encode this one's code.


def main(out):
    x, labels = load_digits(return_X_y=True)
    x, accuracy = x / 16, {}
    figure, axes = plt.subplots(figsize=(8, 5))
    for name in ("random start", "pretrained"):
        model = nn.MLP([64] + [32] * 6 + [10], "sigmoid", seed=0)
        if name == "pretrained":
            pretrain(model, x[:1400])
        sgd = nn.SGD(model.parameters(), 0.2)
        history = nn.fit(
            model, x[:1400], labels[:1400], loss=nn.softmax_cross_entropy, optimizer=sgd, epochs=80, seed=0
        )
        accuracy[name] = nn.accuracy(model(x[1400:]), labels[1400:])
        print(label := f"{name}: {accuracy[name]:.0%} on held-out digits")
        axes.plot(history.loss, label=label)
    axes.set(xlabel="epoch", ylabel="training loss", title="Six sigmoid layers")
    axes.legend()
    figure.savefig(out / "pretraining.png")
    return accuracy


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out")
    folder.mkdir(parents=True, exist_ok=True)
    main(folder)
    print(f"The pictures are in {folder.resolve()}")
