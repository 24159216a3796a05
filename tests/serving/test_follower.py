import re
import shutil

import numpy as np
import pyarrow as pa
import pytest

from fairsid import Recommender
from fairsid.errors import FairsidError
from fairsid.hardware import CPU
from fairsid.serving.follower import Follower
from fairsid.store.amendments import Amendments
from fairsid.store.location import Location
from fairsid.store.manifest import is_sound
from fairsid.store.store import Store


@pytest.fixture
def store(recommender, tmp_path):
    recommender.save(tmp_path)
    store = Store(tmp_path)
    shutil.copytree(store.bundle(1), store.bundle(2))
    return store


def best(follower):
    return follower.recommender.recommend("U0007").items[0].item_id


def test_it_follows_the_champion_unless_it_is_pinned(store):
    followers = [Follower(store, model, CPU) for model in ("champion", "1")]
    store.set_champion(2)
    for follower in followers:
        follower.poll()
    assert [follower.recommender.version for follower in followers] == [2, 1]


def test_a_corrupt_champion_is_named_and_holds_up_no_recall(store):
    follower = Follower(store, "champion", CPU)
    recalled = best(follower)
    (store.bundle(2) / "model.safetensors").write_bytes(b"")
    store.set_champion(2)
    store.set_current("amendment", Amendments(hidden=pa.array([recalled])).save)
    for _ in range(2):
        follower.poll()
        assert "model.safetensors is corrupt" in follower.problems["model"]
    assert (follower.recommender.version, best(follower) != recalled) == (1, True)
    store.set_champion(1)
    follower.poll()
    assert not follower.problems


def test_a_replica_follows_what_is_published(store, recommender, tmp_path):
    location = Location(str(tmp_path / "shared folder"))
    follower = Follower(store, "champion", CPU, location)
    follower.poll()
    assert "holds no snapshot" in follower.problems["snapshot"]
    (mine := tmp_path / "shared folder" / "snapshots" / "mine").mkdir(parents=True)
    for users in (3, 2, 1):
        fewer = recommender.snapshot.without_users(lambda ids, n=users: np.arange(len(ids)) >= n)
        fewer.save(tmp_path / str(users))
        location.publish("snapshot", tmp_path / str(users), keep_previous=users > 1)
        follower.poll()
        assert (len(follower.recommender.snapshot.user_ids), follower.problems) == (users, {})
    assert len(set(mine.parent.iterdir()) - {mine}) == 1
    assert mine.exists()


def test_writing_over_the_store_s_files_changes_no_loaded_model(store):
    loaded = Follower(store, "champion", CPU).recommender, Recommender.load(store.root)
    before = [its.recommend("U0007", now=0).items for its in loaded]
    for path in store.folder.rglob("*.safetensors"):
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
    assert [its.recommend("U0007", now=0).items for its in loaded] == before
    with pytest.raises(FairsidError, match=re.escape(str(store.bundle(1)))):
        Recommender.load(store.root)


def test_publishing_again_mends_a_file_that_was_cut_short(store, tmp_path):
    location = Location(str(tmp_path / "shared"))
    location.publish("snapshot", store.snapshot())
    (there := tmp_path / "shared" / "snapshots" / store.snapshot().name).joinpath(
        "users.parquet"
    ).write_text("")
    location.publish("snapshot", store.snapshot())
    assert is_sound(there)
