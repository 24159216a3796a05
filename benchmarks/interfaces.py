"""Time each feature through each interface that has it, on a small and a large generated log.

python benchmarks/interfaces.py [--events 5000 50000]
python benchmarks/interfaces.py --overhead [--beside OTHER_CHECKOUT/src]

A log has an item for every ten events, with given vectors, and training is cut short. Commands,
`dvc repro`, flows and `fit` are timed as whole processes, imports included, and flows run on a
Prefect server that is up already. Other calls from Python, and HTTP, go to a loaded model.

--overhead times only what the platform costs, on 20,000 events. --beside adds another release.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import httpx
import numpy as np
import pandas as pd
from large_logs import write_log
from servers import server
from tables import show
from timing import seconds

from fairsid import Recommender
from fairsid.cli.training import REJECTED
from fairsid.flow.temporary_server import TemporaryServer
from fairsid.serving.messages import MAX_REQUESTS

ONE_EPOCH = {"train.max_epochs": 1, "finetune.max_epochs": 1}
SHORT = ONE_EPOCH | {"tokenize.steps": 100, "rank.requests": 1000, "split.max_users": 500}
SHORT |= {"rank.max_steps": 100, "retrain.last_pass_epochs": 0}
NEW_SHARE, SEED, REPEATS = 0.03, 7, 50
FLOW = (
    "import sys, pathlib; from fairsid.flow.prefect import run_flow; "
    "run_flow(pathlib.Path.cwd(), sys.argv[1])"
)
COMPILE = "import compileall, fairsid; compileall.compile_dir(fairsid.__path__[0])"
PROMOTE = "models promote latest --force --reason=benchmark"  # One epoch may not pass the gate.
INTERFACES = CLI, PYTHON, DVC, FLOWS, HTTP = "Command", "Python", "`dvc repro`", "Flow", "HTTP"
COLD, IDLE, REFRESH = "Train from scratch", "Run with nothing changed", "Refresh with 3% more"
Timings = Iterator[tuple[str, str, float]]


class Taken(NamedTuple):
    wall: float
    cpu: float


def process(folder: Path, *words: object, **variables: str) -> Taken:
    start, cpu = time.perf_counter(), _children_s_cpu()
    line, environment = [sys.executable, *map(str, words)], os.environ | variables
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode not in (0, REJECTED):
        sys.exit(done.stdout + done.stderr)
    return Taken(time.perf_counter() - start, _children_s_cpu() - cpu)


def _children_s_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def command(folder: Path, words: str, **variables: str) -> Taken:
    return process(folder, "-m", "fairsid", *words.split(), **variables)


def write_exports(home: Path, events: int) -> Callable[[], object]:
    """Returns what adds the newest events, as a second file."""
    write_log(home, events, events // 10, SEED)
    log = pd.read_parquet(home / "events.parquet")
    is_new = log.timestamp > log.timestamp.quantile(1 - NEW_SHARE)
    log[~is_new].to_parquet(home / "events-1.parquet", index=False)
    return partial(log[is_new].to_parquet, home / "events-2.parquet", index=False)


def init(settings: dict[str, Any]) -> str:
    changes = " ".join(f"--set={k}={v}" for k, v in (settings | {"gate.margin": 1}).items())
    return f"init shop --events events-*.parquet --items items.parquet {changes}"


def fit(settings: dict[str, Any]) -> str:
    return f"import fairsid; fairsid.fit('events-1.parquet', 'items.parquet', None, {settings})"


def warm_up() -> None:
    """So that no figure includes the compiling of kernels, which happens once."""
    with TemporaryDirectory() as scratch:
        write_exports(home := Path(scratch), 2000)
        process(home, "-c", f"{fit(SHORT)}.recommend('U1')")


def overhead(events: int, **variables: str) -> dict[str, Taken]:
    process(Path(), "-c", COMPILE, **variables)
    with TemporaryDirectory() as scratch:
        add_events, shop = write_exports(home := Path(scratch), events), home / "shop"
        command(home, init(ONE_EPOCH), **variables)
        taken = {"`fit`": process(home, "-c", fit(ONE_EPOCH), **variables)}
        taken["`run`"] = command(shop, "run", **variables)
        if not (shop / "registry" / "champion").exists():  # Then its Bento is still to be built.
            taken["`run`"] = Taken(*np.add(taken["`run`"], command(shop, PROMOTE, **variables)))
        taken["What `run` adds"] = Taken(*np.subtract(taken["`run`"], taken["`fit`"]))
        taken[IDLE] = command(shop, "run", **variables)
        add_events()
        taken[REFRESH] = command(shop, "refresh", **variables)
        taken["`models list`"] = min(command(shop, "models list", **variables) for _ in range(3))
    return taken


@contextmanager
def prefect_server(home: Path) -> Iterator[str]:
    home.mkdir()
    with patch.dict(os.environ, PREFECT_HOME=str(home), PREFECT_SERVER_UI_ENABLED="false"):
        prefect = TemporaryServer(home)
    prefect.wait(180)
    yield prefect.url
    prefect.stop()


def training(home: Path, events: int, flow: Callable[[str], float]) -> Timings:
    """It leaves `shop` with two versions, the second the champion."""
    add_events, shop = write_exports(home, events), home / "shop"
    files = "--events events-*.parquet --items items.parquet"
    yield "Inspect the files", CLI, command(home, f"inspect {files}").wall
    yield "Make a workspace", CLI, command(home, init(SHORT | {"retrain.max_epochs": 1})).wall
    dvc = shutil.copytree(shop, home / "dvc", symlinks=True)
    yield COLD, PYTHON, process(home, "-c", fit(SHORT)).wall
    for feature in (COLD, IDLE):
        yield feature, CLI, command(shop, "run").wall
        yield feature, DVC, process(dvc, "-m", "dvc", "repro").wall
        command(shop, PROMOTE)
    yield IDLE, FLOWS, flow("training")
    yield "Try two budgets", CLI, command(shop, "try --set debias.budget=0.01,0.05").wall
    kept = shutil.copytree(shop, home / "kept", symlinks=True)
    add_events()
    yield REFRESH, CLI, command(kept, "refresh").wall
    yield REFRESH, FLOWS, flow("refresh")
    yield "Then a warm run", FLOWS, flow("training")
    command(shop, PROMOTE)


def requests(shop: Path, flow: Callable[[str], float]) -> Timings:
    yield "Load, or start serving", PYTHON, seconds(lambda: Recommender.load(shop), 1)
    recommender = Recommender.load(shop)
    everyone, items = recommender.snapshot.user_ids.to_pylist(), recommender.snapshot.item_ids
    users, item, many = cycle(everyone), str(items[0]), items[:100].to_pylist()
    rules = {"max_per": {"department": 8}, "variety": 0.5}
    # The command's words, then the method and route, and their fields.
    kinds: dict[str, tuple[str, str, dict[str, Any]]] = {
        "One list": ("", "recommend", {}),
        "Filtered": ("--where price<=50", "recommend", {"where": {"price": {"max": 50}}}),
        "With rules": ("--max-per department=8 --variety 0.5", "recommend", rules),
        "Explained": ("--explain", "recommend", {"explain": True}),
        "For a cart": (f"--basket {' '.join(many[:3])}", "recommend", {"basket": many[:3]}),
        "Rerank 100 items": (f"--rerank {' '.join(many)}", "rerank", {"items": many}),
    }

    def each(call: Callable[..., object], fields: dict[str, Any]) -> float:
        return seconds(lambda: call(user_id=next(users), **fields), REPEATS)

    for feature, (words, method, fields) in kinds.items():
        yield feature, CLI, command(shop, f"recommend --user {everyone[0]} {words}").wall
        yield feature, PYTHON, each(getattr(recommender, method), fields)
    yield "Similar items", CLI, command(shop, f"similar {item}").wall
    yield "Similar items", PYTHON, seconds(lambda: recommender.similar(item), REPEATS)
    yield "An item's audience", CLI, command(shop, f"audience {item}").wall
    yield "An item's audience", PYTHON, seconds(lambda: recommender.audience(item), 1)
    yield "Every user's list", CLI, command(shop, "recommend --all-users --out all.parquet").wall
    yield "Every user's list", FLOWS, flow("scoring")
    yield "Every user's list", PYTHON, once(recommender.recommend_all)

    start = time.perf_counter()
    with posting(shop) as post:
        yield "Load, or start serving", HTTP, time.perf_counter() - start
        for feature, (_, route, fields) in kinds.items():
            yield feature, HTTP, each(partial(post, route), fields)
        yield "Similar items", HTTP, seconds(lambda: post("similar", item_id=item), REPEATS)
        bodies = [{"user_id": user} for user in everyone]
        pieces = [bodies[n : n + MAX_REQUESTS] for n in range(0, len(bodies), MAX_REQUESTS)]
        batches = (post("recommend_batch", requests=piece) for piece in pieces)
        yield "Every user's list", HTTP, once(lambda: list(batches))

    def click(user_id: str) -> None:
        post("events", events=[{"user_id": user_id, "item_id": item, "event": "click"}])

    with posting(shop, "--arms", "1=50,2=50") as post:
        for user in everyone[:200]:
            post("recommend", user_id=user)
        yield "Post an event", HTTP, each(click, {})
    yield "Read out an A/B test", CLI, command(shop, "experiment").wall


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def posting(shop: Path, *options: str) -> Iterator[Callable[..., object]]:
    with (
        server("fairsid", "serve", "-C", shop, *options) as (url, _),
        httpx.Client(base_url=url, trust_env=False, timeout=60) as client,
    ):
        yield lambda route, **body: client.post(f"/{route}", json=body).raise_for_status()


def upkeep(shop: Path, events: int) -> Timings:
    items = pd.read_parquet(shop.parent / "items.parquet")
    items[:10].assign(item_id=[f"new{n}" for n in range(10)]).to_parquet(shop / "new.parquet")
    scores = np.random.default_rng(SEED).random((2, events))
    table = pd.DataFrame({"score": scores[0], "label": (scores[0] ** 3 > scores[1]).astype(int)})
    table.to_csv(shop / "scores.csv", index=False)
    command(shop, "audit --export-requests requests.csv")
    asked = pd.read_csv(shop / "requests.csv")
    asked.merge(items.item_id[:10], "cross").to_csv(shop / "lists.csv", index=False)
    for feature, words in {
        "Write the report": "report",
        "Audit another model's lists": "audit --recommendations lists.csv",
        "Calibrate a score for each event": "calibrate scores.csv --out calibrated.csv",
        "Export the IDs": "ids export --out shop.index.json",
        "Check the named rows": "rows",
        "List the versions": "models list",
        "Compare two": "models compare 2 1",
        "Roll back, and package": "models rollback",
        "Add ten items, and package": "items add new.parquet",
        "Hide an item, and package": f"items hide {items.item_id[0]}",
        "Forget a user, and package": "users forget U1",
        "Upgrade": "upgrade",
    }.items():
        yield feature, CLI, command(shop, words).wall


def everything(events: int) -> Timings:
    with TemporaryDirectory() as scratch, prefect_server(Path(scratch) / "prefect") as url:
        home, shop = Path(scratch), Path(scratch) / "shop"

        def flow(name: str) -> float:
            return process(shop, "-c", FLOW, name, PREFECT_API_URL=url).wall

        yield from training(home, events, flow)
        yield from requests(shop, flow)
        yield from upkeep(shop, events)


def as_cell(times: list[float]) -> str:
    scale, unit = (1000, " ms") if times and max(times) < 0.1 else (1, "")
    figures = (its * scale for its in times)
    return ", ".join(f"{its:.0f}" if its >= 10 else f"{its:.2g}" for its in figures) + unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+")
    parser.add_argument("--overhead", action="store_true")
    parser.add_argument("--beside", type=Path)
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    warm_up()
    if options.overhead:
        [events], releases = options.events or [20_000], {"This code": {}}
        if options.beside:
            releases[str(options.beside)] = {"PYTHONPATH": str(options.beside.resolve())}
        found = [overhead(events, **variables) for variables in releases.values()]
        print(f"Seconds on {events:,} events, and in brackets the CPU's\n")
        cells = {n: ["{:.1f} ({:.1f})".format(*its[n]) for its in found] for n in found[0]}
        return show(pd.DataFrame(cells, list(releases)).T)
    sizes, table = options.events or [5_000, 50_000], {}
    for events in sizes:
        for feature, interface, taken in everything(events):
            print(f"{events:,} events. {feature}, {interface}: {taken:.4f}", file=sys.stderr)
            table.setdefault(feature, {name: [] for name in INTERFACES})[interface].append(taken)
    print("Seconds, on", " and ".join(f"{events:,}" for events in sizes), "events\n")
    show(pd.DataFrame(table).T.map(as_cell))


if __name__ == "__main__":
    main()
