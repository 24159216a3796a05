"""Lists for many users, streamed to a file."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairsid.errors import InputError
from fairsid.model.ranking import Restrictions
from fairsid.pipeline.output_files import write_tables
from fairsid.progress import track
from fairsid.ragged import Ragged
from fairsid.serving.messages import Answer, Request, parse
from fairsid.serving.recommender import Recommender

USERS_PER_CHUNK, ROWS_PER_CHUNK = 4096, 2**18
SCHEMA = pa.schema(
    {
        "user_id": pa.string(),
        "rank": pa.int64(),
        "item_id": pa.string(),
        "score": pa.float32(),
        "probability": pa.float64(),
    }
)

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
    snapshot, shelf = recommender.snapshot, recommender.catalogue.shelf_for_all(request)
    if unknown := recommender.catalogue.unknown(request.exclude, request.allow):
        logger.warning("Not in the catalogue: %s", ", ".join(unknown))
    user_ids, histories = (
        _read_histories(recommender, events) if events else (snapshot.user_ids, snapshot.histories)
    )
    size = min(USERS_PER_CHUNK, ROWS_PER_CHUNK // request.k)
    for start in track(range(0, max(1, len(user_ids)), size), "Recommending"):
        chunk = histories[start : start + size]
        restrictions = Restrictions.of_seen(chunk, recommender.excludes_seen(request), shelf)
        items, scores, probabilities = recommender.lists(chunk, request.k, restrictions)
        rows, places = found = np.nonzero(items >= 0)
        users, item_ids = user_ids.take(start + rows), snapshot.item_ids.take(items[found])
        columns = [users, places + 1, item_ids, scores[found], probabilities[found][:, 0]]
        titles = [recommender.catalogue.items["title"].take(items[found])] * request.titles
        yield pa.table(columns + titles, schema=_schema(request))


def answer_rows(request: Request, answer: Answer) -> pa.Table:
    ranked = enumerate(answer.items, 1)
    rows = [
        {"user_id": request.user_id, "rank": rank, **item.model_dump()} for rank, item in ranked
    ]
    return pa.Table.from_pylist(rows, _schema(request))


def _schema(request: Request) -> pa.Schema:
    return SCHEMA.append(pa.field("title", pa.string())) if request.titles else SCHEMA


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
