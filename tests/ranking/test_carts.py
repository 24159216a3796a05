from dataclasses import replace
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from fairsid import Recommender
from fairsid.data.histories import Histories
from fairsid.ragged import Ragged
from fairsid.ranking.carts import regression
from fairsid.ranking.carts.baskets import HALF_LIFE, SESSION_GAP, Baskets, count_baskets
from fairsid.ranking.carts.evidence import CART_SIZE
from fairsid.ranking.carts.learning import fit_model
from fairsid.ranking.carts.lookalikes import WAYS, Lookalikes
from fairsid.store.amendments import Amendments
from fairsid.store.snapshot import Snapshot
from fairsid.tokenizer.vectors import ItemVectors

DAY = 86_400


def ids(answer):
    return [item.item_id for item in answer.items]


@given(st.lists(st.tuples(*(st.integers(0, n) for n in (3, 12, 5))), min_size=1, max_size=60))
def test_counts_are_those_of_a_loop_over_sessions(events_of, rows):
    user, steps, item = np.array(sorted(rows)).T
    events = replace(events_of(user, 100 * item), time=steps * SESSION_GAP * 2 // 3)
    sessions = []
    for n in range(len(user)):
        if not n or user[n] != user[n - 1] or steps[n] > steps[n - 1] + 1:
            sessions.append(((steps > steps[n]).mean(), set()))
        sessions[-1][1].add(100 * item[n])
    baskets = Baskets.of(events, True).items
    assert [set(baskets.row(n)) for n in range(len(baskets))] == [its for _, its in sessions]
    expected = np.zeros((501, 501))
    for age, items in sessions:
        for pair in permutations(items, 2):
            expected[pair] += 0.5 ** (age / HALF_LIFE) / len(items) ** 0.5
    found, pairs = np.zeros((501, 501)), count_baskets(events, 501, True).pairs
    found[np.arange(501).repeat(pairs.lengths), pairs.items] = pairs.weights
    assert np.allclose(found / (found.sum() or 1), expected / (expected.sum() or 1), atol=1e-6)


def test_the_regressions_agree_with_scikit_learn_and_recover_a_softmax():
    random, truth = np.random.default_rng(0), np.array([1, -0.5, 0])
    features = random.normal(2, 1, (20_000, 3))
    labels, counts = (
        features @ truth > random.logistic(2, size=20_000),
        random.poisson(np.exp(features @ truth - 1)),
    )
    for fit, observed, peer in (
        (regression.logistic, labels, LogisticRegression(alpha=1e-6)),
        (regression.poisson, counts, PoissonRegressor(alpha=0)),
    ):
        peer.fit(features, observed)
        assert fit(features, observed) == pytest.approx(
            np.append(peer.coef_, peer.intercept_), abs=0.02
        )
    utilities = (features @ truth + random.gumbel(size=20_000)).reshape(-1, 5)
    chosen = (utilities == utilities.max(1, keepdims=True)).ravel()
    found = regression.softmax(features, np.arange(0, 20_000, 5), 1.0 * chosen)
    assert found == pytest.approx(truth, abs=0.07)


@pytest.fixture(scope="module")
def paired(recommender, split, items_with_vectors):
    """On a generated log in which item n goes with item n + 500, in seven baskets of ten."""
    random, rows = np.random.default_rng(0), []
    for basket in range(1500):
        first = random.integers(30)
        second = first + 500 if random.random() < 0.7 else random.integers(100, 400)
        rows += [
            (f"U{basket % 300}", f"P{n:04d}", 20_000 * DAY + 9000 * basket) for n in (first, second)
        ]
    log = pa.table(list(zip(*rows, strict=True)), ["user_id", "item_id", "timestamp"])
    dataset = split(log, items_with_vectors)
    return Recommender(
        recommender.bundle, Snapshot.of(dataset, ItemVectors.given(dataset.items["vector"]))
    )


def test_a_cart_gets_what_shares_its_baskets_at_the_true_odds_and_not_what_is_like_it(paired):
    answers = [paired.recommend(basket=[f"P{n:04d}"], explain=True) for n in range(30)]
    for n, answer in enumerate(answers):
        best, item_id = answer.items[0], f"P{n:04d}"
        assert (best.item_id, answer.fallback) == (f"P{n + 500:04d}", None)
        assert dict(best.because) == {"reason": "goes_with_basket", "item_ids": [item_id]}
        assert item_id not in ids(answer)
    assert "P0500" not in ids(paired.similar("P0000", k=3))
    # Of baskets cut to one item, half hold the first, and the others mostly foretell it for sure.
    assert 0.6 < np.mean([answer.items[0].probability for answer in answers]) < 0.95
    assert set(ids(paired.recommend(basket=["P0001", "P0002"], k=2))) == {"P0501", "P0502"}


def test_carts_are_saved_and_take_an_item_that_was_added_since(paired, tmp_path):
    paired.save(tmp_path)
    request = {"basket": ["P0001"], "user_id": "U7", "exclude_seen": False}
    assert (
        Recommender.load(tmp_path).recommend(**request).items == paired.recommend(**request).items
    )
    vectors = paired.snapshot.vectors
    twin = replace(vectors, values=vectors.values[paired.catalogue.rows(["P0001"])])
    added = pa.table({"item_id": ["new"], "title": ["New"], "text": ["New"]})
    amended = paired.amended(Amendments(added=added, vectors=twin))
    assert len(ids(amended.recommend(basket=["new"]))) == 10
    assert ids(amended.recommend(basket=["P0001"], allow=["new"])) == ["new"]


def test_carts_are_completed_from_a_snapshot_with_no_users_too(paired):
    nobody = paired.snapshot.without_users(lambda ids: np.ones(len(ids), bool))
    for history in ([], ["P0700"]):
        answer = Recommender(paired.bundle, nobody).recommend(basket=["P0001"], history=history)
        assert ids(answer)[0] == "P0501"


def test_a_hidden_layer_learns_what_no_linear_term_can():
    table = np.random.default_rng(0).normal(size=(4000, 3)).astype("f")
    products = (table[:, 0] * table[:, 1]).reshape(-1, 10)
    gains, carts = (products == products.max(1, keepdims=True)).ravel(), np.arange(400).repeat(10)
    models = (
        fit_model(["a", "b", CART_SIZE], table, carts, 1.0 * gains, deep) for deep in (False, True)
    )
    picks = (its.logits((table - its.mean) / its.scale).reshape(-1, 10).argmax(1) for its in models)
    linear, deep = ((its == products.argmax(1)).mean() for its in picks)
    assert linear < 0.5 < 0.8 < deep


def test_lookalikes_are_weighed_by_bayes_rule():
    lists = [[0, 1, 2], [0, 3], [1, 4, 4], [5]]
    histories = Histories.bare(Ragged.from_lists(lists))  # All at one time, so none has faded.
    counts = np.array([np.bincount(its, minlength=6) for its in lists])
    shares, expected = (counts.sum(0) + 0.5) / (counts.sum() + 3), []
    for prior, power in WAYS.values():
        smoothed = (counts + prior * shares) / (counts.sum(1, keepdims=True) + prior)
        odds = (smoothed / shares)[:, [0, 1]].prod(1) ** power
        expected.append(odds[:3] @ counts[:3] / 2 / odds.sum())  # The last has none of the cart.
    found = Lookalikes(histories, 6).chances(np.array([0, 1]), np.arange(6))
    assert found == pytest.approx(np.array(expected), rel=1e-5)


def test_with_no_baskets_to_learn_from_a_cart_is_the_history_s_end(recommender, split, shop):
    lone = split(shop["events"].to_pandas().drop_duplicates(["user_id", "timestamp"]))
    assert Snapshot.of(lone, ItemVectors(torch.zeros(len(lone.items), 2), "")).carts is None
    served = Recommender(recommender.bundle, recommender.snapshot.with_carts(None))
    cart, fields = ["P0001", "P0002"], {"now": "2026-01-01", "exclude_seen": False}
    users = ["U0007", None, "U0008"]
    answers = served.recommend_many([{"user_id": user, "basket": cart, **fields} for user in users])
    for user, answer in zip(users, answers, strict=True):
        assert ids(answer) == ids(served.recommend(user, history=cart, exclude=cart, **fields))
    unknown = recommender.recommend(basket=["gone"])
    assert (unknown.fallback, unknown.unknown_items) == ("unknown_items", ["gone"])
