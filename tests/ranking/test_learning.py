"""What the ranker makes of event types, users' attributes and items that never sell."""

import pandas as pd
import pytest

from fairsid import InputError, Recommender
from fairsid.data.event_types import choose_objective
from fairsid.flow.create import create_workspace
from fairsid.operations.forget import forget
from fairsid.store.snapshot import Snapshot
from fairsid.workspace.workspace import Workspace


def ids(answer):
    return [item.item_id for item in answer.items]


def test_the_item_in_the_cart_comes_first_and_bare_ids_still_give_a_personal_list(merchant):
    now = merchant.snapshot.newest_time / 1000
    for carted in range(3):
        history = [
            {"item_id": f"i{70 + n}", "timestamp": now - 3600 * (30 - 10 * n), "event": "view"}
            for n in range(3)
        ]
        history[carted]["event"] = "add_to_cart"
        assert ids(merchant.recommend(history=history, now=now))[0] == f"i{70 + carted}"
    assert set(ids(merchant.recommend(history=["i70", "i71", "i72"], k=3))) == {"i70", "i71", "i72"}


def test_a_type_that_the_log_does_not_count_is_left_out_and_named(merchant):
    answer = merchant.recommend(history=["i70", {"item_id": "i5", "event": "returned"}])
    assert answer.unknown_events == ["returned"]
    assert answer.items == merchant.recommend(history=["i70"]).items


def test_an_unknown_user_gets_what_users_with_the_same_attributes_choose(
    merchant, market, tmp_path
):
    merchant.save(tmp_path)
    loaded = Recommender.load(tmp_path)
    for mask, country in enumerate(["france", "Japan", "PERU"]):
        answer = loaded.recommend("nobody", user={"country": country, "mood": "good"})
        assert {int(item[1:]) // 60 for item in ids(answer)} == {mask}
        assert (answer.fallback, answer.unknown_attributes) == ("unknown_user", ["mood"])
    # The users file describes this one, who has no event.
    described = {"Country": market["users"].Country.iloc[-1]}
    assert loaded.recommend("u499").items == loaded.recommend(user=described).items
    assert loaded.recommend(user={"Country": "Atlantis"}).items == loaded.recommend().items


def test_a_forgotten_user_s_attributes_leave_the_snapshot_and_every_copy(market, flow, tmp_path):
    for name, table in market.items():
        table.to_parquet(tmp_path / f"{name}.parquet")
    folder = tmp_path / "shop"
    create_workspace(folder, {f"data.{name}": str(tmp_path / f"{name}.parquet") for name in market})

    def described():
        [copy] = folder.glob("data/imported/users-*/*")
        stored = Snapshot.load(Workspace.open(folder).store.snapshot()).segments.user_ids
        assert set(stored.to_pylist()) == set(pd.read_parquet(copy).user_id)
        return set(stored.to_pylist())

    flow(folder, "refresh")
    everyone = described()
    assert forget(Workspace.open(folder), ["u1", "u499"]).not_in_snapshot == []
    assert everyone - described() == {"u1", "u499"}
    flow(folder, "refresh")
    assert everyone - described() == {"u1", "u499"}


def test_the_objective_is_the_strongest_type_with_enough_events():
    counts = {"view": 10**6, "viewcart": 10**5, "addtocart": 4000, "purchase": 2000, "like": 9000}
    assert choose_objective(counts, []) == ["addtocart", "purchase"]
    assert choose_objective(counts | {"purchase": 5000}, []) == ["purchase"]
    assert choose_objective({"view": 10**6, "purchase": 10}, []) == []
    assert choose_objective(counts, ["Add To Cart"]) == ["addtocart"]
    with pytest.raises(InputError, match=r'"buy", which the log lacks.* purchase'):
        choose_objective(counts, ["buy"])
