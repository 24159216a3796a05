"""Lists for many users, streamed to a file."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from fairsid.errors import InputError
from fairsid.progress import track
from fairsid.ragged import Ragged
from fairsid.serving.messages import Answer
from fairsid.serving.recommender import Recommender

USERS_PER_CHUNK = 4096
SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "rank": pa.int64(),
        "item_id": pa.string(),
        "score": pa.float32(),
        "probability": pa.float64(),
    }
)
# What a spreadsheet would run. Ids such as -42 and -aB3 can do no harm, and stay exact.
FORMULA = r"^(\s*(?:[=@]|[+-].*[^\w.-]))"

logger = logging.getLogger(__name__)


def lists_for(recommender: Recommender, events: Path | None, k: int) -> Iterator[pa.Table]:
    """For every stored user or, from a log, for its users with the histories that it gives."""
    snapshot = recommender.snapshot
    user_ids, histories = (
        _read_histories(recommender, events) if events else (snapshot.user_ids, snapshot.histories)
    )
    for start in track(range(0, len(user_ids), USERS_PER_CHUNK), "Recommending"):
        items, scores, probabilities = recommender.lists(
            histories[start : start + USERS_PER_CHUNK], k
        )
        rows, places = found = np.nonzero(items >= 0)
        users, item_ids = user_ids.take(start + rows), snapshot.item_ids.take(items[found])
        yield pa.table(
            [users, places + 1, item_ids, scores[found], probabilities[found]], schema=SCHEMA
        )


def answer_rows(user_id: str | None, answer: Answer) -> pa.Table:
    ranked = enumerate(answer.items, 1)
    rows = [{"user_id": user_id, "rank": rank, **item.model_dump()} for rank, item in ranked]
    return pa.Table.from_pylist(rows, SCHEMA)


def write_lists(tables: Iterable[pa.Table], out: Path | None, as_json: bool) -> None:
    """To stdout as CSV or JSON Lines, or to a file, which appears only once it is whole."""
    if out is None:
        (_write_json if as_json else _write_csv)(tables, sys.stdout.buffer)
        return
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(out.suffix.lower())
    if write is None or as_json:
        raise InputError("--out takes a .csv or .parquet file, and no --json.")
    if not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent} to write {out.name} in.")
    partial = out.with_name(f".{out.name}.partial")
    try:
        with partial.open("wb") as file:
            write(tables, file)
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)


def _read_histories(recommender: Recommender, path: Path) -> tuple[pa.Array, Ragged]:
    from fairsid.data.reading.inputs import read_histories
    from fairsid.data.reading.settings import DataSettings

    settings = DataSettings(**recommender.bundle.facts.settings["data"])
    events = read_histories(path, settings)
    users = events["user_id"].combine_chunks().dictionary_encode()
    items = pc.index_in(events["item_id"], recommender.snapshot.item_ids)
    if items.null_count == len(items):
        raise InputError(
            f"{path}: none of its items, such as {events['item_id'][0]}, is in the catalogue."
        )
    if items.null_count:
        logger.warning("%d events are on items that the catalogue lacks.", items.null_count)
    user = users.indices.filter(items.is_valid()).to_numpy()
    values = items.drop_null().to_numpy().astype(np.int64)[np.argsort(user, kind="stable")]
    lengths = np.bincount(user, minlength=len(users.dictionary))
    return users.dictionary, Ragged.from_lengths(values, lengths)


def _write_csv(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for index, table in enumerate(tables):
        for name in ("user_id", "item_id"):
            as_text = pc.replace_substring_regex(table[name], FORMULA, r"'\1")
            table = table.set_column(SCHEMA.get_field_index(name), name, as_text)
        csv.write_csv(table, file, csv.WriteOptions(include_header=index == 0))


def _write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    with pq.ParquetWriter(file, SCHEMA) as writer:
        for table in tables:
            writer.write_table(table)


def _write_json(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for table in tables:
        file.writelines(f"{json.dumps(row)}\n".encode() for row in table.to_pylist())
