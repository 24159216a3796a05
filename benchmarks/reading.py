"""Time `fairsid inspect` beside a bare DuckDB load, on a generated log.

python benchmarks/reading.py [--events 10000000] [--times seconds|iso | --nested] [--repeats 3]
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


def nested_generation(events: int) -> str:
    """As Google Analytics 4 exports them. Every third record is a purchase of two items."""
    item = "floor(pow(hash(i, n) % 1000000 / 1e6, 3) * 100000)::INT"
    return f"""COPY (
        SELECT strftime(make_timestamp(time), '%Y%m%d') AS event_date,
            time::VARCHAR AS event_timestamp,
            if(i % 3 = 0, 'purchase', 'view_item') AS event_name,
            [{{key: 'ga_session_id', value: {{int_value: (i // 5)::VARCHAR}}}}] AS event_params,
            if(i % 3 = 0 AND visitor % 2 = 0, 'u' || visitor, NULL) AS user_id,
            visitor + 1000000000 || '.1700000000' AS user_pseudo_id,
            {{category: 'mobile'}} AS device,
            [{{item_id: 'i' || item, item_name: 'Generated item ' || item, price: item % 90 + 0.5,
                quantity: '1'}}
                FOR item IN [{item} FOR n IN range(if(i % 3 = 0, 2, 1))]] AS items
        FROM (SELECT i, ({SECONDS}) * 1000000 AS time,
            hash(i, 'user') % {max(events // 20, 1)} AS visitor
            FROM range({events * 3 // 4}) AS rows(i))) TO ? (FORMAT json)"""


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
    parser.add_argument("--nested", action="store_true", help="JSON records with lists of items")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    python = [sys.executable, "-c"]
    with TemporaryDirectory() as folder:
        kind, rows = "csv", generation(options.events, options.times)
        if options.nested:
            kind, rows = "json", nested_generation(options.events)
        log = str(Path(folder) / f"events.{kind}")
        measure([*python, QUERY, rows, log])
        fairsid = str(Path(sys.executable).with_name("fairsid"))
        commands = {
            "bare DuckDB load": [
                *python,
                QUERY,
                f"CREATE TABLE events AS FROM read_{kind}(?)",
                log,
            ],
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
