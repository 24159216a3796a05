import numpy as np
import pandas as pd
import pyarrow as pa

import fairsid


def test_with_many_items_that_never_sell_the_served_model_does_as_its_audit_said(quick):
    """Generated: items live for days, and the catalogue lists far more than ever sell."""
    random, size = np.random.default_rng(0), 14_000
    clock = np.arange(size) * 60
    item = (clock / 3000 - random.exponential(15, size)).astype(int) + 200
    log = pd.DataFrame({"user_id": random.integers(1200, size=size), "item_id": item})
    log = log.astype(str).assign(timestamp=1_700_000_000 + clock)
    log = log.drop_duplicates(["user_id", "item_id"])
    past, future = log[:-600], log[-600:].drop_duplicates("user_id")
    catalogue = pa.table({"item_id": [str(n) for n in range(3000)]})
    served = fairsid.fit(past, catalogue, settings=quick | {"retrain.last_pass_epochs": 1})

    lists = [[its.item_id for its in served.recommend(user).items] for user in future.user_id]
    gains = [
        1 / np.log2(found.index(wanted) + 2) if wanted in found else 0
        for found, wanted in zip(lists, future.item_id, strict=True)
    ]
    low, high = served.bundle.audit["ndcg_interval"]
    margin = 1.96 * np.std(gains) / len(gains) ** 0.5
    assert low > 0.03
    assert low - margin < np.mean(gains) < high + margin
    assert np.isin(lists, past.item_id).mean() > 0.9
