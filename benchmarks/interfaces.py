"""Time each feature through each interface that has it, on a small and a large generated log.

python benchmarks/interfaces.py [--events 20000 320000]

A log has an item for every ten events, with given vectors, and each training stage has one epoch.
Commands, `dvc repro`, flows and `fit` are timed as whole processes, imports included. Other calls
from Python, and HTTP, go to a model that is loaded already. `run` and `refresh` only start a flow,
so the long jobs are timed through one of the two.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd
from large_logs import write_log
from servers import server
from timing import seconds

from fairsid import Recommender
from fairsid.serving.messages import MAX_REQUESTS

SETTINGS = {"train.max_epochs": 1, "finetune.max_epochs": 1}
NEW_SHARE, SEED = 0.03, 7
FIT = f"import fairsid; fairsid.fit('../events-1.parquet', '../items.parquet', None, {SETTINGS})"
FLOW = (
    "import sys, pathlib; from fairsid.flow.prefect import run_flow; "
    "run_flow(pathlib.Path.cwd(), sys.argv[1])"
)
CLI, PYTHON, DVC, FLOWS, HTTP = "CLI", "Python", "dvc repro", "flow", "HTTP"
Timings = Iterator[tuple[str, str, float]]


def process(folder: Path, *words: object) -> float:
    start = time.perf_counter()
    line = [sys.executable, *map(str, words)]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 3):  # One epoch may not pass the gate, which costs the same.
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - start


def command(folder: Path, words: str, repeats: int = 1) -> float:
    return min(process(folder, "-m", "fairsid", *words.split()) for _ in range(repeats))


def training(home: Path) -> Timings:
    """It leaves `cli` with two versions, the second the champion."""
    log = pd.read_parquet(home / "events.parquet")
    is_new = log.timestamp > log.timestamp.quantile(1 - NEW_SHARE)
    log[~is_new].to_parquet(home / "events-1.parquet", index=False)
    files = f"--events {home}/events-*.parquet --items {home}/items.parquet"
    changes = " ".join(f"--set={k}={v}" for k, v in (SETTINGS | {"gate.margin": 1}).items())
    yield "Inspect the files", CLI, command(home, f"inspect {files}")
    yield "Make a workspace", CLI, command(home, f"init cli {files} {changes}")
    dvc = shutil.copytree(cli := home / "cli", home / "dvc", symlinks=True)
    yield "Train from scratch", PYTHON, process(cli, "-c", FIT)
    for feature in ("Train from scratch", "Run with nothing changed"):
        yield feature, CLI, command(cli, "run")
        yield feature, DVC, process(dvc, "-m", "dvc", "repro")
    yield feature, FLOWS, process(cli, "-c", FLOW, "training")
    log[is_new].to_parquet(home / "events-2.parquet", index=False)
    yield "Refresh, after 3% more events", CLI, command(cli, "refresh")
    yield "Then a warm run", FLOWS, process(cli, "-c", FLOW, "training")
    command(cli, "models promote latest --force --reason=benchmark")


def serving(folder: Path) -> Timings:
    yield "Load the model", PYTHON, seconds(lambda: Recommender.load(folder), 1)
    recommender = Recommender.load(folder)
    everyone, item = recommender.snapshot.user_ids.to_pylist(), recommender.snapshot.item_ids[0]
    users, cheap = cycle(everyone), {"where": {"price": {"max": 50}}}
    pieces = [everyone[n : n + MAX_REQUESTS] for n in range(0, len(everyone), MAX_REQUESTS)]
    for feature, words in {
        "One list": f"recommend --user {everyone[0]}",
        "One filtered list": f"recommend --user {everyone[0]} --where price<=50",
        "Similar items": f"similar {item}",
    }.items():
        yield feature, CLI, command(folder, words, 3)
    yield "One list", PYTHON, seconds(lambda: recommender.recommend(next(users)), 200)
    filtered = seconds(lambda: recommender.recommend(next(users), **cheap), 200)
    yield "One filtered list", PYTHON, filtered
    yield "Similar items", PYTHON, seconds(lambda: recommender.similar(str(item)), 200)
    yield "Every user's list", CLI, command(folder, "recommend --all-users --out lists.parquet")
    yield "Every user's list", FLOWS, process(folder, "-c", FLOW, "scoring")
    yield "Every user's list", PYTHON, seconds(recommender.recommend_all, 1)

    start = time.perf_counter()
    with server("fairsid", "serve", "-C", folder) as (url, _):
        yield "Load the model", HTTP, time.perf_counter() - start
        client = httpx.Client(base_url=url, trust_env=False, timeout=60)

        def post(path: str, **body: object) -> None:
            client.post(path, json=body).raise_for_status()

        def every_list() -> None:
            for piece in pieces:
                post("/recommend_batch", requests=[{"user_id": user} for user in piece])

        yield "One list", HTTP, seconds(lambda: post("/recommend", user_id=next(users)), 200)
        filtered = seconds(lambda: post("/recommend", user_id=next(users), **cheap), 200)
        yield "One filtered list", HTTP, filtered
        yield "Similar items", HTTP, seconds(lambda: post("/similar", item_id=str(item)), 200)
        yield "Every user's list", HTTP, seconds(every_list, 1)


def upkeep(folder: Path, events: int) -> Timings:
    items = pd.read_parquet(folder.parent / "items.parquet")
    items[:10].assign(item_id=[f"new{n}" for n in range(10)]).to_parquet(folder / "new.parquet")
    scores = np.random.default_rng(SEED).random((2, events))
    table = pd.DataFrame({"score": scores[0], "label": (scores[0] ** 3 > scores[1]).astype(int)})
    table.to_csv(folder / "scores.csv", index=False)
    command(folder, "audit --export-requests requests.csv")
    requests = pd.read_csv(folder / "requests.csv")
    requests.merge(items.item_id[:10], "cross").to_csv(folder / "lists.csv", index=False)
    for feature, words in {
        "Write the report": "report",
        "Audit another model's lists": "audit --recommendations lists.csv",
        "Calibrate a score for each event": "calibrate scores.csv --out calibrated.csv",
        "List the versions": "models list",
        "Compare two": "models compare 2 1",
        "Roll back, and package": "models rollback",
        "Add ten items": "items add new.parquet",
        "Hide an item": f"items hide {items.item_id[0]}",
        "Forget a user": "users forget U1",
    }.items():
        yield feature, CLI, command(folder, words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[20_000, 320_000])
    sizes, here = parser.parse_args().events, Path()
    print(f"fairsid --help: {command(here, '--help', 5):.2f} s")
    print(f"import torch: {min(process(here, '-c', 'import torch') for _ in range(5)):.2f} s")
    for events in sizes:
        with TemporaryDirectory() as scratch:
            write_log(home := Path(scratch), events, events // 10, SEED)
            table: dict[str, dict[str, float]] = {}
            for part in (training(home), serving(home / "cli"), upkeep(home / "cli", events)):
                for feature, interface, taken in part:
                    print(f"{feature}, {interface}: {taken:.4f}", file=sys.stderr)
                    table.setdefault(feature, {})[interface] = taken
        found = pd.DataFrame(table).T[[CLI, PYTHON, DVC, FLOWS, HTTP]]
        print(f"\nSeconds, on {events:,} events", flush=True)
        print(found.to_string(na_rep="", float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    main()
