"""Time the checker of code: on the slips that the tests plant, and on a 784-100-10 network."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import autograd_mini as ag

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS / "support"), str(TESTS / "check" / "code")]


def timed(check, **options):
    start = time.perf_counter()
    check(ag, **options)
    return time.perf_counter() - start


if __name__ == "__main__":
    import by_hand
    from test_repairs import OTHER_SIZES, SLIPS

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        right = [timed(by_hand.load(name, folder).check) for name in OTHER_SIZES]
        wrong = [timed(by_hand.load(name, folder, *changes).check) for name, _, *changes in SLIPS]
        for label, times in ((f"{len(right)} right programs", right), (f"{len(wrong)} slips, repaired", wrong)):
            print(f"{label:<34} median {statistics.median(times):.2f} s, worst {np.max(times):.2f} s")
        large = by_hand.load("columns", folder, ("1 - A1**2", "1 - Z1**2")).check
        for batch in (64, 1000):
            options = {"sizes": (784, 100, 10, batch), "scale": 0.05}
            flagged, repaired = timed(large, seconds=0, **options), timed(large, **options)
            print(f"784-100-10, {batch:>4} samples: flagged in {flagged:.2f} s, repaired in {repaired:.2f} s")
