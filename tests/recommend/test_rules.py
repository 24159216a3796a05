"""Lists under every mix of filters and rules, against brute force over the whole catalogue."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairsid import InputError, Recommender
from fairsid.data.sample import BRANDS, DEPARTMENTS
from fairsid.ranking.pages.rules import ALIKE, APART, REPEAT_COST
from fairsid.recommend.messages import ListRequest
from fairsid.store.amendments import Amendments

NOW, ALL = "2026-01-01", [f"P{number:04d}" for number in range(960)]
HIDDEN = ALL[::37]
WHO = st.sampled_from(
    [
        {},
        {"user_id": "U0007"},
        {"history": ALL[:600:7]},
        {"basket": ["P0003", "P0500"]},
        {"user_id": "U0011", "basket": ["P0042"]},
    ]
)
ITEM_IDS = st.lists(st.sampled_from(ALL), max_size=30)
WHERE = st.fixed_dictionaries(
    {},
    optional={
        "brand": st.lists(st.sampled_from(BRANDS), min_size=1, max_size=3),
        "department": st.lists(st.sampled_from([*DEPARTMENTS]), min_size=1, max_size=5),
        "price": st.fixed_dictionaries({"min": st.integers(0, 40), "max": st.integers(45, 99)}),
    },
)
BOOST = st.fixed_dictionaries({"where": WHERE, "factor": st.sampled_from([0.01, 0.5, 1.5, 300])})
SEEN = [{}, {"exclude_seen": True}, {"exclude_seen": False}, {"only_seen": True}]
FIELDS = st.builds(
    lambda fields, seen: fields | seen,
    st.fixed_dictionaries(
        {"k": st.integers(1, 70)},
        optional={
            "offset": st.integers(0, 70),
            "exclude": ITEM_IDS,
            "where": WHERE,
            "max_seen": st.integers(0, 4),
            "max_per": st.dictionaries(
                st.sampled_from(["brand", "department", "price", "tags"]), st.integers(1, 25)
            ),
            "variety": st.sampled_from([0.3, 1]),
            "boost": st.lists(BOOST, max_size=3),
            "value": st.just("price"),
            "explain": st.just(True),
        },
    ),
    st.sampled_from(SEEN),
)


def ids(answer):
    return [item.item_id for item in answer.items]


@pytest.fixture(scope="module")
def served(recommender):
    """With hidden items, and a column whose cells are lists."""
    items = recommender.snapshot.items
    tags = [[f"t{n % 11}", f"t{n % 7}"][: n % 3] or None for n in range(len(items))]
    items = items.append_column("tags", pa.array([its and "|".join(its) for its in tags]))
    snapshot = replace(recommender.snapshot, items=items.append_column("tags[]", pa.array(tags)))
    return Recommender(recommender.bundle, snapshot, amendments=Amendments(hidden=pa.array(HIDDEN)))


class Oracle:
    """It knows each item's score with no rule and no offset, from the whole catalogue reranked."""

    def __init__(self, served):
        self.served, self.lists = served, {}
        self.items = {item["item_id"]: item for item in served.snapshot.items.to_pylist()}
        self.vectors = dict(zip(self.items, served.scorer.state.vectors.numpy(), strict=True))
        self.offsets = dict(zip(self.items, served.scorer.offsets.tolist(), strict=True))
        self.knee = served.scorer.policy.balance.knee
        assert any(self.offsets.values())

    def meets(self, item_id, where):
        cells = ((self.items[item_id][column], wanted) for column, wanted in where.items())
        return all(
            cell is not None and wanted["min"] <= cell <= wanted["max"]
            if isinstance(wanted, dict)
            else cell in wanted
            for cell, wanted in cells
        )

    def scores(self, who, fields):
        """Of the eligible items."""
        if (key := json.dumps(who)) not in self.lists:
            answer = self.served.rerank(ALL, **who, now=NOW)
            left_out = {*HIDDEN, *who.get("basket", ())}
            self.lists[key] = [item for item in answer.items if item.item_id not in left_out]
            assert len(self.lists[key]) == len(set(ALL) - left_out)
        seen, scores = self.seen(who), {}
        hides = fields.get("exclude_seen", not (fields.get("only_seen") or fields.get("max_seen")))
        barred = {*fields.get("exclude", ()), *(seen if hides else ())}
        chosen = set(fields.get("allow", ALL)) & (seen if fields.get("only_seen") else set(ALL))
        unbalanced = {"only_seen", "value", "items", "basket"} & {*fields, *who}
        balanced = seen and not unbalanced
        for item in self.lists[key]:
            if (id_ := item.item_id) in chosen - barred and self.meets(
                id_, fields.get("where", {})
            ):
                value = self.items[id_]["price"] or np.exp(-40)
                chance = item.probability * value if "value" in fields else np.exp(item.score)
                for boost in fields.get("boost", ()):
                    chance *= boost["factor"] if self.meets(id_, boost["where"]) else 1
                if balanced:  # Below the knee, an offset shrinks with the probability.
                    chance += self.offsets[id_] * min(1, chance / self.knee)
                scores[id_] = np.log(chance)
        return scores

    def seen(self, who):
        return {*who.get("history", ()), *self.served.history(who.get("user_id", "nobody"))}

    def follow(self, listed, scores, who, fields):
        """Yields each item, with the scores of all that could have stood in its place."""
        scores, counts, seen = dict(scores), Counter(), self.seen(who)
        caps = fields.get("max_per", {}) | {"seen": fields.get("max_seen", len(ALL))}

        def groups_of(id_):
            cells = self.items[id_] | {"seen": id_ in seen or None}
            values = {name: cells.get(f"{name}[]") or [cells[name]] for name in caps}
            return {(name, its) for name in caps for its in values[name] if its is not None}

        groups = {id_: groups_of(id_) for id_ in scores}
        for id_ in [*listed, None]:
            full = {
                (name, its)
                for name, its in [*counts, ("seen", True)]
                if counts[name, its] >= caps[name]
            }
            scores = {other: score for other, score in scores.items() if not groups[other] & full}
            yield id_, scores
            if id_:
                del scores[id_]
                counts.update(groups[id_])
            if id_ and scores and "variety" in fields:
                cosines = np.array([self.vectors[other] for other in scores]) @ self.vectors[id_]
                costs = np.interp(cosines, [APART, ALIKE], [0, REPEAT_COST * fields["variety"]])
                scores = dict(zip(scores, [*scores.values()] - costs, strict=True))


