import numpy as np
import pytest
import torch

from fairsid.audit.metrics import group_unfairness, ndcg, popularity_groups
from fairsid.model.network import ModelSettings
from fairsid.training.debias import DebiasSettings, pick_strength
from fairsid.training.loop import TrainSettings
from fairsid.training.stages import FinetuneSettings, finetune, train
from fairsid.training.tuning import RecommendSettings, Tuning


@pytest.fixture(scope="module")
def tuning(dataset):
    return Tuning(dataset, RecommendSettings())


def test_stage_two_changes_only_tokens_head_and_attention_by_a_low_rank(recommender, tuning):
    items, once = recommender.bundle.model.items, TrainSettings(max_epochs=1, learning_rate=1e-4)
    first = train(items, tuning, ModelSettings(width=32, history=8), once)
    second = finetune(first, items, tuning, once, FinetuneSettings(max_epochs=2, lora_rank=2))
    before, after = first.state_dict(), second.state_dict()
    assert before.keys() == after.keys()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    attention = {
        f"backbone.blocks.{n}.attention_{side}.weight" for n in "01" for side in ("in", "out")
    }
    assert changed == {
        "token_embeddings",
        *attention,
        *(n for n in before if n.startswith("head.")),
    }
    assert {int(torch.linalg.matrix_rank(after[n] - before[n], atol=1e-5)) for n in attention} == {
        2
    }
    assert tuning.quality(second) > tuning.quality(first)


@pytest.mark.parametrize("budget", [0.02, 0.3])
def test_the_strength_stays_within_the_budget_and_lowers_the_bias(recommender, tuning, budget):
    model, requests = recommender.bundle.model, tuning.requests
    plain = recommender.scorer.policy.model_copy(update={"strength": 0})
    chosen = pick_strength(model, plain, tuning, DebiasSettings(budget=budget))
    before, after = (tuning.lists(model, policy, 10) for policy in (plain, chosen))
    accuracy = [ndcg(lists, requests.targets).mean() for lists in (before, after)]
    assert accuracy[1] >= (1 - budget) * accuracy[0]
    groups = popularity_groups(tuning.dataset.item_counts())
    bias = [
        np.ptp(group_unfairness(lists, requests.histories, groups)) for lists in (before, after)
    ]
    assert bias[1] < bias[0] if budget > 0.1 else bias[1] <= bias[0]
