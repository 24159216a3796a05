"""Pick the strength of the frequency correction on validation requests."""

import logging
from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from fairsid.audit.metrics import group_unfairness, ndcg, popularity_groups
from fairsid.model.frequency import Correction, Frequencies, Schedule
from fairsid.model.scorer import Policy, Trial
from fairsid.progress import track
from fairsid.ragged import Array
from fairsid.settings import Settings
from fairsid.training.tuning import Tuning

STRENGTHS = (0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7, 0.85, 1)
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
    frequencies: Frequencies = Field(
        "item", description="Correct by an item's events, a token's under its prefix, or a token's."
    )
    schedule: Schedule = Field(
        "rising", description="How a token's correction changes by level: rising, falling or flat."
    )

    def correction(self, form: str) -> Correction:
        """What this form applies: nothing, unless it is the chosen one and has a fixed strength."""
        strength = (self.strength or 0) * (form == self.form)
        return Correction(frequencies=self.frequencies, schedule=self.schedule, strength=strength)


def pick_strength(
    policy: Policy,
    lists_of: Callable[[Policy], Array],
    tuning: Tuning,
    settings: DebiasSettings,
) -> Policy:
    """The lowest DGU whose cost in NDCG, plus half its standard error, is within the budget.

    So thin data gives a weak correction. One that turns against best sellers is never chosen.
    """
    correction = settings.correction("decode")
    if settings.strength is not None:
        return policy.model_copy(update={"correction": correction})

    requests, groups, trials = tuning.requests, popularity_groups(tuning.dataset.item_counts()), []
    user = np.unique(requests.user, return_inverse=True)[1]
    for strength in track(STRENGTHS, "Choosing the debiasing strength"):
        lists = lists_of(policy.model_copy(update={"correction": correction.at(strength)}))
        gaps = group_unfairness(lists, requests.histories, groups)
        gains = np.bincount(user, ndcg(lists, requests.targets))
        if not strength:
            plain = gains
        error = (plain - gains).std() * len(gains) ** 0.5
        affordable = (plain - gains).sum() + error / 2 <= settings.budget * plain.sum()
        safe = affordable and gaps[0] >= 0 and (plain > 0).sum() >= MIN_HITS
        accuracy, allowed = gains.sum() / len(requests), safe or not strength
        trials.append(Trial(strength=strength, ndcg=accuracy, dgu=np.ptp(gaps), allowed=allowed))
        if gaps[0] < 0 or gains.sum() < (1 - 3 * settings.budget) * plain.sum():
            break
    best = min((trial for trial in trials if trial.allowed), key=lambda trial: trial.dgu)
    logger.info(
        "Debiasing strength %.2f: validation NDCG@10 %.4f to %.4f, DGU %.3f to %.3f.",
        *(best.strength, trials[0].ndcg, best.ndcg, trials[0].dgu, best.dgu),
    )
    return policy.model_copy(update={"correction": correction.at(best.strength), "trials": trials})
