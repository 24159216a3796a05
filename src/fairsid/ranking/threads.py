"""Batches of requests side by side. The kernels let go of the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice

import torch

MAX_THREADS = 8  # More would only queue for that lock.


def in_threads[In, Out](
    work: Callable[[In], Out], jobs: Iterable[In], side_by_side: bool = True
) -> Iterator[Out]:
    """`map` on torch's number of threads, holding few results at a time.

    side_by_side: not for a language model, which uses the threads itself, and much memory.
    """
    jobs, threads = iter(jobs), torch.get_num_threads() if side_by_side else 1
    first = list(islice(jobs, min(threads, MAX_THREADS)))
    if len(first) < 2:
        yield from map(work, chain(first, jobs))
        return
    waiting: deque[Future[Out]] = deque()
    try:
        with ThreadPoolExecutor(
            len(first), initializer=torch.set_num_threads, initargs=(threads // len(first),)
        ) as pool:
            for job in chain(first, jobs):
                waiting.append(pool.submit(work, job))
                if len(waiting) > 2 * len(first):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
    finally:
        torch.set_num_threads(threads)  # Later threads start with the last number given.
