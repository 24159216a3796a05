"""Lists for many users, streamed to a file."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
            [users, places + 1, item_ids, scores[found], probabilities[found][:, 0]], schema=SCHEMA
        )


def answer_rows(user_id: str | None, answer: Answer) -> pa.Table:
    ranked = enumerate(answer.items, 1)
    rows = [{"user_id": user_id, "rank": rank, **item.model_dump()} for rank, item in ranked]
    return pa.Table.from_pylist(rows, SCHEMA)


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
