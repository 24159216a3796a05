"""Time `fairsid inspect` beside a bare DuckDB load, on a generated log.

python benchmarks/reading.py [--events 10000000] [--times seconds|iso] [--repeats 3]
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

SECONDS = "1700000000 + (hash(i, 'time') % 30000000)::BIGINT"
TIMES = {
    "seconds": SECONDS,
    "iso": f"strftime(make_timestamp(({SECONDS}) * 1000000), '%Y-%m-%dT%H:%M:%SZ')",
}
QUERY = "import duckdb, sys; duckdb.connect().execute(sys.argv[1], sys.argv[2:])"
BARE_LOAD = "CREATE TABLE events AS FROM read_csv(?)"
READ_INPUTS = """
import sys
from pathlib import Path
from fairsid.data.reading.inputs import read_inputs
from fairsid.data.reading.settings import DataSettings
read_inputs(Path(sys.argv[1]), None, None, DataSettings())
"""


def generation(events: int, times: str) -> str:
    """Twenty events a user, popularity with a long tail, and rows in no order."""
    return f"""COPY (
        SELECT 'u' || hash(i, 'user') % {max(events // 20, 1)} AS user_id,
            'i' || floor(pow(hash(i, 'item') % 1000000 / 1e6, 3) * 100000)::INT AS item_id,
            {TIMES[times]} AS timestamp
        FROM range({events}) AS rows(i)) TO ? (FORMAT csv)"""


def measure(command: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak gigabytes of a whole process, its imports included."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--times", choices=TIMES, default="seconds")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    python = [sys.executable, "-c"]
    with TemporaryDirectory() as folder:
        log = str(Path(folder) / "events.csv")
        measure([*python, QUERY, generation(options.events, options.times), log])
        fairsid = str(Path(sys.executable).with_name("fairsid"))
        commands = {
            "bare DuckDB load": [*python, QUERY, BARE_LOAD, log],
            "fairsid inspect": [fairsid, "inspect", "--events", log, "--json"],
            "read_inputs": [*python, READ_INPUTS, log],
        }
        rounds = [[measure(c) for c in commands.values()] for _ in range(options.repeats)]
    print(f"{options.events:,} generated events, {os.cpu_count()} cores, best of {options.repeats}")
    print(f"{'':18}{'seconds':>9}{'CPU s':>9}{'peak GB':>9}{'speed':>9}")
    best = [min(runs) for runs in zip(*rounds, strict=True)]
    for name, (wall, cpu, peak) in zip(commands, best, strict=True):
        print(f"{name:18}{wall:9.2f}{cpu:9.2f}{peak:9.2f}{best[0][0] / wall:9.2f}")


if __name__ == "__main__":
    main()
