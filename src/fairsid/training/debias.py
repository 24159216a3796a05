"""Pick the strength of the frequency correction on validation requests."""

import logging

import numpy as np
from pydantic import BaseModel, Field

from fairsid.audit.metrics import K, group_unfairness, ndcg, popularity_groups
from fairsid.model.frequency import Frequencies
from fairsid.model.network import GenerativeModel
from fairsid.model.scorer import Policy
from fairsid.progress import track
from fairsid.settings import Settings
from fairsid.training.tuning import Tuning

STRENGTHS = tuple(step / 10 for step in range(11))

logger = logging.getLogger(__name__)


class DebiasSettings(Settings):
    budget: float = Field(
        0.02, ge=0, le=1, description="Share of validation NDCG@10 to trade for fairer exposure."
    )
    frequencies: Frequencies = Field(
        "item", description="Correct by an item's events, a token's under its prefix, or a token's."
    )
    strength: float | None = Field(
        None, ge=0, description="A fixed strength, 0 for none. null: the fairest within the budget."
    )


class Trial(BaseModel):
    strength: float
    ndcg: float
    dgu: float


def pick_strength(
    model: GenerativeModel, policy: Policy, tuning: Tuning, settings: DebiasSettings
) -> Policy:
    """The lowest DGU within the budget. Raising the strength stops at the first that exceeds it."""
    policy = policy.model_copy(update={"frequencies": settings.frequencies})
    if settings.strength is not None:
        return policy.model_copy(update={"strength": settings.strength})

    requests, groups = tuning.requests, popularity_groups(tuning.dataset.item_counts())
    trials: list[Trial] = []
    for strength in track(STRENGTHS, "Choosing the debiasing strength"):
        lists = tuning.lists(model, policy.model_copy(update={"strength": strength}), K)
        unfairness = group_unfairness(lists, requests.histories, groups)
        accuracy = ndcg(lists, requests.targets).mean()
        if trials and accuracy < (1 - settings.budget) * trials[0].ndcg:
            break
        trials.append(Trial(strength=strength, ndcg=accuracy, dgu=np.ptp(unfairness)))
        if unfairness[0] <= 0:  # Best sellers are no longer favoured.
            break
    plain, best = trials[0], min(trials, key=lambda trial: trial.dgu)
    logger.info(
        "Debiasing strength %.1f: validation NDCG@10 %.4f to %.4f, DGU %.3f to %.3f.",
        *(best.strength, plain.ndcg, best.ndcg, plain.dgu, best.dgu),
    )
    return policy.model_copy(update={"strength": best.strength})
