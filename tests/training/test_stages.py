from functools import partial

import numpy as np
import pytest
import torch
from fairsid.training.tuning import RecommendSettings, Tuning

import fairsid
from fairsid.audit.metrics import group_unfairness, ndcg
from fairsid.data.activity import popularity_groups
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.training.debias import pick_strength
from fairsid.training.loop import TrainSettings
from fairsid.training.stages import FinetuneSettings, finetune, train


@pytest.fixture(scope="module")
def tuning(dataset):
    return Tuning(dataset, RecommendSettings())


def test_stage_two_changes_only_tokens_head_and_attention_by_a_low_rank(recommender, tuning):
    items, once = recommender.bundle.model.items, TrainSettings(max_epochs=1, learning_rate=1e-4)
    dataset, shape = tuning.dataset, ModelSettings(width=32, history=8)
    start = GenerativeModel(items.first(dataset.facts.trained_items), shape)
    first = train(start, items, dataset.events.training, tuning, once)
    second = finetune(
        first, items, tuning, once, FinetuneSettings(max_epochs=2, lora_rank=2), Correction()
    )
    before, after = first.state_dict(), second.state_dict()
    assert before.keys() == after.keys()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    attention = {
        f"backbone.blocks.{n}.attention_{side}.weight" for n in "01" for side in ("in", "out")
    }
    assert changed == {
        "token_embeddings",
        *attention,
        *(n for n in before if n.startswith("head.") and before[n].numel()),
    }
    assert {int(torch.linalg.matrix_rank(after[n] - before[n], atol=1e-5)) for n in attention} == {
        2
    }
    assert tuning.quality(second) > tuning.quality(first)


@pytest.mark.parametrize("budget", [0.02, 0.3])
def test_the_strength_stays_within_the_budget_and_lowers_the_bias(recommender, tuning, budget):
    model, requests = recommender.bundle.model, tuning.requests
    plain = recommender.scorer.policy.at(0)
    chosen = pick_strength(plain, partial(tuning.lists, model), tuning, budget)
    before, after = (tuning.lists(model, policy, 10) for policy in (plain, chosen))
    accuracy = [ndcg(lists, requests.targets).mean() for lists in (before, after)]
    assert accuracy[1] >= (1 - budget) * accuracy[0]
    groups = popularity_groups(tuning.dataset.item_counts())
    bias = [
        np.ptp(group_unfairness(lists, requests.histories, groups)) for lists in (before, after)
    ]
    assert bias[1] < bias[0] if budget > 0.1 else bias[1] <= bias[0]
    assert group_unfairness(after, requests.histories, groups)[0] >= 0


def test_a_handful_of_requests_justifies_no_correction(recommender, tuning):
    thin = Tuning(tuning.dataset, RecommendSettings())
    thin.requests = tuning.requests.sample(20)
    lists_of, settings = partial(thin.lists, recommender.bundle.model), 0.5
    assert (
        pick_strength(recommender.scorer.policy, lists_of, thin, settings).correction.strength == 0
    )


@pytest.mark.parametrize("frequencies", ["item", "token"])
def test_training_with_the_correction_moves_plain_decoding_to_the_tail(
    recommender, tuning, frequencies
):
    first = recommender.bundle.model
    correction = Correction(frequencies=frequencies, strength=2)
    settings = FinetuneSettings(max_epochs=2, learning_rate=0.01)
    second = finetune(first, first.items, tuning, TrainSettings(), settings, correction)
    popularity = (
        correction.of_paths(first) + correction.of_items(first.items.counts, first.items.counts)
    ).numpy()
    before, after = (
        popularity[tuning.lists(m, tuning.plain_policy)].mean() for m in (first, second)
    )
    assert after < before


def test_items_with_no_event_get_their_part_of_the_lists_and_no_more(
    shop, items_with_vectors, quick
):
    events = shop["events"].to_pandas()
    unseen = set(items_with_vectors["item_id"].to_pylist()) - set(
        events.item_id[~events.item_id.str.endswith("7")]
    )
    recommender = fairsid.fit(
        events[~events.item_id.isin(unseen)],
        items_with_vectors,
        settings=quick | {"debias.new_item_budget": 0.2},
    )
    users = recommender.snapshot.user_ids.to_pylist()[:200]
    share = np.mean(
        [item.item_id in unseen for user in users for item in recommender.recommend(user).items]
    )
    assert 0.02 < share < 1.3 * len(unseen) / len(items_with_vectors)
