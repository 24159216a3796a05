"""Time and peak memory of a whole `fit` on generated logs, with one epoch in each training stage.

python benchmarks/scaling.py [--events 1000000 10000000] [--device cuda] [--work FOLDER]

A log has an item for every ten events. Each is generated, and then fitted, in a fresh process.
Its model is kept in WORK/EVENTS. Seconds are the CPU's, or with a GPU the clock's.
"""

import argparse
import logging
import resource
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import pandas as pd
from large_logs import write_log
from tables import show

ONE_EPOCH = {"train.max_epochs": 1, "finetune.max_epochs": 1}


class StageClock(logging.Handler):
    """When each stage began, from the lines that `fit` logs."""

    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__()
        self.now, self.starts = now, {"read and validate": now()}

    def emit(self, record: logging.LogRecord) -> None:
        if (line := record.getMessage()).startswith("Stage ") and ": " in line:
            self.starts[line.split(": ")[1]] = self.now()
        print(f"{time.strftime('%T')} {peak():.1f} GB {line}", file=sys.stderr, flush=True)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def cost(folder: Path, settings: dict[str, object]) -> dict[str, float]:
    # Not in the parent, since a child's peak memory starts from its parent's.
    import torch

    from fairsid import fit

    clock = StageClock(time.process_time if settings["device"] == "cpu" else time.perf_counter)
    logging.getLogger("fairsid").addHandler(clock)
    logging.getLogger("fairsid").setLevel(logging.INFO)
    model = fit(folder / "events.parquet", folder / "items.parquet", settings=settings)
    marks = [*clock.starts.values(), clock.now()]
    model.save(folder / "model")
    stages = zip(clock.starts, pairwise(marks), strict=True)
    return {f"{stage}, seconds": end - start for stage, (start, end) in stages} | {
        "The whole fit, seconds": marks[-1] - marks[0],
        "Peak memory, GB": peak(),
        "Peak GPU memory, GB": torch.cuda.max_memory_allocated() / 1e9 or float("nan"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--work", type=Path, default=Path(".fairsid/benchmarks/scaling"))
    options, table = parser.parse_args(), {}
    for events in options.events:
        folder = options.work / str(events)
        shutil.rmtree(folder, ignore_errors=True)
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            pool.submit(write_log, folder, events, events // 10).result()
            job = pool.submit(cost, folder, ONE_EPOCH | {"device": options.device})
            table[f"{events:,} events, {events // 10:,} items"] = job.result()
        figures = pd.DataFrame(table).dropna()
        if len(table) > 1:
            figures["Ratio"] = figures.iloc[:, -1] / figures.iloc[:, 0]
        show(figures)  # After each size, in case the next runs out of time or memory.


if __name__ == "__main__":
    main()
