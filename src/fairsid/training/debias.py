"""Pick the strength of the frequency correction on validation requests."""

import logging
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from fairsid.audit.metrics import K, group_unfairness, ndcg
from fairsid.data.counts.activity import popularity_groups
from fairsid.data.dataset import Dataset
from fairsid.model.frequency import Correction, Frequencies, Schedule
from fairsid.progress import track
from fairsid.ragged import Array
from fairsid.ranking.policy import Policy, Trial
from fairsid.ranking.replay import Replay
from fairsid.settings import Settings

STRENGTHS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1)
# With fewer hits than this, a loss that no request happened to show could still be large.
MIN_HITS = 30

logger = logging.getLogger(__name__)


class DebiasSettings(Settings):
    budget: float = Field(
        0.02, ge=0, le=1, description="Share of validation NDCG@10 to trade for fairer exposure."
    )
    strength: float | None = Field(
        None, ge=0, description="A fixed strength, 0 for none. null: the fairest within the budget."
    )
    form: Literal["decode", "train"] = Field(
        "decode", description="Correct the scores when decoding, or the loss in stage two."
    )
    frequencies: Frequencies | None = Field(
        None,
        description="Events to correct by: item, recent, prefix or token. null: item, or recent "
        "where that is fairer.",
    )
    schedule: Schedule = Field(
        "rising", description="How a token's correction changes by level: rising, falling or flat."
    )

    def correction(self, form: str) -> Correction:
        """What this form applies: nothing, unless it is the chosen one and has a fixed strength."""
        strength = (self.strength or 0) * (form == self.form)
        return Correction(
            frequencies=self.frequencies or "item", schedule=self.schedule, strength=strength
        )


def make_fair(validation: Replay, dataset: Dataset, settings: DebiasSettings) -> Policy:
    """The scorer's policy, with the correction that the settings fix or the budget allows."""
    policy = validation.scorer.policy.model_copy(
        update={"correction": settings.correction("decode")}
    )
    if settings.strength is not None:
        return policy
    kinds = [settings.frequencies] if settings.frequencies else ["item", "recent"]
    corrections = (policy.correction.model_copy(update={"frequencies": kind}) for kind in kinds)
    starts = (policy.model_copy(update={"correction": correction}) for correction in corrections)
    picks = [pick_strength(start, validation, dataset, settings.budget) for start in starts]
    policy = min(picks, key=lambda pick: _fairest(pick.trials).dgu)
    plain, best = policy.trials[0], _fairest(policy.trials)
    logger.info(
        "Debiasing strength %.2f (%s): validation NDCG@10 %.4f to %.4f, DGU %.3f to %.3f.",
        *(best.strength, policy.correction.frequencies, plain.ndcg, best.ndcg, plain.dgu, best.dgu),
    )
    return policy


def pick_strength(policy: Policy, validation: Replay, dataset: Dataset, budget: float) -> Policy:
    """The lowest DGU whose cost in NDCG, plus half its standard error, is within the budget.

    So thin data gives a weak correction. One that turns against best sellers is never chosen.
    """
    requests = validation.requests
    groups = popularity_groups(dataset.item_counts())
    # Best sellers by all that is known, since an item may have become one after training.
    *_, (_, latest) = dataset.periods(requests.time)
    current, user = (
        popularity_groups(latest.counts),
        np.unique(requests.user, return_inverse=True)[1],
    )

    def measure(strength: float) -> tuple[Array, float, float]:
        """Each user's NDCG, DGU, and how far best sellers are still favoured."""
        lists = validation.lists(K, policy.at(strength)).items
        gaps, now = (
            group_unfairness(lists, requests.histories, grouping) for grouping in (groups, current)
        )
        return np.bincount(user, ndcg(lists, requests.targets)), np.ptp(gaps), now[0]

    plain, dgu, favour = measure(0)
    trials = [Trial(strength=0, ndcg=plain.sum() / len(requests), dgu=dgu, allowed=True)]

    def attempt(strength: float) -> float:
        gains, dgu, favour = measure(strength)
        cost = (plain - gains).sum() + (plain - gains).std() * len(gains) ** 0.5 / 2
        safe = cost <= budget * plain.sum() and favour >= 0 and (plain > 0).sum() >= MIN_HITS
        trials.append(
            Trial(strength=strength, ndcg=gains.sum() / len(requests), dgu=dgu, allowed=safe)
        )
        return favour

    for weaker, strength in track(list(pairwise(STRENGTHS)), "Choosing the debiasing strength"):
        too_costly = trials[-1].ndcg < (1 - 2 * budget) * trials[0].ndcg
        if favour <= 0 or too_costly or trials[-1].dgu > 1.05 * dgu:
            break
        before, favour = favour, attempt(strength)
        if favour < 0:  # Once more, just short of where the favour ends.
            attempt(round(weaker + 0.9 * (strength - weaker) * before / (before - favour), 3))
    trials.sort(key=lambda trial: trial.strength)
    return policy.at(_fairest(trials).strength).model_copy(update={"trials": trials})


def _fairest(trials: list[Trial]) -> Trial:
    return min((trial for trial in trials if trial.allowed), key=lambda trial: trial.dgu)
