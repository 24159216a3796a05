"""Sixteen clients on loopback that mix events and requests: the rate, and what survives kills.

python -m benchmarks.live.load MODEL [--seconds 8] [--kills 20] [--events redis://127.0.0.1:6379/9]

MODEL is a workspace or a saved model, and is only read. Rounds with and without events take
turns. With --kills, it instead ends the whole service with SIGKILL so many times under load.
Clients send an event again until it is accepted. A store that is named must be empty.
"""

import argparse
import asyncio
import random
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import aiohttp
import psutil

from benchmarks.live.service import serving
from fairsid.live.stores import open_store
from fairsid.store.snapshot import Snapshot
from fairsid.store.store import Store

CLIENTS, ROUNDS = 16, 3


class Clients:
    def __init__(self, snapshot: Snapshot) -> None:
        self.users, self.items = snapshot.user_ids[:100_000].to_pylist(), snapshot.item_ids
        self.chosen, self.random = snapshot.histories.values, random.Random(0)
        self.clock = count((snapshot.newest_time or 0) // 1000 + 1)
        self.accepted, self.unanswered, self.resent = [], [], 0

    def run(self, url: str, seconds: float, events_per_request: float) -> Counter:
        done, end = Counter(), time.perf_counter() + seconds

        async def post(http: aiohttp.ClientSession, path: str, body: dict) -> None:
            async with http.post(url + path, json=body, raise_for_status=True) as response:
                await response.read()
            done[path] += 1

        async def client(http: aiohttp.ClientSession) -> None:
            with suppress(aiohttp.ClientConnectionError, aiohttp.ClientPayloadError):
                while time.perf_counter() < end:
                    user = self.random.choice(self.users)
                    if self.random.random() < events_per_request:
                        self.resent += bool(self.unanswered)
                        event = self.unanswered.pop() if self.unanswered else self._event(user)
                        try:
                            await post(http, "/events", {"events": [event]})
                        except aiohttp.ClientError:
                            self.unanswered.append(event)
                            raise
                        self.accepted.append(event)
                    await post(http, "/recommend", {"user_id": user})

        async def clients() -> None:
            async with aiohttp.ClientSession() as http:
                await asyncio.gather(*(client(http) for _ in range(CLIENTS)))

        asyncio.run(clients())
        return done

    def _event(self, user: str) -> dict:
        item = self.items[self.chosen[self.random.randrange(len(self.chosen))]].as_py()
        return {"user_id": user, "item_id": item, "timestamp": next(self.clock)}


def kill(service: psutil.Process) -> None:
    for process in [*service.children(recursive=True), service]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--kills", type=int, default=0)
    parser.add_argument("--events")
    options = parser.parse_args()
    clients = Clients(Snapshot.load(Store(options.model).snapshot()))
    with TemporaryDirectory() as scratch:
        given = options.model, (events := options.events or f"{scratch}/events"), scratch
        for _ in range(options.kills):
            with serving(*given) as (url, service):
                (killer := Timer(clients.random.uniform(0.5, 2), kill, [service])).start()
                clients.run(url, 3, 1)
                killer.join()
        with serving(*given) as (url, _):
            clients.run(url, 2, bool(options.kills))
            rates = {mix: [] for mix in (0, 0.2, 1)}
            for _ in range(0 if options.kills else ROUNDS):
                for mix, found in rates.items():
                    found.append(
                        clients.run(url, options.seconds, mix)["/recommend"] / options.seconds
                    )
        for mix, found in rates.items() if not options.kills else ():
            rounds, kept = ", ".join(f"{rate:.0f}" for rate in found), sum(found) / sum(rates[0])
            print(f"{mix} posts for each request: {rounds} requests a second, {kept:.0%}")
        stored = Counter(event[1:4] for page in open_store(events).read() for event in page)
    accepted = {(e["user_id"], e["item_id"], 1000 * e["timestamp"]) for e in clients.accepted}
    print(
        f"{options.kills} kills, {len(accepted):,} events accepted, {clients.resent} sent again: "
        f"{len(accepted - stored.keys())} lost, {stored.total() - len(stored)} doubled"
    )


if __name__ == "__main__":
    main()
