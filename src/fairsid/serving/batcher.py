"""Adaptive batching: whatever has arrived makes the next batch. No request waits for a timer.

BentoML's own batching needs a list as the body, and lets one request's error fail them all.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

MAX_BATCH = 64
QUIET_TURNS = 4  # Turns of the event loop that a request needs to get from its socket to here.
# The loop stands still this long for a batch. Running beside it, every tensor operation would
# queue for the interpreter's lock.
UNDISTURBED_SECONDS = 0.05


class Batcher[In, Out]:
    def __init__(
        self, work: Callable[[list[In]], list[Out]], undisturbed: float = UNDISTURBED_SECONDS
    ) -> None:
        self.work, self.thread, self.undisturbed = work, ThreadPoolExecutor(1), undisturbed
        self._waiting: deque[tuple[In, asyncio.Future[Out]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, job: In) -> Out:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch = [self._waiting.popleft() for _ in range(min(MAX_BATCH, len(self._waiting)))]
            batch = [(job, future) for job, future in batch if not future.done()]  # Timed out.
            running = self.thread.submit(self._isolated, [job for job, _ in batch])
            wait([running], self.undisturbed)
            results = running.result() if running.done() else await asyncio.wrap_future(running)
            for (_, future), result in zip(batch, results, strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    async def _gather(self) -> None:
        quiet = 0
        while quiet < QUIET_TURNS and (count := len(self._waiting)) < MAX_BATCH:
            await asyncio.sleep(0)
            quiet = quiet + 1 if len(self._waiting) == count else 0

    def _isolated(self, jobs: list[In]) -> list[Out | Exception]:
        """A batch that fails is halved until the error is with its own job alone."""
        try:
            return list(self.work(jobs))
        except Exception as error:
            if len(jobs) <= 1:
                return [error] * len(jobs)
        middle = len(jobs) // 2
        return self._isolated(jobs[:middle]) + self._isolated(jobs[middle:])
