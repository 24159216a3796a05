"""Time and peak memory of each stage on generated logs, with one epoch in each training stage.

python benchmarks/scaling.py FOLDER [--events 1000000 10000000]

A log has an item for every ten events. Each stage runs in its own process, as under DVC. Finished
stages are kept in FOLDER, and each workspace there ends with a champion for `decoding.py`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

STAGES = ("validate", "embed", "tokenize", "rebalance", "train", "finetune", "rank")
STAGES += ("calibrate", "refit", "balance", "audit")
ONE_EPOCH = ("train.max_epochs", "finetune.max_epochs", "retrain.last_pass_epochs")
# What the flow does after the stages. This process imports no part of fairsid, since a child's
# peak memory starts from its parent's.
RELEASE = """
import sys
from fairsid.release import promotion
from fairsid.flow import run
from fairsid.release import snapshots
with run.running(sys.argv[1]) as workspace:
    run.take_in(workspace)
    verdict = promotion.gate(workspace, version := promotion.register(workspace))
    snapshots.refresh_snapshot(workspace)
    print(promotion.promote(workspace, version, verdict).summary, *verdict.reasons, sep="\\n")
"""


def measured(*words: object) -> dict[str, float]:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {words}")
    return {"seconds": time.perf_counter() - start, "GB": usage.ru_maxrss * 1024 / 1e9}


def costs(folder: Path, events: int) -> pd.DataFrame:
    data, memo = folder / "data", folder / "costs.json"
    if not data.exists():
        sizes = f"--events={events}", f"--items={events // 10}"
        measured(Path(__file__).with_name("large_logs.py"), data, *sizes)
    files = "--events", data / "events.parquet", "--items", data / "items.parquet"
    steps = {
        "init": ("-m", "fairsid", "init", folder, *files, *(f"--set={k}=1" for k in ONE_EPOCH)),
        **{stage: ("-m", "fairsid", "stage", stage, "-C", folder) for stage in STAGES},
        "release": ("-c", RELEASE, folder),
    }
    found = json.loads(memo.read_text()) if memo.exists() else {}
    for name in (name for name in steps if name not in found):
        found[name] = measured(*steps[name])
        print(events, name, found[name], file=sys.stderr)
        memo.write_text(json.dumps(found))
    return pd.DataFrame(found).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, nargs="+", default=[10**6, 10**7])
    options = parser.parse_args()
    tables = {f"{n:,}": costs(options.folder / str(n), n) for n in options.events}
    first, *_, last = *tables.values(), tables[f"{options.events[-1]:,}"]
    print(pd.concat(tables | {"ratio": last / first}, axis=1).round(1).to_string())


if __name__ == "__main__":
    main()
