"""Shards as Prefect tasks on a Dask cluster. Dask does a lost worker's shards again on another."""

import logging
import re
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from fairsid.errors import InputError, TransientError
from fairsid.settings import DeviceName
from fairsid.shards.parcel import Parcel
from fairsid.shards.work import ADDRESS, Work

WAIT_SECONDS = 120  # For a worker, while the cluster has none.
# Shards run in no flow, where Prefect would warn of each line that a task logs.
OUTSIDE_A_FLOW: Any = {"logging.to_api.when_missing_flow": "ignore"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    address: str  # The scheduler's.
    device: DeviceName = "auto"

    def __post_init__(self) -> None:
        if not re.match(ADDRESS, self.address):
            raise InputError(f'Name a Dask scheduler as tcp://HOST:PORT, not "{self.address}".')

    def __call__(self, work: Work, shards: Sequence[Any]) -> Iterator[Any]:
        if len(shards) < 2:  # Sending the model would take longer.
            yield from map(work, shards)
            return
        if not find_spec("prefect_dask"):
            raise InputError('A cluster needs Dask. In the clone, run: pip install ".[dask]"')
        from prefect import task
        from prefect.cache_policies import NO_CACHE
        from prefect.settings import temporary_settings
        from prefect_dask import DaskTaskRunner

        name, api = type(work).__name__.strip("_").lower(), _prefect_server()
        job = task(name=f"{name}-shard", cache_policy=NO_CACHE, persist_result=False)(_run)
        with DaskTaskRunner(address=self.address) as runner:
            client = self._connect(runner, api)
            logger.info("Sending %d shards to %s.", len(shards), self.address)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                # As a task, which the scheduler can run again. Scattered data dies with its holder.
                parcel = client.submit(_deliver, Parcel(work, self.device), pure=False)

            def submit() -> deque[Any]:
                with temporary_settings(OUTSIDE_A_FLOW | {"api.url": api}):
                    return deque(runner.submit(job, {"parcel": parcel, "shard": s}) for s in shards)

            # Or Prefect would send the calling flow along, which no worker can import.
            waiting = Context().run(submit)
            while waiting:
                yield self._result(client, waiting.popleft())

    def _connect(self, runner: Any, api: str) -> Any:
        try:
            client = runner.client
        except (OSError, ValueError) as error:
            raise TransientError(f"Dask at {self.address} cannot be reached: {error}") from None
        self._wait_for_a_worker(client)
        for worker, answer in client.run(_reaches, api, on_error="return").items():
            if isinstance(answer, ImportError):
                raise InputError(f"The worker {worker} needs fairsid[dask] installed: {answer}")
            if answer is False:
                raise InputError(
                    f"The worker {worker} cannot reach Prefect at {api}.\n"
                    "Name a server that all can reach in PREFECT_API_URL."
                )
        return client

    def _wait_for_a_worker(self, client: Any) -> None:
        try:
            client.wait_for_workers(1, WAIT_SECONDS)
        except TimeoutError:
            raise TransientError(f"Dask at {self.address} has no worker.") from None

    def _result(self, client: Any, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            while True:
                with suppress(TimeoutError):
                    future.wrapped_future.result(timeout=10)
                    break
                self._wait_for_a_worker(client)
        except KilledWorker:
            raise TransientError("Several workers died on one shard. Check their memory.") from None
        except (CancelledError, OSError) as error:
            raise TransientError(f"Dask at {self.address} was lost: {error}") from None
        return future.result()


def _prefect_server() -> str:
    """With none named, each worker would start a temporary one."""
    from prefect.settings import get_current_settings

    if url := get_current_settings().api.url:
        return url
    raise InputError("A cluster's workers report to a Prefect server. Name it in PREFECT_API_URL.")


def _reaches(api: str) -> bool:
    from prefect.client.orchestration import SyncPrefectClient

    with SyncPrefectClient(api) as client:
        return client.api_healthcheck() is None


def _deliver(parcel: Parcel) -> Parcel:
    return parcel


def _run(parcel: Parcel, shard: Any) -> Any:
    return parcel.run(shard)