@pytest.fixture(scope="module")
def oracle(served):
    return Oracle(served)


@given(WHO, FIELDS, st.sampled_from([ALL[:90], ALL[::5], ALL[:600:7], []]))
@settings(max_examples=100)
def test_among_allowed_items_each_place_goes_to_the_best_that_the_rules_admit(
    served, oracle, who, fields, allow
):
    fields |= {"allow": allow, "now": NOW}
    end = fields.get("offset", 0) + fields["k"]
    whole = served.recommend(**who, **fields | {"k": end, "offset": 0})
    steps = oracle.follow(ids(whole), oracle.scores(who, fields), who, fields)
    for item, (id_, scores) in zip(whole.items, steps, strict=False):
        assert (item.score, scores[id_]) == pytest.approx([max(scores.values())] * 2, abs=1e-3)
    assert len(whole.items) == end or not next(steps)[1]
    assert ids(served.recommend(**who, **fields)) == ids(whole)[fields.get("offset", 0) :]


@given(WHO, FIELDS)
def test_pages_of_a_search_never_overlap_break_no_rule_and_end_only_when_nothing_is_left(
    served, oracle, who, fields
):
    k, fields = max(25, fields["k"]), fields | {"now": NOW}
    pages = [served.recommend(**who, **fields | {"k": k, "offset": n * k}) for n in range(3)]
    listed = [id_ for page in pages for id_ in ids(page)]
    scores = oracle.scores(who, fields)
    *steps, (_, left) = (
        (id_, set(open_))
        for id_, open_ in oracle.follow(listed, scores, who, without(fields, "variety"))
    )
    assert all(id_ in open_ for id_, open_ in steps)
    assert len(listed) == 3 * k or not left
    for page in pages:
        found = [item.score for item in page.items]
        assert found == sorted(found, reverse=True)
        if "variety" not in fields:
            assert found == pytest.approx([scores[id_] for id_ in ids(page)], abs=1e-3)


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


