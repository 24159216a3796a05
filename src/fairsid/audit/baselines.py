"""Simple rules that a model has to beat. Each is a ranker with one feature, so it can be served."""

from dataclasses import replace

import numpy as np
import torch

from fairsid.audit.metrics import K
from fairsid.audit.results import POPULAR, TRENDING
from fairsid.data.dataset import Dataset
from fairsid.ragged import Array
from fairsid.ranking.lists import empty_lists, fill
from fairsid.ranking.ranker import Ranker, RankerShape
from fairsid.ranking.replay import Trace, scored_periods
from fairsid.ranking.scorer import Scorer

RULES = {
    POPULAR: "rule.popular",
    TRENDING: "rule.trending",
    "bought together": "rule.together",
    "bought together and in demand": "rule.together_in_demand",
    "text neighbours": "rule.text",
}
REPEAT_RULES = {"buy again": "rule.again", "buy again, lately": "rule.again_lately"}
SOURCES = {"popular": 20, "cooccurrence": 200, "text": 20, "new": 20}


def rules_for(exclude_seen: bool) -> dict[str, str]:
    return RULES if exclude_seen else RULES | REPEAT_RULES


def rule_scorer(scorer: Scorer, features: list[str]) -> Scorer:
    """On the same snapshot and under the same rule on seen items, with an output for each rule."""
    ranker = Ranker(RankerShape(features=features, widths=[], outputs=len(features)))
    ranker.requires_grad_(False).linear[:] = torch.eye(len(features))[:, None]
    changes = {"sources": SOURCES, "reorder": False, "frontier": None}
    policy = scorer.policy.at(0).model_copy(update=changes)
    return replace(scorer, ranker=ranker.to(scorer.model.device), policy=policy)


def baseline_lists(scorer: Scorer, dataset: Dataset, trace: Trace) -> dict[str, Array]:
    """Lists [requests, K] by baseline."""
    rules = rules_for(scorer.policy.exclude_seen)
    scorer = rule_scorer(scorer, list(rules.values()))
    lists = {name: empty_lists(scorer, len(trace), K) for name in rules}
    for _, then, batches in scored_periods(scorer, dataset, trace, K):
        for scored in batches:
            for ranked, logits in zip(
                lists.values(), np.hsplit(scored.logits, len(rules)), strict=True
            ):
                fill(ranked, then, scored._replace(logits=logits))
    return {name: ranked.items for name, ranked in lists.items()}
