"""Sixteen clients on loopback against `fairsid serve`, and against a service that does nothing.

python benchmarks/load.py WORKSPACE [--seconds 20]

It works on a copy of the workspace. In the last round, if there are two versions, the champion
changes back and forth and items are hidden and shown. Clients and server share the machine.
"""

import argparse
import asyncio
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import numpy as np
import pandas as pd
import psutil
from servers import server

from fairsid.operations import items
from fairsid.registry.registry import open_registry
from fairsid.store.snapshot import Snapshot
from fairsid.workspace.workspace import Workspace

CLIENTS, ROUNDS = 16, 3


def load(url: str, process: psutil.Process, body: Callable[[], dict], seconds: float) -> dict:
    waits, statuses, versions, end = [], Counter(), set(), time.perf_counter() + seconds

    async def client(http: aiohttp.ClientSession) -> None:
        while (start := time.perf_counter()) < end:
            async with http.post(f"{url}/recommend", json=body()) as response:
                answer = await response.json()
            waits.append(1000 * (time.perf_counter() - start))
            statuses[response.status] += 1
            versions.update([answer["model_version"]] if "model_version" in answer else [])

    async def clients() -> None:
        async with aiohttp.ClientSession() as http:
            await asyncio.gather(*(client(http) for _ in range(CLIENTS)))

    asyncio.run(clients())
    return {
        "requests a second": len(waits) / seconds,
        "p50 ms": np.median(waits),
        "p99 ms": np.quantile(waits, 0.99),
        "errors": len(waits) - statuses[200],
        "versions": len(versions),
        "MB": sum(its.memory_info().rss for its in process.children(recursive=True)) / 1e6,
    }


def keep_changing(workspace: Workspace, item_id: str, seconds: float) -> None:
    end, store = time.monotonic() + seconds, workspace.store
    champion = store.champion()
    other = next(version for version in store.versions() if version != champion)
    while time.monotonic() < end:
        with open_registry(store, workspace.settings.registry) as registry:
            registry.promote(other, "A load test", force=True)
        items.hide_items(workspace, [item_id])
        time.sleep(2)
        with open_registry(store, workspace.settings.registry) as registry:
            registry.roll_back(champion)
        items.show_items(workspace, None)
        time.sleep(2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--seconds", type=float, default=20)
    options, rows = parser.parse_args(), {}
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as pool:
        unneeded = shutil.ignore_patterns(
            "artifacts", "data", ".dvc", ".fairsid", "built", "parent"
        )
        shutil.copytree(options.workspace, folder := Path(scratch) / "shop", ignore=unneeded)
        workspace = Workspace.open(folder)
        if workspace.settings.registry.uri or workspace.settings.serve.snapshots:
            sys.exit("A copy of this workspace would change its registry's server or its replicas.")
        snapshot = Snapshot.load(workspace.store.snapshot())
        users = cycle(snapshot.user_ids[:100_000].to_pylist())
        os.environ.update(BENTOML_HOME=scratch, FAIRSID_WORKERS="1")

        peers = Path(__file__).parent / "peers"
        with server("bentoml", "serve", "idle_service:Idle", cwd=peers) as idle:
            load(*idle, lambda: {"users": [next(users)]}, 3)
            rows["doing nothing"] = load(*idle, lambda: {"users": [next(users)]}, options.seconds)
        with server("fairsid", "serve", "-C", folder) as ours:
            given = *ours, lambda: {"user_id": next(users)}
            load(*given, 3)
            for number in range(1, ROUNDS + 1):
                rows[f"fairsid, round {number}"] = load(*given, options.seconds)
            if len(workspace.store.versions()) > 1:
                item_id = snapshot.item_ids[0].as_py()
                changes = pool.submit(keep_changing, workspace, item_id, options.seconds)
                rows["fairsid, during changes"] = load(*given, options.seconds)
                changes.result()
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()
