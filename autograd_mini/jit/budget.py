"""How much tracing a function may have, so that one that never repeats itself costs little more than it did."""

# The first few traces are free, and a few dozen if they are quick.
ALWAYS, MOST_FREE, FREE_SECONDS = 8, 32, 4.0
MOST_RESTED = 256


class Budget:
    """Past the free traces, all tracing together may take half of the time that the calls would have taken plainly."""

    def __init__(self) -> None:
        self.traces = 0
        self.spent = self.latest = 0.0  # seconds in all traces, and in the last one
        self.plain = 0.0  # seconds in a plain call: a guess, until there has been one
        self.plain_calls = self.misses = self.hits_before = 0

    def allows_a_trace(self, hits: int) -> bool:
        is_free = self.traces < ALWAYS or (self.traces < MOST_FREE and self.spent < FREE_SECONDS)
        return is_free or (hits + self.plain_calls) * self.plain >= 2 * (self.spent + self.latest)

    def traced(self, seconds: float, is_hopeless: bool = False) -> None:
        self.traces = max(self.traces + 1, MOST_FREE * is_hopeless)
        self.spent, self.latest = self.spent + seconds, seconds

    def ran_plainly(self, seconds: float) -> None:
        self.plain = seconds if not self.plain_calls else min(seconds, 1.1 * self.plain)

    def rest(self, hits: int) -> int:
        """No version fitted. For how many calls is it not worth looking for one?"""
        self.misses, self.hits_before = 0 if hits > self.hits_before else self.misses + 1, hits
        calls = min(2**self.misses // 8, MOST_RESTED) if self.misses < 16 else MOST_RESTED
        self.plain_calls += 1 + calls
        return calls
