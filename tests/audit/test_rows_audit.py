from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from fairsid import Recommender
from fairsid.audit.rows import audit_rows, cosine_over_baskets
from fairsid.ragged import Ragged


def test_the_rival_of_a_cart_sums_cosines():
    random = np.random.default_rng(0)
    held, carts = random.random((200, 30)) < 0.2, [[0], [1, 2, 3]]
    baskets = Ragged.from_lists([np.flatnonzero(row) for row in held])
    for cart, found in zip(
        carts, cosine_over_baskets(baskets, Ragged.from_lists(carts), np.ones(30)), strict=True
    ):
        scores = cosine_similarity(held.T)[cart].sum(0)
        assert scores[found] == pytest.approx(np.sort(np.delete(scores, cart))[::-1][:10])


def test_rows_are_measured_with_nothing_that_the_snapshot_knows_of_the_test(recommender, dataset):
    rows, snapshot = audit_rows(recommender, dataset), recommender.snapshot
    emptied = replace(
        snapshot,
        activity=snapshot.activity.without(np.arange(len(snapshot.items)) > 9),
        histories=snapshot.histories.last(0),
    ).with_carts(None)
    assert audit_rows(Recommender(recommender.bundle, emptied), dataset) == rows
    assert {"New to you", "A product page", "The audience of any item"} <= {its.row for its in rows}
    assert all(its.low <= its.ours - its.theirs <= its.high for its in rows)
    _, alike = (its for its in rows if its.row.startswith("Variety"))
    assert alike.high < 0
