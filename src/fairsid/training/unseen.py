"""Give items that nobody has chosen yet their share of the lists."""

import logging
from collections.abc import Callable

from fairsid.audit.metrics import ndcg
from fairsid.model.policy import Policy
from fairsid.progress import track
from fairsid.ragged import Array
from fairsid.training.tuning import Tuning

BARRED = -30.0
LOWEST, HIGHEST, HALVINGS = -6.0, 4.0, 6

logger = logging.getLogger(__name__)


def with_bonus(policy: Policy, bonus: float) -> Policy:
    return policy.model_copy(update={"unseen_bonus": bonus})


def pick_bonus(
    policy: Policy, lists_of: Callable[[Policy], Array], tuning: Tuning, budget: float
) -> Policy:
    """The highest bonus within the budget that gives them no more than their part of the catalogue.

    Likelihood cannot choose it: an item that is never shown is never a target either.
    """
    dataset, requests = tuning.dataset, tuning.requests
    unseen = (dataset.activity_after_training.counts == 0) & dataset.listed
    if not unseen.any():
        return with_bonus(policy, 0)
    floor = (1 - budget) * ndcg(lists_of(with_bonus(policy, BARRED)), requests.targets).mean()
    low, high = LOWEST, HIGHEST
    for _ in track(range(HALVINGS), "Making room for new items"):
        middle = (low + high) / 2
        lists, slots = lists_of(with_bonus(policy, middle)), 0.0
        for rows, activity in dataset.periods(requests.time):
            slots += (activity.counts[lists[rows][lists[rows] >= 0]] == 0).sum() / lists.size
        fits = slots <= unseen.mean() and ndcg(lists, requests.targets).mean() >= floor
        low, high = (middle, high) if fits else (low, middle)
    logger.info("%d items have no event yet, and get a bonus of %.2f.", unseen.sum(), low)
    return with_bonus(policy, low)
