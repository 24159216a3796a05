from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import fairsid
from fairsid.audit.baselines import baseline_lists
from fairsid.audit.metrics import ndcg
from fairsid.data.events import Part
from fairsid.data.histories import NO_TIME
from fairsid.data.sample import generate_shop
from fairsid.ranking.lists import rank
from fairsid.ranking.replay import Trace, replay


def assert_same_model(first, second):
    for part in (
        lambda b: b.model.state_dict(),
        lambda b: b.model.items.tensors(),
        lambda b: b.weights.ranker.state_dict(),
        lambda b: b.calibrator.layers.state_dict(),
    ):
        torch.testing.assert_close(part(first.bundle), part(second.bundle), rtol=0, atol=0)
    assert first.bundle.facts.policy == second.bundle.facts.policy


def against_baselines(recommender, dataset):
    """The model's test NDCG over the best baseline's."""
    requests, scorer = dataset.requests(Part.TEST), recommender.scorer
    rivals = baseline_lists(scorer, dataset, Trace.of(dataset, requests))
    ours = ndcg(replay(scorer, dataset, requests, 10)[0], requests.targets).mean()
    return ours / max(ndcg(lists, requests.targets).mean() for lists in rivals.values())


def test_the_model_learns_the_shop_s_affinitys(recommender, dataset):
    assert against_baselines(recommender, dataset) > 1.1


def test_a_large_catalogue_s_searches_find_nearly_all_of_the_exact_top_ten(recommender):
    exact, queries = recommender.scorer, recommender.snapshot.queries(0)[:200]
    narrow = exact.under(exact.policy.model_copy(update={"beam_width": 12, "exact_up_to": 0}))
    found, wanted = (rank(its, queries, 10).items for its in (narrow, exact))
    assert (found[:, :, None] == wanted[:, None]).any(1).mean() > 0.95


def test_the_seed_alone_decides_the_model_whatever_the_order_of_rows_or_the_test_events(
    recommender, shop, items_with_vectors, dataset, quick
):
    events = shop["events"].to_pandas()
    tested = slice(-dataset.facts.events["test"], None)
    events.loc[events.index[tested], "item_id"] = events.item_id.to_numpy()[tested][::-1]
    newest_first = events.sort_values("timestamp", ascending=False, kind="stable")
    by_user = newest_first.sort_values("user_id", kind="stable")
    assert_same_model(
        fairsid.fit(by_user, items_with_vectors.sort_by("title"), settings=quick), recommender
    )
    other = fairsid.fit(events, items_with_vectors, settings=quick | {"seed": 1})
    assert not torch.equal(other.bundle.model.dense.weight, recommender.bundle.model.dense.weight)


def test_where_people_buy_again_the_model_keeps_up_with_buy_again(split, quick):
    random, rows = np.random.default_rng(0), []
    for user in range(150):
        staples = random.choice(300, 8, replace=False)
        for day in random.choice(200, 7, replace=False):
            basket = [*random.choice(staples, 3, replace=False), random.integers(300)]
            rows += [(f"u{user}", f"i{item}", 1_700_000_000 + 86_400 * day) for item in basket]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    recommender = fairsid.fit(events, settings=quick)
    assert not recommender.scorer.policy.exclude_seen
    assert against_baselines(recommender, split(events)) > 0.95


@pytest.mark.parametrize(
    "settings", [{"model": {"generated_levels": 3}}, {"split.method": "users"}]
)
def test_a_few_hundred_events_with_no_times_or_catalogue_give_full_lists(shop, quick, settings):
    events = shop["events"].to_pandas().query("user_id < 'U0050'")[["user_id", "item_id"]]
    answer = fairsid.fit(events, settings=quick | settings).recommend("U0001")
    assert len({item.item_id for item in answer.items}) == 10
    assert all(0 < item.probability < 1 for item in answer.items)


def test_with_no_windows_a_model_is_served_as_it_was_trained_with_no_clock(recommender):
    ranker = deepcopy(recommender.scorer.ranker)
    ranker.shape = ranker.shape.model_copy(update={"horizon": 0})
    scorer, snapshot = replace(recommender.scorer, ranker=ranker), recommender.snapshot
    timed, untimed = (
        rank(scorer, snapshot.queries(now)[:20], 10).scores
        for now in (snapshot.newest_time, NO_TIME)
    )
    assert np.array_equal(timed, untimed)


def test_items_that_only_test_events_name_change_nothing_that_is_fitted(split, shop, quick):
    events = shop["events"].to_pandas().query("user_id < 'U0200'").reset_index(drop=True)
    renamed, tested = events.copy(), events.index[-split(events).facts.events["test"] :]
    renamed.loc[tested, "item_id"] = [f"unheard-of-{row}" for row in tested]
    first, second = (fairsid.fit(log, settings=quick) for log in (events, renamed))
    assert_same_model(first, second)
    assert second.recommend("U0001", allow=[renamed.item_id.iloc[-1]], exclude_seen=False).items


def test_a_thin_log_is_served_no_worse_than_by_the_best_simple_rule(
    split, items_with_vectors, quick
):
    events = generate_shop(280, seed=2)["events"][:3000]
    recommender = fairsid.fit(events, items_with_vectors, settings=quick)
    assert against_baselines(recommender, split(events, items_with_vectors)) > 1
