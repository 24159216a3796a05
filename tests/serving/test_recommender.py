import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

from fairsid import InputError, Recommender
from fairsid.data.activity import Activity, Neighbours
from fairsid.errors import FairsidError
from fairsid.ragged import Ragged
from fairsid.serving.messages import Request
from fairsid.serving.snapshot import Snapshot

USER = "U0007"


def ids(answer):
    return [item.item_id for item in answer.items]


def test_a_user_s_history_is_their_whole_log_and_a_given_history_follows_it(recommender, shop):
    log = shop["events"].to_pandas()
    history = log[log.user_id == USER].item_id.tolist()
    assert recommender.history(USER) == history
    both = recommender.recommend(USER, history=["P0001", "gone"])
    assert both.items == recommender.recommend(history=[*history, "P0001"]).items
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


def test_an_unknown_user_gets_recent_best_sellers_and_is_told_so(recommender, shop):
    answer = recommender.recommend("nobody", k=3)
    log = shop["events"].to_pandas()
    weights = 0.5 ** ((len(log) - log.timestamp.rank(method="max")) / 250)
    assert ids(answer) == weights.groupby(log.item_id).sum().nlargest(3).index.tolist()
    assert answer.fallback == "unknown_user"
    assert recommender.recommend(history=["gone"]).fallback == "unknown_items"
    assert recommender.recommend().fallback == "no_history"


def test_a_request_gets_the_same_list_in_a_batch_as_alone(recommender):
    requests = [Request(user_id=USER, k=3), Request(), Request(history=["P0002"], k=99)]
    alone = [recommender.recommend_many([request])[0] for request in requests]
    assert list(map(ids, recommender.recommend_many(requests))) == list(map(ids, alone))


@pytest.mark.parametrize("fields", [{"k": 0}, {"history": "P0001"}, {"exlude": []}])
def test_a_bad_request_names_its_field(recommender, fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        recommender.recommend(USER, **fields)


def test_a_newer_snapshot_may_reorder_and_add_items(recommender):
    old, best = recommender.snapshot, ids(recommender.recommend(USER))[0]
    rows = np.append(old.item_ids.index(best).as_py(), np.arange(len(old.items))[::-1])
    item_ids = pa.array(["twin", *old.item_ids.take(rows[1:]).to_pylist()])
    histories = Ragged.from_lengths(
        len(old.items) - old.histories.pairs()[1], old.histories.lengths
    )
    snapshot = Snapshot(
        old.items.take(rows).set_column(0, "item_id", item_ids),
        replace(old.vectors, values=old.vectors.values[rows]),
        Activity(
            old.activity.counts[rows],
            old.activity.recent_counts[rows],
            (Neighbours(rows[:0], np.float32([]), 0 * rows),),
        ),
        old.user_ids,
        histories,
    )
    newer = Recommender(recommender.bundle, snapshot)
    assert newer.history(USER) == recommender.history(USER)
    codes = newer.scorer.model.items.codes
    assert torch.equal(codes[1:], recommender.bundle.model.items.codes.flip(0))
    assert torch.equal(codes[0, :-1], codes[item_ids.index(best).as_py(), :-1])
    assert {"twin", best} <= set(ids(newer.recommend(USER, k=50)))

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
