"""How long a piece of work takes."""

import time
from collections.abc import Callable
from statistics import median


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times[1:])
