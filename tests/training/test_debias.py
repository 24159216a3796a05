from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairsid import InputError
from fairsid.audit.evaluate import HeldOut
from fairsid.audit.metrics import gap, group_unfairness, ndcg
from fairsid.data.events import Part
from fairsid.ranking.lists import rank
from fairsid.ranking.policy import Balance
from fairsid.ranking.replay import Replay, Trace
from fairsid.ranking.restrictions import Restrictions
from fairsid.training.debias import DebiasSettings, within_budget


@pytest.fixture(scope="module")
def scored(recommender, dataset):
    plain = recommender.scorer.under(recommender.scorer.policy.at(0))
    return Replay(plain, dataset, Trace.of(dataset, dataset.requests(Part.TEST)), 10, 60)


@pytest.fixture(scope="module")
def window(scored, dataset):
    return HeldOut(dataset, Trace.of(dataset, scored.requests))


def lists_under(scored, **settings):
    return scored.lists(10, within_budget(scored, DebiasSettings(**settings))).items


def accuracy(scored, lists):
    return ndcg(lists, scored.requests.targets).mean()


def test_bands_hold_equal_shares_of_the_last_tenth_s_events(recommender, shop):
    log = shop["events"].to_pandas().sort_values("timestamp")
    demand = log.item_id.tail(len(log) // 10).value_counts()
    bands = pd.Series(recommender.snapshot.activity.bands, recommender.snapshot.item_ids.tolist())
    by_band = demand.groupby(bands)
    assert (by_band.sum() / demand.sum()).tolist()[:5] == pytest.approx([0.2] * 5, abs=0.02)
    assert (by_band.min().to_numpy()[:4] >= by_band.max().to_numpy()[1:5]).all()
    assert (bands.drop(demand.index) == 5).mean() > 0.98


@pytest.mark.parametrize(
    "settings", [{"budget": 0.04}, {"budget": 0.3}, {"budget": 0.3, "frequencies": "recent"}]
)
def test_the_gap_narrows_within_the_budget(scored, window, settings):
    before, after = scored.lists(10).items, lists_under(scored, **settings)
    assert accuracy(scored, after) >= (1 - settings["budget"]) * accuracy(scored, before)
    gaps = [gap(window.exposure.surplus(lists).mean(0)) for lists in (before, after)]
    assert gaps[1] < (0.2 if settings == {"budget": 0.3} else 0.9) * gaps[0]


def test_no_budget_or_a_handful_of_requests_changes_nothing(scored, recommender, dataset):
    assert (lists_under(scored, budget=0) == scored.lists(10).items).all()
    few = Replay(scored.scorer, dataset, Trace.of(dataset, scored.requests.sample(20)), 10)
    assert within_budget(few, DebiasSettings(budget=0.5)).balance is None


def test_the_floor_lifts_items_with_no_demand_above_what_they_are_chosen(scored, window):
    chosen = window.exposure.chosen.mean(0)[-1]
    shown = window.exposure.shown(lists_under(scored, budget=1, floor=0.5)).mean(0)[-1]
    assert chosen + 0.05 < shown == pytest.approx(0.5, abs=0.02)


def test_by_popularity_the_papers_measure_falls(scored):
    fifths, histories = scored.periods[-1][1].state.groups("popularity"), scored.requests.histories
    lists = scored.lists(10).items, lists_under(scored, budget=0.3, groups="popularity")
    before, after = (np.ptp(group_unfairness(its, histories, fifths)) for its in lists)
    assert after < 0.4 * before


def test_a_column_s_values_are_shown_as_they_are_chosen(scored, dataset):
    state = scored.scorer.state
    # The sellers of best sellers, whom bands alone do not even out.
    sellers = np.array(["Big", "Small", None])[np.minimum(state.groups("popularity"), 2)]
    items = state.vocabulary.items.append_column("Seller", [sellers.tolist()])
    scorer = replace(
        scored.scorer, state=replace(state, vocabulary=replace(state.vocabulary, items=items))
    )
    sold = Replay(scorer, dataset, Trace.of(dataset, scored.requests), 10, 100)
    big = sellers == "Big"
    wanted = big[scored.requests.targets.pairs()[1]].mean()
    before, after = sold.lists(10).items, lists_under(sold, budget=0.5, column="seller")
    assert abs(big[after].mean() - wanted) < min(0.03, abs(big[before].mean() - wanted) / 3)
    with pytest.raises(InputError, match='no column "maker"'):
        lists_under(sold, column="maker")


def test_an_offset_is_added_to_the_probability_and_shrinks_below_the_knee(recommender):
    offsets, knee, scorer = np.array([0, 1, 2, 3, 4, 5]) / 500, 0.004, recommender.scorer
    balance = Balance(groups="demand", offsets=offsets.tolist(), knee=knee)
    scorer = scorer.under(scorer.policy.model_copy(update={"balance": balance}))
    queries, size = recommender.snapshot.queries(0)[:3], len(recommender.snapshot.items)
    items, scores, logits, _ = rank(
        scorer, queries, size, Restrictions.of_seen(queries.histories, False)
    )
    chances = 1 / (1 + np.exp(-logits[..., 0].astype(float)))
    assert chances.min() < knee < chances.max()
    added = offsets[recommender.snapshot.activity.bands[items]] * np.minimum(1, chances / knee)
    np.testing.assert_allclose(np.exp(scores), chances + added, rtol=1e-4)
    assert (np.diff(scores) <= 0).all()


@pytest.mark.parametrize("part", [Part.FIT, Part.TEST])
def test_each_of_a_window_s_snapshots_answers_one_later_visit_of_a_user(dataset, part):
    trace, starts = (
        Trace.spread(dataset, dataset.requests(part), 10**6),
        dataset.facts.window_starts,
    )
    asked = pd.DataFrame({"user": trace.requests.user, "snapshot": trace.snapshots})
    assert (asked.snapshot.nunique(), asked.duplicated().any()) == (5, False)
    assert (trace.snapshots <= trace.requests.time).all()
    assert trace.snapshots.min() >= starts[-1 if part == Part.TEST else -2]
    assert set(asked.user) == set(dataset.requests(part).user)
