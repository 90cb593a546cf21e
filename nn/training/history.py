"""What `fit` returns."""

from dataclasses import dataclass, field

lazy from matplotlib.axes import Axes

import autograd_mini as ag


@dataclass
class History:
    """The mean loss a sample in each epoch, without the penalty. `val_loss` is empty if there was no validation."""

    loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The learning curves, on a log scale if the loss falls a hundredfold. It needs matplotlib.

        >>> History([0.9, 0.5, 0.3]).plot().get_xlabel()
        'epoch'
        """
        ax, look = axes(ax), ag.Drawing.look
        curves = [("training", self.loss, "-", look.VALUE), ("validation", self.val_loss, "--", look.BACKWARD)]
        for label, losses, dashes, colour in curves:
            if losses:
                marker = "o" if len(losses) <= 20 else ""
                ax.plot(range(1, len(losses) + 1), losses, dashes + marker, color=colour, linewidth=2.5, label=label)
        every = [*self.loss, *self.val_loss]
        if every and 0 < 100 * min(every) <= max(every):
            ax.set_yscale("log")
        ax.set(xlabel="epoch", ylabel="loss")
        if self.val_loss:
            ax.legend(frameon=False)
        return ax


def axes(ax: Axes | None) -> Axes:
    """The axes given, or new ones with type large enough for a slide, for a plot against whole numbers."""
    if ax is not None and not hasattr(ax, "xaxis"):
        raise TypeError(
            f"plot takes matplotlib axes, not {type(ax).__name__}. To write a file, use "
            ".plot().figure.savefig('plot.png')."
        )
    try:
        from matplotlib import pyplot, ticker
    except ImportError as error:
        raise ImportError("Plotting needs matplotlib. Run `pip install matplotlib`.") from error
    if ax is None:
        with pyplot.rc_context({"font.size": 14}):
            _, ax = pyplot.subplots(figsize=(8, 4.2), layout="constrained")
        ax.tick_params(labelsize=13)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    return ax
