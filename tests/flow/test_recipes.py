"""The papers' systems, from a log to served lists."""

import numpy as np
import pytest

import fairsid
from fairsid.ragged import Ragged

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def small(quick):
    kept = {name: value for name, value in quick.items() if not name.startswith("rank.")}
    return kept | {"tokenize.steps": 100, "train.max_epochs": 8, "retrain.last_pass_epochs": 1}


@pytest.fixture(scope="module")
def crab(shop, items_with_vectors, small):
    return fairsid.fit(shop["events"], items_with_vectors, settings=small | {"recipe": "crab"})


def ids(answer):
    return [item.item_id for item in answer.items]


def test_the_id_s_probability_alone_orders_the_list(crab, tmp_path):
    generator, names = crab.scorer.state.generator, crab.snapshot.item_ids.to_pylist()
    history, members = generator.trained[:3].tolist(), np.arange(len(generator.trained))
    start = generator.prefixes(Ragged.from_lists([history]))
    exact = generator.leaf_log_probs(start, 0 * members, members) + generator.log_shares
    expected = [names[item] for item in generator.trained[(-exact).argsort()]]
    seen = [names[item] for item in history]
    answer = crab.recommend(history=seen, exclude_seen=True, k=5, explain=True)
    assert ids(answer) == [name for name in expected if name not in seen][:5]
    assert "taste" in {item.because.reason for item in answer.items}
    assert (
        ids(crab.recommend(history=seen, allow=expected[::-9], exclude_seen=False, k=5))
        == [name for name in expected if name in expected[::-9]][:5]
    )
    crab.save(tmp_path)
    loaded = fairsid.Recommender.load(tmp_path)
    assert loaded.recommend("U0007").items == crab.recommend("U0007").items


def test_it_learns_and_its_lists_are_never_short(crab):
    audit, names = crab.bundle.audit, crab.snapshot.item_ids.to_pylist()
    assert audit["model"]["ndcg"] > audit["baselines"]["best sellers"]["ndcg"]
    best = ids(crab.recommend("U0007", k=60))
    assert len(set(ids(crab.recommend("U0007", k=50, exclude=best))) - set(best)) == 50
    assert set(ids(crab.recommend("U0007", k=len(names), exclude_seen=False))) == set(names)
    recent = crab.snapshot.activity.columns["recent"]
    assert ids(crab.recommend("nobody", k=1)) == [names[np.argmax(recent)]]
    assert len(crab.similar(best[0]).items) == 10


def test_fsgr_corrects_tokens_within_its_budget_on_a_pretrained_model(
    shop, items_with_vectors, small, language_model
):
    settings = small | {"recipe": "fsgr", "model.backbone": language_model()}
    settings |= {"train.max_epochs": 3, "debias.budget": 0.5}
    fsgr = fairsid.fit(shop["events"], items_with_vectors, settings=settings)
    policy = fsgr.scorer.policy
    assert (policy.by_id, policy.balance, policy.correction.frequencies) == (True, None, "token")
    assert len(policy.frontier.trials) > 1
    assert len(fsgr.recommend("U0007").items) == 10