@given(
    WHO, FIELDS, st.lists(st.sampled_from([*ALL[:600:7], *HIDDEN[:3], "gone", "lost"]), max_size=60)
)
def test_reranked_items_all_come_back_the_eligible_first_and_the_unknown_last(
    served, oracle, who, fields, items
):
    fields = {"exclude_seen": False} | without(fields, "k", "offset") | {"items": items, "now": NOW}
    answer, distinct = served.rerank(**who, **fields), list(dict.fromkeys(items))
    unranked = [id_ for id_ in distinct if id_ in HIDDEN] + [
        id_ for id_ in distinct if id_ not in ALL
    ]
    assert sorted(ids(answer)) == sorted(distinct)
    assert [item.item_id for item in answer.items if item.score is None] == unranked
    assert ids(answer)[len(distinct) - len(unranked) :] == unranked
    for id_, scores in oracle.follow(
        ids(answer), oracle.scores(who, fields | {"allow": items}), who, fields
    ):
        if not scores:
            break
        assert scores[id_] == pytest.approx(max(scores.values()), abs=1e-3)


@given(FIELDS, st.sampled_from([{}, {"basket": ["P0003"]}]))
@settings(max_examples=12)
def test_a_file_s_lists_and_a_batch_s_are_those_of_lone_requests(served, fields, cart):
    fields, (users, histories, rejections) = fields | cart | {"now": NOW}, served.snapshot.users
    tables = served.list_tables(users[:4], histories[:4], rejections, ListRequest(**fields))
    table = pa.concat_tables(tables).to_pandas()
    requests = [fields | {"user_id": user} for user in users[:4].to_pylist()]
    for request, batched in zip(requests, served.recommend_many([*requests, {}]), strict=False):
        alone, rows = served.recommend(**request), table[table.user_id == request["user_id"]]
        expected = pytest.approx([item.score for item in alone.items], abs=1e-3)
        assert rows.score.tolist() == expected
        assert [item.score for item in batched.items] == expected
        assert rows["rank"].tolist() == [fields.get("offset", 0) + n + 1 for n in range(len(rows))]
        if len(rows) and "explain" in fields:
            because = alone.items[0].because
            assert (rows.reason.iloc[0], json.loads(rows.because_of.iloc[0])) == tuple(
                dict(because).values()
            )


@pytest.mark.parametrize("who", [{}, {"user_id": "U0007"}, {"basket": ["P0003"]}])
def test_a_boost_reaches_items_that_no_source_would_offer(served, who):
    last = ids(served.recommend(**who, k=1000, now=NOW))[-3:]
    boost = [{"where": {"item_id": last}, "factor": 1000}] * 3
    items = served.recommend(**who, k=3, boost=boost, explain=True, now=NOW).items
    assert {(item.item_id, item.because.reason) for item in items} == {
        (id_, "boosted") for id_ in last
    }


def test_a_cap_that_the_usual_candidates_cannot_fill_is_filled_from_deeper_down(served, oracle):
    listed = ids(
        served.recommend(k=50, max_per={"price": 1}, where={"price": {"min": 0, "max": 50}})
    )
    assert len({oracle.items[id_]["price"] for id_ in listed}) == 50


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"offset": 1001}, "offset.*1000"),
        ({"variety": 1.1}, "variety.*1"),
        ({"max_seen": -1}, "max_seen"),
        ({"basket": ALL * 2}, "basket.*1000"),
        ({"only_seen": True, "exclude_seen": True}, "only_seen and exclude_seen"),
        ({"max_per": dict.fromkeys("abcde", 1)}, "max_per.*4"),
        ({"max_per": {"brand": 0}}, r"max_per\.brand"),
        ({"max_per": {"colour": 1}}, r"max_per\.colour.*It has .*brand"),
        ({"boost": [{"where": {}, "factor": 2}] * 17}, "boost.*16"),
        ({"boost": [{"where": dict.fromkeys("abc", 1), "factor": 2}] * 11}, "boost.*32 columns"),
        ({"boost": [{"where": {}, "factor": 0}]}, r"boost\.0\.factor"),
        ({"boost": [{"where": {"price": "low"}, "factor": 2}]}, r"boost\.0\.where\.price.*numbers"),
        ({"value": "brand"}, "value.*does not hold numbers"),
        ({"row": "home"}, 'row.*no "home"'),
        ({"given": ["k"]}, "given: Extra"),
        ({"items": ALL * 2}, "items.*1000"),
    ],
)
def test_a_field_past_its_limit_is_refused_by_name(served, fields, message):
    with pytest.raises(InputError, match=message):
        (served.rerank if "items" in fields else served.recommend)(**fields)
