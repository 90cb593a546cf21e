"""Time autograd-mini beside its peers, each in its own process, and print the tables of docs/performance.md.

    pip install ".[bench]" && python benchmarks/compare.py --rounds 5

All must compute the same numbers. The libraries take turns, round after round. A ratio is between the best
times, and the range beside it is that of the rounds' own ratios.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import scalars
import steps
from tables import number, ratio, table
from workloads import CASES, SMALL

EAGER, JIT, FIT, *PEERS, PRODUCTS = steps.CONTENDERS
EAGER_PEERS, JAX, SCAN = PEERS[:5], PEERS[-2], PEERS[-1]


def measure(*job):
    return json.loads(subprocess.check_output([sys.executable, Path(__file__).with_name("worker.py"), *job]))


def training_steps(rounds):
    runs = [{name: measure("step_times", name, *CASES) for name in steps.CONTENDERS} for _ in range(rounds)]
    for case in CASES:
        losses = {name: result[case]["loss"] for name, result in runs[0].items() if name != PRODUCTS}
        if not np.allclose(list(losses.values()), losses[EAGER], rtol=2e-4):
            sys.exit(f"The libraries disagree on {case}: {losses}")
    times = {name: {case: np.array([run[name][case]["seconds"] for run in runs]) for case in CASES} for name in runs[0]}
    table(
        ["µs a step", *CASES], [[name, *(number(1e6 * t.min()) for t in row.values())] for name, row in times.items()]
    )

    def fastest(names, case):
        return min((times[name][case] for name in names), key=min)

    pairs = {
        "eager, against the fastest eager peer": (EAGER, EAGER_PEERS),
        "`jit`, against `jax.jit`": (JIT, [JAX]),
        "`fit`, against `jax.lax.scan`": (FIT, [SCAN]),
    }
    rows = []
    for label, (ours, theirs) in pairs.items():
        mean = statistics.geometric_mean(fastest(theirs, case).min() / times[ours][case].min() for case in SMALL)
        rows.append([label, *(ratio(fastest(theirs, case), times[ours][case]) for case in CASES), number(mean)])
    table(["times as fast", *CASES, "mean of the first five"], rows)


def in_turns(rounds, job, names, *rest):
    runs = [[measure(job, name, *rest) for name in names] for _ in range(rounds)]
    return list(zip(*runs))


def the_rest(rounds):
    rows = []

    def row(label, ours, peer, theirs, unit="ms", scale=1e3):
        rows.append([label, *(f"{number(scale * min(x))} {unit}" for x in (ours, theirs)), peer, ratio(theirs, ours)])

    results = in_turns(rounds, "scalar_time", scalars.CONTENDERS)
    if not np.allclose([result[0]["numbers"] for result in results], results[0][0]["numbers"]):
        sys.exit(f"The libraries disagree on the scalar network: {results}")
    eager, jit, micrograd, casadi = ([run["seconds"] for run in result] for result in results)
    row("scalar network, eager", eager, "micrograd", micrograd)
    row("scalar network, `jit`", jit, "micrograd", micrograd)
    row("scalar network, `jit`", jit, "CasADi", casadi)
    row(
        "scalar network, first `jit` call",
        [run["first"] for run in results[1]],
        "4 micrograd steps",
        4 * np.array(micrograd),
    )
    for case in SMALL:
        ours, theirs = in_turns(rounds, "first_call", [JIT, JAX], case)
        row(f"first `jit` call, {case}", ours, JAX, theirs)
    ours, theirs = in_turns(rounds, "digits", ["autograd-mini", "scikit-learn"])
    label = f"100 epochs on digits, with compiling ({ours[0]['accuracy']:.1%} right)"
    row(
        label,
        [run["seconds"] for run in ours],
        f"scikit-learn ({theirs[0]['accuracy']:.1%})",
        [run["seconds"] for run in theirs],
    )
    ours, theirs = in_turns(rounds, "import_time", ["autograd_mini, nn", "numpy"])
    row("`import autograd_mini, nn`", ours, "`import numpy`", theirs)
    theirs = measure("peak_memory", PEERS[2])[1:]
    for name in (EAGER, JIT):
        early, late = measure("peak_memory", name)
        row(
            f"peak memory, mnist, {name.split()[-1]} ({early:.0f} MiB at a tenth of the steps)",
            [late],
            "PyTorch",
            theirs,
            "MiB",
            1,
        )
    ours, theirs = in_turns(1, "stencil_memory", ["autograd_mini", "autograd"])
    row("peak memory, `grad` of 300 stencil steps on 128×128", ours, "HIPS autograd", theirs, "MiB", 1)
    table(["", "ours", "theirs", "peer", "theirs over ours"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["steps", "rest"])
    options = parser.parse_args()
    if options.only != "rest":
        training_steps(options.rounds)
    if options.only != "steps":
        the_rest(options.rounds)
