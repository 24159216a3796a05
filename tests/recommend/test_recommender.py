import json
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from fairsid import InputError, Recommender
from fairsid.data.counts.activity import Neighbours
from fairsid.errors import FairsidError
from fairsid.recommend.messages import Request
from fairsid.store.snapshot import Snapshot

USER = "U0007"


def ids(answer):
    return [item.item_id for item in answer.items]


def test_a_user_s_history_is_their_whole_log_and_a_given_history_follows_it(recommender, shop):
    log = shop["events"].to_pandas()
    history = log[log.user_id == USER].item_id.tolist()
    assert recommender.history(USER) == history
    both = recommender.recommend(USER, history=["P0001", "gone"], now="2026-01-05")
    times = log[log.user_id == USER].timestamp
    events = [{"item_id": i, "timestamp": t} for i, t in zip(history, times, strict=True)]
    newest_first = sorted(events, key=lambda event: event["timestamp"], reverse=True)
    assert both.items == recommender.recommend(history=[*newest_first, "P0001"], now=both.now).items
    assert both.now == 1767571200
    assert (both.fallback, both.unknown_items) == (None, ["gone"])
    assert not set(ids(both)) & {*history, "P0001"}


def test_probability_depends_on_neither_filters_nor_k(recommender):
    wanted = recommender.recommend(USER, k=200).items[::40]
    allowed = recommender.recommend(USER, allow=[item.item_id for item in wanted], k=50).items
    assert [item.item_id for item in allowed] == [item.item_id for item in wanted]
    expected = [item.probability for item in wanted]
    assert [item.probability for item in allowed] == pytest.approx(expected, rel=1e-4)
    assert 1 > expected[0] > expected[-1] > 0


def test_filters_combine(recommender):
    seen, (first, second, *_) = recommender.history(USER)[0], ids(recommender.recommend(USER))
    filters = {"allow": [first, second, seen], "exclude": [first]}
    assert ids(recommender.recommend(USER, **filters)) == [second]
    assert set(ids(recommender.recommend(USER, exclude_seen=False, **filters))) == {second, seen}
    assert ids(recommender.recommend(USER, allow=[])) == []


def test_an_unknown_user_gets_what_is_in_demand_and_is_told_so(recommender, shop):
    answer = recommender.recommend("nobody", k=3)
    log = shop["events"].to_pandas()
    weights = 0.5 ** ((len(log) - log.timestamp.rank(method="max")) / 250)
    assert set(ids(answer)) <= set(weights.groupby(log.item_id).sum().nlargest(20).index)
    assert answer.fallback == "unknown_user"
    assert recommender.recommend(history=["gone"]).fallback == "unknown_items"
    assert recommender.recommend().fallback == "no_history"


def test_a_request_gets_the_same_list_in_a_batch_as_alone(recommender):
    requests = [Request(user_id=USER, k=3), Request(), Request(history=["P0002"], k=99)]
    alone = [recommender.recommend_many([request])[0] for request in requests]
    assert list(map(ids, recommender.recommend_many(requests))) == list(map(ids, alone))


@pytest.mark.parametrize(
    "fields",
    [
        {"k": 0},
        {"history": "P0001"},
        {"exlude": []},
        {"now": "yesterday"},
        {"now": 1767571200000},
        {"now": True},
        {"history": [{"timestamp": 1}]},
        {"history": [{"item_id": "P0001", "timestamp": float("nan")}]},
        {"user": {"country": []}},
    ],
)
def test_a_bad_request_names_its_field(recommender, fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        recommender.recommend(USER, **fields)


def test_a_newer_snapshot_may_reorder_and_add_items(recommender):
    old, best = recommender.snapshot, ids(recommender.recommend(USER))[0]
    rows = np.append(old.item_ids.index(best).as_py(), np.arange(len(old.items))[::-1])
    item_ids = pa.array(["twin", *old.item_ids.take(rows[1:]).to_pylist()])
    histories = replace(old.histories, values=len(old.items) - old.histories.values)
    activity = replace(
        old.activity,
        columns={name: column[rows] for name, column in old.activity.columns.items()},
        neighbours=dict.fromkeys(old.activity.neighbours, Neighbours.none(len(rows))),
        timeline=old.activity.timeline[rows],
    )
    snapshot = Snapshot(
        old.items.take(rows).set_column(0, "item_id", item_ids),
        replace(old.vectors, values=old.vectors.values[rows]),
        activity,
        old.user_ids,
        histories,
    )
    newer = Recommender(recommender.bundle, snapshot)
    assert newer.history(USER) == recommender.history(USER)
    codes = newer.scorer.model.items.codes
    assert torch.equal(codes[1:], recommender.bundle.model.items.codes.flip(0))
    assert torch.equal(codes[0, :-1], codes[item_ids.index(best).as_py(), :-1])
    # With no neighbours, only a search that reaches every item is sure to meet the twin.
    assert {"twin", best} <= set(ids(newer.recommend(USER, k=1000))[:50])

    foreign = replace(
        snapshot, vectors=replace(old.vectors, values=torch.ones(len(rows), 3), space="x")
    )
    assert ids(Recommender(recommender.bundle, foreign).recommend(USER, allow=["twin"])) == ["twin"]


def test_a_saved_recommender_gives_the_same_lists_and_holds_no_pickle(recommender, tmp_path):
    recommender.save(tmp_path)
    assert Recommender.load(tmp_path).recommend(USER).items == recommender.recommend(USER).items
    suffixes = {path.suffix for path in tmp_path.glob("registry/*/*/*")}
    assert suffixes == {".json", ".parquet", ".safetensors"}
    with pytest.raises(InputError, match="already holds a model"):
        recommender.save(tmp_path)
    with pytest.raises(InputError, match='no model "7"'):
        Recommender.load(tmp_path, 7)


def test_a_corrupt_or_newer_bundle_is_refused_by_name(recommender, tmp_path):
    recommender.save(tmp_path)
    bundle = tmp_path / "registry" / "versions" / "1"
    with (bundle / "model.safetensors").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(FairsidError, match=r"model\.safetensors is corrupt"):
        Recommender.load(tmp_path)
    (bundle / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(FairsidError, match="has format 99"):
        Recommender.load(tmp_path)


def test_a_time_past_the_snapshot_is_held_within_what_training_saw(recommender):
    end, horizon = recommender.snapshot.newest_time / 1000, recommender.scorer.ranker.shape.horizon

    def after(horizons):
        return [
            its.score for its in recommender.recommend(USER, now=end + horizons * horizon).items
        ]

    assert after(0) != after(1.1) == after(9)
    assert after(11) == after(1000) == pytest.approx(after(0.2))
    assert recommender.recommend(USER).now == pytest.approx(time.time(), abs=5)
