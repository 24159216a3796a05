from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from fairsid import Recommender
from fairsid.audit.baselines import baseline_lists, rule_scorer
from fairsid.data.events import Part
from fairsid.ranking.replay import Trace


@pytest.fixture(scope="module")
def requests(dataset):
    return dataset.requests(Part.TEST).within(*dataset.refreshes[-2:]).sample(20)


@pytest.fixture(scope="module")
def activity(dataset):
    return dataset.activity_before(dataset.refreshes[-2])


def test_best_sellers_are_the_most_chosen_items_that_the_user_lacks(recommender, dataset, requests):
    lists, events = (
        baseline_lists(recommender.scorer, dataset, Trace.of(dataset, requests)),
        dataset.events,
    )
    counts = np.bincount(events.item[events.time < dataset.refreshes[-2]])
    for row, found in enumerate(lists["best sellers"]):
        seen = requests.histories.row(row)
        assert counts[found].tolist() == sorted(np.delete(counts, seen))[::-1][:10]
        assert not any(set(seen) & set(other[row]) for other in lists.values())


def test_the_rules_candidates_hold_the_whole_catalogue_s_best(
    recommender, dataset, requests, activity
):
    lists, size = (
        baseline_lists(recommender.scorer, dataset, Trace.of(dataset, requests)),
        len(dataset.items),
    )
    scorer = recommender.scorer.as_of(activity)
    profiles = scorer.profiles(dataset.queries(requests))
    together = 0
    for name, weights in {"next": profiles.fast, "shared": profiles.slow}.items():
        table = activity.neighbours[name]
        matrix = sparse.csr_array(
            (table.weights, table.items, np.append(0, table.ends)), (size, size)
        )
        own = sparse.csr_array(
            (weights / profiles.total(weights)[profiles.rows], (profiles.rows, profiles.items)),
            (20, size),
        )
        together += (own @ matrix).toarray()
    demand = scorer.state.demand / scorer.state.demand[scorer.state.best_sellers[0]]
    scores = {
        "bought together and in demand": (together + 1e-4) * np.sqrt(demand),
        "text neighbours": profiles.text @ scorer.state.vectors.numpy().T,
    }
    for name, table in scores.items():
        table[requests.histories.pairs()] = -np.inf
        found = np.take_along_axis(table, lists[name], 1)
        np.testing.assert_allclose(found, -np.sort(-table)[:, :10], rtol=0.01)


def test_with_repeats_allowed_own_items_come_first_and_lately_the_last_of_them(
    recommender, dataset, requests
):
    policy = recommender.scorer.policy.model_copy(update={"exclude_seen": False})
    lists = baseline_lists(recommender.scorer.under(policy), dataset, Trace.of(dataset, requests))
    for row in range(len(requests)):
        history = requests.histories.row(row)
        assert np.isin(lists["buy again"][row, : len(set(history))], history).all()
        assert history[-1] in lists["buy again, lately"][row, :3]


@pytest.mark.parametrize(
    ("rule", "reason"), {"rule.again": "chosen_before", "rule.text": "similar"}.items()
)
def test_a_served_rule_gives_itself_as_the_reason(recommender, rule, reason):
    bundle, scorer = recommender.bundle, rule_scorer(recommender.scorer, [rule])
    facts = bundle.facts.model_copy(update={"policy": scorer.policy})
    bundle = replace(bundle, weights=replace(bundle.weights, ranker=scorer.ranker), facts=facts)
    served = Recommender(bundle, recommender.snapshot)
    items = served.recommend("U0007", k=3, explain=True, exclude_seen=reason == "similar").items
    assert {item.because.reason for item in items} == {reason}
