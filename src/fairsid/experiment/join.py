"""Join the exposure log to the events that followed it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

CLICK_WITHIN = 30 * 60_000
_TEXTS = "request_id user_id item_id timestamp endpoint experiment arm"
_COLUMNS = dict.fromkeys(_TEXTS.split(), "VARCHAR") | {"position": "INTEGER", "basket": "BOOLEAN"}
_SHOWN = """
CREATE TABLE shown AS
SELECT request_id, user_id, item_id, position,
    epoch_ms(try_cast(left(timestamp, 23) AS TIMESTAMP)) AS time,
    endpoint, basket, experiment, arm, false AS click
FROM read_json(?, format = 'newline_delimited', columns = ?, ignore_errors = true)
WHERE user_id NOTNULL AND time NOTNULL"""
# A time in whole seconds may be any moment of that second.
_ACTED = """
CREATE VIEW acted AS SELECT * REPLACE (time + if(time % 1000 = 0, 999, 0) AS time) FROM events"""
_CLICKS = f"""
UPDATE shown SET click = true WHERE rowid IN (
    SELECT line FROM acted ASOF JOIN (SELECT rowid AS line, * FROM shown) AS shown
    ON acted.user_id = shown.user_id AND acted.item_id = shown.item_id AND acted.time > shown.time
    WHERE acted.time <= shown.time + {CLICK_WITHIN})"""


def log_files(folders: Iterable[Path]) -> list[Path]:
    found = (file.resolve() for folder in folders for file in folder.glob("????-??-??-*.jsonl"))
    return sorted(set(found))


@contextmanager
def joined(files: list[Path], events: pa.Table) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database of `shown` and `acted`. An event clicks the last list that held its item.

    events: user_id, item_id and time, at least. A line that a crash cut short is skipped.
    """
    with TemporaryDirectory() as scratch, duckdb.connect(config={"temp_directory": scratch}) as db:
        db.execute("SET enable_progress_bar = false")
        # Under plain names, since DuckDB would read a folder's own as a pattern.
        links = [Path(scratch) / f"{number}.jsonl" for number in range(len(files))]
        for link, file in zip(links, files, strict=True):
            link.symlink_to(file)
        db.register("events", events)
        db.execute(_SHOWN, [list(map(str, links)), _COLUMNS]).execute(_ACTED).execute(_CLICKS)
        yield db


def impressions(files: list[Path], events: pa.Table) -> pa.Table:
    """As `Inputs.impressions`, of the lists that the ranker made and whose clicks are all in."""
    with joined(files, events) as db:
        return db.sql(
            f"""SELECT request_id, user_id, item_id, position, time, click::TINYINT AS click
            FROM shown
            WHERE endpoint IS DISTINCT FROM '/similar' AND basket IS NOT TRUE AND item_id NOTNULL
                AND time <= (SELECT max(time) FROM acted) - {CLICK_WITHIN}
            ORDER BY time, request_id, position"""
        ).to_arrow_table()
