"""Time one Adam step in float32 of the five models that people wait for, beside tuned PyTorch and `jax.jit`.

    pip install ".[bench]" && python benchmarks/models.py --rounds 5

Each library runs in its own process, starts from the same weights, and must give the same losses. They take turns,
round after round. A ratio is between the best times, and the range beside it is that of the rounds' own ratios.
A step of `fit` is its best epoch over that epoch's steps.
The floor is the time of the products' arithmetic, if every core ran at the best rate of NumPy's BLAS.

To profile a model: `step, args = ours("cnn")`.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from models_ours import ours as ours
from models_shapes import SHAPES, flops, shapes_of, tenfold
from tables import number, ratio, table

OURS, PEERS = ["eager", "jit", "fit"], ["PyTorch", "JAX"]
CORES = os.process_cpu_count()


def measure(*job):
    worker = Path(__file__).with_name("models_worker.py")
    return json.loads(subprocess.check_output([sys.executable, worker, json.dumps(job)]))


def one_round(name, shapes):
    """Each contender's result with its fastest settings, and its first call with its plainest."""
    results = {contender: measure("step", contender, name, shapes) for contender in OURS + PEERS}
    losses = {contender: [each["losses"] for each in variants] for contender, variants in results.items()}
    if not all(np.allclose(theirs, losses["eager"], rtol=2e-4) for theirs in losses.values()):
        sys.exit(f"The libraries disagree on {name}: {losses}")
    return {
        contender: min(variants, key=lambda each: each["seconds"]) | {"first": variants[0].get("first")}
        for contender, variants in results.items()
    }


def compare(models, rounds):
    """Print the tables, and return the best times."""
    runs, rate = [], 0
    for _ in range(rounds):
        runs.append({name: one_round(name, shapes) for name, shapes in models.items()})
        rate = max(rate, measure("blas_rate"))
    times, firsts = (
        {name: {c: np.array([run[name][c][key] for run in runs]) for c in OURS + PEERS} for name in models}
        for key in ("seconds", "first")
    )
    floors = {name: flops(name, shapes) / (rate * CORES) for name, shapes in models.items()}

    def row(label, cell):
        return [label, *map(cell, models)]

    def faster_peer(name):
        return min((times[name][peer] for peer in PEERS), key=min)

    def settings(name, peer):
        variant = runs[times[name][peer].argmin()][name][peer]["variant"]
        return ", ".join(f"{key}={value}" for key, value in variant.items())

    rows = [row(c, lambda name, c=c: number(1e6 * times[name][c].min())) for c in PEERS + OURS]
    label = f"floor, at {rate / 1e9:.0f} GFLOPS on each of {CORES} cores"
    table(["µs a step", *models], [*rows, row(label, lambda name: number(1e6 * floors[name]))])
    rows = [
        row("`jit`, against the faster peer", lambda name: ratio(faster_peer(name), times[name]["jit"])),
        row("`fit`, against the faster peer", lambda name: ratio(faster_peer(name), times[name]["fit"])),
        row("eager, against PyTorch", lambda name: ratio(times[name]["PyTorch"], times[name]["eager"])),
        row("`jit`'s time over the floor", lambda name: number(times[name]["jit"].min() / floors[name])),
    ]
    table(["times as fast", *models], rows)
    rows = [row(f"{c}, ms", lambda name, c=c: number(1e3 * firsts[name][c].min())) for c in ("jit", "JAX")]
    rows.append(row("times as soon", lambda name: ratio(firsts[name]["JAX"], firsts[name]["jit"])))
    table(["first call", *models], rows)
    table(["fastest settings", *models], [row(peer, lambda name, peer=peer: settings(name, peer)) for peer in PEERS])
    return {name: {c: each.min() for c, each in times[name].items()} for name in models}


def growth(models):
    rows = []
    for name, shapes in models.items():
        usual = [flops(name, shapes), *measure("cost", name, shapes)]
        for key in [key for key in ("batch", "widths", "steps") if key in shapes]:
            large = tenfold(shapes, key)
            ratios = np.divide([flops(name, large), *measure("cost", name, large)], usual)
            rows.append([name, key, *(f"× {x:.1f}" for x in ratios)])
    table(["model", "ten times the", "arithmetic", "`jit` time", "`jit` memory"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, help="draw other shapes of the same kinds")
    parser.add_argument("--only", nargs="+", action="extend", choices=SHAPES, help="the models to time")
    parser.add_argument("--growth", action="store_true", help="time ours with ten times the batch, widths and steps")
    parser.add_argument("--chart", help="where to save the chart")
    options = parser.parse_args()
    models = {name: shapes_of(name, options.seed) for name in options.only or SHAPES}
    table(
        ["model", "shapes"], [[name, ", ".join(f"{k} {n}" for k, n in sizes.items())] for name, sizes in models.items()]
    )
    if options.growth:
        growth(models)
    else:
        best = compare(models, options.rounds)
        if options.chart:
            from models_chart import draw

            draw(best, options.chart)
