from dataclasses import replace

import pytest

from fairsid import Recommender
from fairsid.ranking.ranker import Ranker, RankerShape

USERS = [f"U00{number:02d}" for number in range(12)]


def led_by(recommender, feature):
    """With a ranker that heeds this feature, and a little all the others, and no balancing."""
    bundle, trained = recommender.bundle, recommender.bundle.weights.ranker
    ranker = Ranker(RankerShape(**trained.shape.model_dump() | {"widths": []})).requires_grad_(
        False
    )
    for name in ("low", "high", "mean", "scale"):
        getattr(ranker, name).copy_(getattr(trained, name))
    ranker.linear += 1e-3
    ranker.linear[trained.shape.features.index(feature)] = 1
    ranker.bias -= 12
    return Recommender(
        replace(bundle, weights=replace(bundle.weights, ranker=ranker)), recommender.snapshot
    )


@pytest.mark.parametrize(
    ("feature", "reason"),
    [
        ("cooccurrence.near", "chosen_together"),
        ("text.last", "similar"),
        ("category.brand.fast", "same_category"),
        ("generator.dense", "taste"),
        ("demand.recent", "popular"),
    ],
)
def test_the_reason_is_what_drives_the_ranker_and_its_items_bear_it_out(
    recommender, shop, feature, reason
):
    served, log = led_by(recommender, feature), shop["events"].to_pandas()
    everything = served.snapshot.item_ids.to_pylist()
    buyers = log.groupby("item_id").user_id.agg(set)
    for user in USERS[:4]:
        [item] = served.rerank(everything, user, k=1, explain=True, exclude_seen=True).items
        behind, words = item.because.item_ids, served.title(item.item_id).split()
        assert item.because.reason == reason
        assert set(behind) <= set(served.history(user))
        assert bool(behind) == (reason != "popular")
        for other in behind:
            if reason == "chosen_together":
                assert buyers[other] & buyers[item.item_id]
            elif reason == "similar":
                assert set(words) & set(served.title(other).split())
        if reason == "popular":
            assert len(buyers[item.item_id]) > buyers.map(len).median()


def test_asking_for_reasons_changes_no_list_and_a_newcomer_s_name_no_item(recommender):
    for user in [*USERS, None]:
        plain, explained = (
            recommender.recommend(user, now=0, explain=flag, exclude_seen=False).items
            for flag in (False, True)
        )
        assert [item.model_copy(update={"because": None}) for item in explained] == plain
        for item in explained:
            assert set(item.because.item_ids) <= set(recommender.history(user or "nobody"))
            if item.because.reason == "chosen_before":
                assert item.because.item_ids == [item.item_id]
