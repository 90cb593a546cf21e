"""How many threads the compiler and the compiled code may use."""

import os

MOST_UNASKED, MOST = 16, 64  # threads, the caller's included


def thread_count() -> int:
    """As `OMP_NUM_THREADS` says, which joblib and Dask set in their workers. Else one for each core we may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if asked.isdecimal() and int(asked):
        return min(int(asked), MOST)
    return min(os.process_cpu_count() or 1, MOST_UNASKED)
