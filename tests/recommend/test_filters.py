from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairsid import InputError, Recommender
from fairsid.data.sample import BRANDS, DEPARTMENTS
from fairsid.id_index import IdIndex, as_read
from fairsid.recommend.messages import Request
from fairsid.store.amendments import Amendments

ITEM_IDS = st.lists(st.integers(0, 970).map("P{:04d}".format), max_size=200)
WHERE = st.fixed_dictionaries(
    {},
    optional={
        "brand": st.sampled_from(BRANDS),
        "department": st.lists(st.sampled_from([*DEPARTMENTS, "None such"]), max_size=4),
        "price": st.fixed_dictionaries({"min": st.integers(0, 60), "max": st.floats(20, 99)}),
    },
)


def ids(answer):
    return [item.item_id for item in answer.items]


@pytest.fixture(scope="module", params=["exact", "beam"])
def searching(request, recommender):
    facts = recommender.bundle.facts
    changes = {"exact_up_to": 0, "beam_width": 12} if request.param == "beam" else {}
    facts = facts.model_copy(update={"policy": facts.policy.model_copy(update=changes)})
    return Recommender(replace(recommender.bundle, facts=facts), recommender.snapshot)


@given(
    st.sampled_from(["U0007", "nobody"]),
    st.integers(1, 120),
    ITEM_IDS,
    ITEM_IDS,
    st.none() | ITEM_IDS,
    WHERE,
)
def test_a_list_is_as_long_as_it_can_be_and_holds_only_eligible_items(
    searching, items_with_vectors, user, k, hidden, exclude, allow, where
):
    recommender = searching.amended(Amendments(hidden=pa.array(hidden, pa.string())))
    items = items_with_vectors.to_pandas()
    for column, wanted in where.items():
        if column == "price":
            items = items[items.price.between(wanted["min"], wanted["max"])]
        else:
            items = items[items[column].isin([wanted] if column == "brand" else wanted)]
    eligible = set(items.item_id) - {*hidden, *exclude}
    eligible = eligible if allow is None else eligible.intersection(allow)
    filters = {"k": k, "exclude": exclude, "allow": allow, "where": where}
    for found, wanted in (
        (ids(recommender.recommend(user, **filters)), eligible - {*recommender.history(user)}),
        (ids(recommender.similar("P0001", **filters)), eligible - {"P0001"}),
    ):
        assert len(set(found)) == len(found) == min(k, len(wanted))
        assert set(found) <= wanted


def test_a_filter_that_leaves_a_dozen_items_gives_the_best_ten_of_them(
    searching, recommender, items_with_vectors
):
    dozen = set(items_with_vectors.to_pandas().query("price == 7.5 or item_id < 'P0002'").item_id)
    assert len(dozen) == 12
    everything = recommender.recommend("U0007", k=1000, exclude_seen=False).items
    expected = [item for item in everything if item.item_id in dozen][:10]
    found = searching.recommend("U0007", where={"item_id": [*dozen]}, exclude_seen=False)
    assert ids(found) == [item.item_id for item in expected]
    chances = [item.probability for item in expected]
    assert [item.probability for item in found.items] == pytest.approx(chances, rel=1e-3)


def test_requests_with_different_filters_do_not_affect_each_other(searching):
    conditions = [None, {"BRAND": "Eskel"}, {"price": {"max": "9"}}, {"BRAND": "Eskel"}]
    requests = [Request(user_id=f"U000{n}", where=where) for n, where in enumerate(conditions)]
    alone = [ids(searching.recommend_many([request])[0]) for request in requests]
    assert list(map(ids, searching.recommend_many(requests))) == alone


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"colour": "red"}, r"where\.colour.*It has .*brand"),
        ({"price": "cheap"}, r"where\.price.*numbers"),
        ({"brand": {"min": 3}}, r"where\.brand.*holds text"),
        ({"price": {}}, r"where\.price"),
    ],
)
def test_a_condition_that_cannot_apply_names_its_column(recommender, where, message):
    with pytest.raises(InputError, match=message):
        recommender.recommend(where=where)


def test_similar_items_share_the_item_s_words(recommender):
    words = set(recommender.title("P0001").split())
    answer = recommender.similar("P0001", k=5, titles=True)
    assert all(len(words & set(item.title.split())) >= len(words) - 2 for item in answer.items)
    unknown = recommender.similar("gone")
    assert (unknown.fallback, ids(unknown)) == ("unknown_items", ids(recommender.recommend()))


def test_a_very_long_history_is_read_from_its_recent_end(recommender):
    recent = [f"P{number:04d}" for number in range(8)]
    long = recommender.recommend(history=["P0900"] * 90_000 + recent)
    assert ids(long) == ids(recommender.recommend(history=["P0900"] * 992 + recent))


@given(st.lists(st.text(max_size=3), unique=True), st.lists(st.text(max_size=3), max_size=99))
def test_ids_are_found_as_a_dictionary_would_find_them(known, asked):
    rows, asked = {text: row for row, text in enumerate(known)}, asked + known[:3]
    assert IdIndex(pa.array(known, pa.string())).rows(asked) == [
        rows.get(a, rows.get(as_read(a), -1)) for a in asked
    ]
