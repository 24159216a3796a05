"""What a worker makes of posted events."""

import numpy as np
import pytest

from fairsid.data.posted import Posted
from fairsid.hardware import CPU
from fairsid.live.erased import Erased, hashed
from fairsid.live.stores import open_store
from fairsid.live.tail import Tail
from fairsid.serving import follower as following
from fairsid.store.store import Store

USER = "U0007"


@pytest.fixture
def live(recommender, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "MAX_COUNTING_PAUSE", 0)
    recommender.save(tmp_path)
    tail = Tail(open_store(str(tmp_path / "events")))
    follower = following.Follower(Store(tmp_path), "champion", CPU, tail=tail)

    def post(*events):
        end = recommender.snapshot.newest_time
        tail.store.append([Posted(0, u, i, end + 1000 * s, e, None, None) for u, i, s, e in events])
        tail.catch_up()

    return follower, post


def ids(answer):
    return [item.item_id for item in answer.items]


@pytest.mark.parametrize("visitor", [{"user_id": USER}, {"session_id": "a visitor"}])
def test_a_posted_event_acts_as_the_same_entry_of_history_would(live, recommender, visitor):
    (follower, post), [user] = live, visitor.values()
    now = recommender.snapshot.newest_time / 1000 + 90
    first, second, third = ids(recommender.recommend(**visitor, now=now))[:3]
    events = [(second, 60, "view"), (first, 30, ""), (third, 70, "dislike"), ("absent", 80, "")]
    post(*((user, *event) for event in events))
    history = [{"item_id": i, "timestamp": now - 90 + s, "event": e or None} for i, s, e in events]
    expected = recommender.recommend(**visitor, history=history, now=now)
    assert follower.recommender.recommend(**visitor, now=now).items == expected.items
    assert third not in ids(expected)


def test_an_event_that_the_snapshot_holds_counts_once(live, recommender):
    (follower, post), snapshot = live, recommender.snapshot
    last = snapshot.histories.ends[snapshot.user_ids.index(USER).as_py()] - 1
    seconds = int(snapshot.histories.times[last] - snapshot.newest_time) // 1000
    post((USER, recommender.history(USER)[-1], seconds, ""))
    follower.poll()
    assert follower.recommender.history(USER) == recommender.history(USER)
    assert (follower.recommender.snapshot.activity.counts == snapshot.activity.counts).all()


def test_a_rush_reaches_other_users_lists_and_leaves_with_an_erasure(live, recommender):
    (follower, post), counts = live, recommender.snapshot.activity.counts
    rare = np.flatnonzero(counts)[counts[counts > 0].argsort()[:2]]
    first, second = recommender.snapshot.item_ids.take(rare).to_pylist()
    request = {"history": [first], "now": recommender.snapshot.newest_time / 1000}
    before = ids(follower.recommender.recommend(**request))
    crowd = [f"visitor {n}" for n in range(600)]
    post(*((user, item, n, "") for user in crowd for n, item in enumerate((first, second), 1)))
    follower.poll()
    assert ids(follower.recommender.recommend(**request)) != before
    _, neighbours, weights = follower.recommender.snapshot.activity.neighbours["next"].of(rare[:1])
    assert neighbours[weights.argmax()] == rare[1]
    assert (follower.recommender.snapshot.activity.counts - counts)[rare].tolist() == [600, 600]
    follower.tail.store.erase(Erased("key", frozenset(hashed("key", user) for user in crowd)))
    follower.tail.catch_up()
    follower.poll()
    assert (ids(follower.recommender.recommend(**request)), follower.problems) == (before, {})


def test_an_event_long_after_an_old_export_does_not_age_every_item(live, recommender):
    follower, post = live
    post((USER, "P0001", 200 * 86400, ""))
    follower.poll()
    assert follower.recommender.snapshot.newest_time == recommender.snapshot.newest_time
    assert follower.recommender.history(USER)[-1] == "P0001"
