"""The users who are most likely to choose an item, as a table."""

import numpy as np
import pyarrow as pa

from fairsid.data.rejections import RejectedItems
from fairsid.errors import InputError
from fairsid.id_index import rows_in
from fairsid.ranking.pages.audience import Audience
from fairsid.ranking.scorer import Scorer
from fairsid.recommend.catalogue import Catalogue
from fairsid.recommend.messages import AudienceRequest
from fairsid.recommend.users import now_of
from fairsid.store.snapshot import Snapshot


def audience_table(
    request: AudienceRequest, scorer: Scorer, snapshot: Snapshot, catalogue: Catalogue
) -> pa.Table:
    if not (rows := catalogue.rows([request.item_id])):
        raise InputError(
            f'The catalogue has no item "{request.item_id}". `fairsid items add` adds one.'
        )
    if not catalogue.available[rows[0]]:
        raise InputError(f'"{request.item_id}" is hidden, out of stock or no longer listed.')
    if not snapshot.histories.lengths.any():
        raise InputError("This snapshot holds no users.")
    audience = Audience(scorer, snapshot.queries(now_of(request)))
    scores = audience.scores(np.array(rows))[:, 0]

    hides = scorer.policy.exclude_seen if request.exclude_seen is None else request.exclude_seen
    rejected = RejectedItems(snapshot.rejections, snapshot.item_ids)
    barred = rejected.of(rows_in(snapshot.user_ids, rejected.users.ids), hides)
    users, items = (snapshot.histories.followed_by(barred) if hides else barred).pairs()
    order = np.argsort(-scores, kind="stable")
    order = order[~np.isin(order, users[items == rows[0]])][: request.n]
    return pa.table(
        {
            "user_id": snapshot.user_ids.take(order),
            "rank": np.arange(len(order)) + 1,
            "score": scores[order].astype("f"),
            "expected_visits": np.exp(audience.forecast.visits[order]).astype("f"),
        }
    )
