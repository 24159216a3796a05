"""Lists for many users, streamed to a file."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.data.histories import NO_TIME, NO_TYPE, Histories
from fairsid.errors import InputError
from fairsid.id_index import rows_in
from fairsid.operations.output_files import write_tables
from fairsid.recommend.fields import parse
from fairsid.recommend.messages import Request
from fairsid.recommend.recommender import Recommender

logger = logging.getLogger(__name__)


def score_all_users(folder: Path, out: Path, k: int) -> None:
    recommender = Recommender.load(folder)
    out.parent.mkdir(exist_ok=True)
    write_tables(lists_for(recommender, None, parse(Request, {"k": k})), out)
    logger.info("Wrote version %d's lists to %s.", recommender.version, out)


def lists_for(
    recommender: Recommender, events: Path | None, request: Request
) -> Iterator[pa.Table]:
    """For every stored user or, from a log, for its users with the histories that it gives.

    request: the length and the filters of every list.
    """
    users = _read_histories(recommender, events) if events else recommender.snapshot.users
    return recommender.list_tables(*users, request)


def _read_histories(recommender: Recommender, path: Path) -> tuple[pa.Array, Histories, pa.Table]:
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
