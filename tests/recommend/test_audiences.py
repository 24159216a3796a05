from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from fairsid import InputError, Recommender
from fairsid.store.amendments import Amendments
from fairsid.store.snapshot import Snapshot
from fairsid.tokenizer.vectors import ItemVectors

DAY = 86_400


def test_a_new_item_s_audience_is_those_who_like_such_items_and_still_come(
    recommender, split, items_with_vectors
):
    """A generated log, in which each user keeps to one product and a third leave half-way."""
    items, random, rows = items_with_vectors.to_pandas(), np.random.default_rng(0), []
    kinds = [items.item_id[items.title.str.endswith(kind)].tolist() for kind in ("tent", "whisk")]
    for user in range(120):
        days = np.flatnonzero(random.random(100 if user % 3 == 0 else 200) < 0.1)
        rows += [
            (str(user), random.choice(kinds[user % 2][1:]), (20_000 + day) * DAY) for day in days
        ]
    dataset = split(
        pa.table(list(zip(*rows, strict=True)), ["user_id", "item_id", "timestamp"]),
        items_with_vectors,
    )
    served = Recommender(
        recommender.bundle, Snapshot.of(dataset, ItemVectors.given(dataset.items["vector"]))
    )
    for number, kind in enumerate(kinds):
        table = served.audience(kind[0], 120).to_pandas().astype({"user_id": int})
        first = table.user_id[:30]
        assert ((first % 2 == number) & (first % 3 > 0)).all()
    visits = table.groupby(table.user_id % 3 > 0).expected_visits.mean()
    # Those who stay come every tenth day, and the last 12% of the events took about 30 days.
    assert (visits[False], visits[True]) == pytest.approx((0, 3), abs=0.7)


def test_an_audience_leaves_out_buyers_and_those_who_dislike_it(recommender, shop):
    log = shop["events"].to_pandas()
    item, users = log.item_id.mode()[0], set(log.user_id)
    buyers, critic = (
        set(log.user_id[log.item_id == item]),
        min(users - set(log.user_id[log.item_id == item])),
    )
    table = pa.table({"user_id": [critic], "item_id": [item], "barred": [True]})
    served = Recommender(recommender.bundle, replace(recommender.snapshot, rejections=table))
    for hides, expected in ((None, users - buyers), (False, users)):
        found = served.audience(item, 9999, exclude_seen=hides)["user_id"].to_pylist()
        assert sorted(found) == sorted(expected - {critic})
    hidden = served.amended(Amendments(hidden=pa.array([item])))
    for words, message in [(["gone"], "no item"), ([item], "hidden"), (["P0001", 0], "n: ")]:
        with pytest.raises(InputError, match=message):
            hidden.audience(*words)
