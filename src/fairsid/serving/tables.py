"""Lists as Arrow tables, with a row for each item and no Python object."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fairsid.data.histories import Histories, Queries
from fairsid.data.rejections import RejectedItems
from fairsid.id_index import rows_in
from fairsid.progress import track
from fairsid.ranking.restrictions import Restrictions
from fairsid.serving.messages import Answer, ListRequest, Request
from fairsid.serving.users import now_of

if TYPE_CHECKING:
    from fairsid.serving.recommender import Recommender

USERS_PER_CHUNK, ROWS_PER_CHUNK = 4096, 2**18

logger = logging.getLogger(__name__)


def list_tables(
    recommender: "Recommender",
    user_ids: pa.Array,
    histories: Histories,
    rejections: pa.Table,
    request: ListRequest,
) -> Iterator[pa.Table]:
    """request: the length, filters and context of every list."""
    catalogue, situation = recommender.catalogue, recommender.situation(request)
    if unknown := catalogue.unknown(request.exclude, request.allow):
        logger.warning("Not in the catalogue: %s", ", ".join(unknown))
    shelf, size = (
        catalogue.shelf_for_all(request),
        min(USERS_PER_CHUNK, ROWS_PER_CHUNK // request.k),
    )
    segments = recommender.snapshot.segments.of_users(user_ids)
    queries = Queries(histories, np.full(len(user_ids), now_of(request)), segments)
    rejected = RejectedItems(rejections, catalogue.index.ids)
    without_seen = recommender.excludes_seen(request)
    turned_down = rejected.of(rows_in(user_ids, rejected.users.ids), without_seen)
    for start in track(range(0, max(1, len(user_ids)), size), "Recommending"):
        chunk = queries[start : start + size]
        barred = turned_down[start : start + size]
        barred = chunk.histories.followed_by(barred) if without_seen else barred
        restrictions = Restrictions.of_seen(barred, True, shelf)
        items, scores, chances = recommender.lists(chunk, request.k, restrictions, situation)
        rows, places = found = np.nonzero(items >= 0)
        users, item_ids = user_ids.take(start + rows), catalogue.index.ids.take(items[found])
        columns = [users, places + 1, item_ids, scores[found], *chances[found].T]
        titles = [catalogue.items["title"].take(items[found])] if request.titles else []
        yield pa.table(columns + titles, schema=_schema(recommender, request))


def answer_table(recommender: "Recommender", request: Request, answer: Answer) -> pa.Table:
    schema, rows = _schema(recommender, request), []
    for rank, item in enumerate(answer.items, 1):
        cells = request.user_id, rank, item.item_id, item.score, *item.probabilities.values()
        rows.append(dict(zip(schema.names, (*cells, item.title), strict=False)))
    return pa.Table.from_pylist(rows, schema)


def _schema(recommender: "Recommender", request: ListRequest) -> pa.Schema:
    further = recommender.bundle.calibrator.outcomes[1:]
    return pa.schema(
        {"user_id": pa.string(), "rank": pa.int64(), "item_id": pa.string(), "score": pa.float32()}
        | dict.fromkeys(["probability", *(f"probability_{its}" for its in further)], pa.float64())
        | ({"title": pa.string()} if request.titles else {})
    )
