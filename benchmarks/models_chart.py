"""The bar chart of the five models."""

import matplotlib.pyplot as plt

TITLES = {"mnist": "MLP on MNIST", "medium": "Smaller MLP", "cnn": "CNN", "lstm": "LSTM", "gpt": "Transformer"}
BARS = {"jit": ("autograd-mini", "#005A8F"), "PyTorch": ("PyTorch", "#FFB880"), "JAX": ("JAX", "#BDBDBD")}


def draw(best, path):
    """`best[model][contender]` is in seconds. Each model has its own scale, since their times are far apart."""
    figure, panels = plt.subplots(len(best), squeeze=False, figsize=(7.5, 0.9 + 1.5 * len(best)), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.15, h_pad=0.08)
    labels, colours = zip(*BARS.values())
    for axes, (name, times) in zip(panels[:, 0], best.items()):
        ms = [1e3 * times[contender] for contender in BARS]
        bars = axes.barh(labels, ms, 0.8, color=colours, edgecolor="#333")
        axes.bar_label(bars, [f"{t:.3f} ms" if t < 0.1 else f"{t:.2f} ms" for t in ms], fontsize=15, padding=6)
        axes.set_title(TITLES[name], loc="left", fontsize=17, fontweight="bold")
        axes.set_title(f"{min(ms[1:]) / ms[0]:.1f}× as fast", loc="right", fontsize=17, color=colours[0])
        axes.set(xlim=(0, 1.25 * max(ms)), xticks=[])
        axes.invert_yaxis()
        axes.tick_params(labelsize=15, length=0, pad=8)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle("Time of one training step (shorter is better)", fontsize=19)
    figure.supxlabel("Ours is compiled with jit. Each ratio is to the faster peer.", fontsize=14)
    figure.savefig(path, dpi=110)
