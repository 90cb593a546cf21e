"""Figures as the markdown of docs/performance.md."""

import numpy as np


def table(head, rows):
    print("\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows]), end="\n\n", flush=True)


def number(x):
    return f"{x:,.0f}" if x >= 100 else f"{x:.1f}" if x >= 10 else f"{x:.2f}"


def ratio(theirs, ours):
    each = np.divide(theirs, ours)
    return f"**{number(min(theirs) / min(ours))}** ({number(each.min())}–{number(each.max())})"
