import numpy as np
import pytest
import torch

import fairsid
from fairsid.audit.metrics import group_unfairness, ndcg
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.events import Part
from fairsid.model.frequency import Correction
from fairsid.model.network import GenerativeModel, ModelSettings
from fairsid.ranking.lists import rank
from fairsid.ranking.replay import Replay
from fairsid.ranking.settings import RecommendSettings
from fairsid.training.debias import pick_strength
from fairsid.training.generator.loop import TrainSettings
from fairsid.training.generator.stopping import Stopping
from fairsid.training.generator.two_stages import FinetuneSettings, TrainedPart, finetune, train


@pytest.fixture(scope="module")
def stopping(dataset):
    return Stopping(dataset, RecommendSettings())


def test_stage_two_changes_only_tokens_head_and_attention_by_a_low_rank(recommender, stopping):
    items, once = recommender.bundle.model.items, TrainSettings(max_epochs=1, learning_rate=1e-4)
    part, shape = TrainedPart(items), ModelSettings(width=32, history=8)
    first = train(
        GenerativeModel(part.items, shape), part, stopping.dataset.first_events, stopping, once
    )
    second = finetune(
        first, items, stopping, once, FinetuneSettings(max_epochs=2, lora_rank=2), Correction()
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
    assert stopping.quality(second) > stopping.quality(first)


@pytest.mark.parametrize("budget", [0.02, 0.3])
def test_the_strength_stays_within_the_budget_and_lowers_the_bias(recommender, dataset, budget):
    requests, plain = dataset.requests(Part.TEST), recommender.scorer.policy.at(0)
    scored = Replay(recommender.scorer, dataset, requests, 10)
    chosen = pick_strength(plain, scored, dataset, budget)
    before, after = (scored.lists(10, policy).items for policy in (plain, chosen))
    accuracy = [ndcg(lists, requests.targets).mean() for lists in (before, after)]
    assert accuracy[1] >= (1 - budget) * accuracy[0]
    groups = popularity_groups(dataset.item_counts())
    bias = [
        np.ptp(group_unfairness(lists, requests.histories, groups)) for lists in (before, after)
    ]
    assert bias[1] < (0.85 if budget > 0.1 else 0.97) * bias[0]
    assert group_unfairness(after, requests.histories, groups)[0] >= 0


def test_a_handful_of_requests_justifies_no_correction(recommender, dataset):
    scored = Replay(recommender.scorer, dataset, dataset.requests(Part.TEST).sample(20), 10)
    assert pick_strength(recommender.scorer.policy, scored, dataset, 0.5).correction.strength == 0


@pytest.mark.parametrize("frequencies", ["item", "token"])
def test_training_with_the_correction_moves_the_lists_to_the_tail(
    shop, items_with_vectors, quick, recommender, frequencies
):
    learnt = {"form": "train", "frequencies": frequencies, "strength": 2}
    trained = fairsid.fit(shop["events"], items_with_vectors, settings=quick | {"debias": learnt})
    assert trained.scorer.policy.correction.strength == 0

    def popularity(its):
        model, correction = its.scorer.model, Correction(frequencies=frequencies, strength=1)
        penalty = correction.of_paths(model) + correction.of_items(
            model.items.counts, model.items.counts
        )
        plain = its.scorer.under(its.scorer.policy.at(0))
        return penalty[rank(plain, its.snapshot.queries(0), 10).items].mean()

    assert popularity(trained) < popularity(recommender) - (0.3 if frequencies == "item" else 0.005)
