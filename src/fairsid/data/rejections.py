"""Items that users turned down. They are no events, but they count as seen, or are barred."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairsid.id_index import IdIndex, rows_in
from fairsid.ragged import Array, Ragged

FILE = "rejections.parquet"
# Sorted by user. An item that is not barred counts as seen.
_COLUMNS = {"user_id": pa.string(), "item_id": pa.string(), "barred": pa.bool_()}


def no_rejections() -> pa.Table:
    return pa.table({name: pa.nulls(0, kind) for name, kind in _COLUMNS.items()})


def save_rejections(rejections: pa.Table, folder: Path) -> None:
    if len(rejections):
        pq.write_table(rejections, folder / FILE)


def load_rejections(folder: Path) -> pa.Table:
    return pq.ParquetFile(folder / FILE).read() if (folder / FILE).exists() else no_rejections()


class RejectedItems:
    """By user, as rows of a catalogue."""

    def __init__(self, rejections: pa.Table, item_ids: pa.Array) -> None:
        users = rejections["user_id"].combine_chunks().dictionary_encode()
        self.users, items = IdIndex(users.dictionary), rows_in(rejections["item_id"], item_ids)

        def by_user(kept: Array) -> Ragged:  # An empty last row stands for every other user.
            lengths = np.bincount(
                users.indices.to_numpy()[kept], minlength=len(users.dictionary) + 1
            )
            return Ragged.from_lengths(items[kept], lengths)

        self._all = by_user(items >= 0)
        self._barred = by_user((items >= 0) & rejections["barred"].to_numpy())

    def of(self, users: Array, with_seen: bool) -> Ragged:
        """users: rows of `self.users`, or -1."""
        return (self._all if with_seen else self._barred)[users]
