"""Accuracy, fairness, time and memory of `fairsid run` from raw files, with default settings.

python benchmarks/accuracy.py FOLDER --protocol literature --seeds 3 [--keep WORKSPACE]

FOLDER holds events.csv.gz and items.csv.gz.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import psutil
from protocols import PROTOCOLS

FIGURES = [
    "recall",
    "ndcg",
    "tail_recall",
    "new_item_recall",
    "demand_gap",
    "mgu",
    "dgu",
    "item_gini",
    "coverage",
]
FAIRSID = [sys.executable, "-m", "fairsid"]


def timed_run(workspace: Path) -> dict[str, float]:
    """Memory is the peak sum of resident memory over the run's processes."""
    start, peak = time.monotonic(), 0
    run = psutil.Popen([*FAIRSID, "run", "-C", workspace], stdout=sys.stderr)
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            processes = [run, *run.children(recursive=True)]
            peak = max(peak, sum(process.memory_info().rss for process in processes))
        time.sleep(0.25)
    if run.returncode:
        sys.exit(run.returncode)
    return {"seconds": time.monotonic() - start, "gigabytes": peak / 1e9}


def measure(
    folder: Path, settings: list[str], keep: Path | None
) -> tuple[pd.DataFrame, dict[str, float]]:
    with TemporaryDirectory() as scratch:
        files = "--events", folder / "events.csv.gz", "--items", folder / "items.csv.gz"
        changes = (f"--set={setting}" for setting in settings)
        subprocess.run([*FAIRSID, "init", scratch, *files, *changes], check=True, stdout=sys.stderr)
        cost = timed_run(Path(scratch))
        report = json.loads(subprocess.check_output([*FAIRSID, "report", "-C", scratch, "--json"]))
        if keep and not keep.exists():
            shutil.copytree(scratch, keep, symlinks=True)
    audit = report["audit"]
    systems = {"fairsid": audit["model"], "debiasing off": audit["undebiased"]} | audit["baselines"]
    calibration = {
        "token_gini": report["metrics"]["token_gini"],
        "log_loss": report["metrics"]["log_loss"],
        "constant_log_loss": audit["calibration"][0]["methods"]["a constant"]["log_loss"],
        "observed_over_expected": report["metrics"]["observed_over_expected"],
    }
    return pd.DataFrame(systems).T[FIGURES].astype(float), cost | calibration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--protocol", choices=PROTOCOLS, default="literature")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="Copy the first seed's workspace here.")
    options = parser.parse_args()
    settings = [f"{key}={json.dumps(value)}" for key, value in PROTOCOLS[options.protocol].items()]
    runs = [
        measure(options.folder, [*settings, f"seed={seed}"], options.keep)
        for seed in range(options.seeds)
    ]
    by_system = pd.concat(table for table, _ in runs).groupby(level=0, sort=False)
    print("Mean", by_system.mean().round(4).to_string(), sep="\n")
    if options.seeds > 1:
        print("\nStandard deviation", by_system.std().round(4).to_string(), sep="\n")
    print("\nBy seed", pd.DataFrame(rest for _, rest in runs).round(5).to_string(), sep="\n")


if __name__ == "__main__":
    main()
