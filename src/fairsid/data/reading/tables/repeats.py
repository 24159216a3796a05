"""Rows that are readable but would distort the counts: duplicates, and robots."""

import numpy as np

from fairsid.data.reading.fields.ids import GUESTS, check_ids
from fairsid.data.reading.reading import Reading, literals
from fairsid.data.reading.table import Table

_ROBOT_EVENTS = 10_000
_ROBOT_MEDIANS = 100


def drop_duplicates(reading: Reading, kind: str, key: str, preference: str = "rowid") -> None:
    """Of the rows that agree on `key`, keep the first by `preference`."""
    # Sorting hashes is several times faster than grouping rows, and leaves few to compare.
    hashes = np.empty(reading.value(f"SELECT count(*) FROM {kind}"), np.uint64)
    batches = reading.db.sql(f"SELECT hash({key}) FROM {kind}").to_arrow_reader(100_000)
    filled = 0
    for batch in batches:
        hashes[filled : filled + len(batch)] = np.from_dlpack(batch[0])  # to_numpy needs pandas.
        filled += len(batch)
    hashes.sort()
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    if not len(repeated):
        return
    reading.db.register("repeated", {"hash": repeated})
    count = reading.value(
        f"""DELETE FROM {kind} WHERE rowid IN (
            SELECT rowid FROM {kind} WHERE hash({key}) IN (FROM repeated)
            QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {preference}) > 1)"""
    )
    reading.drop(kind, "duplicate", count)


def tally(table: Table, log: str) -> None:
    """Drop robots, check the ids, and make the tables {log}_users and {log}_items of counts."""
    reading = table.reading
    reading.rows(f"CREATE TABLE {log}_users AS SELECT user_id, count(*) AS n FROM {log} GROUP BY 1")
    check_ids(table, f"SELECT user_id FROM {log}_users", log, "user_id")
    limit = reading.settings.max_user_events
    if limit is None:
        median = reading.value(f"SELECT quantile_disc(n, 0.5) FROM {log}_users")
        limit = max(_ROBOT_EVENTS, _ROBOT_MEDIANS * (median or 0))
    robots = f"SELECT user_id FROM {log}_users WHERE n > {limit}"
    if names := [name for (name,) in reading.rows(f"{robots} ORDER BY n DESC, 1 LIMIT 6")]:
        count = reading.value(f"DELETE FROM {log} WHERE user_id IN ({robots})")
        reading.drop(log, "robot user", count)
        reading.summary.robots += [name for name in names if name not in reading.summary.robots]
        reading.rows(f"DELETE FROM {log}_users WHERE n > {limit}")
        reading.note(
            log,
            f"Users with over {limit:,} rows each were dropped as robots. "
            "Raise data.max_user_events to keep them.",
        )
    guests = f"SELECT user_id FROM {log}_users WHERE lower(user_id) IN {literals(GUESTS)}"
    for (name,) in reading.rows(f"{guests} ORDER BY 1"):
        reading.note(log, f'"{name}" counts as one user, since data.guest_ids does not list it.')
    reading.rows(f"CREATE TABLE {log}_items AS SELECT item_id, count(*) AS n FROM {log} GROUP BY 1")
    check_ids(table, f"SELECT item_id FROM {log}_items", log, "item_id")
