"""A whole `fit` and its requests on a GPU, with generated items and histories.

python benchmarks/gpu.py [--items 12000 1000000]

Without a GPU it says so and ends. `--device cpu` runs the same code on the CPU.
"""

import argparse
import sys
import time

import numpy as np
import pyarrow as pa
import torch
from timing import seconds

import fairsid
from fairsid.ranking.lists import rank

SHORT = {"train.max_epochs": 1, "finetune.max_epochs": 0}


def measure(items: int, events: int, device: torch.device) -> dict[str, float]:
    random, start = np.random.default_rng(0), time.perf_counter()
    users, chosen = random.integers(events // 10, size=events), random.integers(items, size=events)
    log = pa.table(
        {"user_id": users, "item_id": chosen, "timestamp": 1_700_000_000 + np.arange(events)}
    )
    vectors = pa.FixedSizeListArray.from_arrays(random.normal(size=items * 64).astype("f"), 64)
    catalogue = pa.table({"item_id": np.arange(items), "vector": vectors})
    recommender = fairsid.fit(log, catalogue, settings=SHORT | {"device": device.type})
    scorer, snapshot = recommender.scorer, recommender.snapshot
    fitting, queries = time.perf_counter() - start, snapshot.queries(snapshot.newest_time)[:4096]
    return {
        "seconds to fit, with one epoch": fitting,
        "ms a lone request": 1000 * seconds(lambda: rank(scorer, queries[:1], 10), 50),
        "ms a batch of 16": 1000 * seconds(lambda: rank(scorer, queries[:16], 10), 50),
        "users a second": len(queries) / seconds(lambda: rank(scorer, queries, 10), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[12_000, 1_000_000])
    parser.add_argument("--events", type=int, default=500_000)
    parser.add_argument("--device", type=torch.device, default="cuda")
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        print("Skipped: torch finds no GPU.", file=sys.stderr)
        return
    for items in options.items:
        figures = measure(items, options.events, options.device)
        print(f"{items:,} items:", ", ".join(f"{v:,.1f} {name}" for name, v in figures.items()))


if __name__ == "__main__":
    main()
