"""Do our threads cost anything on a crowded machine, or on an idle one?

    python benchmarks/crowd.py

It starts twice as many processes as there are cores. All call `fit` at once: first with one thread each, and then
with the usual number. The time is that from the common start to the last one's end, and the best of three rounds.
"""

import os
import subprocess
import sys
import time

import models_ours
from models_shapes import SHAPES, flops
from tables import number, table

PROCESSES = 2 * os.process_cpu_count()


def work(name):
    run = models_ours.fit(name, SHAPES[name], 50, max(2, round(1.5e9 / flops(name, SHAPES[name]))))
    run()
    print(flush=True)
    sys.stdin.readline()
    run()
    print(flush=True)
    time.sleep(0.5)
    start = time.process_time()
    time.sleep(0.5)
    print(time.process_time() - start)


def together(name, environment):
    """The seconds until all have finished, and the most CPU seconds that one of them uses in an idle second."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | environment}
    processes = [subprocess.Popen([sys.executable, __file__, name], **options) for _ in range(PROCESSES)]
    for process in processes:
        process.stdout.readline()
    start = time.perf_counter()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.stdout.readline()
    taken = time.perf_counter() - start
    return taken, 2 * max(float(process.communicate()[0]) for process in processes)


if __name__ == "__main__" and sys.argv[1:]:
    work(sys.argv[1])
elif __name__ == "__main__":
    rows = []
    for name in ("medium", "mnist", "cnn"):
        rounds = [[together(name, setting) for setting in ({"OMP_NUM_THREADS": "1"}, {})] for _ in range(3)]
        (one, _), (usual, _) = map(min, zip(*rounds))
        idle = max(idle for _, (_, idle) in rounds)
        rows.append([name, number(one), number(usual), number(usual / one), f"{1e3 * idle:.2f}"])
    table([f"{PROCESSES} at once", "one thread each, s", "as usual, s", "ratio", "idle, ms of CPU a second"], rows)
