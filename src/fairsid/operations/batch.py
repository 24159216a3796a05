"""Lists for many users, streamed to a file."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.histories import NO_TIME, NO_TYPE, Histories
from fairsid.errors import InputError
from fairsid.id_index import rows_in
from fairsid.operations.output_files import write_tables
from fairsid.progress import track
from fairsid.recommend.fields import parse
from fairsid.recommend.messages import Request
from fairsid.recommend.recommender import Recommender
from fairsid.recommend.users import now_of
from fairsid.settings import DeviceName
from fairsid.shards.cluster import Cluster

ROWS_PER_SHARD = 2**17
Users = tuple[pa.Array, Histories, pa.Table]  # Their ids, histories and rejections.

logger = logging.getLogger(__name__)


def score_all_users(folder: Path, out: Path, k: int) -> None:
    from fairsid.workspace.workspace import Workspace

    cluster = Workspace.for_operations(folder).settings.launch.cluster
    recommender = Recommender.load(folder)
    out.parent.mkdir(exist_ok=True)
    write_tables(lists_for(recommender, None, parse(Request, {"k": k}), cluster), out)
    logger.info("Wrote version %d's lists to %s.", recommender.version, out)


def lists_for(
    recommender: Recommender, events: Path | None, request: Request, cluster: str | None = None
) -> Iterator[pa.Table]:
    """For every stored user or, from a log, for its users with the histories that it gives.

    request: the length and the filters of every list. cluster: a Dask scheduler's address.
    """
    users = _read_histories(recommender, events) if events else recommender.snapshot.users
    if cluster is None:
        return recommender.list_tables(*users, request)
    spread, work, request = Cluster(cluster), _Lists(recommender), recommender.rows.apply(request)
    request = request.model_copy(update={"now": now_of(request) / 1000})  # One moment for all.
    work((*_some(users, slice(0)), request))  # A mistake in the request shows here, and once.
    size = ROWS_PER_SHARD // request.k
    starts = range(0, max(1, len(users[0])), size)
    tables = spread(work, [(*_some(users, slice(n, n + size)), request) for n in starts])
    return (table for _, table in zip(track(starts, "Recommending"), tables, strict=True))


@dataclass(frozen=True)
class _Lists:
    recommender: Recommender

    def __call__(self, shard: tuple[pa.Array, Histories, pa.Table, Request]) -> pa.Table:
        return pa.concat_tables(self.recommender.list_tables(*shard))

    def save(self, folder: Path) -> None:
        self.recommender.save(folder)

    @classmethod
    def load(cls, folder: Path, device: DeviceName) -> Self:
        return cls(Recommender.load(folder, device=device))


def _some(users: Users, rows: slice) -> Users:
    """Copies, since a view would be sent with all that lies behind it."""
    ids, histories, rejections = users
    ids = pa.concat_arrays([ids[rows]])
    return ids, histories[rows].compact(), rejections.filter(pc.is_in(rejections["user_id"], ids))


def _read_histories(recommender: Recommender, path: Path) -> Users:
    from fairsid.data.reading.inputs import read_histories
    from fairsid.data.reading.settings import DataSettings

    settings = DataSettings(**recommender.bundle.facts.settings["data"])
    events, rejections, has_times = read_histories(path, settings)
    users = events["user_id"].combine_chunks().dictionary_encode()
    items = pc.index_in(events["item_id"], recommender.snapshot.item_ids)
    if items.null_count == len(items):
        raise InputError(
            f"{path}: none of its items, such as {events['item_id'][0]}, is in the catalogue."
        )
    if items.null_count:
        logger.warning("%d events are on items that the catalogue lacks.", items.null_count)
    user, size = users.indices.to_numpy(), len(events)
    times = events["time"].to_numpy() if has_times else np.full(size, NO_TIME)
    types, quantities = np.full(size, NO_TYPE), np.full(size, np.nan, "f")
    if "type" in events.column_names:
        types = rows_in(events["type"], pa.array(recommender.snapshot.event_types, pa.string()))
    if "quantity" in events.column_names:
        quantities = events["quantity"].to_numpy()
    order, lengths = np.argsort(user, kind="stable"), np.bincount(user)
    values, ends = items.fill_null(-1).to_numpy().astype(np.int64)[order], lengths.cumsum()
    columns = times[order], types[order].astype(np.int8), quantities[order]
    histories = Histories(values, ends - lengths, ends, *columns).only(values >= 0)
    return users.dictionary, histories, rejections
