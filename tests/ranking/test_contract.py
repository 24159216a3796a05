"""What every source and every group of features must do. A new one is tested by being listed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fairsid.data.events import Part
from fairsid.data.histories import NO_TIME, Histories, Queries
from fairsid.ragged import Ragged
from fairsid.ranking import lists
from fairsid.ranking.appeal import Appeal
from fairsid.ranking.features import GROUPS, feature_table, features_of
from fairsid.ranking.features.pairs import Pairs
from fairsid.ranking.keyed import Groups, best_of_each_row, keys_of, pairs_of
from fairsid.ranking.policy import BY_ID
from fairsid.ranking.profiles import Profiles
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.ranking.restrictions import ItemMask, Restrictions
from fairsid.ranking.sources import SOURCES
from fairsid.ranking.sources.search import Search
from fairsid.recommend.messages import Request
from fairsid.recommend.users import Users

ITEMS = 200


@pytest.fixture(scope="module")
def state(merchant):
    return replace(merchant.scorer.state, appeal=Appeal(torch.ones(8, 1), torch.ones(ITEMS, 1)))


@pytest.fixture(scope="module")
def queries(ledger):
    requests = ledger.all_requests(Part.TEST).sample(12)
    ends = np.where(np.arange(12) % 5, requests.histories.ends, requests.histories.starts)
    return ledger.queries(replace(requests, histories=replace(requests.histories, ends=ends)))


def untimed(*histories):
    bare, size = Histories.bare(Ragged.from_lists(histories)), len(histories)
    return Queries(bare, np.full(size, NO_TIME), np.zeros((size, 0), np.int32))


def every_pair(state, queries, items=np.arange(ITEMS)):  # noqa: B008
    keys = keys_of(np.arange(len(queries))[:, None], items).ravel()
    return Pairs(Profiles(state, queries), keys)


@pytest.mark.parametrize("exact_up_to", [0, ITEMS])
@pytest.mark.parametrize("name", SOURCES)
def test_a_source_gives_admitted_items_whatever_else_is_in_the_batch(
    merchant, state, queries, name, exact_up_to
):
    policy = merchant.scorer.policy.model_copy(update={"exact_up_to": exact_up_to})
    mask, excluded = (
        ItemMask(np.arange(ITEMS) % 4 > 0),
        Ragged.from_lists([range(n, 200, 9) for n in range(12)]),
    )

    def found(rows):
        search = Search(Profiles(state, queries[rows]), excluded[rows], mask, policy)
        return pairs_of(SOURCES[name](search, 7))

    rows, items = found(np.arange(12))
    assert 0 < np.bincount(rows).max() <= 7
    assert mask.allowed[items].all()
    for row in range(12):
        own = items[rows == row]
        assert sorted(own) == sorted(set(found(np.array([row]))[1]) - set(excluded.row(row)))
        if name != BY_ID:  # It stands alone, so it gives both kinds.
            assert (np.isin(own, queries.histories.row(row)) == (name == "repeat")).all()


@pytest.mark.parametrize("name", GROUPS)
def test_a_feature_depends_on_no_other_candidate_or_request(state, queries, name):
    together, few = features_of(every_pair(state, queries), [name]), np.array([3, 77, 190])
    assert any(np.nanstd(column) > 0 for column in together.values())
    for row in range(len(queries)):
        alone = features_of(every_pair(state, queries[row : row + 1], few), [name])
        assert alone.keys() == together.keys()
        for feature, column in together.items():
            assert not np.isinf(column).any()
            np.testing.assert_allclose(
                alone[feature], column[row * ITEMS + few], atol=1e-4, err_msg=feature
            )


def test_a_request_to_the_service_gets_the_features_that_training_computes(merchant, ledger):
    requests, snapshot = ledger.requests(Part.TEST).sample(5), merchant.snapshot
    names = [
        name for name in merchant.scorer.ranker.shape.features if not name.startswith("quantity")
    ]
    histories, asked = requests.histories, []
    for row, user in enumerate(ledger.user_ids.take(requests.user).to_pylist()):
        events = [
            {
                "item_id": snapshot.item_ids[histories.values[at]].as_py(),
                "timestamp": histories.times[at] / 1000,
                "event": snapshot.event_types[histories.types[at]].upper(),
            }
            for at in range(histories.starts[row], histories.ends[row])
        ]
        country = snapshot.segments.attributes[0].values[
            snapshot.segments.of_users(pa.array([user]))[0, 0]
        ]
        asked.append(Request(history=events, user={"country": country.upper()}))
    served = Users(snapshot, merchant.catalogue.index).queries(asked, requests.time.tolist())
    tables = (
        feature_table(every_pair(merchant.scorer.state, its), names)
        for its in (served, ledger.queries(requests))
    )
    np.testing.assert_array_equal(*tables)


def test_counted_features_match_their_formulas(merchant, market):
    log, catalogue = market["events"], market["items"].set_index("item_id")
    mine, snapshot = log[log.user_id == "u3"], merchant.snapshot
    now = snapshot.newest_time + 3_600_000
    queries = Users(snapshot, merchant.catalogue.index).queries([Request(user_id="u3")], [now])
    columns = features_of(
        every_pair(merchant.scorer.state, queries),
        ["repeat", "timing", "types", "demand", "category", "price", "quantity"],
    )
    found = pd.DataFrame(columns, snapshot.item_ids.to_pylist()).loc[catalogue.index]

    def check(name, expected, missing=0):
        expected = expected.reindex(catalogue.index).fillna(missing)
        np.testing.assert_allclose(found[name], expected, atol=1e-4, err_msg=name)

    last = mine.groupby("item_id").last()
    check("repeat.count", np.log(mine.item_id.value_counts()))
    check("timing.since", np.log((now / 1000 - last.timestamp) / 3600 + 0.1), np.nan)
    check("quantity.last", np.log(last.quantity), np.nan)
    check(
        "types.addtocart.count", np.log1p(mine[mine.event == "Add to cart"].item_id.value_counts())
    )
    weights = 0.5 ** ((len(log) - log.timestamp.rank(method="max")) / 250)
    check("demand.recent_events", np.log1p(weights.groupby(log.item_id).sum()))
    by_user = log.groupby(["item_id", "user_id"]).size()
    check(
        "demand.returners",
        (by_user > 1).groupby("item_id").sum() / (by_user.groupby("item_id").size() + 3),
    )
    check(
        "category.aisle.events",
        np.log1p(catalogue.aisle.map(catalogue.aisle[mine.item_id].value_counts())),
    )
    usual = np.average(
        np.log(catalogue.price[mine.item_id]), weights=0.92 ** np.arange(len(mine))[::-1]
    )
    check("price.over_usual", np.log(catalogue.price) - usual)


def test_shared_words_are_a_cosine_of_inverse_document_frequencies(merchant, market):
    titles = market["items"].set_index("item_id").title[merchant.snapshot.item_ids.to_pylist()]
    words, sold = titles.str.get_dummies(" ").to_numpy(), merchant.snapshot.activity.counts > 0
    vectors = words * np.log((sold.sum() + 1) / (words[sold].sum(0) + 1))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    pairs = every_pair(merchant.scorer.state, untimed([5, 9]))
    expected = np.log1p(50 * vectors @ (0.6 * vectors[5] + vectors[9]) / 1.6)
    assert feature_table(pairs, ["words.fast"])[0] == pytest.approx(expected, abs=1e-4)


def test_the_mean_of_several_rankers_is_one_network_and_widening_it_changes_nothing():
    members = [Ranker(RankerShape(features=list("abc"), widths=[5, 4])) for _ in range(3)]
    for parameter in (parameter for its in members for parameter in its.parameters()):
        parameter.data.normal_()
    features, has_history = torch.randn(20, 4), torch.arange(20) % 2 == 0
    expected = sum(its(features[:, :3], has_history) for its in members) / 3
    whole = Ranker.mean_of(members)
    assert torch.allclose(whole(features[:, :3], has_history), expected, atol=1e-4)
    wider = whole.reshaped(list("abcd"), 3, 2)(features, has_history)
    assert torch.allclose(wider[:, :1], expected, atol=1e-4)


@given(
    st.lists(st.integers(0, ITEMS - 1), max_size=300),
    st.booleans(),
    st.integers(1, 220),
    st.lists(st.integers(0, ITEMS - 1), max_size=150),
    st.sampled_from([0, ITEMS]),
    st.none() | st.sets(st.integers(0, ITEMS - 1)),
    st.sampled_from([0, 2000]),
)
def test_a_list_is_as_long_as_the_eligible_items_allow(
    merchant, listed, allows, k, history, exact_up_to, stocked, most_ranked
):
    changes = {"beam_width": 1, "exact_up_to": exact_up_to, "sources": {"generated": 1}}
    scorer = merchant.scorer.under(merchant.scorer.policy.model_copy(update=changes))
    mask = None if stocked is None else ItemMask(np.isin(range(ITEMS), [*stocked]))
    restrictions = Restrictions(Ragged.from_lists([[], listed]), np.array([False, allows]), mask)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "MAX_RANKED", most_ranked)
        ranked = lists.rank(scorer, untimed([3, 4], history), k, restrictions)
    found = [item for item in ranked.items[1] if item >= 0]
    eligible = set(listed) if allows else set(range(ITEMS)) - set(listed)
    eligible = eligible if stocked is None else eligible & stocked
    assert len(set(found)) == len(found) == min(k, len(eligible))
    assert set(found) <= eligible


@given(
    st.lists(st.tuples(st.integers(0, 255), st.floats(width=32, allow_nan=False))),
    st.integers(1, 4),
)
def test_keyed_values_are_grouped_and_ordered_as_plain_python_would(entries, count):
    entries.sort(key=lambda entry: entry[0])
    rows, scores = (
        np.array([its[0] for its in entries], int),
        np.array([its[1] for its in entries]) + 0.0,
    )
    expected = [
        index
        for row in sorted(set(rows))
        for index in sorted(np.flatnonzero(rows == row), key=lambda n: -scores[n])[:count]
    ]
    assert best_of_each_row(rows, scores, count)[0].tolist() == expected
    groups = Groups.of(keys := keys_of(rows, 2**30 - 1 - rows))
    assert groups.keys[groups.labels].tolist() == keys.tolist()
    assert groups.lasts.tolist() == [np.flatnonzero(keys == key)[-1] for key in groups.keys]


def test_bare_ids_after_a_stored_history_are_visits_of_their_own_at_a_plausible_time(merchant):
    scorer, users = merchant.scorer, Users(merchant.snapshot, merchant.catalogue.index)
    history, years_later = (
        merchant.snapshot.item_ids[:3].to_pylist(),
        merchant.snapshot.newest_time + 10**12,
    )
    requests = [Request(user_id="u3", history=history), Request(user_id="u3")]
    profiles = scorer.profiles(users.queries(requests, [years_later] * 2))
    assert profiles.baskets_back[profiles.rows == 0][-4:].tolist() == [3, 2, 1, 0]
    assert profiles.now[0] == profiles.now[1] == profiles.last_visit[0]
    assert np.isfinite(profiles.mean_where_known(profiles.histories.quantities)).all()
