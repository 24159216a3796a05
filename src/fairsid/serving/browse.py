"""What the service's own page needs beside lists: things to pick from, and their titles."""

import numpy as np

from fairsid.recommend.recommender import Recommender
from fairsid.serving.messages import BrowseAnswer, BrowseRequest

SHOWN_USERS, SHOWN_ITEMS, SHOWN_HISTORY = 6, 8, 8


def browse(recommender: Recommender, request: BrowseRequest) -> BrowseAnswer:
    catalogue, snapshot = recommender.catalogue, recommender.snapshot
    if request.search:
        found = catalogue.search(request.search, SHOWN_ITEMS)
    else:
        found = recommender.scorer.state.best_sellers[:SHOWN_ITEMS]
    history = recommender.history(request.user_id)[::-1] if request.user_id else []
    history, item_ids = (
        list(dict.fromkeys(history))[:SHOWN_HISTORY],
        catalogue.values("item_id", found),
    )
    named = np.array(catalogue.rows([*item_ids, *history, *request.item_ids]), int)
    titles = zip(catalogue.values("item_id", named), catalogue.values("title", named), strict=True)
    return BrowseAnswer(
        rows=list(recommender.rows.named),
        user_ids=snapshot.user_ids[:SHOWN_USERS].to_pylist(),
        item_ids=item_ids,
        history=history,
        titles=dict(titles),
    )
