"""Find out, as a short program runs, whether it is quicker with the workers or without them.

That depends on how far apart the cores are, and in a virtual machine it changes. The results are the same both ways.
"""

from collections.abc import Callable
from time import perf_counter

from . import workers

ALWAYS_SHARED = 2**22  # cycles of work, from which the workers surely help
STINT = 0.002  # seconds over which a pace is taken
SOON, SELDOM = 4, 256  # stints between two trials of the other way


class Pace:
    def __init__(self, cycles: int) -> None:
        self.is_sharing, self.may_change, self.is_on_trial = True, cycles < ALWAYS_SHARED, False
        self.seconds, self.runs = 0.0, 0  # in this stint
        self.usual = 0.0  # seconds for a run, in the stint before a trial
        self.wait = self.left = SOON

    def run(self, together: Callable[[], int], alone: Callable[[], int], repeats: int) -> int:
        start = perf_counter()
        if self.is_sharing:
            workers.wake()
        status = together() if self.is_sharing else alone()
        self.seconds, self.runs = self.seconds + perf_counter() - start, self.runs + repeats
        if self.seconds > STINT and self.may_change:
            self._end_stint()
        return status

    def _end_stint(self) -> None:
        pace, self.seconds, self.runs = self.seconds / self.runs, 0.0, 0
        if self.is_on_trial:
            is_better, self.is_on_trial = pace < self.usual, False
            self.is_sharing ^= not is_better
            self.wait = self.left = SOON if is_better else min(4 * self.wait, SELDOM)
            return
        self.usual, self.left = pace, self.left - 1
        if self.left <= 0:
            self.is_sharing, self.is_on_trial = not self.is_sharing, True
